//! A channel's repodata.json, kept in the cache so that one name's records can be read without the others.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use reqwest::StatusCode;
use reqwest::header::{CACHE_CONTROL, ETAG, HeaderMap, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

use super::repodata::compact;
use super::{Channel, Package, package};
use crate::cache::Area;
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Fetcher, Request};
use crate::formats::yaml::de::Spanned;
use crate::host::{console, parallel};
use crate::model::{Platform, Sha256, limits};

/// An index of less than this is fetched every time, which costs no more than asking whether it has changed.
const SMALL: usize = 256 << 10;
/// How long a large index is trusted if its server gives no way to ask whether it has changed.
const WITHOUT_VALIDATOR: Duration = Duration::from_secs(20 * 60);

/// One folder of a channel, such as `linux-64`.
pub struct Index {
    pub channel: Channel,
    subdir: &'static str,
    /// A table of names, and each name's records as zstd frames.
    bytes: Vec<u8>,
    names: HashMap<String, Range<usize>>,
    /// Its server was asked in this run.
    is_current: bool,
}

/// What is known of the copy in the cache.
#[derive(Serialize, Deserialize)]
struct Fetched {
    file: String,
    sha256: Sha256,
    trusted_until: SystemTime,
    etag: Option<String>,
    modified: Option<String>,
    /// The index's `base_url`: where its packages are, if that is not beside it.
    base_url: Option<String>,
}

pub struct Indexes<'a> {
    fetcher: &'a Fetcher,
    loaded: HashMap<(Channel, &'static str), Option<Arc<Index>>>,
}

pub fn subdir(platform: Platform) -> &'static str {
    match platform {
        Platform::Amd64 => "linux-64",
        Platform::Arm64 => "linux-aarch64",
    }
}

/// Where a package's file is, as far as the cache tells.
pub(super) fn known_file_address(fetcher: &Fetcher, channel: &Channel, subdir: &str, file: &str) -> String {
    let folder = format!("{}/{subdir}", channel.url_for(&fetcher.settings));
    let mirrored = fetcher.settings.mirrored(&folder);
    let known = fetcher.cache.recall::<Option<Fetched>>(&records::CondaIndex { url: &mirrored }).flatten();
    let elsewhere = known.and_then(|known| url::Url::parse(&format!("{mirrored}/")).ok()?.join(&known.base_url?).ok());
    format!("{}/{file}", elsewhere.as_ref().map_or(&*folder, |base| base.as_str().trim_end_matches('/')))
}

/// The same, after reading the index if it was never read and the file is not beside it.
pub(super) fn file_address(fetcher: &Fetcher, channel: &Channel, subdir: &str, file: &str) -> String {
    let folder = fetcher.settings.mirrored(&format!("{}/{subdir}", channel.url_for(&fetcher.settings)));
    let is_read = fetcher.cache.recall::<Option<Fetched>>(&records::CondaIndex { url: &folder }).is_some();
    let own =
        ["noarch", self::subdir(Platform::Amd64), self::subdir(Platform::Arm64)].into_iter().find(|own| *own == subdir);
    if let Some(subdir) = own.filter(|_| !is_read && !fetcher.settings.offline) {
        let look = || {
            if !matches!(fetcher.exists(&known_file_address(fetcher, channel, subdir, file)), Ok(true)) {
                Index::load(fetcher, channel, subdir, false)?;
            }
            Ok(())
        };
        // The download that follows meets any fault again, and reports it.
        if let Err(error) = fetcher.cache.remember(&records::CondaFolderProbed { url: &folder }, look) {
            console::detail(format!("the index of `{channel}` was not read: {error:#}"));
        }
    }
    known_file_address(fetcher, channel, subdir, file)
}

impl<'a> Indexes<'a> {
    pub fn new(fetcher: &'a Fetcher) -> Self {
        Self { fetcher, loaded: HashMap::new() }
    }

    /// In the order of `channels`. With `refresh`, each server is asked, however young the copy in the cache is.
    pub fn load(
        &mut self,
        channels: &[Spanned<Channel>],
        platform: Platform,
        refresh: bool,
    ) -> Result<Vec<Arc<Index>>, Diagnostic> {
        let keys =
            |channel: &Spanned<Channel>| [subdir(platform), "noarch"].map(|subdir| (channel.value.clone(), subdir));
        let is_due = |key: &(Channel, &str)| {
            self.loaded.get(key).is_none_or(|known| refresh && known.as_ref().is_some_and(|index| !index.is_current))
        };
        let due: Vec<_> = channels
            .iter()
            .flat_map(|channel| keys(channel).map(|key| (key, &channel.at)))
            .filter(|(key, _)| is_due(key))
            .collect();
        let fetcher = self.fetcher;
        let results = parallel::map(&due, 4, |((channel, subdir), _)| Index::load(fetcher, channel, subdir, refresh));
        for ((key, at), result) in due.into_iter().zip(results) {
            self.loaded.insert(key, result.map_err(|error| Diagnostic::from(&error).at(at))?.map(Arc::new));
        }
        let mut all = Vec::new();
        for channel in channels {
            let own: Vec<_> = keys(channel).iter().filter_map(|key| self.loaded.get(key)?.clone()).collect();
            if own.is_empty() {
                let address = crate::model::redact(&fetcher.settings.mirrored(&channel.url_for(&fetcher.settings)));
                let message = format!("there is no channel `{}`\nasked for at {address}", channel.value);
                return Err(Diagnostic::error(Code::SourceInvalid, message)
                    .help("correct its name, or drop it")
                    .at(&channel.at));
            }
            all.extend(own);
        }
        Ok(all)
    }
}

impl Index {
    /// `None` if the channel has no such folder.
    fn load(fetcher: &Fetcher, channel: &Channel, subdir: &'static str, refresh: bool) -> Result<Option<Self>> {
        let folder = fetcher.settings.mirrored(&format!("{}/{subdir}", channel.url_for(&fetcher.settings)));
        let (cache, key) = (&fetcher.cache, records::CondaIndex { url: &folder });
        let open = |bytes, is_current| Self::open(channel, subdir, bytes, is_current);
        let _turn = cache.lock(&key)?;
        let known: Option<Option<Fetched>> = cache.recall(&key);
        let held = known.iter().flatten().find_map(|known| Some((known, cache.load(Area::Indexes, &key)?)));
        let (known, held) = match held {
            Some((known, bytes))
                if fetcher.settings.offline || (!refresh && SystemTime::now() < known.trusted_until) =>
            {
                return Ok(open(bytes, fetcher.settings.offline));
            }
            None if fetcher.settings.offline && matches!(known, Some(None)) => return Ok(None),
            held => held.unzip(),
        };
        let what = format!("the index of `{channel}` for {subdir}");
        let mut refusal = None;
        for file in ["repodata.json.zst", "repodata.json"] {
            let mut request = Request::get(format!("{folder}/{file}"));
            let known = known.filter(|known| known.file == file);
            request.headers.extend(known.and_then(|known| Some(("If-None-Match", known.etag.clone()?))));
            request.headers.extend(known.and_then(|known| Some(("If-Modified-Since", known.modified.clone()?))));
            let (body, headers) = match fetcher.bytes(&request, limits::INDEX_BYTES) {
                Err(Failure::NotFound) => continue,
                // A bucket that may not be listed answers 403 for a file that it lacks.
                Err(denied @ Failure::Denied(StatusCode::FORBIDDEN, _)) if file.ends_with(".zst") => {
                    refusal = Some(denied.outage_at(&what, &request.url));
                    continue;
                }
                answer => answer.map_err(|failure| failure.outage_at(&what, &request.url))?,
            };
            let mut fetched = match known {
                Some(known) if body.is_empty() && !request.headers.is_empty() => Fetched {
                    file: file.to_owned(),
                    sha256: known.sha256.clone(),
                    trusted_until: Fetched::of(file, &body, usize::MAX, &headers).trusted_until,
                    etag: known.etag.clone(),
                    modified: known.modified.clone(),
                    base_url: None,
                },
                _ => Fetched::of(file, &body, body.len(), &headers),
            };
            fetched.base_url = known.and_then(|known| known.base_url.clone());
            let bytes = match held {
                Some(bytes) if known.is_some_and(|known| known.sha256 == fetched.sha256) => bytes,
                _ => {
                    console::status("Reading", &what);
                    let damaged = |error: anyhow::Error| {
                        let mut outage = Failure::Incomplete.outage_at(&what, &request.url);
                        outage.message += &format!("\n{error:#}");
                        outage
                    };
                    let bytes;
                    (bytes, fetched.base_url) = compact(&body).map_err(damaged)?;
                    cache.store(Area::Indexes, &key, &bytes)?;
                    bytes
                }
            };
            cache.record(&key, &Some(fetched))?;
            return Ok(open(bytes, true));
        }
        refusal.map_or(Ok(()), Err)?;
        cache.record(&key, &None::<Fetched>)?;
        Ok(None)
    }

    fn open(channel: &Channel, subdir: &'static str, bytes: Vec<u8>, is_current: bool) -> Option<Self> {
        let mut stream = serde_json::Deserializer::from_slice(&bytes).into_iter::<Vec<(String, usize)>>();
        let (table, mut end) = (stream.next()?.ok()?, stream.byte_offset());
        let place = |(name, length): (String, usize)| {
            end += length;
            (name, end - length..end)
        };
        let names = table.into_iter().map(place).collect();
        Some(Self { channel: channel.clone(), subdir, bytes, names, is_current })
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    pub fn lists(&self, package: &Package) -> bool {
        self.records(package.name())
            .is_ok_and(|records| records.iter().any(|record| record.url.as_str() == package.url()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// A record that cannot be read, or that has no SHA-256 to lock it by, is left out.
    pub fn records(&self, name: &str) -> Result<Vec<RepoDataRecord>> {
        let Some(frames) = self.names.get(name).and_then(|range| self.bytes.get(range.clone())) else {
            return Ok(Vec::new());
        };
        let text = zstd::decode_all(frames)?;
        let mut records = Vec::new();
        for line in text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let read = serde_json::from_slice(line).map_err(|error| error.to_string()).and_then(
                |(file, record): (String, PackageRecord)| {
                    record.sha256.ok_or("it has no SHA-256")?;
                    file.parse::<package::Word>()?;
                    package::listed(&self.channel, &file, PackageRecord { subdir: self.subdir.to_owned(), ..record })
                },
            );
            match read {
                Ok(record) => records.push(record),
                Err(why) => console::detail(format!("a build of {name} in `{}` is left out: {why}", self.channel)),
            }
        }
        Ok(records)
    }
}

impl Fetched {
    fn of(file: &str, body: &[u8], size: usize, headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name).filter(|_| size >= SMALL)?.to_str().ok().map(str::to_owned);
        let (etag, modified) = (header(ETAG), header(LAST_MODIFIED));
        let max_age = header(CACHE_CONTROL)
            .and_then(|text| text.split(',').find_map(|part| part.trim().strip_prefix("max-age=")?.parse().ok()));
        let can_ask = size < SMALL || etag.is_some() || modified.is_some();
        let age = max_age.map_or(if can_ask { Duration::ZERO } else { WITHOUT_VALIDATOR }, Duration::from_secs);
        let trusted_until = SystemTime::now() + age.min(WITHOUT_VALIDATOR);
        Self { file: file.to_owned(), sha256: Sha256::of(body), trusted_until, etag, modified, base_url: None }
    }
}
