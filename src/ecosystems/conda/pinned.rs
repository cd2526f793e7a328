//! The very files that a project's own lock names. They are taken as they are.

use std::io::{Read, Seek};
use std::sync::Arc;

use anyhow::Result;
use md5::Digest;
use rattler_conda_types::{Matches, PackageRecord};

use super::index::{self, Index};
use super::package::{self, Word, match_spec, name_in};
use super::{Channel, Machine, Package, Request};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::fetch::Fetcher;
use crate::formats::archive::conda::{Part, visit};
use crate::model::{Platform, limits};

#[derive(Debug)]
pub struct PinnedFile {
    pub channel: Channel,
    subdir: Word,
    file: Word,
    /// A SHA-256 or an MD5 in hex, where the lock has one.
    hash: Option<String>,
}

const MD5_DIGITS: usize = 32;

impl Request {
    /// The request for the file at `url`. `platform` is that of the list which names the file.
    pub(super) fn of_address(
        url: &str,
        hash: Option<&str>,
        platform: Option<Platform>,
        at: &Position,
    ) -> Result<Self, Diagnostic> {
        // Pointing at the line could print a token.
        let invalid = |why: &str| Diagnostic::error(Code::ManifestInvalid, format!("the conda package at {at}: {why}"));
        let url = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
        let [file, subdir, channel] = url.rsplitn(3, '/').collect::<Vec<_>>()[..] else {
            return Err(invalid("it is no address of a package in a channel"));
        };
        let stem = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"));
        let [build, version, name] = stem.unwrap_or("").rsplitn(3, '-').collect::<Vec<_>>()[..] else {
            return Err(invalid("it names no .conda or .tar.bz2 file").help("pinforge installs only built packages"));
        };
        let hash = hash.map(|hash| hash.trim_start_matches("sha256:").trim_start_matches("md5:").to_lowercase());
        if hash.as_ref().is_some_and(|hash| ![MD5_DIGITS, 64].contains(&hash.len()) || hex::decode(hash).is_err()) {
            return Err(invalid("its hash is no SHA-256 and no MD5"));
        }
        let parsed = || {
            Ok::<_, String>(PinnedFile {
                channel: Channel::at_address(channel)?,
                subdir: subdir.parse()?,
                file: file.parse()?,
                hash,
            })
        };
        let file = Some(Arc::new(parsed().map_err(|why| invalid(&why))?));
        Ok(Self { is_implied: true, platform, file, ..Self::parse(&format!("{name}=={version}={build}"), at)? })
    }

    /// Whether the file that `pinned` names meets this request's version and build.
    pub(super) fn is_met_by(&self, pinned: &Self) -> bool {
        let parts = pinned.text.split_once("==").and_then(|(_, rest)| rest.split_once('='));
        let version = parts.and_then(|(version, _)| version.parse::<rattler_conda_types::Version>().ok());
        self.name == pinned.name
            && self.spec.version.as_ref().zip(version).is_none_or(|(range, version)| range.matches(&version))
            && self.spec.build.as_ref().zip(parts).is_none_or(|(pattern, (_, build))| pattern.matches(build))
    }
}

impl PinnedFile {
    pub(super) fn subdir(&self) -> &str {
        &self.subdir
    }

    pub(super) fn is(&self, package: &Package) -> bool {
        let has_its_hash = |hash: &String| hash.len() == MD5_DIGITS || **hash == *package.record.sha256;
        (&self.channel, &self.file) == (&package.channel, &package.file) && self.hash.iter().all(has_its_hash)
    }

    /// From its channel's index, or from the file itself once the channel has withdrawn it.
    fn package(&self, fetcher: &Fetcher, name: &str, indexes: &[Arc<Index>]) -> Result<Package> {
        let mut listed = None;
        for index in indexes.iter().filter(|index| index.channel == self.channel) {
            let is_it = |own: &rattler_conda_types::RepoDataRecord| {
                own.identifier.to_string() == *self.file && own.package_record.subdir == *self.subdir
            };
            listed = listed.or(index.records(name)?.into_iter().find(is_it));
        }
        let is_checkable =
            |record: &PackageRecord| record.md5.is_some() || self.hash.iter().all(|own| own.len() != MD5_DIGITS);
        let record = match listed.map(|listed| listed.package_record).filter(is_checkable) {
            Some(record) => record,
            None => self.read(fetcher)?,
        };
        let hashes = [record.sha256.map(hex::encode), record.md5.map(hex::encode)];
        if self.hash.is_some() && !hashes.contains(&self.hash) {
            let message = format!("`{}` has other bytes for {} than this line's hash", self.channel, self.file);
            let help = "it was published again, or the line was altered; if the channel is to be trusted, lock again with the project's own tool";
            return Err(Diagnostic::error(Code::LockedFileChanged, message).help(help).into());
        }
        let listed = package::listed(&self.channel, &self.file, record).map_err(anyhow::Error::msg)?;
        Package::of_listed(&self.channel, &listed).map_err(anyhow::Error::msg)
    }

    fn read(&self, fetcher: &Fetcher) -> Result<PackageRecord> {
        let url = index::file_address(fetcher, &self.channel, &self.subdir, &self.file);
        let (sha256, size) = fetcher.fetch_unhashed(&self.file, &url).map_err(|failure| match failure {
            crate::fetch::Failure::NotFound => {
                Diagnostic::error(Code::LockedFileGone, format!("`{}` no longer has {}", self.channel, self.file))
                    .help("lock again with the project's own tool")
            }
            failure => failure.outage_at(&*self.file, &fetcher.settings.mirrored(&url)),
        })?;
        let mut file =
            std::io::BufReader::new(fs_err::File::open(fetcher.cache.path(crate::cache::Area::Files, &sha256))?);
        let (mut md5, mut chunk) = (md5::Md5::new(), vec![0; 1 << 20]);
        while let length @ 1.. = file.read(&mut chunk)? {
            md5.update(&chunk[..length]);
        }
        file.rewind()?;
        let mut fields = serde_json::Map::new();
        visit(file, Part::Info, |path, entry| {
            if path == "info/index.json" {
                fields = serde_json::from_slice(&limits::read_all(entry, limits::TEXT_BYTES)?)?;
            }
            Ok(())
        })?;
        let own =
            [("sha256", sha256.to_string()), ("md5", hex::encode(md5.finalize())), ("subdir", self.subdir.to_string())];
        fields.extend(own.map(|(key, value)| (key.to_owned(), value.into())));
        fields.insert("size".to_owned(), size.into());
        Ok(serde_json::from_value(fields.into())?)
    }
}

/// The package of each request that names a file. `known` are those of the old lock.
///
/// A channel may change what a package needs after a project has locked it. Such needs are dropped, so that the set
/// stays whole. Only the need for a newer glibc is an error, since no program of that package would start.
pub fn packages(
    fetcher: &Fetcher,
    wanted: &[Request],
    machine: &Machine,
    indexes: &[Arc<Index>],
    known: &[Package],
) -> Result<Vec<Package>> {
    let pinned: Vec<(&Request, &PinnedFile)> =
        wanted.iter().filter_map(|request| Some((request, request.file.as_deref()?))).collect();
    let of_request = |(request, file): &(&Request, &PinnedFile)| match known.iter().find(|package| file.is(package)) {
        Some(package) => Ok(package.clone()),
        None => file.package(fetcher, &request.name, indexes).map_err(|error| Diagnostic::from(&error).at(&request.at)),
    };
    let mut all = crate::host::parallel::map(&pinned, 8, of_request).into_iter().collect::<Result<Vec<_>, _>>()?;
    let records: Vec<_> = all.iter().map(Package::to_listed).collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
    let of_machine = machine.virtual_packages()?;
    let is_met = |text: &str, if_absent: bool| {
        let (name, Ok(spec)) = (name_in(text).to_lowercase(), match_spec(text)) else { return false };
        let record = records.iter().find(|record| record.package_record.name.as_normalized() == name);
        let own = of_machine.iter().find(|own| own.name.as_normalized() == name);
        record.map(|record| spec.matches(record)).or(own.map(|own| spec.matches(own))).unwrap_or(if_absent)
    };
    for (package, (request, _)) in all.iter_mut().zip(&pinned) {
        let is_new_glibc = |text: &&String| name_in(text) == "__glibc" && !is_met(text, false);
        if let Some(need) = package.record.depends.iter().find(is_new_glibc) {
            let message = format!("{package} needs {need}, and the image has glibc 2.{}", machine.glibc);
            return Err(Diagnostic::error(Code::BaseUnsupported, message)
                .help("choose a newer base")
                .at(&request.at)
                .into());
        }
        package.record.depends.retain(|text| is_met(text, false));
        package.record.constrains.retain(|text| is_met(text, true));
    }
    Ok(all)
}
