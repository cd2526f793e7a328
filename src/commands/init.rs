//! A first spec, or one made from a Dockerfile.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::starter::Solver;
use super::{Context, Findings, first_python};
use crate::container::engine::gpus;
use crate::cuda::Tables;
use crate::diagnostic::{Diagnostic, Severity, SourceFile};
use crate::dockerfile;
use crate::host::{console, disk};
use crate::model::{Number, Release, Variables, wording};
use crate::project::starter::{Starter, Toolkit};
use crate::spec::{self, BaseSpec, Root};

pub use super::starter::OWN_GPU;

/// Returns the files that it wrote.
pub fn starter(
    context: &Context,
    base: Option<&BaseSpec>,
    gpu: Option<&str>,
    cuda: Option<&Number>,
    findings: &mut Findings,
) -> Result<Vec<String>> {
    let root = here()?;
    let survey = |base: &BaseSpec| Starter::survey(&root, base, &context.options.platforms);
    let first = survey(base.unwrap_or(&BaseSpec::Bootstrap(Release::Trixie)))?;
    refuse_taken(&first.files())?;
    let solver = Solver { context, root: &root, tables: Tables::load(None)? };
    let mut for_cpu = Vec::new();
    let starter = match gpu.map(|name| solver.gpu(name)).transpose()? {
        Some(gpu) => {
            let on_base_for = |cuda| base.map_or_else(|| survey(&solver.base_for(&gpu, cuda)?), |_| Ok(first.clone()));
            let mut chosen = solver.for_gpu(on_base_for(cuda)?, gpu.clone(), cuda)?;
            // The project's wheels may have chosen another toolkit than the GPU alone would.
            if let Some(Toolkit::FromConda { series, .. }) = chosen.starter.toolkit.clone().filter(|_| base.is_none())
                && solver.base_for(&gpu, Some(&series))?.to_string() != chosen.starter.base.to_string()
            {
                chosen = solver.for_gpu(survey(&solver.base_for(&gpu, Some(&series))?)?, gpu.clone(), Some(&series))?;
            }
            let findings_for_user = chosen.report.into_iter().filter(|finding| finding.severity != Severity::Note);
            match chosen.is_worth_writing {
                true => findings.report.extend(findings_for_user),
                false => findings.take(findings_for_user)?,
            }
            chosen.starter
        }
        None => {
            let chosen = solver.for_python(first)?;
            let project = first_python::load(&root, &chosen.starter);
            for_cpu.extend(project.iter().flat_map(|project| first_python::cpu_frameworks(project, &chosen.packages)));
            findings.report.extend(chosen.findings);
            chosen.starter
        }
    };
    let written = write(&root, starter.files())?;
    starter.left_out.iter().for_each(|what| console::status("Left out", what));
    starter.unchosen().iter().for_each(|keys| console::status("Left out", format!("the project's {keys}")));
    if !for_cpu.is_empty() {
        let offer = "for a GPU, remove these files and run `pinforge init --gpu NAME`";
        console::status(
            "Note",
            format!("the image will have the CPU build of {}; {offer}", wording::join(for_cpu, " and ")),
        );
    }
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
    build_context: Option<&Path>,
    build_arguments: Variables,
    findings: &mut Findings,
) -> Result<Vec<String>> {
    let (root, file) = (here()?, SourceFile::read(path, &path.to_string_lossy())?);
    write(
        &root,
        dockerfile::convert::convert(
            context.locator(),
            &file,
            &root,
            build_context,
            build_arguments,
            &mut findings.report,
        )?,
    )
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
