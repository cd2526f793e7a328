//! Packs a repodata.json by name, so that one name's records can be read without the others.

use std::collections::BTreeMap;
use std::io::BufReader;

use anyhow::Result;
use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::formats::archive;
use crate::model::{limits, wording};

/// A table of names with each name's records as zstd frames, and the index's `base_url`. The JSON is streamed, since conda-forge's has hundreds of megabytes.
pub fn compact(body: &[u8]) -> Result<(Vec<u8>, Option<String>)> {
    let json = BufReader::with_capacity(256 << 10, limits::capped(archive::decompressed(body)?, limits::INDEX_BYTES));
    let mut packer = Packer::default();
    serde_json::Deserializer::from_reader(json).deserialize_map(Top(&mut packer))?;
    packer.flush()?;
    let table: Vec<(&String, usize)> = packer.frames.iter().map(|(name, frames)| (name, frames.len())).collect();
    let mut bytes = serde_json::to_vec(&table)?;
    packer.frames.into_values().for_each(|frames| bytes.extend(frames));
    Ok((bytes, packer.base_url))
}

/// Packs each run of one name's records.
#[derive(Default)]
struct Packer {
    frames: BTreeMap<String, Vec<u8>>,
    name: String,
    run: Vec<u8>,
    base_url: Option<String>,
}

impl Packer {
    fn flush(&mut self) -> std::io::Result<()> {
        if !self.run.is_empty() {
            let frame = zstd::bulk::compress(&std::mem::take(&mut self.run), 1)?;
            self.frames.entry(self.name.clone()).or_default().extend(frame);
        }
        Ok(())
    }

    fn add(&mut self, file: &str, record: &RawValue) -> std::io::Result<()> {
        let name = file.rsplitn(3, '-').last().unwrap_or(file).to_lowercase();
        if name != self.name || self.run.len() > 8 << 20 {
            self.flush()?;
            self.name = name;
        }
        let start = self.run.len();
        serde_json::to_writer(&mut self.run, &(file, record))?;
        // In JSON, a line break can only be white space.
        self.run[start..].iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b' ' } else { *byte });
        self.run.push(b'\n');
        Ok(())
    }
}

struct Top<'a>(&'a mut Packer);
/// The `v3` key, which has the records of each ending under that ending.
struct ByEnding<'a>(&'a mut Packer);
/// With the ending that its keys lack.
struct Records<'a>(&'a mut Packer, &'static str);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a channel's index")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "packages" | "packages.conda" => map.next_value_seed(Records(self.0, ""))?,
                "v3" => map.next_value_seed(ByEnding(self.0))?,
                "info" => self.0.base_url = map.next_value::<Value>()?["base_url"].as_str().map(str::to_owned),
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ByEnding<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ByEnding<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("records by their file's ending")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "conda" => map.next_value_seed(Records(self.0, ".conda"))?,
                "tar.bz2" => map.next_value_seed(Records(self.0, ".tar.bz2"))?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Records<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Records<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("records by their file's name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((file, record)) = map.next_entry::<String, Box<RawValue>>()? {
            self.0
                .add(&(file + self.1), &record)
                .map_err(|error| serde::de::Error::custom(wording::root_cause(&error)))?;
        }
        Ok(())
    }
}
