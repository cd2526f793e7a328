//! Every path of a package or an image, with what matters of each file. Nothing is ever written to disk by its path.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Elf;
use crate::formats::archive;
use crate::formats::archive::clean_path;
use crate::formats::archive::follow;
use crate::model::limits;

/// A larger ELF file is read from a temporary file.
const IN_MEMORY: u64 = 24 << 20;

/// By path, without a leading slash. Folders are implied.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary(pub BTreeMap<String, Entry>);

#[derive(Clone, Serialize, Deserialize)]
pub enum Entry {
    /// Its target, as it is written.
    #[serde(rename = "l")]
    Link(String),
    #[serde(rename = "f")]
    File(File),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct File {
    #[serde(rename = "s")]
    pub size: u64,
    #[serde(rename = "c")]
    pub crc32: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elf: Option<Box<Elf>>,
    /// The lines that matter of the few files that describe others, or all of a Python module that may open a library.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Of a Python module: what importing it is sure to import, as `module` or `module:name,name`.
    #[serde(rename = "i", default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<String>,
    /// An `__init__.py` that only lets several packages share its folder.
    #[serde(rename = "n", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_namespace: bool,
    /// An `__init__.py` that defines and imports nothing, apart from such names as `__version__`.
    #[serde(rename = "b", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bare: bool,
}

/// For a file whose text is kept, how its lines start that are.
fn kept_lines(path: &str) -> Option<&'static [&'static str]> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    match name {
        "METADATA" | "PKG-INFO" if folder.ends_with("-info") => Some(&["Requires-Dist:"]),
        "patchlevel.h" => Some(&["#define PY_VERSION "]),
        "pyvenv.cfg" | "ld.so.conf" => Some(&[""]),
        _ => folder.ends_with("ld.so.conf.d").then_some(&[""]),
    }
}

struct Summing<R>(R, crc32fast::Hasher, u64);

impl<R: Read> Read for Summing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        self.2 += length as u64;
        Ok(length)
    }
}

impl File {
    /// `scratch` is a folder for temporary files.
    pub fn read(path: &str, reader: impl Read, scratch: &Path) -> io::Result<Self> {
        let (mut reader, mut file, mut bytes) =
            (Summing(reader, crc32fast::Hasher::new(), 0), Self::default(), Vec::new());
        reader.by_ref().take(4).read_to_end(&mut bytes)?;
        if bytes == b"\x7fELF" {
            reader.by_ref().take(IN_MEMORY).read_to_end(&mut bytes)?;
            let elf = if (bytes.len() as u64) < IN_MEMORY {
                Elf::read(&bytes[..])
            } else {
                let mut spilled = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(scratch)?);
                io::copy(&mut io::Cursor::new(bytes).chain(&mut reader), &mut spilled)?;
                let mut spilled = spilled.into_inner()?;
                spilled.rewind()?;
                Elf::read(&object::ReadCache::new(spilled))
            };
            file.elf = elf.map(Box::new);
        } else if path.ends_with(".py") && path.contains("-packages/") {
            reader.by_ref().take(limits::TEXT_BYTES).read_to_end(&mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            file.imports = super::imports::certain(&text);
            file.is_namespace = path.ends_with("/__init__.py") && super::imports::is_namespace(&text);
            file.is_bare = path.ends_with("/__init__.py") && super::imports::is_bare(&text);
            file.text = super::opening::may_open_library(&text).then(|| text.into_owned());
        } else if let Some(starts) = kept_lines(path) {
            reader.by_ref().take(limits::TEXT_BYTES).read_to_end(&mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.lines().filter(|line| starts.iter().any(|start| line.starts_with(start)));
            file.text = Some(crate::model::wording::join(lines.take(2000), "\n"));
        }
        io::copy(&mut reader, &mut io::sink())?;
        Ok(Self { size: reader.2, crc32: reader.1.finalize(), ..file })
    }
}

impl Summary {
    /// Lays a tar archive over what is here, as a layer is.
    pub fn apply(&mut self, archive: impl Read, scratch: &Path) -> io::Result<()> {
        let mut added = Self::default();
        for entry in tar::Archive::new(limits::capped(archive, limits::LAYER_BYTES)).entries()? {
            let mut entry = entry?;
            let path = clean_path(&String::from_utf8_lossy(&entry.path_bytes()));
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
            match name.strip_prefix(".wh.") {
                Some(".wh..opq") => self.remove_below(parent),
                Some(hidden) => self.remove(&clean_path(&format!("{parent}/{hidden}"))),
                None if entry.header().entry_type().is_dir() => _ = self.0.remove(&path),
                None => added.add(&path, &mut entry, &|target| clean_path(target), scratch)?,
            }
        }
        added.0.keys().for_each(|path| self.remove_below(path));
        self.0.extend(added.0);
        Ok(())
    }

    /// A Debian package's files.
    pub fn of_deb(deb: impl Read, scratch: &Path) -> io::Result<Self> {
        let (mut members, mut summary) = (ar::Archive::new(deb), Self::default());
        while let Some(member) = members.next_entry().transpose()? {
            if member.header().identifier().starts_with(b"data.tar") {
                summary.apply(archive::decompressed(io::BufReader::with_capacity(256 << 10, member))?, scratch)?;
            }
        }
        Ok(summary)
    }

    /// An rpm package's files. Of several names for one file, only the last has its bytes.
    pub fn of_rpm(rpm: impl io::BufRead, scratch: &Path) -> io::Result<Self> {
        const KIND: u32 = 0o170_000;
        let mut summary = Self::default();
        crate::formats::rpm::visit(rpm, |path, mode, bytes| match mode & KIND {
            0o120_000 => summary.insert(path.to_owned(), Entry::Link(io::read_to_string(bytes.take(4096))?)),
            0o100_000 => summary.insert(path.to_owned(), Entry::File(File::read(path, bytes, scratch)?)),
            _ => Ok(()),
        })?;
        Ok(summary)
    }

    /// A wheel's files, as they stand in it. Only code is unpacked.
    pub fn of_wheel(wheel: impl Read + Seek, scratch: &Path) -> io::Result<Self> {
        Self::of_unpacked_wheel(wheel, &|_| None, scratch)
    }

    /// The same, where `unpacked` gives a file and the place in it of a member that is unpacked already.
    pub fn of_unpacked_wheel<'a>(
        wheel: impl Read + Seek,
        unpacked: &dyn Fn(usize) -> Option<(&'a std::fs::File, u64)>,
        scratch: &Path,
    ) -> io::Result<Self> {
        let (mut zip, mut summary, mut budget) = (zip::ZipArchive::new(wheel)?, Self::default(), limits::LAYER_BYTES);
        for place in 0..zip.len() {
            let (name, listed) = {
                let entry = zip.by_index_raw(place)?;
                (entry.name()?.into_owned(), File { size: entry.size(), crc32: entry.crc32(), ..File::default() })
            };
            let path = archive::inner_path(name.as_bytes())?;
            if name.ends_with('/') {
                continue;
            }
            // Any module of a wheel may end up on Python's search path.
            let read = |bytes: &mut dyn Read| File::read(&format!("site-packages/{path}"), bytes, scratch);
            let is_code = path.ends_with(".py") || path.ends_with(".so") || path.contains(".so.");
            budget = budget.checked_sub(listed.size).ok_or(io::ErrorKind::FileTooLarge)?;
            let file = match unpacked(place) {
                _ if !is_code => listed,
                Some((mut file, start)) => {
                    file.seek(io::SeekFrom::Start(start))?;
                    match file.take(listed.size) {
                        mut bytes if listed.size < IN_MEMORY => read(&mut bytes)?,
                        bytes => File { elf: Elf::read(&object::ReadCache::new(bytes)).map(Box::new), ..listed },
                    }
                }
                None => read(&mut limits::capped(zip.by_index(place)?, listed.size))?,
            };
            summary.insert(path, Entry::File(file))?;
        }
        Ok(summary)
    }

    /// A conda package's files, as they stand in it.
    pub fn of_conda(package: impl Read + Seek, scratch: &Path) -> anyhow::Result<Self> {
        let mut summary = Self::default();
        archive::conda::visit(package, archive::conda::Part::Files, |path, entry| {
            Ok(summary.add(path, entry, &|target| clean_path(target), scratch)?)
        })?;
        Ok(summary)
    }

    /// Adds one entry of a tar archive as `path`. `place` gives the path of a hard link's target.
    pub fn add(
        &mut self,
        path: &str,
        entry: &mut tar::Entry<impl Read>,
        place: &dyn Fn(&str) -> String,
        scratch: &Path,
    ) -> io::Result<()> {
        let target = entry.link_name_bytes().map(|target| String::from_utf8_lossy(&target).into_owned());
        let own = match (entry.header().entry_type(), target) {
            (tar::EntryType::Symlink, Some(target)) => Entry::Link(target),
            (tar::EntryType::Link, Some(target)) => {
                let target = place(&target);
                self.0.get(&target).cloned().unwrap_or(Entry::Link(format!("/{target}")))
            }
            (kind, _) if kind.is_file() || kind.is_gnu_sparse() => Entry::File(File::read(path, entry, scratch)?),
            _ => return Ok(()),
        };
        self.insert(path.to_owned(), own)
    }

    pub fn insert(&mut self, path: String, entry: Entry) -> io::Result<()> {
        if self.0.len() >= limits::PATHS || path.len() > 4096 {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                "it has too many or too long paths (see docs/limits.md)",
            ));
        }
        self.0.insert(path, entry);
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        self.0.remove(path);
        self.remove_below(path);
    }

    fn remove_below(&mut self, folder: &str) {
        let paths: Vec<String> = self.below(folder).map(|(path, _)| path.to_owned()).collect();
        paths.iter().for_each(|path| _ = self.0.remove(path));
    }

    /// Everything in a folder that is no link, at any depth.
    pub fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.0
            .range(start.clone()..)
            .map(|(path, entry)| (path.as_str(), entry))
            .take_while(move |(path, _)| path.starts_with(&start))
    }

    /// The path with every link followed. `None` if the links go in a circle.
    pub fn real(&self, path: &str) -> Option<String> {
        follow(path, |path| if let Entry::Link(target) = self.0.get(path)? { Some(target.as_str()) } else { None })
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        if let Entry::File(file) = self.0.get(&self.real(path)?)? { Some(file) } else { None }
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.file(path)?.text.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_in_every_part_of_a_path() {
        let links = [("lib", "usr/lib"), ("usr/lib/a.so", "../../opt/b"), ("opt", "/srv/x"), ("loop", "loop")];
        let summary = Summary(links.map(|(path, target)| (path.to_owned(), Entry::Link(target.to_owned()))).into());
        assert_eq!(summary.real("/lib/./a.so").unwrap(), "srv/x/b");
        assert_eq!(summary.real("/lib/../bin").unwrap(), "usr/bin");
        assert_eq!(summary.real("loop/x"), None);
    }
}
