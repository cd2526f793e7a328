//! System packages between those of two locks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Database, Installed, Locked};
use crate::ecosystems::{Both, Need, Side, apt, rpm};
use crate::model::Sha256;

impl Installed<'_> {
    pub fn needs(sides: &Both<Self>) -> Vec<Need> {
        if let Some(Database::Rpm(_)) = sides.after.base {
            return rpm::between::needs(sides.map(Self::rpm));
        }
        let packages = sides.map(Self::apt);
        apt::between::needs(packages.map(Vec::as_slice), sides.after.platform)
    }
}

impl Locked {
    /// Without the changes that `below`, a newer image than it was locked on, has made needless.
    pub fn rebased(&self, below: &Installed) -> Self {
        match self {
            Self::Unchanged => Self::Unchanged,
            Self::Rpm(locked) => locked.rebased(&below.rpm()).into(),
            Self::Apt(locked) => Self::Apt(locked.rebased(&below.apt())),
        }
    }

    /// The hash of each package's file, or `None` for a removal.
    fn files_by_name(&self) -> BTreeMap<&str, Option<&Sha256>> {
        match self {
            Self::Unchanged => BTreeMap::new(),
            Self::Rpm(locked) => {
                let removed = locked.remove.iter().map(|key| (rpm::Package::name_in_key(key), None));
                removed.chain(locked.install.iter().map(|own| (&*own.name, own.sha256()))).collect()
            }
            Self::Apt(locked) => {
                locked.by_name().into_iter().map(|(name, deb)| (name, deb.map(|deb| &deb.archive.sha256))).collect()
            }
        }
    }

    /// The packages that the two treat differently.
    pub fn changed_names(sides: Both<&Self>) -> BTreeSet<String> {
        let Both { before, after } = sides.map(|own| own.files_by_name());
        before
            .keys()
            .chain(after.keys())
            .filter(|name| before.get(*name) != after.get(*name))
            .map(ToString::to_string)
            .collect()
    }

    /// Each package as the side that `side_of` gives has it, on top of `below`.
    pub fn mixed(sides: Both<&Self>, side_of: &dyn Fn(&str) -> Side, below: &Installed) -> Self {
        match below.base {
            Some(Database::Rpm(_)) => rpm::Locked::mixed(sides.map(|own| own.rpm()), side_of).into(),
            _ => apt::Locked::mixed(sides.map(|own| own.apt()), side_of, &below.apt(), below.platform).into(),
        }
    }
}
