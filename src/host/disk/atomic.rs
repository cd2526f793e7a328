//! Writes that a reader sees whole or not at all, and locks that end with their process.

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

/// What the name of a file starts with while it is being written.
const UNFINISHED: &str = ".pinforge-unfinished-";

/// Removes what a killed process left half-written in `folder`. A living writer holds a lock on its file.
pub fn sweep(folder: &Path) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(UNFINISHED)) {
        if let Some(_held) = std::fs::File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok()) {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}

/// A file that is being written. Where the system allows, it has no name until it is whole, so no signal leaves it behind.
pub struct Unfinished {
    pub file: std::fs::File,
    name: Option<tempfile::TempPath>,
}

impl Unfinished {
    pub fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        fs_err::create_dir_all(folder)?;
        if let Some(file) = crate::host::system::unnamed_file(folder, mode) {
            // It has a name for a moment before its last one. A file system without locks is not swept either.
            drop(file.lock());
            return Ok(Self { file, name: None });
        }
        // One that is swept before it could be locked is made again.
        loop {
            let mut builder = tempfile::Builder::new();
            let made = builder.prefix(UNFINISHED).permissions(PermissionsExt::from_mode(mode)).tempfile_in(folder)?;
            let (file, name) = made.into_parts();
            file.lock()?;
            if file.metadata()?.nlink() > 0 {
                return Ok(Self { file, name: Some(name) });
            }
        }
    }

    /// `path` is in its folder.
    pub fn finish(self, path: &Path) -> io::Result<()> {
        match self.name {
            Some(name) => Ok(name.persist(path)?),
            None => replace(path, |name| crate::host::system::name_file(&self.file, name)),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Puts at `path` what `make` makes under a name that must be free.
fn replace(path: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    match make(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok(tempfile::Builder::new().prefix(UNFINISHED).make_in(folder_of(path), make)?.persist(path)?)
        }
        other => other,
    }
}

/// Makes `path` another name of the file `first`.
pub fn share(first: &Path, path: &Path) -> io::Result<()> {
    let identity = |path: &Path| path.symlink_metadata().map(|own| (own.dev(), own.ino()));
    if super::if_present(identity(path))? == Some(identity(first)?) {
        return Ok(());
    }
    fs_err::create_dir_all(folder_of(path))?;
    replace(path, |name| std::fs::hard_link(first, name))
}

/// Replaces `path` with what `fill` writes, so that a reader sees the old file or the new one, whole.
pub fn write_with(path: &Path, mode: u32, fill: impl FnOnce(&mut std::fs::File) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut unfinished = Unfinished::new(folder_of(path), mode)?;
        fill(&mut unfinished.file)?;
        Ok(unfinished.finish(path)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a cache entry. Those are checked when they are read, so they need not outlast a power cut.
pub fn write_cached(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, 0o666, |file| Ok(file.write_all(bytes)?))
}

/// Holds an exclusive lock on a file until it is dropped or the process ends, however it ends.
pub fn exclusive(path: &Path) -> Result<std::fs::File> {
    if let Some(folder) = path.parent() {
        fs_err::create_dir_all(folder)?;
    }
    let file = fs_err::OpenOptions::new().create(true).append(true).read(true).open(path)?.into_file();
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Holds a project's folder against other processes that would write its files, and clears what a killed one left.
pub fn hold(root: &Path) -> Result<std::fs::File> {
    let folder = fs_err::File::open(root)?.into_file();
    // Some network file systems have no locks. Every write is atomic even there.
    if folder.lock().is_ok() {
        sweep(root);
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::disk::{inside, walk};
    use anyhow::bail;

    #[test]
    fn paths_stay_inside() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("a")).unwrap();
        std::os::unix::fs::symlink("/etc", root.path().join("out")).unwrap();
        std::os::unix::fs::symlink("a", root.path().join("in")).unwrap();
        for good in ["a/x", "./a/../b", "in/x"] {
            assert!(inside(root.path(), Path::new(good)).is_ok(), "{good}");
        }
        for bad in ["../x", "/etc/passwd", "out/passwd", "a/../../x"] {
            assert!(inside(root.path(), Path::new(bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_sweep_takes_abandoned_files_and_spares_a_write_in_progress() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(format!("{UNFINISHED}abandoned")), "half").unwrap();
        write_with(&root.path().join("report"), 0o666, |_| {
            sweep(root.path());
            Ok(())
        })
        .unwrap();
        assert_eq!(walk(root.path()).unwrap(), [Path::new("report")]);
    }

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("file");
        write_cached(&path, b"old").unwrap();
        assert!(
            write_with(&path, 0o666, |file| {
                file.write_all(b"half")?;
                bail!("disk full")
            })
            .is_err()
        );
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(walk(root.path()).unwrap().len(), 1);
    }
}
