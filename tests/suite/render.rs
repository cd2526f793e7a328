//! `render`, which needs no engine.

use std::process::Command;

use crate::support::project::{BINARY, files_below};
use crate::support::{Project, Ran, given, need, sha256, top};

fn rich() -> Project {
    let project = Project::on_stand_in("", "make 1\npython3 3.11.2-1\npython3-venv 3.11.2-1");
    let tools = format!("tools: [{{name: t, url: 'https://example.com/t', sha256: {}, dest: /t}}]", sha256(""));
    project.spec(&format!("apt: {{sources: [$TOY], packages: [make>=1]}}\npython: {{}}\n{tools}"));
    project
}

#[test]
fn the_committed_renderings_are_fresh() {
    Ran::of(Command::new(BINARY).args(["render", "--no-lock", "--check", "--offline"]).current_dir(top())).ok();
}

#[test]
fn a_rendering_with_a_presets_key_stays_fresh_in_a_clone_which_keeps_no_file_private() {
    let project = Project::new("");
    let keys =
        "parent: {base: 'ubuntu:22.04', apt: {sources: [{preset: deadsnakes}]}}, dev: {base: {environment: parent}}";
    project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{{keys}}}"));
    project.run("render --no-lock").ok();
    Ran::of(project.program("sh").args(["-ec", "git init -q; git add -A; rm -r docker; git checkout -q -- ."])).ok();
    assert!(project.read("docker/dev/environments/parent/setup.sources.sh").contains("?op=get"));
    project.run("render --no-lock --check").ok();
}

#[test]
fn the_same_input_gives_the_same_bytes_and_clean_scripts() {
    let project = rich();
    project.run("render --to one").ok();
    project.clear_cache();
    project.run("render --to two").ok();
    let files = files_below(&project.root.join("one"));
    assert!(files == files_below(&project.root.join("two")));
    given!(need("shellcheck"));
    let scripts: Vec<_> = files
        .iter()
        .map(|(path, _)| path)
        .filter(|path| path.extension().is_some_and(|ending| ending == "sh"))
        .collect();
    assert_eq!(scripts.len(), 6);
    Ran::of(Command::new("shellcheck").args(scripts).current_dir(project.root.join("one"))).ok();
}

#[test]
fn without_a_lock_it_needs_no_network() {
    let project = rich();
    project.server.stop();
    project.run("render --no-lock").ok();
    assert!(
        !project.root.join("pinforge.lock").exists()
            && project.read("docker/dev/packages/2-packages.packages.txt").contains("make>=1")
    );
}

#[test]
fn without_a_lock_a_cuda_library_displaces_no_compiler_whatever_the_base_is_called() {
    let project = rich();
    let dockerfile = |base: &str, package: &str| {
        let environment = format!("{{base: {base}, apt: {{packages: [{package}]}}}}");
        project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{dev: {environment}}}\n"));
        project.run("render --no-lock").ok();
        project.read("docker/dev/Dockerfile")
    };
    for base in ["example.org/nvidia/cuda", "example.org/ours"] {
        let with_library = dockerfile(base, "cuda-cudart-12-4");
        assert!(with_library.contains("cuda-12.4/lib64") && !with_library.contains("CUDA_HOME"), "{with_library}");
        assert!(dockerfile(base, "cuda-nvcc-12-4").contains("CUDA_HOME"));
    }
    assert!(dockerfile("{bootstrap: debian/bookworm}", "cuda-cudart-12-4").contains("CUDA_HOME"));
}

#[test]
fn it_removes_only_its_own_files_and_overwrites_no_others() {
    let project = rich();
    project.write("docker/dev/Dockerfile", "FROM mine");
    project.run("render").ends(1).says("was not written by pinforge");
    std::fs::rename(project.root.join("docker/dev/Dockerfile"), project.root.join("docker/dev/mine")).unwrap();
    project.run("render").ok();
    project.run("render --check").ok();
    project.spec("apt: {packages: [make]}");
    project.run("render --check").ends(1).says("docker/dev is out of date");
    project.run("render").ok();
    assert!(!project.root.join("docker/dev/tools").exists() && project.read("docker/dev/mine") == "FROM mine");
}

#[test]
fn a_project_can_replace_each_template_and_its_mistakes_are_named() {
    let project = rich();
    project.write(
        "templates/setup.sources.sh.hbs",
        "\u{feff}#!/bin/sh\r\n{{#each sources}}\r\necho {{name}} <&>\r\n{{/each}}\r\n",
    );
    project.run("render").ok();
    assert_eq!(project.read("docker/dev/setup.sources.sh"), "#!/bin/sh\necho toy <&>\n");
    for (template, says) in [
        ("\n{{nothing}}", "templates/partials/tidy.hbs:2"),
        ("{{#if}}", "cannot be rendered"),
        ("{{> fetch}}", "includes itself"),
    ] {
        project.write("templates/partials/tidy.hbs", template);
        project.write("templates/partials/fetch.hbs", "{{> tidy}}");
        project.run("render").ends(1).says("error[template-invalid]").says(says);
    }
}

#[test]
fn a_locked_rendering_is_as_its_snapshot() {
    let project = Project::of_format("2");
    let steps =
        "    steps:\n      - run: make --version\n      - run: |\n          cd /tmp\n          echo \"$HOME\" >home\n";
    project.write("pinforge.yaml", &(project.read("pinforge.yaml") + steps));
    project.run("render --locked --offline top").ok();
    let mut rendered = project.read("docker/top/Dockerfile");
    for (path, bytes) in files_below(&project.root.join("docker/top/steps")) {
        rendered += &format!("\n# ---- steps/{}\n{}", path.display(), String::from_utf8(bytes).unwrap());
    }
    let snapshot = top().join("tests/snapshots/locked.Dockerfile");
    if std::env::var_os("PINFORGE_REWRITE").is_some() {
        std::fs::write(&snapshot, &rendered).unwrap();
    }
    assert!(rendered == std::fs::read_to_string(snapshot).unwrap(), "run this again with PINFORGE_REWRITE=1");
}

#[test]
fn a_copied_folder_loses_what_dockerignore_excludes() {
    let project = Project::on_stand_in("", "");
    ["app/.env", "app/main.py", "app/logs/a.log", "app/logs/keep.log", "app/deep/.env"]
        .iter()
        .for_each(|path| project.write(path, path));
    project.write(".dockerignore", "\u{feff}# secrets\r\n**/.env\r\n/app/logs \r\n!app/logs/keep.log\r\n");
    project.spec("steps: [{copy: {src: app, dest: /app}}]");
    project.run("render").ok();
    let texts =
        files_below(&project.root.join("docker")).into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap());
    assert_eq!(texts.filter(|text| text.starts_with("app/")).collect::<Vec<_>>(), ["app/logs/keep.log", "app/main.py"]);
    project.spec("steps: [{copy: {src: app/.env, dest: /app/}}]");
    project.run("render").ends(1).says(".dockerignore");
}

#[test]
fn tensorflows_settings_do_not_depend_on_the_words_of_a_step() {
    let project = Project::on_stand_in("", "cuda-cudart-12-3 12.3.101-1");
    project.spec("apt: {packages: [cuda-cudart-12-3]}\nsteps: [{run: ./ci/build}]");
    project.run("render").ok();
    let files = files_below(&project.root.join("docker"));
    assert!(["build-env.sh", "bazelrc"].iter().all(|name| files.iter().any(|(path, _)| path.ends_with(name))));
}

#[test]
fn a_pipe_or_a_link_is_written_to_and_stays() {
    let project = Project::on_stand_in("", "");
    project.spec("");
    Ran::of(project.program("mkfifo").arg("pipe")).ok();
    let writer = project.spawn("export github-matrix --to pipe");
    assert!(project.read("pipe").contains("environment"));
    Ran::from(writer.wait_with_output().unwrap()).ok();
    std::os::unix::fs::symlink("real.json", project.root.join("link")).unwrap();
    project.run("export github-matrix --to link").ok();
    assert!(project.root.join("link").is_symlink() && project.read("real.json").contains("environment"));
}
