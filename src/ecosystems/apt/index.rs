//! A Packages file in a compact, sorted form that is searched where it lies, so that loading it parses nothing.
//!
//! The form is three sections of sorted lines, parted by NUL bytes: one line of tab-separated fields for each package,
//! one `name<TAB>provider` line for each Provides, and one line for each stanza that was left out.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{self, Read};
use std::ops::Range;

use super::deb822::{self, Stanza};
use super::{Archive, Control, Version};
use crate::model::{Name, Timestamp};

/// The name under which the Essential packages are listed as providers.
pub const ESSENTIAL: &str = "*essential";
pub const CERTIFICATES: &str = "ca-certificates";
pub const TIME_ZONES: &str = "tzdata";
const LARGEST_STANZA: usize = 16 << 20;

/// The name under which the packages that recommend [`CERTIFICATES`] or [`TIME_ZONES`] are listed as providers.
pub fn recommenders_of(name: &str) -> String {
    format!("*recommends-{name}")
}

pub struct Index {
    text: String,
    packages: Range<usize>,
    provides: Range<usize>,
}

pub struct Record {
    pub control: Control,
    pub archive: Archive,
    pub rank: u32,
}

impl Index {
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let second = memchr::memrchr(0, &bytes)?;
        let first = memchr::memrchr(0, &bytes[..second])?;
        Some(Self { text: String::from_utf8(bytes).ok()?, packages: 0..first, provides: first + 1..second })
    }

    /// Every version of `name`, or why its line is unusable.
    pub fn records<'a>(
        &'a self,
        name: &'a str,
        source: &'a Name,
        listed: Option<&'a Timestamp>,
    ) -> impl Iterator<Item = Result<Record, String>> {
        lookup(&self.text[self.packages.clone()], name).map(move |line| {
            let mut fields = line.split('\t');
            let mut next = || fields.next().unwrap_or_default();
            let (version, architecture, path, size, sha256, rank) = (next(), next(), next(), next(), next(), next());
            let size = size.parse().map_err(|_| format!("`{size}` is not a size"))?;
            let archive = Archive {
                source: source.clone(),
                path: path.parse()?,
                size,
                sha256: sha256.to_lowercase().parse()?,
                listed: listed.cloned(),
            };
            Ok(Record {
                control: Control::new(name, version, architecture, fields)?,
                archive,
                rank: rank.parse().unwrap_or(0),
            })
        })
    }

    pub fn providers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        lookup(&self.text[self.provides.clone()], name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.text[self.packages.clone()].lines().filter_map(|line| line.split('\t').next())
    }

    pub fn names_starting<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        let names = lines_from(&self.text[self.packages.clone()], start).filter_map(|line| line.split('\t').next());
        names.take_while(move |name| name.starts_with(start))
    }

    /// The packages that declare both Replaces and Breaks or Conflicts on `name`: how Debian marks a successor.
    pub fn successors(&self, name: &str) -> Vec<&str> {
        let section = &self.text[self.packages.clone()];
        let names = |field: Option<&&str>| field.is_some_and(|field| names_in(field).any(|theirs| theirs == name));
        let successor = |position: usize| {
            let line = section[section[..position].rfind('\n').map_or(0, |end| end + 1)..].lines().next()?;
            let fields: Vec<&str> = line.split('\t').collect();
            let field = |wanted: &str| fields.get(7 + Control::FIELDS.iter().position(|theirs| *theirs == wanted)?);
            (names(field("replaces")) && (names(field("breaks")) || names(field("conflicts")))).then(|| fields[0])
        };
        memchr::memmem::find_iter(section.as_bytes(), name).take(2000).filter_map(successor).collect()
    }

    pub fn skipped(&self) -> std::str::Lines<'_> {
        self.text[self.provides.end + 1..].lines()
    }
}

/// The rest of each line that starts with `key` and a tab.
fn lookup<'a>(section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    lines_from(section, key).map_while(move |line| line.strip_prefix(key)?.strip_prefix('\t'))
}

/// The lines from the first whose first field is not before `key`, by binary search.
fn lines_from<'a>(section: &'a str, key: &str) -> std::str::Lines<'a> {
    let bytes = section.as_bytes();
    let (mut low, mut high) = (0, bytes.len());
    while low < high {
        let start = memchr::memrchr(b'\n', &bytes[low..low + (high - low) / 2]).map_or(low, |end| low + end + 1);
        let line = &bytes[start..];
        if &line[..memchr::memchr(b'\t', line).unwrap_or(line.len())] < key.as_bytes() {
            low = start + memchr::memchr(b'\n', line).map_or(line.len(), |end| end + 1);
        } else {
            high = start;
        }
    }
    section[low..].lines()
}

fn names_in(field: &str) -> impl Iterator<Item = &str> {
    field.as_bytes().split(|byte| matches!(byte, b',' | b'|')).filter_map(move |relation| {
        let relation = relation.trim_ascii_start();
        let start = relation.as_ptr() as usize - field.as_ptr() as usize;
        let length = relation
            .iter()
            .position(|byte| matches!(byte, b' ' | b'(' | b':' | b'\t' | b'\r' | b'\n'))
            .unwrap_or(relation.len());
        field.get(start..start + length).filter(|name| !name.is_empty())
    })
}

/// Turns a Packages file into the compact form, reading it in pieces.
pub fn compact(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let (mut builder, mut pending) = (Builder::default(), Vec::new());
    loop {
        let ended = reader.by_ref().take(1 << 20).read_to_end(&mut pending)? == 0;
        let boundary =
            || memchr::memmem::rfind(&pending, b"\n\n").or_else(|| memchr::memmem::rfind(&pending, b"\r\n\r\n"));
        let whole = if ended { pending.len() } else { boundary().unwrap_or(0) };
        deb822::stanzas(&encoding_rs::UTF_8.decode_without_bom_handling(&pending[..whole]).0)
            .for_each(|stanza| builder.add(&stanza));
        pending.drain(..whole);
        if ended {
            return Ok(builder.finish());
        }
        if pending.len() > LARGEST_STANZA {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "one of its entries is larger than 16 MiB"));
        }
    }
}

/// The keys of `ranks` are hashes already.
#[derive(Default)]
struct Unhashed(u64);

impl Hasher for Unhashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = fnv(bytes);
    }
    fn write_u64(&mut self, value: u64) {
        self.0 = value ^ (value >> 29);
    }
    fn finish(&self) -> u64 {
        self.0
    }
}

fn fnv(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

#[derive(Default)]
struct Builder {
    text: Vec<u8>,
    /// Each line's range in `text`, and the length of its name.
    lines: Vec<(Range<usize>, usize)>,
    provides: Vec<String>,
    skipped: Vec<String>,
    ranks: HashMap<u64, u32, BuildHasherDefault<Unhashed>>,
    stanzas: usize,
}

impl Builder {
    fn rank(&mut self, name: &str) -> u32 {
        let next = self.ranks.len() as u32;
        *self.ranks.entry(fnv(name.as_bytes())).or_insert(next)
    }

    fn add(&mut self, stanza: &Stanza) {
        const NEEDED: [&str; 6] = ["Package", "Version", "Architecture", "Filename", "Size", "SHA256"];
        self.stanzas += 1;
        let needed = NEEDED.map(|field| stanza.get(field).unwrap_or_default());
        let [name, version, ..] = needed;
        let fault = match needed.iter().position(|value| value.is_empty()) {
            Some(missing) => Some(format!("it has no {} field", NEEDED[missing])),
            None if stanza.broken => Some("it has a line that is no field".to_owned()),
            None if !Version::is_valid(version) || !name.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Some("its name or version is not valid".to_owned())
            }
            None => None,
        };
        if let Some(fault) = fault {
            let which = [name, needed[3]]
                .into_iter()
                .find(|text| !text.is_empty())
                .map_or(format!("entry {}", self.stanzas), |text| text.escape_debug().to_string());
            self.skipped.extend((self.skipped.len() < 1000).then(|| format!("{which}: {fault}")));
            return;
        }
        let rank = self.rank(name).to_string();
        for field in [
            "Pre-Depends",
            "Depends",
            "Conflicts",
            "Breaks",
            "Recommends",
            "Suggests",
            "Replaces",
            "Enhances",
            "Provides",
        ] {
            names_in(stanza.get(field).unwrap_or_default()).for_each(|other| _ = self.rank(other));
        }
        let optional = Control::FIELDS.map(|field| {
            stanza.get(field).or_else(|| stanza.get("Important").filter(|_| field == "protected")).unwrap_or_default()
        });
        let start = self.text.len();
        for value in needed.iter().chain([&rank.as_str()]).chain(&optional) {
            let from = self.text.len();
            self.text.extend_from_slice(value.as_bytes());
            self.text[from..].iter_mut().for_each(|byte| *byte = (*byte).max(b' '));
            self.text.push(b'\t');
        }
        self.text.pop();
        self.text.push(b'\n');
        self.lines.push((start..self.text.len(), name.len()));
        let provided =
            names_in(stanza.get("Provides").unwrap_or_default()).chain(stanza.is_yes("Essential").then_some(ESSENTIAL));
        self.provides.extend(
            provided
                .filter(|other| other.bytes().all(|byte| byte.is_ascii_graphic()))
                .map(|other| format!("{other}\t{name}\n")),
        );
        let recommended = names_in(stanza.get("Recommends").unwrap_or_default());
        let data = recommended.filter(|other| matches!(*other, CERTIFICATES | TIME_ZONES));
        self.provides.extend(data.map(|other| format!("{}\t{name}\n", recommenders_of(other))));
    }

    fn finish(mut self) -> Vec<u8> {
        self.lines.sort_by_key(|(line, name)| &self.text[line.start..line.start + name]);
        self.provides.sort_unstable();
        self.provides.dedup();
        let rest = format!("\0{}\0{}", self.provides.concat(), self.skipped.join("\n"));
        let mut bytes = Vec::with_capacity(self.text.len() + rest.len());
        self.lines.iter().for_each(|(line, _)| bytes.extend_from_slice(&self.text[line.clone()]));
        bytes.extend_from_slice(rest.as_bytes());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_name_and_skips_broken_stanzas() {
        let hash = "a".repeat(64);
        let names = ["b", "a", "a-b", "a+", "ab", "a", "z"];
        let stanza = |name| {
            format!(
                "Package: {name}\nVersion: 1\nArchitecture: all\nFilename: x\nSize: 1\nSHA256: {hash}\nProvides: v,\n w (= 1)\n\n"
            )
        };
        let text = format!("{}Version: 2\nFilename: ./lost.deb\n", names.map(stanza).concat());
        let index = Index::from_bytes(compact(text.as_bytes()).unwrap()).unwrap();
        let source = "test".parse().unwrap();
        for name in names.iter().chain(&["", "0", "aa", "zz"]) {
            assert_eq!(
                index.records(name, &source, None).flatten().count(),
                names.iter().filter(|other| *other == name).count(),
                "{name}"
            );
        }
        assert_eq!(index.names_starting("a").collect::<Vec<_>>(), ["a", "a", "a+", "a-b", "ab"]);
        assert_eq!(index.providers("w").count(), 6);
        assert_eq!(index.skipped().collect::<Vec<_>>(), ["./lost.deb: it has no Package field"]);
    }
}
