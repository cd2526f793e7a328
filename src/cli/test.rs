use anyhow::Result;

use super::Output;
use super::build::Testing;
use crate::commands::{self, Context};

#[derive(clap::Args)]
pub struct Arguments {
    /// Environments (default: all); with --image, also bats and container-structure-test files
    #[arg(value_name = "ENV|FILE")]
    names: Vec<String>,
    /// Test this image, and build nothing
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// The engine's network for the files' tests, such as `default` or `host` (default: none)
    #[arg(long, value_name = "NAME", requires = "image")]
    network: Option<String>,
    #[command(flatten)]
    testing: Testing,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let request = commands::test::Request {
            names: &self.names,
            image: self.image.as_deref(),
            network: self.network.as_ref(),
            testing: self.testing.options(),
        };
        let tested = commands::test::test(context, &request, &mut out.findings)?;
        self.testing.report(&tested, out)
    }
}
