//! One thing that is done to an image.

use serde::Serialize;

use super::steps::{Copy, Finish, Run};
use crate::diagnostic::Position;
use crate::ecosystems::python::source::Builds;
use crate::model::{ImagePath, Sha256};

pub struct Operation {
    /// What progress lines and failures call it.
    pub description: String,
    pub at: Option<Position>,
    pub action: Action,
    /// The locked files that it reads.
    pub downloads: Vec<Sha256>,
    /// A hash of all that it is given. On one image, operations with one key give the same files.
    pub key: Sha256,
}

/// An index is a place in the lock entry's list of that kind.
pub enum Action {
    /// Makes a base of the first layer of system packages.
    Bootstrap,
    BecomeRoot,
    InstallPackages(usize),
    InstallPrefix(usize),
    InstallWheels(usize),
    InstallTools,
    /// Tells the image's package manager of the environment's sources.
    WriteSources,
    Configure(Configuration),
    BuildFromSource(Builds),
    /// Links a CUDA toolkit's scattered files into one folder.
    GatherCuda(Run),
    /// A step of the spec, with its number.
    Run(usize, Run),
    Copy(usize, Copy),
    Workdir(usize, ImagePath),
    Finish(Finish),
}

#[derive(Clone, Default, Serialize)]
pub struct Configuration {
    /// In the syntax of `env`.
    pub variables: Vec<(String, String)>,
    pub workdir: Option<ImagePath>,
}

impl Action {
    /// Whether it may run a program in the image.
    pub fn runs_in_image(&self) -> bool {
        !matches!(
            self,
            Self::BecomeRoot
                | Self::InstallTools
                | Self::Configure(_)
                | Self::Copy(..)
                | Self::Workdir(..)
                | Self::Finish(_)
        )
    }

    pub fn builds(&self) -> Option<&Builds> {
        if let Self::BuildFromSource(builds) = self { Some(builds) } else { None }
    }

    pub fn step(&self) -> Option<&Run> {
        if let Self::Run(_, run) | Self::GatherCuda(run) = self { Some(run) } else { None }
    }
}
