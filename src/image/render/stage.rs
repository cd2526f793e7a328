//! The stages of a Dockerfile, and how a plan's operations are grouped into them.

use std::ops::Range;

use crate::ecosystems::{Install, Script};
use crate::image::plan::steps::{Copy, CopySource, Finish, Run};
use crate::image::plan::{Action, Configuration, Plan};
use crate::model::{Content, Files, ImagePath, Ownership};
use crate::project::Target;

/// The name of every image's last stage.
pub const LAST_STAGE: &str = "image";

/// What a stage does, in the order of these fields.
#[derive(Default)]
pub struct Stage {
    /// No other stage of its image has it.
    pub name: String,
    /// Unpacks a bootstrapped base, and runs this script in it.
    pub bootstrap: Option<Script>,
    pub as_root: bool,
    pub script: Option<Script>,
    pub configuration: Configuration,
    pub step: Option<Step>,
    pub finish: Option<Finish>,
    /// The files of the build context that it reads.
    pub inputs: Files,
}

pub enum Step {
    Run {
        run: Run,
        /// What its files are called.
        name: String,
    },
    Copy {
        /// `None` for the build context.
        from: Option<Target>,
        src: String,
        dest: ImagePath,
        ownership: Ownership,
    },
}

/// A stage of a plan, before its files are made.
#[derive(Clone)]
pub struct Outline {
    pub name: String,
    /// Places in the plan's list.
    pub operations: Range<usize>,
}

/// Each script or step ends a stage, and so do the variables where a script needs them. Some engines take seconds for
/// each stage, so all else joins the next one.
pub fn outlines(plan: &Plan) -> Vec<Outline> {
    let actions = || plan.operations.iter().map(|operation| &operation.action);
    let has_steps = actions().any(|action| matches!(action, Action::Run(..) | Action::Copy(..)));
    let changes_folder = actions().any(|action| matches!(action, Action::Workdir(..)));
    let of_base = actions().take_while(|action| matches!(action, Action::Bootstrap | Action::BecomeRoot)).count();
    let mut all = vec![Outline { name: "base".to_owned(), operations: 0..of_base }];
    for (place, action) in actions().enumerate().skip(of_base) {
        let name = match action {
            Action::InstallPackages(index) => format!("packages-{}", plan.number_of_packages(*index)),
            Action::InstallPrefix(index) => format!("conda-{}", index + 1),
            Action::InstallWheels(index) => format!("python-{}", index + 1),
            Action::GatherCuda(_) => "cuda".to_owned(),
            Action::InstallTools => "tools".to_owned(),
            Action::WriteSources if has_steps => "sources".to_owned(),
            Action::Configure(own) if own.workdir.is_some() && changes_folder => "variables".to_owned(),
            Action::Configure(_) if actions().any(|action| action.builds().is_some()) => "variables".to_owned(),
            Action::BuildFromSource(builds) => format!("source-{}", builds.number),
            Action::Run(number, _) | Action::Copy(number, _) | Action::Workdir(number, _) => format!("step-{number}"),
            Action::Finish(_) => LAST_STAGE.to_owned(),
            _ => continue,
        };
        all.push(Outline { name, operations: all.last().map_or(0, |last| last.operations.end)..place + 1 });
    }
    all
}

impl Stage {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn of(plan: &Plan, outline: &Outline) -> Self {
        let mut stage = Self::named(&outline.name);
        for operation in &plan.operations[outline.operations.clone()] {
            match &operation.action {
                Action::Bootstrap => {
                    stage.add_script(plan.script(&operation.action));
                    stage.bootstrap = stage.script.take();
                }
                Action::BecomeRoot => stage.as_root = true,
                Action::Configure(configuration) => stage.configuration = configuration.clone(),
                Action::Workdir(_, folder) => stage.configuration.workdir = Some(folder.clone()),
                Action::GatherCuda(run) => stage.add_run("gather-cuda", run.clone()),
                Action::Run(number, run) => stage.add_run(&number.to_string(), run.clone()),
                Action::Copy(number, copy) => stage.add_copy(*number, copy.clone()),
                Action::Finish(finish) => stage.add_finish(finish.clone()),
                other => stage.add_script(plan.script(other)),
            }
        }
        stage
    }

    pub fn add_script(&mut self, install: Option<Install>) {
        if let Some(Install { script, files, .. }) = install {
            self.script = Some(script);
            self.inputs.extend(files);
        }
    }

    pub fn add_run(&mut self, name: &str, run: Run) {
        self.inputs.extend(run.inputs(name, false));
        self.step = Some(Step::Run { run, name: name.to_owned() });
    }

    pub fn add_copy(&mut self, number: usize, Copy { source, dest, ownership }: Copy) {
        let folder = format!("files/{number}");
        let (from, src, files) = match source {
            CopySource::Environment { target, path } => (Some(target), path.to_string(), None),
            CopySource::Folder(files) => (None, format!("{folder}/"), Some(files)),
            CopySource::File(files) => {
                let name: String = files.keys().map(|name| name.replace('[', "[[]")).collect();
                (None, format!("{folder}/{name}"), Some(files))
            }
        };
        if let Some(files) = files {
            self.add_below(&folder, files);
            self.inputs.insert(folder, Content::Folder { private: false });
        }
        self.step = Some(Step::Copy { from, src, dest, ownership });
    }

    pub fn add_finish(&mut self, finish: Finish) {
        self.add_below("etc", finish.files.clone());
        self.add_below("profile.d", finish.profile.clone());
        self.finish = Some(finish);
    }

    fn add_below(&mut self, folder: &str, files: Files) {
        self.inputs.extend(files.into_iter().map(|(path, content)| (format!("{folder}/{path}"), content)));
    }

    /// The environment that it copies from.
    pub fn copied(&self) -> Option<&Target> {
        if let Some(Step::Copy { from, .. }) = &self.step { from.as_ref() } else { None }
    }
}
