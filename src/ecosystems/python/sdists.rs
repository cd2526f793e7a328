//! What the sdists of a solution need. uv cannot ask their builds, so it is told what their files say.

use anyhow::Result;

use super::requirements::settings::Stated;
use super::source::Declared;
use super::uv::{Query, Solution};
use super::{Solver, Wheel, download};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::host::parallel;
use crate::model::limits;

/// The sdists that have been read in one solve.
#[derive(Default)]
pub(super) struct Sdists(Vec<(Wheel, Declared)>);

impl Sdists {
    pub fn get(&self, sdist: &Wheel) -> Option<&Declared> {
        self.0.iter().find(|(own, _)| own.sha256 == sdist.sha256).map(|(_, declared)| declared)
    }

    /// Reads those that are new, and states what they need in `query`. Says whether that adds to what uv has known.
    pub fn read(&mut self, solver: &Solver, sdists: &[Wheel], query: &mut Query) -> Result<bool> {
        let (requirements, mut has_news) = (&solver.requests.requirements, false);
        let unread: Vec<&Wheel> = sdists.iter().filter(|sdist| self.get(sdist).is_none()).collect();
        for (sdist, declared) in
            unread.iter().zip(parallel::map(&unread, parallel::cores(), |sdist| solver.read_sdist(sdist)))
        {
            let (declared, at) = (declared?, solver.requests.position(&sdist.name));
            if self.0.len() >= limits::SDISTS_READ {
                let message = format!("{} sdists were read without an answer, the last of them {sdist}", self.0.len());
                return Err(Diagnostic::exceeded(message)
                    .help(format!("give {} a lower bound", sdist.name))
                    .at(at)
                    .into());
            }
            let is_its = |own: &&Stated| {
                own.name == *sdist.name && own.version.as_ref().is_none_or(|own| **own == *sdist.version)
            };
            let (stated, is_beside) = (
                query.stated.iter().find(is_its),
                requirements.as_pip.is_none() && !requirements.builds.isolates(&sdist.name),
            );
            if stated.is_none() || is_beside {
                let unknown = || {
                    let message = format!("{} has no PKG-INFO, and only its build tells what it needs", sdist.file);
                    let help = format!(
                        "ask for it as `{} @ ADDRESS`, and `pinforge lock` asks it inside the image",
                        sdist.name
                    );
                    Diagnostic::error(Code::RequirementInvalid, message).help(help).at(at)
                };
                let to_run = stated.map(|own| &own.requires[..]).or(declared.known_requires()).ok_or_else(unknown)?;
                let requires: Vec<String> =
                    to_run.iter().cloned().chain(declared.all_build_requires().filter(|_| is_beside)).collect();
                has_news |= !requires.is_empty();
                query.stated.insert(0, Stated::new(&sdist.name, Some(&sdist.version), requires));
            }
            self.0.push(((*sdist).clone(), declared));
        }
        Ok(has_news)
    }
}

impl Solver<'_> {
    /// The packages of a solution that are taken as sdists.
    pub(super) fn sdists_of(&self, solution: &Solution, keep: &[Wheel]) -> Result<Vec<Wheel>> {
        let best = solution.files.chunk_by(|a, b| a.name == b.name).filter_map(|files| self.best_file(files, keep));
        best.filter(|listed| listed.is_sdist())
            .map(|listed| self.lockable(listed, keep, &mut Report::default()))
            .collect()
    }

    fn read_sdist(&self, sdist: &Wheel) -> Result<Declared, Diagnostic> {
        let (wanted, at) = (download::wanted(self.fetcher, self.requests, sdist), self.requests.position(&sdist.name));
        let path =
            self.fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&*sdist.file, &wanted.request.url))?;
        let unreadable = |error| {
            Diagnostic::error(Code::RequirementInvalid, format!("cannot read {}: {error:#}", sdist.file)).at(at)
        };
        Declared::of_archive(&path, None).map_err(unreadable)
    }
}
