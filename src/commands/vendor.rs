//! Writing every file that the lock needs into a folder.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::fetch::vendor::Bundle;
use crate::project;

/// Returns the number of files in the bundle.
pub fn vendor(context: &Context, environments: &[String], to: &Path, findings: &mut Findings) -> Result<usize> {
    let (project, targets) = context.select(environments)?;
    let plans = lock::plans(context, &project, &project::with_needed(&targets), Keep::InFile, findings)?;
    let (mut bundle, mut bases) = (Bundle::extend_or_create(to)?, HashSet::new());
    for plan in &plans {
        for (sha256, (name, path)) in plan.fetch(&context.fetcher, &|_| true)? {
            bundle.add_file(&sha256, &name, &path)?;
        }
        if let Some(image) = plan.base_image().filter(|image| bases.insert(&image.id)) {
            let (packaging, files) = context.locator().packaging(image, plan.target.platform)?;
            files.iter().try_for_each(|(sha256, path)| bundle.add_file(sha256, "base", path))?;
            bundle.add_base(&image.id, packaging);
        }
    }
    bundle.finish()
}
