//! A stage's calls of dnf as the `rpm` key.

use std::collections::{BTreeMap, BTreeSet};

use serde_yaml::Value;

use super::convert::{map, value};
use super::dnf_call::DnfAction;
use crate::ecosystems::lines;
use crate::model::Address;

#[derive(Default)]
pub struct Keys {
    nvidia: Option<Address>,
    enable: BTreeSet<String>,
    modules: BTreeSet<String>,
    entries: Vec<String>,
    /// What each install says of weak dependencies.
    weak: BTreeSet<Option<bool>>,
}

pub fn fits_a_spec(action: &DnfAction) -> bool {
    match action {
        DnfAction::Install(install) => !install.is_conditional && !install.may_erase,
        DnfAction::Remove(_) => false,
        _ => true,
    }
}

impl Keys {
    pub fn add(&mut self, action: DnfAction) {
        match action {
            DnfAction::Install(install) => {
                self.entries.extend(install.requests.into_iter().map(|own| own.text));
                self.enable.extend(install.enables);
                self.weak.insert(install.takes_weak);
            }
            DnfAction::Enable(names) => self.enable.extend(names),
            DnfAction::Nvidia(url) => self.nvidia = Some(url),
            DnfAction::Modules(all) => self.modules.extend(all),
            DnfAction::Remove(_) => {}
        }
    }

    /// The list goes into `files`.
    pub fn finish(self, name: &str, unlocked: Value, files: &mut BTreeMap<String, String>) -> Value {
        let list = (!self.entries.is_empty()).then(|| format!("packages/{name}.rpms.txt"));
        files.extend(list.clone().map(|path| (path, lines(&self.entries))));
        let nvidia = self.nvidia.map(|url| map([("preset", "nvidia-cuda".into()), ("url", value(url))]));
        map([
            ("sources", value(Vec::from_iter(nvidia))),
            ("enable", value(self.enable)),
            ("modules", value(self.modules)),
            ("weak", value(self.weak.first().copied().flatten().filter(|_| self.weak.len() == 1))),
            ("manifests", value(Vec::from_iter(list))),
            ("unlocked", unlocked),
        ])
    }
}
