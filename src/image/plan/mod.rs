//! A locked target as a list of operations. `render` prints them as a Dockerfile, and `build` makes layers of them.

pub mod compiler_cache;
mod dockerignore;
mod downloads;
mod operation;
mod planner;
mod project_files;
mod scripts;
pub mod steps;

use std::sync::Arc;

use anyhow::Result;

use crate::cuda::Layout;
use crate::ecosystems::{system, tools};
use crate::fetch::Fetcher;
use crate::fetch::settings::Settings;
use crate::lock::inventory::{self, ImageVariables, Inventory};
use crate::lock::{Lock, Locked};
use crate::model::{ImageRecord, Variables};
use crate::project::{self, Project, Target};
pub use dockerignore::Ignore;
pub use downloads::Fetched;
pub use operation::{Action, Configuration, Operation};
pub use project_files::{ProjectFiles, RENDERED};

pub struct Plan {
    pub target: Target,
    pub locked: LockedImage,
    pub start: Start,
    /// The last is the [`Action::Finish`].
    pub operations: Vec<Operation>,
    /// The plans of the environments that it copies from.
    pub copied: Vec<Arc<Plan>>,
}

/// What lies beneath a plan's first operation.
pub enum Start {
    Scratch,
    Image(ImageRecord),
    Environment(Arc<Plan>),
}

/// What a lock tells of an image.
pub struct LockedImage {
    pub entry: Arc<Locked>,
    pub inventory: Inventory,
    pub layout: Layout,
    /// Where its packages come from.
    pub sources: system::Sources,
    pub variables: ImageVariables,
}

impl Plan {
    /// The plans of `targets`, in order. The fetcher brings the activation scripts of locked conda packages.
    pub fn of_all(project: &Project, lock: &Lock, fetcher: &Fetcher, targets: &[Target]) -> Result<Vec<Arc<Self>>> {
        let (files, mut made) = (ProjectFiles::new(project, &fetcher.cache), Vec::<Arc<Self>>::new());
        for target in project::with_needed(targets) {
            let locked = LockedImage::of(project, fetcher, &target, lock.entry(&target)?)?;
            made.push(Arc::new(planner::plan(project, &files, target, locked, &made)?));
        }
        Ok(targets.iter().filter_map(|target| made.iter().find(|plan| plan.target == *target).cloned()).collect())
    }

    pub fn parent(&self) -> Option<&Arc<Plan>> {
        if let Start::Environment(parent) = &self.start { Some(parent) } else { None }
    }

    /// All the plans that it starts from or copies from and then itself, each after those that it needs.
    pub fn with_needs(self: &Arc<Self>) -> Vec<&Arc<Plan>> {
        fn add<'a>(plan: &'a Arc<Plan>, all: &mut Vec<&'a Arc<Plan>>) {
            if !all.iter().any(|known| known.target == plan.target) {
                plan.parent().into_iter().chain(&plan.copied).for_each(|needed| add(needed, all));
                all.push(plan);
            }
        }
        let mut all = Vec::new();
        add(self, &mut all);
        all
    }

    /// The plans of its parents from the bottom, and then itself.
    pub fn lineage(&self) -> Vec<&Plan> {
        let mut all: Vec<_> = std::iter::successors(Some(self), |plan| plan.parent().map(|parent| &**parent)).collect();
        all.reverse();
        all
    }

    /// The build arguments of these operations. On a Debian machine, the image's apt uses the machine's mirror. The host
    /// brings the packages, so only the operation that writes the sources needs to know.
    pub fn mirrors(&self, operations: &[Operation], settings: &Settings) -> Variables {
        if !operations.iter().any(|operation| matches!(operation.action, Action::WriteSources)) {
            return Variables::new();
        }
        self.locked.sources.mirrors(settings)
    }

    pub fn tools(&self) -> Vec<tools::File<'_>> {
        tools::as_locked(self.target.tools(), &self.locked.entry.inputs.tools)
    }

    pub fn base_image(&self) -> Option<&ImageRecord> {
        self.locked.entry.base.image.as_ref()
    }
}

impl LockedImage {
    fn of(project: &Project, fetcher: &Fetcher, target: &Target, entry: &Arc<Locked>) -> Result<Self> {
        let variables = inventory::image_variables(fetcher, target, entry, &project.tables)?;
        let inventory = Inventory::of_locked(entry);
        let layout = inventory::layout(target, entry, &inventory, &project.tables);
        Ok(Self { sources: target.sources(&entry.base)?, entry: entry.clone(), inventory, layout, variables })
    }
}
