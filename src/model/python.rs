//! Python interpreters and what is installed for them.

use serde::{Deserialize, Serialize};

use super::{Number, as_string};

super::checked_string!(
    /// A package's name, or `NAME/*` for all that the package needs.
    Exclusion,
    |text| text.strip_suffix("/*").unwrap_or(text).parse::<super::Name>().map(drop)
);

/// A major and minor, as `3.12`, or `3.13t` for a build without the GIL.
#[derive(Clone, Debug, PartialEq)]
pub struct PythonVersion {
    pub number: Number,
    pub is_free_threaded: bool,
}

impl std::str::FromStr for PythonVersion {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix('t');
        Ok(Self { number: number.unwrap_or(text).parse()?, is_free_threaded: number.is_some() })
    }
}

impl std::fmt::Display for PythonVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.number, if self.is_free_threaded { "t" } else { "" })
    }
}

impl From<Number> for PythonVersion {
    fn from(number: Number) -> Self {
        Self { number, is_free_threaded: false }
    }
}

impl std::ops::Deref for PythonVersion {
    type Target = Number;

    fn deref(&self) -> &Number {
        &self.number
    }
}

as_string!(PythonVersion);

/// Where an interpreter comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Provider {
    Apt,
    Base,
    Conda,
}

impl std::fmt::Display for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// An interpreter in an image, and the folder that its packages go to.
#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    /// Above its programs' `bin`.
    pub folder: String,
    pub version: PythonVersion,
    pub program: String,
    pub site_packages: String,
}

impl Installation {
    /// A Python of Debian or Ubuntu, as pip installs for it.
    pub fn of_debian(version: &PythonVersion) -> Self {
        Self {
            folder: "/usr/local".to_owned(),
            version: version.clone(),
            program: format!("/usr/bin/python{version}"),
            site_packages: format!("/usr/local/lib/python{version}/dist-packages"),
        }
    }

    /// A venv, or a conda prefix.
    pub fn in_folder(folder: &str, version: &PythonVersion) -> Self {
        Self {
            folder: folder.to_owned(),
            version: version.clone(),
            program: format!("{folder}/bin/python3"),
            site_packages: format!("{folder}/lib/python{version}/site-packages"),
        }
    }
}

/// The name and version of an installed package, from a name such as `typing_extensions-4.12.2.dist-info`.
pub fn distribution_of(name: &str) -> Option<(&str, &str)> {
    let mut parts = name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info"))?.split('-');
    Some((parts.next()?, parts.next()?))
}

/// The C library of an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Libc {
    /// The minor of glibc 2.
    Glibc {
        glibc: u32,
    },
    Musl {},
}

impl Libc {
    pub fn glibc(self) -> Option<u32> {
        if let Self::Glibc { glibc } = self { Some(glibc) } else { None }
    }
}
