//! How system packages get into an image: their files, and the scripts that install them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Database, Installed, Locked, Requests, Sources};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::Install;
use crate::ecosystems::apt::{self, image_sources};
use crate::ecosystems::base::Record;
use crate::ecosystems::rpm;
use crate::fetch::settings::Settings;
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Platform, PythonVersion, Release, Sha256, Variables};
use crate::spec;

/// The packages of a layer that the host has put in place, so that the package manager only configures them.
pub type Unpacked = apt::unpack::Unpacked;

/// Locked packages that one script installs.
#[derive(Clone, Copy)]
pub enum Layer<'a> {
    Apt(&'a apt::Layer),
    Rpm(rpm::Layer<'a>),
}

/// The file of a locked package.
#[derive(Clone, Copy)]
pub enum File<'a> {
    Apt(&'a apt::Deb),
    Rpm(&'a rpm::Package, &'a rpm::Archive),
}

impl Locked {
    /// In the order in which they are installed. The first layer of a bootstrapped image is its base.
    pub fn layers(&self) -> Vec<Layer<'_>> {
        match self {
            Self::Unchanged => Vec::new(),
            Self::Rpm(locked) => locked.layers().map(Layer::Rpm).collect(),
            Self::Apt(locked) => locked.layers.iter().map(Layer::Apt).collect(),
        }
    }

    /// How many of the layers, from the first, the distribution's Python needs to make a venv. `image` has all of them.
    pub fn layers_for_python(&self, version: &PythonVersion, image: &Installed) -> usize {
        let version = &version.number;
        match self {
            Self::Unchanged | Self::Rpm(_) => 0,
            Self::Apt(locked) => {
                let names = [format!("python{version}"), format!("python{version}-venv"), "python3-venv".to_owned()];
                locked.layers_for(&names, &image.apt())
            }
        }
    }

    /// Checks the signature of each rpm package whose file `path_of` gives. Debian signs only its indexes.
    pub fn check_files<'p>(
        &self,
        fetcher: &Fetcher,
        path_of: impl Fn(&Sha256) -> Option<&'p std::path::Path>,
    ) -> Result<()> {
        let files: Vec<_> = self
            .rpm()
            .files()
            .filter_map(|(package, archive)| Some((package, archive, path_of(&archive.sha256)?)))
            .collect();
        if files.is_empty() {
            return Ok(());
        }
        let keyring = rpm::trust::keyring_of(self.rpm().keys.values())?;
        let check = |(package, archive, path): &(&rpm::Package, &rpm::Archive, &std::path::Path)| {
            rpm::trust::check_file(fetcher, package, archive, path, &keyring)
        };
        crate::host::parallel::map(&files, crate::host::parallel::cores(), check).into_iter().collect()
    }

    /// The hashes of those of `files` that their sources list today. Indexes that cannot be read list nothing.
    pub fn still_listed(
        &self,
        files: &[File],
        fetcher: &Fetcher,
        sources: &Sources,
        base: &Record,
        environment: &spec::Environment,
        platform: Platform,
    ) -> Vec<Sha256> {
        let Self::Apt(locked) = self else { return Vec::new() };
        let of = apt::Sources {
            list: sources.apt(),
            system: Database::apt(base.system.as_ref()),
            os: &base.os,
            platform,
            snapshot: environment.apt.snapshot.as_ref(),
            base_at: &environment.base.at,
        };
        let repositories = apt::Loader::new(fetcher).load(&of, &mut locked.keys.clone(), &mut Report::default());
        let is_listed = |file: &&File| {
            let File::Apt(deb) = file else { return false };
            let mut listings = repositories.iter().flat_map(|all| apt::repository::listings(all, deb));
            listings.any(|listed| listed.archive.path == deb.archive.path)
        };
        files.iter().filter(is_listed).map(|file| file.sha256().clone()).collect()
    }
}

impl<'a> Layer<'a> {
    pub fn files(self) -> impl Iterator<Item = File<'a>> {
        let all: Vec<File> = match self {
            Self::Apt(layer) => layer.install.iter().map(|deb| File::Apt(deb)).collect(),
            Self::Rpm(layer) => layer.files().map(|(package, archive)| File::Rpm(package, archive)).collect(),
        };
        all.into_iter()
    }

    /// The script for a Dockerfile that makes a base of these packages alone, if that can be done.
    pub fn bootstrap(self, sources: &Sources, platform: Platform) -> Option<Install> {
        let Self::Apt(layer) = self else { return None };
        Some(apt::install::bootstrap(layer, sources.apt(), platform))
    }

    /// The script that installs these packages on `base`. The rendered files call the layer by `number`. `None` if the
    /// base has another package manager.
    pub fn script(self, number: usize, sources: &Sources, base: &Record, unpacked: &Unpacked) -> Option<Install> {
        let has_certificates = base.system.as_ref().is_some_and(|database| database.has("ca-certificates"));
        match (self, sources, &base.system) {
            (Self::Apt(layer), ..) => {
                Some(apt::install::layer(number, layer, sources.apt(), has_certificates, unpacked))
            }
            (Self::Rpm(layer), Sources::Rpm(sources), Some(Database::Rpm(system))) => {
                Some(rpm::install::layer(number, layer, sources, system))
            }
            (Self::Rpm(_), ..) => None,
        }
    }
}

impl<'a> File<'a> {
    pub fn sha256(self) -> &'a Sha256 {
        match self {
            Self::Apt(deb) => &deb.archive.sha256,
            Self::Rpm(_, archive) => &archive.sha256,
        }
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Apt(deb) => deb.archive.size,
            Self::Rpm(_, archive) => archive.size,
        }
    }

    pub fn download(self, fetcher: &Fetcher, sources: &Sources) -> Result<Wanted, Diagnostic> {
        match (self, sources) {
            (Self::Rpm(package, archive), Sources::Rpm(sources)) => Ok(sources.download(fetcher, package, archive)),
            (Self::Rpm(package, _), _) => {
                Err(Diagnostic::error(Code::LockInvalid, format!("{package} is locked for a base without rpm")))
            }
            (Self::Apt(deb), _) => apt::download(fetcher, sources.apt(), &deb.archive),
        }
    }
}

impl Sources {
    /// The script that writes the declared sources into the image, with the keys that `lineage` has locked.
    pub fn script<'a>(&self, lineage: impl Iterator<Item = &'a Locked>) -> Option<Install> {
        match self {
            Self::None => None,
            Self::Rpm(sources) => rpm::install::sources(sources, lineage.map(Locked::rpm)),
            Self::Apt(sources) => {
                let keys: BTreeMap<_, _> = lineage.flat_map(|locked| locked.apt().keys.clone()).collect();
                image_sources::install(&image_sources::locked(sources, &keys), true)
            }
        }
    }

    /// The build arguments that point [`Self::script`] at the mirrors of this machine's own package manager.
    pub fn mirrors(&self, settings: &Settings) -> Variables {
        match self {
            Self::None | Self::Rpm(_) => Variables::new(),
            Self::Apt(sources) => {
                let variables = image_sources::variables(sources);
                let mirror = |source: &apt::Source| {
                    let argument = image_sources::argument(variables.get(&*source.line.name)?);
                    Some((argument, settings.machine_mirror(&source.line.url)?.to_string()))
                };
                sources.iter().filter_map(mirror).collect()
            }
        }
    }
}

impl Requests {
    /// The scripts of a Dockerfile that has no lock, with the names of their stages. `release` is that of a bootstrap.
    pub fn unlocked_scripts(
        &self,
        environment: &spec::Environment,
        release: Option<Release>,
        platform: Platform,
    ) -> Result<Vec<(String, Install)>> {
        if self.rpm().at.is_some() {
            let sources =
                rpm::install::sources(&rpm::source::Sources::without_base(self.rpm(), platform)?, std::iter::empty());
            let scripts = [("sources", sources), ("packages", rpm::install::list(self.rpm(), platform))];
            return Ok(scripts.into_iter().filter_map(|(name, script)| Some((name.to_owned(), script?))).collect());
        }
        let sources = image_sources::unlocked(&self.apt().sources, release, platform)?;
        let sources = image_sources::install(&sources, false).map(|script| ("sources".to_owned(), script));
        let lists = (1..)
            .zip(self.apt().lists(platform))
            .map(|(number, list)| (format!("packages-{number}"), apt::install::list(number, list, &environment.apt)));
        Ok(sources.into_iter().chain(lists).collect())
    }
}
