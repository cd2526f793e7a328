//! Reads format 1 of the lock's file, which names an entry's inputs by English phrases.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::file::{self, VenvFolder};
use super::{Inputs, Key, Lock, Locked};
use crate::ecosystems::base::Record;
use crate::ecosystems::system::{self, Database};
use crate::ecosystems::{apt, python, tools};
use crate::model::{ImageRecord, Name, Number, Os, PackageName, Platform, Variables};
use crate::spec;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(rename = "version")]
    _version: u32,
    environments: BTreeMap<String, BTreeMap<Platform, Entry>>,
    bases: BTreeMap<String, Base>,
    #[serde(with = "serde_yaml::with::singleton_map_recursive")]
    files: BTreeMap<String, Item>,
    #[serde(skip)]
    is_one_side: bool,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Apt(Arc<apt::Deb>),
    Python(Box<python::Wheel>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    inputs: BTreeMap<String, Vec<String>>,
    base: String,
    parent: Option<String>,
    #[serde(default)]
    keys: BTreeMap<String, String>,
    #[serde(default)]
    layers: Vec<Layer>,
    #[serde(default)]
    pythons: Vec<Python>,
    #[serde(default)]
    tools: Vec<tools::Locked>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Layer {
    name: Name,
    requested: Vec<PackageName>,
    install: Vec<String>,
    #[serde(default)]
    remove: Vec<PackageName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Python {
    version: Number,
    install: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Base {
    os: Os,
    image: Option<ImageRecord>,
    #[serde(default)]
    user: String,
    #[serde(default)]
    env: Variables,
    #[serde(default)]
    stub_folders: Vec<String>,
    #[serde(default)]
    sources: Vec<apt::SourceLine>,
    /// Versions by `name:architecture`.
    #[serde(default)]
    packages: BTreeMap<String, apt::Version>,
}

impl Base {
    fn record(self) -> Result<Record, String> {
        let package = |(key, version): (String, _)| {
            Ok(apt::Installed { control: apt::Control::of_key(&key, version, BTreeMap::new())?, held: false })
        };
        let mut packages = self.packages.into_iter().map(package).collect::<Result<Vec<_>, String>>()?;
        packages.sort_by(apt::Installed::order);
        let sources = self.sources.into_iter().map(|line| apt::SystemSource { line, keys: Vec::new() }).collect();
        let apt = apt::System { packages, sources, ..apt::System::default() };
        Ok(Record {
            libc: None,
            is_partial: self.image.is_some(),
            os: self.os,
            image: self.image,
            user: self.user,
            env: self.env.into(),
            stub_folders: self.stub_folders,
            system: Some(Database::Apt(apt)),
        })
    }
}

impl File {
    /// Gives the two sides of a merge each other's records.
    pub fn share_tables(&mut self, other: &mut Self) {
        let mut ours = self.files.clone();
        other.files.iter().for_each(|(key, item)| _ = self.files.entry(key.clone()).or_insert_with(|| item.clone()));
        ours.append(&mut other.files);
        (other.files, self.is_one_side, other.is_one_side) = (ours, true, true);
    }

    pub fn read(&self, venv: VenvFolder) -> Result<Lock, String> {
        let bases = self
            .bases
            .iter()
            .map(|(key, base)| Ok((key, Arc::new(base.clone().record()?))))
            .collect::<Result<HashMap<_, _>, String>>()?;
        let read = |entry: &Entry, (id, platform): Key, parent, damage: &mut Vec<String>| {
            let base = bases
                .get(&entry.base)
                .cloned()
                .ok_or_else(|| format!("it refers to `{}`, which it does not have", entry.base))?;
            let mut items = |keys: &[String]| -> Vec<&Item> {
                let item = |key: &String| {
                    self.files.get(key).or_else(|| {
                        damage.push(format!("the record of {key} is missing"));
                        None
                    })
                };
                keys.iter().filter_map(item).collect()
            };
            let layer = |Layer { name, requested, install, remove }: &Layer| {
                let debs = items(install)
                    .into_iter()
                    .filter_map(|item| if let Item::Apt(deb) = item { Some(deb.clone()) } else { None });
                apt::Layer {
                    name: name.clone(),
                    requested: requested.clone(),
                    install: debs.collect(),
                    remove: remove.clone(),
                }
            };
            let apt = apt::Locked { keys: entry.keys.clone(), layers: entry.layers.iter().map(layer).collect() };
            let inputs = entry.inputs(&|index| venv(&id, index))?;
            let venv = |(python, inputs): (&Python, &python::Inputs)| {
                let wheels = items(&python.install)
                    .into_iter()
                    .filter_map(|item| if let Item::Python(wheel) = item { Some((**wheel).clone()) } else { None });
                python::Venv {
                    folder: inputs.folder.clone(),
                    version: python.version.clone().into(),
                    wheels: wheels.collect(),
                    sources: Vec::new(),
                    below: None,
                }
            };
            let venvs = entry.pythons.iter().zip(&inputs.pythons).map(venv).collect();
            Ok(Locked {
                id,
                platform,
                inputs,
                base,
                parent,
                system: apt.into(),
                prefixes: Vec::new(),
                venvs,
                fetches: Vec::new(),
            })
        };
        let mut lock = file::assemble(&self.environments, |entry| entry.parent.as_ref(), read)?;
        if !self.is_one_side {
            let entries = self.environments.values().flat_map(BTreeMap::values);
            let used: HashSet<&String> = entries
                .flat_map(|entry| {
                    entry
                        .layers
                        .iter()
                        .flat_map(|layer| &layer.install)
                        .chain(entry.pythons.iter().flat_map(|python| &python.install))
                })
                .collect();
            file::note_strays(&mut lock, self.files.keys().filter(|key| !used.contains(key)).map(String::as_str));
        }
        Ok(Lock { is_format_1: true, ..lock })
    }
}

impl Entry {
    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.inputs.get(key).into_iter().flatten().map(String::as_str)
    }

    fn inputs(&self, venv: &dyn Fn(usize) -> Option<String>) -> Result<Inputs, String> {
        let list = |(key, entries): (&String, &Vec<String>)| {
            let (number, name) = key.strip_prefix("list ")?.strip_suffix(')')?.split_once(" (")?;
            Some((number.parse::<usize>().ok()?, (name.to_owned(), entries.iter().cloned().collect())))
        };
        let apt = apt::Inputs {
            sources: self.values("sources").map(source).collect(),
            snapshot: self.values("snapshot").next().map(str::parse).transpose()?,
            allow_downgrade: self.values("allow-downgrade").map(str::parse).collect::<Result<_, _>>()?,
            allow_held_change: self.values("allow-held-change").map(str::parse).collect::<Result<_, _>>()?,
            lists: self.inputs.iter().filter_map(list).collect::<BTreeMap<_, _>>().into_values().collect(),
        };
        let mut tools = self.tools.clone();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Inputs {
            base: self.values("base").collect(),
            cuda: self
                .values("cuda")
                .filter_map(|line| line.split_once(' '))
                .map(|(key, range)| (key.to_owned(), range.to_owned()))
                .collect(),
            system: system::Inputs { rpm: Default::default(), apt },
            prefixes: Vec::new(),
            pythons: (0..self.pythons.len()).map(|index| self.python(index, venv(index))).collect::<Result<_, _>>()?,
            tools,
            fetches: Vec::new(),
        })
    }

    fn python(&self, index: usize, venv: Option<String>) -> Result<python::Inputs, String> {
        let mut inputs = python::Inputs::default();
        for line in self.values(&format!("python {}", index + 1)) {
            match line.split_once(' ') {
                Some(("python", "of the distribution")) => {}
                Some(("python", version)) => inputs.version = Some(version.parse()?),
                Some(("from", rest)) => _ = inputs.from_source.insert(rest.trim_start_matches("source: ").parse()?),
                Some(("constraint", line)) => _ = inputs.constraints.insert(line.to_owned()),
                _ if line.starts_with("--") => _ = inputs.options.insert(line.to_owned()),
                _ => _ = inputs.requirements.insert(line.to_owned()),
            }
        }
        inputs.folder = venv.unwrap_or_else(|| spec::Python::default_venv(index, inputs.version.as_ref()));
        Ok(inputs)
    }
}

fn source(text: &str) -> apt::SourceInput {
    let Some(rest) = text.strip_prefix("preset ") else {
        return apt::SourceInput { preset: None, own_key: false, line: text.to_owned() };
    };
    let (preset, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    let after_key = rest.strip_prefix("with its own key");
    apt::SourceInput {
        preset: Some(preset.to_owned()),
        own_key: after_key.is_some(),
        line: after_key.unwrap_or(rest).trim().to_owned(),
    }
}
