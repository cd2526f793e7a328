//! The smallest change to a list that ends a CUDA finding, proved by solving with it.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::cuda::{Component, Finding, Part, Tables};
use crate::diagnostic::{Diagnostic, Edit, Position};
use crate::ecosystems::apt::pins::Checked;
use crate::ecosystems::apt::pins::entries::{self, Entry};
use crate::ecosystems::apt::solve::{Selection, Want};
use crate::ecosystems::apt::{Constraint, List, Package};
use crate::ecosystems::base::Record;
use crate::lock::resolve::cuda::{Judge, NO_VERSION_MENDS, undeclared};
use crate::model::{Artifact, Compiler, KnownVariables, Number, Origin, wording};

pub(super) fn artifacts(selection: &Selection) -> Vec<Artifact> {
    selection.iter().map(|package| package.control.artifact(Origin::Unknown)).collect()
}

/// What the CUDA rules find in apt's packages alone, when nothing is declared of CUDA.
pub fn cuda_findings(
    checked: &Checked,
    lists: &[List],
    base: &Record,
    variables: &KnownVariables,
    at: &Position,
    tables: &Tables,
) -> Vec<Diagnostic> {
    let cuda = Default::default();
    let demands = undeclared(&cuda, base, variables, checked.problem.universe.platform, at);
    let judge = Judge { demands: &demands, tables, others: &[] };
    let findings = judge.findings(&artifacts(&checked.selection));
    findings.iter().map(|finding| judge.mended_in_apt(finding, checked, lists).at(at)).collect()
}

impl Judge<'_> {
    /// The finding at its pin, with the smallest change that solves, ends it and brings no new error.
    pub fn mended_in_apt(&self, finding: &Finding, checked: &Checked, lists: &[List]) -> Diagnostic {
        let old = finding.package.as_ref().and_then(|name| checked.selection.get(name));
        let own_entry = |entry: &&Entry| Some(&entry.want.name) == finding.package.as_ref();
        let leads_to_it = |entry: &&Entry| {
            let mut relations = checked
                .selection
                .get(&entry.want.name)
                .into_iter()
                .flat_map(|package| package.depends.iter().flatten());
            relations.any(|relation| Some(&*relation.name) == finding.package.as_deref())
        };
        let entry = checked.entries.iter().find(own_entry).or_else(|| checked.entries.iter().find(leads_to_it));
        let mut diagnostic = finding.diagnostic.clone().at(entry.map(|entry| &entry.request.at));
        if let Some(old) = old.filter(|old| old.installed) {
            diagnostic.message += &format!("\nthe base has {old}");
        }
        if let Some(of_wheel) = self.with_wheel_help(finding) {
            diagnostic.help = of_wheel.help.clone();
            return diagnostic;
        }
        if !finding.add.is_empty() {
            return self.with_added(finding, diagnostic, checked, lists);
        }
        if !Self::is_about_a_version(finding) {
            return diagnostic;
        }
        let before = self.findings(&artifacts(&checked.selection));
        let is_better = |selection: &Selection| {
            self.findings(&artifacts(selection)).iter().all(|now| {
                !now.is_like(finding) && (!now.diagnostic.is_error() || before.iter().any(|known| known.is_like(now)))
            })
        };
        for new in candidates(finding, old, checked).iter().take(TRIES) {
            let Some((selection, moved)) = swap(checked, old, new).filter(|(selection, _)| is_better(selection)) else {
                continue;
            };
            let (help, edits) = rewrite(
                &selection,
                &moved,
                new,
                entry.or(checked.entries.iter().rfind(|entry| !entry.request.implied)),
                lists,
            );
            return if diagnostic.is_error() {
                diagnostic.help(help).fix(edits.into_iter().flatten())
            } else {
                diagnostic.help(help)
            };
        }
        let stuck = match old {
            Some(old) if old.held => {
                format!("the base holds {}: name it in `apt.allow-held-change`, or choose another base", old.name())
            }
            _ => NO_VERSION_MENDS.to_owned(),
        };
        if diagnostic.help.is_none() && diagnostic.is_error() { diagnostic.help(stuck) } else { diagnostic }
    }

    /// For a compiler: the first of the packages that can be installed.
    fn with_added(&self, finding: &Finding, diagnostic: Diagnostic, checked: &Checked, lists: &[List]) -> Diagnostic {
        let installs = |name: &&String| {
            entries::trial(
                &checked.problem,
                &checked.selection,
                [&checked.problem.wants[..], &[Want { name: name.to_string(), constraint: Constraint::Any }]].concat(),
            )
            .is_some()
        };
        let Some(name) = finding.add.iter().find(installs) else { return diagnostic };
        let (list, edits) = addition(name, checked.entries.iter().rfind(|entry| !entry.request.implied), lists);
        match finding.package.as_ref().and(name.parse::<Compiler>().ok()) {
            // It also needs a key in the spec, which is the user's to write.
            Some(compiler) => {
                diagnostic.help(format!("add `{name}` to {list}, and set `cuda.host-compiler: {compiler}`"))
            }
            None => diagnostic.help(format!("add `{name}` to {list}")).fix(edits.into_iter().flatten()),
        }
    }
}

/// How many other versions are tried as the fix of one finding.
const TRIES: usize = 200;

/// The packages that could stand in for `old`: its own name first, the same release first, then upwards, then downwards.
fn candidates(finding: &Finding, old: Option<&Rc<Package>>, checked: &Checked) -> Vec<Rc<Package>> {
    let universe = checked.problem.universe;
    let component =
        finding.component.map(|component| if component == Component::Cuda { Component::Ptxas } else { component });
    // Another toolkit is a fix only where the toolkit is what is wrong, and is the list's own.
    let may_rename = old.is_none_or(|old| {
        finding.diagnostic.is_error()
            && (component != Some(Component::Ptxas) || universe.versions(old.name()).installed().is_none())
    });
    let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    let is_kin = |name: &&str| {
        if component.is_some() {
            Part::component_of(name) == component
        } else {
            old.is_some_and(|old| name.starts_with(&stem(old.name())) && stem(name) == stem(old.name()))
        }
    };
    let names: BTreeSet<&str> = may_rename
        .then(|| universe.names())
        .into_iter()
        .flatten()
        .filter(is_kin)
        .chain(old.map(|old| old.name()))
        .collect();
    let mut all: Vec<Rc<Package>> =
        names.iter().flat_map(|name| universe.versions(name).offered().cloned().collect::<Vec<_>>()).collect();
    let number = |package: &Package| Number::leading(package.version().upstream());
    let ours = old.and_then(|old| number(old));
    all.sort_by(|a, b| {
        let key = |package: &Package| {
            (old.is_some_and(|old| old.name() != package.name()), number(package) != ours, number(package) < ours)
        };
        key(a).cmp(&key(b)).then_with(|| {
            if ours.is_none() || key(a).2 {
                b.version().cmp(a.version())
            } else {
                number(a).cmp(&number(b)).then(b.version().cmp(a.version()))
            }
        })
    });
    all
}

/// The name that a relative of `old` has beside `new`, as `libcudnn9-dev-cuda-12` for `libcudnn8-dev`.
fn counterpart(name: &str, old: &str, new: &str) -> Option<String> {
    let numbers = |name: &str| name.len() - name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').len();
    let (old_tail, new_tail) = (&old[old.len() - numbers(old)..], &new[new.len() - numbers(new)..]);
    let split = |name: &str| {
        name.split_once("-cuda-")
            .map_or((name.to_owned(), String::new()), |(head, major)| (head.to_owned(), format!("-cuda-{major}")))
    };
    match name.strip_suffix(old_tail) {
        _ if name == old => Some(new.to_owned()),
        Some(head) if old.starts_with("cuda-nvcc-") => Some(format!("{head}{new_tail}")),
        _ => split(name).0.strip_prefix(&split(old).0).map(|rest| format!("{}{rest}{}", split(new).0, split(new).1)),
    }
}

/// Solves with `new` in place of `old`. The entries of its family move along, and are returned with their new names.
fn swap<'a>(
    checked: &'a Checked,
    old: Option<&Rc<Package>>,
    new: &Package,
) -> Option<(Selection, Vec<(&'a Entry, String)>)> {
    let (mut wants, mut moved) = (vec![entries::exactly(new)], Vec::new());
    for entry in &checked.entries {
        let name = &entry.want.name;
        let new_name = old.and_then(|old| {
            let same_pin = entry.want.constraint == Constraint::Exact(old.version().clone());
            let renamed = if old.name() == new.name() { None } else { counterpart(name, old.name(), new.name()) };
            renamed.or((same_pin || name == old.name()).then(|| name.clone()))
        });
        wants.push(new_name.clone().map_or(entry.want.clone(), |name| Want { name, constraint: Constraint::Any }));
        moved.extend(new_name.map(|name| (entry, name)));
    }
    let unmoved: Selection = checked
        .selection
        .iter()
        .filter(|package| old.is_none_or(|old| old.version() != package.version()) || package.installed)
        .cloned()
        .collect();
    // Relatives that were pinned to one version stay on one version, where they have it.
    let together = |want: &Want| {
        let has_it = moved.iter().any(|(entry, name)| *name == want.name && entry.want.constraint.is_pin())
            && checked.problem.universe.versions(&want.name).offered().any(|one| one.version() == new.version());
        if has_it {
            Want { constraint: Constraint::Exact(new.version().clone()), ..want.clone() }
        } else {
            want.clone()
        }
    };
    Some((entries::trial(&checked.problem, &unmoved, wants.iter().map(together).collect())?, moved))
}

/// The help and the edits for a solved swap.
fn rewrite(
    selection: &Selection,
    moved: &[(&Entry, String)],
    new: &Package,
    near: Option<&Entry>,
    lists: &[List],
) -> (String, Option<Vec<Edit>>) {
    let (mut written, mut edits) = (Vec::new(), Some(Vec::new()));
    for (entry, name) in moved {
        let pinned = if entry.want.constraint.is_pin() || name == new.name() { selection.get(name) } else { None };
        let text = entry
            .request
            .rewritten(name, &pinned.map_or(Constraint::Any, |package| Constraint::Exact(package.version().clone())));
        if text != entry.request.to_string() {
            edits = edits
                .zip(entries::replace(&entry.request, text.clone()))
                .map(|(edits, edit)| [edits, vec![edit]].concat());
            written.push(text);
        }
    }
    let mut help: Vec<String> =
        (!written.is_empty()).then(|| format!("write {}", wording::quoted(&written))).into_iter().collect();
    if !moved.iter().any(|(_, name)| name == new.name()) {
        let (list, added) = addition(&new.pinned(), near, lists);
        help.push(format!("add `{}` to {list}", new.pinned()));
        edits = edits.zip(added).map(|(edits, added)| [edits, added].concat());
    }
    (help.join(", and "), edits)
}

/// Where a new entry goes, in words and as edits: after `near`, or else at the end of the last list.
pub fn addition(text: &str, near: Option<&Entry>, lists: &[List]) -> (String, Option<Vec<Edit>>) {
    let list = near
        .and_then(|entry| lists.get(entry.list)?.file.as_ref())
        .or_else(|| lists.iter().rev().find_map(|list| list.file.as_ref()));
    match (list, near) {
        (Some(file), _) => {
            let end = file.text.trim_end().len();
            (file.name.clone(), Some(vec![Edit::AddLine { at: file.at(end..end), text: text.to_owned() }]))
        }
        (None, near) => {
            ("the packages".to_owned(), near.and_then(|entry| entries::add_after(entry, &[text.to_owned()])))
        }
    }
}
