//! Checks every entry of a target's lists. Entries that fail are set aside, so that one run reports them all.

mod companions;
mod conflicts;
pub mod entries;
mod names;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::list::Request;
use super::solve::{Problem, Selection, Want};
use super::{Constraint, List, Package};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::model::wording;
use entries::{Entry, Meaning};
use names::Guess;

/// How many versions are tried as the fix of one pin.
const TRIES: usize = 40;

#[derive(Clone, Copy)]
pub struct Options {
    /// Plain apt will install the lists, so what it would refuse is an error.
    pub plain_apt: bool,
    pub name_platform: bool,
}

pub struct Checked<'a> {
    pub problem: Problem<'a>,
    /// The entries that were solved.
    pub entries: Vec<Entry>,
    pub selection: Selection,
    /// Whether those are all that were asked for.
    pub is_complete: bool,
}

impl Checked<'_> {
    /// Where a list asks for this package.
    pub fn position(&self, name: &str) -> Option<&Position> {
        self.entries.iter().find(|entry| entry.want.name == name).map(|entry| &entry.request.at)
    }
}

enum Fault {
    Unknown,
    Virtual(Vec<Rc<Package>>),
    NoVersion,
    Reported(Diagnostic),
}

pub fn check<'a>(problem: &Problem<'a>, lists: &[List], options: Options, report: &mut Report) -> Option<Checked<'a>> {
    let requested: HashSet<&str> =
        lists.iter().flat_map(|list| list.requests.iter()).map(|request| &*request.name).collect();
    let (mut good, mut bad) = (Vec::<Entry>::new(), Vec::new());
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, list) in lists.iter().enumerate() {
        for request in entries::sorted(list) {
            let checked = want(problem, request, &|name| requested.contains(name), options).and_then(|want| {
                let earlier =
                    by_name.get(&want.name).into_iter().flatten().map(|index| &good[*index]).collect::<Vec<_>>();
                disagreement(problem, request, &want, &earlier)
                    .map_or(Ok(want), |finding| Err(Fault::Reported(finding)))
            });
            match checked {
                Ok(want) => {
                    by_name.entry(want.name.clone()).or_default().push(good.len());
                    good.push(Entry { request: request.clone(), want, list: index, in_list: list.file.is_some() });
                }
                Err(fault) => bad.push((request, fault)),
            }
        }
    }
    let asked = good.len();
    let selection = conflicts::solve(problem, &mut good, report);
    let mut fixes = FixFinder { problem, options, wants: entries::wants(&good), selection: selection.clone() };
    let is_complete = bad.is_empty() && good.len() == asked;
    for (request, fault) in bad {
        report.push(fixes.explain(request, fault).at(&request.at));
    }
    let checked =
        Checked { problem: problem.with(entries::wants(&good)), entries: good, selection: selection?, is_complete };
    report.extend(companions::find(&checked, options));
    report.extend(side_effects(&checked));
    Some(checked)
}

fn want(
    problem: &Problem,
    request: &Request,
    is_requested: &dyn Fn(&str) -> bool,
    options: Options,
) -> Result<Want, Fault> {
    let (universe, name) = (problem.universe, &request.name);
    if let Some(arch) =
        request.arch.as_deref().filter(|arch| !["all", "any", "native", universe.platform.arch()].contains(arch))
    {
        let message = format!("`{request}` is for {arch}, and the image is for {}", universe.platform.arch());
        let help = format!(
            "pinforge locks one architecture for each image: drop `:{arch}`, or put it in a list with `platforms`"
        );
        return Err(Fault::Reported(
            Diagnostic::new(
                if options.plain_apt && arch == "i386" {
                    crate::diagnostic::Severity::Warning
                } else {
                    crate::diagnostic::Severity::Error
                },
                Code::ForeignArchitecture,
                message,
            )
            .help(help),
        ));
    }
    let want = match entries::meaning(universe, request, is_requested) {
        Meaning::Real(want) if want.constraint == Constraint::Absent => return Ok(want),
        Meaning::Real(want) => want,
        Meaning::Several(providers) => return Err(Fault::Virtual(providers)),
        Meaning::Nothing => return Err(Fault::Unknown),
    };
    let versions = universe.versions(&want.name);
    let is_kept = |package: &Package| {
        problem.prefer.get(package.name()) == Some(package.version())
            && want.constraint.allows_version(package.version())
    };
    let fits = |package: &&Rc<Package>| {
        (want.constraint.allows(package) && (package.offered || package.installed))
            || (!package.offered && is_kept(package))
    };
    let fitting: Vec<&Rc<Package>> = versions.all.iter().filter(fits).collect();
    let best = fitting.first().ok_or(Fault::NoVersion)?;
    if !want.constraint.is_pin() && fitting.iter().all(|package| package.pin <= 0 && !package.installed) {
        let message = format!("the base's apt preferences forbid every version of {name}");
        return Err(Fault::Reported(
            Diagnostic::error(Code::VersionMissing, message).help(format!("a pin overrides them: `{}`", best.pinned())),
        ));
    }
    let Some(old) = versions.installed() else { return Ok(want) };
    // Plain apt goes for the candidate even where the held version would do.
    let forced = versions
        .candidate
        .as_ref()
        .filter(|candidate| options.plain_apt && !want.constraint.is_pin() && !candidate.installed);
    let new = forced.or(fitting.iter().all(|package| !package.installed).then_some(*best));
    match new.and_then(|new| conflicts::opt_in(problem, old, new, &format!("`{request}`"), None, options.plain_apt)) {
        Some(finding) => Err(Fault::Reported(finding)),
        None => Ok(want),
    }
}

fn disagreement(problem: &Problem, request: &Request, want: &Want, earlier: &[&Entry]) -> Option<Diagnostic> {
    let all: Vec<&Constraint> = earlier.iter().map(|entry| &entry.want.constraint).chain([&want.constraint]).collect();
    let versions = problem.universe.versions(&want.name);
    if earlier.is_empty()
        || all.iter().all(|one| **one == Constraint::Absent)
        || versions.all.iter().any(|package| all.iter().all(|one| one.allows(package)))
    {
        return None;
    }
    let other = &earlier.iter().rfind(|entry| entry.want.constraint != Constraint::Any).or(earlier.last())?.request;
    let message = format!("`{request}` disagrees with `{other}` at {}", other.at);
    Some(Diagnostic::error(Code::PinsDisagree, message).help("keep one of them"))
}

/// Finds fixes, each solved together with the entries that are in order and with the fixes before it.
struct FixFinder<'a> {
    problem: &'a Problem<'a>,
    options: Options,
    wants: Vec<Want>,
    selection: Option<Selection>,
}

impl FixFinder<'_> {
    /// Whether the request can be solved with `want` added. With `keep`, later fixes must then fit with it.
    fn works(&mut self, want: Want, keep: bool) -> bool {
        let wants = [&self.wants[..], &[want]].concat();
        let solved = self.selection.as_ref().and_then(|from| entries::trial(self.problem, from, wants.clone()));
        if keep && solved.is_some() {
            (self.wants, self.selection) = (wants, solved);
            return true;
        }
        solved.is_some()
    }

    /// The constraint nearest to the request's with which the package `name` can be installed.
    fn constraint_for(&mut self, name: &str, request: &Request, keep: bool) -> Option<Constraint> {
        let versions = self.problem.universe.versions(name);
        let usable: Vec<Rc<Package>> =
            versions.all.iter().filter(|package| package.offered || package.installed).cloned().collect();
        let own = usable.iter().any(|package| request.constraint.allows(package)).then(|| request.constraint.clone());
        let others = names::nearest(&usable, &request.constraint)
            .into_iter()
            .filter(|_| request.constraint.is_pin())
            .take(TRIES);
        let mut choices = own.into_iter().chain(others.map(|package| Constraint::Exact(package.version().clone())));
        choices.find(|constraint| self.works(Want { name: name.to_owned(), constraint: constraint.clone() }, keep))
    }

    fn on_platform(&self) -> String {
        if self.options.name_platform { format!(" for {}", self.problem.universe.platform) } else { String::new() }
    }

    fn explain(&mut self, request: &Request, fault: Fault) -> Diagnostic {
        match fault {
            Fault::Reported(finding) => finding,
            Fault::NoVersion => self.no_version(request),
            Fault::Unknown => self.unknown(request),
            Fault::Virtual(providers) => {
                let message = format!(
                    "`{}` is a virtual name, which several packages provide: {}",
                    request.name,
                    wording::some_of(providers.iter().map(|one| one.name()), 8)
                );
                let heir = providers.iter().find(|one| one.name().strip_suffix("t64") == Some(&request.name));
                let help = heir.map_or("name the one that you want".to_owned(), |heir| {
                    format!("name the one that you want; `{}` is its successor", heir.name())
                });
                Diagnostic::error(Code::PackageVirtual, message).help(help)
            }
        }
    }

    fn unknown(&mut self, request: &Request) -> Diagnostic {
        let (name, platform) = (&request.name, self.on_platform());
        let missing = Diagnostic::error(Code::PackageUnknown, format!("no source has a package `{name}`{platform}"));
        if self.problem.universe.repositories.is_empty() {
            return missing.help("the base has no apt sources; add one under `apt.sources`");
        }
        if request.implied {
            return missing.help("pinforge adds it for this key: choose a version that the distribution has, or add a source such as the `deadsnakes` preset");
        }
        let (finding, guesses, sure) = match names::guess(self.problem.universe, name) {
            Guess::Renamed(new) => (
                Diagnostic::error(
                    Code::PackageRenamed,
                    format!("`{name}` is gone{platform}, and `{new}` has taken its place"),
                ),
                vec![new],
                true,
            ),
            Guess::Split(parts) => {
                let message =
                    format!("`{name}` is gone{platform}, and {} have taken its place", wording::quoted(&parts));
                return Diagnostic::error(Code::PackageRenamed, message).help("name those of them that you need");
            }
            Guess::Similar(similar, sure) => (missing, similar, sure),
        };
        let solved =
            guesses.first().and_then(|best| Some(request.rewritten(best, &self.constraint_for(best, request, sure)?)));
        match (solved, guesses.get(1..).filter(|others| !others.is_empty())) {
            (Some(entry), _) if sure => finding.help(format!("write `{entry}`")).fix(entries::replace(request, entry)),
            (Some(entry), None) => finding.help(format!("did you mean `{entry}`?")),
            (Some(entry), Some(others)) => {
                finding.help(format!("did you mean `{entry}`? There are also {}", wording::quoted(others)))
            }
            (None, _) if !guesses.is_empty() => finding.help(format!(
                "the nearest names are {}; the first does not fit with the rest of the request",
                wording::quoted(&guesses)
            )),
            (None, _) => finding.help("check its spelling, and whether it needs another source, component or release"),
        }
    }

    fn no_version(&mut self, request: &Request) -> Diagnostic {
        let (name, platform) = (&request.name, self.on_platform());
        let versions = self.problem.universe.versions(name);
        let offered: Vec<Rc<Package>> = versions.offered().cloned().collect();
        let pin = if let Constraint::Exact(pin) = &request.constraint { Some(pin) } else { None };
        let headline =
            match (pin, pin.and_then(|pin| offered.iter().find_map(|package| names::left_out(pin, package.version()))))
            {
                (_, Some(part)) => format!("`{request}` leaves out the {part} of the version"),
                (Some(pin), None) => format!("{name} {pin} is not on offer{platform}"),
                (None, None) => format!("no version of {name} matches `{request}`{platform}"),
            };
        let mut near = names::nearest(&offered, &request.constraint);
        let more = near.split_off(near.len().min(8)).len();
        near.sort_by(|a, b| b.version().cmp(a.version()));
        let list = format!(
            "{}{}",
            wording::join(near.iter().map(|package| package.version()), ", "),
            if more > 0 { format!(" and {more} more") } else { String::new() }
        );
        let in_base = versions.installed().map(|old| format!("\nthe base has {}", old.version())).unwrap_or_default();
        let finding = Diagnostic::error(
            Code::VersionMissing,
            format!("{headline}\non offer: {}{in_base}", if near.is_empty() { "nothing" } else { &list }),
        );
        // A range states a need, which no other version meets.
        if matches!(request.constraint, Constraint::Range(_) | Constraint::Suite(_)) {
            return finding.help("add a source that has such a version, or widen the request");
        }
        match self.constraint_for(name, request, true).map(|constraint| request.rewritten(name, &constraint)) {
            Some(entry) => finding.help(format!("pin `{entry}`")).fix(entries::replace(request, entry)),
            None => finding.help("none of these fits with the other pins; move the related pins together"),
        }
    }
}

/// Removals, and pins that ask for what the base has anyway.
fn side_effects(checked: &Checked) -> Vec<Diagnostic> {
    let (universe, selection) = (checked.problem.universe, &checked.selection);
    let mut finding = Vec::new();
    for old in universe.installed().filter(|old| {
        selection.get(old.name()).is_none() && !checked.entries.iter().any(|entry| entry.want.name == old.name())
    }) {
        let cause = selection.clashes(&old).into_iter().find(|other| !other.installed);
        let why = cause
            .as_ref()
            .map_or("what it depends on changes".to_owned(), |other| format!("it cannot stand beside {other}"));
        let at = checked
            .entries
            .iter()
            .find(|entry| cause.as_ref().is_some_and(|other| entry.want.name == other.name()))
            .or(checked.entries.last());
        let removed =
            Diagnostic::warning(Code::PackageRemoved, format!("{old} is removed from the base, because {why}"));
        finding.push(
            removed
                .help(format!("if that is meant, add `{}-` to the list", old.name()))
                .at(at.map(|entry| &entry.request.at)),
        );
    }
    for entry in checked.entries.iter().filter(|entry| entry.want.constraint.is_pin() && !entry.request.implied) {
        if let Some(old) = selection.get(&entry.want.name).filter(|package| package.installed) {
            let note = Diagnostic::note(
                Code::PinRedundant,
                format!("the base already has {old}, so `{}` installs nothing", entry.request),
            );
            finding.push(note.help("if it was a workaround for an older base, remove it").at(&entry.request.at));
        }
    }
    finding
}
