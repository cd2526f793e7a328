//! The cache folder. Every entry is written atomically and checked when it is read, so a damaged one is only a miss.

mod file_hashes;
mod prune;
pub mod records;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::disk;
use crate::model::Sha256;
pub use file_hashes::FileHashes;
use records::{Policy, Record};

/// What the name of a temporary folder starts with.
const SCRATCH: &str = "pinforge-scratch-";

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    /// Packages, wheels, tools and image layers, by their hash.
    Files,
    Partial,
    /// The layers that pinforge has made, unpacked, by their hash.
    Layers,
    /// Package indexes in pinforge's compact form.
    Indexes,
    /// The values of the kinds in [`records`].
    Records,
    /// uv, its own cache, and root file systems on their way to the engine.
    Work,
    /// The folders that `run` and `job` keep between runs.
    Named,
    /// An empty file for each image that pinforge has put into an engine, named by its hash.
    Images,
    Locks,
    /// An empty file for each entry of `Work` and `Named` that pinforge has made, since their names do not tell.
    Claims,
}

impl Area {
    pub const SHOWN: [Self; 7] =
        [Self::Files, Self::Partial, Self::Layers, Self::Indexes, Self::Records, Self::Work, Self::Named];

    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Partial => "partial",
            Self::Layers => "layers",
            Self::Indexes => "indexes",
            Self::Records => "records",
            Self::Work => "work",
            Self::Named => "named",
            Self::Images => "images",
            Self::Locks => "locks",
            Self::Claims => "claims",
        }
    }
}

pub struct Cache {
    pub root: PathBuf,
    is_offline: bool,
    /// Once the servers are to be asked again: the records that have been written since.
    refreshed: Mutex<Option<HashSet<Sha256>>>,
}

impl Cache {
    pub fn new(root: PathBuf, is_offline: bool) -> Self {
        Self { root, is_offline, refreshed: Mutex::default() }
    }

    fn refreshed(&self) -> MutexGuard<'_, Option<HashSet<Sha256>>> {
        self.refreshed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From now on, what a server has told an earlier run counts only offline.
    pub fn refresh(&self) {
        self.refreshed().get_or_insert_default();
    }

    pub fn folder(&self, area: Area) -> PathBuf {
        self.root.join(area.name())
    }

    pub fn path(&self, area: Area, key: &Sha256) -> PathBuf {
        self.folder(area).join(&**key)
    }

    /// The entry's path. Its time is set to now, which is what pruning goes by.
    pub fn used(&self, area: Area, key: &Sha256) -> PathBuf {
        let path = self.path(area, key);
        drop(std::fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now())));
        path
    }

    /// Moves a finished file of the cache to its place among the others, and returns that.
    pub fn adopt(&self, file: &Path, sha256: &Sha256) -> std::io::Result<PathBuf> {
        let path = self.path(Area::Files, sha256);
        fs_err::create_dir_all(self.folder(Area::Files))?;
        fs_err::rename(file, &path).map(|()| path)
    }

    /// Reads what [`Cache::store`] wrote, unless its checksum fails or its kind's policy rules it out.
    pub fn load<R: Record>(&self, area: Area, record: &R) -> Option<Vec<u8>> {
        let key = record.key();
        let may_use = match R::POLICY {
            Policy::Derived | Policy::Validated | Policy::Hint => true,
            Policy::OfflineOnly => self.is_offline,
            Policy::UntilRefreshed => self.is_offline || self.refreshed().as_ref().is_none_or(|new| new.contains(&key)),
        };
        let mut bytes = std::fs::read(may_use.then(|| self.used(area, &key))?).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
        (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    pub fn store(&self, area: Area, record: &impl Record, bytes: &[u8]) -> Result<()> {
        self.write(area, record.key(), bytes)
    }

    fn write(&self, area: Area, key: Sha256, bytes: &[u8]) -> Result<()> {
        disk::write_with(&self.path(area, &key), 0o666, |file| {
            std::io::Write::write_all(file, bytes)?;
            Ok(std::io::Write::write_all(file, &crc32fast::hash(bytes).to_le_bytes())?)
        })?;
        if let Some(new) = &mut *self.refreshed() {
            new.insert(key);
        }
        Ok(())
    }

    pub fn recall<T: DeserializeOwned>(&self, key: &impl Record) -> Option<T> {
        serde_json::from_slice(&self.load(Area::Records, key)?).ok()
    }

    pub fn record(&self, key: &impl Record, value: &impl Serialize) -> Result<()> {
        self.store(Area::Records, key, &serde_json::to_vec(value)?)
    }

    pub fn forget(&self, key: &impl Record) -> Result<()> {
        Ok(disk::if_present(fs_err::remove_file(self.path(Area::Records, &key.key()))).map(drop)?)
    }

    /// What was recorded under `key`, or else what `make` gives, which is recorded.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: &impl Record,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(known) = self.recall(key) {
            return Ok(known);
        }
        let made = make()?;
        self.record(key, &made).map(|()| made)
    }

    /// Notes that the engine's image with this hash is pinforge's own, and was used now.
    pub fn mark_image(&self, hash: &Sha256) -> Result<()> {
        if self.used(Area::Images, hash).exists() {
            Ok(())
        } else {
            disk::write_cached(&self.path(Area::Images, hash), &[])
        }
    }

    /// Waits until no other process or thread holds `key`.
    pub fn lock(&self, key: &impl Serialize) -> Result<std::fs::File> {
        disk::exclusive(&self.path(Area::Locks, &Sha256::of_value(key)))
    }

    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        fs_err::create_dir_all(self.folder(Area::Work))?;
        Ok(tempfile::Builder::new().prefix(SCRATCH).tempdir_in(self.folder(Area::Work))?)
    }

    /// The path of an entry of `Work` or `Named`. If nothing is there yet, pruning may later remove what will be.
    pub fn claim(&self, area: Area, name: &str) -> Result<PathBuf> {
        let path = self.folder(area).join(name);
        if disk::if_present(path.symlink_metadata())?.is_none() {
            disk::write_cached(&self.claim_of(area, name), &[])?;
        }
        Ok(path)
    }

    fn claim_of(&self, area: Area, name: &str) -> PathBuf {
        self.path(Area::Claims, &Sha256::of(format!("{}/{name}", area.name())))
    }
}
