//! What could be added to a locked target. Each suggestion is solved first.

use std::sync::Arc;

use anyhow::Result;

use super::seed::Seed;
use super::solvers::History;
use super::system::{self, Offer};
use super::{Mode, Resolver, Task};
use crate::diagnostic::{Diagnostic, Edit, Position, Report};
use crate::ecosystems::base::Locator;
use crate::ecosystems::conda;
use crate::ecosystems::python::{Keep, Requests, Solver};
use crate::host::console;
use crate::lock::{Inputs, Lock, Locked};
use crate::model::{Ecosystem, wording};
use crate::project::{Project, Target};

pub struct Additions<'a> {
    resolver: Resolver<'a>,
    task: Task<'a>,
    locked: Option<&'a Arc<Locked>>,
    /// It is read when it is first needed.
    offer: Option<Option<Offer<'a>>>,
}

/// System packages that can be installed beside those of the lock.
pub struct Addition {
    manager: Ecosystem,
    names: Vec<String>,
    /// The list that they would go to, in words.
    list: String,
    edits: Vec<Edit>,
}

impl Addition {
    /// As `pinforge add` takes them.
    pub fn as_arguments(&self) -> Vec<String> {
        self.names.iter().map(|name| format!("{}:{name}", self.manager)).collect()
    }

    pub fn mend(self, diagnostic: Diagnostic) -> Diagnostic {
        let or = if self.edits.is_empty() || diagnostic.code == crate::diagnostic::Code::TestFailed {
            ""
        } else {
            ", or run `pinforge check --deep --fix`"
        };
        diagnostic.help(format!("add {} to {}{or}", wording::quoted(&self.names), self.list)).fix(self.edits)
    }
}

impl<'a> Additions<'a> {
    pub fn new(project: &'a Project, locator: Locator<'a>, lock: &'a Lock, target: &'a Target) -> Self {
        let (locked, inputs) = (lock.get(target), Inputs::as_locked(target, lock.get(target)));
        let seed = Seed::of(lock, project, target, &inputs);
        // Packages that were given, and not solved for, stay as they are, like those of a parent.
        let parent = if target.environment.system.are_given() {
            locked.cloned()
        } else {
            locked.and_then(|own| own.parent.clone())
        };
        let task = Task {
            built_with: super::of_spec::built_with(target, lock, &project.tables),
            target,
            parent,
            history: History { inputs, old: locked, seed, answers: &[], update: None, is_check: false },
        };
        Self { resolver: Resolver::new(project, locator, lock, &Mode::Trust), task, locked, offer: None }
    }

    /// A suggestion is no more than help, so a source that cannot be read only means that there is none.
    fn load(&mut self) -> Option<(&Offer<'a>, &'a Arc<Locked>)> {
        let locked = self.locked.filter(|locked| locked.base.can_install())?;
        let read = || {
            self.resolver
                .offer(&self.task, &locked.base, &mut Report::default())
                .inspect_err(|error| console::detail(format!("{error:#}")))
                .ok()?
        };
        Some((self.offer.get_or_insert_with(read).as_ref()?, locked))
    }

    pub fn packages(&mut self, names: &[&str]) -> Option<Addition> {
        let (_, locked) = self.load()?;
        let (offer, environment) = (self.offer.as_ref()?.as_ref()?, &self.task.target.environment);
        let pythons: Vec<_> = environment
            .venvs
            .iter()
            .zip(&locked.venvs)
            .filter(|(_, venv)| venv.below.is_none())
            .map(|(own, venv)| own.system_need(Some(venv)))
            .collect();
        let tables = &self.resolver.project.tables;
        let solved =
            offer.solve(&self.task, &locked.base, &pythons, tables, &mut Vec::new(), &mut Report::default())?;
        let system::Addition { names, list, edits } = solved.addition(names)?;
        let list = list.unwrap_or_else(|| environment.system.place_for_more.to_owned());
        Some(Addition { manager: locked.base.system.as_ref()?.ecosystem(), names, list, edits })
    }

    /// The package that has a library, named in full or as `magic` or `libmagic`.
    pub fn library(&mut self, name: &str) -> Option<Addition> {
        let fetcher = self.resolver.locator.fetcher;
        self.load()?;
        let candidates = self.offer.as_mut()?.as_mut()?.packages_with_library(fetcher, name);
        let has = |package: &String| self.locked.is_some_and(|locked| locked.package_version(package).is_some());
        let absent: Vec<String> = candidates.into_iter().filter(|package| !has(package)).take(8).collect();
        absent.iter().find_map(|package| self.packages(&[package]))
    }

    /// The versions of a package that its sources have above `after` and below `before`, oldest first. Without `before`,
    /// all but the newest may be left out.
    pub fn releases(
        &mut self,
        ecosystem: Ecosystem,
        name: &str,
        after: &str,
        before: Option<&str>,
    ) -> Result<Vec<String>> {
        let (target, fetcher, Some(locked)) = (self.task.target, self.resolver.locator.fetcher, self.locked) else {
            return Ok(Vec::new());
        };
        match ecosystem {
            Ecosystem::Python => {
                let Some((requests, venv)) =
                    target.environment.venvs.iter().zip(&locked.venvs).find(|(_, venv)| venv.wheel(name).is_some())
                else {
                    return Ok(Vec::new());
                };
                Solver { fetcher, requests, interpreter: locked.interpreter(venv) }.releases(name, after, before)
            }
            Ecosystem::Conda => {
                let mut prefixes = target.environment.prefixes.iter().zip(&locked.prefixes);
                let Some((requests, prefix)) =
                    prefixes.find(|(_, own)| own.packages.iter().any(|own| own.name() == name))
                else {
                    return Ok(Vec::new());
                };
                let channels =
                    requests.channels_for(&fetcher.settings, prefix.packages.iter().map(|package| &package.channel))?;
                conda::between::releases(
                    &self.resolver.solvers.channels.load(&channels, target.platform, false)?,
                    name,
                    after,
                    before,
                )
            }
            _ if ecosystem.is_system() => {
                self.load().map_or(Ok(Vec::new()), |(offer, _)| offer.releases(name, after, before))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the Python in `folder` can be locked with one more requirement.
    pub fn requirement(&mut self, folder: &str, text: &str, at: &Position) -> bool {
        let attempt = || {
            let locked = self.locked?;
            let (requests, venv) =
                self.task.target.environment.venvs.iter().zip(&locked.venvs).find(|(_, venv)| venv.folder == folder)?;
            let more = Requests { requirements: requests.requirements.with(text, at), ..requests.clone() };
            let solver = Solver {
                fetcher: self.resolver.locator.fetcher,
                requests: &more,
                interpreter: locked.interpreter(venv),
            };
            let keep = Keep { wheels: venv.wheels.clone(), sources: venv.sources.clone(), ..Keep::default() };
            let installed = self.resolver.solvers.installed(&more, locked).map_err(super::of_spec::error);
            installed
                .and_then(|installed| solver.lock(&keep, installed.as_ref(), &mut Report::default()))
                .inspect_err(|error| console::detail(format!("{error:#}")))
                .ok()
        };
        attempt().is_some()
    }
}
