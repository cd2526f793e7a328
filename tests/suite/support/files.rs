//! All that an image holds, for comparing one with another.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, Stdio};

use super::engine::{self, docker};
use super::{Project, Ran, sha256};

/// Each path with its type, mode, owner, and link or content.
pub fn of_image(image: &str) -> BTreeMap<String, String> {
    let container = docker(&format!("create --pull never --entrypoint none {image}"));
    let mut export = Command::new("docker").args(["export", &container]).stdout(Stdio::piped()).spawn().unwrap();
    let mut all = BTreeMap::<String, String>::new();
    let mut archive = tar::Archive::new(export.stdout.take().unwrap());
    for entry in archive.entries().unwrap() {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        let (header, target) = (entry.header(), entry.link_name().unwrap().map(|name| name.display().to_string()));
        let (mode, uid, gid) = (header.mode().unwrap() & 0o7777, header.uid().unwrap(), header.gid().unwrap());
        let about = match (header.entry_type(), target) {
            (tar::EntryType::Link, Some(target)) => all[&target].clone(),
            (kind, target) => format!("{kind:?} {mode:o} {uid}:{gid} {}", target.unwrap_or_else(|| sha256(bytes))),
        };
        all.insert(entry.path().unwrap().display().to_string().trim_end_matches('/').to_owned(), about);
    }
    // The last entry is followed by padding, and a pipe that closes before it would kill the writer.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).unwrap();
    assert!(export.wait().unwrap().success());
    docker(&format!("rm {container}"));
    all
}

fn settings(image: &str) -> serde_json::Value {
    let mut config: serde_json::Value =
        serde_json::from_str(&docker(&format!("inspect --format '{{{{json .Config}}}}' {image}"))).unwrap();
    config["Labels"].as_object_mut().map(|labels| labels.remove("pinforge.inputs"));
    // No working folder means the root, which BuildKit writes out.
    if config["WorkingDir"].as_str().is_none_or(str::is_empty) {
        config["WorkingDir"] = "/".into();
    }
    let keys = ["Env", "User", "WorkingDir", "Entrypoint", "Cmd", "Labels", "ExposedPorts", "Volumes", "StopSignal"];
    let is_set = |key: &&str| config[key].as_object().is_none_or(|map| !map.is_empty());
    keys.into_iter()
        .filter(is_set)
        .map(|key| (key, config[key].clone()))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

#[track_caller]
pub fn assert_same(one: &str, other: &str) -> usize {
    let (ours, theirs) = (of_image(one), of_image(other));
    let paths: std::collections::BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let differing = paths.iter().filter(|path| ours.get(**path) != theirs.get(**path));
    let lines: Vec<_> =
        differing.map(|path| format!("{path}: {:?} and {:?}", ours.get(*path), theirs.get(*path))).collect();
    assert!(lines.is_empty(), "{} paths differ:\n{}", lines.len(), lines[..lines.len().min(30)].join("\n"));
    assert_eq!(settings(one), settings(other));
    paths.len()
}

impl Project {
    /// Builds an environment's rendered folder with plain `docker build`, and returns the image's name.
    pub fn build_plainly(&self, environment: &str, arguments: &[String]) -> String {
        self.run(&format!("render {environment}")).ok();
        self.build_rendered(environment, arguments)
    }

    /// Puts the locked wheels where the rendered script takes them from in place of an index.
    pub fn bring_wheels(&self, folder: &std::path::Path) {
        std::fs::create_dir(folder.join("files")).unwrap();
        let lock = self.read("pinforge.lock");
        for entry in regex::Regex::new(r"(?s)(\S+\.whl)#\w+:\n.*?sha256: (\w+)").unwrap().captures_iter(&lock) {
            std::fs::copy(self.cache.join("files").join(&entry[2]), folder.join("files").join(&entry[1])).unwrap();
        }
    }

    pub fn build_rendered(&self, environment: &str, arguments: &[String]) -> String {
        let (tag, folder) = (self.tag(&format!("{environment}-plain")), self.root.join("docker").join(environment));
        let arguments = arguments.iter().map(|argument| format!("--build-arg={}", self.filled(argument)));
        Ran::of(engine::buildkit().args(["build", "--network", "host", "--tag", &tag]).args(arguments).arg(folder))
            .ok();
        tag
    }
}
