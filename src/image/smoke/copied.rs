//! The tests that the programs and libraries which a `copy` brings find all that they need.

use anyhow::Result;

use super::{Expect, FILES, Test};
use crate::diagnostic::Code;
use crate::ecosystems::base::Locator;
use crate::formats::archive::is_below;
use crate::formats::contents::loader::DRIVER_LIBRARIES;
use crate::formats::shell;
use crate::image::plan::steps::{Copy, CopySource};
use crate::image::plan::{Action, Plan};
use crate::model::{Content, Files, wording};
use crate::spec::Step;

const PROBE: &[u8] = include_bytes!("../../../data/probes/copied.sh");

fn name(copy: &Copy) -> String {
    format!("what is copied to {} finds its libraries", copy.dest)
}

/// The copy that the test of this name is about.
pub fn copy_of<'a>(plan: &'a Plan, test: &str) -> Option<&'a Copy> {
    plan.operations.iter().find_map(|operation| match &operation.action {
        Action::Copy(_, copy) if name(copy) == test => Some(copy),
        _ => None,
    })
}

/// The libraries that a failed test's output names as absent from the whole image.
pub fn absent_libraries(output: &str) -> Vec<&str> {
    let names =
        output.lines().filter_map(|line| line.strip_suffix(", which nothing in the image has")?.rsplit(' ').next());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// The paths of those files that are ELF programs or libraries.
fn elf_files(files: &Files) -> Result<Vec<&str>> {
    let mut all = Vec::new();
    for (name, content) in files {
        if let Content::Project { path, executable, .. } = content
            && (*executable || name.contains(".so"))
        {
            let mut start = Vec::new();
            std::io::Read::read_to_end(&mut std::io::Read::take(fs_err::File::open(path)?, 4), &mut start)?;
            all.extend((start == b"\x7fELF").then_some(name.as_str()));
        }
    }
    Ok(all)
}

/// Where the copied files may be in the image. One file goes to `dest`, or into it if that is a folder.
fn places(copy: &Copy, dest: &str) -> Result<Vec<String>> {
    let inside = |name: &str| format!("{dest}/{name}");
    Ok(match &copy.source {
        CopySource::Folder(files) => elf_files(files)?.into_iter().map(inside).collect(),
        CopySource::File(files) if copy.dest.ends_with('/') => elf_files(files)?.into_iter().map(inside).collect(),
        CopySource::File(files) => {
            elf_files(files)?.into_iter().flat_map(|name| [inside(name), dest.to_owned()]).collect()
        }
        CopySource::Environment { path, .. } => {
            vec![
                inside(path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)),
                format!("{dest}/"),
                dest.to_owned(),
            ]
        }
    })
}

/// The programs and libraries of the base image, if a copy from another environment may come to lie among them.
pub fn files_of_base(locator: Locator, plan: &Plan) -> Result<Vec<String>> {
    let Some(image) = plan.locked.entry.base.image.as_ref().filter(|_| !plan.copied.is_empty()) else {
        return Ok(Vec::new());
    };
    let files = locator.summary(image, plan.target.platform)?;
    let binaries = files.0.keys().filter(|path| files.file(path).is_some_and(|file| file.elf.is_some()));
    Ok(binaries.map(|path| format!("/{path}")).collect())
}

pub fn tests(plan: &Plan, of_base: &[String]) -> Result<Vec<Test>> {
    if plan.target.environment.allow.iter().any(|allow| allow.code == Code::LibraryMissing) {
        return Ok(Vec::new());
    }
    let lineage = plan.target.lineage();
    let folders = lineage.iter().flat_map(|one| {
        let of_steps = one.environment.steps.iter().filter(|_| *one != plan.target);
        let of_steps = of_steps.filter_map(|step| if let Step::Workdir(folder) = step { Some(folder) } else { None });
        one.environment.workdir.iter().chain(of_steps)
    });
    let mut workdir = folders.fold(std::path::PathBuf::from("/"), |above, own| above.join(&**own));
    let driver =
        wording::join(DRIVER_LIBRARIES.map(|start| format!("^{}", regex::escape(start).replace(r"\-", "-"))), "|");
    let mut tests = Vec::new();
    for operation in &plan.operations {
        if let Action::Workdir(_, folder) = &operation.action {
            workdir.push(&**folder);
        }
        let Action::Copy(number, copy) = &operation.action else { continue };
        let dest = format!("/{}", crate::formats::archive::clean_path(&workdir.join(&*copy.dest).to_string_lossy()));
        let (places, list) = (places(copy, dest.trim_end_matches('/'))?, format!("copied-{number}.txt"));
        if !places.is_empty() {
            let extent = if matches!(copy.source, CopySource::Folder(_)) { "all" } else { "first" };
            let script = format!("sh {FILES}/copied.sh {} {extent} {FILES}/{list}", shell::quote(&driver));
            let is_beside = |path: &&String| {
                copy.environment().is_some() && is_below(path, dest.trim_end_matches('/')) && !places.contains(path)
            };
            let others = (format!("{list}.others"), crate::ecosystems::lines(of_base.iter().filter(is_beside)).into());
            let files =
                vec![others, ("copied.sh".to_owned(), PROBE.to_vec()), (list, crate::ecosystems::lines(places).into())];
            tests.push(Test { files, at: operation.at.clone(), ..Test::built_in(name(copy), script, Expect::Success) });
        }
    }
    Ok(tests)
}
