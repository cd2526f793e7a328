//! A commit of a git repository, as an archive that comes out the same on every machine.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use crate::fetch::Fetcher;
use crate::fetch::git::Git;
use crate::formats::archive::tar_header;
use crate::host::disk;
use crate::model::Sha256;

/// The commit that `reference` names, and the hash of its archive, which is in the cache then.
pub fn fetch(fetcher: &Fetcher, url: &str, reference: Option<&str>) -> Result<Option<(String, Sha256)>> {
    let scratch = fetcher.cache.scratch()?;
    let (folder, path) = (scratch.path().join("source"), scratch.path().join("source.tar"));
    fs_err::create_dir(&folder)?;
    let git = Git::new(fetcher, url, reference, &folder)?;
    let Some(commit) = git.fetch(reference.unwrap_or("HEAD"))? else { return Ok(None) };
    git.must(&["checkout", "--quiet", "--detach", &commit])?;
    let submodules = ["submodule", "--quiet", "update", "--init", "--recursive"];
    if folder.join(".gitmodules").exists() && git.run(&[&submodules[..], &["--depth=1"]].concat())?.is_err() {
        git.must(&submodules)?;
    }
    write_archive(&folder, io::BufWriter::new(fs_err::File::create(&path)?))?;
    let sha256 = disk::sha256(&path)?;
    fetcher.cache.adopt(&path, &sha256)?;
    Ok(Some((commit, sha256)))
}

fn write_archive(folder: &Path, out: impl Write) -> io::Result<()> {
    let (mut archive, mut paths) = (tar::Builder::new(out), disk::walk_where(folder, |path| !path.ends_with(".git"))?);
    paths.sort();
    for relative in paths {
        let (path, name) = (folder.join(&relative), Path::new("source").join(&relative));
        let metadata = fs_err::symlink_metadata(&path)?;
        if metadata.is_symlink() {
            let mut header = tar_header(0, 0o777);
            header.set_entry_type(tar::EntryType::Symlink);
            archive.append_link(&mut header, name, fs_err::read_link(&path)?)?;
        } else if metadata.is_file() {
            let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            archive.append_data(&mut tar_header(metadata.len(), mode), name, fs_err::File::open(&path)?)?;
        }
    }
    archive.into_inner()?.flush()
}
