//! Layers as files in the cache, and the record of which inputs gave which.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::Result;

use serde::{Deserialize, Serialize};

use super::team::TeamCache;
use crate::cache::records::Record;
use crate::cache::{Area, Cache};
use crate::container::oci::{Compression, Descriptor};
use crate::diagnostic::Diagnostic;
use crate::formats::archive::{LayerWriter, Tree};
use crate::host::{console, disk};
use crate::model::{Hasher, Sha256};

const CHUNK: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Layer {
    pub description: String,
    /// Of its plain tar archive, which is how an image's configuration names it.
    pub sha256: Sha256,
    pub size: u64,
    crc32: u32,
    /// Its folders, links and removals.
    pub shape: Tree,
}

impl Layer {
    pub fn descriptor(&self) -> Descriptor {
        Descriptor { sha256: self.sha256.clone(), size: self.size, compression: Compression::None }
    }
}

pub type Layers = Vec<Arc<Layer>>;

/// A layer's file has other bytes than it was written with. It has been removed, so the next try makes it again.
#[derive(Debug)]
pub struct Damaged(String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the cache's layer of {} is damaged", self.0)
    }
}

impl std::error::Error for Damaged {}

/// Whether a team's cache is asked for layers, and given them.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    None,
    /// With what progress lines call them.
    WithTeam(&'a str),
}

pub struct Store<'a> {
    cache: &'a Cache,
    pub team: TeamCache<'a>,
    /// Whether what an earlier run has made is made again.
    no_cache: bool,
    /// What became of each key in this run.
    tried: Mutex<HashMap<Sha256, Result<(), Diagnostic>>>,
}

/// Hands what is written to the thread that hashes it.
struct Chunks(mpsc::SyncSender<Vec<u8>>, indicatif::ProgressBar);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK)];
        self.0.send(chunk.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.1.inc(chunk.len() as u64);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> Store<'a> {
    pub fn new(cache: &'a Cache, team: TeamCache<'a>, no_cache: bool) -> Self {
        Self { cache, team, no_cache, tried: Mutex::default() }
    }

    pub fn path(&self, layer: &Layer) -> PathBuf {
        self.cache.used(Area::Layers, &layer.sha256)
    }

    /// The layers that were made for `key`, or else those that `make` gives. Processes and threads take turns.
    pub fn remember(&self, record: &impl Record, make: impl FnOnce() -> Result<Layers>) -> Result<Layers> {
        self.remember_shared(record, Sharing::None, make)
    }

    pub fn remember_shared(
        &self,
        record: &impl Record,
        sharing: Sharing,
        make: impl FnOnce() -> Result<Layers>,
    ) -> Result<Layers> {
        let key = record.key();
        let _turn = self.cache.lock(&key)?;
        let tried = || self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        let is_fresh = tried().get(&key).cloned().transpose()?.is_some();
        let is_there = |layer: &Arc<Layer>| self.path(layer).metadata().is_ok_and(|file| file.len() == layer.size);
        let description = if let Sharing::WithTeam(description) = sharing { Some(description) } else { None };
        let share = |layers: &Layers, is_new: bool| {
            let files: Vec<_> = layers.iter().map(|layer| &layer.sha256).collect();
            description.iter().for_each(|description| self.team.share(&key, description, layers, &files, is_new));
        };
        if (is_fresh || !self.no_cache)
            && let Some(known) = self.cache.recall::<Layers>(record).filter(|layers| layers.iter().all(is_there))
        {
            share(&known, false);
            return Ok(known);
        }
        let of_team = description
            .filter(|_| !self.no_cache)
            .and_then(|description| self.team.recall::<Layers>(&key, description));
        let of_team = of_team.filter(|layers| layers.iter().all(|layer| is_there(layer) && self.is_whole(layer)));
        let is_new = of_team.is_none();
        let made = of_team.map_or_else(make, Ok).inspect(|layers| share(layers, is_new));
        match &made {
            Ok(made) => self.cache.record(record, made).map(|()| tried().insert(key, Ok(())))?,
            Err(error) => {
                error.downcast_ref::<Diagnostic>().and_then(|failure| tried().insert(key, Err(failure.clone())))
            }
        };
        made
    }

    fn is_whole(&self, layer: &Arc<Layer>) -> bool {
        let file = self.open(&self.path(layer), std::slice::from_ref(layer));
        file.and_then(|file| io::copy(&mut io::BufReader::with_capacity(CHUNK, file), &mut io::sink())).is_ok()
    }

    /// A layer of what `fill` writes onto `below`, or none if that is nothing. `size` is what it is expected to come to.
    pub fn write(
        &self,
        description: &str,
        below: &Tree,
        size: Option<u64>,
        fill: impl FnOnce(&mut LayerWriter) -> Result<()>,
    ) -> Result<Layers> {
        Ok(self.write_whole(description, below, size, fill)?.0)
    }

    /// The same, with every path of the layer.
    pub fn write_whole(
        &self,
        description: &str,
        below: &Tree,
        size: Option<u64>,
        fill: impl FnOnce(&mut LayerWriter) -> Result<()>,
    ) -> Result<(Layers, Tree)> {
        let mut unfinished = disk::Unfinished::new(&self.cache.folder(Area::Layers), 0o666)?;
        let bar = size.map_or_else(indicatif::ProgressBar::hidden, |size| {
            console::bar(&format!("laying out {description}"), Some(size))
        });
        let (sender, chunks) = mpsc::sync_channel::<Vec<u8>>(2);
        let (paths, sums) = std::thread::scope(|scope| {
            let hashing = scope.spawn(|| {
                let (mut sha256, mut crc32, mut size) = (Hasher::default(), crc32fast::Hasher::new(), 0);
                for chunk in chunks {
                    sha256.update(&chunk);
                    crc32.update(&chunk);
                    size += chunk.len() as u64;
                    unfinished.file.write_all(&chunk)?;
                }
                io::Result::Ok((sha256.finish(), crc32.finalize(), size))
            });
            let mut out = io::BufWriter::with_capacity(CHUNK, Chunks(sender, bar));
            let mut layer = LayerWriter::new(&mut out, below);
            let paths = fill(&mut layer).and_then(|()| Ok(layer.finish()?));
            let paths = paths.and_then(|paths| Ok(out.flush().map(|()| paths)?));
            drop(out);
            (paths, hashing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        // A full disk is the reason why the writer could not go on.
        let (sha256, crc32, size) = anyhow::Context::context(sums, "cannot write a layer to the cache")?;
        let paths = paths?;
        if paths.0.is_empty() {
            return Ok((Vec::new(), paths));
        }
        unfinished.finish(&self.cache.path(Area::Layers, &sha256))?;
        match size >= super::LARGE {
            true => console::status("Laid out", format!("{description} ({})", console::bytes(size))),
            false => console::detail(format!("laid out {description} ({})", console::bytes(size))),
        }
        let (description, shape) = (description.to_owned(), paths.clone().without_files());
        Ok((vec![Arc::new(Layer { description, sha256, size, crc32, shape })], paths))
    }

    /// Opens a file. If it is that of one of `layers`, reading fails at its end unless it is whole.
    pub fn open<'l>(&self, path: &Path, layers: &'l [Arc<Layer>]) -> io::Result<Box<dyn Read + 'l>> {
        let file = fs_err::File::open(path)?;
        Ok(match layers.iter().find(|layer| path == self.cache.path(Area::Layers, &layer.sha256)) {
            Some(layer) => Box::new(Checked { file, layer, crc32: crc32fast::Hasher::new() }),
            None => Box::new(file),
        })
    }
}

struct Checked<'a> {
    file: fs_err::File,
    layer: &'a Layer,
    crc32: crc32fast::Hasher,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.crc32.update(&buffer[..length]);
        if length == 0 && !buffer.is_empty() && self.crc32.clone().finalize() != self.layer.crc32 {
            disk::if_present(fs_err::remove_file(self.file.path()))?;
            return Err(io::Error::other(Damaged(self.layer.description.clone())));
        }
        Ok(length)
    }
}

pub fn is_damaged(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).is_some_and(|inner| inner.is::<Damaged>())
}
