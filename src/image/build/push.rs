//! Sends an image's layers to a registry, compressed and only if it lacks them. Those of packages start while the build goes on.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::Result;

use super::layers::{Layer, Layers};
use super::outgoing::{Outgoing, Source, base_descriptor};
use crate::cache::records;
use crate::container::oci::registry::Registry;
use crate::container::oci::{Compression, Descriptor, Packed, PackedLayer};
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::host::payload::{Payload, Reader};
use crate::host::{console, parallel};
use crate::lock;
use crate::model::{Reference, Sha256};
use crate::project::Target;

const CONNECTIONS: usize = 4;

pub struct Pusher<'a> {
    fetcher: &'a Fetcher,
    name: &'a Reference,
    registry: Registry<'a>,
    /// Ends the uploads that are under way.
    is_stopped: Arc<AtomicBool>,
}

struct Stoppable(Reader, Arc<AtomicBool>);

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.load(Ordering::Relaxed) {
            Err(io::Error::other("the push has been given up"))
        } else {
            self.0.read(buffer)
        }
    }
}

impl<'a> Pusher<'a> {
    pub fn new(fetcher: &'a Fetcher, name: &'a Reference) -> Self {
        Self { fetcher, name, registry: Registry::for_pushing(fetcher, name), is_stopped: Arc::default() }
    }

    pub fn is_reachable(&self) -> bool {
        self.registry.is_reachable()
    }

    /// Sends the layers, and then writes the tag. Returns the manifest's digest.
    pub fn push(&self, image: &Outgoing) -> Result<Sha256> {
        let first_error = Mutex::new(None);
        let send = |source: &Source| {
            let result = (!self.is_stopped.load(Ordering::Relaxed)).then(|| self.send(source))?;
            let fail = |error| {
                first_error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
                self.is_stopped.store(true, Ordering::Relaxed);
            };
            result.map(|descriptor| PackedLayer { descriptor, file: None }).map_err(fail).ok()
        };
        let layers = parallel::map(&image.layers, CONNECTIONS, send).into_iter().flatten().collect();
        first_error.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)?;
        self.registry.put_image(&Packed { platform: image.platform, config: image.config.clone(), layers })
    }

    /// The file in which the registry has a layer, if this machine has pushed the layer there or to a repository beside it.
    pub fn sent(&self, layer: &Sha256) -> Result<Option<Descriptor>> {
        let Some((known, last)) = self.fetcher.cache.recall::<(Descriptor, Reference)>(&records::PushedLayer { layer })
        else {
            return Ok(None);
        };
        Ok((self.registry.has_blob(&known.sha256)? || self.registry.mount(&known.sha256, &last)?).then_some(known))
    }

    fn send(&self, source: &Source) -> Result<Descriptor> {
        match source {
            Source::Sent(descriptor) => Ok(descriptor.clone()),
            Source::Cache(layer) => self.send_layer(&layer.sha256, &layer.description, source),
            Source::Saved(layer, _) => self.send_layer(layer, "a layer from the engine", source),
            Source::Registry(base, blob) => {
                if !self.registry.has_blob(&blob.sha256)? && !self.registry.mount(&blob.sha256, base)? {
                    self.upload("Copying", &format!("a layer of {base}"), &source.packed(self.fetcher)?)?;
                }
                base_descriptor(self.fetcher, base, blob)
            }
        }
    }

    fn send_layer(&self, layer: &Sha256, description: &str, source: &Source) -> Result<Descriptor> {
        let _turn = self.fetcher.cache.lock(&("pushing", self.name.name(), layer))?;
        if let Some(known) = self.sent(layer)? {
            return Ok(known);
        }
        let packed = match source.packed(self.fetcher)? {
            PackedLayer { descriptor, file: Some(plain) } if descriptor.compression == Compression::None => {
                self.compress(description, plain)?
            }
            packed => packed,
        };
        if !self.registry.has_blob(&packed.descriptor.sha256)? {
            self.upload("Sending", description, &packed)?;
        }
        self.fetcher.cache.record(&records::PushedLayer { layer }, &(&packed.descriptor, self.name))?;
        Ok(packed.descriptor)
    }

    fn watched(&self, label: &str, file: Payload) -> Payload {
        let (bar, is_stopped) = (console::bar(label, Some(file.size)), self.is_stopped.clone());
        file.through(move |reader| {
            bar.set_position(0);
            Stoppable(Box::new(bar.wrap_read(reader)), is_stopped.clone())
        })
    }

    fn compress(&self, description: &str, plain: Payload) -> Result<PackedLayer> {
        let mut file = tempfile::tempfile_in(self.fetcher.cache.scratch()?)?;
        archive::gzip(self.watched(&format!("compressing {description}"), plain).open()?, &mut file)?;
        let file = Payload::of_file(file)?;
        let descriptor =
            Descriptor { sha256: Sha256::of_reader(file.open()?)?, size: file.size, compression: Compression::Gzip };
        Ok(PackedLayer { descriptor, file: Some(file) })
    }

    fn upload(&self, verb: &str, description: &str, PackedLayer { descriptor, file }: &PackedLayer) -> Result<()> {
        console::status(verb, format!("{description} ({})", console::bytes(descriptor.size)));
        let label = format!("sending {description}");
        file.iter().try_for_each(|file| self.registry.put_blob(&descriptor.sha256, &self.watched(&label, file.clone())))
    }
}

/// Takes layers for the registry before their image has passed its tests. No tag leads to them until it has.
#[derive(Clone)]
pub struct EarlyUploads {
    names: Arc<HashMap<lock::Key, Reference>>,
    /// `None` ends one worker.
    queue: mpsc::Sender<Option<(Arc<Layer>, Reference)>>,
}

impl EarlyUploads {
    /// Does `work` while uploads go on to the name that each target has in `names`. Those that are left then are given up.
    pub fn during<T>(fetcher: &Fetcher, names: HashMap<lock::Key, Reference>, work: impl FnOnce(Self) -> T) -> T {
        let ((queue, waiting), is_stopped) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let (uploads, waiting) = (Self { names: Arc::new(names), queue }, Mutex::new(waiting));
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok().flatten();
        let serve = || {
            while let Some((layer, name)) = next().filter(|_| !is_stopped.load(Ordering::Relaxed)) {
                let pusher = Pusher { is_stopped: is_stopped.clone(), ..Pusher::new(fetcher, &name) };
                // Errors are only logged: the push repeats this work and reports them.
                if let Err(error) = pusher.send(&Source::Cache(layer)) {
                    return console::detail(format!("{error:#}"));
                }
            }
        };
        std::thread::scope(|scope| {
            (0..CONNECTIONS).for_each(|_| drop(scope.spawn(serve)));
            let _end = Ending { uploads: uploads.clone(), is_stopped: &is_stopped };
            work(uploads)
        })
    }

    pub fn offer(&self, target: &Target, layers: &Layers) {
        let Some(name) = self.names.get(&lock::key(target)) else { return };
        layers.iter().for_each(|layer| drop(self.queue.send(Some((layer.clone(), name.clone())))));
    }
}

/// Ends the workers, however the work ends.
struct Ending<'a> {
    uploads: EarlyUploads,
    is_stopped: &'a AtomicBool,
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        (0..CONNECTIONS).for_each(|_| drop(self.uploads.queue.send(None)));
    }
}
