//! Which interpreter a name such as `pip` or `python3` leads to, by what the Dockerfile has made so far.

use std::collections::{BTreeMap, BTreeSet};

use super::action::Action;
use super::line::Line;
use super::python_action::{Detour, Found, Project, Python, PythonAction, Venv};
use super::walk::Walk;
use crate::ecosystems::system::DEFAULT_PATH;
use crate::formats::shell::{Call, Certainty, Text};
use crate::model::PythonVersion;

/// A folder whose files are not known, and that has one of these in its name, is likely to hold a Python. Calls that reach
/// it get one note. With any other name they are followed, and what depends on the interpreter is only a warning.
const SIGNS: [&str; 7] = ["conda", "mamba", "forge", "pyenv", "env/", "python", "Python"];

#[derive(Clone, Default)]
pub struct Pythons {
    /// The venvs and conda prefixes that have been made.
    pub folders: BTreeSet<String>,
    /// What a link or an alternative has made of a name such as `python3`.
    aliases: BTreeMap<String, Python>,
    /// A Python has been built from source or put in by an installer, so the system's is not known.
    pub is_own_build: bool,
    /// The mark of an externally managed Python is gone, or pip is set to pass it.
    pub breaks_system: bool,
    /// What `pip config set` has said, as lines of a requirements file.
    pub options: Vec<Text>,
    /// What `conda config` has added, the most preferred first.
    pub channels: Vec<String>,
    /// Miniforge, or another conda that reads conda-forge alone, has been met.
    pub is_forge: bool,
    pub has_condarc: bool,
    pub has_pip_settings: bool,
    /// `poetry config virtualenvs.create false` has run.
    pub poetry_makes_no_venv: bool,
    /// The projects that have been exported as requirements files.
    pub exports: Vec<Project>,
    /// The prefix that `conda activate` or `conda run` has chosen, until its instruction ends.
    pub active: Option<Text>,
}

impl Pythons {
    pub fn note(&mut self, text: &str) {
        self.breaks_system |= text.contains("EXTERNALLY-MANAGED")
            || text.contains("pip.conf")
            || text.contains("global.break-system-packages");
        self.is_forge |=
            text.to_lowercase().contains("forge3") || text.contains("miniforge") || text.contains("ambaforge");
        self.has_pip_settings |= ["pip.conf", "uv.toml", "PIP_CONFIG_FILE"].iter().any(|sign| text.contains(sign));
        self.has_condarc |= text.contains("condarc") || text.contains("mambarc");
        self.is_own_build |= text.contains("python.org/ftp/python") || text.contains("make altinstall");
    }
}

/// `Some` for `python3`, `pip3.11` and their kin, with the version that the name holds.
pub fn named(program: &str, stem: &str) -> Option<Option<PythonVersion>> {
    match program.strip_prefix(stem)? {
        "" | "3" => Some(None),
        version => {
            version.parse().ok().filter(|own: &PythonVersion| own.parts().len() == 2 && own.major() == 3).map(Some)
        }
    }
}

/// Whether `folder` is the `bin` of a venv that this very call makes, or that uv makes for the project at hand.
fn is_about_to_be_made(call: &Call, folder: &str) -> bool {
    let Some(venv) = folder.strip_suffix("/bin") else { return false };
    let line = Line::new(call, &[]);
    let of_project = (call.variable)("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".to_owned());
    line.words().chain([&Text::from(of_project)]).any(|word| line.path(word).trim_end_matches('/').is(venv))
}

impl Walk<'_> {
    pub fn add_python(&mut self, action: PythonAction) {
        if matches!(action, PythonAction::Lost(_)) {
            self.follower.seen.unseen.run(None);
        }
        self.add(Action::Python(action));
    }

    /// The interpreter of a program, by its path or its name. `None` if that is not known.
    pub fn python_of(&self, call: &Call, written: &Text) -> Option<Found> {
        let (pythons, name) = (&self.follower.seen.pythons, written.file_name());
        let name = name.known()?;
        let of_base = self.follower.files.base.as_ref().and_then(|base| base.variables.get("PATH"));
        let is_usual = |folder: &str| {
            of_base.map_or("", String::as_str).split(':').chain(DEFAULT_PATH.split(':')).any(|own| own == folder)
        };
        let mut detour = Detour::default();
        let path = match written.contains("/") {
            true => Line::new(call, &[]).path(written).known()?.rsplit_once('/')?.0.to_owned(),
            false if let Some(active) = &pythons.active => format!("{}/bin", active.known()?),
            false => (call.variable)("PATH")?,
        };
        for folder in path.split(':').map(|folder| folder.trim_end_matches('/')) {
            if let Some(own) = folder.strip_suffix("/bin").filter(|own| pythons.folders.contains(*own)) {
                return Some(Found { python: Python::In(own.to_owned()), detour });
            }
            if is_usual(folder) || is_about_to_be_made(call, folder) {
                continue;
            }
            let is_unsure = self.follower.has_other_base || self.follower.seen.unseen.may_be_in(folder);
            // An activated prefix that the Dockerfile has not made leads to no other Python.
            if (folder == path && !written.contains("/"))
                || (is_unsure && SIGNS.iter().any(|sign| format!("{folder}/").contains(sign)))
            {
                return None;
            }
            detour.folders.push(folder.to_owned());
            detour.is_unsure |= is_unsure;
        }
        // Debian's pip starts with whatever /usr/bin/python3 is.
        let alias = |name: &str| pythons.aliases.get(name).cloned();
        let own = named(name, "python").or(named(name, "pip")).flatten().map(|version| Python::System(Some(version)));
        let python = own.or(alias(name)).or(alias("python3")).unwrap_or(Python::System(None));
        (!pythons.is_own_build).then_some(Found { python, detour })
    }

    /// Follows a call of Python itself, and says whether it is one that can be followed.
    pub fn python(&mut self, call: &Call) -> bool {
        let python = self.python_of(call, call.name.written());
        let place = call.arguments.iter().position(|word| word.written().start().starts_with("-m"));
        let module = place.and_then(|place| match call.arguments[place].known()?.strip_prefix("-m")? {
            "" => call.arguments[place + 1..].split_first().map(|(name, rest)| (name.known(), rest)),
            joined => Some((Some(joined), &call.arguments[place + 1..])),
        });
        let (name, rest) = match module {
            Some((name, rest)) => (name, Call { arguments: rest, ..*call }),
            None => {
                // get-pip.py, by its name or through a pipe, gives the name `pip` to this interpreter.
                let origins = call.input.into_iter().flat_map(Text::origins);
                let is_get_pip = call
                    .arguments
                    .iter()
                    .map(|word| word.written().end())
                    .chain(origins)
                    .any(|word| word.ends_with("get-pip.py"));
                if let (true, Some(python @ Python::System(Some(_)))) = (is_get_pip, python.map(|found| found.python)) {
                    self.follower
                        .seen
                        .pythons
                        .aliases
                        .extend(["pip", "pip3"].map(|name| (name.to_owned(), python.clone())));
                }
                return is_get_pip;
            }
        };
        match name {
            Some("pip") => self.pip(&rest, python),
            Some("uv") => drop(self.uv(&rest)),
            Some("poetry") => drop(self.poetry(&rest)),
            Some(name @ ("venv" | "virtualenv")) => self.venv(&rest, python, name == "venv"),
            _ => return false,
        }
        true
    }

    pub fn venv(&mut self, call: &Call, python: Option<Found>, is_standard: bool) {
        let line = Line::new(call, &["-p", "--python", "--prompt"]);
        let of = line.value(&["-p", "--python"]).map_or(python, |chosen| self.python_named(call, chosen));
        for folder in line.words().map(|word| line.path(word)) {
            let (sees_below, needs_ensurepip) =
                (line.has(&["--system-site-packages"]), is_standard && !line.has(&["--without-pip"]));
            self.make_venv(of.clone().zip(folder.known()).map(|(Found { python: of, detour }, folder)| Venv {
                detour,
                folder: folder.to_owned(),
                of,
                sees_below,
                needs_ensurepip,
                is_uvs: false,
                is_conditional: self.certainty != Certainty::Sure,
            }));
        }
    }

    /// What `--python` names: a version, a program or a venv.
    pub fn python_named(&self, call: &Call, text: &Text) -> Option<Found> {
        let folder = Line::new(call, &[]).path(text);
        match text.known()?.parse::<PythonVersion>() {
            Ok(version) => Some(
                Python::System(
                    (version.parts().len() > 1).then(|| PythonVersion { number: version.cut(2), ..version }),
                )
                .into(),
            ),
            Err(_) => self.made(&folder).or_else(|| self.python_of(call, text)),
        }
    }

    /// The Python of `folder`, if the Dockerfile has made a venv or a prefix there.
    pub fn made(&self, folder: &Text) -> Option<Found> {
        self.follower.seen.pythons.folders.get(folder.known()?).map(|folder| Python::In(folder.clone()).into())
    }

    /// The venv or prefix in `folder`, which the Dockerfile has made or the base has.
    pub fn environment_at(&self, call: &Call, folder: &Text) -> Option<Found> {
        self.made(folder).or_else(|| self.base_environment(call, folder))
    }

    /// The base's own Python, if `folder` is the venv or prefix that the base has first on its PATH.
    fn base_environment(&self, call: &Call, folder: &Text) -> Option<Found> {
        let first = self.follower.files.base.as_ref()?.variables.get("PATH")?.split(':').next()?;
        (first.strip_suffix("/bin") == folder.known()).then(|| self.python_of(call, &"python3".into()))?
    }

    pub fn make_venv(&mut self, venv: Option<Venv>) {
        let Some(venv) = venv else {
            return self.add_python(PythonAction::Lost("it is not known which Python this venv is made of, or where"));
        };
        let folder = crate::formats::shell::quote(&venv.folder);
        let script = format!("export VIRTUAL_ENV={folder} PATH={folder}/bin:\"$PATH\"\n");
        self.follower.files.write(&format!("{}/bin/activate", venv.folder).into(), Text::from(script), false, true);
        self.follower.seen.pythons.folders.insert(venv.folder.clone());
        self.add_python(PythonAction::Venv(venv));
    }

    /// Takes note of `ln -s /usr/bin/python3.11 /usr/bin/python`, and of the same by an alternative.
    pub fn alias(&mut self, words: &[&Text]) {
        let names =
            || words.iter().filter_map(|word| word.end().rsplit_once('/').map(|(_, name)| name).or(word.known()));
        let version = names().find_map(|name| named(name, "python").or(named(name, "pip")).flatten());
        let plain = names().rfind(|name| ["python", "python3", "pip", "pip3"].contains(name));
        let pythons = &mut self.follower.seen.pythons;
        let folder = words.iter().find_map(|word| pythons.folders.get(word.start().rsplit_once("/bin/")?.0));
        let python = folder.cloned().map(Python::In).or(version.map(|version| Python::System(Some(version))));
        pythons.aliases.extend(plain.map(str::to_owned).zip(python));
    }
}
