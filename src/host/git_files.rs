//! The files that belong to a checkout: those that git tracks, and the others that it does not ignore.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Tracked,
    Untracked,
}

/// The files and links below `folder`, by their paths from there. `project` is the folder that the project starts at.
/// Outside a repository, the .gitignore files from there down decide.
pub fn below(project: &Path, folder: &Path) -> Result<BTreeMap<PathBuf, Standing>> {
    let mut files = BTreeMap::new();
    match folder.ancestors().find(|above| above.join(".git").exists()) {
        Some(top) if top.starts_with(project) || !git(project, &["check-ignore", "--quiet", "."])?.status.success() => {
            add_listed(folder, Path::new(""), &mut files)?
        }
        // A repository that ignores the whole project, as one of a home folder does, is not the project's.
        _ => add_walked(project, folder, &mut files)?,
    }
    Ok(files)
}

fn git(folder: &Path, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new("git");
    // A git hook that runs pinforge has set these for its own repository.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    // Without a file system monitor, listing runs no program of the repository's, so its owner does not matter.
    command.args(["-c", "core.fsmonitor=", "-c", "safe.directory=*"]).args(arguments);
    let output = command.current_dir(folder).stdin(Stdio::null()).output();
    output.with_context(|| format!("{} is in a git repository, and git does not run", folder.display()))
}

fn add_listed(folder: &Path, prefix: &Path, files: &mut BTreeMap<PathBuf, Standing>) -> Result<()> {
    let listed = git(folder, &["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])?;
    let said = String::from_utf8_lossy(&listed.stderr);
    ensure!(listed.status.success(), "git cannot list the files of {}: {}", folder.display(), said.trim());
    for line in listed.stdout.split(|byte| *byte == 0) {
        let [tag, b' ', name @ ..] = line else { continue };
        let (name, standing) =
            (Path::new(OsStr::from_bytes(name)), if *tag == b'?' { Standing::Untracked } else { Standing::Tracked });
        let path = folder.join(name);
        match path.symlink_metadata() {
            Ok(metadata) if !metadata.is_dir() => _ = files.insert(prefix.join(name), standing),
            // A submodule, or another repository inside this one.
            Ok(_) if path.join(".git").exists() => add_listed(&path, &prefix.join(name), files)?,
            Ok(_) => {}
            // It is tracked, and has been deleted.
            Err(error) if matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
    Ok(())
}

fn add_walked(project: &Path, folder: &Path, files: &mut BTreeMap<PathBuf, Standing>) -> Result<()> {
    let (wanted, mut walk) = (folder.to_owned(), ignore::WalkBuilder::new(project));
    walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(move |entry| {
        (wanted.starts_with(entry.path()) || entry.path().starts_with(&wanted)) && entry.file_name() != ".git"
    });
    for entry in walk.build() {
        let entry = entry?;
        if let (Ok(name), false) =
            (entry.path().strip_prefix(folder), entry.file_type().is_some_and(|kind| kind.is_dir()))
        {
            files.insert(name.to_owned(), Standing::Untracked);
        }
    }
    Ok(())
}
