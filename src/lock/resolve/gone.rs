//! The locked files that have left their sources.

use std::collections::HashSet;
use std::sync::Arc;

use super::system::Solved;
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::python::Wheel;
use crate::fetch::{self, Failure, Fetcher};
use crate::host::parallel;
use crate::lock::Locked;
use crate::lock::inventory::Inventory;
use crate::model::Sha256;
use crate::project::Target;
use crate::spec::{Fetch, FetchSource};

enum State {
    /// Its index has dropped it, and the server still has it.
    Unlisted,
    OnSnapshot,
    Lost,
    Unknown(Failure),
}

/// A locked file that may have gone.
pub struct File {
    pub name: String,
    pub version: String,
    pub sha256: Sha256,
    /// Where to look, the usual place first.
    pub addresses: Vec<String>,
    /// It comes from an index, which no longer lists it.
    pub is_indexed: bool,
    pub at: Option<Position>,
}

#[derive(Default)]
pub struct Gone(Vec<(File, State)>);

impl Gone {
    /// The target's tools, and the wheels that it has locked. They have no index here, so each is asked for.
    pub fn of_tools_and_wheels<'a>(
        fetcher: &Fetcher,
        target: &Target,
        wheels: impl Iterator<Item = &'a Wheel>,
    ) -> Self {
        let tools = target.tools().into_iter().map(|file| {
            let version = file.tool.version.as_deref().unwrap_or("(a tool)").to_owned();
            File {
                name: file.tool.name.to_string(),
                version,
                sha256: file.sha256.clone(),
                addresses: vec![file.url.to_string()],
                is_indexed: false,
                at: Some(file.tool.at.clone()),
            }
        });
        let wheels = wheels.filter_map(|wheel| {
            let at =
                target.environment.venvs.iter().find_map(|python| python.requirements.position(&wheel.name)).cloned();
            Some(File {
                name: wheel.name.to_string(),
                version: wheel.version.to_string(),
                sha256: wheel.sha256.clone(),
                addresses: vec![
                    target
                        .environment
                        .venvs
                        .iter()
                        .find_map(|requests| crate::ecosystems::python::known_address(fetcher, requests, wheel))?,
                ],
                is_indexed: false,
                at,
            })
        });
        Self::ask(fetcher, tools.chain(wheels).filter(|_| !fetcher.settings.offline).collect())
    }

    /// The files that the target's steps fetch, as `old` has locked them.
    pub fn of_fetches(fetcher: &Fetcher, target: &Target, old: Option<&Arc<Locked>>) -> Self {
        let file = |fetch: &Fetch| {
            let FetchSource::Address { url, .. } = &fetch.source else { return None };
            let sha256 = old?.fetches.iter().find(|own| own.asked.name == fetch.name)?.sha256.clone()?;
            let (name, version, at) = (fetch.name.to_string(), sha256.short().to_owned(), Some(fetch.at.clone()));
            Some(File { name, version, sha256, addresses: vec![url.to_string()], is_indexed: false, at })
        };
        Self::ask(fetcher, target.environment.fetches().into_iter().filter_map(file).collect())
    }

    /// Asks the servers for each file.
    pub fn ask(fetcher: &Fetcher, files: Vec<File>) -> Self {
        let states = parallel::map(&files, 4, |file| {
            let mut answers = file.addresses.iter().enumerate().map(|(place, address)| {
                let _turn = (place > 0).then(fetch::snapshot_turn);
                (place, fetcher.exists(address))
            });
            match answers.find(|(_, answer)| !matches!(answer, Ok(false))) {
                Some((0, Ok(_))) | Some((_, Err(Failure::Offline))) => file.is_indexed.then_some(State::Unlisted),
                Some((_, Ok(_))) => Some(State::OnSnapshot),
                Some((_, Err(failure))) => Some(State::Unknown(failure)),
                None => Some(State::Lost),
            }
        });
        Self(files.into_iter().zip(states).filter_map(|(file, state)| Some((file, state?))).collect())
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn is_lost(&self, name: &str) -> bool {
        self.0.iter().any(|(file, state)| file.name == name && matches!(state, State::Lost))
    }

    /// For the files that `locked` still has.
    pub fn findings(&self, solved: &Solved, locked: &Locked) -> Vec<Diagnostic> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let hashes: HashSet<Sha256> =
            Inventory::of_locked(locked).artifacts.into_iter().filter_map(|artifact| artifact.sha256).collect();
        let finding = |(file, state): &(File, State)| {
            let (name, subject) = (&file.name, format!("the locked {} {}", file.name, file.version));
            let diagnostic = match state {
                State::Unlisted => Diagnostic::warning(
                    Code::LockedFileGone,
                    format!("{subject} has left its index, so its file may go soon"),
                )
                .help(format!("run `pinforge update {name}`, or keep it with `pinforge vendor`")),
                State::OnSnapshot => Diagnostic::warning(
                    Code::LockedFileGone,
                    format!("{subject} has left its source, and comes from the snapshot service"),
                )
                .help(format!("run `pinforge update {name}`, or keep it with `pinforge vendor`")),
                State::Lost => Diagnostic::warning(
                    Code::LockedFileGone,
                    format!("{subject} is gone from its source, so only a cache or a vendor bundle can still build it"),
                )
                .help("run `pinforge update --missing`, which moves as little as it can"),
                State::Unknown(failure) => Diagnostic::warning(
                    Code::Unavailable,
                    format!("could not check that {subject} is still there: {failure}"),
                )
                .help("try again later"),
            };
            diagnostic.at(file.at.as_ref().or(solved.position(name)))
        };
        self.0.iter().filter(|(file, _)| hashes.contains(&file.sha256)).map(finding).collect()
    }
}
