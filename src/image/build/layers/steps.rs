//! Runs a step of the spec in a container, with what the Dockerfile would give it.

use anyhow::Result;

use super::LayerTask;
use super::capture::{Extent, SECRETS, exec};
use super::draft::ImageDraft;
use super::store::Sharing;
use super::stored::Layers;
use super::task::Command;
use crate::cache::records::{self, Record};
use crate::container::engine::{Container, ContainerSpec, Secret, Volume};
use crate::ecosystems::lines;
use crate::fetch::settings;
use crate::formats::shell;
use crate::image::build::access;
use crate::image::plan::steps::Run;
use crate::model::ImagePath;

impl LayerTask<'_> {
    pub(super) fn step(&self, image: &ImageDraft, number: usize, run: &Run) -> Result<Layers> {
        let (name, description) = (number.to_string(), &self.operation.description);
        let aged = run.with_aged_caches();
        let command = Command { words: aged.command(&name), files: aged.inputs(&name, true) };
        let key = records::StepLayers { image: image.view(), step: &self.operation.key, description };
        let sharing = if run.may_be_shared { Sharing::WithTeam(description) } else { Sharing::None };
        self.maker.store.remember_shared(&key, sharing, || {
            self.begin_script()?;
            let network = access::network(self.operation, &self.maker.locator.fetcher.settings, &self.maker.options)?;
            let secrets = access::secrets(self.operation, self.maker.root)?;
            let for_user = run.caches.iter().filter(|_| run.user.is_some());
            let spec = ContainerSpec {
                network: Some(network),
                volumes: run.caches.iter().map(|path| self.cache_folder(image, path)).collect::<Result<_>>()?,
                in_memory: secrets.first().map(|_| format!("/{SECRETS}")),
                prepare: lines(for_user.map(|path| format!("chmod 777 {}", shell::quote(&image.absolute(path))))),
                ..ContainerSpec::default()
            };
            let capture = self.maker.capture_with(image, spec)?;
            secrets.iter().try_for_each(|(id, secret)| hand_over(&capture.container, id, secret, run))?;
            self.run(capture, &command, Extent::Changed)
        })
    }

    /// Steps share a folder by its path, as BuildKit's do. With `--no-cache` they get an empty one.
    fn cache_folder(&self, image: &ImageDraft, path: &ImagePath) -> Result<Volume> {
        let cache = &self.maker.locator.fetcher.cache;
        let path = format!("/{}", crate::formats::archive::clean_path(&image.absolute(path)));
        let hash = records::StepFolder { cache: &cache.root, path: &path }.key();
        cache.mark_image(&hash)?;
        Ok(Volume { hash: Some(hash).filter(|_| !self.maker.options.no_cache), path })
    }
}

/// Through a pipe and into memory, so that it is in no argument and on no disk.
fn hand_over(container: &Container, id: &str, secret: &Secret, run: &Run) -> Result<()> {
    let bytes = match secret {
        Secret::File(path) => fs_err::read(path)?,
        Secret::Variable(name) => settings::variable(name).into_iter().flat_map(String::into_bytes).collect(),
    };
    let access = if run.user.is_some() { format!("chmod 755 /{SECRETS}; umask 333") } else { "umask 377".to_owned() };
    let script = format!("{access}; head -c {} >/{SECRETS}/{id}", bytes.len());
    container.pipe(&exec(["/bin/sh", "-ec", &script]), |out| out.write_all(&bytes), |_| Ok(()))
}
