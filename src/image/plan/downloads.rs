//! Fetches a plan's locked files, and says whose fault it is when one cannot be had.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::{LockedImage, Plan};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::{conda, fetches, python, system};
use crate::fetch::{Arrival, Failure, Fetcher, Wanted};
use crate::host::parallel;
use crate::model::{Address, Sha256, redact, wording};
use crate::spec;

/// Each downloaded file's name and verified path.
pub type Fetched = HashMap<Sha256, (String, PathBuf)>;

enum Subject<'a> {
    Package(system::File<'a>),
    /// A wheel, a conda package or a package's source.
    Other,
    Tool(&'a spec::Tool, Address),
    Fetch(&'a spec::Fetch, &'a fetches::Locked),
}

impl Plan {
    /// Those of its packages, wheels, tools and fetches that `is_needed` takes.
    pub fn fetch(&self, fetcher: &Fetcher, is_needed: &dyn Fn(&Sha256) -> bool) -> Result<Fetched> {
        self.fetch_each(fetcher, is_needed, &|_| {})
    }

    pub fn fetch_each(
        &self,
        fetcher: &Fetcher,
        is_needed: &dyn Fn(&Sha256) -> bool,
        arrived: Arrival,
    ) -> Result<Fetched> {
        let (wanted, subjects): (Vec<Wanted>, Vec<Subject>) = self.downloads(fetcher, is_needed)?.into_iter().unzip();
        let (mut fetched, mut report, mut gone, mut absent) =
            (Fetched::new(), Report::default(), Vec::new(), Vec::new());
        for ((file, subject), result) in wanted.iter().zip(&subjects).zip(fetcher.fetch_each(&wanted, arrived)) {
            match (result, subject) {
                (None, _) => {}
                (Some(Ok(path)), _) => drop(fetched.insert(file.sha256.clone(), (file.label.clone(), path))),
                // Only a tool's own address can prove its hash wrong, and not a mirror of it.
                (Some(Err(failure @ (Failure::NotFound | Failure::WrongBytes(_)))), Subject::Tool(tool, url))
                    if file.request.url == **url =>
                {
                    let wrong = Diagnostic::error(
                        Code::ToolMismatch,
                        format!("cannot fetch the tool `{}`: {failure}", tool.name),
                    );
                    report.push(wrong.help("compare its `url` and `sha256` with what its makers publish").at(&tool.at));
                }
                (Some(Err(failure @ (Failure::NotFound | Failure::WrongBytes(_)))), Subject::Fetch(fetch, locked)) => {
                    report.push(locked.blame(fetch, &file.label, &failure))
                }
                (Some(Err(Failure::NotFound)), Subject::Package(_) | Subject::Other) => gone.push((file, subject)),
                (Some(Err(Failure::Offline)), _) => absent.push(&file.label),
                (Some(Err(failure)), _) if report.len() < 3 => {
                    report.push(failure.outage_at(&file.label, &file.request.url))
                }
                (Some(Err(_)), _) => {}
            }
        }
        report.extend(self.blame_gone(fetcher, &self.locked, &gone));
        report.extend((!absent.is_empty()).then(|| Failure::Offline.outage(wording::some_of(absent, 3))));
        report.or_fail()?;
        // What a Dockerfile would install is only read.
        if !self.target.environment.system.are_given() {
            self.locked.entry.system.check_files(fetcher, |sha256| Some(&fetched.get(sha256)?.1))?;
        }
        // The plan's variables may rest on what Range requests told of these.
        let conda = self.locked.entry.prefixes.iter().flat_map(|prefix| &prefix.packages);
        let conda: Vec<_> = conda.filter(|package| fetched.contains_key(&package.record.sha256)).collect();
        let confirmed =
            parallel::map(&conda, parallel::cores().min(4), |package| conda::Info::confirm(fetcher, package));
        confirmed.into_iter().collect::<Result<()>>()?;
        for fetch in self.target.environment.steps.iter().filter_map(spec::Step::as_run).flat_map(|run| &run.fetches) {
            let is_fetched = |own: &&fetches::Locked| own.sha256.as_ref().is_some_and(|own| fetched.contains_key(own));
            let mut locked =
                self.locked.entry.fetches.iter().filter(|own| own.asked.name == fetch.name).filter(is_fetched);
            locked.try_for_each(|own| fetches::verify(fetcher, fetch, &own.for_step(fetch)))?;
        }
        Ok(fetched)
    }

    fn downloads(&self, fetcher: &Fetcher, is_needed: &dyn Fn(&Sha256) -> bool) -> Result<Vec<(Wanted, Subject<'_>)>> {
        let mut all: Vec<(Wanted, Subject)> = Vec::new();
        let LockedImage { entry, sources, .. } = &self.locked;
        for file in
            entry.system.layers().into_iter().flat_map(system::Layer::files).filter(|file| is_needed(file.sha256()))
        {
            all.push((file.download(fetcher, sources)?, Subject::Package(file)));
        }
        let packages = entry
            .prefixes
            .iter()
            .flat_map(|prefix| &prefix.packages)
            .filter(|package| is_needed(&package.record.sha256));
        all.extend(packages.map(|package| (package.download(fetcher), Subject::Other)));
        for source in entry
            .venvs
            .iter()
            .flat_map(|venv| &venv.sources)
            .filter(|source| source.sha256.as_ref().is_some_and(is_needed))
        {
            all.extend(source.download(fetcher)?.map(|wanted| (wanted, Subject::Other)));
        }
        for (requests, venv) in self.target.environment.venvs.iter().zip(&entry.venvs) {
            // A build may have another version of a package than the image has, so each is asked for by itself.
            for wheels in [&venv.wheels].into_iter().chain(venv.builds().map(|(_, own)| &own.wheels)) {
                let is_new = |wheel: &&python::Wheel| {
                    is_needed(&wheel.sha256) && all.iter().all(|(known, _)| known.sha256 != wheel.sha256)
                };
                let wheels: Vec<_> = wheels.iter().filter(is_new).collect();
                let wanted = python::downloads(fetcher, requests, &entry.interpreter(venv), &wheels)?;
                all.extend(wanted.into_iter().map(|wanted| (wanted, Subject::Other)));
            }
        }
        for (fetch, locked) in self.target.environment.fetches().into_iter().zip(&entry.fetches) {
            let known: HashSet<Sha256> = all.iter().map(|(wanted, _)| wanted.sha256.clone()).collect();
            let wanted = locked.downloads(fetcher, fetch, &|sha256| is_needed(sha256) && !known.contains(sha256))?;
            all.extend(wanted.into_iter().map(|wanted| (wanted, Subject::Fetch(fetch, locked))));
        }
        let tools = self.tools().into_iter().filter(|file| is_needed(file.sha256));
        all.extend(tools.map(|file| (file.download(fetcher), Subject::Tool(file.tool, file.url))));
        Ok(all)
    }

    /// A file that the server's own index still lists has not gone: the server is out of step with itself.
    fn blame_gone<'a>(
        &self,
        fetcher: &Fetcher,
        locked: &LockedImage,
        gone: &[(&Wanted, &Subject<'a>)],
    ) -> Option<Diagnostic> {
        let (first, _) = gone.first()?;
        let package =
            |(_, subject): &(_, &Subject<'a>)| if let Subject::Package(file) = subject { Some(*file) } else { None };
        let (packages, entry): (Vec<_>, _) = (gone.iter().filter_map(package).collect(), &locked.entry);
        let (environment, platform) = (&self.target.environment, self.target.platform);
        let listed = entry.system.still_listed(&packages, fetcher, &locked.sources, &entry.base, environment, platform);
        if let Some((file, _)) = gone.iter().find(|(file, _)| listed.contains(&file.sha256)) {
            return Some(
                Failure::NotFound.outage_at(format!("{}, which its index lists", file.label), &file.request.url),
            );
        }
        let (names, address) =
            (wording::some_of(gone.iter().map(|(file, _)| &file.label), 5), redact(&first.request.url));
        let message = format!(
            "no cache, mirror or snapshot service has the locked {names}\nasked for at {}",
            address.split_once('?').map_or(&*address, |(path, _)| path)
        );
        Some(
            Diagnostic::error(Code::LockedFileGone, message)
                .help("run `pinforge update --missing`, which moves as little as it can"),
        )
    }
}
