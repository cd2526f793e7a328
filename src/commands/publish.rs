//! Naming finished images, pushing them and writing them to an archive. And all of that with no engine.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::build::{Built, Request, checked_plans};
use super::{Context, Findings};
use crate::cache::records::{self, Method, Record};
use crate::container::oci;
use crate::diagnostic::{Code, Diagnostic};
use crate::host::{console, disk};
use crate::image::build::layers::{self, LayerMaker};
use crate::image::build::outgoing::{EngineImage, Outgoing};
use crate::image::build::push::Pusher;
use crate::image::build::{Graph, INPUTS_LABEL, Options, method, publish};
use crate::image::plan::Plan;
use crate::image::render::Templates;
use crate::image::smoke::Test;
use crate::lock::Lock;
use crate::model::{Platform, Reference, Sha256};
use crate::project::{Project, Target};

/// Stands in a tag for the hash of all that goes into an image.
const INPUTS: &str = "{{inputs}}";

/// What a build calls its images.
pub struct Names<'a> {
    request: &'a Request<'a>,
    project: &'a Project,
    /// For each cell, if a tag asks for it.
    inputs: HashMap<String, Sha256>,
}

impl<'a> Names<'a> {
    /// Refuses names that would overwrite each other, or send an image to a registry that nobody named.
    pub fn new(
        context: &Context,
        request: &'a Request,
        project: &'a Project,
        targets: &[Target],
        findings: &mut Findings,
    ) -> Result<Self> {
        let (mut names, mut owners) = (Self { request, project, inputs: HashMap::new() }, HashMap::new());
        if request.reuse && !request.tags.iter().all(|tag| tag.contains(INPUTS)) {
            let vague = Diagnostic::usage("--reuse needs names that tell what is in an image");
            return Err(vague.help(format!("put `{INPUTS}` in each --tag")).into());
        }
        if request.tags.iter().any(|tag| tag.contains(INPUTS)) {
            names.inputs = inputs_of(context, request, project, targets, findings)?;
        }
        for target in targets {
            let (environment, id) = (&target.environment, &target.environment.id);
            if request.push && request.tags.is_empty() && environment.tag.is_none() && !environment.internal {
                return Err(Diagnostic::usage(format!("`{id}` has no name to push to"))
                    .help("give it a `tag`, or pass --tag")
                    .into());
            }
            for name in names.of(target)? {
                if let Some(other) = owners.insert(name.clone(), id).filter(|other| *other != id) {
                    return Err(Diagnostic::usage(format!("`{other}` and `{id}` would both be tagged {name}"))
                        .help("put `{{environment}}` or `{{axis}}` in the tag")
                        .into());
                }
            }
        }
        Ok(names)
    }

    fn of(&self, target: &Target) -> Result<Vec<Reference>, Diagnostic> {
        let inputs = self.inputs.get(&target.environment.id).map_or("", |hash| &hash[..24]);
        match self.request.tags {
            _ if target.environment.internal => Ok(Vec::new()),
            [] => Ok(vec![publish::shared_name(self.project, target, None)?]),
            tags => tags
                .iter()
                .map(|tag| publish::shared_name(self.project, target, Some(&tag.replace(INPUTS, inputs))))
                .collect(),
        }
    }

    /// The first name of each target, which also stands for the environments beneath it.
    pub fn first_of_each(&self, targets: &[Target]) -> Result<HashMap<crate::lock::Key, Reference>, Diagnostic> {
        let mut all = HashMap::new();
        for target in targets {
            let Some(name) = self.of(target)?.into_iter().next() else { continue };
            target
                .lineage()
                .iter()
                .for_each(|own| _ = all.entry(crate::lock::key(own)).or_insert_with(|| name.clone()));
        }
        Ok(all)
    }

    /// An image's names, if its registry has them all.
    pub fn in_registry(&self, context: &Context, target: &Target) -> Result<Option<Vec<Reference>>> {
        let names: Vec<_> = self.of(target)?.iter().map(|shared| publish::local_name(shared, target, None)).collect();
        for name in &names {
            // A registry also refuses to tell of a repository that nobody has pushed to.
            if let Err(absent) = oci::registry::Registry::origin(&context.fetcher, name).digest(target.platform) {
                console::detail(format!("{name} is built: {absent}"));
                return Ok(None);
            }
            console::status("Reusing", name);
        }
        Ok(Some(names).filter(|names| !names.is_empty()))
    }
}

/// What `{{inputs}}` stands for in each cell of `targets`.
fn inputs_of(
    context: &Context,
    request: &Request,
    project: &Project,
    targets: &[Target],
    findings: &mut Findings,
) -> Result<HashMap<String, Sha256>> {
    // A cell's platforms share one name, also where other machines build some.
    let all: Vec<_> = project
        .targets()
        .filter(|own| targets.iter().any(|target| target.environment.id == own.environment.id))
        .collect();
    let (templates, settings) = (Templates::load(project)?, &context.fetcher.settings);
    let method = if request.no_engine { Method::NoEngine } else { method::of_project(&templates, settings) };
    let (mut graph, testing, kept) =
        (Graph::new(&templates, settings, method)?, request.pipeline.testing, Lock::of(project)?);
    // Asking a source what it needs takes an image. The name has the source's files, and whoever pushed it has asked.
    let plans = match context.options.locked && super::lock::staleness(&kept, &all).is_empty() {
        true => Plan::of_all(project, &kept, &context.fetcher, &all)?,
        false => super::lock::plans(context, project, &all, super::lock::Keep::InFile, findings)?,
    };
    let of_cell = |cell: &[std::sync::Arc<Plan>]| {
        let images = cell.iter().map(|plan| Ok(graph.of(plan)?.key.clone())).collect::<Result<Vec<_>>>()?;
        let tests = cell
            .iter()
            .map(|plan| Test::digest_of_all(&project.root, plan, testing.trust_tests))
            .collect::<Result<Vec<_>>>()?;
        let tests = (!request.no_engine).then_some(&tests[..]);
        let key = records::PublishedImage { images: &images, tests, requires_gpu: testing.require_gpu }.key();
        Ok((cell[0].target.environment.id.clone(), key))
    };
    plans.chunk_by(|a, b| a.target.environment.id == b.target.environment.id).map(of_cell).collect()
}

/// Gives each image that has passed its names through `tag`, which takes its ID, and with `--push` sends it through `send`.
fn name_and_push(
    context: &Context,
    names: &Names,
    (all, native): (&mut [Built], Option<Platform>),
    tag: impl Fn(&str, &Reference) -> Result<(), Diagnostic>,
    send: impl Fn(&EngineImage, &Reference) -> Result<Option<Sha256>>,
) -> Result<()> {
    let cell_of = |built: &Built| built.target.as_ref().map(|target| target.environment.id.clone());
    for cell in all.chunk_by_mut(|a, b| cell_of(a) == cell_of(b)) {
        let passed = cell.iter().filter(|built| built.failures.is_empty());
        let passed: Vec<(Target, String)> =
            passed.filter_map(|built| built.target.clone().zip(built.id.clone())).collect();
        let Some((first, _)) = passed.first() else { continue };
        for shared in names.of(first)? {
            for built in cell.iter_mut() {
                if let Some((target, id)) = passed.iter().find(|(target, _)| built.target.as_ref() == Some(target)) {
                    let name = publish::local_name(&shared, target, native);
                    built.tags.extend(built.failures.keep(tag(id, &name)).map(|()| name));
                }
            }
            if names.request.push {
                let base_of = |id: &String| cell.iter().find(|built| built.id.as_ref() == Some(id))?.base.as_ref();
                let images: Vec<_> = passed
                    .iter()
                    .map(|(target, id)| {
                        (target.clone(), EngineImage { id, platform: target.platform, base: base_of(id) })
                    })
                    .collect();
                match publish::push(context.locator(), &shared, &images, &send) {
                    Ok(digest) => cell
                        .iter_mut()
                        .filter(|built| built.failures.is_empty())
                        .for_each(|built| built.digest = digest.clone()),
                    // The caller makes a damaged layer again.
                    Err(error) if layers::is_damaged(&error) => return Err(error),
                    Err(error) => cell[0].failures.fail(&error),
                }
            }
        }
    }
    Ok(())
}

/// Each image that has a name, with its first.
fn named(all: &[Built]) -> impl Iterator<Item = (&Reference, &String, &Target)> {
    all.iter().filter_map(|built| Some((built.tags.first()?, built.id.as_ref()?, built.target.as_ref()?)))
}

fn write_archive(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    console::status("Writing", path.display());
    let _shown = console::ticker(&format!("writing {}", path.display()));
    disk::write_output(path, |file| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| Ok(out.flush()?))
    })
}

pub fn from_engine(context: &Context, names: &Names, all: &mut [Built]) -> Result<()> {
    let request = names.request;
    let engine = context.engine.get()?;
    let send = |image: &EngineImage, name: &Reference| publish::push_from_engine(context.locator(), image, name);
    // An image that is built must have the name that it would be reused by.
    name_and_push(
        context,
        names,
        (all, engine.platform.filter(|_| !request.reuse)),
        |id, name| engine.tag(id, name),
        send,
    )?;
    let Some(path) = request.archive.filter(|_| named(all).next().is_some()) else { return Ok(()) };
    write_archive(path, |out| {
        let scratch = context.fetcher.cache.scratch()?;
        let save = |(name, id, target): (&Reference, &String, &Target)| {
            Ok((name.clone(), oci::read_saved(engine.save(id)?, target.platform, scratch.path())?))
        };
        Ok(oci::write_oci_archive(out, &named(all).map(save).collect::<Result<Vec<_>>>()?)?)
    })
}

/// Makes images on the host alone, and writes them to a registry or an archive.
pub fn without_engine(
    context: &Context,
    names: &Names,
    options: Options,
    targets: &[Target],
    findings: &mut Findings,
) -> Result<Vec<Built>> {
    let Names { request, project, .. } = names;
    let templates = Templates::load(project)?;
    let maker = LayerMaker::new(&project.root, context.locator(), &templates, options, false);
    let (_, plans) = checked_plans(context, project, targets, findings, &mut |plan| maker.fetch(plan))?;
    let mut graph = Graph::new(&templates, &context.fetcher.settings, Method::NoEngine)?;
    let nodes = plans.iter().map(|checked| graph.of(&checked.plan)).collect::<Result<Vec<_>>>()?;
    let all = layers::retry_if_cache_damaged(|| {
        let (mut all, mut images) = (Vec::new(), HashMap::<String, Outgoing>::new());
        for target in targets {
            let (started, mut built) = (Instant::now(), Built::of(target));
            let found = nodes.iter().find(|node| node.plan.target == *target);
            match found.map(|node| (maker.without_engine(&node.plan), &node.key)) {
                Some((Ok(mut image), hash)) => {
                    image.config.labels.insert(INPUTS_LABEL.to_owned(), hash.to_string());
                    built.layers = image.sizes();
                    built.show_layers();
                    images.insert(
                        built.id.insert(Sha256::of(image.document()).digest()).clone(),
                        Outgoing::of_draft(&image),
                    );
                }
                Some((Err(error), _)) => built.failures.fail(&error),
                None => built.blame(&findings.report),
            }
            all.push(Built { seconds: started.elapsed().as_secs(), ..built });
        }
        let send = |image: &EngineImage, name: &Reference| {
            Pusher::new(&context.fetcher, name).push(&images[image.id]).map(Some)
        };
        name_and_push(context, names, (&mut all, None), |_, _| Ok(()), send)?;
        if let Some(path) = request.archive.filter(|_| named(&all).next().is_some()) {
            let archived = named(&all).map(|(name, id, _)| Ok((name.clone(), images[id].packed(&context.fetcher)?)));
            write_archive(path, |out| Ok(oci::write_oci_archive(out, &archived.collect::<Result<Vec<_>>>()?)?))?;
        }
        Ok(all)
    })?;
    if named(&all).next().is_some() {
        findings.report.push(
            Diagnostic::note(
                Code::NotFollowed,
                "no test has run, and no Python bytecode was compiled, since no engine was used",
            )
            .help("`pinforge test --image NAME ENV` tests the image on a machine that can run it"),
        );
    }
    Ok(all)
}
