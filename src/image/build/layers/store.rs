//! Writes layers into the cache, and records which inputs gave which.

use std::collections::HashMap;
use std::io::{self, Write};

use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::Result;

use super::stored::{Layer, Layers};
use super::team::TeamCache;
use crate::cache::records::{self, Record};
use crate::cache::{Area, Cache};
use crate::ecosystems::python::layout::Written;
use crate::fetch::Fetcher;
use crate::host::payload::Payload;

use crate::diagnostic::Diagnostic;
use crate::formats::archive::{LayerWriter, Tree};
use crate::host::{console, disk};
use crate::model::{Hasher, Sha256};

const CHUNK: usize = 1 << 20;

/// Whether a team's cache is asked for layers, and given them.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    None,
    /// With what progress lines call them.
    WithTeam(&'a str),
}

pub struct Store<'a> {
    fetcher: &'a Fetcher,
    cache: &'a Cache,
    pub team: TeamCache<'a>,
    /// Whether what an earlier run has made is made again.
    no_cache: bool,
    /// What became of each key in this run.
    tried: Mutex<HashMap<Sha256, Result<(), Diagnostic>>>,
    /// The plain archives of spliced layers, until an engine that wants those has them.
    unloaded: Mutex<HashMap<Sha256, Payload>>,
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
    pub fn new(fetcher: &'a Fetcher, team: TeamCache<'a>, no_cache: bool) -> Self {
        Self { fetcher, cache: &fetcher.cache, team, no_cache, tried: Mutex::default(), unloaded: Mutex::default() }
    }

    /// A layer's plain archive for the engine, which this run need not inflate again if it has made the layer.
    pub fn take_plain(&self, layer: &Layer) -> io::Result<Payload> {
        let kept = self.unloaded.lock().unwrap_or_else(PoisonError::into_inner).remove(&layer.sha256);
        kept.map_or_else(|| layer.plain(self.fetcher), Ok)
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
        let is_there = |layer: &Arc<Layer>| layer.is_there(self.fetcher);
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
        let file = layer.plain(self.fetcher).and_then(|file| file.open());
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
        let (file, layer, paths) = self.write_archive(description, below, size, fill)?;
        if paths.0.is_empty() {
            return Ok((Vec::new(), paths));
        }
        file.finish(&self.cache.path(Area::Layers, &layer.sha256))?;
        Ok((vec![Arc::new(layer)], paths))
    }

    /// A layer of one wheel, of which the cache keeps only what the wheel lacks. `read` is shown the plain archive.
    pub fn write_spliced(
        &self,
        (description, size): (&str, u64),
        below: &Tree,
        wheel: &Sha256,
        fill: impl FnOnce(&mut LayerWriter) -> Result<Written>,
        read: impl FnOnce(&Layer, &std::fs::File, &Written) -> Result<()>,
    ) -> Result<Layers> {
        let mut written = Written::default();
        let (plain, layer, paths) =
            self.write_archive(description, below, Some(size), |layer| fill(layer).map(|own| written = own))?;
        let layer = layer.spliced(self.fetcher, &plain.file, wheel, &written.deflated)?;
        self.cache.record(&records::LayerPaths { layer: &layer.sha256 }, &paths.0.keys().collect::<Vec<_>>())?;
        read(&layer, &plain.file, &written)?;
        Ok(vec![Arc::new(layer)])
    }

    pub fn keep_plain(&self, layer: &Layer, plain: &std::fs::File) -> io::Result<()> {
        let plain = Payload::of_file(plain.try_clone()?)?;
        self.unloaded.lock().unwrap_or_else(PoisonError::into_inner).insert(layer.sha256.clone(), plain);
        Ok(())
    }

    fn write_archive(
        &self,
        description: &str,
        below: &Tree,
        size: Option<u64>,
        fill: impl FnOnce(&mut LayerWriter) -> Result<()>,
    ) -> Result<(disk::Unfinished, Layer, Tree)> {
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
        match size >= super::LARGE {
            true => console::status("Laid out", format!("{description} ({})", console::bytes(size))),
            false if paths.0.is_empty() => {}
            false => console::detail(format!("laid out {description} ({})", console::bytes(size))),
        }
        let (description, shape) = (description.to_owned(), paths.clone().without_files());
        Ok((unfinished, Layer { description, sha256, size, crc32, shape, spliced: None }, paths))
    }
}
