//! The complete search, by resolvo.
//!
//! resolvo knows names, version sets and "needs one of". Each version set here is an explicit list, a virtual name is
//! a union of its providers' sets, and a conflict limits the other name to the versions that it does not hit. A package
//! of the base is required like a request, with "absent" as its last version where it may be removed.

use super::Candidates;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use resolvo::{
    Condition, ConditionId, DenseIndex, Dependencies, DependencyProvider, Interner, KnownDependencies, NameId,
    Requirement, SolvableId, Solver, SolverCache, StringId, UnsolvableOrCancelled, VersionSetId, VersionSetUnionId,
};

use super::{Selection, Unsolved, explain};
use crate::ecosystems::apt::{Constraint, Package, Relation};
use crate::model::limits;

pub(super) fn solve(candidates: &Candidates) -> Result<Selection, Unsolved> {
    let provider = Provider {
        candidates,
        base: candidates.problem.universe.installed().collect(),
        tables: RefCell::default(),
        steps: Cell::new(0),
    };
    let mut requirements = Vec::new();
    for (index, want) in candidates.problem.wants.iter().enumerate() {
        let absent = want.constraint == Constraint::Absent;
        if !absent || provider.base.get(&want.name).is_some() {
            requirements
                .push(provider.set(&want.name, Reason::Wanted(index), |package| package.is_none() == absent).into());
        }
    }
    requirements.extend(provider.base.iter().map(|package| {
        resolvo::ConditionalRequirement::from(provider.set(package.name(), Reason::Kept(package.clone()), |_| true))
    }));
    let mut solver = Solver::new(provider);
    match solver.solve(resolvo::Problem::new().requirements(requirements)) {
        Ok(solvables) => Ok(solvables.into_iter().filter_map(|id| solver.provider().package(id)).collect()),
        Err(UnsolvableOrCancelled::Unsolvable(conflict)) => {
            Err(Unsolved::Conflict(explain::explain(&conflict.graph(&solver), solver.provider())))
        }
        Err(UnsolvableOrCancelled::Cancelled(_)) => Err(Unsolved::TooHard),
    }
}

/// Why a version set exists, for explanations.
#[derive(Clone)]
pub(super) enum Reason {
    Wanted(usize),
    Kept(Rc<Package>),
    Depends(Vec<Relation>),
    Conflicts(Relation),
}

#[derive(Default)]
struct Tables {
    ids: HashMap<String, NameId>,
    names: Vec<(String, Vec<SolvableId>)>,
    /// `None` is the version "absent".
    solvables: Vec<(NameId, Option<Rc<Package>>)>,
    sets: Vec<(NameId, Vec<SolvableId>, Reason)>,
    unions: Vec<Vec<VersionSetId>>,
}

pub(super) struct Provider<'a> {
    pub candidates: &'a Candidates<'a>,
    base: Selection,
    tables: RefCell<Tables>,
    steps: Cell<u64>,
}

impl Provider<'_> {
    fn name(&self, name: &str) -> NameId {
        let tables = &mut *self.tables.borrow_mut();
        if let Some(id) = tables.ids.get(name) {
            return *id;
        }
        let id = NameId::from_index(tables.names.len());
        let absent = self.base.get(name).filter(|old| self.candidates.may_remove(old)).map(|_| None);
        let first = tables.solvables.len();
        tables
            .solvables
            .extend(self.candidates.options(name).iter().cloned().map(Some).chain(absent).map(|package| (id, package)));
        tables.names.push((name.to_owned(), (first..tables.solvables.len()).map(SolvableId::from_index).collect()));
        tables.ids.insert(name.to_owned(), id);
        id
    }

    fn set(&self, name: &str, reason: Reason, keep: impl Fn(Option<&Rc<Package>>) -> bool) -> VersionSetId {
        let id = self.name(name);
        let tables = &mut *self.tables.borrow_mut();
        let members = tables.names[id.to_index()]
            .1
            .iter()
            .copied()
            .filter(|member| keep(tables.solvables[member.to_index()].1.as_ref()))
            .collect();
        tables.sets.push((id, members, reason));
        VersionSetId::from_index(tables.sets.len() - 1)
    }

    pub fn package(&self, id: SolvableId) -> Option<Rc<Package>> {
        self.tables.borrow().solvables[id.to_index()].1.clone()
    }

    pub fn reason(&self, requirement: Requirement) -> Reason {
        let tables = self.tables.borrow();
        let set = match requirement {
            Requirement::Single(set) => set,
            Requirement::Union(union) => tables.unions[union.to_index()][0],
        };
        tables.sets[set.to_index()].2.clone()
    }

    fn requirement(&self, group: &[Relation]) -> Requirement {
        let satisfiers = self.candidates.satisfiers(group);
        let mut names: Vec<&str> = Vec::new();
        for package in &satisfiers {
            if !names.contains(&package.name()) {
                names.push(package.name());
            }
        }
        if satisfiers.is_empty() {
            names.extend(group.first().map(|relation| &*relation.name));
        }
        let fits = |package: Option<&Rc<Package>>| {
            package.is_some_and(|package| satisfiers.iter().any(|one| Rc::ptr_eq(one, package)))
        };
        let sets: Vec<VersionSetId> =
            names.iter().map(|name| self.set(name, Reason::Depends(group.to_vec()), fits)).collect();
        if let [only] = sets[..] {
            return only.into();
        }
        let unions = &mut self.tables.borrow_mut().unions;
        unions.push(sets);
        VersionSetUnionId::from_index(unions.len() - 1).into()
    }
}

impl Interner for Provider<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, solvable: SolvableId) -> impl Display + '_ {
        self.package(solvable).map_or("absent".to_owned(), |package| package.to_string())
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        self.tables.borrow().names[name.to_index()].0.clone()
    }

    fn display_version_set(&self, set: VersionSetId) -> impl Display + '_ {
        set.to_index()
    }

    fn display_string(&self, string: StringId) -> impl Display + '_ {
        string.to_index()
    }

    fn version_set_name(&self, set: VersionSetId) -> NameId {
        self.tables.borrow().sets[set.to_index()].0
    }

    fn solvable_name(&self, solvable: SolvableId) -> NameId {
        self.tables.borrow().solvables[solvable.to_index()].0
    }

    fn version_sets_in_union(&self, union: VersionSetUnionId) -> impl Iterator<Item = VersionSetId> {
        self.tables.borrow().unions[union.to_index()].clone().into_iter()
    }

    fn resolve_condition(&self, _: ConditionId) -> Condition {
        unreachable!("no requirement here has a condition")
    }
}

impl DependencyProvider for Provider<'_> {
    async fn filter_candidates(&self, candidates: &[SolvableId], set: VersionSetId, inverse: bool) -> Vec<SolvableId> {
        let tables = self.tables.borrow();
        candidates.iter().copied().filter(|id| tables.sets[set.to_index()].1.contains(id) != inverse).collect()
    }

    async fn get_candidates(&self, name: NameId) -> Option<resolvo::Candidates> {
        Some(resolvo::Candidates {
            candidates: self.tables.borrow().names[name.to_index()].1.clone(),
            ..Default::default()
        })
    }

    async fn sort_candidates(&self, _: &SolverCache<Self>, solvables: &mut [SolvableId]) {
        solvables.sort_by_key(|id| id.to_index());
    }

    async fn get_dependencies(&self, solvable: SolvableId) -> Dependencies {
        let mut known = KnownDependencies::default();
        let Some(package) = self.package(solvable) else { return Dependencies::Known(known) };
        // What is already broken within the base is no fault of the request.
        let groups = package.depends.iter().filter(|group| !package.installed || self.base.meets(group));
        let groups = groups.filter(|group| !group.iter().any(|relation| package.satisfies(relation)));
        known.requirements.extend(groups.map(|group| resolvo::ConditionalRequirement::from(self.requirement(group))));
        for relation in &package.conflicts {
            let is_hit = |other: &Rc<Package>| {
                other.is_excluded_by(&package, relation) && !(package.installed && other.installed)
            };
            for name in self
                .candidates
                .names_for(relation)
                .into_iter()
                .filter(|name| self.candidates.options(name).iter().any(is_hit))
            {
                known
                    .constrains
                    .push(self.set(&name, Reason::Conflicts(relation.clone()), |other| !other.is_some_and(is_hit)));
            }
        }
        Dependencies::Known(known)
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn Any>> {
        self.steps.set(self.steps.get() + 1);
        (self.steps.get() > limits::SOLVER_STEPS).then(|| Box::new(()) as Box<dyn Any>)
    }
}
