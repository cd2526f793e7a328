//! What `uv sync`, `poetry install` and `pixi install` take of a project.

use super::action::Action;
use super::line::Line;
use super::pip_call::{Installer, is_set};
use super::python_action::{Conda, Found, Pip, Project, PythonAction, Venv};
use super::walk::Walk;
use crate::ecosystems::python::{Outline, normal_name};
use crate::formats::shell::{Call, Certainty, Text};
use crate::formats::yaml::de::Spanned;

const POETRY_WITH_VALUE: [&str; 13] = [
    "-o",
    "--output",
    "-f",
    "--format",
    "--with",
    "--without",
    "--only",
    "-E",
    "--extras",
    "-C",
    "--directory",
    "-P",
    "--project",
];
const EXPORT: &str = "export:";
const NOT_COPIED: &str = "this project is not among the copied files, or its Python is not known";

/// The parts of a project that a call installs.
pub struct Chosen {
    groups: Vec<String>,
    extras: Vec<String>,
    installs_itself: bool,
}

fn names<'a>(lists: impl Iterator<Item = &'a str>) -> Vec<String> {
    lists.flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty()).map(normal_name).collect()
}

fn named(line: &Line, options: &[&str]) -> Vec<String> {
    names(line.values(options).filter_map(Text::known))
}

pub fn chosen_for_uv(call: &Call, line: &Line, outline: &Outline) -> Chosen {
    let says = |option: &str, variable: &str| line.has(&[option]) || is_set(call, variable);
    let mut groups = if line.has(&["--all-groups"]) { outline.groups.clone() } else { named(line, &["--group"]) };
    if !says("--no-default-groups", "UV_NO_DEFAULT_GROUPS") {
        groups.extend(outline.default_groups.iter().cloned());
    }
    let mut without =
        [named(line, &["--no-group"]), names((call.variable)("UV_NO_GROUP").as_deref().into_iter())].concat();
    without.extend((says("--no-dev", "UV_NO_DEV") && !line.has(&["--dev"])).then(|| "dev".to_owned()));
    groups.retain(|name| !without.contains(name));
    let mut extras = if line.has(&["--all-extras"]) { outline.extras.clone() } else { named(line, &["--extra"]) };
    extras.retain(|name| !named(line, &["--no-extra"]).contains(name));
    Chosen {
        groups,
        extras,
        installs_itself: !line.has(&[
            "--no-install-project",
            "--no-install-workspace",
            "--no-install-local",
            "--no-emit-project",
            "--no-emit-workspace",
        ]),
    }
}

fn chosen_for_poetry(line: &Line, outline: &Outline) -> Chosen {
    let mut groups = match (line.has(&["--all-groups"]), line.has(&["--only", "--no-dev", "--only-root"])) {
        (true, _) => outline.groups.clone(),
        (_, true) => named(line, &["--only"]),
        _ => [outline.default_groups.clone(), named(line, &["--with"])].concat(),
    };
    groups.retain(|name| name != "main" && !named(line, &["--without"]).contains(name));
    let extras = if line.has(&["--all-extras"]) { outline.extras.clone() } else { named(line, &["-E", "--extras"]) };
    Chosen { groups, extras, installs_itself: !line.has(&["--no-root"]) }
}

impl Walk<'_> {
    /// The project whose pyproject.toml has been copied into `top`.
    pub fn project(&self, top: &Text, choose: impl Fn(&Outline) -> Chosen) -> Option<Project> {
        let file = self.follower.files.source_at(&top.clone().then("/pyproject.toml"))?;
        let outline = Outline::of(&file).ok()?;
        let Chosen { mut groups, extras, installs_itself } = choose(&outline);
        groups.sort();
        groups.dedup();
        let folder = file.path.parent()?.to_owned();
        Some(Project {
            requires_python: outline.requires_python,
            package: outline.is_package.then_some(outline.name),
            folder,
            groups,
            extras,
            installs_itself,
            is_poetrys: false,
        })
    }

    pub fn is_changed(&self, folder: &Text) -> bool {
        self.follower.files.is_changed(folder, &self.follower.seen.pythons.folders)
    }

    pub fn add_project(&mut self, top: &Text, project: Option<Project>, pip: Option<Pip>) {
        let action = project.zip(pip).map(|(project, pip)| {
            let has_changed_folder = project.package.is_some() && project.installs_itself && self.is_changed(top);
            PythonAction::Pip(Pip { project: Some(project), has_changed_folder, ..pip })
        });
        self.add_python(action.unwrap_or(PythonAction::Lost(NOT_COPIED)));
    }

    /// What `uv export` or `poetry export` prints, or writes to `file`. Its origin leads back to the project.
    pub fn export(&mut self, project: Option<Project>, file: Option<Text>) -> Text {
        let exports = &mut self.follower.seen.pythons.exports;
        let text = project
            .as_ref()
            .map_or(Text::unknown(), |_| Text::unknown().with_origin(&format!("{EXPORT}{}", exports.len())));
        exports.extend(project);
        file.iter().for_each(|file| self.follower.files.write(file, text.clone(), false, true));
        text
    }

    pub fn exported_to(&self, file: &Text) -> Option<Project> {
        let number: usize =
            self.follower.files.read(file).origins().find_map(|origin| origin.strip_prefix(EXPORT)?.parse().ok())?;
        self.follower.seen.pythons.exports.get(number).cloned()
    }

    /// Gives its output.
    pub fn poetry(&mut self, call: &Call) -> Text {
        let line = Line::new(call, &POETRY_WITH_VALUE);
        let top = line
            .path(line.value(&["-P", "--project", "-C", "--directory"]).unwrap_or(&".".into()))
            .trim_end_matches('/');
        match line.known_words()[..] {
            [Some("export"), ..] => {
                // It takes no group unasked.
                let choose = |outline: &Outline| Chosen {
                    installs_itself: false,
                    ..chosen_for_poetry(&line, &Outline { default_groups: Vec::new(), ..outline.clone() })
                };
                return self
                    .export(self.project(&top, choose), line.value(&["-o", "--output"]).map(|file| line.path(file)));
            }
            [Some("config"), Some("virtualenvs.create"), value] => {
                self.follower.seen.pythons.poetry_makes_no_venv = matches!(value, Some("false" | "0"))
            }
            [Some("install" | "sync"), ..] => {
                let omits_main = line.has(&["--only"]) && !named(&line, &["--only"]).contains(&"main".to_owned());
                if omits_main || line.has(&["--dry-run"]) || call.arguments.iter().any(|word| word.known().is_none()) {
                    self.add_python(PythonAction::Lost("it is not known how these packages are chosen"));
                    return Text::unknown();
                }
                let python = self.python_for_poetry(call, &top);
                let pip = python.and_then(|python| self.start_call(Installer::Poetry, call, &line, python));
                let project = self.project(&top, |outline| chosen_for_poetry(&line, outline));
                // Poetry puts its lock's versions in the place of whatever is there.
                let pip = pip.map(|pip| Pip { starts_afresh: true, ..pip });
                // Before its modules have been copied, it installs only what the project needs.
                let has_modules = self.follower.files.has_copied_folder(&top);
                let own = |own: Project| Project {
                    is_poetrys: true,
                    installs_itself: own.installs_itself && has_modules,
                    ..own
                };
                self.add_project(&top, project.map(own), pip);
            }
            [Some("cache"), ..] => self.add(Action::Upkeep),
            [Some("config"), ..] | [] => {}
            _ => self.follower.seen.unseen.run(call.program()),
        }
        Text::unknown()
    }

    /// A venv that Poetry would make in its own cache is taken to be the project's `.venv`, which Poetry prefers.
    fn python_for_poetry(&mut self, call: &Call, top: &Text) -> Option<Found> {
        let (own, on_path) = (top.clone().then("/.venv"), self.python_of(call, &"python3".into()));
        let active = (call.variable)("VIRTUAL_ENV").map(Text::from).or(self.follower.seen.pythons.active.clone());
        let found = active.and_then(|folder| self.environment_at(call, &folder));
        let makes_no_venv = match (call.variable)("POETRY_VIRTUALENVS_CREATE") {
            Some(_) => !is_set(call, "POETRY_VIRTUALENVS_CREATE"),
            None => self.follower.seen.pythons.poetry_makes_no_venv,
        };
        if let Some(found) = found.or_else(|| self.made(&own)) {
            return Some(found);
        }
        if makes_no_venv {
            return on_path;
        }
        let (Found { python: of, detour }, is_conditional) = (on_path?, self.certainty != Certainty::Sure);
        let folder = own.known()?.to_owned();
        self.make_venv(Some(Venv {
            folder,
            of,
            detour,
            sees_below: false,
            needs_ensurepip: false,
            is_uvs: false,
            is_conditional,
        }));
        self.made(&own)
    }

    pub fn pixi(&mut self, call: &Call) {
        let line = Line::new(call, &["-e", "--environment", "--manifest-path"]);
        if line.known_words().first() != Some(&Some("install")) {
            return self.follower.seen.unseen.run(call.program());
        }
        let place = line.path(line.value(&["--manifest-path"]).unwrap_or(&".".into())).trim_end_matches('/');
        let paths = [place.clone().then("/pixi.toml"), place.clone().then("/pyproject.toml"), place];
        let manifest = paths
            .iter()
            .find_map(|path| Some((path.known()?.rsplit_once('/')?.0, self.follower.files.source_at(path)?)));
        let names: Option<Vec<&str>> = line.values(&["-e", "--environment"]).map(Text::known).collect();
        let Some(((top, file), names)) = manifest.zip(names).filter(|_| !line.has(&["-a", "--all"])) else {
            return self.add_python(PythonAction::Lost(
                "this project is not among the copied files, or its environments are not known",
            ));
        };
        for name in if names.is_empty() { vec!["default"] } else { names } {
            let prefix = format!("{top}/.pixi/envs/{name}");
            self.follower.seen.pythons.folders.insert(prefix.clone());
            self.add_python(PythonAction::Conda(Conda {
                prefix,
                creates: true,
                channels: Vec::new(),
                packages: Vec::new(),
                files: vec![Spanned { value: file.path.clone(), at: self.at.clone() }],
                environment: (name != "default")
                    .then(|| Spanned { value: name.to_owned(), at: self.at.narrowed(name) }),
                may_have_other_channels: false,
                is_conditional: self.certainty != Certainty::Sure,
            }));
        }
    }
}
