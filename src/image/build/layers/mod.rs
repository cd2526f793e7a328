//! Makes an image from layers that the host lays out, with no Dockerfile.
//!
//! A wheel, a conda package, a tool or a copy is only files, so its layer is written straight from the cache. What must
//! run, such as dpkg or a step, runs in a container, and its changes become a layer. Every layer has the same bytes whenever it
//! is made, and is made again only when what it depends on changes. The rendered Dockerfile stays the definition:
//! tests/suite/layers.rs holds the two to the same files.

mod built_wheels;
mod capture;
mod copies;
mod cuda;
mod draft;
mod files;
mod groups;
mod load;
mod order;
mod packages;
mod prefix;

mod steps;
mod store;
mod stored;
mod task;
mod team;
mod wheels;

use std::collections::HashSet;
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::Options;
use crate::cache::records;
use crate::container::engine::{ContainerSpec, Image};
use crate::container::oci::registry::Registry;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::base::Locator;
use crate::ecosystems::system;
use crate::formats::archive::{self, Tree};
use crate::host::console;
use crate::image::plan::{Action, Fetched, Operation, Plan, Start};
use crate::image::render::{self, Templates};
use crate::model::{ImageConfig, Sha256};
use crate::spec::Root;
use copies::Copied;
use draft::Base;
pub use draft::{ImageDraft, Origin};
pub use load::MOST_LAYERS;
use store::Store;
pub use stored::{Layer, Layers, is_damaged};
use task::LayerTask;
use team::TeamCache;

/// A layer of this size is worth a line of progress.
const LARGE: u64 = 50_000_000;

/// The error for what the host cannot make a layer of, and the image's own programs may.
fn cannot_write(why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(Code::ArtifactDamaged, format!("pinforge cannot write the image's layers: {why}"))
        .help("`build-from-dockerfile: true` in your settings leaves all the work to the engine (docs/settings.md)")
}

/// Blames `what` for an error, unless the machine or a saved file is to blame.
fn unreadable(what: impl std::fmt::Display) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| {
        let is_the_machines = |cause: &(dyn std::error::Error + 'static)| {
            use io::ErrorKind::{BrokenPipe, QuotaExceeded, StorageFull};
            cause.downcast_ref::<io::Error>().is_some_and(|own| {
                matches!(own.kind(), BrokenPipe | QuotaExceeded | StorageFull)
                    || own.get_ref().is_some_and(|inner| inner.is::<render::ChangedMeanwhile>())
            })
        };
        match error.is::<Diagnostic>() || error.is::<Report>() || error.chain().any(is_the_machines) {
            true => error,
            false => cannot_write(format!("{what} cannot be laid out: {error:#}")).into(),
        }
    }
}

fn path_of<'a>(fetched: &'a Fetched, sha256: &Sha256) -> Result<&'a PathBuf> {
    Ok(&anyhow::Context::context(fetched.get(sha256), "a locked file was not fetched")?.1)
}

/// Does `work`, and again as long as it finds one of the cache's layers damaged.
pub fn retry_if_cache_damaged<T>(work: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..load::MOST_LAYERS {
        match work() {
            Err(error) if is_damaged(&error) => console::detail(format!("{error}, so it is made again")),
            other => return other,
        }
    }
    work()
}

pub struct LayerMaker<'a> {
    locator: Locator<'a>,
    templates: &'a Templates,
    store: Store<'a>,
    root: &'a Root,
    options: Options,
    has_engine: bool,
    /// The hashes that name the images which this run has put into the engine.
    pub(super) new_images: Mutex<Vec<Sha256>>,
}

/// How many layers a plan may take if its wheels and conda packages share as few as they can.
pub fn fewest_layers(plan: &Plan) -> usize {
    let count = |operation: &Operation| match operation.action {
        Action::InstallPackages(index) => 2 + packages::own_layers(plan.locked.entry.system.layers()[index]),
        Action::InstallPrefix(_) => 4,
        Action::InstallWheels(_) | Action::Finish(_) => 2,
        Action::InstallTools => plan.target.tools().len(),
        _ => 1,
    };
    plan.operations.iter().map(count).sum()
}

impl<'a> LayerMaker<'a> {
    pub fn new(
        root: &'a Root,
        locator: Locator<'a>,
        templates: &'a Templates,
        options: Options,
        has_engine: bool,
    ) -> Self {
        let team = TeamCache::new(locator.fetcher, options.cache_to.clone());
        Self {
            locator,
            templates,
            store: Store::new(locator.fetcher, team, options.no_cache),
            root,
            options,
            has_engine,
            new_images: Mutex::default(),
        }
    }

    pub(super) fn note_new_image(&self, hash: &Sha256) -> Result<()> {
        self.new_images.lock().unwrap_or_else(PoisonError::into_inner).push(hash.clone());
        self.locator.fetcher.cache.mark_image(hash)
    }

    /// Fetches the files that no layer has been made of yet, and lays out each large wheel as soon as it has come.
    pub fn fetch(&self, plan: &Plan) -> Result<()> {
        let (fetcher, operations) = (self.locator.fetcher, &plan.operations);
        let is_new = |operation: &&Operation| {
            self.options.no_cache
                || fetcher.cache.recall::<()>(&records::LayersWereMade { operation: &operation.key }).is_none()
        };
        // A team's cache may have a step's layer, and then nobody needs what the step fetches.
        let may_be_spared =
            |operation: &&Operation| operation.action.step().is_some() && !fetcher.settings.cache_from.is_empty();
        let downloads = operations
            .iter()
            .filter(is_new)
            .filter(|own| !may_be_spared(own))
            .flat_map(|operation| &operation.downloads);
        let absent: HashSet<&Sha256> = downloads.filter(|sha256| !fetcher.seems_present(sha256)).collect();
        let tasks: Vec<_> = operations.iter().map(|operation| LayerTask::new(self, plan, operation)).collect();
        let wheels: Vec<_> = tasks.iter().filter_map(wheels::Wheels::new).collect();
        // Errors are only logged: the build repeats this work and reports them.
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
        // The order of the layers depends on every package, and it is for `fetch` to bring them and tell of it.
        let wheels = plan.locked.entry.wheels().filter(|wheel| !wheel.is_sdist()).map(|wheel| &wheel.sha256);
        let conda = plan.locked.entry.prefixes.iter().flat_map(|prefix| &prefix.packages).map(|own| &own.record.sha256);
        for sha256 in wheels.chain(conda) {
            while !self.locator.fetcher.seems_present(sha256) {
                if !is_wanted() {
                    return Ok(());
                }
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        self.load_large(plan, self.base(plan, Some(below))?, is_wanted)
    }

    fn base(&self, plan: &Plan, below: Option<Image>) -> Result<ImageDraft> {
        let platform = plan.target.platform;
        let on = |origin, layers: Vec<String>, mut config: ImageConfig| {
            if !config.variables().contains_key("PATH") {
                config.set_variable("PATH", system::DEFAULT_PATH);
            }
            let layers = layers
                .iter()
                .map(|digest| Sha256::from_digest(digest).map_err(cannot_write))
                .collect::<Result<_, _>>()?;
            anyhow::Ok(ImageDraft { platform, base: Arc::new(Base { origin, layers }), layers: Vec::new(), config })
        };
        match (below, &plan.start) {
            (Some(image), _) => on(Origin::Engine(image.id), image.layers, image.config),
            (_, Start::Environment(parent)) => self.without_engine(parent),
            (_, Start::Image(record)) => {
                let (manifest, config, layers) = self.locator.in_registry(record, platform)?;
                on(Origin::Registry(record.clone(), manifest), layers, config)
            }
            (_, Start::Scratch) => on(Origin::Scratch, Vec::new(), ImageConfig::default()),
        }
    }

    /// The first `count` operations of a plan. `below` is the engine's image of its base or parent, where it has one.
    pub fn make(&self, plan: &Plan, count: usize, below: Option<Image>, copied: &Copied) -> Result<ImageDraft> {
        self.make_on(plan, count, self.base(plan, below)?, copied)
    }

    fn make_on(&self, plan: &Plan, count: usize, start: ImageDraft, copied: &Copied) -> Result<ImageDraft> {
        let image = self.apply(plan, count, start, copied)?;
        for operation in &plan.operations[..count] {
            self.locator.fetcher.cache.record(&records::LayersWereMade { operation: &operation.key }, &())?;
        }
        Ok(image)
    }

    /// Every operation of a plan and of those below it.
    pub fn without_engine(&self, plan: &Plan) -> Result<ImageDraft> {
        let refusal = |why: String| {
            let message = format!("`{}` cannot be built with no engine: {why}", plan.target);
            Err(Diagnostic::error(Code::NoEngine, message).help("leave out --no-engine").into())
        };
        if let Some(name) = self.templates.any_own() {
            return refusal(format!("the project has its own template {name}"));
        }
        let start = self.base(plan, None)?;
        match super::method::obstacle_of_base(plan, start.config.has_on_build(), start.hashes().len()) {
            Some(why) => refusal(why),
            None => self.make_on(plan, plan.operations.len(), start, &[]),
        }
    }

    fn tree_of(&self, plan: &Plan, image: &Image) -> Result<Tree> {
        self.tree(&self.base(plan, Some(image.clone()))?)
    }

    /// An image's folders and links.
    fn tree(&self, image: &ImageDraft) -> Result<Tree> {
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
                Origin::Engine(id) => match self.capture(&ImageDraft { layers: Vec::new(), ..image.clone() }) {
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
        let mut tree =
            self.locator.fetcher.cache.remember(&records::ImageFolders { layers: &image.base.layers }, read)?;
        image.layers.iter().for_each(|layer| tree.apply(&layer.shape));
        Ok(tree)
    }
}
