//! A Dockerfile's calls of pip, one after another. Each is solved alone, and may replace what the earlier ones installed.

use super::uv::{Query, Uv};
use super::{Distribution, Installed, Keep, Requests, Requirements, Solver};
use crate::diagnostic::{Blame, Code, Diagnostic, Position, Report};
use crate::model::{Installation, Provider};

#[derive(Clone, Debug)]
pub struct Calls {
    pub all: Vec<Call>,
    /// Whether the packages of the interpreter itself count as installed.
    pub sees_below: bool,
    /// The interpreter is one that uv downloads, which no package of the image holds.
    pub is_downloaded: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub requirements: Requirements,
    /// The packages that it uninstalls, or asks for the newest of.
    pub forgets: Vec<String>,
    /// It takes nothing for installed.
    pub starts_afresh: bool,
    /// Why an error in it is only a warning.
    pub doubt: Option<&'static str>,
    pub at: Position,
}

/// What sets pip's own solving apart from a spec's: it takes an sdist where no wheel fits, builds it in isolation, and
/// replaces whatever it must.
#[derive(Clone, Copy, Debug)]
pub struct AsPip {
    pub no_deps: bool,
    pub may_have_compiler: bool,
}

impl Installed {
    /// A Python with no packages.
    pub fn empty(installation: Installation, patch: u32) -> Self {
        Self { from: Provider::Base, installation, patch, is_venv: false, packages: [].into() }
    }
}

impl Solver<'_> {
    /// What is installed after all of them. One that fails is reported, and installs nothing.
    pub fn follow(&self, calls: &Calls, below: Option<&Installed>, report: &mut Report) -> Keep {
        let installation = Installation::in_folder(&self.requests.spec.venv, &self.interpreter.version);
        let mut present = below.filter(|_| calls.sees_below).cloned().unwrap_or(Installed::empty(installation, 0));
        let (mut all, mut replaced) = (Keep::default(), None);
        for call in &calls.all {
            present.packages.retain(|name, _| !call.starts_afresh && !call.forgets.iter().any(|own| *own == **name));
            let is_uninstall = call.requirements.is_empty();
            all.wheels.retain(|wheel| !is_uninstall || present.packages.contains_key(&wheel.name));
            let mut requests =
                Requests { requirements: call.requirements.clone(), calls: None, ..self.requests.clone() };
            requests.spec.at = call.at.clone();
            let (solver, mut found) =
                (Solver { requests: &requests, interpreter: self.interpreter.clone(), ..*self }, Report::default());
            let new = solver.lock(&Keep::default(), Some(&present), &mut found).unwrap_or_else(|error| {
                found.fail(&error);
                Keep::default()
            });
            report.extend(found.into_iter().map(|finding| match (finding.code.blame(), call.doubt) {
                (Blame::Outside, _) if finding.is_error() => finding.unchecked("what this installs").at(&call.at),
                (_, Some(why)) => finding.doubted(why).at(&call.at),
                _ => finding.at(&call.at),
            }));
            for wheel in new.wheels {
                let old = all.wheels.extract_if(.., |old| old.name == wheel.name).last();
                if let Some(old) = old.filter(|old| old.version != wheel.version) {
                    replaced = Some((
                        format!("this replaces {old} with {}", wheel.version),
                        requests.position(&wheel.name).clone(),
                    ));
                }
                present.packages.extend(Distribution::named(&wheel.name, &wheel.version));
                all.wheels.push(wheel);
            }
            for source in new.sources {
                all.sources.retain(|old| old.name != source.name);
                present.packages.extend(Distribution::named(&source.name, source.version.as_deref().unwrap_or("0")));
                all.sources.push(source);
            }
        }
        all.wheels.sort_by(|a, b| a.name.cmp(&b.name));
        report.extend(replaced.and_then(|(what, at)| Some(self.misfit(calls, &all, &what)?.at(&at))));
        all
    }

    /// pip only mentions it when a later call breaks what an earlier one installed.
    fn misfit(&self, calls: &Calls, all: &Keep, what: &str) -> Option<Diagnostic> {
        let is_plain = |call: &Call| {
            call.requirements.options().next().is_none() && call.requirements.as_pip.is_some_and(|pip| !pip.no_deps)
        };
        (calls.all.iter().all(is_plain) && all.sources.is_empty()).then_some(())?;
        let query = Query { no_deps: false, ..Query::of_files(self.requests, &self.interpreter, &all.wheels) };
        // This is a hint, so a question that fails only leaves it out.
        let refusal = Uv::find(self.fetcher, &self.requests.requirements).ok()?.compile(&query).ok()?.err()?;
        let message = format!("{what}, after which the installed packages do not fit together\n{refusal}");
        Some(
            Diagnostic::warning(Code::PackageReplaced, message)
                .help("install them in one call, so that they are solved together"),
        )
    }
}
