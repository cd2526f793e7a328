//! A job of the spec, a GitHub workflow or a GitLab pipeline.

use std::path::Path;

use anyhow::Result;

use super::run::Container;
use super::{Context, Findings};
use crate::ci::drift::Packages;
use crate::ci::job::{Finished, Job, Place, Planned, Settings};
use crate::ci::workflow::{Cell, Choices, Met, Player, Workflow};
use crate::ci::{act, session};
use crate::container::engine::Exec;
use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::host::console;
use crate::project::Project;

pub struct Request<'a> {
    /// `None` lists the jobs.
    pub name: Option<&'a str>,
    pub arguments: &'a [String],
    pub from: Option<&'a Path>,
    pub environment: Option<&'a str>,
    /// In place of the job's own. A bare name is looked for beside those.
    pub env_files: &'a [String],
    pub matrix: &'a [(String, String)],
    pub inputs: &'a [(String, String)],
    pub skip: &'a [String],
    pub dry_run: bool,
    pub print_env: bool,
    /// Hand the job to act.
    pub act: bool,
    pub shell_on_failure: bool,
    pub container: Container,
}

pub enum Outcome {
    Listing(Vec<Listed>),
    Plans(Vec<Plan>),
    /// The variables that each job would have run with.
    Variables(Vec<(String, Settings)>),
    Ended(u8),
    /// What would start act.
    Command(Vec<String>),
}

/// One cell of one job.
pub struct Listed {
    pub name: String,
    pub cell: Cell,
    /// The first line of each error that stands in its way.
    pub obstacles: Vec<String>,
    /// The system that it is for, if that is not Linux.
    pub system: Option<&'static str>,
}

pub struct Plan {
    pub name: String,
    pub place: Option<Place>,
    pub steps: Vec<Planned>,
}

impl Request<'_> {
    fn place(&self) -> Option<Place> {
        self.environment.map(|name| Place::Environment(name.to_owned())).or(self
            .container
            .image
            .clone()
            .map(Place::Image))
    }
}

pub fn job(context: &Context, request: &Request, findings: &mut Findings) -> Result<Outcome> {
    let (met, mut notes) = (Met::default(), Report::default());
    let choices = Choices {
        matrix: request.matrix,
        inputs: request.inputs,
        skip: request.skip,
        given: &request.container.variables,
        has_image: request.place().is_some(),
        takes_any_cell: false,
        met: &met,
    };
    let file = request.from.map(Workflow::read).transpose()?;
    let Some(name) = request.name else { return list(file.as_ref(), &choices).map(Outcome::Listing) };
    if let Some((file, path)) = file.as_ref().zip(request.from).filter(|_| request.act) {
        return with_act(context, request, (file, path), name, findings);
    }
    let jobs = match &file {
        Some(file) => file.rehearse(name, &choices, &mut notes)?,
        None => vec![Job::of_spec(&Project::nearest()?, name, request.arguments)?],
    };
    notes.extend(choices.idle_skips());
    let blocked = notes.iter_mut().find(|note| note.is_error() && note.code == Code::JobUnsupported);
    if let Some(first) = blocked.filter(|_| file.as_ref().is_some_and(|file| file.is_github)) {
        first.help = first
            .help
            .take()
            .map(|help| format!("{help}\n`--act` hands the whole job to act, which runs any action and service"));
    }
    if request.dry_run {
        findings.report.extend(notes);
        let plan = |job: Job| Plan { steps: job.plan(), place: request.place().or(job.place), name: job.name };
        return Ok(Outcome::Plans(jobs.into_iter().map(plan).collect()));
    }
    let mut notes = notes.or_fail()?;
    let (mut variables, are_several) = (Vec::new(), jobs.len() > 1);
    let mut play = |job: Job| {
        if are_several {
            console::status("Job", &job.name);
        }
        run(context, request, job, std::mem::take(&mut notes), &mut variables, findings)
    };
    let ended = match &file {
        // The rehearsal has told its notes. What earlier jobs' outputs bring to light stops the job that reads them.
        Some(file) => {
            file.play(name, &choices, &mut Player { is_rehearsal: false, run: &mut play }, &mut Report::default())?
        }
        None => jobs.into_iter().try_fold(Finished::default(), |_, job| play(job))?,
    };
    if request.print_env {
        return Ok(Outcome::Variables(variables));
    }
    ended.outputs.iter().for_each(|(name, value)| console::status("Output", format!("{name}={value}")));
    Ok(Outcome::Ended(ended.code as u8))
}

fn with_act(
    context: &Context,
    request: &Request,
    (file, path): (&Workflow, &Path),
    job: &str,
    findings: &mut Findings,
) -> Result<Outcome> {
    let unplaced =
        || Diagnostic::usage("act needs an image as its runner").help("choose one with --environment or --image");
    let image = match request.place().ok_or_else(unplaced)? {
        Place::Image(name) => context.locator().obtain(&name, context.platform())?,
        Place::Environment(name) => {
            let (plan, image) = super::build::image(context, &Project::nearest()?, &name, findings)?;
            let has_node = plan.locked.inventory.artifacts.iter().any(|own| ["nodejs", "node"].contains(&&*own.name));
            let note = Diagnostic::note(
                Code::NotFollowed,
                format!("`{name}` has no Node.js, which actions in JavaScript need"),
            );
            let kind = if plan.locked.entry.base.has_rpms() { "rpm" } else { "apt" };
            findings
                .report
                .extend((!has_node).then(|| note.help(format!("`pinforge add {kind}:nodejs -e {name}` adds it"))));
            image
        }
    };
    let own = Diagnostic::warning(
        Code::NotFollowed,
        format!("act runs `{job}` in the job's own `container`, and not in this image"),
    );
    findings.take(act::has_container(file, job).then_some(own))?;
    findings.flush();
    let Container { variables, options, .. } = &request.container;

    let call = act::Call {
        file: path,
        job,
        image: image.name(),
        matrix: request.matrix,
        inputs: request.inputs,
        variables,
        options,
    };
    let words = act::command(file, &call)?;
    if request.dry_run {
        return Ok(Outcome::Command(words));
    }
    let mut command = std::process::Command::new(&words[0]);
    command
        .args(&words[1..])
        .envs(crate::ci::job::values(variables))
        .env("DOCKER_HOST", &context.engine.get()?.address);
    // act takes this process's place, with its signals and its exit code.
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    Err(Diagnostic::error(Code::JobUnsupported, format!("cannot start act: {error}"))
        .help("install it from https://github.com/nektos/act or conda-forge; `--dry-run` prints the command")
        .into())
}

fn list(file: Option<&Workflow>, choices: &Choices) -> Result<Vec<Listed>> {
    let Some(file) = file else {
        let listed = |name: String| Listed { name, cell: Cell::new(), obstacles: Vec::new(), system: None };
        return Ok(Project::nearest()?.jobs.iter().map(|job| listed(job.name.to_string())).collect());
    };
    let mut all = Vec::new();
    for name in file.names(choices)? {
        let met = Met::default();
        let try_cell = |cell: Cell| {
            let (matrix, mut report) = (Vec::from_iter(cell.clone()), Report::default());
            if let Err(error) = file.rehearse(
                &name,
                &Choices { matrix: &matrix, takes_any_cell: true, met: &met, ..*choices },
                &mut report,
            ) {
                report.fail(&error);
            }
            let errors = report.into_iter().filter(Diagnostic::is_error);
            let obstacles = errors.filter_map(|error| error.message.lines().next().map(str::to_owned)).collect();
            Listed { name: name.clone(), cell, obstacles, system: met.system.take() }
        };
        let plain = try_cell(Cell::new());
        match met.cells.take().filter(|cells| !cells.is_empty()) {
            Some(cells) => all.extend(cells.into_iter().map(try_cell)),
            None => all.push(plain),
        }
    }
    Ok(all)
}

/// With `--print-env`, it only adds to `variables`.
fn run(
    context: &Context,
    request: &Request,
    mut job: Job,
    mut notes: Report,
    variables: &mut Vec<(String, Settings)>,
    findings: &mut Findings,
) -> Result<Finished> {
    let (container, given) = (&request.container, &request.container.variables);
    if !request.env_files.is_empty() {
        let folders: Vec<&Path> =
            [Path::new("")].into_iter().chain(job.env_files.iter().filter_map(|file| file.path.parent())).collect();
        let find = |name: &String| {
            folders
                .iter()
                .find_map(|folder| folder.join(name).canonicalize().ok().filter(|path| path.is_file()))
                .unwrap_or(name.into())
        };
        job.env_files =
            request.env_files.iter().map(|name| SourceFile::read(&find(name), name)).collect::<Result<_, _>>()?;
    }
    let no_image = || {
        Diagnostic::usage(format!("the job `{}` names no container image", job.name))
            .help("choose one with --environment or --image")
    };
    let place = request.place().or(job.place.take()).ok_or_else(no_image)?;
    let mut session = container.start(context, place, &job.folder, job.options.clone(), findings)?;
    let settings = job.settings(&session, given, &mut notes)?;
    findings.take(notes)?;
    findings.flush();
    if request.print_env {
        variables.push((job.name, settings));
        return Ok(Finished::default());
    }
    let before = Packages::of(&session, &job.folder)?;
    let ending = job.run(&mut session, &settings, given, request.shell_on_failure)?;
    findings.report.extend(
        match Packages::of(&session, &job.folder).and_then(|after| after.drift_from(&before, &job.folder)) {
            Ok(drift) => drift,
            Err(error) => Some(Diagnostic::from(&error).unchecked("which packages the job has installed")),
        },
    );
    if request.shell_on_failure
        && let Some(failed) = ending.failed
    {
        console::status(
            "Failed",
            format!("with exit code {}; this shell is in the container as the job left it", ending.code),
        );
        session
            .container
            .foreground(&Exec { argv: [failed.argv.clone(), session::any_shell()].concat(), ..failed }, true)?;
    }
    Ok(Finished { code: ending.code, outputs: ending.outputs })
}
