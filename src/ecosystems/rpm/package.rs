//! A package: one that a source offers, that a lock holds, or that an image has.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::listing::Identity;
use super::relation::{Capability, Relation, Relations};
use crate::model::{Address, Artifact, Ecosystem, Origin, Sha256};

/// The architectures for 32 bits.
pub const MULTILIB: [&str; 4] = ["i386", "i486", "i586", "i686"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Package {
    pub name: String,
    /// `[EPOCH:]VERSION-RELEASE`, with no epoch for 0.
    pub version: String,
    pub arch: String,
    /// The file of the source package that it was built from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub built_from: String,
    /// `None` for a package of the base.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub provides: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub requires: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub conflicts: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub obsoletes: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub recommends: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub suggests: Relations,
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub supplements: Relations,
    /// Those of its paths that other packages are likely to require.
    #[serde(skip_serializing_if = "Relations::is_empty")]
    pub files: Relations,
}

/// A package's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    /// The name of its source.
    pub from: String,
    /// The address of that source, or of the mirror that has listed it.
    pub url: Address,
    pub path: String,
    pub size: u64,
    pub sha256: Sha256,
}

/// Whether a script and a file's name can hold it as it is.
pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-:~^".contains(&byte))
}

/// A version as [`Package::version`] has it.
pub fn version(epoch: &str, version: &str, release: &str) -> String {
    let epoch = if ["", "0"].contains(&epoch) { String::new() } else { format!("{epoch}:") };
    format!("{epoch}{version}{}{release}", if release.is_empty() { "" } else { "-" })
}

/// Whether a source's main index lists a path, so that its list of all files need not be read for it.
pub fn is_in_primary(path: &str) -> bool {
    path.starts_with("/etc/") || path.contains("bin/") || path == "/usr/lib/sendmail"
}

impl Package {
    pub fn is_valid(&self) -> bool {
        let is_path = |path: &str| path.split('/').all(|part| is_word(&part.replace('%', "")) && part != "..");
        [&self.name, &self.version, &self.arch].into_iter().all(|own| is_word(own))
            && self.archive.as_ref().is_none_or(|own| is_word(&own.from) && is_path(&own.path))
    }

    /// It is for 32 bits, and may stand beside the same package for 64.
    pub fn is_multilib(&self) -> bool {
        MULTILIB.contains(&&*self.arch)
    }

    /// An image has one package for each.
    pub fn key(&self) -> String {
        if self.is_multilib() { format!("{}.{}", self.name, self.arch) } else { self.name.clone() }
    }

    pub fn name_in_key(key: &str) -> &str {
        key.rsplit_once('.').filter(|(_, arch)| MULTILIB.contains(arch)).map_or(key, |(name, _)| name)
    }

    pub fn nevra(&self) -> String {
        Identity::of(self).nevra()
    }

    /// The entry that asks for this very package.
    pub fn pinned(&self) -> String {
        if self.is_multilib() { self.to_string() } else { format!("{}-{}", self.name, self.version) }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.version, &self.arch) == (&other.name, &other.version, &other.arch)
    }

    pub fn itself(&self) -> Capability<'_> {
        Capability { name: &self.name, bound: Some(("=", &self.version)) }
    }

    /// Its own name, and those that it provides.
    pub fn provided_names(&self) -> impl Iterator<Item = &str> {
        self.provides.iter().map(|text| Capability::of(text).name).chain([&*self.name])
    }

    pub fn meets(&self, wanted: &Capability) -> bool {
        self.itself().overlaps(wanted)
            || self.provides.meet(wanted)
            || (wanted.name.starts_with('/') && self.files.meet(wanted))
    }

    /// Obsoletes go by a package's name, and not by what it provides.
    pub fn replaces(&self, other: &Self) -> bool {
        self.name != other.name && self.obsoletes.meet(&other.itself())
    }

    /// The paths among its requirements.
    pub fn required_paths(&self) -> impl Iterator<Item = &str> {
        let with_path = self.requires.iter().chain(self.recommends.iter()).filter(|text| text.contains('/'));
        with_path
            .flat_map(|text| Relation::of(text).capabilities())
            .map(|own| own.name)
            .filter(|name| name.starts_with('/'))
    }

    pub fn sha256(&self) -> Option<&Sha256> {
        self.archive.as_ref().map(|archive| &archive.sha256)
    }

    pub fn artifact(&self, origin: Origin) -> Artifact {
        Artifact {
            architecture: Some(self.arch.clone()),
            sha256: self.sha256().cloned(),
            ..Artifact::new(Ecosystem::Rpm, &self.name, &self.version, origin)
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}.{}", self.name, self.version, self.arch)
    }
}
