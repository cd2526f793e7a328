//! The command line. A file a command: flags into a request, and the result into text or JSON.

mod bisect;
mod build;
mod cache;
mod check;
mod diff;
mod doctor;
mod edit;
mod explain;
mod export;
mod init;
mod job;
mod list;
mod lock;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod run;
mod test;
mod update;
mod vendor;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::commands::{self, Context};
use crate::diagnostic::Diagnostic;
use crate::model::Platform;
use crate::spec;
use output::{Format, Output};

/// The solver and the parsers recurse, within their limits, deeper than a default stack allows.
const STACK: usize = 256 << 20;
/// What `run` and `job` end with when the failure is pinforge's and not the command's.
const OWN_FAILURE: u8 = 125;

/// Checks, locks, renders, builds and smoke-tests CUDA and ML build environments.
#[derive(Parser)]
#[command(name = "pinforge", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// How findings and results are printed
    #[arg(long, global = true, value_enum, default_value_t)]
    format: Format,
    /// Treat these findings as errors: `warnings`, or a code
    #[arg(long, global = true, value_name = "WHAT")]
    deny: Vec<commands::Denied>,
    /// Only this platform: linux/amd64 or linux/arm64
    #[arg(long, global = true, value_delimiter = ',')]
    platform: Vec<Platform>,
    /// Use no network: only the cache, a vendor bundle and the engine
    #[arg(long, global = true)]
    offline: bool,
    /// Take files from this bundle first
    #[arg(long, global = true, value_name = "DIR")]
    vendor: Option<PathBuf>,
    /// Take the layers that took work from a team's cache in this repository, where it has them
    #[arg(long, global = true, value_name = "REPOSITORY")]
    cache_from: Vec<crate::model::Reference>,
    /// Fail if the lock would have to change
    #[arg(long, global = true)]
    locked: bool,
    /// Print no progress
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print each request, and all that a build prints
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a first spec for the files that are here, for a GPU, or from a Dockerfile
    Init(init::Arguments),
    /// Put packages on an environment's lists, and lock
    Add(edit::Arguments),
    /// Take packages off an environment's lists, and lock
    Remove(edit::Arguments),
    /// Validate the pins of environments, bare lists, a Dockerfile or a .bazelrc
    Check(check::Arguments),
    /// Write pinforge.lock, keeping every version that still fits
    Lock(lock::Arguments),
    /// Move locked versions forward, and print a table of the changes
    Update(update::Arguments),
    /// Find the changes between two locks that make a job or a command fail
    Bisect(bisect::Arguments),
    /// Show what the lock adds to or changes in the base
    List(list::Arguments),
    /// Show what pulled a package in
    Why(why::Arguments),
    /// Compare two of a lock, an environment and an image
    Diff(diff::Arguments),
    /// Write the Dockerfile, the setup scripts and the lists
    Render(render::Arguments),
    /// Lock if needed, build, smoke-test and tag
    Build(build::Arguments),
    /// Run the smoke tests again, or test files on any image
    Test(test::Arguments),
    /// Run a command or a shell in an environment, on this checkout
    Run(run::Arguments),
    /// Run a job of the spec, a GitHub workflow or a GitLab pipeline
    Job(job::Arguments),
    /// Print the engine, the GPU and an environment's versions for a bug report
    Doctor(doctor::Arguments),
    /// Write every file that the lock needs into a folder
    Vendor(vendor::Arguments),
    /// Write another tool's format
    Export(export::Arguments),
    /// Show the cache's size, or prune it
    Cache(cache::Arguments),
    /// Print what a finding means, and what to do about it
    Explain(explain::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of pinforge.yaml
    Schema,
}

/// A `NAME=VALUE` argument.
fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write it as NAME=VALUE".to_owned())
}

impl Command {
    fn run(&self, global: &Global, out: &mut Output) -> Result<()> {
        let options = commands::Options {
            offline: global.offline,
            vendor: global.vendor.clone(),
            locked: global.locked,
            no_engine: matches!(self, Self::Build(arguments) if arguments.no_engine),
            platforms: global.platform.clone(),
            cache_from: global.cache_from.clone(),
        };
        let context = || Context::new(options);
        match self {
            Self::Init(arguments) => arguments.run(&context()?, out),
            Self::Add(arguments) => arguments.run(commands::edit::Action::Add, &context()?, out),
            Self::Remove(arguments) => arguments.run(commands::edit::Action::Remove, &context()?, out),
            Self::Explain(arguments) => arguments.run(out),
            Self::Check(arguments) => arguments.run(&context()?, out),
            Self::Lock(arguments) => arguments.run(&context()?, out),
            Self::Update(arguments) => arguments.run(&context()?, out),
            Self::Bisect(arguments) => arguments.run(&context()?, out),
            Self::List(arguments) => arguments.run(&context()?, out),
            Self::Why(arguments) => arguments.run(&context()?, out),
            Self::Diff(arguments) => arguments.run(&context()?, out),
            Self::Render(arguments) => arguments.run(&context()?, out),
            Self::Build(arguments) => arguments.run(&context()?, out),
            Self::Test(arguments) => arguments.run(&context()?, out),
            Self::Run(arguments) => arguments.run(&context()?, out),
            Self::Job(arguments) => arguments.run(&context()?, out),
            Self::Doctor(arguments) => arguments.run(&context()?, out),
            Self::Vendor(arguments) => arguments.run(&context()?, out),
            Self::Export(arguments) => arguments.run(&context()?, out),
            Self::Cache(arguments) => arguments.run(&context()?, out),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Cli::command(), "pinforge", &mut script);
                out.document(String::from_utf8(script)?)
            }
            Self::Schema => out.document(spec::json_schema()?),
        }
    }

    /// The fields that its JSON object has whatever happens.
    fn lists(&self) -> &'static [&'static str] {
        match self {
            Self::List(_) => &["packages"],
            Self::Build(_) | Self::Test(_) => &["images"],
            Self::Add(_) | Self::Remove(_) | Self::Lock(_) | Self::Update(_) | Self::Diff(_) | Self::Bisect(_) => {
                &["changes"]
            }
            _ => &[],
        }
    }
}

fn run() -> u8 {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let words: Vec<String> = std::env::args_os()
                .map(|word| word.to_string_lossy().into_owned())
                .take_while(|word| word != "--")
                .collect();
            if !error.use_stderr() || !words.join("=").contains("--format=json") {
                error.exit();
            }
            let mut out = Output::new(Format::Json, Vec::new(), false);
            out.findings
                .report
                .push(Diagnostic::usage(error.render().to_string().trim_start_matches("error: ").trim_end()));
            return out.finish();
        }
    };
    crate::host::console::configure(cli.global.quiet, cli.global.verbose);
    let passes_through = matches!(cli.command, Command::Run(_) | Command::Job(_));
    let mut out = Output::new(cli.global.format, cli.global.deny.clone(), passes_through);
    cli.command.lists().iter().for_each(|name| out.field(name, [(); 0]));
    if let Err(error) = cli.command.run(&cli.global, &mut out) {
        out.findings.report.fail(&error);
    }
    let own_code = out.code;
    match out.finish() {
        0 => own_code,
        _ if passes_through => OWN_FAILURE,
        code => code,
    }
}

pub fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(STACK).spawn(run);
    ExitCode::from(thread.map_or_else(|_| run(), |thread| thread.join().unwrap_or(101)))
}
