//! What the lock holds for one environment, cell and platform.

use std::sync::Arc;

use super::Inputs;
use crate::ecosystems::base::Record;
use crate::ecosystems::{conda, fetches, python, system};
use crate::model::{Libc, Number, Origin, Platform, PythonVersion};
use crate::project::Target;

/// An environment's id, and a platform.
pub type Key = (String, Platform);

#[derive(Clone, PartialEq)]
pub struct Locked {
    pub id: String,
    pub platform: Platform,
    /// The tools are here too, since the spec gives all there is to lock of them.
    pub inputs: Inputs,
    /// The image or bootstrap at the bottom, below any parent.
    pub base: Arc<Record>,
    /// The environment that it starts from.
    pub parent: Option<Arc<Locked>>,
    pub system: system::Locked,
    pub prefixes: Vec<conda::Prefix>,
    pub venvs: Vec<python::Venv>,
    /// In the order of their names.
    pub fetches: Vec<fetches::Locked>,
}

impl Locked {
    pub fn key(&self) -> Key {
        (self.id.clone(), self.platform)
    }

    /// The environments that its image is made of, from the bottom to itself.
    pub fn lineage(&self) -> Vec<&Locked> {
        let mut all: Vec<&Locked> = std::iter::successors(Some(self), |locked| locked.parent.as_deref()).collect();
        all.reverse();
        all
    }

    pub fn wheels(&self) -> impl Iterator<Item = &python::Wheel> {
        self.venvs.iter().flat_map(|venv| &venv.wheels)
    }

    /// Every system package of its image.
    pub fn system_packages(&self) -> system::Installed<'_> {
        let origin = |one: &Self| if std::ptr::eq(one, self) { Origin::Lock } else { Origin::Parent(one.id.clone()) };
        let changes = self.lineage().into_iter().map(|one| (origin(one), &one.system)).collect();
        system::Installed { changes, ..self.base.packages(self.platform) }
    }

    /// The upstream version of one system package in its image.
    pub fn package_version(&self, name: &str) -> Option<Number> {
        self.system_packages().version(name)
    }

    /// The whole of a conda prefix, with what the environments below have put there.
    pub fn in_prefix(&self, folder: &str) -> Vec<&conda::Package> {
        let prefixes = self.lineage().into_iter().flat_map(|locked| &locked.prefixes);
        prefixes.filter(|prefix| prefix.folder == folder).flat_map(|prefix| &prefix.packages).collect()
    }

    pub fn has_same_pythons(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.lineage(), other.lineage());
        ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(a, b)| (&a.prefixes, &a.venvs) == (&b.prefixes, &b.venvs))
    }

    /// The patch release of one of the distribution's Pythons.
    pub fn system_python_patch(&self, version: &PythonVersion) -> Option<u32> {
        let names = [format!("python{}", version.number), format!("python3{}", version.minor()), "python3".to_owned()];
        let of_package = |name: &String| self.package_version(name).filter(|own| own.cut(2) == version.number.cut(2));
        names.iter().find_map(of_package)?.parts().get(2).copied()
    }

    /// Where nothing tells, the oldest that most wheels are built for.
    pub fn libc(&self) -> Libc {
        let of_package = self.system_packages().glibc().map(|version| Libc::Glibc { glibc: version.minor() });
        of_package.or(self.base.libc).unwrap_or(Libc::Glibc { glibc: 28 })
    }

    pub fn interpreter(&self, venv: &python::Venv) -> python::Interpreter {
        python::Interpreter {
            version: venv.version.clone(),
            patch: venv
                .below
                .as_ref()
                .map(|below| below.patch)
                .or_else(|| self.system_python_patch(&venv.version))
                .unwrap_or(0),
            platform: self.platform,
            libc: self.libc(),
        }
    }

    /// Whether both install the same files for the same inputs. One may know more about them.
    pub fn is_same_choice(&self, other: &Self) -> bool {
        let files = |locked: &Self| -> Vec<_> {
            locked
                .venvs
                .iter()
                .map(|venv| {
                    (
                        venv.version.clone(),
                        venv.files().map(|wheel| wheel.sha256.clone()).collect::<Vec<_>>(),
                        venv.sources.clone(),
                    )
                })
                .collect()
        };
        (&self.inputs, &self.system, &self.prefixes) == (&other.inputs, &other.system, &other.prefixes)
            && self.fetches == other.fetches
            && self.base.is_same(&other.base)
            && files(self) == files(other)
    }

    /// A line for each way in which it is not whole, is not closed under its dependencies, or fails `target`'s requests.
    pub fn faults(&self, target: &Target) -> Vec<String> {
        let environment = &target.environment;
        let below = match &self.parent {
            Some(parent) => system::Installed { is_partial: self.base.is_partial, ..parent.system_packages() },
            None => self.base.packages(self.platform),
        };
        // On a base that can install nothing, the requests hold only what tools would like for unpacking.
        let requests = self.base.can_install().then_some(&environment.system);
        let mut faults = self.system.faults(&below, requests, environment);
        match target.sources(&self.base) {
            Ok(sources) => faults.extend(self.system.strays(&sources)),
            Err(invalid) => faults.push(invalid.message.clone()),
        }
        faults.extend(
            environment
                .prefixes
                .iter()
                .flat_map(|requests| requests.faults(self.platform, &self.in_prefix(&requests.prefix))),
        );
        for (requests, venv) in environment.venvs.iter().zip(&self.venvs) {
            faults.extend(venv.faults(requests, &self.interpreter(venv)));
        }
        faults
    }
}
