//! Locking one Python's requirements.

use anyhow::Result;

use super::builds::BuildSolver;
use super::other_wheels::OtherWheels;
use super::sdists::Sdists;
use super::source::{Location, Probed, Resolved, Source};
use super::uv::{Listed, Query, Refusal, Solution, Uv, Warning};
use super::{Installed, Interpreter, Requests, Venv, Wheel, download, failure, normal_name, replace, wheel};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::fetch::Fetcher;
use crate::host::console;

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

/// What is asked for on behalf of the folders, repositories and archives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    ToBuildAndRun,
    /// What one needs to be built counts only if its build must be asked what it needs.
    ToRun,
}

pub(super) struct Choice {
    solution: Solution,
    pub wheels: Vec<Wheel>,
    sdists: Sdists,
}

/// Asks until every package of the answer that has an index of its own has come from there.
pub(super) fn ask(uv: &Uv, query: &mut Query) -> Result<Result<Solution, Refusal>> {
    loop {
        let answer = uv.compile(query)?;
        let names: Vec<String> = match &answer {
            Ok(solution) => solution.files.iter().map(|listed| listed.name.to_string()).collect(),
            Err(refusal) => refusal.text.split([' ', '`', '\n']).map(normal_name).collect(),
        };
        // The project's lock does not tell what an extra needs that only the spec asks for.
        let known = query.stated.len();
        for warning in answer.iter().flat_map(|solution| &solution.warnings) {
            if let Warning::UnknownExtra { package, .. } = warning {
                query.stated.retain(|own| own.name != *package || !own.is_of_lock);
            }
        }
        if !query.bind(names.iter().map(String::as_str)) && query.stated.len() == known {
            return Ok(answer);
        }
    }
}

impl Solver<'_> {
    /// Keeps the versions of `keep` that still fit, and their very files. What is `installed` is not locked again.
    pub fn lock(&self, keep: &Keep, installed: Option<&Installed>, report: &mut Report) -> Result<Keep> {
        let (fetcher, requirements) = (self.fetcher, &self.requests.requirements);
        self.check_version()?;
        if requirements.is_empty() {
            return Ok(Keep::default());
        }
        let markers = self.interpreter.markers().map_err(anyhow::Error::msg)?;
        let resolved = Resolved::of(fetcher, &requirements.sources, keep, &markers)?;
        console::status("Resolving", format!("Python {} requirements with uv", self.interpreter.version));
        let (uv, as_pip) = (Uv::find(fetcher, requirements)?.refreshing(), requirements.as_pip);
        let attempt = |scope: Scope| {
            let (mut query, mut findings) = (self.query(&resolved, keep, installed, scope)?, Report::default());
            let choice = self.solve(&uv, &mut query, &keep.wheels, installed, &mut findings)?;
            Ok::<_, anyhow::Error>((query, choice, findings, scope))
        };
        let may_be_built_apart = |error: &anyhow::Error| {
            let is_conflict =
                [Code::PythonUnsolvable, Code::NoWheel, Code::PackageReplaced].contains(&Diagnostic::from(error).code);
            is_conflict
                && as_pip.is_none()
                && resolved.sources.iter().any(|(source, ..)| self.can_be_built_apart(source))
        };
        let (query, Choice { solution, mut wheels, sdists }, findings, scope) = match attempt(Scope::ToBuildAndRun) {
            Err(error) if may_be_built_apart(&error) => attempt(Scope::ToRun)?,
            answer => answer?,
        };
        report.extend(findings);
        report.extend(failure::warnings(self.requests, &query, &solution));
        let mut sources: Vec<Source> = resolved.sources.into_iter().map(|(source, ..)| source).collect();
        sources.sort_by(|a, b| a.name.cmp(&b.name));
        uv.add_needs(&query, &mut wheels, &mut sources)?;
        let mut answer = Keep { wheels, sources, ..Keep::default() };
        report.extend(self.unasked_builds(&uv, &query, &answer));
        if as_pip.is_some() {
            return Ok(answer);
        }
        report.extend(failure::placeholders(&uv, &query, self.requests, &solution));
        report.extend(
            installed
                .iter()
                .flat_map(|installed| replace::warnings(self.requests, installed, &answer.wheels, &markers)),
        );
        let mut builds = BuildSolver::new(self, &uv, keep, &answer.wheels, installed);
        for sdist in answer.wheels.iter_mut().filter(|wheel| requirements.builds.isolates(&wheel.name)) {
            sdist.build = sdists.get(sdist).map(|declared| builds.of_sdist(sdist, declared)).transpose()?;
        }
        for source in
            answer.sources.iter_mut().filter(|source| scope == Scope::ToRun && self.can_be_built_apart(source))
        {
            source.build = Some(builds.of_source(source)?);
        }
        Ok(answer)
    }

    /// A source that is asked what it needs is asked beside the image's packages.
    fn can_be_built_apart(&self, source: &Source) -> bool {
        let mut requests = self.requests.requirements.sources.iter();
        source.requires.is_some()
            && !source.build_requires.is_empty()
            && !requests.any(|own| own.location == source.location && own.is_computed())
    }

    pub(super) fn query(
        &self,
        resolved: &Resolved,
        keep: &Keep,
        installed: Option<&Installed>,
        scope: Scope,
    ) -> Result<Query> {
        let (requirements, markers) =
            (&self.requests.requirements, self.interpreter.markers().map_err(anyhow::Error::msg)?);
        let mut query = Query::new(requirements, &self.interpreter, &keep.wheels);
        if let Some(installed) = installed {
            replace::hold(&mut query, self.requests, installed, &markers)?;
        }
        query.requirements.extend(resolved.wheels.iter().cloned());
        query.no_deps = requirements.as_pip.is_some_and(|pip| pip.no_deps);
        for ((source, ..), extras) in
            resolved.sources.iter().zip(resolved.extras(requirements.requirements(), &markers))
        {
            let is_apart = requirements.as_pip.is_some() || (scope == Scope::ToRun && self.can_be_built_apart(source));
            query.add_source(
                &Source { build: is_apart.then(Default::default), ..source.clone() },
                &Vec::from_iter(extras),
            );
        }
        Ok(query)
    }

    /// Asks again until uv has been told what each sdist of its answer needs.
    pub(super) fn solve(
        &self,
        uv: &Uv,
        query: &mut Query,
        keep: &[Wheel],
        installed: Option<&Installed>,
        report: &mut Report,
    ) -> Result<Choice> {
        let installed = installed.filter(|_| self.requests.requirements.as_pip.is_none());
        let mut sdists = Sdists::new(self, query);
        self.prefer_as_poetry(uv, query)?;
        loop {
            let solution = match (ask(uv, query)?, installed) {
                (Ok(solution), _) => solution,
                (Err(refusal), Some(installed)) => replace::release(uv, query, self.requests, installed, &refusal)?,
                (Err(refusal), None) => return Err(failure::explain(uv, query, self.requests, &refusal).into()),
            };
            if sdists.read(self, &solution, &self.sdists_of(&solution, keep)?, query)? {
                continue;
            }
            let best = solution.files.chunk_by(|a, b| a.name == b.name).filter_map(|files| self.best_file(files, keep));
            let mut wheels: Vec<Wheel> =
                best.map(|listed| self.lockable(listed, keep, report)).collect::<Result<_>>()?;
            wheels.iter_mut().for_each(|wheel| wheel.compiled = sdists.get(wheel).and_then(|own| own.compiled));
            return Ok(Choice { solution, wheels, sdists });
        }
    }

    /// Poetry takes the versions that the project's oldest Python can have, so uv is first asked for those.
    fn prefer_as_poetry(&self, uv: &Uv, query: &mut Query) -> Result<()> {
        let oldest = self.requests.requirements.settings.oldest_python.as_ref();
        let Some(version) = oldest.filter(|oldest| oldest.minor() < self.interpreter.version.minor()) else {
            return Ok(());
        };
        let mut own = Query {
            interpreter: Interpreter { version: version.clone(), patch: 99, ..self.interpreter.clone() },
            ..query.clone()
        };
        if let Ok(solution) = ask(uv, &mut own)? {
            query.preferred =
                solution.files.iter().map(|listed| (listed.name.to_string(), listed.version.to_string())).collect();
        }
        Ok(())
    }

    /// A finding for each sdist that nobody has asked for, and whose release has wheels for other images.
    fn unasked_builds(&self, uv: &Uv, query: &Query, answer: &Keep) -> Vec<Diagnostic> {
        let requirements = &self.requests.requirements;
        let is_unasked =
            |wheel: &&Wheel| wheel.is_sdist() && wheel.url.is_none() && !requirements.sdists.contains(&*wheel.name);
        let sdists: Vec<&Wheel> = answer.wheels.iter().filter(is_unasked).collect();
        let venv = Venv {
            folder: String::new(),
            version: self.interpreter.version.clone(),
            wheels: answer.wheels.clone(),
            sources: answer.sources.clone(),
            below: None,
        };
        let finding = |(sdist, others): (&&Wheel, OtherWheels)| {
            let cause = others.cause(sdist, &self.interpreter)?;
            let finding = match requirements.as_pip {
                Some(pip) => failure::built_by_pip(sdist, cause, pip),
                None => failure::built_in_image(sdist, cause),
            };
            Some(finding.at(self.requests.position_of_root(&venv, &sdist.name)))
        };
        sdists.iter().zip(uv.other_wheels(query, &sdists)).filter_map(finding).collect()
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

    fn kept<'w>(&self, listed: &Listed, keep: &'w [Wheel]) -> Option<&'w Wheel> {
        let is_allowed = |wheel: &Wheel| self.requests.requirements.refusing(&wheel.name, &wheel.sha256).is_none();
        keep.iter().find(|wheel| wheel.file == listed.file && is_allowed(wheel))
    }

    /// Of a package's files: one that the requirement's hashes list, then a wheel, then the locked one, then the one that
    /// pip would take.
    pub(super) fn best_file<'l>(&self, files: &'l [Listed], keep: &[Wheel]) -> Option<&'l Listed> {
        files.iter().max_by_key(|listed| {
            let is_listed = |sha256| self.requests.requirements.refusing(&listed.name, sha256).is_none();
            let is_kept = self.kept(listed, keep).is_some();
            (
                is_kept || listed.sha256.as_ref().is_none_or(is_listed),
                !listed.is_sdist(),
                is_kept,
                wheel::preference(&listed.file),
            )
        })
    }

    /// The file as the lock holds it.
    pub(super) fn lockable(&self, listed: &Listed, keep: &[Wheel], report: &mut Report) -> Result<Wheel> {
        let requirements = &self.requests.requirements;
        let wheel = match self.kept(listed, keep) {
            Some(locked) => {
                report.extend(
                    listed
                        .disagreement(locked)
                        .map(|changed| changed.softened().at(self.requests.position(&locked.name))),
                );
                Wheel {
                    needs: Vec::new(),
                    build: None,
                    compiled: None,
                    url: listed.own_address.clone(),
                    ..locked.clone()
                }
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
        Ok(wheel)
    }
}
