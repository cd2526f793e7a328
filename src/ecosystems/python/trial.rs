//! How well a Python suits a project's requirements. It asks uv alone, and locks nothing.

use std::collections::BTreeSet;

use anyhow::Result;

use super::sdists::Sdists;
use super::solve::{Scope, ask};
use super::source::{Declared, Language, Resolved};
use super::uv::Uv;
use super::{Keep, Solver, Wheel, failure};
use crate::diagnostic::Diagnostic;

pub enum Trial {
    Solved(Solved),
    Refused {
        why: Diagnostic,
        /// The minors of the Pythons for which a package that stood in the way has wheels. Empty if uv names none.
        with_wheels: BTreeSet<u32>,
        /// A package has nothing for this Python.
        is_about_python: bool,
        /// No other Python could end it.
        is_final: bool,
    },
}

#[derive(Default)]
pub struct Solved {
    /// The name and version of each package.
    pub packages: Vec<(String, String)>,
    /// Each package that is built from source and that other Pythons suit better, with the minors of those. Either its
    /// release has wheels for them, or its setup.py fails on this one.
    pub misfits: Vec<(String, BTreeSet<u32>)>,
    /// Those that the sdists are compiled from.
    pub languages: BTreeSet<Language>,
}

impl Solver<'_> {
    pub fn trial(&self) -> Result<Trial> {
        let (requirements, keep) = (&self.requests.requirements, Keep::default());
        let markers = self.interpreter.markers().map_err(anyhow::Error::msg)?;
        let resolved = Resolved::of(self.fetcher, &requirements.sources, &keep, &markers)?;
        let (uv, mut query) =
            (Uv::find(self.fetcher, requirements)?, self.query(&resolved, &keep, None, Scope::ToRun)?);
        let mut read = Sdists::new(self, &mut query);
        let (solution, sdists) = loop {
            let solution = match ask(&uv, &mut query)? {
                Ok(solution) => solution,
                Err(refusal) => {
                    return Ok(Trial::Refused {
                        why: failure::unsolvable(self.requests, &refusal),
                        is_about_python: refusal.may_lack_wheel,
                        is_final: refusal.is_syntax || refusal.lacks_package,
                        with_wheels: refusal.pythons_with_wheels,
                    });
                }
            };
            let sdists = self.sdists_of(&solution, &[])?;
            if !read.read(self, &solution, &sdists, &mut query)? {
                break (solution, sdists);
            }
        };
        let mut packages: Vec<_> =
            solution.files.iter().map(|own| (own.name.to_string(), own.version.to_string())).collect();
        packages.dedup();
        let mut solved = Solved { packages, ..Solved::default() };
        solved.languages.extend(sdists.iter().filter_map(|sdist| Some(read.get(sdist)?.compiled?.language)));
        let sdists: Vec<&Wheel> = sdists.iter().filter(|sdist| !requirements.sdists.contains(&*sdist.name)).collect();
        let older_pythons = |declared: &Declared| {
            Some((0..=declared.setup.last_python.filter(|last| *last < self.interpreter.version.minor())?).collect())
        };
        for source in &requirements.sources {
            solved.misfits.extend(
                source.declared.as_ref().and_then(older_pythons).map(|pythons| (source.location.to_string(), pythons)),
            );
        }
        for (sdist, others) in sdists.iter().zip(uv.other_wheels(&query, &sdists)) {
            let pythons = others.pythons(&self.interpreter);
            let pythons = Some(pythons).filter(|own| !own.is_empty()).or_else(|| older_pythons(read.get(sdist)?));
            solved.misfits.extend(pythons.map(|pythons| (sdist.to_string(), pythons)));
        }
        Ok(Trial::Solved(solved))
    }
}
