//! The bytes of a build context's files, and the context as a tar archive.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use super::Rendering;
use crate::ecosystems::apt::bootstrap;
use crate::ecosystems::conda;
use crate::formats::archive::tar_header;
use crate::image::plan::Fetched;
use crate::model::{Content, Sha256};

/// Writes the bytes of a file. Links and folders have none.
pub fn write_file(content: &Content, out: &mut dyn Write, fetched: &Fetched) -> io::Result<()> {
    match content {
        Content::Text { text, .. } | Content::Addresses(text) => out.write_all(text.as_bytes()),
        Content::Project { path, .. } => io::copy(&mut fs_err::File::open(path)?, out).map(drop),
        Content::Download(sha256) => io::copy(&mut fs_err::File::open(path_of(sha256, fetched)?)?, out).map(drop),
        Content::Rootfs(debs, platform) => {
            let paths = debs.iter().map(|sha256| path_of(sha256, fetched).cloned()).collect::<io::Result<Vec<_>>>()?;
            bootstrap::write_rootfs(out, &paths, *platform)
        }
        Content::Conda(prefix) => {
            let paths =
                prefix.files.iter().map(|sha256| path_of(sha256, fetched).cloned()).collect::<io::Result<Vec<_>>>()?;
            conda::layout::write(out, prefix, &paths).map_err(|error| io::Error::other(format!("{error:#}")))
        }
        Content::Link(_) | Content::Folder => Ok(()),
    }
}

fn path_of<'a>(sha256: &Sha256, fetched: &'a Fetched) -> io::Result<&'a PathBuf> {
    fetched
        .get(sha256)
        .map(|(_, path)| path)
        .ok_or_else(|| io::Error::other(format!("the file {sha256} was not fetched")))
}

/// `scratch` is a folder for the root file system, whose size must be known before it is sent.
pub fn write_context(out: &mut dyn Write, rendering: &Rendering, fetched: &Fetched, scratch: &Path) -> io::Result<()> {
    let dockerfile = ("Dockerfile".to_owned(), &Content::text(rendering.dockerfile.clone()));
    let files = rendering.files.iter().map(|(name, content)| (name.clone(), content));
    write_files(out, [dockerfile].into_iter().chain(files), fetched, scratch)
}

pub fn write_files<'a>(
    out: &mut dyn Write,
    files: impl Iterator<Item = (String, &'a Content)>,
    fetched: &Fetched,
    scratch: &Path,
) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    for (name, content) in files {
        let mut header = tar_header(0, content.mode());
        let mut file = match content {
            Content::Project { path, .. } => std::fs::File::open(path)?,
            Content::Download(sha256) => std::fs::File::open(path_of(sha256, fetched)?)?,
            Content::Rootfs(..) | Content::Conda(_) => {
                let mut buffered = io::BufWriter::with_capacity(256 << 10, tempfile::tempfile_in(scratch)?);
                write_file(content, &mut buffered, fetched)?;
                buffered.into_inner()?
            }
            Content::Text { text, .. } | Content::Addresses(text) => {
                archive.append_data(&mut tar_header(text.len() as u64, content.mode()), name, text.as_bytes())?;
                continue;
            }
            Content::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, name, target)?;
                continue;
            }
            Content::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                archive.append_data(&mut header, name, io::empty())?;
                continue;
            }
        };
        file.rewind()?;
        header.set_size(file.metadata()?.len());
        archive.append_data(&mut header, name, io::BufReader::with_capacity(256 << 10, file))?;
    }
    archive.finish()
}
