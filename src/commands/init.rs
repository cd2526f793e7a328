//! A first spec, or one made from a Dockerfile.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::starter::Solver;
use super::{Context, Findings};
use crate::container::engine::gpus;
use crate::cuda::Tables;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::dockerfile;
use crate::host::{console, disk};
use crate::model::{Number, Variables};
use crate::project::starter::Starter;
use crate::spec::{self, BaseSpec, Root};

pub use super::starter::OWN_GPU;

/// Returns the files that it wrote.
pub fn starter(
    context: &Context,
    base: &BaseSpec,
    gpu: Option<&str>,
    cuda: Option<&Number>,
    findings: &mut Findings,
) -> Result<Vec<String>> {
    let root = here()?;
    let first = Starter::survey(&root, base, &context.options.platforms)?;
    refuse_taken(&first.files())?;
    let solver = Solver { context, root: &root, tables: Tables::load(None)? };
    let starter = match gpu {
        Some(name) => solver.for_gpu(first, solver.gpu(name)?, cuda, findings)?,
        None => solver.for_python(first),
    };
    let written = write(&root, starter.files())?;
    starter.left_out.iter().for_each(|what| console::status("Left out", what));
    if let Some(own) = gpu.is_none().then(gpus::on_host).into_iter().flatten().next() {
        let offer = "for a toolkit that suits it, remove these files and run `pinforge init --gpu`";
        console::status(
            "Note",
            format!("this machine has the GPU {} with the driver {}; {offer}", own.name, own.driver),
        );
    }
    Ok(written)
}

/// Returns the files that it wrote.
pub fn from_dockerfile(
    context: &Context,
    path: &Path,
    build_arguments: Variables,
    findings: &mut Findings,
) -> Result<Vec<String>> {
    let (root, file) = (here()?, SourceFile::read(path, &path.to_string_lossy())?);
    write(&root, dockerfile::convert::convert(context.locator(), &file, &root, build_arguments, &mut findings.report)?)
}

fn here() -> Result<Root> {
    Ok(Root::new(fs_err::canonicalize(".")?))
}

fn refuse_taken(files: &BTreeMap<String, String>) -> Result<()> {
    let paths = || [spec::FILE_NAME].into_iter().chain(files.keys().map(String::as_str));
    if let Some(taken) = paths().find(|path| Path::new(path).symlink_metadata().is_ok()) {
        return Err(Diagnostic::usage(format!("{taken} exists already"))
            .help("move it away first; `init` overwrites nothing")
            .into());
    }
    Ok(())
}

fn write(root: &Root, files: BTreeMap<String, String>) -> Result<Vec<String>> {
    refuse_taken(&files)?;
    for (path, text) in &files {
        disk::write(&disk::inside(&root.0, Path::new(path))?, text.as_bytes())?;
        console::status("Wrote", path);
    }
    Ok(files.into_keys().collect())
}
