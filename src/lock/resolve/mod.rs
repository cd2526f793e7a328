//! From a spec to a checked lock: read the base, let each ecosystem solve on what lies beneath it, and apply the rules.

mod additions;
mod base;
mod compilers;
mod conda;
mod cuda;
mod fetches;
mod gone;
mod of_spec;
mod python;
pub mod request;
mod seed;
mod solvers;
pub mod system;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic, Edit, Position, Report, Severity};
use crate::ecosystems::base::{Locator, Record};
use crate::ecosystems::{self, Update};
use crate::lock::{Inputs, Lock, Locked, inventory};
use crate::model::{Libc, Provider};
use crate::project::{self, Project, Target};
use crate::spec;
pub use additions::Additions;
pub use cuda::stubs_in;
use gone::Gone;
use seed::Seed;
pub use seed::predecessor;
use solvers::History;
pub use solvers::Solvers;

pub enum Mode {
    /// Trust entries that are up to date, and lock the rest.
    Trust,
    /// The same, but ask the index whether locked wheels still fit together, as they may not after a merge.
    Lock,
    /// Look at everything again, and tell what has gone. With `frugal`, fetch no layer of an image for that.
    Check {
        frugal: bool,
    },
    Update(Update),
}

pub struct Resolution {
    /// Where there are errors, it is not to be kept.
    pub lock: Lock,
    pub report: Report,
    /// What `update --pins` rewrites.
    pub edits: Vec<Edit>,
}

/// What the build of a source has said that it needs, in the image of one Python.
pub struct Answer {
    pub entry: super::Key,
    /// The Python's place in its environment.
    pub python: usize,
    pub location: ecosystems::python::source::Location,
    pub probed: ecosystems::python::source::Probed,
}

struct Resolver<'a> {
    answers: &'a [Answer],
    project: &'a Project,
    locator: Locator<'a>,
    mode: &'a Mode,
    old: &'a Lock,
    lock: Lock,
    indexes: system::Indexes<'a>,
    solvers: Solvers<'a>,
    bases: HashMap<base::Question, Result<Arc<Record>, Diagnostic>>,
    fetched: Vec<ecosystems::fetches::Locked>,
}

/// One target on its way through the ecosystems.
struct Task<'a> {
    target: &'a Target,
    parent: Option<Arc<Locked>>,
    history: History<'a>,
    /// The CUDA major of the environments that it copies from, and the place of such a copy.
    built_with: Option<(u32, &'a Position)>,
}

/// The lock with `targets` brought up to date, and all that was found.
pub fn resolve(project: &Project, locator: Locator, old: &Lock, targets: &[Target], mode: &Mode) -> Resolution {
    resolve_with(project, locator, old, targets, mode, &[])
}

/// The same, where `answers` take the place of what the lock holds of their sources.
pub fn resolve_with(
    project: &Project,
    locator: Locator,
    old: &Lock,
    targets: &[Target],
    mode: &Mode,
    answers: &[Answer],
) -> Resolution {
    let mut resolver = Resolver { answers, ..Resolver::new(project, locator, old, mode) };
    let (mut report, mut failed) = (Report::default(), Vec::new());
    for target in project::with_needed(targets) {
        let mut findings = Report::default();
        let stands_on_failure = target.needs().any(|below| failed.contains(&below));
        match (!stands_on_failure).then(|| resolver.target(&target, targets.contains(&target), &mut findings)) {
            Some(Ok(Some(locked))) => resolver.lock.insert(locked),
            Some(Err(error)) => {
                findings.fail(&error);
                failed.push(target.clone());
            }
            _ => failed.push(target.clone()),
        }
        for mut diagnostic in findings {
            let can_be_locked = diagnostic.code == Code::LockedFileChanged;
            apply_allow(&target.environment, &mut diagnostic, can_be_locked);
            diagnostic.targets = vec![target.to_string()];
            report.push(diagnostic);
        }
    }
    withhold_partial_fixes(project, &mut report);
    if project.targets().nth(1).is_none() {
        report.iter_mut().for_each(|diagnostic| diagnostic.targets.clear());
    }
    resolver.lock.prune(project);
    // A lock that has all of a base's variables stays as it is until it must change anyway.
    if old.differs_from(&resolver.lock) {
        resolver.drop_spare_variables();
    }
    Resolution { lock: resolver.lock, report, edits: resolver.solvers.edits }
}

/// The finding as a note, if the environment allows it.
pub fn allowed(environment: &spec::Environment, mut diagnostic: Diagnostic) -> Diagnostic {
    apply_allow(environment, &mut diagnostic, true);
    diagnostic
}

/// Turns a finding that the environment allows into a note. Errors can be allowed only where there is still a lock to write.
fn apply_allow(environment: &spec::Environment, diagnostic: &mut Diagnostic, errors_too: bool) {
    let allowable = diagnostic.severity == Severity::Warning || (errors_too && diagnostic.is_error());
    if allowable && let Some(allow) = environment.allow.iter().find(|allow| allow.code == diagnostic.code) {
        diagnostic.severity = Severity::Note;
        diagnostic.help = Some(format!("allowed at {}: {}", allow.at, allow.reason));
        diagnostic.fix.clear();
    }
}

/// A list may serve several targets. A fix is written only if it was solved, and came out the same, in each of them.
fn withhold_partial_fixes(project: &Project, report: &mut Report) {
    if report.iter().all(|diagnostic| diagnostic.fix.is_empty()) {
        return;
    }
    let all = report.clone();
    let uses = |target: &Target, edit: &Edit| {
        let mut conda = target.environment.prefixes.iter().flat_map(|prefix| &prefix.packages);
        conda.any(|request| {
            request.at.file.name == edit.at().file.name && request.at.range.contains(&edit.at().range.start)
        }) || target.environment.system.are_read_from(edit.at(), target.platform)
    };
    let proposes = |target: &Target, edit: &Edit| {
        all.iter().any(|other| other.fix.contains(edit) && other.targets.contains(&target.to_string()))
    };
    for diagnostic in report.iter_mut() {
        if let Some(other) = project
            .targets()
            .find(|target| diagnostic.fix.iter().any(|edit| uses(target, edit) && !proposes(target, edit)))
        {
            diagnostic.fix.clear();
            diagnostic.help = diagnostic
                .help
                .as_ref()
                .map(|help| format!("{help}; `{other}` reads the same list, so check it too or give each its own"));
        }
    }
}

impl<'a> Resolver<'a> {
    fn new(project: &'a Project, locator: Locator<'a>, old: &'a Lock, mode: &'a Mode) -> Self {
        Self {
            answers: &[],
            project,
            locator,
            mode,
            old,
            lock: Lock { entries: old.entries.clone(), ..Lock::default() },
            indexes: system::Indexes::new(locator.fetcher),
            solvers: Solvers::new(locator),
            bases: HashMap::new(),
            fetched: Vec::new(),
        }
    }
    /// `None` when the findings in `report` leave nothing to lock.
    fn target(&mut self, target: &Target, is_named: bool, report: &mut Report) -> Result<Option<Arc<Locked>>> {
        let (tables, environment) = (&self.project.tables, &target.environment);
        let parent = target.parent().and_then(|parent| self.lock.get(&parent)).cloned();
        let update = match self.mode {
            Mode::Update(update) if is_named => Some(update),
            _ => None,
        };
        let is_check = matches!(self.mode, Mode::Check { .. });
        report.extend(ecosystems::system::steps_that_change_packages(environment));
        report.extend(fetches::unlocked(environment).filter(|_| is_check));
        let mut fresh =
            self.old.fresh_on(target, parent.as_ref()).ok().filter(|locked| !self.lacks_variables(target, locked));
        fresh = fresh.filter(|locked| self.answers.iter().all(|answer| answer.entry != locked.key()));
        let built_with = of_spec::built_with(target, &self.lock, tables);
        fresh = fresh.filter(|_| built_with == of_spec::built_with(target, self.old, tables));
        if matches!(self.mode, Mode::Lock) {
            fresh = fresh.filter(|locked| !python::is_refuted(self.locator.fetcher, target, locked));
        }
        if update.is_none()
            && !is_check
            && let Some(kept) = &fresh
        {
            let request = of_spec::request(target, &kept.base, kept.parent.as_ref(), built_with);
            let findings = of_spec::cuda_findings(environment, cuda::judge(tables, &request, kept, None));
            if !findings.iter().any(Diagnostic::is_error) {
                report.extend(findings);
                return Ok(fresh);
            }
        }

        let inputs = Inputs::as_locked(target, self.old.get(target));
        let seed = if update.is_some_and(Update::is_everything) {
            Seed::default()
        } else {
            Seed::of(self.old, self.project, target, &inputs)
        };
        let history = History { inputs, old: self.old.get(target), seed, answers: self.answers, update, is_check };
        let task = Task { target, parent, history, built_with };
        let base = self.base(&task, report).map_err(|diagnostic| diagnostic.at(&environment.base.at))?;
        let needed = inventory::declared_variables(target, &base).needed_by_rules();
        let base = self.with_variables(base, &needed, target.platform)?;
        self.solve(&task, base, fresh.as_deref(), report)
    }

    /// Each ecosystem in turn, on what lies beneath it.
    fn solve(
        &mut self,
        task: &Task,
        base: Arc<Record>,
        fresh: Option<&Locked>,
        report: &mut Report,
    ) -> Result<Option<Arc<Locked>>> {
        let (tables, target) = (&self.project.tables, task.target);
        system::check_manager(&target.environment, &base)?;
        let request = of_spec::request(target, &base, task.parent.as_ref(), task.built_with);
        let Some(mut offer) = self.offer(task, &base, report)? else { return Ok(None) };
        let mut gone = offer.take_gone();
        if task.history.looks_for_gone_files() {
            let wheels = task.history.seed.own().flat_map(|own| &own.venvs).flat_map(|venv| venv.files());
            gone.extend(Gone::of_tools_and_wheels(self.locator.fetcher, target, wheels));
            gone.extend(Gone::of_fetches(self.locator.fetcher, target, task.history.old));
        }
        let glibc = offer.glibc().or(base.libc.and_then(Libc::glibc));
        let prefixes = self.solvers.prefixes(&request, &task.history, glibc, report);
        let Some(prefixes) = prefixes.map_err(of_spec::error)? else { return Ok(None) };
        let chosen: Vec<_> = prefixes.iter().map(|solved| &solved.prefix).collect();
        let is_of_system = |requests: &&ecosystems::python::Requests| {
            python::provider(requests, &chosen, task.parent.as_deref()) == Provider::Apt
        };
        let needs_of = |venvs: &[ecosystems::python::Venv]| -> Vec<_> {
            let own = target.environment.venvs.iter().enumerate().filter(|(_, requests)| is_of_system(requests));
            own.map(|(place, requests)| requests.system_need(venvs.get(place))).collect()
        };
        let needs = needs_of(task.history.old.map_or(&[], |old| &old.venvs));
        offer.check_pythons(&needs, &base)?;
        let Some(mut solved) = offer.solve(task, &base, &needs, tables, &mut self.solvers.edits, report) else {
            return Ok(None);
        };
        let fetches = fetches::lock(
            self.locator.fetcher,
            &target.environment,
            &task.history,
            self.old,
            &mut self.fetched,
            report,
        );
        let Some(fetches) = fetches else { return Ok(None) };
        let mut locked = Locked {
            id: target.environment.id.clone(),
            platform: target.platform,
            inputs: task.history.inputs.clone(),
            base,
            parent: task.parent.clone(),
            system: solved.locked(task.history.old.into_iter().chain(task.history.seed.entries())),
            prefixes: chosen.iter().copied().cloned().collect(),
            venvs: Vec::new(),
            fetches,
        };
        report.extend(solved.disagreements(task, &locked.system));
        let pythons = self.solvers.pythons(&request, &task.history, fresh, &gone, &mut locked, report);
        let is_complete =
            pythons.map_err(|unsolved| report.fail(&of_spec::error(unsolved))).is_ok() && solved.is_complete();
        // Only now is it known whether an sdist needs Python's headers.
        let needed = needs_of(&locked.venvs);
        if is_complete
            && needed.iter().zip(&needs).any(|(now, before)| now.builds_from_source != before.builds_from_source)
        {
            let Some(again) = offer.solve(task, &locked.base, &needed, tables, &mut Vec::new(), report) else {
                return Ok(None);
            };
            (locked.system, solved) =
                (again.locked(task.history.old.into_iter().chain(task.history.seed.entries())), again);
        }
        if is_complete {
            report.extend(compilers::missing(target, &locked, &solved));
        }
        let conda = prefixes.first().and_then(|solved| solved.problem.as_ref());
        let context = cuda::Context { system: Some(&solved), conda, is_complete };
        report
            .extend(of_spec::cuda_findings(&target.environment, cuda::judge(tables, &request, &locked, Some(context))));
        if task.history.is_check {
            report.extend(gone.findings(&solved, &locked));
            report.extend(fresh.and_then(|fresh| system::lacking(target, fresh, &locked)));
        }
        if is_complete {
            self.add_needed_variables(target, &mut locked)?;
        }
        Ok(is_complete.then(|| Arc::new(locked)))
    }
}
