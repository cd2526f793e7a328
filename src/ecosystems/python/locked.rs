//! One Python's part of a lock entry, and what it was made from.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::requirements::settings::BUILD_OPTION;
use super::source::Source;
use super::wheel::Word;
use super::{BuildEnvironment, Interpreter, Requests, Wheel};
use crate::model::{Installation, Name, Provider, PythonVersion};

/// The packages of one Python: in a venv, or beside those that it has already.
#[derive(Clone, PartialEq)]
pub struct Venv {
    pub folder: String,
    pub version: PythonVersion,
    pub wheels: Vec<Wheel>,
    pub sources: Vec<Source>,
    /// `None` for a new venv of apt's Python, which starts empty.
    pub below: Option<Below>,
}

/// A Python that is there before any wheel is installed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Below {
    /// What has brought it, which for that of another environment is what brought it there.
    pub from: Provider,
    pub folder: String,
    pub program: String,
    pub site_packages: String,
    pub patch: u32,
    /// Those that a wheel replaces too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<Name, Word>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    /// That of its venv, if it gets one.
    pub folder: String,
    /// `None` for whichever its provider gives.
    pub version: Option<PythonVersion>,
    /// Where it comes from and goes to, unless it is a venv of apt's.
    pub from: Option<String>,
    /// Each line without its spaces.
    pub requirements: BTreeSet<String>,
    pub constraints: BTreeSet<String>,
    pub overrides: BTreeSet<String>,
    pub sources: BTreeSet<String>,
    /// Of an index's address only the path counts, which can choose a build, as in PyTorch's `/whl/cu124`.
    pub options: BTreeSet<String>,
    pub from_source: BTreeSet<Name>,
}

impl Inputs {
    pub fn of(Requests { spec, requirements, provider, .. }: &Requests) -> Self {
        let path = |value: &str| {
            Some(url::Url::parse(value).ok().filter(url::Url::has_host)?.path().trim_end_matches('/').to_owned())
        };
        let option = |line: &str| {
            let (flag, value) = line.split_once(' ').unwrap_or((line, ""));
            path(value).map_or(flag.to_owned(), |path| format!("{flag} {path}"))
        };
        let bound = requirements.bound_anywhere().filter_map(|(name, marker, url)| {
            let is_one_of_several = requirements.bound_anywhere().filter(|(other, ..)| *other == name).count() > 1;
            let marker =
                marker.try_to_string().filter(|_| is_one_of_several).map_or(String::new(), |own| format!(" ; {own}"));
            Some(format!("--index {name}={}{marker}", path(url)?))
        });
        let python =
            requirements.requires_python.iter().map(|range| format!("--requires-python {}", range.replace(' ', "")));
        let excluded = requirements.excluded.iter().map(|name| format!("--exclude {name}"));
        let limits = python.chain(excluded).chain(requirements.settings.summary()).chain(requirements.builds.summary());
        let lines = |lines: &mut dyn Iterator<Item = &str>| lines.map(|line| line.replace(' ', "")).collect();
        let from = provider.map_or("conda or apt".to_owned(), |provider| provider.to_string());
        Self {
            folder: spec.venv.clone(),
            version: spec.version.as_deref().cloned(),
            from: (*provider != Some(Provider::Apt))
                .then(|| format!("{from}{}", if spec.names_venv { ", in a venv" } else { "" })),
            requirements: lines(&mut requirements.requirements()),
            constraints: lines(&mut requirements.constraints()),
            overrides: lines(&mut requirements.overrides()),
            sources: requirements.sources.iter().map(|source| source.summary()).collect(),
            options: requirements.options().map(option).chain(bound).chain(limits).collect(),
            from_source: spec
                .from_source
                .iter()
                .cloned()
                .chain(
                    requirements
                        .sdists
                        .iter()
                        .filter(|name| !spec.from_source.iter().any(|own| super::normal_name(own) == **name))
                        .filter_map(|name| name.parse().ok()),
                )
                .collect(),
        }
    }

    /// Takes over those of `other`'s options that bear only on isolated builds.
    pub fn take_build_options(&mut self, other: &Self) {
        self.options.retain(|line| !line.starts_with(BUILD_OPTION));
        self.options.extend(other.options.iter().filter(|line| line.starts_with(BUILD_OPTION)).cloned());
    }

    /// The lines that ask for a version, an address or an index.
    pub fn pins(&self) -> impl Iterator<Item = &String> {
        let is_pin = |line: &&String| {
            line.split(';').next().is_some_and(|requirement| requirement.contains(['=', '<', '>', '/']))
        };
        self.requirements.iter().filter(is_pin).chain(&self.constraints).chain(&self.overrides).chain(&self.options)
    }
}

impl Venv {
    pub fn wheel(&self, name: &str) -> Option<&Wheel> {
        self.wheels.iter().find(|wheel| *wheel.name == *name)
    }

    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| *source.name == *name)
    }

    /// Each package whose build has an environment of its own.
    pub fn builds(&self) -> impl Iterator<Item = (&Name, &BuildEnvironment)> {
        let of_sources = self.sources.iter().filter_map(|source| Some((&source.name, source.build.as_ref()?)));
        self.wheels.iter().filter_map(|wheel| Some((&wheel.name, wheel.build.as_ref()?))).chain(of_sources)
    }

    /// Its wheels and sdists, and those that only a build gets.
    pub fn files(&self) -> impl Iterator<Item = &Wheel> {
        self.wheels.iter().chain(self.builds().flat_map(|(_, own)| &own.wheels))
    }

    pub fn installs(&self, name: &str) -> bool {
        self.wheel(name).is_some() || self.source(name).is_some()
    }

    pub fn has(&self, name: &str) -> bool {
        self.installs(name) || self.below.iter().flat_map(|below| below.packages.keys()).any(|own| **own == *name)
    }

    /// The Python that its packages are installed beside, if it has no folder of its own.
    pub fn in_place(&self) -> Option<&Below> {
        self.below.as_ref().filter(|below| below.folder == self.folder)
    }

    /// The interpreter that it is made of, which is no link in the venv.
    pub fn interpreter(&self) -> String {
        self.below.as_ref().map_or(format!("/usr/bin/python{}", self.version), |below| below.program.clone())
    }

    pub fn installation(&self) -> Installation {
        let own = Installation::in_folder(&self.folder, &self.version);
        match self.in_place() {
            Some(below) => {
                Installation { program: below.program.clone(), site_packages: below.site_packages.clone(), ..own }
            }
            None => own,
        }
    }

    /// Each package that it installs, with those that it needs.
    pub fn edges(&self) -> impl Iterator<Item = (&Name, &[Name])> {
        let sources = self.sources.iter().map(|source| (&source.name, &source.needs[..]));
        self.wheels.iter().map(|wheel| (&wheel.name, &wheel.needs[..])).chain(sources)
    }

    /// All that a package needs, at any depth.
    pub fn closure(&self, name: &str) -> HashSet<&str> {
        let needs = |name: &str| {
            self.edges()
                .find(|(own, _)| ***own == *name)
                .into_iter()
                .flat_map(|(_, needs)| needs)
                .map(|need| &**need)
                .collect::<Vec<&str>>()
        };
        let (mut all, mut pending) = (HashSet::new(), needs(name));
        while let Some(next) = pending.pop() {
            if all.insert(next) {
                pending.extend(needs(next));
            }
        }
        all
    }

    /// A line for each requirement that it does not meet, and for each package that one needs and it lacks.
    pub fn faults(&self, requests: &Requests, interpreter: &Interpreter) -> Vec<String> {
        let mut faults =
            interpreter.markers().map_or_else(|why| vec![why], |markers| requests.requirements.unmet(self, &markers));
        for (name, needs) in self.edges() {
            faults.extend(
                needs
                    .iter()
                    .filter(|need| !self.has(need))
                    .map(|need| format!("{name} needs {need}, which is not locked")),
            );
        }
        for (name, own) in self.builds() {
            let lacking = own.shared.iter().filter(|shared| !self.has(shared));
            faults.extend(lacking.map(|shared| format!("the build of {name} needs {shared}, which is not locked")));
        }
        let unread = self.sources.iter().filter(|source| source.requires.is_none());
        faults.extend(unread.map(|source| format!("what {source} needs is not locked")));
        faults
    }
}
