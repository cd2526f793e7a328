//! Every file of a base. That takes a read of the whole image, once, so it is done only where it is needed.

use std::io::BufReader;

use anyhow::Result;

use super::Locator;
use crate::cache::records;
use crate::container::engine::ContainerSpec;
use crate::container::oci;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::archive;
use crate::formats::contents::Summary;
use crate::host::console;
use crate::model::{ImageRecord, Libc, Number, Packaging, Platform};

impl Locator<'_> {
    pub fn summary(&self, image: &ImageRecord, platform: Platform) -> Result<Summary> {
        let cache = &self.fetcher.cache;
        cache.remember(&records::FileSummary { sha256: &image.id }, || {
            console::status("Reading", format!("every file of {}", image.reference));
            let _shown = console::ticker(&format!("reading {}", image.reference));
            let (mut summary, scratch) = (Summary::default(), cache.scratch()?);
            let unreadable = |error| {
                Diagnostic::error(
                    Code::BaseUnsupported,
                    format!("the files of {} cannot be read: {error}", image.reference),
                )
            };
            let is_saved = matches!(
                self.fetcher.vendor.as_ref().and_then(|bundle| bundle.base(&image.id)),
                Some(Packaging::Archive(_))
            );
            if is_saved {
                self.provide(image, platform)?;
            }
            if let Some((engine, own)) = self.locked_in_engine(image, platform)? {
                // That store hands out a layer's file far quicker than a container's files.
                if engine.has_containerd_store()? {
                    let layers = oci::read_saved(engine.save(&own.id)?, platform, scratch.path())?.layers;
                    for file in layers.iter().flat_map(|layer| &layer.file) {
                        let layer = archive::decompressed(BufReader::with_capacity(256 << 10, file.open()?));
                        layer.and_then(|layer| summary.apply(layer, scratch.path())).map_err(unreadable)?;
                    }
                    let descriptors: Vec<_> = layers.into_iter().map(|layer| layer.descriptor).collect();
                    return cache
                        .record(&records::LayerDescriptors { image_id: &own.id }, &descriptors)
                        .map(|()| summary);
                }
                let container = engine.create(&ContainerSpec { image: own.id, ..ContainerSpec::default() })?;
                let files = container.download("/")?.map(|files| BufReader::with_capacity(256 << 10, files));
                files.into_iter().try_for_each(|files| summary.apply(files, scratch.path())).map_err(unreadable)?;
                return Ok(summary);
            }
            for (_, path) in self.packaging(image, platform)?.1.iter().skip(1) {
                let layer = archive::decompressed(BufReader::with_capacity(256 << 10, fs_err::File::open(path)?));
                layer.and_then(|layer| summary.apply(layer, scratch.path())).map_err(unreadable)?;
            }
            Ok(summary)
        })
    }
}

/// glibc's version is the newest of the symbol versions that it defines.
pub fn libc(files: &Summary, platform: Platform) -> Option<Libc> {
    let triplet = format!("/lib/{}-linux-gnu", platform.machine());
    let library = ["/lib64", "/usr/lib64", &triplet, "/usr/lib", "/lib"]
        .iter()
        .find_map(|folder| files.file(&format!("{folder}/libc.so.6"))?.elf.as_ref());
    let versions = library
        .iter()
        .flat_map(|elf| &elf.defines_versions)
        .filter_map(|name| Number::leading(name.strip_prefix("GLIBC_")?));
    let has_musl = files.file(&format!("/lib/ld-musl-{}.so.1", platform.machine())).is_some();
    versions
        .map(|version| version.minor())
        .max()
        .map(|glibc| Libc::Glibc { glibc })
        .or(has_musl.then_some(Libc::Musl {}))
}
