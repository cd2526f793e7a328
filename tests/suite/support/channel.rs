//! Toy conda packages on a loopback channel, which stands in for conda-forge.

use std::io::Write;

use serde_json::{Value, json};

use super::{Project, sha256, tar};

/// What stands for the prefix in a package's files.
pub const PLACEHOLDER: &str = "/placeholder_placeholder_placeholder_placeholder";

/// Reads `name version [noarch|arm|bz2][; dependency]...`. A dependency that starts with `?` only constrains.
#[derive(Clone)]
pub struct Build {
    line: String,
    name: &'static str,
    files: Vec<(String, Vec<u8>, u32)>,
}

impl Build {
    /// It installs a file that holds its version.
    pub fn new(line: &str) -> Self {
        let words: Vec<&str> = line.split([' ', ';']).collect();
        Self { line: line.to_owned(), name: "h0_0", files: Vec::new() }
            .file(&format!("share/toy/{}", words[0]), words[1])
    }

    /// With another build string.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.to_owned(), bytes.into(), 0o755));
        self
    }

    /// Its file's name, record and bytes.
    fn pack(&self) -> (String, Value, Vec<u8>) {
        let mut parts = self.line.split(';').map(str::trim);
        let words: Vec<&str> = parts.next().unwrap().split(' ').collect();
        let (constrains, depends): (Vec<&str>, Vec<&str>) = parts.partition(|part| part.starts_with('?'));
        let has = |word| words[2..].contains(&word);
        let subdir = [("noarch", "noarch"), ("arm", "linux-aarch64")].into_iter().find(|(word, _)| has(*word));
        let mut record = json!({
            "name": words[0], "version": words[1], "build": self.name, "build_number": 0,
            "subdir": subdir.map_or("linux-64", |(_, subdir)| subdir),
            "depends": depends, "constrains": constrains.iter().map(|text| &text[1..]).collect::<Vec<_>>(),
        });
        if has("noarch") {
            record["noarch"] = json!("generic");
        }
        let (info, own): (Vec<_>, Vec<_>) =
            self.files.iter().cloned().partition(|(path, ..)| path.starts_with("info/"));
        let path = |(path, bytes, _): &(String, Vec<u8>, u32)| {
            let mut entry =
                json!({"_path": path, "path_type": "hardlink", "sha256": sha256(bytes), "size_in_bytes": bytes.len()});
            if String::from_utf8_lossy(bytes).contains(PLACEHOLDER) {
                entry["prefix_placeholder"] = json!(PLACEHOLDER);
                entry["file_mode"] = json!(if bytes.contains(&0) { "binary" } else { "text" });
            }
            entry
        };
        let paths = json!({"paths_version": 1, "paths": own.iter().map(path).collect::<Vec<_>>()});
        let json_file =
            |name: &str, value: &Value| (format!("info/{name}.json"), value.to_string().into_bytes(), 0o644);
        let info = [info, vec![json_file("index", &record), json_file("paths", &paths)]].concat();
        let stem = format!("{}-{}-{}", words[0], words[1], self.name);
        let (file, bytes) = if has("bz2") {
            let mut packed = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            packed.write_all(&tar(&[own, info].concat())).unwrap();
            (format!("{stem}.tar.bz2"), packed.finish().unwrap())
        } else {
            let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
            for (part, files) in [("pkg", own), ("info", info)] {
                let options = zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
                zip.start_file(format!("{part}-{stem}.tar.zst"), options).unwrap();
                zip.write_all(&zstd::encode_all(&tar(&files)[..], 1).unwrap()).unwrap();
            }
            (format!("{stem}.conda"), zip.finish().unwrap().into_inner())
        };
        (record["size"], record["sha256"]) = (json!(bytes.len()), json!(sha256(&bytes)));
        (file, record, bytes)
    }
}

pub fn builds(lines: &str) -> Vec<Build> {
    lines.lines().filter(|line| !line.trim().is_empty()).map(Build::new).collect()
}

impl Project {
    /// Replaces all that a channel offers. Its settings find every channel on its own server.
    pub fn channel(&self, name: &str, builds: &[Build]) {
        self.server.remove(&format!("/channels/{name}/"));
        let packed: Vec<_> = builds.iter().map(Build::pack).collect();
        for subdir in ["linux-64", "linux-aarch64", "noarch"] {
            let mut index = json!({"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}});
            for (file, record, bytes) in packed.iter().filter(|(_, record, _)| record["subdir"] == subdir) {
                index[if file.ends_with(".conda") { "packages.conda" } else { "packages" }][file] = record.clone();
                self.server.put(&format!("channels/{name}/{subdir}/{file}"), bytes.clone());
            }
            self.server
                .put(&format!("channels/{name}/{subdir}/repodata.json"), serde_json::to_string_pretty(&index).unwrap());
        }
    }

    /// Lets it reach the real conda-forge, with the cache that is kept between runs.
    pub fn with_conda_forge(mut self) -> Self {
        self.cache = super::kept("cache");
        let path = self.scratch.path().join("settings.yaml");
        let text = std::fs::read_to_string(&path).unwrap();
        let kept: String = text
            .lines()
            .filter(|line| !line.starts_with("conda-channel-alias"))
            .map(|line| format!("{line}\n"))
            .collect();
        std::fs::write(path, kept).unwrap();
        self
    }
}
