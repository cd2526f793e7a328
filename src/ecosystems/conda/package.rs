//! One build of a conda package.

use std::collections::BTreeMap;

use rattler_conda_types::{
    MatchSpec, Matches, NoArchType, PackageRecord, ParseMatchSpecOptions, RepoDataRecord, RepodataRevision,
};
use serde::{Deserialize, Serialize};

use super::Channel;
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Artifact, Ecosystem, Number, Origin, PythonVersion, Sha256, checked_string, made_of};

checked_string!(
    /// A name, version, build or file name. It has no slash, and needs no more than quotes.
    Word,
    |text| match text.starts_with(['.', '-']) {
        true => Err(format!("`{text}` cannot be a part of a conda package's name")),
        false => made_of(text, "._-+!", "a part of a conda package's name"),
    }
);

/// The fields of a channel's record that solving and installing need, under the channel's names for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Word,
    pub version: Word,
    pub build: Word,
    #[serde(default)]
    pub build_number: u64,
    pub subdir: Word,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "NoArchType::is_none")]
    pub noarch: NoArchType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python_site_packages_path: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constrains: Vec<String>,
    /// What each of its extras needs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_depends: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub channel: Channel,
    pub file: Word,
    pub record: Record,
}

pub fn match_spec(text: &str) -> Result<MatchSpec, String> {
    MatchSpec::from_str(text, ParseMatchSpecOptions::lenient().with_repodata_revision(RepodataRevision::V3))
        .map_err(|error| error.to_string())
}

/// The name at the start of one of a record's `depends`.
pub fn name_in(dependency: &str) -> &str {
    let plain =
        dependency.split_once('[').filter(|(before, _)| !before.ends_with('/')).map_or(dependency, |(own, _)| own);
    let own = plain.rsplit_once("::").map_or(plain, |(_, rest)| rest).trim_start();
    own.find([' ', '=', '<', '>', '!', '~', '[', ';']).map_or(own, |end| &own[..end])
}

/// A record as the solver takes it.
pub fn listed(channel: &Channel, file: &str, record: PackageRecord) -> Result<RepoDataRecord, String> {
    let url = channel.url();
    Ok(RepoDataRecord {
        identifier: file.parse()?,
        url: format!("{url}/{}/{file}", record.subdir).parse().map_err(|error| format!("{error}"))?,
        channel: Some(format!("{url}/")),
        package_record: record,
    })
}

impl Package {
    pub(super) fn of_listed(channel: &Channel, listed: &RepoDataRecord) -> Result<Self, String> {
        let record = serde_json::to_value(&listed.package_record).and_then(serde_json::from_value);
        let file = listed.identifier.to_string();
        Ok(Self {
            channel: channel.clone(),
            record: record.map_err(|error| format!("{file}: {error}"))?,
            file: file.parse()?,
        })
    }

    pub(super) fn to_listed(&self) -> Result<RepoDataRecord, String> {
        let record = serde_json::to_value(&self.record).and_then(serde_json::from_value);
        listed(&self.channel, &self.file, record.map_err(|error| format!("{}: {error}", self.file))?)
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn number(&self) -> Option<Number> {
        Number::leading(&self.record.version)
    }

    pub fn needs(&self) -> impl Iterator<Item = &str> {
        self.record.depends.iter().map(|dependency| name_in(dependency)).filter(|name| !name.starts_with("__"))
    }

    pub fn meets(&self, spec: &MatchSpec) -> bool {
        self.to_listed().is_ok_and(|listed| spec.matches(&listed))
    }

    /// If it is Python itself.
    pub fn python_version(&self) -> Option<PythonVersion> {
        let is_free_threaded =
            self.record.build.rsplit('_').next().is_some_and(|tag| tag.starts_with("cp") && tag.ends_with('t'));
        let number = self.number()?.cut(2);
        (self.name() == "python").then_some(PythonVersion { number, is_free_threaded })
    }

    /// If it is Python itself, the folder of its packages below the prefix.
    pub fn site_packages(&self) -> Option<String> {
        let version = self.python_version()?;
        let stated = self.record.python_site_packages_path.as_ref();
        let stated = stated.and_then(|path| crate::formats::archive::inner_path(path.as_bytes()).ok());
        Some(stated.unwrap_or_else(|| format!("lib/python{version}/site-packages")))
    }

    pub fn url(&self) -> String {
        format!("{}/{}/{}", self.channel.url(), self.record.subdir, self.file)
    }

    pub fn download(&self, fetcher: &Fetcher) -> Wanted {
        let url = match fetcher.seems_present(&self.record.sha256) {
            true => super::index::known_file_address(fetcher, &self.channel, &self.record.subdir, &self.file),
            false => super::index::file_address(fetcher, &self.channel, &self.record.subdir, &self.file),
        };
        fetcher.wanted(&self.file, &self.record.sha256, self.record.size, &url)
    }

    pub fn artifact(&self, prefix: &str, origin: Origin) -> Artifact {
        let Record { name, version, build, subdir, sha256, .. } = &self.record;
        Artifact {
            prefix: Some(prefix.to_owned()),
            sha256: Some(sha256.clone()),
            qualifiers: [("build", &**build), ("channel", &self.channel), ("subdir", subdir)]
                .map(|(key, value)| (key, value.to_owned()))
                .into(),
            ..Artifact::new(Ecosystem::Conda, name, version, origin)
        }
    }
}

impl std::fmt::Display for Package {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.record.name, self.record.version)
    }
}
