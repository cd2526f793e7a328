//! Finds a base in the engine, the cache, a vendor bundle or its registry, and puts it into the engine.
//!
//! The host fetches and the engine loads. The engine never pulls, so mirrors, CAs and bundles work the same for images
//! as for packages.

use std::io::{self, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Base, Record};
use crate::cache::records;
use crate::container::engine::{ContainerSpec, Engine, Image, LazyEngine};
use crate::container::oci::registry::{self, Registry};
use crate::container::oci::{self, ImageFiles};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::system::{self, Database};
use crate::fetch::{Failure, Fetcher};
use crate::formats::archive;
use crate::host::payload::Payload;
use crate::host::{console, disk};
use crate::model::{Blob, ImageConfig, ImageRecord, Manifest, Os, Packaging, Platform, Reference, Sha256, limits};

#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub fetcher: &'a Fetcher,
    pub engine: &'a LazyEngine,
}

impl Locator<'_> {
    /// Having no engine is no failure here, but an engine that does not answer is.
    fn in_engine(&self, name: &str, platform: Platform) -> Result<Option<(&Engine, Image)>, Diagnostic> {
        let Ok(engine) = self.engine.get() else { return Ok(None) };
        Ok(engine.image(name)?.filter(|image| image.platform == Some(platform)).map(|image| (engine, image)))
    }

    /// What `reference` names now. With `refresh`, the engine's copy counts only if it came from no registry.
    pub fn current(&self, reference: &Reference, platform: Platform, refresh: bool) -> Result<Base> {
        if let Some((engine, image)) = self.in_engine(reference, platform)? {
            let digest = reference.digest().or_else(|| self.pushed_digest(reference, &image));
            let digest = digest.or_else(|| self.registry_digest(reference, engine, &image, platform));
            let digest = digest.or_else(|| self.digest_of_same_image(reference, &image, platform));
            if !refresh || digest.is_none() || self.fetcher.settings.offline {
                let record =
                    ImageRecord { reference: reference.clone(), digest, id: image.config.identity(&image.layers) };
                return self.read(record, platform, || Ok((image.config.clone(), files_in_engine(engine, &image.id)?)));
            }
        }
        let manifest = self.manifest(reference, platform)?;
        let (config, layers) = self.config(reference, &manifest, platform)?;
        let record = ImageRecord {
            reference: reference.clone(),
            digest: Some(manifest.digest.clone()),
            id: config.identity(&layers),
        };
        self.read(record, platform, || Ok((config, self.read_layers(reference, &manifest.layers)?)))
    }

    /// The engine learns nothing of a push that the host has made.
    fn pushed_digest(&self, reference: &Reference, image: &Image) -> Option<Sha256> {
        self.fetcher.cache.recall(&records::PushedImage { repository: reference.name(), image_id: &image.id })
    }

    /// The digest that the tag has in its registry, if that is the engine's image too. A name that nobody can push to is not asked for.
    fn digest_of_same_image(&self, reference: &Reference, image: &Image, platform: Platform) -> Option<Sha256> {
        let is_official = reference.is_on_docker_hub() && reference.repository().starts_with("library/");
        (!is_official && reference.registry() != "localhost").then_some(())?;
        let same = || {
            let manifest = self.manifest(reference, platform)?;
            let (config, layers) = self.config(reference, &manifest, platform)?;
            anyhow::Ok((config.identity(&layers) == image.config.identity(&image.layers)).then_some(manifest.digest))
        };
        same()
            .inspect_err(|error| console::detail(format!("{reference} counts as only the engine's: {error:#}")))
            .ok()?
    }

    /// The digest under which its registry has an image of the engine. Podman and Docker's containerd store list one for
    /// images that were never pushed too, so theirs counts unless the registry denies it.
    fn registry_digest(
        &self,
        reference: &Reference,
        engine: &Engine,
        image: &Image,
        platform: Platform,
    ) -> Option<Sha256> {
        let is_ours =
            |name: &Reference| (name.registry(), name.repository()) == (reference.registry(), reference.repository());
        let digest = image.repo_digests.iter().filter_map(|name| name.parse().ok()).find(is_ours)?.digest()?;
        let is_doubtful = engine.is_podman || image.id.ends_with(&*digest);
        let is_denied = || {
            reference.registry() == "localhost"
                || self
                    .manifest(&reference.at(&digest), platform)
                    .is_err_and(|error| Diagnostic::from(&error).code == Code::BaseMissing)
        };
        (!(is_doubtful && is_denied())).then_some(digest)
    }

    /// The identity of what `reference` names in its registry now, and with `with_os` its release. Only the lowest
    /// layers are fetched for that, and none without it.
    pub fn peek(&self, reference: &Reference, platform: Platform, with_os: bool) -> Result<(Sha256, Option<Os>)> {
        let manifest = self.manifest(reference, platform)?;
        let (config, layers) = self.config(reference, &manifest, platform)?;
        let mut os = None;
        for layer in manifest.layers.iter().take(if with_os { 2 } else { 0 }) {
            if os.is_none() {
                os = self.read_layers(reference, std::slice::from_ref(layer))?.os();
            }
        }
        Ok((config.identity(&layers), os))
    }

    /// The very image that the lock names.
    pub fn locked(&self, record: &ImageRecord, platform: Platform) -> Result<Base> {
        self.read(record.clone(), platform, || {
            if let Some((engine, image)) = self.locked_in_engine(record, platform)? {
                return Ok((image.config, files_in_engine(engine, &image.id)?));
            }
            let (manifest, config, _) = self.in_registry(record, platform)?;
            Ok((config, self.read_layers(&record.reference, &manifest.layers)?))
        })
    }

    /// The locked image as its registry or a vendor bundle has it, with the hashes of its unpacked layers.
    pub fn in_registry(
        &self,
        record: &ImageRecord,
        platform: Platform,
    ) -> Result<(Manifest, ImageConfig, Vec<String>)> {
        let manifest = self.locked_manifest(record, platform)?;
        let (config, layers) = self.config(&record.reference, &manifest, platform)?;
        if config.identity(&layers) != record.id {
            let message = format!("{} is not the image that the lock describes", record.pinned());
            return Err(Diagnostic::error(Code::LockInvalid, message)
                .help("restore the lock from version control, or run `pinforge update`")
                .into());
        }
        Ok((manifest, config, layers))
    }

    fn read(
        &self,
        record: ImageRecord,
        platform: Platform,
        read: impl FnOnce() -> Result<(ImageConfig, ImageFiles)>,
    ) -> Result<Base> {
        let key = records::BaseFiles { image: &record.id };
        let (config, files) = match self.fetcher.cache.recall(&key) {
            Some(known) => known,
            None => {
                console::status("Reading", &record.reference);
                let mut read = read()?;
                system::condense(&mut read.1)?;
                self.fetcher.cache.record(&key, &read)?;
                read
            }
        };
        let mut read = Record::read(record.clone(), &config, &files, platform)?;
        if read.need_installer().is_err() && !read.system.as_ref().is_some_and(Database::has_glibc) {
            let libc = || Ok(super::scan::libc(&self.summary(&record, platform)?, platform));
            read.libc = self.fetcher.cache.remember(&records::BaseLibc { image: &record.id }, libc)?;
        }
        Ok(Base { record: Arc::new(read), files, variables: super::variables(&config) })
    }

    /// The engine's image with the locked contents, under any of its names.
    pub fn locked_in_engine(
        &self,
        record: &ImageRecord,
        platform: Platform,
    ) -> Result<Option<(&Engine, Image)>, Diagnostic> {
        let names = [Reference::layer(&record.id), record.reference.clone(), record.pinned()];
        for name in names {
            if let Some((engine, image)) = self.in_engine(&name, platform)?
                && image.config.identity(&image.layers) == record.id
            {
                return Ok(Some((engine, image)));
            }
        }
        Ok(None)
    }

    /// A digest's manifest never changes, so the cache answers for it. For a tag it answers only offline.
    fn manifest(&self, reference: &Reference, platform: Platform) -> Result<Manifest> {
        let cache = &self.fetcher.cache;
        let known = match reference.digest() {
            Some(_) => cache.recall(&records::PinnedManifest { reference, platform }),
            None => cache.recall(&records::TaggedManifest { reference, platform }),
        };
        if let Some(known) = known {
            return Ok(known);
        }
        let manifest = Registry::new(self.fetcher, reference).manifest(platform)?;
        match reference.digest() {
            Some(_) => cache.record(&records::PinnedManifest { reference, platform }, &manifest)?,
            None => cache.record(&records::TaggedManifest { reference, platform }, &manifest)?,
        }
        cache.record(&records::PinnedManifest { reference: &reference.at(&manifest.digest), platform }, &manifest)?;
        Ok(manifest)
    }

    fn locked_manifest(&self, record: &ImageRecord, platform: Platform) -> Result<Manifest> {
        match (self.fetcher.vendor.as_ref().and_then(|bundle| bundle.base(&record.id)), &record.digest) {
            (Some(Packaging::Blobs(manifest)), _) => Ok(manifest.clone()),
            (_, Some(_)) => self.manifest(&record.pinned(), platform),
            (_, None) => {
                self.engine.get()?;
                let message = format!(
                    "the engine no longer has the image that was locked as {}, and it came from no registry",
                    record.reference
                );
                Err(Diagnostic::error(Code::BaseMissing, message)
                    .help("run `pinforge update` to lock the image that has this name now")
                    .into())
            }
        }
    }

    /// The image's configuration, and the hashes of its unpacked layers.
    fn config(
        &self,
        reference: &Reference,
        manifest: &Manifest,
        platform: Platform,
    ) -> Result<(ImageConfig, Vec<String>)> {
        #[derive(Deserialize)]
        struct Layers {
            diff_ids: Vec<String>,
        }
        let path = Registry::new(self.fetcher, reference).blob(&manifest.config)?;
        let broken = |error: serde_json::Error| {
            Diagnostic::error(
                Code::BaseUnsupported,
                format!("the configuration of {reference} cannot be read: {error}"),
            )
        };
        let config: Value =
            serde_json::from_slice(&limits::read_all(fs_err::File::open(path)?, limits::METADATA_BYTES)?)
                .map_err(broken)?;
        if config["architecture"] != platform.arch() {
            return Err(registry::no_platform(reference, platform).into());
        }
        Ok((
            ImageConfig::from_json(&config["config"]).map_err(broken)?,
            Layers::deserialize(&config["rootfs"]).map_err(broken)?.diff_ids,
        ))
    }

    fn read_layers(&self, reference: &Reference, layers: &[Blob]) -> Result<ImageFiles> {
        let mut contents = ImageFiles::default();
        for path in Registry::new(self.fetcher, reference).blobs(layers)? {
            let applied = archive::decompressed(BufReader::with_capacity(256 << 10, fs_err::File::open(path)?))
                .and_then(|layer| contents.apply(layer, ""));
            applied.map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => {
                    Diagnostic::exceeded(format!("a layer of {reference} is too large to read"))
                }
                _ => {
                    Diagnostic::error(Code::BaseUnsupported, format!("a layer of {reference} cannot be read: {error}"))
                }
            })?;
        }
        Ok(contents)
    }

    /// Any image by its name, loaded from its registry if the engine lacks it.
    pub fn obtain(&self, name: &str, platform: Option<Platform>) -> Result<Image> {
        let engine = self.engine.get()?;
        if let Some(image) = engine.image(name)? {
            return Ok(image);
        }
        let reference: Reference = name.parse().map_err(|why: String| Diagnostic::error(Code::Usage, why))?;
        let platform = platform.or(engine.platform).unwrap_or(Platform::HOST);
        let manifest = self.manifest(&reference, platform)?;
        let (config, layers) = self.config(&reference, &manifest, platform)?;
        let record = ImageRecord { reference, digest: Some(manifest.digest), id: config.identity(&layers) };
        self.provide(&record, platform)?;
        let lost = || Diagnostic::error(Code::NoEngine, format!("the engine did not keep {name}"));
        Ok(engine.image(&Reference::layer(&record.id))?.ok_or_else(lost)?)
    }

    /// Makes sure that the engine has the locked base under its layer name.
    pub fn provide(&self, record: &ImageRecord, platform: Platform) -> Result<()> {
        let (engine, name) = (self.engine.get()?, Reference::layer(&record.id));
        self.fetcher.cache.mark_image(&record.id)?;
        if let Some((_, image)) = self.locked_in_engine(record, platform)? {
            return Ok(engine.tag(&image.id, &name)?);
        }
        let (packaging, files) = self.packaging(record, platform)?;
        console::status("Loading", format!("{} into the engine", record.reference));
        let _shown = console::ticker(&format!("loading {}", record.reference));
        let (paths, scratch): (Vec<PathBuf>, _) =
            (files.into_iter().map(|(_, path)| path).collect(), self.fetcher.cache.scratch()?);
        match packaging {
            Packaging::Archive(_) => engine
                .load(|out| paths.iter().try_for_each(|path| io::copy(&mut fs_err::File::open(path)?, out).map(drop))),
            Packaging::Blobs(_) => engine.load(|out| {
                let (config, layers) = paths.split_first().ok_or(io::ErrorKind::NotFound)?;
                let layers =
                    layers.iter().map(|path| Payload::of_path(path).map(Some)).collect::<io::Result<Vec<_>>>()?;
                oci::write_docker_archive(out, &name, &fs_err::read(config)?, &layers, scratch.path())
            }),
        }
    }

    /// The base's files, fetched or saved into the cache. Blobs come with the configuration first.
    pub fn packaging(&self, record: &ImageRecord, platform: Platform) -> Result<(Packaging, Vec<(Sha256, PathBuf)>)> {
        if let Some(Packaging::Archive(sha256)) =
            self.fetcher.vendor.as_ref().and_then(|bundle| bundle.base(&record.id))
        {
            let path = self.fetcher.present(sha256).ok_or_else(|| {
                Failure::WrongBytes(None).outage(format!("{} from the vendor bundle", record.reference))
            })?;
            return Ok((Packaging::Archive(sha256.clone()), vec![(sha256.clone(), path)]));
        }
        let from_registry = self.locked_manifest(record, platform).and_then(|manifest| {
            let blobs: Vec<Blob> = [&manifest.config].into_iter().chain(&manifest.layers).cloned().collect();
            let paths = Registry::new(self.fetcher, &record.reference).blobs(&blobs)?;
            Ok((Packaging::Blobs(manifest), blobs.into_iter().map(|blob| blob.sha256).zip(paths).collect()))
        });
        let Some((engine, image)) =
            from_registry.is_err().then(|| self.locked_in_engine(record, platform)).transpose()?.flatten()
        else {
            return from_registry;
        };
        let (name, scratch) = (Reference::layer(&record.id), self.fetcher.cache.scratch()?);
        engine.tag(&image.id, &name)?;
        let saved = scratch.path().join("image.tar");
        io::copy(&mut engine.save(&name)?, &mut fs_err::File::create(&saved)?)?;
        let sha256 = disk::sha256(&saved)?;
        let path = self.fetcher.cache.adopt(&saved, &sha256)?;
        Ok((Packaging::Archive(sha256.clone()), vec![(sha256, path)]))
    }
}

/// Reads from a container that is never started, so it works for any platform.
fn files_in_engine(engine: &Engine, image: &str) -> Result<ImageFiles> {
    let container = engine.create(&ContainerSpec { image: image.to_owned(), ..ContainerSpec::default() })?;
    let mut files = ImageFiles::default();
    let read = |files: &mut ImageFiles, path: &str| -> Result<()> {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        Ok(container.download(&format!("/{path}"))?.map_or(Ok(()), |archive| files.apply(archive, folder))?)
    };
    oci::KEPT.iter().try_for_each(|path| read(&mut files, path))?;
    for path in system::key_paths(&files) {
        if files.bytes(&path).is_none() {
            read(&mut files, path.trim_start_matches('/'))?;
        }
    }
    Ok(files)
}
