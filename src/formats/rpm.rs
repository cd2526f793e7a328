//! An rpm's headers and its payload. The rpm crate indexes and allocates by what a header claims, so it cannot be
//! given a file that is yet to be trusted.

use std::io::{self, BufRead, Read};

use super::archive;
use crate::model::limits;

const LEAD: usize = 96;
const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const HEADER_MAGIC: [u8; 4] = [0x8e, 0xad, 0xe8, 1];
const INT32: u32 = 4;
const BINARY: u32 = 7;
const TEXTS: [u32; 3] = [6, 8, 9];

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Values by their tags. One that is absent, or lies outside the header, reads as empty.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    index: &'a [u8],
    store: &'a [u8],
}

impl<'a> Header<'a> {
    /// From its two counts on, as a database keeps it.
    pub fn of_blob(blob: &'a [u8]) -> Option<Self> {
        let (index, rest) = blob.get(8..)?.split_at_checked(number(blob, 0)? as usize * 16)?;
        Some(Self { index, store: rest.get(..number(blob, 4)? as usize)? })
    }

    fn entry(self, tag: u32, kinds: &[u32]) -> Option<(&'a [u8], usize)> {
        let entry = self.index.chunks_exact(16).find(|entry| number(entry, 0) == Some(tag))?;
        kinds.contains(&number(entry, 4)?).then_some(())?;
        Some((self.store.get(number(entry, 8)? as usize..)?, number(entry, 12)? as usize))
    }

    pub fn texts(self, tag: u32) -> Vec<String> {
        let all =
            self.entry(tag, &TEXTS).into_iter().flat_map(|(rest, count)| rest.split(|byte| *byte == 0).take(count));
        all.map(|text| String::from_utf8_lossy(text).into_owned()).collect()
    }

    pub fn text(self, tag: u32) -> Option<String> {
        self.texts(tag).into_iter().next()
    }

    pub fn numbers(self, tag: u32) -> Vec<u32> {
        let all = self.entry(tag, &[INT32]).into_iter().flat_map(|(rest, count)| rest.chunks_exact(4).take(count));
        all.filter_map(|four| number(four, 0)).collect()
    }

    pub fn bytes(self, tag: u32) -> Option<&'a [u8]> {
        self.entry(tag, &[BINARY]).and_then(|(rest, count)| rest.get(..count))
    }
}

/// What stands before a package's payload.
pub struct Start {
    signatures: Vec<u8>,
    /// The bytes that the signatures cover.
    pub signed: Vec<u8>,
}

fn exactly(file: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let bytes = limits::read_all(file.take(length), limits::METADATA_BYTES)?;
    (bytes.len() as u64 == length).then_some(bytes).ok_or_else(|| damaged("it breaks off"))
}

fn read_header(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let start = exactly(file, 16)?;
    let counts = number(&start, 8).zip(number(&start, 12)).filter(|_| start.starts_with(&HEADER_MAGIC));
    let (entries, store) = counts.ok_or_else(|| damaged("a header is damaged"))?;
    Ok([start, exactly(file, 16 * u64::from(entries) + u64::from(store))?].concat())
}

impl Start {
    /// Leaves `file` at the payload.
    pub fn read(file: &mut impl Read) -> io::Result<Self> {
        if !exactly(file, LEAD as u64)?.starts_with(&LEAD_MAGIC) {
            return Err(damaged("it is no rpm"));
        }
        let signatures = read_header(file)?;
        exactly(file, (signatures.len().next_multiple_of(8) - signatures.len()) as u64)?;
        Ok(Self { signatures, signed: read_header(file)? })
    }

    fn parsed(bytes: &[u8]) -> Header<'_> {
        bytes.get(8..).and_then(Header::of_blob).unwrap_or(Header { index: &[], store: &[] })
    }

    pub fn header(&self) -> Header<'_> {
        Self::parsed(&self.signed)
    }

    pub fn signatures(&self) -> Header<'_> {
        Self::parsed(&self.signatures)
    }
}

/// Hands each path of a package to `each`, with its mode and its bytes. A link's bytes are its target.
pub fn visit(
    mut file: impl BufRead,
    mut each: impl FnMut(&str, u32, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    Start::read(&mut file)?;
    let mut cpio = limits::capped(archive::decompressed(file)?, limits::LAYER_BYTES);
    loop {
        let start = exactly(&mut cpio, 110)?;
        let field = |place: usize| {
            let digits = str::from_utf8(&start[6 + 8 * place..][..8]).ok().filter(|_| start.starts_with(b"070701"));
            let value = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
            value.ok_or_else(|| damaged("its payload is damaged, or has a file of 4 GB or more"))
        };
        let (mode, size, name_size) = (field(1)?, u64::from(field(6)?), u64::from(field(11)?));
        let name = exactly(&mut cpio, (110 + name_size).next_multiple_of(4) - 110)?;
        let name = String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned();
        if name == "TRAILER!!!" {
            return Ok(());
        }
        let mut bytes = (&mut cpio).take(size);
        each(&archive::clean_path(&name), mode, &mut bytes)?;
        io::copy(&mut bytes, &mut io::sink())?;
        exactly(&mut cpio, size.next_multiple_of(4) - size)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package() -> Vec<u8> {
        let numbers = |all: &[u32]| all.iter().flat_map(|own| own.to_be_bytes()).collect::<Vec<u8>>();
        let header = [&HEADER_MAGIC[..], &numbers(&[0, 1, 4, 1000, 6, 0, 1]), b"toy\0"].concat();
        let member = |name: &str, bytes: &str| {
            let fields = [0, 0o100644, 0, 0, 1, 0, bytes.len(), 0, 0, 0, 0, name.len() + 1, 0];
            let start = format!("070701{}{name}\0", fields.map(|own| format!("{own:08x}")).concat());
            format!("{start:\0<0$}{bytes}", start.len().next_multiple_of(4))
        };
        let payload = member("./usr/a", "text") + &member("TRAILER!!!", "");
        [&LEAD_MAGIC[..], &[0; 92], &header, &[0; 4], &header, payload.as_bytes()].concat()
    }

    #[test]
    fn a_package_is_read_and_no_damage_panics() {
        let read = |bytes: &[u8]| {
            let (start, mut files) = (Start::read(&mut &bytes[..])?, Vec::new());
            visit(bytes, |path, _, own| io::read_to_string(own).map(|text| files.push(format!("{path} {text}"))))?;
            io::Result::Ok((start.header().text(1000), start.signatures().numbers(1000), files))
        };
        let whole = package();
        assert_eq!(read(&whole).unwrap(), (Some("toy".to_owned()), vec![], vec!["usr/a text".to_owned()]));
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..20_000).filter(|_| {
            let mut damaged = whole.clone();
            (0..2).for_each(|_| damaged[random.usize(LEAD..whole.len())] = random.u8(..));
            read(&damaged).is_err()
        });
        assert!(refused.count() > 1000);
    }
}
