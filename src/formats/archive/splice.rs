//! A gzip file of a tar archive, made of the bytes that a zip file has compressed already.
//!
//! A zip entry is a raw deflate stream with its checksum and size, which is all that a member of a gzip file needs. What
//! lies between the entries, such as tar's headers, goes into members that are stored plain. So no compressor has a say
//! in the result, and its digest follows from the zip file and the tar archive alone.
//!
//! The gzip file is kept as a *recipe*: a row of pieces, each with some bytes of its own and then a range of the zip file.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// Deflated, with no name, no time and no operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// A file of the tar archive that the zip file holds as one deflate stream.
pub struct Deflated {
    pub in_tar: Range<u64>,
    pub in_zip: Range<u64>,
    pub crc32: u32,
}

fn gzip_trailer(crc32: u32, size: u64) -> Vec<u8> {
    [crc32.to_le_bytes(), (size as u32).to_le_bytes()].concat()
}

fn write_piece(recipe: &mut impl Write, own: &[u8], borrowed: &Range<u64>) -> io::Result<()> {
    recipe
        .write_all(&[own.len() as u64, borrowed.start, borrowed.end - borrowed.start].map(u64::to_le_bytes).concat())?;
    recipe.write_all(own)
}

fn write_stored(recipe: &mut impl Write, tar: &mut (impl Read + Seek), range: Range<u64>) -> io::Result<()> {
    tar.seek(SeekFrom::Start(range.start))?;
    for start in range.clone().step_by(u16::MAX.into()) {
        let length = u16::try_from(range.end - start).unwrap_or(u16::MAX);
        let mut bytes = vec![0; length.into()];
        tar.read_exact(&mut bytes)?;
        let last_block = [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes()].concat();
        let trailer = gzip_trailer(crc32fast::hash(&bytes), length.into());
        write_piece(recipe, &[&GZIP_HEADER[..], &last_block, &bytes, &trailer].concat(), &(0..0))?;
    }
    Ok(())
}

/// `files` are in the tar archive's order.
pub fn write_recipe(mut recipe: impl Write, mut tar: impl Read + Seek, files: &[Deflated]) -> io::Result<()> {
    let (size, mut done) = (tar.seek(SeekFrom::End(0))?, 0);
    for Deflated { in_tar, in_zip, crc32 } in files {
        write_stored(&mut recipe, &mut tar, done..in_tar.start)?;
        write_piece(&mut recipe, &GZIP_HEADER, in_zip)?;
        write_piece(&mut recipe, &gzip_trailer(*crc32, in_tar.end - in_tar.start), &(0..0))?;
        done = in_tar.end;
    }
    write_stored(&mut recipe, &mut tar, done..size)?;
    recipe.flush()
}

/// Reads the gzip file.
pub struct Spliced<R, Z> {
    recipe: io::Take<R>,
    zip: io::Take<Z>,
}

impl<R: BufRead, Z: Read + Seek> Spliced<R, Z> {
    pub fn new(recipe: R, zip: Z) -> Self {
        Self { recipe: recipe.take(0), zip: zip.take(0) }
    }

    fn number(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.recipe.get_mut().read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }
}

impl<R: BufRead, Z: Read + Seek> Read for Spliced<R, Z> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.recipe.limit() == 0 && self.zip.limit() == 0 {
            if self.recipe.get_mut().fill_buf()?.is_empty() {
                return Ok(0);
            }
            let (own, start, borrowed) = (self.number()?, self.number()?, self.number()?);
            self.recipe.set_limit(own);
            self.zip.set_limit(borrowed);
            if borrowed > 0 {
                self.zip.get_mut().seek(SeekFrom::Start(start))?;
            }
        }
        match if self.recipe.limit() > 0 { self.recipe.read(buffer)? } else { self.zip.read(buffer)? } {
            0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        }
    }
}

/// Inflates a zip entry, and fails at its end unless the bytes have their checksum.
pub struct Inflater<R> {
    decoder: flate2::CrcReader<flate2::bufread::DeflateDecoder<R>>,
    crc32: u32,
}

impl<R: BufRead> Inflater<R> {
    pub fn new(deflated: R, crc32: u32) -> Self {
        Self { decoder: flate2::CrcReader::new(flate2::bufread::DeflateDecoder::new(deflated)), crc32 }
    }

    /// How long the deflate stream was. A zip file may count bytes after its end, and a gzip file may not.
    pub fn deflated_size(&self) -> u64 {
        self.decoder.get_ref().total_in()
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(buffer)? {
            0 if !buffer.is_empty() && self.decoder.crc().sum() != self.crc32 => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "a file has another checksum than its archive says"))
            }
            length => Ok(length),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gzip_file_unpacks_to_the_tar_archive_whatever_lies_between_the_files() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tar, mut zip, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for gap in [0, 1, 512, 65_535, 65_536, 200_000] {
            tar.extend((0..gap).map(|_| rng.u8(..)));
            let file: Vec<u8> = (0..rng.usize(1..100_000)).map(|_| rng.u8(..4)).collect();
            let (mut deflated, crc32) = (Vec::new(), crc32fast::hash(&file));
            flate2::read::DeflateEncoder::new(&file[..], flate2::Compression::fast())
                .read_to_end(&mut deflated)
                .unwrap();
            deflated.extend(b"not a part of the stream");
            let (mut inflater, in_tar, in_zip) =
                (Inflater::new(&deflated[..], crc32), tar.len() as u64, zip.len() as u64);
            inflater.read_to_end(&mut tar).unwrap();
            files.push(Deflated {
                in_tar: in_tar..tar.len() as u64,
                in_zip: in_zip..in_zip + inflater.deflated_size(),
                crc32,
            });
            assert!(Inflater::new(&deflated[..], !crc32).read_to_end(&mut Vec::new()).is_err());
            zip.extend(deflated);
        }
        let mut recipe = Vec::new();
        write_recipe(&mut recipe, io::Cursor::new(&tar), &files).unwrap();
        let unpack = |zip: &[u8]| {
            let mut plain = Vec::new();
            flate2::read::MultiGzDecoder::new(Spliced::new(&recipe[..], io::Cursor::new(zip)))
                .read_to_end(&mut plain)
                .map(|_| plain)
        };
        assert!(unpack(&zip).unwrap() == tar);
        assert!(unpack(&zip[..zip.len() - 100]).is_err());
    }
}
