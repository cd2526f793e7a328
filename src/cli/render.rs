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
    /// Write nothing, and fail if the files differ
    #[arg(long)]
    check: bool,
    /// Leave the versions to the package managers; needs no lock and no network
    #[arg(long)]
    no_lock: bool,
    /// The folder that gets a folder for each environment (default: the project's docker/)
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let request = commands::render::Request {
            environments: &self.environments,
            check: self.check,
            no_lock: self.no_lock,
            to: self.to.as_deref(),
        };
        let folders = commands::render::render(context, &request, &mut out.findings)?;
        if self.check {
            out.close_with("Fresh", wording::some_of(folders.iter().map(|folder| folder.display()), 6));
        }
        out.field("folders", folders.iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>());
        Ok(())
    }
}
