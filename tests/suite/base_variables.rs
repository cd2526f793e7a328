//! Which variables of a base the lock records.

use crate::support::Project;
use crate::support::channel::Build;

const BASE: &str = "libc6 2.31-13\nPATH=/usr/bin\nCUDA_VERSION=12.4.1\nCORP_CRED=hunter2\nSDK=/opt/sdk\nCFLAGS=-march=base\nTOOLS=/opt/tools";

fn recorded(project: &Project) -> Vec<&'static str> {
    let lock = project.read("pinforge.lock");
    let all = ["CUDA_VERSION: 12.4.1", "CORP_CRED", "hunter2", "SDK: /opt/sdk", "CFLAGS: -march=base", "TOOLS"];
    all.into_iter().filter(|text| lock.contains(text)).collect()
}

#[test]
fn a_value_is_recorded_only_while_a_rule_needs_it() {
    let project = Project::on_stand_in(BASE, "make 1");
    project.spec("");
    project.run("lock").ok();
    assert_eq!(recorded(&project), ["CUDA_VERSION: 12.4.1"]);

    // The build fills these in from the base itself.
    project.spec("env: {CUDA_HOME: $SDK/cuda, LOGIN: $CORP_CRED, PATH: $UNSET/bin:$PATH}");
    project.run("render --locked").ok();
    assert!(project.read("docker/dev/Dockerfile").contains(r#"CUDA_HOME="${SDK}/cuda""#));

    let on_top = "  top: {base: {environment: dev}, env: {LD_LIBRARY_PATH: $CUDA_HOME/stubs}}";
    project.spec(&format!("env: {{CUDA_HOME: $SDK/cuda}}\n---\n{on_top}"));
    project.run("lock").says("/opt/sdk/cuda/stubs");
    project.spec("env: {CUDA_HOME: $SDK/cuda}\n---\n  top: {base: {environment: dev}, env: {PATH: $CUDA_HOME/bin}}");
    project.run("lock").ok();
    assert_eq!(recorded(&project), ["CUDA_VERSION: 12.4.1", "SDK: /opt/sdk"]);
    assert_eq!(project.read("pinforge.lock").matches("CUDA_VERSION").count(), 1, "the base is there once");
    let lock = project.read("pinforge.lock");
    project.run("update").ok();
    assert_eq!(project.read("pinforge.lock"), lock);

    project.spec("env: {PATH: $TOOLS/bin}\n---\n  top: {base: {environment: dev}}");
    project.run("lock --check").ends(1).says("env: needs the value that TOOLS has in the base");

    // A value that is no longer needed stays until the lock changes anyway.
    project.spec("\n---\n  top: {base: {environment: dev}}");
    project.run("lock").ok();
    assert_eq!(project.read("pinforge.lock"), lock);
    project.spec("\n---\n  top: {base: {environment: dev}, apt: {packages: [make]}}");
    project.run("lock top").ok();
    assert_eq!(recorded(&project), ["CUDA_VERSION: 12.4.1"]);
    project.run("lock --check").ok();
}

#[test]
fn an_activation_script_gets_the_values_that_it_reads() {
    let project = Project::on_stand_in(BASE, "");
    let script = "export CFLAGS=\"$CFLAGS -O2\"\nif [ \"$SDK\" = /opt/sdk ]; then export FOUND=$TOOLS/x; fi";
    project.channel("conda-forge", &[Build::new("app 1").file("etc/conda/activate.d/app.sh", script)]);
    project.spec("conda: {packages: [app]}");
    project.run("lock").ok();
    assert_eq!(recorded(&project), ["CUDA_VERSION: 12.4.1", "SDK: /opt/sdk", "CFLAGS: -march=base", "TOOLS"]);
    project.run("render --locked").ok();
    let dockerfile = project.read("docker/dev/Dockerfile");
    for setting in [r#"CFLAGS="-march=base -O2""#, r#"FOUND="/opt/tools/x""#] {
        assert!(dockerfile.contains(setting), "{dockerfile}");
    }
}
