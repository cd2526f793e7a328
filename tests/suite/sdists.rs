//! Packages that have no wheel: locked as uv would, and built apart from the image's packages.

use crate::support::engine::{self, inside};
use crate::support::{Project, given, gzip, need, tar};

/// A build backend that writes into the wheel which versions of some modules it could import.
const BACKEND: &str = r#"import importlib.util, os, zipfile
def build_wheel(folder, settings=None, *more):
    fields = open("PKG-INFO").read()
    name, version = (line.split(": ")[1] for line in fields.splitlines()[1:3])
    if os.path.exists("fails"): raise RuntimeError("the toy's own words")
    seen = {own: __import__(own).__version__ for own in ("helper", "lib", "torch") if importlib.util.find_spec(own)}
    with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        def add(path, text): wheel.writestr(zipfile.ZipInfo(path), text)
        add(f"{name}.py", f"seen = {seen!r}; settings = {settings!r}; flavour = {os.environ.get('FLAVOUR')!r}")
        add(f"{name}-{version}.dist-info/METADATA", fields)
        add(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        add(f"{name}-{version}.dist-info/RECORD", "")
    return f"{name}-{version}-py3-none-any.whl"
"#;

pub fn sdist(project: &Project, name: &str, version: &str, files: &[(&str, &str)]) {
    let metadata = format!("Metadata-Version: 1.1\nName: {name}\nVersion: {version}\n");
    // Each project's own, so that no test takes another's built wheel from the cache.
    let all =
        [("PKG-INFO", &*metadata), ("served-by", &*project.server.address)].into_iter().chain(files.iter().copied());
    let all: Vec<_> = all.map(|(path, text)| (format!("{name}-{version}/{path}"), text.into(), 0o644)).collect();
    project.python_file(name, &format!("{name}-{version}.tar.gz"), gzip(&tar(&all)));
}

fn built_with(project: &Project, name: &str, requires: &str, more: &[(&str, &str)]) {
    let pyproject = format!("[build-system]\nrequires = [{requires}]\nbuild-backend = 'toy_backend'\n");
    sdist(project, name, "1", &[&[("pyproject.toml", &*pyproject)], more].concat());
}

fn with_wheels(project: Project) -> Project {
    let project = project.with_python_index();
    project.wheel("toy-backend 1", BACKEND);
    let wheels = [
        "helper 1",
        "helper 2",
        "lib 1",
        "lib 2",
        "torch 1; Requires-Dist: lib",
        "torch 2",
        "other 1",
        "setuptools 80",
        "wheel 1",
    ];
    wheels.iter().for_each(|line| project.wheel(line, ""));
    project
}

fn stand_in(index: &str) -> Option<Project> {
    need("python3")?;
    Some(with_wheels(Project::on_stand_in(
        "libc6 2.31-13\npython3 3.11.2-1\npython3-venv 3.11.2-1\npython3.11 3.11.2-1",
        index,
    )))
}

#[test]
fn the_newest_release_is_locked_though_it_needs_an_sdist_and_no_code_runs() {
    let project = given!(stand_in(""));
    ["app 1", "app 2; Requires-Dist: old[more]"].iter().for_each(|line| project.wheel(line, ""));
    let marker = project.root.join("has-run");
    let setup = format!("open({marker:?}, 'w')\nsetup(install_requires=compute())");
    sdist(
        &project,
        "old",
        "1",
        &[
            ("setup.py", &setup),
            ("old.egg-info/requires.txt", "lib<2\n[more]\nother\n[:sys_platform == 'win32']\nabsent"),
        ],
    );
    project.spec("python: {packages: [app]}");
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), "app=2 lib=1 old=1 other=1");
    assert!(!marker.exists());
    assert!(project.read("pinforge.lock").contains("setuptools: setuptools-80-py3-none-any.whl#"));
    project.run("check --deny warnings").ok();

    // What a build gets stays until it is updated, as all else does.
    project.wheel("setuptools 81", "");
    project.spec("python: {packages: [app, helper]}");
    project.run("lock").ok();
    assert!(project.read("pinforge.lock").contains("setuptools-80"));
    project.run("update setuptools").ok();
    assert!(project.read("pinforge.lock").contains("setuptools-81"));

    project.spec("python: {packages: [app, '--only-binary :all:']}");
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "app=1");
}

#[test]
fn an_sdist_with_no_pkg_info_is_read_from_its_setup_py() {
    let project = given!(stand_in(""));
    for (name, needs) in [("plain", "['lib']"), ("computed", "compute()")] {
        let setup = format!("setup(name='{name}', install_requires={needs})");
        project.python_file(
            name,
            &format!("{name}-1.tar.gz"),
            gzip(&tar(&[("code/setup.py".to_owned(), setup.into(), 0o644)])),
        );
    }
    project.spec("python: {packages: [plain]}");
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "lib=2 plain=1");
    project.spec("python: {packages: [computed]}");
    project.run("lock").ends(1).says("ask for it as `computed @ ADDRESS`");
}

#[test]
fn a_build_that_lacks_its_compiler_is_told_and_one_that_has_it_gets_pythons_headers() {
    let project = given!(stand_in("gcc 12; Provides: c-compiler\nlibc6-dev 1\npython3-dev 3.11.2-1"));
    project.wheel("native 1 cp310-cp310-manylinux2014_x86_64", "");
    sdist(
        &project,
        "native",
        "1",
        &[("setup.py", "setup(ext_modules=[Extension('native', ['native.c'])])"), ("native.c", "")],
    );
    project.write("packages.txt", "");
    project.spec("apt: {manifests: [packages.txt]}\npython: {packages: [native]}");
    project
        .run("check")
        .ok()
        .says("warning[no-wheel]: no wheel fits Python 3.11, so native 1 is built from source")
        .says("native 1 has wheels for Python 3.10")
        .says("warning[compiler-missing]");
    project.run("check --fix").ok();
    project.run("lock").ok().never_says("compiler-missing");
    assert_eq!(project.listed().join(" "), "gcc=12 libc6-dev=1 python3-dev=3.11.2-1 native=1");
    project.run("lock --check").ok();
}

#[test]
fn on_a_bootstrap_a_compiler_that_is_surely_lacking_is_an_error() {
    let project = with_wheels(given!(engine::on_debian()));
    let setup = |optional: &str| format!("setup(ext_modules=[Extension('a', ['a.c']{optional})])");
    sdist(&project, "sure", "1", &[("setup.py", &setup("")), ("a.c", "")]);
    sdist(&project, "unsure", "1", &[("setup.py", &setup(", optional=True")), ("a.c", "")]);
    for (name, code, says) in [("sure", 1, "error[compiler-missing]"), ("unsure", 0, "warning[compiler-missing]")] {
        let keys = format!("base: {{bootstrap: debian/bookworm}}, python: {{packages: [{name}]}}");
        project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{dev: {{{keys}}}}}"));
        project.run("check").ends(code).says(says).says("add `gcc`, `libc6-dev`");
    }
}

#[test]
fn an_sdist_sees_only_its_build_requirements_and_the_images_torch() {
    let project = with_wheels(given!(engine::with_tools("")));
    built_with(&project, "plain", "'toy-backend', 'helper<2'", &[]);
    built_with(&project, "kernels", "'toy-backend', 'torch'", &[]);
    built_with(&project, "beside", "'toy-backend'", &[]);
    let spec = |more: &str| {
        project.spec(&format!("python: {{from: base, venv: /v, packages: [plain, kernels, helper, torch==1{more}]}}"))
    };
    spec("");
    project.run("build").ok();
    let script = "python -c 'import plain, kernels; print(plain.seen, kernels.seen)'; python -c 'import toy_backend' 2>&1 | tail -n 1";
    let expected = "{'helper': '1'} {'lib': '2', 'torch': '1'}\nModuleNotFoundError: No module named 'toy_backend'";
    assert_eq!(inside(&project.tag("dev"), script), expected);
    assert_eq!(inside(&project.build_plainly("dev", &["PIP_INDEX_URL=$SERVER/simple".to_owned()]), script), expected);

    project.wheel_with("hooked 1", "", &[("hooked.pth", "")]);
    spec(", hooked, setuptools");
    project.run("build --verbose").ok().says("plain is built already").says("kernels is built already");

    project.spec("python: {from: base, venv: /v, packages: [beside, helper], from-source: [beside]}");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "python -c 'import beside; print(beside.seen)'"), "{'helper': '2'}");
}

#[test]
fn a_projects_settings_reach_the_build_and_a_bundle_has_what_it_needs() {
    let mut project = with_wheels(given!(engine::with_tools("")));
    built_with(&project, "plain", "'toy-backend'", &[]);
    project.write(
        "pyproject.toml",
        "[project]\nname = 'own'\nversion = '1'\ndependencies = ['plain', 'lib==1']\n[tool.uv]\n\
         build-constraint-dependencies = ['helper<2']\n\
         extra-build-dependencies.plain = ['helper', {requirement = 'lib', match-runtime = true}]\n\
         extra-build-variables.plain.FLAVOUR = 'a $b'\nconfig-settings-package.plain.mode = 'fast one'\n",
    );
    project.spec("python: {from: base, venv: /v, project: .}");
    project.run("vendor --to bundle").ok();
    project.server.stop();
    project.cache = project.scratch.path().join("empty");
    project.run("build --offline --vendor bundle").ok();
    assert_eq!(
        inside(&project.tag("dev"), "python -c 'from plain import *; print(seen, settings, flavour)'"),
        "{'helper': '1', 'lib': '1'} {'mode': 'fast one'} a $b"
    );
}

#[test]
fn a_folder_whose_build_needs_other_versions_than_the_image_gets_them_for_itself() {
    let project = with_wheels(given!(engine::with_tools("")));
    project.write("ext/PKG-INFO", "Metadata-Version: 2.1\nName: ext\nVersion: 1\n");
    project.write(
        "ext/pyproject.toml",
        "[project]\nname = 'ext'\nversion = '1'\n[build-system]\nrequires = ['toy-backend', 'helper>=2']\nbuild-backend = 'toy_backend'\n",
    );
    project.spec("python: {from: base, venv: /v, packages: [./ext, helper==1, lib]}");
    project.run("build").ok();
    project.run("check --deny warnings").ok();
    let script = "python -c 'import ext, helper; print(ext.seen, helper.__version__)'";
    assert_eq!(inside(&project.tag("dev"), script), "{'helper': '2', 'lib': '2'} 1");
}

#[test]
fn a_failed_build_ends_with_its_own_exception() {
    let project = with_wheels(given!(engine::with_tools("")));
    built_with(&project, "broken", "'toy-backend'", &[("fails", "")]);
    project.spec("python: {from: base, venv: /v, packages: [broken]}");
    project
        .run("build")
        .ends(1)
        .says("RuntimeError: the toy's own words")
        .says("broken could not be built")
        .never_says("full command");
}

#[test]
fn a_built_wheel_comes_from_the_teams_cache_though_the_image_beneath_it_differs() {
    let mut project = with_wheels(given!(engine::with_tools("")));
    let (with_uv, (_registry, address)) = (project.cache.clone(), given!(engine::registry(&project, "")));
    project.wheel("random-backend 1", &BACKEND.replace("seen = {seen!r}", "seen = '{os.urandom(8).hex()}'"));
    let pyproject = "[build-system]\nrequires = ['random-backend']\nbuild-backend = 'random_backend'\n";
    sdist(&project, "native", "1", &[("pyproject.toml", pyproject)]);
    let mut on_machine = |name: &str, more: &str, flag: &str| {
        project.cache = project.scratch.path().join(name);
        project.take_uv_from(&with_uv);
        project.spec(&format!("python: {{from: base, venv: /v, packages: [native{more}]}}"));
        project.run(&format!("build --cache-{flag} {address}/cache")).ok();
        inside(&project.tag("dev"), "python -c 'import native; print(native.seen)'")
    };
    assert_eq!(on_machine("first", "", "to"), on_machine("second", ", other", "from"));
}
