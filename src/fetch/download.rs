//! Files by hash: from a vendor bundle, the cache, the mirror or a snapshot service, in that order.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Failure, Fetcher, Request};
use crate::cache::Area;
use crate::host::{console, disk, parallel};
use crate::model::{Sha256, limits, wording};

const CONNECTIONS: usize = 8;
/// A transfer that is cut after this much progress is resumed without counting as a failed attempt.
const PROGRESS: u64 = 256 << 10;

#[derive(Clone)]
pub struct Wanted {
    pub label: String,
    pub sha256: Sha256,
    pub size: Option<u64>,
    pub request: Request,
    pub fallback: Fallback,
}

pub type Arrival<'a> = &'a (dyn Fn(&Sha256) + Sync);

/// Addresses at a snapshot service, tried in order once the mirror says that the file is gone.
pub type Fallback = Vec<String>;

/// Snapshot services ask their users to go easy, so they get one request at a time.
pub fn snapshot_turn() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

impl Fetcher {
    /// The file at `url`, or at its mirror.
    pub fn wanted(&self, label: &str, sha256: &Sha256, size: Option<u64>, url: &str) -> Wanted {
        let request = Request::get(self.settings.mirrored(url));
        Wanted { label: label.to_owned(), sha256: sha256.clone(), size, request, fallback: Vec::new() }
    }

    /// The verified file, if it needs no download.
    pub fn present(&self, sha256: &Sha256) -> Option<PathBuf> {
        let vendored = self.vendor.as_ref().and_then(|bundle| bundle.file(sha256));
        let is_whole = |path: &PathBuf| {
            (self.verified.lock().is_ok_and(|all| all.contains(path)) && path.exists())
                || disk::sha256(path).is_ok_and(|actual| actual == *sha256)
        };
        let path = vendored.filter(is_whole).or_else(|| Some(self.cache.used(Area::Files, sha256)).filter(is_whole));
        path.inspect(|path| self.note_verified(path.clone()))
    }

    fn note_verified(&self, path: PathBuf) {
        drop(self.verified.lock().map(|mut all| all.insert(path)));
    }

    /// Whether a bundle or the cache has a file of that name, whatever its bytes.
    pub fn seems_present(&self, sha256: &Sha256) -> bool {
        self.vendor.as_ref().is_some_and(|bundle| bundle.file(sha256).is_some())
            || self.cache.path(Area::Files, sha256).exists()
    }

    /// The file of that name, for a reader that checks the bytes itself.
    pub fn unverified(&self, sha256: &Sha256) -> Option<PathBuf> {
        let verified = |path: &PathBuf| self.verified.lock().is_ok_and(|all| all.contains(path));
        let vendored = self.vendor.as_ref().and_then(|bundle| bundle.file(sha256));
        let cached = Some(self.cache.used(Area::Files, sha256)).filter(|path| path.exists());
        vendored.clone().filter(verified).or(cached).or(vendored)
    }

    /// How much of a file the cache has, finished or not.
    pub fn bytes_held(&self, sha256: &Sha256) -> u64 {
        let length = |area| Some(std::fs::metadata(self.cache.path(area, sha256)).ok()?.len());
        [Area::Files, Area::Partial].into_iter().filter_map(length).sum()
    }

    /// Fetches in parallel. After one failure no further download starts, and those that did not start are `None`.
    pub fn fetch_all(&self, wanted: &[Wanted]) -> Vec<Option<Result<PathBuf, Failure>>> {
        self.fetch_each(wanted, &|_| {})
    }

    /// The same, and calls `arrived` for each file that has been downloaded, while the others go on.
    pub fn fetch_each(&self, wanted: &[Wanted], arrived: Arrival) -> Vec<Option<Result<PathBuf, Failure>>> {
        let present = parallel::map(wanted, CONNECTIONS, |file| self.present(&file.sha256));
        let mut missing: Vec<(usize, &Wanted)> =
            wanted.iter().enumerate().filter(|(index, _)| present[*index].is_none()).collect();
        missing.sort_by_key(|(_, file)| std::cmp::Reverse(file.size));
        let total: u64 = missing.iter().filter_map(|(_, file)| file.size).sum();
        if !missing.is_empty() && !self.settings.offline {
            let size = if total > 0 { format!(" ({})", console::bytes(total)) } else { String::new() };
            console::status("Fetching", format!("{}{size}", wording::count(missing.len(), "file")));
        }
        let (overall, outage) = (console::bar("fetching in all", Some(total)), AtomicBool::new(false));
        let fetched = parallel::map(&missing, CONNECTIONS, |(_, file)| {
            let result = (!outage.load(Ordering::Relaxed)).then(|| self.fetch(file))?;
            outage.fetch_or(
                matches!(
                    result,
                    Err(Failure::Transient(..) | Failure::RateLimited(_) | Failure::Local(_) | Failure::Denied(..))
                ),
                Ordering::Relaxed,
            );
            overall.inc(file.size.unwrap_or(0));
            if let Some(size) = file.size.filter(|size| overall.is_hidden() && result.is_ok() && *size >= 20_000_000) {
                console::status("Fetched", format!("{} ({})", file.label, console::bytes(size)));
            }
            Some(result.inspect(|_| arrived(&file.sha256)))
        });
        let mut results: Vec<_> = present.into_iter().map(|path| path.map(Ok)).collect();
        for ((index, _), result) in missing.iter().zip(fetched) {
            results[*index] = result;
        }
        results
    }

    /// The path of the verified file. Processes that want the same file take turns, and only the first downloads it.
    pub fn fetch(&self, wanted: &Wanted) -> Result<PathBuf, Failure> {
        let partial = self.cache.path(Area::Partial, &wanted.sha256);
        let mut file = loop {
            if let Some(path) = self.present(&wanted.sha256) {
                return Ok(path);
            }
            if self.settings.offline {
                return Err(Failure::Offline);
            }
            let file = disk::exclusive(&partial)
                .map_err(|error| Failure::Local(std::io::Error::other(format!("{error:#}"))))?;
            // While this process waited, another may have finished the file and moved it away.
            let inode = |metadata: std::io::Result<std::fs::Metadata>| {
                metadata.ok().map(|actual| std::os::unix::fs::MetadataExt::ino(&actual))
            };
            if inode(file.metadata()) == inode(std::fs::metadata(&partial)) {
                break file;
            }
        };
        let mut result = self.complete(&mut file, wanted, &wanted.request);
        for url in &wanted.fallback {
            if self.settings.snapshots && matches!(result, Err(Failure::NotFound)) {
                let _turn = snapshot_turn();
                console::status("Fetching", format!("{} from the snapshot service", wanted.label));
                result = self.complete(&mut file, wanted, &Request::get(self.settings.mirrored(url)));
            }
        }
        if result.is_err() && file.metadata().is_ok_and(|actual| actual.len() == 0) {
            drop(std::fs::remove_file(&partial));
        }
        result?;
        self.note_verified(self.cache.path(Area::Files, &wanted.sha256));
        self.cache.adopt(&partial, &wanted.sha256).map_err(Failure::Local)
    }

    /// Fills `file` until it has the wanted hash. Wrong bytes get one fresh start, since a resumed part may be to blame.
    fn complete(&self, file: &mut File, wanted: &Wanted, request: &Request) -> Result<(), Failure> {
        let mut attempt = || {
            let result = self.retrying(|| self.resume(file, wanted, request)).and_then(|()| {
                let actual = file.rewind().and_then(|()| Sha256::of_reader(&mut *file)).map_err(Failure::Local)?;
                match file.stream_position().map_err(Failure::Local)? {
                    _ if actual == wanted.sha256 => Ok(()),
                    length if length < wanted.size.unwrap_or(1) => Err(Failure::Incomplete),
                    _ => Err(Failure::WrongBytes(Some(actual))),
                }
            });
            if matches!(result, Err(Failure::WrongBytes(_) | Failure::Incomplete | Failure::Local(_))) {
                file.set_len(0).map_err(Failure::Local)?;
            }
            result
        };
        attempt().or_else(|failure| {
            if matches!(failure, Failure::WrongBytes(_) | Failure::Incomplete) { attempt() } else { Err(failure) }
        })
    }

    fn resume(&self, file: &mut File, wanted: &Wanted, request: &Request) -> Result<(), Failure> {
        let length = |file: &File| file.metadata().map(|actual| actual.len()).map_err(Failure::Local);
        loop {
            let before = length(file)?;
            if before > 0 && wanted.size.is_some_and(|size| before >= size) {
                return Ok(());
            }
            match self.append(file, before, wanted, request) {
                Err(Failure::Transient(..)) if length(file)? >= before + PROGRESS => {}
                Err(Failure::RangeRefused) if before > 0 => file.set_len(0).map_err(Failure::Local)?,
                result => return result,
            }
        }
    }

    fn append(&self, file: &mut File, mut have: u64, wanted: &Wanted, request: &Request) -> Result<(), Failure> {
        let mut request = request.clone();
        request.headers.extend((have > 0).then(|| ("Range", format!("bytes={have}-"))));
        let response = self.send(&request)?;
        if response.status() != reqwest::StatusCode::PARTIAL_CONTENT {
            file.set_len(0).map_err(Failure::Local)?;
            have = 0;
        }
        let bar = console::bar(&wanted.label, wanted.size.or(response.content_length()));
        let (mut body, mut buffer) = (self.watched(response), vec![0; 256 << 10]);
        loop {
            let length = body.read(&mut buffer).map_err(Failure::broken)?;
            have += length as u64;
            if length == 0 {
                return Ok(());
            }
            if have > wanted.size.unwrap_or(limits::LAYER_BYTES) {
                return Err(Failure::WrongBytes(None));
            }
            file.write_all(&buffer[..length]).map_err(|error| {
                Failure::Local(std::io::Error::other(format!("cannot write to the cache: {error}")))
            })?;
            bar.set_position(have);
        }
    }
}
