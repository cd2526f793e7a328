//! Cuts one solution into layers, each of which leaves the image consistent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::pins::Checked;
use super::solve::Selection;
use super::{Constraint, Deb, Layer, List, Package, Version};
use crate::model::PackageName;

/// A layer starts with its list's packages at their final versions, and pulls later changes forward until every
/// relation holds. So each package changes once. The last layer takes whatever is left.
pub fn cut<'a>(checked: &Checked, lists: &[List], old: impl Iterator<Item = &'a Arc<Deb>>) -> Vec<Layer> {
    // A file that stays keeps its date, so that `update` changes no more of the lock than has moved.
    let known: HashMap<_, _> = old.map(|deb| (&deb.archive.sha256, deb)).collect();
    let dated = |deb: Arc<Deb>| {
        let is_same = |old: &&&Arc<Deb>| {
            old.archive.listed.is_some()
                && (&old.archive.source, &old.archive.path) == (&deb.archive.source, &deb.archive.path)
        };
        let old = known.get(&deb.archive.sha256).filter(is_same).filter(|old| old.control == deb.control);
        Arc::clone(old.copied().unwrap_or(&deb))
    };
    let base: Selection = checked.problem.universe.installed().collect();
    let mut cutter = Cutter::new(&base, &checked.selection, &checked.problem.prefer);
    let mut layers = Vec::new();
    for (index, list) in lists.iter().enumerate() {
        let wants = || checked.entries.iter().filter(|entry| entry.list == index).map(|entry| &entry.want);
        cutter.bring(wants().map(|want| want.name.clone()).collect());
        let (install, remove) = cutter.finish_layer(index + 1 == lists.len());
        let requested: BTreeSet<_> = wants()
            .filter(|want| want.constraint != Constraint::Absent)
            .filter_map(|want| want.name.parse().ok())
            .collect();
        let install = install.into_iter().map(dated).collect();
        layers.extend(list.name.chars().take(60).collect::<String>().parse().map(|name| Layer {
            name,
            requested: requested.into_iter().collect(),
            install,
            remove,
        }));
    }
    layers
}

/// The layers that lead from `base` to `last`, with the names and requests of `model`.
pub(super) fn cut_like(model: &[Layer], base: &Selection, last: &Selection) -> Vec<Layer> {
    let no_preferences = BTreeMap::new();
    let mut cutter = Cutter::new(base, last, &no_preferences);
    let cut = |(index, layer): (usize, &Layer)| {
        let requested: Vec<_> = layer.requested.iter().filter(|name| last.get(name).is_some()).cloned().collect();
        let changed = layer.install.iter().map(|deb| &deb.control.name).chain(&layer.remove);
        cutter.bring(requested.iter().chain(changed).map(ToString::to_string).collect());
        let (install, remove) = cutter.finish_layer(index + 1 == model.len());
        Layer { name: layer.name.clone(), requested, install, remove }
    };
    model.iter().enumerate().map(cut).collect()
}

struct Cutter<'a> {
    base: &'a Selection,
    /// The finished image's packages.
    last: &'a Selection,
    prefer: &'a BTreeMap<String, Version>,
    state: Selection,
    changed: BTreeSet<String>,
}

impl<'a> Cutter<'a> {
    fn new(base: &'a Selection, last: &'a Selection, prefer: &'a BTreeMap<String, Version>) -> Self {
        Self { base, last, prefer, state: base.clone(), changed: BTreeSet::new() }
    }

    /// What is installed and what is removed since the layer before.
    fn finish_layer(&mut self, is_last: bool) -> (Vec<Arc<Deb>>, Vec<PackageName>) {
        if is_last {
            self.bring(self.last.iter().chain(self.base.iter()).map(|package| package.name().to_owned()).collect());
        }
        let changed = std::mem::take(&mut self.changed);
        let removed = changed.iter().filter(|name| self.state.get(name).is_none()).filter_map(|name| name.parse().ok());
        (changed.iter().filter_map(|name| self.state.get(name)?.deb()).collect(), removed.collect())
    }

    fn bring(&mut self, names: Vec<String>) {
        let mut unchecked: Vec<Rc<Package>> = names.iter().rev().flat_map(|name| self.finalize(name)).collect();
        while let Some(package) = unchecked.pop() {
            for name in self.mending(&package) {
                unchecked.extend(self.finalize(&name));
            }
        }
    }

    /// Gives `name` its final state, and returns the packages whose relations that may have broken.
    fn finalize(&mut self, name: &str) -> Vec<Rc<Package>> {
        let new = self.last.get(name);
        if new.map_or(self.state.get(name).is_none(), |new| self.state.has(new)) {
            return Vec::new();
        }
        self.changed.insert(name.to_owned());
        let old = match new {
            Some(new) => self.state.insert(new.clone()),
            None => self.state.remove(name),
        };
        old.iter().flat_map(|old| self.state.relatives(old)).chain(new).cloned().collect()
    }

    /// The names to finalize so that the relations of `package` hold.
    fn mending(&self, package: &Rc<Package>) -> Vec<String> {
        let (last, prefer) = (self.last, self.prefer);
        if !self.state.has(package) {
            return Vec::new();
        }
        let mut unmet = package.depends.iter().filter(|group| !self.state.meets(group)).peekable();
        if !last.has(package) {
            return unmet.peek().map(|_| package.name().to_owned()).into_iter().collect();
        }
        let needed = unmet
            .filter_map(|group| last.satisfiers(group).min_by_key(|other| !prefer.contains_key(other.name())))
            .cloned();
        needed.chain(self.state.clashes(package)).map(|other| other.name().to_owned()).collect()
    }
}
