//! Bringing the lock up to date, for its own sake or on the way to something else.

use std::sync::Arc;

use anyhow::Result;

use super::{Context, Findings};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::host::{console, disk};
use crate::image::plan::Plan;
use crate::lock::inventory::Inventory;
use crate::lock::inventory::diff::Change;
use crate::lock::resolve::{self, Mode};
use crate::lock::{self, Lock, Locked};
use crate::model::{Platform, wording};
use crate::project::{self, Project, Target};

/// What has changed in one entry.
pub struct EntryChanges {
    pub id: String,
    pub platform: Platform,
    /// For a new entry, the one that it is compared with.
    pub predecessor: Option<lock::Key>,
    pub changes: Vec<Change>,
}

/// What becomes of a lock that had to change.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    InFile,
    InMemory,
}

pub struct Outcome {
    pub targets: Vec<Target>,
    pub changes: Vec<EntryChanges>,
}

pub fn lock(context: &Context, names: &[String], findings: &mut Findings) -> Result<Outcome> {
    let (project, targets) = context.select(names)?;
    let (old, new) = refresh(context, &project, &targets, &Mode::Lock, Keep::InFile, findings)?;
    Ok(Outcome { targets, changes: changes(&project, &old, &new) })
}

/// Writes nothing, and fails if the lock is missing or out of date.
pub fn check(context: &Context, names: &[String], findings: &mut Findings) -> Result<Outcome> {
    let (project, targets) = context.select(names)?;
    let old = Lock::of(&project)?;
    if names.is_empty() {
        findings.report.extend(old.leftovers(&project).into_iter().map(|(id, platform)| {
            Diagnostic::error(
                Code::LockStale,
                format!("{} has `{id}` for {platform}, which the spec no longer has", lock::FILE_NAME),
            )
            .help("run `pinforge lock`")
        }));
    }
    findings.take(staleness(&old, &targets))?;
    let resolution = super::probe::resolve(context, &project, &old, &targets, &Mode::Trust);
    findings.take(resolution.report)?;
    let sources = |lock: &Lock, target: &Target| {
        lock.get(target).map(|locked| locked.venvs.iter().flat_map(|venv| venv.sources.clone()).collect::<Vec<_>>())
    };
    let needing_more =
        project::with_needed(&targets).into_iter().filter(|one| sources(&old, one) != sources(&resolution.lock, one));
    findings.take(
        needing_more
            .map(|target| {
                let message = format!(
                    "{} is out of date for `{target}`\na package that is built from source now needs others",
                    lock::FILE_NAME
                );
                Diagnostic::error(Code::LockStale, message).help("run `pinforge lock`").at(&target.environment.at)
            })
            .collect::<Report>(),
    )?;
    Ok(Outcome { targets, changes: Vec::new() })
}

/// An error for each target whose entry is missing, out of date or not whole.
pub(super) fn staleness(lock: &Lock, targets: &[Target]) -> Report {
    if lock.flaws.theirs.is_some() {
        return lock::conflicted().into();
    }
    project::with_needed(targets).iter().filter_map(|target| lock.fresh(target).err()).collect()
}

/// The lock with these targets up to date.
pub(super) fn current(
    context: &Context,
    project: &Project,
    targets: &[Target],
    keep: Keep,
    findings: &mut Findings,
) -> Result<Lock> {
    let (old, new) = refresh(context, project, targets, &Mode::Trust, keep, findings)?;
    if keep == Keep::InFile && !context.options.locked && old.differs_from(&new) {
        for entry in changes(project, &old, &new) {
            let side = |version: &Option<String>| version.clone().unwrap_or("none".to_owned());
            let moves = entry
                .changes
                .iter()
                .map(|change| format!("{} {} -> {}", change.name, side(&change.before), side(&change.after)));
            console::status("Changed", format!("{}: {}", entry.id, wording::some_of(moves, 5)));
        }
    }
    Ok(new)
}

pub(super) fn plans(
    context: &Context,
    project: &Project,
    targets: &[Target],
    keep: Keep,
    findings: &mut Findings,
) -> Result<Vec<Arc<Plan>>> {
    let lock = current(context, project, targets, keep, findings)?;
    plans_of(context, project, &lock, targets, findings)
}

pub(super) fn plans_of(
    context: &Context,
    project: &Project,
    lock: &Lock,
    targets: &[Target],
    findings: &mut Findings,
) -> Result<Vec<Arc<Plan>>> {
    let plans = Plan::of_all(project, lock, &context.fetcher, targets)?;
    for plan in &plans {
        let doubts = plan.locked.variables.doubts.iter().cloned();
        findings.report.extend(doubts.map(|doubt| resolve::allowed(&plan.target.environment, doubt)));
    }
    Ok(plans)
}

/// The lock before and after.
pub(super) fn refresh(
    context: &Context,
    project: &Project,
    targets: &[Target],
    mode: &Mode,
    keep: Keep,
    findings: &mut Findings,
) -> Result<(Lock, Lock)> {
    let _held = (keep == Keep::InFile).then(|| disk::hold(&project.root.0)).transpose()?;
    let old = Lock::of(project)?;
    if context.options.locked {
        findings.take(staleness(&old, targets))?;
    }
    let writes = keep == Keep::InFile && !context.options.locked;
    let all = if writes { with_flawed(project, &old, targets) } else { targets.to_vec() };
    let resolution = super::probe::resolve(context, project, &old, &all, mode);
    findings.take(resolution.report)?;
    let new = resolution.lock;
    if context.options.locked {
        let moved = targets
            .iter()
            .filter(|target| old.get(target).zip(new.get(target)).is_some_and(|(old, new)| !old.is_same_choice(new)));
        findings.take(moved.map(|target| must_not_change(&format!(" for `{target}`"))))?;
    }
    findings.report.extend(mended(&old, &new, &all, writes));
    if writes {
        write(project, &old, &new)?;
    }
    Ok((old, new))
}

pub(super) fn must_not_change(place: &str) -> Diagnostic {
    Diagnostic::error(Code::LockStale, format!("{} would have to change{place}, and --locked is set", lock::FILE_NAME))
        .help("leave out --locked")
}

/// `targets`, and those whose entries are damaged or in conflict. Writing those back as they were read would hide that.
pub(super) fn with_flawed(project: &Project, old: &Lock, targets: &[Target]) -> Vec<Target> {
    let is_flawed = |key: &lock::Key| {
        old.flaws.damage.contains_key(key)
            || old
                .flaws
                .theirs
                .as_ref()
                .is_some_and(|theirs| theirs.get(key).is_some_and(|other| Some(other) != old.entries.get(key)))
    };
    project.targets().filter(|target| targets.contains(target) || is_flawed(&lock::key(target))).collect()
}

/// What was done about conflict markers and damage.
fn mended(old: &Lock, new: &Lock, targets: &[Target], is_written: bool) -> Vec<Diagnostic> {
    let rest = if is_written { "read the changes, and commit it" } else { "run `pinforge lock` to write that" };
    let Some(theirs) = &old.flaws.theirs else {
        let mut damage: Vec<&String> =
            targets.iter().filter_map(|target| old.flaws.damage.get(&lock::key(target))).flatten().collect();
        damage.dedup();
        let message = format!(
            "{} was not whole, and what it lacked was solved again\n{}",
            lock::FILE_NAME,
            wording::some_of(&damage, 3)
        );
        return (!damage.is_empty())
            .then(|| Diagnostic::warning(Code::LockInvalid, message).help(rest))
            .into_iter()
            .collect();
    };
    let mut lines = vec![format!("{} had merge conflicts, and both sides were read", lock::FILE_NAME)];
    for (key, merged) in &new.entries {
        let merged = Inventory::of_locked(merged);
        for (side, entry) in [("ours", old.entries.get(key)), ("theirs", theirs.get(key))] {
            let changes = entry.map_or(Vec::new(), |entry| Inventory::of_locked(entry).changes(&merged));
            let lost = changes.iter().filter_map(|change| {
                Some(format!("{} {} gave way to {}", change.name, change.before.as_ref()?, change.after.as_ref()?))
            });
            lines.extend(
                Some(wording::some_of(lost, 8))
                    .filter(|lost| !lost.is_empty())
                    .map(|lost| format!("of {side} in `{}`: {lost}", key.0)),
            );
        }
    }
    if lines.len() == 1 {
        lines.push("every version of both sides was kept".to_owned());
    }
    vec![Diagnostic::note(Code::LockInvalid, lines.join("\n")).help(rest)]
}

pub(super) fn write(project: &Project, old: &Lock, new: &Lock) -> Result<()> {
    let path = Lock::path(project);
    if old.differs_from(new) || (old.shows_secrets && !old.is_format_1) || !path.exists() {
        disk::write(&path, new.to_text()?.as_bytes())?;
        let is_changed =
            |(key, locked): &(&lock::Key, &Arc<Locked>)| !old.flaws.is_empty() || old.entries.get(key) != Some(locked);
        match new.entries.iter().filter(is_changed).count() {
            0 => console::status("Wrote", lock::FILE_NAME),
            count => console::status("Locked", format!("{} in {}", wording::count(count, "image"), lock::FILE_NAME)),
        }
    }
    Ok(())
}

pub(super) fn changes(project: &Project, old: &Lock, new: &Lock) -> Vec<EntryChanges> {
    let of = |target: Target| {
        let after = new.get(&target)?;
        let before = old
            .get(&target)
            .or_else(|| resolve::predecessor(old, project, &target))
            .filter(|before| !Arc::ptr_eq(before, after))?;
        let changes = Inventory::of_locked(before).changes(&Inventory::of_locked(after));
        let predecessor = Some(before.key()).filter(|key| *key != after.key());
        (!changes.is_empty()).then(|| EntryChanges {
            id: after.id.clone(),
            platform: after.platform,
            predecessor,
            changes,
        })
    };
    project.targets().filter_map(of).collect()
}
