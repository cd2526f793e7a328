//! `init` for the files that a project has, and for a GPU.

use std::os::unix::fs::PermissionsExt;

use crate::support::channel::builds;
use crate::support::{Project, Ran};

const CHANNEL: &str = "python 3.13.1\npython 3.12.1\npython 3.10.1\npip 24 noarch; python\ngxx 13.4\ngxx 14.3\ngxx 15.2\ncuda-cudart-dev 1
    cuda-version 12.4 noarch\ncuda-version 12.8 noarch\ncuda-version 12.9 noarch\ncuda-version 13.0 noarch
    cuda-nvcc 12.4.131; cuda-version 12.4.*\ncuda-nvcc 12.8.93; cuda-version 12.8.*
    cuda-nvcc 12.9.86; cuda-version 12.9.*\ncuda-nvcc 13.0.88; cuda-version 13.0.*
    cuda-nvcc-impl 12.9.86; cuda-nvcc-tools 12.9.*\ncuda-nvcc-tools 12.9.86\ncuda-driver-dev 1\nlibcublas-dev 1";

fn project() -> Project {
    let index = "ca-certificates 1\ngcc 12\ng++ 12\nlibc6-dev 1\nmake 4\npython3 3.11\npython3-venv 3.11; Depends: python3\npython3-dev 3.11";
    let project = Project::on_stand_in("libc6 2.36", index).with_python_index();
    project.channel("conda-forge", &builds(CHANNEL));
    ["lib 1", "tester 1", "native 1 cp310-cp310-manylinux2014_x86_64"].iter().for_each(|line| project.wheel(line, ""));
    project
}

/// With a driver, this machine has a T4.
fn init(project: &Project, flags: &str, driver: &str) -> Ran {
    ["pinforge.yaml", "pinforge.lock", "packages/devel.packages.txt"]
        .iter()
        .for_each(|name| drop(std::fs::remove_file(project.root.join(name))));
    project
        .write("bin/nvidia-smi", &format!("#!/bin/sh\n[ -n '{driver}' ] && echo 'Tesla T4, 15360 MiB, {driver}, 7.5'"));
    std::fs::set_permissions(project.root.join("bin/nvidia-smi"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", project.root.display(), std::env::var("PATH").unwrap());
    Ran::of(project.command(&format!("init --base $BASE {flags}")).env("PATH", path))
}

#[track_caller]
fn locks(project: &Project, entries: &str) {
    project.run("lock --deny warnings").ok();
    let listed = project.listed();
    assert!(
        entries.split(' ').all(|entry| listed.contains(&entry.to_owned())),
        "{listed:?}\n{}",
        project.read("pinforge.yaml")
    );
}

#[test]
fn the_projects_own_files_are_taken_up() {
    let project = project();
    project.write("requirements.txt", "lib\n");
    project.write(".venv/lib/foreign.cpp", "");
    init(&project, "", "").ok();
    locks(&project, "lib=1 gcc=12");
    assert!(!project.read("packages/devel.packages.txt").contains("python3-dev"));

    project.write("src/fast.cpp", "");
    project.write(
        "pyproject.toml",
        "[project]\nname = 'own'\nversion = '1'\n[dependency-groups]\ndev = ['tester']\ndocs = ['absent']\n",
    );
    init(&project, "", "").ok();
    locks(&project, "lib=1 tester=1 g++=12 python3-dev=3.11");

    project.write("requirements.txt", "native\n");
    init(&project, "", "").ok();
    locks(&project, "native=1 python=3.10.1");

    project.write("environment.yml", "dependencies: [python=3.12]\n");
    init(&project, "", "").ok().says("Left out pyproject.toml, requirements.txt, since");
    locks(&project, "python=3.12.1");
    project.run("init").ends(2).says("exists already");
}

#[test]
fn what_tests_need_is_taken_and_what_is_left_out_is_named() {
    let project = project();
    project.wheel("pytest 1", "");
    let extras = "optional-dependencies = {all = ['pytest', 'tester'], qa = ['pytest'], gpu = ['absent']}";
    project.write(
        "packages/own/pyproject.toml",
        &format!("[project]\nname = 'own'\nversion = '1'\ndependencies = ['lib']\n{extras}\n"),
    );
    project.write("packages/own/requirements-gpu.txt", "absent\n");
    project.write("docs/requirements.txt", "absent\n");
    let said =
        init(&project, "", "").ok().says("Left out packages/own/requirements-gpu.txt").says("docs/requirements.txt");
    said.says("`extras: [all, gpu]`");
    locks(&project, "lib=1 pytest=1");

    project.write("packages/own/requirements-test.txt", "lib>=2\n");
    init(&project, "", "").ok().says("Left out packages/own/requirements-test.txt, the extra `qa`, since no versions");
    locks(&project, "lib=1");

    project.write("packages/own/requirements-test.txt", "lib=2\n");
    init(&project, "", "").ends(1).says("packages/own/requirements-test.txt:1");
    assert!(!project.root.join("pinforge.yaml").exists());
    project.write("Pipfile", "");
    init(&project, "", "").ends(1).says("pinforge does not read Pipfile");

    project.write("conda_env.yaml", "dependencies: [python=3.12, pytorch]\n");
    init(&project, "", "").ok().says("the CPU build of pytorch").says("Left out Pipfile");
    assert!(project.read("pinforge.yaml").contains("files: [conda_env.yaml]"));
}

#[test]
fn the_python_is_one_for_which_the_pins_have_wheels_and_few_others_are_tried() {
    let project = project();
    crate::sdists::sdist(&project, "native", "1", &[("setup.py", "")]);
    crate::sdists::sdist(&project, "plain", "1", &[("setup.py", "")]);
    project.write("requirements.txt", "native\nplain\n");
    let said = project.run("init").ok().says("Trying the requirements with Python 3.13").never_says("3.12");
    said.never_says("Reading").never_says("warning");
    assert!(project.read("pinforge.yaml").contains("version: \"3.10\""));

    let setup = "def version():\n    exec(text)\n    return locals()['version']\nsetup(version=version())";
    crate::sdists::sdist(&project, "aged", "1", &[("setup.py", setup)]);
    project.write("requirements.txt", "aged\n");
    Ran::of(project.program("rm").args(["-r", "pinforge.yaml", "packages"])).ok();
    project.run("init").ok().never_says("warning");
    assert!(project.read("pinforge.yaml").contains("version: \"3.12\""));

    // uv's refusal does not say that another Python would end it.
    project.wheel("picky 1; Requires-Dist: lib>=2 if python_version >= '3.12'", "");
    project.write("requirements.txt", "picky\n");
    Ran::of(project.program("rm").args(["-r", "pinforge.yaml", "packages"])).ok();
    project.run("init").ok().never_says("warning");
    assert!(project.read("pinforge.yaml").contains("version: \"3.11\""));
}

#[test]
fn a_toolkit_is_chosen_for_the_gpu_and_this_machines_driver() {
    let project = project();
    init(&project, "--gpu h100", "").ok();
    locks(&project, "cuda-nvcc-impl=12.9.86 g++=12 cuda-driver-dev=1");
    assert!(project.read("pinforge.yaml").contains("archs: [sm_90]\n      runs-on: [h100]\n"));
    project.write("src/main.cu", "#include <cublas_v2.h>\n# include \"cudnn.h\"\n");
    init(&project, "--gpu h100", "").ok().never_says("note[");
    locks(&project, "cuda-nvcc-impl=12.9.86 libcublas-dev=1");
    // The channel has no `cuda-nvcc-impl` of the other versions.
    init(&project, "--gpu H100 --cuda 13.0", "550.54.15").ok();
    locks(&project, "cuda-nvcc=13.0.88 gxx=15.2");
    init(&project, "--gpu", "550.54.15").ok();
    locks(&project, "cuda-nvcc=12.4.131 gxx=13.4");
    assert!(project.read("pinforge.yaml").contains("runs-on: [\"Tesla T4\"]\n      driver: \"550.54.15\"\n"));
    init(&project, "", "550.54.15").ok().says("Tesla T4 with the driver 550.54.15");

    init(&project, "--gpu V100 --cuda 13.0", "").ends(1).says("error[arch-unsupported]").says("choose from 12.9");
    init(&project, "--gpu T4 --cuda 13.0", "550.54.15").ends(1).says("error[driver-too-old]");
    init(&project, "--gpu H1000", "").ends(2).says("did you mean `H100`");
    init(&project, "--gpu", "").ends(2).says("no GPU on this machine");
    assert!(!project.root.join("pinforge.yaml").exists());
    project.write("requirements.txt", "absent\n");
    init(&project, "--gpu H100", "").ends(1).says("--> requirements.txt:1").says("Wrote pinforge.yaml");
}

#[test]
fn the_toolkit_follows_the_framework_or_the_framework_the_toolkit() {
    let project = project();
    project.settings("python-index: $SERVER/simple\nmirrors: {'https://download.pytorch.org/whl': $SERVER/whl}");
    for (torch, runtime) in [("2.8.0", "nvidia-cuda-runtime-cu12 12.8.90"), ("2.11.0", "nvidia-cuda-runtime 13.0.96")] {
        project.wheel(runtime, "");
        project.wheel(&format!("torch {torch}; Requires-Dist: {}", runtime.replace(' ', "==")), "");
    }
    project.write("requirements.txt", "torch\n");
    init(&project, "--gpu H100", "").ok();
    locks(&project, "torch=2.11.0 cuda-nvcc=13.0.88");
    init(&project, "--gpu H100 --cuda 12.8", "").ok();
    locks(&project, "torch=2.8.0 cuda-nvcc=12.8.93");

    let page = project.server.state().files["/simple/torch/"].len();
    project.wheel("torch 2.11.0+cu128; Requires-Dist: nvidia-cuda-runtime-cu12", "");
    let both = project.server.state().files["/simple/torch/"].to_vec();
    project.server.put("simple/torch/", both[..page].to_vec());
    project.server.put("whl/cu128/torch/", both[page..].to_vec());
    init(&project, "--gpu H100 --cuda 12.8", "").ok();
    locks(&project, "torch=2.11.0+cu128 cuda-nvcc=12.8.93");
}
