//! Brings the files of a fetch into the cache.

use anyhow::{Context as _, Result};
use serde::Deserialize;

use super::{Inputs, Locked, repository, unusable};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Fetcher, Wanted};
use crate::model::{Address, Crate, LockedGitCrates, Sha256, Submodules, limits, redact};
use crate::spec::{Fetch, FetchSource};

/// The hash of what is at an address now. If the spec states one, the file must have it.
pub(super) fn first_hash(
    fetcher: &Fetcher,
    fetch: &Fetch,
    url: &Address,
    stated: Option<&Sha256>,
) -> Result<Sha256, Diagnostic> {
    let found = match stated {
        Some(sha256) => fetcher.fetch(&fetcher.wanted(&fetch.name, sha256, None, url)).map(|_| sha256.clone()),
        None => fetcher.fetch_unhashed(&fetch.name, url).map(|(sha256, _)| sha256),
    };
    found.map_err(|failure| match failure {
        Failure::NotFound | Failure::WrongBytes(_) => unusable(fetch, format!("{}: {failure}", redact(url)))
            .help("compare its `url`, and any `sha256`, with what its makers publish"),
        _ => failure.outage_at(&fetch.name, &fetcher.settings.mirrored(url)).at(&fetch.at),
    })
}

/// What the index of crates.io says of itself.
const INDEX_SETTINGS: &str = "https://raw.githubusercontent.com/rust-lang/crates.io-index/master/config.json";

#[derive(Deserialize)]
struct IndexSettings {
    dl: Address,
}

/// The index is asked only if a crate must really be downloaded.
fn of_crates(fetcher: &Fetcher, crates: &[&Crate]) -> Result<Vec<Wanted>> {
    let mut start = fetcher.settings.crate_downloads.clone();
    if start.is_none() && crates.iter().any(|own| fetcher.present(&own.sha256).is_none()) {
        let answer = fetcher
            .get(INDEX_SETTINGS, limits::TEXT_BYTES)
            .map_err(|failure| failure.outage_at("the place of the crates", INDEX_SETTINGS))?;
        start = Some(
            serde_json::from_slice::<IndexSettings>(&answer)
                .context("the index of crates.io names no place for its files")?
                .dl,
        );
    }
    let wanted = |Crate { name, version, sha256 }: &Crate| {
        let url = start
            .as_ref()
            .map_or(String::new(), |start| start.join(&format!("{name}/{}/download", version.replace('+', "%2B"))));
        fetcher.wanted(&format!("{name}-{version}.crate"), sha256, None, &url)
    };
    Ok(crates.iter().copied().map(wanted).collect())
}

impl Locked {
    /// Those of its files that `is_needed` takes. A commit's archive is made again if neither cache nor bundle has it.
    pub fn downloads(
        &self,
        fetcher: &Fetcher,
        fetch: &Fetch,
        is_needed: &dyn Fn(&Sha256) -> bool,
    ) -> Result<Vec<Wanted>> {
        let archive = |label: &str, url, commit, submodules, sha256: &Sha256| {
            if fetcher.present(sha256).is_none() {
                match repository::fetch(fetcher, url, commit, submodules)? {
                    Some(found) if found.sha256 == *sha256 => {}
                    Some(_) => return Err(self.blame(fetch, label, &Failure::WrongBytes(None)).into()),
                    None => return Err(self.blame(fetch, label, &Failure::NotFound).into()),
                }
            }
            anyhow::Ok(fetcher.wanted(label, sha256, None, ""))
        };
        let mut all = of_crates(fetcher, &self.crates.iter().filter(|own| is_needed(&own.sha256)).collect::<Vec<_>>())?;
        match (self.sha256.as_ref().filter(|sha256| is_needed(sha256)), &fetch.source) {
            (Some(sha256), FetchSource::Address { url, .. }) => {
                // Only `bisect` builds a lock that has another address than the spec.
                let locked =
                    self.asked.url.as_deref().filter(|own| !own.contains('#') && self.asked != Inputs::of(fetch));
                all.push(fetcher.wanted(&fetch.name, sha256, None, locked.unwrap_or(url)))
            }
            (Some(sha256), FetchSource::Git { url, .. }) => {
                all.push(archive(&fetch.name, url, self.commit.as_ref(), self.asked.submodules, sha256)?)
            }
            _ => {}
        }
        for LockedGitCrates { source, sha256 } in self.git_crates.iter().filter(|own| is_needed(&own.sha256)) {
            let label = format!("commit {} of {}", source.commit, source.git);
            all.push(archive(&label, &source.git, Some(&source.commit), Submodules::Taken, sha256)?);
        }
        Ok(all)
    }

    /// The error for one of its files, called `label`, that has gone or has other bytes.
    pub fn blame(&self, fetch: &Fetch, label: &str, failure: &Failure) -> Diagnostic {
        let what = self
            .commit
            .as_ref()
            .filter(|_| label == &*fetch.name)
            .map_or(label.to_owned(), |commit| format!("commit {commit} of {label}"));
        let finding = match failure {
            Failure::NotFound => {
                Diagnostic::error(Code::LockedFileGone, format!("the locked {what} is gone from its address"))
            }
            _ => Diagnostic::error(
                Code::LockedFileChanged,
                format!("the address of the locked {what} now has other bytes: {failure}"),
            ),
        };
        finding.help(format!("if you trust what is there now, run `pinforge update {}`", fetch.name)).at(&fetch.at)
    }
}
