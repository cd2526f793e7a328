//! Smoke tests and test files on the real engine.

use crate::support::engine::{self, has_image};
use crate::support::{Ran, given};

fn statuses(ran: &Ran) -> Vec<String> {
    let report = ran.json();
    report["images"][0]["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|test| format!("{} {}", test["status"].as_str().unwrap(), test["name"].as_str().unwrap()))
        .collect()
}

#[test]
fn a_failing_or_slow_test_keeps_the_tag_away() {
    let project = given!(engine::project(""));
    project.spec("tests:\n  - {name: fails, run: echo why >&2; false}\n  - {name: lacks, run: echo a, stdout: b}\n  - {name: slow, run: sleep 600, timeout: 1}");
    let ran = project
        .run("build --format json --junit report.xml")
        .ends(1)
        .says("why")
        .says("its output lacks `b`")
        .says("time limit of 1 second");
    assert_eq!(statuses(&ran)[2..], ["failed fails", "failed lacks", "failed slow"]);
    assert!(ran.json()["images"][0]["tag"].is_null() && !has_image(&project.tag("dev")));
    assert!(project.read("report.xml").contains(r#"failures="3""#));
    assert_eq!(project.containers(), "");
}

#[test]
fn a_step_that_changes_packages_fails_unless_they_are_unlocked() {
    let project = given!(engine::project(""));
    project.spec("steps: [{run: dpkg --purge make}]");
    project
        .run("build")
        .ends(1)
        .says("error[test-failed]: the test `the installed packages equal the lock` failed in `dev`")
        .says("make:amd64")
        .says("is locked and not installed");
    project.spec("apt: {unlocked: ['make gdb']}");
    project.run("check").ends(1).says("is not a package's name");
    project.spec("apt: {unlocked: [make]}\nsteps: [{run: dpkg --purge make}]");
    project.run("build").ok();
}

#[test]
fn a_gpu_test_is_skipped_without_a_gpu_unless_one_is_required() {
    let project = given!(engine::project(""));
    project.spec("tests: [{name: on a GPU, run: nvidia-smi -L, gpu: true}]");
    let status = statuses(&project.run("build --format json").ok()).pop().unwrap();
    let has_gpu = status == "passed on a GPU";
    assert!(has_gpu || status == "skipped on a GPU");
    project.run("build --require-gpu").ends(i32::from(!has_gpu));
}

#[test]
fn bats_files_run_with_their_helpers() {
    let project = given!(engine::with_tools(""));
    project.write("tests/helper.bash", "answer() { echo 42; }");
    let cases = "load helper\r\n@test \"loads\" {\r\n  [ \"$(answer)\" = 42 ]\r\n}\r\n@test \"waits\" {\r\n  skip \"later\"\r\n}\r\n@test \"breaks\" {\r\n  false\r\n}\r\n";
    project.write("tests/image.bats", cases);
    let ran = project.run("test --image $BASE tests/image.bats --format json").ends(1).says("`false' failed");
    assert_eq!(
        statuses(&ran),
        ["passed tests/image.bats: loads", "skipped tests/image.bats: waits", "failed tests/image.bats: breaks"]
    );
}

pub const STRUCTURE: &str = r#"schemaVersion: 2.0.0
globalEnvVars: [{key: GREETING, value: "hello $NAME"}]
commandTests:
  - {name: expands, command: echo, args: [$GREETING], expectedOutput: ["^hello world"], excludedError: ["."]}
  - {name: sets up, setup: [["false"], [sh, -c, 'name=made; touch /tmp/$name']], command: ls, args: [/tmp/made, /nothing], exitCode: 2, expectedError: [nothing]}
  - {name: starts afresh, command: test, args: [-e, /tmp/made]}
fileExistenceTests:
  - {name: link, path: /bin, permissions: Lrwxrwxrwx, uid: 0}
  - {name: setuid, path: /usr/bin/passwd, permissions: urwxr-xr-x, isExecutableBy: other}
  - {name: absent, path: /nothing, shouldExist: false}
  - {name: owner, path: /home/taken, uid: 0}
fileContentTests:
  - {name: release, path: /etc/os-release, expectedContents: ["ID=debian"], excludedContents: [ubuntu]}
metadataTest:
  envVars: [{key: NAME, value: "w.*", isRegex: true}]
  unboundEnvVars: [{key: OTHER}]
  cmd: [bash]
  workdir: /src
"#;

#[test]
fn structure_test_files_run_unchanged() {
    let project = given!(engine::project(""));
    project.write("structure.yaml", STRUCTURE);
    project.spec("env: {NAME: world}\nworkdir: /src\ntests: [{structure-test: structure.yaml}]");
    let ran = project.run("build --format json").ends(1).says("the uid of /home/taken is 4242");
    let failed: Vec<String> = statuses(&ran).into_iter().filter(|status| !status.starts_with("passed")).collect();
    assert_eq!(
        (statuses(&ran).len(), failed),
        (11, vec!["failed structure.yaml: starts afresh".to_owned(), "failed structure.yaml: owner".to_owned()])
    );
}

#[test]
fn a_test_file_gets_nothing_of_the_host_without_the_flag() {
    let project = given!(engine::project(""));
    let test = "commandTests: [{name: reads, command: cat, args: [/host/toy.asc], expectedOutput: [PGP]}]";
    project.write(
        "structure.yaml",
        &format!(
            "schemaVersion: 2.0.0\ncontainerRunOptions: {{bindMounts: ['{}:/host:ro']}}\n{test}",
            project.root.display()
        ),
    );
    project.run("test --image $BASE structure.yaml").ends(1).says("error[test-privileged]").says("host mounts");
    project.run("test --image $BASE structure.yaml --trust-tests").ok().says("1 passed");
}

#[test]
fn a_test_file_has_a_network_on_request() {
    let project = given!(engine::project(""));
    project.server.put("hello", "hello");
    let test = "{name: fetches, command: /usr/lib/apt/apt-helper, args: [download-file, '$SERVER/hello', /tmp/hello]}";
    project.write("structure.yaml", &format!("schemaVersion: 2.0.0\ncommandTests: [{test}]"));
    project.run("test --image $BASE structure.yaml").ends(1);
    project.run("test --image $BASE structure.yaml --network host").ok();
}

#[test]
fn an_image_whose_programs_the_engine_cannot_run_is_named() {
    let project = given!(engine::project(""));
    let image = project.tag("foreign");
    // Byte 18 of an ELF file names its processor. No kernel or emulator takes this one, as some would take arm64.
    let script = r"cp /bin/dash /foreign && printf '\377\377' | dd of=/foreign bs=1 seek=18 conv=notrunc && ln -sf /foreign /bin/sh";
    engine::derive(&image, &format!("FROM {}\nRUN {script}", project.base));
    project.write("structure.yaml", "schemaVersion: 2.0.0\ncommandTests: [{name: runs, command: 'true'}]");
    project
        .run(&format!("test --image {image} structure.yaml"))
        .ends(3)
        .says("error[platform-unsupported]: a container of this image cannot run /bin/sh");
}
