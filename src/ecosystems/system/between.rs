//! System packages between those of two locks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Installed, Locked};
use crate::ecosystems::{Both, Need, Side, apt};
use crate::model::Sha256;

impl Installed<'_> {
    pub fn needs(sides: &Both<Self>) -> Vec<Need> {
        let packages = sides.map(Self::apt);
        apt::between::needs(packages.map(Vec::as_slice), sides.after.platform)
    }
}

impl Locked {
    /// Without the changes that `below`, a newer image than it was locked on, has made needless.
    pub fn rebased(&self, below: &Installed) -> Self {
        match self {
            Self::Unchanged => Self::Unchanged,
            Self::Apt(locked) => Self::Apt(locked.rebased(&below.apt())),
        }
    }

    /// The hash of each package's file, or `None` for a removal.
    fn files_by_name(&self) -> BTreeMap<&str, Option<&Sha256>> {
        match self {
            Self::Unchanged => BTreeMap::new(),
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
        apt::Locked::mixed(sides.map(|own| own.apt()), side_of, &below.apt(), below.platform).into()
    }
}
