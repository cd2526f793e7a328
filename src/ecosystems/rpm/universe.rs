//! All the packages that an image has or could install, without those that dnf would hide.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::entry::Pattern;
use super::listing::{Identity, Key, LazyPackage, Listing, Table};
use super::metadata::Group;
use super::modules::{Filter, Modules};
use super::package::{MULTILIB, is_in_primary};
use super::relation::Capability;
use super::{Package, Repository, Request, System};
use crate::fetch::Fetcher;
use crate::model::Platform;

/// A package's place in its universe.
pub type Id = usize;

pub struct Candidate {
    pub package: LazyPackage,
    pub is_installed: bool,
    /// The priority and the cost of its source.
    pub rank: (u32, u32),
}

#[derive(Default)]
pub struct Universe {
    pub all: Vec<Candidate>,
    /// Each with why it is not on offer.
    pub hidden: Vec<(LazyPackage, String)>,
    pub modules: Modules,
    pub filter: Filter,
    groups: Vec<Group>,
    /// Finds the packages that are installed or locked.
    own: Table,
    /// Each source's packages, with the id of each that is on offer.
    listings: Vec<(Arc<Listing>, Vec<Option<Id>>)>,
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

fn form(pattern: &Pattern, package: &LazyPackage) -> Option<usize> {
    pattern.may_name(package.identity().name).then(|| pattern.form(package))?
}

fn names_any(patterns: &[Pattern], package: &LazyPackage) -> bool {
    patterns.iter().any(|pattern| form(pattern, package).is_some())
}

fn patterns(texts: &[String]) -> Vec<Pattern<'_>> {
    texts.iter().map(|text| Pattern::new(text)).collect()
}

/// A lock such as `make-1:4.3-8.el9.*` hides the other versions of its name, and one after a `!` its own.
fn is_locked_out(locks: &[String], package: &LazyPackage) -> bool {
    let names = |text: &str| form(&Pattern::new(text), package).is_some();
    let mut of_name =
        locks.iter().filter(|line| line.rsplitn(3, '-').nth(2) == Some(package.identity().name)).peekable();
    (of_name.peek().is_some() && !of_name.any(|line| names(line)))
        || locks.iter().filter_map(|line| line.strip_prefix('!')).any(names)
}

impl Universe {
    /// Of an image's own packages alone.
    pub fn of_installed(installed: Vec<Arc<Package>>) -> Self {
        let all = installed.into_iter().map(|own| Candidate {
            package: LazyPackage::Read(own),
            is_installed: true,
            rank: (0, 0),
        });
        Self { all: all.collect(), ..Self::default() }.indexed()
    }

    fn indexed(mut self) -> Self {
        let read = self.all.iter().enumerate().filter(|(_, own)| matches!(own.package, LazyPackage::Read(_)));
        self.own = Table::of(read.map(|(id, own)| (id, &*own.package)));
        self
    }

    /// The packages that have `key`, and perhaps a few others, in the order of their ids.
    fn find(&self, key: Key) -> impl Iterator<Item = Id> + use<> {
        let listed = self.listings.iter().flat_map(|(listing, ids)| listing.find(key).filter_map(|row| ids[row]));
        let mut all: Vec<Id> = self.own.get(key).chain(listed).collect();
        all.sort_unstable();
        all.into_iter()
    }

    pub fn new(fetcher: &Fetcher, parts: Parts) -> Result<Self> {
        let Parts { system, repositories, platform, .. } = parts;
        let mut universe = Self::default();
        repositories.iter().for_each(|own| universe.modules.extend(&own.modules));
        let chosen = system.modules.clone().into_iter().chain(parts.modules.clone()).collect();
        universe.filter = universe.modules.filter(&chosen, &system.platform);
        let mut ordered: Vec<&Arc<Repository>> = repositories.iter().collect();
        ordered.sort_by_key(|own| own.source.rank());
        let installed = parts.installed.iter().map(|own| LazyPackage::Read(own.clone()));
        universe.all =
            installed.map(|package| Candidate { package, is_installed: true, rank: (u32::MAX, 0) }).collect();
        let count: usize = repositories.iter().map(|own| own.listing.rows().len()).sum();
        universe.all.reserve(count);
        let mut seen = HashSet::with_capacity_and_hasher(count, ahash::RandomState::new());
        seen.extend(parts.installed.iter().map(|own| Identity::of(own)));
        let locked: HashSet<_, ahash::RandomState> = parts.locked.iter().map(|own| Identity::of(own)).collect();
        let of_base = patterns(&system.excludes);
        for repository in ordered {
            let (source, listing) = (&repository.source, &repository.listing);
            let (excludes, includes) = (patterns(&source.excludes), patterns(&source.includes));
            let kept = parts
                .locked
                .iter()
                .filter(|own| own.archive.as_ref().is_some_and(|archive| archive.from == source.name));
            let kept = kept.map(|own| (Identity::of(own), LazyPackage::Read(own.clone()), None));
            let listed =
                listing.rows().map(|row| (listing.identity(row), LazyPackage::Row(listing.clone(), row), Some(row)));
            let rivals: HashSet<usize, ahash::RandomState> =
                universe.filter.names.iter().flat_map(|name| listing.find(Key::Capability(name))).collect();
            let mut ids = vec![None; listing.rows().len()];
            for (identity, package, row) in kept.chain(listed.filter(|(identity, ..)| !locked.contains(identity))) {
                let fits = ["noarch", platform.machine()].contains(&identity.arch)
                    || (platform == Platform::Amd64 && MULTILIB.contains(&identity.arch));
                let may_be_rival = !source.module_hotfixes && row.is_none_or(|row| rivals.contains(&row));
                let why = match () {
                    () if !fits => continue,
                    () if names_any(&of_base, &package)
                        || names_any(&excludes, &package)
                        || (!includes.is_empty() && !names_any(&includes, &package)) =>
                    {
                        Some("the base's settings for dnf exclude it".to_owned())
                    }
                    () if is_locked_out(&system.version_locks, &package) => {
                        Some("the base's versionlock.list excludes it".to_owned())
                    }
                    () => universe.hidden_by_module(identity, may_be_rival.then(|| &*package)),
                };
                match why {
                    Some(why) => universe.hidden.push((package, why)),
                    None if seen.insert(identity) => {
                        row.into_iter().for_each(|row| ids[row] = Some(universe.all.len()));
                        universe.all.push(Candidate { package, is_installed: false, rank: source.rank() });
                    }
                    None => {}
                }
            }
            universe.listings.push((listing.clone(), ids));
        }
        let mut universe = universe.indexed();
        universe.add_paths(fetcher, &parts)?;
        if parts.requests.iter().any(|own| own.text.starts_with('@')) {
            universe.groups = repositories.iter().map(|own| own.groups(fetcher)).collect::<Result<Vec<_>>>()?.concat();
        }
        Ok(universe)
    }

    /// `rival` is the package itself, if it may provide what an enabled module has.
    fn hidden_by_module(&self, identity: Identity, rival: Option<&Package>) -> Option<String> {
        if self.filter.modular.is_empty() {
            return None;
        }
        match self.filter.modular.get(&identity.nevra()) {
            Some((name, stream, is_active)) => {
                (!is_active).then(|| format!("it is in the module `{name}:{stream}`, which is not enabled"))
            }
            None => rival?
                .provided_names()
                .any(|name| self.filter.names.contains(name))
                .then(|| "an enabled module has its own build of it".to_owned()),
        }
    }

    /// Reads the lists of all files, if something requires a path that nothing is known to have.
    fn add_paths(&mut self, fetcher: &Fetcher, parts: &Parts) -> Result<()> {
        let asked =
            parts.requests.iter().map(|own| &own.text).filter(|text| text.starts_with('/') && !is_in_primary(text));
        let paths =
            parts.repositories.iter().flat_map(|own| own.listing.required_paths()).chain(asked.map(String::as_str));
        let paths: BTreeSet<String> = paths.map(str::to_owned).collect();
        if paths.iter().all(|path| !self.providers(&Capability::of(path)).is_empty()) {
            return Ok(());
        }
        for repository in parts.repositories {
            for (path, sha256) in repository.owners(fetcher, &paths)? {
                let mut listed = repository.listing.packages(Key::File(&sha256));
                let Some(package) = listed.find(|own| own.sha256() == Some(&sha256)) else { continue };
                // One that is installed stands in the place of its source's.
                let is_same = |id: &Id| self.all[*id].package.identity() == Identity::of(package);
                let ids: Vec<Id> = self.named(&package.name).filter(is_same).collect();
                self.by_path.entry(path).or_default().extend(ids);
            }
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
        self.find(Key::Capability(name)).filter(move |id| self.all[*id].package.identity().name == name)
    }

    /// The name of each package, as often as it has versions.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|own| own.package.identity().name)
    }

    /// The packages that may supplement others.
    pub fn helpers(&self) -> impl Iterator<Item = Id> {
        self.find(Key::HasSupplements)
    }

    /// In the order of their ids.
    pub fn providers(&self, wanted: &Capability) -> Vec<Id> {
        let mut all: Vec<Id> =
            self.find(Key::Capability(wanted.name)).filter(|id| self.package(*id).meets(wanted)).collect();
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
        self.find(Key::Obsoleted(&self.package(id).name))
            .filter(move |other| self.package(*other).replaces(self.package(id)))
    }

    /// The packages that a pattern names, each with the form in which it does.
    fn matching(&self, pattern: &Pattern) -> impl Iterator<Item = (usize, Id)> {
        let mut ids: Vec<Id> = match pattern.possible_names() {
            Some(names) => names.flat_map(|name| self.named(name)).collect(),
            None => (0..self.all.len()).collect(),
        };
        ids.sort_unstable();
        ids.into_iter().filter_map(|id| Some((form(pattern, &self.all[id].package)?, id)))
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
        let forms: Vec<(usize, Id)> = self.matching(&pattern).collect();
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

    /// Empty unless the entry is one that removes.
    pub fn ruled_out_by(&self, request: &Request) -> Vec<Id> {
        let Some(pattern) = request.unwanted() else { return Vec::new() };
        self.matching(&pattern).map(|(_, id)| id).collect()
    }

    fn native_if_any(&self, mut all: Vec<Id>) -> Vec<Id> {
        if all.iter().any(|id| !self.package(*id).is_multilib()) {
            all.retain(|id| !self.package(*id).is_multilib());
        }
        all
    }
}
