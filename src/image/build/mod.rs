//! Makes the images of plans in an engine, as far as it lacks them.

mod access;
pub mod checkout;
mod dockerfile;
mod failure;
mod graph;
pub mod layers;
pub mod method;
pub mod outgoing;
pub mod publish;
pub mod push;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::cache::records;
use crate::container::engine::Image;
use crate::diagnostic::Diagnostic;
use crate::ecosystems::base::Locator;
use crate::host::console;
use crate::image::render::{LAST_STAGE, Templates};
use crate::model::{Reference, Sha256};
use crate::project::Project;
use graph::Kind;
pub use graph::{Graph, Node};
use layers::LayerMaker;

/// The label that holds the hash of all that an image was built from.
pub const INPUTS_LABEL: &str = "pinforge.inputs";

#[derive(Clone, Default)]
pub struct Options {
    pub no_cache: bool,
    /// The engine's network for steps that ask for one.
    pub network: Option<String>,
    /// The repository of a team's cache that is written.
    pub cache_to: Option<Reference>,
    pub early_uploads: Option<push::EarlyUploads>,
}

pub struct Builder<'a> {
    project: &'a Project,
    locator: Locator<'a>,
    templates: &'a Templates,
    maker: LayerMaker<'a>,
    options: Options,
    /// Why every stage is built from its Dockerfile, if it is.
    obstacle: Option<String>,
    /// What became of each node that this run has tried, so that cells share successes and failures.
    tried: Mutex<HashMap<Sha256, Result<(), Diagnostic>>>,
}

impl<'a> Builder<'a> {
    pub fn new(project: &'a Project, locator: Locator<'a>, templates: &'a Templates, options: Options) -> Self {
        let maker = LayerMaker::new(&project.root, locator, templates, options.clone(), true);
        let obstacle = method::obstacle_of_project(templates, &locator.fetcher.settings);
        Self { project, locator, templates, maker, options, obstacle, tried: Mutex::default() }
    }

    /// The graph whose keys fit this builder.
    pub fn graph(&self) -> Result<Graph<'a>, Diagnostic> {
        let settings = &self.locator.fetcher.settings;
        Graph::new(self.templates, settings, method::of_project(self.templates, settings))
    }

    /// The hashes that name the images which it has put into the engine, apart from bases.
    pub fn new_images(&self) -> Vec<Sha256> {
        self.maker.new_images.lock().unwrap_or_else(std::sync::PoisonError::into_inner).clone()
    }

    /// Fetches what is missing for an image, and does the work that can go on beside that.
    pub fn fetch(&self, last: &Arc<Node>) -> Result<()> {
        let missing = self.missing(last, true)?;
        for nodes in missing.chunk_by(|a, b| a.plan.target == b.plan.target) {
            match nodes.iter().any(|node| self.may_be_layers(node)) {
                true => self.maker.fetch(&nodes[0].plan)?,
                false => drop(self.fetch_for(nodes)?),
            }
        }
        Ok(())
    }

    /// Starts on an image's large layers while its files are still being fetched and read, if the engine has its base.
    pub fn preload(&self, last: &Arc<Node>, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let missing = self.missing(last, true)?;
        let Some(node) = missing.iter().find(|node| self.may_be_layers(node)) else { return Ok(()) };
        let beneath = match node.beneath_plan().map(|beneath| (beneath, &beneath.kind)) {
            Some((_, Kind::Base(record))) => {
                self.locator.locked_in_engine(record, node.plan.target.platform)?.map(|(_, image)| image)
            }
            Some((beneath, Kind::Stage(_))) => self.locator.engine.get()?.image(&beneath.name())?,
            None => None,
        };
        match beneath {
            Some(image) if method::obstacle_in_engine(&self.maker, &node.plan, &image)?.is_none() => {
                self.maker.preload(&node.plan, image, is_wanted)
            }
            _ => Ok(()),
        }
    }

    /// The image, and whether anything had to be done for it.
    pub fn build(&self, last: &Arc<Node>) -> Result<(Image, bool)> {
        // Every download comes first, so that a file that is gone does not waste a build.
        self.fetch(last)?;
        let missing = self.missing(last, true)?;
        if let Some(why) = self.obstacle.as_ref().filter(|_| !missing.is_empty()) {
            say_why(last, why);
        }
        for node in &missing {
            match &node.kind {
                Kind::Base(image) => {
                    self.make(node, None, || self.locator.provide(image, node.plan.target.platform))?
                }
                Kind::Stage(_) if self.may_be_layers(node) => self.make_plan(node)?,
                Kind::Stage(stage) => self.make(node, node.parent.as_ref(), || self.build_stage(node, stage))?,
            }
        }
        self.mark(last, &mut HashSet::new())?;
        Ok((self.locator.engine.get()?.new_image(&last.name())?, !missing.is_empty()))
    }

    /// Makes a plan up to `node`, once the engine has the images that it stands on and copies from.
    fn make_plan(&self, node: &Arc<Node>) -> Result<()> {
        let engine = self.locator.engine.get()?;
        let beneath = || node.beneath_plan().map(|beneath| engine.new_image(&beneath.name())).transpose();
        let obstacle = beneath()?.map(|image| method::obstacle_in_engine(&self.maker, &node.plan, &image));
        if let Some(why) = obstacle.transpose()?.flatten() {
            say_why(node, &why);
            let missing = self.missing(node, false)?;
            self.fetch_for(&missing)?;
            return missing.iter().try_for_each(|node| match node.stage() {
                Some(stage) => self.make(node, node.parent.as_ref(), || self.build_stage(node, stage)),
                None => Ok(()),
            });
        }
        let write = || {
            let copied =
                node.copied_by_plan().map(|other| Ok((other.plan.target.clone(), engine.new_image(&other.name())?)));
            let count = node.stage().map_or(0, |stage| stage.outline.operations.end);
            let mut image = self.maker.make(&node.plan, count, beneath()?, &copied.collect::<Result<Vec<_>>>()?)?;
            image.config.labels.extend(label(node));
            self.maker.load_finished(&image, &node.key)
        };
        self.make(node, node.beneath_plan(), || layers::retry_if_cache_damaged(write))
    }

    /// Does `work`, which puts a node onto `beneath`, unless another thread or process has done it meanwhile.
    fn make(&self, node: &Node, beneath: Option<&Arc<Node>>, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = self.locator.fetcher.cache.lock(&("layer", &node.key))?;
        if self.is_there(node)? {
            return Ok(());
        }
        let result = work();
        let outcome = result.as_ref().map_err(Diagnostic::from).copied();
        drop(self.tried.lock().map(|mut tried| tried.insert(node.key.clone(), outcome)));
        result.and_then(|()| self.compare_with_last(node, beneath))
    }

    fn may_be_layers(&self, node: &Node) -> bool {
        self.obstacle.is_none() && node.stage().is_some()
    }

    /// Names the first layer that differs from what the same inputs gave before.
    fn compare_with_last(&self, node: &Node, beneath: Option<&Arc<Node>>) -> Result<()> {
        let (engine, cache, Some(_)) = (self.locator.engine.get()?, &self.locator.fetcher.cache, node.stage()) else {
            return Ok(());
        };
        let (key, image) = (records::LastLayers { name: &node.key }, engine.new_image(&node.name())?);
        let count_beneath =
            beneath.map(|beneath| engine.new_image(&beneath.name())).transpose()?.map_or(0, |image| image.layers.len());
        let first = cache
            .recall::<Vec<String>>(&key)
            .and_then(|last| last.iter().zip(&image.layers).position(|(old, new)| old != new));
        if let Some(first) = first.filter(|first| *first >= count_beneath) {
            let descriptions = cache.recall::<Vec<String>>(&records::LayerDescriptions { image_id: &image.id });
            let what = descriptions.as_ref().and_then(|all| all.get(first)).map_or(node.description(), String::as_str);
            let note =
                format!("the image differs from the last build of the same inputs, first in the layer of {what}");
            console::status("Note", note);
        }
        cache.record(&key, &image.layers)
    }

    /// Keeps `cache prune` from taking the layers of an image that is still in use.
    fn mark<'n>(&self, node: &'n Node, seen: &mut HashSet<&'n Sha256>) -> Result<()> {
        if seen.insert(&node.key) {
            self.locator.fetcher.cache.mark_image(&node.key)?;
            node.parent.iter().chain(&node.copied).try_for_each(|needed| self.mark(needed, seen))?;
        }
        Ok(())
    }

    fn is_there(&self, node: &Node) -> Result<bool, Diagnostic> {
        match self.tried.lock().ok().and_then(|tried| tried.get(&node.key).cloned()) {
            Some(result) => result.map(|()| true),
            None if self.options.no_cache && node.stage().is_some() => Ok(false),
            // Each layer is shared as it is put in place, so the image is put together again.
            None if self.options.cache_to.is_some() && self.may_be_layers(node) => Ok(false),
            None => Ok(self.locator.engine.get()?.image(&node.name())?.is_some()),
        }
    }

    /// The nodes that must be made for `last`, each after those that it needs. With `as_layers`, a plan's last node
    /// stands for the plan's earlier ones too.
    fn missing(&self, last: &Arc<Node>, as_layers: bool) -> Result<Vec<Arc<Node>>, Diagnostic> {
        let mut missing = Vec::new();
        self.add_missing(last, as_layers, &mut missing).map(|()| missing)
    }

    fn add_missing(&self, node: &Arc<Node>, as_layers: bool, missing: &mut Vec<Arc<Node>>) -> Result<(), Diagnostic> {
        if !missing.iter().any(|known| known.key == node.key) && !self.is_there(node)? {
            let needed: Vec<_> = match as_layers && self.may_be_layers(node) {
                true => node.beneath_plan().into_iter().chain(node.copied_by_plan()).collect(),
                false => node.parent.iter().chain(&node.copied).collect(),
            };
            needed.into_iter().try_for_each(|needed| self.add_missing(needed, as_layers, missing))?;
            missing.push(node.clone());
        }
        Ok(())
    }
}

fn say_why(node: &Node, why: &str) {
    console::status("Note", format!("{} is built from its Dockerfile, since {why}", node.plan.target));
}

fn label(node: &Node) -> Option<(String, String)> {
    (node.stage()?.outline.name == LAST_STAGE).then(|| (INPUTS_LABEL.to_owned(), node.key.to_string()))
}
