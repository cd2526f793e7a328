//! Which of a project's files reach an image or a rendered folder, and who can read them there.

use std::os::unix::fs::PermissionsExt;

use crate::support::engine::{self, inside};
use crate::support::files::assert_same;
use crate::support::{Project, Ran, given, need};

fn write(project: &Project, path: &str, mode: u32) {
    project.write(path, path);
    std::fs::set_permissions(project.root.join(path), std::fs::Permissions::from_mode(mode)).unwrap();
}

fn git(project: &Project, arguments: &str) -> String {
    Ran::of(project.program("git").args(arguments.split(' '))).ok().stdout
}

#[test]
fn a_copy_keeps_privacy_and_takes_an_owner_and_a_mode_both_ways() {
    let project = given!(engine::project(""));
    for (path, mode) in
        [("conf/key", 0o600), ("conf/shared", 0o664), ("conf/tool", 0o750), ("conf/closed/inner", 0o644)]
    {
        write(&project, path, mode);
    }
    std::fs::set_permissions(project.root.join("conf/closed"), std::fs::Permissions::from_mode(0o700)).unwrap();
    project.spec(
        "steps:\n- copy: {src: conf, dest: /conf}\n\
         - copy: {src: conf/shared, dest: /home/taken/.ssh/, owner: '4242:4242', mode: '640'}\n\
         - copy: {src: conf/key, dest: /open, mode: '644'}",
    );
    project.run("build").ok().never_says("its Dockerfile");
    let paths = "/conf/key /conf/shared /conf/tool /conf/closed /home/taken/.ssh/shared /open";
    assert_eq!(
        inside(&project.tag("dev"), &format!("echo $(stat -c %a/%u {paths})")),
        "600/0 644/0 700/0 700/0 640/4242 644/0"
    );
    assert_same(&project.tag("dev"), &project.build_plainly("dev", &[]));
}

#[test]
fn the_umask_changes_no_image() {
    let project = given!(need("git").and_then(|()| engine::project("")));
    project.spec("steps: [{copy: {src: conf, dest: /conf}}]");
    project.write("conf/inner/file", "text");
    ["init --quiet", "add conf"].iter().for_each(|arguments| drop(git(&project, arguments)));
    let id = |umask: &str| {
        let script = format!("umask {umask}; rm -r conf; git checkout --quiet conf; \"$0\" build --format json");
        let ran = Ran::of(project.program("sh").args(["-ec", &script, crate::support::project::BINARY]));
        ran.ok().json()["images"][0]["id"].clone()
    };
    assert_eq!([id("002"), id("077")], [id("022"), id("022")]);
}

#[test]
fn the_file_of_a_secret_is_never_copied() {
    let project = Project::on_stand_in("libc6 2.36", "");
    ["token.txt", "main.py"].iter().for_each(|path| project.write(&format!("app/{path}"), path));
    let spec = |source: &str| {
        let step = "{run: 'true', secrets: [{id: token, file: app/token.txt}]}";
        project.spec(&format!("steps: [{step}, {{copy: {{src: {source}, dest: /app}}}}]"));
    };
    spec("app");
    project.run("render").ok();
    let listed = project.read("docker/dev/.rendered");
    assert!(listed.contains("main.py") && !listed.contains("token.txt"), "{listed}");
    spec("app/token.txt");
    project.run("render").ends(1).says("app/token.txt is a step's secret");
}

#[test]
fn git_takes_no_rendered_copy_of_an_ignored_or_private_file() {
    given!(need("git"));
    let project = Project::on_stand_in("libc6 2.36", "");
    git(&project, "init --quiet");
    for (path, mode) in [("app/main.py", 0o644), ("app/local [1].env", 0o644), ("app/key", 0o600)] {
        write(&project, path, mode);
    }
    project.write(".gitignore", "/app/*.env");
    project.spec("steps: [{copy: {src: app, dest: /app}}]");
    for command in ["render", "render --no-lock"] {
        project.run(command).ok();
        git(&project, "add docker");
        let staged = git(&project, "ls-files");
        assert!(staged.contains("main.py") && !staged.contains(".env") && !staged.contains("key"), "{staged}");
        project.run(&format!("{command} --check")).ok();
    }
}
