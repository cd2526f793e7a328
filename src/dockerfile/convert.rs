//! A Dockerfile as a spec and lists. What is not understood stays as steps, and what cannot stay is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_yaml::{Mapping, Value};

use super::action::{Action, Event};
use super::check::{context, with_platform};
use super::convert_python;
use super::convert_system::{Bottom, PackagedPythons};
use super::dnf_call::DnfAction;
use super::files::Files;
use super::follow::Follower;
use super::python_action::PythonAction;
use super::secrets;
use super::syntax::{self, Dockerfile, Item};
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::ecosystems::apt::{Keyring, sources_list};
use crate::ecosystems::base::Locator;
use crate::formats::shell::Mode;
use crate::formats::yaml::de::Either;
use crate::model::{Ecosystem, Platform, PythonVersion, Variables, limits, slug};
use crate::spec::{self, Root};

pub(super) fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    let is_empty = |value: &Value| {
        value.is_null()
            || value.as_sequence().is_some_and(Vec::is_empty)
            || value.as_mapping().is_some_and(Mapping::is_empty)
    };
    Value::Mapping(
        entries.into_iter().filter(|(_, value)| !is_empty(value)).map(|(key, value)| (key.into(), value)).collect(),
    )
}

pub(super) fn value(from: impl Serialize) -> Value {
    serde_yaml::to_value(from).unwrap_or_default()
}

pub(super) struct Converter<'a> {
    pub(super) locator: Locator<'a>,
    root: &'a Root,
    pub(super) names: &'a [String],
    /// The build arguments whose values are withheld.
    pub(super) secrets: &'a BTreeSet<String>,
    pub(super) dockerfile: &'a Dockerfile,
    pub(super) index: usize,
    pub(super) follower: Follower,
    pub(super) report: &'a mut Report,
    pub(super) keys: Keys,
    /// The venvs and prefixes of the stages below.
    inherited: Vec<String>,
    packaged: PackagedPythons,
    /// The image at the bottom of the stage.
    image: String,
    /// Who runs a RUN here, if that is not root.
    pub(super) user: Option<String>,
}

/// What a stage leaves to those that start from it.
#[derive(Clone)]
struct Ended {
    follower: Follower,
    packaged: PackagedPythons,
    image: String,
    user: Option<String>,
}

/// One environment as it takes shape.
#[derive(Default)]
pub(super) struct Keys {
    sources: Vec<Value>,
    entries: Vec<(sources_list::Entry, String)>,
    keyring: Keyring,
    pythons: convert_python::Keys,
    manifests: Vec<String>,
    packages: Vec<String>,
    rpm: super::convert_rpm::Keys,
    allow_downgrade: Vec<String>,
    allow_held_change: Vec<String>,
    /// The distribution's package manager, if a step installs or removes packages with it.
    unlocked: Option<Ecosystem>,
    env: Mapping,
    labels: Mapping,
    pub(super) steps: Vec<Value>,
    pub(super) fetches: super::convert_fetches::Fetches,
    user: Option<String>,
    /// The images that are copied from, each with the name of the environment that stands for it.
    pub(super) images: BTreeMap<String, String>,
    entrypoint: Option<Value>,
    cmd: Option<Value>,
}

/// The files of the new project by their path: the spec, lists and keys. `root` is where the spec will stand.
pub fn convert(
    locator: Locator,
    file: &Arc<SourceFile>,
    root: &Root,
    context_folder: Option<&Path>,
    given: Variables,
    report: &mut Report,
) -> Result<BTreeMap<String, String>> {
    let (context, mut given) = (context(file, context_folder)?, with_platform(given, Platform::Amd64));
    let secrets = secrets::withhold(file, &context, &mut given, report)?;
    let dockerfile = Dockerfile::read(file, &given)?;
    let last = dockerfile.stages.len().saturating_sub(1);
    let name = |(index, stage): (usize, &syntax::Stage)| {
        stage.name.as_deref().map_or(if index == last { "devel".to_owned() } else { format!("stage-{index}") }, slug)
    };
    let names: Vec<String> = dockerfile.stages.iter().enumerate().map(name).collect();
    let (mut files, mut environments, mut ended) = (BTreeMap::new(), Mapping::new(), Vec::<Ended>::new());
    for (index, stage) in dockerfile.stages.iter().enumerate() {
        let parent = dockerfile.stage(&stage.from, index);
        let first = || {
            let follower = Follower::new(Files::new(context.clone(), None), Platform::Amd64, true);
            Ended { follower, packaged: PackagedPythons::default(), image: stage.from.clone(), user: None }
        };
        let Ended { mut follower, packaged, image, user } = parent.map_or_else(first, |parent| ended[parent].clone());
        follower.arguments.clear();
        follower.seen.note(&stage.from);
        let mut converter = Converter {
            inherited: follower.seen.pythons.folders.iter().cloned().collect(),
            packaged,
            image,
            user,
            locator,
            root,
            names: &names,
            secrets: &secrets,
            dockerfile: &dockerfile,
            index,
            follower,
            report,
            keys: Keys::default(),
        };
        stage.items.iter().for_each(|(item, at)| converter.item(item, at, &given));
        let Converter { follower, packaged, image, user, keys, .. } = &converter;
        ended.push(Ended {
            follower: follower.clone(),
            packaged: packaged.clone(),
            image: image.clone(),
            user: user.clone(),
        });
        for (image, name) in &keys.images {
            environments.insert(value(name), map([("base", value(image)), ("internal", true.into())]));
        }
        let base = parent.map_or(value(&stage.from), |parent| map([("environment", value(&names[parent]))]));
        environments.insert(value(&names[index]), converter.finish(base, index < last, &mut files));
    }
    let spec = serde_yaml::to_string(&map([("version", 1.into()), ("environments", environments.into())]))?;
    files.insert(spec::FILE_NAME.to_owned(), format!("# Converted from {}.\n{spec}", file.name.escape_debug()));
    Ok(files)
}

impl Converter<'_> {
    /// Lets a step change the distribution's packages. `changed` has the package manager of each of its calls.
    pub(super) fn unlock(&mut self, changed: &[Ecosystem], at: &Position) {
        if changed.is_empty() {
            return;
        }
        // A script for several distributions may call both, and runs only the base's.
        let system = if changed.contains(&Ecosystem::Rpm) {
            Bottom { locator: self.locator, image: &self.image }.system().unwrap_or_else(|error| {
                let message =
                    format!("{} is taken to have rpm packages, since it cannot be read: {error:#}", self.image);
                self.report.push(Diagnostic::warning(Code::NotFollowed, message).at(at));
                Ecosystem::Rpm
            })
        } else {
            self.keys.unlocked.unwrap_or(Ecosystem::Apt)
        };
        self.keys.unlocked = Some(system);
        let message = format!(
            "this stays a step and changes packages, so `{system}.unlocked` lets the image differ from its lock"
        );
        self.report.push(
            Diagnostic::warning(Code::StepRunsApt, message)
                .help("move what it installs to a list, and what only a build needs to an environment of its own")
                .at(at),
        );
    }

    pub(super) fn lost(&mut self, what: &str, at: &Position) {
        self.report.push(Diagnostic::warning(Code::NotFollowed, format!("{what} was not carried over")).at(at));
    }

    pub(super) fn relative(&self, path: &Path) -> Option<String> {
        let relative = path.canonicalize().ok()?.strip_prefix(&self.root.0).ok()?.to_string_lossy().into_owned();
        Some(if relative.is_empty() { ".".to_owned() } else { relative })
    }

    fn item(&mut self, item: &Item, at: &Position, given: &Variables) {
        let before = self.follower.clone();
        let command = |command: &Either<String, Vec<String>>| match command {
            Either::Short(script) => Some(value(script.trim())),
            Either::Long(words) => Some(value(words)),
        };
        let actions = self.follower.item(item, at, &self.dockerfile.arguments, given, &mut Report::default());
        match item {
            Item::Env(text) => self.env(text, &before),
            Item::Label(text) => {
                let pairs = syntax::pairs(text, Mode::Dockerfile, &mut |name| before.lookup(name));
                self.keys
                    .labels
                    .extend(pairs.into_iter().map(|(name, new)| (name.into(), new.unwrap_or_default().into())));
            }
            Item::User(user) => {
                self.keys.user = Some(before.expanded(user));
                self.user = self.keys.user.clone().filter(|_| !self.follower.is_root);
            }
            Item::Workdir(folder) => self.workdir(&before.expanded(folder)),
            Item::Entrypoint(words) => self.keys.entrypoint = command(words),
            Item::Cmd(words) => self.keys.cmd = command(words),
            Item::Copy(copy) => {
                if actions.is_empty() || !self.take(actions) {
                    self.copy(copy, at)
                }
            }
            Item::Run(run) => self.run(run, actions, &before.files, at),
            Item::Other | Item::Shell(_) => self.lost(&format!("this {}", at.text()), at),
            Item::Arg(_) => {}
        }
    }

    /// A spec sets each variable once, so an earlier value is written out where it is plain or is being replaced. The
    /// variables of the base and of earlier stages stay as references.
    fn env(&mut self, text: &str, before: &Follower) {
        let assigned = syntax::pairs(text, Mode::Dockerfile, &mut |_| None);
        let mut known = |name: &str| match self.keys.env.get(name).and_then(Value::as_str) {
            Some(own) => {
                (!own.contains('$') || assigned.iter().any(|(other, _)| other == name)).then(|| own.to_owned())
            }
            None => before.arguments.get(name).filter(|_| !before.variables.contains_key(name)).cloned(),
        };
        for (name, new) in syntax::pairs(text, Mode::Spec, &mut known) {
            self.keys.env.shift_remove(&name);
            self.keys.env.insert(name.into(), new.unwrap_or_default().into());
        }
    }

    /// Why the calls of pip or conda among these actions cannot become keys.
    pub(super) fn obstacle(&self, actions: &[Event]) -> Option<&'static str> {
        let mut made = self.inherited.clone();
        actions.iter().find_map(|event| {
            let Action::Python(action) = &event.action else { return None };
            let obstacle = self.keys.pythons.obstacle(action, &self.root.0, &made);
            made.extend(if let PythonAction::Venv(venv) = action { Some(venv.folder.clone()) } else { None });
            obstacle
        })
    }

    /// Whether keys can stand for all of these actions.
    pub(super) fn can_take(&self, actions: &[Event]) -> bool {
        let is_plain = |action: &Action| match action {
            Action::Install(install) => {
                !install.is_conditional
                    && install
                        .lists
                        .iter()
                        .filter_map(|list| list.file.as_ref())
                        .all(|file| self.relative(&file.path).is_some())
            }
            Action::Remove(_)
            | Action::Hold(..)
            | Action::DropSource(_)
            | Action::Unnamed
            | Action::Lost(_)
            | Action::Unread(_) => false,
            Action::Python(_) => self.obstacle(actions).is_none(),
            Action::Dnf(action) => super::convert_rpm::fits_a_spec(action),
            _ => true,
        };
        actions.iter().all(|event| is_plain(&event.action))
    }

    /// Turns actions into keys, provided that all of them can be.
    pub(super) fn take(&mut self, actions: Vec<Event>) -> bool {
        if !self.can_take(&actions) {
            return false;
        }
        for Event { action, at, .. } in actions {
            let key = match action {
                Action::KeyFile(path, _) => std::fs::read(path).ok(),
                Action::KeyUrl(url, _) => self.locator.fetcher.get(&url, limits::TEXT_BYTES).ok(),
                other => {
                    self.add(other, &at);
                    continue;
                }
            };
            match key.and_then(|bytes| Keyring::parse(&bytes).ok()) {
                Some(keyring) => self.keys.keyring.extend(&keyring),
                None => self.lost("this key, which cannot be read,", &at),
            }
        }
        true
    }

    fn add(&mut self, action: Action, at: &Position) {
        match action {
            Action::Python(action) => {
                self.keep_owner(&action, at);
                self.keys.pythons.add(action, at)
            }
            Action::Dnf(action) => {
                if let DnfAction::Install(install) = &action {
                    install.requests.iter().for_each(|request| self.packaged.note_rpm(request));
                }
                self.keys.rpm.add(action)
            }
            Action::Upgrade(_) => self.lost("this upgrade of the base's packages", at),
            Action::DropsRecords => self.lost("this removal of dpkg's records, which the image's tests need,", at),
            Action::Preset(preset, url) => {
                self.keys.sources.push(map([("preset", preset.to_string().into()), ("url", value(url))]))
            }
            Action::Source(entry, stem) => self.keys.entries.push((entry, stem)),
            Action::Install(install) => {
                if install.takes_recommends {
                    self.lost("what these packages recommend, which pinforge never installs,", at);
                }
                for list in &install.lists {
                    list.requests.iter().for_each(|request| self.packaged.note_deb(request));
                    match list.file.as_ref().and_then(|file| self.relative(&file.path)) {
                        Some(path) => self.keys.manifests.push(path),
                        None => self.keys.packages.extend(list.requests.iter().map(ToString::to_string)),
                    }
                    let pinned = || {
                        list.requests
                            .iter()
                            .filter(|request| request.constraint.is_pin())
                            .map(|request| request.name.to_string())
                    };
                    self.keys.allow_downgrade.extend(pinned().filter(|_| install.allow_downgrades));
                    self.keys.allow_held_change.extend(pinned().filter(|_| install.allow_held_change));
                }
            }
            _ => {}
        }
    }

    fn finish(mut self, base: Value, is_internal: bool, files: &mut BTreeMap<String, String>) -> Value {
        let name = &self.names[self.index];
        let mut keys = std::mem::take(&mut self.keys);
        if !keys.packages.is_empty() {
            keys.manifests.push(format!("packages/{name}.packages.txt"));
            files.insert(format!("packages/{name}.packages.txt"), format!("{}\n", keys.packages.join("\n")));
        }
        for (entry, stem) in keys.entries {
            let (url, key) = (crate::model::without_credentials(&entry.url), format!("keys/{name}.asc"));
            if keys.keyring.is_empty() {
                let message = format!("no key was seen for the source {url}");
                self.report
                    .push(Diagnostic::warning(Code::NotFollowed, message).help(format!("save its key as {key}")));
            } else {
                files.insert(key.clone(), keys.keyring.armoured());
            }
            keys.sources.push(map([
                ("name", slug(&stem).into()),
                ("url", url.into()),
                ("suite", entry.suite.into()),
                ("components", value(entry.components)),
                ("key", key.into()),
            ]));
        }
        let conda = keys.pythons.conda(&self.root.0, self.report);
        let bottom = Bottom { locator: self.locator, image: &self.image };
        let on_path =
            |version: Option<&PythonVersion>, report: &mut Report| self.packaged.on_path(bottom, version, report);
        let python = keys.pythons.python(self.root, name, &on_path, files, self.report);
        for folder in keys.pythons.folders() {
            // The spec sets these itself.
            let (entry, path) =
                (format!("{folder}/bin:"), keys.env.get("PATH").and_then(Value::as_str).map(str::to_owned));
            match path.as_ref().and_then(|path| path.strip_prefix(&entry)) {
                Some("$PATH" | "${PATH}") => drop(keys.env.shift_remove("PATH")),
                Some(rest) if !rest.contains("PATH") => {}
                _ if path.as_ref().is_some_and(|path| path.contains(&entry)) => {}
                _ => self.report.push(Diagnostic::note(
                    Code::NotFollowed,
                    format!("{folder}/bin will be first on the PATH of `{name}`"),
                )),
            }
            keys.env.retain(|name, value| name != "VIRTUAL_ENV" || value != folder);
        }
        for (number, step) in keys.steps.iter_mut().enumerate() {
            step.as_mapping_mut().into_iter().for_each(|step| keys.fetches.finish(number, step));
        }
        let starts_in_folder = keys.steps.first().is_some_and(|step| step.get("workdir").is_some());
        let workdir = if starts_in_folder { keys.steps.remove(0)["workdir"].clone() } else { Value::Null };
        let unlocked = |system| value((keys.unlocked == Some(system)).then_some(["*"]));
        let apt = [
            ("sources", value(keys.sources)),
            ("manifests", value(keys.manifests)),
            ("allow-downgrade", value(keys.allow_downgrade)),
            ("allow-held-change", value(keys.allow_held_change)),
            ("unlocked", unlocked(Ecosystem::Apt)),
        ];
        let mut all = map([
            ("base", base),
            ("internal", value(is_internal.then_some(true))),
            ("apt", map(apt)),
            ("rpm", keys.rpm.finish(name, unlocked(Ecosystem::Rpm), files)),
            ("conda", conda),
            ("python", python),
            ("env", keys.env.into()),
            ("workdir", workdir),
            ("steps", keys.steps.into()),
            ("labels", keys.labels.into()),
            ("user", value(keys.user)),
        ]);
        // An empty list takes away what the base has.
        for (key, words) in [("entrypoint", keys.entrypoint), ("cmd", keys.cmd)] {
            all.as_mapping_mut().into_iter().zip(words).for_each(|(all, words)| drop(all.insert(key.into(), words)));
        }
        all
    }
}
