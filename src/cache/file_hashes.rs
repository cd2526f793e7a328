//! The hashes of a project's files. A file is read again only when its stat has changed.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Cache, records};
use crate::host::disk;
use crate::model::Sha256;

/// Every write moves the change time, which no program can set back.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stat {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stat {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether a write after `time` must give another stat. Within one tick of the file system's clock it need not.
    fn is_settled_at(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::new(seconds.max(0).unsigned_abs(), nanoseconds as u32);
        time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| changed.saturating_add(tick) < time)
    }
}

/// For the files of one folder.
pub struct FileHashes<'a> {
    cache: &'a Cache,
    folder: &'a Path,
    recorded: BTreeMap<String, (Stat, Sha256)>,
    current: BTreeMap<String, (Stat, Sha256)>,
    has_news: bool,
}

impl<'a> FileHashes<'a> {
    pub fn open(cache: &'a Cache, folder: &'a Path) -> Self {
        let recorded = cache.recall(&records::FileHashes { folder }).unwrap_or_default();
        Self { cache, folder, recorded, current: BTreeMap::new(), has_news: false }
    }

    /// `name` tells the file from the folder's others, and `metadata` is that of `path`.
    pub fn of(&mut self, name: &str, path: &Path, metadata: &Metadata) -> std::io::Result<Sha256> {
        let stat = Stat::of(metadata);
        let sha256 = match self.recorded.remove(name).filter(|(recorded, _)| *recorded == stat) {
            Some((_, sha256)) => sha256,
            None => {
                let (started, sha256) = (SystemTime::now(), disk::sha256(path)?);
                if !stat.is_settled_at(started) || Stat::of(&fs_err::metadata(path)?) != stat {
                    return Ok(sha256);
                }
                self.has_news = true;
                sha256
            }
        };
        self.current.insert(name.to_owned(), (stat, sha256.clone()));
        Ok(sha256)
    }

    pub fn save(self) -> Result<()> {
        match self.has_news {
            true => self.cache.record(&records::FileHashes { folder: self.folder }, &self.current),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_again_exactly_when_its_stat_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, file) = (Cache::new(folder.path().join("cache"), false), folder.path().join("file"));
        let hash = |path: &Path| {
            let mut hashes = FileHashes::open(&cache, folder.path());
            let sha256 = hashes.of("file", path, &file.metadata().unwrap());
            hashes.save().unwrap();
            sha256.ok()
        };
        std::fs::write(&file, "one").unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        while !Stat::of(&file.metadata().unwrap()).is_settled_at(SystemTime::now()) {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(hash(&file), Some(Sha256::of("one")));
        assert_eq!(hash(Path::new("/nothing/to/read")), Some(Sha256::of("one")));
        std::fs::write(&file, "two").unwrap();
        std::fs::File::open(&file).unwrap().set_modified(modified).unwrap();
        assert_eq!(hash(&file), Some(Sha256::of("two")));
    }
}
