//! What is known of a stage's files: those copied from the context, those that its commands wrote, and a few of the base.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use wildmatch::WildMatch;

use crate::diagnostic::SourceFile;
use crate::ecosystems::base::Base;
use crate::formats::shell::{FileTest, Text};
use crate::spec::Root;

/// What scripts look for to tell the distributions apart, and whether one with apt has it.
const LANDMARKS: [(&str, bool); 7] = [
    ("/etc/os-release", true),
    ("/etc/debian_version", true),
    ("/usr/bin/apt-get", true),
    ("/usr/bin/apt", true),
    ("/usr/bin/dpkg", true),
    ("/etc/redhat-release", false),
    ("/etc/alpine-release", false),
];
const OTHER_MANAGERS: [&str; 7] = ["yum", "dnf", "microdnf", "tdnf", "apk", "zypper", "pacman"];

/// Where some text came from.
pub enum Origin<'a> {
    Url(&'a str),
    Context(&'a Path),
}

pub fn origins(text: &Text) -> impl Iterator<Item = Origin<'_>> {
    text.origins()
        .map(|origin| if origin.starts_with('/') { Origin::Context(Path::new(origin)) } else { Origin::Url(origin) })
}

/// The same text with plain line ends, and with every offset kept.
pub fn without_returns(text: &str) -> String {
    text.replace("\\\r\n", " \\\n").replace("\r\n", " \n")
}

#[derive(Clone)]
enum Entry {
    /// A file or a folder of the context.
    Copied(PathBuf),
    Written {
        text: Text,
        is_sure: bool,
    },
    /// It and all below it may be anything, or gone.
    Unknown,
}

#[derive(Clone)]
pub struct Files {
    pub context: Root,
    pub base: Option<Rc<Base>>,
    /// The newest last.
    entries: Vec<(PathBuf, Entry)>,
    /// Files whose paths are only partly known. Of each, only where its text came from is kept.
    unplaced: Vec<(Text, Text)>,
}

impl Files {
    pub fn new(context: Root, base: Option<Rc<Base>>) -> Self {
        Self { context, base, entries: Vec::new(), unplaced: Vec::new() }
    }

    pub fn copy(&mut self, path: &Text, from: &Path) {
        match path.known() {
            Some(path) => self.entries.push((path.into(), Entry::Copied(from.to_owned()))),
            None => self.write(path, Text::unknown().with_origin(&from.to_string_lossy()), false, true),
        }
    }

    pub fn write(&mut self, path: &Text, mut text: Text, appends: bool, is_sure: bool) {
        let Some(place) = path.known() else {
            if appends || !is_sure {
                text.inherit(&self.read(path));
            }
            self.forget(path);
            return self.unplaced.push((path.clone(), text.obscured()));
        };
        let old = self.entry(path).map(|_| self.read(path));
        if appends {
            // A command that appends in /tmp before any has written there starts a new file.
            let start = || if place.starts_with("/tmp/") { Text::default() } else { self.read(path) };
            text = Text::joined([&old.clone().unwrap_or_else(start), &text], "");
        }
        let text = old.filter(|_| !is_sure).map_or(text.clone(), |old| old.or(&text));
        self.entries.retain(|(known, _)| known != Path::new(place));
        self.entries.push((place.into(), Entry::Written { text, is_sure }));
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The places that the context has filled since there were `count` entries.
    pub fn copies_since(&self, count: usize) -> Vec<PathBuf> {
        let copies = self.entries.iter().skip(count).filter(|(_, entry)| matches!(entry, Entry::Copied(_)));
        copies.map(|(place, _)| place.clone()).collect()
    }

    /// Takes back the last copy to each of these places.
    pub fn unmount(&mut self, places: &[PathBuf]) {
        for place in places {
            let last = self.entries.iter().rposition(|(own, entry)| own == place && matches!(entry, Entry::Copied(_)));
            last.into_iter().for_each(|index| drop(self.entries.remove(index)));
        }
    }

    pub fn forget(&mut self, path: &Text) {
        self.unplaced.retain(|(other, _)| !other.looks_like(path));
        if let Some(path) = path.known() {
            self.entries.retain(|(known, _)| !known.starts_with(path));
            self.entries.push((path.into(), Entry::Unknown));
        }
    }

    /// Gives a file or a folder of the context a second place, and says whether `from` is one.
    pub fn alias(&mut self, from: &Text, to: &Text) -> bool {
        let Some(Entry::Copied(real)) = self.entry(from) else { return false };
        self.copy(to, &real);
        true
    }

    /// Whether a folder of the context lies at `path`, or below it.
    pub fn has_copied_folder(&self, path: &Text) -> bool {
        let is_below = |place: &Path| path.known().is_some_and(|path| place.starts_with(path));
        self.real(path).is_some()
            || self
                .entries
                .iter()
                .any(|(place, entry)| is_below(place) && matches!(entry, Entry::Copied(real) if real.is_dir()))
    }

    /// Whether something that is not from the context has been put into a folder, outside the folders `apart`.
    pub fn is_changed(&self, folder: &Text, apart: &std::collections::BTreeSet<String>) -> bool {
        let is_inside = |place: &Path| {
            folder.known().is_some_and(|folder| place.starts_with(folder))
                && !apart.iter().any(|own| place.starts_with(own))
        };
        self.entries.iter().any(|(place, entry)| matches!(entry, Entry::Written { .. }) && is_inside(place))
    }

    pub fn is_copied_file(&self, path: &Text) -> bool {
        matches!(self.entry(path), Some(Entry::Copied(real)) if real.is_file())
    }

    fn entry(&self, path: &Text) -> Option<Entry> {
        let Some(path) = path.known() else {
            let (_, text) = self.unplaced.iter().find(|(other, _)| other.looks_like(path))?;
            return Some(Entry::Written { text: text.clone(), is_sure: false });
        };
        self.entries.iter().rev().find_map(|(place, entry)| {
            let below = Path::new(path).strip_prefix(place).ok()?;
            match entry {
                Entry::Copied(_) | Entry::Written { .. } if below.as_os_str().is_empty() => Some(entry.clone()),
                Entry::Copied(folder) => {
                    self.confined(&folder.join(below)).filter(|real| real.exists()).map(Entry::Copied)
                }
                Entry::Written { .. } => None,
                Entry::Unknown => Some(Entry::Unknown),
            }
        })
    }

    fn confined(&self, real: &Path) -> Option<PathBuf> {
        crate::host::disk::inside(&self.context.0, real.strip_prefix(&self.context.0).ok()?).ok()
    }

    /// A text file of the context.
    pub fn source(&self, real: &Path) -> Option<Arc<SourceFile>> {
        let real = self.confined(real).filter(|real| real.is_file())?;
        let here = std::env::current_dir().unwrap_or_default();
        SourceFile::read(&real, &real.strip_prefix(here).unwrap_or(&real).to_string_lossy()).ok()
    }

    /// The context's file or folder that lies at `path` in the image.
    pub fn real(&self, path: &Text) -> Option<PathBuf> {
        if let Entry::Copied(real) = self.entry(path)? { Some(real) } else { None }
    }

    /// The context's folder or archive of the package at `path`, also where its files were copied one by one.
    pub fn package_at(&self, path: &Text) -> Option<PathBuf> {
        let beside = |name: &str| {
            let file =
                self.real(&path.trim_end_matches('/').then(&format!("/{name}"))).filter(|file| file.ends_with(name))?;
            Some(file.parent()?.to_owned())
        };
        ["pyproject.toml", "setup.py"].into_iter().find_map(beside).or_else(|| self.real(path))
    }

    /// The context's text file that lies at `path` in the image.
    pub fn source_at(&self, path: &Text) -> Option<Arc<SourceFile>> {
        self.source(&self.real(path)?)
    }

    pub fn read(&self, path: &Text) -> Text {
        match self.entry(path) {
            Some(Entry::Copied(real)) if real.is_file() => {
                let text =
                    self.source(&real).map_or_else(Text::unknown, |file| Text::from(without_returns(&file.text)));
                text.with_origin(&real.to_string_lossy())
            }
            Some(Entry::Written { text, .. }) => text,
            None => path.known().and_then(|path| self.os_release(path)).map_or_else(Text::unknown, Text::from),
            _ => Text::unknown(),
        }
    }

    fn os_release(&self, path: &str) -> Option<String> {
        let base = self.base.as_ref().filter(|_| ["/etc/os-release", "/usr/lib/os-release"].contains(&path))?;
        let crate::model::Os { id, version, codename } = &base.record.os;
        let bootstrapped = base.record.image.is_none().then(|| {
            let (name, release) = ("Debian GNU/Linux", format!("{version} ({codename})"));
            let names = format!("PRETTY_NAME=\"{name} {release}\"\nNAME=\"{name}\"\nVERSION_ID=\"{version}\"");
            format!("{names}\nVERSION=\"{release}\"\nVERSION_CODENAME={codename}\nID={id}\n")
        });
        bootstrapped.or_else(|| base.files.text("etc/os-release")).or_else(|| base.files.text("usr/lib/os-release"))
    }

    /// Whether the stage itself has put text there that is known.
    pub fn has_text(&self, path: &Text) -> bool {
        self.entry(path).is_some() && self.read(path).known().is_some()
    }

    pub fn test(&self, path: &Text, test: FileTest) -> Option<bool> {
        let is_folder = match self.entry(path) {
            Some(Entry::Copied(real)) => real.is_dir(),
            Some(Entry::Written { is_sure: true, .. }) => false,
            Some(_) => return None,
            None if self.base.as_ref().is_some_and(|base| base.record.has_rpms()) => {
                let (name, is_debians) = LANDMARKS.iter().find(|(landmark, _)| path.is(landmark))?;
                let exists = if *is_debians { *name == "/etc/os-release" } else { *name == "/etc/redhat-release" };
                return (test != FileTest::Other || !exists).then_some(exists && test != FileTest::Folder);
            }
            None if path.end().rsplit_once("bin/").is_some_and(|(_, name)| OTHER_MANAGERS.contains(&name)) => {
                return Some(false);
            }
            None => {
                let (_, exists) = LANDMARKS.iter().find(|(landmark, _)| path.is(landmark))?;
                return (test != FileTest::Other || !exists).then_some(*exists && test != FileTest::Folder);
            }
        };
        match test {
            FileTest::Exists => Some(true),
            FileTest::File => Some(!is_folder),
            FileTest::Folder => Some(is_folder),
            FileTest::Executable | FileTest::Other => None,
        }
    }

    /// The known files that an absolute path names, which may be a pattern in its last part.
    pub fn matching(&self, pattern: &Text) -> Vec<Text> {
        let is_pattern = |(_, name): &(Text, Text)| name.contains_any(&['*', '?']);
        let Some((folder, name)) = pattern.rsplit_once('/').filter(is_pattern) else { return vec![pattern.clone()] };
        let Some((folder, name)) = folder.known().zip(name.known()) else { return Vec::new() };
        let copied = match self.entry(&folder.into()) {
            Some(Entry::Copied(real)) => real.read_dir().into_iter().flatten().flatten().collect(),
            _ => Vec::new(),
        };
        let in_base =
            self.base.iter().flat_map(|base| base.files.paths_in("etc/apt/")).map(|path| Path::new("/").join(path));
        let own =
            self.entries.iter().filter(|(_, entry)| !matches!(entry, Entry::Unknown)).map(|(path, _)| path.clone());
        let all = own.chain(in_base).chain(copied.iter().map(|entry| Path::new(folder).join(entry.file_name())));
        let name = WildMatch::new(name);
        let fits =
            |path: &String| path.rsplit_once('/').is_some_and(|(parent, last)| parent == folder && name.matches(last));
        let matches: std::collections::BTreeSet<String> =
            all.map(|path| path.to_string_lossy().into_owned()).filter(fits).collect();
        matches.into_iter().map(Text::from).collect()
    }
}
