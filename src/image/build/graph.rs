//! The stages of plans as images in the engine, each named by a hash of all that goes into it.
//!
//! The host makes one image of all the stages of a plan. Where the Dockerfile is built, the engine gets each stage alone, on top
//! of the named images that it needs, so a build resumes from the deepest one that exists.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use crate::cache::records::{self, Method, Record};
use crate::diagnostic::Diagnostic;
use crate::fetch::settings::Settings;
use crate::image::plan::{Action, Operation, Plan, Start};
use crate::image::render::{self, Outline, Templates};
use crate::lock;
use crate::model::{ImageRecord, Reference, Sha256, Variables};

pub struct Node {
    pub key: Sha256,
    pub plan: Arc<Plan>,
    pub kind: Kind,
    pub parent: Option<Arc<Node>>,
    /// The last node of the environment that its stage copies from.
    pub copied: Option<Arc<Node>>,
}

pub enum Kind {
    /// It is loaded, and not built.
    Base(ImageRecord),
    Stage(Stage),
}

pub struct Stage {
    pub outline: Outline,
    pub arguments: Variables,
    pub images: render::Images,
}

impl Node {
    pub fn name(&self) -> Reference {
        Reference::layer(&self.key)
    }

    pub fn stage(&self) -> Option<&Stage> {
        if let Kind::Stage(stage) = &self.kind { Some(stage) } else { None }
    }

    pub fn operations(&self) -> &[Operation] {
        self.stage().map_or(&[], |stage| &self.plan.operations[stage.outline.operations.clone()])
    }

    pub fn description(&self) -> &str {
        self.operations().last().map_or("the base", |operation| &operation.description)
    }

    /// Itself, and then each node that it stands on.
    pub fn chain(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |node| node.parent.as_ref())
    }

    /// The last nodes of the environments that its plan's stages, up to this one, copy from.
    pub fn copied_by_plan(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        self.chain().take_while(|node| node.plan.target == self.plan.target).filter_map(|node| node.copied.as_ref())
    }

    /// The image of its plan's base or parent, if the plan has one.
    pub fn beneath_plan(self: &Arc<Self>) -> Option<&Arc<Self>> {
        self.chain().skip(1).find(|node| node.stage().is_none() || node.plan.target != self.plan.target)
    }
}

pub struct Graph<'a> {
    templates: &'a Templates,
    templates_hash: Sha256,
    settings: &'a Settings,
    method: Method,
    last: HashMap<lock::Key, Arc<Node>>,
}

impl<'a> Graph<'a> {
    pub fn new(templates: &'a Templates, settings: &'a Settings, method: Method) -> Result<Self, Diagnostic> {
        templates.check_stages()?;
        Ok(Self { templates, templates_hash: templates.identity(), settings, method, last: HashMap::new() })
    }

    /// The node of a plan's finished image.
    pub fn of(&mut self, plan: &Arc<Plan>) -> Result<Arc<Node>> {
        if let Some(known) = self.last.get(&lock::key(&plan.target)) {
            return Ok(known.clone());
        }
        let mut parent = match &plan.start {
            Start::Scratch => None,
            Start::Image(image) => {
                let (key, kind) = (image.id.clone(), Kind::Base(image.clone()));
                Some(Arc::new(Node { key, plan: plan.clone(), kind, parent: None, copied: None }))
            }
            Start::Environment(parent) => Some(self.of(parent)?),
        };
        let base = parent.as_ref().filter(|node| node.stage().is_none()).map(|node| node.name());
        let mut earlier = Vec::new();
        for outline in render::outlines(plan) {
            if !outline.operations.is_empty() || self.templates.replaces_dockerfile() {
                parent = Some(Arc::new(self.node(plan, outline, parent, base.clone(), earlier.clone())?));
            }
            earlier.extend(parent.as_ref().map(|node| node.name()));
        }
        let last = parent.context("a plan has no stages")?;
        self.last.insert(lock::key(&plan.target), last.clone());
        Ok(last)
    }

    fn node(
        &mut self,
        plan: &Arc<Plan>,
        outline: Outline,
        parent: Option<Arc<Node>>,
        base: Option<Reference>,
        earlier: Vec<Reference>,
    ) -> Result<Node> {
        let operations = &plan.operations[outline.operations.clone()];
        let copied = operations.iter().find_map(|operation| match &operation.action {
            Action::Copy(_, copy) => plan.copied.iter().find(|other| Some(&other.target) == copy.environment()),
            _ => None,
        });
        let copied = copied.map(|other| self.of(other)).transpose()?;
        let name = |node: &Option<Arc<Node>>| node.as_ref().map(|node| node.name());
        let images = render::Images { parent: name(&parent), copied: name(&copied), base, earlier };
        let own = self.templates.replaces_dockerfile().then(|| render::stage(plan, &outline, &images, self.templates));
        let arguments = plan.mirrors(operations, self.settings);
        let key = records::StageImage {
            platform: plan.target.platform,
            parent: parent.as_ref().map(|node| &node.key),
            copied: copied.as_ref().map(|node| &node.key),
            operations: operations.iter().map(|operation| &operation.key).collect(),
            arguments: &arguments,
            templates: &self.templates_hash,
            own_rendering: own.transpose()?.map(|own| Sha256::of_value(&(own.dockerfile, own.files))),
            method: self.method,
        }
        .key();
        Ok(Node { key, plan: plan.clone(), kind: Kind::Stage(Stage { outline, arguments, images }), parent, copied })
    }

    /// The key of a plan's image with the files of its editable packages left out. `None` if it has none.
    pub fn checkout_key(&mut self, plan: &Arc<Plan>) -> Result<Option<Sha256>> {
        (!super::checkout::editables(plan).is_empty()).then(|| self.key_without_editables(plan)).transpose()
    }

    fn key_without_editables(&mut self, plan: &Arc<Plan>) -> Result<Sha256> {
        let parent = match &plan.start {
            Start::Scratch => None,
            Start::Image(image) => Some(image.id.clone()),
            Start::Environment(parent) => Some(self.key_without_editables(parent)?),
        };
        let copied = plan.copied.iter().map(|other| self.of(other)).collect::<Result<Vec<_>>>()?;
        let key = |operation: &Operation| match operation.action.builds() {
            Some(builds) => builds.without_editable_files().script().digest(),
            None => operation.key.clone(),
        };
        Ok(Sha256::of_value(&(
            (plan.target.platform, parent, copied.iter().map(|node| &node.key).collect::<Vec<_>>()),
            plan.operations.iter().map(key).collect::<Vec<_>>(),
            (plan.mirrors(&plan.operations, self.settings), &self.templates_hash, self.method),
            self.templates.replaces_dockerfile().then_some(&plan.target.environment.id),
        )))
    }
}
