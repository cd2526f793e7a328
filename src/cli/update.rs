use anyhow::Result;

use super::Output;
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
    /// Rewrite exact pins in the apt lists too
    #[arg(long)]
    pins: bool,
    /// Print the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let update = Update { packages: self.packages.clone(), missing: self.missing, pins: self.pins };
        let changes = commands::update::update(context, &self.environment, update, self.dry_run, &mut out.findings)?;
        let count = out.changes(&changes);
        out.close_with(if self.dry_run { "Found" } else { "Updated" }, wording::count(count, "change"));
        Ok(())
    }
}
