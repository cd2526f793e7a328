//! Moving locked versions forward.

use std::collections::BTreeSet;

use anyhow::Result;

use super::lock::EntryChanges;
use super::{Context, Findings, lock as locking};
use crate::diagnostic::{Diagnostic, edit};
use crate::ecosystems::Update;
use crate::host::{console, disk};
use crate::lock::Lock;
use crate::lock::inventory::Inventory;
use crate::lock::resolve::{self, Mode};
use crate::model::wording;
use crate::project::Target;

pub fn update(
    context: &Context,
    environments: &[String],
    update: Update,
    dry_run: bool,
    findings: &mut Findings,
) -> Result<Vec<EntryChanges>> {
    let (project, targets) = context.select(environments)?;
    let _held = disk::hold(&project.root.0)?;
    context.fetcher.cache.refresh();
    let old = Lock::of(&project)?;
    // The flawed entries that are not named keep their versions, so they are mended first.
    let flawed: Vec<Target> =
        locking::with_flawed(&project, &old, &[]).into_iter().filter(|target| !targets.contains(target)).collect();
    let mended = super::probe::resolve(context, &project, &old, &flawed, &Mode::Trust);
    findings.take(mended.report)?;
    let start = if flawed.is_empty() { old.clone() } else { Lock { flaws: old.flaws.clone(), ..mended.lock } };
    let resolve::Resolution { lock: mut new, report, edits } =
        super::probe::resolve(context, &project, &start, &targets, &Mode::Update(update.clone()));
    findings.take(report)?;
    check_names(&update, &old, &new)?;
    let edits = edit::agreeing(edits.iter().map(std::slice::from_ref));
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
            let (project, targets) = context.select(environments)?;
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
    for name in update.packages.iter().filter(|typed| !has_moved(typed)) {
        console::status("Kept", format!("{name}: nothing newer is on offer, or a pin or a requirement holds it"));
    }
    Ok(changes)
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
