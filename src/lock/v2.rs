//! Formats 2 and 3 of the lock's file, kept apart from the model. Format 3 only adds keys. docs/lock.md describes it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Inputs, Key, Lock, Locked, file};
use crate::ecosystems::base::Record;
use crate::ecosystems::system::{self, Database};
use crate::ecosystems::{Sealed, apt, conda, fetches, python, rpm, tools};
use crate::model::{ImageRecord, KnownVariables, Libc, Os, Platform, Variables};

const HEADER: &str = "# Written by pinforge. After a merge, with or without conflicts, run `pinforge lock`.\n";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    version: u32,
    environments: BTreeMap<String, BTreeMap<Platform, Entry>>,
    #[serde(default)]
    files: Tables,
    #[serde(default)]
    bases: Sealed<Base>,
    #[serde(default, skip_serializing_if = "Sealed::is_empty")]
    pythons: Sealed<python::Below>,
    #[serde(default, skip_serializing_if = "Sealed::is_empty")]
    keys: apt::wire::Keys,
    #[serde(skip)]
    is_one_side: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Tables {
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    apt: Sealed<apt::wire::File>,
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    rpm: Sealed<rpm::Package>,
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    conda: Sealed<conda::wire::File>,
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    python: Sealed<python::wire::File>,
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    source: Sealed<python::source::Source>,
    #[serde(skip_serializing_if = "Sealed::is_empty")]
    fetch: Sealed<fetches::Locked>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    from: String,
    base: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    cuda: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "apt::wire::Section::is_empty")]
    apt: apt::wire::Section,
    #[serde(default, skip_serializing_if = "rpm::wire::Section::is_empty")]
    rpm: rpm::wire::Section,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conda: Vec<conda::wire::Section>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    python: Vec<python::wire::Section>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<tools::Locked>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fetch: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Base {
    os: Os,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<ImageRecord>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    user: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env: Variables,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stub_folders: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    libc: Option<Libc>,
    #[serde(default, skip_serializing_if = "apt::wire::BaseSection::is_empty")]
    apt: apt::wire::BaseSection,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rpm: Option<rpm::System>,
}

pub fn write(lock: &Lock) -> Result<String> {
    let mut file = File { version: 3, ..File::default() };
    let mut bases: Vec<(&Arc<Record>, Platform, String)> = Vec::new();
    for locked in lock.entries.values() {
        let known = bases
            .iter()
            .find(|(record, platform, _)| Arc::ptr_eq(record, &locked.base) && *platform == locked.platform);
        let base = known.map(|(.., key)| key.clone()).unwrap_or_else(|| file.add_base(&locked.base, locked.platform));
        bases.push((&locked.base, locked.platform, base.clone()));
        let inputs = &locked.inputs;
        let entry = Entry {
            from: inputs.base.clone(),
            base,
            parent: locked.parent.as_ref().map(|parent| parent.id.clone()),
            cuda: inputs.cuda.clone(),
            apt: apt::wire::Section::write(
                &inputs.system.apt,
                locked.system.apt(),
                &mut file.files.apt,
                &mut file.keys,
            )
            .map_err(anyhow::Error::msg)?,
            rpm: rpm::wire::Section::write(
                &inputs.system.rpm,
                locked.system.rpm(),
                &mut file.files.rpm,
                &mut file.keys,
            ),
            conda: (inputs.prefixes.iter().zip(&locked.prefixes))
                .map(|(inputs, prefix)| conda::wire::Section::write(inputs, prefix, &mut file.files.conda))
                .collect(),
            python: inputs
                .pythons
                .iter()
                .zip(&locked.venvs)
                .map(|(inputs, venv)| {
                    let tables = python::wire::Tables {
                        files: &mut file.files.python,
                        sources: &mut file.files.source,
                        pythons: &mut file.pythons,
                    };
                    python::wire::Section::write(inputs, venv, tables)
                })
                .collect(),
            tools: inputs.tools.clone(),
            fetch: locked.fetches.iter().map(|own| file.files.fetch.add(&own.asked.name, own.clone())).collect(),
        };
        file.environments.entry(locked.id.clone()).or_default().insert(locked.platform, entry);
    }
    Ok(format!("{HEADER}{}", serde_yaml::to_string(&file)?))
}

impl File {
    fn add_base(&mut self, record: &Record, platform: Platform) -> String {
        let name = record.image.as_ref().map_or(format!("{}/{}", record.os.id, record.os.codename), |image| {
            format!("{} {platform}", image.reference)
        });
        let Record { os, image, user, env, stub_folders, libc, .. } = record;
        let apt = match &record.system {
            Some(Database::Apt(system)) => apt::wire::BaseSection::write(system, record.is_partial, &mut self.keys),
            _ => apt::wire::BaseSection::default(),
        };
        let rpm = if let Some(Database::Rpm(system)) = &record.system { Some(system.clone()) } else { None };
        self.bases.add(
            &name,
            Base {
                os: os.clone(),
                image: image.clone(),
                user: user.clone(),
                env: env.to_lock(),
                stub_folders: stub_folders.clone(),
                libc: *libc,
                apt,
                rpm,
            },
        )
    }

    /// Gives the two sides of a merge each other's records.
    pub fn share_tables(&mut self, other: &mut Self) {
        self.files.apt.share(&mut other.files.apt);
        self.files.rpm.share(&mut other.files.rpm);
        self.files.python.share(&mut other.files.python);
        self.files.conda.share(&mut other.files.conda);
        self.files.source.share(&mut other.files.source);
        self.files.fetch.share(&mut other.files.fetch);
        self.pythons.share(&mut other.pythons);
        self.bases.share(&mut other.bases);
        self.keys.share(&mut other.keys);
        (self.is_one_side, other.is_one_side) = (true, true);
    }

    /// A base and what is wrong with it. Of one that was altered, only the image's name and hashes are used, to read it again.
    fn base(&self, key: &str) -> Result<(Arc<Record>, Vec<String>), String> {
        let (_, base) =
            self.bases.unchecked(key).ok_or_else(|| format!("it refers to `{key}`, which it does not have"))?;
        let mut damage: Vec<String> = self.bases.get(key).err().into_iter().collect();
        let apt = base.apt.read(&self.keys, &mut damage)?;
        let system = if base.image.is_some() { Database::of_apt(apt) } else { Some(Database::Apt(apt)) };
        let system = base.rpm.clone().map(Database::Rpm).or(system);
        let is_partial = base.apt.partial || !damage.is_empty();
        let Base { os, image, user, env, stub_folders, libc, .. } = base;
        Ok((
            Arc::new(Record {
                os: os.clone(),
                image: image.clone(),
                user: user.clone(),
                env: KnownVariables::from_lock(env.clone()),
                stub_folders: stub_folders.clone(),
                libc: *libc,
                system,
                is_partial,
            }),
            damage,
        ))
    }

    pub fn read(&self) -> Result<Lock, String> {
        let mut bases = HashMap::new();
        let read = |entry: &Entry, (id, platform): Key, parent, damage: &mut Vec<String>| {
            let (base, of_base) = bases.entry(entry.base.clone()).or_insert_with(|| self.base(&entry.base)).clone()?;
            damage.extend(of_base);
            let (apt_inputs, apt) = entry.apt.read(&self.files.apt, &self.keys, damage)?;
            let (rpm_inputs, rpm) = entry.rpm.read(&self.files.rpm, &self.keys, damage);
            let system = if base.has_rpms() { rpm.into() } else { apt.into() };
            let (conda_inputs, prefixes) =
                entry.conda.iter().map(|section| section.read(&self.files.conda, damage)).unzip();
            let tables = || python::wire::Tables {
                files: &self.files.python,
                sources: &self.files.source,
                pythons: &self.pythons,
            };
            let (pythons, venvs) = entry.python.iter().map(|section| section.read(tables(), damage)).unzip();
            let fetch = |key: &String| {
                self.files.fetch.get(key).map(|(_, own)| own.clone()).map_err(|why| damage.push(why)).ok()
            };
            let fetches: Vec<fetches::Locked> = entry.fetch.iter().filter_map(fetch).collect();
            let inputs = Inputs {
                fetches: fetches.iter().map(|own| own.asked.clone()).collect(),
                base: entry.from.clone(),
                cuda: entry.cuda.clone(),
                system: system::Inputs { apt: apt_inputs, rpm: rpm_inputs },
                prefixes: conda_inputs,
                pythons,
                tools: entry.tools.clone(),
            };
            Ok(Locked { id, platform, inputs, base, parent, system, prefixes, venvs, fetches })
        };
        let mut lock = file::assemble(&self.environments, |entry| entry.parent.as_ref(), read)?;
        if !self.is_one_side && lock.flaws.is_empty() {
            let entries = self.environments.values().flat_map(BTreeMap::values);
            let used: HashSet<&str> = entries
                .flat_map(|entry| {
                    entry
                        .apt
                        .files()
                        .chain(entry.rpm.files())
                        .chain(entry.conda.iter().flat_map(conda::wire::Section::files))
                        .chain(entry.python.iter().flat_map(python::wire::Section::files))
                        .chain(entry.fetch.iter().map(String::as_str))
                })
                .collect();
            let Tables { apt, rpm, conda, python, source, fetch } = &self.files;
            let strays = apt
                .keys()
                .chain(rpm.keys())
                .chain(conda.keys())
                .chain(python.keys())
                .chain(source.keys())
                .chain(fetch.keys())
                .chain(self.pythons.keys())
                .filter(|key| !used.contains(key));
            file::note_strays(&mut lock, strays.filter_map(|key| key.split('#').next()));
        }
        Ok(lock)
    }
}
