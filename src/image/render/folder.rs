//! A rendering as a folder of the project. A list of what was written keeps pinforge from touching any other file.

use std::collections::{BTreeMap, BTreeSet};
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
/// bootstrapped base, a conda prefix, the source of Python packages, and what steps fetch.
const BULKY: [&str; 4] = ["bootstrap/", "conda/*/prefix.tar", "source/*/code/", "fetch/*/files.tar"];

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

/// The file that lists and hides from git what is withheld. Those files differ between machines, so it hides itself too.
const WITHHELD: &str = ".gitignore";
const WITHHELD_HEADER: &str = "# Written by pinforge: these files may hold secrets.\n/.gitignore\n";

pub struct Folder {
    root: PathBuf,
    files: Files,
    /// Those of `files` that may hold a secret, and the lists of them.
    withheld: BTreeSet<String>,
}

/// A line of a .gitignore file that matches one path.
fn pattern_for(path: &str) -> String {
    let escaped = path.chars().map(|c| match c {
        '\n' | '\r' => "?".to_owned(),
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{c}"),
        _ => c.to_string(),
    });
    format!("/{}", escaped.collect::<String>())
}

/// The folder whose list hides a withheld file, and the file's path from there.
fn listed_in(path: &str) -> Option<(&str, &str)> {
    path.split_once('/')
}

/// The Dockerfile and the scripts are made to be committed, and git keeps no file private. The only query in the script
/// of the apt sources is that of a preset's public key.
fn may_hold_secret(path: &str, content: &Content) -> bool {
    let is_made = !matches!(content, Content::Project { .. } | Content::Folder { .. });
    content.is_private() && !(is_made && (listed_in(path).is_none() || path.ends_with("/setup.sources.sh")))
}

impl Folder {
    /// `is_ignored` tells whether git leaves out a file of the project. It then leaves out the copy too.
    pub fn new(root: PathBuf, rendering: Rendering, is_ignored: &dyn Fn(&Path) -> Result<bool>) -> Result<Self> {
        let text = Content::text;
        let mut files = rendering.files;
        files.retain(|path, content| is_bulky(path) || !matches!(content, Content::Download(_)));
        files.insert("Dockerfile".to_owned(), text(rendering.dockerfile));
        let (mut withheld, mut lists) = (BTreeSet::new(), BTreeMap::<String, Vec<String>>::new());
        let mut ignored: BTreeSet<String> = BTreeSet::new();
        for (path, content) in files.iter().filter(|(_, content)| !matches!(content, Content::Folder { .. })) {
            let is_copy_of_ignored =
                || if let Content::Project { path, .. } = content { is_ignored(path) } else { Ok(false) };
            match (bulky(path), listed_in(path)) {
                (Some(pattern), _) => _ = ignored.insert(format!("/{pattern}\n/environments/*/{pattern}")),
                (_, Some((folder, inner))) if may_hold_secret(path, content) || is_copy_of_ignored()? => {
                    lists.entry(format!("{folder}/{WITHHELD}")).or_default().push(pattern_for(inner));
                    withheld.insert(path.clone());
                }
                // The Dockerfile and the scripts come from the spec alone, and from the lock.
                _ => {}
            }
        }
        if !ignored.is_empty() {
            files.insert(".gitignore".to_owned(), text(ecosystems::lines(ignored)));
        }
        for (path, patterns) in lists {
            files.insert(path.clone(), text(format!("{WITHHELD_HEADER}{}", ecosystems::lines(patterns))));
            withheld.insert(path);
        }
        let listed = files
            .iter()
            .filter(|(path, content)| !matches!(content, Content::Folder { .. }) && !withheld.contains(*path))
            .map(|(path, _)| path);
        let inventory = ecosystems::lines(listed);
        files.insert(RENDERED.to_owned(), text(inventory));
        Ok(Self { root, files, withheld })
    }

    pub fn downloads(&self) -> BTreeSet<&Sha256> {
        self.files.values().flat_map(Content::downloads).collect()
    }

    fn written_before(&self) -> std::io::Result<BTreeSet<String>> {
        let listed = disk::if_present(fs_err::read_to_string(self.root.join(RENDERED)))?;
        Ok(listed.iter().flat_map(|text| text.lines()).chain([RENDERED]).map(str::to_owned).collect())
    }

    /// The files that an earlier rendering has withheld, and its lists of them.
    fn withheld_before(&self) -> std::io::Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        for folder in
            fs_err::read_dir(&self.root)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?
        {
            let (Some(folder), true) = (folder.to_str(), self.root.join(&folder).is_dir()) else { continue };
            let list = disk::if_present(fs_err::read_to_string(self.root.join(folder).join(WITHHELD)))?;
            let Some(patterns) = list.as_deref().and_then(|list| list.strip_prefix(WITHHELD_HEADER)) else { continue };
            let patterns: BTreeSet<&str> = patterns.lines().collect();
            let all = disk::walk(&self.root.join(folder))?;
            let listed =
                all.iter().filter_map(|path| path.to_str()).filter(|path| patterns.contains(&*pattern_for(path)));
            paths.extend(listed.chain([WITHHELD]).map(|path| format!("{folder}/{path}")));
        }
        Ok(paths)
    }

    fn mode(&self, path: &Path, content: &Content) -> u32 {
        if self.is_private(path, content) { content.mode() & 0o700 } else { content.mode() }
    }

    fn is_private(&self, path: &Path, content: &Content) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|inner| may_hold_secret(&inner.to_string_lossy(), content))
    }

    fn holds(&self, path: &Path, content: &Content) -> bool {
        let has_mode = || {
            path.symlink_metadata().is_ok_and(|actual| {
                actual.is_file()
                    && actual.permissions().mode() & 0o100 == content.mode() & 0o100
                    && (!self.is_private(path, content) || actual.permissions().mode() & 0o077 == 0)
            })
        };
        match content {
            Content::Text { text, .. } | Content::Addresses(text) => {
                has_mode() && std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
            }
            Content::Project { sha256, .. } | Content::Download(sha256) => {
                has_mode() && disk::sha256(path).is_ok_and(|actual| actual == *sha256)
            }
            Content::Link(target) => path.read_link().is_ok_and(|actual| actual == *target),
            Content::Folder { .. } => path.is_dir(),
            Content::Rootfs(..) | Content::Conda(_) | Content::Fetches(_) => false,
        }
    }

    /// The files that `write` would change, apart from those that version control ignores.
    pub fn differences(&self) -> std::io::Result<Vec<String>> {
        let changed = self.files.iter().filter(|(path, content)| {
            !matches!(content, Content::Folder { .. })
                && !self.withheld.contains(*path)
                && !self.holds(&self.root.join(path), content)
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
        let before = &self.written_before()? | &self.withheld_before()?;
        let is_foreign = |(path, content): &(&String, &Content)| {
            let place = self.root.join(path);
            !before.contains(*path) && place.symlink_metadata().is_ok() && !self.holds(&place, content)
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
        // The lists go first, so that an interrupted run leaves no file that git or the next run would take for the user's.
        let is_list = |path: &str| path == RENDERED || listed_in(path).is_some_and(|(_, inner)| inner == WITHHELD);
        for (path, content) in self.files.iter().filter(|(path, _)| is_list(path)).chain(&self.files) {
            let path = self.place(path)?;
            let first = (!content.downloads().is_empty())
                .then(|| &*shared.0.entry(Sha256::of_value(content)).or_insert_with(|| path.clone()));
            match content {
                // A file system without hard links gets a copy.
                _ if first.is_some_and(|first| *first != path && disk::share(first, &path).is_ok()) => {}
                Content::Folder { .. } => {
                    fs_err::create_dir_all(&path)?;
                    fs_err::set_permissions(&path, PermissionsExt::from_mode(self.mode(&path, content)))?;
                }
                _ if self.holds(&path, content) => {}
                Content::Link(target) => {
                    drop(std::fs::remove_file(&path));
                    fs_err::os::unix::fs::symlink(target, path)?;
                }
                _ => disk::write_with(&path, self.mode(&path, content), |file| {
                    // `docker build` copies a file with its mode, which the umask must not change.
                    file.set_permissions(PermissionsExt::from_mode(self.mode(&path, content)))?;
                    let mut buffered = std::io::BufWriter::new(file);
                    super::context::write_file(content, &mut buffered, fetched)?;
                    Ok(buffered.flush()?)
                })?,
            }
        }
        Ok(())
    }
}
