//! The two forms of a conda package: a .tar.bz2, and a .conda, which is a zip of two tar archives.

use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};

use crate::host::parallel::Budget;
use crate::model::limits;

pub type Entry<'a, 'r> = tar::Entry<'a, Box<dyn Read + 'r>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Info,
    Files,
}

/// zstd keeps up to 128 MB of what it has unpacked, and a package unpacks to about this many times its size.
const GROWTH: u64 = 5;
static MEMORY: Budget = Budget::new(130 << 20);

/// Hands `visit` each entry of one part, with its clean path. It waits while other threads unpack large packages.
pub fn visit(mut file: impl Read + Seek, part: Part, visit: impl FnMut(&str, &mut Entry) -> Result<()>) -> Result<()> {
    let size = if part == Part::Files { file.seek(io::SeekFrom::End(0))? } else { 0 };
    file.rewind()?;
    MEMORY.within(size.saturating_mul(GROWTH), || walk(file, part, visit))
}

fn walk(mut file: impl Read + Seek, part: Part, mut visit: impl FnMut(&str, &mut Entry) -> Result<()>) -> Result<()> {
    let mut walk = |reader: &mut dyn Read| -> Result<()> {
        let unpacked = super::decompressed(BufReader::with_capacity(256 << 10, reader))?;
        let mut archive = tar::Archive::new(Box::new(limits::capped(unpacked, limits::LAYER_BYTES)) as Box<dyn Read>);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = super::inner_path(&entry.path_bytes())?;
            if !path.is_empty() && (path == "info" || path.starts_with("info/")) == (part == Part::Info) {
                visit(&path, &mut entry)?;
            }
        }
        Ok(())
    };
    let mut magic = [0; 2];
    file.read_exact(&mut magic)?;
    file.rewind()?;
    if magic != *b"PK" {
        return walk(&mut file);
    }
    let (mut zip, start) = (zip::ZipArchive::new(file)?, if part == Part::Info { "info-" } else { "pkg-" });
    let place = (0..zip.len())
        .find(|place| zip.name_for_index(*place).is_some_and(|name| name.is_ok_and(|name| name.starts_with(start))));
    walk(&mut zip.by_index(place.with_context(|| format!("it has no {start}*.tar.zst"))?)?)
}

/// Writes one file of a package to `to`, as a program.
pub fn unpack_file(file: impl Read + Seek, wanted: &str, to: &Path) -> Result<()> {
    visit(file, Part::Files, |path, entry| match path == wanted {
        true => crate::host::disk::write_with(to, 0o755, |out| Ok(io::copy(entry, out).map(drop)?)),
        false => Ok(()),
    })
}
