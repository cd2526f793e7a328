//! A layer in the cache, and its bytes, which are checked as they are read.

use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache::Area;
use crate::container::oci::{Compression, Descriptor, PackedLayer};
use crate::fetch::Fetcher;
use crate::formats::archive::Tree;
use crate::formats::archive::splice::{self, Deflated};
use crate::host::disk;
use crate::host::payload::{Payload, Reader};
use crate::model::Sha256;

const BUFFER: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Layer {
    pub description: String,
    /// Of its plain tar archive, which is how an image's configuration names it.
    pub sha256: Sha256,
    pub size: u64,
    pub(super) crc32: u32,
    /// Its folders, links and removals.
    pub shape: Tree,
    /// `None` if the cache has the plain archive.
    pub(super) spliced: Option<Splice>,
}

pub type Layers = Vec<Arc<Layer>>;

/// A layer's gzip file, of which the cache has a recipe under the file's hash. The rest is in a wheel.
#[derive(Serialize, Deserialize)]
pub(super) struct Splice {
    descriptor: Descriptor,
    crc32: u32,
    wheel: Sha256,
}

fn open_spliced(recipe: &Path, wheel: &Path) -> io::Result<impl Read + use<>> {
    Ok(splice::Spliced::new(BufReader::with_capacity(BUFFER, fs_err::File::open(recipe)?), fs_err::File::open(wheel)?))
}

fn wheel_path(fetcher: &Fetcher, wheel: &Sha256) -> io::Result<PathBuf> {
    fetcher
        .unverified(wheel)
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "a wheel has left the cache during the build"))
}

impl Layer {
    /// Writes the recipe for its plain archive, in which `files` are those of `wheel`.
    pub(super) fn spliced(
        self,
        fetcher: &Fetcher,
        plain: &std::fs::File,
        wheel: &Sha256,
        files: &[Deflated],
    ) -> Result<Self> {
        let scratch = fetcher.cache.scratch()?;
        let recipe = scratch.path().join("recipe");
        splice::write_recipe(BufWriter::with_capacity(BUFFER, fs_err::File::create(&recipe)?), plain, files)?;
        let mut gzip = Summed::new(open_spliced(&recipe, &wheel_path(fetcher, wheel)?)?);
        let descriptor =
            Descriptor { sha256: Sha256::of_reader(&mut gzip)?, size: gzip.size, compression: Compression::Gzip };
        fs_err::rename(&recipe, fetcher.cache.path(Area::Layers, &descriptor.sha256))?;
        Ok(Self { spliced: Some(Splice { descriptor, crc32: gzip.crc32.finalize(), wheel: wheel.clone() }), ..self })
    }

    fn path(&self, fetcher: &Fetcher) -> PathBuf {
        fetcher.cache.used(Area::Layers, self.spliced.as_ref().map_or(&self.sha256, |own| &own.descriptor.sha256))
    }

    pub fn is_there(&self, fetcher: &Fetcher) -> bool {
        self.path(fetcher).metadata().is_ok_and(|file| match &self.spliced {
            Some(own) => fetcher.unverified(&own.wheel).is_some(),
            None => file.len() == self.size,
        })
    }

    /// Of the form that needs no work: a spliced layer's gzip file, or another's plain archive.
    pub fn descriptor(&self) -> Descriptor {
        let plain = || Descriptor { sha256: self.sha256.clone(), size: self.size, compression: Compression::None };
        self.spliced.as_ref().map_or_else(plain, |own| own.descriptor.clone())
    }

    /// The bytes that [`Layer::descriptor`] names.
    pub fn stored(&self, fetcher: &Fetcher) -> io::Result<Payload> {
        let Some(own) = &self.spliced else { return self.plain(fetcher) };
        let (recipe, wheel) = (self.path(fetcher), wheel_path(fetcher, &own.wheel)?);
        Ok(self.checked(fetcher, own.crc32, Payload::new(own.descriptor.size, move || open_spliced(&recipe, &wheel))))
    }

    pub fn packed(&self, fetcher: &Fetcher) -> io::Result<PackedLayer> {
        Ok(PackedLayer { descriptor: self.descriptor(), file: Some(self.stored(fetcher)?) })
    }

    pub fn plain(&self, fetcher: &Fetcher) -> io::Result<Payload> {
        let path = self.path(fetcher);
        let bytes = match self.spliced.as_ref().map(|own| wheel_path(fetcher, &own.wheel)).transpose()? {
            None => Payload::new(self.size, move || fs_err::File::open(&path)),
            Some(wheel) => Payload::new(self.size, move || {
                Ok(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(BUFFER, open_spliced(&path, &wheel)?)))
            }),
        };
        Ok(self.checked(fetcher, self.crc32, bytes))
    }

    fn checked(&self, fetcher: &Fetcher, crc32: u32, bytes: Payload) -> Payload {
        let expected = Arc::new(Expected {
            size: bytes.size,
            crc32,
            path: self.path(fetcher),
            description: self.description.clone(),
        });
        bytes.through(move |reader| Checked { reader: Summed::new(reader), expected: expected.clone() })
    }
}

struct Summed<R> {
    reader: R,
    size: u64,
    crc32: crc32fast::Hasher,
}

impl<R> Summed<R> {
    fn new(reader: R) -> Self {
        Self { reader, size: 0, crc32: crc32fast::Hasher::new() }
    }
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.crc32.update(&buffer[..length]);
        self.size += length as u64;
        Ok(length)
    }
}

struct Expected {
    size: u64,
    crc32: u32,
    /// The file that is removed if the bytes are others.
    path: PathBuf,
    description: String,
}

/// Withholds the last bytes of a layer that is damaged, so that no receiver takes it for whole.
struct Checked {
    reader: Summed<Reader>,
    expected: Arc<Expected>,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.reader.read(buffer);
        let (Summed { size, crc32, .. }, expected) = (&self.reader, &self.expected);
        let is_damaged = match &result {
            Ok(length) if *size < expected.size => *length == 0 && !buffer.is_empty(),
            Ok(_) => *size > expected.size || crc32.clone().finalize() != expected.crc32,
            Err(error) => matches!(
                error.kind(),
                io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof
            ),
        };
        if is_damaged {
            disk::if_present(fs_err::remove_file(&expected.path))?;
            return Err(io::Error::other(Damaged(expected.description.clone())));
        }
        result
    }
}

/// A layer's file has other bytes than it was written with. It has been removed, so the next try makes it again.
#[derive(Debug)]
pub struct Damaged(String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the cache's layer of {} is damaged", self.0)
    }
}

impl std::error::Error for Damaged {}

pub fn is_damaged(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).is_some_and(|inner| inner.is::<Damaged>())
}
