use anyhow::Result;
use serde_json::json;

use super::{Output, output};
use crate::commands::{self, Context};
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    /// A package, wheel or tool; or a file or library, such as libcudnn.so.9
    package: String,
    /// Default: all that have it
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let mut reasons = Vec::new();
        for (target, chain) in commands::why::why(context, &self.package, &self.environments, &mut out.findings)? {
            out.text(format!("{target}:\n{}", wording::join(chain.iter().map(|line| format!("  {line}\n")), "")));
            reasons.push(output::about(&target, json!({"chain": chain})));
        }
        out.field("reasons", reasons);
        Ok(())
    }
}
