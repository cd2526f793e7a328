//! What the sdists of a solution need. uv cannot ask their builds, so it is told what their files say.

use anyhow::Result;

use super::requirements::settings::Stated;
use super::source::Declared;
use super::uv::{Query, Solution};
use super::{Solver, Wheel, download};
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::host::parallel;
use crate::model::limits;

/// Of each sdist that is remembered, its name, its version and what it needs.
type Remembered = Vec<(String, String, Vec<String>)>;

/// The sdists of one solve.
pub(super) struct Sdists {
    read: Vec<(Wheel, Declared)>,
    /// What earlier solves have read. It is stated so that uv need not fetch them again, and is checked if uv takes one.
    unchecked: Vec<Stated>,
}

impl Sdists {
    pub fn new(solver: &Solver, query: &mut Query) -> Self {
        let known: Remembered = solver
            .fetcher
            .cache
            .recall(&records::SdistsRead { indexes: &download::indexes(solver.fetcher, solver.requests) })
            .unwrap_or_default();
        let known = known.into_iter().filter(|(name, ..)| {
            query.stated.iter().all(|own| own.name != *name) && !query.stand_ins.contains_key(name)
        });
        let unchecked: Vec<Stated> =
            known.map(|(name, version, requires)| Stated::new(&name, Some(&version), requires)).collect();
        query.stated.extend(unchecked.iter().cloned());
        Self { read: Vec::new(), unchecked }
    }

    pub fn get(&self, sdist: &Wheel) -> Option<&Declared> {
        self.read.iter().find(|(own, _)| own.sha256 == sdist.sha256).map(|(_, declared)| declared)
    }

    /// Reads those of a solution's `sdists` that are new, and states in `query` what they need. Says whether uv has
    /// thought otherwise.
    pub fn read(&mut self, solver: &Solver, solution: &Solution, sdists: &[Wheel], query: &mut Query) -> Result<bool> {
        let (requirements, cache) = (&solver.requests.requirements, &solver.fetcher.cache);
        let is_chosen = |own: &mut Stated| {
            solution
                .files
                .iter()
                .any(|listed| *listed.name == *own.name && own.version.as_deref() == Some(&listed.version))
        };
        let assumed: Vec<Stated> = self.unchecked.extract_if(.., is_chosen).collect();
        query.stated.retain(|own| !assumed.contains(own));
        // A wheel has its own metadata.
        let mut has_news = assumed.iter().any(|own| sdists.iter().all(|sdist| *sdist.name != *own.name));
        let mut remembered = Remembered::new();
        let unread: Vec<&Wheel> = sdists.iter().filter(|sdist| self.get(sdist).is_none()).collect();
        for (sdist, declared) in
            unread.iter().zip(parallel::map(&unread, parallel::cores(), |sdist| solver.read_sdist(sdist)))
        {
            let (declared, at) = (declared?, solver.requests.position(&sdist.name));
            if self.read.len() >= limits::SDISTS_READ {
                let message =
                    format!("{} sdists were read without an answer, the last of them {sdist}", self.read.len());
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
                has_news |=
                    requires != assumed.iter().find(|own| own.name == *sdist.name).map_or(&[][..], |own| &own.requires);
                remembered.extend(
                    (!is_beside).then(|| (sdist.name.to_string(), sdist.version.to_string(), requires.clone())),
                );
                query.stated.insert(0, Stated::new(&sdist.name, Some(&sdist.version), requires));
            }
            self.read.push(((*sdist).clone(), declared));
        }
        if !remembered.is_empty() {
            let mut earlier: Remembered = cache
                .recall(&records::SdistsRead { indexes: &download::indexes(solver.fetcher, solver.requests) })
                .unwrap_or_default();
            earlier.retain(|(name, version, _)| remembered.iter().all(|new| (&new.0, &new.1) != (name, version)));
            remembered.extend(earlier.into_iter().take(limits::SDISTS_READ));
            cache.record(
                &records::SdistsRead { indexes: &download::indexes(solver.fetcher, solver.requests) },
                &remembered,
            )?;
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
