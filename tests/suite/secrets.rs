//! A token or a password in an address reaches no lock, log, report or layer, and the address can still be fetched.

use crate::support::project::files_below;
use crate::support::{Project, Ran, engine, given, gzip, sha256, tar};

const TOKEN: &str = "marker-of-the-secret";
const WHEEL: &str = "files/inhouse-1-py3-none-any.whl";

fn project() -> Project {
    let project = Project::on_stand_in("libc6 2.36\npython3 3.11\npython3-venv 3.11\npython3-dev 3.11", "");
    let project = project.with_python_index();
    project.wheel("inhouse 1", "");
    project
}

fn pyproject(name: &str, needs: &str) -> String {
    format!("[project]\nname = '{name}'\nversion = '1'\ndependencies = [{needs}]\n[build-system]\nrequires = []\n")
}

fn quiet(ran: Ran) -> Ran {
    assert!(!ran.stdout.contains(TOKEN) && !ran.stderr.contains(TOKEN), "{}{}", ran.stdout, ran.stderr);
    ran
}

/// Fetches the locked files as a second machine would, and returns how often `path` was asked for with the token.
fn fetch_afresh(project: &Project, path: &str) -> usize {
    project.server.state().requests.clear();
    let mut command = project.command("vendor --to bundle --locked --verbose");
    let cache = tempfile::tempdir().unwrap();
    quiet(Ran::of(command.env("PINFORGE_CACHE_DIR", cache.path()).env("ITS_TOKEN", TOKEN))).ok();
    assert!(!project.read("bundle/pinforge-vendor.json").contains(TOKEN));
    std::fs::remove_dir_all(project.root.join("bundle")).unwrap();
    project.server.requests(path).iter().filter(|request| request.line.contains(TOKEN)).count()
}

#[test]
fn the_query_of_a_wheel_or_an_archive_is_only_in_the_projects_files() {
    let project = project();
    let archive = tar(&[("lib/pyproject.toml".to_owned(), pyproject("lib", "").into(), 0o644)]);
    project.server.put("lib.tar.gz", gzip(&archive));
    let lines = format!("inhouse @ $SERVER/{WHEEL}?token={TOKEN}\nlib @ $SERVER/lib.tar.gz?key=a/{TOKEN}\n");
    project.write("r.txt", &lines);
    project.spec("python: {requirements: [r.txt]}");
    let reports = ["why inhouse", "why lib --format json", "list --format json", "export spdx", "export cyclonedx"];
    ["lock --verbose", "lock --check", "check"]
        .iter()
        .chain(&reports)
        .for_each(|line| drop(quiet(project.run(line)).ok()));
    let lock = project.read("pinforge.lock");
    assert!(!lock.contains(TOKEN));
    assert_eq!((fetch_afresh(&project, WHEEL), fetch_afresh(&project, "lib.tar.gz")), (1, 1));
    project.run("lock").ok();
    assert_eq!(project.read("pinforge.lock"), lock);
    for old in ["token=", "key="] {
        project.write("r.txt", &lines.replace(old, "other="));
        quiet(project.run("lock --check")).ends(1).says("error[lock-stale]");
    }
}

#[test]
fn a_query_from_a_variable_or_from_a_package_of_the_project_is_found_again() {
    let project = project();
    project.write("own/pyproject.toml", &pyproject("own", &format!("'inhouse @ $SERVER/{WHEEL}?token={TOKEN}'")));
    for line in ["./own".to_owned(), format!("inhouse @ $SERVER/{WHEEL}?token=${{ITS_TOKEN}}")] {
        project.write("r.txt", &line);
        project.spec("python: {requirements: [r.txt]}");
        quiet(Ran::of(project.command("lock").env("ITS_TOKEN", TOKEN))).ok();
        assert!(!project.read("pinforge.lock").contains(TOKEN), "{line}");
        assert_eq!(fetch_afresh(&project, WHEEL), 1, "{line}");
    }
}

#[test]
fn no_finding_shows_a_secret_in_any_format() {
    let project = project();
    let tool = format!("dest: /t, sha256: '{}'", sha256(""));
    for keys in [
        "python: {packages: ['gone @ $SERVER/gone-1-py3-none-any.whl?token=T']}",
        "python: {packages: ['gone @ $SERVER/gone.tar.gz?token=T']}",
        "python: {packages: ['gone @ git+$SERVER/gone.git@main?token=T']}",
        "python: {packages: ['--find-links $SERVER/links?token=T', gone]}",
        "python: {packages: [gone], indexes: [{url: '$SERVER/private?token=T', packages: [gone]}]}",
        "python: {packages: [gone], indexes: [{url: 'http://me:T@127.0.0.1/simple'}]}",
        "conda: {channels: ['$SERVER/t/T/main'], packages: [gone]}",
        "conda: {channels: ['$SERVER/main?token=T'], packages: [gone]}",
        "apt: {sources: [{name: own, url: '$SERVER/apt?token=T', suite: s, key: key.asc}]}",
        &format!("tools: [{{name: gone, url: '$SERVER/gone?token=T', {tool}}}]"),
        &format!("tools: [{{name: gone, url: 'http://me:T@127.0.0.1/gone', {tool}}}]"),
    ] {
        project.write("key.asc", &project.repository.public_key());
        let secret = keys.replace("=T", &format!("={TOKEN}")).replace(":T@", &format!(":{TOKEN}@"));
        project.spec(&secret.replace("/T/", &format!("/{TOKEN}/")));
        for format in ["text", "json", "sarif", "github"] {
            let ran = quiet(project.run(&format!("vendor --to bundle --verbose --format {format}")));
            assert!(format!("{}{}", ran.stdout, ran.stderr).contains("error"), "{keys}");
        }
        let lock = files_below(&project.root).into_iter().filter(|(path, _)| path.ends_with("pinforge.lock"));
        assert!(lock.into_iter().all(|(_, bytes)| !String::from_utf8_lossy(&bytes).contains(TOKEN)), "{keys}");
    }
}

#[test]
fn no_layer_holds_a_query() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["inhouse 1", "indexed 1"].iter().for_each(|wheel| project.wheel(wheel, ""));
    let tool = format!("served by {}", project.server.address);
    project.server.put("tool", tool.clone());
    project.spec(&format!(
        "python: {{packages: ['inhouse @ $SERVER/{WHEEL}?token={TOKEN}', '--find-links $SERVER/simple/indexed/?token={TOKEN}', indexed]}}\n\
         tools: [{{name: tool, url: '$SERVER/tool?token={TOKEN}', dest: /opt/tool, sha256: '{}'}}]",
        sha256(&tool)
    ));
    quiet(project.run("build --verbose")).ok();
    let image = project.tag("dev");
    assert_eq!(engine::inside(&image, &format!("grep -rl {TOKEN} /etc /opt /tmp /root /var/log || true")).trim(), "");
    assert!(!engine::docker(&format!("history --no-trunc {image}")).contains(TOKEN));
    assert!(!engine::docker(&format!("inspect {image}")).contains(TOKEN));
}
