//! The files of a download, whichever form it has.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};

use super::repository::Objects;
use crate::formats::archive::{self, inner_path};
use crate::model::{FetchForm, limits};

pub enum Item<'a> {
    Folder,
    File {
        is_executable: bool,
        size: u64,
        bytes: &'a mut dyn Read,
    },
    Link(String),
    /// Another name for the file at this path.
    HardLink(String),
}

/// Takes an item and its path, which is empty for a download that is one file.
pub type Visit<'a> = &'a mut dyn FnMut(&str, Item) -> Result<()>;

pub fn each(download: &Path, form: &FetchForm, visit: Visit) -> Result<()> {
    let mut file = BufReader::with_capacity(256 << 10, fs_err::File::open(download)?);
    match form {
        FetchForm::File => {
            visit("", Item::File { is_executable: true, size: file.get_ref().metadata()?.len(), bytes: &mut file })
        }
        FetchForm::Repository { .. } => Objects::open(download)?.each_file(visit),
        FetchForm::Archive { strip } if file.fill_buf()?.starts_with(b"PK\x03\x04") => of_zip(file, *strip, visit),
        FetchForm::Archive { strip } => of_tar(file, *strip, visit),
    }
}

/// `None` if `strip` leaves nothing of it. As for tar, a leading `.` counts as a folder.
fn stripped(path: &[u8], strip: u32) -> Result<Option<String>> {
    let text = String::from_utf8_lossy(path);
    ensure!(!text.starts_with('/'), "`{}` leads out of the archive", text.escape_debug());
    inner_path(path)?;
    let rest = text.splitn(strip as usize + 1, '/').nth(strip as usize);
    Ok(rest.map(|rest| inner_path(rest.as_bytes())).transpose()?.filter(|rest| !rest.is_empty()))
}

fn of_tar(file: impl BufRead, strip: u32, visit: Visit) -> Result<()> {
    let mut archive = tar::Archive::new(limits::capped(archive::decompressed(file)?, limits::LAYER_BYTES));
    for entry in archive.entries()? {
        // The reader's own words would quote the file's bytes.
        let mut entry = entry.ok().context("it is no whole tar or zip archive")?;
        let Some(path) = stripped(&entry.path_bytes(), strip)? else { continue };
        match (entry.header().entry_type(), entry.link_name_bytes().map(|target| target.into_owned())) {
            (tar::EntryType::XGlobalHeader, _) => {}
            (tar::EntryType::Directory, _) => visit(&path, Item::Folder)?,
            (tar::EntryType::Symlink, Some(target)) => visit(&path, Item::Link(String::from_utf8(target)?))?,
            (tar::EntryType::Link, Some(target)) => {
                let target = stripped(&target, strip)?
                    .with_context(|| format!("`strip` drops the file that {path} links to"))?;
                visit(&path, Item::HardLink(target))?;
            }
            (tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse, _) => {
                let (is_executable, size) = (entry.header().mode()? & 0o100 != 0, entry.size());
                visit(&path, Item::File { is_executable, size, bytes: &mut entry })?;
            }
            _ => bail!("{path} is no file, folder or link"),
        }
    }
    Ok(())
}

fn of_zip(file: BufReader<fs_err::File>, strip: u32, visit: Visit) -> Result<()> {
    let mut zip = zip::ZipArchive::new(file)?;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index)?;
        let Some(path) = stripped(entry.name()?.as_bytes(), strip)? else { continue };
        let (is_executable, size) = (entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0), entry.size());
        ensure!(size <= limits::LAYER_BYTES, "{path} is larger than the limit (see docs/limits.md)");
        let item = match (entry.is_dir(), entry.is_symlink()) {
            (true, _) => Item::Folder,
            (_, true) => Item::Link(String::from_utf8(limits::read_all(entry.by_ref(), 4096)?)?),
            _ => Item::File { is_executable, size, bytes: &mut entry },
        };
        visit(&path, item)?;
    }
    Ok(())
}
