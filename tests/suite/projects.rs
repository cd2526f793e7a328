//! pyproject.toml, uv.lock and pylock.toml, with the real uv on a loopback index.

use crate::support::{Project, Ran, given, need};

const PYPROJECT: &str = r#"[project]
name = "Demo"
version = "1"
requires-python = ">=3.10"
dependencies = [
    "lib>=1",
    "other; sys_platform == 'win32'",
]
optional-dependencies = {fast = ["quick"], all = ["demo[fast]"]}
[dependency-groups]
test = ["tester", {include-group = "lint"}]
lint = ["linter"]
docs = ["other"]
"#;

pub fn stand_in() -> Option<Project> {
    need("python3")?;
    let project =
        Project::on_stand_in("libc6 2.31-13\npython3 3.11.2-1\npython3-venv 3.11.2-1\npython3.11 3.11.2-1", "")
            .with_python_index();
    ["lib 1", "lib 2", "other 1", "quick 1; Requires-Dist: lib", "tester 1", "linter 1"]
        .iter()
        .for_each(|wheel| project.wheel(wheel, ""));
    project.write("pyproject.toml", PYPROJECT);
    Some(project)
}

/// The one that the tests of Python have set up, or else the machine's.
pub fn uv(project: &Project, arguments: &str) -> String {
    let cached = std::fs::read_dir(project.cache.join("work")).unwrap().flatten().map(|entry| entry.path());
    let program = cached
        .filter(|path| path.is_file())
        .find(|path| path.file_name().unwrap().to_str().unwrap().starts_with("uv-0"));
    let mut command = project.program(program.unwrap_or("uv".into()));
    Ran::of(
        command
            .env("UV_DEFAULT_INDEX", project.server.url("simple"))
            .env("UV_NO_CACHE", "1")
            .args(arguments.split(' ')),
    )
    .ok()
    .stdout
}

/// Moves a package's page to an index of its own.
pub fn on_index(project: &Project, folder: &str, wheel: &str) {
    let (name, before) = (wheel.split(' ').next().unwrap(), project.server.state().files.clone());
    project.server.remove(&format!("/simple/{name}/"));
    project.wheel(wheel, "");
    let page = project.server.state().files.remove(&format!("/simple/{name}/")).unwrap();
    project.server.put(&format!("{folder}/{name}/"), page.to_vec());
    project.server.state().files.extend(before);
}

#[test]
fn a_project_gives_its_dependencies_extras_and_groups_at_their_lines() {
    let project = given!(stand_in());
    project.write("pyproject.toml", &format!("\u{feff}{}", PYPROJECT.replace('\n', "\r\n")));
    project.spec("python: {project: ., extras: [all], groups: [test]}");
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "lib=2 linter=1 quick=1 tester=1");
    project.run("why lib").ok().says("pyproject.toml:6 asks for `lib>=1`");
    project.write("pyproject.toml", &format!("{PYPROJECT}[tool.ruff]\nline-length = 100\n"));
    project.run("lock --check").ok();
    project.write("pyproject.toml", &PYPROJECT.replace("lib>=1", "lib>=3"));
    project.run("check").ends(1).says("error[python-unsolvable]").says("pyproject.toml:6");
    project.write("pyproject.toml", &PYPROJECT.replace("3.10", "3.12"));
    project.run("check").ends(1).says("the project needs Python >=3.12, and the image has 3.11.2");
    project.spec("python: {project: ., groups: [tset]}");
    project.run("check").ends(1).says("did you mean `test`?");
    assert!(!project.root.join("uv.lock").exists());
}

#[test]
fn a_uv_lock_decides_and_a_stale_one_is_an_error() {
    let project = given!(stand_in());
    uv(&project, "lock --resolution lowest-direct");
    let before = project.read("uv.lock");
    project.spec("python: {project: ., extras: [fast], packages: [tester]}");
    project.run("update --pins").ok();
    assert_eq!(project.listed().join(" "), "lib=1 quick=1 tester=1");
    assert_eq!((project.read("uv.lock"), project.read("pyproject.toml")), (before, PYPROJECT.to_owned()));
    uv(&project, "lock --upgrade");
    project.run("lock --check").ends(1).says("lib==2");
    for (old, new, says) in
        [("lib>=1", "lib>=1,<9", "pyproject.toml:6"), ("lint = [\"linter\"]", "lint = []", "no longer asks for")]
    {
        project.write("pyproject.toml", &PYPROJECT.replace(old, new));
        project.run("check").ends(1).says("error[lock-stale]: uv.lock is out of date").says(says);
    }
}

#[test]
fn conflicting_extras_choose_an_index_with_and_without_a_uv_lock() {
    let project = given!(stand_in());
    on_index(&project, "cpu", "torchy 1+cpu");
    on_index(&project, "cu128", "torchy 1+cu128; Requires-Dist: lib");
    let extras = "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3.10'\noptional-dependencies = {cpu = ['torchy'], gpu = ['torchy']}";
    let sources = "conflicts = [[{extra = 'cpu'}, {extra = 'gpu'}]]\nsources.torchy = [{index = 'cpu', extra = 'cpu'}, {index = 'gpu', extra = 'gpu'}]";
    let indexes = "index = [{name = 'cpu', url = '$SERVER/cpu', explicit = true}, {name = 'gpu', url = '$SERVER/cu128', explicit = true}]";
    project.write(
        "pyproject.toml",
        &format!("{extras}\n[tool.uv]\n{sources}\n{indexes}\noverride-dependencies = ['lib==1']"),
    );
    for _ in ["without", "with"] {
        for (extra, locked) in [("cpu", "torchy=1+cpu"), ("gpu", "lib=1 torchy=1+cu128")] {
            project.spec(&format!("python: {{project: ., extras: [{extra}]}}"));
            assert_eq!(project.listed().join(" "), locked);
        }
        uv(&project, "lock");
    }
}

#[test]
fn an_index_of_its_own_serves_a_package_that_only_another_needs_and_no_other() {
    let project = given!(stand_in());
    ["lib 1+own", "tester 9", "other 9"].iter().for_each(|wheel| on_index(&project, "own", wheel));
    project.spec("python: {packages: [quick, tester], indexes: [{url: $SERVER/own, packages: [lib, other]}]}");
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "lib=1+own quick=1 tester=1");
    project.run("check --locked --deny warnings").ok();
}

#[test]
fn exclude_newer_leaves_out_later_uploads() {
    let project = given!(stand_in());
    let page = String::from_utf8(project.server.state().files["/simple/lib/"].to_vec()).unwrap();
    let dated = page
        .replacen("<a href", "<a data-upload-time='2024-01-01T00:00:00Z' href", 1)
        .replace("<a href", "<a data-upload-time='2026-01-01T00:00:00Z' href");
    project.server.put("simple/lib/", dated);
    project.spec("python: {packages: [lib], exclude-newer: 2025-06-01}");
    assert_eq!(project.listed().join(" "), "lib=1");
    project.spec("python: {packages: [lib], exclude-newer: 1.6.2025}");
    project.run("check").ends(1).says("is no date");
}

#[test]
fn a_pylock_file_gives_versions_and_hashes() {
    let project = given!(stand_in());
    project.write("in.txt", "quick\nlib==1\nother; sys_platform == 'win32'");
    uv(&project, "pip compile --universal in.txt --output-file pylock.toml");
    project.spec("python: {requirements: [pylock.toml]}");
    assert_eq!(project.listed().join(" "), "lib=1 quick=1");
    project.write("pylock.toml", &project.read("pylock.toml").replace("sha256 = \"", "sha256 = \"0"));
    project.run("check").ends(1).says("which this requirement does not list").says("pylock.toml:");
}

#[test]
fn update_with_pins_moves_those_of_a_requirements_file() {
    let project = given!(stand_in());
    project.write("requirements.txt", "lib == 1  # why\r\ntester==1\r\n");
    project.spec("python: {requirements: [requirements.txt]}");
    project.run("update").ok();
    assert_eq!(project.listed().join(" "), "lib=1 tester=1");
    project.run("update --pins").ok();
    assert_eq!(project.read("requirements.txt"), "lib == 2  # why\r\ntester==1\r\n");
    project.run("lock --check").ok();
}

#[test]
fn a_host_with_no_python_and_no_uv_fetches_one_by_hash() {
    let project = Project::on_stand_in("libc6 2.31-13\npython3 3.11.2-1\npython3-venv 3.11.2-1", "");
    project.wheel("lib 1", "");
    project.settings("python-index: $SERVER/simple");
    let cache = project.cache.clone();
    let mut project = project.with_conda_forge();
    project.cache = cache;
    project.spec("python: {packages: [lib]}");
    Ran::of(project.command("lock").env("PATH", "/nothing")).ok().says("Fetching uv from conda-forge");
    assert_eq!(project.listed().join(" "), "lib=1");
}
