//! Distributions and their releases.

use serde::{Deserialize, Serialize};

use super::{Reference, as_string};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Os {
    pub id: String,
    pub version: String,
    pub codename: String,
}

impl Os {
    /// Of an image without an os-release file.
    pub const UNKNOWN: Self = Self { id: String::new(), version: String::new(), codename: String::new() };

    pub fn parse(os_release: &str) -> Self {
        let field = |name: &str| {
            let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            value.into_iter().flat_map(str::chars).filter(|c| c.is_ascii_alphanumeric() || ".-_".contains(*c)).collect()
        };
        Self { id: field("ID"), version: field("VERSION_ID"), codename: field("VERSION_CODENAME") }
    }
}

impl std::fmt::Display for Os {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {} ({})", self.id, self.version, self.codename)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    Bookworm,
    Trixie,
}

impl Release {
    pub fn os(self) -> Os {
        let (version, codename) = match self {
            Self::Bookworm => ("12", "bookworm"),
            Self::Trixie => ("13", "trixie"),
        };
        Os { id: "debian".to_owned(), version: version.to_owned(), codename: codename.to_owned() }
    }

    /// The major and minor of its `python3`.
    pub fn python(self) -> &'static str {
        match self {
            Self::Bookworm => "3.11",
            Self::Trixie => "3.13",
        }
    }

    pub fn glibc(self) -> &'static str {
        match self {
            Self::Bookworm => "2.36",
            Self::Trixie => "2.41",
        }
    }

    /// The official image that stands in for the bootstrap where there is no lock.
    pub fn image(self) -> Reference {
        Reference::debian_slim(&self.os().codename)
    }
}

impl std::str::FromStr for Release {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "debian/bookworm" | "debian/12" => Ok(Self::Bookworm),
            "debian/trixie" | "debian/13" => Ok(Self::Trixie),
            _ => Err(format!(
                "`{text}` cannot be bootstrapped: choose debian/bookworm or debian/trixie, or name an image"
            )),
        }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "debian/{}", self.os().codename)
    }
}

as_string!(Release);
