use anyhow::Result;

use super::Output;
use crate::commands::edit::Action;
use crate::commands::{self, Context};
use crate::project::edit::Package;

#[derive(clap::Args)]
pub struct Arguments {
    /// `apt:NAME`, `rpm:NAME`, `pip:NAME` or `conda:NAME`, with a version as that tool writes it or without
    #[arg(value_name = "PACKAGE", required = true)]
    packages: Vec<Package>,
    /// Default: the only one
    #[arg(long, short, value_name = "ENV")]
    environment: Option<String>,
}

impl Arguments {
    pub fn run(&self, action: Action, context: &Context, out: &mut Output) -> Result<()> {
        let changes =
            commands::edit::edit(context, action, &self.packages, self.environment.as_deref(), &mut out.findings)?;
        out.changes(&changes);
        Ok(())
    }
}
