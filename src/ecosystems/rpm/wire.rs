//! rpm's part of the lock's file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::package::is_word;
use super::{Inputs, Locked, Package, Source};
use crate::ecosystems::Sealed;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Section {
    asked: Inputs,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    streams: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    /// The record of each package's file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    removed: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier_layers: Vec<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    brought_sources: Vec<Source>,
}

impl Section {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.packages.values().map(String::as_str)
    }

    pub fn write(inputs: &Inputs, locked: &Locked, files: &mut Sealed<Package>, keys: &mut Sealed<String>) -> Self {
        Self {
            asked: inputs.clone(),
            streams: locked.streams.clone(),
            removed: locked.remove.clone(),
            earlier_layers: locked.earlier.clone(),
            brought_sources: locked.sources.clone(),
            keys: locked.keys.iter().map(|(fingerprint, armoured)| keys.add(fingerprint, armoured.clone())).collect(),
            packages: locked
                .install
                .iter()
                .map(|own| (own.key(), files.add(&own.to_string(), (**own).clone())))
                .collect(),
        }
    }

    /// What is damaged goes into `faults`, and is left out.
    pub fn read(&self, files: &Sealed<Package>, keys: &Sealed<String>, faults: &mut Vec<String>) -> (Inputs, Locked) {
        let mut locked =
            Locked { earlier: self.earlier_layers.clone(), sources: self.brought_sources.clone(), ..Locked::default() };
        match self.removed.iter().all(|key| is_word(key) && !key.starts_with('-') && !self.packages.contains_key(key)) {
            true => locked.remove.clone_from(&self.removed),
            false => faults.push("the list of removed packages was altered".to_owned()),
        }
        if self
            .earlier_layers
            .iter()
            .flatten()
            .any(|key| !self.packages.contains_key(key) && !self.removed.contains(key))
        {
            faults.push("a layer names a package that is not locked".to_owned());
        }
        for (key, file) in &self.packages {
            match files.get(file) {
                Ok((_, own)) if own.key() == *key && own.archive.is_some() && own.is_valid() => {
                    locked.install.push(Arc::new(own.clone()))
                }
                Ok((name, _)) => faults.push(format!("{} has the file of {}", key.escape_debug(), name.escape_debug())),
                Err(fault) => faults.push(fault),
            }
        }
        for key in &self.keys {
            match keys.get(key) {
                Ok((fingerprint, armoured)) => drop(locked.keys.insert(fingerprint.to_owned(), armoured.clone())),
                Err(fault) => faults.push(fault),
            }
        }
        match self.streams.iter().all(|(name, stream)| is_word(name) && is_word(stream)) {
            true => locked.streams.clone_from(&self.streams),
            false => faults.push("the name of a module was altered".to_owned()),
        }
        (self.asked.clone(), locked)
    }
}
