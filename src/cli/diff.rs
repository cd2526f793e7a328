use anyhow::Result;

use super::{Output, output};
use crate::commands::{self, Context};
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    /// A lock (a file, `-` for standard input, or `HEAD:pinforge.lock` from git), an environment, or else an image; `image:NAME` is always an image
    a: String,
    /// The same
    b: String,
    /// The entry to take from a lock that has several
    #[arg(long, short, value_name = "ENV")]
    environment: Option<String>,
    /// Exit with 1 if they differ
    #[arg(long)]
    exit_code: bool,
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let mut all = Vec::new();
        for (entry, changes) in
            commands::diff::diff(context, [&self.a, &self.b], self.environment.as_deref(), &mut out.findings)?
        {
            if !changes.is_empty() {
                let heading = entry.as_ref().map_or(String::new(), |name| format!("\n### {name}\n\n"));
                out.text(heading + &output::change_table(&changes, &self.a, &self.b));
            }
            all.extend(changes.iter().map(|change| output::change_fields(change, serde_json::json!({"entry": entry}))));
        }
        out.code = u8::from(self.exit_code && !all.is_empty());
        out.close_with("Found", wording::count(all.len(), "difference"));
        out.field("changes", all);
        Ok(())
    }
}
