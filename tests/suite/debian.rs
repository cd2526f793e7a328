//! This project's own environments, on Debian's real archive.

use std::process::Command;

use crate::support::engine::{self, Pruned, docker, inside};
use crate::support::{Project, Ran, given, mirror, tool, top};

/// A copy of this repository's spec and what it names.
pub fn this_project() -> Option<Pruned> {
    let project = engine::on_debian()?.pruned();
    Ran::of(
        Command::new("cp")
            .args(["-r", "--parents", "pinforge.yaml", "packages", "examples", "tests/images"])
            .arg(&project.root)
            .current_dir(top()),
    )
    .ok();
    Some(project)
}

#[test]
fn both_releases_lock_for_both_platforms_without_an_engine() {
    let mut project = Project::new("");
    project.cache = crate::support::kept("cache");
    project.write("devel.txt", &std::fs::read_to_string(top().join("packages/devel.packages.txt")).unwrap());
    project.base = "{bootstrap: 'debian/{{release}}'}".to_owned();
    project.spec(
        "matrix: {release: [bookworm, trixie]}\nplatforms: [linux/amd64, linux/arm64]\napt: {manifests: [devel.txt]}",
    );
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().iter().filter(|entry| entry.starts_with("gcc=")).count(), 4);
    project.run("why libc6-dev dev:trixie --platform linux/arm64").ok().says("asks for `build-essential`");
}

/// What plain `docker build` needs to fetch from this machine's mirrors of Debian.
pub fn build_arguments() -> Option<Vec<String>> {
    let (main, security) = (mirror(false)?, mirror(true)?);
    let all = [("PINFORGE_SOURCE_DEBIAN", main), ("PINFORGE_SOURCE_DEBIAN_SECURITY", security)];
    Some(all.iter().map(|(name, url)| format!("{name}={}", url.trim_end_matches('/'))).collect())
}

#[test]
#[ignore = "heavy: builds the devel image twice"]
fn devel_builds_from_nothing_with_one_id_in_any_folder() {
    let (project, other) = (given!(this_project()), given!(this_project()));
    let [first, second] = [&project, &other].map(|own| {
        let built = own.run(&format!("build devel --no-cache --format json --tag {}", own.tag("one"))).ok();
        built.says("5 passed").json()["images"][0]["id"].clone()
    });
    assert_eq!(first, second);
    assert_eq!(
        inside(&project.tag("one"), "(apt-get check && apt-get update && apt-get install -y hello) >&2; hello"),
        "Hello, world!"
    );
}

#[test]
#[ignore = "heavy: bootstraps a second platform"]
fn another_platform_builds_or_says_why_not() {
    let project = given!(this_project());
    let arm =
        "version: 1\nenvironments:\n  arm:\n    base: {bootstrap: debian/bookworm}\n    platforms: [linux/arm64]\n";
    project.write("pinforge.yaml", arm);
    match project.run("build") {
        ran if ran.code == Some(0) => {
            assert_eq!(inside(&project.tag("arm"), "dpkg --print-architecture"), "arm64");
            project.write("pinforge.yaml", &format!("{arm}    steps: [{{run: uname -m >/machine, secrets: [PATH]}}]"));
            assert_eq!(project.run("run arm -- cat /machine").ok().stdout, "aarch64\n");
        }
        ran => drop(ran.ends(3).says("error[platform-unsupported]")),
    }
}

#[test]
#[ignore = "heavy: compiles pinforge three times, and needs uv"]
fn the_packaged_crate_the_repository_and_the_wheel_install_and_build_a_new_project() {
    let project = given!(this_project());
    given!(crate::support::need("uv"));
    let (scratch, target) = (project.scratch.path(), crate::support::kept("install"));
    let cargo = |arguments: &[&str]| {
        Ran::of(Command::new("cargo").args(arguments).env("CARGO_TARGET_DIR", &target).current_dir(top())).ok()
    };
    cargo(&["package", "--no-verify", "--allow-dirty"]);
    let name = concat!("pinforge-", env!("CARGO_PKG_VERSION"));
    tool("tar", &["-xf", &format!("{}/package/{name}.crate", target.display()), "-C", scratch.to_str().unwrap()]);
    let sources = [
        ("crate", "--path", format!("{}/{name}", scratch.display())),
        ("git", "--git", format!("file://{}", top().display())),
    ];
    for (folder, flag, source) in sources {
        cargo(&["install", "--debug", "--locked", flag, &source, "--root", scratch.join(folder).to_str().unwrap()]);
    }
    let wheel = r#"uv tool run maturin build --out "$0/built"; UV_TOOL_DIR="$0/tools" UV_TOOL_BIN_DIR="$0/wheel/bin" uv tool install "$0"/built/*.whl"#;
    Ran::of(Command::new("sh").args(["-ec", wheel]).arg(scratch).env("CARGO_TARGET_DIR", &target).current_dir(top()))
        .ok();
    for folder in ["crate", "git", "wheel"].map(|name| scratch.join(name)) {
        std::fs::create_dir(folder.join("empty")).unwrap();
        let run = |arguments: &[&str]| {
            Ran::of(project.program(folder.join("bin/pinforge")).args(arguments).current_dir(folder.join("empty"))).ok()
        };
        run(&["init"]);
        run(&["build", "--tag", &project.tag("new")]).says("3 passed");
        docker(&format!("rmi {}", project.tag("new")));
    }
}
