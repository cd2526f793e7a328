//! Makes an image from layers that the host lays out, with no Dockerfile.
//!
//! A wheel, a conda package, a tool or a copy is only files, so its layer is written straight from the cache. What must
//! run, such as dpkg, runs in a container, and its changes become a layer. Every layer has the same bytes whenever it
//! is made, and is made again only when what it depends on changes. The rendered Dockerfile stays the definition:
//! tests/suite/layers.rs holds the two to the same files.

mod capture;
mod draft;
mod files;
mod groups;
mod load;
mod packages;
mod prefix;
mod publish;
mod stages;
mod store;
mod task;
mod wheels;

use std::collections::HashSet;
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::container::engine::{ContainerSpec, Image};
use crate::container::oci::registry::Registry;
use crate::diagnostic::{Diagnostic, Report};
use crate::ecosystems::apt;
use crate::ecosystems::base::Locator;
use crate::formats::archive::{self, Tree};
use crate::host::console;
use crate::image::plan::{Fetched, Installs, Parent, Plan};
use crate::image::render::Templates;
use crate::model::{Content, ImageConfig, Sha256};
pub use draft::Draft;
use draft::{Base, Origin};
use store::Store;
use task::Task;

/// A layer of this size is worth a line of progress.
const LARGE: u64 = 50_000_000;

/// Why an image cannot be assembled, so that its Dockerfile must be built.
#[derive(Debug)]
pub struct Unable(pub String);

impl std::fmt::Display for Unable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Unable {}

/// What the host cannot make sense of is left to the image's own programs, which either can or say why not.
fn unreadable(what: impl std::fmt::Display) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| {
        let is_the_machines = |cause: &(dyn std::error::Error + 'static)| {
            use io::ErrorKind::{BrokenPipe, QuotaExceeded, StorageFull};
            cause
                .downcast_ref::<io::Error>()
                .is_some_and(|own| matches!(own.kind(), BrokenPipe | QuotaExceeded | StorageFull))
        };
        match error.is::<Diagnostic>() || error.is::<Report>() || error.chain().any(is_the_machines) {
            true => error,
            false => Unable(format!("the host cannot lay out {what}: {error:#}")).into(),
        }
    }
}

fn path_of<'a>(fetched: &'a Fetched, sha256: &Sha256) -> Result<&'a PathBuf> {
    Ok(&anyhow::Context::context(fetched.get(sha256), "a locked file was not fetched")?.1)
}

pub struct Assembler<'a> {
    locator: Locator<'a>,
    templates: &'a Templates,
    store: Store<'a>,
    no_cache: bool,
    has_engine: bool,
}

/// How many of a plan's first stages can be assembled. A project's own steps are BuildKit's to run, and so is all after them.
pub fn extent(plan: &Plan) -> usize {
    plan.stages.iter().take_while(|stage| !stage.runs_a_step() && stage.copied().is_none()).count()
}

impl<'a> Assembler<'a> {
    pub fn new(locator: Locator<'a>, templates: &'a Templates, no_cache: bool, has_engine: bool) -> Self {
        Self { locator, templates, store: Store::new(&locator.fetcher.cache, no_cache), no_cache, has_engine }
    }

    /// Fetches the files that no layer has been made of yet, and lays out each large wheel as soon as it has come.
    pub fn fetch(&self, plan: &Plan) -> Result<()> {
        let (fetcher, Some(locked)) = (self.locator.fetcher, &plan.locked) else { return Ok(()) };
        let stages = || plan.stages.iter().take(extent(plan));
        let is_new = |stage: &&crate::image::plan::Stage| {
            self.no_cache || fetcher.cache.recall::<()>(&("assembled", &stage.inputs)).is_none()
        };
        let downloads = stages().filter(is_new).flat_map(|stage| stage.inputs.values()).flat_map(Content::downloads);
        let absent: HashSet<&Sha256> = downloads.filter(|sha256| !fetcher.seems_present(sha256)).collect();
        let tasks: Vec<_> = stages().map(|stage| Task::new(self, plan, &locked.entry, stage)).collect();
        let wheels = tasks.iter().filter_map(|task| match task.stage.installs {
            Installs::Wheels(place) => wheels::Wheels::new(task, &locked.entry.venvs[place]),
            _ => None,
        });
        let wheels: Vec<_> = wheels.collect();
        // The build proper meets any failure again, and knows what to make of it.
        let lay_out = |sha256: &Sha256| {
            wheels
                .iter()
                .filter_map(|own| own.lay_out_early(sha256).err())
                .for_each(|error| console::detail(format!("{error:#}")))
        };
        plan.fetch_each(fetcher, &|sha256| absent.contains(sha256), &lay_out).map(drop)
    }

    /// The engine is the slowest part of a first build, so it can start on the large layers beside `fetch`.
    pub fn preload(&self, plan: &Plan, below: Image, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        // The order of the layers depends on every wheel, and it is for `fetch` to bring them and tell of it.
        let wheels = plan.locked.iter().flat_map(|locked| &locked.entry.venvs).flat_map(|venv| &venv.wheels);
        for wheel in wheels.filter(|wheel| !wheel.is_sdist()) {
            while !self.locator.fetcher.seems_present(&wheel.sha256) {
                if !is_wanted() {
                    return Ok(());
                }
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        self.load_large(plan, self.base(plan, Some(below))?, is_wanted)
    }

    fn base(&self, plan: &Plan, below: Option<Image>) -> Result<Draft> {
        let platform = plan.target.platform;
        let on = |origin, layers: Vec<String>, mut config: ImageConfig| {
            if config.inherited.contains_key("OnBuild") {
                return Err(Unable("the base has ONBUILD instructions".to_owned()).into());
            }
            if !config.variables().contains_key("PATH") {
                config.set_variable("PATH", apt::bootstrap::PATH);
            }
            let layers =
                layers.iter().map(|digest| Sha256::from_digest(digest).map_err(Unable)).collect::<Result<_, _>>()?;
            anyhow::Ok(Draft { platform, base: Arc::new(Base { origin, layers }), layers: Vec::new(), config })
        };
        match (below, plan.stages.first().map(|stage| &stage.parent), plan.base_image()) {
            (Some(image), ..) => on(Origin::Engine(image.id), image.layers, image.config),
            (_, Some(Parent::Environment(parent)), _) => self.whole(parent),
            (_, Some(Parent::Image(_)), Some(record)) => {
                let (manifest, config, layers) = self.locator.in_registry(record, platform)?;
                on(Origin::Registry(record.clone(), manifest), layers, config)
            }
            _ => on(Origin::Scratch, Vec::new(), ImageConfig::default()),
        }
    }

    /// The first `count` stages of a plan. `below` is the engine's image of its base or parent, where it has one.
    pub fn assemble(&self, plan: &Plan, count: usize, below: Option<Image>) -> Result<Draft> {
        let image = self.stages(plan, count, self.base(plan, below)?)?;
        for stage in plan.stages.iter().take(count) {
            self.locator.fetcher.cache.record(&("assembled", &stage.inputs), &())?;
        }
        Ok(image)
    }

    /// Every stage of a plan and of those below it, with no engine.
    pub fn whole(&self, plan: &Plan) -> Result<Draft> {
        if let Some(name) = self.templates.any_own() {
            return Err(Unable(format!("the project has its own template {name}")).into());
        }
        if let Some(stage) = plan.stages.get(extent(plan)) {
            return Err(Unable(format!("{} needs BuildKit", stage.description)).into());
        }
        self.assemble(plan, plan.stages.len(), None)
    }

    /// Does `work`, and again as long as it finds one of the cache's layers damaged.
    pub fn mending<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        for _ in 0..load::MOST_LAYERS {
            match work() {
                Err(error) if store::is_damaged(&error) => console::detail(format!("{error}, so it is made again")),
                other => return other,
            }
        }
        work()
    }

    /// An image's folders and links.
    fn tree(&self, image: &Draft) -> Result<Tree> {
        let read = || {
            let mut tree = Tree::default();
            match &image.base.origin {
                Origin::Scratch => {}
                Origin::Registry(record, manifest) => {
                    for path in Registry::new(self.locator.fetcher, &record.reference).blobs(&manifest.layers)? {
                        tree.apply_archive(archive::decompressed(BufReader::with_capacity(
                            256 << 10,
                            fs_err::File::open(path)?,
                        ))?)?;
                    }
                }
                Origin::Engine(id) => match self.capture(&Draft { layers: Vec::new(), ..image.clone() }) {
                    Ok(capture) => tree = capture.before.tree(),
                    // Reading every byte of the image is slow, and needs no program in it.
                    Err(error) => {
                        console::detail(format!("the base's folders are read from its files, since {error:#}"));
                        let container = self
                            .locator
                            .engine
                            .get()?
                            .create(&ContainerSpec { image: id.clone(), ..Default::default() })?;
                        container.download("/")?.map(|files| tree.apply_archive(BufReader::new(files))).transpose()?;
                    }
                },
            }
            Ok(tree.without_files())
        };
        let mut tree = self.locator.fetcher.cache.remember(&("folders", &image.base.layers), read)?;
        image.layers.iter().for_each(|layer| tree.apply(&layer.shape));
        Ok(tree)
    }
}
