//! What belongs to this user and machine, not to the project: mirrors, credentials, CAs and the cache's place.

mod condarc;
mod credentials;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::yaml;
use crate::formats::yaml::de::{self, Spanned};
use crate::model::{Address, Reference, redact};
pub use condarc::Condarc;
pub use credentials::{Credential, split as split_credential};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
struct File {
    mirrors: de::Ordered<Address, Spanned<String>>,
    registry_mirrors: BTreeMap<String, String>,
    credentials: Vec<Spanned<credentials::Declared>>,
    ca_files: Vec<PathBuf>,
    python_index: Option<String>,
    snapshots: Option<bool>,
    conda_channel_alias: Option<Spanned<String>>,
    timeout: Option<u32>,
    build_from_dockerfile: bool,
    cache_from: Option<de::Either<Reference, Vec<Reference>>>,
    cache_to: Option<Reference>,
    crate_downloads: Option<Address>,
}

pub struct Settings {
    pub cache_dir: PathBuf,
    pub offline: bool,
    /// How long a server may stay silent.
    pub timeout: Duration,
    pub ca_files: Vec<PathBuf>,
    pub python_index: Option<String>,
    /// The address below which conda channels are found by their names.
    pub conda_channel_alias: String,
    /// A `.condarc` that cannot be read fails only the commands that need a channel's index.
    pub condarc: Result<Condarc, Diagnostic>,
    pub registry_mirrors: BTreeMap<String, String>,
    /// Whether snapshot services may be asked for files that have left their mirror.
    pub snapshots: bool,
    /// Whether the engine builds every stage, and the host writes no layer.
    pub builds_from_dockerfile: bool,
    /// The repositories of a team's cache that are read, and the one that `build` writes.
    pub cache_from: Vec<Reference>,
    pub cache_to: Option<Reference>,
    /// The address below which crates are found, in place of the one that their index names.
    pub crate_downloads: Option<Address>,
    mirrors: Vec<(Address, Address)>,
    machine_mirrors: Vec<(Address, Address)>,
    credentials: RwLock<Vec<(String, Credential)>>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The one that every conda program starts with.
pub fn default_channel_alias() -> String {
    rattler_conda_types::ChannelConfig::default_with_root_dir("/".into()).channel_alias.to_string()
}

pub fn home() -> Option<PathBuf> {
    std::env::home_dir()
}

/// An XDG base folder, such as `XDG_CONFIG_HOME` with its default `.config`.
pub fn user_folder(name: &str, default: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from).or_else(|| Some(home()?.join(default)))
}

impl Settings {
    pub fn load(offline: bool) -> Result<Self> {
        let usual = || {
            user_folder("XDG_CONFIG_HOME", ".config")
                .map(|folder| folder.join("pinforge/settings.yaml"))
                .filter(|path| path.exists())
        };
        let file: File = match variable("PINFORGE_SETTINGS").map(PathBuf::from).or_else(usual) {
            Some(path) => {
                Self::read(&SourceFile::read(&path, &path.to_string_lossy())?).map_err(without_source_lines)?
            }
            None => File::default(),
        };
        let mut credentials = Vec::new();
        for declared in &file.credentials {
            credentials.extend(
                declared.resolve().map_err(|diagnostic| without_source_lines(diagnostic.at(&declared.at).into()))?,
            );
        }
        let mut mirrors = Vec::new();
        for (origin, mirror) in file.mirrors.0 {
            let (address, credential) = credentials::split(&mirror)
                .map_err(|why| without_source_lines(yaml::invalid(why, &mirror.at).into()))?;
            credentials.extend(credential.map(|credential| (address.to_string(), credential)));
            mirrors.push((origin, address));
        }

        let alias = file.conda_channel_alias.map(|alias| alias.value).or_else(|| variable("CONDA_CHANNEL_ALIAS"));
        let alias = alias.map(|alias| credentials::split(&alias)).transpose();
        let alias = alias.map_err(|why| {
            Diagnostic::error(Code::SpecInvalid, format!("the conda channel alias is not usable: {why}"))
        })?;
        credentials
            .extend(alias.iter().filter_map(|(address, credential)| Some((address.to_string(), credential.clone()?))));
        let (mut alias, mut condarc) = (alias.map(|(address, _)| address), Condarc::load());
        if let Ok(condarc) = &mut condarc {
            alias = alias.or(condarc.alias.take());
            mirrors.append(&mut condarc.tokens);
            credentials.append(&mut condarc.credentials);
        }
        credentials.extend(credentials::from_netrc_files());
        let cache_dir = variable("PINFORGE_CACHE_DIR")
            .map(PathBuf::from)
            .or_else(|| Some(user_folder("XDG_CACHE_HOME", ".cache")?.join("pinforge")));
        Ok(Self {
            cache_dir: std::path::absolute(cache_dir.context("there is no home folder; set PINFORGE_CACHE_DIR")?)?,
            offline,
            timeout: Duration::from_secs(file.timeout.unwrap_or(30).max(1).into()),
            ca_files: file.ca_files,
            python_index: file.python_index,
            conda_channel_alias: alias.map_or_else(default_channel_alias, |address| address.to_string()),
            condarc: condarc.map_err(without_source_line),
            registry_mirrors: file.registry_mirrors,
            snapshots: file.snapshots.unwrap_or(true),
            builds_from_dockerfile: file.build_from_dockerfile,
            cache_from: match file.cache_from {
                None => Vec::new(),
                Some(de::Either::Short(one)) => vec![one],
                Some(de::Either::Long(all)) => all,
            },
            cache_to: file.cache_to,
            crate_downloads: file.crate_downloads,
            mirrors,
            machine_mirrors: Vec::new(),
            credentials: RwLock::new(credentials),
        })
    }

    fn read(file: &std::sync::Arc<SourceFile>) -> Result<File, crate::diagnostic::Report> {
        de::read(&yaml::parse(file)?)
    }

    /// Where the host fetches `url` from: below the mirror of its longest matching origin, if there is one.
    pub fn mirrored(&self, url: &str) -> String {
        let place = url.split_once("://").map_or(url, |(_, rest)| rest);
        let best = |mirrors: &[(Address, Address)]| {
            let matches = mirrors.iter().filter_map(|(origin, mirror)| Some((below(place, origin.place())?, mirror)));
            matches
                .min_by_key(|(rest, _)| rest.len())
                .map(|(rest, mirror)| format!("{}{rest}", mirror.trim_end_matches('/')))
        };
        best(&self.mirrors).or_else(|| best(&self.machine_mirrors)).unwrap_or_else(|| url.to_owned())
    }

    /// Takes an address of this machine's own apt as the mirror of `origin`, unless it is no HTTP address.
    pub fn add_machine_mirror(&mut self, origin: Address, mirror: &str) {
        if let Ok((mirror, credential)) = credentials::split(mirror) {
            credential.into_iter().for_each(|credential| self.add_credential(&mirror, credential));
            self.machine_mirrors.push((origin, mirror));
        }
    }

    /// This machine's own apt mirror for `origin`, which an image that is built here should use too.
    pub fn machine_mirror(&self, origin: &Address) -> Option<&Address> {
        self.machine_mirrors.iter().find(|(theirs, _)| theirs == origin).map(|(_, mirror)| mirror)
    }

    /// The credential for exactly this scheme, host and port, with the longest path that `url` lies below.
    pub fn credential(&self, url: &str) -> Option<Credential> {
        let all = self.credentials.read().unwrap_or_else(PoisonError::into_inner);
        let matching = all.iter().filter(|(prefix, _)| below(url, prefix.trim_end_matches('/')).is_some());
        matching.rev().max_by_key(|(prefix, _)| prefix.len()).map(|(_, credential)| credential.clone())
    }

    /// For the addresses below `prefix`. A credential that is known for the same prefix stays.
    pub fn add_credential(&self, prefix: &str, credential: Credential) {
        self.credentials.write().unwrap_or_else(PoisonError::into_inner).push((prefix.to_owned(), credential));
    }
}

/// What follows `prefix` in `url`, if the prefix ends at a whole path segment.
fn below<'a>(url: &'a str, prefix: &str) -> Option<&'a str> {
    url.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A line of the settings may hold a password, so findings name the line and do not show it.
fn without_source_line(mut diagnostic: Diagnostic) -> Diagnostic {
    let place = diagnostic.at.take().map(|at| format!("{at}: ")).unwrap_or_default();
    diagnostic.message = redact(&format!("{place}{}", diagnostic.message));
    diagnostic.help = diagnostic.help.as_deref().map(redact);
    diagnostic
}

fn without_source_lines(mut report: crate::diagnostic::Report) -> crate::diagnostic::Report {
    report.iter_mut().for_each(|diagnostic| *diagnostic = without_source_line(diagnostic.clone()));
    report
}
