//! What the use cases share: the fetcher, the engine, and the options of every command.

use std::path::PathBuf;

use anyhow::Result;

use crate::container::engine::LazyEngine;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Locator;
use crate::ecosystems::system;
use crate::fetch::Fetcher;
use crate::fetch::settings::Settings;
use crate::fetch::vendor::Bundle;
use crate::model::Platform;
use crate::project::{Project, Target};

#[derive(Clone, Default)]
pub struct Options {
    pub offline: bool,
    pub vendor: Option<PathBuf>,
    /// Fail if the lock would have to change.
    pub locked: bool,
    pub no_engine: bool,
    /// Empty for all.
    pub platforms: Vec<Platform>,
    /// They are read before those of the settings.
    pub cache_from: Vec<crate::model::Reference>,
}

pub struct Context {
    pub options: Options,
    pub fetcher: Fetcher,
    pub engine: LazyEngine,
}

impl Context {
    pub fn new(options: Options) -> Result<Self> {
        crate::host::system::allow_more_files();
        let vendor = options.vendor.as_deref().map(Bundle::open).transpose()?;
        let mut settings = Settings::load(options.offline)?;
        settings.cache_from.splice(..0, options.cache_from.clone());
        system::add_host_mirrors(&mut settings);
        let engine = match options.no_engine {
            true => LazyEngine::refused(
                Diagnostic::error(Code::NoEngine, "the base is only in an engine, and --no-engine is set")
                    .help("take a base that a registry has"),
            ),
            false => LazyEngine::default(),
        };
        Ok(Self { options, fetcher: Fetcher::new(settings, vendor), engine })
    }

    pub fn locator(&self) -> Locator<'_> {
        Locator { fetcher: &self.fetcher, engine: &self.engine }
    }

    pub fn platform(&self) -> Option<Platform> {
        self.options.platforms.first().copied()
    }

    /// The nearest project, and the targets that these names select in it.
    pub fn select(&self, names: &[String]) -> Result<(Project, Vec<Target>)> {
        let project = Project::nearest()?;
        let targets = project.select(names, &self.options.platforms)?;
        Ok((project, targets))
    }

    /// The same, but an internal environment is selected only by its name.
    pub fn select_public(&self, names: &[String]) -> Result<(Project, Vec<Target>)> {
        let (project, mut targets) = self.select(names)?;
        targets.retain(|target| !names.is_empty() || !target.environment.internal);
        Ok((project, targets))
    }
}
