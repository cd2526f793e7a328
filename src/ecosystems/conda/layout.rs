//! A prefix as a tar archive, with the files and records that conda itself would write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::info::{Info, InfoPath};
use crate::ecosystems::launcher;
use crate::formats::archive::conda::{Entry, Part, visit};
use crate::formats::archive::{Access, LayerWriter, Stat, Tree, ancestors};
use crate::model::{CondaPrefix, Sha256, limits};

/// Where a package's path ends up, below the prefix.
pub fn placed(path: &str, is_noarch_python: bool, site_packages: Option<&str>) -> String {
    match (is_noarch_python, path.split_once('/'), site_packages) {
        (true, Some(("site-packages", rest)), Some(site_packages)) => format!("{site_packages}/{rest}"),
        (true, Some(("python-scripts", rest)), _) => format!("bin/{rest}"),
        _ => path.to_owned(),
    }
}

/// What one package of a prefix installs, by paths below the prefix.
#[derive(Default)]
pub struct Listing {
    pub paths: Vec<String>,
    /// Those that a later package writes with other bytes.
    pub omitted: BTreeSet<String>,
    /// It has files behind another package's link, or has such a link. All of these must be written together.
    pub shares_links: bool,
}

/// `infos` are those of `prefix.files`.
pub fn listings(prefix: &CondaPrefix, infos: &[Info]) -> Vec<Listing> {
    let mut all: Vec<Listing> = infos.iter().map(|_| Listing::default()).collect();
    let mut writers: HashMap<String, Vec<(usize, &InfoPath)>> = HashMap::new();
    for (package, (record, info)) in prefix.records.iter().zip(infos).enumerate() {
        for own in &info.paths {
            let path = placed(&own.path, record["noarch"] == "python", prefix.site_packages.as_deref());
            writers.entry(path.clone()).or_default().push((package, own));
            all[package].paths.push(path);
        }
    }
    for (path, these) in &writers {
        let hash = |own: &InfoPath| own.rest.get("sha256").cloned();
        let Some(((_, last), earlier)) = these.split_last() else { continue };
        for (package, _) in earlier.iter().filter(|(_, own)| hash(own).is_none() || hash(own) != hash(last)) {
            all[*package].omitted.insert(path.clone());
        }
        for (other, _) in ancestors(path).filter_map(|folder| writers.get(folder)).flatten() {
            for (package, _) in these.iter().filter(|(package, _)| package != other) {
                (all[*package].shares_links, all[*other].shares_links) = (true, true);
            }
        }
    }
    all
}

/// The whole prefix as one archive. `files` are those of `prefix.files`.
pub fn write(mut out: impl Write, prefix: &CondaPrefix, files: &[PathBuf]) -> Result<()> {
    let read = |file: &PathBuf| Info::read(BufReader::new(fs_err::File::open(file)?));
    let (infos, below) = (files.iter().map(read).collect::<Result<Vec<_>>>()?, Tree::default());
    let mut layer = LayerWriter::new(&mut out, &below).within(&prefix.folder);
    let mut writer = Writer { prefix, layer: &mut layer };
    for (((record, file), info), listing) in prefix.records.iter().zip(files).zip(&infos).zip(listings(prefix, &infos))
    {
        writer.package(record, file, info, &listing.omitted)?;
    }
    writer.history()?;
    Ok(layer.finish().map(drop)?)
}

pub struct Writer<'a, 'l> {
    pub prefix: &'a CondaPrefix,
    pub layer: &'a mut LayerWriter<'l>,
}

impl Writer<'_, '_> {
    fn text(&mut self, path: &str, mode: u32, text: &str) -> std::io::Result<()> {
        self.layer.bytes(&format!("{}/{path}", self.prefix.folder), Stat::plain(mode), text)
    }

    pub fn history(&mut self) -> std::io::Result<()> {
        self.text("conda-meta/history", 0o644, &self.prefix.history)
    }

    pub fn package(&mut self, record: &Value, file: &Path, info: &Info, omitted: &BTreeSet<String>) -> Result<()> {
        self.unpack(record, file, info, omitted).with_context(|| format!("cannot unpack {}", record["fn"]))
    }

    fn unpack(&mut self, record: &Value, file: &Path, info: &Info, omitted: &BTreeSet<String>) -> Result<()> {
        let (prefix, is_noarch) = (self.prefix, record["noarch"] == "python");
        let place = |path: &str| placed(path, is_noarch, prefix.site_packages.as_deref());
        let mut paths: BTreeMap<String, InfoPath> = info
            .paths
            .iter()
            .map(|own| (place(&own.path), InfoPath { path: place(&own.path), ..own.clone() }))
            .collect();
        visit(BufReader::new(fs_err::File::open(file)?), Part::Files, |path, entry| match place(path) {
            own if omitted.contains(&own) => Ok(()),
            own => self.entry(path, entry, paths.get_mut(&own), &|path| format!("{}/{}", prefix.folder, place(path))),
        })?;
        let made = |path: String, kind: &str| {
            (
                path.clone(),
                InfoPath {
                    path,
                    rest: [("path_type".to_owned(), json!(kind))].into_iter().collect(),
                    ..InfoPath::default()
                },
            )
        };
        if let (true, Some(site_packages), Some(tag)) = (is_noarch, &prefix.site_packages, &prefix.bytecode_tag) {
            let bytecode = |path: &String| {
                let (folder, name) =
                    path.strip_suffix(".py").filter(|_| path.starts_with(site_packages))?.rsplit_once('/')?;
                Some(made(format!("{folder}/__pycache__/{name}.{tag}.pyc"), "pyc_file"))
            };
            paths.extend(paths.keys().filter_map(bytecode).collect::<Vec<_>>());
            for point in &info.entry_points {
                let (name, script) = launcher(point, &format!("{}/bin/python", prefix.folder))
                    .with_context(|| format!("`{point}` is no entry point"))?;
                self.text(&format!("bin/{name}"), 0o755, &script)?;
                paths.extend([made(format!("bin/{name}"), "unix_python_entry_point")]);
            }
        }
        let mut meta = record.clone();
        meta["files"] = json!(paths.keys().collect::<Vec<_>>());
        meta["paths_data"] = json!({"paths_version": 1, "paths": paths.values().collect::<Vec<_>>()});
        let stem = crate::model::wording::join(
            ["name", "version", "build"].iter().filter_map(|key| record[key].as_str()),
            "-",
        );
        Ok(self.text(&format!("conda-meta/{stem}.json"), 0o644, &serde_json::to_string_pretty(&meta)?)?)
    }

    fn entry(
        &mut self,
        path: &str,
        entry: &mut Entry,
        own: Option<&mut InfoPath>,
        place: &dyn Fn(&str) -> String,
    ) -> Result<()> {
        let (path, kind, mode) = (place(path), entry.header().entry_type(), entry.header().mode()?);
        // The bytecode in a package counts only while its source has this time.
        let time = entry.header().mtime()?;
        let stat = Stat { access: Access::of_root(if mode & 0o100 == 0 { 0o644 } else { 0o755 }), time };
        match (kind, own.map(|own| (own.prefix_placeholder.clone(), own))) {
            (tar::EntryType::Directory, Some(_)) => self.layer.folder(&path)?,
            (tar::EntryType::Directory | tar::EntryType::XGlobalHeader, _) => {}
            (_, Some((Some(old), own))) if kind.is_file() => {
                let bytes = limits::read_all(entry, limits::INDEX_BYTES)?;
                let bytes = match own.file_mode.as_deref() {
                    Some("binary") => relocated_binary(bytes, old.as_bytes(), self.prefix.folder.as_bytes())?,
                    _ => replaced(&bytes, old.as_bytes(), self.prefix.folder.as_bytes()),
                };
                own.rest.insert("sha256_in_prefix".to_owned(), json!(Sha256::of_reader(&bytes[..])?));
                self.layer.bytes(&path, stat, bytes)?;
            }
            _ => self.layer.copy(&path, stat, entry, place)?,
        }
        Ok(())
    }
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut out, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for start in memchr::memmem::find_iter(bytes, old).filter(|_| !old.is_empty()) {
        out.extend([&bytes[done..start], new].concat());
        done = start + old.len();
    }
    out.extend(&bytes[done..]);
    out
}

/// Each C string keeps its place and is filled up with zeros, so that no offset in the file moves.
fn relocated_binary(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    if new.len() > old.len() {
        bail!("it takes a prefix of at most {} characters", old.len());
    }
    let mut done = 0;
    while let Some(start) = memchr::memmem::find(&bytes[done..], old).map(|start| done + start) {
        done = memchr::memchr(0, &bytes[start + old.len()..]).map_or(bytes.len(), |end| start + old.len() + end);
        let mut string = replaced(&bytes[start..done], old, new);
        string.resize(done - start, 0);
        bytes[start..done].copy_from_slice(&string);
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_keeps_its_length_and_every_offset() {
        let bytes = b"a\0/long/old/lib:/long/old/x\0b\0/long/old".to_vec();
        let expected = b"a\0/p/lib:/p/x\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0b\0/p\0\0\0\0\0\0\0";
        assert_eq!(relocated_binary(bytes, b"/long/old", b"/p").unwrap(), expected);
        assert!(relocated_binary(Vec::new(), b"/a", b"/longer").is_err());
    }
}
