//! A source's signed Release file and the indexes that it vouches for.

mod contents;
mod release;

use std::io::Read;
use std::sync::Arc;

use super::index::{self, Index};
use super::{Deb, Keyring, Source, Verifier};
use crate::cache::Area;
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Fetcher};
use crate::model::{Address, Platform, Timestamp, limits, wording};
pub use contents::Libraries;
pub use release::Release;

pub struct Repository {
    pub source: Source,
    pub platform: Platform,
    pub release: Release,
    /// Each with its component, which is empty in a flat repository.
    pub indexes: Vec<(String, Arc<Index>)>,
    /// The time under which a snapshot service has its files.
    pub listed: Option<Timestamp>,
    pub warnings: Vec<Diagnostic>,
}

/// In the order of preference. gzip is a third larger than xz, and unpacks five times as fast.
const PACKINGS: [&str; 4] = [".gz", ".xz", ".zst", ""];

impl Repository {
    /// Reads `source`, or with `snapshot` what its snapshot service kept of it.
    pub fn load(
        fetcher: &Fetcher,
        source: &Source,
        keyring: &Keyring,
        verifier: Verifier,
        platform: Platform,
        snapshot: Option<&Timestamp>,
    ) -> Result<Self, Diagnostic> {
        let snapshot = snapshot.zip(source.snapshots.as_ref());
        let address = snapshot
            .and_then(|(time, service)| service.join(time).parse().ok())
            .unwrap_or_else(|| source.line.url.clone());
        let signed = release::Signed::fetch(fetcher, source, &address)?;
        let (release, mut warnings) = signed.verify(source, &address, keyring, verifier, fetcher)?;
        let mut indexes = Vec::new();
        for (component, stem) in index_paths(source, &release, platform)? {
            let index = load_index(fetcher, source, &address, &release, &stem)?;
            if index.skipped().next().is_some() {
                let message = format!(
                    "the index of {source} has broken entries, which were left out\n{}",
                    wording::some_of(index.skipped(), 3)
                );
                warnings.push(
                    Diagnostic::warning(Code::StanzaSkipped, message)
                        .help("tell the source's owner if you need one of them"),
                );
            }
            indexes.push((component, Arc::new(index)));
        }
        // Kept only now, so that the cache never has a Release file without its indexes.
        signed.keep(fetcher, source, &address).map_err(|error| Diagnostic::from(&error))?;
        let listed = source
            .snapshots
            .as_ref()
            .and_then(|_| snapshot.map(|(time, _)| time.clone()).or_else(|| Timestamp::of(release.date?)));
        Ok(Self { source: source.clone(), platform, release, indexes, listed, warnings })
    }
}

/// What the repositories list under the name and version of `deb`.
pub fn listings<'a>(repositories: &'a [Arc<Repository>], deb: &'a Deb) -> impl Iterator<Item = Deb> {
    let records = repositories.iter().flat_map(move |repository| {
        repository
            .indexes
            .iter()
            .flat_map(move |(_, index)| index.records(&deb.control.name, &repository.source.line.name, None))
    });
    let same = records.flatten().filter(|record| {
        (&record.control.version, &record.control.architecture) == (&deb.control.version, &deb.control.architecture)
    });
    same.map(|record| Deb { archive: record.archive, control: record.control })
}

/// Each component with the path of its Packages file, without an ending.
fn index_paths(source: &Source, release: &Release, platform: Platform) -> Result<Vec<(String, String)>, Diagnostic> {
    let is_listed = |stem: &str| PACKINGS.iter().any(|ending| release.files.contains_key(&format!("{stem}{ending}")));
    let invalid = |why: String| Diagnostic::error(Code::SourceInvalid, format!("{source} {why}"));
    if source.line.is_flat() {
        return if is_listed("Packages") {
            Ok(vec![(String::new(), "Packages".to_owned())])
        } else {
            Err(invalid("lists no Packages file with a SHA-256".to_owned()))
        };
    }
    let mut paths = Vec::new();
    for component in &source.line.components {
        let archs = [Some(platform.arch()), release.separate_all.then_some("all")].into_iter().flatten();
        let stems: Vec<String> =
            archs.map(|arch| format!("{component}/binary-{arch}/Packages")).filter(|stem| is_listed(stem)).collect();
        // apt passes over a missing component with a warning, and bases rely on that.
        if stems.is_empty() && !source.in_base {
            let offered =
                release.files.keys().filter_map(|path| path.split_once("/binary-")).map(|(component, _)| component);
            let offered: std::collections::BTreeSet<&str> = offered.collect();
            return Err(match offered.contains(&**component) {
                true => invalid(format!("has no packages for {}", platform.arch()))
                    .help("drop that platform, or this source"),
                false => invalid(format!("has no component `{component}`")).help(wording::suggest(component, offered)),
            });
        }
        paths.extend(stems.into_iter().map(|stem| (component.to_string(), stem)));
    }
    Ok(paths)
}

fn load_index(
    fetcher: &Fetcher,
    source: &Source,
    address: &Address,
    release: &Release,
    stem: &str,
) -> Result<Index, Diagnostic> {
    let listed: Vec<_> =
        PACKINGS.iter().filter_map(|ending| Some((*ending, release.files.get(&format!("{stem}{ending}"))?))).collect();
    let key = records::AptIndex { packages: listed.first().map(|(_, (sha256, _))| sha256) };
    let cached = || fetcher.cache.load(Area::Indexes, &key).and_then(Index::from_bytes);
    if let Some(index) = cached() {
        return Ok(index);
    }
    let _turn = fetcher.cache.lock(&key).map_err(|error| Diagnostic::from(&error))?;
    if let Some(index) = cached() {
        return Ok(index);
    }
    let label = format!("the index {stem} of {source}");
    let mut failure = Failure::NotFound;
    for (ending, (sha256, size)) in listed {
        if *size > limits::INDEX_BYTES {
            return Err(Diagnostic::exceeded(format!("{label} is larger than {} GiB", limits::INDEX_BYTES >> 30)));
        }
        // A by-hash path cannot be out of step with the Release file.
        let by_hash = release.by_hash.then(|| format!("{}by-hash/SHA256/{sha256}", stem.trim_end_matches("Packages")));
        for path in by_hash.into_iter().chain([format!("{stem}{ending}")]) {
            let url = address.join(&format!("{}{path}", source.line.folder()));
            let wanted = fetcher.wanted(&format!("{} {stem}", source.line.suite), sha256, Some(*size), &url);
            match fetcher.fetch(&wanted) {
                Ok(file) => return unpack(fetcher, &file, ending, &key, &label),
                Err(Failure::NotFound | Failure::Denied(..)) => {}
                Err(wrong @ (Failure::WrongBytes(_) | Failure::Incomplete)) => failure = wrong,
                Err(other) => return Err(other.outage_at(label, &wanted.request.url)),
            }
        }
    }
    Err(failure.outage_at(label, &fetcher.settings.mirrored(&address.join(&source.line.folder()))))
}

fn unpack(
    fetcher: &Fetcher,
    path: &std::path::Path,
    ending: &str,
    key: &records::AptIndex,
    label: &str,
) -> Result<Index, Diagnostic> {
    let read = || {
        let reader: Box<dyn Read> = crate::formats::archive::decompressed(std::io::BufReader::with_capacity(
            256 << 10,
            fs_err::File::open(path)?,
        ))?;
        index::compact(limits::capped(reader, limits::INDEX_BYTES))
    };
    let bytes = read().map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => Diagnostic::exceeded(format!("cannot unpack {label}: {error}")),
        _ => Diagnostic::error(Code::SourceInvalid, format!("cannot unpack {label}{ending}: {error}")),
    })?;
    fetcher.cache.store(Area::Indexes, key, &bytes).map_err(|error| Diagnostic::from(&error))?;
    drop(std::fs::remove_file(path));
    Index::from_bytes(bytes).ok_or_else(|| Diagnostic::error(Code::SourceInvalid, format!("{label} is not text")))
}

#[cfg(test)]
impl Repository {
    pub fn from_text(packages: &str) -> Self {
        let index = Index::from_bytes(index::compact(packages.as_bytes()).unwrap()).unwrap();
        let source = crate::ecosystems::apt::preset::bootstrap("test").unwrap().remove(0);
        Self {
            source,
            platform: Platform::Amd64,
            release: Release::parse(""),
            indexes: vec![("main".into(), Arc::new(index))],
            listed: None,
            warnings: Vec::new(),
        }
    }
}
