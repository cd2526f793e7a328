//! One node of the build graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::Plan;
use crate::diagnostic::Position;
use crate::ecosystems::{Install, Script};
use crate::model::{Content, Files, ImagePath, Line, Reference, Sha256, VariableName};
use crate::spec;

pub struct Stage {
    /// No other stage of its plan has it.
    pub name: String,
    /// What progress lines and failures call it.
    pub description: String,
    pub at: Option<Position>,
    pub parent: Parent,
    pub action: Action,
    pub installs: Installs,
    /// The files of the build context that it reads.
    pub inputs: Files,
    /// A hash of its parent's key, its action and its inputs. Stages with one key give the same files.
    pub key: Sha256,
    /// The same without the inputs that a mounted checkout stands in for.
    pub mounted_key: Sha256,
}

/// Which of the lock's parts a stage's script installs, by its place among those of its kind.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Installs {
    #[default]
    Nothing,
    Packages(usize),
    Prefix(usize),
    Wheels(usize),
    Tools,
    Builds,
}

pub enum Parent {
    Scratch,
    Image(Reference),
    /// The last stage of another environment.
    Environment(Arc<Plan>),
    /// The stage before it in its plan.
    Previous,
}

/// What a stage does, in the order of these fields.
#[derive(Default, Serialize)]
pub struct Action {
    /// Unpacks a bootstrapped base, and runs this script in it.
    pub bootstrap: Option<Script>,
    pub as_root: bool,
    pub script: Option<Script>,
    /// In the syntax of `env`.
    pub variables: Vec<(String, String)>,
    pub workdir: Option<ImagePath>,
    pub step: Option<Step>,
    pub finish: Option<Finish>,
}

#[derive(Serialize)]
pub enum Step {
    Run(Run),
    Copy {
        /// `None` for the build context.
        #[serde(serialize_with = "by_key")]
        from: Option<Arc<Plan>>,
        src: String,
        dest: ImagePath,
    },
}

fn by_key<S: serde::Serializer>(plan: &Option<Arc<Plan>>, serializer: S) -> Result<S::Ok, S::Error> {
    plan.as_ref().map(|plan| plan.key()).serialize(serializer)
}

#[derive(Default, Serialize)]
pub struct Run {
    pub script: String,
    /// The input that holds the script too, if it has several lines.
    pub file: Option<String>,
    pub env: Vec<(VariableName, Line)>,
    pub network: bool,
    pub caches: Vec<ImagePath>,
    #[serde(serialize_with = "by_id")]
    pub secrets: Vec<spec::Secret>,
}

fn by_id<S: serde::Serializer>(secrets: &[spec::Secret], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(secrets.iter().map(|secret| &secret.id))
}

/// The image's own settings. With a lock, the inputs below `etc/` go into /etc/pinforge.
#[derive(Serialize)]
pub struct Finish {
    pub labels: Vec<(Line, Line)>,
    pub user: Option<String>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
}

/// A stage before it has a place in the graph.
#[derive(Default)]
pub(super) struct Draft {
    pub description: String,
    pub at: Option<Position>,
    pub action: Action,
    pub installs: Installs,
    pub inputs: Files,
    /// Those of `inputs` that a mounted checkout stands in for.
    pub live: BTreeSet<String>,
}

impl From<Install> for Draft {
    fn from(install: Install) -> Self {
        let action = Action { script: Some(install.script.clone()), ..Action::default() };
        let Install { description, at, files: inputs, live, .. } = install;
        Self { description, at, action, installs: Installs::Nothing, inputs, live }
    }
}

impl Draft {
    /// Makes it run a script, which is read from the file `steps/NAME.sh` if it has several lines.
    pub fn run(&mut self, name: &str, mut run: Run) {
        if run.script.contains('\n') {
            let path = run.file.insert(format!("steps/{name}.sh"));
            self.inputs.insert(path.clone(), Content::text(format!("{}\n", run.script)));
        }
        self.action.step = Some(Step::Run(run));
    }

    /// `below` are its parent's two keys.
    pub fn on(self, name: String, parent: Parent, below: &(Sha256, Sha256)) -> Stage {
        let deciding: Vec<_> =
            self.inputs.iter().filter(|(_, content)| !matches!(content, Content::Addresses(_))).collect();
        let key = Sha256::of_value(&(&below.0, &self.action, &deciding));
        let mounted_key = match below.0 == below.1 && self.live.is_empty() {
            true => key.clone(),
            false => Sha256::of_value(&(
                &below.1,
                &self.action,
                deciding.iter().filter(|(path, _)| !self.live.contains(*path)).collect::<Vec<_>>(),
            )),
        };
        Stage {
            name,
            description: self.description,
            at: self.at,
            parent,
            action: self.action,
            installs: self.installs,
            inputs: self.inputs,
            key,
            mounted_key,
        }
    }
}

impl Stage {
    pub fn run(&self) -> Option<&Run> {
        if let Some(Step::Run(run)) = &self.action.step { Some(run) } else { None }
    }

    /// The environment that it copies from.
    pub fn copied(&self) -> Option<&Arc<Plan>> {
        if let Some(Step::Copy { from, .. }) = &self.action.step { from.as_ref() } else { None }
    }

    /// Whether it runs a step that the project has written.
    pub fn runs_a_step(&self) -> bool {
        self.run().is_some() && self.action.finish.is_none()
    }

    pub fn does_nothing(&self) -> bool {
        let Action { bootstrap, as_root, script, variables, workdir, step, finish } = &self.action;
        bootstrap.is_none()
            && !as_root
            && script.is_none()
            && variables.is_empty()
            && workdir.is_none()
            && step.is_none()
            && finish.is_none()
    }
}
