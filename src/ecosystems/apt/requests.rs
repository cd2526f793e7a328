//! What an environment asks of apt: its sources, and its lists in the order of its layers.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::index::CERTIFICATES;
use super::list::{self, Request};
use super::pins::entries;
use super::solve::Problem;
use super::{Keyring, List, Source, Universe, Version};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::formats::yaml::de::Spanned;
use crate::model::{Platform, limits, slug};
use crate::spec::{self, BaseSpec, ListSpec, Root};

#[derive(Default)]
pub struct Requests {
    pub sources: Vec<DeclaredSource>,
    lists: Vec<List>,
    /// How many of `lists` come from each ancestor and those before it, oldest first.
    inherited: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct DeclaredSource {
    pub spec: spec::Source,
    /// What its `key` file holds.
    pub keyring: Option<Keyring>,
}

impl Requests {
    pub fn lists(&self, platform: Platform) -> impl Iterator<Item = &List> {
        self.lists.iter().filter(move |list| list.is_for(platform))
    }

    /// Its lists, after those that follow from its base and sources. A bootstrapped base is the first.
    pub fn to_solve(&self, base: &Spanned<BaseSpec>, sources: &[Source], universe: &Universe) -> Vec<List> {
        let first = if let BaseSpec::Bootstrap(release) = base.value {
            Some(super::bootstrap::list(release, universe, &base.at))
        } else {
            None
        };
        let lists: Vec<List> = self.lists(universe.platform).cloned().collect();
        first.into_iter().chain(certificates(&lists, sources, universe)).chain(lists).collect()
    }

    /// Adds what each ancestor would choose alone to `prefer`, so that a child's first layers are its parent's.
    pub fn inherited_versions(
        &self,
        problem: &Problem,
        lists: &[List],
        mut prefer: BTreeMap<String, Version>,
    ) -> BTreeMap<String, Version> {
        let count =
            |end: usize| self.lists.iter().take(end).filter(|list| list.is_for(problem.universe.platform)).count();
        for end in &self.inherited {
            let theirs = lists.len() - count(self.lists.len()) + count(*end);
            let wants = entries::quietly(problem.universe, lists.get(..theirs).unwrap_or(lists));
            if let Ok(selection) = (Problem { prefer: Rc::new(prefer.clone()), ..problem.with(wants) }).solve() {
                selection.changes().for_each(|package| {
                    _ = prefer.entry(package.name().to_owned()).or_insert_with(|| package.version().clone())
                });
            }
        }
        prefer
    }
}

/// Reads each list once, however many cells name it.
pub struct ListReader<'a> {
    root: &'a Root,
    known: HashMap<String, List>,
}

impl<'a> ListReader<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, known: HashMap::new() }
    }

    /// `implied` are the packages that the environment's other keys need.
    pub fn requests(&mut self, spec: &spec::Apt, mut implied: Vec<List>, report: &mut Report) -> Requests {
        let (mut lists, mut inherited) = (Vec::new(), Vec::new());
        for generation in &spec.generations {
            inherited.push(lists.len());
            lists.extend(generation.iter().filter_map(|list| self.list(list, report)));
        }
        // They go before the environment's own `packages`, the layer that changes most.
        let has_own_packages =
            Some(&lists.len()) > inherited.last() && lists.last().is_some_and(|list: &List| list.file.is_none());
        let place = lists.len() - usize::from(has_own_packages);
        implied.retain(|list| !list.requests.is_empty());
        lists.splice(place..place, implied);
        let sources = spec.sources.iter().filter_map(|source| report.keep(self.source(source))).collect();
        Requests { sources, lists, inherited: inherited.into_iter().skip(1).collect() }
    }

    fn list(&mut self, spec: &ListSpec, report: &mut Report) -> Option<List> {
        match spec {
            ListSpec::Inline(lines) => {
                let entries =
                    lines.iter().flat_map(|line| list::entries(line).into_iter().map(move |(_, entry)| (entry, line)));
                let requests: Vec<Request> = entries
                    .filter_map(|(entry, line)| report.keep(Request::parse(entry, line.at.narrowed(entry))))
                    .collect();
                (!requests.is_empty()).then(|| List::new("packages", requests, None))
            }
            ListSpec::File { path, platforms } => {
                if !self.known.contains_key(&path.value) {
                    let file = report.keep(self.root.read(path, &path.at))?;
                    let stem = file.name.rsplit('/').next()?.trim_end_matches(".txt").trim_end_matches(".packages");
                    self.known.insert(
                        path.value.clone(),
                        List::new(&slug(stem), list::parse(&file, report), Some(file.clone())),
                    );
                }
                Some(List { platforms: platforms.clone(), ..self.known.get(&path.value)?.clone() })
            }
        }
    }

    fn source(&self, spec: &spec::Source) -> Result<DeclaredSource, Diagnostic> {
        let read = |key: &spec::Text| {
            let unreadable = |error| {
                Diagnostic::error(Code::FileUnreadable, format!("cannot read the key {}: {error}", key.value))
                    .at(&key.at)
            };
            let bytes = std::fs::File::open(self.root.path(key, &key.at)?)
                .and_then(|file| limits::read_all(file, limits::TEXT_BYTES))
                .map_err(unreadable)?;
            Keyring::parse(&bytes)
                .map_err(|why| Diagnostic::error(Code::KeyInvalid, format!("{}: {why}", key.value)).at(&key.at))
        };
        Ok(DeclaredSource { spec: spec.clone(), keyring: spec.key.as_ref().map(read).transpose()? })
    }
}

/// What the image's own apt needs to read a declared HTTPS source, unless it has that or a list decides on it.
fn certificates(lists: &[List], sources: &[Source], universe: &Universe) -> Option<List> {
    let at =
        sources.iter().filter(|source| source.line.url.starts_with("https:")).find_map(|source| source.at.as_ref())?;
    let is_listed = lists.iter().flat_map(|list| list.requests.iter()).any(|request| &*request.name == CERTIFICATES);
    let versions = universe.versions(CERTIFICATES);
    let is_needed = !is_listed && versions.candidate.is_some() && versions.installed().is_none();
    is_needed.then(|| List::new("certificates", Request::implied(CERTIFICATES, at).into_iter().collect(), None))
}
