//! Which operations a target needs, and in which order.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::steps::{self, Copy, Finish, Run};
use super::{Action, Configuration, LockedImage, Operation, Plan, ProjectFiles, Start};
use crate::diagnostic::{Diagnostic, Position};
use crate::ecosystems::python::source::{Builds, Surroundings};
use crate::lock::{self, Lock};
use crate::model::{Content, Files, RuleVariable, Sha256, StepFetches, wording};
use crate::project::{Project, Target};
use crate::spec::{self, BaseSpec};

/// `made` has the plans of all that `target` needs.
pub(super) fn plan(
    project: &Project,
    files: &ProjectFiles,
    target: Target,
    locked: LockedImage,
    made: &[Arc<Plan>],
) -> Result<Plan> {
    let plan_of = |wanted: &Target| {
        let plan = made.iter().find(|plan| plan.target == *wanted).cloned();
        plan.ok_or_else(|| Diagnostic::exceeded("environments build on each other without end"))
    };
    let (entry, environment) = (locked.entry.clone(), target.environment.clone());
    let start = match (&environment.base.value, &entry.base.image) {
        (BaseSpec::Environment(name), _) => Start::Environment(plan_of(&steps::referenced(&target, name)?)?),
        (BaseSpec::Image(_), Some(image)) => Start::Image(image.clone()),
        (BaseSpec::Bootstrap(_), _) if !entry.system.layers().is_empty() => Start::Scratch,
        _ => return Err(lock::damaged(&target, &["its base is missing".to_owned()]).into()),
    };
    let base_user = Some(&*entry.base.user).filter(|user| !user.is_empty());
    let user_below = target.parent().map_or(base_user.map(str::to_owned), |parent| steps::user_of(&parent, base_user));
    let is_bootstrap = matches!(start, Start::Scratch);
    let mut plan = Plan { target, locked, start, operations: Vec::new(), copied: Vec::new() };

    if is_bootstrap {
        plan.push_script(Action::Bootstrap);
    }
    if user_below.is_some() {
        plan.push("the base".to_owned(), None, Sha256::of("root"), Action::BecomeRoot);
    }
    (usize::from(is_bootstrap)..entry.system.layers().len())
        .for_each(|index| plan.push_script(Action::InstallPackages(index)));
    (0..entry.prefixes.len()).for_each(|index| plan.push_script(Action::InstallPrefix(index)));
    (0..entry.venvs.len()).for_each(|index| plan.push_script(Action::InstallWheels(index)));
    let installs = plan.operations.iter().any(|operation| operation.action.runs_in_image());
    if let Some(gathering) = plan.locked.layout.gathering().filter(|_| installs || plan.parent().is_none()) {
        let run = Run { script: gathering.script(), ..Run::default() };
        plan.push(format!("the links in {}", gathering.home), None, key("gather", &run), Action::GatherCuda(run));
    }
    plan.push_script(Action::InstallTools);

    // Locked packages need no sources, so a change of mirror leaves their layers alone. Where no step needs the sources
    // either, they come last.
    let (has_steps, builds) = (!environment.steps.is_empty(), plan.source_builds(project, files)?);
    let has_early_sources = has_steps || builds.is_empty();
    if has_early_sources {
        plan.push_script(Action::WriteSources);
    }
    let configuration =
        Configuration { variables: plan.locked.variables.added.clone(), workdir: environment.workdir.clone() };
    plan.push("the variables".to_owned(), None, key("configure", &configuration), Action::Configure(configuration));
    builds.into_iter().for_each(|builds| plan.push_script(Action::BuildFromSource(builds)));
    if !has_early_sources {
        plan.push_script(Action::WriteSources);
    }
    if let Some(run) = plan.link_to_ccache() {
        plan.push_step("nvcc's link to ccache".to_owned(), None, 0, run);
    }
    for (number, step) in (1..).zip(&environment.steps) {
        match step {
            spec::Step::Run(step) => {
                let run = plan.with_compiler_cache(Run::of(step, Some(&entry.fetches))?)?;
                plan.push_step(
                    format!("the step `{}`", wording::headline(&step.script)),
                    Some(&step.script.at),
                    number,
                    run,
                );
            }
            spec::Step::Workdir(folder) => {
                let action = Action::Workdir(number, folder.clone());
                plan.push(format!("the working folder {folder}"), None, key("workdir", &(number, folder)), action)
            }
            spec::Step::Copy(step) => {
                let (description, copy) = (format!("the copy to {}", step.dest), Copy::of(step, &plan.target, files)?);
                plan.copied.extend(copy.environment().map(plan_of).transpose()?);
                plan.push(description, Some(&step.at), key("copy", &copy), Action::Copy(number, copy));
            }
        }
    }
    plan.push_finish(base_user)?;
    Ok(plan)
}

fn key(kind: &str, given: &impl Serialize) -> Sha256 {
    Sha256::of_value(&(kind, given))
}

impl Plan {
    fn push(&mut self, description: String, at: Option<&Position>, key: Sha256, action: Action) {
        self.operations.push(Operation { description, at: at.cloned(), action, downloads: Vec::new(), key });
    }

    fn push_step(&mut self, description: String, at: Option<&Position>, number: usize, run: Run) {
        let downloads = run.fetches.iter().flat_map(StepFetches::downloads).cloned().collect();
        let key = key("run", &(number, &run));
        self.operations.push(Operation {
            description,
            at: at.cloned(),
            action: Action::Run(number, run),
            downloads,
            key,
        });
    }

    /// Leaves out an action that has nothing to do.
    fn push_script(&mut self, action: Action) {
        let Some(script) = self.script(&action) else { return };
        let (key, downloads) = (script.digest(), script.files.values().flat_map(Content::downloads).cloned().collect());
        self.operations.push(Operation { description: script.description, at: script.at, action, downloads, key });
    }

    fn source_builds(&self, project: &Project, files: &ProjectFiles) -> Result<Vec<Builds>> {
        let (locked, mut all) = (&self.locked, Vec::new());
        for (index, (requests, venv)) in self.target.environment.venvs.iter().zip(&locked.entry.venvs).enumerate() {
            let at = &requests.spec.at;
            let surroundings = Surroundings {
                platform: self.target.platform,
                image_variables: locked.variables.all.clone(),
                build_variables: locked.layout.build_variables(),
            };
            let read = |path: &str| files.of_package(&project.root.path(path, at)?, at);
            all.extend(Builds::locked(index + 1, requests, venv, surroundings, &read)?);
        }
        Ok(all)
    }

    fn push_finish(&mut self, base_user: Option<&str>) -> Result<()> {
        let LockedImage { entry, layout, .. } = &self.locked;
        let description = "the image's settings".to_owned();
        let mut files = Files::from([(lock::FILE_NAME.to_owned(), Content::text(Lock::slice(entry).to_text()?))]);

        files.insert("build-env.sh".to_owned(), Content::text(layout.build_env()));
        files.insert("bazelrc".to_owned(), Content::text(layout.bazelrc()));
        let path = self.locked.variables.all.get(RuleVariable::Path);
        let finish = Finish { profile: steps::profile(path), ..Finish::of(&self.target, base_user, files) };
        self.push(description, None, key("finish", &finish), Action::Finish(finish));
        Ok(())
    }
}
