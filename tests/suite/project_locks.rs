//! A project's own lock and settings decide, and uv is the judge.

use std::os::unix::fs::PermissionsExt;

use crate::projects::{on_index, stand_in, uv};
use crate::support::{Project, Ran, given, sha256};

fn head(name: &str, dependencies: &str) -> String {
    format!("[project]\nname = '{name}'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = [{dependencies}]\n")
}

/// The packages of an index that uv's command lists for Linux on amd64, as `list` writes them.
fn by_uv(project: &Project, command: &str) -> Vec<String> {
    let exported = uv(project, &format!("{command} --no-header --no-annotate"));
    let is_here = |line: &&str| !line.contains("platform_machine != 'x86_64'");
    let pins = exported.lines().filter(is_here).filter_map(|line| line.split(' ').next()?.split_once("=="));
    pins.map(|(name, version)| format!("{name}={version}")).collect()
}

/// With and without a uv.lock, pinforge locks `expected`, and so does uv. `choice` is for the spec, and `flags` for uv.
#[track_caller]
fn agrees(project: &Project, choice: &str, flags: &str, expected: &str) {
    project.spec(&format!("python: {{{choice}}}"));
    for file in ["uv.lock", "pinforge.lock"] {
        drop(std::fs::remove_file(project.root.join(file)));
    }
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), expected, "with no uv.lock");
    assert_eq!(by_uv(project, &format!("export --no-hashes --no-default-groups{flags}")).join(" "), expected, "by uv");
    std::fs::remove_file(project.root.join("pinforge.lock")).unwrap();
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), expected, "with a uv.lock");
    project.run("check --deny warnings").ok();
}

#[test]
fn what_tool_uv_overrides_or_leaves_out_is_as_uv_has_it() {
    let project = given!(stand_in());
    project.wheel("app 1; Requires-Dist: lib>=2; Requires-Dist: other; Requires-Dist: tester", "");
    for (settings, expected) in [
        ("exclude-dependencies = ['other']", "app=1 lib=2 tester=1"),
        ("exclude-dependencies = [{package = {name = 'app'}, dependencies = ['tester']}]", "app=1 lib=2 other=1"),
        (
            "override-dependencies = [{package = {name = 'app', version = '1'}, dependencies = ['lib==1']}]",
            "app=1 lib=1 other=1 tester=1",
        ),
        ("dependency-metadata = [{name = 'app', requires-dist = ['lib']}]\nresolution = 'lowest'", "app=1 lib=1"),
    ] {
        project.write("pyproject.toml", &format!("{}[tool.uv]\n{settings}\n", head("own", "'app>=1'")));
        agrees(&project, "project: .", "", expected);
    }
    project.spec("python: {packages: [app, other], exclude: [Other, lib]}");
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "app=1 tester=1");
}

#[test]
fn a_span_of_exclude_newer_and_its_exemptions_are_followed() {
    let project = given!(stand_in());
    let dated = |name: &str| {
        let page = String::from_utf8(project.server.state().files[&format!("/simple/{name}/")].to_vec()).unwrap();
        let line =
            |(line, year)| str::replace(line, "\">", &format!("\" data-upload-time=\"{year}-01-01T00:00:00Z\">"));
        project.server.put(&format!("simple/{name}/"), page.lines().zip([2020, 2999]).map(line).collect::<String>());
    };
    project.wheel("other 2", "");
    ["lib", "other"].into_iter().for_each(dated);
    let settings = "[tool.uv]\nexclude-newer = '7 days'\nexclude-newer-package = {other = false}\n";
    project.write("pyproject.toml", &(head("own", "'lib', 'other'") + settings));
    agrees(&project, "project: .", "", "lib=1 other=2");

    on_index(&project, "undated", "tester 2");
    for kind in ["explicit = true\n[tool.uv.sources]\ntester = {index = 'own'}", ""] {
        let index =
            format!("[[tool.uv.index]]\nname = 'own'\nurl = '$SERVER/undated'\nexclude-newer = false\n{kind}\n");
        project.write("pyproject.toml", &(head("own", "'lib', 'tester'") + settings + &index));
        agrees(&project, "project: .", "", "lib=1 tester=2");
    }
}

#[test]
fn a_member_has_its_workspaces_sources_and_lock() {
    let project = given!(stand_in());
    on_index(&project, "gpu", "lib 1+gpu");
    on_index(&project, "cpu", "lib 1+cpu");
    let indexes = ["gpu", "cpu"]
        .map(|name| format!("[[tool.uv.index]]\nname = '{name}'\nurl = '$SERVER/{name}'\nexplicit = true\n"))
        .concat();
    let by_machine = "[{index = 'cpu', marker = \"platform_machine != 'x86_64'\"}, {index = 'gpu', marker = \"platform_machine == 'x86_64'\"}]";
    let sources = format!("[tool.uv.sources]\nlib = {by_machine}\ncore = {{workspace = true}}\n");
    project.write("pyproject.toml", &format!("[tool.uv.workspace]\nmembers = ['packages/*']\n{sources}{indexes}"));
    project.write("packages/train/pyproject.toml", &head("train", "'core[fast]'"));
    project.write("packages/serve/pyproject.toml", &head("serve", "'other'"));
    let core = head("core", "'lib'") + "optional-dependencies.fast = ['tester']\n[tool.uv]\npackage = false\n";
    project.write("packages/core/pyproject.toml", &core);
    agrees(&project, "project: packages/train", " --package train", "lib=1+gpu tester=1");
    project.write("packages/serve/pyproject.toml", &head("serve", "'linter'"));
    project.run("check").ends(1).says("uv.lock is out of date for packages/serve/pyproject.toml");

    let by_extra = "[tool.uv.sources]\nlib = [{index = 'cpu', extra = 'cpu'}, {index = 'gpu', extra = 'gpu'}]\n";
    let extras = "optional-dependencies = {cpu = ['lib'], gpu = ['lib']}\n[tool.uv]\nconflicts = [[{extra = 'cpu'}, {extra = 'gpu'}]]\n";
    project.write("pyproject.toml", &(head("own", "'quick'") + extras + by_extra + &indexes));
    agrees(&project, "project: ., extras: [cpu]", " --extra cpu", "lib=1+cpu quick=1");
    project.spec("python: {project: ., extras: [cpu, gpu]}");
    project.run("check").ends(1).says("the extra `cpu` and the extra `gpu` conflict");
}

#[test]
fn a_folder_whose_version_is_computed_keeps_the_extras_that_are_asked_of_it() {
    let project = given!(stand_in());
    let core = "[project]\nname = 'core'\ndynamic = ['version']\noptional-dependencies = {all = ['core[extra]'], extra = ['quick']}\n";
    project.write("core/pyproject.toml", &format!("{core}[build-system]\nrequires = []\n"));
    project.write("app/pyproject.toml", &(head("app", "'core[all]>=1'") + "[build-system]\nrequires = []\n"));
    project.spec("python: {packages: [./app, ./core]}");
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "app=1 core= lib=2 quick=1");
}

#[test]
fn what_the_spec_adds_to_a_lock_is_solved_on_top_of_it() {
    let project = given!(stand_in());
    project.wheel("app 1; Provides-Extra: more; Requires-Dist: lib; Requires-Dist: other if extra == 'more'", "");
    project.write("pyproject.toml", &head("own", "'app'"));
    uv(&project, "lock");
    project.wheel("lib 3", "");
    project.spec("python: {project: ., packages: ['app[more]', quick]}");
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "app=1 lib=2 other=1 quick=1");
    project.run("check --deny warnings").ok();
}

const POETRY: &str = r#"[tool.poetry]
name = "own"
package-mode = false
[tool.poetry.dependencies]
python = "^3.10"
lib = [{version = "^1", python = "<3.12"}, {version = "^2", python = ">=3.12"}]
quick = {version = "*", optional = true}
absent = {version = "1", platform = "win32"}
[tool.poetry.extras]
fast = ["quick"]
[tool.poetry.group.test.dependencies]
tester = {version = ">= 1 < 3", source = "own"}
[[tool.poetry.source]]
name = "own"
url = "$SERVER/own"
priority = "explicit"
"#;

#[test]
fn poetrys_table_is_read_and_its_lock_decides() {
    let project = given!(stand_in());
    on_index(&project, "own", "tester 2");
    project.write("pyproject.toml", POETRY);
    project.spec("python: {project: ., extras: [fast], groups: [test]}");
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "lib=1 quick=1 tester=2");
    project.run("why quick").ok().says("pyproject.toml:7");
    // Poetry takes what the project's oldest Python can have.
    project.wheel("quick 1.5; Requires-Python: >=3.11", "");
    project.run("update").ok();
    assert!(project.listed().contains(&"quick=1".to_owned()));

    ["quick 2; Requires-Dist: linter", "lib 1.5", "lib 0.5"].iter().for_each(|line| project.wheel(line, ""));
    let package = |name: &str, version: &str, more: &str| {
        let file = format!("{name}-{version}-py3-none-any.whl");
        let hash = sha256(&project.server.state().files[&format!("/files/{file}")][..]);
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\ngroups = ['main']\nfiles = [{{file = '{file}', hash = 'sha256:{hash}'}}]\n{more}\n"
        )
    };
    let lock = [
        package("lib", "1", "markers = 'python_version < \"3.12\"'"),
        package("lib", "2", "markers = 'python_version >= \"3.12\"'"),
        package("lib", "0.5", ""),
        // The lock has not got what the index says that this needs.
        package("quick", "2", "[package.dependencies]\nlib = '*'"),
        "[metadata]\nlock-version = '2.1'\n".to_owned(),
    ];
    project.write("poetry.lock", &lock.concat());
    project.run("check").ends(1).says("error[lock-stale]: poetry.lock is out of date").says("poetry lock");
    project.spec("python: {project: ., extras: [fast]}");
    std::fs::remove_file(project.root.join("pinforge.lock")).unwrap();
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "lib=1 quick=2");
    project.write("pyproject.toml", &POETRY.replace("^1", "^one"));
    project.run("check").ends(1).says("pyproject.toml:6").says("`one` is no version");
}

#[test]
fn setup_py_and_setup_cfg_are_read_with_no_engine() {
    let project = given!(stand_in());
    ["setuptools 80", "wheel 1"].iter().for_each(|line| project.wheel(line, ""));
    project.write("pyproject.toml", "[tool.ruff]\nline-length = 100\n");
    project.spec("python: {project: ., extras: [test]}");
    let config = "[metadata]\nname = own\n[options]\ninstall_requires =\n    lib<2  # why\n    other; os_name == 'nt'\n[options.extras_require]\ntest = tester\n";
    let script = "NAME = 'own'\nNEEDS = ['lib<2']\nmore = {}\nmore['test'] = ['tester']\nsetup(name=NAME, install_requires=NEEDS, extras_require=more)\n";
    for (file, text) in [("setup.cfg", config), ("setup.py", script)] {
        project.write(file, text);
        project.run("lock --deny warnings").ok();
        assert_eq!(project.listed().join(" "), "lib=1 own= setuptools=80 tester=1 wheel=1", "{file}");
        std::fs::remove_file(project.root.join(file)).unwrap();
    }
}

#[test]
fn the_login_that_served_the_solve_serves_the_download() {
    let mut project = given!(stand_in());
    let with_uv = project.cache.clone();
    project.server.state().guards.extend(
        ["/simple", "/files"].map(|path| (path.to_owned(), "Basic bWU6d29yZA==".to_owned(), "Basic".to_owned())),
    );
    project.settings("");
    project.write("bin/keyring", "#!/bin/sh\n[ \"$3\" = me ] && echo word\n");
    std::fs::set_permissions(project.root.join("bin/keyring"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", project.root.display(), std::env::var("PATH").unwrap());
    let address = |user: &str| format!("http://{user}{}/simple", project.server.address);
    let index =
        |user: &str| format!("[[tool.uv.index]]\nname = 'in-house'\nurl = '{}'\ndefault = true\n", address(user));
    let cases = [
        (String::new(), vec![("PIP_INDEX_URL", address("me:word@"))]),
        (
            index(""),
            vec![("UV_INDEX_IN_HOUSE_USERNAME", "me".to_owned()), ("UV_INDEX_IN_HOUSE_PASSWORD", "word".to_owned())],
        ),
        (index("me@"), vec![("UV_KEYRING_PROVIDER", "subprocess".to_owned()), ("PATH", path)]),
    ];
    project.spec("python: {project: .}");
    for (number, (table, variables)) in cases.into_iter().enumerate() {
        project.write("pyproject.toml", &(head("own", "'lib'") + &table));
        // The download is another process's, with another cache.
        for command in ["update", "vendor --to bundle"] {
            project.cache = project.scratch.path().join(format!("cache-{number}-{}", command.len()));
            project.take_uv_from(&with_uv);
            Ran::of(project.command(&format!("{command} --verbose")).envs(variables.clone())).ok().never_says(":word");
        }
        assert!(!project.read("pinforge.lock").contains("word"));
        std::fs::remove_dir_all(project.root.join("bundle")).unwrap();
    }
}

#[test]
fn a_path_from_pip_freeze_gets_advice_that_can_be_followed() {
    let project = given!(stand_in());
    project.spec("python: {requirements: [r.txt]}");
    project.write("r.txt", "lib @ file:///home/conda/feedstock_root/build_artifacts/lib_1/work\n");
    project.run("check").ends(1).says("r.txt:1").says("write `lib` or `lib==VERSION`");
    project.write("r.txt", &format!("own @ file://{}/ext\n", project.root.display()));
    project.run("check").ends(1).says("`./ext`");
}
