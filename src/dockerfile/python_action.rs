//! What a command does to an image's Pythons and conda prefixes.

use std::path::{Path, PathBuf};

use crate::formats::shell;
use crate::formats::yaml::de::Spanned;
use crate::model::PythonVersion;
use crate::spec::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Python {
    /// The base's or apt's, perhaps by its version.
    System(Option<PythonVersion>),
    /// That of a venv or conda prefix which the Dockerfile has made.
    In(String),
}

/// The folders that the Dockerfile has put on the PATH ahead of a Python, and that are taken to hold no other.
#[derive(Clone, Default)]
pub struct Detour {
    pub folders: Vec<String>,
    /// Something that was not followed may have put a Python into one of them.
    pub is_unsure: bool,
}

/// The Python that a name leads to.
#[derive(Clone)]
pub struct Found {
    pub python: Python,
    pub detour: Detour,
}

impl From<Python> for Found {
    fn from(python: Python) -> Self {
        Self { python, detour: Detour::default() }
    }
}

#[derive(Clone)]
pub enum PythonAction {
    Venv(Venv),
    Pip(Pip),
    Conda(Conda),
    /// `conda activate`, with the prefix.
    Activate(shell::Text),
    /// Packages are installed in a way that cannot be followed.
    Lost(&'static str),
}

#[derive(Clone)]
pub struct Venv {
    pub folder: String,
    pub of: Python,
    pub detour: Detour,
    pub sees_below: bool,
    /// It is made by `python -m venv` with pip, for which Debian has a package of its own.
    pub needs_ensurepip: bool,
    /// uv downloads an interpreter that the image lacks.
    pub is_uvs: bool,
    pub is_conditional: bool,
}

#[derive(Clone)]
pub struct Pip {
    pub python: Python,
    pub detour: Detour,
    pub entries: Vec<Spanned<Entry>>,
    /// For `uv sync` and `poetry install`.
    pub project: Option<Project>,
    pub uninstalls: Vec<String>,
    pub upgrades: bool,
    pub starts_afresh: bool,
    pub no_deps: bool,
    /// It may write into a Python that its distribution manages.
    pub breaks_system: bool,
    /// It installs into another folder than its Python's, or has words that are not known.
    pub is_unusual: bool,
    /// A folder that it installs has files that are not the context's.
    pub has_changed_folder: bool,
    /// A file of settings that is not read may name another index.
    pub may_have_other_index: bool,
    pub is_conditional: bool,
}

impl Pip {
    /// Whether keys can say what its options do. `exclude` can leave out the needs only of packages that are named.
    pub fn fits_a_spec(&self) -> bool {
        let is_named = |entry: &Spanned<Entry>| match &entry.value {
            Entry::Requirement(text) => !text.contains([':', '/']),
            other => matches!(other, Entry::Option(_)),
        };
        !self.is_unusual && (!self.no_deps || (self.project.is_none() && self.entries.iter().all(is_named)))
    }
}

#[derive(Clone)]
pub struct Project {
    pub folder: PathBuf,
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    pub requires_python: Option<String>,
    /// Its own name, if it is a package.
    pub package: Option<String>,
    /// Beside what it needs.
    pub installs_itself: bool,
    pub is_poetrys: bool,
}

/// One thing that pip is given. Paths are those of the context's files.
#[derive(Clone)]
pub enum Entry {
    Requirement(String),
    /// A folder that `git clone` has made, as the requirement of that repository.
    Cloned(String),
    /// As a line of a requirements file.
    Option(String),
    Requirements(PathBuf),
    Constraints(PathBuf),
    Local {
        path: PathBuf,
        extras: String,
        is_editable: bool,
    },
}

#[derive(Clone)]
pub struct Conda {
    pub prefix: String,
    /// Nothing was in the prefix before.
    pub creates: bool,
    pub channels: Vec<Text>,
    pub packages: Vec<Text>,
    pub files: Vec<Spanned<PathBuf>>,
    /// Which of a pixi project's it is, if not the default one.
    pub environment: Option<Text>,
    /// The program may be set to read other channels than these.
    pub may_have_other_channels: bool,
    pub is_conditional: bool,
}

/// `None` for one outside `root`.
pub fn relative(path: &Path, root: &Path) -> Option<String> {
    let relative = path.strip_prefix(root).ok()?.to_str()?;
    Some(if relative.is_empty() { ".".to_owned() } else { relative.to_owned() })
}

impl Entry {
    /// As a line of a requirements file that lies in `root`.
    pub fn line(&self, root: &Path) -> Option<String> {
        Some(match self {
            Self::Requirement(text) | Self::Cloned(text) | Self::Option(text) => text.clone(),
            Self::Requirements(path) => format!("-r {}", relative(path, root)?),
            Self::Constraints(path) => format!("-c {}", relative(path, root)?),
            Self::Local { path, extras, is_editable } => {
                let path = relative(path, root)?;
                format!(
                    "{}{}{path}{extras}",
                    if *is_editable { "-e " } else { "" },
                    if path == "." { "" } else { "./" }
                )
            }
        })
    }
}
