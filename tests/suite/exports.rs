//! Other tools that read what pinforge exports.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::engine::{self, docker, inside};
use crate::support::{Ran, given, need, skip};

#[test]
#[ignore = "heavy: needs buildx"]
fn buildx_builds_the_bake_file() {
    let project = given!(engine::project("lib 1\nlib 2"));
    given!(
        Command::new("docker")
            .args(["buildx", "version"])
            .output()
            .ok()
            .filter(|output| output.status.success())
            .or_else(|| skip("docker has no buildx"))
    );
    project.spec("matrix: {lib: [1, 2]}\napt: {sources: [$TOY], packages: ['lib={{lib}}']}");
    project.run("render").ok();
    project.run("export bake --to docker-bake.json").ok();
    project.write("host.json", r#"{"target": {"dev-1": {"network": "host"}, "dev-2": {"network": "host"}}}"#);
    Ran::of(project.program("docker").args([
        "buildx",
        "bake",
        "--allow",
        "network.host",
        "--file",
        "docker-bake.json",
        "--file",
        "host.json",
        "--load",
    ]))
    .ok();
    assert_eq!(
        ["1", "2"].map(|cell| inside(&project.tag("dev").replace("latest", cell), "cat /usr/share/toy/lib")),
        ["1", "2"]
    );
    project.run("export bake --registry-cache example/cache --to docker-bake.json").ok();
    Ran::of(project.program("docker").args(["buildx", "bake", "--print"])).ok().says("example/cache:dev-2");
}

#[test]
#[ignore = "heavy: needs syft"]
fn syft_reads_the_same_packages_from_the_boms_as_from_the_image() {
    let project = given!(engine::with_tools("g++-toy 1:2~rc+1")).with_python_index();
    given!(need("syft"));
    project.wheel("my-lib 1.0+local", "");
    project.spec("apt: {sources: [$TOY], packages: [g++-toy]}\npython: {packages: [my-lib]}");
    let found = |arguments: &str| -> BTreeSet<String> {
        let report = Ran::of(
            project
                .program("syft")
                .env("SYFT_CHECK_FOR_APP_UPDATE", "false")
                .args(format!("{arguments} --output syft-json").split(' ')),
        )
        .ok()
        .json();
        let packages = report["artifacts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["type"] == "deb" || one["type"] == "python");
        packages.map(|one| format!("{} {} {}", one["type"], one["name"], one["version"])).collect()
    };
    project.run("build").ok();
    docker(&format!("save --output {}/image.tar {}", project.root.display(), project.tag("dev")));
    let in_image = found("scan --from docker-archive image.tar");
    for format in ["cyclonedx", "spdx"] {
        project.run(&format!("export {format} --to bom.json")).ok();
        let listed = found("convert bom.json");
        // Every venv starts with these two.
        let differing: Vec<&String> = listed
            .symmetric_difference(&in_image)
            .filter(|one| !one.contains("\"pip\"") && !one.contains("\"setuptools\""))
            .collect();
        assert!(listed.len() > 100 && differing.is_empty(), "{format}: {differing:?}");
    }
}

#[test]
#[ignore = "heavy: needs Apptainer"]
fn apptainer_runs_an_archive_with_its_variables_and_entry_point() {
    let project = given!(engine::with_tools("")).with_python_index();
    given!(need("apptainer"));
    project.wheel("lib 1", "");
    project.spec("python: {from: base, venv: /v, packages: [lib]}\nenv: {WORD: two words}\nentrypoint: [python, -c]");
    project.run("build --archive dev.tar").ok();
    let apptainer = |arguments: &[&str]| {
        Ran::of(project.program("apptainer").env("APPTAINER_CACHEDIR", project.scratch.path()).args(arguments)).ok()
    };
    apptainer(&["build", "dev.sif", "oci-archive:dev.tar"]);
    let script = "import lib, os; print(lib.__version__, os.environ['WORD'])";
    assert_eq!(apptainer(&["run", "--userns", "--cleanenv", "--no-eval", "dev.sif", script]).stdout, "1 two words\n");
}
