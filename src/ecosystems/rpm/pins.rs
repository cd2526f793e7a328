//! Checks the entries of lists, and tells each that cannot be met at its line, with a fix that has been solved.

use std::collections::BTreeSet;

use super::entry::Pattern;
use super::relation::Capability;
use super::solve::{Cause, Problem, Refusal, Selection};
use super::universe::Id;
use super::{Locked, Package, Request, Universe, compare};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::model::wording;

/// How many lines explain one conflict.
const MOST_REASONS: usize = 8;

#[derive(Clone)]
pub struct Entry {
    pub request: Request,
    pub wants: Vec<Vec<Id>>,
}

pub struct Checked<'a> {
    pub problem: Problem<'a>,
    /// Those that are met.
    pub entries: Vec<Entry>,
    pub selection: Selection,
    pub is_complete: bool,
}

impl Entry {
    pub fn of(universe: &Universe, request: &Request) -> Self {
        Self { request: request.clone(), wants: universe.wants(&request.text) }
    }

    /// The package whose version it pins, if it pins one.
    pub fn pinned_name<'a>(&'a self, universe: &Universe) -> Option<&'a str> {
        let text = &self.request.text;
        let ends = text.match_indices(['-', ' ']).map(|(at, _)| at).rev();
        let is_version =
            |at: &usize| text[at + 1..].starts_with(|sign: char| sign.is_ascii_digit() || "<=>".contains(sign));
        let name = ends.filter(is_version).map(|at| &text[..at]).find(|name| universe.named(name).next().is_some());
        name.filter(|_| universe.named(text).next().is_none())
    }

    /// The same entry for any version.
    pub fn loosened(&self, universe: &Universe) -> Self {
        Self {
            wants: self.pinned_name(universe).map_or(self.wants.clone(), |name| universe.wants(name)),
            ..self.clone()
        }
    }

    pub fn chosen<'a>(&self, universe: &'a Universe, selection: &Selection) -> Option<&'a Package> {
        self.wants.iter().flatten().find(|id| selection.contains(id)).map(|id| universe.package(*id))
    }
}

impl<'a> Problem<'a> {
    pub fn solve_for(&self, entries: &[Entry]) -> Result<Selection, Refusal<'a>> {
        self.solve(&Vec::from_iter(entries.iter().flat_map(|entry| entry.wants.clone())))
    }
}

impl Checked<'_> {
    /// Without the keys and the streams.
    pub fn changes(&self) -> Locked {
        let universe = self.problem.universe;
        let new = self.selection.iter().map(|id| &universe.all[*id]).filter(|own| !own.is_installed);
        let mut install: Vec<_> = new.map(|own| own.package.shared().clone()).collect();
        install.sort_by_key(|own| own.key());
        let remove = universe.erased(&self.selection).into_iter().map(|id| universe.package(id).key()).collect();
        Locked { install, remove, ..Locked::default() }
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.selection.iter().map(|id| self.problem.universe.package(*id))
    }

    /// Where the entry stands that asks for a package.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.chosen(self.problem.universe, &self.selection).is_some_and(|own| own.name == name))
    }

    pub fn position(&self, name: &str) -> Option<&Position> {
        self.entry(name).map(|entry| &entry.request.at)
    }
}

/// `None` if not even the image as it is can be solved. `problem` must have been made for `requests`.
pub fn check<'a>(mut problem: Problem<'a>, requests: &[Request], report: &mut Report) -> Option<Checked<'a>> {
    let (mut removals, wanted): (Vec<&Request>, Vec<&Request>) =
        requests.iter().partition(|own| own.unwanted().is_some());
    let (mut entries, unknown): (Vec<Entry>, Vec<Entry>) =
        wanted.iter().map(|request| Entry::of(problem.universe, request)).partition(|entry| !entry.wants.is_empty());
    let mut is_complete = unknown.is_empty();
    let selection = loop {
        let causes = match problem.solve_for(&entries) {
            Ok(selection) => break selection,
            Err(Refusal::Impossible(causes)) => causes,
            Err(Refusal::TooHard) => {
                report.push(Diagnostic::exceeded("the search for rpm packages that fit together took too many steps"));
                return None;
            }
        };
        let owners: Vec<usize> =
            (0..).zip(&entries).flat_map(|(place, entry)| entry.wants.iter().map(move |_| place)).collect();
        let blamed =
            causes.iter().filter_map(|cause| if let Cause::Wanted(want) = cause { Some(owners[*want]) } else { None });
        let blamed: BTreeSet<usize> = blamed.collect();
        let unwanted =
            causes.iter().find_map(|cause| if let Cause::Unwanted(place) = cause { Some(*place) } else { None });
        is_complete = false;
        if let Some(place) = unwanted {
            report.push(needed(&problem, &entries, removals.remove(place), &causes));
            problem.removals.remove(place);
        } else {
            report.push(conflict(&problem, &entries, &blamed, &causes));
            entries.remove(*blamed.last()?);
        }
    };
    report.extend(unknown.iter().map(|entry| missing(&problem, &entries, entry)));
    Some(Checked { problem, entries, selection, is_complete })
}

fn missing(problem: &Problem, others: &[Entry], entry: &Entry) -> Diagnostic {
    let (universe, Request { text, at, .. }) = (problem.universe, &entry.request);
    let is_it = |own: &Package| Pattern::new(text).form(own).is_some() || own.meets(&Capability::of(text));
    if let Some((package, why)) = universe.hidden.iter().rfind(|(own, _)| is_it(own)) {
        let (package, module) = (&**package, universe.filter.modular.get(&package.nevra()));
        let help = module.map_or("choose another version or another base".to_owned(), |(name, stream, _)| {
            format!("enable the module `{name}:{stream}`, in a spec under `rpm.modules`")
        });
        return Diagnostic::error(Code::PackageUnknown, format!("{package} is not on offer, since {why}"))
            .help(help)
            .at(at);
    }
    let Some(name) = entry.pinned_name(universe) else {
        let respelled = text.replace("-dev", "-devel").replace("g++", "gcc-c++");
        let names = universe.names();
        let near = Some(&*respelled)
            .filter(|own| universe.named(own).next().is_some())
            .or_else(|| wording::closest(text, names));
        let help = near.map_or(
            "add a source that has it, or enable one of the base; in a spec, under `rpm.sources` or `rpm.enable`"
                .to_owned(),
            |name| format!("did you mean `{name}`?"),
        );
        return Diagnostic::error(Code::PackageUnknown, format!("no source has `{text}`")).help(help).at(at);
    };
    let mut versions: Vec<&str> = universe.named(name).map(|id| &*universe.package(id).version).collect();
    versions.sort_by(|a, b| compare(b, a));
    versions.dedup();
    let message = format!("no source has `{text}`\n{name} is on offer as {}", wording::some_of(versions, 6));
    let diagnostic = Diagnostic::error(Code::VersionMissing, message).at(at);
    // Another release of the same version is the nearest.
    let same_version = text[name.len() + 1..].rsplit_once('-').map(|(version, _)| format!("{name}-{version}"));
    let solved = same_version.into_iter().chain([name.to_owned()]).find_map(|text| {
        let own = Entry { wants: universe.wants(&text), ..entry.clone() };
        own.chosen(universe, &problem.solve_for(&[others, std::slice::from_ref(&own)].concat()).ok()?)
    });
    match solved {
        Some(package) => {
            diagnostic.help(format!("write `{}`", package.pinned())).fix(entry.request.replaced(package.pinned()))
        }
        None => diagnostic,
    }
}

fn reason(universe: &Universe, cause: &Cause) -> Option<String> {
    let package = |id: &Id| universe.package(*id);
    Some(match cause {
        Cause::Wanted(_) | Cause::Unwanted(_) => return None,
        Cause::Stays(id) => format!("the image has {}", package(id)),
        Cause::Requires(id, text) => {
            let wanted = Capability::of(text);
            let hidden = universe.hidden.iter().find(|(own, _)| own.meets(&wanted));
            let lack = match (text.starts_with('(') || !universe.providers(&wanted).is_empty(), hidden) {
                (true, _) => String::new(),
                (false, Some((own, why))) => format!(", and {} is not on offer, since {why}", **own),
                (false, None) => ", which nothing provides".to_owned(),
            };
            format!("{} requires {text}{lack}", package(id))
        }
        Cause::Conflicts(id, text) => format!("{} conflicts with {text}", package(id)),
        Cause::Replaces(new, old) => format!("{} makes {} obsolete", package(new), package(old)),
        Cause::SameName(one, other) => format!("{} and {} cannot both be installed", package(one), package(other)),
    })
}

fn explained(universe: &Universe, headline: String, causes: &[Cause]) -> Diagnostic {
    let reasons: Vec<String> = causes.iter().filter_map(|cause| reason(universe, cause)).collect();
    let more = (reasons.len() > MOST_REASONS).then(|| format!("and {} more", reasons.len() - MOST_REASONS));
    let lines = [headline].into_iter().chain(reasons.into_iter().take(MOST_REASONS)).chain(more);
    Diagnostic::error(Code::Conflict, wording::join(lines, "\n"))
}

/// The entries that would remove the further installed packages which stand in the way, if that solves it.
fn further_removals(problem: &Problem, entries: &[Entry]) -> Option<String> {
    let selection = Problem { may_erase: true, ..problem.clone() }.solve_for(entries).ok()?;
    let is_asked = |id: &Id| problem.removals.iter().any(|ids| ids.contains(id));
    let further = problem.universe.erased(&selection).into_iter().filter(|id| !is_asked(id));
    let texts: Vec<String> = further.map(|id| format!("{}-", problem.universe.package(id).key())).collect();
    (1..=MOST_REASONS).contains(&texts.len()).then(|| wording::quoted(&texts))
}

fn needed(problem: &Problem, entries: &[Entry], removal: &Request, causes: &[Cause]) -> Diagnostic {
    let headline = format!("the image cannot do without `{}`", removal.text.trim_end_matches('-'));
    let help = match further_removals(problem, entries) {
        Some(texts) => format!("drop this entry, or add {texts}"),
        None => "drop this entry".to_owned(),
    };
    explained(problem.universe, headline, causes).help(help).at(&removal.at)
}

fn conflict(problem: &Problem, entries: &[Entry], blamed: &BTreeSet<usize>, causes: &[Cause]) -> Diagnostic {
    let universe = problem.universe;
    let texts = wording::quoted(blamed.iter().map(|place| &entries[*place].request.text));
    let headline = format!("{texts} cannot be installed{}", if blamed.len() > 1 { " together" } else { "" });
    let pins: Vec<usize> =
        blamed.iter().rev().copied().filter(|place| entries[*place].pinned_name(universe).is_some()).collect();
    let mended =
        pins.iter().map(std::slice::from_ref).chain([&pins[..]]).filter(|moved| !moved.is_empty()).find_map(|moved| {
            let loosen = |(place, entry): (usize, &Entry)| {
                if moved.contains(&place) { entry.loosened(universe) } else { entry.clone() }
            };
            let loose: Vec<Entry> = entries.iter().enumerate().map(loosen).collect();
            let selection = problem.solve_for(&loose).ok()?;
            moved
                .iter()
                .map(|place| Some((&entries[*place].request, loose[*place].chosen(universe, &selection)?.pinned())))
                .collect::<Option<Vec<_>>>()
        });
    let diagnostic = explained(universe, headline, causes);
    match mended {
        Some(all) => {
            let edits: Option<Vec<_>> = all.iter().map(|(request, text)| request.replaced(text.clone())).collect();
            let help = format!("write {}", wording::quoted(all.iter().map(|(_, text)| text)));
            diagnostic.help(help).fix(edits.into_iter().flatten()).at(all.first().map(|(request, _)| &request.at))
        }
        None => diagnostic
            .help(match further_removals(problem, entries) {
                Some(texts) => {
                    format!("remove what is in the way: add {texts} to a list, or give dnf `--allowerasing`")
                }
                None => "drop one of these, or add a source that has what is missing".to_owned(),
            })
            .at(blamed.last().map(|place| &entries[*place].request.at)),
    }
}
