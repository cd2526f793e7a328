//! Every kind of input, mutated at random and under the guidance of coverage.

use std::path::PathBuf;
use std::process::Command;

use crate::bad_input::{DOCKERFILE, LIST, SPEC, toy};
use crate::support::project::files_below;
use crate::support::{Project, Ran, given, kept, need, top};

fn mutated(text: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    const PIECES: [&str; 32] = [
        "\n",
        "\r",
        " ",
        "\t",
        "\0",
        "é",
        "\u{feff}",
        "\"",
        "'",
        "`",
        "\\",
        "\\\n",
        "$(",
        "${",
        "${{",
        "}}",
        "{{",
        ")",
        "[",
        ": ",
        "- ",
        "#",
        "*a",
        "&a ",
        "=",
        ">=",
        ",",
        "<<E\n",
        "|",
        "!",
        "99999999999999999999",
        "../",
    ];
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..5) {
        let (start, other) = (random.usize(..=bytes.len()), random.usize(..=bytes.len()));
        let end = (start + random.usize(..8)).min(bytes.len());
        let new = match random.u8(..4) {
            0 => Vec::new(),
            1 => bytes[other..(other + 40).min(bytes.len())].to_vec(),
            _ => PIECES[random.usize(..PIECES.len())].into(),
        };
        bytes.splice(start..if random.bool() { start } else { end }, new);
    }
    bytes
}

/// Calls `vary` with each kind of file, a sound text for it, and a command that reads it. The command runs offline,
/// since a mutated name could be anyone's host.
fn for_each_input(project: &Project, vary: impl Fn(&str, &str, &str)) {
    project.write("list.txt", LIST);
    project.write("pinforge.yaml", SPEC);
    project.run("lock").ok();
    let workflow = "on: {workflow_call: {inputs: {a: {default: 1}}}}\njobs:\n  test:\n    strategy: {matrix: {x: [{y: 1}], include: [{z: 2}]}}\n    steps:\n      - if: always() && !(matrix.x.y == '1')\n        run: echo ${{ format('{0}', inputs['a']) }}\n";
    let pipeline = "variables: {A: $B, B: '${A}$$'}\n.b: &b {script: [x]}\ntest:\n  extends: [.b]\n  parallel: {matrix: [{X: [1]}]}\n  script: [!reference [.b, script]]\n";
    let with_python = "version: 1\nenvironments: {dev: {base: x, python: {requirements: [requirements.txt]}, cuda: {ptxas: '>=12.3, <13', archs: [sm_90a]}}}\n";
    let inputs = [
        ("pinforge.yaml", SPEC.to_owned(), "render"),
        ("list.txt", LIST.to_owned(), "check --fix"),
        ("pinforge.lock", project.read("pinforge.lock"), "export spdx"),
        ("Dockerfile", DOCKERFILE.to_owned(), "check Dockerfile --base $BASE"),
        (
            ".bazelrc",
            "import %workspace%/.bazelrc\nbuild:a --repo_env=TF_CUDA_VERSION=\"12.3\" --config=a\n".to_owned(),
            "check .bazelrc",
        ),
        ("templates/partials/step.hbs", include_str!("../../templates/partials/step.hbs").to_owned(), "render"),
        ("ci.yml", workflow.to_owned(), "job --from ci.yml test"),
        (".gitlab-ci.yml", pipeline.to_owned(), "job --from .gitlab-ci.yml test"),
        ("structure.yaml", crate::smoke::STRUCTURE.to_owned(), "test --image x structure.yaml"),
        (
            "requirements.txt",
            "-i http://127.0.0.1:9/x\n-c requirements.txt\na[b]>=1 ; os_name == 'x' \\\n  --hash=sha256:0\n".to_owned(),
            "render --no-lock --to python",
        ),
    ];
    for (path, text, command) in inputs.iter().map(|(path, text, command)| (path, project.filled(text), command)) {
        project.write("pinforge.yaml", if *path == "requirements.txt" { with_python } else { SPEC });
        vary(path, &text, &format!("--offline {command}"));
        project.write(path, &text);
    }
}

/// Whatever a file holds, the command ends by itself with one of its own exit codes.
fn mutations(rounds: u64) {
    let project = toy();
    for_each_input(&project, |path, text, command| {
        for seed in 0..rounds {
            let bytes = mutated(text, &mut fastrand::Rng::with_seed(seed));
            project.write_bytes(path, &bytes);
            let ran = project.run(command);
            assert!(
                matches!(ran.code, Some(0..=3 | 125)),
                "{path}, seed {seed}:\n{}\n{}",
                String::from_utf8_lossy(&bytes),
                ran.stderr
            );
        }
    });

    project.write("pinforge.yaml", SPEC);
    for seed in 0..rounds {
        let line = mutated(
            "; Depends: make:any (>= 1:1~a-1) | b; Provides: c (= 1); Breaks: make (<< 1)",
            &mut fastrand::Rng::with_seed(seed),
        );
        project.offer(&format!(
            "make 1:4.3-1\npy3.10 1\ngdb 2;{}",
            String::from_utf8_lossy(&line).replace(['\n', '\r'], " ")
        ));
        let ran = project.run("update --dry-run");
        assert!(matches!(ran.code, Some(0 | 1)), "an index, seed {seed}:\n{}", ran.stderr);
    }
}

#[test]
fn no_mutation_of_any_input_ends_in_a_crash() {
    mutations(25);
}

#[test]
#[ignore = "heavy: 33,000 runs"]
fn no_mutation_among_many_ends_in_a_crash() {
    mutations(3000);
}

/// The binary with its own code reporting to AFL++, and with overflows as panics.
fn instrumented() -> PathBuf {
    let (folder, wrapper) = (kept("fuzzing"), kept("fuzzing").join("instrument"));
    let flags = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 -Cllvm-args=-sanitizer-coverage-trace-pc-guard \
                 -Coverflow-checks -Clink-arg=/usr/lib/afl/afl-compiler-rt.o";
    std::fs::write(&wrapper, format!("#!/bin/sh\nexec \"$@\" {flags}\n")).unwrap();
    std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    // Flags for `cargo rustc` would reach main.rs alone, and RUSTFLAGS every dependency.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(top()).env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    Ran::of(cargo.args(["build", "--locked", "--release", "--target-dir"]).arg(&folder)).ok();
    folder.join("release/pinforge")
}

/// The files of this name that the scenarios write.
fn in_scenarios(name: &str) -> Vec<String> {
    let stories = files_below(&top().join("tests/scenarios"));
    let sections = stories.iter().flat_map(|(_, bytes)| str::from_utf8(bytes).unwrap().split("\n=== "));
    let files = sections.filter_map(|section| section.strip_prefix("file ")?.split_once('\n'));
    files.filter(|(path, _)| path.rsplit('/').next() == Some(name)).map(|(_, text)| text.to_owned()).collect()
}

#[test]
#[ignore = "heavy: a second release build, and 300,000 runs"]
fn no_input_that_coverage_leads_to_ends_in_a_crash_or_a_hang() {
    given!(need("afl-fuzz"));
    let (binary, project, all) = (instrumented(), toy(), kept("findings"));
    for_each_input(&project, |path, text, command| {
        let folder = all.join(path);
        drop(std::fs::remove_dir_all(&folder));
        std::fs::create_dir_all(folder.join("seeds")).unwrap();
        for (number, seed) in in_scenarios(path).iter().map(String::as_str).chain([text]).enumerate() {
            std::fs::write(folder.join(format!("seeds/{number}")), project.filled(seed)).unwrap();
        }
        project.write(path, text);
        let mut afl = project.program("afl-fuzz");
        afl.envs(["AFL_NO_UI", "AFL_NO_AFFINITY", "AFL_SKIP_CPUFREQ"].map(|name| (name, "1")));
        afl.env("AFL_CRASH_EXITCODE", "101").env("RUST_BACKTRACE", "0");
        afl.args(["-E", "30000", "-t", "20000", "-f", path, "-i"]).arg(folder.join("seeds")).arg("-o").arg(&folder);
        Ran::of(afl.arg("--").arg(&binary).args(project.filled(command).split(' '))).ok();
        let queue = files_below(&folder.join("default/queue"));
        let found = queue.iter().filter(|(name, _)| name.to_string_lossy().contains(",src:")).count();
        assert!(found > 0, "{path}: AFL++ sees no coverage");
        println!("{path}: {found} new inputs reach code of their own");
    });
    let found = files_below(&all).into_iter().map(|(path, _)| all.join(path).display().to_string());
    let found: Vec<_> = found.filter(|path| path.contains("/crashes/") || path.contains("/hangs/")).collect();
    assert!(found.is_empty(), "{found:#?}");
}
