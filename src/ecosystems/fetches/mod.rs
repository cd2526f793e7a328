//! What steps fetch: commits of repositories, files, and crates. Each is locked as it is first seen.

mod advice;
mod crates;
mod download;
mod layout;
mod patching;
mod repository;
mod unpack;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::formats::cargo_lock::CargoLock;
use crate::model::{
    Artifact, Crate, Ecosystem, FetchForm, GitAddress, GitRef, LockedGitCrates, Name, Origin, Sha256, StepFetch,
    Submodules, limits,
};
use crate::spec::{Fetch, FetchSource};
pub use advice::{advice, name_for};
pub use layout::{verify, write};
use unpack::Item;

/// What the spec asks for. While this stays the same, so does what is locked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inputs {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    git: Option<GitAddress>,
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    reference: Option<GitRef>,
    #[serde(default, skip_serializing_if = "Submodules::are_taken")]
    submodules: Submodules,
    /// A query may hold a secret, so the start of its hash stands for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sha256: Option<Sha256>,
    /// A Cargo.lock's path in what is fetched, or the start of a hash of the crates in the project's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cargo: Option<String>,
}

impl Inputs {
    pub fn of(fetch: &Fetch) -> Self {
        let cargo = fetch.cargo_lock.as_ref().map(|path| "*/".repeat(fetch.strip.unwrap_or(0).min(64) as usize) + path);
        let plain = Self {
            name: fetch.name.clone(),
            git: None,
            reference: None,
            submodules: Submodules::Taken,
            url: None,
            sha256: None,
            cargo,
        };
        match &fetch.source {
            FetchSource::Git { url, reference, submodules } => {
                Self { git: Some(url.clone()), reference: reference.clone(), submodules: *submodules, ..plain }
            }
            FetchSource::Address { url, sha256 } => {
                let query = url.split_once('?').map_or(String::new(), |(_, own)| format!("#{}", &Sha256::of(own)[..8]));
                Self { url: Some(format!("{}{query}", url.without_query())), sha256: sha256.clone(), ..plain }
            }
            FetchSource::Crates(crates) => Self { cargo: Some(crates.digest().short().to_owned()), ..plain },
        }
    }
}

impl std::fmt::Display for Inputs {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [
            self.git.as_deref(),
            self.reference.as_deref(),
            (!self.submodules.are_taken()).then_some("without submodules"),
            self.url.as_deref(),
            self.sha256.as_deref(),
            self.cargo.as_deref(),
        ];
        write!(f, "{} {}", self.name, crate::model::wording::join(parts.into_iter().flatten(), " "))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Locked {
    pub asked: Inputs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<GitRef>,
    /// Tells a tag from a branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    full_ref: Option<GitRef>,
    /// Of the file, or of the archive of the commit's objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crates: Vec<Crate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git_crates: Vec<LockedGitCrates>,
}

fn unusable(fetch: &Fetch, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(Code::FetchInvalid, format!("the fetch `{}` cannot be used: {why}", fetch.name)).at(&fetch.at)
}

impl Locked {
    /// Asks its server for what `fetch` stands for now.
    pub fn first_seen(fetcher: &Fetcher, fetch: &Fetch) -> Result<Self> {
        let mut locked = Self {
            asked: Inputs::of(fetch),
            commit: None,
            full_ref: None,
            sha256: None,
            crates: Vec::new(),
            git_crates: Vec::new(),
        };
        match &fetch.source {
            FetchSource::Git { url, reference, submodules } => {
                let missing = || unusable(fetch, format!("{url} has no `{}`", reference.as_deref().unwrap_or("HEAD")));
                let found = repository::fetch(fetcher, url, reference.as_ref(), *submodules)
                    .map_err(|error| Diagnostic::from(&error).at(&fetch.at))?;
                let found = found.ok_or_else(|| missing().help("correct its `ref`"))?;
                (locked.commit, locked.full_ref, locked.sha256) =
                    (Some(found.commit), found.full_ref, Some(found.sha256));
            }
            FetchSource::Address { url, sha256 } => {
                locked.sha256 = Some(download::first_hash(fetcher, fetch, url, sha256.as_ref())?)
            }
            FetchSource::Crates(_) => {}
        }
        let cargo_lock = match (&fetch.source, &fetch.cargo_lock) {
            (FetchSource::Crates(own), _) => own.clone(),
            (_, Some(path)) => {
                locked.cargo_lock(fetcher, fetch, path).map_err(|error| unusable(fetch, format!("{error:#}")))?
            }
            (_, None) => CargoLock::default(),
        };
        locked.crates = cargo_lock.crates;
        for source in cargo_lock.git_crates {
            let found = repository::fetch(fetcher, &source.git, Some(&source.commit), Submodules::Taken)
                .map_err(|error| Diagnostic::from(&error).at(&fetch.at))?;
            let missing =
                || unusable(fetch, format!("{} has no commit {}, which Cargo.lock names", source.git, source.commit));
            let sha256 = found.ok_or_else(missing)?.sha256;
            locked.git_crates.push(LockedGitCrates { source, sha256 });
        }
        Ok(locked)
    }

    fn cargo_lock(&self, fetcher: &Fetcher, fetch: &Fetch, wanted: &str) -> Result<CargoLock> {
        let mut text = None;
        if let Some((sha256, form)) = self.for_step(fetch).download
            && let Some(file) = fetcher.present(&sha256)
        {
            unpack::each(&file, &form, &mut |path, item| {
                if let (true, Item::File { bytes, .. }) = (path == wanted, item) {
                    text = Some(String::from_utf8(limits::read_all(bytes, limits::METADATA_BYTES)?)?);
                }
                Ok(())
            })?;
        }
        let text = text.ok_or_else(|| anyhow::anyhow!("it has no file {wanted}"))?;
        CargoLock::parse(&text).map_err(|why| anyhow::anyhow!("{wanted}: {why}"))
    }

    pub fn for_step(&self, fetch: &Fetch) -> StepFetch {
        let form = match (&fetch.source, fetch.strip) {
            (FetchSource::Git { .. }, _) => FetchForm::Repository { full_ref: self.full_ref.clone() },
            (_, Some(strip)) => FetchForm::Archive { strip },
            (_, None) => FetchForm::File,
        };
        let into_folder = match (&fetch.source, &fetch.dest, &form) {
            (FetchSource::Address { url, .. }, Some(dest), FetchForm::File) if dest.ends_with('/') => {
                let name = url.without_query().rsplit('/').next().filter(|name| !name.is_empty());
                format!("{dest}{}", name.unwrap_or(&fetch.name).replace(',', "_")).parse().ok()
            }
            _ => None,
        };
        StepFetch {
            name: fetch.name.clone(),
            download: self.sha256.clone().map(|sha256| (sha256, form)),
            dest: into_folder.or(fetch.dest.clone()),
            keep: fetch.keep,
            patches: fetch.patches.clone(),
            crates: self.crates.clone(),
            git_crates: self.git_crates.clone(),
        }
    }

    /// Its version is its commit, or the start of its hash.
    pub fn artifact(&self, origin: Origin) -> Artifact {
        let version =
            self.commit.as_deref().or(self.sha256.as_ref().map(Sha256::short)).or(self.asked.cargo.as_deref());
        let mut artifact = Artifact::new(Ecosystem::Fetch, &self.asked.name, version.unwrap_or(""), origin);
        let repository = self.asked.git.as_ref().zip(self.commit.as_ref());
        artifact.qualifiers.extend(repository.map(|(url, commit)| ("vcs_url", format!("git+{url}@{commit}"))));
        let address = self.asked.url.as_deref().and_then(|url| url.split('#').next());
        artifact.qualifiers.extend(address.map(|url| ("download_url", url.to_owned())));
        // Nobody else has the archive that pinforge makes of a commit.
        Artifact { sha256: self.sha256.clone().filter(|_| self.commit.is_none()), ..artifact }
    }
}
