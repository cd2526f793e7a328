//! One stage of a plan, as it is being assembled.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Once;

use anyhow::Result;

use super::Assembler;
use super::capture::{Capture, Extent};
use super::draft::Draft;
use super::store::Layers;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::mounted;
use crate::host::console;
use crate::image::plan::{Fetched, Plan, Run, Stage};
use crate::image::render;
use crate::lock::Locked;
use crate::model::{Content, Files, Sha256, Variables};

pub struct Task<'a> {
    pub assembler: &'a Assembler<'a>,
    pub plan: &'a Plan,
    pub entry: &'a Locked,
    pub stage: &'a Stage,
    /// What the Dockerfile would get as build arguments.
    pub arguments: Variables,
    announced: Once,
}

impl<'a> Task<'a> {
    pub fn new(assembler: &'a Assembler<'a>, plan: &'a Plan, entry: &'a Locked, stage: &'a Stage) -> Self {
        let arguments = plan.mirrors(stage, &assembler.locator.fetcher.settings);
        Self { assembler, plan, entry, stage, arguments, announced: Once::new() }
    }

    pub fn announce(&self) {
        self.announced
            .call_once(|| console::status("Building", format!("{}: {}", self.plan.target, self.stage.description)));
    }

    /// Its inputs and its script, without the image's part of the lock, which no script reads.
    pub fn files(&self) -> Result<Files> {
        let mut files = render::files_of(self.plan, self.stage, self.assembler.templates)?;
        files.retain(|path, _| self.stage.action.finish.is_none() || !path.starts_with("etc/"));
        Ok(files)
    }

    /// The command that runs its script.
    pub fn words(&self) -> Vec<String> {
        let script = self.stage.action.script.iter();
        let own = script.flat_map(|script| [mounted(script.name)].into_iter().chain(script.arguments.iter().cloned()));
        ["env", "PINFORGE_IN_IMAGE=1", "sh"].map(str::to_owned).into_iter().chain(own).collect()
    }

    /// A hash of what it does, whatever lies below it.
    pub fn key(&self) -> Result<Sha256> {
        let mut files = self.files()?;
        files.retain(|_, content| !matches!(content, Content::Addresses(_)));
        Ok(Sha256::of_value(&(files, self.words(), &self.arguments, &self.stage.description)))
    }

    pub fn fetch<'h>(&self, hashes: impl IntoIterator<Item = &'h Sha256>) -> Result<Fetched> {
        let hashes: HashSet<&Sha256> = hashes.into_iter().collect();
        self.plan.fetch(self.assembler.locator.fetcher, &|sha256| hashes.contains(sha256))
    }

    /// The verified file of one download.
    pub fn file(&self, sha256: &Sha256) -> Result<PathBuf> {
        match self.assembler.locator.fetcher.present(sha256) {
            Some(path) => Ok(path),
            None => super::path_of(&self.fetch([sha256])?, sha256).cloned(),
        }
    }

    pub fn needs_engine(&self, what: &str) -> anyhow::Error {
        Diagnostic::error(
            Code::NoEngine,
            format!("`{}` cannot be built with no engine: {what} must run in the image", self.plan.target),
        )
        .help("leave out --no-engine, or take a base that has this already")
        .at(&self.stage.at)
        .into()
    }

    pub fn begin_script(&self) -> Result<()> {
        if !self.assembler.has_engine {
            return Err(self.needs_engine(&format!("the script for {}", self.stage.description)));
        }
        self.announce();
        Ok(())
    }

    pub fn capture(&self, image: &Draft) -> Result<Capture<'a>> {
        self.begin_script()?;
        self.assembler.capture(image)
    }

    /// What its script does to `image`.
    pub fn script(&self, image: &Draft) -> Result<Layers> {
        self.command(image, &self.words())
    }

    pub fn step(&self, image: &Draft, run: &Run) -> Result<Layers> {
        self.command(image, &["sh", "-ec", &run.script].map(str::to_owned))
    }

    fn command(&self, image: &Draft, words: &[String]) -> Result<Layers> {
        let key = (self.key()?, words, image.hashes(), &image.config.env, &image.config.workdir);
        self.assembler.store.remember(&key, || self.run(self.capture(image)?, &self.files()?, words, Extent::Changed))
    }
}
