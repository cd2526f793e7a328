//! What glibc's dynamic loader would do with a library, as ld.so(8) describes it.
//!
//! A package may load a library by its path before its extension asks for it by name, and installing one may make
//! links that no archive shows. So a library counts as missing only if the image has no copy of it anywhere.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Elf, Entry, Image};
use crate::model::{KnownVariables, Platform, RuleVariable};

/// How the names start of the libraries that NVIDIA's container runtime brings from the host.
pub const DRIVER_LIBRARIES: [&str; 8] = [
    "libcuda.so",
    "libcudadebugger.so",
    "libnvidia-",
    "libnvcuvid.so",
    "libnvoptix.so",
    "libGLX_nvidia.so",
    "libEGL_nvidia.so",
    "libdxcore.so",
];
/// The minor of the first glibc whose `dlopen` no longer makes the stack executable.
const REFUSES_EXECUTABLE_STACK: u32 = 41;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Missing {
        library: String,
    },
    /// `name` is what the library is asked for by, and `library` the path of the copy that is taken.
    Version {
        name: String,
        library: String,
        version: String,
        newest: Option<String>,
    },
    ExecutableStack,
    Damaged(String),
}

pub struct Loader<'a> {
    image: &'a Image<'a>,
    library_path: Vec<String>,
    /// Those of ld.so.conf, and then the built-in ones.
    system: Vec<String>,
    /// The RPATH of the program, which counts for every library that has no RUNPATH.
    program_path: Vec<String>,
    refuses_executable_stack: bool,
}

pub fn is_of_the_driver(name: &str) -> bool {
    DRIVER_LIBRARIES.iter().any(|start| name.starts_with(start))
}

fn folders(list: Option<&str>, file: &str) -> Vec<String> {
    let origin = format!("/{}", file.rsplit_once('/').map_or("", |(folder, _)| folder));
    let all = list.into_iter().flat_map(|list| list.split([':', ';']));
    all.map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
        .filter(|folder| folder.starts_with('/'))
        .collect()
}

impl<'a> Loader<'a> {
    /// `program` is the path of the one that loads, and `glibc` the image's minor.
    pub fn new(
        image: &'a Image<'a>,
        program: &str,
        variables: &KnownVariables,
        platform: Platform,
        glibc: Option<u32>,
    ) -> Self {
        let texts = image
            .below("etc/ld.so.conf.d")
            .map(|(.., entry)| entry)
            .chain(image.get("etc/ld.so.conf").map(|(_, entry)| entry));
        let lines = texts
            .filter_map(|entry| if let Entry::File(file) = entry { file.text.as_deref() } else { None })
            .flat_map(str::lines);
        let triplet = format!("{}-linux-gnu", platform.machine());
        let built_in =
            [&format!("/lib/{triplet}"), &format!("/usr/lib/{triplet}"), "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
                .map(str::to_owned);
        let program = image.elf(program);
        let is_allowed = variables.get(RuleVariable::GlibcTunables).is_some_and(|own| own.contains("execstack=2"))
            || program.as_ref().is_some_and(|(.., elf)| elf.needs_executable_stack);
        Self {
            image,
            library_path: folders(variables.get(RuleVariable::LibraryPath), ""),
            system: lines
                .map(str::trim)
                .filter(|line| line.starts_with('/'))
                .map(str::to_owned)
                .chain(built_in)
                .collect(),
            program_path: program
                .filter(|(.., elf)| elf.runpath.is_none())
                .map_or(Vec::new(), |(path, _, elf)| folders(elf.rpath.as_deref(), &path)),
            refuses_executable_stack: glibc >= Some(REFUSES_EXECUTABLE_STACK) && !is_allowed,
        }
    }

    /// The real path of the copy that the file at `path` gets. `inherited` are the RPATHs of those that have loaded it.
    pub fn search(&self, name: &str, by: Option<(&str, &Elf)>, inherited: &[String]) -> Option<String> {
        let own = by.map_or(Vec::new(), |(path, elf)| folders(elf.runpath.as_deref().or(elf.rpath.as_deref()), path));
        let order: [&[String]; 5] = match by.is_some_and(|(_, elf)| elf.runpath.is_some()) {
            true => [&self.library_path, &own, &self.system, &[], &[]],
            false => [&own, inherited, &self.program_path, &self.library_path, &self.system],
        };
        if name.contains('/') {
            return Some(self.image.elf(folders(Some(name), by.map_or("", |(path, _)| path)).first()?)?.0);
        }
        order.into_iter().flatten().find_map(|folder| Some(self.image.elf(&format!("{folder}/{name}"))?.0))
    }

    /// Every folder that may be searched while these files are loaded.
    pub fn searched_folders<'p>(&self, files: impl Iterator<Item = &'p String>) -> Vec<String> {
        let elves = files.filter_map(|path| self.image.elf(path));
        let own = elves.flat_map(|(path, _, elf)| folders(elf.runpath.as_deref().or(elf.rpath.as_deref()), &path));
        own.chain([&self.program_path, &self.library_path, &self.system].into_iter().flatten().cloned()).collect()
    }

    /// What stands in the way of loading these files in one process, each fault with the file that it is met in.
    pub fn load(&self, files: &[String]) -> Vec<(String, Fault)> {
        let mut pending: VecDeque<(String, Vec<String>)> =
            files.iter().map(|path| (path.clone(), Vec::new())).collect();
        // By name: the real path, and whether it is sure that the loader takes that copy.
        let (mut loaded, mut faults) = (HashMap::<&str, Option<(String, bool)>>::new(), Vec::new());
        while let Some((path, inherited)) = pending.pop_front() {
            let Some((path, _, elf)) = self.image.elf(&path) else { continue };
            let mut fault = |fault| faults.push((path.clone(), fault));
            elf.damage.iter().for_each(|why| fault(Fault::Damaged(why.clone())));
            if elf.needs_executable_stack && self.refuses_executable_stack {
                fault(Fault::ExecutableStack);
            }
            let below =
                [folders(elf.rpath.as_deref().filter(|_| elf.runpath.is_none()), &path), inherited.clone()].concat();
            for name in elf.needed.iter().filter(|name| !is_of_the_driver(name)) {
                loaded.entry(name).or_insert_with(|| {
                    let taken = self.search(name, Some((&path, elf)), &inherited);
                    let file = name.rsplit('/').next().unwrap_or(name);
                    let mut copies = self.image.copies(file).peekable();
                    if taken.is_none() && copies.peek().is_none() {
                        fault(Fault::Missing { library: name.clone() });
                    }
                    // What a copy needs counts only if there is no choice of copies.
                    let only =
                        || copies.next().filter(|_| copies.next().is_none()).map(|path| (path.to_owned(), false));
                    let copy = taken.map(|path| (path, true)).or_else(only);
                    pending.extend(copy.iter().map(|(path, _)| (path.clone(), below.clone())));
                    copy
                });
            }
            for (name, versions) in &elf.needs_versions {
                let Some(Some((library, true))) = loaded.get(name.as_str()) else { continue };
                self.lacking_version(name, library, versions).into_iter().for_each(&mut fault);
            }
        }
        faults
    }

    /// Unless another copy has them all, which may have been loaded first.
    fn lacking_version(&self, name: &str, library: &str, versions: &[String]) -> Option<Fault> {
        let defined = &self.image.elf(library)?.2.defines_versions;
        let number = |version: &&String| version.rsplit('_').next().and_then(crate::model::Number::leading);
        // The loader only warns of a library that has no versions at all.
        let version =
            versions.iter().filter(|version| !defined.is_empty() && !defined.contains(version)).max_by_key(number)?;
        let has_all = |path: &str| {
            self.image.elf(path).is_some_and(|(.., elf)| versions.iter().all(|own| elf.defines_versions.contains(own)))
        };
        if self.image.copies(name).any(|path| path.contains("-packages/") && has_all(path)) {
            return None;
        }
        let family = version.rsplit_once('_').map(|(family, _)| family);
        let newest =
            defined.iter().filter(|own| own.rsplit_once('_').map(|(own, _)| own) == family).max_by_key(number).cloned();
        Some(Fault::Version { name: name.to_owned(), library: library.to_owned(), version: version.clone(), newest })
    }
}
