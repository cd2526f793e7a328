//! The system packages in a lock entry, and what they were chosen from.

use std::collections::{BTreeMap, BTreeSet};

use super::{Installed, Requests, Sources};
use crate::ecosystems::{apt, rpm};
use crate::model::Platform;
use crate::spec;

/// What one environment changes in the packages of the image below it.
#[derive(Clone, PartialEq)]
pub enum Locked {
    Unchanged,
    Apt(apt::Locked),
    Rpm(rpm::Locked),
}

impl From<rpm::Locked> for Locked {
    fn from(locked: rpm::Locked) -> Self {
        if locked == rpm::Locked::default() { Self::Unchanged } else { Self::Rpm(locked) }
    }
}

impl From<apt::Locked> for Locked {
    fn from(locked: apt::Locked) -> Self {
        if locked == apt::Locked::default() { Self::Unchanged } else { Self::Apt(locked) }
    }
}

impl Locked {
    /// Empty unless apt makes the changes.
    pub fn apt(&self) -> &apt::Locked {
        static EMPTY: apt::Locked = apt::Locked { keys: BTreeMap::new(), layers: Vec::new() };
        match self {
            Self::Apt(locked) => locked,
            _ => &EMPTY,
        }
    }

    /// Empty unless rpm makes the changes.
    pub fn rpm(&self) -> &rpm::Locked {
        static EMPTY: rpm::Locked = rpm::Locked {
            install: Vec::new(),
            remove: BTreeSet::new(),
            earlier: Vec::new(),
            sources: Vec::new(),
            streams: BTreeMap::new(),
            keys: BTreeMap::new(),
        };
        if let Self::Rpm(locked) = self { locked } else { &EMPTY }
    }

    /// A line for each reason why the changes cannot be made to `below`, or fail `requests`. `requests` is `None` for a
    /// base that can install nothing.
    pub fn faults(&self, below: &Installed, requests: Option<&Requests>, spec: &spec::Environment) -> Vec<String> {
        let platform = below.platform;
        if let Some(super::Database::Rpm(_)) = below.base {
            return self.rpm().faults(below.rpm(), requests.into_iter().flat_map(|own| own.rpm().entries(platform)));
        }
        let below = apt::verify::Below { packages: &below.apt(), is_partial: below.is_partial, platform };
        let lists = requests.into_iter().flat_map(|requests| requests.apt().lists(platform));
        apt::verify::faults(self.apt(), &below, lists, &spec.apt.allow_downgrade)
    }

    /// A line for each package that comes from none of `sources`.
    pub fn strays(&self, sources: &Sources) -> Vec<String> {
        match self {
            Self::Unchanged => Vec::new(),
            Self::Rpm(locked) => {
                let is_known = |name: &str| {
                    locked.sources.iter().any(|own| own.name == name)
                        || matches!(sources, Sources::Rpm(own) if own.named(name).is_some())
                };
                let strays = locked.files().filter(|(_, archive)| !is_known(&archive.from));
                strays
                    .map(|(package, archive)| {
                        format!("{} comes from `{}`, which is no source of the image", package.name, archive.from)
                    })
                    .collect()
            }
            Self::Apt(locked) => locked
                .debs()
                .filter(|deb| !sources.apt().iter().any(|source| source.line.name == deb.archive.source))
                .map(|deb| {
                    format!("{} comes from `{}`, which is no source of the image", deb.control.name, deb.archive.source)
                })
                .collect(),
        }
    }

    /// A line for each link of the shortest chain from one of `requests` to the package `name`.
    pub fn why(&self, requests: &Requests, platform: Platform, name: &str) -> Option<Vec<String>> {
        match self {
            Self::Unchanged => None,
            Self::Rpm(locked) => locked.why(requests.rpm().entries(platform), name),
            Self::Apt(locked) => apt::why::chain(locked, requests.apt().lists(platform), platform, name),
        }
    }
}

/// What the spec asks of each package manager. The base is not needed to tell whether that has changed.
#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    pub apt: apt::Inputs,
    pub rpm: rpm::Inputs,
}

impl Inputs {
    pub fn of(spec: &spec::Environment, requests: &Requests, platform: Platform) -> Self {
        Self {
            apt: apt::Inputs::of(&spec.apt, requests.apt(), platform),
            rpm: rpm::Inputs::of(requests.rpm(), platform),
        }
    }

    /// Takes Python's headers out of the list that pinforge itself has made.
    pub fn drop_python_headers(&mut self, requests: &Requests, platform: Platform) {
        let lists = requests.apt().lists(platform).filter(|list| !list.requests.is_empty());
        for ((_, entries), list) in self.apt.lists.iter_mut().zip(lists) {
            if list.name == super::PYTHON_LIST && list.requests.iter().all(|request| request.implied) {
                entries.retain(|entry| !entry.ends_with("-dev"));
            }
        }
    }

    /// The values of each input, under the name that messages give it.
    pub fn named(&self) -> Vec<(String, Vec<String>)> {
        fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
            items.into_iter().map(|item| item.to_string()).collect()
        }
        let apt::Inputs { sources, snapshot, allow_downgrade, allow_held_change, lists } = &self.apt;
        let keys = [
            ("sources", texts(sources)),
            ("snapshot", texts(snapshot)),
            ("allow-downgrade", texts(allow_downgrade)),
            ("allow-held-change", texts(allow_held_change)),
            ("rpm (sources)", texts(&self.rpm.sources)),
            ("rpm (modules)", texts(&self.rpm.modules)),
            ("rpm (weak)", texts(self.rpm.weak)),
            ("rpm (packages)", texts(&self.rpm.entries)),
        ];
        let lists =
            (1..).zip(lists).map(|(number, (name, entries))| (format!("list {number} ({name})"), texts(entries)));
        keys.into_iter().map(|(name, values)| (name.to_owned(), values)).chain(lists).collect()
    }
}
