//! What an entry of a list asks of a package's version.

use std::fmt;

use super::{Package, Version};
use crate::model::wording::join;
use crate::model::{Operator, made_of};

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    Any,
    Exact(Version),
    Glob(String),
    Range(Vec<(Operator, Version)>),
    /// `name/suite`: the version that this suite has.
    Suite(String),
    /// `name-`: not installed.
    Absent,
}

impl Constraint {
    pub fn allows(&self, package: &Package) -> bool {
        match self {
            Self::Suite(suite) => package.suites.iter().any(|theirs| **theirs == **suite),
            _ => self.allows_version(package.version()),
        }
    }

    pub fn allows_version(&self, version: &Version) -> bool {
        match self {
            Self::Any | Self::Suite(_) => true,
            Self::Exact(exact) => exact == version,
            Self::Glob(pattern) => wildmatch::WildMatch::new(pattern).matches(version.as_str()),
            Self::Range(bounds) => bounds.iter().all(|(operator, bound)| operator.holds(version.cmp(bound))),
            Self::Absent => false,
        }
    }

    pub fn is_pin(&self) -> bool {
        !matches!(self, Self::Any | Self::Absent)
    }
}

impl std::str::FromStr for Constraint {
    type Err = String;

    /// Reads what follows the name, with no spaces in it.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(suite) = text.strip_prefix('/') {
            return made_of(suite, ".-+", "a suite").map(|()| Self::Suite(suite.to_owned()));
        }
        match Operator::split(text) {
            ("", "") => Ok(Self::Any),
            (_, "") => Err("the version is missing".to_owned()),
            ("==", version) => Err(format!("apt pins take one sign, as in `={version}`")),
            ("=", glob) if glob.contains(['*', '?']) => {
                made_of(glob, ".+~-:*?", "a version glob").map(|()| Self::Glob(glob.to_owned()))
            }
            ("=", version) => version.parse().map(Self::Exact),
            _ => {
                let bound = |part| {
                    let (signs, version) = Operator::split(part);
                    Ok((
                        Operator::in_range(signs).ok_or(format!("`{part}` needs one of <, <=, !=, >= and >"))?,
                        version.parse()?,
                    ))
                };
                text.split(',').map(bound).collect::<Result<_, String>>().map(Self::Range)
            }
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => Ok(()),
            Self::Exact(version) => write!(f, "={version}"),
            Self::Glob(pattern) => write!(f, "={pattern}"),
            Self::Range(bounds) => {
                join(bounds.iter().map(|(operator, version)| format!("{}{version}", operator.signs())), ",").fmt(f)
            }
            Self::Suite(suite) => write!(f, "/{suite}"),
            Self::Absent => write!(f, "-"),
        }
    }
}
