//! A command or a shell in an image, on the caller's checkout.

use std::path::Path;

use anyhow::Result;

use super::{Context, Findings};
use crate::ci::job::{self, Place, Settings};
use crate::ci::session::{self, Session};
use crate::container::engine::{Engine, Image, gpus};
use crate::cuda::{self, Layout, Stack, Tables};
use crate::diagnostic::Diagnostic;
use crate::image::plan::{Plan, compiler_cache};
use crate::lock::inventory::Inspector;
use crate::model::{CacheFolder, Number, wording};
use crate::project::Project;

/// What the caller asks of a container, for `run` and `job` alike.
#[derive(Default)]
pub struct Container {
    /// In place of an environment's, or the job's own.
    pub image: Option<String>,
    pub variables: Settings,
    /// They go on top of a job's.
    pub options: session::Options,
}

/// Returns the command's exit code. With no command it is a shell.
pub fn run(
    context: &Context,
    environment: Option<&str>,
    command: &[String],
    container: &Container,
    findings: &mut Findings,
) -> Result<u8> {
    let here = fs_err::canonicalize(".")?;
    let top = Project::find()?.as_deref().and_then(Path::parent).map_or(Ok(here.clone()), fs_err::canonicalize)?;
    let place = match (&container.image, environment) {
        (Some(image), _) => Place::Image(image.clone()),
        (None, Some(name)) => Place::Environment(name.to_owned()),
        (None, None) => Place::Environment(only_environment()?),
    };
    let session = container.start(context, place, &top, session::Options::default(), findings)?;
    let argv = if command.is_empty() { session::any_shell() } else { command.to_vec() };
    let exec = session.command(argv, &here, job::values(&container.variables));
    Ok(session.container.foreground(&exec, true)? as u8)
}

pub(super) fn only_environment() -> Result<String> {
    match &Project::nearest()?.environments.iter().filter(|one| !one.internal).collect::<Vec<_>>()[..] {
        [only] => Ok(only.id.clone()),
        all => Err(Diagnostic::usage("name an environment")
            .help(format!("choose from {}", wording::some_of(all.iter().map(|one| &one.id), 12)))
            .into()),
    }
}

impl Container {
    pub(super) fn start<'a>(
        &self,
        context: &'a Context,
        place: Place,
        folder: &Path,
        below: session::Options,
        findings: &mut Findings,
    ) -> Result<Session<'a>> {
        match place {
            Place::Image(name) => self.start_in(
                context,
                (&context.locator().obtain(&name, context.platform())?, None),
                folder,
                below,
                findings,
            ),
            Place::Environment(name) => {
                let project = Project::nearest()?;
                let (plan, image) = super::build::image(context, &project, &name, findings)?;
                self.start_in(context, (&image, Some((&plan, &project))), folder, below, findings)
            }
        }
    }

    /// `built` is what the image was made of, unless it is a finished one.
    pub(super) fn start_in<'a>(
        &self,
        context: &'a Context,
        (image, built): (&Image, Option<(&Plan, &Project)>),
        folder: &Path,
        below: session::Options,
        findings: &mut Findings,
    ) -> Result<Session<'a>> {
        let own = self.options.clone();
        let kept = below.ports.iter().filter(|port| !own.ports.iter().any(|other| other.container == port.container));
        let mut options = session::Options {
            ports: kept.chain(&own.ports).copied().collect(),
            user: own.user.or(below.user),
            gpus: own.gpus.or(below.gpus),
            network: own.network.or(below.network).or(context.options.offline.then(|| "none".to_owned())),
            shm_size: own.shm_size.or(below.shm_size),
            caches: [below.caches, own.caches].concat(),
            mounts: [below.mounts, own.mounts].concat(),
        };
        let engine = context.engine.get()?;
        if options.gpus.is_some() {
            let (layout, built_in) = (built.as_ref().map(|(plan, _)| &plan.locked.layout), Tables::load(None)?);
            findings.take(check_driver(
                engine,
                image,
                layout,
                built.as_ref().map_or(&built_in, |(_, project)| &project.tables),
            )?)?;
        }
        findings.flush();
        let for_compilers = built.as_ref().map_or(Vec::new(), |(plan, _)| plan.compiler_cache_variables());
        let folder_of_compilers =
            CacheFolder { name: Some("compiler".to_owned()), path: compiler_cache::FOLDER.to_owned() };
        options.caches.extend(for_compilers.first().map(|_| folder_of_compilers));
        let mut session = Session::start(engine, &context.fetcher.cache, image, folder, &options)?;
        for_compilers.iter().for_each(|(name, value)| session.set_variable(name, value));
        let has_editable = |plan: &Plan| !crate::image::build::checkout::editables(plan).is_empty();
        // Nothing tells whether a finished image has an editable package, and the variable does no harm without one.
        let top = match built {
            Some((plan, project)) => has_editable(plan).then(|| project.root.0.clone()),
            None => folder.join(crate::spec::FILE_NAME).exists().then(|| folder.to_owned()),
        };
        top.iter().for_each(|top| session.set_variable("PINFORGE_PROJECT", &top.to_string_lossy()));
        Ok(session)
    }
}

/// What stands between the host's driver and the image's toolkit. Without a `layout` the image itself is read.
fn check_driver(engine: &Engine, image: &Image, layout: Option<&Layout>, tables: &Tables) -> Result<Vec<Diagnostic>> {
    let gpus = gpus::on_host();
    let Some(driver) = gpus.first().map(|gpu| &gpu.driver) else { return Ok(Vec::new()) };
    let capabilities: Vec<(String, Number)> =
        gpus.iter().filter_map(|gpu| Some((gpu.name.clone(), gpu.capability.clone()?))).collect();
    // Only warnings: the hook has the last word, and it is not asked where GPUs come through CDI.
    let start = cuda::check_start(&image.config.variables().into(), Some(driver), &capabilities, tables);
    let with_start = |diagnostic: Option<Diagnostic>| {
        diagnostic.into_iter().chain(start.into_iter().map(Diagnostic::softened)).collect()
    };
    if let Some(layout) = layout {
        return Ok(with_start(cuda::check_driver(&layout.stack, &layout.cuda, driver, &capabilities, tables)));
    }
    let stack = Stack::read(
        Inspector::new(engine, image)?.inventory(image)?.active(),
        &image.config.variables().into(),
        tables,
    );
    Ok(with_start(cuda::check_driver(&stack, &Default::default(), driver, &capabilities, tables)))
}
