//! Judges what a Dockerfile's stage asks of pip, uv and conda, and words the answers for a Dockerfile.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::lists::MAY_NOT_RUN;
use super::plain_apt::{Checker, State};
use super::python_action::{Conda, Detour, Pip, Python, PythonAction, Venv};
use crate::cuda::Tables;
use crate::diagnostic::{Blame, Code, Diagnostic, Position, Report};
use crate::ecosystems::base::{Locator, Record};
use crate::ecosystems::python::{self, Installed};
use crate::ecosystems::{conda, system};
use crate::formats::yaml::de::Spanned;
use crate::image::plan::Plan;
use crate::image::preflight;
use crate::lock::resolve::request::{self, Policy, Request, Unsolved};
use crate::lock::resolve::{Solvers, stubs_in};
use crate::lock::{Lock, Locked};
use crate::model::{KnownVariables, Number, Provider, PythonVersion, Variables, wording};
use crate::project::{Environment, Project};
use crate::spec::{self, Root};

/// The name under which a stage's packages are solved.
const STAGE: &str = "dockerfile";
const OTHER_PYTHON: &str = "something that was not followed may have put another Python on the PATH";

/// What has been asked so far, in order.
#[derive(Clone, Default)]
pub struct Installs {
    pub(super) venvs: Vec<(Venv, Option<System>)>,
    pub(super) pips: Vec<(Pip, Option<System>, Position)>,
    pub(super) condas: Vec<(Conda, Position)>,
    /// Something has been added since they were last judged.
    is_new: bool,
    /// A call may have reached a Python that was not seen.
    may_have_other_python: bool,
    /// How many of `pips` came before the first call that could not be followed.
    pub(super) lost_after: Option<usize>,
}

/// An interpreter that is in no venv or prefix of the Dockerfile's.
#[derive(Clone, PartialEq)]
pub(super) struct System {
    pub from: Provider,
    pub version: PythonVersion,
    /// Its distribution keeps pip out of it.
    is_managed: bool,
    /// Its ensurepip is a package of its own.
    is_debians: bool,
}

/// The stage as it stands.
pub struct Image<'a> {
    pub locator: Locator<'a>,
    pub context: &'a Root,
    pub state: &'a State,
    pub variables: &'a Variables,
    /// It may hold packages or libraries that were not seen.
    pub has_more: bool,
    /// It may hold packages that were not seen, as those that others recommend.
    pub has_more_packages: bool,
    /// Something that could not be followed may have installed any package.
    pub is_blind: bool,
}

pub(super) fn unchecked<'a>(why: impl std::fmt::Display, at: impl Into<Option<&'a Position>>) -> Diagnostic {
    Diagnostic::note(Code::NotFollowed, format!("this was not checked: {why}")).at(at)
}

impl Image<'_> {
    fn request<'a>(&'a self, prefixes: &'a [conda::Requests], pythons: &'a [python::Requests]) -> Request<'a> {
        let State { base, platform, at, .. } = self.state;
        // No lock is written, so the record may have every variable.
        let base = Arc::new(Record { env: base.variables.clone().into(), ..(*base.record).clone() });
        let variables = KnownVariables::from(self.variables.clone());
        let stub_folders = stubs_in(&variables, &base, at, at);
        let driver_cuda = self.variables.get("CONDA_OVERRIDE_CUDA").and_then(|version| version.parse().ok());
        Request {
            image: request::Image { platform: *platform, base, parent: None, variables, stub_folders, at },
            prefixes,
            pythons,
            policy: Policy { driver_cuda, adds_to_prefixes_of_base: true, ..Policy::default() },
        }
    }

    /// What `check --deep` finds in the files of `locked`, the answer to these requests.
    fn faults_in_files(
        &self,
        locked: Locked,
        prefixes: Vec<conda::Requests>,
        pythons: Vec<python::Requests>,
    ) -> Result<Vec<Diagnostic>> {
        let State { named, base, platform, at, .. } = self.state;
        let (name, named) =
            (STAGE.parse().map_err(anyhow::Error::msg)?, Spanned { value: named.clone(), at: at.clone() });
        let mut keys = spec::Environment::plain(&name, named, *platform).context("a stage has no base")?;
        let variable = |(name, value): (&String, &String)| {
            Some((name.parse().ok()?, Spanned { value: value.replace('$', r"\$").parse().ok()?, at: at.clone() }))
        };
        let changed = self.variables.iter().filter(|(name, value)| base.variables.get(*name) != Some(value));
        keys.env = changed.filter_map(variable).collect();
        let packages = match &self.state.dnf {
            Some(dnf) => {
                system::Requests::given(system::Sources::Rpm(Box::new(dnf.sources.clone())), "a `dnf install`")
            }
            None => system::Requests::given(system::Sources::Apt(self.state.all_sources()), "an `apt-get install`"),
        };
        let project = Project::of_one(self.context.clone(), Environment::of_solved(keys, packages, prefixes, pythons))?;
        let (mut lock, targets) = (Lock::default(), project.targets().collect::<Vec<_>>());
        lock.insert(Arc::new(locked));
        let (context, mut all) =
            (preflight::Context { locator: self.locator, project: &project, lock: &lock }, Vec::new());
        for plan in Plan::of_all(&project, &lock, self.locator.fetcher, &targets)? {
            all.extend(preflight::findings(context, &plan, &preflight::examine(self.locator, &plan)?, false));
        }
        let why = "a recommended package, or a command that was not followed, may mend that";
        Ok(all.into_iter().map(|finding| if self.has_more { finding.doubted(why) } else { finding }).collect())
    }

    /// A warning for each sdist that is compiled against a header which the image lacks.
    fn missing_headers(&self, locked: &Locked, pythons: &[python::Requests]) -> Result<Vec<Diagnostic>> {
        let mut all = Vec::new();
        for (requests, venv) in pythons.iter().zip(&locked.venvs) {
            for sdist in venv.wheels.iter().filter(|wheel| wheel.is_sdist() && wheel.compiled.is_some()) {
                let wanted = python::headers::of_sdist(self.locator.fetcher, requests, sdist)?;
                let absent = if wanted.is_empty() {
                    Vec::new()
                } else {
                    Checker::new(self.locator)?.absent_headers(self.state, &wanted)?
                };
                let (headers, packages): (BTreeSet<_>, BTreeSet<_>) = absent.into_iter().unzip();
                let message = format!(
                    "pip builds {sdist} from source, and the image lacks {}, which that includes",
                    wording::some_of(&headers, 4)
                );
                let missing = Diagnostic::warning(Code::NoWheel, message)
                    .help(format!("install {} first", wording::quoted(&packages)));
                all.extend((!headers.is_empty()).then(|| missing.at(requests.position_of_root(venv, &sdist.name))));
            }
        }
        Ok(all)
    }

    fn version_of(&self, name: &str) -> Option<Number> {
        let package = self.state.installed.iter().find(|package| *package.control.name == *name)?;
        Number::leading(package.control.version.upstream())
    }

    /// Whether the base has a Python in one of these folders.
    fn has_python_in(&self, folders: &[String]) -> Result<bool> {
        let Some(image) = self.state.base.record.image.as_ref().filter(|_| !folders.is_empty()) else {
            return Ok(false);
        };
        let files = self.locator.summary(image, self.state.platform)?;
        let has = |folder: &String| {
            ["python3", "python"].iter().any(|name| files.file(&format!("{folder}/{name}")).is_some())
        };
        Ok(folders.iter().any(has))
    }

    fn system(&self, wanted: Option<&PythonVersion>) -> Result<Option<System>> {
        let (base, default) = (&self.state.base.record, self.version_of("python3").map(|own| own.cut(2)));
        if let Some(image) = &base.image {
            let files = self.locator.summary(image, self.state.platform)?;
            if let Some(own) = Installed::in_image(&files, &base.env, wanted, &|_| None) {
                let (version, is_packaged) =
                    (own.installation.version, own.installation.program.starts_with("/usr/bin/"));
                let has_mark = |lib| files.file(&format!("/usr/{lib}/python{version}/EXTERNALLY-MANAGED")).is_some();
                let is_managed = is_packaged && ["lib", "lib64"].into_iter().any(has_mark);
                let is_debians = is_packaged && base.need_installer().is_ok();
                return Ok(Some(System { from: Provider::Base, version, is_managed, is_debians }));
            }
        }
        if let Some(dnf) = &self.state.dnf {
            let of_package = |version| System { from: Provider::Apt, version, is_managed: false, is_debians: false };
            return Ok(dnf.python(wanted).map(of_package));
        }
        let version = wanted.cloned().or(default.clone().map(PythonVersion::from));
        let version = version
            .filter(|own| Some(&own.number) == default.as_ref() || self.version_of(&format!("python{own}")).is_some());
        // Debian 12 and Ubuntu 23.04 brought the mark, with Python 3.11.
        let is_managed = |own: &PythonVersion| Some(&own.number) == default.as_ref() && own.minor() >= 11;
        Ok(version.map(|version| System {
            from: Provider::Apt,
            is_managed: is_managed(&version),
            version,
            is_debians: true,
        }))
    }
}

impl Installs {
    /// Takes one action, and reports what makes it fail whatever its packages are.
    pub fn add(&mut self, action: PythonAction, at: &Position, image: &Image, report: &mut Report) -> Result<()> {
        let system = |python: &Python| {
            if let Python::System(version) = python { image.system(version.as_ref()) } else { Ok(None) }
        };
        let refusal = |message: String, help: String| Diagnostic::error(Code::PythonCall, message).help(help).at(at);
        let detour = match &action {
            PythonAction::Venv(Venv { detour, .. }) | PythonAction::Pip(Pip { detour, .. }) => detour.clone(),
            _ => Detour::default(),
        };
        let action = match image.has_python_in(&detour.folders)? {
            true => PythonAction::Lost("the PATH leads to another Python of the base"),
            false => action,
        };
        self.may_have_other_python |= detour.is_unsure;
        let refusal = |message, help| match refusal(message, help) {
            refusal if detour.is_unsure => refusal.doubted(OTHER_PYTHON),
            refusal => refusal,
        };
        match action {
            PythonAction::Activate(_) => {}
            PythonAction::Lost(why) => {
                self.lost_after.get_or_insert(self.pips.len());
                report.push(unchecked(why, at))
            }
            PythonAction::Venv(venv) => {
                let system = system(&venv.of)?;
                let package = system
                    .as_ref()
                    .filter(|own| own.is_debians && venv.needs_ensurepip)
                    .map(|own| format!("python{}-venv", own.version));
                if let Some(package) =
                    package.filter(|name| [name, "python3-venv"].iter().all(|name| image.version_of(name).is_none()))
                {
                    let missing = refusal(
                        "`python -m venv` will fail, since this Python has no ensurepip".to_owned(),
                        format!("install `{package}` first"),
                    );
                    report.push(if venv.is_conditional {
                        missing.doubted(MAY_NOT_RUN)
                    } else if image.is_blind {
                        missing.doubted("something that was not checked may provide it")
                    } else {
                        missing
                    });
                }
                self.pips.retain(|(pip, ..)| pip.python != Python::In(venv.folder.clone()));
                self.venvs.retain(|(old, _)| old.folder != venv.folder);
                self.venvs.push((venv, system));
            }
            PythonAction::Pip(pip) => {
                let system = system(&pip.python)?;
                if let Some(own) = system.as_ref().filter(|own| own.is_managed && !pip.breaks_system) {
                    let message = format!(
                        "this will be refused, since the distribution's Python {} is externally managed",
                        own.version
                    );
                    let managed = refusal(
                        message,
                        "make a venv with `python3 -m venv` and use its pip, or pass `--break-system-packages`"
                            .to_owned(),
                    );
                    report.push(if pip.is_conditional { managed.doubted(MAY_NOT_RUN) } else { managed });
                }
                self.pips.push((pip, system, at.clone()));
                self.is_new = true;
            }
            PythonAction::Conda(conda) => {
                self.condas.retain(|(old, _)| !conda.creates || old.prefix != conda.prefix);
                self.condas.push((conda, at.clone()));
                self.is_new = true;
            }
        }
        Ok(())
    }

    /// Takes over what another stage has put into a venv or prefix in `folder`, which is copied to the same place.
    pub fn copy(&mut self, from: &Self, folder: &str) -> Vec<String> {
        let is_inside = |own: &String| crate::formats::archive::is_below(own, folder.trim_end_matches('/'));
        let before = (self.venvs.len(), self.condas.len());
        self.venvs.extend(from.venvs.iter().filter(|(venv, _)| is_inside(&venv.folder)).cloned());
        self.condas.extend(from.condas.iter().filter(|(conda, _)| is_inside(&conda.prefix)).cloned());
        self.pips.extend(
            from.pips.iter().filter(|(pip, ..)| matches!(&pip.python, Python::In(own) if is_inside(own))).cloned(),
        );
        let venvs = self.venvs[before.0..].iter().map(|(venv, _)| venv.folder.clone());
        let folders: Vec<_> =
            venvs.chain(self.condas[before.1..].iter().map(|(conda, _)| conda.prefix.clone())).collect();
        self.is_new |= !folders.is_empty();
        folders
    }

    pub fn is_empty(&self) -> bool {
        self.pips.is_empty() && self.condas.is_empty()
    }

    pub(super) fn of_venvs(venvs: &[(Venv, Option<System>)]) -> Self {
        Self { venvs: venvs.to_vec(), ..Self::default() }
    }

    /// Solves all that was asked, applies the CUDA rules, and with `is_deep` reads the files.
    pub fn judge(&mut self, image: &Image, is_deep: bool, report: &mut Report) -> Result<()> {
        if !(std::mem::take(&mut self.is_new) || is_deep && !self.is_empty()) {
            return Ok(());
        }
        let (mut found, tables) = (Report::default(), Tables::load(None)?);
        let prefixes = self.prefixes(image, &mut found);
        let mut pythons = self.pythons(image, &prefixes, &mut found);
        // pip puts the packages of all the system's Pythons below /usr/local. An image has one Python a folder, so each
        // further one is solved as an image of its own.
        let mut count = 0;
        let is_further = |python: &mut python::Requests| {
            let is_of_system = !python.spec.names_venv && python.provider != Some(Provider::Conda);
            count += usize::from(is_of_system);
            is_of_system && count > 1
        };
        let further: Vec<_> = pythons.extract_if(.., is_further).map(|python| (Vec::new(), vec![python])).collect();
        for (prefixes, pythons) in [(prefixes, pythons)].into_iter().chain(further) {
            let request = image.request(&prefixes, &pythons);
            match Solvers::new(image.locator).solve(STAGE, &request, image.state.changes(), &tables, &mut found) {
                Ok(Some(locked)) if !found.has_errors() => {
                    // conda, and what packages recommend, may bring any header.
                    if !image.has_more && !image.has_more_packages && prefixes.is_empty() {
                        match image.missing_headers(&locked, &pythons) {
                            Ok(missing) => found.extend(missing),
                            Err(error) => found
                                .push(unchecked(format!("the headers that sdists need: {error:#}"), &image.state.at)),
                        }
                    }
                    if is_deep {
                        found.extend(image.faults_in_files(locked, prefixes, pythons)?)
                    }
                }
                Ok(_) => {}
                Err(Unsolved::Refused(obstacle, at)) => found.push(unchecked(obstacle, &at)),
                Err(Unsolved::Failed(error)) => found.fail(&error),
            }
        }
        for finding in found {
            let finding = self.as_sure_as_known(finding);
            // The rules have seen apt's packages before, and a later stage solves again what it has taken over.
            let is_known = |old: &Diagnostic| match finding.code.blame() {
                Blame::Outside => old.at == finding.at,
                _ => old.message.starts_with(&finding.message) && old.code != Code::NotFollowed,
            };
            if !report.iter().any(|old| old.code == finding.code && is_known(old)) {
                report.push(finding);
            }
        }
        Ok(())
    }

    /// A finding is an error only if the build is certain to fail.
    fn as_sure_as_known(&self, mut finding: Diagnostic) -> Diagnostic {
        finding.fix.clear();
        let is_at = |at: &Position| {
            finding.at.as_ref().is_some_and(|own| own.file.name == at.file.name && at.range.contains(&own.range.start))
        };
        let conda = self.condas.iter().find(|(conda, at)| {
            is_at(at) || conda.files.iter().any(|file| finding.at.as_ref().is_some_and(|at| at.file.path == file.value))
        });
        let is_of_solver = matches!(finding.code, Code::Conflict | Code::PackageUnknown | Code::VersionMissing);
        match (finding.code, conda.map(|(conda, _)| conda)) {
            // pinforge cannot read or solve these, and pip or conda may well.
            (Code::SpecInvalid | Code::BaseUnsupported | Code::LimitExceeded, _) => {
                unchecked(&finding.message, finding.at.as_ref())
            }
            (code, _) if code.blame() == Blame::Outside && finding.is_error() => {
                finding.unchecked("what pip or conda installs")
            }
            (Code::NoWheel, _) if self.may_have_other_python => finding.doubted(OTHER_PYTHON),
            (_, Some(conda)) if conda.is_conditional => finding.doubted(MAY_NOT_RUN),
            (_, Some(conda)) if is_of_solver && conda.may_have_other_channels => {
                finding.doubted("this conda may read other channels too")
            }
            (Code::Conflict, Some(conda))
                if self.condas.iter().filter(|(other, _)| other.prefix == conda.prefix).count() > 1 =>
            {
                finding.doubted("conda may give up what an earlier call asked for")
            }
            _ => finding,
        }
    }
}
