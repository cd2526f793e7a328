//! apt's part of the lock's file.
//!
//! All that an entry says of a package stands under its name, among all the other packages. So two changes to other
//! packages rarely touch, and git can merge them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::package::ArchivePath;
use super::{Archive, Control, Deb, Inputs, Installed, Layer, Locked, SourceInput, System, SystemSource, Version};
use crate::ecosystems::Sealed;
use crate::model::{Name, PackageName, Sha256, Timestamp, wording};

/// Armoured keys, by fingerprint.
pub type Keys = Sealed<String>;

/// A package's file, under the name `NAME_VERSION_ARCHITECTURE`.
#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    /// Among the control fields, `source` is the source package.
    #[serde(rename = "from")]
    source: Name,
    path: ArchivePath,
    size: u64,
    sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listed: Option<Timestamp>,
    #[serde(flatten)]
    control: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Section {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<SourceInput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Timestamp>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    allow_downgrade: BTreeSet<PackageName>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    allow_held_change: BTreeSet<PackageName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lists: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    layers: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<PackageName, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
struct Entry {
    /// By list: its entries for this name, parted by spaces.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<String, String>,
    /// The layers that mark it as asked for, parted by spaces, where those are not the lists of `requests`.
    #[serde(skip_serializing_if = "Option::is_none")]
    manual: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed_in: Option<String>,
}

impl Entry {
    fn asking_lists(&self) -> impl Iterator<Item = &str> {
        self.requests.iter().filter(|(_, entries)| !entries.ends_with('-')).map(|(list, _)| list.as_str())
    }
}

/// The names in turn, with `/2`, `/3` and so on after those that came before.
fn numbered<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let number = |name| match counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => name.to_owned(),
        count => format!("{name}/{count}"),
    };
    names.map(number).collect()
}

fn unnumbered(key: &str) -> &str {
    key.split_once('/').map_or(key, |(name, _)| name)
}

fn add_keys(keys: &BTreeMap<String, String>, table: &mut Keys) -> Vec<String> {
    keys.iter().map(|(fingerprint, armoured)| table.add(fingerprint, armoured.clone())).collect()
}

fn read_keys(names: &[String], table: &Keys, faults: &mut Vec<String>) -> BTreeMap<String, String> {
    let records = names.iter().filter_map(|name| table.get(name).map_err(|fault| faults.push(fault)).ok());
    records.map(|(fingerprint, armoured)| (fingerprint.to_owned(), armoured.clone())).collect()
}

impl Section {
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
            && self.lists.is_empty()
            && self.sources.is_empty()
            && self.snapshot.is_none()
            && self.allow_downgrade.is_empty()
            && self.allow_held_change.is_empty()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.packages.values().filter_map(|entry| entry.file.as_deref())
    }

    pub fn write(inputs: &Inputs, locked: &Locked, files: &mut Sealed<File>, keys: &mut Keys) -> Result<Self, String> {
        let lists = numbered(inputs.lists.iter().map(|(name, _)| name.as_str()));
        let layers = numbered(locked.layers.iter().map(|layer| &*layer.name));
        let mut packages: BTreeMap<PackageName, Entry> = BTreeMap::new();
        for (list, (_, entries)) in lists.iter().zip(&inputs.lists) {
            for entry in entries {
                let name =
                    entry.find([':', '=', '<', '>', '!', '/']).map_or(entry.trim_end_matches('-'), |end| &entry[..end]);
                let requests = &mut packages.entry(name.parse()?).or_default().requests;
                requests.entry(list.clone()).and_modify(|all| *all += &format!(" {entry}")).or_insert(entry.clone());
            }
        }
        let mut manual: HashMap<&PackageName, BTreeSet<&str>> = HashMap::new();
        for (key, layer) in layers.iter().zip(&locked.layers) {
            for deb in &layer.install {
                let (Control { name, version, architecture, fields }, archive) = (&deb.control, deb.archive.clone());
                let Archive { source, path, size, sha256, listed } = archive;
                let file = files.add(
                    &format!("{name}_{version}_{architecture}"),
                    File { source, path, size, sha256, listed, control: fields.clone() },
                );
                let entry = packages.entry(name.clone()).or_default();
                (entry.file, entry.layer) = (Some(file), Some(key.clone()));
            }
            layer
                .remove
                .iter()
                .for_each(|name| packages.entry(name.clone()).or_default().removed_in = Some(key.clone()));
            for name in &layer.requested {
                packages.entry(name.clone()).or_default();
                manual.entry(name).or_default().insert(key);
            }
        }
        for (name, entry) in &mut packages {
            let marking = manual.get(name).into_iter().flatten().copied();
            if !marking.clone().eq(entry.asking_lists()) {
                entry.manual = Some(wording::join(marking, " "));
            }
        }
        Ok(Self {
            sources: inputs.sources.clone(),
            keys: add_keys(&locked.keys, keys),
            snapshot: inputs.snapshot.clone(),
            allow_downgrade: inputs.allow_downgrade.clone(),
            allow_held_change: inputs.allow_held_change.clone(),
            lists,
            layers,
            packages,
        })
    }

    /// What is damaged goes into `faults`, and is left out.
    pub fn read(
        &self,
        files: &Sealed<File>,
        keys: &Keys,
        faults: &mut Vec<String>,
    ) -> Result<(Inputs, Locked), String> {
        let empty = |key: &String| {
            Ok(Layer { name: unnumbered(key).parse()?, requested: Vec::new(), install: Vec::new(), remove: Vec::new() })
        };
        let mut layers = self.layers.iter().map(empty).collect::<Result<Vec<_>, String>>()?;
        let mut lists: Vec<_> = self.lists.iter().map(|key| (unnumbered(key).to_owned(), BTreeSet::new())).collect();
        for (name, entry) in &self.packages {
            faults.extend(self.read_entry(name, entry, files, &mut lists, &mut layers).err());
        }
        let inputs = Inputs {
            sources: self.sources.clone(),
            snapshot: self.snapshot.clone(),
            allow_downgrade: self.allow_downgrade.clone(),
            allow_held_change: self.allow_held_change.clone(),
            lists,
        };
        Ok((inputs, Locked { keys: read_keys(&self.keys, keys, faults), layers }))
    }

    fn read_entry(
        &self,
        name: &PackageName,
        entry: &Entry,
        files: &Sealed<File>,
        lists: &mut [(String, BTreeSet<String>)],
        layers: &mut [Layer],
    ) -> Result<(), String> {
        let place = |keys: &[String], key: &str| {
            keys.iter()
                .position(|known| known == key)
                .ok_or_else(|| format!("{name} belongs to `{key}`, which is missing"))
        };
        for (list, entries) in &entry.requests {
            lists[place(&self.lists, list)?].1.extend(entries.split(' ').map(str::to_owned));
        }
        let marking: Vec<&str> = entry
            .manual
            .as_ref()
            .map_or_else(|| entry.asking_lists().collect(), |keys| keys.split_whitespace().collect());
        for layer in marking {
            layers[place(&self.layers, layer)?].requested.push(name.clone());
        }
        if let Some(layer) = &entry.removed_in {
            layers[place(&self.layers, layer)?].remove.push(name.clone());
        }
        match (&entry.file, &entry.layer) {
            (Some(key), Some(layer)) => {
                layers[place(&self.layers, layer)?].install.push(Arc::new(deb(name, files.get(key)?)?))
            }
            (None, None) if entry.removed_in.is_some() || entry.manual.is_some() || !entry.requests.is_empty() => {}
            _ => return Err(format!("{name} has lost its file or its layer")),
        }
        Ok(())
    }
}

fn deb(name: &PackageName, (stem, file): (&str, &File)) -> Result<Deb, String> {
    let rest = stem.strip_prefix(&format!("{name}_")).and_then(|rest| rest.split_once('_'));
    let (version, architecture) = rest.ok_or_else(|| format!("{name} has the file of {stem}"))?;
    let File { source, path, size, sha256, listed, control } = file;
    Ok(Deb {
        control: Control {
            name: name.clone(),
            version: version.parse()?,
            architecture: architecture.parse()?,
            fields: control.clone(),
        },
        archive: Archive {
            source: source.clone(),
            path: path.clone(),
            size: *size,
            sha256: sha256.clone(),
            listed: listed.clone(),
        },
    })
}

/// A base's part.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct BaseSection {
    /// The base is known only in part, as from a lock of format 1.
    #[serde(skip_serializing_if = "Not::not")]
    pub partial: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<SystemSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    preferences: Vec<String>,
    /// By `NAME:ARCHITECTURE`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<String, BasePackage>,
}

#[derive(Clone, Serialize, Deserialize)]
struct BasePackage {
    version: Version,
    #[serde(default, skip_serializing_if = "Not::not")]
    held: bool,
    #[serde(flatten)]
    control: BTreeMap<String, String>,
}

impl BaseSection {
    pub fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.sources.is_empty()
    }

    pub fn write(system: &System, partial: bool, keys: &mut Keys) -> Self {
        let package = |Installed { control, held }: &Installed| {
            (
                format!("{}:{}", control.name, control.architecture),
                BasePackage { version: control.version.clone(), held: *held, control: control.fields.clone() },
            )
        };
        Self {
            partial,
            sources: system.sources.clone(),
            left_out: system.left_out.clone(),
            keys: add_keys(&system.keys, keys),
            preferences: system.preferences.clone(),
            packages: system.packages.iter().map(package).collect(),
        }
    }

    pub fn read(&self, keys: &Keys, faults: &mut Vec<String>) -> Result<System, String> {
        let package = |(key, package): (&String, &BasePackage)| {
            Ok(Installed {
                control: Control::of_key(key, package.version.clone(), package.control.clone())?,
                held: package.held,
            })
        };
        let mut packages = self.packages.iter().map(package).collect::<Result<Vec<_>, String>>()?;
        packages.sort_by(Installed::order);
        Ok(System {
            packages,
            sources: self.sources.clone(),
            keys: read_keys(&self.keys, keys, faults),
            preferences: self.preferences.clone(),
            left_out: self.left_out.clone(),
        })
    }
}
