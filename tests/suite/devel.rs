//! The image as a place to work: one layout for CUDA, rules that keep it whole, a login shell, and copied programs.

use crate::support::channel::{Build, builds};
use crate::support::engine::{self, docker, inside};
use crate::support::files::{assert_same, of_image};
use crate::support::{Package, Project, Ran, given, mirror, need};

const PYTHON: &str = "libc6 2.36\npython3 3.11.2-1\npython3-venv 3.11.2-1";
const PTXAS: &str = "#!/bin/sh\necho release 12.9, V12.9.86";

fn python_project(more: &str, index: &str) -> Option<Project> {
    need("python3")?;
    Some(Project::on_stand_in(format!("{PYTHON}\n{more}").trim(), index).with_python_index())
}

#[test]
fn condas_toolkit_and_the_wheels_beside_it_are_gathered_alike_in_all_three_ways() {
    let mut project = given!(engine::with_tools("")).with_python_index();
    let (_registry, address) = given!(engine::registry(&project, ""));
    docker(&format!("tag {} {address}/base:1", project.base));
    docker(&format!("push {address}/base:1"));
    project.base = format!("{address}/base:1");
    let files = ["include/cuda_runtime.h", "lib/libcudart.so.12", "lib/stubs/libcuda.so"];
    let runtime = Build::new("cuda-cudart_linux-64 12.9.79");
    let runtime = files.iter().fold(runtime, |build, path| build.file(&format!("targets/x86_64-linux/{path}"), *path));
    let tools =
        Build::new("cuda-nvcc-tools 12.9.86; cuda-cudart_linux-64").file("bin/ptxas", PTXAS).file("bin/other", "");
    project.channel(
        "conda-forge",
        &[runtime, tools.file("nvvm/libdevice/libdevice.10.bc", "").file("lib/libcurl.so.4", "")],
    );
    let cublas = [
        ("nvidia/cublas/lib/libcublas.so.12", "cublas"),
        ("nvidia/cublas/include/cublas_v2.h", ""),
        ("nvidia/cublas/lib/__init__.py", ""),
    ];
    project.wheel_with("nvidia-cublas-cu12 12.9.1.4", "", &cublas);
    project
        .spec("conda: {packages: [cuda-nvcc-tools]}\npython: {from: base, venv: /v, packages: [nvidia-cublas-cu12]}");
    project.run("build").ok();
    let tag = project.tag("dev");
    assert_eq!(
        inside(
            &tag,
            "cd $CUDA_HOME; echo $PWD $(which ptxas) $LD_LIBRARY_PATH bin/* include/* lib64/* nvvm/* lib64/stubs/*; cat lib64/libcudart.so"
        ),
        "/usr/local/cuda /usr/local/cuda/bin/ptxas /v/lib/python3.11/site-packages/nvidia/cublas/lib:/usr/local/cuda/lib64 bin/ptxas \
         include/cublas_v2.h include/cuda_runtime.h lib64/libcublas.so lib64/libcublas.so.12 lib64/libcudart.so lib64/libcudart.so.12 \
         lib64/stubs nvvm/libdevice lib64/stubs/libcuda.so\nlib/libcudart.so.12"
    );
    assert_same(&tag, &project.build_plainly("dev", &["PIP_INDEX_URL=$SERVER/simple".to_owned()]));

    project.run(&format!("build --no-engine --push --tag {address}/dev:1")).ok();
    docker(&format!("pull {address}/dev:1"));
    let links = |image: &str| {
        Vec::from_iter(of_image(image).into_iter().filter(|(path, _)| path.starts_with("usr/local/cuda")))
    };
    assert_eq!(links(&format!("{address}/dev:1")), links(&tag));
}

#[test]
fn nvccs_wheel_gets_its_parts_in_step_whichever_is_pinned() {
    let project = given!(python_project("g++ 12", ""));
    for version in ["13.0.88", "13.2.78"] {
        let parts = ["nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime"];
        let needs: String = parts.iter().map(|name| format!("; Requires-Dist: {name}")).collect();
        project.wheel(&format!("nvidia-cuda-nvcc {version}{needs}"), "");
        parts.iter().chain(&["nvidia-cuda-cccl"]).for_each(|name| project.wheel(&format!("{name} {version}"), ""));
    }
    for pins in ["nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-nvcc, nvidia-cuda-runtime==13.0.88"] {
        project.spec(&format!("python: {{packages: [{pins}]}}"));
        project.run("update").ok();
        project.run("check --locked --deny warnings").ok();
        let wheels: Vec<String> = project.listed().into_iter().filter(|one| one.starts_with("nvidia")).collect();
        assert!(wheels.len() == 5 && wheels.iter().all(|one| one.ends_with("=13.0.88")), "{wheels:?}");
    }
    project.run("why nvidia-cuda-cccl").ok().says("nvidia-cuda-nvcc");
    project.spec("python: {packages: [nvidia-cuda-nvcc==13.0.88, nvidia-nvvm==13.2.78]}");
    project.run("check").ends(1).says("nvcc 13.0 cannot compile with nvidia-nvvm 13.2");
}

#[test]
fn cuda_12_needs_an_older_glibc_or_condas_compiler_which_cannot_see_the_systems_headers() {
    let project = Project::on_stand_in("libc6 2.41\ng++ 14", "libyaml-dev 1");
    let channel = "cuda-nvcc-tools 12.9.86\ncuda-nvcc-tools 13.0.88\ngxx_linux-64 14.3\n\
                   cuda-nvcc-impl 12.9.86; cuda-nvcc-tools 12.9.*\ncuda-nvcc-impl 13.0.88; cuda-nvcc-tools 13.0.*\n\
                   cuda-nvcc 12.9.86; cuda-nvcc-impl 12.9.*; gxx_linux-64";
    project.channel("conda-forge", &builds(channel));
    let check = |keys: &str| {
        project.spec(keys);
        project.run("check --deny warnings")
    };
    check("conda: {packages: [cuda-nvcc-impl=12.9]}")
        .ends(1)
        .says("nvcc 12.9 cannot read the math.h of the image's glibc 2.41");
    check("conda: {packages: [cuda-nvcc-impl=13.0]}").ok();
    check("conda: {packages: [cuda-nvcc=12.9]}").ok();
    check("conda: {packages: [cuda-nvcc=12.9]}\napt: {packages: [libyaml-dev]}")
        .ends(1)
        .says("conda's compiler cannot see the headers and libraries of libyaml-dev");
}

#[test]
fn an_image_for_a_gpu_gets_no_cpu_build_in_silence() {
    let project = given!(python_project("", ""));
    [
        "torch 2.8.0+cpu",
        "jaxlib 0.6.2",
        "jax 0.6.2; Requires-Dist: jaxlib",
        "tensorflow 2.19.0",
        "tensorflow-cpu 2.19.0",
    ]
    .iter()
    .for_each(|line| project.wheel(line, ""));
    let check = |keys: &str, flags: &str| {
        project.spec(&format!("{keys}\ncuda: {{runs-on: [H100]}}"));
        project.run(&format!("check {flags}"))
    };
    for (name, help) in [("torch", "PyTorch's index"), ("jax", "jax[cuda12]"), ("tensorflow", "tensorflow[and-cuda]")] {
        check(&format!("python: {{packages: [{name}]}}"), "").ends(1).says("error[cpu-framework]").says(help);
    }
    check("python: {packages: [tensorflow-cpu]}", "").ok();
    check("python: {packages: [jax]}\nallow: [{code: cpu-framework, reason: it only reads data}]", "").ok();
    project.spec("python: {packages: [torch, jax]}");
    project.run("check --deny warnings").ok();

    let of_conda =
        [Build::new("pytorch 2.8.0").named("cpu_mkl_0"), Build::new("pytorch 2.8.0; absent").named("cuda129_mkl_0")];
    project.channel("conda-forge", &of_conda);
    check("conda: {packages: [pytorch]}", "").ends(1).says("error[cpu-framework]").says("pytorch=*=cuda*");
    check("conda: {packages: ['pytorch=*=cuda*']}", "--fix").ends(1).says("error[conflict]").never_says("in place of");
    assert!(project.read("pinforge.yaml").contains("pytorch=*=cuda*"));
}

#[test]
fn pythons_headers_come_with_a_compiler_and_a_locked_choice_stays() {
    let project = given!(python_project("", "gcc 12; Provides: c-compiler\npython3-dev 3.11.2-1"));
    project.write("own/pyproject.toml", "[project]\nname = 'own'\nversion = '1'\n[build-system]\nrequires = []\n");
    for (packages, locked) in [("", "own=1"), ("gcc", "gcc=12 python3-dev=3.11.2-1 own=1")] {
        project.spec(&format!("apt: {{packages: [{packages}]}}\npython: {{packages: [./own]}}"));
        project.run("lock").ok();
        assert_eq!(project.listed().join(" "), locked);
        project.run("check --locked").ok();
    }
    project.run("why python3-dev").ok().says("pinforge adds python3-dev");
}

#[test]
fn a_lock_that_counts_a_guess_at_compiling_stays_fresh() {
    let project = Project::of_format("2-sources");
    let before = project.read("pinforge.lock");
    project.run("lock --check --offline").ok();
    project.write(
        "native/pyproject.toml",
        &project.read("native/pyproject.toml").replace("version = '1'", "version = '2'"),
    );
    project.run("lock --check --offline").ends(1).says("error[lock-stale]");
    assert!(before.contains("python: python3-dev"));
}

#[test]
fn a_login_shell_has_the_images_path_and_run_has_shared_memory_whatever_the_base_tells_pip() {
    let mut project = given!(engine::with_tools("")).with_python_index();
    let ngc = "RUN echo lib==1 >/etc/constraint.txt\nENV PIP_CONSTRAINT=/etc/constraint.txt";
    engine::derive(&project.tag("ngc"), &format!("FROM {}\n{ngc}", project.base));
    project.base = project.tag("ngc");
    ["lib 1", "lib 2"].iter().for_each(|line| project.wheel(line, ""));
    project.spec("python: {from: base, venv: /v, packages: [lib==2]}");
    let script = "head -c 100M /dev/zero >/dev/shm/batch && python3 -c \"import lib; print(lib.__version__)\"";
    assert_eq!(Ran::of(project.command("run dev -- bash -lc").arg(script)).ok().stdout, "2\n");
    let plain = project.build_plainly("dev", &["PIP_INDEX_URL=$SERVER/simple".to_owned()]);
    assert_eq!(
        inside(&plain, "bash -lc 'command -v python3'; python3 -c 'import lib; print(lib.__version__)'"),
        "/v/bin/python3\n2"
    );
}

#[test]
fn a_bootstrap_gets_certificates_and_time_zones_where_its_packages_need_them() {
    let project = given!(engine::on_debian());
    for (keys, added) in [
        ("apt: {packages: [make]}", ""),
        ("apt: {packages: [git]}", "ca-certificates"),
        ("python: {}", "ca-certificates tzdata"),
    ] {
        project.write(
            "pinforge.yaml",
            &format!("version: 1\nenvironments: {{dev: {{base: {{bootstrap: debian/bookworm}}, {keys}}}}}"),
        );
        project.run("lock").ok();
        let listed = project.listed();
        let names = listed.iter().filter_map(|one| one.split('=').next());
        assert_eq!(
            Vec::from_iter(names.filter(|name| ["ca-certificates", "tzdata"].contains(name))).join(" "),
            added,
            "{keys}"
        );
    }
}

#[test]
fn a_copied_program_must_find_its_libraries_and_the_package_is_named() {
    let project = given!(need("gcc").and_then(|()| engine::project("")));
    project.write("lib.c", "int answer(void) { return 0; }");
    project.write("app.c", "int answer(void); int main(void) { return answer(); }");
    let compile = "mkdir out; gcc -shared -fPIC -Wl,-soname,libanswer.so.1 lib.c -o lib.so; gcc app.c lib.so -o out/app; \
                   gcc -shared -fPIC -Wl,-soname,libcuda.so.1 lib.c -o cuda.so; gcc app.c cuda.so -o out/gpu";
    Ran::of(project.program("sh").args(["-ec", compile])).ok();
    let library = std::fs::read(project.root.join("lib.so")).unwrap();
    project
        .repository
        .publish(&project.server, &[Package::new("libanswer1 1").file("usr/lib/libanswer.so.1", library.clone())]);
    project.channel("conda-forge", &[Build::new("answer 1").file("lib/libanswer.so.1", library)]);
    let build = |keys: &str, builder: &str| {
        let builder =
            format!("  builder: {{base: $BASE, internal: true, {builder}steps: [{{copy: {{src: out, dest: /out}}}}]}}");
        project.spec(&format!("apt: {{sources: [$TOY]}}\n{keys}\n---\n{builder}"));
        project.run("build dev")
    };
    let from_builder = "steps: [{copy: {environment: builder, src: /out, dest: /usr/local/bin}}]";
    build("steps: [{copy: {src: out/gpu, dest: /opt/}}]", "")
        .ok()
        .says("Passed what is copied to /opt/ finds its libraries");
    build("workdir: /srv\nsteps: [{copy: {src: out, dest: .}}]", "").ends(1).says("/srv/app needs libanswer.so.1");
    build(from_builder, "conda: {packages: [answer]}, ").ends(1).says("`pinforge add conda:answer -e dev`");
    build(&format!("conda: {{packages: [answer]}}\n{from_builder}"), "")
        .ends(1)
        .says("the loader does not look in /opt/conda/lib");
    build(from_builder, "").ends(1).says("error[library-missing]").says("`pinforge add apt:libanswer1 -e dev`");
    project.run("add apt:libanswer1 -e dev").ok();
    project.run("build dev").ok();
}

#[test]
fn a_runtime_image_follows_the_cuda_major_of_its_builder() {
    let project = Project::on_stand_in("libc6 2.36", "");
    let of = |series: &str| {
        format!(
            "cuda-version {series}\ncuda-cudart {series}.1; cuda-version {series}\ncuda-nvcc {series}.1; cuda-version {series}\n"
        )
    };
    project.channel("conda-forge", &builds(&(of("12.9") + &of("13.0"))));
    let lock = |nvcc: &str, runtime: &str| {
        let copy = "steps: [{copy: {environment: builder, src: /app, dest: /app}}]";
        project.spec(&format!("conda: {{packages: [{runtime}]}}\n{copy}\n---\n  builder: {{base: $BASE, conda: {{packages: [cuda-nvcc={nvcc}]}}}}"));
        project.run("lock").ok()
    };
    for series in ["12.9", "13.0", "12.9"] {
        lock(series, "cuda-cudart").never_says("cuda-major-mismatch");
        assert!(project.listed().contains(&format!("cuda-cudart={series}.1")), "{series}");
    }
    lock("12.9", "cuda-cudart=13").says("what is copied here is built with CUDA 12, and the image has CUDA 13.0");
}

#[test]
#[ignore = "heavy: 15 GB of downloads and 30 GB of disk"]
fn five_styles_build_on_each_of_three_toolkits() {
    ["conda", "wheels", "debian"].into_iter().for_each(five_styles_build_on);
}

fn five_styles_build_on(toolkit: &str) {
    let project = given!(engine::on_debian()).with_conda_forge().pruned();
    Ran::of(project.program("cp").arg("-R").arg(crate::support::top().join("tests/styles/.")).arg(".")).ok();
    let debian = given!(need("curl").and_then(|()| mirror(false)));
    let unpack = "curl -fsSL \"$0\" | tar -xJ --strip-components=1 -C bazel --wildcards --no-wildcards-match-slash \
                  '*/third_party/BUILD' '*/third_party/gpus' '*/third_party/remote_config' '*/third_party/clang_toolchain'";
    let source = format!("{debian}pool/main/t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz");
    Ran::of(project.program("sh").args(["-c", unpack, &source])).ok();
    project.run(&format!("build {toolkit} --deny warnings")).ok().says("Passed CMake finds the toolkit");
    let styles = ["make", "cmake", "libraries", "scikit-build", "torch"];
    for style in styles.into_iter().chain((toolkit == "debian").then_some("bazel")) {
        let ran = project.run(&format!("run --network none {toolkit} -- sh build.sh {style}")).ok();
        assert!(ran.stdout.lines().last().unwrap().starts_with("built"), "{toolkit}, {style}");
    }
}
