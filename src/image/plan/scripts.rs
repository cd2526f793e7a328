//! The setup script of each operation that installs something.

use super::{Action, Plan};
use crate::ecosystems::system::Unpacked;
use crate::ecosystems::{Install, conda, python, tools};

impl Plan {
    /// The script that does all of `action` in a Dockerfile. `None` if it needs none, or has nothing to do.
    pub fn script(&self, action: &Action) -> Option<Install> {
        let (environment, locked, entry) = (&self.target.environment, &self.locked, &self.locked.entry);
        match *action {
            Action::Bootstrap => entry.system.layers().first()?.bootstrap(&locked.sources, self.target.platform),
            Action::InstallPackages(index) => self.packages_script(index, &Unpacked::default()),
            Action::InstallPrefix(index) => {
                let (requests, prefix) = (environment.prefixes.get(index)?, entry.prefixes.get(index)?);
                let all = entry.in_prefix(&prefix.folder);
                (!prefix.packages.is_empty()).then(|| conda::install(index + 1, requests, &prefix.packages, &all))
            }
            Action::InstallWheels(index) => {
                let venv = entry.venvs.get(index)?;
                let wheels: Vec<_> = venv.wheels.iter().filter(|wheel| !wheel.is_sdist()).collect();
                python::install(index + 1, environment.venvs.get(index)?, venv, &wheels)
            }
            Action::InstallTools => {
                let has_certificates = locked.inventory.has_system_package("ca-certificates");
                (!self.tools().is_empty()).then(|| tools::install(&self.tools(), has_certificates))
            }
            Action::WriteSources => locked.sources.script(entry.lineage().iter().map(|one| &one.system)),
            Action::BuildFromSource(ref builds) => Some(builds.script()),
            _ => None,
        }
    }

    /// The script of a layer of system packages, of which the host has put those of `unpacked` in place.
    pub fn packages_script(&self, index: usize, unpacked: &Unpacked) -> Option<Install> {
        let (entry, number) = (&self.locked.entry, self.number_of_packages(index));
        entry.system.layers().get(index)?.script(number, &self.locked.sources, &entry.base, unpacked)
    }

    /// The number that the rendered files give a layer of system packages. A bootstrap's own layer has none.
    pub fn number_of_packages(&self, index: usize) -> usize {
        index + usize::from(!matches!(self.start, super::Start::Scratch))
    }
}
