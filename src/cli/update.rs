use anyhow::Result;
use serde_json::{Value, json};

use super::{Output, output};
use crate::commands::update::{Request, Updated};
use crate::commands::verify::HeldBack;
use crate::commands::{self, Context};
use crate::ecosystems::Update;
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    /// Each moves with its family (default: everything, the base too)
    #[arg(value_name = "PACKAGE")]
    packages: Vec<String>,
    /// Only in this environment
    #[arg(long, short, value_name = "ENV")]
    environment: Vec<String>,
    /// Only what is gone from its source, as little as can be
    #[arg(long)]
    missing: bool,
    /// Move exact pins too, and rewrite them in the project's files
    #[arg(long)]
    pins: bool,
    /// Keep only the updates with which this job of the spec passes, in the job's environment
    #[arg(long, value_name = "JOB", conflicts_with = "environment")]
    verify: Option<String>,
    /// Print the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let update = Update { packages: self.packages.clone(), missing: self.missing, pins: self.pins };
        let request =
            Request { environments: &self.environment, update, dry_run: self.dry_run, verify: self.verify.as_deref() };
        let Updated { changes, held_back } = commands::update::update(context, &request, &mut out.findings)?;
        let count = out.changes(&changes);
        held_back.iter().for_each(|held| out.text(section(held)));
        if self.verify.is_some() {
            out.field("held", held_back.iter().flat_map(fields).collect::<Vec<_>>());
        }
        out.close_with(if self.dry_run { "Found" } else { "Updated" }, wording::count(count, "change"));
        Ok(())
    }
}

fn section(held: &HeldBack) -> String {
    let names = wording::some_of(held.changes.iter().map(|change| &change.name), 5);
    let table = output::change_table(&[&held.changes[..], &held.dependants].concat(), "Stays at", "On offer");
    format!(
        "### Held back: {names}\n\n{table}\nWith that update, {}.\n\n{}",
        held.reason(),
        output::code_block(&held.failure.output)
    )
}

fn fields(held: &HeldBack) -> Vec<Value> {
    let why = json!({"reason": held.reason(), "output": held.failure.output});
    held.changes.iter().chain(&held.dependants).map(|change| output::change_fields(change, why.clone())).collect()
}
