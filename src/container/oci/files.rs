//! The few files of an image that matter here, kept in memory. Nothing of a layer is ever written to disk by its path.

use std::collections::BTreeMap;
use std::io::{self, Read};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::formats::archive::{clean_path, is_below};
use crate::model::{Os, limits};

/// The files and folders that are kept, beside whatever looks like a key.
pub const KEPT: [&str; 17] = [
    "var/lib/dpkg/status",
    "etc/os-release",
    "usr/lib/os-release",
    "etc/apt",
    "etc/ld.so.conf.d",
    "usr/share/keyrings",
    "usr/bin/rpm",
    "var/lib/rpm/Packages",
    "var/lib/rpm/rpmdb.sqlite",
    "var/lib/rpm/rpmdb.sqlite-wal",
    "usr/lib/sysimage/rpm/rpmdb.sqlite",
    "usr/lib/sysimage/rpm/rpmdb.sqlite-wal",
    "etc/yum.repos.d",
    "etc/yum/vars",
    "etc/dnf",
    "etc/pki/rpm-gpg",
    "usr/lib/sysimage/rpm/Packages",
];

#[derive(Clone, Serialize, Deserialize)]
enum Entry {
    Text(String),
    Base64(String),
    Link(String),
}

/// By path, without the leading slash.
#[derive(Default, Serialize, Deserialize)]
pub struct ImageFiles(BTreeMap<String, Entry>);

/// A source may name a key anywhere, so whatever looks like a key is kept. apt's passwords are not.
fn is_kept(path: &str, size: u64) -> bool {
    let is_key = [".gpg", ".asc", ".pgp", ".pub", ".key"].iter().any(|ending| path.ends_with(ending))
        && size < 256 << 10
        && !path.contains("site-packages");
    (is_key || KEPT.iter().any(|kept| is_below(path, kept)))
        && !path.starts_with("etc/apt/auth.conf")
        && !path.starts_with("etc/apt/apt.conf")
}

/// One of dnf's files of settings.
fn without_passwords(text: String) -> String {
    let is_password = |line: &&str| line.split_once('=').is_some_and(|(key, _)| key.trim().ends_with("password"));
    text.lines().filter(|line| !is_password(line)).map(|line| crate::model::without_credentials(line) + "\n").collect()
}

impl ImageFiles {
    /// Lays a tar archive, whose paths are relative to `folder`, over what is here.
    pub fn apply(&mut self, archive: impl Read, folder: &str) -> io::Result<()> {
        let (mut added, mut budget) = (BTreeMap::new(), limits::BASE_KEPT_BYTES);
        for entry in tar::Archive::new(limits::capped(archive, limits::LAYER_BYTES)).entries()? {
            let mut entry = entry?;
            let path = clean_path(&format!("{folder}/{}", String::from_utf8_lossy(&entry.path_bytes())));
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
            let kind = entry.header().entry_type();
            // A whiteout hides what lower layers have, and never what its own layer adds.
            if let Some(hidden) = name.strip_prefix(".wh.") {
                let hidden =
                    if hidden == ".wh..opq" { parent.to_owned() } else { clean_path(&format!("{parent}/{hidden}")) };
                self.0.retain(|known, _| !is_below(known, &hidden));
            } else if !kind.is_dir() && is_kept(&path, entry.size()) {
                let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
                let kept = match kind {
                    tar::EntryType::Symlink if !target.starts_with('/') => {
                        Entry::Link(clean_path(&format!("{parent}/{target}")))
                    }
                    tar::EntryType::Symlink => Entry::Link(clean_path(&target)),
                    tar::EntryType::Link => Entry::Link(clean_path(&format!("{folder}/{target}"))),
                    _ => {
                        let most = if parent.ends_with("/rpm") { budget } else { budget.min(limits::METADATA_BYTES) };
                        let bytes = limits::read_all(&mut entry, most)?;
                        budget -= bytes.len() as u64;
                        let text = |text| {
                            Entry::Text(if path.ends_with(".repo") || path.ends_with("dnf.conf") {
                                without_passwords(text)
                            } else {
                                text
                            })
                        };
                        String::from_utf8(bytes)
                            .map_or_else(|binary| Entry::Base64(STANDARD.encode(binary.as_bytes())), text)
                    }
                };
                budget = budget.checked_sub(512).ok_or(io::ErrorKind::FileTooLarge)?;
                added.insert(path, kept);
            }
        }
        for path in added
            .keys()
            .filter(|path| self.0.range(format!("{path}/")..).next().is_some_and(|(known, _)| is_below(known, path)))
            .cloned()
            .collect::<Vec<_>>()
        {
            self.0.retain(|known, _| !is_below(known, &path));
        }
        self.0.extend(added);
        Ok(())
    }

    /// Drops a file, or a folder with all that it holds.
    pub fn remove(&mut self, path: &str) {
        self.0.retain(|known, _| !is_below(known, path));
    }

    pub fn put(&mut self, path: &str, text: String) {
        self.0.insert(path.to_owned(), Entry::Text(text));
    }

    pub fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        let mut entry = self.0.get(&clean_path(path))?;
        for _ in 0..8 {
            match entry {
                Entry::Text(text) => return Some(text.clone().into_bytes()),
                Entry::Base64(encoded) => return STANDARD.decode(encoded).ok(),
                Entry::Link(target) => entry = self.0.get(target)?,
            }
        }
        None
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.bytes(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The paths that start with `prefix`, in order.
    pub fn paths_in<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str).filter(move |path| path.starts_with(prefix))
    }

    pub fn texts_in<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, String)> {
        self.paths_in(prefix).filter_map(|path| Some((path, self.text(path)?)))
    }

    pub fn os(&self) -> Option<Os> {
        Some(Os::parse(&self.text("etc/os-release").or_else(|| self.text("usr/lib/os-release"))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(files: &[(&str, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, text) in files {
            archive
                .append_data(&mut crate::formats::archive::tar_header(text.len() as u64, 0o644), path, text.as_bytes())
                .unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn whiteouts_hide_lower_layers_only() {
        let mut contents = ImageFiles::default();
        contents
            .apply(
                &layer(&[("etc/apt/a", "1"), ("etc/apt/ab", "1"), ("./etc/apt/d/x", "1"), ("opt/other", "1")])[..],
                "",
            )
            .unwrap();
        contents
            .apply(&layer(&[("etc/apt/.wh.a", ""), ("etc/apt/d/y", "2"), ("etc/apt/d/.wh..wh..opq", "")])[..], "")
            .unwrap();
        assert_eq!(contents.paths_in("").collect::<Vec<_>>(), ["etc/apt/ab", "etc/apt/d/y"]);
    }
}
