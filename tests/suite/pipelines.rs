//! Between a spec and a CI service: the exported workflow and pipeline, and a job that is handed to act.

use crate::support::engine::{self, docker};
use crate::support::{Project, Ran, given, need};

const JOBS: &str = "\n---\njobs:\n  unit: {environment: dev, env: {WORD: \"it's $HOME\"}, run: 'echo \"$WORD\" ${{ x }}; cat /usr/share/toy/lib'}";

#[test]
fn actionlint_passes_the_workflow() {
    given!(need("actionlint"));
    let project = Project::on_stand_in("", "");
    let matrix = "matrix: {n: [1.0, 2]}\nplatforms: [linux/amd64, linux/arm64]";
    project.spec(&format!("{matrix}{}", JOBS.replace("environment: dev", "environment: 'dev:2'")));
    project.run("export github-workflow --to workflow.yml").ok();
    Ran::of(project.program("actionlint").arg("workflow.yml")).ok();
    let workflow: serde_yaml::Value = serde_yaml::from_str(&project.read("workflow.yml")).unwrap();
    assert_eq!(workflow["jobs"].as_mapping().unwrap().len(), 6);
}

#[test]
fn a_fork_installs_the_kept_wheel_and_each_job_gets_a_runner_that_fits() {
    let project = Project::on_stand_in("", "");
    let jobs = "jobs: {plain: {environment: dev, run: a, gpus: all}, own: {environment: dev, run: a, runner: [self-hosted, gpu]}}";
    project.spec(&format!("platforms: [linux/arm64]\n---\n{jobs}"));
    let export = |format: &str| -> serde_yaml::Value {
        let ran = project
            .run(&format!("export {format}"))
            .ok()
            .says("the job `plain` asks for GPUs")
            .never_says("`own` asks");
        serde_yaml::from_str(&ran.stdout).unwrap()
    };
    let (github, gitlab) = (export("github-workflow"), export("gitlab-ci"));
    assert_eq!([&github["jobs"]["job-own"]["runs-on"][1], &gitlab["job-own"]["tags"][1]], ["gpu", "gpu"]);
    assert_eq!([&gitlab["image-dev"]["tags"][0], &gitlab["job-plain"]["tags"][0]], ["saas-linux-small-arm64"; 2]);

    let script = format!("pipx() {{ echo \"$@\"; }}\n{}", github["jobs"]["check"]["steps"][2]["run"].as_str().unwrap());
    let in_fork =
        || Ran::of(project.program("bash").args(["-ec", &script]).env("HOME", &project.root).env("PINFORGE_WHEEL", ""));
    in_fork().ends(1).says("run this workflow once on the default branch");
    project.write(".cache/pinforge-wheel/kept.whl", "");
    assert!(in_fork().ok().stdout.ends_with("kept.whl\n"));
}

#[test]
fn an_image_is_reused_by_its_inputs_and_the_exported_gitlab_job_runs_in_it() {
    let project = given!(engine::project("lib 1\nlib 2"));
    let (_registry, address) = given!(engine::registry(&project, ""));
    let spec = |version| {
        project.spec(&format!("apt: {{sources: [$TOY], packages: [lib={version}]}}{}", JOBS.replace(" ${{ x }}", "")))
    };
    let build = || project.run(&format!("build --tag {address}/own:dev-{{{{inputs}}}} --reuse --push")).ok();
    spec(1);
    let first = build().says("Tested").stdout;
    docker(&format!("rmi {first}"));
    assert_eq!(build().says("Reusing").never_says("Tested").stdout, first);
    spec(2);
    let second = build().says("Tested").stdout;
    assert_ne!(second, first);
    project.run(&format!("build --tag {address}/own:fixed --reuse")).ends(2).says("{{inputs}}");

    project.run("export gitlab-ci --to .gitlab-ci.yml").ok();
    let job = project.run(&format!("job --from .gitlab-ci.yml job-unit -e IMAGE_DEV={}", second.trim())).ok();
    assert!(job.stdout.contains("it's $HOME\n2"), "{}", job.stdout);
}

#[test]
fn act_runs_a_job_on_the_locked_image() {
    let project = given!(engine::project("lib 1"));
    given!(need("act"));
    project.spec("apt: {sources: [$TOY], packages: [lib]}");
    let job = "strategy: {matrix: {os: [ubuntu-22.04], n: [1, 2]}}, runs-on: '${{ matrix.os }}'";
    let steps = "[{run: 'echo \"cell ${{ matrix.n }} has lib $(cat /usr/share/toy/lib)\"; test ${{ secrets.WORD }} = open -a ${{ matrix.n }} = 2'}]";
    project.write(".github/workflows/ci.yml", &format!("on: push\njobs:\n  unit: {{{job}, steps: {steps}}}\n  other: {{runs-on: linux, steps: [uses: some/action@v1]}}\n"));
    project.run("job --from .github/workflows/ci.yml other --environment dev --dry-run").ends(125).says("`--act`");
    let act = |flags: &str| {
        let mut command = project
            .command(&format!("job --from .github/workflows/ci.yml unit --environment dev --act -e WORD=open {flags}"));
        let folders = ["XDG_CACHE_HOME", "XDG_CONFIG_HOME"].map(|name| (name, project.scratch.path()));
        Ran::of(command.envs(folders).env("ACT_DISABLE_VERSION_CHECK", "1"))
    };
    act("--dry-run").ok().says("act --pull=false").never_says("open");
    act("--matrix n=2").ok().says("cell 2 has lib 1").never_says("cell 1");
    act("--matrix n=1").ends(1);
}

#[test]
fn act_runs_the_exported_workflow_on_a_push_and_for_a_fork() {
    let project = given!(engine::project("lib 1\nlib 2")).with_python_index();
    given!(need("act").and(need("git")));
    let (_registry, address) = given!(engine::registry(&project, ""));
    let spec = |version| {
        project.spec(&format!("apt: {{sources: [$TOY], packages: [lib={version}]}}\n---\njobs: {{unit: {{environment: dev, run: 'echo lib is $(cat /usr/share/toy/lib)'}}}}"));
        project.run("lock").ok();
    };
    spec(1);
    project.write(
        ".github/workflows/own.yml",
        &project.run("export github-workflow").ok().stdout.replace("ghcr.io", &address),
    );
    // The jobs run on this machine, whose home folder keeps what actions/cache would. The wheel only has to arrive.
    project.wheel("pinforge 1", "");
    project.write("stand-ins/action.yml", "runs: {using: composite, steps: [{run: ':', shell: sh}]}");
    let program = env!("CARGO_BIN_EXE_pinforge");
    let setup = format!(
        "git init -q -b main; git -c user.name=t -c user.email=t commit -q --allow-empty -m t; \
         printf '#!/bin/sh\\ntest -f \"$2\" && ln -sf {program} {0}/stand-ins/' >stand-ins/pipx; chmod +x stand-ins/pipx",
        project.root.display()
    );
    Ran::of(project.program("sh").args(["-ec", &setup])).ok();
    let act = |event: &[&str]| {
        let (stand_ins, home) = (project.root.join("stand-ins"), project.scratch.path());
        let mut command = project.program("act");
        command.args(event).args([
            "-P",
            "ubuntu-24.04=-self-hosted",
            "-s",
            "GITHUB_TOKEN=any",
            "--no-cache-server",
            "--action-offline-mode",
        ]);
        command
            .args(["--env", "GITHUB_REPOSITORY=Some/project", "--local-repository"])
            .arg(format!("actions/cache@v4={}", stand_ins.display()));
        command.env("PATH", format!("{}:{}", stand_ins.display(), std::env::var("PATH").unwrap()));
        command.envs(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "DOCKER_CONFIG"].map(|name| (name, home)));
        Ran::of(command.env("ACT_DISABLE_VERSION_CHECK", "1").env("PIP_INDEX_URL", project.filled("$SERVER/simple")))
    };
    act(&["push", "--var", "PINFORGE_WHEEL=pinforge==1"]).ok().says("Pushed").says("Reusing").says("lib is 1");

    spec(2);
    project.write(
        "fork.json",
        r#"{"pull_request": {"number": 1, "head": {"ref": "own", "repo": {"fork": true}}, "base": {"ref": "main"}}}"#,
    );
    act(&["pull_request", "--eventpath", "fork.json"]).ok().says("lib is 2").never_says("Pushed");
}
