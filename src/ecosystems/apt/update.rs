//! Moving locked packages forward, each with its family.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::pins::entries;
use super::solve::Problem;
use super::{Constraint, List, Package, Request};
use crate::diagnostic::Edit;
use crate::ecosystems::Update;
use crate::model::Operator;

impl Update {
    /// Changes the problem's preferences, and with `pins` the lists' pins, so that an ordinary solve makes the move.
    /// Returns the edits that rewrite the pins which move.
    pub fn move_packages(&self, problem: &mut Problem, lists: &mut [List]) -> Vec<Edit> {
        let family = self.family(problem);
        let is_gone = |name: &str| self.missing && !problem.prefer.contains_key(name);
        let moves = |name: &str| self.is_everything() || family.contains(name) || is_gone(name);
        let is_loosened = |name: &str, constraint: &Constraint| {
            self.pins && moves(name) && matches!(constraint, Constraint::Exact(_))
        };
        let mut loose = lists.to_vec();
        for list in &mut loose {
            let loosen = |request: &Request| Request {
                constraint: if is_loosened(&request.name, &request.constraint) {
                    Constraint::Any
                } else {
                    request.constraint.clone()
                },
                ..request.clone()
            };
            list.requests = list.requests.iter().map(loosen).collect();
        }
        let mut moved = problem.with(entries::quietly(problem.universe, &loose));
        moved.prefer = Rc::new(
            problem
                .prefer
                .iter()
                .filter(|(name, _)| !family.contains(*name))
                .map(|(name, version)| (name.clone(), version.clone()))
                .collect(),
        );
        // A dependency moves only if it is asked for, since its dependants would rather stay as they are locked.
        for name in self.packages.iter().filter(|name| family.contains(*name)) {
            let versions = problem.universe.versions(name);
            let usable = |package: &&Rc<Package>| {
                versions.candidate.as_ref().is_some_and(|best| package.version() <= best.version())
                    && problem.avoid.as_ref().is_none_or(|avoid| !avoid(package))
            };
            let newer = versions
                .offered()
                .filter(usable)
                .filter(|package| problem.prefer.get(name).is_some_and(|locked| package.version() > locked));
            let mut attempts =
                newer.map(|package| moved.with([&moved.wants[..], &[entries::exactly(package)]].concat()));
            moved = attempts.find(|attempt| attempt.solve().is_ok()).unwrap_or(moved.clone());
        }
        // What keeps this from being solved is told by the ordinary solve.
        let Ok(selection) = moved.solve() else { return Vec::new() };
        let mut edits = Vec::new();
        for list in lists.iter_mut() {
            let mut requests = list.requests.to_vec();
            for request in requests
                .iter_mut()
                .filter(|request| moves(&request.name) && matches!(request.constraint, Constraint::Exact(_)))
            {
                let Some(new) = selection.get(&request.name) else {
                    continue;
                };
                let constraint = Constraint::Exact(new.version().clone());
                if let Some(edit) = entries::replace(request, request.rewritten(&request.name, &constraint))
                    && constraint != request.constraint
                {
                    edits.push(edit);
                    request.constraint = constraint;
                }
            }
            list.requests = requests.into();
        }
        problem.prefer =
            Rc::new(selection.iter().map(|package| (package.name().to_owned(), package.version().clone())).collect());
        edits
    }

    /// The named packages with those that must or should move along: of one source package, or tied by an exact version.
    fn family(&self, problem: &Problem) -> BTreeSet<String> {
        let locked = |(name, version): (&String, _)| {
            problem
                .universe
                .versions(name)
                .all
                .iter()
                .find(|package| package.version() == version && !package.installed)
                .cloned()
        };
        let locked: Vec<Rc<Package>> = problem.prefer.iter().filter_map(locked).collect();
        let tied = |a: &Package, b: &Package| {
            a.depends
                .iter()
                .flatten()
                .any(|relation| *relation.name == *b.name() && matches!(relation.bound, Some((Operator::Equal, _))))
        };
        let is_kin = |a: &Package, b: &Package| {
            a.control.source_package().0 == b.control.source_package().0 || tied(a, b) || tied(b, a)
        };
        let mut family: BTreeSet<String> = BTreeSet::new();
        let mut pending: Vec<&Rc<Package>> = locked.iter().filter(|package| self.names(package.name())).collect();
        while let Some(package) = pending.pop() {
            if family.insert(package.name().to_owned()) {
                pending.extend(locked.iter().filter(|other| is_kin(package, other)));
            }
        }
        family.extend(self.packages.iter().filter(|name| problem.prefer.contains_key(*name)).cloned());
        family
    }
}
