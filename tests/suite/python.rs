//! Python requirements, with the real uv on a loopback index.

use crate::support::engine::{self, inside};
use crate::support::server::Request;
use crate::support::{Project, Ran, given, gzip, need, sha256, tar};

const INTERPRETERS: &str =
    "python3 3.11.2-1\npython3-venv 3.11.2-1\npython3-dev 3.11.2-1\npython3.12 3.12.1-1\npython3.12-venv 3.12.1-1";

fn stand_in() -> Option<Project> {
    need("python3")?;
    Some(Project::on_stand_in("libc6 2.31-13", INTERPRETERS).with_python_index())
}

#[test]
fn requirements_are_locked_as_pip_reads_them() {
    let project = given!(stand_in());
    for wheel in [
        "app 1; Provides-Extra: gpu; Requires-Dist: lib; Requires-Dist: kernels if extra == 'gpu'",
        "lib 1",
        "lib 2",
        "kernels 1",
        "old 1",
    ] {
        project.wheel(wheel, "");
    }
    project.write("requirements/main.txt", "\u{feff}-r more.txt\r\n-c limits.txt\r\nold ; python_version < '3.12'\r\n");
    project.write("requirements/more.txt", "App[gpu]  # why\n");
    project.write("requirements/limits.txt", "lib<2\n");
    project.spec(
        "python: [{requirements: [requirements/main.txt]}, {version: 3.12, requirements: [requirements/more.txt]}]",
    );
    project.run("lock").ok();
    let wheels = |project: &Project| {
        project.listed().into_iter().filter(|entry| !entry.starts_with("python3")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(wheels(&project), "app=1 app=1 kernels=1 kernels=1 lib=1 lib=2 old=1");
    assert!(
        project.listed().contains(&"python3.12-venv=3.12.1-1".to_owned())
            && !project.read("pinforge.lock").contains("/files/")
    );
    project.run("why kernels").ok().says("requirements/more.txt:1 asks for `App[gpu]`, which needs kernels");

    project.wheel("kernels 2", "");
    project.write("requirements/limits.txt", "");
    assert_eq!(wheels(&project), "app=1 app=1 kernels=1 kernels=1 lib=1 lib=2 old=1");
    project.run("update kernels").ok().says("| python | kernels | 1    | 2");
}

#[test]
fn the_patch_release_and_the_path_of_an_index_choose_wheels() {
    let project = given!(stand_in());
    for (folder, wheel) in [("cu121", "torchy 1+cu121"), ("cu124", "torchy 1+cu124")] {
        project.wheel(wheel, "");
        let page = project.server.state().files.remove("/simple/torchy/").unwrap();
        project.server.put(&format!("{folder}/torchy/"), page.to_vec());
    }
    project.wheel("patched 1", "");
    project.spec("python: {version: 3.12, requirements: [requirements.txt]}");
    let lines = "--extra-index-url $SERVER/cu121\n--trusted-host 127.0.0.1\ntorchy==1\npatched; python_full_version == '3.12.1'";
    project.write("requirements.txt", lines);
    project.run("render").ok();
    assert!(["torchy=1+cu121", "patched=1"].iter().all(|wheel| project.listed().contains(&wheel.to_string())));
    assert!(project.read("docker/dev/python/1/indexes.txt").contains("--trusted-host 127.0.0.1"));
    project.write("requirements.txt", &lines.replace("cu121", "cu124"));
    project.run("lock --check").ends(1).says("added --extra-index-url /cu124");
    assert!(project.listed().contains(&"torchy=1+cu124".to_owned()));
}

#[test]
fn a_missing_wheel_names_its_cause() {
    let project = given!(stand_in());
    let cases = [
        ("cp312-cp312-manylinux_2_17_x86_64", "no wheel fits Python 3.11"),
        ("cp311-cp311-manylinux_2_34_x86_64", "no wheel fits the image's glibc 2.31"),
        ("cp311-cp311-manylinux_2_17_aarch64", "no wheel fits the platform linux/amd64"),
    ];
    for (number, (tag, cause)) in cases.into_iter().enumerate() {
        project.wheel(&format!("native{number} 1 {tag}"), "");
        project.spec(&format!("python: {{packages: [native{number}]}}"));
        project.run("check").ends(1).says(&format!("error[no-wheel]: {cause}")).says("pinforge.yaml:5");
    }
    project.server.stop();
    project.spec("python: {packages: [other]}");
    project.run("check").ends(3);
}

#[test]
fn requirements_that_exclude_each_other_are_named() {
    let project = given!(stand_in());
    ["app 1; Requires-Dist: lib<2", "lib 1", "lib 2"].iter().for_each(|wheel| project.wheel(wheel, ""));
    project.spec("python: {packages: [app, lib==2]}");
    project
        .run("check")
        .ends(1)
        .says("error[python-unsolvable]: the Python requirements cannot all be met")
        .says("lib<2");
}

#[test]
fn an_index_gets_its_password_and_the_project_does_not() {
    let project = given!(stand_in());
    project.wheel("private 1", "");
    let guard = |prefix: &str| (prefix.to_owned(), "Basic bWU6aHVudGVyMg==".to_owned(), "Basic".to_owned());
    project.server.state().guards.extend([guard("/simple"), guard("/files")]);
    project.spec("python: {packages: [private]}");
    project.run("check").ends(3);
    project.settings("python-index: $SERVER/simple\ncredentials: [{url: '$SERVER', username: me, password: hunter2}]");
    project.run("render --verbose").ok().never_says("hunter2");
    project.run("vendor --to bundle --verbose").ok().never_says("hunter2");
    let written = crate::support::project::files_below(&project.root);
    assert!(!written.iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("hunter2")));
}

#[test]
fn what_pip_would_do_otherwise_is_said() {
    let project = given!(stand_in());
    project.wheel("app 1", "");
    project.spec("python: {packages: ['app[sokcs]']}");
    project.run("check").ok().says("does not have an extra named `sokcs`");
    project.spec("python: {requirements: [requirements.txt]}");
    let wheel = project.server.state().files["/files/app-1-py3-none-any.whl"].clone();
    for (hash, code) in [("0".repeat(64), 1), (crate::support::sha256(&*wheel), 0)] {
        project.write("requirements.txt", &format!("app==1 \\\n  --hash=sha256:{hash}\n"));
        project.run("check").ends(code);
    }
    for (text, cause) in [("# a\rapp\r", "carriage return alone"), ("app; platform_release > '5'", "about the kernel")]
    {
        project.write("requirements.txt", text);
        project.run("check").ends(1).says("error[requirement-invalid]").says(cause);
    }
}

/// An sdist with its own build backend, which leaves `mark` behind wherever it runs.
fn sdist(project: &Project, mark: &str) {
    let backend = format!(
        "import zipfile\nopen({mark:?}, 'w')\ndef build_wheel(folder, *more, **named):\n  name = 'source-1-py3-none-any.whl'\n  with zipfile.ZipFile(folder + '/' + name, 'w') as wheel:\n    \
         wheel.writestr('source.py', 'import lib')\n    wheel.writestr('source-1.dist-info/METADATA', open('PKG-INFO').read())\n    wheel.writestr('source-1.dist-info/RECORD', '')\n    \
         wheel.writestr('source-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any')\n  return name\n"
    );
    let files = [
        ("PKG-INFO", "Metadata-Version: 2.1\nName: source\nVersion: 1\nRequires-Dist: lib\n"),
        ("pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"),
        ("backend.py", &backend),
    ];
    project.python_file(
        "source",
        "source-1.tar.gz",
        gzip(&tar(&files.map(|(name, text)| (format!("source-1/{name}"), text.into(), 0o644)))),
    );
}

#[test]
fn wheels_and_an_sdist_are_installed_offline_and_no_code_runs_on_the_host() {
    let project = given!(engine::with_tools("python3-dev 3.11.2-1")).with_python_index();
    let mark = format!("/tmp/{}", project.tag("built").replace(':', "-"));
    sdist(&project, &mark);
    project.wheel("lib 1", "");
    project.spec("python: {packages: [source, --only-binary source]}");
    project.run("check").ends(1).says("error[no-wheel]: source has only an sdist").says("from-source: [source]");
    project.spec("apt: {sources: [$TOY]}\npython: [{packages: [source], from-source: [source]}, {venv: /opt/second, packages: [lib]}]");
    project.run("build").ok().says("Passed /opt/second has the locked wheels");
    assert_eq!(
        inside(&project.tag("dev"), &format!("ls {mark}; python -c 'import source, sys; print(sys.prefix)'")),
        format!("{mark}\n/opt/venv")
    );
    assert!(!std::path::Path::new(&mark).exists());
    project.run(&format!("diff dev {} --exit-code", project.tag("dev"))).ok();

    project.run("render").ok();
    let index = format!("PIP_INDEX_URL={}", project.server.url("simple"));
    Ran::of(
        engine::buildkit()
            .args(["build", "--network", "host", "--build-arg", &index, "--tag", &project.tag("plain")])
            .arg(project.root.join("docker/dev")),
    )
    .ok();
    project.run(&format!("diff {} {} --exit-code", project.tag("dev"), project.tag("plain"))).ok();
}

#[test]
fn without_uv_or_pip_it_says_how_to_get_one() {
    let project = Project::on_stand_in("", INTERPRETERS);
    project.spec("python: {packages: [lib]}");
    Ran::of(project.command("check").env("PATH", "/nothing")).ends(3).says("error[no-uv]").says("docs.astral.sh");
}

#[test]
fn the_hosts_uv_settings_steer_nothing() {
    let project = given!(stand_in());
    ["lib 1", "lib 2"].iter().for_each(|wheel| project.wheel(wheel, ""));
    project.spec("python: {packages: [lib>=1]}");
    project.write("uv.toml", "resolution = 'lowest'");
    Ran::of(project.command("lock").env("UV_RESOLUTION", "lowest").env("UV_EXCLUDE_NEWER", "2001-01-01")).ok();
    assert!(project.listed().contains(&"lib=2".to_owned()));
}

#[test]
fn a_changed_hash_makes_the_lock_stale() {
    let project = given!(stand_in());
    project.wheel("lib 1", "");
    let hash = sha256(&**project.server.state().files.get("/files/lib-1-py3-none-any.whl").unwrap());
    project.spec("python: {requirements: [r.txt]}");
    project.write("r.txt", &format!("lib==1 \\\n  --hash=sha256:{hash}"));
    project.run("lock").ok();
    project.write("r.txt", &format!("lib==1 --hash=sha256:{}", sha256("other")));
    project.run("lock --check").ends(1).says("error[lock-stale]");
}

#[test]
fn a_yanked_release_gets_a_warning_for_as_long_as_it_is_locked() {
    let project = given!(stand_in());
    project.wheel("lib 1", "");
    let page = String::from_utf8(project.server.state().files["/simple/lib/"].to_vec()).unwrap();
    project.server.put("simple/lib/", page.replace("<a ", "<a data-yanked=\"it eats files\" "));
    project.spec("python: {packages: [lib==1]}");
    project.run("lock").ok().says("warning[release-yanked]").says("it eats files");
    project.run("check --locked").ok().says("warning[release-yanked]");
}

#[test]
fn a_wheel_whose_index_gives_no_hash_is_downloaded_once() {
    let project = given!(stand_in());
    project.wheel("plain 1", "");
    let file = "plain-1-py3-none-any.whl";
    // With its metadata beside it, whatever asks for the wheel itself is a download.
    project.server.put("simple/plain/", format!(r#"<a href="/files/{file}" data-core-metadata="true">{file}</a>"#));
    project.server.put(&format!("files/{file}.metadata"), "Metadata-Version: 2.1\nName: plain\nVersion: 1\n");
    project.spec("python: {packages: [plain]}");
    project.run("check").ok().says("to learn its hash");
    for command in ["lock", "check --locked", "vendor --to bundle"] {
        project.run(command).ok();
    }
    let requests = project.server.requests(file).into_iter();
    let is_for_all =
        |request: &Request| !["range", "if-none-match"].iter().any(|name| request.headers.contains_key(*name));
    assert_eq!(requests.filter(|request| is_for_all(request) && request.path.ends_with(".whl")).count(), 1);
}
