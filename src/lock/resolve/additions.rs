//! What could be added to a locked target. Each suggestion is solved first.

use std::sync::Arc;

use super::apt::{self, Offer};
use super::seed::Seed;
use super::{Mode, Resolver, Task};
use crate::diagnostic::{Diagnostic, Edit, Position, Report};
use crate::ecosystems::apt::Constraint;
use crate::ecosystems::apt::pins::entries;
use crate::ecosystems::apt::repository::Libraries;
use crate::ecosystems::apt::solve::Want;
use crate::ecosystems::base::Locator;
use crate::ecosystems::python::{Keep, Requests, Solver};
use crate::host::console;
use crate::lock::{Inputs, Lock, Locked};
use crate::model::wording;
use crate::project::{Project, Target};

pub struct Additions<'a> {
    resolver: Resolver<'a>,
    task: Task<'a>,
    locked: Option<&'a Arc<Locked>>,
    /// Both are read when they are first needed.
    offer: Option<Option<Offer>>,
    libraries: Option<Vec<Libraries>>,
}

/// Debian packages that can be installed beside those of the lock.
pub struct Addition {
    names: Vec<String>,
    /// The list that they would go to, in words.
    list: String,
    edits: Vec<Edit>,
}

impl Addition {
    pub fn mend(self, diagnostic: Diagnostic) -> Diagnostic {
        let or = if self.edits.is_empty() || diagnostic.code == crate::diagnostic::Code::TestFailed {
            ""
        } else {
            ", or run `pinforge check --deep --fix`"
        };
        diagnostic.help(format!("add {} to {}{or}", wording::quoted(&self.names), self.list)).fix(self.edits)
    }
}

impl<'a> Additions<'a> {
    pub fn new(project: &'a Project, locator: Locator<'a>, lock: &'a Lock, target: &'a Target) -> Self {
        let (locked, inputs) = (lock.get(target), Inputs::of(target));
        let (seed, parent) =
            (Seed::of(lock, project, target, &inputs), locked.and_then(|locked| locked.parent.clone()));
        let task = Task { target, parent, inputs, seed, update: None, is_check: false };
        Self {
            resolver: Resolver::new(project, locator, lock, &Mode::Trust),
            task,
            locked,
            offer: None,
            libraries: None,
        }
    }

    /// A suggestion is no more than help, so a source that cannot be read only means that there is none.
    fn load(&mut self) -> Option<(&Offer, &'a Arc<Locked>)> {
        let locked = self.locked.filter(|locked| locked.base.has_apt())?;
        let read = || {
            self.resolver
                .offer(&self.task, &locked.base, &mut Report::default())
                .inspect_err(|error| console::detail(format!("{error:#}")))
                .ok()?
        };
        Some((self.offer.get_or_insert_with(read).as_ref()?, locked))
    }

    pub fn packages(&mut self, names: &[&str]) -> Option<Addition> {
        let (_, locked) = self.load()?;
        let (offer, environment) = (self.offer.as_ref()?.as_ref()?, &self.task.target.environment);
        let pythons: Vec<&Requests> = environment
            .venvs
            .iter()
            .zip(&locked.venvs)
            .filter(|(_, venv)| venv.below.is_none())
            .map(|(own, _)| own)
            .collect();
        let apt::Solved { checked, lists } = apt::solve(
            &self.task,
            offer,
            &locked.base,
            &pythons,
            &self.resolver.project.tables,
            &mut Vec::new(),
            &mut Report::default(),
        )?;
        let wants = names.iter().map(|name| Want { name: (*name).to_owned(), constraint: Constraint::Any });
        let selection = entries::trial(
            &checked.problem,
            &checked.selection,
            checked.problem.wants.iter().cloned().chain(wants).collect(),
        )?;
        names.iter().try_for_each(|name| selection.get(name).map(drop))?;
        if environment.is_of_stage() {
            let names = names.iter().map(|name| (*name).to_owned()).collect();
            return Some(Addition { names, list: "an `apt-get install`".to_owned(), edits: Vec::new() });
        }
        let near = checked.entries.iter().rfind(|entry| !entry.request.implied);
        let (mut list, mut edits) = ("`apt.packages`".to_owned(), Vec::new());
        for (place, own) in names
            .iter()
            .map(|name| super::cuda::addition(name, near, &lists))
            .filter_map(|(place, own)| Some((place, own?)))
        {
            list = place;
            edits.extend(own);
        }
        // Several entries cannot all replace one place of the spec.
        if edits.len() > 1 && edits.iter().any(|edit| matches!(edit, Edit::Replace { .. })) {
            edits = near.and_then(|entry| {
                entries::add_after(entry, &names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>())
            })?;
        }
        Some(Addition { names: names.iter().map(|name| (*name).to_owned()).collect(), list, edits })
    }

    /// The package that has a library, named in full or as `magic` or `libmagic`.
    pub fn library(&mut self, name: &str) -> Option<Addition> {
        let fetcher = self.resolver.locator.fetcher;
        self.load()?;
        let repositories = &self.offer.as_ref()?.as_ref()?.repositories;
        let read = |repository: &Arc<crate::ecosystems::apt::repository::Repository>| {
            repository.libraries(fetcher).inspect_err(|error| console::detail(format!("{error:#}"))).ok()
        };
        let indexes = self.libraries.get_or_insert_with(|| repositories.iter().filter_map(read).flatten().collect());
        let (stem, number) = name.split_once(".so").unwrap_or((name, ""));
        let stem = format!("lib{}", stem.to_lowercase().trim_start_matches("lib"));
        let is_it = |file: &str| match name.contains(".so") {
            true => file == name,
            false => {
                file.to_lowercase().strip_prefix(&format!("{stem}.so.")).is_some_and(|number| !number.contains('.'))
            }
        };
        let mut listed: Vec<(&String, &(String, bool))> = indexes
            .iter()
            .flatten()
            .filter(|(file, _)| is_it(file))
            .flat_map(|(file, all)| all.iter().map(move |one| (file, one)))
            .collect();
        listed.sort_by_key(|(file, (package, is_found))| {
            (!is_found, std::cmp::Reverse(*file), !package.starts_with(&stem), package.len())
        });
        // A flat repository has no Contents index, and Debian's policy names a library's package after it.
        let by_policy = ["", "-"].into_iter().flat_map(|sign| {
            ["", "t64"].map(|ending| format!("{stem}{sign}{}{ending}", number.trim_start_matches('.')))
        });
        let candidates: Vec<String> = listed
            .into_iter()
            .map(|(_, (package, _))| package.clone())
            .chain(by_policy.filter(|_| !number.is_empty()))
            .collect();
        let has = |package: &String| self.locked.is_some_and(|locked| locked.package_version(package).is_some());
        let absent: Vec<String> = candidates.into_iter().filter(|package| !has(package)).take(8).collect();
        absent.iter().find_map(|package| self.packages(&[package]))
    }

    /// Whether the Python in `folder` can be locked with one more requirement.
    pub fn requirement(&mut self, folder: &str, text: &str, at: &Position) -> bool {
        let attempt = || {
            let locked = self.locked?;
            let (requests, venv) =
                self.task.target.environment.venvs.iter().zip(&locked.venvs).find(|(_, venv)| venv.folder == folder)?;
            let more = Requests { requirements: requests.requirements.with(text, at), ..requests.clone() };
            let solver = Solver {
                fetcher: self.resolver.locator.fetcher,
                requests: &more,
                interpreter: locked.interpreter(venv),
            };
            let keep = Keep { wheels: venv.wheels.clone(), sources: venv.sources.clone() };
            let installed = self.resolver.installed(&more, locked);
            installed
                .and_then(|installed| solver.lock(&keep, installed.as_ref(), &mut Report::default()))
                .inspect_err(|error| console::detail(format!("{error:#}")))
                .ok()
        };
        attempt().is_some()
    }
}
