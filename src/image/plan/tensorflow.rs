//! Whether an image has a use for the settings of TensorFlow's build.

use std::path::Path;

use crate::cuda::Layout;
use crate::diagnostic::SourceFile;
use crate::host::disk;
use crate::lock::inventory::Inventory;
use crate::model::FrameworkName;
use crate::project::{Environment, Project, Target};
use crate::spec::{self, CopyFrom, Step, TestKind};

/// Text with one of these reads the settings, or runs the build that they are for.
const SIGNS: [&str; 3] = ["build-env.sh", "bazel", "configure.py"];
/// What stands at the top of a project that Bazel builds.
const MARKERS: [&str; 5] = [".bazelrc", ".bazelversion", "WORKSPACE", "MODULE.bazel", "configure.py"];

pub fn has_use_for_settings(project: &Project, target: &Target, inventory: &Inventory, layout: &Layout) -> bool {
    let lineage = target.lineage();
    let declared = lineage.iter().filter_map(|one| one.environment.framework.as_ref());
    let frameworks: Vec<FrameworkName> =
        layout.stack.frameworks(None).iter().chain(declared).map(|framework| framework.name).collect();
    let compiles_cuda = layout.stack.toolkit().is_some_and(|toolkit| toolkit.ptxas.is_some());
    let is_for_it =
        if frameworks.is_empty() { compiles_cuda } else { frameworks.iter().any(|name| *name != FrameworkName::Torch) };
    is_for_it
        || inventory.artifacts.iter().any(|artifact| artifact.name.contains("bazel"))
        || MARKERS.iter().any(|name| project.root.0.join(name).exists())
        || lineage.iter().any(|one| is_mentioned(project, &one.environment))
}

/// In the environment's steps, tests, tools, variables and jobs, or in a file of the project that one of them names.
fn is_mentioned(project: &Project, environment: &Environment) -> bool {
    let has_sign = |text: &str| SIGNS.iter().any(|sign| text.contains(sign));
    let file_has_sign =
        |path: &Path| path.is_file() && SourceFile::read(path, "").is_ok_and(|file| has_sign(&file.text));
    let named_file = |word: &str| disk::inside(&project.root.0, Path::new(word)).is_ok_and(|path| file_has_sign(&path));
    let script_has_sign = |script: &str| {
        has_sign(script)
            || script.split([' ', '\n', ';', '"', '\'']).filter(|word| word.contains(['.', '/'])).any(named_file)
    };
    let in_step = |step: &Step| match step {
        Step::Run(run) => script_has_sign(&run.script),
        Step::Copy(copy) => {
            has_sign(&copy.dest) || matches!(&copy.from, CopyFrom::Project(path) if file_has_sign(path))
        }
    };
    let in_test = |test: &spec::Test| match &test.kind {
        TestKind::Script { script, .. } => has_sign(script),
        TestKind::Bats(file) | TestKind::Structure(file) => has_sign(&file.text),
    };
    let mut jobs = project.jobs.iter().filter(|job| job.environment.split(':').next() == Some(&environment.name));
    environment.steps.iter().any(in_step)
        || environment.tests.iter().any(in_test)
        || environment.tools.iter().any(|tool| has_sign(&tool.dest))
        || environment.env.iter().any(|(_, value)| has_sign(value))
        || environment.entrypoint.iter().chain(&environment.cmd).flatten().any(|word| has_sign(word))
        || jobs.any(|job| script_has_sign(&job.script) || job.env_files.iter().any(|file| has_sign(&file.text)))
}
