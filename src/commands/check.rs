//! Validating the pins of environments, bare lists, Dockerfiles and .bazelrc files.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::lock::staleness;
use super::{Context, Findings};
use crate::cuda::bazelrc;
use crate::diagnostic::{Code, Diagnostic, Edit, Report, Severity, SourceFile, edit};
use crate::dockerfile::check::Given;
use crate::dockerfile::{self, plain_apt};
use crate::host::{console, disk};
use crate::image::plan::Plan;
use crate::image::preflight;
use crate::lock::Lock;
use crate::lock::inventory::{self, Inventory};
use crate::lock::resolve::{self, Mode};
use crate::model::{Platform, wording};
use crate::project::{self, Project, Target};
use crate::spec;

/// One fix can bring the next to light, as when a mended pin needs companions.
const ROUNDS: usize = 6;

pub struct Request<'a> {
    /// Environments, or files.
    pub names: &'a [String],
    pub fix: bool,
    /// Fetch and read the locked files too.
    pub deep: bool,
    /// For lists and Dockerfiles. Its platform is set for each in turn.
    pub given: Given<'a>,
    /// For a .bazelrc: the environment to compare it with, and its configs that count.
    pub environment: Option<&'a String>,
    pub configs: &'a [String],
}

pub struct Outcome {
    /// A line for each edit.
    pub fixed: Vec<String>,
    /// What was checked, in words.
    pub subject: Result<String>,
}

/// What a file holds, by its name.
#[derive(PartialEq)]
enum Kind {
    Dockerfile,
    Bazelrc,
    List,
}

fn kind(file: &SourceFile) -> Kind {
    match file.name.rsplit_once('/').map_or(&*file.name, |(_, name)| name).to_lowercase() {
        name if name.contains("dockerfile") || name.contains("containerfile") => Kind::Dockerfile,
        name if name.contains("bazelrc") => Kind::Bazelrc,
        _ => Kind::List,
    }
}

pub fn check(context: &Context, request: &Request, findings: &mut Findings) -> Result<Outcome> {
    let is_file = |name: &String| {
        Path::new(name).is_file()
            || name.contains('/')
            || [".txt", "Dockerfile", "bazelrc"].iter().any(|ending| name.ends_with(ending))
    };
    let (paths, names): (Vec<String>, Vec<String>) =
        request.names.iter().filter(|name| *name != spec::FILE_NAME).cloned().partition(is_file);
    if let (Some(_), Some(name)) = (paths.first(), names.first()) {
        return Err(Diagnostic::usage(format!("`{name}` is no file")).help("name either environments or files").into());
    }
    let given = &request.given;
    if paths.is_empty() && (given.base.is_some() || !given.sources.is_empty() || !given.keys.is_empty()) {
        return Err(Diagnostic::usage("--base, --source and --key are for a bare list or a Dockerfile")
            .help("name the file")
            .into());
    }

    let spec = Project::find()?;
    let _held = request
        .fix
        .then(|| disk::hold(spec.as_deref().and_then(Path::parent).unwrap_or(Path::new("."))))
        .transpose()?;
    let (mut fixed, mut round) = (Vec::new(), 1);
    loop {
        let mut report = Report::default();
        let subject = if paths.is_empty() {
            environments(context, &names, request.deep, &mut report)
        } else {
            files(context, request, &paths, &mut report)
        };
        let fixes = report
            .iter()
            .filter(|diagnostic| diagnostic.severity != Severity::Note)
            .map(|diagnostic| &diagnostic.fix[..]);
        let edits = if request.fix && round < ROUNDS { edit::agreeing(fixes) } else { Vec::new() };
        if edits.is_empty() {
            findings.report.extend(report);
            return Ok(Outcome { fixed, subject });
        }
        edit::apply(&edits)?;
        edits.iter().for_each(|edit| console::status("Fixed", edit.describe()));
        fixed.extend(edits.iter().map(Edit::describe));
        round += 1;
    }
}

/// What the files of a plan's image tell.
pub(super) fn deeply(context: preflight::Context, plan: &Plan, is_before_build: bool) -> (preflight::Verdict, Report) {
    match preflight::examine(context.locator, plan) {
        Ok(verdict) => {
            let report = preflight::findings(context, plan, &verdict, is_before_build).into_iter().collect();
            (verdict, of_target(context, plan, report))
        }
        Err(error) => unread(context, plan, &error),
    }
}

/// The same for an image whose files could not be had.
pub(super) fn unread(context: preflight::Context, plan: &Plan, error: &anyhow::Error) -> (preflight::Verdict, Report) {
    let mut report = Report::default();
    report.fail(error);
    (preflight::Verdict::default(), of_target(context, plan, report))
}

fn of_target(context: preflight::Context, plan: &Plan, mut report: Report) -> Report {
    if context.project.targets().nth(1).is_some() {
        report.iter_mut().for_each(|diagnostic| diagnostic.targets = vec![plan.target.to_string()]);
    }
    report
}

fn environments(context: &Context, names: &[String], is_deep: bool, report: &mut Report) -> Result<String> {
    let ((project, targets), is_locked) = (context.select(names)?, context.options.locked);
    let old = Lock::of(&project)?;
    let resolution = super::probe::resolve(context, &project, &old, &targets, &Mode::Check { frugal: is_locked });
    report.extend(resolution.report);
    let is_blamed = |target: &&Target| {
        let names: Vec<String> =
            project::with_needed(std::slice::from_ref(target)).iter().map(ToString::to_string).collect();
        report
            .iter()
            .any(|one| one.is_error() && (one.targets.is_empty() || one.targets.iter().any(|own| names.contains(own))))
    };
    if is_deep {
        let sound: Vec<Target> = targets.iter().filter(|target| !is_blamed(target)).cloned().collect();
        let deep = preflight::Context { locator: context.locator(), project: &project, lock: &resolution.lock };
        for plan in Plan::of_all(&project, &resolution.lock, &context.fetcher, &sound)? {
            report.extend(deeply(deep, &plan, false).1);
        }
    }
    if is_locked || !(old.entries.is_empty() || report.has_errors()) {
        // A lock that is only behind its spec is the usual state of a change in progress.
        let is_mild = |fault: &Diagnostic| !is_locked && fault.code == Code::LockStale;
        report.extend(
            staleness(&old, &targets).into_iter().map(|fault| if is_mild(&fault) { fault.softened() } else { fault }),
        );
    }
    Ok(wording::some_of(&targets, 6))
}

fn files(context: &Context, request: &Request, paths: &[String], report: &mut Report) -> Result<String> {
    let files: Vec<Arc<SourceFile>> =
        paths.iter().map(|name| SourceFile::read(Path::new(name), name)).collect::<Result<_, _>>()?;
    let of_kind = |wanted: Kind| files.iter().filter(move |file| kind(file) == wanted);
    let (mut checker, platforms) = (plain_apt::Checker::new(context.locator())?, &context.options.platforms);
    for platform in if platforms.is_empty() { &[Platform::Amd64][..] } else { platforms } {
        let given = Given { platform: *platform, ..request.given.clone() };
        let lists: Vec<_> = of_kind(Kind::List).cloned().collect();
        if request.deep && of_kind(Kind::Dockerfile).next().is_none() {
            return Err(Diagnostic::usage("--deep reads the files of an environment or a Dockerfile").into());
        }
        if !lists.is_empty() {
            dockerfile::check::lists(&mut checker, &lists, &given, report)?;
        }
        of_kind(Kind::Dockerfile)
            .try_for_each(|file| dockerfile::check::dockerfile(&mut checker, file, &given, report))?;
    }
    of_kind(Kind::Bazelrc).try_for_each(|file| compare_bazelrc(context, request, file, report))?;
    Ok(wording::some_of(paths, 4))
}

fn compare_bazelrc(context: &Context, request: &Request, file: &Arc<SourceFile>, report: &mut Report) -> Result<()> {
    let (project, mut targets) = context.select(request.environment.map_or(&[], std::slice::from_ref))?;
    if targets.iter().any(|target| target.environment.cuda.is_some()) {
        targets.retain(|target| target.environment.cuda.is_some());
    }
    if targets.windows(2).any(|pair| pair[0].environment.name != pair[1].environment.name) {
        return Err(Diagnostic::usage("several environments could be meant")
            .help("name one with `--environment`")
            .into());
    }
    let resolution = resolve::resolve(&project, context.locator(), &Lock::of(&project)?, &targets, &Mode::Trust);
    report.extend(resolution.report.or_fail()?);
    for target in &targets {
        let locked = resolution.lock.entry(target)?;
        let layout = inventory::layout(target, locked, &Inventory::of_locked(locked), &project.tables);
        bazelrc::check(file, request.configs, &layout, &target.environment.name, report);
    }
    Ok(())
}
