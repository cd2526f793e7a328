//! The Debian packages of the old lock that a target keeps while they fit.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::ecosystems::apt;
use crate::lock::resolve::seed::{Relation, Seed};
use crate::model::{Os, PackageName};
use crate::project::Target;

impl Seed<'_> {
    /// The versions to keep, and the files of those that the target may install. Versions hold only for the same
    /// release, and the same point in time.
    pub(super) fn apt_packages(
        &self,
        target: &Target,
        inputs: &apt::Inputs,
        os: &Os,
    ) -> (BTreeMap<String, apt::Version>, Vec<Arc<apt::Deb>>) {
        let is_allowed = |control: &apt::Control| {
            let mut requests = target
                .environment
                .system
                .apt()
                .lists(target.platform)
                .flat_map(|list| list.requests.iter())
                .filter(|request| request.name == control.name);
            requests.all(|request| request.constraint.allows_version(&control.version))
        };
        let (mut versions, mut debs) = (BTreeMap::<String, apt::Version>::new(), Vec::new());
        for (relation, locked) in &self.entries {
            let theirs = &locked.inputs.system.apt;
            let is_foreign =
                *relation == Relation::Stranger && theirs.pins().any(|pin| !inputs.pins().any(|ours| ours == pin));
            if locked.base.os != *os || theirs.snapshot != inputs.snapshot || is_foreign {
                continue;
            }
            let own: HashSet<&PackageName> = locked
                .system
                .apt()
                .debs()
                .map(|deb| &deb.control.name)
                .chain(locked.system.apt().layers.iter().flat_map(|layer| &layer.requested))
                .collect();
            for apt::Installed { control, .. } in
                locked.system_packages().apt().iter().filter(|package| package.control.runs_on(locked.platform))
            {
                let is_better = |known: &apt::Version| {
                    *relation == Relation::Own
                        && *known != control.version
                        && is_allowed(control)
                        && (control.version > *known
                            || !is_allowed(&apt::Control { version: known.clone(), ..control.clone() }))
                };
                if (*relation == Relation::Own || own.contains(&control.name))
                    && versions.get(&*control.name).is_none_or(is_better)
                {
                    versions.insert(control.name.to_string(), control.version.clone());
                }
            }
            // A source of the same name may be another suite, which the target does not have.
            if *relation == Relation::Own || theirs.sources.iter().all(|source| inputs.sources.contains(source)) {
                debs.extend(locked.system.apt().debs().filter(|deb| deb.control.runs_on(target.platform)).cloned());
            }
        }
        let mut seen = HashSet::new();
        debs.retain(|deb| {
            versions.get(&*deb.control.name) == Some(&deb.control.version) && seen.insert(deb.control.name.clone())
        });
        (versions, debs)
    }
}
