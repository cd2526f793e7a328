//! What one call of pip or uv asks for.

use super::action::Action;
use super::line::Line;
use super::project_call;
use super::python_action::{Entry, Found, Pip, PythonAction, Venv};
use super::walk::Walk;
use crate::ecosystems::python::normal_name;
use crate::formats::shell::{Call, Certainty, Text};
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
    "-o", "--output-file", "--format",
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
pub(super) enum Installer {
    Pip,
    Uv,
    Poetry,
}

/// An option as a line of a requirements file.
fn option(flag: &str, value: &Text) -> Text {
    Text::joined([&Text::from(flag), value], " ").trim_end_matches(' ')
}

pub(super) fn is_set(call: &Call, name: &str) -> bool {
    (call.variable)(name).is_some_and(|value| !["", "0", "false", "no", "off"].contains(&&*value.to_lowercase()))
}

impl Walk<'_> {
    pub fn pip(&mut self, call: &Call, python: Option<Found>) {
        let line = Line::new(call, WITH_VALUE);
        let python = line.value(&["--python"]).map_or(python, |chosen| self.python_named(call, chosen));
        match line.known_words()[..] {
            [Some("install" | "uninstall"), ..] => self.install_with(Installer::Pip, call, &line, python, 0),
            [Some("config"), Some("set"), Some(key), _] => {
                let flag = key.rsplit('.').next().filter(|key| ["index-url", "extra-index-url"].contains(key));
                self.follower
                    .seen
                    .pythons
                    .options
                    .extend(flag.map(|flag| option(&format!("--{flag}"), line.operands[3].written())));
            }
            [Some("cache"), ..] => self.add(Action::Upkeep),
            _ => {}
        }
    }

    /// Gives its output.
    pub fn uv(&mut self, call: &Call) -> Text {
        let line = Line::new(call, WITH_VALUE);
        let variable = |name: &str| (call.variable)(name).map(Text::from);
        let chosen = line.value(&["-p", "--python"]).cloned().or_else(|| variable("UV_PYTHON"));
        let pinned =
            self.follower.files.read(&line.path(&".python-version".into())).known().map(|text| text.trim().into());
        let named = |walk: &Self, text: Option<Text>| {
            text.map_or_else(|| walk.python_of(call, &"python3".into()), |text| walk.python_named(call, &text))
        };
        let is_conditional = self.certainty != Certainty::Sure;
        let venv = |folder: &Text, of: Option<Found>| {
            let (folder, sees_below) = (folder.known()?.to_owned(), line.has(&["--system-site-packages"]));
            let Found { python: of, detour } = of?;
            Some(Venv { is_conditional, folder, of, detour, sees_below, needs_ensurepip: false, is_uvs: true })
        };
        let default_venv = Text::from(".venv");
        match line.known_words()[..] {
            [Some("venv"), ..] => {
                let folder = line.path(line.words().nth(1).unwrap_or(&default_venv));
                self.make_venv(venv(&folder, named(self, chosen.or(pinned))));
            }
            [Some("pip"), Some("install" | "sync" | "uninstall"), ..] => {
                let active = self.follower.seen.pythons.active.clone();
                let folders = [variable("VIRTUAL_ENV"), active, Some(line.path(&default_venv))];
                let found = folders.iter().flatten().find_map(|folder| self.environment_at(call, folder));
                let is_system = line.has(&["--system", "--prefix", "--target"]) || is_set(call, "UV_SYSTEM_PYTHON");
                let is_path = chosen.as_ref().is_some_and(|text| text.contains("/"));
                let python = if is_system || is_path { named(self, chosen) } else { found };
                self.install_with(Installer::Uv, call, &line, python, 1);
            }
            [Some("sync"), ..]
                if line.has(NOT_FOLLOWED) || call.arguments.iter().any(|word| word.known().is_none()) =>
            {
                self.add_python(PythonAction::Lost("it is not known how these packages are chosen"))
            }
            [Some("sync"), ..] => {
                let top =
                    line.path(line.value(&["--project", "--directory"]).unwrap_or(&".".into())).trim_end_matches('/');
                let folder =
                    variable("UV_PROJECT_ENVIRONMENT").map_or(top.clone().then("/.venv"), |own| line.path(&own));
                if self.environment_at(call, &folder).is_none() {
                    self.make_venv(venv(&folder, named(self, chosen.or(pinned))));
                }
                let python = self.environment_at(call, &folder);
                let pip = python.and_then(|python| self.start_call(Installer::Uv, call, &line, python));
                let project = self.project(&top, |outline| project_call::chosen_for_uv(call, &line, outline));
                self.add_project(&top, project, pip.map(|pip| Pip { starts_afresh: true, ..pip }));
            }
            [Some("export"), ..] if !line.has(NOT_FOLLOWED) => {
                let top = line.path(line.value(&["--project", "--directory"]).unwrap_or(&".".into()));
                let project = self
                    .project(&top.trim_end_matches('/'), |outline| project_call::chosen_for_uv(call, &line, outline));
                return self.export(project, line.value(&["-o", "--output-file"]).map(|file| line.path(file)));
            }
            [Some("cache"), ..] => self.add(Action::Upkeep),
            [] => {}
            _ => self.follower.seen.unseen.run(call.program()),
        }
        Text::unknown()
    }

    /// With the options that hold for all its packages. `None` if the value of one is not known.
    pub(super) fn start_call(&self, installer: Installer, call: &Call, line: &Line, found: Found) -> Option<Pip> {
        let start = match installer {
            Installer::Pip => "PIP_",
            Installer::Uv => "UV_",
            Installer::Poetry => "POETRY_",
        };
        let pythons = &self.follower.seen.pythons;
        let mut options: Vec<Text> = pythons.options.iter().filter(|_| installer == Installer::Pip).cloned().collect();
        for (name, flag) in OF_VARIABLES.iter().filter(|(name, _)| name.starts_with(start)) {
            options.extend(
                (call.variable)(name)
                    .iter()
                    .flat_map(|urls| urls.split_whitespace())
                    .map(|url| option(flag, &url.into())),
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
            options.extend(line.values(names).map(|value| option(flag, value)));
        }
        // The last one counts.
        let last = options.iter().rposition(|option| option.start().starts_with("--index-url"));
        let kept = options
            .into_iter()
            .enumerate()
            .filter(|(place, option)| !option.start().starts_with("--index-url") || Some(*place) == last);
        let entry = |(_, text): (usize, Text)| {
            let text = text.known()?;
            let at = self.at.narrowed(text.split(' ').next_back().unwrap_or(""));
            Some(Spanned { at, value: Entry::Option(text.to_owned()) })
        };
        Some(Pip {
            python: found.python,
            detour: found.detour,
            entries: kept.map(entry).collect::<Option<_>>()?,
            project: None,
            uninstalls: Vec::new(),
            upgrades: line.has(&["-U", "--upgrade"]),
            starts_afresh: line.has(&["-I", "--ignore-installed", "--force-reinstall", "--reinstall"]),
            no_deps: line.has(&["--no-deps", "--no-dependencies"]),
            breaks_system: pythons.breaks_system
                || installer == Installer::Poetry
                || line.has(&["--break-system-packages", "-t", "--target", "--prefix", "--root", "--dry-run"])
                || is_set(call, &format!("{start}BREAK_SYSTEM_PACKAGES")),
            is_unusual: line.has(&UNUSUAL),
            has_changed_folder: false,
            may_have_other_index: pythons.has_pip_settings,
            is_conditional: self.certainty != Certainty::Sure,
        })
    }

    /// `verb` is the place of `install` among the operands.
    fn install_with(&mut self, installer: Installer, call: &Call, line: &Line, python: Option<Found>, verb: usize) {
        let Some(python) = python else {
            return self.add_python(PythonAction::Lost("it is not known which Python this installs for"));
        };
        let (pip, operands) = (self.start_call(installer, call, line, python), &line.operands[verb + 1..]);
        let (is_sync, removes) =
            (line.operands[verb].written().is("sync"), line.operands[verb].written().is("uninstall"));
        let is_elsewhere = |entry: &Spanned<Entry>| matches!(&entry.value, Entry::Option(text) if text.starts_with("--find-links") && !text.contains("://"));
        let is_followed = |pip: &Pip| match removes {
            true => operands.iter().all(|word| word.known().is_some()),
            false => {
                !pip.entries.iter().any(is_elsewhere) && !line.has(NOT_FOLLOWED) && !is_set(call, "UV_TORCH_BACKEND")
            }
        };
        let Some(mut pip) = pip.filter(is_followed) else {
            return self.add_python(PythonAction::Lost(
                "it is not known where these packages come from, or how they are chosen",
            ));
        };
        if removes {
            pip.uninstalls = operands.iter().filter_map(|word| word.known()).map(normal_name).collect();
            return self.add_python(PythonAction::Pip(Pip { entries: Vec::new(), ..pip }));
        }
        let constraints = (call.variable)(if installer == Installer::Pip { "PIP_CONSTRAINT" } else { "UV_CONSTRAINT" });
        let of_variable: Vec<Text> =
            constraints.iter().flat_map(|paths| paths.split_whitespace()).map(Text::from).collect();
        let of_variable = of_variable.iter().filter(|path| self.follower.files.has_text(&line.path(path)));
        let mut found: Vec<Option<Vec<Spanned<Entry>>>> = Vec::new();
        found.extend(
            line.values(&["-c", "--constraint", "--constraints"])
                .chain(of_variable)
                .map(|path| self.listed(line, path, true)),
        );
        for path in line.values(&["-r", "--requirement", "--requirements"]) {
            match self.exported_to(&line.path(path)).filter(|_| pip.project.is_none()) {
                Some(project) => pip.project = Some(project),
                None => found.push(self.listed(line, path, false)),
            }
        }
        found.extend(line.values(&["-e", "--editable"]).map(|text| {
            let text = text.known()?;
            Some(vec![Spanned { value: self.operand(line, text, true)?, at: self.at.narrowed(text) }])
        }));
        found.extend(operands.iter().filter(|word| word.known().is_none_or(|text| !text.trim().is_empty())).map(
            |word| match is_sync {
                true => self.listed(line, word.written(), false),
                false => {
                    Some(vec![Spanned { value: self.operand(line, word.known()?, false)?, at: self.written_at(word) }])
                }
            },
        ));
        let is_whole = found.iter().all(Option::is_some);
        pip.entries.extend(found.into_iter().flatten().flatten());
        let written = line
            .values(&["-e", "--editable"])
            .chain(operands.iter().map(|word| word.written()))
            .filter_map(Text::known);
        let mut folders = written.filter(|text| matches!(self.operand(line, text, false), Some(Entry::Local { .. })));
        pip.has_changed_folder =
            folders.any(|text| self.is_changed(&line.path(&text.split('[').next().unwrap_or(text).into())));
        pip.is_unusual |= pip.entries.iter().any(|entry| matches!(entry.value, Entry::Cloned(_)));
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
    fn listed(&self, line: &Line, written: &Text, are_constraints: bool) -> Option<Vec<Spanned<Entry>>> {
        let (path, at) = (line.path(written), self.at.narrowed(written.known()?));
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
            && (is_editable
                || path.contains('/')
                || path.starts_with('.')
                || path.ends_with(".whl")
                || path.ends_with(".tar.gz"));
        match text {
            _ if text.starts_with('-') || text.contains("file:") => None,
            _ if is_local => {
                let path = line.path(&path.into());
                match self.follower.files.package_at(&path) {
                    Some(path) => Some(Entry::Local { path, extras: extras.to_owned(), is_editable }),
                    None if extras.is_empty() => {
                        self.follower.seen.clones.requirement_at(path.known()?).map(Entry::Cloned)
                    }
                    None => None,
                }
            }
            _ => Some(Entry::Requirement(text.trim().to_owned())),
        }
    }
}
