//! Hands an image to the engine, without the layers that the engine has.

use anyhow::Result;

use super::draft::{ImageDraft, Origin};
use super::stored::is_damaged;
use super::{LARGE, LayerMaker, cannot_write};
use crate::cache::records;
use crate::container::engine::{Engine, Image};
use crate::container::oci::{self, Descriptor, Packed, PackedLayer};
use crate::diagnostic::Diagnostic;
use crate::host::console;
use crate::model::{Reference, Sha256, wording};

/// Docker refuses an image with more than 125.
pub const MOST_LAYERS: usize = 122;

fn shared_start(ours: &[&Sha256], theirs: &[impl AsRef<str>]) -> usize {
    ours.iter().zip(theirs).take_while(|(ours, theirs)| ours.digest() == theirs.as_ref()).count()
}

/// An image as commands are run in it while building, and the hash that names it.
pub(super) fn for_work(draft: &ImageDraft) -> (ImageDraft, Sha256) {
    let mut work = draft.clone();
    // What is written to a volume would be lost.
    (work.config.user, work.config.volumes) = Default::default();
    let hash = Sha256::of(work.document());
    (work, hash)
}

impl LayerMaker<'_> {
    pub(super) fn load_for_work(&self, draft: &ImageDraft) -> Result<Image> {
        let (work, hash) = for_work(draft);
        self.locator.fetcher.cache.mark_image(&hash)?;
        match self.locator.engine.get()?.image(&Reference::layer(&hash))? {
            Some(image) => Ok(image),
            None => self.load(&work, &hash),
        }
    }

    /// How many of the lowest layers the engine has, in an image that pinforge has loaded or in the base.
    fn present(&self, engine: &Engine, draft: &ImageDraft) -> Result<usize> {
        let (cache, ours, mut best) = (&self.locator.fetcher.cache, draft.hashes(), draft.base.layers.len());
        let recorded = |hash: Sha256| {
            Some((shared_start(&ours, &cache.recall::<Vec<String>>(&records::LoadedLayers { name: &hash })?), hash))
        };
        let mut candidates: Vec<_> = engine.layer_hashes()?.into_iter().filter_map(recorded).collect();
        candidates.sort();
        // A name may have gone to another image since it was recorded.
        while let Some((_, hash)) = candidates.pop().filter(|(count, _)| *count > best) {
            best =
                best.max(engine.image(&Reference::layer(&hash))?.map_or(0, |image| shared_start(&ours, &image.layers)));
        }
        Ok(best)
    }

    /// Loads a finished image, and records what a push needs to send it without asking the engine for its bytes.
    pub fn load_finished(&self, draft: &ImageDraft, hash: &Sha256) -> Result<()> {
        let (cache, image) = (&self.locator.fetcher.cache, self.load(draft, hash)?);
        draft
            .layers
            .iter()
            .try_for_each(|layer| cache.record(&records::WrittenLayer { layer: &layer.sha256 }, layer))?;
        cache.store(crate::cache::Area::Records, &records::ImageDocument { image_id: &image.id }, &draft.document())
    }

    /// Puts the image into the engine, under the layer name of `hash`.
    fn load(&self, draft: &ImageDraft, hash: &Sha256) -> Result<Image> {
        let (engine, cache, hashes) = (self.locator.engine.get()?, &self.locator.fetcher.cache, draft.hashes());
        if hashes.len() > MOST_LAYERS {
            return Err(cannot_write(format!("the image would have {} layers", hashes.len())).into());
        }
        // Another thread or process may be loading the very layers that are missing.
        let (present, _turn) = loop {
            let before = self.present(engine, draft)?;
            let turn = cache.lock(&("loading", hashes.get(..=before)))?;
            if before == hashes.len() || self.present(engine, draft)? == before {
                break (before, turn);
            }
        };
        let missing = &draft.layers[present - draft.base.layers.len()..];
        // The containerd store keeps and pushes a layer as it came. The older one is quicker with a plain archive.
        let (fetcher, takes_gzip) = (self.locator.fetcher, engine.has_containerd_store()?);
        let size = missing.iter().map(|layer| if takes_gzip { layer.descriptor().size } else { layer.size }).sum();
        let what = format!("{} ({}) into the engine", wording::count(missing.len(), "layer"), console::bytes(size));
        if size >= LARGE {
            console::status("Loading", &what)
        } else if size > 0 {
            console::detail(format!("loading {what}"))
        }
        let bar = console::bar(&format!("loading {what}"), Some(size));
        let mut files = vec![None; present];
        for layer in missing {
            files.push(Some(
                if takes_gzip { layer.stored(fetcher)? } else { self.store.take_plain(layer)? }.shown_by(&bar),
            ));
        }
        let (name, config) = (Reference::layer(hash), draft.document());
        self.note_new_image(hash)?;
        let descriptors = takes_gzip.then(|| self.descriptors(engine, draft)).transpose()?;
        let loaded = match &descriptors {
            Some(descriptors) => {
                let layers =
                    descriptors.iter().cloned().zip(files).map(|(descriptor, file)| PackedLayer { descriptor, file });
                let images = [(name.clone(), Packed { platform: draft.platform, config, layers: layers.collect() })];
                engine.load(|out| oci::write_oci_archive(out, &images))
            }
            None => engine.load(|out| oci::write_docker_archive(out, &name, &config, &files, &cache.root)),
        };
        match loaded {
            Err(error) if !is_damaged(&error) && error.is::<Diagnostic>() && engine.image(&name).is_ok() => {
                return Err(cannot_write(format!("the engine has refused them: {error}")).into());
            }
            other => other?,
        }
        let image = engine.new_image(&name)?;
        cache.record(&records::LoadedLayers { name: hash }, &image.layers)?;
        cache.record(&records::LayerDescriptions { image_id: &image.id }, &draft.descriptions().collect::<Vec<_>>())?;
        descriptors.iter().try_for_each(|descriptors| {
            cache.record(&records::LayerDescriptors { image_id: &image.id }, descriptors)
        })?;
        Ok(image)
    }

    /// The containerd store knows a layer by the hash of the file that it came in, which for a base only its saved form tells.
    fn descriptors(&self, engine: &Engine, draft: &ImageDraft) -> Result<Vec<Descriptor>> {
        let (cache, mut all) = (&self.locator.fetcher.cache, Vec::new());
        if let Origin::Engine(id) = &draft.base.origin {
            let _turn = cache.lock(&("descriptors", id))?;
            all = cache.remember(&records::LayerDescriptors { image_id: id }, || {
                let saved = oci::read_saved(engine.save(id)?, draft.platform, cache.scratch()?.path());
                let saved = saved.map_err(super::unreadable("the base"))?;
                Ok(saved.layers.into_iter().map(|layer| layer.descriptor).collect())
            })?;
        }
        all.extend(draft.layers.iter().map(|layer| layer.descriptor()));
        Ok(all)
    }
}
