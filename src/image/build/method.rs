//! The choice between writing an image's layers on the host and building its Dockerfile. It is made before the work
//! starts, from the project and from the image beneath, both of which are in the image's key.

use anyhow::Result;

use super::layers::{self, LayerMaker};
use crate::cache::records::Method;
use crate::container::engine::Image;
use crate::fetch::settings::Settings;
use crate::image::plan::Plan;
use crate::image::render::Templates;

/// Why all of a project's images are built from their Dockerfiles, if they are.
pub fn obstacle_of_project(templates: &Templates, settings: &Settings) -> Option<String> {
    let of_templates = templates.any_own().map(|name| format!("the project has its own template {name}"));
    of_templates.or_else(|| settings.builds_from_dockerfile.then(|| "the settings ask for that".to_owned()))
}

pub fn of_project(templates: &Templates, settings: &Settings) -> Method {
    if obstacle_of_project(templates, settings).is_some() { Method::Dockerfile } else { Method::Layers }
}

/// Why the host cannot write a plan's layers onto an image with this many layers, if it cannot.
pub fn obstacle_of_base(plan: &Plan, has_on_build: bool, layer_count: usize) -> Option<String> {
    let most = layer_count + layers::fewest_layers(plan);
    match has_on_build {
        true => Some("the base has ONBUILD instructions".to_owned()),
        false => (most > layers::MOST_LAYERS).then(|| format!("it could have {most} layers")),
    }
}

/// The same for an image in the engine, in which scripts can run.
pub fn obstacle_in_engine(maker: &LayerMaker, plan: &Plan, beneath: &Image) -> Result<Option<String>> {
    let of_base = obstacle_of_base(plan, beneath.config.has_on_build(), beneath.layers.len());
    let runs = plan.operations.iter().any(|operation| operation.action.runs_in_image());
    if of_base.is_none() && runs && maker.lacks_capture_tools(beneath)? {
        return Ok(Some("the image needs GNU's find and tar for pinforge to write its layers".to_owned()));
    }
    Ok(of_base)
}
