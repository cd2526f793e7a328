//! Locking one Python's requirements, and holding locked wheels against the index.

use std::collections::BTreeSet;

use anyhow::Result;

use super::source::{Declared, Location, Probed, Resolved, Source};
use super::uv::{Listed, Query, Refusal, Solution, StandIn, Uv};
use super::{Installed, Interpreter, Requests, Venv, Wheel, download, failure, normal_name, replace, wheel};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::fetch::Fetcher;
use crate::host::console;
use crate::model::{Name, wording};

pub struct Solver<'a> {
    pub fetcher: &'a Fetcher,
    pub requests: &'a Requests,
    pub interpreter: Interpreter,
}

/// What is locked, and stays wherever it fits.
#[derive(Default, PartialEq)]
pub struct Keep {
    pub wheels: Vec<Wheel>,
    pub sources: Vec<Source>,
    /// What the builds of sources have said that they need.
    pub probed: Vec<(Location, Probed)>,
}

/// Asks until every package of the answer that has an index of its own has come from there.
pub(super) fn ask(uv: &Uv, query: &mut Query) -> Result<Result<Solution, Refusal>> {
    loop {
        let answer = uv.compile(query)?;
        let names: Vec<String> = match &answer {
            Ok(solution) => solution.files.iter().map(|listed| listed.name.to_string()).collect(),
            Err(refusal) => refusal.text.split([' ', '`', '\n']).map(normal_name).collect(),
        };
        if !query.bind(names.iter().map(String::as_str)) {
            return Ok(answer);
        }
    }
}

impl Solver<'_> {
    /// Keeps the versions of `keep` that still fit, and their very files. What is `installed` is not locked again.
    pub fn lock(&self, keep: &Keep, installed: Option<&Installed>, report: &mut Report) -> Result<Keep> {
        let (fetcher, Requests { spec, requirements, .. }) = (self.fetcher, self.requests);
        self.check_version()?;
        if requirements.is_empty() {
            return Ok(Keep::default());
        }
        let markers = self.interpreter.markers().map_err(anyhow::Error::msg)?;
        let resolved = Resolved::of(fetcher, &requirements.sources, keep, &markers)?;
        console::status("Resolving", format!("Python {} requirements with uv", self.interpreter.version));
        let uv = Uv::find(fetcher)?.refreshing();
        let mut query = Query::new(requirements, &self.interpreter, &keep.wheels);
        if let Some(installed) = installed {
            replace::hold(&mut query, self.requests, installed, &markers)?;
        }
        query.requirements.extend(resolved.wheels);
        let as_pip = requirements.as_pip;
        query.no_deps = as_pip.is_some_and(|pip| pip.no_deps);
        for (source, extras, _) in &resolved.sources {
            let build_requires = if as_pip.is_some() { Vec::new() } else { source.build_requires.clone() };
            query.add_source(&Source { build_requires, ..source.clone() }, extras);
        }
        let mut lacking_wheels = std::collections::BTreeMap::new();
        // uv is first told that the sdists need nothing. What they really need is read from their files, and it is asked again.
        let mut read: Vec<Wheel> = Vec::new();
        let (solution, mut wheels) = loop {
            let solution = match (ask(&uv, &mut query)?, installed) {
                (Ok(solution), _) => solution,
                (Err(refusal), _) if as_pip.is_some() => {
                    let Some(name) = refusal.only_sdist.clone().filter(|name| !query.sdists.contains_key(name)) else {
                        return Err(failure::explain(&uv, &query, self.requests, &refusal).into());
                    };
                    lacking_wheels.extend(failure::for_another_target(&uv, &query).map(|cause| (name.clone(), cause)));
                    query.sdists.insert(name, Vec::new());
                    continue;
                }
                (Err(refusal), Some(installed)) => {
                    replace::release(&uv, &mut query, self.requests, installed, &refusal)?
                }
                (Err(refusal), None) => return Err(failure::explain(&uv, &query, self.requests, &refusal).into()),
            };
            let wheels = self.choose(&solution, &keep.wheels, report)?;
            let Some(wheel) = wheels.iter().find(|wheel| wheel.is_sdist() && !read.contains(wheel)) else {
                break (solution, wheels);
            };
            let wanted = download::wanted(fetcher, self.requests, wheel);
            let path =
                fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&*wheel.file, &wanted.request.url))?;
            let unreadable = |error| {
                Diagnostic::error(Code::RequirementInvalid, format!("cannot read {}: {error:#}", wheel.file))
                    .at(&spec.at)
            };
            let declared = Declared::of_archive(&path, None).map_err(unreadable)?;
            if let Some((pip, cause)) = as_pip.zip(lacking_wheels.remove(&*wheel.name)) {
                report
                    .push(failure::built_by_pip(wheel, cause, &declared, pip).at(self.requests.position(&wheel.name)));
            }
            let build_requires = declared.build_requires.into_iter().filter(|_| as_pip.is_none());
            query.sdists.insert(
                wheel.name.to_string(),
                declared.requires.into_iter().flatten().chain(build_requires).collect(),
            );
            query.constraints.push(wheel.pinned());
            read.push(wheel.clone());
        };
        report.extend(failure::warnings(self.requests, &solution));
        if as_pip.is_none() {
            report.extend(failure::held_back(&uv, &query, self.requests, &solution));
        }
        let mut sources: Vec<Source> = resolved.sources.into_iter().map(|(source, ..)| source).collect();
        sources.sort_by(|a, b| a.name.cmp(&b.name));
        uv.add_needs(&query, &mut wheels, &mut sources)?;
        report.extend(
            installed
                .iter()
                .filter(|_| as_pip.is_none())
                .flat_map(|installed| replace::warnings(self.requests, installed, &wheels, &markers)),
        );
        Ok(Keep { wheels, sources, ..Keep::default() })
    }

    fn check_version(&self) -> Result<(), Diagnostic> {
        let Some(range) = &self.requests.requirements.requires_python else { return Ok(()) };
        let own = format!("{}.{}", self.interpreter.version.number, self.interpreter.patch);
        let allowed = range
            .parse::<pep440_rs::VersionSpecifiers>()
            .ok()
            .zip(own.parse().ok())
            .map(|(range, own)| range.contains(&own));
        match allowed {
            Some(true) => Ok(()),
            Some(false) => Err(Diagnostic::error(
                Code::PythonUnsolvable,
                format!("the project needs Python {}, and the image has {own}", range.value),
            )
            .help("set `version` under `python`, with `from: conda` for one that the distribution lacks")
            .at(&range.at)),
            None => {
                Err(Diagnostic::error(Code::RequirementInvalid, format!("`{}` is no range of versions", range.value))
                    .at(&range.at))
            }
        }
    }

    /// One file of each package: one that the requirement's hashes list, then the locked one, then the one that pip would take.
    fn choose(&self, solution: &Solution, keep: &[Wheel], report: &mut Report) -> Result<Vec<Wheel>> {
        let requirements = &self.requests.requirements;
        let mut wheels = Vec::new();
        for files in solution.files.chunk_by(|a, b| a.name == b.name) {
            let kept = |listed: &Listed| {
                keep.iter().find(|wheel| {
                    wheel.file == listed.file && requirements.refusing(&wheel.name, &wheel.sha256).is_none()
                })
            };
            let is_allowed = |listed: &Listed| {
                listed.sha256.as_ref().is_none_or(|sha256| requirements.refusing(&listed.name, sha256).is_none())
            };
            let Some(listed) = files
                .iter()
                .max_by_key(|listed| (kept(listed).is_some(), is_allowed(listed), wheel::preference(&listed.file)))
            else {
                continue;
            };
            let wheel = match kept(listed) {
                Some(locked) => {
                    report.extend(
                        listed
                            .disagreement(locked)
                            .map(|changed| changed.softened().at(self.requests.position(&locked.name))),
                    );
                    Wheel { needs: Vec::new(), url: listed.own_address.clone(), ..locked.clone() }
                }
                None => listed.hashed(self.fetcher)?,
            };
            if let Some(at) = requirements.refusing(&wheel.name, &wheel.sha256) {
                let message =
                    format!("{} has the SHA-256 {}, which this requirement does not list", wheel.file, wheel.sha256);
                return Err(Diagnostic::error(Code::RequirementInvalid, message)
                    .help("if the file is to be trusted, add its hash")
                    .at(at)
                    .into());
            }
            download::remember(self.fetcher, self.requests, &wheel.sha256, &listed.url)?;
            wheels.push(wheel);
        }
        Ok(wheels)
    }

    /// The requirements, held to the versions of `venv`.
    fn pinned_query(&self, venv: &Venv) -> Query {
        let mut query = Query::new(&self.requests.requirements, &self.interpreter, &venv.wheels);
        query.constraints.extend(venv.wheels.iter().map(Wheel::pinned));
        query.bind(venv.wheels.iter().map(|wheel| &*wheel.name));
        // A source may be what asks for a wheel's address.
        let addresses = venv
            .wheels
            .iter()
            .filter(|_| !venv.sources.is_empty())
            .filter_map(|wheel| Some(format!("{} @ {}", wheel.name, wheel.url.as_ref()?)));
        query.requirements.extend(addresses);
        let needs = |wheel: &Wheel| (wheel.name.to_string(), wheel.needs.iter().map(ToString::to_string).collect());
        query.sdists = venv.wheels.iter().filter(|wheel| wheel.is_sdist()).map(needs).collect();
        for (name, version) in
            venv.below.iter().flat_map(|below| &below.packages).filter(|(name, _)| !venv.installs(name))
        {
            query.stand_ins.insert(
                name.to_string(),
                StandIn { version: version.to_string(), requires: Vec::new(), is_held: true },
            );
        }
        venv.sources.iter().for_each(|source| query.add_source(source, &[]));
        query
    }

    pub(super) fn with_needs(&self, mut venv: Venv) -> Result<Venv> {
        Uv::find(self.fetcher)?.add_needs(&self.pinned_query(&venv), &mut venv.wheels, &mut venv.sources)?;
        Ok(venv)
    }

    /// What the index says of locked wheels: whether they fit together and are all that is needed, have the locked
    /// hashes, and have been yanked.
    pub fn audit(&self, venv: &Venv) -> Result<Vec<Diagnostic>> {
        let wheels = &venv.wheels;
        if wheels.is_empty() && venv.below.is_some() || self.requests.requirements.is_empty() {
            return Ok(Vec::new());
        }
        let (uv, at) = (Uv::find(self.fetcher)?, &self.requests.spec.at);
        let invalid = |why: String| {
            Diagnostic::error(Code::LockInvalid, why)
                .help("run `pinforge lock`, which keeps every version that fits")
                .at(at)
        };
        let solution = match uv.compile(&self.pinned_query(venv))? {
            Ok(solution) => solution,
            Err(refusal) => {
                return Ok(vec![match uv.compile(&Query::of_files(self.requests, &self.interpreter, wheels))? {
                    Ok(_) => invalid(format!("the locked wheels do not fit together\n{refusal}")),
                    Err(gone) => Diagnostic::warning(
                        Code::LockedFileGone,
                        format!("the index no longer has every locked wheel\n{gone}"),
                    )
                    .help("run `pinforge update --missing`, or keep them with `pinforge vendor`")
                    .at(at),
                }]);
            }
        };
        let mut findings = failure::warnings(self.requests, &solution);
        let lacking: BTreeSet<&Name> =
            solution.files.iter().map(|listed| &listed.name).filter(|name| !venv.installs(name)).collect();
        findings.extend((!lacking.is_empty()).then(|| {
            invalid(format!("the requirements need {}, which the lock lacks", wording::some_of(&lacking, 5)))
        }));
        for wheel in wheels {
            let listed = solution.files.iter().find(|listed| listed.file == wheel.file);
            findings.extend(
                listed
                    .and_then(|listed| listed.disagreement(wheel))
                    .map(|changed| changed.at(self.requests.position(&wheel.name))),
            );
        }
        Ok(findings)
    }
}
