//! How two inventories differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Inventory;
use crate::ecosystems::base::Record;
use crate::model::{Ecosystem, Sha256, wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Base,
    Artifact(Ecosystem),
    Variable,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Base => "base".fmt(f),
            Self::Artifact(ecosystem) => ecosystem.fmt(f),
            Self::Variable => "variable".fmt(f),
        }
    }
}

#[derive(Clone)]
pub struct Change {
    pub kind: Kind,
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What is compared under one name. A package may be in several venvs, in other versions.
#[derive(Default)]
struct Held<'a> {
    versions: BTreeSet<String>,
    hashes: BTreeSet<&'a str>,
}

impl Inventory {
    /// `None` for a kind that is not known.
    fn held(&self, kind: Kind) -> Option<BTreeMap<String, Held<'_>>> {
        let mut all: BTreeMap<String, Held> = BTreeMap::new();
        let mut add = |name: &str, value: String| _ = all.entry(name.to_owned()).or_default().versions.insert(value);
        match kind {
            Kind::Base => {
                self.os.iter().for_each(|os| add("release", os.to_string()));
                let image = |base: &Arc<Record>| {
                    base.image.as_ref().map_or("bootstrapped".to_owned(), |image| {
                        format!("{} ({})", image.reference, image.id.short())
                    })
                };
                self.base.iter().for_each(|base| add("image", image(base)));
            }
            Kind::Variable => {
                self.variables.as_ref()?.listed().for_each(|(name, value)| add(name, crate::model::redact(value)))
            }
            Kind::Artifact(ecosystem) if !self.ecosystems.contains(&ecosystem) => return None,
            Kind::Artifact(ecosystem) => {
                for artifact in self.of(ecosystem) {
                    let name = match &artifact.architecture {
                        Some(arch) if !self.is_native(artifact) => format!("{}:{arch}", artifact.name),
                        _ => artifact.name.clone(),
                    };
                    let held = all.entry(name).or_default();
                    held.hashes.extend(artifact.sha256.as_ref().map(Sha256::short));
                    held.versions.insert(match (ecosystem, &artifact.sha256) {
                        (Ecosystem::Tool, Some(sha256)) => format!(
                            "{} {}",
                            if artifact.version.is_empty() { "sha256" } else { &artifact.version },
                            sha256.short()
                        ),
                        (Ecosystem::Conda, _) => {
                            wording::join([&artifact.version].into_iter().chain(artifact.qualifiers.get("build")), " ")
                        }
                        _ => artifact.version.clone(),
                    });
                }
            }
        }
        Some(all)
    }

    fn kinds() -> impl Iterator<Item = Kind> {
        [Kind::Base].into_iter().chain(Ecosystem::ALL.map(Kind::Artifact)).chain([Kind::Variable])
    }

    /// A kind that is not known of either side is not compared.
    pub fn changes(&self, after: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (kind, ours, theirs) in Self::kinds().filter_map(|kind| Some((kind, self.held(kind)?, after.held(kind)?))) {
            for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                // A value that the lock leaves out cannot be compared with one that is known.
                let is_exact = |side: &Self| side.variables.as_ref().is_some_and(|all| all.is_exact(name));
                if kind == Kind::Variable && is_exact(self) != is_exact(after) {
                    continue;
                }
                let (old, new) = (ours.get(name), theirs.get(name));
                // The files of one version differ between platforms anyway.
                let has_other_bytes = self.platform == after.platform
                    && old.zip(new).is_some_and(|(old, new)| {
                        old.versions == new.versions
                            && !old.hashes.is_empty()
                            && !new.hashes.is_empty()
                            && old.hashes != new.hashes
                    });
                let show = |held: &Held| match wording::join(&held.versions, ", ") {
                    versions if has_other_bytes => format!("{versions} ({})", wording::join(&held.hashes, ", ")),
                    versions => versions,
                };
                let (before, after) = (old.map(show), new.map(show));
                if before != after && (kind != Kind::Base || (before.is_some() && after.is_some())) {
                    changes.push(Change { kind, name: name.clone(), before, after });
                }
            }
        }
        changes
    }

    /// The kinds that only one of the two is known for.
    pub fn not_compared(&self, other: &Self) -> Vec<Kind> {
        Self::kinds().filter(|kind| self.held(*kind).is_some() != other.held(*kind).is_some()).collect()
    }
}
