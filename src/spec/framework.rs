//! The framework that an environment must run.

use std::fmt;

use super::schema;
use crate::diagnostic::{Diagnostic, Position};
use crate::formats::yaml::de::{Either, Spanned};
use crate::model::{FrameworkName, Number};

#[derive(Clone, Debug)]
pub struct Framework {
    pub name: FrameworkName,
    pub version: Number,
    pub from_source: bool,
    /// `None` when it was read from the locked wheels.
    pub at: Option<Position>,
}

impl Framework {
    pub(super) fn declared(key: &Spanned<Either<String, schema::Framework>>) -> Result<Self, Diagnostic> {
        let at = Some(key.at.clone());
        match &key.value {
            Either::Long(long) => Ok(Self {
                name: long.name,
                version: long.version.clone(),
                from_source: long.from == schema::FrameworkOrigin::Source,
                at,
            }),
            Either::Short(text) => {
                let read = || {
                    let (name, version) = text.split_once("==").ok_or(format!("`{text}` names no version"))?;
                    let version =
                        Number::leading(version.trim()).ok_or(format!("`{}` is not a version", version.trim()))?;
                    Ok(Self {
                        name: name.split('[').next().unwrap_or_default().trim().parse()?,
                        version,
                        from_source: false,
                        at,
                    })
                };
                read().map_err(|why: String| {
                    crate::formats::yaml::invalid(why, &key.at).help("write it as `tensorflow==2.17.0`")
                })
            }
        }
    }
}

impl fmt::Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
