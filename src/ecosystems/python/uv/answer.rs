//! What uv wrote and said, as values. This is the one place that reads its words.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;

use super::Query;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems;
use crate::ecosystems::python::wheel::Word;
use crate::ecosystems::python::{Wheel, normal_name};
use crate::fetch::Fetcher;
use crate::model::{Address, Name, Sha256, without_credentials, wording};

pub struct Solution {
    /// Every file that fits, of the version chosen for each package, in the order of their names.
    pub files: Vec<Listed>,
    pub warnings: Vec<Warning>,
}

/// A file as its index lists it.
pub struct Listed {
    pub name: Name,
    pub version: Word,
    pub file: Word,
    pub size: Option<u64>,
    pub sha256: Option<Sha256>,
    pub url: String,
    /// For a requirement that names its own.
    pub own_address: Option<Address>,
}

pub enum Warning {
    UnknownExtra { package: String, text: String },
    Yanked { package: String, text: String },
}

/// Why uv found no solution.
pub struct Refusal {
    pub text: String,
    pub is_syntax: bool,
    /// An index has no such package, or would not say.
    pub lacks_package: bool,
    pub may_lack_wheel: bool,
    pub names_platform: bool,
    /// A package that it would have taken as an sdist, if that were allowed.
    pub only_sdist: Option<String>,
    /// The minors of the Pythons for which a package that stood in the way has wheels.
    pub pythons_with_wheels: BTreeSet<u32>,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

impl Refusal {
    /// Fails if an index was out of reach, which says nothing about the requirements. Nor does a version that the cache
    /// lacks, when only the cache was read.
    pub fn read(stderr: &str, is_offline: bool) -> Result<Self, Diagnostic> {
        let lines = stderr.lines().filter(|line| !line.starts_with("warning: ") && !line.contains("No solution found"));
        let lines = lines.map(|line| line.trim().trim_start_matches("error: ").trim_start_matches("cause: "));
        let text = wording::join(lines.filter(|line| !line.is_empty()), "\n");
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        if says(&[
            "Failed to fetch",
            "Failed to download `",
            "network was disabled",
            "Network connectivity is disabled",
            "lack of valid authentication",
            "403 Forbidden",
        ]) || (is_offline
            && says(&["there are no versions of", "there is no version of", " is available", " are available"]))
        {
            return Err(Diagnostic::error(Code::Unavailable, format!("uv cannot reach a Python index\n{text}"))
                .help("try again later, or set `python-index` (docs/settings.md)"));
        }
        Ok(Self {
            is_syntax: says(&["Couldn't parse requirement", "Failed to parse"]),
            lacks_package: says(&["not found in"]),
            may_lack_wheel: says(&["wheels", "Python"]),
            names_platform: says(&["platform tag"]),
            only_sdist: text
                .split("Wheels are required for `")
                .nth(1)
                .and_then(|rest| rest.split('`').next())
                .map(str::to_owned),
            pythons_with_wheels: (text
                .split("Python ABI tag")
                .skip(1)
                .filter_map(|rest| rest.trim_start_matches('s').strip_prefix(':'))
                .take(1))
            .flat_map(|tags| tags.lines().take(1).flat_map(|line| line.split('`')))
            .filter_map(|tag| tag.strip_prefix("cp3")?.trim_end_matches('m').parse().ok())
            .collect(),
            text,
        })
    }
}

/// The part of PEP 751's pylock.toml that is read.
#[derive(Deserialize)]
struct PyLock {
    #[serde(default)]
    packages: Vec<PyPackage>,
}

#[derive(Deserialize)]
struct PyPackage {
    name: String,
    version: Option<String>,
    #[serde(default)]
    wheels: Vec<PyFile>,
    sdist: Option<PyFile>,
    archive: Option<PyFile>,
}

#[derive(Deserialize)]
struct PyFile {
    url: Option<String>,
    size: Option<u64>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Solution {
    pub fn read(pylock: &str, stderr: &str, query: &Query) -> Result<Self> {
        let lock: PyLock = anyhow::Context::context(toml::from_str(pylock), "cannot read uv's answer")?;
        let mut files = Vec::new();
        let is_stand_in = |package: &&PyPackage| {
            let version = |text: &str| text.parse::<pep440_rs::Version>().ok();
            query
                .stand_ins
                .get(&package.name)
                .is_some_and(|own| version(&own.version) == package.version.as_deref().and_then(version))
        };
        for package in lock.packages.iter().filter(|package| !is_stand_in(package)) {
            let wheels = package.wheels.iter().filter(|_| !query.sdists.contains(&package.name));
            for file in
                wheels.chain(package.sdist.iter().filter(|_| query.may_build(&package.name))).chain(&package.archive)
            {
                let invalid =
                    |why| Diagnostic::error(Code::RequirementInvalid, format!("cannot lock {}: {why}", package.name));
                // An sdist beside a wheel is rarely taken, so an odd name of one is no error.
                match Listed::read(package, file) {
                    Err(_)
                        if !package.wheels.is_empty()
                            && package.sdist.as_ref().is_some_and(|sdist| sdist.url == file.url) => {}
                    listed => files.push(listed.map_err(invalid)?),
                }
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let warning = |line: &str| {
            let text = line.strip_prefix("warning: ")?.to_owned();
            let package =
                Some(normal_name(text.split('`').nth(1)?)).filter(|name| !query.stand_ins.contains_key(name))?;
            match (text.contains("does not have an extra"), text.contains("is yanked")) {
                (true, _) => Some(Warning::UnknownExtra { package, text }),
                (_, true) => Some(Warning::Yanked { package, text }),
                _ => None,
            }
        };
        Ok(Self { files, warnings: stderr.lines().filter_map(warning).collect() })
    }
}

/// Each package with one that needs it, from lines such as `idna==3.10  # via requests, yarl`.
pub fn dependants(requirements: &str) -> impl Iterator<Item = (String, &str)> {
    let annotated = requirements.lines().filter_map(|line| line.split_once("# via "));
    annotated.flat_map(|(pin, via)| via.split(',').map(move |other| (normal_name(pin), other.trim())))
}

impl Listed {
    fn read(package: &PyPackage, file: &PyFile) -> Result<Self, String> {
        let url = file.url.as_deref().and_then(|url| url.split('#').next()).ok_or("it is a local file")?;
        let name = url.split('?').next().and_then(|path| path.rsplit('/').next()).ok_or("its address names no file")?;
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        Ok(Self {
            name: package.name.parse()?,
            version: package
                .version
                .as_deref()
                .or_else(|| name.split('-').nth(1))
                .ok_or("it has no version")?
                .parse()?,
            file: name.parse()?,
            size: file.size,
            sha256: file.hashes.get("sha256").map(|hash| hash.parse()).transpose()?,
            url: url.to_owned(),
            own_address: package.archive.as_ref().map(|_| url.parse()).transpose()?,
        })
    }

    pub fn is_sdist(&self) -> bool {
        !self.file.ends_with(".whl")
    }

    /// As the lock holds it. If the index gives no hash, that takes a download.
    pub fn hashed(&self, fetcher: &Fetcher) -> Result<Wheel, Diagnostic> {
        let download = || {
            let url = without_credentials(&self.url);
            let (sha256, size) = fetcher
                .fetch_unhashed(&self.file, &url)
                .map_err(|failure| failure.outage_at(&*self.file, &fetcher.settings.mirrored(&url)))?;
            Ok::<_, Diagnostic>((sha256, Some(size)))
        };
        let (sha256, size) = self.sha256.clone().map_or_else(download, |sha256| Ok((sha256, self.size)))?;
        Ok(Wheel {
            name: self.name.clone(),
            version: self.version.clone(),
            file: self.file.clone(),
            size,
            sha256,
            url: self.own_address.clone(),
            needs: Vec::new(),
            build: None,
            compiled: None,
        })
    }

    /// The error for a locked wheel of this file name that has other bytes.
    pub fn disagreement(&self, locked: &Wheel) -> Option<Diagnostic> {
        let listed = self.sha256.as_ref().filter(|sha256| **sha256 != locked.sha256)?;
        Some(ecosystems::changed_file(
            &locked.name,
            &locked.version,
            &format!("the lock has the SHA-256 {}, and its index {listed}", locked.sha256),
        ))
    }
}
