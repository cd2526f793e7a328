use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use crate::commands::{self, Context};
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    /// Default: all
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
    /// The bundle's folder; one that exists is added to
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let count = commands::vendor::vendor(context, &self.environments, &self.to, &mut out.findings)?;
        out.field("files", count);
        out.close_with("Vendored", format!("{} in {}", wording::count(count, "file"), self.to.display()));
        Ok(())
    }
}
