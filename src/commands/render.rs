//! Writing the Dockerfile, the setup scripts and the lists.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Code, Diagnostic};
use crate::host::console;
use crate::image::plan::{Fetched, Plan};
use crate::image::render::folder::{self, Folder};
use crate::image::render::{self, Templates};
use crate::model::wording;

pub struct Request<'a> {
    pub environments: &'a [String],
    /// Write nothing, and fail if the files differ.
    pub check: bool,
    pub no_lock: bool,
    pub to: Option<&'a Path>,
}

/// Returns the folders.
pub fn render(context: &Context, request: &Request, findings: &mut Findings) -> Result<Vec<PathBuf>> {
    let (project, targets) = context.select_public(request.environments)?;
    let templates = Templates::load(&project)?;
    let keep = if request.check { Keep::InMemory } else { Keep::InFile };
    let plans = if request.no_lock {
        Plan::of_all(&project, None, &targets)?
    } else {
        lock::plans(context, &project, &targets, keep, findings)?
    };
    let (mut folders, mut shared) = (Vec::new(), folder::Shared::default());
    for plan in plans {
        let shown = request.to.unwrap_or(Path::new(folder::DEFAULT)).join(folder::of(&plan.target));
        let root = if request.to.is_some() {
            shown.clone()
        } else {
            project.root.path(&shown.to_string_lossy(), &plan.target.environment.at)?
        };
        let folder = Folder::new(root, render::whole(&plan, &templates)?);
        if request.check {
            let (differences, flag) = (folder.differences()?, if request.no_lock { " --no-lock" } else { "" });
            if !differences.is_empty() {
                let message = format!("{} is out of date: {}", shown.display(), wording::some_of(&differences, 5));
                findings
                    .report
                    .push(Diagnostic::error(Code::RenderStale, message).help(format!("run `pinforge render{flag}`")));
            }
        } else {
            let (needed, mut fetched) = (folder.downloads(), Fetched::new());
            for plan in plan.with_needs() {
                fetched.extend(plan.fetch(&context.fetcher, &|sha256| needed.contains(sha256))?);
            }
            folder.write(&fetched, &mut shared)?;
            console::status("Rendered", shown.display());
        }
        folders.push(shown);
    }
    Ok(folders)
}
