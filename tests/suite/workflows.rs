//! Composite actions, called workflows, setup actions and entry points, mostly on the real engine.

use std::process::Command;

use crate::support::{Project, engine, given};

const JOB: &str = "job --from .github/workflows/ci.yml test --image $BASE";

#[test]
fn a_composite_action_has_its_own_inputs_steps_and_failures() {
    let project = given!(engine::project(""));
    project.write(
        "tools/outer/action.yml",
        r#"inputs: {Whom: {default: nobody}, loud: {default: "false"}, token: {default: "${{ github.token }}"}}
outputs: {said: {value: "${{ steps.one.outputs.text }}"}}
runs:
  using: composite
  steps:
    - {id: one, shell: sh, run: 'echo "text=hello ${{ inputs.whom }} $OWN" >>$GITHUB_OUTPUT; echo KEPT=${PWD##*/} >>$GITHUB_ENV'}
    - {if: inputs.whom == 'world' && inputs.loud, uses: ./tools/inner}
    - {shell: sh, run: echo wrong}
    - {if: failure(), shell: sh, run: 'echo cleaning ${GITHUB_ACTION_PATH##*/}'}
"#,
    );
    project.write("tools/inner/action.yaml", "runs: {using: composite, steps: [{shell: sh, run: exit 3}]}");
    project.write(
        ".github/workflows/ci.yml",
        r#"jobs:
  test:
    defaults: {run: {working-directory: tools}}
    steps:
      - {id: one, run: echo text=world >>$GITHUB_OUTPUT}
      - {id: two, uses: ./tools/outer, with: {whom: "${{ steps.one.outputs.text }}"}, env: {OWN: again}, continue-on-error: true}
      - run: echo ${{ steps.two.outputs.said }}/${{ steps.two.outcome }}/${{ steps.one.outputs.text }}/$OWN; [ $KEPT != tools ]
      - uses: ./tools/inner
"#,
    );
    assert_eq!(project.run(JOB).ends(3).stdout, "cleaning outer\nhello world again/failure/world/\n");
}

#[test]
fn a_called_workflows_jobs_hand_their_outputs_on() {
    let project = given!(engine::project(""));
    project.write(
        ".github/workflows/called.yml",
        r#"on:
  workflow_call:
    inputs: {n: {type: number}, fails: {type: boolean}}
    outputs: {all: {value: "${{ jobs.first.outputs.list }}"}}
jobs:
  second:
    needs: first
    steps: [{run: "echo ${{ fromJSON(needs.first.outputs.list)[1] }}"}]
  first:
    outputs: {list: "${{ steps.make.outputs.list }}"}
    steps: [{id: make, run: "echo 'list=[0,${{ inputs.n }}]' >>$GITHUB_OUTPUT"}, {if: inputs.fails, run: exit 4}]
  last: {needs: [second], if: always(), steps: [{run: "echo ${{ needs.second.result }}"}]}
"#,
    );
    let with = r#"{n: "${{ matrix.n }}", fails: "${{ matrix.n == 2 }}"}"#;
    let caller = format!("{{strategy: {{matrix: {{n: [1, 2]}}}}, uses: ./.github/workflows/called.yml, with: {with}}}");
    project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {caller}}}"));
    assert_eq!(project.run(&format!("{JOB} --matrix n=1")).ok().says("all=[0,1]").stdout, "1\nsuccess\n");
    assert_eq!(project.run(&format!("{JOB} --matrix n=2")).ends(4).stdout, "skipped\n");
}

#[test]
fn setup_actions_are_met_from_the_image() {
    let project = given!(engine::project(""));
    let workflow =
        |steps: &str| project.write(".github/workflows/ci.yml", &format!("jobs:\n  test:\n    steps:\n{steps}"));
    workflow("      - uses: actions/setup-python@v5");
    project.run(JOB).ends(1).says("the image has no Python");
    workflow(
        r#"      - run: |
          mkdir -p /tmp/env/bin && cd /tmp/env/bin && pwd >>$GITHUB_PATH
          echo 'echo 3.12.4' >python3; echo 'echo uv 0.9.1' >uv; touch micromamba; chmod +x *
      - {id: python, uses: actions/setup-python@v5, with: {python-version: "3.10"}}
      - {uses: astral-sh/setup-uv@v6, with: {version: 0.9.x}}
      - {uses: conda-incubator/setup-miniconda@v3, with: {python-version: "3.12"}}
      - {shell: "bash -el {0}", run: 'echo $(python) $(uv) ${{ steps.python.outputs.python-path }} $CONDA'}
"#,
    );
    let ran = project.run(JOB).ok().says("the job asks for Python 3.10, and the image has 3.12.4");
    assert_eq!(ran.stderr.matches("the job asks for").count(), 1, "{}", ran.stderr);
    assert_eq!(ran.stdout, "3.12.4 uv 0.9.1 /tmp/env/bin/python3 /tmp/env\n");
}

#[test]
fn the_checkout_answers_for_the_service() {
    let project = Project::on_stand_in("", "");
    let git = |line: &str| {
        let mut git = Command::new("git");
        let output = git.args(["-c", "user.name=a", "-c", "user.email=a@example.com"]).args(line.split(' '));
        let output = output.current_dir(&project.root).output().unwrap();
        assert!(output.status.success(), "git {line}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    for line in ["init -b topic", "commit --allow-empty -m one", "remote add origin git@example.com:us/it.git"] {
        git(line);
    }
    let run = "echo ${{ github.sha }} ${{ github.ref }} ${{ github.repository }}";
    project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{steps: [{{run: '{run}'}}]}}}}"));
    let shown = || project.run(&format!("{JOB} --dry-run")).ok().stdout;
    assert!(shown().contains(&format!("echo {} refs/heads/topic us/it", git("rev-parse HEAD"))));
    git("tag v1");
    git("checkout --detach");
    assert!(shown().contains("refs/tags/v1"));
}

#[test]
fn a_job_of_the_spec_takes_arguments() {
    let project = given!(engine::project(""));
    let jobs = r#"jobs:
  reads: {environment: dev, run: 'echo "$2" $#'}
  hands-on: {environment: dev, run: "true && printf '<%s>' '$1' # all of them"}
  unclear: {environment: dev, run: 'for a in b; do echo; done'}
"#;
    project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{dev: {{base: $BASE}}}}\n{jobs}"));
    assert_eq!(project.run("job reads --image $BASE -- -k b").ok().stdout, "b 2\n");
    assert_eq!(project.run("job hands-on --image $BASE -- -k b").ok().stdout, "<$1><-k><b>");
    project.run("job unclear --image $BASE -- -k").ends(125).says("write `\"$@\"`");
}

#[test]
fn a_pipelines_entry_point_starts_its_script() {
    let project = given!(engine::project(""));
    for (entrypoint, printed) in [("[env, BY=env]", "env\n"), ("[bash, -c]", "\n"), ("['']", "\n")] {
        let job =
            format!("test: {{image: {{name: $BASE, entrypoint: {entrypoint}}}, script: [cat, echo $BY, exit 5]}}");
        project.write(".gitlab-ci.yml", &job);
        assert_eq!(project.run("job --from .gitlab-ci.yml test").ends(5).stdout, printed, "{entrypoint}");
    }
}

#[test]
fn what_a_step_writes_badly_fails_it_as_on_github() {
    let project = given!(engine::project(""));
    let run = |step: &str| {
        let steps = format!(
            "      - {{id: One, run: \"{step}\"}}\n      - run: echo ${{{{ STEPS.one.outputs.TEXT }}}} ${{{{ matrix.size }}}}"
        );
        let workflow = format!("jobs:\n  test:\n    strategy: {{matrix: {{Size: [big]}}}}\n    steps:\n{steps}");
        project.write(".github/workflows/ci.yml", &workflow);
        project.run(JOB)
    };
    assert_eq!(run("printf 'text<<E\\\\nx\\\\nE' >$GITHUB_OUTPUT").ok().stdout, "x big\n");
    run("echo no-sign >$GITHUB_ENV").ends(1).says("line 1 is neither");
    run("printf 'a=1\\\\nb<<E\\\\nx\\\\n' >$GITHUB_OUTPUT").ends(1).says("the block that line 2 starts");
}

#[test]
fn a_job_that_installs_packages_is_told_how_they_differ() {
    let project = given!(engine::project(""));
    let install =
        |prefix: &str, package: &str| format!("mkdir -p {prefix}/lib/python3.12/site-packages/{package}.dist-info");
    let job = |script: String| {
        project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{steps: [{{run: '{script}'}}]}}}}"));
        project.run(&format!("{JOB} --user root")).ok()
    };
    job(install("/usr/local", "Some_Tool-2.0"))
        .says("note[job-drift]")
        .says("python packages not in the image: some-tool 2.0");
    project.write("uv.lock", "[[package]]\nname = 'some-tool'\nversion = '2.0'");
    job(install("/usr/local", "Some_Tool-2.0")).never_says("job-drift");
    assert!(!job("true".to_owned()).stderr.contains("job-drift"));
}

#[test]
fn a_secret_is_empty_unless_it_is_given_and_is_never_shown() {
    let project = given!(engine::project(""));
    let steps = r#"[{run: 'echo "<${{ secrets.Key }}>" | tr a-z A-Z'}, {uses: codecov/codecov-action@v5}, {if: failure(), uses: a/b@v1}]"#;
    project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{steps: {steps}}}}}"));
    assert_eq!(project.run(JOB).ok().says("`secrets.KEY` is empty").says("`a/b` is passed over").stdout, "<>\n");
    let (ran, planned) =
        (project.run(&format!("{JOB} -e KEY=hush")).ok(), project.run(&format!("{JOB} -e KEY=hush --dry-run")).ok());
    assert_eq!(ran.stdout, "<HUSH>\n");
    assert!(![ran.stderr, planned.stdout, planned.stderr].concat().contains("hush"));
}

#[test]
fn a_pipelines_job_goes_through_the_entry_point_of_its_image() {
    let project = given!(engine::project(""));
    project.spec("entrypoint: [env, THROUGH=it]");
    let job = |image: &str| {
        project.write(".gitlab-ci.yml", &format!("test: {{{image}script: ['echo ${{THROUGH:-nothing}}']}}"));
        project.run("job --from .gitlab-ci.yml test --environment dev").ok().stdout
    };
    assert_eq!(job(""), "it\n");
    assert_eq!(job("image: {name: x, entrypoint: ['']}, "), "nothing\n");
}

#[test]
fn a_job_on_githubs_runner_has_sudo_and_one_in_its_own_container_has_not() {
    let project = given!(engine::project(""));
    let job = |keys: &str| {
        let script = "id -u; sudo -E WORD=a sh -c 'id -u; echo $WORD; apt-config dump APT::Get::Assume-Yes'; sudo -u nobody id -un";
        project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{{keys}steps: [{{run: \"{script}\"}}]}}}}"));
        project.run(&format!("{JOB} --user 1234:1234"))
    };
    assert_eq!(job("").ok().never_says("denied").stdout, "1234\n0\na\nAPT::Get::Assume-Yes \"true\";\nnobody\n");
    job("container: own, ").ends(127);
}

#[test]
fn checkouts_go_into_their_folders_and_a_matrix_can_be_the_variables() {
    let project = given!(engine::with_more_tools());
    let make = "git init -q /tmp/host/a/other; cd /tmp/host/a/other; echo theirs >value; git add .; git -c user.name=t -c user.email=t commit -qm t; git tag v1";
    project.write("value", "ours\n");
    project.write(
        "tell/action.yml",
        "runs: {using: composite, steps: [{run: cat own/value other/value; echo $SIZE, shell: sh}]}",
    );
    let steps = format!(
        "[{{run: '{make}'}}, {{uses: actions/checkout@v4, with: {{path: own}}}}, \
         {{uses: actions/checkout@v4, with: {{repository: a/other, ref: v1, path: other}}}}, {{uses: ./own/tell}}, {{uses: a/report@v1, if: always()}}]"
    );
    let workflow = |steps: &str| {
        let keys = "strategy: {matrix: {SIZE: [big]}}, env: '${{ matrix }}'";
        project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{{keys}, steps: {steps}}}}}"));
        project.run(&format!("{JOB} -e GITHUB_SERVER_URL=file:///tmp/host"))
    };
    assert_eq!(workflow(&steps).ok().says("`a/report` is passed over").stdout, "ours\ntheirs\nbig\n");
    assert!(!project.root.join("other").exists());
    workflow("[{uses: a/report@v1, if: always()}, {run: a}]").ends(125).says("the action `a/report`");

    project.write("other/value", "the caller's\n");
    let steps = "[{uses: actions/checkout@v4, with: {repository: a/other, path: other}}, {run: cat other/value}]";
    assert_eq!(workflow(steps).ok().stdout, "the caller's\n");
}

#[test]
fn a_pipelines_job_ends_as_gitlabs_runner_would_end_it() {
    let project = given!(engine::project(""));
    let job = |variables: &str, scripts: &str| {
        project.write(".gitlab-ci.yml", &format!("test: {{variables: {{{variables}}}, {scripts}}}"));
        project.run("job --from .gitlab-ci.yml test --image $BASE")
    };
    let scripts = "script: ['false && true', 'echo B=$A >$GITLAB_ENV'], after_script: [echo $B, exit 3]";
    assert_eq!(job("A: '${C}${D:-d}$$C', C: c", scripts).ok().stdout, "c$C\n");
    job("AFTER_SCRIPT_IGNORE_ERRORS: 'false'", scripts).ends(3);
    job("FF_ENABLE_BASH_EXIT_CODE_CHECK: 'true'", scripts).ends(1);
}

#[test]
fn poetry_gets_a_venv_of_its_own_and_never_the_callers() {
    let project = given!(engine::with_tools(""));
    let steps = "[{run: 'ln -s /bin/true /usr/local/bin/poetry'}, {uses: snok/install-poetry@v1, with: {virtualenvs-in-project: true}}, \
                 {run: 'source $VENV; echo $LANG ${VIRTUAL_ENV##*/}'}]";
    project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{steps: {steps}}}}}"));
    assert_eq!(project.run(&format!("{JOB} --user root")).ok().stdout, "C.UTF-8 .venv\n");
    assert_eq!(project.run(&format!("{JOB} --user root")).ok().stdout, "C.UTF-8 tools-1.venv\n");
}

#[test]
fn a_job_has_its_own_home_and_the_objects_that_its_checkout_borrows() {
    let project = given!(engine::with_more_tools());
    let origin = project.scratch.path().join("origin");
    let script = format!(
        "git init -q {0}; git -C {0} -c user.name=t -c user.email=t commit -q --allow-empty -m borrowed; git init -q; \
         echo {0}/.git/objects >.git/objects/info/alternates; git reset -q $(git -C {0} rev-parse HEAD)",
        origin.display()
    );
    crate::support::Ran::of(project.program("sh").args(["-ec", &script])).ok();
    let steps = "[{run: 'git log --format=%s; stat -c %u:%a ~; mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/own'}, {run: own}, {run: absent}]";
    project.write(".github/workflows/ci.yml", &format!("jobs: {{test: {{steps: {steps}}}}}"));
    let ran =
        project.run(&format!("{JOB} --user 1234:1234")).ends(127).says("Failed absent").says("give the image this one");
    assert_eq!(ran.stdout, "borrowed\n1234:755\n");
}

#[test]
fn a_job_is_told_of_the_submodules_that_the_checkout_lacks() {
    let project = given!(crate::support::need("git").map(|()| Project::new("")));
    project.write(".gitmodules", "[submodule \"a\"]\npath = third/a\nurl = ../a");
    let script = format!("git init -q; git update-index --add --cacheinfo 160000,{},third/a", "1".repeat(40));
    crate::support::Ran::of(project.program("sh").args(["-ec", &script])).ok();
    project.write(
        ".github/workflows/ci.yml",
        "jobs: {test: {steps: [{uses: actions/checkout@v4, with: {submodules: true}}]}}",
    );
    project.run("job --from .github/workflows/ci.yml test --dry-run").ok().says("your checkout lacks `third/a`");
}
