//! Goes through a plan's stages, and puts their layers in order.
//!
//! Most layers do not depend on those below them. So the large wheels and conda packages go directly onto the base and
//! the large layers of Debian packages, where a change to anything smaller leaves them alone.

use anyhow::Result;

use super::draft::Draft;
use super::load::MOST_LAYERS;
use super::prefix::Prefix;
use super::store::Layers;
use super::wheels::Wheels;
use super::{Assembler, Task, Unable};
use crate::ecosystems::apt;
use crate::formats::archive::Tree;
use crate::formats::shell;
use crate::host::console;
use crate::image::plan::{Finish, Installs, Plan, Step};

/// A layer of Debian packages with this many bytes to download stays below the large wheels.
const LARGE_PACKAGES: u64 = 64_000_000;
/// The most layers that one Python or prefix takes.
const MOST_OF_ONE: usize = 60;

enum Work<'a> {
    Wheels(Wheels<'a>),
    Prefix(Prefix<'a>),
    Other,
}

struct Assembly<'a> {
    image: Draft,
    /// The base and the Debian packages alone, which is all that their scripts need.
    system: Draft,
    /// The folders and links of `image`, once something has needed them.
    tree: Option<Tree>,
    assembler: &'a Assembler<'a>,
}

impl<'a> Assembler<'a> {
    /// The first `count` stages of a plan, and how many of them lie below the large wheels and conda packages.
    fn tasks(&'a self, plan: &'a Plan, count: usize) -> Result<(Vec<Task<'a>>, usize)> {
        let entry = &plan.locked.as_ref().ok_or_else(|| Unable("it has no lock".to_owned()))?.entry;
        let tasks: Vec<Task> =
            plan.stages.iter().take(count).map(|stage| Task::new(self, plan, entry, stage)).collect();
        let is_low = |task: &Task| match task.stage.installs {
            Installs::Packages(place) => {
                entry.system.apt().layers[place].install.iter().map(|deb| deb.archive.size).sum::<u64>()
                    >= LARGE_PACKAGES
            }
            _ => false,
        };
        let low = (tasks.iter().rposition(is_low).unwrap_or(0) + 1).min(tasks.len());
        Ok((tasks, low))
    }

    /// Puts the first `count` stages of a plan onto `start`.
    pub(super) fn stages(&'a self, plan: &'a Plan, count: usize, start: Draft) -> Result<Draft> {
        let (tasks, low) = self.tasks(plan, count)?;
        let (low, high) = tasks.split_at(low);
        let mut assembly = Assembly { system: start.clone(), image: start, tree: None, assembler: self };
        low.iter().try_for_each(|task| assembly.add(task, &Work::Other, false))?;
        let (works, tree) = assembly.works(plan, high)?;
        let large = works.iter().filter(|work| work.sinks(&tree)).map(|work| work.large_layers(&tree));
        let large = large.collect::<Result<Vec<_>>>()?.concat();
        assembly.push(&large);
        let early = assembly.image.clone();
        std::thread::scope(|scope| {
            // The engine takes these in while the scripts run. The last load would only meet a failure again.
            if self.has_engine && !large.is_empty() {
                scope.spawn(|| self.load_for_work(&early).inspect_err(|error| console::detail(format!("{error:#}"))));
            }
            high.iter().zip(&works).try_for_each(|(task, work)| assembly.add(task, work, work.sinks(&tree)))
        })?;
        Ok(assembly.image)
    }

    /// Hands each large wheel to the engine as soon as it is made, where it lies on the base with nothing in between.
    pub(super) fn load_large(&'a self, plan: &'a Plan, start: Draft, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let (tasks, low) = self.tasks(plan, super::extent(plan))?;
        let (low, high) = tasks.split_at(low);
        // Unpacking a conda package takes up to 100 MB, and `check --deep` is unpacking others meanwhile.
        let has_conda = high.iter().any(|task| matches!(task.stage.installs, Installs::Prefix(_)));
        if has_conda
            || low.iter().any(|task| task.stage.action.script.is_some() || task.stage.action.bootstrap.is_some())
        {
            return Ok(());
        }
        let mut assembly = Assembly { system: start.clone(), image: start, tree: None, assembler: self };
        low.iter().try_for_each(|task| assembly.add(task, &Work::Other, false))?;
        let (works, tree) = assembly.works(plan, high)?;
        let mut load = |layers: Layers| {
            anyhow::ensure!(is_wanted(), "the large layers are not needed after all");
            assembly.push(&layers);
            if layers.is_empty() { Ok(()) } else { self.load_for_work(&assembly.image).map(drop) }
        };
        works.iter().filter(|work| work.sinks(&tree)).try_for_each(|work| match work {
            Work::Wheels(wheels) => wheels.each_large_layer(&tree, &mut load),
            _ => Ok(()),
        })
    }
}

impl<'a> Work<'a> {
    fn of(task: &'a Task<'a>, budget: usize) -> Result<Self> {
        Ok(match task.stage.installs {
            Installs::Wheels(place) => match Wheels::new(task, &task.entry.venvs[place]) {
                Some(wheels) => Self::Wheels(wheels.grouped(budget)?),
                None => Self::Other,
            },
            Installs::Prefix(place) => Self::Prefix(Prefix::new(task, &task.entry.prefixes[place], budget)?),
            _ => Self::Other,
        })
    }

    /// Whether its large layers can go below the stages before it. Wheels in a conda prefix must come after its packages.
    fn sinks(&self, below: &Tree) -> bool {
        !matches!(self, Self::Wheels(wheels) if wheels.may_remove(below) || wheels.is_on_own_conda())
    }

    fn large_layers(&self, below: &Tree) -> Result<Layers> {
        match self {
            Self::Wheels(wheels) => wheels.large_layers(below),
            Self::Prefix(prefix) => prefix.layers(true, below),
            Self::Other => Ok(Vec::new()),
        }
    }
}

impl Assembly<'_> {
    /// What each of these stages lays out, within the engine's limit on layers, and the folders that it finds.
    fn works<'t>(&mut self, plan: &Plan, tasks: &'t [Task<'t>]) -> Result<(Vec<Work<'t>>, Tree)> {
        let has_own = |task: &&Task| matches!(task.stage.installs, Installs::Wheels(_) | Installs::Prefix(_));
        let (count, others) = (
            tasks.iter().filter(has_own).count(),
            self.image.hashes().len() + 2 * plan.stages.len() + plan.target.tools().len(),
        );
        let budget = (MOST_LAYERS.saturating_sub(others) / count.max(1)).min(MOST_OF_ONE);
        let tree = if count > 0 { self.tree()?.clone() } else { Tree::default() };
        Ok((tasks.iter().map(|task| Work::of(task, budget)).collect::<Result<_>>()?, tree))
    }

    fn tree(&mut self) -> Result<&Tree> {
        let tree = self.tree.take().map_or_else(|| self.assembler.tree(&self.image), Ok)?;
        Ok(self.tree.insert(tree))
    }

    fn push(&mut self, layers: &Layers) {
        self.tree.iter_mut().for_each(|tree| layers.iter().for_each(|layer| tree.apply(&layer.shape)));
        self.image.layers.extend(layers.iter().cloned());
    }

    fn push_onto_tree(&mut self, make: impl FnOnce(&Tree) -> Result<Layers>) -> Result<()> {
        let layers = make(self.tree()?)?;
        self.push(&layers);
        Ok(())
    }

    fn push_to_system(&mut self, layers: Layers) {
        self.push(&layers);
        self.system.layers.extend(layers);
    }

    /// Does what the Dockerfile's stage does, in its order. With `has_large`, the stage's large layers are in place.
    fn add(&mut self, task: &Task, work: &Work, has_large: bool) -> Result<()> {
        let action = &task.stage.action;
        if action.bootstrap.is_some() {
            self.image.config.set_variable("PATH", apt::bootstrap::PATH);
            self.image.config.cmd = vec!["bash".to_owned()];
            self.system = self.image.clone();
            self.push_to_system(task.bootstrap(&self.image)?);
        }
        if action.as_root {
            self.image.config.user = "root".to_owned();
        }
        self.install(task, work, has_large)?;
        for (name, value) in &action.variables {
            let known = self.image.config.variables();
            self.image.config.set_variable(name, &shell::expand(value, &mut |name| known.get(name).cloned()));
        }
        if let Some(workdir) = &action.workdir {
            let folder = self.absolute(workdir);
            if !self.tree()?.is_folder(&folder) {
                let store = &self.assembler.store;
                self.push_onto_tree(|tree| {
                    store.write("the working folder", tree, None, |layer| Ok(layer.folder(&folder)?))
                })?;
            }
            self.image.config.workdir = format!("/{}", crate::container::oci::clean_path(&folder));
        }
        match &action.step {
            Some(Step::Run(run)) => self.push(&task.step(&self.system, run)?),
            Some(Step::Copy { src, dest, .. }) => {
                let dest = self.absolute(dest);
                self.push_onto_tree(|tree| task.copy(&task.stage.description, src, &dest, tree))?;
            }
            None => {}
        }
        action.finish.iter().try_for_each(|finish| self.finish(task, finish))
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.image.config.workdir) }
    }

    fn install(&mut self, task: &Task, work: &Work, has_large: bool) -> Result<()> {
        match (work, task.stage.installs) {
            (Work::Wheels(wheels), _) => {
                let has_all = wheels.is_on_own_conda() || wheels.may_remove(self.tree()?) && !has_large;
                let (interpreter, tree) =
                    (if has_all { &self.image } else { &self.system }.clone(), self.tree()?.clone());
                let (start, others) = std::thread::scope(|scope| {
                    let start = scope.spawn(|| wheels.start(&interpreter, &tree, !has_large));
                    let others = wheels.other_layers(&interpreter, &tree);
                    (start.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), others)
                });
                let large = if has_large { Vec::new() } else { wheels.large_layers(&tree)? };
                self.push(&[start?, large, others?].concat());
            }
            (Work::Prefix(prefix), _) => {
                self.push_onto_tree(|tree| prefix.layers(false, tree))?;
                self.push_onto_tree(|tree| prefix.history(tree))?;
                self.push(&prefix.finish(&self.image)?);
            }
            (_, Installs::Packages(place)) => {
                self.push_to_system(task.packages(&self.system, &task.entry.system.apt().layers[place])?)
            }
            (_, Installs::Tools) => self.push_onto_tree(|tree| task.tools(tree))?,
            (_, Installs::Builds | Installs::Wheels(_)) => self.push(&task.script(&self.image)?),
            _ if task.stage.action.script.is_some() => self.push(&task.script(&self.system)?),
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, task: &Task, finish: &Finish) -> Result<()> {
        self.push_onto_tree(|tree| task.copy("the lock", "etc/", "/etc/pinforge/", tree))?;
        let config = &mut self.image.config;
        config.labels.extend(finish.labels.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.user = finish.user.clone().unwrap_or(config.user.clone());
        if let Some(entrypoint) = &finish.entrypoint {
            // A base's command was meant for its own entry point.
            (config.entrypoint, config.cmd) = (entrypoint.clone(), Vec::new());
        }
        config.cmd = finish.cmd.clone().unwrap_or(config.cmd.clone());
        Ok(())
    }
}
