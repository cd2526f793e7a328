//! Other tools' formats.

use std::path::Path;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Blame, Code, Diagnostic};
use crate::image::build::publish;
use crate::image::export as formats;
use crate::image::export::{Item, sbom};
use crate::image::render::folder;
use crate::lock::{Lock, Locked, resolve};
use crate::model::{Reference, wording};
use crate::project::{Project, Target};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Bake,
    GithubMatrix,
    GithubWorkflow,
    GitlabCi,
    Devcontainer,
    Cyclonedx,
    Spdx,
}

pub struct Request<'a> {
    pub format: Format,
    pub environments: &'a [String],
    pub tag: Option<&'a str>,
    pub registry_cache: Option<&'a Reference>,
    /// The folder that `render` writes to, from the project's top.
    pub rendered: &'a Path,
    /// The command with which a CI job installs pinforge.
    pub install: Option<&'a str>,
}

pub fn export(context: &Context, request: &Request, findings: &mut Findings) -> Result<String> {
    let (project, targets) = context.select_public(request.environments)?;
    let one = || match &targets[..] {
        [only] => Ok(only),
        _ => Err(Diagnostic::usage("this format describes one image")
            .help(format!("name one, with `--platform` if it has several: {}", wording::some_of(&targets, 12)))),
    };
    let document = match request.format {
        Format::Bake => formats::bake(&items(&project, &targets, request, findings)?, request.registry_cache),
        // A workflow passes the matrix on as one line.
        Format::GithubMatrix => {
            return Ok(format!(
                "{}\n",
                formats::github_matrix(&items(&project, &targets, request, &mut Findings::default())?)
            ));
        }
        Format::GithubWorkflow | Format::GitlabCi => {
            let folder = project.root.0.strip_prefix(crate::ci::session::checkout(&project.root.0))?.to_string_lossy();
            let targets: Vec<_> = targets.iter().cloned().zip(formats::keys(&targets)).collect();
            let install = request.install;
            let pipeline = formats::ci::Pipeline { project: &project, targets: &targets, install, folder: &folder };
            findings.report.extend(pipeline.warnings());
            return Ok(if request.format == Format::GitlabCi { pipeline.gitlab() } else { pipeline.github() });
        }
        Format::Devcontainer => {
            formats::devcontainer(&items(&project, std::slice::from_ref(one()?), request, findings)?[0])
        }
        Format::Cyclonedx | Format::Spdx => {
            let (locked, name) = (
                trusted_entry(context, &project, one()?, findings)?,
                publish::shared_name(&project, one()?, request.tag)?,
            );
            let components = sbom::components(&locked);
            if request.format == Format::Spdx {
                sbom::spdx(&name, &components)?
            } else {
                sbom::cyclonedx(&name, &locked.base.os, &components)
            }
        }
    };
    Ok(format!("{document:#}\n"))
}

fn items(project: &Project, targets: &[Target], request: &Request, findings: &mut Findings) -> Result<Vec<Item>> {
    let item = |(target, key): (&Target, String)| {
        let context = request.rendered.join(folder::of(target));
        if !project.root.0.join(&context).join("Dockerfile").exists() {
            findings.report.push(
                Diagnostic::warning(Code::RenderStale, format!("{} has no Dockerfile yet", context.display()))
                    .help("run `pinforge render`"),
            );
        }
        Ok(Item {
            name: publish::shared_name(project, target, request.tag)?,
            context: context.to_string_lossy().into_owned(),
            target: target.clone(),
            key,
        })
    };
    targets.iter().zip(formats::keys(targets)).map(item).collect()
}

/// A bill of materials vouches for its hashes. A lock of format 1 has no checksums, so the indexes are asked about it.
fn trusted_entry(
    context: &Context,
    project: &Project,
    target: &Target,
    findings: &mut Findings,
) -> Result<Arc<Locked>> {
    let (old, targets) = (Lock::of(project)?, std::slice::from_ref(target));
    if old.is_format_1 && !context.options.offline && old.fresh(target).is_ok() {
        let report =
            resolve::resolve(project, context.locator(), &old, targets, &resolve::Mode::Check { frugal: true }).report;
        let about_lock = |diagnostic: Diagnostic| match diagnostic.code {
            Code::LockInvalid | Code::LockedFileChanged => Some(diagnostic),
            code if code.blame() == Blame::Outside && diagnostic.is_error() => {
                Some(diagnostic.unchecked("the lock against its indexes"))
            }
            _ => None,
        };
        findings.take(report.into_iter().filter_map(about_lock))?;
    }
    Ok(lock::current(context, project, targets, Keep::InFile, findings)?.entry(target)?.clone())
}
