//! A stage as the variables that the Dockerfile's template reads. docs/rendering.md lists them.

use serde::Serialize;
use serde_json::{Value, json};

use super::stage::{Stage, Step};
use super::templates::json_list;
use crate::ecosystems::{Script, system};
use crate::image::plan::steps::{Finish, Run};

/// What a stage and those around it are called in one Dockerfile.
pub struct Place<'a> {
    pub name: &'a str,
    pub from: &'a str,
    pub copied: Option<&'a str>,
    /// The folder of its environment's files: empty, or ending in a slash.
    pub folder: &'a str,
}

pub fn of(stage: &Stage, place: &Place) -> Value {
    let script = stage.script.as_ref();
    json!({
        "name": place.name,
        "from": place.from,
        "folder": place.folder,
        "as_root": stage.as_root,
        "arguments": script.map_or(&[][..], |script| &script.build_arguments),
        "variables": pairs(&stage.configuration.variables),
        "workdir": stage.configuration.workdir,
        "bootstrap": stage.bootstrap.as_ref().map(|_| json!({"path": system::DEFAULT_PATH})),
        "script": script.map(self::script),
        "step": stage.step.as_ref().map(|step| self::step(step, place)),
        "finish": stage.finish.as_ref().map(finish),
    })
}

fn script(script: &Script) -> Value {
    let program =
        |(image, path): &(String, &str)| json!({"image": image, "path": path, "name": path.rsplit('/').next()});
    json!({
        "name": script.name,
        "mounts": script.mounts,
        "arguments": script.arguments,
        "archives": script.archives,
        "programs": script.programs.iter().map(program).collect::<Vec<_>>(),
        "cache": script.has_cache,
    })
}

fn pairs(pairs: &[(impl Serialize, impl Serialize)]) -> Vec<Value> {
    pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn step(step: &Step, place: &Place) -> Value {
    match step {
        Step::Run { run: step, name } => run(step, name),
        Step::Copy { from, src, dest, ownership } => {
            let folder = if from.is_some() { "" } else { place.folder };
            json!({"run": null, "from": place.copied, "copy": [format!("{folder}{src}"), dest], "owner": ownership.owner, "mode": ownership.mode})
        }
    }
}

/// A command goes in as a JSON list, the one form in which a Dockerfile changes nothing of it.
fn run(step: &Run, name: &str) -> Value {
    json!({
        "run": step.around(name, ["sh", "-ec", &step.script]),
        "file": step.file(name),
        "run_file": step.file(name).map(|_| step.command(name)),
        "fetch": step.fetch_folder(name),
        "network": step.network,
        "user": step.user,
        "open_caches": step.user.as_ref().and(step.caches.first()).map(|_| ["chmod", "777", "--"].into_iter().chain(step.caches.iter().map(|path| &**path)).collect::<Vec<_>>()),
        "caches": step.caches.iter().map(|path| format!("type=cache,target={path}")).collect::<Vec<_>>(),
        "secrets": step.secrets.iter().map(|secret| &secret.id).collect::<Vec<_>>(),
    })
}

fn finish(finish: &Finish) -> Value {
    let command = |words: &Option<Vec<String>>| words.as_deref().map(json_list);
    json!({"labels": pairs(&finish.labels), "profile": !finish.profile.is_empty(), "user": finish.user, "entrypoint": command(&finish.entrypoint), "cmd": command(&finish.cmd)})
}
