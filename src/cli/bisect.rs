use anyhow::Result;
use serde_json::json;

use super::{Output, output};
use crate::ci::session;
use crate::commands::bisect::{Answer, Request};
use crate::commands::run::Container;
use crate::commands::trials::Check;
use crate::commands::{self, Context};
use crate::lock::inventory::diff::Change;
use crate::model::{Gpus, wording};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("check").required(true))]
pub struct Arguments {
    /// A lock with which it passes: a file, or `HEAD:pinforge.lock` from git
    good: String,
    /// One with which it fails (default: the project's)
    bad: Option<String>,
    /// The command that must pass; its exit code 125 says that it cannot tell
    #[arg(last = true, group = "check")]
    command: Vec<String>,
    /// A job of the spec, in place of a command
    #[arg(long, value_name = "NAME", group = "check")]
    job: Option<String>,
    /// Where it runs (default: the job's, or the only one)
    #[arg(long, short, value_name = "ENV")]
    environment: Option<String>,
    /// As for `run`
    #[arg(long, num_args = 0..=1, default_missing_value = "all")]
    gpus: Option<Gpus>,
    /// The engine's network to join, such as `none` or `host`
    #[arg(long)]
    network: Option<String>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let options = session::Options { gpus: self.gpus.clone(), network: self.network.clone(), ..Default::default() };
        let request = Request {
            good: &self.good,
            bad: self.bad.as_deref(),
            environment: self.environment.as_deref(),
            check: self.job.clone().map_or_else(|| Check::Command(self.command.clone()), Check::Job),
            container: Container { options, ..Container::default() },
        };
        let answer = commands::bisect::bisect(context, &request, &mut out.findings)?;
        let fields = |changes: &[Change]| {
            changes.iter().map(|change| output::change_fields(change, json!({}))).collect::<Vec<_>>()
        };
        out.field("changes", fields(&answer.changes));
        out.field("needed", fields(&answer.needed));
        out.field(
            "first_bad",
            answer.first_bad.iter().map(|own| json!({"name": own.name, "version": own.version})).collect::<Vec<_>>(),
        );
        out.field("output", &answer.failure.output);
        out.field("pin", &answer.pin);
        out.field("tries", answer.tries);
        out.text(report(&answer));
        out.close_with(
            "Found",
            format!("{} in {} tries", wording::count(answer.changes.len(), "change"), answer.tries),
        );
        Ok(())
    }
}

fn report(Answer { changes, needed, first_bad, failure, remedy, .. }: &Answer) -> String {
    let these = if changes.len() == 1 { "this change" } else { "these changes together" };
    let mut text = format!("With {these}, {}:\n\n{}\n", failure.ending, output::change_table(changes, "Good", "Bad"));
    if !needed.is_empty() {
        text += &format!(
            "That needs the changes to {}, which pass without it.\n",
            wording::some_of(needed.iter().map(|own| &own.name), 8)
        );
    }
    text.extend(
        first_bad.iter().map(|own| format!("The first release of {} that fails is {}.\n", own.name, own.version)),
    );
    let gap = if needed.is_empty() && first_bad.is_empty() { "" } else { "\n" };
    format!("{text}{gap}{}To avoid it, {remedy}.\n", output::code_block(&failure.output))
}
