//! Compressed streams and tar archives.

pub mod conda;
mod layer;
pub mod splice;
mod tree;

use std::io::{self, BufRead, Read};

use crate::host::parallel;
use crate::model::limits;

pub use layer::{LayerWriter, Stat};
pub use tree::{Access, Node, Tree, ancestors, follow, is_below};

/// The time of whatever a build makes: the start of 1980, the earliest that a zip file can hold.
pub const EPOCH: u64 = 315_532_800;

/// Unpacks gzip, bzip2, xz or zstd by its first bytes, as engines and dpkg do. Anything else passes through.
pub fn decompressed<'a>(mut reader: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match reader.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(reader)),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(reader)?),
        _ => Box::new(reader),
    })
}

/// Compresses on several cores, as one gzip member for each megabyte. The bytes do not depend on the number of cores.
pub fn gzip(mut plain: impl Read, out: &mut impl io::Write) -> io::Result<()> {
    const MEMBER: usize = 1 << 20;
    // Higher levels take far longer on CUDA's libraries, for a few percent.
    const LEVEL: flate2::Compression = flate2::Compression::new(3);
    let threads = parallel::cores().min(8);
    loop {
        let batch = limits::read_all(plain.by_ref().take((threads * MEMBER) as u64), limits::LAYER_BYTES)?;
        if batch.is_empty() {
            return Ok(());
        }
        let compress =
            |bytes: &&[u8]| limits::read_all(flate2::bufread::GzEncoder::new(*bytes, LEVEL), limits::LAYER_BYTES);
        for member in parallel::map(&batch.chunks(MEMBER).collect::<Vec<_>>(), threads, compress) {
            out.write_all(&member?)?;
        }
    }
}

/// A header that is the same on every machine: owned by root, and with no time.
pub fn tar_header(size: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_entry_type(tar::EntryType::Regular);
    header
}

/// An archive's path without empty parts and `.`. One that leads out of the archive is an error.
pub fn inner_path(path: &[u8]) -> io::Result<String> {
    let path = String::from_utf8_lossy(path);
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    if parts.clone().any(|part| part == "..") {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("`{}` leads out of the archive", path.escape_debug()),
        ));
    }
    Ok(parts.collect::<Vec<_>>().join("/"))
}

/// Without empty parts, `.` and `..`, and without a leading slash.
pub fn clean_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
