//! What a project says beside its requirements: how versions are chosen, and how sdists are built.

use std::collections::{BTreeMap, BTreeSet};

use super::normal_name;
use crate::model::{PythonVersion, Sha256, VariableName};

/// Stands for every package in a set of names, as it does for pip.
pub const ALL: &str = ":all:";
/// Starts those of the lock's options that bear only on isolated builds.
pub const BUILD_OPTION: &str = "--build ";

/// What a package needs, given in place of its own metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct Stated {
    pub name: String,
    /// `None` for every version.
    pub version: Option<String>,
    /// As `Requires-Dist` lines.
    pub requires: Vec<String>,
    pub extras: BTreeSet<String>,
    /// It is from the project's lock, which knows only the extras that the project uses.
    pub is_of_lock: bool,
}

/// The time after which uploads are not chosen.
#[derive(Clone, Debug, PartialEq)]
pub enum Cutoff {
    Date(String),
    /// Such as `7 days`. It steers a new choice, and says nothing of one that is locked.
    Span(String),
    Never,
}

#[derive(Clone, Debug, Default)]
pub struct Cutoffs {
    pub all: Option<Cutoff>,
    pub packages: BTreeMap<String, Cutoff>,
    /// By an index's address.
    pub indexes: BTreeMap<String, Cutoff>,
}

#[derive(Clone, Debug)]
pub struct IndexLogin {
    /// The name in `UV_INDEX_<NAME>_PASSWORD`.
    pub name: Option<String>,
    pub url: String,
    pub user: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub cutoffs: Cutoffs,
    /// Keys of uv.toml with their values as TOML.
    pub for_uv: BTreeMap<&'static str, String>,
    /// The project's `dependency-metadata`.
    pub restated: Vec<Stated>,
    /// What each package needs by the project's own lock.
    pub of_lock: Vec<Stated>,
    /// Packages for which some other package's requirement has been set aside.
    pub waived: BTreeSet<String>,
    /// Packages whose own metadata has been set aside.
    pub with_other_needs: BTreeSet<String>,
    /// For a Poetry project with no lock.
    pub oldest_python: Option<PythonVersion>,
    pub logins: Vec<IndexLogin>,
    pub uses_keyring: bool,
}

#[derive(Clone, Debug, Default)]
pub struct BuildSettings {
    /// Packages that must have a wheel.
    pub forbidden: BTreeSet<String>,
    /// Sdists that are built beside the locked wheels.
    pub unisolated: BTreeSet<String>,
    pub constraints: Vec<String>,
    /// `KEY=VALUE` for the backend of every build.
    pub config_settings: Vec<String>,
    pub of_package: BTreeMap<String, PackageBuild>,
}

#[derive(Clone, Debug, Default)]
pub struct PackageBuild {
    pub requirements: Vec<String>,
    /// Packages that the build gets in the version that the image has.
    pub shared: Vec<String>,
    pub variables: BTreeMap<VariableName, String>,
    pub config_settings: Vec<String>,
}

impl Stated {
    /// It has the extras that its lines name.
    pub fn new(name: &str, version: Option<&str>, requires: Vec<String>) -> Self {
        let tests =
            requires.iter().filter_map(|line| Some(line.split_once(';')?.1)).flat_map(|own| own.split("extra").skip(1));
        let named = tests.filter_map(|test| test.trim_start().strip_prefix("==")?.split(['\'', '"']).nth(1));
        let extras = named.map(normal_name).filter(|name| !name.is_empty()).collect();
        Self { name: normal_name(name), version: version.map(str::to_owned), requires, extras, is_of_lock: false }
    }
}

impl Cutoffs {
    /// Without those that mean something else each day.
    pub fn dated(&self) -> Self {
        let fixed = |own: &Cutoff| if let Cutoff::Span(_) = own { Cutoff::Never } else { own.clone() };
        let each = |all: &BTreeMap<String, Cutoff>| all.iter().map(|(key, own)| (key.clone(), fixed(own))).collect();
        let all = self.all.clone().filter(|own| matches!(own, Cutoff::Date(_)));
        Self { all, packages: each(&self.packages), indexes: each(&self.indexes) }
    }
}

impl Settings {
    /// As the lock's inputs hold them.
    pub fn summary(&self) -> impl Iterator<Item = String> {
        let date = |own: &Cutoff| if let Cutoff::Date(date) = own { Some(date.replace(' ', "")) } else { None };
        let of_all = self.cutoffs.all.iter().filter_map(date).map(|date| format!("--exclude-newer {date}"));
        let of_packages = self
            .cutoffs
            .packages
            .iter()
            .filter_map(move |(name, own)| Some(format!("--exclude-newer {name}={}", date(own)?)));
        let of_indexes =
            self.cutoffs.indexes.values().filter_map(date).map(|date| format!("--exclude-newer index={date}"));
        let restated = self.restated.iter().map(|own| {
            format!("--dependency-metadata {} {}", own.name, Sha256::of_value(&(&own.version, &own.requires)).short())
        });
        let for_uv = self.for_uv.iter().map(|(key, value)| format!("--{key} {value}"));
        of_all.chain(of_packages).chain(of_indexes).chain(restated).chain(for_uv)
    }

    /// Whether uv must be recent to understand them.
    pub fn need_recent_uv(&self) -> bool {
        let Cutoffs { all, packages, indexes } = &self.cutoffs;
        !(self.for_uv.is_empty() && packages.is_empty() && indexes.is_empty()) || matches!(all, Some(Cutoff::Span(_)))
    }
}

impl BuildSettings {
    pub fn forbids(&self, name: &str) -> bool {
        self.forbidden.contains(name) || self.forbidden.contains(ALL)
    }

    pub fn isolates(&self, name: &str) -> bool {
        !self.unisolated.contains(name) && !self.unisolated.contains(ALL)
    }

    /// As the lock's inputs hold them.
    pub fn summary(&self) -> impl Iterator<Item = String> {
        let more = self.of_package.iter().flat_map(|(name, own)| {
            own.requirements.iter().chain(&own.shared).map(move |line| format!("{name} with {line}"))
        });
        let unisolated = self.unisolated.iter().map(|name| format!("{name} beside the wheels"));
        self.constraints.iter().cloned().chain(more).chain(unisolated).map(|line| format!("{BUILD_OPTION}{line}"))
    }
}
