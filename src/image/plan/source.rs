//! The stages that build Python packages from source.

use anyhow::Result;

use super::stage::Draft;
use super::{Installs, Known, Planner, copy};
use crate::ecosystems::python::{self, source::build};
use crate::model::{Artifact, Ecosystem, Files, Sha256};

impl Planner<'_> {
    pub(super) fn source_builds(&self) -> Result<Vec<(String, Draft)>> {
        let (root, mut drafts) = (&self.project.root, Vec::new());
        for (number, requests) in (1..).zip(&self.target.environment.venvs) {
            if requests.requirements.sources.is_empty() && requests.requirements.sdists.is_empty() {
                continue;
            }
            let venv = self.locked.and_then(|locked| locked.entry.venvs.get(number - 1));
            let program = match (venv, python::unlocked_installation(requests)) {
                (Some(venv), _) => venv.installation().program,
                (None, (_, Some(folder))) => format!("{folder}/bin/python3"),
                (None, (program, None)) => program,
            };
            let at = &requests.spec.at;
            let context = build::Context {
                toolchain: Sha256::of_value(&self.locked.map(toolchain)),
                variables: self.locked.map_or(Vec::new(), |locked| locked.layout.build_variables()),
                add: &|path: &str, folder: &str, files: &mut Files| {
                    copy::add_package(root, &root.path(path, at)?, at, folder, files)
                },
            };
            let stage = build::install(number, requests, venv, &program, &context)?;
            drafts.extend(
                stage.map(|install| {
                    (format!("source-{number}"), Draft { installs: Installs::Builds, ..install.into() })
                }),
            );
        }
        Ok(drafts)
    }
}

/// The compilers, headers, libraries and flags that a build can meet. A program such as jq, or a label, is none of them.
fn toolchain(locked: &Known) -> impl serde::Serialize {
    let counts = |artifact: &&Artifact| match artifact.ecosystem {
        Ecosystem::Apt => {
            let starts = ["gcc", "g++", "gfortran", "clang", "binutils", "cuda", "nvidia", "cmake", "rustc", "python3"];
            artifact.name.ends_with("-dev")
                || artifact.name.contains("-dev-")
                || starts.iter().any(|start| artifact.name.starts_with(start))
        }
        Ecosystem::Conda => {
            artifact.qualifiers.get("subdir").is_some_and(|subdir| subdir != "noarch")
                || artifact.name.contains("linux-")
        }
        Ecosystem::Python => artifact.sha256.is_none() && !artifact.version.is_empty(),
        Ecosystem::Tool => true,
    };
    let artifacts: Vec<_> =
        locked.inventory.artifacts.iter().filter(counts).map(|own| (&own.name, &own.version, &own.sha256)).collect();
    (locked.entry.platform, locked.entry.base.image.as_ref().map(|image| &image.id), artifacts, &locked.variables.all)
}
