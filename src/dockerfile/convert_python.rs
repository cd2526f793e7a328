//! A stage's calls of pip, uv and conda as the `python` and `conda` keys.

use std::collections::BTreeMap;
use std::path::Path;

use serde_yaml::Value;

use super::convert::{map, value};
use super::convert_system::SystemPython;
use super::python_action::{Conda, Entry, Pip, Python, PythonAction, Venv, relative};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::ecosystems::lines;
use crate::ecosystems::python::{Requirements, normal_name};
use crate::formats::yaml::de::Spanned;
use crate::model::{PythonVersion, has_credentials, redact};
use crate::spec::{self, Root};

#[derive(Default)]
pub struct Keys {
    pythons: Vec<Installed>,
    conda: Option<(Conda, Position)>,
}

/// All that goes into one Python.
struct Installed {
    python: Python,
    venv: Option<Venv>,
    calls: Vec<Pip>,
    at: Position,
}

fn without_credentials(lines: Vec<impl AsRef<str>>, report: &mut Report) -> Vec<String> {
    let plain = |line: &str| {
        if !has_credentials(line) {
            return line.to_owned();
        }
        let dropped =
            Diagnostic::warning(Code::NotFollowed, format!("the credentials of `{}` are left out", redact(line)));
        report.push(dropped.help("put them in your settings or ~/.netrc"));
        crate::model::without_credentials(line)
    };
    lines.iter().map(AsRef::as_ref).map(plain).collect()
}

impl Keys {
    fn has_prefix(&self, folder: &str) -> bool {
        self.conda.as_ref().is_some_and(|(conda, _)| conda.prefix == folder)
    }

    /// Why a spec cannot say the same, if it cannot. `inherited` are the folders that earlier stages have made.
    pub fn obstacle(&self, action: &PythonAction, root: &Path, inherited: &[String]) -> Option<&'static str> {
        let is_known = |python: &Python| match python {
            Python::System(_) => true,
            Python::In(folder) => {
                self.has_prefix(folder)
                    || self.pythons.iter().any(|own| own.python == *python)
                    || inherited.contains(folder)
            }
        };
        match action {
            PythonAction::Lost(why) => Some(why),
            PythonAction::Activate(prefix) if !prefix.known().is_some_and(|prefix| self.has_prefix(prefix)) => {
                Some("its environment is made by a step")
            }
            PythonAction::Venv(venv) if venv.folder.contains([' ', ':']) || !is_known(&venv.of) => {
                Some("a spec cannot make this venv")
            }
            PythonAction::Pip(pip) if !is_known(&pip.python) => Some("its Python is made by a step"),
            PythonAction::Pip(pip) if pip.is_conditional => Some("it may not run, or may be allowed to fail"),
            PythonAction::Pip(pip) if pip.has_changed_folder => {
                Some("the Dockerfile changes the package's folder first")
            }
            PythonAction::Pip(pip) if !pip.fits_a_spec() => Some("a lock has no way to say what its options do"),
            PythonAction::Pip(pip)
                if !pip.uninstalls.is_empty()
                    && !self.pythons.iter().any(|own| own.python == pip.python && !own.calls.is_empty()) =>
            {
                Some("it removes packages of the image beneath")
            }
            PythonAction::Pip(pip)
                if pip.project.as_ref().is_some_and(|project| project.is_poetrys)
                    && self
                        .pythons
                        .iter()
                        .any(|own| (own.python == pip.python || own.venv.is_none()) && !own.calls.is_empty()) =>
            {
                Some("Poetry's lock need not fit the packages that earlier calls have installed")
            }
            PythonAction::Pip(pip) if pip.entries.iter().any(|entry| entry.line(root).is_none()) => {
                Some("its files are not in the project")
            }
            PythonAction::Conda(conda) if conda.is_conditional => Some("it may not run, or may be allowed to fail"),
            PythonAction::Conda(conda)
                if !self.has_prefix(&conda.prefix) && (!conda.creates || self.conda.is_some()) =>
            {
                Some("a spec makes one new conda prefix, and cannot add to the base's")
            }
            _ => None,
        }
    }

    pub fn add(&mut self, action: PythonAction, at: &Position) {
        let new = |python, venv| Installed { python, venv, calls: Vec::new(), at: at.clone() };
        match (action, &mut self.conda) {
            (PythonAction::Venv(venv), _) => self.pythons.push(new(Python::In(venv.folder.clone()), Some(venv))),
            (PythonAction::Pip(pip), _) => match self.pythons.iter_mut().rfind(|own| own.python == pip.python) {
                Some(own) => own.calls.push(pip),
                None => self.pythons.push(Installed { calls: vec![pip.clone()], ..new(pip.python, None) }),
            },
            (PythonAction::Conda(more), Some((conda, _))) => {
                let name = |text: &str| text.split(['=', '<', '>', ' ']).next().map(str::to_owned);
                conda.packages.retain(|old| !more.packages.iter().any(|own| name(own) == name(old)));
                conda.packages.extend(more.packages);
                conda.channels.extend(more.channels);
                conda.files.extend(more.files);
            }
            (PythonAction::Conda(conda), none) => *none = Some((conda, at.clone())),
            (PythonAction::Lost(_) | PythonAction::Activate(_), _) => {}
        }
    }

    /// The folders that a spec puts on the PATH by itself.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let venv = self.pythons.iter().find_map(|own| own.venv.as_ref()).map(|venv| &*venv.folder);
        venv.into_iter().chain(self.conda.iter().map(|(conda, _)| &*conda.prefix))
    }

    pub fn conda(&self, root: &Path, report: &mut Report) -> Value {
        let Some((conda, at)) = &self.conda else { return Value::Null };
        let mut channels: Vec<&str> = Vec::new();
        conda
            .channels
            .iter()
            .for_each(|channel| channels.extend((!channels.contains(&&***channel)).then_some(&***channel)));
        let message =
            format!("{} becomes a prefix that is always active, and that conda itself does not list", conda.prefix);
        report.push(Diagnostic::note(Code::NotFollowed, message).at(at));
        map([
            ("files", value(conda.files.iter().filter_map(|file| relative(file, root)).collect::<Vec<_>>())),
            ("environment", value(conda.environment.as_deref())),
            ("channels", value(without_credentials(channels, report))),
            ("packages", value(conda.packages.iter().map(|text| &text.value).collect::<Vec<_>>())),
            ("prefix", value(Some(&conda.prefix).filter(|prefix| *prefix != spec::Conda::DEFAULT_PREFIX))),
        ])
    }

    /// `on_path` tells where the system's Python of a version comes from. New lists go into `files`.
    pub fn python(
        &self,
        root: &Root,
        name: &str,
        on_path: &dyn Fn(Option<&PythonVersion>, &mut Report) -> SystemPython,
        files: &mut BTreeMap<String, String>,
        report: &mut Report,
    ) -> Value {
        let mut order: Vec<&Installed> = self.pythons.iter().collect();
        order.sort_by_key(|own| own.venv.is_none());
        let mut all = Vec::new();
        for (number, own) in order.into_iter().enumerate() {
            let (from, version): (&str, Option<PythonVersion>) =
                match own.venv.as_ref().map_or(&own.python, |venv| &venv.of) {
                    Python::In(folder) if self.has_prefix(folder) => ("conda", None),
                    Python::In(_) => ("base", None),
                    Python::System(version) => match on_path(version.as_ref(), report) {
                        SystemPython::Packaged(version) => ("apt", version),
                        _ if version.is_some() && own.venv.as_ref().is_some_and(|venv| venv.is_uvs) => {
                            ("conda", version.clone())
                        }
                        SystemPython::OfBase => ("base", version.clone()),
                    },
                };
            let changed = match (from, &own.venv) {
                ("apt", None) => Some(
                    "these packages go into a venv that is first on the PATH, and not into the distribution's Python",
                ),
                ("apt", Some(venv)) => venv.sees_below.then_some("this venv will not see the distribution's packages"),
                (_, Some(venv)) => (!venv.sees_below)
                    .then_some("this venv will also see the packages of the Python that it is made of"),
                _ => None,
            };
            report.extend(changed.map(|message| Diagnostic::warning(Code::NotFollowed, message).at(&own.at)));
            if from != "apt" && own.calls.iter().any(|call| !call.uninstalls.is_empty()) {
                let message =
                    "what pip uninstalls here is no longer installed, but it stays if the base or conda has it";
                report.push(Diagnostic::warning(Code::NotFollowed, message).at(&own.at));
            }
            let is_open = |entry: &Spanned<Entry>| matches!(&entry.value, Entry::Requirement(text) if !text.contains(['=', '<', '>', '@']));
            let upgraded = own
                .calls
                .iter()
                .filter(|call| call.upgrades)
                .flat_map(|call| &call.entries)
                .find(|entry| is_open(entry));
            report.extend(upgraded.map(|entry| {
                Diagnostic::warning(
                    Code::NotFollowed,
                    "`--upgrade` was not carried over, so a package that the Python has already keeps its version",
                )
                .help("give it a lower bound, as in `pip>=25`")
                .at(&entry.at)
            }));
            report.extend(own.changes_to_folders());
            let list = format!(
                "packages/{name}{}.requirements.txt",
                if number == 0 { String::new() } else { format!("-{}", number + 1) }
            );
            let (mut requirements, listed, others, overrides) = own.lines(root);
            let [listed, others] = [listed, others].map(|lines| without_credentials(lines, report));
            if !listed.is_empty() {
                requirements.push(list.clone());
                files.insert(list, lines(listed));
            }
            let project = own.calls.iter().rev().find_map(|call| call.project.as_ref());
            all.push(map([
                ("version", value(version)),
                ("from", value(from)),
                ("venv", value(own.venv.as_ref().map(|venv| &venv.folder))),
                ("project", value(project.and_then(|project| relative(&project.folder, &root.0)))),
                ("groups", value(project.map(|project| &project.groups))),
                ("extras", value(project.map(|project| &project.extras))),
                ("requirements", value(requirements)),
                ("packages", value(others)),
                ("overrides", value(overrides)),
                ("exclude", value(own.excluded())),
            ]));
        }
        if all.len() == 1 { all.remove(0) } else { Value::Sequence(all) }
    }
}

impl Installed {
    /// How the packages of the project's own folders will differ from those that these calls install.
    fn changes_to_folders(&self) -> Vec<Diagnostic> {
        let projects = || self.calls.iter().filter_map(|call| call.project.as_ref());
        let folders = || {
            let entries = self.calls.iter().flat_map(|call| &call.entries);
            entries.filter_map(|entry| {
                if let Entry::Local { is_editable, .. } = entry.value { Some(is_editable) } else { None }
            })
        };
        let has_package = projects().any(|own| own.package.is_some() && own.installs_itself);
        let changes = [
            (
                has_package || folders().next().is_some(),
                "what is needed to build the project's packages stays installed",
            ),
            (
                has_package || folders().any(|is_editable| is_editable),
                "an editable package follows the checkout in `run` and `job`, and elsewhere only if PINFORGE_PROJECT names it",
            ),
        ];
        let told = changes.into_iter().filter(|(holds, _)| *holds);
        told.map(|(_, message)| Diagnostic::warning(Code::NotFollowed, message).at(&self.at)).collect()
    }

    /// What `uninstall`, `--no-deps` and `--no-install-project` leave out, unless a later call names the package again.
    fn excluded(&self) -> Vec<String> {
        let mut all: Vec<String> = Vec::new();
        for call in &self.calls {
            for entry in &call.entries {
                let Entry::Requirement(text) = &entry.value else { continue };
                let (name, needs) = (normal_name(text), format!("{}/*", normal_name(text)));
                all.retain(|old| *old != name && *old != needs);
                all.extend(call.no_deps.then_some(needs));
            }
            all.extend(call.uninstalls.iter().map(|name| normal_name(name)));
        }
        let projects = || self.calls.iter().filter_map(|call| call.project.as_ref());
        let has_folder =
            self.calls.iter().flat_map(|call| &call.entries).any(|entry| matches!(entry.value, Entry::Local { .. }));
        if !has_folder && !projects().any(|own| own.installs_itself) {
            all.extend(projects().next_back().and_then(|own| own.package.clone()));
        }
        all
    }

    /// The project's requirements files, the requirements that are written out, the other lines, and the pins with which
    /// a later call replaces what an earlier file has pinned.
    fn lines(&self, root: &Root) -> (Vec<String>, Vec<String>, Vec<String>, Vec<String>) {
        let (mut files, mut listed, mut others, mut overrides) =
            (Vec::new(), Vec::<String>::new(), Vec::new(), Vec::<String>::new());
        let mut pinned_before: Vec<String> = Vec::new();
        for call in &self.calls {
            let mut pinned_now = Vec::new();
            let is_own = |text: &String| {
                call.entries.iter().any(|entry| matches!(&entry.value, Entry::Requirement(own) if own == text))
            };
            for entry in &call.entries {
                match &entry.value {
                    Entry::Requirement(text) => {
                        let name = normal_name(text);
                        // An entry with a marker, extras or an address says more than a later version can replace.
                        let is_simple = |text: &str| !text.contains(['[', ';', '@', ':']);
                        let has_version = text.contains(['=', '<', '>']) && !text.contains([';', ':']);
                        let list = if pinned_before.contains(&name) && has_version && is_simple(text) {
                            &mut overrides
                        } else {
                            &mut listed
                        };
                        if has_version || (call.upgrades && is_simple(text)) {
                            list.retain(|old| normal_name(old) != name || !is_simple(old) || is_own(old));
                        }
                        list.extend((!list.contains(text)).then(|| text.clone()));
                    }
                    Entry::Requirements(path) => {
                        let mut keys = spec::Python::plain(&entry.at);
                        keys.files.extend(relative(path, &root.0).map(|value| Spanned { value, at: entry.at.clone() }));
                        // What is wrong with the file is told when the spec is checked.
                        let read = Requirements::load(root, &keys, Default::default(), &mut Report::default());
                        pinned_now.extend(
                            read.by_name().filter(|(_, text, _)| text.contains(['=', '<', '>'])).map(|(name, ..)| name),
                        );
                        files.extend(keys.files.into_iter().map(|file| file.value));
                    }
                    other => others.extend(other.line(&root.0).filter(|line| !others.contains(line))),
                }
            }

            listed.retain(|old| call.uninstalls.iter().all(|name| normal_name(name) != normal_name(old)));
            listed.retain(|old| is_own(old) || !pinned_now.contains(&normal_name(old)));
            pinned_before.extend(pinned_now);
        }
        // One call's own index would hide the packages of the others.
        if self.calls.iter().filter(|call| !call.entries.is_empty()).count() > 1 {
            let is_in_all = |line: &str| {
                self.calls
                    .iter()
                    .all(|call| call.entries.iter().any(|entry| entry.line(&root.0).as_deref() == Some(line)))
            };
            for line in others.iter_mut().filter(|line| line.starts_with("--index-url") && !is_in_all(line)) {
                *line = line.replacen("--index-url", "--extra-index-url", 1);
            }
        }
        (files, listed, others, overrides)
    }
}
