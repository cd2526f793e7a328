//! The cache folder. Every entry is written atomically and checked when it is read, so a damaged one is only a miss.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::disk;
use crate::model::Sha256;

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    /// Packages, wheels, tools and image layers, by their hash.
    Files,
    Partial,
    /// The layers that pinforge has made, unpacked, by their hash.
    Layers,
    /// Package indexes in pinforge's compact form.
    Indexes,
    /// Release files, base images' contents, wheels' addresses, test results and other small facts.
    Records,
    /// uv, its own cache, and root file systems on their way to the engine.
    Work,
    /// The folders that `run` and `job` keep between runs.
    Named,
    /// An empty file for each image that pinforge has put into an engine, named by its hash.
    Images,
    Locks,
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
        }
    }
}

pub struct Cache {
    pub root: PathBuf,
}

impl Cache {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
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

    /// Reads what [`Cache::store`] wrote, unless its checksum fails.
    pub fn load(&self, area: Area, key: &Sha256) -> Option<Vec<u8>> {
        let mut bytes = std::fs::read(self.used(area, key)).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
        (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    pub fn store(&self, area: Area, key: &Sha256, bytes: &[u8]) -> Result<()> {
        disk::write_with(&self.path(area, key), 0o666, |file| {
            std::io::Write::write_all(file, bytes)?;
            Ok(std::io::Write::write_all(file, &crc32fast::hash(bytes).to_le_bytes())?)
        })
    }

    pub fn recall<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        serde_json::from_slice(&self.load(Area::Records, &Sha256::of_value(key))?).ok()
    }

    pub fn record(&self, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        self.store(Area::Records, &Sha256::of_value(key), &serde_json::to_vec(value)?)
    }

    /// What was recorded under `key`, or else what `make` gives, which is recorded.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: &impl Serialize,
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

    /// The marked images that have not been used for `age`.
    pub fn old_images(&self, age: Duration) -> Vec<Sha256> {
        let entries = std::fs::read_dir(self.folder(Area::Images)).into_iter().flatten().flatten();
        let is_old = |entry: &std::fs::DirEntry| {
            entry.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| is_older(time, age))
        };
        entries.filter(is_old).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// Waits until no other process or thread holds `key`.
    pub fn lock(&self, key: &impl Serialize) -> Result<std::fs::File> {
        disk::exclusive(&self.path(Area::Locks, &Sha256::of_value(key)))
    }

    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        fs_err::create_dir_all(self.folder(Area::Work))?;
        Ok(tempfile::tempdir_in(self.folder(Area::Work))?)
    }

    /// The number of files in an area, and their size.
    pub fn measure(&self, area: Area) -> std::io::Result<(usize, u64)> {
        measure(&self.folder(area))
    }

    /// Removes the entries of these areas that were used longest ago, until the rest fits in `limit`. Returns the bytes freed.
    pub fn shrink(&self, areas: &[Area], limit: u64) -> Result<u64> {
        let mut files = Vec::new();
        for area in areas {
            for entry in disk::if_present(fs_err::read_dir(self.folder(*area)))?.into_iter().flatten() {
                let path = entry?.path();
                if let Some(metadata) = disk::if_present(path.symlink_metadata())? {
                    files.push((metadata.modified()?, metadata.len(), path));
                }
            }
        }
        files.sort();
        let (total, mut freed) = (files.iter().map(|(_, size, _)| size).sum::<u64>(), 0);
        for (_, size, path) in files {
            if total - freed > limit {
                disk::if_present(fs_err::remove_file(path))?;
                freed += size;
            }
        }
        Ok(freed)
    }

    /// Removes an area's entries that have not been used for `age`, and returns how many bytes that freed.
    pub fn prune(&self, area: Area, age: Duration) -> Result<u64> {
        let mut freed = 0;
        for entry in disk::if_present(fs_err::read_dir(self.folder(area)))?.into_iter().flatten() {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            if !is_older(metadata.modified()?, age) {
                continue;
            }
            let size = if metadata.is_dir() { measure(&path)?.1 } else { metadata.len() };
            match disk::if_present(if metadata.is_dir() {
                fs_err::remove_dir_all(&path)
            } else {
                fs_err::remove_file(&path)
            }) {
                // Another process is writing into it, so it is in use.
                Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => {}
                removed => freed += removed?.map_or(0, |()| size),
            }
        }
        Ok(freed)
    }
}

/// What another process removes meanwhile does not count.
fn measure(folder: &Path) -> std::io::Result<(usize, u64)> {
    let mut total = (0, 0);
    for entry in disk::if_present(fs_err::read_dir(folder))?.into_iter().flatten() {
        let path = entry?.path();
        let (count, size) = match disk::if_present(path.symlink_metadata())? {
            Some(metadata) if metadata.is_dir() => measure(&path)?,
            Some(metadata) => (1, metadata.len()),
            None => (0, 0),
        };
        total = (total.0 + count, total.1 + size);
    }
    Ok(total)
}

/// A time that lies ahead counts as now.
fn is_older(time: SystemTime, age: Duration) -> bool {
    time.elapsed().unwrap_or(Duration::ZERO) >= age
}
