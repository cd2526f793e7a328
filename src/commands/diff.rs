//! Comparing two of a lock, an environment and an image.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::lock::inventory::diff::Change;
use crate::lock::inventory::{self, Inspector, Inventory};
use crate::lock::{Lock, Locked};
use crate::model::{limits, wording};
use crate::project::Project;

/// The changes of each pair of entries, with its name if there are several pairs.
pub type Differences = Vec<(Option<String>, Vec<Change>)>;

/// A lock's entries by name, and that it is a lock. Any other side is one inventory, with the environment's name if it has one.
type Side = (Vec<(String, Inventory)>, bool);

/// `environment` is the entry to take from a lock that has several.
pub fn diff(
    context: &Context,
    sides: [&str; 2],
    environment: Option<&str>,
    findings: &mut Findings,
) -> Result<Differences> {
    let ((ours, is_lock), (theirs, is_lock_too)) =
        (side(context, sides[0], environment, findings)?, side(context, sides[1], environment, findings)?);
    let is_single = ours.len() == 1 && theirs.len() == 1;
    let pairs: Vec<_> = ours
        .iter()
        .filter_map(|(name, a)| Some((name, a, &theirs.iter().find(|(other, _)| is_single || other == name)?.1)))
        .collect();
    let names = || ours.iter().chain(&theirs).map(|(name, _)| name).filter(|name| !name.is_empty());
    if pairs.is_empty() {
        let help = format!("choose with `--environment` and `--platform`, among {}", wording::some_of(names(), 12));
        return Err(Diagnostic::usage("it is not clear which entries to compare").help(help).into());
    }
    let unpaired =
        names().filter(|name| is_lock && is_lock_too && !is_single && !pairs.iter().any(|(paired, ..)| paired == name));
    findings
        .report
        .extend(unpaired.map(|name| Diagnostic::note(Code::NotFollowed, format!("only one of the locks has {name}"))));
    let compare = |(name, a, b): (&String, &Inventory, &Inventory)| {
        let left_out = wording::join(a.not_compared(b), ", ");
        if !left_out.is_empty() {
            findings.report.push(Diagnostic::note(
                Code::NotFollowed,
                format!("not compared, since only one side tells of them: {left_out}"),
            ));
        }
        ((!is_single).then(|| name.clone()), a.changes(b))
    };
    Ok(pairs.into_iter().map(compare).collect())
}

/// The bytes of a file, of a pipe, or of `REVISION:PATH` in git. `None` for a name that is none of them.
pub(super) fn lock_named(context: &Context, name: &str) -> Result<Option<Vec<u8>>> {
    let unreadable =
        |error: std::io::Error| Diagnostic::error(Code::FileUnreadable, format!("cannot read {name}: {error}"));
    let read =
        |from: &mut dyn std::io::Read| Ok(Some(limits::read_all(from, limits::METADATA_BYTES).map_err(unreadable)?));
    if name == "-" {
        return read(&mut std::io::stdin());
    }
    if Path::new(name).metadata().is_ok_and(|found| !found.is_dir()) {
        return read(&mut std::fs::File::open(name).map_err(unreadable)?);
    }
    let last = name.rsplit(['/', ':']).next().unwrap_or(name);
    let is_locks = last.ends_with(".lock") || last.starts_with("pinforge.");
    match name.split_once(':') {
        Some(("image", _)) => return Ok(None),
        Some((revision, path)) if is_locks || revision.starts_with("HEAD") => {
            return Ok(Some(from_git(revision, path)?));
        }
        Some(_) => return Ok(None),
        None => {}
    }
    let is_path = name.starts_with(['.', '/', '~']) || is_locks;
    let is_in_engine =
        || context.engine.get().is_ok_and(|engine| engine.image(name).is_ok_and(|image| image.is_some()));
    let is_environment = || Project::nearest().is_ok_and(|project| project.select(&[name.to_owned()], &[]).is_ok());
    let is_doubtful = last.contains('.') || wording::closest(last, [crate::lock::FILE_NAME]).is_some();
    if is_path || (is_doubtful && !is_environment() && !is_in_engine()) {
        let missing =
            SourceFile::read(&Path::new(".").join(name), name).err().unwrap_or(Diagnostic::usage("this is no lock"));
        let help = missing.help.clone().unwrap_or(format!("for an image of that name, write `image:{name}`"));
        return Err(missing.help(help).into());
    }
    Ok(None)
}

/// A path starts at the working directory, or else, as git has it, at the top of the repository.
fn from_git(revision: &str, path: &str) -> Result<Vec<u8>, Diagnostic> {
    let read = |path: &str| {
        let mut git = std::process::Command::new("git");
        let output = git.args(["cat-file", "blob", "--end-of-options", &format!("{revision}:{path}")]).output();
        let output = output.map_err(|error| format!("git cannot be run: {error}"))?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("fatal: ").to_owned())
        }
    };
    let unreadable =
        |why| Diagnostic::error(Code::FileUnreadable, format!("cannot read {revision}:{path} from git: {why}"));
    read(&format!("./{path}")).or_else(|_| read(path)).map_err(unreadable)
}

fn side(context: &Context, name: &str, environment: Option<&str>, findings: &mut Findings) -> Result<Side> {
    let title = |locked: &Locked| format!("{} ({})", locked.id, locked.platform);
    if let Some(bytes) = lock_named(context, name)? {
        let is_chosen = |locked: &&Arc<Locked>| {
            environment.is_none_or(|id| id == locked.id)
                && context.platform().is_none_or(|wanted| wanted == locked.platform)
        };
        let lock = Lock::parse(&bytes, name)?;
        let chosen = lock.entries.values().filter(is_chosen);
        return Ok((chosen.map(|locked| (title(locked), Inventory::of_locked(locked))).collect(), true));
    }
    let project =
        if name.starts_with("image:") { None } else { Project::find()?.map(|_| Project::nearest()).transpose()? };
    if let Some(project) = project.filter(|project| project.select(&[name.to_owned()], &[]).is_ok()) {
        let target = project.target(name, context.platform())?;
        let lock = lock::current(context, &project, std::slice::from_ref(&target), Keep::InMemory, findings)?;
        let locked = lock.entry(&target)?;
        let variables = Some(inventory::image_variables(&context.fetcher, &target, locked, &project.tables)?.all);
        return Ok((vec![(title(locked), Inventory { variables, ..Inventory::of_locked(locked) })], false));
    }
    let image = context.locator().obtain(name.strip_prefix("image:").unwrap_or(name), context.platform())?;
    Ok((vec![(String::new(), Inspector::new(context.engine.get()?, &image)?.inventory(&image)?)], false))
}
