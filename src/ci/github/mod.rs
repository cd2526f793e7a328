//! A job of a GitHub workflow: its variables, its container and its `run` steps.

mod actions;
mod call;
mod checkout;
mod composite;
mod expression;
mod matrix;
mod run;
mod service;
mod setup;
mod state;
mod steps;

use anyhow::Result;

use super::job::{self, Finished, Job, Place, Setting, Settings};
use super::session::{self, SCRATCH};
use super::workflow::{self, Choices, Player, Workflow, unsupported};
use crate::diagnostic::{Diagnostic, Position, Report};
use crate::formats::yaml::{Entry, Node};
use checkout::Workspace;
use state::{State, Values, Variable, variables};
pub use steps::Steps;

const JOB_KEYS: [&str; 15] = [
    "name",
    "runs-on",
    "container",
    "steps",
    "env",
    "defaults",
    "strategy",
    "permissions",
    "concurrency",
    "outputs",
    "environment",
    "if",
    "timeout-minutes",
    "continue-on-error",
    "snapshot",
];

fn declared_inputs(top: &Node) -> impl Iterator<Item = &Entry> {
    ["workflow_dispatch", "workflow_call"]
        .into_iter()
        .filter_map(|event| top.path(&["on", event, "inputs"]))
        .flat_map(Node::entries)
}

fn inputs(top: &Node, given: &[(String, String)]) -> Values {
    let default = |input: &Node| match (input.text_of("default"), input.text_of("required"), input.text_of("type")) {
        (Some(default), ..) => (!default.contains("${{")).then(|| default.to_owned()),
        (None, Some("true"), _) => None,
        (None, _, kind) => Some(if kind == Some("boolean") { "false" } else { "" }.to_owned()),
    };
    let mut inputs = Values::default();
    let declared = declared_inputs(top).filter_map(|input| Some((input.key.to_string(), default(&input.node)?)));
    declared.chain(given.iter().cloned()).for_each(|(name, value)| inputs.set(&name, value, false));
    inputs
}

pub fn jobs(top: &Node) -> &[Entry] {
    top.get("jobs").map_or(&[], Node::entries)
}

/// The job of this key or name. After a calling job's key, a slash leads on to a job of the workflow that it calls.
fn find_job<'a>(top: &'a Node, name: &'a str) -> Result<(&'a Entry, Option<&'a str>), Diagnostic> {
    let find = |name: &str| jobs(top).iter().find(|job| &*job.key == name || job.node.text_of("name") == Some(name));
    let through = || {
        let (caller, rest) = name.split_once('/')?;
        Some((find(caller.trim()).filter(|job| job.node.get("uses").is_some())?, Some(rest.trim())))
    };
    let chosen = find(name).map(|job| (job, None)).or_else(through);
    chosen.ok_or_else(|| workflow::no_such_job(name, jobs(top).iter().map(|job| &*job.key)))
}

pub fn key_of<'a>(top: &'a Node, name: &'a str) -> Result<&'a str, Diagnostic> {
    Ok(&find_job(top, name)?.0.key)
}

/// `variables` gets those that an option sets.
fn container_options(
    container: &Node,
    state: &State,
    choices: &Choices,
    variables: &mut Vec<(String, String)>,
    report: &mut Report,
) -> session::Options {
    workflow::check_keys(container, &["image", "env", "credentials", "options"], &["ports"], choices, report);
    let (mut options, Some(node)) = (session::Options::default(), container.get("options")) else {
        return Default::default();
    };
    let filled =
        expression::fill(node.text().unwrap_or_default(), state).map_err(|what| unsupported(what, "options", &node.at));
    let text = if choices.skips("options") { None } else { report.keep(filled) };
    let mut words = text.as_deref().and_then(shlex::split).unwrap_or_default().into_iter().peekable();
    while let Some(word) = words.next() {
        let (flag, joined) =
            word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
        let value = joined.or_else(|| words.next_if(|next| !next.starts_with('-'))).unwrap_or_default();
        let honoured = match flag {
            _ if choices.skips(flag.trim_start_matches('-')) => Some(()),
            "--gpus" => value.parse().ok().map(|gpus| options.gpus = Some(gpus)),
            // It is there for a large /dev/shm, which every job has here.
            "--ipc" => Some(()),
            "--env" | "-e" => {
                value.split_once('=').map(|(name, own)| variables.push((name.to_owned(), own.to_owned())))
            }
            "--shm-size" => value.parse().ok().map(|size| options.shm_size = Some(size)),
            "--user" | "-u" => value.parse::<crate::model::User>().ok().map(|user| options.user = Some(user.into())),
            _ => None,
        };
        let refusal = || {
            unsupported(
                format!("the container's option `{flag}`"),
                flag.trim_start_matches('-'),
                &node.at.narrowed(flag),
            )
        };
        report.extend(honoured.is_none().then(refusal));
    }
    options
}

/// Hands the job to `player`, or each job of the workflow that it calls.
pub fn play(
    file: &Workflow,
    name: &str,
    choices: &Choices,
    player: &mut Player,
    report: &mut Report,
) -> Result<Finished> {
    let (job, rest) = find_job(&file.top, name)?;
    let (inputs, is_rehearsal) = (inputs(&file.top, choices.inputs), player.is_rehearsal);
    let service = service::Service::new(&file.top, choices.given);
    let start = State {
        workspace: Workspace { checkout: file.folder.clone(), inner: None },
        inputs,
        is_rehearsal,
        service,
        ..State::default()
    };
    Reader { file, choices, player, report, count: 0 }.job(&file.top, job, &job.key, start, rest)
}

struct Reader<'a, 'p> {
    file: &'a Workflow,
    choices: &'a Choices<'a>,
    player: &'a mut Player<'p>,
    report: &'a mut Report,
    /// How many jobs of called workflows have had their turn.
    count: usize,
}

impl Reader<'_, '_> {
    fn job(&mut self, top: &Node, entry: &Entry, name: &str, start: State, only: Option<&str>) -> Result<Finished> {
        let (env, state) = self.contexts(top, entry, name, start)?;
        match entry.node.get("uses") {
            Some(uses) => self.call(name, &entry.node, uses, &state, only),
            None => {
                let service = state.service.clone();
                if let Some((system, at)) = other_system(&entry.node, &state).filter(|_| !self.choices.skips("runs-on"))
                {
                    self.choices.met.system.replace(Some(system));
                    let help = "choose a cell for Linux, or run it here all the same with `--skip runs-on`";
                    self.report.push(unsupported(format!("a job for {system}"), "", at).help(help));
                }
                let job = read(top, &entry.node, name, env, state, self.choices, self.report);
                self.report.extend(service.note().map(|note| note.at(&entry.at)));
                self.player.play(job, self.report)
            }
        }
    }

    /// The runner's variables, and the contexts with the job's matrix cell.
    fn contexts(&mut self, top: &Node, entry: &Entry, name: &str, start: State) -> Result<(Settings, State)> {
        let (job, choices, report) = (&entry.node, self.choices, &mut *self.report);
        let arch = if crate::model::Platform::HOST == crate::model::Platform::Amd64 { "X64" } else { "ARM64" };
        let workspace = self.file.folder.to_string_lossy();
        let own = [
            ("CI", "true"),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_JOB", &entry.key),
            ("GITHUB_WORKSPACE", &workspace),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_ARCH", arch),
            ("RUNNER_TEMP", SCRATCH),
        ];
        let mut env: Settings = own
            .iter()
            .map(|(name, value)| {
                ((*name).to_owned(), Setting { value: (*value).to_owned(), origin: "GitHub's runner".to_owned() })
            })
            .collect();
        let from_git = |(name, value): (&str, String)| (name.to_owned(), Setting { value, origin: "git".to_owned() });
        env.extend(self.file.checkout.for_github().into_iter().map(from_git));
        let text_inputs = declared_inputs(top)
            .filter(|input| !matches!(input.node.text_of("type"), Some("boolean" | "number")))
            .map(|input| input.key.to_string());
        let mut state = State {
            texts: job
                .path(&["strategy", "matrix"])
                .into_iter()
                .flat_map(matrix::quoted_keys)
                .chain(text_inputs)
                .collect(),
            matrix: matrix::chosen_cell(job, choices, name.contains('/') || job.get("uses").is_some())?,
            env: with_given(&env, choices),
            ..start
        };
        if let Some(node) = job.path(&["strategy", "matrix"]) {
            state.matrix = matrix::filled(&state, node, report);
        }
        state.workspace = state.workspace.for_job(job, &state);
        let top = state.workspace.top().to_string_lossy().into_owned();
        env.entry("GITHUB_WORKSPACE".to_owned()).and_modify(|setting| setting.value = top);
        state.env = with_given(&env, choices);
        Ok((env, state))
    }
}

/// The system that a job's runner has if that is not Linux, by the labels that GitHub gives its runners.
fn other_system<'a>(job: &'a Node, state: &State) -> Option<(&'static str, &'a Position)> {
    let runner = job.get("runs-on")?;
    runner.get("labels").unwrap_or(runner).items().iter().find_map(|label| {
        // A label that cannot be worked out is taken for Linux.
        let filled = expression::fill(label.text()?, state).ok()?.to_lowercase();
        let system =
            ["Windows", "macOS"].into_iter().find(|name| filled.split('-').next() == Some(&name.to_lowercase()))?;
        Some((system, &label.at))
    })
}

fn with_given(env: &Settings, choices: &Choices) -> crate::model::Variables {
    job::values(env).chain(job::values(choices.given)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Checks the keys of a job. Its `needs` are met where the jobs before it have had their turn.
fn check_keys(job: &Node, known: &[&str], state: &State, choices: &Choices, report: &mut Report) {
    let met = (!state.needs.is_empty()).then_some("needs");
    workflow::check_keys(job, &known.iter().copied().chain(met).collect::<Vec<_>>(), &["needs"], choices, report);
}

fn read(
    top: &Node,
    job: &Node,
    name: &str,
    mut env: Settings,
    mut state: State,
    choices: &Choices,
    report: &mut Report,
) -> Job {
    check_keys(job, &JOB_KEYS, &state, choices, report);
    let (container, folder) = (job.get("container"), state.workspace.checkout.clone());
    for level in [container, Some(top), Some(job)].into_iter().flatten() {
        let Some(node) = level.get("env").filter(|env| env.text().is_none() || !choices.skips("env")) else { continue };
        state.env = with_given(&env, choices);
        let all = variables(Some(node), &state, choices.given).map_err(|what| {
            unsupported(what, "env", &node.at).help("give its variables with `-e`, and pass `--skip env`")
        });
        for Variable { name, value, at } in report.keep(all).into_iter().flatten() {
            match value {
                Ok(value) => drop(env.insert(name, Setting { value, origin: at.to_string() })),
                Err(what) => {
                    report.push(unsupported(what, "", at).help(format!("give the variable a value with `-e {name}`")))
                }
            }
        }
    }
    state.env = with_given(&env, choices);

    let image = container.and_then(|container| container.get("image").or(Some(container)));
    let image = image.and_then(|image| Some((expression::fill(image.text()?, &state), &image.at)));
    // An image that comes out empty means that the job runs on the runner itself.
    let in_container = container.is_some() && image.as_ref().is_none_or(|(name, _)| name.as_deref() != Ok(""));
    let place = image.filter(|_| in_container && !choices.has_image).and_then(|(name, at)| {
        report.keep(name.map_err(|what| unsupported(what, "", at).help("name the image with --image or --environment")))
    });
    if !in_container {
        let own = Setting { value: "C.UTF-8".to_owned(), origin: "GitHub's runner".to_owned() };
        env.entry("LANG".to_owned()).or_insert(own);
    }
    let mut of_options = Vec::new();
    let options = container
        .map(|container| container_options(container, &state, choices, &mut of_options, report))
        .unwrap_or_default();
    for (name, value) in of_options {
        env.entry(name).or_insert(Setting { value, origin: "the container's options".to_owned() });
    }

    let defaults = [job, top].iter().filter_map(|level| level.path(&["defaults", "run"])).cloned().collect();
    let steps = Steps::read(job, defaults, in_container, state, choices, report);
    Job {
        name: name.to_owned(),
        place: place.map(Place::Image),
        folder,
        options,
        env_files: Vec::new(),
        env,
        steps: job::Steps::Github(Box::new(steps)),
    }
}
