//! Builds the layers that the engine lacks, smoke-tests the image, and only then names it.

mod layer;
pub mod layers;
pub mod publish;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::container::engine::{BuildRequest, Image, Secret};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Locator;
use crate::fetch::settings;
use crate::formats::shell;
use crate::host::console;
use crate::image::build::layers::{Assembler, Unable};
use crate::image::plan::{self, Fetched, LAST_STAGE, Plan};
use crate::image::render;
use crate::image::render::Templates;
use crate::model::{Content, Sha256};
use crate::project::Project;
use crate::spec::{self, SecretSource};
pub use layer::{Layer, Layers};
use layer::{Recipe, Source};

/// The label that holds the hash of all that an image was built from.
pub const INPUTS_LABEL: &str = "pinforge.inputs";

#[derive(Clone, Default)]
pub struct Options {
    pub no_cache: bool,
    /// The engine's network for steps that ask for one.
    pub network: Option<String>,
}

pub struct Builder<'a> {
    project: &'a Project,
    locator: Locator<'a>,
    templates: &'a Templates,
    assembler: Assembler<'a>,
    options: Options,
    /// What became of each layer that this run has tried, so that cells share successes and failures.
    tried: Mutex<HashMap<Sha256, Result<(), Diagnostic>>>,
}

impl<'a> Builder<'a> {
    pub fn new(project: &'a Project, locator: Locator<'a>, templates: &'a Templates, options: Options) -> Self {
        let assembler = Assembler::new(locator, templates, options.no_cache, true);
        Self { project, locator, templates, assembler, options, tried: Mutex::default() }
    }

    /// Fetches what is missing for an image, and does the work that can go on beside that.
    pub fn fetch(&self, last: &Arc<Layer>) -> Result<()> {
        let mut missing = Vec::new();
        self.find_missing(last, true, &mut missing)?;
        missing.iter().filter(|layer| self.is_assembled(layer)).try_for_each(|layer| self.assembler.fetch(&layer.plan))
    }

    /// Starts on an image's large layers while its files are still being fetched and read, if the engine has its base.
    pub fn preload(&self, last: &Arc<Layer>, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let (engine, mut missing) = (self.locator.engine.get()?, Vec::new());
        self.find_missing(last, true, &mut missing)?;
        let Some(layer) = missing.iter().find(|layer| self.is_assembled(layer) && self.templates.any_own().is_none())
        else {
            return Ok(());
        };
        let below = match layer.below_plan().map(|below| (below, &below.source)) {
            Some((_, Source::Base(record))) => {
                self.locator.locked_in_engine(record, layer.plan.target.platform)?.map(|(_, image)| image)
            }
            Some((below, Source::Stage(_))) => engine.image(&below.name())?,
            None => None,
        };
        below.map_or(Ok(()), |below| self.assembler.preload(&layer.plan, below, is_wanted))
    }

    /// The image, and whether anything had to be done for it.
    pub fn build(&self, last: &Arc<Layer>) -> Result<(Image, bool)> {
        // Every download comes first, so that a file that is gone does not waste a build.
        self.fetch(last)?;
        let has_built = self.make_missing(last, true)?;
        self.mark(last, &mut HashSet::new())?;
        Ok((self.locator.engine.get()?.new_image(&last.name())?, has_built))
    }

    fn make_missing(&self, last: &Arc<Layer>, may_assemble: bool) -> Result<bool> {
        let mut missing = Vec::new();
        self.find_missing(last, may_assemble, &mut missing)?;
        let mut fetched = Fetched::new();
        for layers in missing.chunk_by(|a, b| a.plan.target == b.plan.target) {
            let built = layers.iter().filter(|layer| !(may_assemble && self.is_assembled(layer)));
            let contents = built.filter_map(|layer| layer.recipe()).flat_map(|recipe| recipe.rendering.files.values());
            let needed: HashSet<&Sha256> = contents.flat_map(Content::downloads).collect();
            fetched.extend(layers[0].plan.fetch(self.locator.fetcher, &|sha256| needed.contains(sha256))?);
        }
        for layer in &missing {
            let turn = self.locator.fetcher.cache.lock(&("layer", &layer.hash))?;
            if self.is_there(layer)? {
                continue;
            }
            let result = match &layer.source {
                Source::Base(image) => self.locator.provide(image, layer.plan.target.platform),
                Source::Stage(recipe) if may_assemble && self.is_assembled(layer) => self.assemble(layer, recipe),
                Source::Stage(recipe) => self.build_stage(layer, recipe, &fetched),
            };
            if let Some(why) = result.as_ref().err().and_then(|error| error.downcast_ref::<Unable>()) {
                console::detail(format!("{} is built from its Dockerfile, since {why}", layer.plan.target));
                drop(turn);
                self.make_missing(layer, false)?;
                continue;
            }
            let outcome = result.as_ref().map_err(Diagnostic::from).copied();
            drop(self.tried.lock().map(|mut tried| tried.insert(layer.hash.clone(), outcome)));
            result.and_then(|()| self.compare_with_last(layer))?;
        }
        Ok(!missing.is_empty())
    }

    fn is_assembled(&self, layer: &Layer) -> bool {
        layer.recipe().is_some_and(|recipe| recipe.stage < layers::extent(&layer.plan))
    }

    fn assemble(&self, layer: &Layer, recipe: &Recipe) -> Result<()> {
        if let Some(name) = self.templates.any_own() {
            return Err(Unable(format!("the project has its own template {name}")).into());
        }
        let engine = self.locator.engine.get()?;
        self.assembler.mending(|| {
            let below = layer.below_plan().map(|below| engine.new_image(&below.name())).transpose()?;
            let mut image = self.assembler.assemble(&layer.plan, recipe.stage + 1, below)?;
            image.config.labels.extend(label(&layer.plan, recipe, &layer.hash));
            self.assembler.load(&image, &layer.hash).map(drop)
        })
    }

    /// Names the first layer that differs from what the same inputs gave before.
    fn compare_with_last(&self, layer: &Layer) -> Result<()> {
        let (engine, cache, Some(recipe)) = (self.locator.engine.get()?, &self.locator.fetcher.cache, layer.recipe())
        else {
            return Ok(());
        };
        let (key, image) = (("built before", &layer.hash), engine.new_image(&layer.name())?);
        let below = if self.is_assembled(layer) { layer.below_plan() } else { layer.needs.first() };
        let count_below =
            below.map(|below| engine.new_image(&below.name())).transpose()?.map_or(0, |below| below.layers.len());
        let first = cache
            .recall::<Vec<String>>(&key)
            .and_then(|last| last.iter().zip(&image.layers).position(|(old, new)| old != new));
        if let Some(first) = first.filter(|first| *first >= count_below) {
            let stage = layer.plan.stages[recipe.stage].description.clone();
            let what =
                cache.recall::<Vec<String>>(&("descriptions", &image.id)).and_then(|all| all.get(first).cloned());
            console::status(
                "Note",
                format!(
                    "the image differs from the last build of the same inputs, first in the layer of {}",
                    what.unwrap_or(stage)
                ),
            );
        }
        cache.record(&key, &image.layers)
    }

    /// Keeps `cache prune` from taking the layers of an image that is still in use.
    fn mark<'l>(&self, layer: &'l Layer, seen: &mut HashSet<&'l Sha256>) -> Result<()> {
        if seen.insert(&layer.hash) {
            self.locator.fetcher.cache.mark_image(&layer.hash)?;
            layer.needs.iter().try_for_each(|needed| self.mark(needed, seen))?;
        }
        Ok(())
    }

    fn is_there(&self, layer: &Layer) -> Result<bool, Diagnostic> {
        match self.tried.lock().ok().and_then(|tried| tried.get(&layer.hash).cloned()) {
            Some(result) => result.map(|()| true),
            None if self.options.no_cache && layer.recipe().is_some() => Ok(false),
            None => Ok(self.locator.engine.get()?.image(&layer.name())?.is_some()),
        }
    }

    fn find_missing(
        &self,
        layer: &Arc<Layer>,
        may_assemble: bool,
        missing: &mut Vec<Arc<Layer>>,
    ) -> Result<(), Diagnostic> {
        if !missing.iter().any(|known| known.hash == layer.hash) && !self.is_there(layer)? {
            let needs = match may_assemble && self.is_assembled(layer) {
                true => layer.below_plan().map_or(&[][..], std::slice::from_ref),
                false => &layer.needs,
            };
            needs.iter().try_for_each(|needed| self.find_missing(needed, may_assemble, missing))?;
            missing.push(layer.clone());
        }
        Ok(())
    }

    fn build_stage(&self, layer: &Layer, recipe: &Recipe, fetched: &Fetched) -> Result<()> {
        let (engine, cache) = (self.locator.engine.get()?, &self.locator.fetcher.cache);
        let (target, stage) = (&layer.plan.target, &layer.plan.stages[recipe.stage]);
        let step = stage.run();
        let network = match step.is_some_and(|step| step.network) {
            true if self.locator.fetcher.settings.offline => {
                let message = format!("{} asks for a network, and --offline is set", stage.description);
                return Err(Diagnostic::error(Code::Unavailable, message)
                    .help("declare what it downloads under `tools`, which can be vendored")
                    .at(&stage.at)
                    .into());
            }
            true => self.options.network.as_deref().unwrap_or("default"),
            false => "none",
        };
        let request = BuildRequest {
            target: stage.name.clone(),
            tag: layer.name().to_string(),
            args: recipe.arguments.clone().into_iter().collect(),
            labels: label(&layer.plan, recipe, &layer.hash).into_iter().collect(),
            platform: target.platform,
            network: network.to_owned(),
            no_cache: self.options.no_cache,
            secrets: step
                .iter()
                .flat_map(|step| &step.secrets)
                .map(|secret| self.secret(secret).map_err(|unset| unset.at(&stage.at)))
                .collect::<Result<_, _>>()?,
        };
        console::status("Building", format!("{target}: {}", stage.description));
        cache.mark_image(&layer.hash)?;
        let scratch = cache.scratch()?;
        let mut rendering = recipe.rendering.clone();
        // The file is only mounted, so the layer is the same as from the rendered folder.
        rendering.files.extend(
            step.and_then(|step| Some((step.file.clone()?, Content::text(shell::traced(&step.script) + "\n")))),
        );
        let context = |out: &mut dyn std::io::Write| render::write_context(out, &rendering, fetched, scratch.path());
        let built = engine.build(&request, context, &mut plan::show_output());
        let (is_foreign, below) =
            (engine.platform != Some(target.platform), layer.needs.first().map(|below| below.name()));
        Ok(built.map_err(|failure| stage.failure(target, failure, is_foreign, below.as_ref()))?)
    }

    fn secret(&self, secret: &spec::Secret) -> Result<(String, Secret), Diagnostic> {
        let source = match &secret.source {
            SecretSource::File(file) => Secret::File(self.project.root.existing(file)?),
            SecretSource::Variable(name) if settings::variable(name).is_some() => Secret::Variable(name.clone()),
            SecretSource::Variable(name) => {
                return Err(Diagnostic::error(Code::StepFailed, format!("the secret `{}` has no value", secret.id))
                    .help(format!("set the variable {name}")));
            }
        };
        Ok((secret.id.clone(), source))
    }
}

fn label(plan: &Plan, recipe: &Recipe, hash: &Sha256) -> Option<(String, String)> {
    (plan.stages[recipe.stage].name == LAST_STAGE).then(|| (INPUTS_LABEL.to_owned(), hash.to_string()))
}
