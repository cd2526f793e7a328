//! `add` and `remove`, and `diff` against an earlier lock.

use std::process::Command;

use crate::support::channel::builds;
use crate::support::project::{BINARY, files_below};
use crate::support::{Project, Ran};

fn project() -> Project {
    let project = Project::on_stand_in("libc6 2.36\npython3 3.11\npython3-venv 3.11", "make 4\njq 1\njq 2\ngdb 1")
        .with_python_index();
    ["lib 1", "lib 2", "old 1; Requires-Dist: lib<2"].iter().for_each(|line| project.wheel(line, ""));
    project.channel("conda-forge", &builds("python 3.12.1\npip 24 noarch; python\nzlib 1\nzlib 2"));
    project
}

#[test]
fn lists_are_edited_as_they_were_saved_and_come_back_the_same() {
    let project = project();
    project.write("apt.txt", "\u{feff}# tools\r\nmake  # for the docs\r\n");
    project.write("r.txt", "# libraries\nold");
    project.spec("apt: {manifests: [apt.txt]}  # a comment\npython: {requirements: [r.txt]}");
    project.run("lock").ok();
    let before = files_below(&project.root);
    project.run("add apt:jq=1 'pip:Lib>=1,<3'").ok().says("Added jq=1 to apt.txt").says("| jq");
    assert_eq!(project.read("apt.txt"), "\u{feff}# tools\r\nmake  # for the docs\r\njq=1\r\n");
    assert_eq!(project.read("r.txt"), "# libraries\nold\nLib>=1,<3");
    project.run("lock --check").ok();
    project.run("add apt:jq").ok().says("has jq already");
    project.run("add apt:jq=2").ok();
    assert!(project.read("apt.txt").ends_with("docs\r\njq=2\r\n") && project.listed().contains(&"jq=2".to_owned()));
    project.run("remove apt:jq pip:lib").ok();
    project.write("r.txt", project.read("r.txt").trim_end());
    assert!(files_below(&project.root) == before);
}

#[test]
fn what_cannot_be_solved_or_found_changes_nothing() {
    let project = project();
    project.spec("python: {packages: [old]}");
    project.run("lock").ok();
    let before = files_below(&project.root);
    project.run("add apt:make pip:lib==2").ends(1).says("error[python-unsolvable]").says("no file was changed");
    project.run("add apt:jqq").ends(1).says("error[package-unknown]");
    project.run("add apt:make --locked").ends(1).says("error[lock-stale]");
    project.run("remove pip:old pip:lib").ends(2).says("pinforge why lib");
    project.run("add jq").ends(2).says("`apt:jq`, `rpm:jq`, `pip:jq` or `conda:jq`");
    project.run("add pip:lib=1").ends(2).says("idna==3.10");
    project.run("add 'apt:jq\nbase: x'").ends(2);
    assert!(files_below(&project.root) == before);
}

#[test]
fn an_edit_reaches_one_environment_and_those_that_extend_it() {
    let project = project();
    project.write("shared.txt", "make\n");
    let others = "  child:\n    extends: dev  # all of it\n\n  other: {base: $BASE, apt: {manifests: [shared.txt]}}";
    project.spec(&format!("apt:\n  manifests: [shared.txt]\n---\n{others}"));
    project.run("lock").ok();
    project.run("add apt:jq").ends(2).says("`-e`");
    project.run("add apt:jq -e dev").ok();
    project.run("add apt:gdb conda:zlib=1 -e child").ok();
    project.run("lock --check").ok();
    let has = |name: &str| project.run(&format!("list {name} --format json")).ok().listed().join(" ");
    assert_eq!(["dev", "child", "other"].map(has), ["jq=2 make=4", "gdb=1 jq=2 make=4 zlib=1", "make=4"]);
    assert!(
        project
            .read("pinforge.yaml")
            .contains("# all of it\n    apt:\n      packages: [gdb]\n    conda:\n      packages: [zlib=1]\n\n")
    );
    project.run("remove apt:jq -e child").ends(2).says("`-e dev`");
    project.run("remove apt:make -e dev").ends(2).says("`other` has this list too");
    project.run("remove apt:jq -e dev").ok();
    assert_eq!(has("child"), "gdb=1 make=4 zlib=1");
}

#[test]
fn an_environment_file_takes_condas_packages_and_pips() {
    let project = project();
    let file = "dependencies:\n  - python=3.12  # ours\n  - pip:\n    - old\n";
    project.write("environment.yml", file);
    project.spec("conda: {files: [environment.yml]}");
    project.run("add 'conda:zlib>=1,<2' pip:lib==1").ok();
    assert_eq!(
        project.read("environment.yml"),
        "dependencies:\n  - python=3.12  # ours\n  - \"zlib>=1,<2\"\n  - pip:\n    - old\n    - lib==1\n"
    );
    project.run("add conda:zlib=2").ok();
    assert!(project.read("environment.yml").contains("  - zlib=2\n"));
    project.run("remove conda:zlib pip:lib").ok();
    assert_eq!(project.read("environment.yml"), file);
}

#[test]
fn the_last_entry_of_a_list_can_go_and_a_projects_own_stays() {
    let project = project();
    project.write("pyproject.toml", "[project]\nname = 'own'\nversion = '1'\ndependencies = ['old']\n");
    project.spec("apt:\n  packages:\n    - jq\npython: {project: .}");
    project.run("remove apt:jq").ok();
    project.run("add apt:gdb").ok();
    project.run("remove pip:old").ends(2).says("the project's own dependency");
}

#[test]
fn an_edit_neither_drops_what_is_inherited_nor_reaches_through_an_alias_or_into_hashes() {
    let project = project();
    let child = "  child:\n    extends: dev\n    apt:\n      packages:  # own\n        - gdb";
    project.spec(&format!(
        "apt: {{packages: &both [make]}}\n---\n{child}\n  other: {{base: $BASE, apt: {{packages: *both}}}}"
    ));
    project.run("remove apt:gdb -e child").ok();
    assert!(project.read("pinforge.yaml").contains("packages: []  # own\n  other"));
    assert_eq!(project.run("list child --format json").ok().listed(), ["make=4"]);
    project.run("add apt:jq -e dev").ends(2).says("`other` would get it too");
    project.spec("apt: {packages: [make]}\n---\n  child: {extends: dev, apt: null}");
    project.run("add apt:jq -e child").ends(2).says("would bring that back");
    project.write("r.txt", &format!("lib==1 \\\n  --hash=sha256:{}\n", "0".repeat(64)));
    project.spec("python: {requirements: [r.txt]}");
    project.run("remove pip:lib").ends(2).says("a tool has written");
}

#[test]
fn diff_reads_a_lock_from_git_or_a_pipe_and_takes_no_mistyped_file_for_an_image() {
    let project = project();
    project.spec("apt: {packages: [jq=1]}");
    project.run("lock").ok();
    let commit =
        "git init -q .. && git add pinforge.lock && git -c user.name=t -c user.email=t@example.com commit -qm first";
    Ran::of(Command::new("sh").args(["-ec", commit]).current_dir(&project.root)).ok();
    project.run("add apt:jq=2").ok();
    for line in [
        "$0 diff HEAD:pinforge.lock dev",
        "git show HEAD:./pinforge.lock | $0 diff - dev",
        "$0 diff <(git show HEAD:./pinforge.lock) pinforge.lock",
    ] {
        let changes = &Ran::of(project.program("bash").args(["-ec", &format!("{line} --format json"), BINARY]))
            .ok()
            .json()["changes"];
        assert_eq!(
            (&changes[0]["before"], &changes[0]["after"], changes.get(1)),
            (&"1".into(), &"2".into(), None),
            "{line}"
        );
    }
    project.spec("apt: {packages: [jq=1]}\n---\n  new: {extends: dev}");
    project.run("lock").ok();
    project.run("diff HEAD:pinforge.lock pinforge.lock").ok().says("only one of the locks has new");
    project.run("diff nowhere:pinforge.lock dev").ends(1).says("from git");
    project.run("diff pinforge.lokc dev").ends(1).says("did you mean `pinforge.lock`");
    ["./old", "old.yaml", "pinforgelock"]
        .iter()
        .for_each(|name| drop(project.run(&format!("diff {name} dev")).ends(1).says("there is no file")));
}

#[test]
fn a_new_version_keeps_extras_markers_channels_and_architectures() {
    let project = project();
    project.wheel("web 1; Provides-Extra: fast; Requires-Dist: lib if extra == 'fast'", "");
    project.wheel("web 2; Provides-Extra: fast; Requires-Dist: lib if extra == 'fast'", "");
    let entry = "web[fast]==1 ; python_version >= '3.9'";
    let in_file = ("r.txt", format!("{entry}  # why\nweb==1 ; os_name == 'nt'\n"), "python: {requirements: [r.txt]}");
    let dependencies = format!("dependencies:\n  - python\n  - pip:\n    - \"{entry}\"\n");
    let in_spec = format!("python: {{packages: [\"{entry}\"]}}");
    for (file, text, keys) in [
        ("r.txt", format!("{entry}  # why\n"), in_file.2),
        ("environment.yml", dependencies, "conda: {files: [environment.yml]}"),
        ("pinforge.yaml", String::new(), &in_spec),
    ] {
        project.write(file, &text);
        project.spec(keys);
        let before = project.read(file);
        project.run("add pip:web==2").ok();
        assert_eq!(project.read(file), before.replace("]==1", "]==2"));
        project.run("add pip:web==2").ok().says("already");
        project.run("add pip:web==1").ok();
        project.run("update --pins web").ok();
        assert_eq!(project.read(file), before.replace("]==1", "]==2"));
    }
    project.write(in_file.0, &in_file.1);
    project.spec(in_file.2);
    project.run("add \"pip:web==2 ; os_name == 'nt'\"").ok();
    assert_eq!(project.read("r.txt"), in_file.1.replace("web==1", "web==2"));

    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    project.write("apt.txt", &format!("jq:{architecture}=1\n"));
    project.write("environment.yml", "dependencies:\n  - conda-forge::zlib=1\n");
    project.spec("apt: {manifests: [apt.txt]}\nconda: {files: [environment.yml]}");
    for command in ["add apt:jq=2 conda:zlib=2", "update --pins"] {
        project.run("add apt:jq=1 conda:zlib=1").ok();
        project.run(command).ok();
        assert_eq!(project.read("apt.txt"), format!("jq:{architecture}=2\n"));
        assert!(project.read("environment.yml").contains("conda-forge::zlib=2"));
    }
}
