//! Keeping the secrets of addresses out of the lock's text. In memory, an entry has the addresses that can be fetched.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Key, Locked};
use crate::ecosystems::python;
use crate::model::KnownSecrets;
use crate::project::Project;

type Entries = BTreeMap<Key, Arc<Locked>>;

/// The entries with a hash in place of each secret that came from the project's files.
pub fn conceal(entries: &Entries) -> Entries {
    rewrite(entries, |locked| {
        let known = python::secrets::of_locked(&locked.inputs.pythons, &locked.venvs);
        let conceal = |text: &str| known.conceal(text);
        locked.inputs.pythons.iter_mut().for_each(|inputs| inputs.rewrite_addresses(&conceal));
        locked.venvs.iter_mut().for_each(|venv| venv.rewrite_addresses(&conceal, &conceal));
    })
}

pub fn of_project(project: &Project) -> KnownSecrets {
    python::secrets::of_requests(&project.root, project.environments.iter().flat_map(|one| &one.venvs))
}

/// A hash that `known` lacks stays in an entry's inputs, which makes the entry stale.
pub fn reveal(entries: &Entries, known: &KnownSecrets) -> Entries {
    let reveal = |text: &str| known.reveal(text);
    rewrite(entries, |locked| {
        locked.inputs.pythons.iter_mut().for_each(|inputs| inputs.rewrite_addresses(&reveal));
        locked.venvs.iter_mut().for_each(|venv| venv.rewrite_addresses(&reveal, &|url| known.reveal_download(url)));
    })
}

/// Changes each entry, and points it at its changed parent.
pub fn rewrite(entries: &Entries, change: impl Fn(&mut Locked)) -> Entries {
    let mut parents_first: Vec<&Arc<Locked>> = entries.values().collect();
    parents_first.sort_by_cached_key(|locked| locked.lineage().len());
    let mut changed = Entries::new();
    for old in parents_first {
        let parent = old.parent.as_ref().map(|parent| changed.get(&parent.key()).unwrap_or(parent).clone());
        let mut new = Locked { parent, ..(**old).clone() };
        change(&mut new);
        changed.insert(new.key(), Arc::new(new));
    }
    changed
}
