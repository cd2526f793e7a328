//! `bisect`, `update --verify`, and why an update stays where it is.

use serde_json::Value;

use crate::support::channel::Build;
use crate::support::engine::{self, docker};
use crate::support::{Project, Ran, given, sha256, wait_until};

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|change| change["name"].as_str().unwrap()).collect()
}

fn keep_as_good(project: &Project) {
    project.run("lock").ok();
    std::fs::copy(project.root.join("pinforge.lock"), project.root.join("good.lock")).unwrap();
}

fn bisect(project: &Project, script: &str) -> Ran {
    Ran::of(project.command("bisect good.lock --format json -- sh -ec").arg(script))
}

fn image_count(project: &Project) -> usize {
    docker(&format!("images --quiet --filter label={}", project.label.as_ref().unwrap())).lines().count()
}

#[test]
fn a_wheel_is_named_with_its_first_bad_release_and_a_pin_and_every_try_fits_together() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["app 1; Requires-Dist: lib<2", "lib 1", "core 1", "other 1"]
        .iter()
        .for_each(|line| project.wheel(line, "works = True"));
    project.spec("python: {from: base, venv: /v, packages: [app, core, other]}");
    keep_as_good(&project);
    let later = [
        "app 2; Requires-Dist: lib>=2; Requires-Dist: new",
        "lib 2",
        "new 1",
        "other 2",
        "core 2",
        "core 3; Requires-Dist: other>=2",
        "core 4",
        "core 5; Requires-Dist: other>=2",
    ];
    later.iter().for_each(|line| project.wheel(line, "works = __name__ != 'core' or __version__ < '3'"));
    project.run("update").ok();
    project.run("run dev -- true").ok();
    let (lock, images) = (project.read("pinforge.lock"), image_count(&project));

    let found =
        bisect(&project, "pip check >/dev/null || touch unfit; python -c 'import core; assert core.works'").ok().json();
    assert_eq!((names(&found["changes"]), names(&found["needed"])), (vec!["core"], vec!["other"]));
    assert_eq!((&found["first_bad"][0]["version"], &found["pin"]), (&"3".into(), &"pip:core<3".into()));
    assert!(found["output"].as_str().unwrap().ends_with("AssertionError"));
    assert!(!project.root.join("unfit").exists());
    assert_eq!((project.read("pinforge.lock"), image_count(&project)), (lock, images));

    let tied = bisect(&project, "python -c 'import lib; assert lib.__version__ == \"1\"'").ok().json();
    assert_eq!((names(&tied["changes"]), names(&tied["needed"])), (vec!["app", "lib"], vec!["new"]));
}

#[test]
fn a_debian_package_a_conda_package_a_tool_and_the_base_are_each_found() {
    let project = given!(engine::project("one 1; Depends: libone (= 1)\nlibone 1\ntwo 1"));
    let spec = |version: &str| {
        project.server.put(&format!("kit-{version}"), version);
        let tool = format!(
            "{{name: kit, version: {version}, url: $SERVER/kit-{version}, sha256: {}, dest: /kit}}",
            sha256(version)
        );
        project.spec(&format!(
            "apt: {{sources: [$TOY], packages: [one, two]}}\nconda: {{packages: [top]}}\ntools: [{tool}]"
        ));
    };
    project.channel("conda-forge", &[Build::new("top 1; low"), Build::new("low 1")]);
    spec("old");
    keep_as_good(&project);
    project.offer("one 1; Depends: libone (= 1)\none 2; Depends: libone (= 2)\nlibone 1\nlibone 2\ntwo 1\ntwo 2");
    project.channel("conda-forge", &["top 1; low", "top 2; low >=2", "low 1", "low 2", "low 3"].map(Build::new));
    spec("new");
    project.run("update").ok();

    let blamed = |script: &str| {
        let found = bisect(&project, script).ok().json();
        (names(&found["changes"]).join(" "), found["pin"].as_str().unwrap_or("").to_owned())
    };
    assert_eq!(blamed("grep 1 /usr/share/toy/libone"), ("libone one".into(), "apt:libone=1".into()));
    assert_eq!(blamed("grep '[12]' /opt/conda/share/toy/low"), ("low".into(), "conda:low<3".into()));
    assert_eq!(blamed("grep old /kit || grep 1 /usr/share/toy/two"), ("two kit".into(), "apt:two=1".into()));

    engine::derive(&format!("{}0", project.base), &format!("FROM {}\nRUN touch /newer", project.base));
    project
        .write("pinforge.yaml", &project.read("pinforge.yaml").replace(&project.base, &format!("{}0", project.base)));
    assert_eq!(blamed("test ! -e /newer").0, "image");
}

#[test]
fn ends_that_do_not_differ_a_flaky_command_and_changes_that_cannot_be_tried_apart_are_told() {
    let project = given!(engine::project(""));
    let publish = |versions: &[u32]| {
        let all =
            versions.iter().flat_map(|version| ["a", "b", "c"].map(|name| Build::new(&format!("{name} {version}"))));
        project.channel("conda-forge", &all.collect::<Vec<_>>());
    };
    publish(&[1]);
    project.spec("conda: {packages: [a, b, c]}");
    keep_as_good(&project);
    project.run("bisect good.lock -- true").ends(1).says("error[bisect-inconclusive]").says("the same packages");
    publish(&[1, 2]);
    project.run("update").ok();
    project.run("bisect good.lock -- no-such-program").ends(1).says("does not pass with good.lock").says("not found");
    project.run("bisect good.lock -- true").ends(1).says("does not fail with pinforge.lock");
    bisect(&project, "echo >>runs; test $(wc -l <runs) != 2").ends(1).says("is flaky");
    let found = bisect(&project, "cd /opt/conda/share/toy; cmp a c || exit 125; grep 1 a")
        .ok()
        .says("could not be told apart: a, c");
    assert_eq!(names(&found.json()["changes"]), ["a", "c"]);

    let script = "echo >>count; while [ $(wc -l <count) = 3 ]; do sleep 1; done; grep 1 /opt/conda/share/toy/b";
    let count = || std::fs::read(project.root.join("count")).map_or(0, |lines| lines.len());
    let stopped = engine::Daemon::start(project.command("bisect good.lock -- sh -ec").arg(script));
    wait_until("the third try runs", || count() == 3);
    drop(stopped);
    let resumed =
        bisect(&project, script).ok().says("Resuming a search that has tried 2 locks").never_says(" good.lock: ");
    assert_eq!(names(&resumed.json()["changes"]), ["b"]);
}

#[test]
fn a_verified_update_keeps_all_that_passes_and_a_named_one_says_what_holds_it() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["bad 1", "left 1", "right 1", "fine 1", "top 1; Requires-Dist: low<2", "low 1", "pinned 1"]
        .iter()
        .for_each(|line| project.wheel(line, ""));
    let script =
        "python -c 'import bad, left, right; assert bad.__version__ == \"1\" in (left.__version__, right.__version__)'";
    let spec = |script: &str| {
        project.spec(&format!("python: {{from: base, venv: /v, packages: [bad, left, right, fine, top, pinned==1]}}\n---\njobs: {{unit: {{environment: dev, run: {script:?}}}}}"))
    };
    spec("false");
    project.run("lock").ok();
    let later = [
        "bad 2; Requires-Dist: extra",
        "extra 1",
        "left 2",
        "right 2",
        "fine 2",
        "top 2; Requires-Dist: low>=2",
        "low 2",
        "pinned 2",
    ];
    later.iter().for_each(|line| project.wheel(line, ""));
    project
        .run("update low")
        .ok()
        .says("note[update-held]: low stays at 1, although 2 is on offer")
        .says("run `pinforge update low top`");
    project.run("update pinned").ok().says("the entry `pinned==1` holds it");

    let before = project.read("pinforge.lock");
    project.run("update --verify unit").ends(1).says("does not pass before the update either");
    assert_eq!(project.read("pinforge.lock"), before);

    spec(script);
    project
        .run("update --verify unit --pins")
        .ok()
        .says("### Held back: bad")
        .says("AssertionError")
        .says("With that update, beside ");
    let (pair, others): (Vec<_>, Vec<_>) =
        project.listed().into_iter().partition(|own| own.starts_with("left") || own.starts_with("right"));
    assert_eq!(others, ["bad=1", "fine=2", "low=2", "pinned=2", "top=2"]);
    assert_eq!(pair.iter().filter(|own| own.ends_with("=2")).count(), 1);
    project.run("lock --check").ok();
    project.run("job unit").ok();
}
