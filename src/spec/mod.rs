//! `pinforge.yaml` as checked values with positions. The types of `schema`, which mirror the file, go no further.

mod apt;
mod conda;
mod environment;
mod fetch;
mod framework;
mod inherit;
mod job;
mod matrix;
mod python;
mod root;
mod rpm;
mod schema;
mod step;
mod test;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::formats::yaml::{self, Node, Value, de, invalid};
pub use apt::{Apt, ListSpec, Preset, Source, SourceKind};
pub use conda::Conda;
pub use environment::{BaseSpec, Environment};
pub use fetch::{Fetch, FetchSource};
pub use framework::Framework;
pub use job::Job;
pub use python::{Python, is_date_or_time};
pub use root::Root;
pub use rpm::{Rpm, RpmAddress, RpmSource, RpmSourceKind};
pub use schema::{Allow, CompilerCache, Cuda};
pub use step::{Copy, CopyFrom, Run, Secret, SecretSource, Step};
pub use test::{Test, TestKind};
pub use tool::Tool;

// Every field of these two is a checked value as it is read.

pub const FILE_NAME: &str = "pinforge.yaml";
const FORMAT: u32 = 1;

pub type Text = de::Spanned<String>;

#[derive(Default)]
pub struct Spec {
    /// One for each cell of each environment.
    pub environments: Vec<Environment>,
    pub jobs: Vec<Job>,
    pub templates: Option<PathBuf>,
    pub tables: Option<PathBuf>,
}

impl Spec {
    /// As much of the file as is in order, so that one run can also report what is wrong with the files that it names.
    pub fn read(root: &Root, file: &Arc<SourceFile>, report: &mut Report) -> Result<Self, Diagnostic> {
        let mut top = yaml::parse(file)?;
        let is_other =
            |node: &&Node| node.text().is_some_and(|text| text.parse().is_ok_and(|version: u32| version != FORMAT));
        if let Some(version) = top.get("version").filter(is_other) {
            return Err(
                invalid(format!("this pinforge reads specs of version {FORMAT}"), &version.at).help("upgrade pinforge")
            );
        }
        if let Value::Map(entries) = &mut top.value {
            entries.retain(|entry| !entry.key.starts_with("x-"));
        }
        let (declared, mut spec) = (top.take("environments"), Self::default());
        match de::read::<schema::Spec>(&top) {
            Ok(keys) => {
                let mut folder = |name: Option<Text>| report.keep(folder(root, &name?));
                (spec.templates, spec.tables) = (folder(keys.templates), folder(keys.tables));
                spec.jobs = keys.jobs.0.into_iter().map(|(name, job)| Job::check(root, name, job, report)).collect();
            }
            Err(mistakes) => report.extend(mistakes),
        }
        if let Some(declared) = &declared {
            spec.environments = environments(root, declared, report);
        }
        if spec.environments.is_empty() && !report.has_errors() {
            return Err(invalid("the spec has no environments", &top.at)
                .help("add a map `environments`; `pinforge init` writes an example"));
        }
        Ok(spec)
    }
}

pub fn json_schema() -> serde_json::Result<String> {
    let mut schema = schemars::schema_for!(schema::Spec);
    schema.insert("title".to_owned(), FILE_NAME.into());
    schema.insert(
        "patternProperties".to_owned(),
        serde_json::json!({"^x-": {"description": "Ignored: a place for YAML anchors."}}),
    );
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}

fn folder(root: &Root, name: &Text) -> Result<PathBuf, Diagnostic> {
    let path = root.path(name, &name.at)?;
    if path.is_dir() {
        Ok(path)
    } else {
        Err(Diagnostic::error(Code::FileUnreadable, format!("there is no folder {}", name.value)).at(&name.at))
    }
}

fn environments(root: &Root, declared: &Node, report: &mut Report) -> Vec<Environment> {
    let mut environments = Vec::new();
    for entry in declared.entries() {
        let Some(name) = report.keep(entry.key.parse().map_err(|why: String| invalid(why, &entry.at))) else {
            continue;
        };
        let Some(generations) = report.keep(inherit::generations(declared, entry)) else { continue };
        let Some(mut merged) = generations.last().cloned() else { continue };
        let Some(cells) = report.keep(matrix::cells(merged.take("matrix").as_ref())) else { continue };
        for cell in cells {
            let (mut node, mut unfilled) = (merged.clone(), Report::default());
            cell.fill(&mut node, false, &mut unfilled);
            match unfilled.or_fail().and_then(|_| de::read(&node)) {
                Ok(keys) => {
                    environments.extend(Environment::check(root, &name, &entry.at, cell, keys, &generations, report))
                }
                Err(mistakes) => report.extend(mistakes),
            }
        }
    }
    environments
}
