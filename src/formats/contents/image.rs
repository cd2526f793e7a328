//! The files of a whole image, each with the artifact that has put it there.

use std::collections::{BTreeMap, HashMap};

use super::{Elf, Entry, Summary};
use crate::formats::archive::follow;

/// An artifact's place in the order in which they were added.
pub type Owner = usize;

#[derive(Default)]
pub struct Image<'a> {
    /// By path, with no link in any folder of it.
    files: BTreeMap<String, (Owner, &'a Entry)>,
    /// The paths of every library, by its file's name and by its soname.
    libraries: HashMap<String, Vec<String>>,
    /// Each path that was written again with other bytes, with who had it and who took it.
    pub overwritten: Vec<(String, Owner, Owner)>,
}

impl<'a> Image<'a> {
    /// `place` gives the path in the image of each of the summary's that is installed.
    pub fn add(&mut self, owner: Owner, summary: &'a Summary, place: &dyn Fn(&str) -> Option<String>) {
        let mut last = (String::new(), String::new());
        for (path, entry) in &summary.0 {
            let Some(path) = place(path) else { continue };
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if last.0 != folder {
                last = (folder.to_owned(), self.real(folder).unwrap_or(folder.to_owned()));
            }
            let path = if last.1.is_empty() { name.to_owned() } else { format!("{}/{name}", last.1) };
            let soname = if let Entry::File(file) = entry {
                file.elf.as_ref().and_then(|elf| elf.soname.as_deref())
            } else {
                None
            };
            for key in
                Some(name).filter(|name| name.contains(".so")).into_iter().chain(soname.filter(|own| *own != name))
            {
                self.libraries.entry(key.to_owned()).or_default().push(path.clone());
            }
            if let (Some((before, Entry::File(old))), Entry::File(new)) =
                (self.files.insert(path.clone(), (owner, entry)), entry)
                && (old.size, old.crc32) != (new.size, new.crc32)
                && !(old.is_namespace && new.is_namespace)
            {
                self.overwritten.push((path, before, owner));
            }
        }
    }

    /// Takes out the files that `is_gone` takes, as an upgrade or a removal does.
    pub fn remove(&mut self, is_gone: &dyn Fn(&str, Owner) -> bool) {
        self.files.retain(|path, (owner, _)| !is_gone(path, *owner));
    }

    /// The path with every link followed, and without a leading slash.
    pub fn real(&self, path: &str) -> Option<String> {
        follow(
            path,
            |path| if let (_, Entry::Link(target)) = self.files.get(path)? { Some(target.as_str()) } else { None },
        )
    }

    /// What stands at a path that has no link in its folders.
    pub fn get(&self, path: &str) -> Option<(Owner, &'a Entry)> {
        self.files.get(path).copied()
    }

    /// The ELF file that a path leads to, with its real path.
    pub fn elf(&self, path: &str) -> Option<(String, Owner, &'a Elf)> {
        let real = self.real(path)?;
        let (owner, Entry::File(file)) = self.get(&real)? else { return None };
        Some((real, owner, file.elf.as_deref()?))
    }

    /// Every copy of a library, wherever it is.
    pub fn copies(&self, name: &str) -> impl Iterator<Item = &str> {
        self.libraries.get(name).into_iter().flatten().map(String::as_str).filter(|path| self.files.contains_key(*path))
    }

    /// Whether the name of any library starts so.
    pub fn has_library_named(&self, start: &str) -> bool {
        self.libraries.keys().any(|name| name.starts_with(start) && self.copies(name).next().is_some())
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Owner, &'a Entry)> {
        self.files.iter().map(|(path, (owner, entry))| (path.as_str(), *owner, *entry))
    }

    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, Owner, &'a Entry)> {
        let start = format!("{folder}/");
        let all = self.files.range(start.clone()..).take_while(move |(path, _)| path.starts_with(&start));
        all.map(|(path, (owner, entry))| (path.as_str(), *owner, *entry))
    }
}
