//! A wheel's files where pip puts them, with the programs and records that pip and data/python/settle.py write.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::Engine as _;
use serde::{Deserialize, Serialize};
use sha2::Digest;

use super::{Venv, Wheel, bytecode};
use crate::ecosystems::launcher;
use crate::formats::archive::splice::{Deflated, Inflater};
use crate::formats::archive::{LayerWriter, Stat, inner_path};
use crate::model::limits;

/// Where the parts of a wheel go. Every path is absolute.
#[derive(Serialize)]
pub struct Scheme {
    prefix: String,
    site_packages: String,
    headers: String,
    /// What its programs' first line names.
    python: String,
}

impl Scheme {
    /// `None` for a Python whose folders follow no usual rule, or whose path no first line can hold.
    pub fn of(venv: &Venv) -> Option<Self> {
        let scheme = Self::usual(venv);
        let python = &scheme.python;
        let is_usual = python.starts_with('/') && !python.contains(' ') && python.len() <= 120;
        (is_usual && scheme.site_packages.contains("/lib/python")).then_some(scheme)
    }

    /// The folders that the usual rule gives, for any Python.
    pub fn usual(venv: &Venv) -> Self {
        let (own, version) = (venv.installation(), &venv.version);
        let prefix = own.site_packages.rsplit_once("/lib/python").map_or(&*own.folder, |(prefix, _)| prefix);
        let (headers, python) = match venv.in_place() {
            Some(_) => (format!("{prefix}/include/python{version}"), own.program),
            None => (format!("{prefix}/include/site/python{}", version.number), format!("{prefix}/bin/python")),
        };
        Self { prefix: prefix.to_owned(), site_packages: own.site_packages.clone(), headers, python }
    }

    /// Where a member of the wheel of `package` goes, in a layer and for `check --deep`.
    pub fn place(&self, package: &str, member: &str) -> Result<String> {
        let Self { prefix, site_packages, headers, .. } = self;
        Ok(match member.splitn(3, '/').collect::<Vec<_>>()[..] {
            [top, ..] if !top.ends_with(".data") => format!("{site_packages}/{member}"),
            [_, "purelib" | "platlib", rest] => format!("{site_packages}/{rest}"),
            [_, "headers", rest] => format!("{headers}/{package}/{rest}"),
            [_, "data", rest] => format!("{prefix}/{rest}"),
            [_, "scripts", rest] => self.program(rest),
            _ => bail!("{member} belongs nowhere"),
        })
    }

    fn program(&self, name: &str) -> String {
        format!("{}/bin/{name}", self.prefix)
    }

    /// As RECORD names a file.
    fn relative(&self, path: &str) -> String {
        let (from, to): (Vec<_>, Vec<_>) = (self.site_packages.split('/').collect(), path.split('/').collect());
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        "../".repeat(from.len() - shared) + &to[shared..].join("/")
    }
}

/// What a wheel installs.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// Of the wheel itself.
    pub size: u64,
    pub unpacked_size: u64,
    pub has_modules: bool,
    /// Each with a checksum of its bytes.
    pub paths: BTreeMap<String, u32>,
}

struct Member {
    index: usize,
    /// In the wheel.
    name: String,
    path: String,
    size: u64,
    crc32: u32,
    mode: u32,
    is_script: bool,
}

/// Where a wheel's members are in a layer.
#[derive(Default)]
pub struct Written {
    /// By the member's index in the wheel.
    pub starts: BTreeMap<usize, u64>,
    /// In the layer's order.
    pub deflated: Vec<Deflated>,
}

impl Written {
    fn add(
        &mut self,
        layer: &mut LayerWriter,
        own: &Member,
        zip: &mut zip::ZipArchive<BufReader<fs_err::File>>,
    ) -> Result<()> {
        let (raw, stat) = (zip.by_index_raw(own.index)?, Stat::plain(own.mode));
        let is_deflated = raw.compression() == zip::CompressionMethod::Deflated && !raw.encrypted() && own.size > 0;
        let Some(in_zip) = raw.data_start().filter(|_| is_deflated) else {
            drop(raw);
            let start = layer.file(&own.path, stat, own.size, zip.by_index(own.index)?)?;
            self.starts.extend(start.map(|start| (own.index, start)));
            return Ok(());
        };
        let buffer = raw.compressed_size().clamp(1, 256 << 10) as usize;
        let mut inflater = Inflater::new(BufReader::with_capacity(buffer, raw), own.crc32);
        if let Some(start) = layer.file(&own.path, stat, own.size, &mut inflater)? {
            let (in_tar, in_zip) = (start..start + own.size, in_zip..in_zip + inflater.deflated_size());
            self.starts.insert(own.index, start);
            self.deflated.push(Deflated { in_tar, in_zip, crc32: own.crc32 });
        }
        Ok(())
    }
}

pub struct Opened<'a> {
    zip: zip::ZipArchive<BufReader<fs_err::File>>,
    size: u64,
    scheme: &'a Scheme,
    /// The name of its .dist-info folder.
    info: String,
    members: Vec<Member>,
    /// The text of each program of an entry point, by its name.
    launchers: BTreeMap<String, String>,
}

impl<'a> Opened<'a> {
    pub fn new(wheel: &Wheel, file: &Path, scheme: &'a Scheme) -> Result<Self> {
        let zip = zip::ZipArchive::new(BufReader::with_capacity(64 << 10, fs_err::File::open(file)?))?;
        let names: Vec<String> = zip.file_names().map(|name| Ok(name?.into_owned())).collect::<Result<_>>()?;
        let tops = names.iter().filter_map(|name| Some(name.split_once('/')?.0));
        let infos: Vec<&str> =
            tops.filter(|top| top.ends_with(".dist-info")).collect::<BTreeSet<_>>().into_iter().collect();
        let [info] = infos[..] else { bail!("it has {} .dist-info folders", infos.len()) };
        let (size, info) = (fs_err::metadata(file)?.len(), info.to_owned());
        let mut opened = Self { zip, size, scheme, info, members: Vec::new(), launchers: BTreeMap::new() };
        if names.contains(&format!("{}/entry_points.txt", opened.info)) {
            opened.launchers = launchers(&opened.info_text("entry_points.txt")?, &scheme.python)?;
        }
        for (index, name) in names.into_iter().enumerate().filter(|(_, name)| !name.ends_with('/')) {
            let Some((path, is_script)) = opened.place(wheel, &inner_path(name.as_bytes())?)? else { continue };
            let entry = opened.zip.by_index_raw(index)?;
            let is_program = entry.unix_mode().is_some_and(|mode| mode & 0o170_000 == 0o100_000 && mode & 0o111 != 0);
            let (size, crc32, mode) = (entry.size(), entry.crc32(), if is_program { 0o755 } else { 0o644 });
            opened.members.push(Member { index, name, path, size, crc32, mode, is_script });
        }
        Ok(opened)
    }

    fn info_text(&mut self, name: &str) -> Result<String> {
        let entry = self.zip.by_name(&format!("{}/{name}", self.info)).with_context(|| format!("it has no {name}"))?;
        Ok(String::from_utf8(limits::read_all(entry, limits::METADATA_BYTES)?)?)
    }

    /// A member's path, and whether it is a script. `None` for a script that an entry point stands in for.
    fn place(&self, wheel: &Wheel, name: &str) -> Result<Option<(String, bool)>> {
        let is_script =
            name.split_once('/').is_some_and(|(top, rest)| top.ends_with(".data") && rest.starts_with("scripts/"));
        let own = name.rsplit('/').next().unwrap_or(name);
        let stem = [".exe", "-script.py", ".pya"].iter().find_map(|ending| own.strip_suffix(ending));
        if is_script && self.launchers.contains_key(stem.unwrap_or(own)) {
            return Ok(None);
        }
        Ok(Some((self.scheme.place(&wheel.name, name)?, is_script)))
    }

    /// An empty module needs no bytecode, so wheels that only hold libraries need no Python to be laid out.
    fn modules(&self) -> impl Iterator<Item = &Member> {
        let is_module = |own: &&Member| own.path.ends_with(".py") && own.path.starts_with(&self.scheme.site_packages);
        self.members.iter().filter(|own| own.size > 0).filter(is_module)
    }

    pub fn listing(&self) -> Result<Listing> {
        let unpacked_size = self.members.iter().fold(0u64, |sum, own| sum.saturating_add(own.size));
        anyhow::ensure!(unpacked_size <= limits::LAYER_BYTES, "it is larger than the limit (see docs/limits.md)");
        let programs =
            self.launchers.iter().map(|(name, text)| (self.scheme.program(name), crc32fast::hash(text.as_bytes())));
        let paths = self.members.iter().map(|own| (own.path.clone(), own.crc32)).chain(programs).collect();
        Ok(Listing { size: self.size, unpacked_size, has_modules: self.modules().next().is_some(), paths })
    }

    /// Asks for the bytecode of its modules, but for those in `omitted`.
    pub fn send_modules(&mut self, out: &mut dyn Write, omitted: &BTreeSet<String>) -> io::Result<()> {
        let modules = self.modules().filter(|own| !omitted.contains(&own.path));
        for (index, path, size) in modules.map(|own| (own.index, own.path.clone(), own.size)).collect::<Vec<_>>() {
            bytecode::ask(out, &path, size, self.zip.by_index(index)?)?;
        }
        Ok(())
    }

    /// Writes all but the paths in `omitted`. The order and the bytes are part of a layer's digest, which no release may change.
    pub fn write(&mut self, layer: &mut LayerWriter, omitted: &BTreeSet<String>) -> Result<Written> {
        let info = format!("{}/{}", self.scheme.site_packages, self.info);
        let mut added: Vec<(String, u32, Vec<u8>)> = vec![
            (format!("{info}/INSTALLER"), 0o644, "pip\n".into()),
            (format!("{info}/REQUESTED"), 0o644, Vec::new()),
        ];
        added.extend(self.launchers.iter().map(|(name, text)| (self.scheme.program(name), 0o755, text.clone().into())));
        let mut changed = BTreeMap::new();
        for own in self.members.iter().filter(|own| own.is_script) {
            let (mut entry, mut start) = (self.zip.by_index(own.index)?, Vec::new());
            entry.by_ref().take(8).read_to_end(&mut start)?;
            if start == b"#!python" {
                let rest = limits::read_all(entry, limits::METADATA_BYTES)?;
                let body = rest.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
                changed.insert(own.index, [format!("#!{}\n", self.scheme.python).as_bytes(), body].concat());
            }
        }
        let record = self.record(&changed, &added)?;
        added.push((format!("{info}/RECORD"), 0o644, record));
        for (path, mode, bytes) in added.iter().filter(|(path, ..)| !omitted.contains(path)) {
            layer.bytes(path, Stat::plain(*mode), bytes)?;
        }
        let mut written = Written::default();
        // pip writes what is in the .data folder last, and here the first to write a path keeps it.
        self.members.sort_by_key(|own| !own.name.split('/').next().is_some_and(|top| top.ends_with(".data")));
        for own in self.members.iter().filter(|own| !omitted.contains(&own.path)) {
            match changed.get(&own.index) {
                Some(bytes) => layer.bytes(&own.path, Stat::plain(own.mode), bytes)?,
                None => written.add(layer, own, &mut self.zip)?,
            }
        }
        Ok(written)
    }

    fn record(&mut self, changed: &BTreeMap<usize, Vec<u8>>, added: &[(String, u32, Vec<u8>)]) -> Result<Vec<u8>> {
        let (text, scheme) = (self.info_text("RECORD")?, self.scheme);
        let hashed = |path: &str, bytes: &[u8]| {
            let hash = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(sha2::Sha256::digest(bytes));
            [scheme.relative(path), format!("sha256={hash}"), bytes.len().to_string()]
        };
        let mut unlisted: BTreeMap<&str, &Member> = self.members.iter().map(|own| (own.name.as_str(), own)).collect();
        let mut rows: Vec<[String; 3]> = added.iter().map(|(path, _, bytes)| hashed(path, bytes)).collect();
        for row in csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes()).records() {
            let row = row?;
            let [name, hash, size] = [0, 1, 2].map(|column| row.get(column).unwrap_or("").to_owned());
            rows.push(match unlisted.remove(name.as_str()) {
                Some(own) if let Some(bytes) = changed.get(&own.index) => hashed(&own.path, bytes),
                Some(own) => [scheme.relative(&own.path), hash, size],
                None => [name, hash, size],
            });
        }
        rows.extend(unlisted.values().map(|own| [scheme.relative(&own.path), String::new(), String::new()]));
        rows.sort();
        let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        Ok(writer.into_inner()?)
    }
}

fn launchers(entry_points: &str, python: &str) -> Result<BTreeMap<String, String>> {
    let (mut all, mut section) = (BTreeMap::new(), "");
    for line in entry_points.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match section {
            _ if line.starts_with('[') => section = line,
            "[console_scripts]" | "[gui_scripts]" => {
                let (name, text) = launcher(line, python).with_context(|| format!("`{line}` is no entry point"))?;
                all.insert(name.to_owned(), text);
            }
            _ => {}
        }
    }
    Ok(all)
}

/// The least that makes a venv, for when no Python can run to make one. It has no pip and no `activate`.
pub fn write_bare_venv(layer: &mut LayerWriter, venv: &Venv) -> io::Result<()> {
    let (folder, version, interpreter) = (&venv.folder, &venv.version, venv.interpreter());
    layer.folder(&venv.installation().site_packages)?;
    for name in ["python".to_owned(), "python3".to_owned(), format!("python{version}")] {
        layer.link(&format!("{folder}/bin/{name}"), Stat::plain(0o777), &interpreter)?;
    }
    layer.link(&format!("{folder}/lib64"), Stat::plain(0o777), "lib")?;
    let (home, sees_below) = (interpreter.rsplit_once('/').map_or("", |(home, _)| home), venv.below.is_some());
    let settings =
        format!("home = {home}\ninclude-system-site-packages = {sees_below}\nversion = {}\n", version.number);
    layer.bytes(&format!("{folder}/pyvenv.cfg"), Stat::plain(0o644), settings)
}
