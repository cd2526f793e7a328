//! Python packages that are built from a folder or a git repository.

use crate::support::engine::{self, docker, inside};
use crate::support::{Project, Ran, given, need};

/// A build backend that needs nothing, and says when it runs. Its wheel has the `.py` files, and one that it makes.
const BACKEND: &str = r#"import glob, os, random, zipfile
def metadata():
    return "Metadata-Version: 2.1\nName: own\nVersion: 1\nRequires-Dist: " + "li" + "b\n"
def build_wheel(folder, *more, **named):
    import base
    with zipfile.ZipFile(folder + "/own-1-py3-none-any.whl", "w") as wheel:
        for path in glob.glob("own/*.py"): wheel.write(path)
        wheel.writestr("own/built.py", f"against = {base.__version__}; run = {random.random()}; archs = {os.environ.get('TORCH_CUDA_ARCH_LIST')!r}")
        wheel.writestr("own-1.dist-info/METADATA", metadata())
        wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr("own-1.dist-info/RECORD", "")
    return "own-1-py3-none-any.whl"
"#;
const BUILD_SYSTEM: &str = "[build-system]\nrequires = ['base']\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
const STATIC: &str = "[project]\nname = 'own'\nversion = '1'\ndependencies = ['lib']\n";

fn package(project: &Project, folder: &str, metadata: &str) {
    ["lib 1", "base 1", "base 2", "extra 1"].iter().for_each(|wheel| project.wheel(wheel, ""));
    project.write(&format!("{folder}/pyproject.toml"), &format!("{metadata}{BUILD_SYSTEM}"));
    project.write(&format!("{folder}/backend.py"), BACKEND);
    project.write(&format!("{folder}/own/__init__.py"), "value = 1");
}

fn git(project: &Project, arguments: &str) -> String {
    let own =
        ["-C", "repository", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
    Ran::of(project.program("git").args(own).args(arguments.split(' '))).ok().stdout.trim().to_owned()
}

fn stand_in() -> Option<Project> {
    need("python3")?;
    Some(Project::on_stand_in("python3 3.11.2-1\npython3-venv 3.11.2-1\npython3-dev 3.11.2-1", "").with_python_index())
}

#[test]
fn a_git_requirement_stays_at_its_commit_until_it_is_updated() {
    let mut project = given!(need("git").and_then(|()| stand_in()));
    package(&project, "repository/sub", STATIC);
    project.write("repository/unique", project.root.to_str().unwrap());
    for arguments in ["init --quiet --initial-branch main", "add .", "commit --message one"] {
        git(&project, arguments);
    }
    let (first, url) = (git(&project, "rev-parse HEAD"), format!("git+file://{}/repository", project.root.display()));
    project.spec(&format!("python: {{packages: ['{url}@main#subdirectory=sub']}}"));
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "base=2 lib=1 own=1");
    project.write("repository/sub/own/__init__.py", "value = 2");
    git(&project, "commit --all --message two");
    project.run("why own").ok().says(&first);

    // Another machine, with other settings of git, makes the same archive of that commit.
    let kept = std::mem::replace(&mut project.cache, project.scratch.path().join("other"));
    project.take_uv_from(&kept);
    project.write("gitconfig", "[core]\nautocrlf = true");
    Ran::of(project.command("vendor --locked --to bundle").env("GIT_CONFIG_GLOBAL", project.root.join("gitconfig")))
        .ok();
    project.cache = kept;
    project.run("update own").ok().says("| own");
    assert!(project.read("pinforge.lock").contains(&git(&project, "rev-parse HEAD")));
    project.spec(&format!("python: {{packages: ['own @ {url}@nowhere']}}"));
    project.run("check").ends(1).says("no such branch, tag or commit").says("pinforge.yaml:5");
}

#[test]
fn a_folder_makes_the_lock_stale_only_when_what_it_needs_changes() {
    let project = given!(stand_in());
    package(&project, "ext", STATIC);
    project.spec("python: {packages: [./ext]}");
    project.run("lock").ok();
    project.write("ext/own/__init__.py", "value = 2");
    project.run("lock --check").ok();
    package(&project, "ext", &STATIC.replace("'lib'", "'lib', 'extra'"));
    project.run("lock --check").ends(1).says("error[lock-stale]");
    for (line, says) in [
        ("../ext", "outside the project"),
        ("./nothing", "error[file-unreadable]"),
        ("git+https://u:hush@example.com/x", "credentials"),
    ] {
        project.spec(&format!("python: {{packages: ['{line}']}}"));
        project.run("check").ends(1).says(says).never_says("hush");
    }
}

#[test]
fn what_git_or_docker_ignores_is_no_part_of_a_package() {
    let project = given!(stand_in());
    package(&project, ".", STATIC);
    ["data/large", ".env", ".venv/pyvenv.cfg", "own/__pycache__/x.pyc"].iter().for_each(|path| project.write(path, ""));
    project.write(".gitignore", "/data\r\n");
    project.write(".dockerignore", ".env");
    project.spec("python: {project: .}");
    project.run("render").ok();
    project.run("render --check").ok();
    let listed = project.read("docker/dev/.rendered");
    let own: Vec<&str> = listed.lines().filter_map(|path| path.strip_prefix("source/1/code/own/")).collect();
    assert_eq!(own, [".dockerignore", ".gitignore", "backend.py", "own/__init__.py", "pyproject.toml", "toy.asc"]);
}

#[test]
fn a_build_tells_its_needs_in_the_image_sees_the_locked_wheels_and_is_not_repeated() {
    let project = given!(engine::with_tools("")).with_python_index();
    package(&project, "ext", "");
    // The kept cache knows what the same files have told an earlier run.
    project.write("ext/pyproject.toml", &format!("{}\n# {}\n", project.read("ext/pyproject.toml"), project.base));
    let spec = |more: &str| {
        project.spec(&format!("python: {{packages: [base==1, ./ext{more}]}}\ncuda: {{archs: [sm_90, compute_90]}}\nallow: [{{code: arch-unsupported, reason: no toolkit}}]"))
    };
    spec("");
    project.run("check").ok().says("warning[not-followed]: what ./ext needs is not checked");
    let built = || {
        project.run("run dev -- python -c 'import lib, own.built as b; print(b.against, b.archs, b.run)'").ok().stdout
    };
    let first = built();
    assert!(first.starts_with("1 9.0;9.0+PTX 0."), "{first}");
    spec(", extra");
    assert_eq!(built(), first);
    spec(", \"./ext[tset]\"");
    project.run("lock").ok().says("own does not have an extra named `tset`");
}

#[test]
fn an_editable_package_comes_from_the_mounted_checkout_with_no_rebuild() {
    let project = given!(engine::with_tools("")).with_python_index();
    package(&project, ".", STATIC);
    project.spec("python: {packages: ['-e .']}");
    project.run("build").ok();
    project.write("own/__init__.py", "value = 2");
    project.write("own/new.py", "");
    let script = "cd / && python -c 'import own.built, own.new; print(own.value)'";
    assert_eq!(project.run(&format!("run dev -- sh -c \"{script}\"")).ok().never_says("Building").stdout, "2\n");
    assert_eq!(inside(&project.tag("dev"), "python -c 'import own; print(own.value)'"), "1");
}

#[test]
fn the_python_of_a_base_without_dpkg_keeps_what_it_has() {
    let project = given!(engine::with_tools("")).with_python_index();
    let wheels = [
        "torch 2.0+own",
        "torch 3",
        "small 1",
        "small 2",
        "user 1; Requires-Dist: torch; Requires-Dist: small>=2",
        "user 2; Requires-Dist: torch>=3",
    ];
    wheels.iter().for_each(|wheel| project.wheel(wheel, ""));
    let (base, index) = (project.tag("alma"), project.server.url("simple"));
    let install = format!(
        "python3 -m venv /opt/py && /opt/py/bin/pip install --isolated --index-url {index} torch==2.0+own small==1"
    );
    let other = r"rm -rf /var/lib/dpkg /etc/apt /usr/bin/dpkg* /usr/bin/apt* && printf 'ID=almalinux\nVERSION_ID=9.4\n' >/usr/lib/os-release";
    engine::derive(&base, &format!("FROM {}\nRUN {install} && {other}\nENV PATH=/opt/py/bin:$PATH", project.base));
    let spec = |keys: &str| {
        project.write("pinforge.yaml", &format!("version: 1\nenvironments:\n  dev: {{base: '{base}', {keys}}}"))
    };
    for (keys, says) in [
        ("apt: {packages: [git]}", "which is almalinux, has no dpkg"),
        ("python: {}", "write `from: base`"),
        ("python: {from: base, version: 3.9}", "the base has no CPython 3.9"),
        ("python: {from: base, packages: [torch>=3]}", "`torch>=3` would replace the base's torch 2.0+own"),
        ("python: {from: base, packages: [user==2]}", "only by replacing the base's torch 2.0+own"),
    ] {
        spec(keys);
        project.run("check").ends(1).says(says);
    }
    spec("python: {from: base, packages: [user]}");
    project.run("build").ok();
    assert_eq!(project.listed().join(" "), "small=2 user=1");
    assert!(project.read("pinforge.lock").contains("glibc: 36"));
    let versions = docker(&format!(
        "run --rm {} python -c 'import torch, small; print(torch.__version__, small.__version__)'",
        project.tag("dev")
    ));
    assert_eq!(versions, "2.0+own 2");
}
