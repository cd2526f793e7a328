//! All the packages that an image has or could install, without those that dnf would hide.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::entry::Pattern;
use super::metadata::Group;
use super::modules::{Filter, Modules};
use super::package::is_in_primary;
use super::relation::Capability;
use super::{Package, Repository, Request, System};
use crate::fetch::Fetcher;
use crate::model::{Platform, Sha256};

/// A package's place in its universe.
pub type Id = usize;

pub struct Candidate {
    pub package: Arc<Package>,
    pub is_installed: bool,
    /// The priority and the cost of its source.
    pub rank: (u32, u32),
}

/// Packages by the hashes of names, which may collide.
#[derive(Default)]
struct Index(Vec<(u32, u32)>);

fn hash(name: &str) -> u32 {
    ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(name) as u32
}

impl Index {
    fn of<'a, I: Iterator<Item = &'a str>>(all: &'a [Candidate], names: impl Fn(&'a Package) -> I) -> Self {
        let of_one = |(id, own): (u32, &'a Candidate)| names(&own.package).map(move |name| (hash(name), id));
        let mut entries: Vec<_> = (0..).zip(all).flat_map(of_one).collect();
        entries.sort_unstable();
        entries.dedup();
        Self(entries)
    }

    fn get(&self, name: &str) -> impl Iterator<Item = Id> + use<'_> {
        let hash = hash(name);
        let start = self.0.partition_point(|(own, _)| *own < hash);
        self.0[start..].iter().take_while(move |(own, _)| *own == hash).map(|(_, id)| *id as Id)
    }
}

#[derive(Default)]
pub struct Universe {
    pub all: Vec<Candidate>,
    /// Each with why it is not on offer.
    pub hidden: Vec<(Arc<Package>, String)>,
    pub modules: Modules,
    pub filter: Filter,
    groups: Vec<Group>,
    by_capability: Index,
    by_obsoleted: Index,
    /// Those that have a path which no main index lists.
    by_path: HashMap<String, Vec<Id>>,
}

/// What a universe is made of.
pub struct Parts<'a> {
    pub system: &'a System,
    pub installed: Vec<Arc<Package>>,
    pub repositories: &'a [Arc<Repository>],
    /// The packages of a lock, which stay on offer when their source drops them.
    pub locked: &'a [Arc<Package>],
    pub modules: &'a BTreeMap<String, String>,
    pub requests: &'a [Request],
    pub platform: Platform,
}

fn names_any(patterns: &[Pattern], package: &Package) -> bool {
    patterns.iter().any(|pattern| pattern.form(package).is_some())
}

fn patterns(texts: &[String]) -> Vec<Pattern<'_>> {
    texts.iter().map(|text| Pattern::new(text)).collect()
}

/// A lock such as `make-1:4.3-8.el9.*` hides the other versions of its name, and one after a `!` its own.
fn is_locked_out(locks: &[String], package: &Package) -> bool {
    let names = |text: &str| Pattern::new(text).form(package).is_some();
    let mut of_name = locks.iter().filter(|line| line.rsplitn(3, '-').nth(2) == Some(&package.name)).peekable();
    (of_name.peek().is_some() && !of_name.any(|line| names(line)))
        || locks.iter().filter_map(|line| line.strip_prefix('!')).any(names)
}

impl Universe {
    /// Of an image's own packages alone.
    pub fn of_installed(installed: Vec<Arc<Package>>) -> Self {
        let all = installed.into_iter().map(|package| Candidate { package, is_installed: true, rank: (0, 0) });
        Self { all: all.collect(), ..Self::default() }.indexed()
    }

    fn indexed(mut self) -> Self {
        let name = |text| Capability::of(text).name;
        self.by_capability =
            Index::of(&self.all, |own| own.provides.iter().map(name).chain(own.files.iter()).chain([&*own.name]));
        self.by_obsoleted = Index::of(&self.all, |own| own.obsoletes.iter().map(name));
        self
    }

    pub fn new(fetcher: &Fetcher, parts: Parts) -> Result<Self> {
        let Parts { system, repositories, platform, .. } = parts;
        let mut universe = Self::default();
        repositories.iter().for_each(|own| universe.modules.extend(&own.modules));
        let chosen = system.modules.clone().into_iter().chain(parts.modules.clone()).collect();
        universe.filter = universe.modules.filter(&chosen, &system.platform);
        let mut ordered: Vec<&Arc<Repository>> = repositories.iter().collect();
        ordered.sort_by_key(|own| own.source.rank());
        fn identity(own: &Package) -> (&str, &str, &str) {
            (&own.name, &own.version, &own.arch)
        }
        let mut seen: HashSet<_, ahash::RandomState> = parts.installed.iter().map(|own| identity(own)).collect();
        let (of_base, mut offered) = (patterns(&system.excludes), Vec::new());
        for repository in ordered {
            let source = &repository.source;
            let (excludes, includes) = (patterns(&source.excludes), patterns(&source.includes));
            let kept = parts
                .locked
                .iter()
                .filter(|own| own.archive.as_ref().is_some_and(|archive| archive.from == source.name));
            let is_new = |own: &&Arc<Package>| !parts.locked.iter().any(|old| old.is_same(own));
            for package in kept.chain(repository.packages.iter().filter(is_new)) {
                let fits = package.arch == "noarch"
                    || package.arch == platform.machine()
                    || (platform == Platform::Amd64 && package.is_multilib());
                let why = match () {
                    () if !fits => continue,
                    () if names_any(&of_base, package)
                        || names_any(&excludes, package)
                        || (!includes.is_empty() && !names_any(&includes, package)) =>
                    {
                        Some("the base's settings for dnf exclude it".to_owned())
                    }
                    () if is_locked_out(&system.version_locks, package) => {
                        Some("the base's versionlock.list excludes it".to_owned())
                    }
                    () => universe.hidden_by_module(package, source.module_hotfixes),
                };
                match why {
                    Some(why) => universe.hidden.push((package.clone(), why)),
                    None if seen.insert(identity(package)) => {
                        offered.push(Candidate { package: package.clone(), is_installed: false, rank: source.rank() })
                    }
                    None => {}
                }
            }
        }
        drop(seen);
        let installed = parts.installed.iter().map(|own| Candidate {
            package: own.clone(),
            is_installed: true,
            rank: (u32::MAX, 0),
        });
        universe.all = installed.chain(offered).collect();
        let mut universe = universe.indexed();
        universe.add_paths(fetcher, &parts)?;
        if parts.requests.iter().any(|own| own.text.starts_with('@')) {
            universe.groups = repositories.iter().map(|own| own.groups(fetcher)).collect::<Result<Vec<_>>>()?.concat();
        }
        Ok(universe)
    }

    fn hidden_by_module(&self, package: &Package, is_hotfix: bool) -> Option<String> {
        if self.filter.modular.is_empty() {
            return None;
        }
        match self.filter.modular.get(&package.nevra()) {
            Some((name, stream, is_active)) => {
                (!is_active).then(|| format!("it is in the module `{name}:{stream}`, which is not enabled"))
            }
            None if is_hotfix || self.filter.names.is_empty() => None,
            None => {
                let mut names = package.provides.iter().map(|text| Capability::of(text).name).chain([&*package.name]);
                names
                    .any(|name| self.filter.names.contains(name))
                    .then(|| "an enabled module has its own build of it".to_owned())
            }
        }
    }

    /// Reads the lists of all files, if something requires a path that nothing is known to have.
    fn add_paths(&mut self, fetcher: &Fetcher, parts: &Parts) -> Result<()> {
        let asked =
            parts.requests.iter().map(|own| &own.text).filter(|text| text.starts_with('/') && !is_in_primary(text));
        let paths = parts.repositories.iter().flat_map(|own| &own.required_paths).chain(asked);
        let paths: BTreeSet<String> = paths.cloned().collect();
        if paths.iter().all(|path| !self.providers(&Capability::of(path)).is_empty()) {
            return Ok(());
        }
        let mut owners: HashMap<Sha256, Vec<String>> = HashMap::new();
        for repository in parts.repositories {
            repository
                .owners(fetcher, &paths)?
                .into_iter()
                .for_each(|(path, sha256)| owners.entry(sha256).or_default().push(path));
        }
        // One that is installed stands in the place of its source's.
        for package in parts.repositories.iter().flat_map(|own| &own.packages) {
            let Some(paths) = package.sha256().and_then(|own| owners.get(own)) else { continue };
            let ids: Vec<Id> = self.named(&package.name).filter(|id| self.package(*id).is_same(package)).collect();
            paths.iter().for_each(|path| self.by_path.entry(path.clone()).or_default().extend(&ids));
        }
        Ok(())
    }

    pub fn package(&self, id: Id) -> &Package {
        &self.all[id].package
    }

    pub fn installed(&self) -> impl Iterator<Item = Id> {
        (0..self.all.len()).take_while(|id| self.all[*id].is_installed)
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Id> {
        self.by_capability.get(name).filter(move |id| self.package(*id).name == name)
    }

    /// In the order of their ids.
    pub fn providers(&self, wanted: &Capability) -> Vec<Id> {
        let mut all: Vec<Id> =
            self.by_capability.get(wanted.name).filter(|id| self.package(*id).meets(wanted)).collect();
        if wanted.name.starts_with('/') {
            all.extend(self.by_path.get(wanted.name).into_iter().flatten());
            // Only the programs of an installed package are all known. Otherwise it has what its other versions have.
            let kin =
                all.iter().filter(|_| !wanted.name.contains("bin/")).flat_map(|id| self.named(&self.package(*id).name));
            all.extend(kin.filter(|id| self.all[*id].is_installed).collect::<Vec<_>>());
            all.sort_unstable();
            all.dedup();
        }
        all
    }

    /// The packages that make this one obsolete.
    pub fn successors(&self, id: Id) -> impl Iterator<Item = Id> {
        self.by_obsoleted
            .get(&self.package(id).name)
            .filter(move |other| self.package(*other).replaces(self.package(id)))
    }

    /// For each package that an entry asks for, those that would do. Empty if it names none.
    pub fn wants(&self, text: &str) -> Vec<Vec<Id>> {
        if let Some(name) = text.strip_prefix('@') {
            let groups = self.groups.iter().filter(|own| own.names.iter().any(|own| own.eq_ignore_ascii_case(name)));
            let known = groups
                .flat_map(|own| &own.packages)
                .filter(|name| self.named(name).next().is_some() && !name.starts_with('@'));
            return known.flat_map(|name| self.wants(name)).collect();
        }
        let pattern = Pattern::new(text);
        let forms: Vec<(usize, Id)> =
            (0..self.all.len()).filter_map(|id| Some((pattern.form(self.package(id))?, id))).collect();
        let Some(form) = forms.iter().map(|(form, _)| *form).min_by_key(|form| pattern.rank(*form)) else {
            let wanted = Capability::of(text);
            let named: Vec<Id> =
                self.named(wanted.name).filter(|id| self.package(*id).itself().overlaps(&wanted)).collect();
            let all = if named.is_empty() { self.providers(&wanted) } else { named };
            return Vec::from_iter((!all.is_empty()).then(|| self.native_if_any(all)));
        };
        let mut by_name: BTreeMap<&str, Vec<Id>> = BTreeMap::new();
        forms
            .iter()
            .filter(|(own, _)| *own == form)
            .for_each(|(_, id)| by_name.entry(&self.package(*id).name).or_default().push(*id));
        let with_successors = |mut all: Vec<Id>| {
            let newest =
                all.iter().copied().max_by(|a, b| super::compare(&self.package(*a).version, &self.package(*b).version));
            all.extend(newest.filter(|_| form == 2).into_iter().flat_map(|id| self.successors(id)));
            self.native_if_any(all)
        };
        by_name.into_values().map(with_successors).collect()
    }

    fn native_if_any(&self, mut all: Vec<Id>) -> Vec<Id> {
        if all.iter().any(|id| !self.package(*id).is_multilib()) {
            all.retain(|id| !self.package(*id).is_multilib());
        }
        all
    }
}
