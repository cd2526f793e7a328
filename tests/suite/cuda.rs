//! CUDA's rules and smoke tests against NVIDIA's real programs, taken from its wheels.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::engine::{self, docker, inside};
use crate::support::project::files_below;
use crate::support::{Package, Project, Ran, Repository, given, kept, need, tool, top};

/// The unpacked files of a wheel from the user's index.
fn wheel(requirement: &str) -> PathBuf {
    let folder = kept("wheels").join(requirement);
    if !folder.exists() {
        let unfinished = tempfile::tempdir_in(kept("wheels")).unwrap();
        tool(
            "python3",
            &[
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--only-binary",
                ":all:",
                "--target",
                unfinished.path().to_str().unwrap(),
                requirement,
            ],
        );
        drop(std::fs::rename(unfinished.keep(), &folder));
    }
    folder.join("nvidia")
}

fn with_folder(package: Package, from: &Path, to: &str) -> Package {
    files_below(from)
        .into_iter()
        .filter(|(path, _)| !path.to_string_lossy().contains(".py"))
        .fold(package, |package, (path, bytes)| package.file(&format!("{to}/{}", path.display()), bytes))
}

/// The shipped `cudnn9` environment, on a base with ptxas 12.3.103, with NVIDIA's repository played by these packages.
fn founding_case(mut project: Project, ptxas: impl Fn(&str, Package) -> Package, runtime: Package, headers: Package) {
    let mut offered = vec![runtime.postinst("ldconfig"), headers, Package::new("libcudnn9-cuda-12 9.2.0.82-1 amd64")];
    for (release, build) in [("12.3.1", "12.3.103"), ("12.3.2", "12.3.107")] {
        offered.push(ptxas(build, Package::new(&format!("cuda-nvcc-12-3 {build}-1 amd64"))));
        offered
            .push(Package::new(&format!("cuda-compiler-12-3 {release}-1 amd64; Depends: cuda-nvcc-12-3 (>= {build})")));
    }
    project.repository = Repository::new("nvidia", "/");
    project.write("toy.asc", &project.repository.public_key());
    project.repository.publish(&project.server, &offered);
    project.spec("apt: {sources: [$TOY], packages: [cuda-compiler-12-3=12.3.1-1, cuda-nvcc-12-3=12.3.103-1]}\nenv: {CUDA_VERSION: 12.3.1}");
    project.base = project.tag("nvidia");
    project.run(&format!("build --tag {}", project.base)).ok();

    let shipped = std::fs::read_to_string(top().join("packages/cuda.packages.txt")).unwrap();
    let keys = "apt: {manifests: [cuda.packages.txt]}\ncuda: {version: 12.3, ptxas: '>=12.3.107', cudnn: '>=9.1, <10'}";
    project.write("cuda.packages.txt", &shipped.replace("cuda-compiler-12-3=12.3.2-1\n", ""));
    project.spec(keys);
    project.run("check").ends(1).says("error[ptxas-too-old]");
    project.run("check --fix").ok();
    assert!(project.read("cuda.packages.txt").contains("cuda-nvcc-12-3=12.3.107-1"));
    project
        .run("build")
        .ok()
        .says("Passed ptxas is 12.3.107")
        .says("Passed cuDNN 9.1.1 loads")
        .says("Passed cuDNN's header is 9.1.1");
    assert!(inside(&project.tag("dev"), "ptxas --version").contains("V12.3.107"));
    assert_eq!(
        inside(
            &project.tag("dev"),
            ". /etc/pinforge/build-env.sh; echo $HERMETIC_CUDA_VERSION $HERMETIC_CUDNN_VERSION $TF_CUDA_VERSION"
        ),
        "12.3.2 9.1.1 12.3"
    );

    project.write("cuda.packages.txt", &shipped);
    project.run("check").ok();
    let old = format!("  old: {{base: '{}', internal: true}}", project.base);
    let swap =
        "steps: [{copy: {environment: old, src: /usr/local/cuda-12.3/bin/ptxas, dest: /usr/local/cuda-12.3/bin/}}]";
    project.spec(&format!("{keys}\n{swap}\n---\n{old}"));
    project.run("build").ends(1).says("it is 12.3.103, which is outside `>=12.3.107`");
}

const RUNTIME: &str = "libcudnn9-cuda-12 9.1.1.17-1 amd64";
const HEADERS: &str = "libcudnn9-dev-cuda-12 9.1.1.17-1 amd64; Depends: libcudnn9-cuda-12 (= 9.1.1.17-1)";

#[test]
fn the_founding_case_with_toy_programs() {
    let project = given!(engine::with_tools(""));
    let library = "echo 'void cudnnGetProperty(int part, int *value) { *value = part ? 1 : 9; }' | cc -shared -fPIC -x c - -o /tmp/lib && base64 -w0 /tmp/lib";
    let library =
        base64::Engine::decode(&base64::engine::general_purpose::STANDARD, inside(&project.base, library)).unwrap();
    let ptxas = |build: &str, package: Package| {
        let program = format!("#!/bin/sh\necho 'Cuda compilation tools, release 12.3, V{build}'");
        package
            .file("usr/local/cuda-12.3/bin/ptxas", program)
            .file("usr/local/cuda-12.3/nvvm/libdevice/libdevice.10.bc", "")
    };
    let header = "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 1\n";
    founding_case(
        project,
        ptxas,
        Package::new(RUNTIME).file("usr/lib/libcudnn.so.9", library),
        Package::new(HEADERS).file("usr/include/cudnn_version.h", header),
    );
}

#[test]
#[ignore = "heavy: 1 GB of cuDNN"]
fn the_founding_case_with_the_real_ptxas_and_cudnn() {
    let project = given!(engine::with_tools(""));
    let cudnn = wheel("nvidia-cudnn-cu12==9.1.1.17").join("cudnn");
    let ptxas = |build: &str, package| {
        with_folder(
            package,
            &wheel(&format!("nvidia-cuda-nvcc-cu12=={build}")).join("cuda_nvcc"),
            "usr/local/cuda-12.3",
        )
    };
    let runtime = with_folder(Package::new(RUNTIME), &cudnn.join("lib"), "usr/lib/x86_64-linux-gnu");
    founding_case(project, ptxas, runtime, with_folder(Package::new(HEADERS), &cudnn.join("include"), "usr/include"));
}

#[test]
#[ignore = "heavy: seven ptxas builds"]
fn the_architecture_table_agrees_with_real_ptxas_builds() {
    given!(need("python3"));
    let table = std::fs::read_to_string(top().join("data/compat/archs.tsv")).unwrap();
    let archs: Vec<&str> =
        table.lines().filter(|line| line.starts_with("sm_")).map(|line| line.split('\t').next().unwrap()).collect();
    let builds = [
        ("-cu11", "11.7.99"),
        ("-cu11", "11.8.89"),
        ("-cu12", "12.0.140"),
        ("-cu12", "12.3.107"),
        ("-cu12", "12.8.93"),
        ("-cu12", "12.9.86"),
        ("", "13.0.88"),
    ];
    for (suffix, build) in builds {
        let program = wheel(&format!("nvidia-cuda-nvcc{suffix}=={build}"))
            .join(if suffix.is_empty() { "cu13" } else { "cuda_nvcc" })
            .join("bin/ptxas");
        let is_refused = |arch: &&str| {
            Ran::of(Command::new(&program).args(["--gpu-name", arch, "/dev/null"]))
                .stderr
                .contains("is not defined for option")
        };
        let refused: BTreeSet<&str> = archs.iter().copied().filter(is_refused).collect();
        let series = build.rsplit_once('.').unwrap().0.replace('.', "-");
        let project = Project::on_stand_in(&format!("cuda-nvcc-{series} {build}-1\ng++ 4:11.2-1"), "");
        project.spec(&format!("cuda: {{archs: [{}]}}", archs.join(", ")));
        let report = project.run("check --format json").stdout;
        let flagged: BTreeSet<&str> =
            archs.iter().copied().filter(|arch| report.contains(&format!("cannot compile for {arch}:"))).collect();
        assert!(!refused.is_empty() && refused == flagged, "ptxas {build} differs in {:?}", &refused ^ &flagged);
    }
}

#[test]
#[ignore = "heavy: 3 GB of downloads and 12 GB of images"]
fn the_shipped_cuda_environments_and_the_example_job_pass() {
    let project = given!(crate::debian::this_project());
    for environment in ["cuda-wheels", "cuda-debian"] {
        project.run(&format!("build {environment}")).ok().says("Passed a kernel compiles for sm_90");
        docker(&format!("rmi {}", project.tag(environment)));
    }
    let shipped = project.read("pinforge.yaml");
    let clang = "  clang: {extends: cuda-debian, apt: {packages: [clang-19]}, cuda: {compiler: clang-19}, python: {packages: [jax==0.4.38]}, \
                 allow: [{code: cpu-framework, reason: only its import is tried}]}";
    project.write("pinforge.yaml", &shipped.replacen("environments:", &format!("environments:\n{clang}"), 1));
    project.run("build clang").ok().says("Passed a kernel compiles for sm_90").says("Passed jax imports");
    project.run("doctor clang").ok().says("clang version 19");
    let private_ca = std::env::var("PIP_CERT")
        .map(|path| format!("--mount {path}:/ca.pem:ro -e PIP_CERT=/ca.pem"))
        .unwrap_or_default();
    project
        .run(&format!("job wheel --network host {private_ca}"))
        .ok()
        .says("ok 2 the and-cuda extra resolves")
        .says("1 passed, 1 deselected");
}

#[test]
fn a_project_extends_the_tables() {
    let project = Project::on_stand_in("cuda-nvcc-12-3 12.3.107-1\ng++ 4:11.2-1", "");
    project.spec("cuda: {archs: [sm_80], runs-on: [Z100]}");
    project.run("check").ok().says("warning[compat-unknown]");
    project.write(
        "tables/archs.tsv",
        "arch\tfirst\tlast\tclang\truns-only-on\tgpus\tsource\r\nsm_990\t99.0\t\t\t\tZ100\tours\r\n",
    );
    project.spec("cuda: {archs: [sm_80], runs-on: [Z100]}\n---\ntables: tables");
    project.run("check").ends(1).says("no declared architecture runs on Z100");
}
