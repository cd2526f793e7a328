//! The test that one Python's installed packages fit together, as `pip check` has it.
//!
//! The image only lists its packages. They are judged here, where it is known which conflicts the lock has accepted.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::MarkerEnvironment;
use serde::Deserialize;

use super::{Expect, Test};
use crate::ecosystems::python::{Distribution, Venv, allows, normal_name, parse};
use crate::formats::shell;
use crate::image::plan::{LockedImage, Plan};
use crate::model::{Installation, Provider, distribution_of, wording};

/// What the lock and the spec say of one Python's packages. Names are in their normal form.
#[derive(Debug, Default)]
pub struct LockedPackages {
    /// The version of each that the base or conda has brought.
    below: BTreeMap<String, String>,
    /// The version of each locked wheel.
    wheels: BTreeMap<String, String>,
    /// Those that are built from source, and so are known only once they are built.
    built: BTreeSet<String>,
    /// Nothing that a package requires of these counts.
    overridden: BTreeSet<String>,
    /// Nothing that these require counts.
    restated: BTreeSet<String>,
    /// The Python is the base's, and may have packages in places that the lock does not list.
    is_of_base: bool,
}

/// What data/probes/distributions.py prints.
#[derive(Deserialize)]
struct Listing {
    markers: MarkerEnvironment,
    distributions: Vec<Installed>,
    /// The metadata folders that conda's records list.
    conda_folders: Vec<String>,
}

#[derive(Deserialize)]
struct Installed {
    name: String,
    version: String,
    requires: Vec<String>,
    /// The name of its metadata folder.
    folder: String,
    is_condas: bool,
    is_systems: bool,
    is_in_site_packages: bool,
}

pub(super) fn test(plan: &Plan, known: &LockedImage, python: &Installation) -> Test {
    let probe = include_str!("../../../data/probes/distributions.py");
    let script = format!("{} -I -B -W ignore -c {}", shell::quote(&python.program), shell::quote(probe));
    let expect = Expect::PackagesFit(LockedPackages::of(plan, known, python));
    Test::built_in(format!("the packages of {} fit together", python.folder), script, expect)
}

fn is_same_version(one: &str, other: &str) -> bool {
    let normal = |version| Some(Distribution::named("any", version)?.1.version.parse::<pep440_rs::Version>().ok());
    normal(one).is_some() && normal(one) == normal(other)
}

impl Installed {
    fn has_version(&self, version: &str) -> bool {
        // The lock has read the base's versions from the folders' names.
        let of_folder = distribution_of(&self.folder).map(|(_, version)| version);
        of_folder.into_iter().chain([&*self.version]).any(|own| is_same_version(own, version))
    }
}

impl LockedPackages {
    fn of(plan: &Plan, known: &LockedImage, python: &Installation) -> Self {
        let venvs: Vec<&Venv> = known.entry.lineage().into_iter().flat_map(|one| &one.venvs).collect();
        // A venv on top of another Python sees what has been installed into that one.
        let lower = venvs.iter().filter(|venv| venv.folder == python.folder).filter_map(|venv| venv.below.as_ref());
        let folders: BTreeSet<&String> = lower.map(|below| &below.folder).chain([&python.folder]).collect();
        let mut all = Self::default();
        for (target, entry) in plan.target.lineage().iter().zip(known.entry.lineage()) {
            let own = target.environment.venvs.iter().zip(&entry.venvs);
            for (requests, venv) in own.filter(|(_, venv)| folders.contains(&venv.folder)) {
                all.add(venv);
                all.overridden.extend(requests.requirements.waived());
                all.restated.extend(requests.requirements.settings.with_other_needs.iter().cloned());
            }
        }
        all
    }

    fn add(&mut self, venv: &Venv) {
        match &venv.below {
            None => *self = Self::default(),
            Some(below) => {
                self.is_of_base |= below.from == Provider::Base;
                let is_new = |name: &str| !self.wheels.contains_key(name) && !self.built.contains(name);
                let packages = below.packages.iter().filter(|(name, _)| is_new(name));
                self.below.extend(packages.map(|(name, version)| (name.to_string(), version.to_string())));
            }
        }
        for wheel in &venv.wheels {
            self.built.remove(&*wheel.name);
            self.built.extend(wheel.is_sdist().then(|| wheel.name.to_string()));
            self.wheels.insert(wheel.name.to_string(), wheel.version.to_string());
        }
        self.built.extend(venv.sources.iter().map(|source| source.name.to_string()));
    }

    /// Whether the base, the system's packages or conda have brought it.
    fn is_from_below(&self, package: &Installed) -> bool {
        let name = normal_name(&package.name);
        let is_listed = self.below.get(&name).is_some_and(|version| package.has_version(version));
        let is_unlisted = self.is_of_base && !(package.is_in_site_packages && package.folder.ends_with(".dist-info"));
        let is_replaced = self.built.contains(&name) || self.is_locked_wheel(package);
        !is_replaced && (package.is_condas || package.is_systems || is_listed || is_unlisted)
    }

    fn is_locked_wheel(&self, package: &Installed) -> bool {
        let name = normal_name(&package.name);
        !self.built.contains(&name) && self.wheels.get(&name).is_some_and(|version| package.has_version(version))
    }

    /// Whether the image was to have a package of this name.
    fn has(&self, name: &str, listing: &Listing) -> bool {
        let is_condas = |folder: &String| distribution_of(folder).is_some_and(|(own, _)| normal_name(own) == name);
        self.below.contains_key(name)
            || self.wheels.contains_key(name)
            || self.built.contains(name)
            || (!self.is_of_base && listing.conda_folders.iter().any(is_condas))
    }

    /// Whether the lock was made with this conflict in it. `found` has the name that `package` requires.
    fn accepts(&self, package: &Installed, name: &str, found: Option<&Installed>, listing: &Listing) -> bool {
        let is_as_locked = self.is_from_below(package) || self.is_locked_wheel(package);
        match found {
            _ if self.overridden.contains(name) || self.restated.contains(&normal_name(&package.name)) => true,
            None => is_as_locked && !self.has(name, listing),
            Some(found) if self.is_from_below(found) => is_as_locked,
            // Locking warns of a wheel that replaces what the base's or conda's packages need.
            Some(found) => self.is_locked_wheel(found) && self.is_from_below(package),
        }
    }

    /// `stdout` is the probe's. A requirement that cannot be parsed is passed over, as pip does.
    pub(super) fn judge(&self, stdout: &str) -> Result<(), String> {
        // A .pth file may print something first.
        let listing: Listing = serde_json::from_str(stdout.lines().rfind(|line| line.starts_with('{')).unwrap_or(""))
            .map_err(|error| format!("its list of packages cannot be read: {error}"))?;
        let mut by_name: BTreeMap<String, Vec<&Installed>> = BTreeMap::new();
        listing.distributions.iter().for_each(|own| by_name.entry(normal_name(&own.name)).or_default().push(own));
        let mut conflicts = BTreeSet::new();
        // Where an upgrade has left old metadata behind, nothing tells which version's requirements hold.
        for package in by_name.values().filter(|copies| copies.len() == 1).flatten() {
            let lines = package.requires.iter().filter_map(|line| Some((line, parse::requirement(line).ok()?)));
            for (line, requirement) in lines.filter(|(_, parsed)| parsed.evaluate_markers(&listing.markers, &[])) {
                let name = normal_name(line);
                let copies = by_name.get(&name).map_or(&[][..], Vec::as_slice);
                let is_met = copies.iter().any(|copy| allows(&requirement, &copy.version));
                let is_accepted = |found| self.accepts(package, &name, found, &listing);
                if is_met || copies.iter().copied().map(Some).chain(copies.is_empty().then_some(None)).any(is_accepted)
                {
                    continue;
                }
                let needed = line.split(';').next().unwrap_or(line).trim();
                let found = copies.first().map_or(format!("{name} is not installed"), |found| {
                    format!("{} {} is installed", found.name, found.version)
                });
                conflicts.insert(format!("{} {} needs {needed}, and {found}", package.name, package.version));
            }
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        let way_out = "where a conflict is meant, name the needed package under `python.overrides`".to_owned();
        Err(wording::join(conflicts.iter().take(12).chain([&way_out]), "\n"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ecosystems::python::Interpreter;
    use crate::model::{Libc, Platform};

    /// Each package is `name version [conda][, requirement]...`.
    fn judged(locked: &LockedPackages, packages: &[&str]) -> Result<(), String> {
        let describe = |line: &&str| {
            let mut parts = line.split(", ");
            let words: Vec<&str> = parts.next().unwrap().split(' ').collect();
            json!({
                "name": words[0], "version": words[1], "requires": parts.collect::<Vec<_>>(),
                "folder": format!("{}-{}.dist-info", words[0], words[1]),
                "is_condas": words.len() > 2, "is_systems": false, "is_in_site_packages": true,
            })
        };
        let python =
            Interpreter { version: "3.11".parse().unwrap(), patch: 2, platform: Platform::HOST, libc: Libc::Musl {} };
        let distributions: Vec<_> = packages.iter().map(describe).collect();
        let conda_folders = ["of_conda-1.dist-info"];
        let listing = json!({"markers": python.markers().unwrap(), "distributions": distributions, "conda_folders": conda_folders});
        locked.judge(&listing.to_string())
    }

    #[test]
    fn only_a_conflict_that_the_lock_has_not_accepted_fails() {
        let versions = |names: &[&str]| names.iter().map(|name| ((*name).to_owned(), "1".to_owned())).collect();
        let locked = LockedPackages {
            below: versions(&["base", "old"]),
            wheels: versions(&["app", "lib", "forced"]),
            built: ["own".to_owned()].into(),
            overridden: ["forced".to_owned()].into(),
            restated: BTreeSet::new(),
            is_of_base: false,
        };
        for packages in [
            &["app 1, lib>=1, gone; os_name == 'nt', more; extra == 'x', odd>=1.*x", "lib 1"][..],
            &["app 1, forced>=2", "own 1, forced>=2", "forced 1"],
            &["base 1, absent, old>=2, lib<1", "old 1", "lib 1"],
            &["tool 1 conda, absent, part>=2", "part 0.0.0 conda", "app 1, part>=2"],
        ] {
            assert_eq!(judged(&locked, packages), Ok(()), "{packages:?}");
        }
        for (packages, conflict) in [
            (&["app 1, lib<2", "lib 2"][..], "app 1 needs lib<2, and lib 2 is installed"),
            (&["app 1, lib>=2", "lib 1"], "app 1 needs lib>=2, and lib 1 is installed"),
            (&["app 1, lib"], "app 1 needs lib, and lib is not installed"),
            (&["base 1, old<2", "old 2"], "base 1 needs old<2, and old 2 is installed"),
            (&["tool 1 conda, of-conda"], "tool 1 needs of-conda, and of-conda is not installed"),
            (&["app 1, own>=2", "own 1"], "app 1 needs own>=2, and own 1 is installed"),
            (&["own 1, absent"], "own 1 needs absent, and absent is not installed"),
            (&["added 1, old>=2", "old 1"], "added 1 needs old>=2, and old 1 is installed"),
        ] {
            assert!(judged(&locked, packages).unwrap_err().starts_with(conflict), "{packages:?}");
        }
    }
}
