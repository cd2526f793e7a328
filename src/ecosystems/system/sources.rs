//! The repositories that an image's system packages come from.

use super::{Database, Requests};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Record;
use crate::ecosystems::{apt, rpm};
use crate::model::Platform;

#[derive(Clone)]
pub enum Sources {
    /// The base has no package manager.
    None,
    Apt(Vec<apt::Source>),
    Rpm(Box<rpm::source::Sources>),
}

impl Sources {
    pub fn of_base(base: &Record) -> Result<Self, Diagnostic> {
        Ok(match &base.system {
            None => Self::None,
            Some(Database::Rpm(system)) => Self::Rpm(Box::new(rpm::source::Sources::of_base(system, &base.os))),
            Some(Database::Apt(_)) if base.image.is_none() => Self::Apt(
                apt::preset::bootstrap(&base.os.codename).map_err(|why| Diagnostic::error(Code::SourceInvalid, why))?,
            ),
            Some(Database::Apt(_)) if !base.can_install() => Self::Apt(Vec::new()),
            Some(Database::Apt(system)) => Self::Apt(system.sources()),
        })
    }

    /// The same sources, as an environment finds them in the image that it starts from.
    pub fn inherited(self) -> Self {
        match self {
            Self::None => Self::None,
            Self::Rpm(all) => Self::Rpm(all),
            Self::Apt(all) => {
                Self::Apt(all.into_iter().map(|source| apt::Source { in_base: true, ..source }).collect())
            }
        }
    }

    /// These sources, and then those that `requests` declare.
    pub fn with_declared(self, requests: &Requests, base: &Record, platform: Platform) -> Result<Self, Diagnostic> {
        Ok(match self {
            Self::None => Self::None,
            _ if let Some(given) = &requests.given => given.clone(),
            Self::Rpm(below) => Self::Rpm(Box::new(below.with_declared(requests.rpm(), platform)?)),
            Self::Apt(below) => Self::Apt(apt::with_declared(below, &requests.apt().sources, &base.os, platform)?),
        })
    }

    /// Empty unless the base has apt.
    pub fn apt(&self) -> &[apt::Source] {
        match self {
            Self::Apt(sources) => sources,
            _ => &[],
        }
    }
}
