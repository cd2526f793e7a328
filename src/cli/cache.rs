use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::Output;
use crate::commands::{self, Context};
use crate::host::console;
use crate::model::wording;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Remove the files, and pinforge's own images in the engine, that have not been used for a while
    Prune {
        /// For how many days
        #[arg(long, value_name = "DAYS", default_value = "30")]
        older_than: u32,
        /// Everything, however recent
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Also the downloads and layers that were used longest ago, until the rest takes no more than this, such as 20g
        #[arg(long, value_name = "SIZE", conflicts_with = "all")]
        max_size: Option<crate::model::Size>,
    },
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        if let Some(Action::Prune { older_than, all, max_size }) = self.action {
            let age = Duration::from_secs(if all { 0 } else { u64::from(older_than) * 86_400 });
            let pruned = commands::cache::prune(context, age, max_size)?;
            out.field("pruned", json!({"bytes": pruned.bytes, "images": pruned.images}));
            out.close_with(
                "Pruned",
                format!("{} and {}", console::bytes(pruned.bytes), wording::count(pruned.images, "image layer")),
            );
        }
        let (usage, folder) = (commands::cache::usage(context)?, &context.fetcher.cache.root);
        let (files, bytes) = usage.areas.iter().fold((0, 0), |(files, bytes), area| (files + area.1, bytes + area.2));
        let row =
            |(name, files, bytes): (&str, usize, u64)| vec![name.to_owned(), files.to_string(), console::bytes(bytes)];
        let rows: Vec<_> = usage.areas.into_iter().chain([("in all", files, bytes)]).map(row).collect();
        let (table, images) =
            (console::table(&["Area", "Files", "Size"], &rows), wording::count(usage.images, "image layer"));
        out.text(format!("{}\n\n{table}\n{images} in the engine\n", folder.display()));
        out.field(
            "cache",
            json!({"folder": folder.to_string_lossy(), "files": files, "bytes": bytes, "images": usage.images}),
        );
        Ok(())
    }
}
