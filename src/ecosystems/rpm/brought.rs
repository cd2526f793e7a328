//! The sources that a package such as epel-release brings, in the form of .repo files and keys.

use std::io::BufReader;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::listing::Key;
use super::source::Sources;
use super::{Package, Repository, Request, System, compare, trust};
use crate::container::oci::ImageFiles;
use crate::fetch::Fetcher;
use crate::formats::rpm;
use crate::model::{Platform, limits};

/// The folders whose files declare a source.
const SETTINGS: [&str; 4] = ["etc/yum.repos.d/", "etc/dnf/vars/", "etc/yum/vars/", "etc/pki/"];
const FILE_KIND: u32 = 0o170000;
const PLAIN_FILE: u32 = 0o100000;

pub struct Reader<'a> {
    pub fetcher: &'a Fetcher,
    pub system: &'a System,
    pub repositories: &'a [Arc<Repository>],
    pub platform: Platform,
}

impl Package {
    pub fn brings_sources(&self) -> bool {
        self.files.iter().any(|path| path.starts_with("/etc/yum.repos.d/") && path.ends_with(".repo"))
    }
}

impl Reader<'_> {
    fn newest(&self, key: Key, is_wanted: impl Fn(&Package) -> bool) -> Option<&Package> {
        let all = self.repositories.iter().flat_map(|own| own.listing.packages(key)).map(|own| &**own);
        let wanted = all.filter(|own| is_wanted(own) && ["noarch", self.platform.machine()].contains(&&*own.arch));
        wanted.max_by(|a, b| compare(&a.version, &b.version))
    }

    /// The newest package for each of `requests` that would bring sources which the image lacks.
    pub fn asked_for(&self, requests: &[Request], installed: &[Arc<Package>]) -> Vec<&Package> {
        let is_new = |own: &Package| own.brings_sources() && installed.iter().all(|old| old.name != own.name);
        let newest = |request: &Request| self.newest(Key::BringsSources, |own| is_new(own) && request.takes(own));
        requests.iter().filter_map(newest).collect()
    }

    /// Adds a package's settings to `files`, once its signature holds.
    fn unpack(&self, package: &Package, sources: &Sources, files: &mut ImageFiles) -> Result<()> {
        let archive = package.archive.as_ref().with_context(|| format!("{package} has no file"))?;
        let repository = self.repositories.iter().find(|own| own.source.name == archive.from);
        let keyring = &repository.with_context(|| format!("{package} has no source"))?.keyring;
        let wanted = sources.download(self.fetcher, package, archive);
        let path =
            self.fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&wanted.label, &wanted.request.url))?;
        trust::check_file(self.fetcher, package, archive, &path, keyring)?;
        let mut budget = limits::METADATA_BYTES;
        let keep = |path: &str, mode: u32, bytes: &mut dyn std::io::Read| {
            if mode & FILE_KIND == PLAIN_FILE && SETTINGS.iter().any(|folder| path.starts_with(folder)) {
                let bytes = limits::read_all(bytes, budget)?;
                budget -= bytes.len() as u64;
                files.put(path, String::from_utf8_lossy(&bytes).into_owned());
            }
            Ok(())
        };
        rpm::visit(BufReader::new(fs_err::File::open(path)?), keep).with_context(|| format!("cannot read {package}"))
    }

    /// Adds what `package` brings to `sources`. The answer tells of those that had to be left out.
    pub fn add(&self, package: &Package, sources: &mut Sources) -> Result<System> {
        let mut files = ImageFiles::default();
        self.unpack(package, sources, &mut files)?;
        // A distribution may have its keys in a package of their own.
        for path in System::key_paths(&files) {
            let owner = files
                .bytes(&path)
                .is_none()
                .then(|| self.newest(Key::Capability(&path), |own| own.files.iter().any(|one| one == path)));
            let mut its_files = ImageFiles::default();
            owner.flatten().into_iter().try_for_each(|owner| self.unpack(owner, sources, &mut its_files))?;
            its_files.text(&path).into_iter().for_each(|key| files.put(path.trim_start_matches('/'), key));
        }
        let added = self.system.added_by(&files, self.platform);
        sources.add_brought(&added.sources, &added.keys);
        Ok(added)
    }
}
