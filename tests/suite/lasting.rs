//! Snapshots, vendor bundles, mirrors, proxies, credentials and the cache.

use std::process::Command;

use crate::support::engine::{self, docker, has_image, inside};
use crate::support::project::files_below;
use crate::support::repository::packages;
use crate::support::{Fault, Package, Project, Ran, Repository, Server, given, need, sha256};

const SNAPSHOTS: &str = "apt: {packages: [make], sources: [{name: toy, url: $SERVER/toy, suite: stable, key: toy.asc, snapshots: $SERVER/snapshots}]";

#[test]
fn a_file_that_left_its_mirror_comes_from_the_snapshot_service() {
    let project = Project::on_stand_in("", "make 1");
    project.settings("snapshots: true");
    project.spec(&format!("{SNAPSHOTS}}}"));
    project.run("lock").ok();
    let file = project.server.state().files["/toy/pool/make_1_all.deb"].to_vec();
    project.offer("make 2");
    project.run("vendor --to bundle").ends(1).says("error[locked-file-gone]").says("update --missing");
    project.server.fail("/snapshots/", Fault::Status(503), 99);
    project.run("update --missing").ok();
    assert_eq!(project.listed(), ["make=1"]);
    project.server.mend();
    project.server.put("snapshots/20240101T000000Z/pool/make_1_all.deb", file);
    project.run("check").ok().says("comes from the snapshot service");
    project.run("vendor --to bundle").ok().says("from the snapshot service");
}

#[test]
fn the_rendered_script_falls_back_on_the_snapshot_service() {
    let project = given!(engine::project("extra 1"));
    project.spec(&format!("{SNAPSHOTS}}}").replace("make", "extra"));
    project.run("render").ok();
    let file = project.server.state().files["/toy/pool/extra_1_all.deb"].to_vec();
    project.offer("extra 2");
    project.server.put("snapshots/20240101T000000Z/pool/extra_1_all.deb", file);
    let script = "./setup.packages.sh packages/1-* >&2 && cat /usr/share/toy/extra";
    let mount = format!("--volume {}/docker/dev:/setup:ro --workdir /setup", project.root.display());
    assert_eq!(docker(&format!("run --rm --network host {mount} {} sh -c '{script}'", project.base)), "1");
}

#[test]
fn an_update_that_moves_nothing_leaves_the_lock_as_it_is() {
    let mut project = Project::on_stand_in("", "make 1");
    project.spec(&format!("{SNAPSHOTS}}}"));
    project.run("lock").ok();
    let lock = project.read("pinforge.lock");
    project.repository.date = "Tue, 02 Jan 2024";
    project.offer("make 1\nother 1");
    project.run("update").ok();
    assert!(lock.contains("20240101T") && project.read("pinforge.lock") == lock);
}

#[test]
fn a_snapshot_may_be_past_its_date_and_never_unsigned() {
    let mut project = Project::on_stand_in("", "make 2");
    project.spec(&format!("{SNAPSHOTS}, snapshot: 20240102T000000Z}}"));
    project.settings("snapshots: true");
    (project.repository.folder, project.repository.release) =
        ("snapshots/20240102T000000Z".to_owned(), "Valid-Until: Mon, 08 Jan 2024 00:00:00 UTC\n".to_owned());
    project.offer("make 1");
    assert_eq!(project.listed(), ["make=1"]);
    Repository::new(&project.repository.folder, "stable").publish(&project.server, &packages("make 1"));
    project.clear_cache();
    project.run("check").ends(1).says("error[key-unknown]");
}

#[test]
fn a_remembered_signature_covers_no_other_key_and_no_other_bytes() {
    let project = Project::on_stand_in("", "make 1");
    project.spec("apt: {sources: [$TOY], packages: [make]}");
    project.run("check").ok();
    project.write("toy.asc", &Repository::new("other", "stable").public_key());
    project.run("check").ends(1).says("error[key-unknown]");
    project.write("toy.asc", &project.repository.public_key());
    let signed = String::from_utf8(project.server.state().files["/toy/dists/stable/InRelease"].to_vec()).unwrap();
    project.server.put("toy/dists/stable/InRelease", signed.replace("Jan 2024", "Jan 2029"));
    project.run("check").ends(1).says("error[signature-bad]");
}

#[test]
fn a_vendored_build_needs_no_server_no_cache_and_no_base() {
    let mut project = given!(engine::with_tools("make-more 1")).with_python_index();
    project.wheel("lib 1", "");
    project.server.put("tool", "tool");
    project.spec(&format!("apt: {{sources: [$TOY], packages: [make-more]}}\npython: {{packages: [lib]}}\ntools: [{{name: t, url: $SERVER/tool, sha256: {}, dest: /t}}]", sha256("tool")));
    project.run("vendor --to bundle").ok();
    project.server.stop();
    docker(&format!("rmi --force {}", docker(&format!("images --quiet {}", project.base))));
    project.cache = project.scratch.path().join("empty");
    project.run("build --offline").ends(3).says("--offline is set");
    project.run("build --offline --vendor bundle").ok();
    assert_eq!(inside(&project.tag("dev"), "cat /t /usr/share/toy/make-more; python -c 'import lib'"), "tool1");
}

#[test]
fn every_command_that_reads_works_offline() {
    let project = Project::on_stand_in("", "make 1");
    project.spec("apt: {packages: [make]}");
    project.run("check --offline").ends(3).says("--offline");
    project.run("vendor --to bundle").ok();
    project.server.stop();
    std::fs::remove_file(project.root.join("pinforge.lock")).unwrap();
    for command in [
        "check",
        "lock",
        "list",
        "why make",
        "update",
        "render",
        "vendor --to again",
        "export spdx",
        "diff dev pinforge.lock",
        "doctor",
        "cache",
    ] {
        project.run(&format!("{command} --offline")).ok();
    }
}

#[test]
fn a_mirror_changes_neither_lock_nor_rendering_and_keeps_its_password() {
    let project = Project::on_stand_in("", "make 1");
    project.spec("apt: {packages: [make]}");
    project.run("render --to direct").ok();
    let (lock, mirror, storage) = (project.read("pinforge.lock"), Server::start(), Server::start());
    let files = project.server.state().files.clone();
    (mirror.state().files, storage.state().files) = (files.clone(), files);
    project.server.remove("/toy/");
    mirror.state().guards.push(("/".to_owned(), "Basic bWU6aHVudGVyMg==".to_owned(), "Basic".to_owned()));
    mirror.fail("/pool/", Fault::Redirect(storage.url("")), 99);
    std::fs::remove_file(project.root.join("pinforge.lock")).unwrap();
    project.clear_cache();

    project.settings(&format!("mirrors: {{'$SERVER/toy': '{}'}}", mirror.url("toy")));
    project.run("check").ends(3).says("401");
    project.settings(&format!("mirrors: {{'$SERVER/toy': 'http://me:hunter2@{}/toy'}}", mirror.address));
    project.run("render --to mirrored --verbose").ok().never_says("hunter2");
    project.run("vendor --to bundle --verbose").ok().never_says("hunter2");
    assert!(
        project.read("pinforge.lock") == lock
            && files_below(&project.root.join("direct")) == files_below(&project.root.join("mirrored"))
    );
    assert!(storage.requests("make_1").iter().map(|request| request.headers.get("authorization")).eq([None]));
    let everything = [files_below(&project.root), files_below(&project.cache)].concat();
    assert!(!everything.iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("hunter2")));

    project.settings(&format!("mirrors: {{'$SERVER/toy': '{}'}}", mirror.url("toy")));
    std::fs::write(
        project.scratch.path().join("netrc"),
        format!("machine {} login me password hunter2", mirror.address),
    )
    .unwrap();
    project.run("update").ok();
}

#[test]
fn the_usual_proxy_variables_are_followed() {
    let (project, proxy) = (Project::on_stand_in("", "make 1"), Server::start());
    project.spec("apt: {packages: [make]}");
    proxy.state().files = std::mem::take(&mut project.server.state().files);
    Ran::of(
        project
            .command("check")
            .env("HTTP_PROXY", proxy.url(""))
            .env("http_proxy", proxy.url(""))
            .env("NO_PROXY", "")
            .env("no_proxy", ""),
    )
    .ok();
    assert!(project.server.requests("").is_empty());
}

#[test]
fn a_private_ca_comes_from_the_settings() {
    given!(need("openssl").and(need("python3")));
    let project = Project::on_stand_in("", "make 1");
    project.certificates();
    project
        .server
        .state()
        .files
        .clone()
        .iter()
        .filter(|(path, _)| path.starts_with("/toy/"))
        .for_each(|(path, bytes)| project.write_bytes(&path[1..], bytes));
    let serve = "import http.server as h, os, ssl\ns = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\nc = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)\n\
                 c.load_cert_chain('cert.pem', 'key.pem')\ns.socket = c.wrap_socket(s.socket, server_side=True)\n\
                 open('new', 'w').write(str(s.server_port))\nos.rename('new', 'port')\ns.serve_forever()";
    let _server = engine::Daemon::start(project.program("python3").args(["-c", serve]));
    crate::support::wait_until("the server listens", || project.root.join("port").exists());
    project.spec("apt: {packages: [make]}");
    let mirror = format!("mirrors: {{'$SERVER/toy': 'https://127.0.0.1:{}/toy'}}", project.read("port"));
    project.settings(&mirror);
    project.run("check").ends(3).says("certificate");
    project.settings(&format!("{mirror}\nca-files: [{}/ca.pem]", project.root.display()));
    project.run("check").ok();
}

#[test]
fn pruning_takes_old_files_and_pinforges_own_images_only() {
    let project = given!(engine::project("extra 1"));
    project.spec("apt: {sources: [$TOY], packages: [extra]}");
    project.run("build").ok();
    let size = |arguments: &str| project.run(&format!("cache {arguments} --format json")).ok().json()["cache"].clone();
    let before = size("");
    assert!(before["bytes"].as_u64() > Some(0) && before["images"].as_u64() > Some(1) && size("prune") == before);
    let after = size("prune --all");
    assert!(after["bytes"] == 0 && after["images"] == 0 && has_image(&project.tag("dev")) && has_image(&project.base));
}

#[test]
fn two_uncached_builds_have_one_id() {
    let project = given!(engine::with_tools("")).with_python_index();
    let noisy = "echo $$ $(date +%N) | tee /etc/machine-id /var/log/alternatives.log; useradd --system noisy; ldconfig";
    project
        .repository
        .publish(&project.server, &[Package::new("noisy 1").postinst(&format!("touch /etc/machine-id; {noisy}"))]);
    project.wheel("lib 1", "WORDS = 'a' in {'a', 'b', 'c'}");
    project.spec("apt: {sources: [$TOY], packages: [noisy]}\npython: {packages: [lib]}");
    let [first, second] = ["one", "two"].map(|name| {
        project.run(&format!("build --no-cache --tag {}", project.tag(name))).ok().says("Building");
        engine::docker(&format!("images --quiet --no-trunc {}", project.tag(name)))
    });
    assert_eq!(first, second);
}

#[test]
fn completions_and_the_schema_are_printed() {
    let project = Project::new("");
    project.write("completions", &project.run("completions bash").ok().says("--shell-on-failure").stdout);
    Ran::of(Command::new("bash").arg("-n").arg(project.root.join("completions"))).ok();
    assert!(project.run("schema").ok().json()["$defs"]["Apt"]["properties"]["allow-held-change"].is_object());
}
