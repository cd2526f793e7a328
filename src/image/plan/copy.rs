//! The project's files that a `copy` step takes.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dockerignore::Ignore;
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::host::disk;
use crate::lock;
use crate::model::{Content, Files};
use crate::spec::{self, Root};

/// The file that lists what `render` wrote into its folder.
pub const RENDERED: &str = ".rendered";

/// Adds a file or folder to the context, below `folder`, and returns what a COPY calls it. Git's own files, earlier
/// renderings and what .dockerignore excludes stay out.
pub fn add(root: &Root, path: &Path, at: &Position, folder: &str, files: &mut Files) -> Result<String> {
    let (ignore, own) = (Ignore::read(root)?, path.strip_prefix(&root.0)?);
    let name = |path: &Path| {
        let invalid = || {
            Diagnostic::error(Code::FileUnreadable, format!("the name of {} is not UTF-8", own.join(path).display()))
                .help("rename it, or exclude it in .dockerignore")
                .at(at)
        };
        path.to_str().map(str::to_owned).ok_or_else(invalid)
    };
    let excluded = || {
        Diagnostic::error(Code::FileUnreadable, format!("{} is excluded by .dockerignore", own.display()))
            .help(format!("if it belongs in the image, add the line `!{}` there", own.display()))
            .at(at)
    };
    files.insert(folder.to_owned(), Content::Folder);
    if !path.is_dir()
        && let Some(file) = path.file_name()
    {
        if ignore.excludes(own) {
            return Err(excluded().into());
        }
        let file = name(Path::new(file))?;
        files.insert(format!("{folder}/{file}"), content(path)?);
        return Ok(format!("{folder}/{}", file.replace('[', "[[]")));
    }
    let may_count = |relative: &Path| {
        !relative.ends_with(".git")
            && !path.join(relative).join(RENDERED).exists()
            && !ignore.excludes_all_below(&own.join(relative))
    };
    let taken: Vec<PathBuf> = disk::walk_where(path, may_count)?
        .into_iter()
        .filter(|relative| !ignore.excludes(&own.join(relative)))
        .collect();
    if taken.is_empty() && ignore.excludes(own) {
        return Err(excluded().into());
    }
    for relative in &taken {
        files.insert(format!("{folder}/{}", name(relative)?), content(&path.join(relative))?);
    }
    Ok(format!("{folder}/"))
}

/// Adds a Python package's folder or archive. What git ignores stays out too, since it is no part of the source: a
/// venv, data, or what a build on the host has left.
pub fn add_package(root: &Root, path: &Path, at: &Position, folder: &str, files: &mut Files) -> Result<()> {
    if !path.is_dir() {
        return add(root, path, at, folder, files).map(drop);
    }
    let (dockerignore, top, own) = (Ignore::read(root)?, root.0.clone(), path.to_owned());
    let is_made = |path: &Path| {
        let name = path.file_name().map_or("".into(), |name| name.to_string_lossy());
        matches!(&*name, ".git" | "__pycache__")
            || name.ends_with(".egg-info")
            || [RENDERED, "pyvenv.cfg", "conda-meta"].iter().any(|sign| path.join(sign).exists())
    };
    let ours = [spec::FILE_NAME, lock::FILE_NAME].map(|name| top.join(name));
    let dockerignore = std::sync::Arc::new(dockerignore);
    let (rules, mut walk) = (dockerignore.clone(), ignore::WalkBuilder::new(&root.0));
    // The walk starts at the project's top, so that its .gitignore counts, and none above it or of this machine.
    walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(move |entry| {
        let (here, is_excluded) =
            (entry.path(), entry.path().strip_prefix(&top).is_ok_and(|relative| rules.excludes_all_below(relative)));
        own.starts_with(here)
            || (here.starts_with(&own) && !is_made(here) && !is_excluded && !ours.iter().any(|file| file == here))
    });
    let before = files.len();
    for entry in walk.build() {
        let entry = entry?;
        let (Ok(inner), Ok(relative)) = (entry.path().strip_prefix(path), entry.path().strip_prefix(&root.0)) else {
            continue;
        };
        if !entry.file_type().is_some_and(|kind| kind.is_dir()) && !dockerignore.excludes(relative) {
            let unnamed = || {
                Diagnostic::error(Code::FileUnreadable, format!("the name of {} is not UTF-8", relative.display()))
                    .at(at)
            };
            files.insert(format!("{folder}/{}", inner.to_str().ok_or_else(unnamed)?), content(entry.path())?);
        }
    }
    if files.len() == before {
        let message = format!(
            "every file of {} is excluded by .gitignore or .dockerignore",
            path.strip_prefix(&root.0)?.display()
        );
        return Err(Diagnostic::error(Code::FileUnreadable, message).help("take it out of there").at(at).into());
    }
    Ok(())
}

/// Links are kept as links, and of the mode only whether the file is executable, as in git.
fn content(path: &Path) -> Result<Content> {
    let metadata = fs_err::symlink_metadata(path)?;
    Ok(match metadata.file_type() {
        kind if kind.is_symlink() => Content::Link(fs_err::read_link(path)?.into()),
        kind if kind.is_dir() => Content::Folder,
        kind if kind.is_file() => Content::Project {
            path: path.to_owned(),
            sha256: disk::sha256(path)?,
            executable: metadata.permissions().mode() & 0o100 != 0,
        },
        _ => {
            return Err(Diagnostic::error(
                Code::FileUnreadable,
                format!("{} is no file, folder or link", path.display()),
            )
            .into());
        }
    })
}
