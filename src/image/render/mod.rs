//! A plan as a Dockerfile, setup scripts and lists. The same plan gives the same bytes.

mod context;
pub mod folder;
mod templates;
mod values;

use std::sync::Arc;

use serde_json::json;

use crate::diagnostic::Diagnostic;
use crate::image::plan::{Action, LAST_STAGE, Parent, Plan, Stage};
use crate::model::{Content, Files, Reference, distinct};
pub use context::{write_context, write_file, write_files};
pub use templates::Templates;
use values::Place;

#[derive(Clone)]
pub struct Rendering {
    pub dockerfile: String,
    pub files: Files,
}

/// The build argument that names an environment's base image.
const BASE_ARGUMENT: &str = "BASE";

/// With the stages of the environments that it needs in front, so that `docker build` needs nothing else.
pub fn whole(plan: &Arc<Plan>, templates: &Templates) -> Result<Rendering, Diagnostic> {
    let plans = plan.with_needs();
    let slug = |other: &Plan| (other.target != plan.target).then(|| other.target.environment.slug.clone());
    let prefix = |other: &Plan| slug(other).map_or(String::new(), |slug| format!("{slug}-"));
    let last = |other: &Plan| format!("{}{LAST_STAGE}", prefix(other));
    let arguments = distinct(
        plans.iter().map(|one| (prefix(one), format!("{}{BASE_ARGUMENT}", prefix(one).replace(['-', '.'], "_")))),
    );
    let (mut bases, mut stages, mut files) = (Vec::new(), Vec::new(), Files::new());
    for (one, argument) in plans.into_iter().zip(arguments) {
        let (folder, mut previous) =
            (slug(one).map_or(String::new(), |slug| format!("environments/{slug}/")), String::new());
        for stage in &one.stages {
            let from = match &stage.parent {
                Parent::Scratch => "scratch".to_owned(),
                Parent::Previous => previous,
                Parent::Environment(parent) => last(parent),
                Parent::Image(image) => {
                    bases.push(json!({"argument": argument.to_uppercase(), "image": image}));
                    format!("${{{}}}", argument.to_uppercase())
                }
            };
            previous = format!("{}{}", prefix(one), stage.name);
            let copied = stage.copied().map(|other| last(other));
            stages.push(values::of(
                &stage.action,
                &Place { name: &previous, from: &from, copied: copied.as_deref(), folder: &folder },
            ));
            files.extend(
                files_of(one, stage, templates)?
                    .into_iter()
                    .map(|(path, content)| (format!("{folder}{path}"), content)),
            );
        }
    }
    Ok(Rendering { dockerfile: dockerfile(plan, &plan.target.environment.id, bases, stages, templates)?, files })
}

/// The images that stand in for what a stage builds on.
pub struct Images<'a> {
    /// `None` for a bootstrap.
    pub parent: Option<&'a Reference>,
    pub copied: Option<&'a Reference>,
    /// The plan's base, and its stages before this one, which a stage of a project's own template may name.
    pub base: Option<&'a Reference>,
    pub earlier: &'a [Reference],
}

/// One stage alone, on top of finished images. With the built-in templates it does not name its environment, so that
/// environments that begin alike share their layers.
pub fn stage(plan: &Plan, stage: &Stage, images: &Images, templates: &Templates) -> Result<Rendering, Diagnostic> {
    let from = images.parent.map_or("scratch", |parent| parent);
    let own = values::of(
        &stage.action,
        &Place { name: &stage.name, from, copied: images.copied.map(|image| &**image), folder: "" },
    );
    let mut files = files_of(plan, stage, templates)?;
    if !templates.replaces_dockerfile() {
        return Ok(Rendering { dockerfile: dockerfile(plan, "", Vec::new(), vec![own], templates)?, files });
    }
    let bare = |name: &str, from: &str| values::of(&Action::default(), &Place { name, from, copied: None, folder: "" });
    let earlier = plan.stages.iter().zip(images.earlier).map(|(earlier, image)| bare(&earlier.name, image));
    // What a template writes after its loop belongs to the last stage, so there always is one.
    let last = (stage.name != LAST_STAGE).then(|| bare(LAST_STAGE, &stage.name));
    let bases = images.base.map(|image| json!({"argument": BASE_ARGUMENT, "image": image})).into_iter().collect();
    let dockerfile =
        dockerfile(plan, &plan.target.environment.id, bases, earlier.chain([own]).chain(last).collect(), templates)?;
    for other in &plan.stages {
        files.extend(files_of(plan, other, templates)?.into_iter().filter(|(path, _)| dockerfile.contains(unit(path))));
    }
    Ok(Rendering { dockerfile, files })
}

/// What a template names to take a file: the file itself, or the folder of one layer, venv or step.
fn unit(path: &str) -> &str {
    let depth = usize::from(
        ["packages/", "python/", "files/", "bootstrap/", "steps/", "conda/", "source/"]
            .iter()
            .any(|folder| path.starts_with(folder)),
    );
    let end = path.match_indices('/').nth(depth).map_or(path.len(), |(end, _)| end + usize::from(depth == 0));
    &path[..end]
}

fn dockerfile(
    plan: &Plan,
    environment: &str,
    bases: Vec<serde_json::Value>,
    stages: Vec<serde_json::Value>,
    templates: &Templates,
) -> Result<String, Diagnostic> {
    let values = json!({"environment": environment, "platform": plan.target.platform, "locked": plan.locked.is_some(), "bases": bases, "stages": stages});
    templates.render("Dockerfile", &values)
}

/// A stage's inputs, and its script.
pub fn files_of(plan: &Plan, stage: &Stage, templates: &Templates) -> Result<Files, Diagnostic> {
    let mut files = stage.inputs.clone();
    for script in stage.action.bootstrap.iter().chain(&stage.action.script) {
        let mut values = script.values.clone();
        (values["locked"], values["epoch"]) = (json!(plan.locked.is_some()), json!(crate::formats::archive::EPOCH));
        files.insert(
            script.name.to_owned(),
            Content::Text { text: templates.render(script.name, &values)?, executable: true },
        );
    }
    Ok(files)
}
