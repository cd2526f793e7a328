//! What an image holds, made from a lock entry or read from the image itself.
//!
//! `list`, `why`, `diff`, `doctor`, the SBOMs, the CUDA rules and the smoke tests all read it, so they cannot disagree.

mod activation;
pub mod diff;
mod inspect;
mod requested;
mod variables;
pub mod why;

use std::collections::HashSet;
use std::sync::Arc;

use crate::ecosystems::base::Record;
use crate::ecosystems::{conda, python};
use crate::lock::Locked;
use crate::model::{Artifact, Ecosystem, Installation, KnownVariables, Name, Origin, Os, Platform, Provider};
pub use inspect::Inspector;
pub use requested::requested_layout;
pub use variables::{ImageVariables, added_variables, declared_variables, image_variables, layout, needed_of_base};

pub struct Inventory {
    pub os: Option<Os>,
    pub platform: Option<Platform>,
    /// Known only from a lock.
    pub base: Option<Arc<Record>>,
    /// In the order of their ecosystems and names.
    pub artifacts: Vec<Artifact>,
    /// The ecosystems of which `artifacts` is the whole truth. Of any other, nothing is known.
    pub ecosystems: Vec<Ecosystem>,
    /// The one on PATH first. Known only from a lock, as the next is.
    pub pythons: Vec<Installation>,
    /// The conda prefixes, the one on PATH first.
    pub prefixes: Vec<String>,
    /// They come from the spec, so a lock alone has none.
    pub variables: Option<KnownVariables>,
}

impl Inventory {
    pub fn of_locked(locked: &Locked) -> Self {
        let (mut artifacts, mut pythons, mut prefixes) = (Vec::new(), Pythons::default(), Vec::new());
        let mut tools = HashSet::new();
        // From the top down, since each environment hides what those below have under the same name or folder.
        for one in locked.lineage().into_iter().rev() {
            let origin = if std::ptr::eq(one, locked) { Origin::Lock } else { Origin::Parent(one.id.clone()) };
            one.venvs.iter().for_each(|venv| pythons.add(venv, &origin));
            for conda::Prefix { folder, packages } in &one.prefixes {
                artifacts.extend(packages.iter().map(|package| package.artifact(folder, origin.clone())));
                let version = packages.iter().find_map(conda::Package::python_version);
                version.into_iter().for_each(|version| pythons.note(Installation::in_folder(folder, &version)));
                prefixes.extend((!prefixes.contains(folder)).then(|| folder.clone()));
            }
            artifacts.extend(one.fetches.iter().map(|fetch| fetch.artifact(origin.clone())));
            artifacts.extend(
                one.inputs
                    .tools
                    .iter()
                    .filter(|tool| tools.insert(&tool.name))
                    .map(|tool| tool.artifact(origin.clone())),
            );
        }
        artifacts.extend(locked.system_packages().artifacts());
        let (pythons, wheels) = pythons.finish();
        artifacts.extend(wheels);
        sort(&mut artifacts);
        Self {
            os: Some(locked.base.os.clone()),
            platform: Some(locked.platform),
            base: Some(locked.base.clone()),
            artifacts,
            ecosystems: Ecosystem::ALL.into(),
            pythons,
            prefixes,
            variables: None,
        }
    }

    pub fn of(&self, ecosystem: Ecosystem) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(move |artifact| artifact.ecosystem == ecosystem)
    }

    pub fn in_venv<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a Artifact> {
        self.of(Ecosystem::Python).filter(move |artifact| artifact.prefix.as_deref() == Some(folder))
    }

    pub fn is_native(&self, artifact: &Artifact) -> bool {
        self.platform.is_none_or(|platform| artifact.is_native(platform))
    }

    /// What a program meets: not the packages of other architectures, nor those of venvs and prefixes that are not on PATH.
    pub fn active(&self) -> impl Iterator<Item = &Artifact> {
        let is_on_path = |artifact: &Artifact| {
            let first = match artifact.ecosystem {
                Ecosystem::Python => self.pythons.first().map(|python| &python.folder),
                Ecosystem::Conda => self.prefixes.first(),
                Ecosystem::Apt | Ecosystem::Rpm | Ecosystem::Tool | Ecosystem::Fetch => None,
            };
            first.is_none_or(|folder| artifact.prefix.as_ref() == Some(folder))
        };
        self.artifacts.iter().filter(move |artifact| self.is_native(artifact) && is_on_path(artifact))
    }

    /// `name` is Debian's, and stands for its like among rpm packages too.
    pub fn has_system_package(&self, name: &str) -> bool {
        self.has(Ecosystem::Apt, name) || self.has(Ecosystem::Rpm, &crate::ecosystems::system::rpm_name(name))
    }

    pub fn has(&self, ecosystem: Ecosystem, name: &str) -> bool {
        self.of(ecosystem).any(|artifact| artifact.name == name)
    }
}

/// The Pythons of an image and their packages, gathered from the top environment down.
#[derive(Default)]
struct Pythons<'a> {
    all: Vec<Installation>,
    artifacts: Vec<Artifact>,
    /// The venvs that were made anew, and hide all that was in their folder.
    cleared: HashSet<&'a str>,
    /// The packages of the base, which any environment may have replaced.
    of_base: Vec<Artifact>,
}

impl<'a> Pythons<'a> {
    fn note(&mut self, python: Installation) {
        if !self.all.iter().any(|known| known.folder == python.folder) {
            self.all.push(python);
        }
    }

    fn add(&mut self, venv: &'a python::Venv, origin: &Origin) {
        if self.cleared.contains(&*venv.folder) {
            return;
        }
        self.cleared.extend(venv.in_place().is_none().then_some(&*venv.folder));
        self.note(venv.installation());
        let wheels = venv.wheels.iter().map(|wheel| wheel.artifact(&venv.folder, origin.clone()));
        self.artifacts
            .extend(wheels.chain(venv.sources.iter().map(|source| source.artifact(&venv.folder, origin.clone()))));
        let below = venv.below.iter().filter(|below| below.from == Provider::Base).flat_map(|below| &below.packages);
        let artifact = |(name, version): (&Name, &_)| Artifact {
            prefix: Some(venv.folder.clone()),
            ..Artifact::new(Ecosystem::Python, name, std::ops::Deref::deref(version), Origin::Base)
        };
        self.of_base.extend(below.map(artifact));
    }

    fn finish(self) -> (Vec<Installation>, Vec<Artifact>) {
        let mut seen = HashSet::new();
        let all = self.artifacts.into_iter().chain(self.of_base);
        (self.all, all.filter(|artifact| seen.insert((artifact.prefix.clone(), artifact.name.clone()))).collect())
    }
}

fn sort(artifacts: &mut [Artifact]) {
    artifacts.sort_by(|a, b| (a.ecosystem, &a.name, &a.version).cmp(&(b.ecosystem, &b.name, &b.version)));
}
