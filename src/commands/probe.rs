//! Resolving, with the packages that tell what they need only when their build runs. That happens in the image.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::Context;
use crate::container::engine::{ContainerSpec, Exec};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::python::source::{Probed, Source};
use crate::host::console;
use crate::image::build::{Builder, Layers, Options};
use crate::image::plan::{BEFORE_BUILDS, Plan};
use crate::image::render::Templates;
use crate::lock::Lock;
use crate::lock::resolve::{self, Mode, Resolution};
use crate::model::{Content, limits, wording};
use crate::project::{self, Project, Target};

const TIME_LIMIT: Duration = Duration::from_secs(900);
const FOLDER: &str = "/tmp/pinforge-probe";

/// Each source whose needs are not known, with its target and its Python's place.
fn unread<'a>(lock: &'a Lock, targets: &[Target]) -> Vec<(Target, usize, &'a Source)> {
    let of = |target: Target| {
        let venvs = lock.get(&target).into_iter().flat_map(|locked| locked.venvs.iter().enumerate());
        let sources = venvs.flat_map(|(index, venv)| venv.sources.iter().map(move |source| (index, source)));
        sources
            .filter(|(_, source)| source.requires.is_none())
            .map(|(index, source)| (target.clone(), index, source))
            .collect::<Vec<_>>()
    };
    project::with_needed(targets).into_iter().flat_map(of).collect()
}

/// `check` builds nothing, so it only says what it could not know.
pub(super) fn resolve(context: &Context, project: &Project, old: &Lock, targets: &[Target], mode: &Mode) -> Resolution {
    let mut asked = 0;
    loop {
        let mut resolution = resolve::resolve(project, context.locator(), old, targets, mode);
        let pending = unread(&resolution.lock, targets);
        let place = |target: &Target, index: usize, source: &Source| {
            let (requests, locked) = (&target.environment.venvs[index], resolution.lock.get(target));
            locked
                .map_or(&requests.spec.at, |locked| requests.position_of_root(&locked.venvs[index], &source.name))
                .clone()
        };
        let findings: Vec<Diagnostic> = match pending.first() {
            _ if resolution.report.has_errors() => Vec::new(),
            None => Vec::new(),
            Some(_) if matches!(mode, Mode::Check { .. }) => {
                let unknown = |(target, index, source): &(Target, usize, &Source)| {
                    Diagnostic::warning(
                        Code::NotFollowed,
                        format!("what {} needs is not checked, since only its build tells", source.location),
                    )
                    .help("`pinforge lock` asks it inside the image")
                    .at(&place(target, *index, source))
                };
                pending.iter().map(unknown).collect()
            }
            Some((target, index, source)) => {
                asked += 1;
                let too_many = || Err(Diagnostic::exceeded("too many packages are built from source").into());
                match if asked > limits::INCLUDES {
                    too_many()
                } else {
                    probe(context, project, &resolution.lock, target, *index, source)
                } {
                    Ok(()) => continue,
                    Err(error) => {
                        let mut failure = Diagnostic::from(&error).at(&place(target, *index, source));
                        failure.message += &format!(
                            "\nonly the build of {} tells what it needs, and that runs in the image",
                            source.location
                        );
                        vec![failure]
                    }
                }
            }
        };
        resolution.report.extend(findings);
        return resolution;
    }
}

/// Asks a source's build for its metadata, beside the wheels that are locked so far, and records the answer.
fn probe(
    context: &Context,
    project: &Project,
    lock: &Lock,
    target: &Target,
    index: usize,
    source: &Source,
) -> Result<()> {
    let (engine, fetcher) = (context.engine.get()?, &context.fetcher);
    let plan = Plan::of_all(project, Some((lock, fetcher)), std::slice::from_ref(target))?.remove(0);
    let templates = Templates::load(project)?;
    let last = Layers::new(&templates, &fetcher.settings)?.of(&plan)?;
    let is_before = |layer: &&Arc<crate::image::build::Layer>| {
        layer.recipe().is_some_and(|recipe| plan.stages[recipe.stage].name.starts_with("source-"))
    };
    let chain = std::iter::successors(Some(&last), |layer| layer.needs.first())
        .take_while(|layer| layer.plan.target == *target);
    let before = chain
        .filter(is_before)
        .last()
        .and_then(|layer| layer.needs.first())
        .with_context(|| format!("the plan has no stage `{BEFORE_BUILDS}`"))?;
    let (image, _) = Builder::new(project, context.locator(), &templates, Options::default()).build(before)?;

    let (folder, mut files) = (format!("source/{}/code/{}/", index + 1, source.name), Vec::new());
    let inputs = plan.stages.iter().flat_map(|stage| &stage.inputs);
    for (path, content) in inputs.filter_map(|(path, content)| Some((path.strip_prefix(&folder)?, content))) {
        let file = match content {
            Content::Project { path, .. } => path.clone(),
            Content::Download(_) => {
                let wanted = source.download(fetcher)?.context("a source has no archive")?;
                fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&wanted.label, &wanted.request.url))?
            }
            _ => continue,
        };
        files.push((format!("{FOLDER}/code/{path}"), fs_err::read(file)?));
    }
    files.push((format!("{FOLDER}/metadata.py"), include_bytes!("../../data/probes/metadata.py").to_vec()));
    console::status("Asking", format!("{} what it needs, in the image", source.location));
    let container = engine.start(&ContainerSpec {
        image: image.id,
        network: Some("none".to_owned()),
        ..ContainerSpec::default()
    })?;
    container.upload(&files)?;
    let (known, venv) = (plan.locked.as_ref().context("the plan has no lock")?, &lock.entry(target)?.venvs[index]);
    let env = known.layout.build_variables().into_iter().filter(|(name, _)| !known.variables.all.is_set(name));
    let argv = [
        &venv.installation().program,
        &format!("{FOLDER}/metadata.py"),
        &format!("{FOLDER}/code"),
        source.location.subdirectory().unwrap_or("."),
    ];
    let exec = Exec {
        argv: argv.map(str::to_owned).into(),
        env: env.map(|(name, value)| format!("{name}={value}")).collect(),
        ..Exec::default()
    };
    let output = container.run(&exec, TIME_LIMIT)?;
    match serde_json::from_str::<Probed>(&output.stdout) {
        Ok(probed) if output.code == Some(0) => fetcher.cache.record(&source.probe_key(&venv.version), &probed),
        _ => {
            let lines: Vec<&str> = output.stderr.trim().lines().collect();
            let message = format!(
                "{} cannot be prepared\n{}",
                source.location,
                wording::join(&lines[lines.len().saturating_sub(25)..], "\n")
            );
            Err(Diagnostic::error(Code::StepFailed, message)
                .help("if its setup.py imports a package, such as torch, add that to the requirements")
                .into())
        }
    }
}
