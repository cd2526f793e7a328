//! Walking a folder, and staying inside it.

use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

/// `root/relative`, provided that neither `..` nor a link on the way leads out of `root`.
pub fn inside(root: &Path, relative: &Path) -> Result<PathBuf> {
    let real_root = fs_err::canonicalize(root)?;
    let mut path = real_root.clone();
    for part in relative.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => {
                bail!("`{}` must be relative to the project", relative.display())
            }
        }
        if path.is_symlink() {
            path = fs_err::canonicalize(&path)?;
        }
        if !path.starts_with(&real_root) {
            bail!("`{}` leads out of {}", relative.display(), root.display());
        }
    }
    Ok(path)
}

/// Every file, link and folder below `root`, as sorted relative paths. Links are not followed.
pub fn walk(root: &Path) -> io::Result<Vec<PathBuf>> {
    walk_where(root, |_| true)
}

/// As [`walk`], without the paths that `keep` refuses and all below them.
pub fn walk_where(root: &Path, keep: impl Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let (mut paths, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for entry in fs_err::read_dir(root.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if !keep(&path) {
                continue;
            }
            if entry.file_type()?.is_dir() {
                pending.push(path.clone());
            }
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// The paths in a folder of the system's settings, in order. One that is absent or closed to the user has none.
pub fn readable_entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
