use std::path::PathBuf;

use anyhow::Result;

use super::{Output, check};
use crate::commands::{self, Context};
use crate::spec::BaseSpec;

#[derive(clap::Args)]
pub struct Arguments {
    /// Convert this Dockerfile
    #[arg(long, value_name = "DOCKERFILE")]
    from: Option<PathBuf>,
    /// Its build context, which must lie in this folder (default: the Dockerfile's folder)
    #[arg(long, value_name = "FOLDER", requires = "from")]
    context: Option<PathBuf>,
    /// A value for one of its ARGs
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::pair, requires = "from")]
    build_arg: Vec<(String, String)>,
    /// For a first spec, without --from: the image to start from, or `bootstrap:debian/RELEASE` (default: trixie, and
    /// bookworm for CUDA 12)
    #[arg(long, value_name = "IMAGE", value_parser = check::base, conflicts_with = "from")]
    base: Option<BaseSpec>,
    /// Solve for a CUDA toolkit that suits this GPU, such as `H100` or `9.0`; with no name, this machine's
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = commands::init::OWN_GPU, conflicts_with = "from")]
    gpu: Option<String>,
    /// The toolkit's version, such as `12.9` (default: the framework's, or one that the driver runs)
    #[arg(long, value_name = "VERSION", requires = "gpu")]
    cuda: Option<crate::model::Number>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let files = match &self.from {
            Some(path) => commands::init::from_dockerfile(
                context,
                path,
                self.context.as_deref(),
                self.build_arg.iter().cloned().collect(),
                &mut out.findings,
            )?,
            None => commands::init::starter(
                context,
                self.base.as_ref(),
                self.gpu.as_deref(),
                self.cuda.as_ref(),
                &mut out.findings,
            )?,
        };
        out.field("files", files);
        out.close_with("Next", "`pinforge check` validates the pins, and `pinforge build` makes the image");
        Ok(())
    }
}
