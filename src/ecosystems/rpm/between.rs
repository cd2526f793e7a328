//! rpm packages between those of two locks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::relation::{Capability, Joint, Relation};
use super::{Locked, Package, Universe};
use crate::ecosystems::{Both, Need, Side};

/// What each package needs of the others. A relation with a condition is left to the build of the image that is tried.
pub fn needs(sides: Both<Vec<Arc<Package>>>) -> Vec<Need> {
    let (universes, mut all) = (sides.map(|own| Universe::of_installed(own.clone())), Vec::new());
    let meeting = |wanted: &[Capability]| {
        universes.map(|own| {
            wanted
                .iter()
                .flat_map(|one| own.providers(one))
                .map(|id| own.package(id).name.clone())
                .collect::<BTreeSet<_>>()
        })
    };
    for side in Side::BOTH {
        for package in sides.get(side) {
            for text in package.requires.iter() {
                let relation = Relation::of(text);
                let names = meeting(&relation.capabilities());
                if matches!(relation, Relation::One(_) | Relation::Two(_, Joint::Or, _)) && !names.get(side).is_empty()
                {
                    let options = names
                        .before
                        .union(&names.after)
                        .map(|name| (name.clone(), names.map(|own| own.contains(name))));
                    all.push(Need { by: package.name.clone(), side, options: options.collect() });
                }
            }
            for text in package.conflicts.iter().chain(package.obsoletes.iter()) {
                let names = meeting(&[Capability::of(text)]);
                let others = names
                    .before
                    .union(&names.after)
                    .filter(|name| !names.get(side).contains(*name) && **name != package.name);
                all.extend(
                    others.map(|name| Need::of_one(&package.name, side, name, names.map(|own| !own.contains(name)))),
                );
            }
        }
    }
    all
}

impl Locked {
    /// Without the changes that `below` has already. As in a mix, the old layers may not fit, so there is just one.
    pub fn rebased(&self, below: &[Arc<Package>]) -> Self {
        let install = self.install.iter().filter(|own| !below.iter().any(|old| old.is_same(own))).cloned().collect();
        let remove = self.remove.iter().filter(|key| below.iter().any(|old| old.key() == **key)).cloned().collect();
        Self { install, remove, earlier: Vec::new(), ..self.clone() }
    }

    /// Each package as the side that `side_of` gives has it.
    pub fn mixed(sides: Both<&Self>, side_of: &dyn Fn(&str) -> Side) -> Self {
        let mut all = Self::default();
        for side in Side::BOTH {
            let own = sides.get(side);
            all.install.extend(own.install.iter().filter(|package| side_of(&package.name) == side).cloned());
            all.remove.extend(own.remove.iter().filter(|key| side_of(Package::name_in_key(key)) == side).cloned());
            all.sources.extend(own.sources.clone());
            all.streams.extend(own.streams.clone());
            all.keys.extend(own.keys.clone());
        }
        all.install.sort_by_key(|package| package.key());
        all
    }
}
