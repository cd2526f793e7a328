//! The stages of plans as images in the engine, each known by a hash of all that goes into it.
//!
//! The stages before a project's first step are assembled as one image. The engine gets each of the others alone, on
//! top of the tagged images that it names, so a build resumes from the deepest one that exists.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use crate::diagnostic::Diagnostic;

use crate::fetch::settings::Settings;
use crate::image::plan::{Parent, Plan};
use crate::image::render::{self, Rendering, Templates};
use crate::lock;
use crate::model::{ImageRecord, Reference, Sha256, Variables};

pub struct Layer {
    pub hash: Sha256,
    pub plan: Arc<Plan>,
    pub source: Source,
    pub needs: Vec<Arc<Layer>>,
}

pub enum Source {
    /// It is loaded, and not built.
    Base(ImageRecord),
    Stage(Recipe),
}

pub struct Recipe {
    /// Its place among the plan's stages.
    pub stage: usize,
    pub rendering: Rendering,
    pub arguments: Variables,
}

impl Layer {
    pub fn name(&self) -> Reference {
        Reference::layer(&self.hash)
    }

    /// The image of its plan's base or parent, if the plan has one.
    pub fn below_plan(&self) -> Option<&Arc<Layer>> {
        let is_own = |layer: &Layer| layer.recipe().is_some() && layer.plan.target == self.plan.target;
        std::iter::successors(self.needs.first(), |layer| layer.needs.first()).find(|layer| !is_own(layer))
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        if let Source::Stage(recipe) = &self.source { Some(recipe) } else { None }
    }
}

pub struct Layers<'a> {
    templates: &'a Templates,
    settings: &'a Settings,
    last: HashMap<lock::Key, Arc<Layer>>,
}

impl<'a> Layers<'a> {
    pub fn new(templates: &'a Templates, settings: &'a Settings) -> Result<Self, Diagnostic> {
        templates.check_stages()?;
        Ok(Self { templates, settings, last: HashMap::new() })
    }

    /// The last layer of a plan's image.
    pub fn of(&mut self, plan: &Arc<Plan>) -> Result<Arc<Layer>> {
        if let Some(known) = self.last.get(&lock::key(&plan.target)) {
            return Ok(known.clone());
        }
        let loaded = |image: &ImageRecord| {
            Arc::new(Layer {
                hash: image.id.clone(),
                plan: plan.clone(),
                source: Source::Base(image.clone()),
                needs: Vec::new(),
            })
        };
        let (mut layers, mut base) = (Vec::<Arc<Layer>>::new(), None);
        for (index, stage) in plan.stages.iter().enumerate() {
            let parent = match &stage.parent {
                Parent::Scratch => None,
                Parent::Image(_) => plan.base_image().map(loaded).inspect(|layer| base = Some(layer.name())),
                Parent::Environment(parent) => Some(self.of(parent)?),
                Parent::Previous => layers.last().cloned(),
            };
            if stage.does_nothing()
                && !self.templates.replaces_dockerfile()
                && let Some(parent) = parent
            {
                layers.push(parent);
                continue;
            }
            let copied = stage.copied().map(|other| self.of(other)).transpose()?;
            let (names, earlier) = (
                [&parent, &copied].map(|layer| layer.as_ref().map(|layer| layer.name())),
                layers.iter().map(|layer| layer.name()).collect::<Vec<_>>(),
            );
            let images = render::Images {
                parent: names[0].as_ref(),
                copied: names[1].as_ref(),
                base: base.as_ref(),
                earlier: &earlier,
            };
            let (rendering, arguments) =
                (render::stage(plan, stage, &images, self.templates)?, plan.mirrors(stage, self.settings));
            // The key stands for the plan's side. What the templates make of it counts too.
            let added: Vec<_> = rendering.files.iter().filter(|(path, _)| !stage.inputs.contains_key(*path)).collect();
            let hash = Sha256::of_value(&(&stage.key, &rendering.dockerfile, added, &arguments));
            let source = Source::Stage(Recipe { stage: index, rendering, arguments });
            layers.push(Arc::new(Layer {
                hash,
                plan: plan.clone(),
                source,
                needs: parent.into_iter().chain(copied).collect(),
            }));
        }
        let last = anyhow::Context::context(layers.pop(), "a plan has no stages")?;
        self.last.insert(lock::key(&plan.target), last.clone());
        Ok(last)
    }
}
