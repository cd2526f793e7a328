//! The projects in examples/, with the real conda-forge and the real Python index.

use crate::support::project::files_below;
use crate::support::{engine, given, top};

fn example(name: &str) -> Option<engine::Pruned> {
    let mut project = engine::on_debian()?.with_conda_forge();
    files_below(&top().join("examples").join(name))
        .iter()
        .for_each(|(path, bytes)| project.write_bytes(path.to_str().unwrap(), bytes));
    let own = project.root.file_name().unwrap().to_str().unwrap().to_owned();
    let labelled =
        project.read("pinforge.yaml").replace("    base:", &format!("    labels: {{pinforge.test: {own}}}\n    base:"));
    project.write("pinforge.yaml", &labelled);
    project.label = Some(format!("pinforge.test={own}"));
    Some(project.pruned())
}

#[test]
#[ignore = "heavy: 4 GB of downloads and 9 GB of image"]
fn a_cuda_extension_is_compiled_against_its_locked_torch() {
    let project = given!(example("torch-extension"));
    project.run("build --deny warnings").ok().says("Passed the extension runs on the CPU");
    project.write("src/scale/__init__.py", &format!("{}\nedited = True\n", project.read("src/scale/__init__.py")));
    project.run("job test").ok().says("1 passed").never_says("Building");
    project.run("run dev -- python -c 'import scale; assert scale.edited'").ok();
}

#[test]
#[ignore = "heavy: 2 GB of downloads"]
fn an_environment_file_gives_cuda_12_and_cudnn_9() {
    let project = given!(example("conda-cuda"));
    project
        .run("build --deny warnings")
        .ok()
        .says("Passed a kernel compiles for sm_90")
        .says("Passed ptxas is 12.9.86")
        .says("loads");
    project.write(
        "environment.yml",
        &project.read("environment.yml").replace("12.9.86", "12.2.140").replace("  - cuda-version=12.9\n", ""),
    );
    // Which version comes next depends on what the channel's mirror has.
    let ran = project.run("check").ends(1).says("error[ptxas-too-old]");
    ran.says("in place of `cuda-nvcc=12.2.140`, or run `pinforge check --fix`\n");
    project.run("check --fix").ok();
}

#[test]
#[ignore = "heavy: four Pythons"]
fn one_spec_builds_four_pythons() {
    let project = given!(example("pythons"));
    let ran = project.run("build --deny warnings").ok();
    assert_eq!(ran.stderr.matches("Passed it is the Python of the cell").count(), 4);
}

#[test]
#[ignore = "heavy: 800 MB of downloads"]
fn a_runtime_image_is_under_a_tenth_of_its_devel_image() {
    let project = given!(example("runtime"));
    project.run("build --deny warnings").ok().says("Passed what is copied to /usr/local/bin/pi finds its libraries");
    let size = |name: &str| engine::inside(&project.tag(name), "du -sxm / | cut -f1").parse::<u32>().unwrap();
    assert!(10 * size("runtime") < size("devel"));
    project.run("remove conda:cuda-cudart -e runtime").ok();
    project
        .run("build runtime")
        .ends(1)
        .says("needs libcudart.so.12")
        .says("pinforge add conda:cuda-cudart -e runtime");
}

#[test]
#[ignore = "heavy: 200 MB of downloads"]
fn a_fetched_library_is_patched_and_gives_one_id() {
    let project = given!(example("fetch"));
    let id = |flags: &str| {
        project.run(&format!("build --deny warnings --format json {flags}")).ok().json()["images"][0]["id"].clone()
    };
    assert_eq!(id(""), id("--no-cache"));
}
