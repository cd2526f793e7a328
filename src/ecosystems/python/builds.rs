//! The packages that one build from source gets for itself, apart from those of the image.

use std::collections::BTreeMap;

use anyhow::Result;

use super::source::{Declared, Source};
use super::uv::{Query, StandIn, Uv};
use super::{Installed, Keep, Requests, Solver, Wheel, normal_name};
use crate::diagnostic::{Diagnostic, Report};
use crate::model::Name;

/// An extension for torch loads only with the very build that it was compiled against.
const TORCH: &str = "torch";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BuildEnvironment {
    /// They are not installed in the image.
    pub wheels: Vec<Wheel>,
    /// The image's packages that the build of an sdist sees too, with all that they need.
    pub shared: Vec<Name>,
}

/// Locks the build environments of one Python's solution.
pub(super) struct BuildSolver<'a> {
    pub solver: &'a Solver<'a>,
    pub uv: &'a Uv<'a>,
    pub keep: &'a Keep,
    /// The version of each package that the image will have.
    versions: BTreeMap<String, String>,
    /// Most sdists ask for the same.
    solved: Vec<(Vec<String>, Vec<Wheel>, BuildEnvironment)>,
}

impl<'a> BuildSolver<'a> {
    pub fn new(
        solver: &'a Solver,
        uv: &'a Uv,
        keep: &'a Keep,
        wheels: &[Wheel],
        installed: Option<&Installed>,
    ) -> Self {
        let below = installed
            .iter()
            .flat_map(|own| &own.packages)
            .map(|(name, own)| (name.to_string(), own.version.to_string()));
        let versions =
            below.chain(wheels.iter().map(|wheel| (wheel.name.to_string(), wheel.version.to_string()))).collect();
        Self { solver, uv, keep, versions, solved: Vec::new() }
    }

    pub fn of_sdist(&mut self, sdist: &Wheel, declared: &Declared) -> Result<BuildEnvironment> {
        let mut lines: Vec<String> = declared.all_build_requires().collect();
        // Before release 70.1, setuptools asks for `wheel` only once it runs.
        let names: Vec<String> = lines.iter().map(|line| normal_name(line)).collect();
        lines.extend(
            (names.iter().any(|name| name == "setuptools") && !names.iter().any(|name| name == "wheel"))
                .then(|| "wheel".to_owned()),
        );
        let kept =
            self.keep.wheels.iter().find(|wheel| wheel.name == sdist.name).and_then(|wheel| wheel.build.as_ref());
        self.solve(&sdist.name, lines, declared.imports_in_setup(TORCH), kept)
    }

    /// For a source whose build needs other versions than the image has.
    pub fn of_source(&mut self, source: &Source) -> Result<BuildEnvironment> {
        let kept = self.keep.sources.iter().find(|kept| kept.name == source.name).and_then(|kept| kept.build.as_ref());
        self.solve(&source.name, source.build_requires.clone(), false, kept)
    }

    fn solve(
        &mut self,
        name: &Name,
        mut lines: Vec<String>,
        imports_torch: bool,
        kept: Option<&BuildEnvironment>,
    ) -> Result<BuildEnvironment> {
        let (requests, kept) = (self.solver.requests, kept.map_or(&[][..], |kept| &kept.wheels));
        let (own, at) = (requests.requirements.builds.of_package.get(&**name), requests.position(name));
        lines.extend(own.iter().flat_map(|own| &own.requirements).cloned());
        let mut shared: Vec<String> = own.iter().flat_map(|own| &own.shared).cloned().collect();
        shared.extend((imports_torch || lines.iter().any(|line| normal_name(line) == TORCH)).then(|| TORCH.to_owned()));
        shared.retain(|name| self.versions.contains_key(name));
        shared.sort();
        shared.dedup();
        lines.retain(|line| !shared.contains(&normal_name(line)));
        let question: Vec<String> = lines.iter().chain(&shared).cloned().collect();
        if let Some((.., known)) = self.solved.iter().find(|(asked, old, _)| *asked == question && old == kept) {
            return Ok(known.clone());
        }
        let requests = Requests { requirements: requests.requirements.for_build(&lines, at), ..requests.clone() };
        let solver = Solver { requests: &requests, interpreter: self.solver.interpreter.clone(), ..*self.solver };
        let mut query = Query::new(&requests.requirements, &solver.interpreter, kept);
        for (name, version) in self.versions.iter().filter(|(name, _)| shared.contains(name)) {
            query.overrides.push(name.clone());
            query
                .stand_ins
                .insert(name.clone(), StandIn { version: version.clone(), requires: Vec::new(), is_held: true });
        }
        let unsolved = |error| {
            let mut failure = Diagnostic::from(&error);
            failure.message = format!("what {name} needs to be built cannot be locked\n{}", failure.message);
            failure
        };
        let wheels = match lines.is_empty() {
            true => Vec::new(),
            false => solver.solve(self.uv, &mut query, kept, None, &mut Report::default()).map_err(unsolved)?.wheels,
        };
        let shared = shared.iter().filter_map(|name| name.parse().ok()).collect();
        let environment = BuildEnvironment {
            wheels: wheels.into_iter().map(|wheel| Wheel { compiled: None, ..wheel }).collect(),
            shared,
        };
        self.solved.push((question, kept.to_vec(), environment.clone()));
        Ok(environment)
    }
}
