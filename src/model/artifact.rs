//! One thing that an image holds, whichever ecosystem it comes from.

use std::fmt;

use serde::Serialize;

use super::{Platform, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Apt,
    Rpm,
    Conda,
    Python,
    Tool,
    /// What a step fetches. It is there for that step alone, and what the step makes of it stays.
    Fetch,
}

impl Ecosystem {
    pub const ALL: [Self; 6] = [Self::Apt, Self::Rpm, Self::Conda, Self::Python, Self::Tool, Self::Fetch];

    /// Whether its packages are those of a distribution.
    pub fn is_system(self) -> bool {
        matches!(self, Self::Apt | Self::Rpm)
    }
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What put an artifact into the image.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Base,
    /// An environment that the image starts from, by its id.
    Parent(String),
    /// The image's own entry of the lock.
    Lock,
    /// It was read from a finished image, which does not tell.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// Empty for a tool that states none.
    pub version: String,
    /// Of a system package, as its package manager names it.
    pub architecture: Option<String>,
    /// The venv of a Python package, or the prefix of a conda package.
    pub prefix: Option<String>,
    /// Of its file. What came with the base has none.
    pub sha256: Option<Sha256>,
    /// What else tells it from others of its name and version, under the keys of a package URL.
    pub qualifiers: std::collections::BTreeMap<&'static str, String>,
    pub origin: Origin,
}

impl Artifact {
    pub fn new(ecosystem: Ecosystem, name: &str, version: &str, origin: Origin) -> Self {
        let (name, version) = (name.to_owned(), version.to_owned());
        Self { ecosystem, name, version, architecture: None, prefix: None, sha256: None, qualifiers: [].into(), origin }
    }

    pub fn is_native(&self, platform: Platform) -> bool {
        self.architecture
            .as_deref()
            .is_none_or(|arch| ["all", "noarch", platform.arch(), platform.machine()].contains(&arch))
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
