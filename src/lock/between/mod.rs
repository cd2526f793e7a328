//! The locks that lie between two: each takes some of the changes, and is a valid solution.
//!
//! No solver is asked. What each package needs on either side tells which change needs which other.

mod order;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::inventory::Inventory;
use super::inventory::diff::{Change, Kind};
use super::{Lock, Locked};
use crate::diagnostic::Diagnostic;
use crate::ecosystems::python::{Solver, Venv, normal_name};
use crate::ecosystems::{Both, Side, conda, system};
use crate::fetch::Fetcher;
use crate::model::{Ecosystem, Provider};
use crate::project::Target;
use order::Changes;
pub use order::{Order, Steps};
pub use search::{Culprits, Judge, Verdict, search};

/// What changes as one, in every environment: a package by its name, or the base.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    Base,
    /// The version of the Python in a folder.
    Interpreter(String),
    Package(Ecosystem, String),
}

fn package(ecosystem: Ecosystem, name: &str) -> Unit {
    Unit::Package(ecosystem, name.to_owned())
}

/// One environment's two entries.
struct Pair {
    target: Target,
    entries: Both<Arc<Locked>>,
    /// The older entry's system packages, as they are on the newer base.
    rebased: Arc<Locked>,
}

pub struct Between {
    /// Each after those that it builds on.
    pairs: Vec<Pair>,
    after: Lock,
    steps: Vec<Vec<Unit>>,
    pub order: Order,
}

impl Pair {
    fn new(target: &Target, locks: Both<&Lock>, below: &[Self]) -> Result<Self, Diagnostic> {
        let lacking = || {
            Diagnostic::usage(format!("one of the locks has no `{target}`"))
                .help("choose an environment that both have, with `-e`")
        };
        let entry = |side| locks.get(side).get(target).cloned().ok_or_else(lacking);
        let (before, after) = (entry(Side::Before)?, entry(Side::After)?);
        let start =
            |locked: &Locked| (locked.base.image.is_some(), locked.parent.as_ref().map(|parent| parent.id.clone()));
        if start(&before) != start(&after) {
            let message = format!(
                "`{target}` starts from {} in one lock, and from {} in the other",
                before.inputs.base, after.inputs.base
            );
            return Err(Diagnostic::usage(message).help("take a lock from after that change"));
        }
        let parent =
            below.iter().find(|pair| Some(&pair.target) == target.parent().as_ref()).map(|pair| pair.rebased.clone());
        let bare =
            Locked { base: after.base.clone(), parent, system: system::Locked::Unchanged, ..Locked::clone(&before) };
        let system = match (before.base.is_same(&after.base), before.base.os == after.base.os) {
            (true, _) => before.system.clone(),
            (_, true) => before.system.rebased(&bare.system_packages()),
            // No package of one release is put onto another.
            (_, false) => after.system.clone(),
        };
        Ok(Self {
            target: target.clone(),
            rebased: Arc::new(Locked { system, ..bare }),
            entries: Both { before, after },
        })
    }

    fn system(&self) -> Ecosystem {
        self.entries.after.base.system.as_ref().map_or(Ecosystem::Apt, system::Database::ecosystem)
    }

    fn systems(&self) -> Both<&system::Locked> {
        Both { before: &self.rebased.system, after: &self.entries.after.system }
    }

    /// A Python that only the newer lock has stays as it is there.
    fn venvs(&self) -> impl Iterator<Item = Both<&Venv>> {
        self.entries.after.venvs.iter().map(|after| Both {
            before: self.entries.before.venvs.iter().find(|own| own.folder == after.folder).unwrap_or(after),
            after,
        })
    }

    fn prefixes(&self) -> impl Iterator<Item = Both<&conda::Prefix>> {
        self.entries.after.prefixes.iter().map(|after| Both {
            before: self.entries.before.prefixes.iter().find(|own| own.folder == after.folder).unwrap_or(after),
            after,
        })
    }

    fn changed(&self) -> Vec<Unit> {
        let Both { before, after } = &self.entries;
        let mut all: Vec<Unit> = system::Locked::changed_names(self.systems())
            .into_iter()
            .map(|name| Unit::Package(self.system(), name))
            .collect();
        all.extend((!before.base.is_same(&after.base)).then_some(Unit::Base));
        for Both { before, after } in self.prefixes() {
            let is_in = |prefix: &conda::Prefix, one: &conda::Package| {
                prefix.packages.iter().any(|own| own.record.sha256 == one.record.sha256)
            };
            let changed =
                before.packages.iter().chain(&after.packages).filter(|one| !is_in(before, one) || !is_in(after, one));
            all.extend(changed.map(|one| package(Ecosystem::Conda, one.name())));
        }
        for Both { before, after } in self.venvs() {
            all.extend((before.version != after.version).then(|| Unit::Interpreter(after.folder.clone())));
            let changed = before.edges().chain(after.edges()).filter(|(name, _)| !before.has_same_choice(after, name));
            all.extend(changed.map(|(name, _)| package(Ecosystem::Python, name)));
        }
        all.extend(
            after
                .inputs
                .tools
                .iter()
                .filter(|own| !before.inputs.tools.contains(own))
                .map(|own| package(Ecosystem::Tool, &own.name)),
        );
        for own in &after.fetches {
            let has_moved = before.fetches.iter().any(|old| old.asked.name == own.asked.name && old != own);
            all.extend(has_moved.then(|| package(Ecosystem::Fetch, &own.asked.name)));
        }
        all
    }

    fn relate(&self, changes: &mut Changes<Unit>, fetcher: &Fetcher) -> Result<()> {
        let (own, Both { before, after }) = (self.changed(), &self.entries);
        let has_other_libc = before.libc() != after.libc();
        for unit in &own {
            if matches!(unit, Unit::Package(ecosystem, _) if ecosystem.is_system() || has_other_libc) {
                changes.require(unit, &Unit::Base);
            }
        }
        for need in
            system::Installed::needs(&Both { before: self.rebased.system_packages(), after: after.system_packages() })
        {
            changes.meet(&need.renamed(|name| Unit::Package(self.system(), name)), &Unit::Base);
        }
        for prefix in &after.prefixes {
            for need in conda::between::needs(&self.entries.map(|entry| entry.in_prefix(&prefix.folder))) {
                changes.meet(&need.renamed(|name| Unit::Package(Ecosystem::Conda, name)), &Unit::Base);
            }
        }
        for (requests, venvs) in self.target.environment.venvs.iter().zip(self.venvs()) {
            for side in Side::BOTH {
                let solver =
                    Solver { fetcher, requests, interpreter: self.entries.get(side).interpreter(venvs.get(side)) };
                for need in solver.needs(venvs, side)? {
                    changes.meet(&need.renamed(|name| self.owner(venvs, &name)), &Unit::Base);
                }
            }
            let python = Unit::Interpreter(venvs.after.folder.clone());
            let names =
                venvs.before.edges().chain(venvs.after.edges()).map(|(name, _)| package(Ecosystem::Python, name));
            let of_system =
                Side::BOTH.map(|side| package(self.system(), &format!("python{}", venvs.get(side).version)));
            let providers = match venvs.after.below.as_ref().map(|below| below.from) {
                Some(Provider::Conda) => vec![package(Ecosystem::Conda, "python")],
                _ => [&of_system[..], &[Unit::Base]].concat(),
            };
            names.chain(providers).for_each(|unit| changes.tie(&python, &unit));
        }
        Ok(())
    }

    /// What brings a Python package: a wheel, a conda package, or the base.
    fn owner(&self, venvs: Both<&Venv>, name: &str) -> Unit {
        let entries = || self.entries.before.lineage().into_iter().chain(self.entries.after.lineage());
        let Some(below) = venvs
            .after
            .below
            .as_ref()
            .filter(|_| !entries().flat_map(|one| &one.venvs).any(|venv| venv.installs(name)))
        else {
            return package(Ecosystem::Python, name);
        };
        let of_conda = self.entries.after.in_prefix(&below.folder);
        let version = below.packages.iter().find(|(own, _)| ***own == *name).map(|(_, version)| &**version);
        // conda may have another name for it, as `pytorch` for torch.
        let is_alike =
            |one: &&&conda::Package| Some(&*one.record.version) == version && one.needs().any(|need| need == "python");
        let found =
            of_conda.iter().find(|one| normal_name(one.name()) == name).or_else(|| of_conda.iter().find(is_alike));
        found.map_or(Unit::Base, |one| package(Ecosystem::Conda, one.name()))
    }

    fn mixed(&self, side_of: &dyn Fn(&Unit) -> Side, parent: Option<Arc<Locked>>) -> Locked {
        let (entries, named) = (&self.entries, |ecosystem| move |name: &str| side_of(&package(ecosystem, name)));
        let base = entries.get(side_of(&Unit::Base)).base.clone();
        let mut mixed = Locked { base, parent, system: system::Locked::Unchanged, ..Locked::clone(&entries.after) };
        let (changed, of_system) = (system::Locked::changed_names(self.systems()), named(self.system()));
        let is_all = |side| side_of(&Unit::Base) == side && changed.iter().all(|name| of_system(name) == side);
        mixed.system = match (
            is_all(Side::After),
            entries.before.base.is_same(&mixed.base) && changed.iter().all(|name| of_system(name) == Side::Before),
        ) {
            (true, _) => entries.after.system.clone(),
            (_, true) => entries.before.system.clone(),
            _ => system::Locked::mixed(self.systems(), &of_system, &mixed.system_packages()),
        };
        for (prefix, sides) in mixed.prefixes.iter_mut().zip(self.prefixes()) {
            let of_side =
                |side| sides.get(side).packages.iter().filter(move |own| named(Ecosystem::Conda)(own.name()) == side);
            prefix.packages = Side::BOTH.into_iter().flat_map(of_side).cloned().collect();
            prefix.packages.sort_by(|a, b| a.name().cmp(b.name()));
        }
        let mixed_venv = |venvs: Both<&Venv>| {
            let mut venv =
                Venv::mixed(venvs, side_of(&Unit::Interpreter(venvs.after.folder.clone())), &named(Ecosystem::Python));
            if let Some(below) = &mut venv.below {
                let of_side = |side| {
                    venvs
                        .get(side)
                        .below
                        .iter()
                        .flat_map(|own| own.packages.clone())
                        .filter(move |(name, _)| side_of(&self.owner(venvs, name)) == side)
                };
                below.packages = Side::BOTH.into_iter().flat_map(of_side).collect();
            }
            venv
        };
        mixed.venvs = self.venvs().map(mixed_venv).collect();
        let tool = |name: &str| {
            entries.get(named(Ecosystem::Tool)(name)).inputs.tools.iter().find(|own| *own.name == *name).cloned()
        };
        mixed.inputs.tools = entries.after.inputs.tools.iter().filter_map(|own| tool(&own.name)).collect();
        for own in &mut mixed.fetches {
            let chosen = entries
                .get(named(Ecosystem::Fetch)(&own.asked.name))
                .fetches
                .iter()
                .find(|other| other.asked.name == own.asked.name);
            chosen.into_iter().for_each(|chosen| *own = chosen.clone());
        }
        mixed
    }
}

impl Between {
    /// For the entries of `targets`, each of which comes after those that it builds on.
    pub fn new(fetcher: &Fetcher, locks: Both<&Lock>, targets: &[Target]) -> Result<Self> {
        let mut pairs = Vec::new();
        for target in targets {
            pairs.push(Pair::new(target, locks, &pairs)?);
        }
        let mut changes = Changes::new(pairs.iter().flat_map(Pair::changed));
        pairs.iter().try_for_each(|pair| pair.relate(&mut changes, fetcher))?;
        let (steps, order) = changes.ordered();
        Ok(Self { pairs, after: Lock { entries: locks.after.entries.clone(), ..Lock::default() }, steps, order })
    }

    /// The older lock with these steps taken.
    pub fn lock(&self, steps: &Steps) -> Lock {
        let waiting: BTreeSet<&Unit> = self.order.all().difference(steps).flat_map(|step| &self.steps[*step]).collect();
        let side_of = |unit: &Unit| if waiting.contains(unit) { Side::Before } else { Side::After };
        let mut lock = self.after.clone();
        for pair in &self.pairs {
            let parent = pair.target.parent().and_then(|parent| lock.get(&parent)).cloned();
            lock.insert(Arc::new(pair.mixed(&side_of, parent)));
        }
        lock
    }

    /// What these steps change, as `diff` shows it.
    pub fn changes(&self, steps: &Steps) -> Vec<Change> {
        let (units, mut all) =
            (steps.iter().flat_map(|step| &self.steps[*step]).collect::<BTreeSet<_>>(), BTreeMap::new());
        for pair in &self.pairs {
            let Both { before, after } = pair.entries.map(|entry| Inventory::of_locked(entry));
            let shown = before.changes(&after);
            for unit in pair.changed().into_iter().filter(|unit| units.contains(unit)) {
                let (kind, name) = match &unit {
                    Unit::Base => (Kind::Base, None),
                    Unit::Package(ecosystem, name) => (Kind::Artifact(*ecosystem), Some(name)),
                    // The package or the base that brings it is in the same step.
                    Unit::Interpreter(_) => continue,
                };
                let mut own: Vec<Change> = shown
                    .iter()
                    .filter(|own| own.kind == kind && name.is_none_or(|name| own.name == *name))
                    .cloned()
                    .collect();
                if let (None, Some(name)) = (own.first(), name) {
                    let version = after
                        .artifacts
                        .iter()
                        .find(|own| Kind::Artifact(own.ecosystem) == kind && own.name == *name)
                        .map(|own| own.version.clone());
                    own.push(Change {
                        kind,
                        name: name.clone(),
                        after: version.as_ref().map(|own| format!("{own} (built otherwise)")),
                        before: version,
                    });
                }
                own.into_iter().for_each(|change| _ = all.entry((change.kind, change.name.clone())).or_insert(change));
            }
        }
        all.into_values().collect()
    }

    /// `steps` without those that only add packages which none of the others needs any more.
    pub fn without_idle(&self, steps: &Steps) -> Steps {
        let mut kept = steps.clone();
        for step in steps.iter().rev() {
            let needing = self.order.needing(*step);
            if !needing.is_empty()
                && needing.is_disjoint(&kept)
                && self.changes(&[*step].into()).iter().all(|own| own.before.is_none())
            {
                kept.remove(step);
            }
        }
        kept
    }
}
