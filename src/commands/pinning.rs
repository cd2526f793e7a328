//! Solves a lock with one more entry in the project's lists, and writes nothing.

use anyhow::Result;

use super::Context;
use super::edit::{self, Action};
use crate::diagnostic::{Blame, Diagnostic, Report};
use crate::host::console;
use crate::lock::Lock;
use crate::lock::inventory::Inventory;
use crate::lock::inventory::diff::{Change, Kind};
use crate::lock::resolve::{Additions, Mode};
use crate::model::{Ecosystem, Origin};
use crate::project::edit::Package;
use crate::project::{self, Project, Target};

/// A package of one environment's own entry.
pub struct Pinnable<'a> {
    context: &'a Context,
    project: &'a Project,
    pub target: Target,
    ecosystem: Ecosystem,
    name: &'a str,
}

/// Which versions an entry allows.
#[derive(Clone, Copy)]
pub enum Bound<'a> {
    Any,
    Exactly(&'a str),
    Below(&'a str),
    Above(&'a str),
}

/// The version alone, of what a [`Change`] shows.
pub fn version_in(shown: &Option<String>) -> Option<&str> {
    shown.as_deref()?.split([' ', ',']).next()
}

impl<'a> Pinnable<'a> {
    /// `None` unless a list can name it. It belongs to the topmost environment of `target` that has it in one of `locks`.
    pub fn of(
        context: &'a Context,
        project: &'a Project,
        target: &Target,
        locks: &[&Lock],
        kind: Kind,
        name: &'a str,
    ) -> Option<Self> {
        let Kind::Artifact(ecosystem) = kind else { return None };
        let has_it = |own: &Target| {
            let inventories = locks.iter().filter_map(|lock| lock.get(own)).map(|entry| Inventory::of_locked(entry));
            inventories
                .flat_map(|all| all.artifacts)
                .any(|one| one.ecosystem == ecosystem && one.name == name && one.origin == Origin::Lock)
        };
        let target =
            project::with_needed(std::slice::from_ref(target)).into_iter().rfind(has_it).unwrap_or(target.clone());
        (!matches!(ecosystem, Ecosystem::Tool | Ecosystem::Fetch)).then_some(Self {
            context,
            project,
            target,
            ecosystem,
            name,
        })
    }

    /// As `pinforge add` takes it.
    pub fn entry(&self, bound: Bound) -> String {
        let (manager, equal) = match self.ecosystem {
            Ecosystem::Python => ("pip".to_owned(), "=="),
            Ecosystem::Conda => ("conda".to_owned(), "=="),
            system => (system.to_string(), "="),
        };
        // A range of Python's has no local part, such as `+cu128`.
        let public = |version: &str| {
            if self.ecosystem == Ecosystem::Python { version.split('+').next().unwrap_or(version) } else { version }
                .to_owned()
        };
        let bound = match bound {
            Bound::Any => String::new(),
            Bound::Exactly(version) => format!("{equal}{version}"),
            Bound::Below(version) => format!("<{}", public(version)),
            Bound::Above(version) => format!(">{}", public(version)),
        };
        format!("{manager}:{}{bound}", self.name)
    }

    pub fn package(&self, bound: Bound) -> Result<Package> {
        Ok(self.entry(bound).parse().map_err(Diagnostic::usage)?)
    }

    /// The releases that its sources have above `after` and below `before`, oldest first.
    pub fn releases(&self, lock: &Lock, after: &str, before: Option<&str>) -> Result<Vec<String>> {
        let mut sources = Additions::new(self.project, self.context.locator(), lock, &self.target);
        console::quietly(&format!("listing the releases of {}", self.name), || {
            sources.releases(self.ecosystem, self.name, after, before)
        })
    }

    /// What `lock` becomes for `top` with this entry, or else why it cannot have the entry. An outage is an error.
    pub fn solve(&self, lock: &Lock, bound: Bound, top: &Target) -> Result<Result<Lock, Diagnostic>> {
        let solve = || {
            let (project, _) = edit::edited(
                Project::at(self.project.root.clone())?,
                &self.target.environment.name,
                Action::Add,
                &self.package(bound)?,
            )?;
            let targets: Vec<Target> = project.targets().filter(|own| own == top || *own == self.target).collect();
            let resolution = super::probe::resolve(self.context, &project, lock, &targets, &Mode::Trust);
            anyhow::Ok(resolution.report.or_fail().map(|_| resolution.lock)?)
        };
        let error = match console::quietly(&format!("solving with {}", self.entry(bound)), solve) {
            Ok(lock) => return Ok(Ok(lock)),
            Err(error) => error,
        };
        let mut report = Report::default();
        report.fail(&error);
        report.into_iter().find(|own| own.is_error() && own.code.blame() != Blame::Outside).map(Err).ok_or(error)
    }
}

/// What `after` changes in the image of `target`.
pub fn changes(before: &Lock, after: &Lock, target: &Target) -> Result<Vec<Change>> {
    let inventory = |lock: &Lock| lock.entry(target).map(|entry| Inventory::of_locked(entry));
    Ok(inventory(before)?.changes(&inventory(after)?))
}
