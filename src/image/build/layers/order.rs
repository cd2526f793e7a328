//! Goes through a plan's operations, and puts their layers in order.
//!
//! Most layers do not depend on those below them. So the large wheels and conda packages go directly onto the base and
//! the large layers of Debian packages, where a change to anything smaller leaves them alone.

use anyhow::Result;

use super::copies::Copied;
use super::draft::ImageDraft;
use super::files::Placement;
use super::load::MOST_LAYERS;
use super::prefix::Prefix;
use super::stored::Layers;
use super::task::Command;
use super::wheels::Wheels;
use super::{LayerMaker, LayerTask};
use crate::ecosystems::system;
use crate::formats::archive::Tree;
use crate::formats::shell;
use crate::host::console;
use crate::image::plan::steps::Finish;
use crate::image::plan::{Action, Configuration, Plan};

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
    image: ImageDraft,
    /// The base and the Debian packages alone, which is all that their scripts need.
    system: ImageDraft,
    /// `system` before the first layer of Debian packages, and after each.
    earlier_systems: Vec<ImageDraft>,
    /// The folders and links of `image`, once something has needed them.
    tree: Option<Tree>,
    copied: &'a Copied,
    maker: &'a LayerMaker<'a>,
}

impl<'a> LayerMaker<'a> {
    /// The first `count` operations of a plan, and how many of them lie below the large wheels and conda packages.
    fn tasks(&'a self, plan: &'a Plan, count: usize) -> (Vec<LayerTask<'a>>, usize) {
        let tasks: Vec<_> =
            plan.operations[..count].iter().map(|operation| LayerTask::new(self, plan, operation)).collect();
        let is_low = |task: &LayerTask| match task.operation.action {
            Action::Bootstrap | Action::BecomeRoot => true,
            Action::InstallPackages(place) => {
                task.entry.system.layers()[place].files().map(system::File::size).sum::<u64>() >= LARGE_PACKAGES
            }
            _ => false,
        };
        let low = tasks.iter().rposition(is_low).map_or(0, |last| last + 1);
        (tasks, low)
    }

    /// Puts the first `count` operations of a plan onto `start`.
    pub(super) fn apply(
        &'a self,
        plan: &'a Plan,
        count: usize,
        start: ImageDraft,
        copied: &'a Copied,
    ) -> Result<ImageDraft> {
        let (tasks, low) = self.tasks(plan, count);
        let (low, high) = tasks.split_at(low);
        let mut assembly = Assembly { copied, ..Assembly::on(start, self) };
        low.iter().try_for_each(|task| assembly.add(task, &Work::Other, false))?;
        let (works, tree) = assembly.works(plan, high)?;
        let large = works.iter().filter(|work| work.sinks(&tree)).map(|work| work.large_layers(&tree));
        let large = large.collect::<Result<Vec<_>>>()?.concat();
        assembly.push(&large);
        let early = assembly.image.clone();
        std::thread::scope(|scope| {
            // The engine takes these in while the scripts run. Errors are only logged: the last load reports them.
            if self.has_engine && !large.is_empty() {
                scope.spawn(|| self.load_for_work(&early).inspect_err(|error| console::detail(format!("{error:#}"))));
            }
            high.iter().zip(&works).try_for_each(|(task, work)| assembly.add(task, work, work.sinks(&tree)))
        })?;
        Ok(assembly.image)
    }

    /// Hands each large package to the engine as soon as it is made, where it lies on the base with nothing in between.
    pub(super) fn load_large(&'a self, plan: &'a Plan, start: ImageDraft, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let (tasks, low) = self.tasks(plan, plan.operations.len());
        let (low, high) = tasks.split_at(low);
        if low.iter().any(|task| task.operation.action.runs_in_image()) {
            return Ok(());
        }
        let mut assembly = Assembly::on(start, self);
        low.iter().try_for_each(|task| assembly.add(task, &Work::Other, false))?;
        let (works, tree) = assembly.works(plan, high)?;
        let mut load = |layers: Layers| {
            anyhow::ensure!(is_wanted(), "the large layers are not needed after all");
            assembly.push(&layers);
            if layers.is_empty() { Ok(()) } else { self.load_for_work(&assembly.image).map(drop) }
        };
        works.iter().filter(|work| work.sinks(&tree)).try_for_each(|work| match work {
            Work::Wheels(wheels) => wheels.each_large_layer(&tree, &mut load),
            other => load(other.large_layers(&tree)?),
        })
    }
}

impl<'a> Work<'a> {
    fn of(task: &'a LayerTask<'a>, budget: usize) -> Result<Self> {
        Ok(match (&task.operation.action, Wheels::new(task)) {
            (_, Some(wheels)) => Self::Wheels(wheels.grouped(budget)?),
            (Action::InstallPrefix(index), _) => Self::Prefix(Prefix::new(task, *index, budget)?),
            _ => Self::Other,
        })
    }

    /// Whether its large layers can go below the operations before it. Wheels in a conda prefix must come after its packages.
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

impl<'a> Assembly<'a> {
    fn on(start: ImageDraft, maker: &'a LayerMaker<'a>) -> Self {
        Self {
            system: start.clone(),
            earlier_systems: vec![start.clone()],
            image: start,
            tree: None,
            copied: &[],
            maker,
        }
    }

    /// What each of these tasks lays out, within the engine's limit on layers, and the folders that it finds.
    fn works<'t>(&mut self, plan: &Plan, tasks: &'t [LayerTask<'t>]) -> Result<(Vec<Work<'t>>, Tree)> {
        let has_own =
            |task: &&LayerTask| matches!(task.operation.action, Action::InstallWheels(_) | Action::InstallPrefix(_));
        let (count, others) = (
            tasks.iter().filter(has_own).count(),
            self.image.hashes().len() + 2 * plan.operations.len() + plan.target.tools().len(),
        );
        // A third of the room stays for the images that are built on this one.
        let budget = (MOST_LAYERS.saturating_sub(others) * 2 / 3 / count.max(1)).min(MOST_OF_ONE);
        let tree = if count > 0 { self.tree()?.clone() } else { Tree::default() };
        Ok((tasks.iter().map(|task| Work::of(task, budget)).collect::<Result<_>>()?, tree))
    }

    fn tree(&mut self) -> Result<&Tree> {
        let tree = self.tree.take().map_or_else(|| self.maker.tree(&self.image), Ok)?;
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
        self.earlier_systems.push(self.system.clone());
    }

    /// With `has_large`, the operation's large layers are in place.
    fn add(&mut self, task: &LayerTask, work: &Work, has_large: bool) -> Result<()> {
        match (&task.operation.action, work) {
            (_, Work::Wheels(wheels)) => self.add_wheels(wheels, has_large)?,
            (_, Work::Prefix(prefix)) => {
                self.push_onto_tree(|tree| prefix.layers(false, tree))?;
                self.push_onto_tree(|tree| prefix.history(tree))?;
                self.push(&prefix.finish(&self.image)?);
            }
            (Action::Bootstrap, _) => {
                self.image.config.set_variable("PATH", system::DEFAULT_PATH);
                self.image.config.cmd = vec!["bash".to_owned()];
                self.system = self.image.clone();
                self.push_to_system(task.bootstrap(&self.image)?);
            }
            (Action::BecomeRoot, _) => self.image.config.user = "root".to_owned(),
            (Action::InstallPackages(index), _) => self.push_to_system(task.packages(&self.system, *index)?),
            (Action::InstallTools, _) => self.push_onto_tree(|tree| task.tools(tree))?,
            (Action::WriteSources, _) => self.push(&task.script(&self.system)?),
            (Action::InstallPrefix(_) | Action::InstallWheels(_) | Action::BuildFromSource(_), _) => {
                self.push(&task.script(&self.image)?);
                task.share_builds();
            }
            (Action::Configure(configuration), _) => self.configure(configuration)?,
            (Action::Workdir(_, folder), _) => {
                self.configure(&Configuration { workdir: Some(folder.clone()), ..Configuration::default() })?
            }
            (Action::GatherCuda(_), _) if !self.maker.has_engine => {
                let image = self.image.clone();
                self.push_onto_tree(|tree| task.cuda_links(&image, tree))?
            }
            (Action::GatherCuda(run), _) => {
                let command = Command { words: ["sh", "-ec", &run.script].map(str::to_owned).into(), files: [].into() };
                self.push(&task.layers_of(&self.image, &command)?)
            }
            (Action::Copy(_, copy), _) => {
                let (image, copied) = (self.image.clone(), self.copied);
                self.push_onto_tree(|tree| task.copy_step(copy, &image, tree, copied))?;
            }
            (Action::Run(number, run), _) => self.push(&task.step(&self.image, *number, run)?),
            (Action::Finish(finish), _) => self.finish(task, finish)?,
        }
        Ok(())
    }

    fn configure(&mut self, Configuration { variables, workdir }: &Configuration) -> Result<()> {
        for (name, value) in variables {
            let known = self.image.config.variables();
            self.image.config.set_variable(name, &shell::expand(value, &mut |name| known.get(name).cloned()));
        }
        let Some(folder) = workdir.as_ref().map(|workdir| self.image.absolute(workdir)) else { return Ok(()) };
        if !self.tree()?.is_folder(&folder) {
            let store = &self.maker.store;
            self.push_onto_tree(|tree| {
                store.write("the working folder", tree, None, |layer| Ok(layer.folder(&folder)?))
            })?;
        }
        self.image.config.workdir = format!("/{}", crate::formats::archive::clean_path(&folder));
        Ok(())
    }

    fn add_wheels(&mut self, wheels: &Wheels, has_large: bool) -> Result<()> {
        let needs_all = wheels.is_on_own_conda() || wheels.may_remove(self.tree()?) && !has_large;
        let least = self.earlier_systems.get(wheels.system_layers()).filter(|_| !needs_all);
        let (interpreter, tree) = (least.unwrap_or(&self.image).clone(), self.tree()?.clone());
        let (start, others) = std::thread::scope(|scope| {
            let start = scope.spawn(|| wheels.start(&interpreter, &tree, !has_large));
            let others = wheels.other_layers(&interpreter, &tree);
            (start.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), others)
        });
        let large = if has_large { Vec::new() } else { wheels.large_layers(&tree)? };
        self.push(&[start?, large, others?].concat());
        Ok(())
    }

    fn finish(&mut self, task: &LayerTask, finish: &Finish) -> Result<()> {
        let placement = Placement {
            description: "the lock",
            files: &finish.files,
            is_folder: true,
            dest: "/etc/pinforge/",
            owner: (0, 0),
            mode: None,
        };
        self.push_onto_tree(|tree| task.copy(&placement, tree))?;
        if !finish.profile.is_empty() {
            let profile = Placement {
                description: "the login shell's PATH",
                files: &finish.profile,
                dest: "/etc/profile.d/",
                ..placement
            };
            self.push_onto_tree(|tree| task.copy(&profile, tree))?;
        }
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
