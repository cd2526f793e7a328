//! The project's files that go into an image: those of a `copy` step, and those of a Python package.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dockerignore::Ignore;
use crate::cache::{Cache, FileHashes};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::host::git_files::{self, Standing};
use crate::host::{disk, system};
use crate::lock;
use crate::model::{Content, Files};
use crate::project::Project;
use crate::spec::{self, Root, SecretSource};

/// The file that lists what `render` wrote into its folder.
pub const RENDERED: &str = ".rendered";

pub struct ProjectFiles<'a> {
    root: &'a Root,
    cache: &'a Cache,
    /// The files that any step takes as a secret, with their links followed. None of them is ever copied.
    secrets: Vec<PathBuf>,
}

/// One pass over a file or folder of the project.
struct Reading<'a> {
    project: &'a ProjectFiles<'a>,
    at: &'a Position,
    dockerignore: Ignore,
    hashes: FileHashes<'a>,
    /// Whether each folder that has been met is closed to other users.
    closed_folders: HashMap<PathBuf, bool>,
    of_git: OnceCell<BTreeMap<PathBuf, Standing>>,
    files: Files,
}

impl<'a> ProjectFiles<'a> {
    pub fn new(project: &'a Project, cache: &'a Cache) -> Self {
        let steps = project.environments.iter().flat_map(|environment| &environment.steps);
        let runs = steps.filter_map(spec::Step::as_run);
        let file = |secret: &spec::Secret| match &secret.source {
            SecretSource::File(file) => disk::inside(&project.root.0, Path::new(&file.value)).ok(),
            SecretSource::Variable(_) => None,
        };
        Self { root: &project.root, cache, secrets: runs.flat_map(|run| &run.secrets).filter_map(file).collect() }
    }

    fn read(&self, path: &Path, at: &Position, fill: impl FnOnce(&mut Reading) -> Result<()>) -> Result<Files> {
        let mut reading = Reading {
            project: self,
            at,
            dockerignore: Ignore::read(self.root)?,
            hashes: FileHashes::open(self.cache, path),
            closed_folders: HashMap::new(),
            of_git: OnceCell::new(),
            files: Files::new(),
        };
        fill(&mut reading)?;
        reading.hashes.save()?;
        Ok(reading.files)
    }

    /// One file, under its name.
    pub fn file(&self, path: &Path, at: &Position) -> Result<Files> {
        let shown = path.strip_prefix(&self.root.0)?;
        if self.secrets.iter().any(|secret| secret == path) {
            let message = format!("{} is a step's secret, and a copy would put it into the image", shown.display());
            return Err(Diagnostic::error(Code::SpecInvalid, message)
                .help("drop the copy, or the secret")
                .at(at)
                .into());
        }
        self.read(path, at, |reading| match path.file_name() {
            Some(name) if !reading.dockerignore.excludes(shown) => reading.add(Path::new(name), path),
            _ => Err(excluded(shown, at).into()),
        })
    }

    /// What a folder holds, but for git's own files, earlier renderings and what .dockerignore excludes.
    pub fn in_folder(&self, folder: &Path, at: &Position) -> Result<Files> {
        let shown = folder.strip_prefix(&self.root.0)?;
        self.read(folder, at, |reading| {
            let may_count = |name: &Path| {
                !name.ends_with(".git")
                    && !folder.join(name).join(RENDERED).exists()
                    && !reading.dockerignore.excludes_all_below(&shown.join(name))
            };
            let mut names = disk::walk_where(folder, may_count)?;
            names.retain(|name| !reading.dockerignore.excludes(&shown.join(name)));
            if names.is_empty() && reading.dockerignore.excludes(shown) {
                return Err(excluded(shown, at).into());
            }
            names.iter().try_for_each(|name| reading.add(name, &folder.join(name)))
        })
    }

    /// A Python package's archive, or the files of its folder that git tracks or does not ignore.
    pub fn of_package(&self, path: &Path, at: &Position) -> Result<Files> {
        if !path.is_dir() {
            return self.file(path, at);
        }
        let files = self.read(path, at, |reading| reading.add_source(&[path], Path::new("")))?;
        if files.is_empty() {
            let shown = path.strip_prefix(&self.root.0)?.display();
            let message = format!("every file of {shown} is excluded by .gitignore or .dockerignore");
            return Err(Diagnostic::error(Code::FileUnreadable, message).help("take it out of there").at(at).into());
        }
        Ok(files)
    }
}

fn excluded(path: &Path, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::FileUnreadable, format!("{} is excluded by .dockerignore", path.display()))
        .help(format!("if it belongs in the image, add the line `!{}` there", path.display()))
        .at(at)
}

/// Whether a folder is what Python, a build on the host, or a tool for environments has left.
fn is_left_by_a_tool(folder: &Path) -> bool {
    folder.ends_with("__pycache__")
        || folder.extension().is_some_and(|ending| ending == "egg-info")
        || ["pyvenv.cfg", "conda-meta"].iter().any(|marker| folder.join(marker).exists())
}

impl Reading<'_> {
    /// Adds the last of `folders` under `prefix`. The first is the package's own, and a link has led to each of the others.
    fn add_source(&mut self, folders: &[&Path], prefix: &Path) -> Result<()> {
        let (root, Some(folder)) = (&self.project.root.0, folders.last()) else { return Ok(()) };
        let (own_files, mut left_out) =
            ([spec::FILE_NAME, lock::FILE_NAME].map(|name| root.join(name)), HashMap::new());
        for (name, standing) in git_files::below(root, folder)? {
            let path = folder.join(&name);
            let is_left_out = |above: &Path| {
                *left_out.entry((above.to_owned(), standing == Standing::Tracked)).or_insert_with(|| {
                    above.join(RENDERED).exists() || (standing == Standing::Untracked && is_left_by_a_tool(above))
                })
            };
            if path.ancestors().skip(1).take_while(|above| above != folder).any(is_left_out)
                || own_files.contains(&path)
                || self.dockerignore.excludes(path.strip_prefix(root)?)
            {
                continue;
            }
            let (name, count) = (prefix.join(name), self.files.len());
            match self.target_to_follow(folders, &path)? {
                Some(target) if target.is_dir() => self.add_source(&[folders, &[&target]].concat(), &name)?,
                Some(target) if self.is_source_file(&target)? => self.add(&name, &target)?,
                _ => {}
            }
            if self.files.len() == count {
                self.add(&name, &path)?;
            }
        }
        Ok(())
    }

    /// Where `path` leads, if it is a link that would lead nowhere in a copy of the package alone.
    fn target_to_follow(&self, folders: &[&Path], path: &Path) -> Result<Option<PathBuf>> {
        let Some(target) = path.is_symlink().then(|| path.canonicalize().ok()).flatten() else { return Ok(None) };
        let stays_inside = |folder: &&Path| target.starts_with(folder);
        if (folders.last().is_some_and(stays_inside) && fs_err::read_link(path)?.is_relative())
            || path.starts_with(&target)
            || folders.iter().any(|folder| folder.starts_with(&target))
        {
            return Ok(None);
        }
        if target.starts_with(&self.project.root.0) {
            return Ok(Some(target));
        }
        // A link to a dataset elsewhere is common, and no build misses it. One to or among modules would be left out in silence.
        let is_module = path.extension().is_some_and(|ending| ending == "py") || target.join("__init__.py").exists();
        if is_module || path.with_file_name("__init__.py").exists() {
            let shown = path.strip_prefix(&self.project.root.0)?.display();
            return Err(Diagnostic::error(Code::FileUnreadable, format!("the link {shown} leads out of the project"))
                .help("move what it leads to into the project, or exclude the link in .dockerignore")
                .at(self.at)
                .into());
        }
        Ok(None)
    }

    fn standing(&self, path: &Path) -> Result<Option<Standing>> {
        let root = &self.project.root.0;
        if self.of_git.get().is_none() {
            drop(self.of_git.set(git_files::below(root, root)?));
        }
        Ok(self.of_git.get().and_then(|all| all.get(path.strip_prefix(root).ok()?).copied()))
    }

    fn is_source_file(&self, path: &Path) -> Result<bool> {
        Ok(self.standing(path)?.is_some() && !self.dockerignore.excludes(path.strip_prefix(&self.project.root.0)?))
    }

    /// Whether other users cannot read `path`, by its own mode or that of a folder of the project above it.
    fn is_private(&mut self, path: &Path, metadata: &Metadata) -> Result<bool> {
        let (root, mode) = (&self.project.root.0, metadata.permissions().mode());
        let mut closing = (mode & if metadata.is_dir() { 0o001 } else { 0o004 } == 0).then_some((path, mode));
        for folder in path.ancestors().skip(1).take_while(|above| above != root) {
            if self.closed_folders.get(folder) != Some(&false) {
                let mode = fs_err::metadata(folder)?.permissions().mode();
                self.closed_folders.insert(folder.to_owned(), mode & 0o001 == 0);
                closing = closing
                    .filter(|(_, own)| !is_from_umask(*own))
                    .or((mode & 0o001 == 0).then_some((folder, mode)))
                    .or(closing);
            }
        }
        match closing {
            None => Ok(false),
            // Git has written such a file, and has it for all who can read the repository.
            Some((_, mode)) if is_from_umask(mode) => Ok(!self.is_tracked(path, metadata)?),
            Some(_) => Ok(true),
        }
    }

    /// A folder is tracked if a file in it is.
    fn is_tracked(&self, path: &Path, metadata: &Metadata) -> Result<bool> {
        let (is_tracked, name) =
            (self.standing(path)? == Some(Standing::Tracked), path.strip_prefix(&self.project.root.0)?);
        let inside = self.of_git.get().into_iter().flat_map(|all| all.range(name.to_owned()..));
        let mut inside = inside.take_while(|(other, _)| metadata.is_dir() && other.starts_with(name));
        Ok(is_tracked || inside.any(|(_, standing)| *standing == Standing::Tracked))
    }

    /// A link stays a link. Of a mode only two things count, so that the umask changes no image: whether the file is
    /// executable, and whether it is private.
    fn add(&mut self, name: &Path, path: &Path) -> Result<()> {
        let unreadable = |why: &str| {
            let shown = path.strip_prefix(&self.project.root.0).unwrap_or(path).display();
            Diagnostic::error(Code::FileUnreadable, format!("{shown} {why}"))
                .help("exclude it in .dockerignore")
                .at(self.at)
        };
        let (name, metadata) =
            (name.to_str().ok_or_else(|| unreadable("has a name that is not UTF-8"))?, fs_err::symlink_metadata(path)?);
        let content = match metadata.file_type() {
            _ if self.project.secrets.iter().any(|secret| secret == path) => return Ok(()),
            kind if kind.is_symlink() => Content::Link(fs_err::read_link(path)?.into()),
            kind if !kind.is_dir() && !kind.is_file() => return Err(unreadable("is no file, folder or link").into()),
            kind if kind.is_dir() => Content::Folder { private: self.is_private(path, &metadata)? },
            _ => Content::Project {
                path: path.to_owned(),
                sha256: self.hashes.of(name, path, &metadata)?,
                executable: metadata.permissions().mode() & 0o100 != 0,
                private: self.is_private(path, &metadata)?,
            },
        };
        self.files.insert(name.to_owned(), content);
        Ok(())
    }
}

/// Whether this is the mode that a new file, program or folder of this user gets.
fn is_from_umask(mode: u32) -> bool {
    [0o666, 0o777].iter().any(|full| mode & 0o777 == full & !system::umask())
}
