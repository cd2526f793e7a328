//! The file at an address that comes with no hash. Such a file may change, so its server is asked each time.

use std::io;

use reqwest::StatusCode;
use reqwest::header::{DATE, ETAG, HeaderMap, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

use super::{Failure, Fetcher, Request};
use crate::cache::records;
use crate::host::{console, disk};
use crate::model::{Sha256, limits};

#[derive(Serialize, Deserialize)]
struct Download {
    sha256: Sha256,
    size: u64,
    validator: Option<Validator>,
}

/// What lets a server answer that the file has not changed.
#[derive(Serialize, Deserialize)]
enum Validator {
    Tag(String),
    Modified(String),
}

impl Validator {
    fn of(headers: &HeaderMap) -> Option<Self> {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.to_owned());
        // A file that was written in the second of the answer may have been written again within that second.
        let modified = header(LAST_MODIFIED).filter(|modified| header(DATE).is_some_and(|date| date != *modified));
        header(ETAG).map(Self::Tag).or(modified.map(Self::Modified))
    }

    fn condition(&self) -> (&'static str, String) {
        match self {
            Self::Tag(tag) => ("If-None-Match", tag.clone()),
            Self::Modified(time) => ("If-Modified-Since", time.clone()),
        }
    }
}

fn local(error: anyhow::Error) -> Failure {
    Failure::Local(io::Error::other(format!("{error:#}")))
}

impl Fetcher {
    /// The file's hash and size. The file stays in the cache, and is fetched again unless its server vouches for that copy.
    pub fn fetch_unhashed(&self, label: &str, url: &str) -> Result<(Sha256, u64), Failure> {
        let mut request = Request::get(self.settings.mirrored(url));
        let key = records::AddressHash { url: &request.url };
        let held = self.cache.recall::<Download>(&key).filter(|held| self.present(&held.sha256).is_some());
        let is_settled = self.settings.offline || self.asked.lock().is_ok_and(|asked| asked.contains(&request.url));
        if let Some(held) = held.as_ref().filter(|_| is_settled) {
            return Ok((held.sha256.clone(), held.size));
        }
        request.headers.extend(held.iter().flat_map(|held| &held.validator).map(Validator::condition));
        let current = self.retrying(|| self.download_whole(label, &request))?.or(held).ok_or(Failure::Incomplete)?;
        self.cache.record(&key, &current).map_err(local)?;
        drop(self.asked.lock().map(|mut asked| asked.insert(request.url)));
        Ok((current.sha256, current.size))
    }

    /// `None` if the server says that the file has not changed. No transfer is resumed, since no hash would tell
    /// whether its parts are of one file.
    fn download_whole(&self, label: &str, request: &Request) -> Result<Option<Download>, Failure> {
        let response = self.send(request)?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        console::status("Fetching", format!("{label}, to learn its hash"));
        let (validator, scratch) = (Validator::of(response.headers()), self.cache.scratch().map_err(local)?);
        let (path, bar) = (scratch.path().join("download"), console::bar(label, response.content_length()));
        let mut file = fs_err::File::create(&path).map_err(Failure::Local)?;
        let (mut body, mut buffer) = (limits::capped(self.watched(response), limits::LAYER_BYTES), vec![0; 256 << 10]);
        while let length @ 1.. = io::Read::read(&mut body, &mut buffer).map_err(Failure::broken)? {
            io::Write::write_all(&mut file, &buffer[..length]).map_err(Failure::Local)?;
            bar.inc(length as u64);
        }
        let (sha256, size) =
            (disk::sha256(&path).map_err(Failure::Local)?, file.metadata().map_err(Failure::Local)?.len());
        if size == 0 {
            return Err(Failure::Incomplete);
        }
        self.cache.adopt(&path, &sha256).map_err(Failure::Local)?;
        Ok(Some(Download { sha256, size, validator }))
    }
}
