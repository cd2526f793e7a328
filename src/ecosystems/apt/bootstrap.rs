//! A Debian base made from the archive alone.
//!
//! The host unpacks the first layer's packages into one archive, so that dpkg can run. dpkg then installs the same
//! packages over it, which runs their scripts and records them.

use std::collections::HashSet;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use super::{List, Request, Universe};
use crate::diagnostic::Position;
use crate::formats::archive;
use crate::model::{Platform, Release, limits};

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The Essential packages and apt. mawk and usr-is-merged settle the two choices among them as debootstrap does.
pub fn list(release: Release, universe: &Universe, at: &Position) -> List {
    let choices = ["apt", "mawk"].into_iter().chain((release == Release::Bookworm).then_some("usr-is-merged"));
    let essential = universe.essential();
    let names = essential.iter().map(String::as_str).chain(choices);
    List::new("base", names.filter_map(|name| Request::implied(name, at)).collect(), None)
}

/// Writes the packages' files as one tar archive over merged-/usr links. The same packages give the same bytes.
pub fn write_rootfs(out: impl Write, debs: &[PathBuf], platform: Platform) -> io::Result<()> {
    let merged =
        if platform == Platform::Amd64 { &["bin", "sbin", "lib", "lib64"][..] } else { &["bin", "sbin", "lib"] };
    let mut rootfs = Rootfs { archive: tar::Builder::new(out), merged, written: HashSet::new(), links: HashSet::new() };
    rootfs.add_own("usr", None)?;
    for name in merged {
        rootfs.add_own(&format!("usr/{name}"), None)?;
        rootfs.add_own(name, Some(&format!("usr/{name}")))?;
    }
    debs.iter().try_for_each(|deb| rootfs.add_package(deb))?;
    rootfs.archive.finish()
}

struct Rootfs<'a, W: Write> {
    archive: tar::Builder<W>,
    merged: &'a [&'a str],
    written: HashSet<PathBuf>,
    links: HashSet<PathBuf>,
}

impl<W: Write> Rootfs<'_, W> {
    /// Adds a folder, or a link to `target`.
    fn add_own(&mut self, path: &str, target: Option<&str>) -> io::Result<()> {
        let mut header = crate::formats::archive::tar_header(0, 0o755);
        header.set_entry_type(if target.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Directory });
        self.written.insert(path.into());
        match target {
            Some(target) => self.archive.append_link(&mut header, path, target),
            None => self.archive.append_data(&mut header, path, io::empty()),
        }
    }

    fn place(&self, path: &Path) -> PathBuf {
        let path = path.strip_prefix(".").unwrap_or(path);
        if self.merged.iter().any(|name| path.starts_with(name)) {
            Path::new("usr").join(path)
        } else {
            path.components().collect()
        }
    }

    fn add_package(&mut self, deb: &Path) -> io::Result<()> {
        let mut members = ar::Archive::new(fs_err::File::open(deb)?);
        while let Some(member) = members.next_entry().transpose()? {
            if !member.header().identifier().starts_with(b"data.tar") {
                continue;
            }
            let data = limits::capped(archive::decompressed(BufReader::new(member))?, limits::LAYER_BYTES);
            for entry in tar::Archive::new(data).entries()? {
                let entry = entry?;
                let (path, mut header) = (self.place(&entry.path()?), entry.header().clone());
                // dpkg brings the documentation later. The tar builder itself refuses `..` and absolute paths.
                let needless = ["usr/share/doc", "usr/share/man", "usr/share/info", "usr/share/locale"]
                    .iter()
                    .any(|folder| path.starts_with(folder));
                let through_link = path.ancestors().any(|folder| self.links.contains(folder));
                if path.as_os_str().is_empty() || needless || through_link || !self.written.insert(path.clone()) {
                    continue;
                }
                match entry.link_name()?.map(|target| target.into_owned()) {
                    Some(target) if header.entry_type().is_hard_link() => {
                        self.archive.append_link(&mut header, &path, self.place(&target))?
                    }
                    Some(target) => {
                        self.archive.append_link(&mut header, &path, target)?;
                        self.links.insert(path);
                    }
                    None => self.archive.append_data(&mut header, &path, entry)?,
                }
            }
        }
        Ok(())
    }
}
