//! A job from any of the three sources, and running it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::session::{self, SCRATCH, Session};
use super::{env_files, github};
use crate::container::engine::{Bind, Exec};
use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::formats::shell;
use crate::host::console;
use crate::model::wording;
use crate::project::Project;

#[derive(Clone)]
pub struct Setting {
    pub value: String,
    /// Where it was set, in words.
    pub origin: String,
}

pub type Settings = BTreeMap<String, Setting>;

pub fn values(settings: &Settings) -> impl Iterator<Item = (&String, &String)> {
    settings.iter().map(|(name, setting)| (name, &setting.value))
}

pub enum Place {
    Environment(String),
    Image(String),
}

pub struct Job {
    /// With the jobs that call its workflow before it, as `all/unit`.
    pub name: String,
    pub place: Option<Place>,
    /// The folder that it starts in.
    pub folder: PathBuf,
    pub options: session::Options,
    pub env_files: Vec<Arc<SourceFile>>,
    pub env: Settings,
    pub steps: Steps,
}

pub enum Steps {
    /// With its arguments.
    Script(String, Vec<String>),
    Gitlab {
        script: String,
        after: Option<String>,
        after_may_fail: bool,
        /// What starts the shell of each. `None` is the entry point of the image.
        entrypoint: Option<Vec<String>>,
        plan: Vec<Planned>,
    },
    Github(Box<github::Steps>),
}

/// A step as a dry run shows it.
#[derive(Clone)]
pub struct Planned {
    /// `2`, or `2.1` for a step of the action that step 2 uses.
    pub number: String,
    pub label: String,
    pub script: String,
    pub fate: Fate,
}

#[derive(Clone)]
pub enum Fate {
    Runs,
    /// On a condition that earlier steps decide.
    RunsIf(String),
    Never,
    Skipped,
    PassedOver,
    MetByImage,
    Blocked(String),
}

/// What a job leaves for those that need it.
#[derive(Default)]
pub struct Finished {
    pub code: i64,
    pub outputs: BTreeMap<String, String>,
}

/// How a job ended: with 0, or with the code of the first step that failed.
#[derive(Default)]
pub struct Ending {
    pub code: i64,
    /// How that step ran, with words that take a further command in its place.
    pub failed: Option<Exec>,
    pub outputs: BTreeMap<String, String>,
}

impl Ending {
    pub fn of(code: i64, exec: Exec) -> Self {
        Self { code, failed: (code != 0).then_some(exec), outputs: BTreeMap::new() }
    }
}

impl Job {
    pub fn of_spec(project: &Project, name: &str, arguments: &[String]) -> Result<Self> {
        let unknown = || {
            Diagnostic::error(Code::Usage, format!("there is no job `{name}`"))
                .help(wording::suggest(name, project.jobs.iter().map(|job| &*job.name)))
        };
        let keys = project.jobs.iter().find(|job| *job.name == *name).ok_or_else(unknown)?;
        let is_passed = |name: &str| keys.pass_env.iter().any(|pattern| pattern.matches(name));
        let own = keys.env.iter().map(|(variable, value)| {
            (variable.to_string(), Setting { value: value.clone(), origin: format!("jobs.{name}.env") })
        });
        let host =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let passed = host
            .filter(|(name, _)| is_passed(name))
            .map(|(name, value)| (name, Setting { value, origin: "the host, by pass-env".to_owned() }));
        Ok(Self {
            name: name.to_owned(),
            place: Some(Place::Environment(keys.environment.value.clone())),
            folder: project.root.0.clone(),
            options: session::Options {
                user: keys.user.clone(),
                gpus: keys.gpus.clone(),
                shm_size: keys.shm_size,
                network: keys.network.clone(),
                mounts: keys.mounts.iter().map(|mount| Bind::of(mount, &project.root.0)).collect::<Result<_, _>>()?,
                caches: keys.caches.clone(),
                ports: keys.ports.clone(),
            },
            env_files: keys.env_files.clone(),
            env: own.chain(passed).collect(),
            steps: Steps::Script(taking(&keys.script, arguments)?, arguments.to_vec()),
        })
    }

    pub fn plan(&self) -> Vec<Planned> {
        match &self.steps {
            Steps::Script(script, arguments) => {
                let label = wording::join(
                    ["run".to_owned()].into_iter().chain(arguments.iter().map(|word| shell::quote(word))),
                    " ",
                );
                vec![Planned { number: "1".to_owned(), label, script: script.clone(), fate: Fate::Runs }]
            }
            Steps::Gitlab { plan, .. } => plan.clone(),
            Steps::Github(steps) => steps.plan.clone(),
        }
    }

    /// The env files, under the job's `env`, under the caller's.
    pub fn settings(&self, session: &Session, given: &Settings, report: &mut Report) -> Result<Settings> {
        let overrides: Settings = self.env.clone().into_iter().chain(given.clone()).collect();
        if self.env_files.is_empty() {
            Ok(overrides)
        } else {
            env_files::evaluate(session, &self.folder, &self.env_files, &overrides, report)
        }
    }

    /// With `keep`, a script's own variables and folder outlast it, for a shell after its failure.
    pub fn run(&self, session: &mut Session, settings: &Settings, given: &Settings, keep: bool) -> Result<Ending> {
        let kept = |script: &str| {
            if keep { format!("trap 'export -p >{SCRATCH}/kept' EXIT; {script}") } else { script.to_owned() }
        };
        match &self.steps {
            Steps::Script(script, arguments) => {
                let exec = session.command(script_words(&kept(script), arguments), &self.folder, values(settings));
                Ok(Ending::of(session.container.foreground(&exec, true)?, resuming(exec)))
            }
            Steps::Gitlab { script, after, after_may_fail, entrypoint, .. } => {
                let entrypoint = &entrypoint.clone().unwrap_or_else(|| session.entrypoint.clone());
                let ending = run_file(session, entrypoint, "script", &kept(script), &self.folder, settings)?;
                if let Some(after) = after {
                    console::status("Running", "after_script");
                    let status = Setting {
                        value: if ending.code == 0 { "success" } else { "failed" }.to_owned(),
                        origin: String::new(),
                    };
                    let settings = settings.clone().into_iter().chain([("CI_JOB_STATUS".to_owned(), status)]).collect();
                    let of_after = run_file(session, entrypoint, "after_script", after, &self.folder, &settings)?;
                    if ending.code == 0 && !after_may_fail {
                        return Ok(of_after);
                    }
                }
                Ok(ending)
            }
            Steps::Github(steps) => steps.run(session, settings, given),
        }
    }
}

/// The command that runs the script of a job of the spec.
pub fn script_words(script: &str, arguments: &[String]) -> Vec<String> {
    ["bash", "-e", "-c", script, "bash"].map(str::to_owned).into_iter().chain(arguments.iter().cloned()).collect()
}

/// A script that takes arguments. One that does not read them itself hands them to its last command.
fn taking(script: &str, arguments: &[String]) -> Result<String, Diagnostic> {
    let reads = |rest: &str| rest.trim_start_matches('{').starts_with(|c| matches!(c, '@' | '*' | '1'..='9'));
    // What stands in single quotes is another program's, as in awk '{print $1}'.
    if arguments.is_empty() || script.split('\'').step_by(2).any(|part| part.split('$').skip(1).any(reads)) {
        return Ok(script.to_owned());
    }
    let end = shell::pipelines(script).and_then(|all| Some(all.last()?.end));
    let help = r#"write `"$@"` where they belong in the job's `run`"#;
    let (before, after) = end.and_then(|end| script.split_at_checked(end)).ok_or_else(|| {
        Diagnostic::usage("it is not clear which of the job's commands takes the arguments").help(help)
    })?;
    Ok(format!(r#"{before} "$@"{after}"#))
}

/// As in CI, such a script has no standard input.
fn run_file(
    session: &mut Session,
    entrypoint: &[String],
    name: &str,
    script: &str,
    folder: &Path,
    settings: &Settings,
) -> Result<Ending> {
    let path = format!("{SCRATCH}/{name}");
    session.container.upload(&[(path.clone(), script.into())])?;
    // As GitLab's runner has it, an entry point gets a shell as its arguments, and that shell its commands as input.
    let feed = format!(r#"echo '. {path} </dev/null' | "$@""#);
    let argv = match entrypoint {
        [] => [session::any_shell(), vec![path]].concat(),
        _ => [
            &["/bin/sh".to_owned(), "-c".to_owned(), feed, "sh".to_owned()],
            entrypoint,
            &["sh", "-c", r#"exec "$(command -v bash || echo sh)""#].map(str::to_owned),
        ]
        .concat(),
    };
    let exec = session.command(argv, folder, values(settings));
    Ok(Ending::of(session.container.foreground(&exec, false)?, resuming(exec)))
}

/// Words that run a further command with the variables and the folder that a script ended with.
fn resuming(exec: Exec) -> Exec {
    let script = format!(r#"[ ! -e {SCRATCH}/kept ] || {{ . {SCRATCH}/kept; cd "$PWD"; }} 2>/dev/null; exec "$@""#);
    Exec { argv: [session::any_shell(), vec!["-c".to_owned(), script, "sh".to_owned()]].concat(), ..exec }
}
