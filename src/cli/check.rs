use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use crate::commands::{self, Context};
use crate::dockerfile::check::Given;
use crate::model::Platform;
use crate::spec::BaseSpec;

#[derive(clap::Args)]
pub struct Arguments {
    /// Environments (default: all), or files: lists, a Dockerfile, a .bazelrc
    #[arg(value_name = "ENV|FILE")]
    names: Vec<String>,
    /// Write the fixes that were solved and need no opt-in
    #[arg(long)]
    fix: bool,
    /// Also fetch the locked files, and follow what importing each requested package would load
    #[arg(long)]
    deep: bool,
    /// For files: the image that they are installed on, or `bootstrap:debian/RELEASE`
    #[arg(long, value_name = "IMAGE", value_parser = base)]
    base: Option<BaseSpec>,
    /// For files: another source, as a preset or as `URL SUITE [COMPONENT...]`
    #[arg(long)]
    source: Vec<String>,
    /// For files: a public key that signs a source
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// For lists: apt is given --allow-downgrades
    #[arg(long)]
    allow_downgrades: bool,
    /// For lists: apt is given --allow-change-held-packages
    #[arg(long)]
    allow_change_held_packages: bool,
    /// For a Dockerfile: a value for one of its ARGs
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::pair)]
    build_arg: Vec<(String, String)>,
    /// For a Dockerfile: its build context (default: its folder)
    #[arg(long, value_name = "DIR")]
    context: Option<PathBuf>,
    /// For a .bazelrc: the environment to compare it with (default: the one that has CUDA)
    #[arg(long, value_name = "ENV")]
    environment: Option<String>,
    /// For a .bazelrc: only this config, and those that it includes
    #[arg(long, value_name = "NAME")]
    config: Vec<String>,
}

pub fn base(text: &str) -> Result<BaseSpec, String> {
    text.strip_prefix("bootstrap:")
        .map_or_else(|| text.parse().map(BaseSpec::Image), |release| release.parse().map(BaseSpec::Bootstrap))
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let given = Given {
            base: self.base.as_ref(),
            platform: Platform::Amd64,
            sources: &self.source,
            keys: &self.key,
            build_arguments: self.build_arg.iter().cloned().collect(),
            context: self.context.as_deref(),
            allow_downgrades: self.allow_downgrades,
            allow_held_change: self.allow_change_held_packages,
            is_deep: self.deep,
        };
        let request = commands::check::Request {
            names: &self.names,
            fix: self.fix,
            deep: self.deep,
            given,
            environment: self.environment.as_ref(),
            configs: &self.config,
        };
        let outcome = commands::check::check(context, &request, &mut out.findings)?;
        out.field("fixed", outcome.fixed);
        out.close_with("Checked", outcome.subject?);
        Ok(())
    }
}
