//! What one call of pip or uv asks for.

use super::action::Action;
use super::programs::Line;
use super::python_action::{Entry, Pip, Project, Python, PythonAction, Venv};
use super::walk::Walk;
use crate::ecosystems::python::{Outline, normal_name};
use crate::formats::shell::{Call, Certainty};
use crate::formats::yaml::de::Spanned;

/// The options of pip and uv that take a value.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints", "-e", "--editable", "-i", "--index-url",
    "--extra-index-url", "--index", "--default-index", "-f", "--find-links", "-t", "--target", "--prefix", "--root", "--src",
    "--python", "-p", "--trusted-host", "--timeout", "--default-timeout", "--retries", "--cache-dir", "--no-binary",
    "--only-binary", "--platform", "--python-version", "--progress-bar", "--upgrade-strategy", "--root-user-action", "-C",
    "--config-settings", "--config-setting", "--global-option", "--use-feature", "--use-deprecated", "--proxy", "--cert",
    "--log", "--extra", "--group", "--no-group", "--index-strategy", "--link-mode", "--torch-backend", "--override",
    "--overrides", "--project", "--directory", "--prerelease", "--exclude-newer", "--resume-retries", "--exists-action",
    "--resolution", "--python-platform", "--report", "--client-cert", "--keyring-provider", "--allow-insecure-host",
    "--build-constraint", "--build-constraints", "--package", "--only-group", "--no-extra", "--no-install-package",
    "--upgrade-package", "-P", "--reinstall-package", "--no-build-isolation-package", "--no-binary-package", "--color",
    "--install-option", "--implementation", "--abi", "--config-file", "--python-preference", "--refresh-package",
];
/// With one of these, the packages are chosen by other rules or from other places than are followed here.
#[rustfmt::skip]
const NOT_FOLLOWED: &[&str] = &[
    "--torch-backend", "--override", "--overrides", "--platform", "--python-version", "--python-platform", "--use-deprecated",
    "--ignore-requires-python", "--prerelease", "--exclude-newer", "--resolution", "--only-group", "--package", "--config-file",
];
/// With one of these, what is installed does not end up in the Python's own folder.
const UNUSUAL: [&str; 6] = ["-t", "--target", "--prefix", "--root", "--user", "--dry-run"];
const OF_VARIABLES: [(&str, &str); 7] = [
    ("PIP_INDEX_URL", "--index-url"),
    ("PIP_EXTRA_INDEX_URL", "--extra-index-url"),
    ("PIP_FIND_LINKS", "--find-links"),
    ("UV_INDEX_URL", "--index-url"),
    ("UV_DEFAULT_INDEX", "--index-url"),
    ("UV_EXTRA_INDEX_URL", "--extra-index-url"),
    ("UV_INDEX", "--extra-index-url"),
];

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Pip,
    Uv,
}

fn is_set(call: &Call, name: &str) -> bool {
    (call.variable)(name).is_some_and(|value| !["", "0", "false", "no", "off"].contains(&&*value.to_lowercase()))
}

impl Walk<'_> {
    pub fn pip(&mut self, call: &Call, python: Option<Python>) {
        let line = Line::new(call, WITH_VALUE);
        let python = line.value(&["--python"]).map_or(python, |chosen| self.python_named(call, chosen));
        match line.words().collect::<Vec<_>>()[..] {
            ["install" | "uninstall", ..] => self.install_with(Installer::Pip, call, &line, python, 0),
            ["config", "set", key, value] => {
                let flag = key.rsplit('.').next().filter(|key| ["index-url", "extra-index-url"].contains(key));
                self.follower.seen.pythons.options.extend(flag.map(|flag| format!("--{flag} {value}")));
            }
            ["cache", ..] => self.add(Action::Upkeep),
            _ => {}
        }
    }

    pub fn uv(&mut self, call: &Call) {
        let line = Line::new(call, WITH_VALUE);
        let chosen = line.value(&["-p", "--python"]).map(str::to_owned).or_else(|| (call.variable)("UV_PYTHON"));
        let pinned = self.follower.files.read(&line.path(".python-version")).known().map(|text| text.trim().to_owned());
        let named = |walk: &Self, text: Option<String>| {
            text.map_or_else(|| walk.python_of(call, "python3"), |text| walk.python_named(call, &text))
        };
        let is_conditional = self.certainty != Certainty::Sure;
        let venv = |folder: String, of| Venv {
            is_conditional,
            folder,
            of,
            sees_below: line.has(&["--system-site-packages"]),
            needs_ensurepip: false,
            is_uvs: true,
        };
        match line.words().collect::<Vec<_>>()[..] {
            ["venv", ref folder @ ..] => {
                let of = named(self, chosen.or(pinned));
                self.make_venv(of.map(|of| venv(line.path(folder.first().unwrap_or(&".venv")), of)));
            }
            ["pip", "install" | "sync" | "uninstall", ..] => {
                let folders = &self.follower.seen.pythons.folders;
                let found = [
                    (call.variable)("VIRTUAL_ENV"),
                    self.follower.seen.pythons.active.clone(),
                    Some(line.path(".venv")),
                ];
                let found = found.into_iter().flatten().find(|folder| folders.contains(folder)).map(Python::In);
                let is_system = line.has(&["--system"]) || is_set(call, "UV_SYSTEM_PYTHON");
                let is_path = chosen.as_ref().is_some_and(|text| text.contains('/'));
                let python = if is_system || is_path { named(self, chosen) } else { found };
                self.install_with(Installer::Uv, call, &line, python, 1);
            }
            ["sync", ..] if line.has(NOT_FOLLOWED) => {
                self.add_python(PythonAction::Lost("it is not known how these packages are chosen"))
            }
            ["sync", ..] => {
                let top = line.path(line.value(&["--project", "--directory"]).unwrap_or("."));
                let folder = (call.variable)("UV_PROJECT_ENVIRONMENT")
                    .map_or(format!("{}/.venv", top.trim_end_matches('/')), |own| line.path(&own));
                if !self.follower.seen.pythons.folders.contains(&folder) {
                    let of = named(self, chosen.or(pinned));
                    self.make_venv(of.map(|of| venv(folder.clone(), of)));
                }
                match self.project(&line, &top).filter(|_| self.follower.seen.pythons.folders.contains(&folder)) {
                    Some(project) => {
                        let pip = self.start_call(Installer::Uv, call, &line, Python::In(folder));
                        self.add_python(PythonAction::Pip(Pip { project: Some(project), starts_afresh: true, ..pip }));
                    }
                    None => self.add_python(PythonAction::Lost(
                        "this project is not among the copied files, or its Python is not known",
                    )),
                }
            }
            ["cache", ..] => self.add(Action::Upkeep),
            _ => {}
        }
    }

    fn project(&self, line: &Line, top: &str) -> Option<Project> {
        let file = self.follower.files.source_at(&format!("{}/pyproject.toml", top.trim_end_matches('/')))?;
        let outline = Outline::of(&file).ok()?;
        let chosen = |all: &[String], one: &str, every: &str| match line.has(&[every]) {
            true => all.to_vec(),
            false => line.values(&[one]).flat_map(|names| names.split(',')).map(normal_name).collect(),
        };
        let mut groups = chosen(&outline.groups, "--group", "--all-groups");
        groups
            .extend(outline.groups.iter().find(|name| *name == "dev" && !line.has(&["--no-default-groups"])).cloned());
        groups.retain(|name| {
            !line.values(&["--no-group"]).any(|own| normal_name(own) == *name)
                && (name != "dev" || !line.has(&["--no-dev"]))
        });
        groups.sort();
        groups.dedup();
        Some(Project {
            requires_python: outline.requires_python.clone(),
            folder: file.path.parent()?.to_owned(),
            groups,
            extras: chosen(&outline.extras, "--extra", "--all-extras"),
        })
    }

    /// With the options that hold for all its packages.
    fn start_call(&self, installer: Installer, call: &Call, line: &Line, python: Python) -> Pip {
        let (start, pythons) = (if installer == Installer::Pip { "PIP_" } else { "UV_" }, &self.follower.seen.pythons);
        let mut options: Vec<String> =
            pythons.options.iter().filter(|_| installer == Installer::Pip).cloned().collect();
        for (name, flag) in OF_VARIABLES.iter().filter(|(name, _)| name.starts_with(start)) {
            options.extend(
                (call.variable)(name)
                    .iter()
                    .flat_map(|urls| urls.split_whitespace())
                    .map(|url| format!("{flag} {url}")),
            );
        }
        let flags = [
            ("--index-url", &["-i", "--index-url", "--default-index"][..]),
            ("--extra-index-url", &["--extra-index-url", "--index"]),
            ("--find-links", &["-f", "--find-links"]),
            ("--no-binary", &["--no-binary"]),
            ("--no-index", &["--no-index"]),
            ("--pre", &["--pre"]),
        ];
        for (flag, names) in flags {
            options.extend(line.values(names).map(|value| format!("{flag} {value}").trim_end().to_owned()));
        }
        // The last one counts.
        let last = options.iter().rposition(|option| option.starts_with("--index-url"));
        let kept = options
            .into_iter()
            .enumerate()
            .filter(|(place, option)| !option.starts_with("--index-url") || Some(*place) == last);
        let entry = |(_, text): (usize, String)| Spanned {
            at: self.at.narrowed(text.split(' ').next_back().unwrap_or("")),
            value: Entry::Option(text),
        };
        Pip {
            python,
            entries: kept.map(entry).collect(),
            project: None,
            uninstalls: Vec::new(),
            upgrades: line.has(&["-U", "--upgrade"]),
            starts_afresh: line.has(&["-I", "--ignore-installed", "--force-reinstall", "--reinstall"]),
            no_deps: line.has(&["--no-deps", "--no-dependencies"]),
            breaks_system: pythons.breaks_system
                || line.has(&["--break-system-packages", "-t", "--target", "--prefix", "--root", "--dry-run"])
                || is_set(call, &format!("{start}BREAK_SYSTEM_PACKAGES")),
            is_unusual: line.has(&UNUSUAL),
            may_have_other_index: pythons.has_pip_settings,
            is_conditional: self.certainty != Certainty::Sure,
        }
    }

    /// `verb` is the place of `install` among the operands.
    fn install_with(&mut self, installer: Installer, call: &Call, line: &Line, python: Option<Python>, verb: usize) {
        let Some(python) = python else {
            return self.add_python(PythonAction::Lost("it is not known which Python this installs for"));
        };
        let (mut pip, operands) = (self.start_call(installer, call, line, python), &line.operands[verb + 1..]);
        let is_sync = line.operands[verb].written() == "sync";
        if line.operands[verb].written() == "uninstall" {
            pip.uninstalls = operands.iter().map(|word| normal_name(word.written())).collect();
            return self.add_python(PythonAction::Pip(Pip { entries: Vec::new(), ..pip }));
        }
        let is_elsewhere = |entry: &Spanned<Entry>| match &entry.value {
            Entry::Option(text) => text.contains('\0') || (text.starts_with("--find-links") && !text.contains("://")),
            _ => false,
        };
        if pip.entries.iter().any(is_elsewhere) || line.has(NOT_FOLLOWED) || is_set(call, "UV_TORCH_BACKEND") {
            return self.add_python(PythonAction::Lost(
                "it is not known where these packages come from, or how they are chosen",
            ));
        }
        let constraints = (call.variable)(if installer == Installer::Pip { "PIP_CONSTRAINT" } else { "UV_CONSTRAINT" });
        let of_variable = constraints
            .iter()
            .flat_map(|paths| paths.split_whitespace())
            .filter(|path| self.follower.files.has_text(&line.path(path)));
        let mut found: Vec<Option<Vec<Spanned<Entry>>>> = Vec::new();
        found.extend(
            line.values(&["-c", "--constraint", "--constraints"])
                .chain(of_variable)
                .map(|path| self.listed(line, path, true)),
        );
        found
            .extend(line.values(&["-r", "--requirement", "--requirements"]).map(|path| self.listed(line, path, false)));
        let at = |text: &str| self.at.narrowed(text);
        found.extend(
            line.values(&["-e", "--editable"])
                .map(|text| Some(vec![Spanned { value: self.operand(line, text, true)?, at: at(text) }])),
        );
        found.extend(operands.iter().filter(|word| !word.written().trim().is_empty()).map(|word| match is_sync {
            true => self.listed(line, word.written(), false),
            false => {
                Some(vec![Spanned { value: self.operand(line, word.written(), false)?, at: self.written_at(word) }])
            }
        }));
        let is_whole = found.iter().all(Option::is_some);
        pip.entries.extend(found.into_iter().flatten().flatten());
        (pip.is_unusual, pip.no_deps, pip.starts_afresh) =
            (pip.is_unusual || !is_whole, pip.no_deps || is_sync, pip.starts_afresh || is_sync);
        self.add_python(PythonAction::Pip(pip));
        if !is_whole {
            self.add_python(PythonAction::Lost(
                "some of these packages come from a file or a value that is not known here",
            ));
        }
    }

    /// A requirements file: one of the context, or the lines of one that the Dockerfile has written.
    fn listed(&self, line: &Line, written: &str, are_constraints: bool) -> Option<Vec<Spanned<Entry>>> {
        let (path, at) = (line.path(written), self.at.narrowed(written));
        if let Some(file) = self.follower.files.source_at(&path).filter(|file| !file.name.ends_with("pyproject.toml")) {
            let value = if are_constraints {
                Entry::Constraints(file.path.clone())
            } else {
                Entry::Requirements(file.path.clone())
            };
            return Some(vec![Spanned { value, at }]);
        }
        let text = self.follower.files.read(&path);
        let lines =
            text.known().filter(|_| !are_constraints)?.lines().filter_map(|line| line.split('#').next()).map(str::trim);
        let entry = |text: &str| {
            let value =
                if text.starts_with("--") { Entry::Option(text.to_owned()) } else { self.operand(line, text, false)? };
            Some(Spanned { value, at: at.clone() })
        };
        lines.filter(|line| !line.is_empty()).map(entry).collect()
    }

    fn operand(&self, line: &Line, text: &str, is_editable: bool) -> Option<Entry> {
        let (path, extras) = text.split_at(text.find('[').unwrap_or(text.len()));
        let is_local = !text.contains("://")
            && (path.contains('/') || path.starts_with('.') || path.ends_with(".whl") || path.ends_with(".tar.gz"));
        match text {
            _ if text.contains('\0') || text.starts_with('-') || text.contains("file:") => None,
            _ if is_local => Some(Entry::Local {
                path: self.follower.files.real(&line.path(path))?,
                extras: extras.to_owned(),
                is_editable,
            }),
            _ => Some(Entry::Requirement(text.trim().to_owned())),
        }
    }
}
