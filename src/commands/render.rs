//! Writing the Dockerfile, the setup scripts and the lists.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Code, Diagnostic};
use crate::host::console;
use crate::host::git_files;
use crate::image::plan::{Fetched, Plan, ProjectFiles};
use crate::image::render::folder::{self, Folder};
use crate::image::render::{self, Rendering, Templates};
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
    let renderings: Vec<(Option<Arc<Plan>>, Rendering)> = if request.no_lock {
        let files = ProjectFiles::new(&project, &context.fetcher.cache);
        let whole = |target| Ok((None, render::no_lock::whole(&project, &files, target, &templates)?));
        targets.iter().map(whole).collect::<Result<_>>()?
    } else {
        let plans = lock::plans(context, &project, &targets, keep, findings)?;
        plans
            .into_iter()
            .map(|plan| Ok((Some(plan.clone()), render::whole(&plan, &templates)?)))
            .collect::<Result<_>>()?
    };
    let of_git = OnceCell::new();
    let is_ignored = |file: &Path| {
        if of_git.get().is_none() {
            drop(of_git.set(git_files::below(&project.root.0, &project.root.0)?));
        }
        let name = file.strip_prefix(&project.root.0)?;
        Ok(of_git.get().is_none_or(|files| !files.contains_key(name)))
    };
    let (mut folders, mut shared) = (Vec::new(), folder::Shared::default());
    for (target, (plan, rendering)) in targets.iter().zip(renderings) {
        let shown = request.to.unwrap_or(Path::new(folder::DEFAULT)).join(folder::of(target));
        let root = if request.to.is_some() {
            shown.clone()
        } else {
            project.root.path(&shown.to_string_lossy(), &target.environment.at)?
        };
        let folder = Folder::new(root, rendering, &is_ignored)?;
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
            for plan in plan.iter().flat_map(Plan::with_needs) {
                fetched.extend(plan.fetch(&context.fetcher, &|sha256| needed.contains(sha256))?);
            }
            folder.write(&fetched, &mut shared)?;
            console::status("Rendered", shown.display());
        }
        folders.push(shown);
    }
    Ok(folders)
}
