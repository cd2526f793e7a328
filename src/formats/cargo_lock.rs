//! The crates that a Cargo.lock names.

use serde::Deserialize;

use crate::model::{CargoRefKind, Crate, GitCrates, Name, Sha256, redact, without_credentials};

const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

#[derive(Deserialize)]
struct File {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Name,
    version: Name,
    /// The workspace's own have none.
    source: Option<String>,
    checksum: Option<Sha256>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CargoLock {
    pub crates: Vec<Crate>,
    pub git_crates: Vec<GitCrates>,
}

impl CargoLock {
    pub fn parse(text: &str) -> Result<Self, String> {
        let file: File = toml::from_str(text).map_err(|error| format!("it is no Cargo.lock: {}", error.message()))?;
        let mut lock = Self::default();
        for Package { name, version, source, checksum } in file.package {
            match (source.as_deref(), checksum) {
                (None, _) => {}
                (Some(CRATES_IO), Some(sha256)) => lock.crates.push(Crate { name, version, sha256 }),
                (Some(CRATES_IO), None) => {
                    return Err(format!("{name} has no checksum; write the file again with Cargo 1.41 or later"));
                }
                (Some(source), _) if let Some(address) = source.strip_prefix("git+") => {
                    lock.add_from_git(git_source(address).map_err(|why| format!("{name}: {why}"))?, name)
                }
                (Some(source), _) => {
                    return Err(format!(
                        "{name} comes from {}, and of registries only crates.io is read",
                        redact(source)
                    ));
                }
            }
        }
        Ok(lock)
    }

    fn add_from_git(&mut self, source: GitCrates, name: Name) {
        let is_same = |own: &&mut GitCrates| (&own.git, &own.asked) == (&source.git, &source.asked);
        match self.git_crates.iter_mut().find(is_same) {
            Some(known) => known.names.push(name),
            None => self.git_crates.push(GitCrates { names: vec![name], ..source }),
        }
    }

    /// The same while the same crates are locked.
    pub fn digest(&self) -> Sha256 {
        if self.git_crates.is_empty() {
            Sha256::of_value(&self.crates)
        } else {
            Sha256::of_value(&(&self.crates, &self.git_crates))
        }
    }
}

/// Reads `ADDRESS[?KIND=NAME]#COMMIT`.
fn git_source(text: &str) -> Result<GitCrates, String> {
    let (rest, commit) = text.rsplit_once('#').ok_or("its repository has no commit")?;
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let asked = |(kind, name): (std::borrow::Cow<str>, std::borrow::Cow<str>)| {
        let kind = match &*kind {
            "branch" => CargoRefKind::Branch,
            "tag" => CargoRefKind::Tag,
            "rev" => CargoRefKind::Rev,
            _ => return Err("its repository's address has a query that cargo does not write".to_owned()),
        };
        Ok((kind, name.parse()?))
    };
    let asked = url::form_urlencoded::parse(query.as_bytes()).next().map(asked).transpose()?;
    Ok(GitCrates { git: without_credentials(address).parse()?, asked, commit: commit.parse()?, names: Vec::new() })
}
