//! Images that are written straight to a registry or an archive.

use serde_json::Value;

use crate::support::channel::Build;
use crate::support::engine::{self, docker, inside};
use crate::support::{Project, Ran, given, sha256};

#[test]
fn files_go_onto_a_registrys_base_and_only_what_is_new_is_sent() {
    let mut project = given!(engine::with_tools("extra 1")).with_python_index();
    let (_registry, address) = given!(engine::registry(&project, ""));
    docker(&format!("tag {} {address}/base:1", project.base));
    docker(&format!("push {address}/base:1"));
    project.base = format!("{address}/base:1");
    project.wheel_with(
        "app 1",
        "def main(): print('hello')",
        &[("$INFO/entry_points.txt", "[console_scripts]\ngreet = app:main")],
    );
    project.wheel("more 1", "");
    let nowhere = format!("unix://{}/none", project.root.display());
    let run = |arguments: &str| {
        Ran::of(project.command(&format!("build --no-engine {arguments}")).env("DOCKER_HOST", &nowhere))
    };
    let push = format!("--push --tag {address}/dev:1");

    project.spec("python: {packages: [app]}");
    run("").ends(2).says("--push");
    run(&push).ok().says("no test has run").says("Sending app 1").never_says("Copying");
    project.spec("python: {packages: [app, more]}");
    run(&push).ok().says("Sending more 1").never_says("Sending app");
    docker(&format!("pull {address}/dev:1"));
    assert_eq!(inside(&format!("{address}/dev:1"), "greet; python -c 'import more'"), "hello");
    project.run(&format!("test --image {address}/dev:1 dev")).ok();

    let other = Project::new("");
    let (_other, elsewhere) = given!(engine::registry(&other, ""));
    run(&format!("--push --tag {elsewhere}/dev:1")).ok().says("Copying a layer of");
    project.spec("apt: {sources: [$TOY], packages: [extra]}");
    run(&push).ends(3).says("cannot be built with no engine: the script for 1 package");
    project.spec("steps: [{run: 'true'}]");
    run(&push).ends(3).says("the step `true` must run in the image");
}

#[test]
fn an_archive_for_another_processor_is_whole_and_the_same_again() {
    let project = Project::on_stand_in("libc6 2.36", "");
    project.channel("conda-forge", &[Build::new("lib 1 arm")]);
    project.spec("platforms: [linux/arm64]\nconda: {packages: [lib]}");
    project.run("build --no-engine --archive one.tar").ok().says("no test has run");
    project.run("build --no-engine --archive two.tar --no-cache").ok();
    let bytes = std::fs::read(project.root.join("one.tar")).unwrap();
    assert!(bytes == std::fs::read(project.root.join("two.tar")).unwrap());

    let mut files = std::collections::HashMap::new();
    for entry in tar::Archive::new(&bytes[..]).entries().unwrap().map(Result::unwrap) {
        files.insert(
            entry.path().unwrap().display().to_string(),
            &bytes[entry.raw_file_position() as usize..][..entry.size() as usize],
        );
    }
    let blob = |descriptor: &Value| {
        let hash = &descriptor["digest"].as_str().unwrap()[7..];
        let own = files[&format!("blobs/sha256/{hash}")];
        assert_eq!((&*sha256(own), &own.len().into()), (hash, &descriptor["size"]));
        own
    };
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let manifest = json(blob(&json(files["index.json"])["manifests"][0]));
    assert_eq!(json(blob(&manifest["config"]))["architecture"], "arm64");
    let has_file = |layer: &[u8]| String::from_utf8_lossy(layer).contains("opt/conda/share/toy/lib");
    assert_eq!(manifest["layers"].as_array().unwrap().iter().map(blob).filter(|layer| has_file(layer)).count(), 1);
}

#[test]
fn a_tested_image_goes_to_an_archive_that_the_engine_loads() {
    let project = given!(engine::project(""));
    project.spec("steps: [{run: echo made >/made}]");
    project.run("build --archive image.tar").ok().never_says("no test has run");
    docker(&format!("rmi {}", project.tag("dev")));
    docker(&format!("load --input {}/image.tar", project.root.display()));
    assert_eq!(inside(&project.tag("dev"), "cat /made"), "made");
}
