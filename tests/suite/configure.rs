//! The build settings of an image against what TensorFlow's build makes of them.

use crate::support::engine::{self, inside};
use crate::support::{Package, given, mirror, need, tool};

#[test]
fn debians_toolkit_is_gathered_in_the_folder_that_the_settings_name() {
    let project = given!(engine::project(""));
    let files = [
        ("usr/bin/nvcc", "bin/nvcc"),
        ("usr/bin/nvlink", "bin/nvlink"),
        ("usr/lib/nvidia-cuda-toolkit/bin/crt/link.stub", "bin/crt/link.stub"),
        ("usr/lib/cuda/nvvm/libdevice/libdevice.10.bc", "nvvm/libdevice/libdevice.10.bc"),
        ("usr/include/cuda.h", "include/cuda.h"),
        ("usr/lib/x86_64-linux-gnu/libcudart.so.12", "lib64/libcudart.so"),
    ];
    let toolkit = Package::new("nvidia-cuda-toolkit 12.4.131~12.4.1-2 amd64")
        .file("usr/bin/ptxas", "#!/bin/sh\necho release 12.4, V12.4.131");
    let toolkit = files.iter().fold(toolkit, |package, (path, _)| package.file(path, format!("{path}\n")));
    project.repository.publish(&project.server, &[toolkit]);
    // The second image finds the links of the first.
    project.spec("apt: {sources: [$TOY], packages: [nvidia-cuda-toolkit]}\n---\n  above: {base: {environment: dev}}");
    project.run("build").ok();
    for environment in ["dev", "above"] {
        let wanted = files.map(|(_, wanted)| wanted).join(" ");
        let script = format!(". /etc/pinforge/build-env.sh; cd $CUDA_TOOLKIT_PATH; cat {wanted}");
        assert_eq!(inside(&project.tag(environment), &script), files.map(|(path, _)| path).join("\n"));
    }
}

const SPEC: &str = r#"version: 1
environments:
  cpu:
    base: {bootstrap: debian/trixie}
    apt: {packages: [bazel-bootstrap, clang-19, g++]}
    python: {packages: [six]}
  debian:
    extends: cpu
    apt: {sources: [{preset: debian-non-free}], packages: [nvidia-cuda-toolkit]}
    python: {packages: [nvidia-cudnn-cu12==8.9.7.29]}
    cuda: {archs: [sm_80, compute_90], compiler: clang-19}
  wheels:
    extends: cpu
    python:
      packages:
        - cuda-toolkit[cccl,crt,cublas,cudart,cufft,cupti,curand,cusolver,cusparse,nvcc,nvrtc,nvvm]==13.0.2
        - nvidia-cudnn-cu13==9.14.0.64
        - nvidia-nccl-cu13
    cuda: {archs: [sm_80, compute_90]}
"#;

#[test]
#[ignore = "heavy: 5 GB of downloads and 29 GB of disk"]
fn tensorflows_own_configure_script_and_bazel_rule_accept_the_settings() {
    let project = given!(crate::debian::this_project());
    let debian = given!(need("curl").and_then(|()| mirror(false)));
    let source = format!("{debian}pool/main/t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz");
    let unpack = "curl -fsSL \"$0\" | tar -xJ --strip-components=1 -C \"$1\"";
    tool("sh", &["-c", unpack, &source, project.root.to_str().unwrap()]);
    project.write("pinforge.yaml", SPEC);
    // Bazel looks for the toolkit once more, with the paths that configure.py wrote down.
    project.write(
        "configure.sh",
        r#"(. /etc/pinforge/build-env.sh && ./configure </dev/null)
        eval "$(sed -n 's/^build --action_env /export /p' .tf_configure.bazelrc)"
        [ -z "$CUDA_TOOLKIT_PATH" ] || python3 third_party/gpus/find_cuda_config.py cuda cudnn"#,
    );
    for (environment, found) in [
        ("cpu", ["Configuration finished", "/usr/lib/llvm-19/bin/clang"]),
        ("debian", ["cuda_version: 12.4", "cudnn_version: 8"]),
        ("wheels", ["cuda_version: 13.0", "Found NCCL 2"]),
    ] {
        project.run(&format!("build {environment}")).ok();
        let ran = project.run(&format!("run {environment} -- sh -e configure.sh")).ok();
        let all = ran.stdout + &project.read(".tf_configure.bazelrc");
        assert!(found.iter().all(|text| all.contains(text)) && !all.contains("Please"), "{environment}: {all}");
    }

    // The rest of TensorFlow's workspace is downloaded, so Bazel gets as far as writing this rule's files.
    project.write(
        "WORKSPACE",
        "workspace(name = 'org_tensorflow')\n\
         load('//third_party/gpus:cuda_configure.bzl', 'cuda_configure')\n\
         cuda_configure(name = 'local_config_cuda')\n",
    );
    std::fs::remove_file(project.root.join(".bazelversion")).unwrap();
    project.write(
        "bazel.sh",
        "PYTHONWARNINGS=ignore bazel --batch --output_user_root=/tmp/o --noworkspace_rc --bazelrc=/etc/pinforge/bazelrc \\
           build --experimental_repo_remote_exec --config=pinforge @local_config_cuda//:absent
        cat /tmp/o/*/external/local_config_cuda/cuda/cuda/cuda_config.h",
    );
    project
        .run("run --network none debian -- sh bazel.sh")
        .ok()
        .says("#define TF_CUDA_VERSION \"12.4\"")
        .says("#define TF_CUDA_COMPUTE_CAPABILITIES 80, 90");
}
