//! An image of the host's layers into a registry or an archive, with no engine.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use super::LayerMaker;
use super::draft::{ImageDraft, Origin};
use super::store::Layer;
use crate::cache::records;
use crate::container::oci::registry::Registry;
use crate::container::oci::{self, Compression, Descriptor, Packed, PackedLayer};
use crate::host::{console, disk, parallel};
use crate::model::{Blob, Reference};

/// Higher ones take far longer on CUDA's libraries, for a few percent.
const GZIP_LEVEL: u32 = 3;

impl LayerMaker<'_> {
    /// Each layer of the base, with the name that it can be fetched under.
    fn base_layers<'d>(&self, image: &'d ImageDraft) -> Vec<(Reference, &'d Blob)> {
        match &image.base.origin {
            Origin::Registry(record, manifest) => {
                manifest.layers.iter().map(|blob| (record.reference.clone(), blob)).collect()
            }
            Origin::Scratch | Origin::Engine(_) => Vec::new(),
        }
    }

    fn base_descriptor(&self, base: &Reference, blob: &Blob) -> Result<Descriptor> {
        let fetcher = self.locator.fetcher;
        let compression = fetcher.cache.remember(&records::BlobCompression { blob: &blob.sha256 }, || {
            Ok(Compression::of_file(&Registry::new(fetcher, base).blob(blob)?)?)
        })?;
        Ok(Descriptor { sha256: blob.sha256.clone(), size: blob.size, compression })
    }

    /// Sends only the layers that the registry lacks.
    pub fn push(&self, image: &ImageDraft, name: &Reference) -> Result<()> {
        let fetcher = self.locator.fetcher;
        let of_base = parallel::map(&self.base_layers(image), 4, |(base, blob)| {
            let registry = Registry::origin(fetcher, name);
            if !registry.has_blob(&blob.sha256)? && !registry.mount(&blob.sha256, base)? {
                console::status("Copying", format!("a layer of {base} ({})", console::bytes(blob.size)));
                registry.put_blob(&blob.sha256, &Registry::new(fetcher, base).blob(blob)?)?;
            }
            self.base_descriptor(base, blob)
        });
        let own = parallel::map(&image.layers, parallel::cores().max(2), |layer| self.push_layer(image, layer, name));
        let layers =
            of_base.into_iter().chain(own).map(|descriptor| Ok(PackedLayer { descriptor: descriptor?, file: None }));
        let packed =
            Packed { platform: image.platform, config: image.document(), layers: layers.collect::<Result<_>>()? };
        Ok(Registry::origin(fetcher, name).put_image(&packed)?)
    }

    fn push_layer(&self, image: &ImageDraft, layer: &Layer, name: &Reference) -> Result<Descriptor> {
        let (cache, registry) = (&self.locator.fetcher.cache, Registry::origin(self.locator.fetcher, name));
        // With where it went last, from which another repository can share it.
        let key = records::PushedLayer { layer: &layer.sha256 };
        if let Some((known, last)) = cache.recall::<(Descriptor, Reference)>(&key)
            && (registry.has_blob(&known.sha256)? || registry.mount(&known.sha256, &last)?)
        {
            return Ok(known);
        }
        let scratch = cache.scratch()?;
        let (path, bar) =
            (scratch.path().join("layer"), console::bar(&format!("packing {}", layer.description), Some(layer.size)));
        let mut packer = flate2::write::GzEncoder::new(
            BufWriter::new(fs_err::File::create(&path)?),
            flate2::Compression::new(GZIP_LEVEL),
        );
        let plain = bar.wrap_read(self.store.open(&self.store.path(layer), &image.layers)?);
        io::copy(&mut io::BufReader::with_capacity(1 << 20, plain), &mut packer)?;
        packer.finish()?.flush()?;
        let descriptor = Descriptor {
            sha256: disk::sha256(&path)?,
            size: fs_err::metadata(&path)?.len(),
            compression: Compression::Gzip,
        };
        if !registry.has_blob(&descriptor.sha256)? {
            console::status("Sending", format!("{} ({})", layer.description, console::bytes(descriptor.size)));
            registry.put_blob(&descriptor.sha256, &path)?;
        }
        cache.record(&key, &(&descriptor, name))?;
        Ok(descriptor)
    }

    pub fn write_archive(&self, out: &mut dyn Write, images: &[(Reference, ImageDraft)]) -> Result<()> {
        let mut packed = Vec::new();
        for (name, image) in images {
            let mut layers = Vec::new();
            for (base, blob) in self.base_layers(image) {
                let file = Some(Registry::new(self.locator.fetcher, &base).blob(blob)?);
                layers.push(PackedLayer { descriptor: self.base_descriptor(&base, blob)?, file });
            }
            layers.extend(
                image
                    .layers
                    .iter()
                    .map(|own| PackedLayer { descriptor: own.descriptor(), file: Some(self.store.path(own)) }),
            );
            packed.push((name.clone(), Packed { platform: image.platform, config: image.document(), layers }));
        }
        let own: Vec<_> = images.iter().flat_map(|(_, image)| image.layers.clone()).collect();
        Ok(oci::write_oci_archive(out, &packed, &|path: &Path| self.store.open(path, &own))?)
    }
}
