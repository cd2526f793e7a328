//! `pinforge.lock`: for each environment, cell and platform, exactly what goes into its image.

pub mod between;
mod entry;
mod file;
mod inputs;
pub mod inventory;
pub mod resolve;
mod secrets;
mod v1;
mod v2;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::python;
use crate::host::disk;
use crate::model::{KnownSecrets, limits, wording};
use crate::project::{Project, Target};
pub use entry::{Key, Locked};
pub use inputs::Inputs;

pub const FILE_NAME: &str = "pinforge.lock";

#[derive(Clone, Default)]
pub struct Lock {
    pub entries: BTreeMap<Key, Arc<Locked>>,
    /// What was wrong with the file that it was read from.
    pub flaws: Flaws,
    /// The file was of format 1, which has no checksums.
    pub is_format_1: bool,
    /// The file has the secret of an address in plain text. It is fresh all the same, and is rewritten where allowed.
    pub shows_secrets: bool,
}

#[derive(Clone, Default)]
pub struct Flaws {
    /// For each entry that has lost a part, or has one that was altered, a line about each.
    pub damage: BTreeMap<Key, Vec<String>>,
    /// Where git left conflict markers: the entries of the other side. `Lock::entries` has those of the first.
    pub theirs: Option<BTreeMap<Key, Arc<Locked>>>,
}

impl Flaws {
    pub fn is_empty(&self) -> bool {
        self.damage.is_empty() && self.theirs.is_none()
    }
}

pub fn key(target: &Target) -> Key {
    (target.environment.id.clone(), target.platform)
}

impl Lock {
    pub fn path(project: &Project) -> PathBuf {
        project.root.0.join(FILE_NAME)
    }

    /// The project's lock, which is empty if there is no file.
    pub fn of(project: &Project) -> Result<Self> {
        let Some(file) = disk::if_present(fs_err::File::open(Self::path(project)))? else { return Ok(Self::default()) };
        Self::of_bytes(project, &limits::read_all(file, limits::METADATA_BYTES)?, FILE_NAME)
    }

    /// A lock of the project, from any time.
    pub fn of_bytes(project: &Project, bytes: &[u8], name: &str) -> Result<Self> {
        let venv = |id: &str, index: usize| {
            Some(project.environments.iter().find(|one| one.id == id)?.pythons.get(index)?.venv.clone())
        };

        let mut lock = file::parse(bytes, name, &venv)?;
        let text = String::from_utf8_lossy(bytes);
        lock.shows_secrets = text.contains("://") && secrets::conceal(&lock.entries) != lock.entries;
        if KnownSecrets::is_concealed(&text) {
            let known = secrets::of_project(project);
            lock.entries = secrets::reveal(&lock.entries, &known);
            lock.flaws.theirs = lock.flaws.theirs.map(|theirs| secrets::reveal(&theirs, &known));
        }
        Ok(lock)
    }

    /// A lock with no spec beside it, which must be whole.
    pub fn parse(bytes: &[u8], name: &str) -> Result<Self, Diagnostic> {
        let lock = file::parse(bytes, name, &|_, _| None)?;
        let conflicts = lock.flaws.theirs.as_ref().map(|_| "it has merge conflicts");
        match conflicts.or(lock.flaws.damage.values().flatten().next().map(String::as_str)) {
            Some(why) => Err(Diagnostic::error(Code::LockInvalid, format!("{name} cannot be read: {why}"))
                .help("run `pinforge lock` in its project")),
            None => Ok(lock),
        }
    }

    pub fn to_text(&self) -> Result<String> {
        v2::write(&Self { entries: secrets::conceal(&self.entries), ..Self::default() })
    }

    pub fn get(&self, target: &Target) -> Option<&Arc<Locked>> {
        self.entries.get(&key(target))
    }

    /// The entry of a target that has just been locked.
    pub fn entry(&self, target: &Target) -> Result<&Arc<Locked>, Diagnostic> {
        self.get(target).ok_or_else(|| stale(target, format!("`{target}` is not in {FILE_NAME}")))
    }

    pub fn insert(&mut self, locked: Arc<Locked>) {
        self.entries.insert(locked.key(), locked);
    }

    /// One target with the environments below it, as its image keeps it.
    pub fn slice(locked: &Arc<Locked>) -> Self {
        let mut slice = Self::default();
        std::iter::successors(Some(locked), |locked| locked.parent.as_ref())
            .for_each(|locked| slice.insert(locked.clone()));
        slice
    }

    /// The target's entry, unless it is missing, was made from other inputs, or cannot be installed as it stands.
    pub fn fresh(&self, target: &Target) -> Result<Arc<Locked>, Diagnostic> {
        self.fresh_on(target, target.parent().and_then(|parent| self.get(&parent)))
    }

    /// The same, with `parent` as the environment that it starts from.
    pub fn fresh_on(&self, target: &Target, parent: Option<&Arc<Locked>>) -> Result<Arc<Locked>, Diagnostic> {
        let old = self.entry(target)?;
        let outdated = |lines: Vec<String>| {
            stale(target, format!("{FILE_NAME} is out of date for `{target}`\n{}", listed(&lines)))
        };
        if self.flaws.theirs.as_ref().is_some_and(|theirs| theirs.get(&old.key()).is_some_and(|other| other != old)) {
            return Err(conflicted());
        }
        if let Some(damage) = self.flaws.damage.get(&old.key()) {
            return Err(damaged(target, damage));
        }
        let inputs = Inputs::as_locked(target, Some(old));
        let mut changes = if old.inputs == inputs { Vec::new() } else { old.inputs.changes(&inputs) };
        for (requests, venv) in target.environment.venvs.iter().zip(&old.venvs) {
            let refused = |wheel: &python::Wheel| {
                Some(format!(
                    "{}: the hashes leave out the locked {}",
                    requests.requirements.refusing(&wheel.name, &wheel.sha256)?,
                    wheel.file
                ))
            };
            changes.extend(venv.wheels.iter().filter_map(refused));
        }
        if parent.is_some_and(|parent| !parent.base.is_same(&old.base)) || parent.is_some() != old.parent.is_some() {
            changes.push("the environment that it starts from has another base".to_owned());
        }
        // Its packages were chosen to fit those of the Python that it adds to.
        let shares =
            |locked: &Locked| !locked.prefixes.is_empty() || locked.venvs.iter().any(|venv| venv.below.is_some());
        if shares(old) && parent.zip(old.parent.as_ref()).is_some_and(|(new, old)| !new.has_same_pythons(old)) {
            changes.push("the environment that it starts from has other conda packages or wheels".to_owned());
        }
        let needed = inventory::declared_variables(target, &old.base).needed_by_rules();
        let unknown = needed.iter().filter(|name| old.base.env.is_left_out(name));
        changes.extend(unknown.map(|name| format!("env: needs the value that {name} has in the base")));
        if !changes.is_empty() {
            return Err(outdated(changes));
        }
        let is_in_place = parent.zip(old.parent.as_ref()).is_none_or(|(new, old)| Arc::ptr_eq(new, old));
        let locked =
            if is_in_place { old.clone() } else { Arc::new(Locked { parent: parent.cloned(), ..(**old).clone() }) };
        match locked.faults(target) {
            faults if faults.is_empty() => Ok(locked),
            // Locking the environment below alone can do that.
            faults if parent.is_some() => Err(outdated(faults)),
            faults => Err(damaged(target, &faults)),
        }
    }

    /// The entries that the spec no longer has.
    pub fn leftovers(&self, project: &Project) -> Vec<Key> {
        let known: HashSet<Key> = project.targets().map(|target| key(&target)).collect();
        self.entries.keys().filter(|key| !known.contains(key)).cloned().collect()
    }

    /// Drops leftovers, and with them any entry that stood on one.
    pub fn prune(&mut self, project: &Project) {
        let gone = self.leftovers(project);
        self.entries.retain(|_, locked| !locked.lineage().iter().any(|one| gone.contains(&one.key())));
    }

    /// Whether the file that it was read from must be rewritten to hold `new`. One of format 1 stays as long as it can.
    pub fn differs_from(&self, new: &Self) -> bool {
        let is_same = |(ours, theirs): (&Arc<Locked>, &Arc<Locked>)| {
            if self.is_format_1 { ours.is_same_choice(theirs) } else { ours == theirs }
        };
        !self.flaws.is_empty()
            || !self.entries.keys().eq(new.entries.keys())
            || !self.entries.values().zip(new.entries.values()).all(is_same)
    }
}

fn listed(lines: &[String]) -> String {
    const MOST: usize = 8;
    let more = (lines.len() > MOST).then(|| format!("and {} more", lines.len() - MOST));
    wording::join(lines.iter().take(MOST).chain(&more), "\n")
}

fn stale(target: &Target, message: String) -> Diagnostic {
    Diagnostic::error(Code::LockStale, message).help("run `pinforge lock`").at(&target.environment.at)
}

pub fn damaged(target: &Target, faults: &[String]) -> Diagnostic {
    Diagnostic::error(Code::LockInvalid, format!("{FILE_NAME} is not whole for `{target}`\n{}", listed(faults)))
        .help("a merge or an edit can do that; `pinforge lock` mends it, and keeps the other versions")
        .at(&target.environment.at)
}

pub fn conflicted() -> Diagnostic {
    Diagnostic::error(Code::LockInvalid, format!("{FILE_NAME} has merge conflicts"))
        .help("run `pinforge lock`, which reads both sides")
}
