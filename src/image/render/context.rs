//! The bytes of a build context's files, and the context as a tar archive.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::Rendering;
use crate::ecosystems::{conda, fetches, system};
use crate::formats::archive::{EPOCH, tar_header};
use crate::image::plan::Fetched;
use crate::model::{Content, Hasher, Sha256};

/// A file of the project that is hashed as it is read.
struct Planned<'a> {
    file: io::Take<fs_err::File>,
    sha256: &'a Sha256,
    /// `None` once the hash has been compared.
    hasher: Option<Hasher>,
}

impl Read for Planned<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.hasher.iter_mut().for_each(|hasher| hasher.update(&buffer[..length]));
        // The last bytes are held back, so that whoever takes them never has the whole of a wrong file.
        let is_at_end = self.file.limit() == 0 || (length == 0 && !buffer.is_empty());
        if self.hasher.take_if(|_| is_at_end).is_some_and(|hasher| hasher.finish() != *self.sha256) {
            let path = self.file.get_ref().path().display();
            return Err(io::Error::other(ChangedMeanwhile(path.to_string())));
        }
        Ok(length)
    }
}

/// A file of the project no longer has the bytes that the plan was made for.
#[derive(Debug)]
pub struct ChangedMeanwhile(String);

impl std::fmt::Display for ChangedMeanwhile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} was changed while pinforge ran; run the command again", self.0)
    }
}

impl std::error::Error for ChangedMeanwhile {}

/// The size and bytes of a project's file. Reading fails unless they have the hash that the plan has for them.
pub fn open_planned<'a>(path: &Path, sha256: &'a Sha256) -> io::Result<(u64, impl Read + use<'a>)> {
    let file = fs_err::File::open(path)?;
    let size = file.metadata()?.len();
    let planned = Planned { file: file.take(size), sha256, hasher: Some(Hasher::default()) };
    Ok((size, io::BufReader::with_capacity(size.clamp(1, 256 << 10) as usize, planned)))
}

/// Writes the bytes of a file. Links and folders have none.
pub fn write_file(content: &Content, out: &mut dyn Write, fetched: &Fetched) -> io::Result<()> {
    match content {
        Content::Text { text, .. } | Content::Addresses(text) => out.write_all(text.as_bytes()),
        Content::Project { path, sha256, .. } => io::copy(&mut open_planned(path, sha256)?.1, out).map(drop),
        Content::Download(sha256) => io::copy(&mut fs_err::File::open(path_of(sha256, fetched)?)?, out).map(drop),
        Content::Rootfs(debs, platform) => {
            let paths = debs.iter().map(|sha256| path_of(sha256, fetched).cloned()).collect::<io::Result<Vec<_>>>()?;
            system::write_rootfs(out, &paths, *platform)
        }
        Content::Conda(prefix) => {
            let paths =
                prefix.files.iter().map(|sha256| path_of(sha256, fetched).cloned()).collect::<io::Result<Vec<_>>>()?;
            conda::layout::write(out, prefix, &paths).map_err(|error| io::Error::other(format!("{error:#}")))
        }
        Content::Fetches(own) => fetches::write(out, own, &|sha256| path_of(sha256, fetched).cloned())
            .map_err(|error| error.downcast().unwrap_or_else(|error| io::Error::other(format!("{error:#}")))),
        Content::Link(_) | Content::Folder { .. } => Ok(()),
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
            Content::Project { path, sha256, .. } => {
                let (size, file) = open_planned(path, sha256)?;
                header.set_size(size);
                header.set_mtime(EPOCH);
                archive.append_data(&mut header, name, file)?;
                continue;
            }
            Content::Download(sha256) => std::fs::File::open(path_of(sha256, fetched)?)?,
            Content::Rootfs(..) | Content::Conda(_) | Content::Fetches(_) => {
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
            Content::Folder { .. } => {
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
