//! A target's Pythons: which interpreter each is, what it has already, and its wheels.

use std::sync::Arc;

use anyhow::Result;

use super::gone::Gone;
use super::request::{Obstacle, Request, Unsolved};
use super::solvers::{History, Solvers};
use crate::cuda::in_step::{CCCL, NVCC, WheelToolkit};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::conda::{Info, Package, Prefix};
use crate::ecosystems::python::{Distribution, Installed, Keep, Requests, Solver, Venv, Wheel};
use crate::fetch::Fetcher;
use crate::host::console;
use crate::lock::Locked;
use crate::lock::inventory::Inventory;
use crate::model::{Installation, Provider};
use crate::project::Target;

/// Where a Python comes from, now that conda's packages are known. `below` is the environment that the target starts from.
pub(super) fn provider(requests: &Requests, prefixes: &[&Prefix], below: Option<&Locked>) -> Provider {
    let has_python = |folder: &String| {
        let own = prefixes.iter().filter(|prefix| prefix.folder == *folder).flat_map(|prefix| &prefix.packages);
        own.chain(below.iter().flat_map(|below| below.in_prefix(folder))).any(|package| package.name() == "python")
    };
    requests.provider.unwrap_or(if requests.prefix.as_ref().is_some_and(has_python) {
        Provider::Conda
    } else {
        Provider::Apt
    })
}

impl Solvers<'_> {
    /// Adds them to `locked`. `fresh` is the old entry, if nothing about it has changed.
    pub(super) fn pythons(
        &mut self,
        request: &Request,
        history: &History,
        fresh: Option<&Locked>,
        gone: &Gone,
        locked: &mut Locked,
        report: &mut Report,
    ) -> Result<(), Unsolved> {
        let fetcher = self.locator.fetcher;
        for (index, (requests, inputs)) in request.pythons.iter().zip(&history.inputs.pythons).enumerate() {
            let answers = history.answers.iter().filter(|own| own.entry == locked.key() && own.python == index);
            let probed: Vec<_> = answers.map(|own| (own.location.clone(), own.probed.clone())).collect();
            let mut sources = history.seed.sources();
            sources.retain(|source| {
                probed.iter().all(|(asked, own)| *asked != source.location || own.agrees_with(source))
            });
            let mut keep = Keep { wheels: history.seed.wheels(index, requests, inputs), sources, probed };
            keep.wheels.retain(|wheel| {
                history.update.is_none_or(|update| !update.names(&wheel.name) && !gone.is_lost(&wheel.name))
            });
            let builds = keep
                .wheels
                .iter_mut()
                .flat_map(|own| &mut own.build)
                .chain(keep.sources.iter_mut().flat_map(|own| &mut own.build));
            for build in builds {
                build.wheels.retain(|wheel| {
                    history.update.is_none_or(|update| !update.names(&wheel.name) && !gone.is_lost(&wheel.name))
                });
            }
            keep.sources.retain(|source| history.update.is_none_or(|update| !update.names(&source.name)));
            let is_update =
                history.update.is_some_and(|update| update.missing || update.is_everything() || update.pins);
            let is_settled = |own: &Arc<Locked>| {
                is_settled(requests, history, own, index, &keep, locked)
                    && (fresh.is_some() || own.inputs != history.inputs)
            };
            if !is_update
                && history.seed.own().all(is_settled)
                && let Some(venv) = history.seed.own().next().and_then(|own| own.venvs.get(index))
            {
                if history.is_check
                    && !fetcher.settings.offline
                    && !venv.wheels.iter().any(|wheel| gone.is_lost(&wheel.name))
                {
                    let unchecked = |error| {
                        vec![
                            Diagnostic::from(&error)
                                .unchecked("the locked wheels against their index")
                                .at(&requests.spec.at),
                        ]
                    };
                    report.extend(
                        Solver { fetcher, requests, interpreter: locked.interpreter(venv) }
                            .audit(venv)
                            .unwrap_or_else(unchecked),
                    );
                }
                locked.venvs.push(venv.clone());
                continue;
            }
            let installed = self.installed(requests, locked)?;
            let version = installed.as_ref().map(|own| own.installation.version.clone()).or(inputs.version.clone());
            // Without one, its package is missing, which has been reported.
            let Some(version) = version.or_else(|| Some(locked.package_version("python3")?.cut(2).into())) else {
                return Ok(());
            };
            let in_place = if !requests.spec.names_venv { installed.as_ref() } else { None };
            let folder = in_place.map_or(&inputs.folder, |own| &own.installation.folder).clone();
            if locked.venvs.iter().any(|other| other.folder == folder) {
                return Err(Obstacle::SharedFolder { folder }.at(&requests.spec.at));
            }
            let mut venv = Venv {
                folder,
                version,
                wheels: Vec::new(),
                sources: Vec::new(),
                below: installed.as_ref().map(Installed::below),
            };
            let moving = history.update.filter(|update| update.pins);
            let loose = moving.map(|update| Requests {
                requirements: requests.requirements.loosened(&|name| update.is_everything() || update.names(name)),
                ..requests.clone()
            });
            let solver = Solver {
                fetcher,
                requests: loose.as_ref().unwrap_or(requests),
                interpreter: locked.interpreter(&venv),
            };
            Keep { wheels: venv.wheels, sources: venv.sources, .. } = match &requests.calls {
                Some(calls) => solver.follow(calls, installed.as_ref(), report),
                None => with_whole_toolkit(&solver, &keep, installed.as_ref(), report)?,
            };
            if loose.is_some() {
                self.edits.extend(
                    requests.requirements.repinned(&venv, &solver.interpreter.markers().map_err(anyhow::Error::msg)?),
                );
            }
            report.extend(asked_of_both(
                request,
                requests,
                installed.as_ref().filter(|_| requests.calls.is_none()),
                &venv,
            ));
            locked.venvs.push(venv);
        }
        Ok(())
    }

    /// `None` for apt's, of which a new venv is made.
    pub(super) fn installed(&self, requests: &Requests, locked: &Locked) -> Result<Option<Installed>, Unsolved> {
        let (spec, parent) = (&requests.spec, locked.parent.as_deref());
        let (wanted, needs_packages) = (spec.version.as_deref(), !requests.requirements.is_empty());
        if let Some(version) = wanted.filter(|_| requests.calls.as_ref().is_some_and(|calls| calls.is_downloaded)) {
            // uv takes the newest patch release.
            return Ok(Some(Installed::empty(Installation::in_folder("/uv", version), 99)));
        }
        let installed = match (provider(requests, &Vec::from_iter(&locked.prefixes), parent), &requests.prefix) {
            // Plain pip installs beside the distribution's Python, where a spec always makes a venv of it.
            (Provider::Apt, _)
                if let Some(version) = wanted.filter(|_| requests.calls.is_some() && !spec.names_venv) =>
            {
                let patch = locked.system_python_patch(version).unwrap_or(0);
                Some(Installed { from: Provider::Apt, ..Installed::empty(Installation::of_debian(version), patch) })
            }
            (Provider::Apt, _) => return Ok(None),
            (Provider::Conda, Some(prefix)) => self.in_folder(prefix, locked, needs_packages)?,
            _ => {
                let of_parent = parent.map_or(Vec::new(), |parent| Inventory::of_locked(parent).pythons);
                match of_parent.iter().find(|own| wanted.is_none_or(|wanted| own.version == *wanted)) {
                    Some(own) => self.in_folder(&own.folder, locked, needs_packages)?,
                    None => self.in_base(requests, locked)?,
                }
            }
        };
        let at = spec.from.as_ref().map_or(&spec.at, |from| &from.at);
        let installed = installed.ok_or_else(|| Obstacle::NoPython { version: wanted.cloned() }.at(at))?;
        if installed.is_venv && spec.names_venv && spec.venv != installed.installation.folder {
            return Err(Obstacle::PythonIsVenv { folder: installed.installation.folder }.at(at));
        }
        Ok(Some(installed))
    }

    fn in_base(&self, requests: &Requests, locked: &Locked) -> Result<Option<Installed>> {
        let Some(image) = &locked.base.image else { return Ok(None) };
        let files = self.locator.summary(image, locked.platform)?;
        Ok(Installed::in_image(&files, &locked.base.env, requests.spec.version.as_deref(), &|version| {
            locked.system_python_patch(version)
        }))
    }

    /// The Python of a conda prefix or of a lower environment, with all that has been put beside it.
    fn in_folder(&self, folder: &str, locked: &Locked, needs_packages: bool) -> Result<Option<Installed>> {
        let lower: Vec<&Venv> = locked
            .parent
            .iter()
            .flat_map(|parent| parent.lineage())
            .flat_map(|one| &one.venvs)
            .filter(|venv| venv.folder == folder)
            .collect();
        let packages = locked.in_prefix(folder);
        let python = packages.iter().find_map(|package| Some((package, package.python_version()?)));
        let mut installed = match (python, lower.last()) {
            (Some((python, version)), _) => Installed {
                from: Provider::Conda,
                installation: Installation::in_folder(folder, &version),
                patch: python.number().and_then(|number| number.parts().get(2).copied()).unwrap_or(0),
                is_venv: false,
                packages: if needs_packages { distributions(self.locator.fetcher, &packages)? } else { [].into() },
            },
            (None, Some(venv)) => Installed {
                from: venv.below.as_ref().map_or(Provider::Apt, |below| below.from),
                installation: venv.installation(),
                patch: locked.interpreter(venv).patch,
                is_venv: venv.in_place().is_none(),
                packages: venv
                    .below
                    .iter()
                    .flat_map(|below| &below.packages)
                    .filter_map(|(name, version)| Distribution::named(name, version))
                    .collect(),
            },
            (None, None) => return Ok(None),
        };
        // A venv that is made again hides all that was there.
        for venv in &lower[lower.iter().rposition(|venv| venv.in_place().is_none()).unwrap_or(0)..] {
            let sources = venv.sources.iter().map(|source| (&source.name, source.version.as_deref().unwrap_or("0")));
            let all = venv.wheels.iter().map(|wheel| (&wheel.name, &*wheel.version)).chain(sources);
            installed.packages.extend(all.filter_map(|(name, version)| Distribution::named(name, version)));
        }
        Ok(Some(installed))
    }
}

/// Locks the requirements. If they ask for NVIDIA's nvcc, it gets parts of its own version and the headers that they need.
fn with_whole_toolkit(
    solver: &Solver,
    keep: &Keep,
    installed: Option<&Installed>,
    report: &mut Report,
) -> Result<Keep> {
    let (requests, mut findings) = (solver.requests, Report::default());
    let mut answer = solver.lock(keep, installed, &mut findings)?;
    let at = [NVCC, "cuda-toolkit"].into_iter().find_map(|name| requests.requirements.position(name));
    let toolkit = WheelToolkit::of(|name| Some(&*answer.wheels.iter().find(|wheel| *wheel.name == *name)?.version));
    for (lines, at) in toolkit.iter().flat_map(WheelToolkit::remedies).zip(at.into_iter().cycle()) {
        let requirements = lines.iter().fold(requests.requirements.clone(), |all, line| all.with(line, at));
        let (more, mut own) = (Requests { requirements, ..requests.clone() }, Report::default());
        let solver = Solver { requests: &more, fetcher: solver.fetcher, interpreter: solver.interpreter.clone() };
        // Where no remedy solves, the CUDA rules say what is wrong.
        if let Ok(whole) =
            solver.lock(keep, installed, &mut own).inspect_err(|error| console::detail(format!("{error:#}")))
        {
            (answer, findings) = (whole, own);
            let cccl = answer.wheels.iter().find(|wheel| *wheel.name == *CCCL).map(|wheel| wheel.name.clone());
            for nvcc in answer.wheels.iter_mut().filter(|wheel| *wheel.name == *NVCC) {
                nvcc.needs.extend(cccl.clone());
                nvcc.needs.sort();
                nvcc.needs.dedup();
            }
            break;
        }
    }
    report.extend(findings);
    Ok(answer)
}

/// A conda package's name does not tell which Python packages it holds: `pytorch` has torch. Its list of files does.
fn distributions(
    fetcher: &Fetcher,
    packages: &[&Package],
) -> Result<std::collections::BTreeMap<crate::model::Name, Distribution>> {
    let of_python: Vec<&Package> = packages
        .iter()
        .copied()
        .filter(|package| package.needs().any(|name| matches!(name, "python" | "python_abi")))
        .collect();
    let mut all = std::collections::BTreeMap::new();
    for (package, info) in of_python.iter().zip(Info::of_all(fetcher, &of_python)?) {
        // Some are built without their version, and say 0.0.0.
        let named = |(name, version)| {
            Distribution::named(name, if version == "0.0.0" { &package.record.version } else { version })
        };
        let own = info.distributions().into_iter().filter_map(named);
        all.extend(own.map(|(name, own)| (name, Distribution { owner: Some(package.name().to_owned()), ..own })));
    }
    Ok(all)
}

/// The errors for packages that the project asks conda for, and that a wheel would replace.
fn asked_of_both(
    request: &Request,
    requests: &Requests,
    installed: Option<&Installed>,
    venv: &Venv,
) -> Vec<Diagnostic> {
    let prefix = request.prefixes.iter().find(|prefix| requests.prefix.as_ref() == Some(&prefix.prefix));
    let twice = |wheel: &Wheel| {
        let old = installed?.packages.get(&wheel.name).filter(|_| !requests.requirements.is_overridden(&wheel.name))?;
        let request = prefix?.names(old.owner.as_ref()?).filter(|request| request.is_pinned())?;
        let message = format!(
            "{} is asked of both conda and pip, in versions that differ\n{} asks for `{}`",
            wheel.name, request.at, request.text
        );
        Some(
            Diagnostic::error(Code::PackageReplaced, message)
                .help("ask only one of them")
                .at(requests.position(&wheel.name)),
        )
    };
    venv.wheels.iter().filter_map(twice).collect()
}

/// Whether an old entry's venv can stay as it is, with no need for uv.
fn is_settled(
    requests: &Requests,
    history: &History,
    own: &Locked,
    index: usize,
    keep: &Keep,
    locked: &Locked,
) -> bool {
    let Some(venv) = own.venvs.get(index) else { return false };
    let is_refused = |wheel: &Wheel| requests.requirements.refusing(&wheel.name, &wheel.sha256).is_some();
    let has_same_python = match provider(requests, &Vec::from_iter(&locked.prefixes), locked.parent.as_deref()) {
        Provider::Apt => {
            venv.below.is_none()
                && (requests.spec.version.is_some()
                    || own.package_version("python3").map(|own| own.cut(2))
                        == locked.package_version("python3").map(|own| own.cut(2)))
        }
        _ => {
            let has_same_parent =
                own.parent.as_ref().zip(locked.parent.as_ref()).is_none_or(|(old, new)| old.has_same_pythons(new));
            venv.below.is_some() && own.prefixes == locked.prefixes && own.base.is_same(&locked.base) && has_same_parent
        }
    };
    own.inputs.pythons.get(index) == history.inputs.pythons.get(index)
        && has_same_python
        && venv.wheels == keep.wheels
        && venv.sources.iter().all(|source| keep.sources.contains(source))
        && own.interpreter(venv) == locked.interpreter(venv)
        && venv.faults(requests, &locked.interpreter(venv)).is_empty()
        && !venv.wheels.iter().any(is_refused)
}

/// Whether the index says that the wheels of an entry are not whole, or do not fit together. Silence refutes nothing.
pub fn is_refuted(fetcher: &Fetcher, target: &Target, locked: &Locked) -> bool {
    let is_wrong = |(requests, venv): (_, &Venv)| {
        let audit = Solver { fetcher, requests, interpreter: locked.interpreter(venv) }.audit(venv);
        let findings =
            audit.inspect_err(|error| console::detail(format!("the locked wheels were not checked: {error:#}")));
        findings.is_ok_and(|findings| findings.iter().any(|finding| finding.code == Code::LockInvalid))
    };
    !fetcher.settings.offline && target.environment.venvs.iter().zip(&locked.venvs).any(is_wrong)
}
