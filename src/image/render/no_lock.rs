//! The Dockerfile of `render --no-lock`, which leaves the choice of versions to apt, micromamba and pip.

use anyhow::Result;

use super::stage::{LAST_STAGE, Stage};
use super::{Beneath, Image, Rendering, Templates};
use crate::ecosystems::python::source::Builds;
use crate::ecosystems::{Install, conda, python, tools};
use crate::image::plan::steps::{self, Copy, Finish, Run};
use crate::image::plan::{Configuration, ProjectFiles};
use crate::lock::inventory;
use crate::model::Files;
use crate::project::{self, Project, Target};
use crate::spec::{self, BaseSpec};

/// With the stages of the environments that it needs in front.
pub fn whole(project: &Project, files: &ProjectFiles, target: &Target, templates: &Templates) -> Result<Rendering> {
    let images = project::with_needed(std::slice::from_ref(target)).into_iter().map(|one| image(project, files, one));
    Ok(super::document(&images.collect::<Result<Vec<_>>>()?, false, templates)?)
}

fn image(project: &Project, files: &ProjectFiles, target: Target) -> Result<Image> {
    let environment = &target.environment;
    // Without a lock, an image's user is not known.
    let (beneath, as_root) = match &environment.base.value {
        BaseSpec::Environment(name) => {
            let parent = steps::referenced(&target, name)?;
            let has_user = steps::user_of(&parent, None).is_some();
            (Beneath::Environment(parent), has_user)
        }
        BaseSpec::Image(reference) => (Beneath::Image(reference.clone()), true),
        BaseSpec::Bootstrap(release) => (Beneath::Image(release.image()), false),
    };
    let of_script = |(name, install): (String, Install)| {
        let mut stage = Stage::named(name);
        stage.add_script(Some(install));
        stage
    };
    let mut stages = vec![Stage { as_root, ..Stage::named("base") }];
    stages.extend(installs(&target)?.into_iter().map(of_script));

    let requested = |target: &Target| inventory::requested_layout(target, &project.tables);
    if let Some(gathering) = requested(&target).gathering() {
        let mut stage = Stage::named("cuda");
        stage.add_run("gather-cuda", Run { script: gathering.script(), ..Run::default() });
        stages.push(stage);
    }

    let first_own = stages.len();
    for (number, requests) in (1..).zip(&environment.venvs) {
        let at = &requests.spec.at;
        let read = |path: &str| files.of_package(&project.root.path(path, at)?, at);
        if let Some(builds) = Builds::unlocked(number, requests, target.platform, &read)? {
            // A stage sets its variables after its script has run, so the builds need one before them that does.
            stages.extend((stages.len() == first_own).then(|| Stage::named("variables")));
            stages.push(of_script((format!("source-{number}"), builds.script())));
        }
    }
    let starts_with_folder = matches!(environment.steps.first(), Some(spec::Step::Workdir(_)));
    stages.extend((starts_with_folder && stages.len() == first_own).then(|| Stage::named("variables")));
    for (number, step) in (1..).zip(&environment.steps) {
        let mut stage = Stage::named(format!("step-{number}"));
        match step {
            spec::Step::Run(run) => stage.add_run(&number.to_string(), Run::of(run, None)?),
            spec::Step::Copy(copy) => stage.add_copy(number, Copy::of(copy, &target, files)?),
            spec::Step::Workdir(folder) => stage.configuration.workdir = Some(folder.clone()),
        }
        stages.push(stage);
    }
    let mut last = Stage::named(LAST_STAGE);
    last.add_finish(Finish::of(&target, None, Files::new()));
    stages.push(last);

    let below = target.parent().as_ref().map(requested);
    let variables = inventory::added_variables(&target, None, [].into(), &requested(&target), below.as_ref());
    stages[first_own].configuration = Configuration { variables, workdir: environment.workdir.clone() };
    Ok(Image { target, beneath, stages })
}

/// Each ecosystem's scripts, with the names of their stages.
fn installs(target: &Target) -> Result<Vec<(String, Install)>> {
    let environment = &target.environment;
    let release = target.lineage().first().and_then(|bottom| match bottom.environment.base.value {
        BaseSpec::Bootstrap(release) => Some(release),
        _ => None,
    });
    let mut all = environment.system.unlocked_scripts(environment, release, target.platform)?;
    for (number, requests) in (1..).zip(&environment.prefixes) {
        let has_python = environment.venvs.iter().any(|venv| venv.prefix.as_ref() == Some(&requests.prefix));
        all.push((format!("conda-{number}"), conda::install_unlocked(number, requests, has_python)));
    }
    for (number, requests) in (1..).zip(&environment.venvs) {
        all.extend(python::install_unlocked(number, requests).map(|script| (format!("python-{number}"), script)));
    }
    if !environment.tools.is_empty() {
        let has_certificates = environment.system.names(target.platform).any(|name| name == "ca-certificates");
        all.push(("tools".to_owned(), tools::install(&target.tools(), has_certificates)));
    }
    Ok(all)
}
