//! Which changes can be made without which others.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::graph::{DiGraph, NodeIndex};

use crate::ecosystems::{Both, Need, Side};

/// Steps by their numbers. A *step* is one change, or several that can only be made together.
pub type Steps = BTreeSet<usize>;

/// The changes of packages known by a `Name`, and what each needs.
pub struct Changes<Name> {
    graph: DiGraph<Name, ()>,
    nodes: BTreeMap<Name, NodeIndex>,
}

impl<Name: Clone + Ord> Changes<Name> {
    pub fn new(changed: impl IntoIterator<Item = Name>) -> Self {
        let mut graph = DiGraph::new();
        let nodes = BTreeSet::from_iter(changed).into_iter().map(|name| (name.clone(), graph.add_node(name))).collect();
        Self { graph, nodes }
    }

    /// The change of `one` needs that of `other`. Nothing follows if either does not change.
    pub fn require(&mut self, one: &Name, other: &Name) {
        if let Some((one, other)) = self.nodes.get(one).zip(self.nodes.get(other)).filter(|(one, other)| one != other) {
            self.graph.update_edge(*one, *other, ());
        }
    }

    pub fn tie(&mut self, one: &Name, other: &Name) {
        self.require(one, other);
        self.require(other, one);
    }

    /// Orders changes so that `need` is met in every lock between the two. If no package meets it before the changes,
    /// that is because it was worked out on the new `base`, which then needs the change that meets it.
    pub fn meet(&mut self, need: &Need<Name>, base: &Name) {
        let find = |wanted: Both<bool>| need.options.iter().find(|(_, is_met)| *is_met == wanted).map(|(name, _)| name);
        if find(Both { before: true, after: true }).is_some() {
            return;
        }
        let Both { before, after } = Both::of(|side| find(Both::only(side)));
        match (self.nodes.contains_key(&need.by).then_some(need.side), before, after) {
            (Some(Side::After), _, Some(new)) => self.require(&need.by, new),
            (Some(Side::Before), Some(old), _) => self.require(old, &need.by),
            (Some(Side::Before), None, _) => self.require(base, &need.by),
            (None, old, Some(new)) => self.require(old.unwrap_or(base), new),
            _ => {}
        }
    }

    /// The steps, each after those that it needs.
    pub fn ordered(&self) -> (Vec<Vec<Name>>, Order) {
        let groups = petgraph::algo::tarjan_scc(&self.graph);
        let step_of: BTreeMap<NodeIndex, usize> =
            groups.iter().enumerate().flat_map(|(step, all)| all.iter().map(move |node| (*node, step))).collect();
        let needs = |(step, group): (usize, &Vec<NodeIndex>)| {
            group
                .iter()
                .flat_map(|node| self.graph.neighbors(*node))
                .map(|other| step_of[&other])
                .filter(|other| *other != step)
                .collect()
        };
        let names = |group: &Vec<NodeIndex>| {
            BTreeSet::from_iter(group).into_iter().map(|node| self.graph[*node].clone()).collect()
        };
        (groups.iter().map(names).collect(), Order(groups.iter().enumerate().map(needs).collect()))
    }
}

/// For each step, the earlier ones that it needs. Every set that has all that its steps need is a valid solution.
pub struct Order(Vec<Steps>);

impl Order {
    pub fn all(&self) -> Steps {
        (0..self.0.len()).collect()
    }

    /// These steps and all that they need.
    pub fn with_needs(&self, steps: impl IntoIterator<Item = usize>) -> Steps {
        let mut all = Steps::from_iter(steps);
        for (step, needs) in self.0.iter().enumerate().rev() {
            if all.contains(&step) {
                all.extend(needs);
            }
        }
        all
    }

    /// `steps` without `dropped`, and without those that need them.
    pub fn without(&self, steps: &Steps, dropped: &Steps) -> Steps {
        let mut kept = Steps::new();
        for step in steps.difference(dropped) {
            if self.0[*step].is_subset(&kept) {
                kept.insert(*step);
            }
        }
        kept
    }

    /// The steps that need this one directly.
    pub fn needing(&self, step: usize) -> Steps {
        self.0.iter().enumerate().filter(|(_, needs)| needs.contains(&step)).map(|(other, _)| other).collect()
    }
}
