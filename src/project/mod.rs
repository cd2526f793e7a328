//! The spec together with the lists, keys and tables that it names.

pub mod cuda_headers;
pub mod edit;
mod environment;
mod pythons;
mod select;
pub mod starter;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::model::{Platform, wording};
use crate::spec::{self, Job, Root, Spec};
pub use environment::{Environment, Target};
use select::{matching, one_of};

pub struct Project {
    pub root: Root,
    /// One for each cell of each environment, with every one after those that it builds on.
    pub environments: Vec<Arc<Environment>>,
    pub jobs: Vec<Job>,
    pub templates: PathBuf,
    pub tables: Tables,
}

impl Project {
    /// The spec in the working directory or the nearest one above it.
    pub fn find() -> Result<Option<PathBuf>> {
        let here = anyhow::Context::context(std::env::current_dir(), "cannot tell the working directory")?;
        Ok(here.ancestors().map(|folder| folder.join(spec::FILE_NAME)).find(|path| path.exists()))
    }

    pub fn nearest() -> Result<Self> {
        Ok(Self::at(Self::nearest_root()?)?)
    }

    pub fn nearest_root() -> Result<Root> {
        let missing = || {
            Diagnostic::error(Code::FileUnreadable, format!("there is no {} here or above", spec::FILE_NAME))
                .help("`pinforge init` writes one")
        };
        let path = Self::find()?.ok_or_else(missing)?;
        Ok(Root::new(fs_err::canonicalize(path.parent().unwrap_or(Path::new(".")))?))
    }

    pub fn of_one(root: Root, environment: Environment) -> Result<Self, Diagnostic> {
        Ok(Self {
            root,
            environments: vec![Arc::new(environment)],
            jobs: Vec::new(),
            templates: PathBuf::new(),
            tables: Tables::load(None)?,
        })
    }

    pub fn at(root: Root) -> Result<Self, Report> {
        let mut report = Report::default();
        let spec = Spec::read(&root, &root.spec()?, &mut report)?;
        let tables = Tables::load(spec.tables.as_deref())?;
        let environments = environment::load(&root, spec.environments, &tables, report)?;
        let unknown = spec.jobs.iter().filter_map(|job| {
            Some(environment::invalid_reference(
                one_of(&environments, &job.environment, None).err()?,
                &job.environment.at,
            ))
        });
        unknown.collect::<Report>().or_fail()?;
        Ok(Self {
            templates: spec.templates.unwrap_or_else(|| root.0.join("templates")),
            tables,
            root,
            environments,
            jobs: spec.jobs,
        })
    }

    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.environments
            .iter()
            .flat_map(|one| one.platforms.iter().map(|&platform| Target { environment: one.clone(), platform }))
    }

    /// The targets that `NAME` and `NAME:value[,value]` select. No names select all.
    pub fn select(&self, names: &[String], platforms: &[Platform]) -> Result<Vec<Target>, Diagnostic> {
        let chosen =
            names.iter().map(|name| matching(&self.environments, name)).collect::<Result<Vec<_>, _>>()?.concat();
        let is_chosen = |target: &Target| {
            (names.is_empty() || chosen.iter().any(|one| one.id == target.environment.id))
                && (platforms.is_empty() || platforms.contains(&target.platform))
        };
        let targets: Vec<Target> = self.targets().filter(is_chosen).collect();
        if targets.is_empty() {
            return Err(Diagnostic::usage(format!(
                "no chosen environment is for {}",
                wording::join(platforms, " or ")
            ))
            .help("add it to `platforms`"));
        }
        Ok(targets)
    }

    /// The one cell that `name` selects, on `platform`, else this machine's, else its first.
    pub fn target(&self, name: &str, platform: Option<Platform>) -> Result<Target, Diagnostic> {
        let id = one_of(&self.environments, name, None)?.id.clone();
        let mut targets = self.select(&[id], platform.as_slice())?;
        Ok(targets.swap_remove(targets.iter().position(|target| target.platform == Platform::HOST).unwrap_or(0)))
    }
}

/// `targets` and all that they build on, each after what it needs.
pub fn with_needed(targets: &[Target]) -> Vec<Target> {
    fn add(target: Target, all: &mut Vec<Target>) {
        if !all.contains(&target) {
            target.needs().for_each(|needed| add(needed, all));
            all.push(target);
        }
    }
    let mut all = Vec::new();
    targets.iter().for_each(|target| add(target.clone(), &mut all));
    all
}
