//! A GitHub job handed to act, which runs any action and service, with a locked image as its runner.

use std::path::Path;

use super::job::{Settings, values};
use super::workflow::Workflow;
use super::{github, session};
use crate::diagnostic::Diagnostic;
use crate::formats::yaml::Node;

pub struct Call<'a> {
    pub file: &'a Path,
    pub job: &'a str,
    pub image: &'a str,
    pub matrix: &'a [(String, String)],
    pub inputs: &'a [(String, String)],
    pub variables: &'a Settings,
    pub options: &'a session::Options,
}

fn texts(node: &Node) -> Vec<&str> {
    let inner = node
        .items()
        .iter()
        .filter(|item| !std::ptr::eq(*item, node))
        .chain(node.entries().iter().map(|entry| &entry.node));
    node.text().into_iter().chain(inner.flat_map(texts)).collect()
}

/// The labels that the jobs of a workflow, and of those that it calls, may run on.
fn labels(file: &Workflow, top: &Node, depth: usize, all: &mut std::collections::BTreeSet<String>) {
    for job in github::jobs(top).iter().map(|job| &job.node) {
        let own = job.get("runs-on").map_or(Vec::new(), texts);
        // A label that is computed is one of the values that the matrix or the caller has.
        let is_computed = own.iter().any(|label| label.contains("${{"));
        let matrix = job.path(&["strategy", "matrix"]).filter(|_| is_computed).map_or(Vec::new(), texts);
        let given = job.get("with").map_or(Vec::new(), texts);
        let is_runner = |text: &&str| ["ubuntu", "linux", "gpu", "self-hosted"].iter().any(|sign| text.contains(sign));
        let found = own.into_iter().chain(matrix.into_iter().chain(given).filter(is_runner));
        all.extend(found.filter(|label| !label.contains(['$', '=', ' ', '\n'])).map(str::to_owned));
        let called = job
            .text_of("uses")
            .and_then(|path| crate::host::disk::inside(&file.folder, Path::new(path.strip_prefix("./")?)).ok());
        // act says what is wrong with a file that cannot be read.
        if let Some(called) = called.filter(|_| depth < 4).and_then(|path| Workflow::read(&path).ok()) {
            labels(file, &called.top, depth + 1, all);
        }
    }
}

/// The words of the command. The caller's variables become secrets, whose values act takes from its environment.
pub fn command(file: &Workflow, call: &Call) -> anyhow::Result<Vec<String>> {
    let not_github = || Diagnostic::usage("act runs only GitHub's workflows");
    let job = github::key_of(&file.top, call.job)
        .map_err(|unknown| if github::jobs(&file.top).is_empty() { not_github() } else { unknown })?;
    let (mut runners, path) = (["ubuntu-latest".to_owned()].into(), fs_err::canonicalize(call.file)?);
    labels(file, &file.top, 0, &mut runners);
    let mut words: Vec<String> = ["act", "--pull=false", "--rm", "--job", job, "--directory"].map(str::to_owned).into();
    words.extend([
        file.folder.to_string_lossy().into_owned(),
        "--workflows".to_owned(),
        path.to_string_lossy().into_owned(),
    ]);
    let mut add = |flag: &str, value: String| words.extend([flag.to_owned(), value]);
    runners.iter().for_each(|label| add("--platform", format!("{label}={}", call.image)));
    call.matrix.iter().for_each(|(key, value)| add("--matrix", format!("{key}:{value}")));
    call.inputs.iter().for_each(|(name, value)| add("--input", format!("{name}={value}")));
    values(call.variables).for_each(|(name, _)| add("--secret", name.clone()));
    call.options.network.iter().for_each(|network| add("--network", network.clone()));
    let gpus = call.options.gpus.iter().map(|gpus| format!("--gpus {}", gpus.to_string().replace("auto", "all")));
    let own: Vec<_> = gpus.chain(call.options.shm_size.map(|size| format!("--shm-size {size}"))).collect();
    if !own.is_empty() {
        add("--container-options", own.join(" "));
    }
    Ok(words)
}

/// Whether the job names a container of its own, which act takes in place of the runner's image.
pub fn has_container(file: &Workflow, job: &str) -> bool {
    github::key_of(&file.top, job).is_ok_and(|key| file.top.path(&["jobs", key, "container"]).is_some())
}
