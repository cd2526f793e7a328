use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use super::run::Container;
use crate::ci::job::{Fate, Place};
use crate::ci::workflow;
use crate::commands::job::{Listed, Outcome, Plan};
use crate::commands::{self, Context};
use crate::formats::shell;
use crate::model::is_variable_name;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job, or `CALLER/JOB` for one of a called workflow (default: list the jobs)
    name: Option<String>,
    /// For a job of the spec: its `"$@"`, or else further words for its last command
    #[arg(last = true, value_name = "ARGS", requires = "name", conflicts_with = "from")]
    arguments: Vec<String>,
    /// Take it from this GitHub workflow or GitLab pipeline
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Run in this environment, in place of the job's own image
    #[arg(long, value_name = "ENV", conflicts_with = "image")]
    environment: Option<String>,
    /// Source these files, in this order, in place of the job's own; a bare name is looked for beside those
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    env_file: Vec<String>,
    /// Choose the matrix cell
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::pair, requires = "from")]
    matrix: Vec<(String, String)>,
    /// A value for one of a workflow's or a pipeline's inputs
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::pair, requires = "from")]
    input: Vec<(String, String)>,
    /// Leave out a step, by its name, id or number, or a key of the job
    #[arg(long, value_name = "STEP", requires = "from")]
    skip: Vec<String>,
    /// Show the steps that would run and what blocks them, with no engine
    #[arg(long, requires = "name", conflicts_with = "print_env")]
    dry_run: bool,
    /// Hand a GitHub job to act, with the image as its runner; with --dry-run, print that command
    #[arg(long, requires_all = ["from", "name"], conflicts_with_all = ["print_env", "skip", "shell_on_failure", "env_file"])]
    act: bool,
    /// Show each variable and where it was set, and run nothing
    #[arg(long, requires = "name")]
    print_env: bool,
    /// After a failure, open a shell in the container as the job left it
    #[arg(long)]
    shell_on_failure: bool,
    #[command(flatten)]
    container: Container,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let request = commands::job::Request {
            name: self.name.as_deref(),
            arguments: &self.arguments,
            dry_run: self.dry_run,
            from: self.from.as_deref(),
            environment: self.environment.as_deref(),
            env_files: &self.env_file,
            matrix: &self.matrix,
            inputs: &self.input,
            skip: &self.skip,
            print_env: self.print_env,
            act: self.act,
            shell_on_failure: self.shell_on_failure,
            container: self.container.request()?,
        };
        match commands::job::job(context, &request, &mut out.findings)? {
            Outcome::Ended(code) => out.code = code,
            Outcome::Command(words) => {
                out.text(format!("{}\n", crate::model::wording::join(words.iter().map(|word| shell::quote(word)), " ")))
            }
            Outcome::Listing(jobs) => out.text(listing(&jobs)),
            Outcome::Plans(plans) => plans.iter().for_each(|plan| out.text(steps(plan))),
            Outcome::Variables(jobs) => {
                for (job, settings) in &jobs {
                    if jobs.len() > 1 {
                        out.text(format!("# {job}\n"));
                    }
                    for (name, setting) in settings.iter().filter(|(name, _)| is_variable_name(name)) {
                        out.text(format!("{name}={}  # {}\n", shell::quote(&setting.value), setting.origin));
                    }
                }
            }
        }
        Ok(())
    }
}

/// A line for each cell, which starts with the words that run it.
fn listing(jobs: &[Listed]) -> String {
    let words =
        |job: &Listed| format!("{} {}", shell::quote(&job.name), workflow::flags(&job.cell)).trim_end().to_owned();
    let width = jobs.iter().map(|job| words(job).chars().count()).filter(|width| *width <= 60).max().unwrap_or(0);
    let line = |job: &Listed| match &job.obstacles[..] {
        _ if let Some(system) = job.system => format!("{:width$}  for {system}\n", words(job)),
        [] => format!("{:width$}  ready\n", words(job)),
        [only] => format!("{:width$}  blocked: {only}\n", words(job)),
        [first, rest @ ..] => format!("{:width$}  blocked: {first} (and {} more)\n", words(job), rest.len()),
    };
    jobs.iter().map(line).collect()
}

fn steps(plan: &Plan) -> String {
    let mut text = match &plan.place {
        Some(Place::Environment(name)) => format!("{}, in the environment {name}:\n", plan.name),
        Some(Place::Image(name)) => format!("{}, in the image {name}:\n", plan.name),
        None => format!("{}, which needs --environment or --image:\n", plan.name),
    };
    for step in &plan.steps {
        let fate = match &step.fate {
            Fate::Runs => String::new(),
            Fate::RunsIf(condition) => format!(" (if {})", condition.trim()),
            Fate::Never => " (its condition does not hold)".to_owned(),
            Fate::Skipped => " (skipped)".to_owned(),
            Fate::PassedOver => " (passed over)".to_owned(),
            Fate::MetByImage => " (met from the image)".to_owned(),
            Fate::Blocked(what) => format!(" (blocked by {what})"),
        };
        text += &format!("  {} {}{fate}\n", step.number, step.label);
        if step.script.trim() != step.label {
            text.extend(step.script.lines().map(|line| format!("      {line}\n")));
        }
    }
    text
}
