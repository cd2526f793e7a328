//! Judges what a Dockerfile's stage asks of pip, uv and conda, as an environment that no spec has written.

use anyhow::Result;

use super::lists::MAY_NOT_RUN;
use super::plain_apt::State;
use super::python_action::{Conda, Pip, Python, PythonAction, Venv, relative};
use crate::diagnostic::{Blame, Code, Diagnostic, Position, Report, Severity};
use crate::ecosystems::base::Locator;
use crate::ecosystems::python::{self, AsPip, Calls, Installed, Requirements};
use crate::ecosystems::{apt, conda};
use crate::formats::yaml::de::Spanned;
use crate::image::plan::Plan;
use crate::image::preflight;
use crate::lock::Lock;
use crate::lock::resolve::{self, Mode};
use crate::model::{Number, Provider, PythonVersion, Variables};
use crate::project::{Environment, Project};
use crate::spec::{self, Root, Text};

/// Stands for /usr/local where apt's Python is installed into, which a venv of that name would hide.
const SYSTEM: &str = "/pinforge-system";

/// What has been asked so far, in order.
#[derive(Clone, Default)]
pub struct Installs {
    venvs: Vec<(Venv, Option<System>)>,
    pips: Vec<(Pip, Option<System>, Position)>,
    condas: Vec<(Conda, Position)>,
    /// Something has been added since they were last judged.
    is_new: bool,
    /// How many of `pips` came before the first call that could not be followed.
    lost_after: Option<usize>,
}

/// An interpreter that is in no venv or prefix of the Dockerfile's.
#[derive(Clone, PartialEq)]
struct System {
    from: Provider,
    version: PythonVersion,
    /// Its distribution keeps pip out of it.
    is_managed: bool,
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

fn unchecked(why: impl std::fmt::Display, at: &Position) -> Diagnostic {
    Diagnostic::note(Code::NotFollowed, format!("this was not checked: {why}")).at(at)
}

impl Image<'_> {
    fn version_of(&self, name: &str) -> Option<Number> {
        let package = self.state.installed.iter().find(|package| *package.control.name == *name)?;
        Number::leading(package.control.version.upstream())
    }

    fn system(&self, wanted: Option<&PythonVersion>) -> Result<Option<System>> {
        let (base, default) = (&self.state.base.record, self.version_of("python3").map(|own| own.cut(2)));
        if let Some(image) = &base.image {
            let files = self.locator.summary(image, self.state.platform)?;
            if let Some(own) = Installed::in_image(&files, &base.env, wanted, &|_| None) {
                let (version, is_debians) =
                    (own.installation.version, own.installation.program.starts_with("/usr/bin/"));
                let is_managed =
                    is_debians && files.file(&format!("/usr/lib/python{version}/EXTERNALLY-MANAGED")).is_some();
                return Ok(Some(System { from: Provider::Base, version, is_managed, is_debians }));
            }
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

    /// Solves all that was asked, applies the CUDA rules, and with `is_deep` reads the files.
    pub fn judge(&mut self, image: &Image, is_deep: bool, report: &mut Report) -> Result<()> {
        let is_asked = !self.pips.is_empty() || !self.condas.is_empty();
        if !(std::mem::take(&mut self.is_new) || is_deep && is_asked) {
            return Ok(());
        }
        let mut found = Report::default();
        let project = Project::of_one(image.context.clone(), self.environment(image, &mut found)?)?;
        let targets: Vec<_> = project.targets().collect();
        let resolution = resolve::resolve(&project, image.locator, &Lock::default(), &targets, &Mode::Trust);
        found.extend(resolution.report);
        if is_deep && !found.has_errors() && targets.iter().all(|target| resolution.lock.get(target).is_some()) {
            let context = preflight::Context { locator: image.locator, project: &project, lock: &resolution.lock };
            for plan in Plan::of_all(&project, &resolution.lock, image.locator.fetcher, &targets)? {
                let findings = preflight::findings(context, &plan, &preflight::examine(image.locator, &plan)?, false);
                let why = "a recommended package, or a command that was not followed, may mend that";
                found.extend(
                    findings.into_iter().map(|finding| if image.has_more { finding.doubted(why) } else { finding }),
                );
            }
        }
        for finding in found {
            let finding = self.for_dockerfile(finding);
            // The rules have seen apt's packages before, and a later stage solves again what it has taken over.
            let is_known = |old: &Diagnostic| match finding.code.blame() {
                Blame::Outside => old.at == finding.at,
                _ => old.message == finding.message && old.code != Code::NotFollowed,
            };
            if !report.iter().any(|old| old.code == finding.code && is_known(old)) {
                report.push(finding);
            }
        }
        Ok(())
    }

    fn for_dockerfile(&self, mut finding: Diagnostic) -> Diagnostic {
        finding.fix.clear();
        if let Some((before, rest)) = finding.message.split_once(SYSTEM) {
            finding.message = format!("{before}/usr/local{}", &rest[rest.find('/').unwrap_or(0)..]);
        }
        let is_at = |at: &Position| {
            finding.at.as_ref().is_some_and(|own| own.file.name == at.file.name && at.range.contains(&own.range.start))
        };
        let conda = self.condas.iter().find(|(conda, at)| {
            is_at(at) || conda.files.iter().any(|file| finding.at.as_ref().is_some_and(|at| at.file.path == file.value))
        });
        let is_of_solver = matches!(finding.code, Code::Conflict | Code::PackageUnknown | Code::VersionMissing);
        match (finding.code, conda.map(|(conda, _)| conda)) {
            // These are about what a spec may say.
            (Code::SpecInvalid | Code::BaseUnsupported | Code::LimitExceeded, _) => {
                let mut note = Diagnostic::new(
                    Severity::Note,
                    Code::NotFollowed,
                    format!("this was not checked: {}", finding.message),
                );
                note.at = finding.at.clone();
                note
            }
            (code, _) if code.blame() == Blame::Outside && finding.is_error() => {
                finding.unchecked("what pip or conda installs")
            }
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

    fn environment(&self, image: &Image, report: &mut Report) -> Result<Environment> {
        let (state, at) = (image.state, &image.state.at);
        let base = Spanned { value: state.named.clone(), at: at.clone() };
        let declared =
            spec::Environment::plain(&"dockerfile".parse().map_err(anyhow::Error::msg)?, base, state.platform);
        let mut declared = anyhow::Context::context(declared, "a stage has no base")?;
        let variable = |(name, value): (&String, &String)| {
            Some((name.parse().ok()?, Spanned { value: value.replace('$', r"\$").parse().ok()?, at: at.clone() }))
        };
        declared.env = image
            .variables
            .iter()
            .filter(|(name, value)| state.base.variables.get(*name) != Some(value))
            .filter_map(variable)
            .collect();
        let of_base = state.base.record.packages(state.platform).apt();
        let is_new = |own: &&apt::Installed| !of_base.iter().any(|old| old.control == own.control);
        let pin = |own: &apt::Installed| {
            apt::Request::parse(&format!("{}={}", own.control.name, own.control.version), at.clone()).ok()
        };
        let pins: Vec<_> = state
            .installed
            .iter()
            .filter(is_new)
            .filter_map(pin)
            .map(|pin| apt::Request { implied: true, ..pin })
            .collect();
        declared.apt.allow_downgrade = pins.iter().map(|pin| pin.name.clone()).collect();
        declared.apt.allow_held_change = declared.apt.allow_downgrade.clone();
        let packages = apt::Requests::settled(apt::List::new("packages", pins, None), state.sources.clone());
        let prefixes = self.prefixes(image, report);
        let venvs = self.pythons(image, &prefixes, report);
        Ok(Environment::of_stage(declared, packages.into(), prefixes, venvs))
    }

    fn prefixes(&self, image: &Image, report: &mut Report) -> Vec<conda::Requests> {
        let mut all: Vec<conda::Requests> = Vec::new();
        for (conda, at) in &self.condas {
            let file = |file: &Spanned<std::path::PathBuf>| {
                Some(Spanned { value: relative(file, &image.context.0)?, at: file.at.clone() })
            };
            let keys = spec::Conda {
                files: conda.files.iter().filter_map(file).collect(),
                channels: conda.channels.clone(),
                packages: conda.packages.clone(),
                prefix: own_prefix(image, &conda.prefix),
                at: at.clone(),
            };
            let mut new = conda::Requests::load(image.context, &keys, report);
            if let Some(old) = all.extract_if(.., |old| old.prefix == new.prefix).last() {
                let kept: Vec<_> =
                    old.packages.into_iter().filter(|request| new.names(&request.name).is_none()).collect();
                let more: Vec<_> = old
                    .channels
                    .into_iter()
                    .filter(|channel| !new.channels.iter().any(|own| own.value == channel.value))
                    .collect();
                new.packages.extend(kept);
                new.channels.extend(more);
                new.pip.extend(old.pip);
            }
            all.insert(0, new);
        }
        all.retain(|prefix| !prefix.packages.is_empty());
        all
    }

    /// The one that was used last comes first, and is the one that the CUDA rules see.
    fn pythons(&self, image: &Image, prefixes: &[conda::Requests], report: &mut Report) -> Vec<python::Requests> {
        let has_compiler = ["gcc", "clang"].iter().any(|start| {
            image
                .state
                .installed
                .iter()
                .any(|own| own.control.name.starts_with(start) && !own.control.name.ends_with("-base"))
        });
        let may_have_compiler = has_compiler || image.has_more_packages || !prefixes.is_empty();
        let mut all: Vec<python::Requests> = Vec::new();
        let mut add = |mut new: python::Requests, call: python::Call| {
            let place = all.iter().position(|old| {
                (&old.spec.venv, old.provider, &old.prefix) == (&new.spec.venv, new.provider, &new.prefix)
            });
            new = place.map_or(new, |place| all.remove(place));
            new.calls.iter_mut().for_each(|calls| calls.all.push(call.clone()));
            new.requirements =
                Requirements::of_calls(new.calls.iter().flat_map(|calls| &calls.all).map(|call| &call.requirements));
            all.insert(0, new);
        };
        for prefix in prefixes.iter().filter(|prefix| !prefix.pip.is_empty()) {
            let as_pip = AsPip { no_deps: false, may_have_compiler };
            let requirements =
                Requirements::of_call(image.context, &spec::Python::plain(&prefix.at), &prefix.pip, as_pip, report);
            let call = python::Call {
                requirements,
                forgets: Vec::new(),
                starts_afresh: false,
                doubt: None,
                at: prefix.at.clone(),
            };
            add(requests(Provider::Conda, None, Some(prefix.prefix.clone()), None, &prefix.at), call);
        }
        for (place, (pip, system, at)) in self.pips.iter().enumerate() {
            let Some(requests) = self.interpreter(image, &pip.python, system.as_ref(), prefixes, at) else {
                report.push(unchecked("no Python was seen that this could install for", at));
                continue;
            };
            let range = pip.project.as_ref().and_then(|project| project.requires_python.as_deref());
            if range
                .zip(requests.spec.version.as_ref())
                .is_some_and(|(range, version)| !python::Outline::allows(range, &version.number))
            {
                report.push(unchecked("uv will download a Python that the project allows", at));
                continue;
            }
            let text = |value: &String| Spanned { value: value.clone(), at: at.clone() };
            let mut keys = spec::Python::plain(at);
            let line = |entry: &Spanned<_>| {
                Some::<Text>(Spanned {
                    value: super::python_action::Entry::line(entry, &image.context.0)?,
                    at: entry.at.clone(),
                })
            };
            keys.packages = pip.entries.iter().filter_map(line).collect();
            if let Some(project) = &pip.project {
                keys.project = relative(&project.folder, &image.context.0).as_ref().map(text);
                (keys.groups, keys.extras) =
                    (project.groups.iter().map(text).collect(), project.extras.iter().map(text).collect());
            }
            let mut found = Report::default();
            let requirements = Requirements::of_call(
                image.context,
                &keys,
                &[],
                AsPip { no_deps: pip.no_deps, may_have_compiler },
                &mut found,
            );
            let has_unread =
                found.iter().any(|finding| !finding.is_error()) || self.lost_after.is_some_and(|count| count <= place);
            let doubt = pip.is_conditional.then_some(MAY_NOT_RUN);
            report.extend(found.into_iter().map(|finding| doubt.iter().fold(finding, |own, why| own.doubted(why))));
            let doubt = doubt.or((has_unread || pip.may_have_other_index)
                .then_some("an index or a package that was not followed may mend that"));
            let upgraded = requirements.by_name().map(|(name, ..)| name).filter(|_| pip.upgrades);
            let forgets = upgraded.chain(pip.uninstalls.iter().cloned()).collect();
            add(
                requests,
                python::Call { requirements, forgets, starts_afresh: pip.starts_afresh, doubt, at: at.clone() },
            );
        }
        all
    }

    fn interpreter(
        &self,
        image: &Image,
        python: &Python,
        system: Option<&System>,
        prefixes: &[conda::Requests],
        at: &Position,
    ) -> Option<python::Requests> {
        let Python::In(folder) = python else {
            let own = system?;
            let venv = (own.from == Provider::Apt).then(|| format!("{SYSTEM}{}", own.version));
            return Some(requests(own.from, Some(own.version.clone()), None, venv, at));
        };
        let Some(place) = self.venvs.iter().position(|(venv, _)| venv.folder == *folder) else {
            let prefix = prefixes.iter().find(|own| own.prefix == own_prefix(image, folder))?;
            return Some(requests(Provider::Conda, None, Some(prefix.prefix.clone()), None, at));
        };
        let ((venv, system), earlier) =
            (&self.venvs[place], Self { venvs: self.venvs[..place].to_vec(), ..Self::default() });
        let mut own = match (earlier.interpreter(image, &venv.of, system.as_ref(), prefixes, at), &venv.of) {
            (Some(own), _) => own,
            (None, Python::System(Some(version))) if venv.is_uvs => {
                let mut own = requests(Provider::Base, Some(version.clone()), None, None, at);
                own.calls.iter_mut().for_each(|calls| calls.is_downloaded = true);
                own
            }
            _ => return None,
        };
        (own.spec.venv, own.spec.names_venv) = (folder.clone(), true);
        own.calls.iter_mut().for_each(|calls| calls.sees_below = venv.sees_below);
        Some(own)
    }
}

/// A prefix that the base has already is solved as a new one beside it.
fn own_prefix(image: &Image, prefix: &str) -> String {
    let is_taken = image
        .state
        .base
        .variables
        .get("PATH")
        .is_some_and(|path| path.split(':').any(|own| own == format!("{prefix}/bin")));
    if is_taken { format!("{prefix}-new") } else { prefix.to_owned() }
}

fn requests(
    from: Provider,
    version: Option<PythonVersion>,
    prefix: Option<String>,
    venv: Option<String>,
    at: &Position,
) -> python::Requests {
    let mut keys = spec::Python::plain(at);
    keys.names_venv = venv.is_some();
    keys.venv =
        venv.unwrap_or_else(|| format!("/python{}", version.as_ref().map_or(String::new(), ToString::to_string)));
    keys.version = version.map(|value| Spanned { value, at: at.clone() });
    let calls = Some(Calls { all: Vec::new(), sees_below: true, is_downloaded: false });
    python::Requests { spec: keys, requirements: Requirements::default(), provider: Some(from), prefix, calls }
}
