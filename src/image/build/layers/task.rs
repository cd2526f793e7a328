//! One operation of a plan, while its layers are being made.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Once;

use anyhow::{Context as _, Result};

use super::LayerMaker;
use super::capture::{Capture, Extent};
use super::draft::ImageDraft;
use super::store::Sharing;
use super::stored::Layers;
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::{Install, mounted};
use crate::host::console;
use crate::image::plan::{Fetched, Operation, Plan};
use crate::image::render;
use crate::lock::Locked;
use crate::model::{Content, Files, Sha256, Variables};

pub struct LayerTask<'a> {
    pub maker: &'a LayerMaker<'a>,
    pub plan: &'a Plan,
    pub entry: &'a Locked,
    pub operation: &'a Operation,
    /// What the Dockerfile would get as build arguments.
    pub arguments: Variables,
    announced: Once,
}

/// A command for a container, with the files that it sees where the Dockerfile mounts them.
pub struct Command {
    pub words: Vec<String>,
    pub files: Files,
}

impl<'a> LayerTask<'a> {
    pub fn new(maker: &'a LayerMaker<'a>, plan: &'a Plan, operation: &'a Operation) -> Self {
        let arguments = plan.mirrors(std::slice::from_ref(operation), &maker.locator.fetcher.settings);
        Self { maker, plan, entry: &plan.locked.entry, operation, arguments, announced: Once::new() }
    }

    pub fn announce(&self) {
        self.announced
            .call_once(|| console::status("Building", format!("{}: {}", self.plan.target, self.operation.description)));
    }

    /// Lets layers of published packages go to the image's registry while the build goes on.
    pub fn offer(&self, layers: &Layers) {
        self.maker.options.early_uploads.iter().for_each(|uploads| uploads.offer(&self.plan.target, layers));
    }

    /// The command that runs a setup script. It is not shown where else a download can be had, since the host brings them all.
    pub fn command(&self, install: Option<Install>) -> Result<Command> {
        let Install { script, mut files, .. } = install.context("an operation has no script")?;
        files.retain(|_, content| !matches!(content, Content::Addresses(_)));
        files.insert(script.name.to_owned(), render::script_file(&script, true, self.maker.templates)?);
        let start = ["env", "PINFORGE_IN_IMAGE=1", "sh", &mounted(script.name)].map(str::to_owned);
        Ok(Command { words: start.into_iter().chain(script.arguments).collect(), files })
    }

    pub fn fetch<'h>(&self, hashes: impl IntoIterator<Item = &'h Sha256>) -> Result<Fetched> {
        let hashes: HashSet<&Sha256> = hashes.into_iter().collect();
        self.plan.fetch(self.maker.locator.fetcher, &|sha256| hashes.contains(sha256))
    }

    /// The verified file of one download.
    pub fn file(&self, sha256: &Sha256) -> Result<PathBuf> {
        match self.maker.locator.fetcher.present(sha256) {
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
        .at(&self.operation.at)
        .into()
    }

    pub fn begin_script(&self) -> Result<()> {
        if !self.maker.has_engine {
            return Err(self.needs_engine(&format!("the script for {}", self.operation.description)));
        }
        self.announce();
        Ok(())
    }

    pub fn capture(&self, image: &ImageDraft) -> Result<Capture<'a>> {
        self.begin_script()?;
        self.maker.capture(image)
    }

    /// The layers that `command` has given on `image` before, or else those that `make` makes of the two.
    pub fn remember(
        &self,
        image: &ImageDraft,
        command: &Command,
        make: impl FnOnce() -> Result<Layers>,
    ) -> Result<Layers> {
        let key = records::ScriptLayers {
            image: image.view(),
            files: &command.files,
            command: &command.words,
            arguments: &self.arguments,
            description: &self.operation.description,
        };
        self.maker.store.remember_shared(&key, Sharing::WithTeam(&self.operation.description), make)
    }

    /// What a command does to `image`.
    pub fn layers_of(&self, image: &ImageDraft, command: &Command) -> Result<Layers> {
        self.remember(image, command, || self.run(self.capture(image)?, command, Extent::Changed))
    }

    /// What the operation's whole script does to `image`.
    pub fn script(&self, image: &ImageDraft) -> Result<Layers> {
        self.layers_of(image, &self.command(self.plan.script(&self.operation.action))?)
    }
}
