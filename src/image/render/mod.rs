//! A plan as a Dockerfile, setup scripts and lists. The same plan gives the same bytes.

mod context;
pub mod folder;
pub mod no_lock;
mod stage;
mod templates;
mod values;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;
use crate::ecosystems::Script;
use crate::image::plan::{Plan, Start};
use crate::model::{Content, Files, Reference, distinct};
use crate::project::Target;
pub use context::{ChangedMeanwhile, open_planned, write_context, write_file, write_files};
pub use stage::{LAST_STAGE, Outline, outlines};
use stage::{Stage, Step};
pub use templates::Templates;
use values::Place;

#[derive(Clone)]
pub struct Rendering {
    pub dockerfile: String,
    pub files: Files,
}

/// The build argument that names an environment's base image.
const BASE_ARGUMENT: &str = "BASE";

/// One environment's part of a Dockerfile.
struct Image {
    target: Target,
    beneath: Beneath,
    /// Each is the parent of the next.
    stages: Vec<Stage>,
}

enum Beneath {
    Scratch,
    Image(Reference),
    Environment(Target),
}

/// With the stages of the environments that it needs in front, so that `docker build` needs nothing else.
pub fn whole(plan: &Arc<Plan>, templates: &Templates) -> Result<Rendering, Diagnostic> {
    let image = |plan: &Arc<Plan>| Image {
        target: plan.target.clone(),
        beneath: match &plan.start {
            Start::Scratch => Beneath::Scratch,
            Start::Image(image) => Beneath::Image(image.pinned()),
            Start::Environment(parent) => Beneath::Environment(parent.target.clone()),
        },
        stages: outlines(plan).iter().map(|outline| Stage::of(plan, outline)).collect(),
    };
    document(&plan.with_needs().into_iter().map(image).collect::<Vec<_>>(), true, templates)
}

/// The Dockerfile of the last of `images`, which needs the others.
fn document(images: &[Image], is_locked: bool, templates: &Templates) -> Result<Rendering, Diagnostic> {
    let target = &images.last().ok_or_else(|| Diagnostic::usage("there is nothing to render"))?.target;
    let slug = |other: &Target| (other != target).then(|| other.environment.slug.clone());
    let prefix = |other: &Target| slug(other).map_or(String::new(), |slug| format!("{slug}-"));
    let last = |other: &Target| format!("{}{LAST_STAGE}", prefix(other));
    let argument = |image: &Image| format!("{}{BASE_ARGUMENT}", prefix(&image.target).replace(['-', '.'], "_"));
    let arguments = distinct(images.iter().map(|image| (prefix(&image.target), argument(image))));
    let (mut bases, mut stages, mut files) = (Vec::new(), Vec::new(), Files::new());
    for (image, argument) in images.iter().zip(arguments) {
        let folder = slug(&image.target).map_or(String::new(), |slug| format!("environments/{slug}/"));
        let mut from = match &image.beneath {
            Beneath::Scratch => "scratch".to_owned(),
            Beneath::Environment(parent) => last(parent),
            Beneath::Image(reference) => {
                bases.push(json!({"argument": argument.to_uppercase(), "image": reference}));
                format!("${{{}}}", argument.to_uppercase())
            }
        };
        for stage in &image.stages {
            let (name, copied) = (format!("{}{}", prefix(&image.target), stage.name), stage.copied().map(last));
            stages.push(values::of(
                stage,
                &Place { name: &name, from: &from, copied: copied.as_deref(), folder: &folder },
            ));
            let own = files_of(stage, is_locked, templates)?;
            files.extend(own.into_iter().map(|(path, content)| (format!("{folder}{path}"), content)));
            from = name;
        }
    }
    let values =
        json!({"environment": target.environment.id, "platform": target.platform, "bases": bases, "stages": stages});
    Ok(Rendering { dockerfile: templates.render("Dockerfile", is_locked, values)?, files })
}

/// The images that stand in for what a stage builds on.
pub struct Images {
    /// `None` for a bootstrap.
    pub parent: Option<Reference>,
    pub copied: Option<Reference>,
    /// The plan's base, and its stages before this one, which a stage of a project's own template may name.
    pub base: Option<Reference>,
    pub earlier: Vec<Reference>,
}

/// One stage alone, on top of finished images. With the built-in templates it does not name its environment, so that
/// environments that begin alike share their layers.
pub fn stage(plan: &Plan, outline: &Outline, images: &Images, templates: &Templates) -> Result<Rendering, Diagnostic> {
    let (mut stage, from) = (Stage::of(plan, outline), images.parent.as_deref().unwrap_or("scratch"));
    if let Some(Step::Run { run, .. }) = &mut stage.step {
        *run = run.with_aged_caches();
    }
    let own = values::of(&stage, &Place { name: &stage.name, from, copied: images.copied.as_deref(), folder: "" });
    let mut files = files_of(&stage, true, templates)?;
    // The file is only mounted, so the layer is the same as from the rendered folder.
    if let Some(Step::Run { run, name }) = &stage.step {
        files.extend(run.inputs(name, true));
    }
    let dockerfile = |environment: &str, bases: Vec<Value>, stages: Vec<Value>| {
        let values =
            json!({"environment": environment, "platform": plan.target.platform, "bases": bases, "stages": stages});
        templates.render("Dockerfile", true, values)
    };
    if !templates.replaces_dockerfile() {
        return Ok(Rendering { dockerfile: dockerfile("", Vec::new(), vec![own])?, files });
    }
    let (all, bare) = (outlines(plan), |name: &str, from: &str| {
        values::of(&Stage::default(), &Place { name, from, copied: None, folder: "" })
    });
    let earlier = all.iter().zip(&images.earlier).map(|(earlier, image)| bare(&earlier.name, image));
    // What a template writes after its loop belongs to the last stage, so there always is one.
    let last = (stage.name != LAST_STAGE).then(|| bare(LAST_STAGE, &stage.name));
    let bases = images.base.iter().map(|image| json!({"argument": BASE_ARGUMENT, "image": image})).collect();
    let dockerfile = dockerfile(&plan.target.environment.id, bases, earlier.chain([own]).chain(last).collect())?;
    for other in all.iter().filter(|other| other.name != outline.name) {
        let theirs = files_of(&Stage::of(plan, other), true, templates)?;
        files.extend(theirs.into_iter().filter(|(path, _)| dockerfile.contains(unit(path))));
    }
    Ok(Rendering { dockerfile, files })
}

/// What a template names to take a file: the file itself, or the folder of one layer, venv or step.
fn unit(path: &str) -> &str {
    let depth = usize::from(
        ["packages/", "python/", "files/", "bootstrap/", "steps/", "conda/", "source/", "fetch/"]
            .iter()
            .any(|folder| path.starts_with(folder)),
    );
    let end = path.match_indices('/').nth(depth).map_or(path.len(), |(end, _)| end + usize::from(depth == 0));
    &path[..end]
}

/// A stage's inputs, and its script.
fn files_of(stage: &Stage, is_locked: bool, templates: &Templates) -> Result<Files, Diagnostic> {
    let mut files = stage.inputs.clone();
    for script in stage.bootstrap.iter().chain(&stage.script) {
        files.insert(script.name.to_owned(), script_file(script, is_locked, templates)?);
    }
    Ok(files)
}

pub fn script_file(script: &Script, is_locked: bool, templates: &Templates) -> Result<Content, Diagnostic> {
    let mut values = script.values.clone();
    values["epoch"] = json!(crate::formats::archive::EPOCH);
    Ok(Content::Text { text: templates.render(script.name, is_locked, values)?, executable: true })
}
