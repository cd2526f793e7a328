//! Holding locked wheels against their index.

use std::collections::BTreeSet;

use anyhow::Result;

use super::solve::ask;
use super::uv::{Query, StandIn, Uv};
use super::{Solver, Venv, Wheel, failure};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Name, wording};

impl Solver<'_> {
    /// The requirements, held to the versions of `venv`.
    fn pinned_query(&self, venv: &Venv) -> Query {
        let mut query = Query::new(&self.requests.requirements, &self.interpreter, &venv.wheels);
        query.constraints.extend(venv.wheels.iter().map(Wheel::pinned));
        query.hold_to(&venv.wheels);
        // A source may be what asks for a wheel's address.
        let addresses = venv
            .wheels
            .iter()
            .filter(|_| !venv.sources.is_empty())
            .filter_map(|wheel| Some(format!("{} @ {}", wheel.name, wheel.url.as_ref()?)));
        query.requirements.extend(addresses);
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
        Uv::find(self.fetcher, &self.requests.requirements)?.add_needs(
            &self.pinned_query(&venv),
            &mut venv.wheels,
            &mut venv.sources,
        )?;
        Ok(venv)
    }

    /// What the index says of locked wheels: whether they fit together and are all that is needed, have the locked
    /// hashes, and have been yanked.
    pub fn audit(&self, venv: &Venv) -> Result<Vec<Diagnostic>> {
        let wheels = &venv.wheels;
        if wheels.is_empty() && venv.below.is_some() || self.requests.requirements.is_empty() {
            return Ok(Vec::new());
        }
        let (uv, at) = (Uv::find(self.fetcher, &self.requests.requirements)?, &self.requests.spec.at);
        let invalid = |why: String| {
            Diagnostic::error(Code::LockInvalid, why)
                .help("run `pinforge lock`, which keeps every version that fits")
                .at(at)
        };
        let mut query = self.pinned_query(venv);
        let solution = match ask(&uv, &mut query)? {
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
        let mut findings = failure::warnings(self.requests, &query, &solution);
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
