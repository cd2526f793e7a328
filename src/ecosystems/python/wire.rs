//! Python's part of the lock's file. All that an entry says of a package stands under its name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::source::{Compiled, Source};
use super::wheel::Word;
use super::{Below, BuildEnvironment, Inputs, Venv, Wheel, normal_name};
use crate::ecosystems::Sealed;
use crate::model::{Address, Name, PythonVersion, Sha256, wording};

/// A wheel or sdist, under its file's name.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    version: Word,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<Address>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    sha256: Sha256,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Section {
    venv: String,
    version: PythonVersion,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    requested_version: Option<PythonVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// Where the packages go, if that is not `venv`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    below: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    source_requests: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    options: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    from_source: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Entry {
    /// Parted by spaces, as the next three are.
    #[serde(skip_serializing_if = "String::is_empty")]
    requests: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    constraints: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    overrides: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    needs: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiled: Option<Compiled>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<Build>,
}

/// What a package's build gets for itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Build {
    /// The key of each one's file, by its name.
    files: BTreeMap<Name, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shared: Vec<Name>,
}

impl Build {
    fn write(own: &BuildEnvironment, files: &mut Sealed<File>) -> Self {
        let files = own.wheels.iter().map(|wheel| (wheel.name.clone(), File::add(wheel, files))).collect();
        Self { files, shared: own.shared.clone() }
    }

    fn read(&self, files: &Sealed<File>) -> Result<BuildEnvironment, String> {
        let wheels = self.files.iter().map(|(name, key)| File::wheel(name, key, files)).collect::<Result<_, _>>()?;
        Ok(BuildEnvironment { wheels, shared: self.shared.clone() })
    }
}

impl File {
    /// Returns its key.
    fn add(wheel: &Wheel, files: &mut Sealed<Self>) -> String {
        let Wheel { version, url, size, sha256, .. } = wheel.clone();
        files.add(&wheel.file, Self { version, url, size, sha256 })
    }

    fn wheel(name: &str, key: &str, files: &Sealed<Self>) -> Result<Wheel, String> {
        let (file, Self { version, url, size, sha256 }) = files.get(key)?;
        if !normal_name(file).starts_with(&format!("{name}-")) {
            return Err(format!("{name} has the file {file}"));
        }
        Ok(Wheel {
            name: name.parse()?,
            version: version.clone(),
            file: file.parse()?,
            size: *size,
            sha256: sha256.clone(),
            url: url.clone(),
            needs: Vec::new(),
            build: None,
            compiled: None,
        })
    }
}

/// The records that sections name.
pub struct Tables<F, S, B> {
    pub files: F,
    pub sources: S,
    pub pythons: B,
}

type Reading<'a> = Tables<&'a Sealed<File>, &'a Sealed<Source>, &'a Sealed<Below>>;
type Writing<'a> = Tables<&'a mut Sealed<File>, &'a mut Sealed<Source>, &'a mut Sealed<Below>>;

impl Section {
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.packages
            .values()
            .flat_map(|entry| {
                entry.file.iter().chain(&entry.source).chain(entry.build.iter().flat_map(|own| own.files.values()))
            })
            .chain(&self.below)
            .map(String::as_str)
    }

    pub fn write(inputs: &Inputs, venv: &Venv, Tables { files, sources, pythons }: Writing) -> Self {
        let mut packages: BTreeMap<String, Entry> = BTreeMap::new();
        let append = |words: &mut String, word: &str| *words = format!("{words} {word}").trim_start().to_owned();
        inputs
            .requirements
            .iter()
            .for_each(|line| append(&mut packages.entry(normal_name(line)).or_default().requests, line));
        inputs
            .constraints
            .iter()
            .for_each(|line| append(&mut packages.entry(normal_name(line)).or_default().constraints, line));
        inputs
            .overrides
            .iter()
            .for_each(|line| append(&mut packages.entry(normal_name(line)).or_default().overrides, line));
        for source in &venv.sources {
            let entry = packages.entry(source.name.to_string()).or_default();
            (entry.source, entry.needs) =
                (Some(sources.add(&source.name, source.clone())), wording::join(&source.needs, " "));
            entry.build = source.build.as_ref().map(|own| Build::write(own, files));
        }
        for wheel in &venv.wheels {
            let entry = packages.entry(wheel.name.to_string()).or_default();
            (entry.file, entry.needs) = (Some(File::add(wheel, files)), wording::join(&wheel.needs, " "));
            (entry.compiled, entry.build) = (wheel.compiled, wheel.build.as_ref().map(|own| Build::write(own, files)));
        }
        Self {
            venv: inputs.folder.clone(),
            from: inputs.from.clone(),
            folder: (venv.folder != inputs.folder).then(|| venv.folder.clone()),
            below: venv.below.as_ref().map(|below| pythons.add(&below.program, below.clone())),
            source_requests: inputs.sources.clone(),
            version: venv.version.clone(),
            requested_version: inputs.version.clone(),
            options: inputs.options.clone(),
            from_source: inputs.from_source.clone(),
            packages,
        }
    }

    /// What is damaged goes into `faults`, and is left out.
    pub fn read(&self, Tables { files, sources, pythons }: Reading, faults: &mut Vec<String>) -> (Inputs, Venv) {
        let lines = |field: fn(&Entry) -> &String| {
            self.packages.values().flat_map(|entry| field(entry).split_whitespace()).map(str::to_owned).collect()
        };
        let inputs = Inputs {
            folder: self.venv.clone(),
            version: self.requested_version.clone(),
            requirements: lines(|entry| &entry.requests),
            constraints: lines(|entry| &entry.constraints),
            options: self.options.clone(),
            overrides: lines(|entry| &entry.overrides),
            from: self.from.clone(),
            sources: self.source_requests.clone(),
            from_source: self.from_source.clone(),
        };
        let wheels = self
            .packages
            .iter()
            .filter_map(|(name, entry)| wheel(name, entry, files).map_err(|fault| faults.push(fault)).ok()?);
        let wheels = wheels.collect();
        let source = |entry: &Entry, key: &str| {
            let needs = entry.needs.split_whitespace().map(str::parse).collect::<Result<_, String>>()?;
            let build = entry.build.as_ref().map(|own| own.read(files)).transpose()?;
            Ok(Source { needs, build, ..sources.get(key)?.1.clone() })
        };
        let built = self
            .packages
            .values()
            .filter_map(|entry| source(entry, entry.source.as_ref()?).map_err(|fault| faults.push(fault)).ok());
        let sources = built.collect();
        let below = self
            .below
            .as_ref()
            .and_then(|key| pythons.get(key).map_err(|fault| faults.push(fault)).ok())
            .map(|(_, below)| below.clone());
        let folder = self.folder.clone().unwrap_or(self.venv.clone());
        (inputs, Venv { folder, version: self.version.clone(), wheels, sources, below })
    }
}

/// `None` for a name that is only constrained, or that a marker leaves out.
fn wheel(name: &str, entry: &Entry, files: &Sealed<File>) -> Result<Option<Wheel>, String> {
    let Some(key) = &entry.file else {
        let is_named = [&entry.requests, &entry.constraints, &entry.overrides].iter().any(|lines| !lines.is_empty());
        return if entry.source.is_some() || (is_named && entry.needs.is_empty()) {
            Ok(None)
        } else {
            Err(format!("{name} has lost its file"))
        };
    };
    Ok(Some(Wheel {
        needs: entry.needs.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        build: entry.build.as_ref().map(|own| own.read(files)).transpose()?,
        compiled: entry.compiled,
        ..File::wheel(name, key, files)?
    }))
}
