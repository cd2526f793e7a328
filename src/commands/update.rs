//! Moving locked versions forward.

use std::collections::BTreeSet;

use anyhow::Result;

use super::lock::EntryChanges;
use super::run::Container;
use super::trials::{Check, Trials};
use super::verify::{self, HeldBack};
use super::{Context, Findings, held, lock as locking};
use crate::diagnostic::{Code, Diagnostic, Edit, edit};
use crate::ecosystems::{Both, Update};
use crate::host::{console, disk};
use crate::lock::Lock;
use crate::lock::inventory::Inventory;
use crate::lock::inventory::diff::Change;
use crate::lock::resolve::{self, Mode};
use crate::model::wording;
use crate::project::{Project, Target};

pub struct Request<'a> {
    pub environments: &'a [String],
    pub update: Update,
    pub dry_run: bool,
    /// The job that must pass with the new lock.
    pub verify: Option<&'a str>,
}

pub struct Updated {
    pub changes: Vec<EntryChanges>,
    pub held_back: Vec<HeldBack>,
}

pub fn update(context: &Context, request: &Request, findings: &mut Findings) -> Result<Updated> {
    let Request { environments, update, dry_run, .. } = request;
    let (dry_run, (project, mut targets)) = (*dry_run, context.select(environments)?);
    let (check, container) = (request.verify.map(|job| Check::Job(job.to_owned())), Container::default());
    let mut trials = check.as_ref().map(|check| Trials::new(context, &project, check, None, &container)).transpose()?;
    if let Some(trials) = &trials {
        let untested: Vec<&Target> = targets.iter().filter(|own| !trials.targets().contains(own)).collect();
        if !untested.is_empty() {
            console::status(
                "Note",
                format!("{} does not run in {}, which is not updated", trials.check, wording::some_of(untested, 5)),
            );
        }
        targets = trials.targets();
    }
    let _held = disk::hold(&project.root.0)?;
    context.fetcher.cache.refresh();
    let old = Lock::of(&project)?;
    // The flawed entries that are not named keep their versions, so they are mended first.
    let flawed: Vec<Target> =
        locking::with_flawed(&project, &old, &[]).into_iter().filter(|target| !targets.contains(target)).collect();
    let mended = super::probe::resolve(context, &project, &old, &flawed, &Mode::Trust);
    findings.take(mended.report)?;
    let start = if flawed.is_empty() { old.clone() } else { Lock { flaws: old.flaws.clone(), ..mended.lock } };
    // What an edit of the spec calls for is no update, and cannot be held back.
    let start = if trials.is_some() { settled(context, &project, &start, &targets, findings)? } else { start };
    let resolve::Resolution { lock: mut new, report, edits } =
        super::probe::resolve(context, &project, &start, &targets, &Mode::Update(update.clone()));
    findings.take(report)?;
    check_names(update, &old, &new)?;
    let (mut edits, mut held_back) = (edit::agreeing(edits.iter().map(std::slice::from_ref)), Vec::new());
    if let Some(mut trials) = trials.take() {
        findings.flush();
        let verified = verify::verify(context, &mut trials, Both { before: &start, after: &new });
        if verified.as_ref().err().is_none_or(|error| Diagnostic::from(error).code == Code::BisectInconclusive) {
            trials.finish()?;
        }
        (new, held_back) = verified?;
        let held: Vec<&Change> = held_back.iter().flat_map(|own| own.changes.iter().chain(&own.dependants)).collect();
        edits.retain(|edit| !held.iter().any(|change| rewrites(edit, change)));
        findings.report.extend(held_back.iter().map(held_note));
        if edits.is_empty() {
            // The environments on top of those that were updated follow them.
            let above = project
                .targets()
                .filter(|own| targets.contains(own) || (old.fresh(own).is_ok() && new.fresh(own).is_err()));
            new = settled(context, &project, &new, &above.collect::<Vec<_>>(), findings)?;
        }
    }
    if context.options.locked && !dry_run && (old.differs_from(&new) || !edits.is_empty()) {
        return Err(locking::must_not_change("")
            .help("`--dry-run` shows the changes; leave out --locked to make them")
            .into());
    }
    edits.iter().for_each(|edit| console::status(if dry_run { "Would pin" } else { "Pinned" }, edit.describe()));
    if !dry_run {
        if !edits.is_empty() {
            // The lock must record the rewritten lists as its inputs.
            edit::apply(&edits)?;
            let project = Project::nearest()?;
            let targets: Vec<Target> = project.targets().filter(|own| targets.contains(own)).collect();
            let again = resolve::resolve(&project, context.locator(), &new, &targets, &Mode::Trust);
            findings.take(again.report)?;
            new = again.lock;
        }
        locking::write(&project, &old, &new)?;
    }
    let changes = locking::changes(&project, &old, &new);
    let has_moved = |typed: &&String| {
        changes.iter().flat_map(|entry| &entry.changes).any(|change| Update::means(typed, &change.name))
    };
    let is_held = |typed: &String| {
        held_back
            .iter()
            .flat_map(|own| own.changes.iter().chain(&own.dependants))
            .any(|own| Update::means(typed, &own.name))
    };
    for name in update.packages.iter().filter(|typed| !has_moved(typed) && !is_held(typed)) {
        match held::explain(context, &project, &new, &targets, name) {
            Ok(Some(note)) => findings.report.push(note),
            Ok(None) => console::status("Kept", format!("{name}: nothing newer is on offer")),
            Err(error) => findings.report.push(Diagnostic::from(&error).unchecked(format!("what holds {name} back"))),
        }
    }
    Ok(Updated { changes, held_back })
}

/// `lock` with these targets up to date, and nothing moved that need not.
fn settled(
    context: &Context,
    project: &Project,
    lock: &Lock,
    targets: &[Target],
    findings: &mut Findings,
) -> Result<Lock> {
    let resolution = super::probe::resolve(context, project, lock, targets, &Mode::Trust);
    findings.take(resolution.report).map(|()| resolution.lock)
}

/// Whether an edit of a pin is the one for this change.
fn rewrites(edit: &Edit, change: &Change) -> bool {
    let text = edit.at().text().trim_start_matches(['"', '\'']);
    let text = text.rsplit("::").next().unwrap_or(text);
    let name = text.split(|own: char| !own.is_ascii_alphanumeric() && !"-_.+".contains(own)).next().unwrap_or(text);
    Update::means(name, &change.name)
}

fn held_note(held: &HeldBack) -> Diagnostic {
    let names = wording::some_of(
        held.changes.iter().map(|own| format!("{} {}", own.name, own.after.as_deref().unwrap_or("(its removal)"))),
        8,
    );
    Diagnostic::note(Code::UpdateHeld, format!("{names} is held back: {}", held.reason()))
        .help("the lock keeps the older version, and the next `update --verify` tries again")
}

fn check_names(update: &Update, old: &Lock, new: &Lock) -> Result<(), Diagnostic> {
    let entries = old.entries.values().chain(new.entries.values());
    let of_builds = entries
        .clone()
        .flat_map(|locked| &locked.venvs)
        .flat_map(|venv| venv.files())
        .map(|wheel| wheel.name.to_string());
    let installed = entries.flat_map(|locked| Inventory::of_locked(locked).artifacts).map(|artifact| artifact.name);
    let known: BTreeSet<String> = installed.chain(of_builds).collect();
    let Some(name) = update.packages.iter().find(|typed| !known.iter().any(|name| Update::means(typed, name))) else {
        return Ok(());
    };
    let help = wording::closest(name, known.iter().map(String::as_str))
        .map_or("name an environment with `--environment`; `pinforge list` shows the packages".to_owned(), |near| {
            format!("did you mean `{near}`?")
        });
    Err(Diagnostic::usage(format!("the lock has no package `{name}`")).help(help))
}
