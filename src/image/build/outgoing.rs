//! A finished image on its way to a registry or an archive: its configuration, and where each layer's bytes are.

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::layers::{ImageDraft, Layer, Origin};
use crate::cache::{Area, records};
use crate::container::oci::registry::Registry;
use crate::container::oci::{self, Compression, Descriptor, Packed, PackedLayer};
use crate::ecosystems::base::Locator;
use crate::fetch::Fetcher;
use crate::host::console;
use crate::host::payload::Payload;
use crate::model::{Blob, ImageRecord, Platform, Reference, Sha256};

#[derive(Clone)]
pub enum Source {
    Cache(Arc<Layer>),
    /// A base's layer, with the name that it can be fetched under.
    Registry(Reference, Blob),
    /// What the engine has saved, with the hash of its plain archive.
    Saved(Sha256, PackedLayer),
    /// The destination has it already.
    Sent(Descriptor),
}

pub struct Outgoing {
    pub platform: Platform,
    pub config: Vec<u8>,
    pub layers: Vec<Source>,
    /// Holds the files of saved layers.
    _scratch: Option<tempfile::TempDir>,
}

impl Source {
    pub fn packed(&self, fetcher: &Fetcher) -> Result<PackedLayer> {
        Ok(match self {
            Self::Cache(layer) => layer.packed(fetcher)?,
            Self::Registry(base, blob) => {
                let file = Some(Payload::of_path(&Registry::new(fetcher, base).blob(blob)?)?);
                PackedLayer { descriptor: base_descriptor(fetcher, base, blob)?, file }
            }
            Self::Saved(_, layer) => layer.clone(),
            Self::Sent(descriptor) => PackedLayer { descriptor: descriptor.clone(), file: None },
        })
    }
}

pub fn base_descriptor(fetcher: &Fetcher, base: &Reference, blob: &Blob) -> Result<Descriptor> {
    let compression = fetcher.cache.remember(&records::BlobCompression { blob: &blob.sha256 }, || {
        Ok(Compression::of_file(&Payload::of_path(&Registry::new(fetcher, base).blob(blob)?)?)?)
    })?;
    Ok(Descriptor { sha256: blob.sha256.clone(), size: blob.size, compression })
}

/// An image in the engine.
pub struct EngineImage<'a> {
    pub id: &'a str,
    pub platform: Platform,
    /// The image at the bottom of its environment, unless that is bootstrapped.
    pub base: Option<&'a ImageRecord>,
}

impl Outgoing {
    pub fn of_draft(image: &ImageDraft) -> Self {
        let base = match &image.base.origin {
            Origin::Registry(record, manifest) => {
                manifest.layers.iter().map(|blob| Source::Registry(record.reference.clone(), blob.clone())).collect()
            }
            Origin::Scratch | Origin::Engine(_) => Vec::new(),
        };
        let layers = base.into_iter().chain(image.layers.iter().cloned().map(Source::Cache)).collect();
        Self { platform: image.platform, config: image.document(), layers, _scratch: None }
    }

    /// The engine is asked to save only what is nowhere else. `sent` tells of a layer that the destination has, by the
    /// hash of its plain archive.
    pub fn of_engine(
        locator: Locator,
        image: &EngineImage,
        sent: &dyn Fn(&Sha256) -> Result<Option<Descriptor>>,
    ) -> Result<Self> {
        let (fetcher, engine, platform) = (locator.fetcher, locator.engine.get()?, image.platform);
        let digests = engine.new_image(image.id)?.layers;
        let hashes = digests
            .iter()
            .map(|digest| Sha256::from_digest(digest).map_err(anyhow::Error::msg))
            .collect::<Result<Vec<_>>>()?;
        let in_registry = image.base.filter(|base| base.digest.is_some()).and_then(|base| {
            let found =
                locator.in_registry(base, platform).map(|(manifest, _, layers)| (base, manifest.layers, layers));
            found
                .inspect_err(|error| console::detail(format!("the base's layers come from the engine: {error:#}")))
                .ok()
        });
        let find = |(place, hash): (usize, &Sha256)| {
            if let Some((base, blobs, layers)) = &in_registry
                && let Some(blob) = blobs.get(place).filter(|_| layers.get(place) == digests.get(place))
            {
                return Ok(Some(Source::Registry(base.reference.clone(), blob.clone())));
            }
            match fetcher
                .cache
                .recall::<Arc<Layer>>(&records::WrittenLayer { layer: hash })
                .filter(|own| own.is_there(fetcher))
            {
                Some(layer) => Ok(Some(Source::Cache(layer))),
                None => Ok(sent(hash)?.map(Source::Sent)),
            }
        };
        let found = hashes.iter().enumerate().map(find).collect::<Result<Vec<_>>>()?;
        let config = fetcher.cache.load(Area::Records, &records::ImageDocument { image_id: image.id });
        let needed = found.iter().rposition(Option::is_none).map_or(0, |last| last + 1);
        if let (Some(config), 0) = (&config, needed) {
            return Ok(Self {
                platform,
                config: config.clone(),
                layers: found.into_iter().flatten().collect(),
                _scratch: None,
            });
        }

        let base = image.base.map(|base| locator.locked_in_engine(base, platform)).transpose()?.flatten();
        let base = base.filter(|(_, base)| config.is_some() && base.layers.starts_with(&digests[..needed]));
        let (scratch, _shown) = (fetcher.cache.scratch()?, console::ticker("reading layers from the engine"));
        let saved = oci::read_saved(
            engine.save(base.as_ref().map_or(image.id, |(_, base)| &base.id))?,
            platform,
            scratch.path(),
        )?;
        let or_saved = |(place, (found, hash)): (usize, (Option<Source>, Sha256))| {
            let source = found.or_else(|| Some(Source::Saved(hash, saved.layers.get(place)?.clone())));
            source.context("the image that the engine has saved lacks a layer")
        };
        let layers = found.into_iter().zip(hashes).enumerate().map(or_saved).collect::<Result<_>>()?;
        Ok(Self { platform, config: config.unwrap_or(saved.config), layers, _scratch: Some(scratch) })
    }

    /// With every layer's file, for an archive.
    pub fn packed(&self, fetcher: &Fetcher) -> Result<Packed> {
        let layers = self.layers.iter().map(|layer| layer.packed(fetcher)).collect::<Result<_>>()?;
        Ok(Packed { platform: self.platform, config: self.config.clone(), layers })
    }
}
