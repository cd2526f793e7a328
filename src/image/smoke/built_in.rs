//! The tests that every image gets, and what a test's output is held against.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::LockedPackages;
use super::{FILES, Test, last_lines};
use crate::diagnostic::Position;
use crate::ecosystems::system::Queries;
use crate::formats::contents::loader::DRIVER_LIBRARIES;
use crate::formats::shell;
use crate::image::preflight::Import;
use crate::lock::inventory::Inventory;
use crate::model::wording::{self, some_of};
use crate::model::{Artifact, Ecosystem, Installation, Number, Origin, Range};

/// What the standard output of a command that has succeeded must be.
#[derive(Debug)]
pub enum Expect {
    Success,
    Holds(String),
    /// A version after the text `after`, which agrees with the lock's and lies in the range.
    Version {
        after: &'static str,
        locked: Number,
        range: Option<Range>,
    },
    /// Lines of a name and a version: these and no others. Names in `free` may differ, and match before a `:`. A `*` there stands for all.
    Listing {
        locked: BTreeMap<String, String>,
        free: BTreeSet<String>,
    },
    /// A list of one Python's packages, with no conflict but those that the lock has accepted.
    PackagesFit(LockedPackages),
}

impl Expect {
    pub(super) fn judge(&self, stdout: &str) -> Result<(), String> {
        match self {
            Self::Holds(text) if !stdout.contains(text) => {
                Err(format!("its output lacks `{text}`\n{}", last_lines(stdout)))
            }
            Self::Success | Self::Holds(_) => Ok(()),
            Self::PackagesFit(locked) => locked.judge(stdout),
            Self::Version { after, locked, range } => {
                let actual = stdout.split_once(after).and_then(|(_, rest)| Number::leading(rest.trim()));
                match (actual, range) {
                    (None, _) => Err(format!("it printed no version\n{}", last_lines(stdout))),
                    (Some(actual), Some(range)) if !range.allows(&actual) => {
                        Err(format!("it is {actual}, which is outside `{range}`; the lock has {locked}"))
                    }
                    (Some(actual), _) if actual.against(locked).is_ne() => {
                        Err(format!("it is {actual}, and the lock has {locked}"))
                    }
                    _ => Ok(()),
                }
            }
            Self::Listing { locked, free } => {
                let actual: BTreeMap<String, &str> = stdout
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .map(|(key, version)| (key.to_owned(), version))
                    .collect();
                let difference = |key: &String| match (actual.get(key), locked.get(key)) {
                    _ if free.contains("*") || free.contains(key.split_once(':').map_or(&**key, |(name, _)| name)) => {
                        None
                    }
                    (Some(version), None) => Some(format!("{key} {version} is installed and not locked")),
                    (None, Some(version)) => Some(format!("{key} {version} is locked and not installed")),
                    (Some(ours), Some(theirs)) if ours != theirs => {
                        Some(format!("{key} is {ours}, and the lock has {theirs}"))
                    }
                    _ => None,
                };
                let differences: Vec<String> = actual
                    .keys()
                    .chain(locked.keys())
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .filter_map(difference)
                    .collect();
                if differences.is_empty() { Ok(()) } else { Err(some_of(differences, 12)) }
            }
        }
    }
}

/// That the package manager has the locked packages, each fully installed. Those in `free` may differ.
fn system_packages(inventory: &Inventory, queries: Queries, free: BTreeSet<String>) -> Vec<Test> {
    let entry = |package: &Artifact| {
        (format!("{}:{}", package.name, package.architecture.as_deref().unwrap_or("all")), package.version.clone())
    };
    let locked = inventory.of(queries.ecosystem).map(entry).collect();
    vec![
        Test::built_in("the installed packages equal the lock", queries.list, Expect::Listing { locked, free }),
        Test::built_in(queries.audit_name, queries.audit, Expect::Success),
    ]
}

/// That the image holds what its lock says. A step may change the `unlocked` packages of the system, and the
/// `replaced` ones of Python.
pub fn of_inventory(inventory: &Inventory, unlocked: BTreeSet<String>, replaced: &BTreeSet<String>) -> Vec<Test> {
    let database = inventory.base.as_ref().filter(|base| base.can_install()).and_then(|base| base.system.as_ref());
    // Where the spec locks no rpm package, a step may call dnf as it likes.
    let database = database.filter(|own| {
        own.ecosystem() != Ecosystem::Rpm || inventory.of(Ecosystem::Rpm).any(|one| one.origin != Origin::Base)
    });
    let mut tests = database.map_or(Vec::new(), |database| system_packages(inventory, database.queries(), unlocked));
    tests.extend(inventory.prefixes.iter().map(|prefix| conda_packages(inventory, prefix)));
    tests.extend(inventory.prefixes.first().map(|prefix| activation(prefix)));
    for Installation { folder, program, .. } in &inventory.pythons {
        // Only the locked wheels are compared: a step may well install the project's own package.
        let list = "import sys, importlib.metadata as m\nfor name in sys.argv[1:]: print(name, m.version(name))";
        let wheels = || {
            inventory.in_venv(folder).filter(|wheel| wheel.origin != Origin::Base && !replaced.contains(&wheel.name))
        };
        let script = format!(
            "{} -I -c {} {}",
            shell::quote(program),
            shell::quote(list),
            wording::join(wheels().map(|wheel| &wheel.name), " ")
        );
        let locked = wheels().map(|wheel| (wheel.name.clone(), wheel.version.clone())).collect();
        // A build from source may add to its version, or be the first to tell it.
        let free = wheels()
            .filter(|wheel| wheel.sha256.is_none() || !wheel.qualifiers.is_empty())
            .map(|wheel| wheel.name.clone())
            .collect();
        tests.push(Test::built_in(format!("{folder} has the locked wheels"), script, Expect::Listing { locked, free }));
    }
    tests
}

/// In a process of its own, with no GPU.
pub(super) fn import(import: &Import, at: &Position) -> Test {
    // With this name no module can be mistaken for it.
    let probe = ("import-probe.py".to_owned(), include_bytes!("../../../data/probes/imports.py").to_vec());
    let (path, driver) = (format!("{FILES}/{}", probe.0), DRIVER_LIBRARIES.join(","));
    let words = [&*import.program, "-B", "-W", "ignore", &path, &driver, &import.package];
    let script =
        wording::join(words.into_iter().chain(import.modules.iter().map(String::as_str)).map(shell::quote), " ");
    Test { at: Some(at.clone()), files: vec![probe], ..Test::built_in(import.test_name(), script, Expect::Success) }
}

fn conda_packages(inventory: &Inventory, prefix: &str) -> Test {
    let script = format!(r"ls {prefix}/conda-meta | sed -n 's/^\(.*\)-\([^-]*\)-[^-]*\.json$/\1 \2/p'");
    let packages = inventory.of(Ecosystem::Conda).filter(|package| package.prefix.as_deref() == Some(prefix));
    let locked = packages.map(|package| (package.name.clone(), package.version.clone())).collect();
    Test::built_in(
        format!("{prefix} has the locked conda packages"),
        script,
        Expect::Listing { locked, free: BTreeSet::new() },
    )
}

/// The real scripts judge what the host has made of their text.
fn activation(prefix: &str) -> Test {
    let script = format!(
        "command -v bash >/dev/null || {{ echo 'it needs bash in the image'; exit {}; }}\nbash -c {} activation {prefix}",
        super::CANNOT_RUN,
        shell::quote(include_str!("../../../data/probes/activation.sh"))
    );
    Test::built_in("the image has the variables of conda's activation", script, Expect::Success)
}
