//! The layers of system packages. Of Debian's, the host unpacks those that it can, and dpkg makes the rest.

use anyhow::Result;

use super::capture::{self, Capture, Extent};
use super::draft::ImageDraft;
use super::stored::Layers;
use super::{LayerTask, cannot_write};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::apt::unpack::{self, Candidate, Database, Unpacked};
use crate::ecosystems::{apt, system};
use crate::formats::archive::Tree;
use crate::host::{console, parallel};
use crate::image::render;
use crate::model::{limits, wording};

/// dpkg is done with fewer bytes than this before a second container has started.
const WORTH_UNPACKING: u64 = 2_000_000;
/// A package of this size gets a layer of its own, so that it is pushed once for all images.
const OWN_LAYER: u64 = 64_000_000;
const MOST_OWN_LAYERS: usize = 6;
/// Each takes an open file.
const AT_ONCE: usize = 48;

/// How many packages of a layer get a layer of their own.
pub fn own_layers(layer: system::Layer) -> usize {
    layer
        .files()
        .filter(|file| file.size() >= OWN_LAYER && matches!(file, system::File::Apt(_)))
        .count()
        .min(MOST_OWN_LAYERS)
}

impl LayerTask<'_> {
    /// A base from Debian's archive alone.
    pub(super) fn bootstrap(&self, empty: &ImageDraft) -> Result<Layers> {
        let layer = anyhow::Context::context(self.entry.system.apt().layers.first(), "a bootstrap has no packages")?;
        let command = self.command(Some(apt::install::bootstrap_script(layer, self.plan.locked.sources.apt())))?;
        self.remember(empty, &command, || {
            self.begin_script()?;
            let (rootfs, store) = (apt::install::rootfs(layer, empty.platform), &self.maker.store);
            let mut archive = tempfile::tempfile_in(self.maker.locator.fetcher.cache.scratch()?)?;
            render::write_file(&rootfs, &mut std::io::BufWriter::new(&archive), &self.fetch(rootfs.downloads())?)?;
            std::io::Seek::rewind(&mut archive)?;
            let unpacked = store.write("the base's files", &Tree::default(), None, |layer| {
                for entry in tar::Archive::new(std::io::BufReader::new(archive)).entries()? {
                    let mut entry = entry?;
                    let (path, stat) = (
                        crate::formats::archive::inner_path(&entry.path_bytes())?,
                        crate::formats::archive::Stat::of(entry.header())?,
                    );
                    match entry.header().entry_type().is_dir() {
                        true => layer.folder_with(&path, |_| stat.access)?,
                        false => layer.copy(&path, stat, &mut entry, &str::to_owned)?,
                    }
                }
                Ok(())
            })?;
            self.run(self.maker.capture(&empty.with(&unpacked))?, &command, Extent::All)
        })
    }

    pub(super) fn packages(&self, below: &ImageDraft, index: usize) -> Result<Layers> {
        let whole = self.command(self.plan.script(&self.operation.action))?;
        self.remember(below, &whole, || {
            let capture = self.capture(below)?;
            let Some(layer) = self.entry.system.apt().layers.get(index) else {
                return self.run(capture, &whole, Extent::Changed);
            };
            let size: u64 = layer.install.iter().map(|deb| deb.archive.size).sum();
            // apt must take out what conflicts before anything else is put in.
            if size < WORTH_UNPACKING || !layer.remove.is_empty() {
                return self.run(capture, &whole, Extent::Changed);
            }
            match self.unpack_and_configure(capture, below, index) {
                Err(error) if matches!(Diagnostic::from(&error).code, Code::ArtifactDamaged | Code::StepFailed) => {
                    console::detail(format!("dpkg unpacks every package itself, since {error:#}"));
                    self.run(self.maker.capture(below)?, &whole, Extent::Changed)
                }
                other => other,
            }
        })
        .inspect(|layers| self.offer(layers))
    }

    fn unpack_and_configure(&self, capture: Capture, below: &ImageDraft, index: usize) -> Result<Layers> {
        let database = capture::output(&capture.container, unpack::QUERY, |out| {
            let text = limits::read_all(out, limits::METADATA_BYTES)?;
            Ok(Database::parse(&String::from_utf8_lossy(&text)).map_err(cannot_write)?)
        })?;
        let (layers, unpacked) =
            self.unpack(&self.entry.system.apt().layers[index], &database, capture.before.tree())?;
        let rest = self.command(self.plan.packages_script(index, &unpacked))?;
        let capture = match layers.is_empty() {
            true => capture,
            false => self.maker.capture(&below.with(&layers))?,
        };
        Ok([layers, self.run(capture, &rest, Extent::Changed)?].concat())
    }

    fn unpack(&self, layer: &apt::Layer, database: &Database, mut tree: Tree) -> Result<(Layers, Unpacked)> {
        let mut debs: Vec<_> = layer.install.iter().collect();
        debs.sort_by_key(|deb| std::cmp::Reverse(deb.archive.size));
        let fetched = self.fetch(debs.iter().map(|deb| &deb.archive.sha256))?;
        let scratch = self.maker.locator.fetcher.cache.scratch()?;
        let bar = console::bar("unpacking packages", Some(debs.iter().map(|deb| deb.archive.size).sum()));
        let read = |deb: &&std::sync::Arc<apt::Deb>| {
            let candidate = Candidate::read(super::path_of(&fetched, &deb.archive.sha256)?, database, scratch.path());
            bar.inc(deb.archive.size);
            candidate.map_err(super::unreadable(&deb.control.name))
        };
        let mut candidates = debs.chunks(AT_ONCE).flat_map(|some| parallel::map(some, parallel::cores(), read));
        let large = debs.iter().take(own_layers(system::Layer::Apt(layer)));
        let batches = large.map(|deb| (format!("{} {}", deb.control.name, deb.control.version), 1));
        let (mut layers, mut done) = (Layers::new(), Unpacked::default());
        for (description, count) in batches.chain([(self.operation.description.clone(), usize::MAX)]) {
            let (made, paths) = self.maker.store.write_whole(&description, &tree, None, |writer| {
                for candidate in candidates.by_ref().take(count).filter_map(Result::transpose) {
                    candidate?.write(database, writer, &mut done).map_err(super::unreadable("a package"))?;
                }
                Ok(())
            })?;
            tree.apply(&paths);
            layers.extend(made);
        }
        console::detail(format!(
            "the host has unpacked {} of {}",
            done.stanzas.len(),
            wording::count(debs.len(), "package")
        ));
        Ok((layers, done))
    }
}
