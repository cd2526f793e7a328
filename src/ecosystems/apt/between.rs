//! Sets of packages that lie between those of two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::solve::Selection;
use super::{Deb, Installed, Layer, Locked, Package, layers};
use crate::ecosystems::{Both, Need, Side};
use crate::model::{PackageName, Platform};

fn selection(installed: &[Installed], platform: Platform) -> Selection {
    let native = installed.iter().filter(|package| package.control.runs_on(platform));
    native.filter_map(|package| Package::new(package.control.clone(), platform).ok()).map(Rc::new).collect()
}

/// The dependencies and conflicts of every package of two images.
pub fn needs(installed: Both<&[Installed]>, platform: Platform) -> Vec<Need> {
    let (all, mut needs) = (installed.map(|packages| selection(packages, platform)), Vec::new());
    for (side, package) in
        Side::BOTH.into_iter().flat_map(|side| all.get(side).iter().map(move |package| (side, package)))
    {
        for group in &package.depends {
            let meeting = all.map(|own| own.satisfiers(group).map(|other| other.name()).collect::<Vec<_>>());
            let names = meeting.after.iter().chain(&meeting.before);
            let options = names.map(|name| ((*name).to_owned(), meeting.map(|own| own.contains(name)))).collect();
            needs.push(Need { by: package.name().to_owned(), side, options });
        }
        let clashing = all.map(|own| own.clashes(package));
        for other in clashing.before.iter().chain(&clashing.after) {
            let is_met = clashing.map(|own| own.iter().all(|one| one.name() != other.name()));
            needs.push(Need::of_one(package.name(), side, other.name(), is_met));
        }
    }
    needs
}

impl Locked {
    /// Without the changes that `below`, a newer image than it was locked on, has made needless.
    pub fn rebased(&self, below: &[Installed]) -> Self {
        let present = |name: &PackageName| below.iter().find(|package| package.control.name == *name);
        let is_needed =
            |deb: &&Arc<Deb>| present(&deb.control.name).is_none_or(|own| own.control.version < deb.control.version);
        let layer = |layer: &Layer| Layer {
            install: layer.install.iter().filter(is_needed).cloned().collect(),
            remove: layer.remove.iter().filter(|name| present(name).is_some()).cloned().collect(),
            ..layer.clone()
        };
        Self { keys: self.keys.clone(), layers: self.layers.iter().map(layer).collect() }
    }

    /// What it does to each package: its file, or `None` for a removal.
    pub fn by_name(&self) -> BTreeMap<&str, Option<&Arc<Deb>>> {
        let removed = self.layers.iter().flat_map(|layer| &layer.remove).map(|name| (&**name, None));
        removed.chain(self.debs().map(|deb| (&*deb.control.name, Some(deb)))).collect()
    }

    /// Each package as the side that `side_of` gives has it, cut into layers on top of `below`.
    pub fn mixed(sides: Both<&Self>, side_of: &dyn Fn(&str) -> Side, below: &[Installed], platform: Platform) -> Self {
        let (changes, base) = (sides.map(|own| own.by_name()), selection(below, platform));
        let mut last = base.clone();
        for name in changes.before.keys().chain(changes.after.keys()).collect::<BTreeSet<_>>() {
            match changes.get(side_of(name)).get(name) {
                Some(Some(deb)) => _ = Package::of_deb(deb, platform).map(|package| last.insert(Rc::new(package))),
                Some(None) => _ = last.remove(name),
                None => {}
            }
        }
        let model = if sides.after.layers.is_empty() { sides.before } else { sides.after };
        let keys = sides.before.keys.clone().into_iter().chain(sides.after.keys.clone()).collect();
        Self { keys, layers: layers::cut_like(&model.layers, &base, &last) }
    }
}
