use anyhow::Result;

use super::Output;
use crate::commands::{self, Context};
use crate::lock;
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    /// Default: all
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
    /// Write nothing, and fail if the lock is missing or out of date
    #[arg(long)]
    check: bool,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let run = if self.check { commands::lock::check } else { commands::lock::lock };
        let outcome = run(context, &self.environments, &mut out.findings)?;
        out.changes(&outcome.changes);
        out.close_with(
            "Fresh",
            format!("{} is up to date for {}", lock::FILE_NAME, wording::some_of(&outcome.targets, 6)),
        );
        Ok(())
    }
}
