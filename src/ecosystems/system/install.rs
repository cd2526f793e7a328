//! How system packages get into an image: their files, and the scripts that install them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Database, Installed, Locked, Requests, Sources};
use crate::diagnostic::{Diagnostic, Report};
use crate::ecosystems::Install;
use crate::ecosystems::apt::{self, image_sources};
use crate::ecosystems::base::Record;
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
}

/// The file of a locked package.
#[derive(Clone, Copy)]
pub enum File<'a> {
    Apt(&'a apt::Deb),
}

impl Locked {
    /// In the order in which they are installed. The first layer of a bootstrapped image is its base.
    pub fn layers(&self) -> Vec<Layer<'_>> {
        match self {
            Self::Unchanged => Vec::new(),
            Self::Apt(locked) => locked.layers.iter().map(Layer::Apt).collect(),
        }
    }

    /// How many of the layers, from the first, the distribution's Python needs to make a venv. `image` has all of them.
    pub fn layers_for_python(&self, version: &PythonVersion, image: &Installed) -> usize {
        let version = &version.number;
        match self {
            Self::Unchanged => 0,
            Self::Apt(locked) => {
                let names = [format!("python{version}"), format!("python{version}-venv"), "python3-venv".to_owned()];
                locked.layers_for(&names, &image.apt())
            }
        }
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
        let is_listed = |File::Apt(deb): &&File| {
            let mut listings = repositories.iter().flat_map(|all| apt::repository::listings(all, deb));
            listings.any(|listed| listed.archive.path == deb.archive.path)
        };
        files.iter().filter(is_listed).map(|file| file.sha256().clone()).collect()
    }
}

impl<'a> Layer<'a> {
    pub fn files(self) -> impl Iterator<Item = File<'a>> {
        match self {
            Self::Apt(layer) => layer.install.iter().map(|deb| File::Apt(deb)),
        }
    }

    /// The script for a Dockerfile that makes a base of these packages alone.
    pub fn bootstrap(self, sources: &Sources, platform: Platform) -> Install {
        match self {
            Self::Apt(layer) => apt::install::bootstrap(layer, sources.apt(), platform),
        }
    }

    /// The script that installs these packages on `base`. The rendered files call the layer by `number`.
    pub fn script(self, number: usize, sources: &Sources, base: &Record, unpacked: &Unpacked) -> Install {
        let has_certificates = base.system.as_ref().is_some_and(|database| database.has("ca-certificates"));
        match self {
            Self::Apt(layer) => apt::install::layer(number, layer, sources.apt(), has_certificates, unpacked),
        }
    }
}

impl<'a> File<'a> {
    pub fn sha256(self) -> &'a Sha256 {
        match self {
            Self::Apt(deb) => &deb.archive.sha256,
        }
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Apt(deb) => deb.archive.size,
        }
    }

    pub fn download(self, fetcher: &Fetcher, sources: &Sources) -> Result<Wanted, Diagnostic> {
        match self {
            Self::Apt(deb) => apt::download(fetcher, sources.apt(), &deb.archive),
        }
    }
}

impl Sources {
    /// The script that writes the declared sources into the image, with the keys that `lineage` has locked.
    pub fn script<'a>(&self, lineage: impl Iterator<Item = &'a Locked>) -> Option<Install> {
        match self {
            Self::None => None,
            Self::Apt(sources) => {
                let keys: BTreeMap<_, _> = lineage.flat_map(|locked| locked.apt().keys.clone()).collect();
                image_sources::install(&image_sources::locked(sources, &keys), true)
            }
        }
    }

    /// The build arguments that point [`Self::script`] at the mirrors of this machine's own package manager.
    pub fn mirrors(&self, settings: &Settings) -> Variables {
        match self {
            Self::None => Variables::new(),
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
        let sources = image_sources::unlocked(&self.apt().sources, release, platform)?;
        let sources = image_sources::install(&sources, false).map(|script| ("sources".to_owned(), script));
        let lists = (1..)
            .zip(self.apt().lists(platform))
            .map(|(number, list)| (format!("packages-{number}"), apt::install::list(number, list, &environment.apt)));
        Ok(sources.into_iter().chain(lists).collect())
    }
}
