//! Cuts one solution into a layer for each list, each of which leaves the image consistent.

use std::collections::BTreeSet;

use super::pins::Checked;
use super::solve::Selection;
use super::universe::Id;
use super::{Archive, Locked, Package, Request};

/// The changes of one transaction.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    locked: &'a Locked,
    /// Its place among [`Locked::earlier`], or just after them.
    place: usize,
}

impl<'a> Layer<'a> {
    fn changes(self, key: &str) -> bool {
        let earlier = &self.locked.earlier;
        earlier.iter().position(|keys| keys.contains(key)).unwrap_or(earlier.len()) == self.place
    }

    pub fn files(self) -> impl Iterator<Item = (&'a Package, &'a Archive)> {
        self.locked.files().filter(move |(package, _)| self.changes(&package.key()))
    }

    pub fn removed(self) -> impl Iterator<Item = &'a String> {
        self.locked.remove.iter().filter(move |key| self.changes(key))
    }
}

impl Locked {
    /// In the order in which they are installed.
    pub fn layers(&self) -> impl Iterator<Item = Layer<'_>> {
        let all = (0..=self.earlier.len()).map(|place| Layer { locked: self, place });
        all.filter(|own| own.files().next().is_some() || own.removed().next().is_some())
    }
}

impl Checked<'_> {
    /// The keys of the packages that each layer but the last changes. A layer starts with its list's packages as they
    /// are in the end, and pulls later changes forward until every relation holds. So each package changes once.
    pub fn earlier_layers<'r>(
        &self,
        lists: impl Iterator<Item = &'r [Request]>,
        locked: &Locked,
    ) -> Vec<BTreeSet<String>> {
        let (universe, last) = (self.problem.universe, &self.selection);
        let is_in = |list: &[Request], request: &Request| list.iter().any(|own| !own.implied && own.at == request.at);
        let mut lists: Vec<&[Request]> = lists.filter(|list| list.iter().any(|own| !own.implied)).collect();
        if self.entries.iter().all(|entry| lists.iter().any(|list| is_in(list, &entry.request))) {
            lists.pop();
        }
        let clauses = if lists.is_empty() { Vec::new() } else { universe.clauses_towards(last) };
        let (mut image, mut layers): (Selection, Vec<BTreeSet<String>>) = (universe.installed().collect(), Vec::new());
        for list in lists {
            let entries = self.entries.iter().filter(|entry| is_in(list, &entry.request));
            let wanted = entries.flat_map(|entry| entry.wants.iter().flatten().copied());
            let mut moving: Vec<Id> = wanted.chain(list.iter().flat_map(|own| universe.ruled_out_by(own))).collect();
            let mut changed = BTreeSet::new();
            while !moving.is_empty() {
                for id in moving {
                    let (is_kept, key) = (last.contains(&id), universe.package(id).key());
                    let is_change =
                        if is_kept { image.insert(id) } else { image.remove(&id) && locked.remove.contains(&key) };
                    changed.extend(is_change.then_some(key));
                }
                let broken = clauses.iter().filter(|own| own.iter().all(|(id, is_in)| image.contains(id) != *is_in));
                moving = broken
                    .filter_map(|own| Some(own.iter().find(|(id, is_in)| last.contains(id) == *is_in)?.0))
                    .collect();
            }
            layers.extend((!changed.is_empty()).then_some(changed));
        }
        layers
    }
}
