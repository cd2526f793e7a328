//! Whether locked layers can be installed as they stand: each closed under its dependencies, and every request met.
//!
//! The solver only writes such layers. A merge, an edit by hand or a change in the environment below can undo that.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::repository::{Repository, listings};
use super::solve::Selection;
use super::{Constraint, Installed, List, Locked, Package, Relation, Request};
use crate::model::{PackageName, Platform, wording};

/// What the layers are installed on.
pub struct Below<'a> {
    pub packages: &'a [Installed],
    /// It is not known what the base's packages provide.
    pub is_partial: bool,
    pub platform: Platform,
}

/// A line for each fault.
pub fn faults<'a>(
    locked: &Locked,
    below: &Below,
    lists: impl Iterator<Item = &'a List>,
    may_downgrade: &[PackageName],
) -> Vec<String> {
    let native = below.packages.iter().filter(|package| package.control.runs_on(below.platform));
    let readable = native.filter_map(|package| Package::new(package.control.clone(), below.platform).ok());
    let (mut state, mut faults): (Selection, _) = (readable.map(Rc::new).collect(), Vec::new());
    let is_met = |state: &Selection, group: &[Relation]| {
        let may_be = |relation: &Relation| {
            state
                .get(&relation.name)
                .is_none_or(|package| relation.arch.is_some() && relation.allows(package.version()))
        };
        state.meets(group) || (below.is_partial && group.iter().any(may_be))
    };
    // What is broken within the base is no fault of the lock.
    let was_broken = |package: &Rc<Package>| package.depends.iter().any(|group| !state.meets(group));
    let excused: Vec<Rc<Package>> = state.iter().filter(|package| was_broken(package)).cloned().collect();
    for layer in &locked.layers {
        let (mut added, mut replaced) = (Vec::new(), Vec::new());
        for name in &layer.remove {
            match state.remove(name) {
                Some(old) => replaced.push(old),
                None => faults.push(format!("it removes {name}, which is not there")),
            }
        }
        for deb in &layer.install {
            match Package::new(deb.control.clone(), below.platform).map(Rc::new) {
                Ok(new) => {
                    let old = state.insert(new.clone());
                    let is_no_upgrade = |old: &&Rc<Package>| {
                        old.version() == new.version()
                            || (old.version() > new.version() && !may_downgrade.contains(&deb.control.name))
                    };
                    faults
                        .extend(old.as_ref().filter(is_no_upgrade).map(|old| format!("it installs {new} over {old}")));
                    replaced.extend(old);
                    added.push(new);
                }
                Err(why) => faults.push(format!("{}: {why}", deb.control.name)),
            }
        }
        let touched = replaced
            .iter()
            .flat_map(|old| state.relatives(old))
            .filter(|other| !excused.iter().any(|broken| Rc::ptr_eq(broken, other)));
        for package in added.iter().chain(touched) {
            let unmet = package.depends.iter().filter(|group| !is_met(&state, group));
            faults.extend(
                unmet.map(|group| format!("{package} depends on {}, which is not locked", wording::join(group, " | "))),
            );
        }
        for package in &added {
            faults.extend(state.clashes(package).iter().map(|other| format!("{package} cannot stand beside {other}")));
        }
    }
    let requested = locked.layers.iter().flat_map(|layer| &layer.requested);
    faults.extend(
        requested.filter(|name| state.get(name).is_none()).map(|name| format!("{name} is asked for, and not locked")),
    );
    let is_granted = |request: &Request| match (state.get(&request.name), &request.constraint) {
        (package, Constraint::Absent) => package.is_none(),
        (Some(package), constraint) => constraint.allows_version(package.version()),
        (None, _) => is_met(&state, &[Relation { name: (*request.name).into(), arch: None, bound: None }]),
    };
    let refused = lists.flat_map(|list| list.requests.iter()).filter(|request| !is_granted(request));
    faults.extend(refused.map(|request| format!("{request} is asked for, and not locked")));
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert(fault.clone()));
    faults
}

/// For a locked package that the signed indexes list otherwise, what they say of it.
pub fn disagreement(deb: &super::Deb, repositories: &[Arc<Repository>]) -> Option<String> {
    let listed: Vec<_> = listings(repositories, deb).collect();
    let agrees = |other: &super::Deb| {
        other.archive.size == deb.archive.size
            && ["pre-depends", "depends"].iter().all(|field| other.control.field(field) == deb.control.field(field))
    };
    match listed.iter().find(|other| other.archive.sha256 == deb.archive.sha256) {
        Some(same) => (!agrees(same)).then(|| "its index gives another size or other dependencies".to_owned()),
        None => {
            let other = listed.iter().find(|other| other.archive.source == deb.archive.source)?;
            Some(format!("the lock has the SHA-256 {}, and its index {}", deb.archive.sha256, other.archive.sha256))
        }
    }
}
