//! The pins that plain apt would need beside those in the list.
//!
//! apt tries only the newest version of a dependency, so a pinned -dev package fails once its runtime has moved on.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::entries::{self, Entry};
use super::{Checked, Options};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::ecosystems::apt::solve::{Problem, Selection, Want};
use crate::ecosystems::apt::{Constraint, Package};
use crate::model::wording;

type Pins = BTreeMap<String, Rc<Package>>;

pub fn find(checked: &Checked, options: Options) -> Vec<Diagnostic> {
    let universe = checked.problem.universe;
    let is_apts_choice = |package: &Rc<Package>| {
        universe.versions(package.name()).candidate.as_ref().is_some_and(|candidate| Rc::ptr_eq(candidate, package))
    };
    // With `name/suite`, apt moves the dependencies along by itself.
    if checked.selection.changes().all(is_apts_choice)
        || checked.entries.iter().any(|entry| matches!(entry.want.constraint, Constraint::Suite(_)))
    {
        return Vec::new();
    }
    // apt has no ranges, and the lock's older versions are no fault of the list.
    let as_apt = |want: &Want| {
        checked
            .selection
            .get(&want.name)
            .filter(|_| matches!(want.constraint, Constraint::Range(_)))
            .map_or(want.clone(), |package| entries::exactly(package))
    };
    let plain =
        Problem { prefer: Rc::default(), ..checked.problem.with(checked.problem.wants.iter().map(as_apt).collect()) };
    let Ok(fresh) = plain.solve() else { return Vec::new() };
    let keeps_as_much = |theirs: Selection| {
        options.plain_apt
            || universe.installed().all(|old| theirs.get(old.name()).is_some() || fresh.get(old.name()).is_none())
    };
    if plain.solve_as_apt().is_ok_and(keeps_as_much) {
        return Vec::new();
    }
    let is_settled = |package: &Rc<Package>| {
        let newest = |want: &Want| {
            universe
                .versions(&want.name)
                .all
                .iter()
                .find(|one| want.constraint.allows(one))
                .is_some_and(|newest| Rc::ptr_eq(newest, package))
        };
        plain.wants.iter().any(|want| want.name == package.name() && want.constraint.is_pin() && newest(want))
    };
    let is_named = |package: &Rc<Package>| plain.wants.iter().any(|want| want.name == package.name());
    let strays = fresh.iter().filter(|package| {
        (!package.installed || (is_named(package) && !package.held)) && !is_apts_choice(package) && !is_settled(package)
    });
    let mut unclaimed: Pins = strays.map(|package| (package.name().to_owned(), package.clone())).collect();
    let all = unclaimed.clone();
    let mut clusters: Vec<(&Entry, Pins)> = Vec::new();
    let mut by_line: Vec<&Entry> = checked.entries.iter().collect();
    by_line.sort_by_key(|entry| (!entry.want.constraint.is_pin(), entry.list, entry.request.at.range.start));
    for entry in by_line {
        let Some(package) = fresh.get(&entry.want.name) else { continue };
        let reached = related(&fresh, package, &all);
        if reached.keys().any(|name| unclaimed.contains_key(name)) {
            unclaimed.retain(|name, _| !reached.contains_key(name));
            clusters.push((entry, reached));
        }
    }
    match clusters.first_mut() {
        Some((_, pins)) => pins.extend(unclaimed),
        None => {
            if !unclaimed.is_empty() {
                clusters.extend(checked.entries.last().map(|entry| (entry, unclaimed)));
            }
        }
    }
    clusters.iter().map(|(entry, pins)| finding(checked, entry, pins, options)).collect()
}

/// Those of `strays` that `start` leads to: down its dependencies, and up to strays that depend on it or on them.
fn related(selection: &Selection, start: &Rc<Package>, strays: &Pins) -> Pins {
    let (mut seen, mut pending) = (Pins::new(), vec![start.clone()]);
    while let Some(package) = pending.pop() {
        if seen.insert(package.name().to_owned(), package.clone()).is_none() {
            pending.extend(
                package
                    .depends
                    .iter()
                    .filter_map(|group| selection.satisfiers(group).next())
                    .filter(|next| !next.installed)
                    .cloned(),
            );
            if Rc::ptr_eq(&package, start) || strays.contains_key(package.name()) {
                pending
                    .extend(selection.relatives(&package).filter(|other| strays.contains_key(other.name())).cloned());
            }
        }
    }
    seen.retain(|name, _| strays.contains_key(name));
    seen
}

fn finding(checked: &Checked, entry: &Entry, pins: &Pins, options: Options) -> Diagnostic {
    let listed = wording::quoted(pins.values().map(|package| package.pinned()));
    let (severity, message) = match options.plain_apt {
        true => (
            Severity::Error,
            format!("apt will refuse `{}`, because it tries only the newest version of each package", entry.request),
        ),
        false => (
            Severity::Warning,
            format!(
                "plain apt could not install `{}` as the lock does, because it tries only the newest version of each package",
                entry.request
            ),
        ),
    };
    let own_entry = |package: &Package| checked.entries.iter().find(|other| *other.request.name == *package.name());
    let (present, absent): (Vec<_>, Vec<_>) = pins.values().partition(|package| own_entry(package).is_some());
    let rewrite = |package: &&Rc<Package>| {
        let request = &own_entry(package)?.request;
        entries::replace(request, request.rewritten(package.name(), &Constraint::Exact(package.version().clone())))
    };
    let added = entries::add_after(entry, &absent.iter().map(|package| package.pinned()).collect::<Vec<_>>());
    let edits = present
        .iter()
        .map(rewrite)
        .collect::<Option<Vec<_>>>()
        .zip(added)
        .map(|(rewritten, added)| [rewritten, added].concat());
    let edits = edits.filter(|edits| !edits.iter().any(|edit| edits.iter().any(|other| edit.contradicts(other))));
    Diagnostic::new(severity, Code::CompanionPins, message)
        .help(format!("pin {listed} too"))
        .at(&entry.request.at)
        .fix(edits.into_iter().flatten())
}
