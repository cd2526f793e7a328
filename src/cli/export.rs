use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use crate::commands::{self, Context};
use crate::host::disk;
use crate::image::render::folder;
use crate::model::Reference;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Bake,
    GithubMatrix,
    GithubWorkflow,
    GitlabCi,
    Devcontainer,
    Cyclonedx,
    Spdx,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The last three are for one cell and platform
    #[arg(value_name = "FORMAT")]
    kind: Kind,
    /// Default: all that are not internal
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
    /// Write this file, and not standard output
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    /// The images' name in place of the spec's; `{{environment}}` and `{{axis}}` are filled in
    #[arg(long, short, value_name = "NAME")]
    tag: Option<String>,
    /// For bake: a repository that the builders share as their cache
    #[arg(long, value_name = "REPOSITORY")]
    registry_cache: Option<Reference>,
    /// The folder that `render` writes to, from the project's top
    #[arg(long, value_name = "DIR", default_value = folder::DEFAULT)]
    rendered: PathBuf,
    /// For a workflow or pipeline: the command that installs pinforge (default: pipx, from the CI variable PINFORGE_WHEEL)
    #[arg(long, value_name = "COMMAND")]
    install: Option<String>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        use commands::export::Format;
        let format = match self.kind {
            Kind::Bake => Format::Bake,
            Kind::GithubMatrix => Format::GithubMatrix,
            Kind::GithubWorkflow => Format::GithubWorkflow,
            Kind::GitlabCi => Format::GitlabCi,
            Kind::Devcontainer => Format::Devcontainer,
            Kind::Cyclonedx => Format::Cyclonedx,
            Kind::Spdx => Format::Spdx,
        };
        let (tag, registry_cache) = (self.tag.as_deref(), self.registry_cache.as_ref());
        let request = commands::export::Request {
            format,
            environments: &self.environments,
            tag,
            registry_cache,
            rendered: &self.rendered,
            install: self.install.as_deref(),
        };
        let text = commands::export::export(context, &request, &mut out.findings)?;
        let Some(path) = &self.to else { return out.document(text) };
        out.close_with("Wrote", path.display());
        disk::write(path, text.as_bytes())
    }
}
