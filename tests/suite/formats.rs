//! What a release wrote opens whole in every later one. tests/formats has a project for each format version.

use crate::support::Project;
use crate::support::project::files_below;

/// It stays fresh and as it is, lists `expected`, and gives its bundle again.
fn opens_whole(project: &Project, expected: &str) {
    let lock = project.read("pinforge.lock");
    project.run("lock --check --offline").ok();
    assert_eq!(project.run("list --offline --format json").ok().listed().join(" "), expected);
    project.run("render --offline --vendor bundle").ok();
    project.run("vendor --offline --vendor bundle --to again").ok();
    assert!(files_below(&project.root.join("bundle")) == files_below(&project.root.join("again")));
    assert_eq!(project.read("pinforge.lock"), lock);
}

#[test]
fn a_spec_lock_and_bundle_of_version_1_open_whole() {
    opens_whole(
        &Project::of_format("1"),
        "lib=1 make=1:4.3-1 python3=3.11.2-1 python3-venv=3.11.2-1 six=1.0 tool=2 gdb=1",
    );
}

#[test]
fn a_lock_of_version_2_opens_whole() {
    let project = Project::of_format("2");
    let of_conda = "data=1 python=3.12.4 ext=1 setuptools=1 six=1.0";
    opens_whole(
        &project,
        &format!("{of_conda} lib=1 make=1:4.3-1 python3=3.11.2-1 python3-venv=3.11.2-1 six=1.0 tool=2 gdb=1"),
    );
}

#[test]
fn a_lock_of_version_3_opens_whole() {
    opens_whole(&Project::of_format("3"), "app=1 built=1 helper=2");
    opens_whole(&Project::of_format("3-rpm"), "app=1.0-1 lib=1.0-1");
    opens_whole(&Project::of_format("3-rpm-layers"), "full=1-1 lib=1-1 more-release=1-1 tool=1-1");
    opens_whole(&Project::of_format("3-fetch"), "a=78e201fc300e lib=7ddf38a3df8e061cfccfcd85b89af235cc331c5e");
}

#[test]
fn a_lock_of_version_1_becomes_the_newest_when_it_changes_and_loses_nothing() {
    let project = Project::of_format("1");
    let before = project.run("list dev --offline --format json").ok().listed();
    let spec = project.read("pinforge.yaml");
    project.write("pinforge.yaml", &spec[..spec.find("  top:").unwrap()]);
    project.run("lock --offline").ok();
    assert!(project.read("pinforge.lock").contains("\nversion: 3\n"));
    assert_eq!(project.run("list --locked --offline --format json").ok().listed(), before);
    project.run("vendor --offline --vendor bundle --to again").ok();
}

#[test]
fn a_newer_format_is_refused_with_the_remedy() {
    let project = Project::on_stand_in("", "");
    project.spec("");
    project.write("bundle/pinforge-vendor.json", r#"{"version": 2, "files": []}"#);
    project.run("check --vendor bundle").ends(1).says("error[lock-invalid]").says("upgrade pinforge");
    project.write("pinforge.lock", "version: 4\nother: things\n");
    project.run("lock").ends(1).says("error[lock-invalid]").says("upgrade pinforge");
    assert_eq!(project.read("pinforge.lock"), "version: 4\nother: things\n");
    project.write("pinforge.yaml", "version: 2\nother: things\n");
    project.run("check").ends(1).says("error[spec-invalid]").says("upgrade pinforge");
}
