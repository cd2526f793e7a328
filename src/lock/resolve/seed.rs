//! The entries of the old lock that a target starts from, so that nothing moves unless it must.
//!
//! A target that has an entry starts from that, or after a merge from both sides of it. A new one starts from its kin:
//! an entry that was just renamed, another cell or platform of its environment, one that it extends or builds on. After
//! those comes any other entry that pins nothing that the target does not.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::ecosystems::{conda, python};
use crate::lock::{Inputs, Lock, Locked};
use crate::model::{Name, Platform, Reference, limits};
use crate::project::{Environment, Project, Target};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Own,
    OtherPlatform,
    Renamed,
    OtherCell,
    Lineage,
    Stranger,
}

#[derive(Default)]
pub struct Seed<'a> {
    /// The nearest first.
    pub entries: Vec<(Relation, &'a Arc<Locked>)>,
    /// Those whose base it may take.
    all: Vec<&'a Arc<Locked>>,
}

/// The entry that a new one is best compared with.
pub fn predecessor<'a>(old: &'a Lock, project: &Project, target: &Target) -> Option<&'a Arc<Locked>> {
    let seed = Seed::of(old, project, target, &Inputs::of(target));
    seed.entries.first().filter(|(relation, _)| *relation != Relation::Stranger).map(|(_, locked)| *locked)
}

impl<'a> Seed<'a> {
    pub fn of(old: &'a Lock, project: &Project, target: &Target, inputs: &Inputs) -> Self {
        let all: Vec<&Arc<Locked>> =
            old.entries.values().chain(old.flaws.theirs.iter().flat_map(BTreeMap::values)).collect();
        let is_own = |locked: &&&Arc<Locked>| locked.platform == target.platform && locked.id == target.environment.id;
        let mut entries: Vec<_> = all.iter().filter(is_own).map(|locked| (Relation::Own, *locked)).collect();
        if entries.is_empty() && !all.is_empty() {
            let declared: HashMap<&str, &Environment> =
                project.environments.iter().map(|one| (one.id.as_str(), &**one)).collect();
            let (ours, lineage) = (&target.environment, target.lineage());
            let relation = |locked: &Locked| match declared.get(locked.id.as_str()) {
                None => Relation::Renamed,
                Some(theirs) if theirs.id == ours.id => Relation::OtherPlatform,
                Some(theirs) if theirs.name == ours.name => Relation::OtherCell,
                Some(theirs) if extends(project, ours, theirs) || extends(project, theirs, ours) => Relation::Lineage,
                Some(theirs) if lineage.iter().any(|below| below.environment.id == theirs.id) => Relation::Lineage,
                Some(_) => Relation::Stranger,
            };
            entries = all.iter().map(|locked| (relation(locked), *locked)).collect();
            entries.sort_by_cached_key(|(relation, locked)| {
                (*relation, locked.platform != target.platform, Reverse(inputs.likeness(&locked.inputs)))
            });
        }
        Self { all: entries.iter().map(|(_, locked)| *locked).chain(all).collect(), entries }
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Arc<Locked>> {
        self.entries.iter().map(|(_, locked)| *locked)
    }

    pub fn own(&self) -> impl Iterator<Item = &'a Arc<Locked>> {
        self.entries.iter().filter(|(relation, _)| *relation == Relation::Own).map(|(_, locked)| *locked)
    }

    /// An entry that has locked the image `reference`, on `platform` if there is one. Of the two sides of a merge, it
    /// is the one with the newer packages.
    pub fn with_base(&self, reference: &Reference, platform: Platform) -> Option<&'a Arc<Locked>> {
        let has_it =
            |locked: &&Arc<Locked>| locked.base.image.as_ref().is_some_and(|image| image.reference == *reference);
        let age = |ours: &&Arc<Locked>, theirs: &&Arc<Locked>| {
            let both = ours.base.system.as_ref().zip(theirs.base.system.as_ref());
            both.map_or(Ordering::Equal, |(ours, theirs)| ours.compare_versions(theirs))
        };
        let any = || {
            self.all
                .iter()
                .copied()
                .filter(has_it)
                .min_by_key(|locked| (locked.platform != platform, locked.base.is_partial))
        };
        self.own().filter(has_it).max_by(age).or_else(any)
    }

    /// The packages to keep in the conda prefix at `index`. Of another platform, only those that run on any.
    pub fn conda(
        &self,
        index: usize,
        requests: &conda::Requests,
        inputs: &conda::Inputs,
        platform: Platform,
    ) -> Vec<conda::Package> {
        let mut kept: BTreeMap<&str, &conda::Package> = BTreeMap::new();
        for (relation, locked) in &self.entries {
            let all = locked.prefixes.iter().zip(&locked.inputs.prefixes).enumerate();
            let Some((_, (prefix, theirs))) =
                all.min_by_key(|(place, (prefix, _))| (prefix.folder != inputs.folder, *place != index))
            else {
                continue;
            };
            if *relation == Relation::Stranger && theirs.pins().any(|pin| !inputs.pins().any(|ours| ours == pin)) {
                continue;
            }
            let is_usable = |package: &&conda::Package| {
                // A channel that the project never named is one of somebody's .condarc.
                let is_a_users = *relation != Relation::Stranger
                    && !theirs.channels.contains(&package.channel)
                    && requests.users_channels != conda::UsersChannels::Nowhere;
                (inputs.channels.contains(&package.channel) || is_a_users)
                    && (locked.platform == platform || *package.record.subdir == *"noarch")
            };
            for package in prefix.packages.iter().filter(is_usable) {
                let rank = |package: &conda::Package| {
                    (
                        requests.names(package.name()).is_none_or(|request| package.meets(&request.spec)),
                        package.number(),
                    )
                };
                if kept
                    .get(package.name())
                    .is_none_or(|known| *relation == Relation::Own && rank(package) > rank(known))
                {
                    kept.insert(package.name(), package);
                }
            }
        }
        kept.into_values().cloned().collect()
    }

    /// The versions that a new platform's prefix starts from.
    pub fn conda_versions(&self, folder: &str, platform: Platform) -> Vec<&'a conda::Package> {
        let other = self
            .entries
            .first()
            .filter(|(relation, locked)| *relation == Relation::OtherPlatform && locked.platform != platform);
        other.map_or(Vec::new(), |(_, locked)| locked.in_prefix(folder))
    }

    /// Every package that is built from source, the nearest entry's first.
    pub fn sources(&self) -> Vec<python::source::Source> {
        self.entries().flat_map(|locked| &locked.venvs).flat_map(|venv| venv.sources.clone()).collect()
    }

    /// The wheels to keep in the venv at `index`.
    pub fn wheels(&self, index: usize, requests: &python::Requests, inputs: &python::Inputs) -> Vec<python::Wheel> {
        let mut kept: BTreeMap<&Name, &python::Wheel> = BTreeMap::new();
        for (relation, locked) in &self.entries {
            // A Python that is new to an entry starts from the entry's other ones.
            let mut venvs: Vec<_> = locked.venvs.iter().zip(&locked.inputs.pythons).enumerate().collect();
            venvs.sort_by_key(|(place, (_, theirs))| (theirs.folder != inputs.folder, *place != index));
            let is_foreign = |theirs: &python::Inputs| {
                *relation == Relation::Stranger && theirs.pins().any(|pin| !inputs.pins().any(|ours| ours == pin))
            };
            for wheel in venvs
                .iter()
                .take(1)
                .filter(|(_, (_, theirs))| !is_foreign(theirs))
                .flat_map(|(_, (venv, _))| &venv.wheels)
            {
                let rank = |wheel: &python::Wheel| {
                    (requests.requirements.allows(wheel), wheel.version.parse::<pep440_rs::Version>().ok())
                };
                if kept.get(&wheel.name).is_none_or(|known| *relation == Relation::Own && rank(wheel) > rank(known)) {
                    kept.insert(&wheel.name, wheel);
                }
            }
        }
        kept.into_values().cloned().collect()
    }
}

fn extends(project: &Project, child: &Environment, ancestor: &Environment) -> bool {
    let parent = |name: &&Name| project.environments.iter().find(|one| one.name == **name)?.extends.as_ref();
    std::iter::successors(child.extends.as_ref(), parent).take(limits::CHAIN_DEPTH).any(|name| *name == ancestor.name)
}
