//! Other tools' formats, made from plans before any build.

pub mod ci;
pub mod sbom;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::formats::shell;
use crate::image::plan::steps;
use crate::image::render::LAST_STAGE;
use crate::model::{Reference, Size, distinct, slug};
use crate::project::Target;
use crate::spec::{self, SecretSource};

/// A plan with its image's shared name, and its rendered folder from the project's top.
pub struct Item {
    pub target: Target,
    pub name: Reference,
    pub context: String,
    /// What bake calls it.
    pub key: String,
}

/// A key for each target, and no two the same.
pub fn keys(targets: &[Target]) -> Vec<String> {
    let key = |target: &Target| {
        let arch = if target.environment.platforms.len() > 1 { target.platform.arch() } else { "" };
        (target.to_string(), slug(&format!("{} {arch}", target.environment.id)).replace('.', "_"))
    };
    distinct(targets.iter().map(key))
}

impl Item {
    fn tag(&self) -> Reference {
        crate::image::build::publish::local_name(&self.name, &self.target, None)
    }
}

fn secrets(target: &Target) -> BTreeSet<String> {
    let needed = crate::project::with_needed(std::slice::from_ref(target));
    let steps = needed.iter().flat_map(|one| &one.environment.steps).filter_map(spec::Step::as_run);
    let flag = |spec::Secret { id, source }: &spec::Secret| match source {
        SecretSource::Variable(name) => format!("id={id},env={name}"),
        SecretSource::File(file) => format!("id={id},src={}", file.value),
    };
    steps.flat_map(|step| &step.secrets).map(flag).collect()
}

/// Each target writes its own tag of the `cache` repository and reads those of its environment, whose layers it shares.
pub fn bake(items: &[Item], cache: Option<&Reference>) -> Value {
    let reference = |item: &Item| cache.map(|cache| format!("type=registry,ref={}:{}", cache.name(), item.key));
    let mut targets = Map::new();
    for item in items {
        let mut target = json!({"context": item.context, "target": LAST_STAGE, "platforms": [item.target.platform], "tags": [item.tag()]});
        if let Some(own) = reference(item) {
            let is_kin = |other: &&Item| {
                (&other.target.environment.name, other.target.platform)
                    == (&item.target.environment.name, item.target.platform)
            };
            target["cache-from"] = items.iter().filter(is_kin).filter_map(reference).collect();
            target["cache-to"] = json!([format!("{own},mode=max")]);
        }
        let secrets = secrets(&item.target);
        if !secrets.is_empty() {
            target["secret"] = json!(secrets);
        }
        targets.insert(item.key.clone(), target);
    }
    json!({"group": {"default": {"targets": targets.keys().collect::<Vec<_>>()}}, "target": targets})
}

pub fn github_matrix(items: &[Item]) -> Value {
    let cell = |item: &Item| {
        let target = &item.target;
        let values: Map<String, Value> =
            target.environment.cell.values().map(|(axis, value)| (axis.to_owned(), json!(value))).collect();
        json!({"environment": target.environment.id, "platform": target.platform, "cell": values, "tag": item.tag(), "context": item.context, "bake-target": item.key})
    };
    json!({"include": items.iter().map(cell).collect::<Vec<_>>()})
}

fn may_have_ignored_files(target: &Target) -> bool {
    crate::project::with_needed(std::slice::from_ref(target)).iter().any(|one| {
        let environment = &one.environment;
        matches!(environment.base.value, spec::BaseSpec::Bootstrap(_))
            || !environment.prefixes.is_empty()
            || environment.venvs.iter().any(|venv| venv.requirements.builds_from_source())
            || environment.steps.iter().any(|step| step.as_run().is_none())
    })
}

/// For `.devcontainer/devcontainer.json`, whose paths start at its own folder.
pub fn devcontainer(item: &Item) -> Value {
    let (target, context) = (&item.target, Path::new("..").join(&item.context));
    let mut file = json!({"name": target.environment.id, "build": {"dockerfile": context.join("Dockerfile"), "context": context, "target": LAST_STAGE}});
    file["runArgs"] = json!([format!("--shm-size={}", Size::SHARED_MEMORY)]);
    // The editor runs it on the host, before it builds. A clone lacks the rendered files that git ignores.
    let (render, dockerfile) =
        (format!("pinforge render {}", shell::quote(&target.environment.id)), format!("{}/Dockerfile", item.context));
    file["initializeCommand"] = json!(match may_have_ignored_files(target) {
        true => render,
        false => format!("test -e {} || {render}", shell::quote(&dockerfile)),
    });
    if target.lineage().iter().any(|one| one.environment.cuda.is_some()) {
        file["hostRequirements"] = json!({"gpu": "optional"});
    }
    if let Some(user) = steps::user_of(target, None) {
        file["containerUser"] = json!(user);
    }
    file
}
