//! apt's part of a lock entry, and what it was made from.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Deb, Installed, Requests};
use crate::model::{Name, PackageName, Platform, Timestamp, wording};
use crate::spec::{self, SourceKind};

#[derive(Clone, Default, PartialEq)]
pub struct Locked {
    /// The presets' keys, armoured, by fingerprint.
    pub keys: BTreeMap<String, String>,
    pub layers: Vec<Layer>,
}

#[derive(Clone, PartialEq)]
pub struct Layer {
    pub name: Name,
    /// The packages that its list asks for by name, whichever layer installs them.
    pub requested: Vec<PackageName>,
    pub install: Vec<Arc<Deb>>,
    pub remove: Vec<PackageName>,
}

impl Locked {
    pub fn debs(&self) -> impl Iterator<Item = &Arc<Deb>> {
        self.layers.iter().flat_map(|layer| &layer.install)
    }

    /// How many of its first layers hold all that `names` depend on. `installed` are the packages of the finished image.
    pub fn layers_for(&self, names: &[String], installed: &[Installed]) -> usize {
        let related = |package: &Installed, field: &str| {
            let relations =
                super::relation::Relation::parse_field(package.control.field(field)).into_iter().flatten().flatten();
            relations.map(|relation| relation.name.to_string()).collect::<Vec<_>>()
        };
        let mut by_name: BTreeMap<String, Vec<&Installed>> = BTreeMap::new();
        for package in installed {
            for name in related(package, "provides").into_iter().chain([package.control.name.to_string()]) {
                by_name.entry(name).or_default().push(package);
            }
        }
        let (mut needed, mut pending) = (HashSet::new(), names.to_vec());
        while let Some(name) = pending.pop() {
            for package in by_name.remove(&name).into_iter().flatten().filter(|own| needed.insert(&own.control.name)) {
                pending.extend(["pre-depends", "depends"].into_iter().flat_map(|field| related(package, field)));
            }
        }
        let has_needed = |layer: &Layer| layer.install.iter().any(|deb| needed.contains(&deb.control.name));
        self.layers.iter().rposition(has_needed).map_or(0, |last| last + 1)
    }

    /// Changes `packages` as installing its layers does.
    pub fn apply(&self, packages: &mut Vec<Installed>, platform: Platform) {
        let removed = self.layers.iter().flat_map(|layer| &layer.remove);
        let changed: HashSet<&PackageName> = self.debs().map(|deb| &deb.control.name).chain(removed).collect();
        let old = packages.extract_if(.., |old| old.control.runs_on(platform) && changed.contains(&old.control.name));
        let held: Vec<PackageName> = old.filter(|old| old.held).map(|old| old.control.name).collect();
        packages.extend(
            self.debs().map(|deb| Installed { control: deb.control.clone(), held: held.contains(&deb.control.name) }),
        );
    }
}

/// Only what can change the entry. Addresses, key files, comments and the order within a list cannot.
#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    pub sources: Vec<SourceInput>,
    pub snapshot: Option<Timestamp>,
    pub allow_downgrade: BTreeSet<PackageName>,
    pub allow_held_change: BTreeSet<PackageName>,
    /// The name and the entries of each list that has any.
    pub lists: Vec<(String, BTreeSet<String>)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct SourceInput {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// A preset has been given a key file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_key: bool,
    /// Its name, suite and components, as far as the spec gives them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub line: String,
}

impl SourceInput {
    fn of(source: &spec::Source) -> Self {
        let (preset, name, suite) = match &source.kind {
            SourceKind::Preset { preset, name, suite, .. } => (Some(preset.to_string()), name.as_ref(), suite.as_ref()),
            SourceKind::Own { name, suite, .. } => (None, Some(name), Some(suite)),
        };
        let words =
            name.map(|name| &**name).into_iter().chain(suite.into_iter().chain(&source.components).map(|word| &**word));
        Self { own_key: preset.is_some() && source.key.is_some(), preset, line: wording::join(words, " ") }
    }
}

impl std::fmt::Display for SourceInput {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = [self.preset.as_deref().unwrap_or(""), &self.line, if self.own_key { "(with a key)" } else { "" }];
        wording::join(words.into_iter().filter(|word| !word.is_empty()), " ").fmt(f)
    }
}

impl Inputs {
    pub fn of(spec: &spec::Apt, requests: &Requests, platform: Platform) -> Self {
        let lists = requests.lists(platform).filter(|list| !list.requests.is_empty());
        Self {
            sources: spec.sources.iter().map(SourceInput::of).collect(),
            snapshot: spec.snapshot.clone(),
            allow_downgrade: spec.allow_downgrade.iter().cloned().collect(),
            allow_held_change: spec.allow_held_change.iter().cloned().collect(),
            lists: lists
                .map(|list| (list.name.clone(), list.requests.iter().map(ToString::to_string).collect()))
                .collect(),
        }
    }

    /// The entries that ask for a version or a suite.
    pub fn pins(&self) -> impl Iterator<Item = &String> {
        self.lists.iter().flat_map(|(_, entries)| entries).filter(|entry| entry.contains(['=', '<', '>', '/']))
    }
}
