//! A team's cache: the results that took work, in a registry. Whatever goes wrong there costs time, and never the build.
//!
//! Each record is one manifest, tagged with the record's key. Its configuration holds the record's value, and its layers
//! the value's files.

use std::collections::HashSet;
use std::io::{self, BufReader, Write};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cache::Area;
use crate::container::oci::registry::Registry;
use crate::container::oci::{Compression, Descriptor, Packed, PackedLayer};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::host::payload::Payload;
use crate::host::{console, disk};
use crate::model::{Platform, Reference, Sha256, limits};

/// A record's key tells the platform, so every manifest names the same one.
const PLATFORM: Platform = Platform::Amd64;
const ZSTD_LEVEL: i32 = 3;

#[derive(Serialize, Deserialize)]
struct Config<T> {
    architecture: String,
    os: String,
    key: Sha256,
    /// The hash of each layer's file once it is unpacked.
    files: Vec<Sha256>,
    value: T,
}

pub struct TeamCache<'a> {
    fetcher: &'a Fetcher,
    to: Option<Reference>,
    /// What could not be done, of which the user has been told. It is not tried again.
    given_up: Mutex<HashSet<String>>,
}

fn entry(repository: &Reference, key: &Sha256) -> Result<Reference> {
    format!("{}:pinforge-cache-{key}", repository.name()).parse().map_err(anyhow::Error::msg)
}

impl<'a> TeamCache<'a> {
    pub fn new(fetcher: &'a Fetcher, to: Option<Reference>) -> Self {
        Self { fetcher, to, given_up: Mutex::default() }
    }

    /// `None` if `work` fails, or has failed before.
    fn attempt<T>(&self, what: String, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let given_up = || self.given_up.lock().unwrap_or_else(PoisonError::into_inner);
        if self.fetcher.settings.offline || given_up().contains(&what) {
            return None;
        }
        let tell = |error: &anyhow::Error| {
            console::status("Note", format!("cannot {what}, so the build goes on without: {error:#}"));
            given_up().insert(what);
        };
        work().inspect_err(tell).ok()
    }

    /// The value that a registry has for `key`. Its files are then among the cache's layers, and have their hashes.
    pub fn recall<T: DeserializeOwned>(&self, key: &Sha256, description: &str) -> Option<T> {
        let read = |repository: &Reference| {
            let name = entry(repository, key)?;
            let registry = Registry::origin(self.fetcher, &name);
            let manifest = match registry.manifest(PLATFORM) {
                Err(absent) if absent.code == Code::BaseMissing => return Ok(None),
                other => other?,
            };
            // One damaged entry says nothing of the others.
            Ok(self.attempt(format!("take {description} from {}", repository.name()), || {
                let config =
                    limits::read_all(fs_err::File::open(registry.blob(&manifest.config)?)?, limits::METADATA_BYTES)?;
                let config: Config<T> = serde_json::from_slice(&config)?;
                ensure!(config.key == *key && config.files.len() == manifest.layers.len(), "its entry is another's");
                let packed = registry.blobs(&manifest.layers)?;
                config.files.iter().zip(&packed).try_for_each(|(sha256, packed)| self.unpack(packed, sha256))?;
                console::status("Reusing", format!("{description}, from {}", repository.name()));
                Ok(config.value)
            }))
        };
        let mut all = self.fetcher.settings.cache_from.iter();
        all.find_map(|repository| self.attempt(format!("read the cache {}", repository.name()), || read(repository))?)
    }

    fn unpack(&self, packed: &std::path::Path, sha256: &Sha256) -> Result<()> {
        let cache = &self.fetcher.cache;
        let (scratch, mut plain) =
            (cache.scratch()?, archive::decompressed(BufReader::new(fs_err::File::open(packed)?))?);
        let path = scratch.path().join("layer");
        io::copy(
            &mut limits::capped(&mut plain, limits::LAYER_BYTES),
            &mut io::BufWriter::with_capacity(1 << 20, fs_err::File::create(&path)?),
        )?;
        ensure!(disk::sha256(&path)? == *sha256, "a file has another hash than its entry says");
        fs_err::create_dir_all(cache.folder(Area::Layers))?;
        fs_err::rename(path, cache.path(Area::Layers, sha256))?;
        Ok(disk::if_present(fs_err::remove_file(packed)).map(drop)?)
    }

    /// Writes a value, with these of the cache's layers. An entry that is there stays, unless the value `is_new`.
    pub fn share(&self, key: &Sha256, description: &str, value: &impl Serialize, files: &[&Sha256], is_new: bool) {
        let Some(repository) = &self.to else { return };
        self.attempt(format!("write the cache {}", repository.name()), || {
            let name = entry(repository, key)?;
            let registry = Registry::for_pushing(self.fetcher, &name);
            if !is_new && registry.has_manifest()? {
                return Ok(());
            }
            console::status("Sharing", format!("{description}, in {}", repository.name()));
            let layers = files.iter().map(|sha256| self.send(&registry, sha256)).collect::<Result<_>>()?;
            let (architecture, files) = (PLATFORM.arch().to_owned(), files.iter().copied().cloned().collect());
            let config =
                serde_json::to_vec(&Config { architecture, os: "linux".to_owned(), key: key.clone(), files, value })?;
            registry.put_image(&Packed { platform: PLATFORM, config, layers }).map(drop)
        });
    }

    fn send(&self, registry: &Registry, sha256: &Sha256) -> Result<PackedLayer> {
        let cache = &self.fetcher.cache;
        let (scratch, plain) = (cache.scratch()?, cache.path(Area::Layers, sha256));
        if disk::sha256(&plain)? != *sha256 {
            fs_err::remove_file(&plain)?;
            return Err(Diagnostic::error(Code::ArtifactDamaged, "a layer in this machine's cache is damaged").into());
        }
        let path = scratch.path().join("packed");
        let mut out = io::BufWriter::new(fs_err::File::create(&path)?);
        zstd::stream::copy_encode(fs_err::File::open(plain)?, &mut out, ZSTD_LEVEL)?;
        out.flush()?;
        let descriptor = Descriptor {
            sha256: disk::sha256(&path)?,
            size: fs_err::metadata(&path)?.len(),
            compression: Compression::Zstd,
        };
        if !registry.has_blob(&descriptor.sha256)? {
            let bar = console::bar("sharing a layer", Some(descriptor.size));
            registry.put_blob(&descriptor.sha256, &Payload::of_path(&path)?.shown_by(&bar))?;
        }
        Ok(PackedLayer { descriptor, file: None })
    }
}
