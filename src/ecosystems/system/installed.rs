//! The system packages of a locked image: those of its base, as each environment in turn has changed them.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Database, Locked};
use crate::ecosystems::{apt, rpm};
use crate::model::{Artifact, Number, Origin, Platform};

pub struct Installed<'a> {
    pub base: Option<&'a Database>,
    /// The database has only the packages' names and versions, and not their relations.
    pub is_partial: bool,
    /// What each environment has changed, from the bottom up.
    pub changes: Vec<(Origin, &'a Locked)>,
    pub platform: Platform,
}

impl Installed<'_> {
    /// The upstream version of a package of the image's own architecture.
    pub fn version(&self, name: &str) -> Option<Number> {
        let Database::Apt(base) = self.base? else {
            return Number::leading(rpm::upstream(&self.rpm().iter().find(|own| own.name == name)?.version));
        };
        let is_wanted = |control: &&apt::Control| *control.name == *name && control.runs_on(self.platform);
        for (_, locked) in self.changes.iter().rev() {
            if let Some(control) = locked.apt().debs().map(|deb| &deb.control).find(is_wanted) {
                return Number::leading(control.version.upstream());
            }
            if locked.apt().layers.iter().flat_map(|layer| &layer.remove).any(|removed| **removed == *name) {
                return None;
            }
        }
        Number::leading(base.packages.iter().map(|package| &package.control).find(is_wanted)?.version.upstream())
    }

    /// Whether a package has one of these names, or provides it.
    pub fn provides_any(&self, names: &[&str]) -> bool {
        // A toolset's compiler has the usual name after the toolset's own.
        let is_it = |own: &str, name: &str| {
            own == name || (own.starts_with("gcc-toolset-") && own.ends_with(&format!("-{name}")))
        };
        let of_rpm = self.rpm().iter().any(|own| names.iter().any(|name| is_it(&own.name, &super::rpm_name(name))));
        of_rpm
            || self.apt().iter().any(|package| {
                let provided = package.control.fields.get("provides").into_iter().flat_map(|all| all.split(','));
                provided
                    .filter_map(|one| one.split_whitespace().next())
                    .chain([&*package.control.name])
                    .any(|own| names.contains(&own))
            })
    }

    pub fn glibc(&self) -> Option<Number> {
        self.version(self.base?.glibc_package())
    }

    pub fn artifacts(&self) -> Vec<Artifact> {
        let Some(Database::Apt(base)) = self.base else {
            let origin = |package: &Arc<rpm::Package>| {
                let own = self
                    .changes
                    .iter()
                    .rfind(|(_, locked)| locked.rpm().install.iter().any(|new| Arc::ptr_eq(new, package)));
                own.map_or(Origin::Base, |(origin, _)| origin.clone())
            };
            return self.rpm().iter().map(|own| own.artifact(origin(own))).collect();
        };
        let (mut artifacts, mut changed) = (Vec::new(), HashSet::new());
        // From the top down, since each environment hides what those below have under the same name.
        for (origin, locked) in self.changes.iter().rev() {
            let debs = locked.apt().debs().filter(|deb| changed.insert(&deb.control.name));
            artifacts.extend(debs.map(|deb| Artifact {
                sha256: Some(deb.archive.sha256.clone()),
                ..deb.control.artifact(origin.clone())
            }));
            changed.extend(locked.apt().layers.iter().flat_map(|layer| &layer.remove));
        }
        let controls = base.packages.iter().map(|package| &package.control);
        let kept = controls.filter(|control| !control.runs_on(self.platform) || !changed.contains(&control.name));
        artifacts.extend(kept.map(|control| control.artifact(Origin::Base)));
        artifacts
    }

    /// The packages as rpm will list them.
    pub fn rpm(&self) -> Vec<Arc<rpm::Package>> {
        let Some(Database::Rpm(base)) = self.base else { return Vec::new() };
        let mut packages = base.packages.iter().cloned().map(Arc::new).collect();
        self.changes.iter().for_each(|(_, locked)| locked.rpm().apply(&mut packages));
        packages
    }

    /// The packages as dpkg will list them.
    pub fn apt(&self) -> Vec<apt::Installed> {
        let mut packages = match self.base {
            Some(Database::Apt(base)) => base.packages.clone(),
            _ => Vec::new(),
        };
        self.changes.iter().for_each(|(_, locked)| locked.apt().apply(&mut packages, self.platform));
        packages
    }
}
