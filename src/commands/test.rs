//! Running smoke tests again, or test files on any image.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::build::{Built, Pipeline, Testing};
use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::image::smoke::{self, Runner, Test};
use crate::lock::inventory::{Inspector, Inventory};
use crate::project::Project;

pub struct Request<'a> {
    /// Environments, and with `image` also test files.
    pub names: &'a [String],
    pub image: Option<&'a str>,
    /// For the files' tests.
    pub network: Option<&'a String>,
    pub testing: Testing,
}

pub fn test(context: &Context, request: &Request, findings: &mut Findings) -> Result<Vec<Built>> {
    let is_file = |name: &&String| [".bats", ".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
    let (files, environments): (Vec<&String>, Vec<&String>) = request.names.iter().partition(is_file);
    let Testing { require_gpu, trust_tests } = request.testing;
    let Some(name) = request.image else {
        if let Some(file) = files.first() {
            return Err(Diagnostic::usage(format!("{file} needs an image to run on"))
                .help("pass --image, or name it under an environment's `tests`")
                .into());
        }
        let (project, targets) = context.select_public(request.names)?;
        return Pipeline { options: Default::default(), testing: request.testing, jobs: 1, reuse: false }
            .run(context, &project, &targets, findings);
    };
    let (mut tests, here) = (Vec::new(), fs_err::canonicalize(".")?);
    for path in files {
        let file = SourceFile::read(Path::new(path), path)?;
        tests.push(Test::of_file(&file, path.ends_with(".bats"), &here, trust_tests)?.on_network(request.network));
    }
    for environment in environments {
        let project = Project::nearest()?;
        for plan in lock::plans(
            context,
            &project,
            &[project.target(environment, context.platform())?],
            Keep::InMemory,
            findings,
        )? {
            tests.extend(Test::all(
                &project.root,
                &plan,
                &crate::image::preflight::examine(context.locator(), &plan)?.imports,
                &smoke::copied::files_of_base(context.locator(), &plan)?,
                trust_tests,
            )?);
        }
    }
    let (engine, image) = (context.engine.get()?, context.locator().obtain(name, context.platform())?);
    if tests.is_empty() {
        let nothing = || {
            Diagnostic::usage(format!("{name} holds no lock, so there is nothing to test it against"))
                .help("name test files, or an environment")
        };
        let locked = Inspector::new(engine, &image)?.locked()?.ok_or_else(nothing)?;
        tests = smoke::of_inventory(&Inventory::of_locked(&locked), BTreeSet::new(), &BTreeSet::new());
    }
    let mut built = Built { label: name.to_owned(), id: Some(image.id.clone()), ..Built::default() };
    built
        .record(Runner::new(engine, &image, require_gpu).run(&tests, &context.fetcher.cache, false)?, &|_, failure| {
            failure
        });
    Ok(vec![built])
}
