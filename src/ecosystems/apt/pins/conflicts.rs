//! Requests that cannot be met together: the smallest set at fault, why, and what would mend it.

use super::entries::{self, Entry};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::apt::solve::{Conflict, Permit, Problem, Selection, Unsolved, Want};
use crate::ecosystems::apt::{Constraint, Package};
use crate::model::{limits, wording};

/// Solves `entries`, taking one out for each conflict until the rest can be met.
pub fn solve(problem: &Problem, entries: &mut Vec<Entry>, report: &mut Report) -> Option<Selection> {
    let mut set_aside: Vec<(Entry, Vec<Entry>, Conflict)> = Vec::new();
    let selection = loop {
        match problem.with(entries::wants(entries)).solve() {
            Ok(selection) => break Some(selection),
            Err(Unsolved::TooHard) => {
                report.push(Diagnostic::exceeded(format!(
                    "solving these packages takes more than {} steps",
                    limits::SOLVER_STEPS
                )));
                break None;
            }
            Err(Unsolved::Conflict(conflict)) => {
                let (core, conflict) = smallest(problem, entries, conflict);
                // The entry that was written last is most likely the one that brought the conflict.
                let last = core.iter().copied().max_by_key(|index| {
                    (!entries[*index].request.implied, entries[*index].list, entries[*index].request.at.range.start)
                });
                let Some(last) = last else {
                    report.push(Diagnostic::error(
                        Code::Conflict,
                        format!("the base's own packages cannot be kept\n{}", conflict.chain.join("\n")),
                    ));
                    break None;
                };
                let mut core: Vec<Entry> = core.iter().map(|index| entries[*index].clone()).collect();
                core.sort_by_key(|entry| (entry.list, entry.request.at.range.start));
                set_aside.push((entries.remove(last), core, conflict));
            }
        }
    };
    for (entry, core, conflict) in &set_aside {
        let rest = selection.as_ref().map(|selection| (&entries[..], selection));
        report.extend(
            diagnose(problem, entry, core, conflict, rest)
                .into_iter()
                .map(|diagnostic| diagnostic.at(&entry.request.at)),
        );
    }
    selection
}

/// Drops each entry in turn, and leaves it out if the others still fail.
fn smallest(problem: &Problem, entries: &[Entry], conflict: Conflict) -> (Vec<usize>, Conflict) {
    let attempt = |indexes: &[usize]| match problem
        .with(indexes.iter().map(|index| entries[*index].want.clone()).collect())
        .solve()
    {
        Err(Unsolved::Conflict(conflict)) => Some(conflict),
        _ => None,
    };
    // Other entries on the same names limit the versions without showing in the conflict.
    let mentioned =
        |entry: &Entry| entry.want.constraint != Constraint::Any && conflict.names.contains(&entry.want.name);
    let named = |entry: &Entry| conflict.wants.iter().any(|index| entries[*index].want.name == entry.want.name);
    let suspects: Vec<usize> =
        (0..entries.len()).filter(|index| named(&entries[*index]) || mentioned(&entries[*index])).collect();
    let (mut core, mut conflict) = match attempt(&suspects) {
        Some(smaller) => (suspects, smaller),
        None => ((0..entries.len()).collect(), conflict),
    };
    let mut chunk = core.len().div_ceil(2).max(1);
    loop {
        let mut start = 0;
        while start < core.len() {
            let fewer = [&core[..start], &core[(start + chunk).min(core.len())..]].concat();
            match attempt(&fewer) {
                Some(smaller) => (core, conflict) = (fewer, smaller),
                None => start += chunk,
            }
        }
        if chunk == 1 {
            return (core, conflict);
        }
        chunk /= 2;
    }
}

/// The error for changing `old` to `new` without the opt-ins that this needs, if it needs any. `instead` is a way
/// to do without them.
pub fn opt_in(
    problem: &Problem,
    old: &Package,
    new: &Package,
    who: &str,
    instead: Option<String>,
    plain_apt: bool,
) -> Option<Diagnostic> {
    let name = old.name();
    let (held, lower) = (
        old.held && !problem.held_change.covers(name),
        new.version() < old.version() && !problem.downgrade.covers(name),
    );
    let needs =
        [(held, "allow-held-change", "--allow-change-held-packages"), (lower, "allow-downgrade", "--allow-downgrades")];
    let needs = needs
        .iter()
        .filter(|(needed, ..)| *needed)
        .map(|(_, key, flag)| if plain_apt { format!("`{flag}`") } else { format!("`{key}: [{name}]`") });
    let how = format!("{} {}", if plain_apt { "pass" } else { "under `apt`, set" }, wording::join(needs, " and "));
    let (code, message) = match (held, lower) {
        (true, _) => (
            Code::HeldPackage,
            format!("{who} changes {name} to {}, and the base holds it at {}", new.version(), old.version()),
        ),
        (false, true) => {
            (Code::Downgrade, format!("{who} downgrades {name} to {} from the base's {}", new.version(), old.version()))
        }
        (false, false) => return None,
    };
    Some(
        Diagnostic::error(code, message)
            .help(format!("{}, or {how}", instead.as_deref().unwrap_or("stay with the base's version"))),
    )
}

fn diagnose(
    problem: &Problem,
    blamed: &Entry,
    core: &[Entry],
    conflict: &Conflict,
    rest: Option<(&[Entry], &Selection)>,
) -> Vec<Diagnostic> {
    let chain = conflict.chain.join("\n");
    let relaxations = [
        (Permit::ALL, problem.downgrade.clone()),
        (problem.held_change.clone(), Permit::ALL),
        (Permit::ALL, Permit::ALL),
    ];
    let relaxed = relaxations.into_iter().find_map(|(held_change, downgrade)| {
        Problem { held_change, downgrade, ..problem.with(entries::wants(core)) }.solve().ok()
    });
    let mend = rest.and_then(|(rest, selection)| mend(problem, blamed, core, rest, selection));
    if let Some(relaxed) = relaxed {
        let who = format!("`{}`", blamed.request);
        let explain = |old: std::rc::Rc<Package>| {
            let Some(new) = relaxed.get(old.name()) else {
                let diagnostic =
                    Diagnostic::error(Code::HeldPackage, format!("{who} removes {old}, which the base holds\n{chain}"));
                return (old.held && !problem.held_change.covers(old.name()))
                    .then(|| diagnostic.help(format!("under `apt`, set `allow-held-change: [{}]`", old.name())));
            };
            if new.installed {
                return None;
            }
            let instead = mend.as_ref().map(|(entry, pin)| format!("pin `{pin}` in place of `{}`", entry.request));
            let mut diagnostic = opt_in(problem, &old, new, &who, instead, false)?;
            if diagnostic.code == Code::Downgrade
                && problem.universe.versions(old.name()).offered().all(|offered| offered.version() < old.version())
                && !core.iter().any(|entry| entry.want.constraint.is_pin())
            {
                let message = format!(
                    "the base has {old}, which is newer than any source offers, and {who} needs {}",
                    new.version()
                );
                let help = format!(
                    "add the source that the base was updated from, such as its security suite, or under `apt` set `allow-downgrade: [{}]`",
                    old.name()
                );
                diagnostic = Diagnostic::error(Code::BaseNewerThanSources, message).help(help);
            }
            diagnostic.message = format!("{}\n{chain}", diagnostic.message);
            Some(diagnostic)
        };
        let diagnostic: Vec<Diagnostic> = problem.universe.installed().filter_map(explain).collect();
        if !diagnostic.is_empty() {
            return diagnostic;
        }
    }
    let headline = match core {
        [only] if only.want.constraint == Constraint::Absent => format!("{} cannot be removed", only.want.name),
        [only] => format!("`{}` cannot be installed", only.request),
        _ => format!("{} cannot be installed together", wording::quoted(core.iter().map(|entry| &entry.request))),
    };
    let others = core
        .iter()
        .filter(|entry| entry.request.at != blamed.request.at)
        .map(|entry| format!("`{}` at {}", entry.request, entry.request.at));
    let diagnostic = Diagnostic::error(Code::Conflict, format!("{headline}\n{chain}"));
    vec![match mend {
        Some((entry, pin)) => diagnostic
            .help(format!("pin `{pin}` in place of `{}`", entry.request))
            .fix(entries::replace(&entry.request, pin)),
        None if core.len() > 1 => diagnostic.help(format!("drop this entry, or {}", wording::join(others, " or "))),
        None => diagnostic.help("drop it, or add a source that has what it needs"),
    }]
}

/// One exact pin of the core that, moved to another version, lets everything be installed.
fn mend<'a>(
    problem: &Problem,
    blamed: &Entry,
    core: &'a [Entry],
    rest: &[Entry],
    selection: &Selection,
) -> Option<(&'a Entry, String)> {
    core.iter()
        .rev()
        .filter(|entry| {
            matches!(entry.want.constraint, Constraint::Exact(_)) && *entry.request.name == *entry.want.name
        })
        .find_map(|loose| {
            let want = |entry: &Entry| {
                if entry.request.at == loose.request.at {
                    Want { constraint: Constraint::Any, ..entry.want.clone() }
                } else {
                    entry.want.clone()
                }
            };
            let solved = entries::trial(problem, selection, rest.iter().chain([blamed]).map(want).collect())?;
            Some((
                loose,
                loose
                    .request
                    .rewritten(&loose.want.name, &Constraint::Exact(solved.get(&loose.want.name)?.version().clone())),
            ))
        })
}
