//! Measuring the cache, and removing from it. The folder may be one that holds a user's files too, so only the entries
//! that pinforge has written count.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Area, Cache, SCRATCH};
use crate::host::disk;
use crate::model::Sha256;

impl Cache {
    fn own_entries(&self, area: Area) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let mut entries = Vec::new();
        for entry in disk::if_present(fs_err::read_dir(self.folder(area)))?.into_iter().flatten() {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let (Some(name), Some(metadata)) = (name.to_str(), disk::if_present(path.symlink_metadata())?) else {
                continue;
            };
            let is_own = match area {
                Area::Work if name.starts_with(SCRATCH) => true,
                Area::Work | Area::Named => self.claim_of(area, name).exists(),
                _ => metadata.is_file() && name.parse::<Sha256>().is_ok(),
            };
            entries.extend(is_own.then_some((path, metadata)));
        }
        Ok(entries)
    }

    /// The marked images that have not been used for `age`.
    pub fn old_images(&self, age: Duration) -> io::Result<Vec<Sha256>> {
        let mut old = Vec::new();
        for (path, metadata) in self.own_entries(Area::Images)? {
            if is_older(metadata.modified()?, age) {
                old.extend(path.file_name().and_then(|name| name.to_str()?.parse::<Sha256>().ok()));
            }
        }
        Ok(old)
    }

    /// The number of files in an area, and their size.
    pub fn measure(&self, area: Area) -> io::Result<(usize, u64)> {
        self.own_entries(area)?.iter().try_fold((0, 0), |total, (path, _)| add_files(total, path))
    }

    /// Removes the entries of these areas that were used longest ago, until the rest fits in `limit`. Returns the bytes freed.
    pub fn shrink(&self, areas: &[Area], limit: u64) -> Result<u64> {
        let mut files = Vec::new();
        for area in areas {
            for (path, metadata) in self.own_entries(*area)? {
                files.push((metadata.modified()?, metadata.len(), path));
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
        for (path, metadata) in self.own_entries(area)? {
            if !is_older(metadata.modified()?, age) {
                continue;
            }
            let (_, size) = add_files((0, 0), &path)?;
            let removed = if metadata.is_dir() { fs_err::remove_dir_all(&path) } else { fs_err::remove_file(&path) };
            match disk::if_present(removed) {
                // Another process is writing into it, so it is in use.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => continue,
                removed => freed += removed?.map_or(0, |()| size),
            }
            if let (Area::Work | Area::Named, Some(name)) = (area, path.file_name().and_then(|name| name.to_str())) {
                disk::if_present(fs_err::remove_file(self.claim_of(area, name)))?;
            }
        }
        Ok(freed)
    }
}

/// Adds the number and size of the files at `path` to `total`. What another process removes meanwhile does not count.
fn add_files(total: (usize, u64), path: &Path) -> io::Result<(usize, u64)> {
    match disk::if_present(path.symlink_metadata())? {
        Some(metadata) if metadata.is_dir() => disk::if_present(fs_err::read_dir(path))?
            .into_iter()
            .flatten()
            .try_fold(total, |total, entry| add_files(total, &entry?.path())),
        Some(metadata) => Ok((total.0 + 1, total.1 + metadata.len())),
        None => Ok(total),
    }
}

/// A time that lies ahead counts as now.
fn is_older(time: SystemTime, age: Duration) -> bool {
    time.elapsed().unwrap_or(Duration::ZERO) >= age
}
