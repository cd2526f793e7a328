//! Every package that one target could have: the indexes, the base and the lock, read name by name as they are asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::index::ESSENTIAL;
use super::repository::Repository;
use super::{Control, Deb, Installed, Package, Preferences, Relation};
use crate::model::Platform;

/// The versions of one name, the newest first.
pub struct Versions {
    pub all: Vec<Rc<Package>>,
    /// The one that plain apt would take.
    pub candidate: Option<Rc<Package>>,
}

impl Versions {
    pub fn installed(&self) -> Option<&Rc<Package>> {
        self.all.iter().find(|package| package.installed)
    }

    pub fn offered(&self) -> impl Iterator<Item = &Rc<Package>> {
        self.all.iter().filter(|package| package.offered)
    }
}

pub struct Universe {
    pub platform: Platform,
    pub repositories: Vec<Arc<Repository>>,
    preferences: Preferences,
    installed: BTreeMap<String, Installed>,
    locked: HashMap<String, Deb>,
    /// The providers among the installed and locked packages, which no index need list.
    own_providers: HashMap<Rc<str>, Vec<String>>,
    versions: RefCell<ahash::HashMap<String, Rc<Versions>>>,
    providers: RefCell<ahash::HashMap<String, Rc<[String]>>>,
    skipped: RefCell<BTreeSet<String>>,
}

impl Universe {
    pub fn new(
        platform: Platform,
        repositories: Vec<Arc<Repository>>,
        preferences: Preferences,
        installed: &[Installed],
        locked: Vec<Deb>,
    ) -> Self {
        let native = || installed.iter().filter(|package| package.control.runs_on(platform));
        let mut own_providers: HashMap<Rc<str>, Vec<String>> = HashMap::new();
        for control in native().map(|package| &package.control).chain(locked.iter().map(|deb| &deb.control)) {
            // A field that cannot be read is reported when its package is.
            for provided in Relation::parse_field(control.field("provides")).into_iter().flatten().flatten() {
                own_providers.entry(provided.name).or_default().push(control.name.to_string());
            }
        }
        Self {
            platform,
            repositories,
            preferences,
            installed: native().map(|entry| (entry.control.name.to_string(), entry.clone())).collect(),
            locked: locked.into_iter().map(|deb| (deb.control.name.to_string(), deb)).collect(),
            own_providers,
            versions: RefCell::default(),
            providers: RefCell::default(),
            skipped: RefCell::default(),
        }
    }

    pub fn versions(&self, name: &str) -> Rc<Versions> {
        if let Some(known) = self.versions.borrow().get(name) {
            return known.clone();
        }
        let versions = Rc::new(self.read(name));
        self.versions.borrow_mut().insert(name.to_owned(), versions.clone());
        versions
    }

    fn read(&self, name: &str) -> Versions {
        let mut versions: Vec<(Package, Vec<(&Repository, &str)>)> = Vec::new();
        let (mut rank, locked, mut moved) = (None, self.locked.get(name), None);
        for (order, repository) in self.repositories.iter().enumerate() {
            for (component, index) in &repository.indexes {
                for record in index.records(name, &repository.source.line.name, repository.listed.as_ref()) {
                    let read = record.and_then(|record| {
                        Ok((Package::new(record.control, self.platform)?, record.archive, record.rank))
                    });
                    match read {
                        Ok((package, ..)) if !package.control.runs_on(self.platform) => {}
                        Ok((mut package, archive, own_rank)) => {
                            rank.get_or_insert((order, own_rank));
                            if let Some(deb) = locked
                                && deb.archive.sha256 == archive.sha256
                            {
                                let is_in_place =
                                    (&deb.archive.source, &deb.archive.path) == (&archive.source, &archive.path);
                                if is_in_place || moved.is_none() {
                                    moved = Some((
                                        package.clone(),
                                        if is_in_place { deb.archive.clone() } else { archive.clone() },
                                    ));
                                }
                            }
                            (package.archive, package.offered) = (Some(archive), true);
                            let place = Self::entry(&mut versions, package);
                            versions[place].1.push((repository, component));
                        }
                        Err(why) => {
                            self.skipped.borrow_mut().insert(format!("{name} in {}: {why}", repository.source));
                        }
                    }
                }
            }
        }
        // The locked bytes stay, wherever an index lists them now, and whatever else is listed under their version.
        let kept = moved
            .map(Ok)
            .or_else(|| locked.map(|deb| Ok((Package::new(deb.control.clone(), self.platform)?, deb.archive.clone()))));
        match kept.transpose() {
            Ok(Some((mut package, archive))) => {
                let place = Self::entry(&mut versions, package.clone());
                (package.archive, package.offered) = (Some(archive), versions[place].0.offered);
                versions[place].0 = package;
            }
            Ok(None) => {}
            Err::<_, String>(why) => _ = self.skipped.borrow_mut().insert(format!("{name} in the lock: {why}")),
        }
        if let Some(Installed { control, held }) = self.installed.get(name) {
            let bare = || Package::new(Control { fields: Default::default(), ..control.clone() }, self.platform);
            let read = Package::new(control.clone(), self.platform).or_else(|why| {
                self.skipped.borrow_mut().insert(format!("the relations of {name} in the base: {why}"));
                bare()
            });
            if let Ok(mut package) = read {
                let place = Self::entry(&mut versions, package.clone());
                (package.archive, package.offered) = (versions[place].0.archive.take(), versions[place].0.offered);
                (package.installed, package.held) = (true, *held);
                versions[place].0 = package;
            }
        }
        let mut all: Vec<Rc<Package>> =
            versions.into_iter().map(|(package, places)| Rc::new(self.ranked(package, &places, rank))).collect();
        all.sort_by(|a, b| b.version().cmp(a.version()));
        let installed = all.iter().find(|package| package.installed);
        let eligible = |package: &&Rc<Package>| {
            (package.offered || package.installed)
                && package.pin > 0
                && (package.pin >= 1000 || installed.is_none_or(|old| package.version() >= old.version()))
        };
        let candidate = all.iter().filter(eligible).min_by_key(|package| std::cmp::Reverse(package.pin)).cloned();
        Versions { all, candidate }
    }

    /// The place of this package's version in `found`, where it is added if it is new.
    fn entry<T>(versions: &mut Vec<(Package, Vec<T>)>, package: Package) -> usize {
        versions.iter().position(|(known, _)| known.version() == package.version()).unwrap_or_else(|| {
            versions.push((package, Vec::new()));
            versions.len() - 1
        })
    }

    fn ranked(&self, mut package: Package, places: &[(&Repository, &str)], rank: Option<(usize, u32)>) -> Package {
        let general = places.iter().map(|(repository, component)| self.preferences.general(repository, component));
        let general = general.chain(package.installed.then_some(100)).max().unwrap_or(1);
        package.pin = self.preferences.specific(&package.control, places).unwrap_or(general);
        let suites = places.iter().flat_map(|(repository, _)| {
            [&*repository.source.line.suite, &repository.release.suite, &repository.release.codename]
        });
        package.suites = suites.map(Arc::from).collect();
        package.rank = rank.unwrap_or((usize::MAX, 0));
        package
    }

    /// The names that, in some version, provide `name`.
    pub fn providers(&self, name: &str) -> Rc<[String]> {
        if let Some(known) = self.providers.borrow().get(name) {
            return known.clone();
        }
        let mut names: BTreeSet<&str> = self.indexes().flat_map(|index| index.providers(name)).collect();
        names.extend(self.own_providers.get(name).into_iter().flatten().map(String::as_str));
        let names: Rc<[String]> = names.into_iter().filter(|other| *other != name).map(str::to_owned).collect();
        self.providers.borrow_mut().insert(name.to_owned(), names.clone());
        names
    }

    fn indexes(&self) -> impl Iterator<Item = &crate::ecosystems::apt::index::Index> {
        self.repositories.iter().flat_map(|repository| &repository.indexes).map(|(_, index)| &**index)
    }

    pub fn installed(&self) -> impl Iterator<Item = Rc<Package>> {
        self.installed.keys().filter_map(|name| self.versions(name).installed().cloned())
    }

    pub fn essential(&self) -> Vec<String> {
        let is_essential =
            |name: &&String| self.versions(name).candidate.as_ref().is_some_and(|package| package.is_essential());
        self.providers(ESSENTIAL).iter().filter(is_essential).cloned().collect()
    }

    /// Every name in the indexes, some more than once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.indexes().flat_map(|index| index.names())
    }

    pub fn names_starting<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        self.indexes().flat_map(move |index| index.names_starting(start))
    }

    pub fn successors(&self, name: &str) -> BTreeSet<&str> {
        self.indexes().flat_map(|index| index.successors(name)).collect()
    }

    /// The entries that turned out to be broken when they were read.
    pub fn skipped(&self) -> Vec<String> {
        self.skipped.borrow().iter().cloned().collect()
    }
}
