use anyhow::Result;
use serde_json::json;

use super::{Output, output};
use crate::commands::{self, Context};
use crate::host::console;
use crate::model::Artifact;

#[derive(clap::Args)]
pub struct Arguments {
    /// Default: all
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let (mut packages, mut rows) = (Vec::new(), Vec::new());
        for (target, artifacts) in commands::list::list(context, &self.environments, &mut out.findings)? {
            for Artifact { ecosystem, name, version, sha256, .. } in artifacts {
                packages.push(output::about(
                    &target,
                    json!({"kind": ecosystem, "name": name, "version": version, "sha256": sha256}),
                ));
                rows.push(vec![target.to_string(), ecosystem.to_string(), name, version]);
            }
        }
        out.text(console::table(&["Environment", "Kind", "Name", "Version"], &rows));
        out.field("packages", packages);
        Ok(())
    }
}
