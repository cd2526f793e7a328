//! A rendering as a folder of the project. A list of what was written keeps pinforge from touching any other file.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Rendering;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems;
use crate::host::disk;
use crate::image::plan::{Fetched, RENDERED};
use crate::model::{Content, Files, Sha256};
use crate::project::Target;

/// Where renderings go, below the project's top.
pub const DEFAULT: &str = "docker";

/// `<environment>[/<cell>][/<architecture>]`.
pub fn of(target: &Target) -> PathBuf {
    let environment = &target.environment;
    if environment.platforms.len() > 1 {
        environment.folder.join(target.platform.arch())
    } else {
        environment.folder.clone()
    }
}

/// The files that version control should ignore, since they are large or are copies of the project's own: a
/// bootstrapped base, a conda prefix, and the source of Python packages.
const BULKY: [&str; 3] = ["bootstrap/", "conda/*/prefix.tar", "source/*/code/"];

/// The pattern of [`BULKY`] that a file falls under.
fn bulky(path: &str) -> Option<&'static str> {
    let own = path.strip_prefix("environments/").and_then(|rest| Some(rest.split_once('/')?.1)).unwrap_or(path);
    let matches = |pattern: &&str| {
        let mut parts = own.split('/');
        pattern.split_terminator('/').all(|wanted| parts.next().is_some_and(|part| wanted == "*" || wanted == part))
    };
    BULKY.into_iter().find(matches)
}

fn is_bulky(path: &str) -> bool {
    bulky(path).is_some()
}

/// Where each large file was first written, so that the other folders of a matrix get hard links to it.
#[derive(Default)]
pub struct Shared(std::collections::HashMap<Sha256, PathBuf>);

pub struct Folder {
    root: PathBuf,
    files: Files,
}

impl Folder {
    pub fn new(root: PathBuf, rendering: Rendering) -> Self {
        let text = Content::text;
        let mut files = rendering.files;
        files.retain(|path, content| is_bulky(path) || !matches!(content, Content::Download(_)));
        files.insert("Dockerfile".to_owned(), text(rendering.dockerfile));
        let ignored: BTreeSet<&str> = files.keys().filter_map(|path| bulky(path)).collect();
        if !ignored.is_empty() {
            let lines = ignored.iter().map(|pattern| format!("/{pattern}\n/environments/*/{pattern}"));
            files.insert(".gitignore".to_owned(), text(ecosystems::lines(lines)));
        }
        let listed = files.iter().filter(|(_, content)| !matches!(content, Content::Folder)).map(|(path, _)| path);
        let inventory = ecosystems::lines(listed);
        files.insert(RENDERED.to_owned(), text(inventory));
        Self { root, files }
    }

    pub fn downloads(&self) -> BTreeSet<&Sha256> {
        self.files.values().flat_map(Content::downloads).collect()
    }

    fn written_before(&self) -> std::io::Result<BTreeSet<String>> {
        let listed = disk::if_present(fs_err::read_to_string(self.root.join(RENDERED)))?;
        Ok(listed.iter().flat_map(|text| text.lines()).chain([RENDERED]).map(str::to_owned).collect())
    }

    fn holds(path: &Path, content: &Content) -> bool {
        let has_mode = || {
            path.symlink_metadata()
                .is_ok_and(|actual| actual.is_file() && actual.permissions().mode() & 0o100 == content.mode() & 0o100)
        };
        match content {
            Content::Text { text, .. } | Content::Addresses(text) => {
                has_mode() && std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
            }
            Content::Project { sha256, .. } | Content::Download(sha256) => {
                has_mode() && disk::sha256(path).is_ok_and(|actual| actual == *sha256)
            }
            Content::Link(target) => path.read_link().is_ok_and(|actual| actual == *target),
            Content::Folder => path.is_dir(),
            Content::Rootfs(..) | Content::Conda(_) => false,
        }
    }

    /// The files that `write` would change, apart from those that version control ignores.
    pub fn differences(&self) -> std::io::Result<Vec<String>> {
        let changed = self.files.iter().filter(|(path, content)| {
            !matches!(content, Content::Folder) && !Self::holds(&self.root.join(path), content)
        });
        let left_over = self.written_before()?.into_iter().filter(|path| !self.files.contains_key(path));
        Ok(changed.map(|(path, _)| path.clone()).chain(left_over).filter(|path| !is_bulky(path)).collect())
    }

    /// The place of one file. Its own name is not followed, since it may be a link that is to be replaced.
    fn place(&self, relative: &str) -> Result<PathBuf> {
        let (folder, name) = relative.rsplit_once('/').unwrap_or(("", relative));
        let folder = disk::inside(&self.root, Path::new(folder))
            .map_err(|error| Diagnostic::error(Code::FileUnreadable, error.to_string()))?;
        Ok(folder.join(name))
    }

    pub fn write(&self, fetched: &Fetched, shared: &mut Shared) -> Result<()> {
        fs_err::create_dir_all(&self.root)?;
        let before = self.written_before()?;
        let is_foreign = |(path, content): &(&String, &Content)| {
            let place = self.root.join(path);
            !before.contains(*path) && place.symlink_metadata().is_ok() && !Self::holds(&place, content)
        };
        if let Some((path, _)) = self.files.iter().find(is_foreign) {
            let message = format!("{} was not written by pinforge, and would be lost", self.root.join(path).display());
            return Err(Diagnostic::error(Code::RenderStale, message)
                .help("move it away, or render elsewhere with `--to`")
                .into());
        }
        for stale in
            before.iter().filter(|path| !self.files.contains_key(*path)).filter_map(|path| self.place(path).ok())
        {
            drop(std::fs::remove_file(&stale));
            stale
                .ancestors()
                .skip(1)
                .take_while(|folder| !folder.join(RENDERED).exists())
                .find(|folder| std::fs::remove_dir(folder).is_err());
        }
        // The inventory goes first, so that an interrupted run leaves no file that the next would take for the user's.
        for (path, content) in self.files.get_key_value(RENDERED).into_iter().chain(&self.files) {
            let path = self.place(path)?;
            let first = (!content.downloads().is_empty())
                .then(|| &*shared.0.entry(Sha256::of_value(content)).or_insert_with(|| path.clone()));
            match content {
                // A file system without hard links gets a copy.
                _ if first.is_some_and(|first| *first != path && disk::share(first, &path).is_ok()) => {}
                _ if Self::holds(&path, content) => {}
                Content::Folder => fs_err::create_dir_all(path)?,
                Content::Link(target) => {
                    drop(std::fs::remove_file(&path));
                    fs_err::os::unix::fs::symlink(target, path)?;
                }
                _ => disk::write_with(&path, content.mode(), |file| {
                    let mut buffered = std::io::BufWriter::new(file);
                    super::context::write_file(content, &mut buffered, fetched)?;
                    Ok(buffered.flush()?)
                })?,
            }
        }
        Ok(())
    }
}
