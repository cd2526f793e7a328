//! Real .deb files in a signed repository.

use std::time::{Duration, SystemTime};

use pgp::composed::{CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::types::Password;

use super::{Server, gzip, sha256, tar};

#[derive(Clone)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub architecture: String,
    pub is_held: bool,
    fields: String,
    files: Vec<(String, Vec<u8>, u32)>,
    scripts: Vec<(String, Vec<u8>, u32)>,
}

impl Package {
    /// Reads `name version [hold] [amd64|arm64][; Field: value]...`. It installs a file that holds its version.
    pub fn new(line: &str) -> Self {
        let mut parts = line.split(';').map(str::trim);
        let words: Vec<&str> = parts.next().unwrap().split_whitespace().collect();
        let package = Self {
            name: words[0].to_owned(),
            version: words[1].to_owned(),
            architecture: words[2..].iter().find(|word| **word != "hold").unwrap_or(&"all").to_string(),
            is_held: words.contains(&"hold"),
            fields: parts.map(|field| format!("{field}\n")).collect(),
            files: Vec::new(),
            scripts: Vec::new(),
        };
        package.file(&format!("usr/share/toy/{}", words[0]), words[1])
    }

    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.to_owned(), bytes.into(), 0o755));
        self
    }

    pub fn postinst(self, script: &str) -> Self {
        self.control_file("postinst", &format!("#!/bin/sh -e\n{script}\n"))
    }

    pub fn control_file(mut self, name: &str, text: &str) -> Self {
        self.scripts.push((name.to_owned(), text.into(), if text.starts_with("#!") { 0o755 } else { 0o644 }));
        self
    }

    pub fn control(&self) -> String {
        let Self { name, version, architecture, fields, .. } = self;
        format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMaintainer: none\n{fields}Description: a toy\n"
        )
    }

    fn deb(&self) -> Vec<u8> {
        let control = [vec![("control".to_owned(), self.control().into(), 0o644)], self.scripts.clone()].concat();
        // One with a list of hashes is to look as dpkg-deb makes them, with `./` before each name.
        let is_usual = self.scripts.iter().any(|(name, ..)| name == "md5sums");
        let data = if is_usual { dotted(&tar(&self.files)) } else { tar(&self.files) };
        let mut archive = ar::Builder::new(Vec::new());
        for (name, bytes) in [("debian-binary", b"2.0\n".to_vec()), ("control.tar", tar(&control)), ("data.tar", data)]
        {
            archive.append(&ar::Header::new(name.into(), bytes.len() as u64), &bytes[..]).unwrap();
        }
        archive.into_inner().unwrap()
    }
}

fn dotted(plain: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for entry in tar::Archive::new(plain).entries().unwrap().map(Result::unwrap) {
        let (mut header, name) = (entry.header().clone(), [b"./", &*entry.path_bytes()].concat());
        header.as_old_mut().name[..name.len()].copy_from_slice(&name);
        header.set_cksum();
        archive.append(&header, entry).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn packages(lines: &str) -> Vec<Package> {
    lines.lines().filter(|line| !line.trim().is_empty()).map(Package::new).collect()
}

pub struct Repository {
    key: SignedSecretKey,
    /// Its folder on the server.
    pub folder: String,
    /// `/` for a flat repository.
    pub suite: String,
    pub date: &'static str,
    /// Further lines of its Release file.
    pub release: String,
}

impl Repository {
    pub fn new(folder: &str, suite: &str) -> Self {
        let created = (SystemTime::now() - Duration::from_secs(86_400)).try_into().unwrap();
        let mut parameters = SecretKeyParamsBuilder::default();
        parameters
            .key_type(KeyType::Ed25519Legacy)
            .can_sign(true)
            .can_certify(true)
            .created_at(created)
            .primary_user_id("toy".into());
        let key = parameters.build().unwrap().generate(rand::thread_rng()).unwrap();
        Self {
            key,
            folder: folder.to_owned(),
            suite: suite.to_owned(),
            date: "Mon, 01 Jan 2024",
            release: String::new(),
        }
    }

    pub fn public_key(&self) -> String {
        self.key.to_public_key().to_armored_string(Default::default()).unwrap()
    }

    pub fn line(&self, server: &Server) -> String {
        format!("deb {} {}{}\n", server.url(&self.folder), self.suite, if self.suite == "/" { "" } else { " main" })
    }

    /// Replaces all that it offers.
    pub fn publish(&self, server: &Server, packages: &[Package]) {
        self.publish_as(&self.folder, server, packages);
    }

    /// The same in another folder of the server.
    pub fn publish_as(&self, top: &str, server: &Server, packages: &[Package]) {
        server.remove(&format!("/{top}/"));
        let mut stanzas = Vec::new();
        for package in packages {
            let (deb, path) = (
                package.deb(),
                format!("pool/{}_{}_{}.deb", package.name, package.version.replace(':', "-"), package.architecture),
            );
            stanzas.push((
                &package.architecture,
                format!("{}Filename: {path}\nSize: {}\nSHA256: {}\n\n", package.control(), deb.len(), sha256(&deb)),
            ));
            server.put(&format!("{top}/{path}"), deb);
        }
        let is_flat = self.suite == "/";
        let folder = if is_flat { top.to_owned() } else { format!("{top}/dists/{}", self.suite) };
        let mut release = format!("Date: {} 00:00:00 UTC\nArchitectures: amd64 arm64\n{}", self.date, self.release);
        release += &if is_flat {
            "SHA256:\n".to_owned()
        } else {
            format!("Suite: {}\nComponents: main\nSHA256:\n", self.suite)
        };
        for arch in if is_flat { &[""][..] } else { &["amd64", "arm64"] } {
            let index: String = stanzas
                .iter()
                .filter(|(own, _)| is_flat || *own == "all" || own == arch)
                .map(|(_, stanza)| stanza.as_str())
                .collect();
            let stem = if is_flat { "Packages".to_owned() } else { format!("main/binary-{arch}/Packages") };
            for (path, bytes) in [(format!("{stem}.gz"), gzip(index.as_bytes())), (stem, index.into_bytes())] {
                release += &format!(" {} {} {path}\n", sha256(&bytes), bytes.len());
                server.put(&format!("{folder}/{path}"), bytes);
            }
        }
        let signed =
            CleartextSignedMessage::sign(rand::thread_rng(), &release, &self.key.primary_key, &Password::empty())
                .unwrap();
        server.put(&format!("{folder}/InRelease"), signed.to_armored_string(Default::default()).unwrap());
    }
}
