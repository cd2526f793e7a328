//! What makes `run` and `job` feel like the caller's own shell, and the way into a build that has failed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::engine::{self, Daemon};
use crate::support::{Project, Ran, given, noise, skip, tool, wait_until};

#[test]
fn a_server_on_the_containers_own_loopback_is_reached() {
    let project = given!(engine::with_tools(""));
    let (address, bytes) = (engine::free_address(), noise(1, 5 << 20));
    project.write_bytes("large", &bytes);
    let job = format!(
        "{{environment: dev, network: none, ports: ['{address}:8000'], run: exec python3 -m http.server --bind 127.0.0.1}}"
    );
    project.spec(&format!("\n---\njobs: {{serve: {job}}}"));
    let _server = Daemon::start(&mut project.command("job serve"));
    let answer = || {
        let (mut stream, mut all) = (TcpStream::connect(&address).ok()?, Vec::new());
        stream.write_all(b"GET /large HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_end(&mut all)).ok()?;
        Some(all).filter(|all| !all.is_empty())
    };
    wait_until("the server answers", || answer().is_some());
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| assert!(answer().unwrap().ends_with(&bytes))))));
    project.run(&format!("run dev -p {address}:1 -- true")).ends(125).says("cannot listen on");
}

#[test]
fn a_user_who_is_not_root_has_a_name_and_installs_into_the_venv() {
    let project = given!(engine::with_tools("")).with_python_index();
    project.wheel_with("lib 1", "", &[("inner/deep/__init__.py", "")]);
    project.spec("python: {from: base, venv: /v, packages: [lib]}");
    project.run("lock").ok();
    project.wheel_with(
        "lib 2",
        "def main(): print('two')",
        &[("$INFO/entry_points.txt", "[console_scripts]\ngreet = lib:main\n")],
    );
    project.write("own/file", "");
    let mode = || tool("stat", &["-c", "%a", &format!("{}/own", project.root.display())]);
    let (before, script) = (mode(), "pip install -qUi $SERVER/simple lib; greet; echo $USER $(id -un)");
    let ran = project.run(&format!("run dev --user 1234 --network host --mount own:/v/own -- sh -ec '{script}'")).ok();
    assert_eq!((&*ran.stdout, &mode()), ("two\npinforge pinforge\n", &before));
    project.run("run dev --user root --mount own:~ --cache '~/inner/cache' -- true").ok();
    assert_eq!(mode(), before);
    assert_eq!(project.run("run dev --user taken -- printenv USER").ok().stdout, "taken\n");
}

#[test]
fn the_caller_keeps_their_name_and_groups() {
    let project = given!(engine::project(""));
    given!(rustix::process::getuid().is_root().then_some(()).or_else(|| skip("only root can give itself a group")));
    project.spec("");
    let (socket, copy) = (tool("stat", &["-c", "%g", &engine::socket()]), project.scratch.path().join("pinforge"));
    std::fs::copy(crate::support::project::BINARY, &copy).unwrap();
    project.write("../data/file", "shared");
    let own = "chmod 777 .. && chown -R 4300 . && chgrp -R 4400 ../data && chmod 750 ../data";
    Ran::of(project.program("sh").args(["-ec", own])).ok();
    let mut command = project.program("setpriv");
    command.args(["--reuid=4300", "--regid=4300", &format!("--groups=4400,{}", socket.trim())]).arg(copy);
    command.args([
        "run",
        "--mount",
        "../data:/data",
        "--",
        "sh",
        "-ec",
        "cat /data/file; echo \" $USER $(id -un)\"; groups >&2",
    ]);
    assert_eq!(Ran::of(command.env("USER", "dev").env("HOME", project.scratch.path())).ok().stdout, "shared dev dev\n");
}

#[test]
fn a_worktree_and_a_submodule_have_their_repository() {
    let project = given!(engine::project(""));
    let script = "git init -q main; cd main; git commit -q --allow-empty -m first; git worktree add -q ../side
        git init -q ../top; cd ../top; git -c protocol.file.allow=always submodule add -q ../main inner";
    let names =
        ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"].map(|name| (format!("GIT_{name}"), "t"));
    Ran::of(Command::new("sh").args(["-ec", script]).envs(names).current_dir(&project.root)).ok();
    // The base has no git, so this follows the paths as git does.
    let follow = r#"cd "$(cut -c9- .git)"; test -f HEAD; cd "$(cat commondir 2>/dev/null || echo .)"; test -d objects"#;
    for folder in ["side", "top/inner"] {
        Ran::of(project.command("run --image $BASE -- sh -ec").arg(follow).current_dir(project.root.join(folder))).ok();
    }
}

/// Runs the command that a failure has printed, with `script` in place of the shell.
fn in_printed_shell(project: &Project, failure: &Ran, script: &str) -> String {
    let line =
        failure.stderr.lines().find_map(|line| line.trim().strip_prefix("pinforge run ")).expect(&failure.stderr);
    project.run(&format!("run {line} -- sh -c '{script}'")).ok().stdout
}

#[test]
fn a_failure_names_its_line_and_the_way_into_the_last_good_image() {
    let project = given!(engine::project(""));
    let script = "|\n      echo one >/tmp/second\n      true\n      test -e /absent\n      echo never";
    project.spec(&format!("steps:\n  - run: echo good >/first\n  - run: {script}"));
    let failure = project
        .run("build")
        .ends(1)
        .says("at its line 3, `test -e /absent`")
        .says("pinforge.yaml:10:")
        .never_says("pinforge: the script");
    assert_eq!(in_printed_shell(&project, &failure, "cat /first /tmp/second || :"), "good\n");

    project.spec(&format!("steps: [{{run: echo good >/first}}]\ntests:\n  - name: own\n    run: {script}"));
    let failure = project.run("build").ends(1).says("at its line 3, `test -e /absent`").says("pinforge.yaml:11:");
    assert_eq!(in_printed_shell(&project, &failure, "cat /first"), "good\n");
}
