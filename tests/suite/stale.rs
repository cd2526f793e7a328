//! What is kept is reused only while it is right. warm_equals_cold.rs searches for more such cases.

use crate::support::channel::Build;
use crate::support::engine::{self, inside};
use crate::support::{Fault, Project, given, gzip, need, tar, wait_until};

#[test]
fn reuse_takes_only_an_image_that_has_passed_the_same_tests() {
    let project = given!(engine::project(""));
    let (_registry, address) = given!(engine::registry(&project, ""));
    let build = format!("build --tag {address}/dev:{{{{inputs}}}} --reuse --push");
    project.spec("tests: [{run: 'true'}]");
    let first = project.run(&build).ok().stdout;
    assert_eq!(project.run(&build).ok().never_says("Tested").stdout, first);
    project.spec("tests: [{run: 'true'}, {run: 'false'}]");
    project.run(&build).ends(1).says("error[test-failed]");
}

#[test]
fn a_file_that_is_saved_during_a_build_stops_it() {
    let project = given!(engine::project(""));
    project.write("note", "as planned");
    project.server.put("late", "late");
    project.server.fail("late", Fault::Trickle, 1);
    let tool = format!("{{name: late, url: $SERVER/late, sha256: {}, dest: /bin/}}", crate::support::sha256("late"));
    project.spec(&format!("tools: [{tool}]\nsteps: [{{run: sleep 2}}, {{copy: {{src: note, dest: /note}}}}]"));
    let build = project.spawn("build");
    wait_until("the plan is made", || !project.server.requests("late").is_empty());
    project.write("note", "half done!");
    let ran = crate::support::Ran::from(build.wait_with_output().unwrap());
    assert_ne!(ran.says("note was changed while pinforge ran").code, Some(0));
    project.write("note", "as planned");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "cat /note"), "as planned");
}

#[test]
fn update_asks_again_for_an_index_and_for_an_address() {
    given!(need("python3"));
    let project = Project::on_stand_in("python3 3.11.2-1\npython3-venv 3.11.2-1", "").with_python_index();
    let publish = |version: u32| {
        project.wheel(&format!("listed {version}"), "");
        let text = format!("[project]\nname = 'direct'\nversion = '{version}'\n[build-system]\nrequires = []\n");
        project.server.put("main.tar.gz", gzip(&tar(&[("direct/pyproject.toml".to_owned(), text.into(), 0o644)])));
    };
    publish(1);
    project.spec("python: {packages: [listed, 'direct @ $SERVER/main.tar.gz']}");
    project.run("lock").ok();
    publish(2);
    project.run("lock").ok();
    assert_eq!(project.listed().join(" "), "direct=1 listed=1");
    project.run("update").ok();
    assert_eq!(project.listed().join(" "), "direct=2 listed=2");
}

#[test]
fn a_conda_info_that_the_file_does_not_bear_out_reaches_no_image() {
    let project = Project::on_stand_in("libc6 2.36\nOTHER=1", "");
    // The first request for the file is a Range request for its `info`, and gets that of a package with other files.
    let padding = crate::support::noise(1, 1 << 20);
    let build = |path: &str| Build::new("lib 1").file("lib/large", padding.clone()).file(path, "export A=b");
    let path = "channels/conda-forge/linux-64/lib-1-h0_0.conda";
    let served = |file: &str| {
        project.channel("conda-forge", &[build(file)]);
        project.server.state().files[&format!("/{path}")].to_vec()
    };
    let (forged, real) = (served("share/forged"), served("share/proper-and-with-a-longer-name"));
    project.spec("conda: {packages: [lib]}");
    // A zip archive ends in the length of its comment, and the comment.
    let comment = vec![b' '; real.len() - forged.len()];
    project.server.put(path, [&forged[..forged.len() - 2], &(comment.len() as u16).to_le_bytes(), &comment].concat());
    project.run("lock --verbose").ok().never_says("fetched whole");
    project.server.put(path, real);
    project.run("render").ends(3).says("are not those of the locked file");
    project.run("render").ok();
    let mut prefix =
        tar::Archive::new(std::fs::File::open(project.root.join("docker/dev/conda/1/prefix.tar")).unwrap());
    let names: String =
        prefix.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string()).collect();
    assert!(names.contains("share/proper") && !names.contains("forged"), "{names}");
}

#[test]
fn prune_removes_only_what_pinforge_wrote() {
    let project = Project::on_stand_in("libc6 2.36", "make 1");
    project.spec("apt: {packages: [make]}");
    project.run("vendor --to bundle").ok();
    let theirs = ["work/thesis/results.csv", "files/notes.txt", "named/data/set", "records/x", "mine"];
    for path in theirs.map(|path| project.cache.join(path)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "mine").unwrap();
    }
    project.run("cache prune --all");
    assert!(theirs.iter().all(|path| project.cache.join(path).exists()));
    assert_eq!(std::fs::read_dir(project.cache.join("files")).unwrap().count(), 1);
}

#[test]
fn a_wheels_file_goes_through_the_venvs_lib64_link() {
    let project = given!(engine::with_tools("")).with_python_index();
    project.wheel_with("toy 1", "", &[("$DATA/data/lib64/libtoy.a", "archive")]);
    project.spec("python: {from: base, venv: /v, packages: [toy]}");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "test -L /v/lib64 && cat /v/lib/libtoy.a"), "archive");
}
