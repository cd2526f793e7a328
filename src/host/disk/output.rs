//! Files that belong to the user: written through links, with the mode that they had.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{if_present, write_with};

/// As many as Linux follows.
const LINKS: usize = 40;

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_output(path, |file| Ok(file.write_all(bytes)?))
}

/// Replaces the file that `path` leads to with what `fill` writes, once that is on disk. A pipe or a device is
/// written to instead.
pub fn write_output(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let (target, old) = (follow_links(path)?, if_present(fs_err::metadata(path))?);
    if is_open_stream(&target) || old.as_ref().is_some_and(|old| !old.is_file()) {
        let mut stream = fs_err::OpenOptions::new().append(true).open(path)?.into_file();
        return fill(&mut stream).with_context(|| format!("cannot write {}", path.display()));
    }
    write_with(&target, 0o666, |file| {
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        fill(file)?;
        Ok(file.sync_data()?)
    })
}

/// Where a chain of links ends, whether or not a file or a folder is there yet.
pub fn follow_links(path: &Path) -> Result<PathBuf> {
    // Without a last slash, which would hide a link.
    let mut target: PathBuf = path.components().collect();
    for _ in 0..LINKS {
        if is_open_stream(&target) || !target.is_symlink() {
            return Ok(target);
        }
        target = target.with_file_name(fs_err::read_link(&target)?);
    }
    bail!("the links at {} go in a circle", path.display())
}

/// Such a path names what the shell has opened, which may be a file that must not be replaced.
fn is_open_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_chain_of_links_stays_and_its_file_keeps_its_mode() {
        let root = tempfile::tempdir().unwrap();
        let [first, second, file, circle] =
            ["first", "second", "folder/file", "circle"].map(|name| root.path().join(name));
        symlink("second", &first).unwrap();
        symlink("folder/file", &second).unwrap();
        write(&first, b"new").unwrap();
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        write(&first, b"newer").unwrap();
        assert!(first.is_symlink() && second.is_symlink());
        assert_eq!(std::fs::read(&file).unwrap(), b"newer");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        symlink("circle", &circle).unwrap();
        assert!(write(&circle, b"").is_err());
    }
}
