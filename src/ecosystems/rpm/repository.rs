//! A source's metadata: fetched, checked against its keys and hashes, and kept in a form that is quick to read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Package;
use super::listing::{Key, Listing};
use super::metadata::{self, Group, Listed};
use super::modules::Modules;
use super::source::{Place, Source, Sources};
use super::trust;
use crate::cache::{Area, records};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::fetch::{Failure, Fetcher};
use crate::formats::archive;
use crate::formats::openpgp::Keyring;
use crate::host::{console, parallel};
use crate::model::{Address, Sha256, limits, wording};

/// How many mirrors of a list are tried.
const MIRRORS: usize = 5;

pub struct Repository {
    pub source: Source,
    pub keyring: Keyring,
    pub listing: Arc<Listing>,
    pub modules: Modules,
    indexes: Indexes,
}

/// The files that a repomd.xml lists.
struct Indexes {
    source: Source,
    url: Address,
    files: BTreeMap<String, Listed>,
}

/// A repomd.xml as it came.
#[derive(Serialize, Deserialize)]
struct Signed {
    url: Address,
    text: String,
    /// In hexadecimal.
    signature: Option<String>,
}

/// The repositories that have been loaded, which all targets share.
pub struct Loader<'a> {
    pub fetcher: &'a Fetcher,
    loaded: HashMap<Sha256, Arc<Repository>>,
}

impl<'a> Loader<'a> {
    pub fn new(fetcher: &'a Fetcher) -> Self {
        Self { fetcher, loaded: HashMap::new() }
    }

    /// `None` if one cannot be read, which is in `report`. `kept` are the keys that a lock has from their addresses.
    pub fn load(
        &mut self,
        sources: &Sources,
        kept: &BTreeMap<String, String>,
        report: &mut Report,
    ) -> Option<Vec<Arc<Repository>>> {
        let enabled: Vec<&Source> = sources.all.iter().filter(|source| source.enabled).collect();
        let key = |source: &Source| Sha256::of_value(&(source, &source.vaults));
        let new: Vec<&Source> = enabled.iter().copied().filter(|own| !self.loaded.contains_key(&key(own))).collect();
        if !new.is_empty() {
            console::status("Reading", wording::count(new.len(), "source"));
        }
        let fetcher = self.fetcher;
        let load = |source: &&Source| {
            let keyring = trust::keyring(fetcher, source, &sources.keys, kept)?;
            Repository::load(fetcher, source, keyring).map_err(|error| Diagnostic::from(&error))
        };
        for (source, loaded) in new.iter().zip(parallel::map(&new, 4, load)) {
            let loaded = report.keep(loaded.map_err(|fault| fault.at(source.at.as_ref())));
            self.loaded.extend(loaded.map(|own| (key(source), Arc::new(own))));
        }
        enabled.iter().map(|source| self.loaded.get(&key(source)).cloned()).collect()
    }
}

fn unreadable(source: &Source, what: &str, error: anyhow::Error) -> Diagnostic {
    match error.chain().any(|cause| {
        let inner = match cause.downcast_ref() {
            Some(quick_xml::Error::Io(inner)) => Some(&**inner),
            _ => cause.downcast_ref::<std::io::Error>(),
        };
        inner.is_some_and(|inner| inner.kind() == std::io::ErrorKind::FileTooLarge)
    }) {
        true => Diagnostic::exceeded(format!("the {what} of {source} is too large")),
        false => Diagnostic::error(Code::SourceInvalid, format!("the {what} of {source} cannot be read: {error:#}")),
    }
}

impl Signed {
    fn fetch(fetcher: &Fetcher, source: &Source) -> Result<Self, Diagnostic> {
        let what = format!("the repomd.xml of {source}");
        let (mirrors, hashes) = match &source.place {
            Place::Url(url) => (vec![url.clone()], Vec::new()),
            Place::Mirrors(url) => {
                let outage = |failure: Failure| failure.outage_at(format!("the mirrors of {source}"), url);
                let list = fetcher.get(url, limits::TEXT_BYTES).map_err(outage)?;
                match list.trim_ascii_start().starts_with(b"<") {
                    true => metadata::metalink(&list).map_err(|error| unreadable(source, "metalink", error))?,
                    false => (
                        String::from_utf8_lossy(&list).lines().filter_map(|line| line.trim().parse().ok()).collect(),
                        Vec::new(),
                    ),
                }
            }
        };
        let mut fault = Failure::Incomplete.outage(format!("the mirrors of {source}"));
        for url in mirrors.into_iter().filter(|url| !url.contains('?')).take(MIRRORS) {
            let get = |name: &str| fetcher.get(&url.join(&format!("repodata/{name}")), limits::TEXT_BYTES);
            let both = get("repomd.xml").and_then(|text| match get("repomd.xml.asc") {
                _ if !hashes.is_empty() && !hashes.contains(&Sha256::of(&text)) => Err(Failure::WrongBytes(None)),
                // Object stores answer 403 for a file that they lack.
                Err(Failure::NotFound | Failure::Denied(..)) => Ok((text, None)),
                signature => Ok((text, Some(hex::encode(signature?)))),
            });
            fault = match both {
                Ok((text, signature)) => {
                    return Ok(Self { url, text: String::from_utf8_lossy(&text).into_owned(), signature });
                }
                Err(Failure::NotFound) if source.at.is_some() && fetcher.settings.mirrored(&url) == *url => {
                    Diagnostic::error(Code::SuiteMissing, format!("{url} has no repodata/repomd.xml"))
                        .help("give the address of the folder that holds `repodata`")
                }
                Err(failure) => failure.outage_at(&what, &fetcher.settings.mirrored(&url)),
            };
        }
        Err(fault)
    }
}

impl Repository {
    fn load(fetcher: &Fetcher, source: &Source, keyring: Keyring) -> Result<Self> {
        let place = Sha256::of_value(&source.place);
        let key = records::RpmRelease { place: &place };
        let signed: Signed = match fetcher.settings.offline {
            true => fetcher
                .cache
                .recall(&key)
                .ok_or_else(|| Failure::Offline.outage(format!("the repomd.xml of {source}")))?,
            false => Signed::fetch(fetcher, source)?,
        };
        trust::check_metadata(
            source,
            &keyring,
            signed.text.as_bytes(),
            signed.signature.as_ref().map(hex::decode).transpose()?,
        )?;
        let files =
            metadata::repomd(signed.text.as_bytes()).map_err(|error| unreadable(source, "repomd.xml", error))?;
        let indexes = Indexes { source: source.clone(), url: signed.url.clone(), files };
        let listing = Arc::new(indexes.listing(fetcher)?);
        let modules = |input: &mut dyn BufRead| {
            Modules::parse(&String::from_utf8_lossy(&limits::read_all(input, limits::METADATA_BYTES)?))
        };
        let modules = indexes.derived(fetcher, "modules", &(), modules)?.unwrap_or_default();
        if !fetcher.settings.offline {
            fetcher.cache.record(&key, &signed)?;
        }
        Ok(Self { source: source.clone(), keyring, listing, modules, indexes })
    }

    /// How it lists a package of this name, version and architecture.
    pub fn same_as(&self, package: &Package) -> Option<&Arc<Package>> {
        self.listing.packages(Key::Capability(&package.name)).find(|own| own.is_same(package))
    }

    /// Each of these paths that one of its packages has, with that package's hash.
    pub fn owners(&self, fetcher: &Fetcher, paths: &BTreeSet<String>) -> Result<BTreeSet<(String, Sha256)>> {
        let read = |input: &mut dyn BufRead| metadata::files(input, |path| paths.contains(path));
        Ok(self.indexes.derived(fetcher, "filelists", paths, read)?.unwrap_or_default())
    }

    pub fn groups(&self, fetcher: &Fetcher) -> Result<Vec<Group>> {
        let kind = ["group_gz", "group_xz", "group"].into_iter().find(|kind| self.indexes.files.contains_key(*kind));
        Ok(self
            .indexes
            .derived(fetcher, kind.unwrap_or("group"), &(), |input| metadata::groups(input))?
            .unwrap_or_default())
    }
}

impl Indexes {
    fn hash_of<'a>(&self, kind: &str, file: &'a Listed) -> Result<&'a Sha256, Diagnostic> {
        let weak =
            || Diagnostic::error(Code::SourceInvalid, format!("{} gives no SHA-256 for its {kind} index", self.source));
        file.sha256.as_ref().ok_or_else(weak)
    }

    fn read<T>(
        &self,
        fetcher: &Fetcher,
        kind: &str,
        file: &Listed,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        if file.size.is_some_and(|size| size > limits::INDEX_BYTES) {
            return Err(Diagnostic::exceeded(format!("the {kind} index of {} is too large", self.source)).into());
        }
        let label = format!("the {kind} index of {}", self.source);
        let wanted = fetcher.wanted(&label, self.hash_of(kind, file)?, file.size, &self.url.join(&file.path));
        let path = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&label, &wanted.request.url))?;
        let plain =
            limits::capped(archive::decompressed(BufReader::new(fs_err::File::open(path)?))?, limits::INDEX_BYTES);
        Ok(read(&mut BufReader::with_capacity(256 << 10, plain))
            .map_err(|error| unreadable(&self.source, &format!("{kind} index"), error))?)
    }

    /// What `read` makes of one of its files for `question`. `None` if it has no such file.
    fn derived<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        fetcher: &Fetcher,
        kind: &str,
        question: &impl Serialize,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(file) = self.files.get(kind) else { return Ok(None) };
        let key = records::RpmAnswer { file: self.hash_of(kind, file)?, question: Sha256::of_value(question) };
        fetcher.cache.remember(&key, || self.read(fetcher, kind, file, read)).map(Some)
    }

    fn listing(&self, fetcher: &Fetcher) -> Result<Listing> {
        let absent =
            || Diagnostic::error(Code::SourceInvalid, format!("the repomd.xml of {} lists no packages", self.source));
        let file = self.files.get("primary").ok_or_else(absent)?;
        let key = records::RpmIndex { primary: self.hash_of("primary", file)? };
        let parse = |bytes: Vec<u8>| Listing::decode(bytes, &self.source.name, &self.url);
        if let Some(known) = fetcher.cache.load(Area::Indexes, &key).and_then(parse) {
            return Ok(known);
        }
        let packages = self.read(fetcher, "primary", file, |input| metadata::primary(input, &self.url))?;
        let bytes = Listing::encode(&packages);
        fetcher.cache.store(Area::Indexes, &key, &bytes)?;
        Ok(parse(bytes).ok_or_else(absent)?)
    }
}
