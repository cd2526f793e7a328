//! The locked files that have left their sources.

use std::collections::HashSet;
use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::apt::pins::Checked;
use crate::ecosystems::apt::repository::{Repository, listings};
use crate::ecosystems::apt::{self, Deb, Source};
use crate::ecosystems::python::Wheel;
use crate::fetch::{self, Failure, Fetcher};
use crate::host::parallel;
use crate::lock::Locked;
use crate::lock::inventory::Inventory;
use crate::model::Sha256;
use crate::project::Target;

enum State {
    /// Its index has dropped it, and the server still has it.
    Unlisted,
    OnSnapshot,
    Lost,
    Unknown(Failure),
}

struct File {
    name: String,
    version: String,
    sha256: Sha256,
    /// Where to look, the usual place first.
    addresses: Vec<String>,
    is_indexed: bool,
    at: Option<Position>,
}

#[derive(Default)]
pub struct Gone(Vec<(File, State)>);

impl Gone {
    /// A package counts as there while its index lists it. Tools and wheels have no index here, so each is asked for.
    pub fn find<'a>(
        fetcher: &Fetcher,
        target: &Target,
        debs: &[Arc<Deb>],
        wheels: impl Iterator<Item = &'a Wheel>,
        sources: &[Source],
        repositories: &[Arc<Repository>],
    ) -> Self {
        // One that is listed with other bytes is told as that.
        let is_listed = |deb: &Deb| {
            listings(repositories, deb).any(|listed| {
                listed.archive.sha256 == deb.archive.sha256 || listed.archive.source == deb.archive.source
            })
        };
        let debs = debs.iter().filter(|deb| !is_listed(deb)).filter_map(|deb| {
            let wanted = apt::download(fetcher, sources, &deb.archive).ok()?;
            let snapshots = if fetcher.settings.snapshots { wanted.fallback } else { Vec::new() };
            let addresses = [wanted.request.url].into_iter().chain(snapshots).collect();
            Some(File {
                name: deb.control.name.to_string(),
                version: deb.control.version.to_string(),
                sha256: wanted.sha256,
                addresses,
                is_indexed: true,
                at: None,
            })
        });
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
                addresses: vec![crate::ecosystems::python::known_address(fetcher, wheel)?],
                is_indexed: false,
                at,
            })
        });
        let files: Vec<File> =
            debs.chain(tools).chain(wheels).filter(|file| file.is_indexed || !fetcher.settings.offline).collect();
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

    pub fn is_lost(&self, name: &str) -> bool {
        self.0.iter().any(|(file, state)| file.name == name && matches!(state, State::Lost))
    }

    /// For the files that `locked` still has.
    pub fn findings(&self, checked: &Checked, locked: &Locked) -> Vec<Diagnostic> {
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
            diagnostic.at(file.at.as_ref().or(checked.position(name)))
        };
        self.0.iter().filter(|(file, _)| hashes.contains(&file.sha256)).map(finding).collect()
    }
}
