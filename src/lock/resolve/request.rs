//! What a front end asks of conda's and Python's solvers and of the CUDA rules, and why they may refuse it.
//!
//! A spec's target and a Dockerfile's stage each make a `Request`. Nothing that answers one knows which of them asked.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Position};
use crate::ecosystems::base::Record;
use crate::ecosystems::{conda, python};
use crate::formats::yaml::de::Spanned;
use crate::lock::Locked;
use crate::model::{KnownVariables, Number, Platform, PythonVersion};
use crate::spec;

pub struct Request<'a> {
    pub image: Image<'a>,
    /// The first prefix and the first Python are the ones on the PATH.
    pub prefixes: &'a [conda::Requests],
    pub pythons: &'a [python::Requests],
    pub policy: Policy<'a>,
}

/// What the packages are installed into.
pub struct Image<'a> {
    pub platform: Platform,
    pub base: Arc<Record>,
    /// The environment that it starts from.
    pub parent: Option<Arc<Locked>>,
    /// As the finished image has them, apart from those that pinforge adds.
    pub variables: KnownVariables,
    /// The folders of CUDA stubs that the loader would search, each with the place that puts it there.
    pub stub_folders: Vec<(String, &'a Position)>,
    /// Where the base is named.
    pub at: &'a Position,
}

#[derive(Default)]
pub struct Policy<'a> {
    pub cuda: Option<&'a Spanned<spec::Cuda>>,
    pub framework: Option<&'a spec::Framework>,
    /// The newest CUDA that the driver runs, if the image is meant for a GPU.
    pub driver_cuda: Option<Number>,
    /// Whether a prefix may be one that the base has already. It is then solved as if it were empty.
    pub adds_to_prefixes_of_base: bool,
    /// The `-dev` packages that are asked of the system, each with its place.
    pub system_headers: Vec<(String, &'a Position)>,
    /// The CUDA major that the copied programs are built with, and the place of such a copy.
    pub built_with: Option<(u32, &'a Position)>,
}

/// A fact about the image that keeps a request from being solved.
pub enum Obstacle {
    NoGlibc {
        os: String,
    },
    PrefixInBase {
        prefix: String,
    },
    NoPython {
        version: Option<PythonVersion>,
    },
    /// A venv is to be made of a Python that is itself a venv.
    PythonIsVenv {
        folder: String,
    },
    /// Two Pythons would install into one folder.
    SharedFolder {
        folder: String,
    },
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoGlibc { os } => write!(f, "conda packages need glibc, which the base ({os}) does not have"),
            Self::PrefixInBase { prefix } => write!(f, "the base has programs in {prefix} already"),
            Self::NoPython { version: Some(version) } => write!(f, "the base has no CPython {version} on its PATH"),
            Self::NoPython { version: None } => f.write_str("the base has no CPython on its PATH"),
            Self::PythonIsVenv { folder } => {
                write!(f, "the base's Python is the venv {folder}, whose packages another venv would not see")
            }
            Self::SharedFolder { folder } => write!(f, "two Pythons would install into {folder}"),
        }
    }
}

impl Obstacle {
    pub(super) fn at(self, at: &Position) -> Unsolved {
        Unsolved::Refused(self, at.clone())
    }
}

/// Why a solver has stopped.
pub enum Unsolved {
    /// The front end words it, since the remedy depends on what its user can write.
    Refused(Obstacle, Position),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Unsolved {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Diagnostic> for Unsolved {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Failed(diagnostic.into())
    }
}
