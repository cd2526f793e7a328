//! pyproject.toml: a project's dependencies, extras and groups, and what `tool.uv` says about them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::pip::Folders;
use super::toml_file::{self, Text};
use super::{Kind, Reader, normal_name, parse};
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::ecosystems::python::source::{Location, SourceRequest};
use crate::formats::yaml::de::Spanned;
use crate::model::wording;
use crate::spec;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct PyProject {
    project: Option<Metadata>,
    dependency_groups: BTreeMap<String, Vec<toml::Spanned<GroupEntry>>>,
    build_system: Option<toml::Table>,
    tool: Tool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Metadata {
    name: String,
    requires_python: Option<Text>,
    dependencies: Vec<Text>,
    optional_dependencies: BTreeMap<String, Vec<Text>>,
    dynamic: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum GroupEntry {
    Requirement(String),
    Include {
        #[serde(rename = "include-group")]
        group: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    uv: Uv,
    poetry: Option<toml::Table>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Uv {
    package: Option<bool>,
    sources: BTreeMap<String, Sources>,
    index: Vec<Index>,
    index_url: Option<Text>,
    extra_index_url: Vec<Text>,
    find_links: Vec<Text>,
    index_strategy: Option<String>,
    prerelease: Option<Text>,
    exclude_newer: Option<String>,
    no_binary_package: Vec<String>,
    dev_dependencies: Vec<Text>,
    override_dependencies: Vec<Text>,
    constraint_dependencies: Vec<Text>,
    workspace: Workspace,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workspace {
    members: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Sources {
    Many(Vec<Source>),
    One(Box<Source>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    index: Option<String>,
    git: Option<String>,
    rev: Option<String>,
    tag: Option<String>,
    branch: Option<String>,
    url: Option<String>,
    subdirectory: Option<String>,
    path: Option<String>,
    editable: bool,
    workspace: bool,
    marker: Option<String>,
    extra: Option<String>,
    group: Option<String>,
}

#[derive(Deserialize)]
struct Index {
    name: Option<String>,
    url: Text,
    format: Option<String>,
    #[serde(default)]
    explicit: bool,
    #[serde(default)]
    default: bool,
}

/// A project, and the parts of it that the spec has chosen.
pub struct Project {
    pub file: Arc<SourceFile>,
    /// Empty, or ending in a slash.
    pub folder: String,
    pub name: String,
    keys: PyProject,
    pub extras: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

fn invalid(message: String, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::RequirementInvalid, message).at(at)
}

impl Project {
    fn texts<'a>(&'a self, texts: &'a [Text]) -> impl Iterator<Item = spec::Text> {
        texts
            .iter()
            .map(|text| Spanned { value: text.get_ref().trim().to_owned(), at: toml_file::at(&self.file, text) })
    }

    pub fn has_static_dependencies(&self) -> bool {
        let is_dynamic = |own: &Metadata| own.dynamic.iter().any(|key| key.ends_with("dependencies"));
        self.keys.project.as_ref().map_or(self.keys.build_system.is_none(), |own| !is_dynamic(own))
    }

    pub fn dependencies(&self) -> Vec<spec::Text> {
        self.keys.project.iter().flat_map(|own| self.texts(&own.dependencies)).collect()
    }

    pub fn all_extras(&self) -> BTreeMap<String, Vec<spec::Text>> {
        let extras = self.keys.project.iter().flat_map(|own| &own.optional_dependencies);
        extras.map(|(name, texts)| (normal_name(name), self.texts(texts).collect())).collect()
    }

    /// Each with those that it includes.
    pub fn all_groups(&self) -> Result<BTreeMap<String, Vec<spec::Text>>, Diagnostic> {
        let mut all = BTreeMap::new();
        for top in self.keys.dependency_groups.keys() {
            let (mut pending, mut seen, mut texts) = (vec![normal_name(top)], BTreeSet::new(), Vec::new());
            while let Some(name) = pending.pop() {
                let own = self
                    .keys
                    .dependency_groups
                    .iter()
                    .filter(|(own, _)| normal_name(own) == name && seen.insert(name.clone()));
                for entry in own.flat_map(|(_, entries)| entries) {
                    let at = self.file.at(entry.span());
                    match entry.get_ref() {
                        GroupEntry::Requirement(text) => {
                            texts.push(Spanned { value: text.trim().to_owned(), at: at.narrowed(text) })
                        }
                        GroupEntry::Include { group }
                            if self.keys.dependency_groups.keys().any(|own| normal_name(own) == normal_name(group)) =>
                        {
                            pending.push(normal_name(group));
                        }
                        GroupEntry::Include { group } => {
                            return Err(invalid(format!("there is no group `{group}` to include"), &at));
                        }
                    }
                }
            }
            all.insert(normal_name(top), texts);
        }
        let older = &self.keys.tool.uv.dev_dependencies;
        if !older.is_empty() {
            all.entry("dev".to_owned()).or_default().extend(self.texts(older));
        }
        Ok(all)
    }

    pub fn overrides(&self) -> Vec<spec::Text> {
        self.texts(&self.keys.tool.uv.override_dependencies).collect()
    }

    pub fn constraints(&self) -> Vec<spec::Text> {
        self.texts(&self.keys.tool.uv.constraint_dependencies).collect()
    }

    pub fn requires_python(&self) -> Option<spec::Text> {
        self.texts(self.keys.project.as_ref()?.requires_python.as_slice()).next()
    }

    pub fn has_index(&self, url: &str) -> bool {
        let own = self.keys.tool.uv.index.iter().filter(|index| index.format.is_none());
        own.map(|index| index.url.get_ref().trim_end_matches('/')).any(|own| own == url.trim_end_matches('/'))
    }

    /// The entries of `tool.uv.sources` for a package that can hold here, each with where it does.
    fn sources(&self, name: &str) -> Result<Vec<(&Source, pep508_rs::MarkerTree)>, String> {
        let own = self.keys.tool.uv.sources.iter().filter(|(own, _)| normal_name(own) == name);
        let all = own.flat_map(|(_, sources)| match sources {
            Sources::Many(all) => all.as_slice(),
            Sources::One(one) => std::slice::from_ref(&**one),
        });
        let is_in = |chosen: &BTreeSet<String>, name: &Option<String>| {
            name.as_ref().is_none_or(|name| chosen.contains(&normal_name(name)))
        };
        let mut holding = Vec::new();
        for source in all.filter(|source| is_in(&self.extras, &source.extra) && is_in(&self.groups, &source.group)) {
            let marker = toml_file::on_linux(source.marker.as_deref(), &|extra| self.extras.contains(extra))?;
            holding.extend((!marker.is_false()).then_some((source, marker)));
        }
        Ok(holding)
    }

    /// Whether `tool.uv.sources` takes the package from somewhere that has no versions to choose from.
    pub fn has_location(&self, name: &str) -> bool {
        self.keys.tool.uv.sources.iter().any(|(own, sources)| {
            normal_name(own) == name && !matches!(sources, Sources::One(one) if one.index.is_some())
        })
    }

    /// The git references, addresses and paths that `tool.uv.sources` names for a package.
    pub fn places(&self, name: &str) -> Vec<&str> {
        let sources = self.sources(name).into_iter().flatten().map(|(source, _)| source);
        sources.flat_map(|own| [&own.rev, &own.tag, &own.branch, &own.url]).flatten().map(String::as_str).collect()
    }
}

/// What a folder's pyproject.toml offers to choose from.
pub struct Outline {
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    /// It describes a package or its dependencies, and holds more than tools' settings.
    pub is_project: bool,
    pub requires_python: Option<String>,
}

impl Outline {
    /// Whether a `requires-python` allows some release of a major and minor. One that cannot be read is reported elsewhere.
    pub fn allows(range: &str, version: &impl std::fmt::Display) -> bool {
        let mut patches = [0, 99].into_iter().filter_map(|patch| format!("{version}.{patch}").parse().ok());
        range
            .parse::<pep440_rs::VersionSpecifiers>()
            .map_or(true, |range| patches.any(|version| range.contains(&version)))
    }

    pub fn of(file: &Arc<SourceFile>) -> Result<Self, Diagnostic> {
        let (folder, name) = Default::default();
        let project = Project {
            file: file.clone(),
            folder,
            name,
            keys: toml_file::read(file)?,
            extras: [].into(),
            groups: [].into(),
        };
        let groups: Vec<String> = project.all_groups()?.into_keys().collect();
        let is_poetrys = project.keys.tool.poetry.is_some() && project.keys.project.is_none();
        Ok(Self {
            is_project: !is_poetrys
                && (project.keys.project.is_some() || project.keys.build_system.is_some() || !groups.is_empty()),
            extras: project.all_extras().into_keys().collect(),
            requires_python: project.requires_python().map(|range| range.value),
            groups,
        })
    }
}

impl Reader<'_> {
    pub(super) fn project(&mut self, folder: &spec::Text, spec: &spec::Python) {
        let read = self.read_project(folder, spec);
        // uv locks again by itself where its lock is out of date.
        let is_call = self.all.as_pip.is_some();
        self.report.keep(read.map_err(|refusal| if is_call { refusal.unchecked("this project") } else { refusal }));
    }

    fn read_project(&mut self, path: &spec::Text, spec: &spec::Python) -> Result<(), Diagnostic> {
        let own = path.trim_end_matches("pyproject.toml").trim_start_matches("./").trim_end_matches('/');
        let folder = if matches!(own, "" | ".") { String::new() } else { format!("{own}/") };
        let file = self.root.read(&format!("{folder}pyproject.toml"), &path.at)?;
        let keys: PyProject = toml_file::read(&file)?;
        let names = |texts: &[spec::Text]| texts.iter().map(|text| normal_name(text)).collect();
        let name = keys.project.as_ref().map_or(String::new(), |own| normal_name(&own.name));
        let mut project =
            Project { file, folder, name, keys, extras: names(&spec.extras), groups: names(&spec.groups) };
        if project.keys.tool.poetry.as_ref().is_some_and(|poetry| poetry.contains_key("dependencies"))
            && project.dependencies().is_empty()
        {
            let message = format!("{} has its dependencies in Poetry's own table", project.file.name);
            return Err(invalid(message, &path.at)
                .help("move them to `[project]`, or name the file that `poetry export` writes under `requirements`"));
        }
        let (extras, groups, is_static) =
            (project.all_extras(), project.all_groups()?, project.has_static_dependencies());
        let checked =
            [("extra", if is_static { &spec.extras[..] } else { &[] }, &extras), ("group", &spec.groups, &groups)];
        for (what, chosen, known) in checked {
            if let Some(unknown) = chosen.iter().find(|name| !known.contains_key(&normal_name(name))) {
                let help = wording::suggest(unknown, known.keys().map(String::as_str));
                return Err(
                    invalid(format!("{} has no {what} `{}`", project.file.name, unknown.value), &unknown.at).help(help)
                );
            }
        }
        let mut pending = if is_static { project.dependencies() } else { Vec::new() };
        let of = |all: &BTreeMap<String, Vec<spec::Text>>, name: &String| all.get(name).cloned().into_iter().flatten();
        pending.extend(project.extras.iter().filter(|_| is_static).flat_map(|name| of(&extras, name)));
        pending.extend(project.groups.iter().flat_map(|name| of(&groups, name)));
        let (mut wanted, mut next) = (Vec::new(), 0);
        while let Some(text) = pending.get(next).cloned() {
            next += 1;
            // A project names itself to include its own extras.
            match parse::requirement(&text).ok().filter(|parsed| parsed.name.as_ref() == project.name) {
                Some(own) => {
                    for extra in
                        own.extras.iter().map(ToString::to_string).filter(|extra| project.extras.insert(extra.clone()))
                    {
                        pending.extend(of(&extras, &extra).filter(|_| is_static));
                    }
                }
                None => wanted.push(text),
            }
        }
        self.settings(&project);
        let lock = self.root.0.join(&project.folder).join("uv.lock").exists();
        if lock {
            let file = self.root.read(&format!("{}uv.lock", project.folder), &path.at)?;
            self.uv_lock(&file, &project)?;
        }
        for text in &wanted {
            self.dependency(&project, text, lock)?;
        }
        let folders = Folders { files: &project.folder, packages: &project.folder };
        for (texts, kind) in [(project.overrides(), Kind::Override), (project.constraints(), Kind::Constraint)] {
            texts.iter().for_each(|text| self.line(text, folders, kind, &text.at));
        }
        if !is_static || project.keys.tool.uv.package.unwrap_or(project.keys.build_system.is_some()) {
            let location = Location::local(&project.folder, ".", true).map_err(|why| invalid(why, &path.at))?;
            let extras = project.extras.iter().filter(|_| !is_static).cloned().collect();
            self.source(SourceRequest {
                extras,
                has_own_lines: is_static,
                ..SourceRequest::new(None, location, &path.at)
            });
        }
        Ok(())
    }

    fn settings(&mut self, project: &Project) {
        let uv = &project.keys.tool.uv;
        let flag = |index: &Index| match index {
            Index { format: Some(_), .. } => "--find-links",
            Index { default: true, .. } => "--index-url",
            _ => "--extra-index-url",
        };
        let indexes = uv
            .index
            .iter()
            .filter(|index| !index.explicit || index.format.is_some())
            .map(|index| (flag(index), &index.url));
        let older = [
            ("--index-url", uv.index_url.as_slice()),
            ("--extra-index-url", &uv.extra_index_url),
            ("--find-links", &uv.find_links),
        ];
        for (flag, url) in
            indexes.chain(older.into_iter().flat_map(|(flag, urls)| urls.iter().map(move |url| (flag, url))))
        {
            self.line(
                &format!("{flag} {}", url.get_ref()),
                Folders::TOP,
                Kind::Option,
                &toml_file::at(&project.file, url),
            );
        }
        if let Some(policy) = uv.prerelease.as_ref().filter(|policy| policy.get_ref() == "allow") {
            self.option("--pre", &toml_file::at(&project.file, policy));
        }
        self.all.takes_first_index = uv.index_strategy.as_deref().is_none_or(|strategy| strategy == "first-index");
        // A span such as "7 days" means something else each day, which a lock cannot follow.
        self.all.exclude_newer = uv.exclude_newer.clone().filter(|time| spec::is_date_or_time(time));
        self.all.sdists.extend(uv.no_binary_package.iter().map(|name| normal_name(name)));
        self.all.requires_python = project.requires_python();
    }

    /// With a uv.lock, that has already said where each package comes from.
    fn dependency(&mut self, project: &Project, text: &spec::Text, is_locked: bool) -> Result<(), Diagnostic> {
        let (name, folders) = (normal_name(text), Folders { files: &project.folder, packages: &project.folder });
        let Ok(parsed) = parse::requirement(text) else {
            self.line(text, folders, Kind::Requirement, &text.at);
            return Ok(());
        };
        let extras =
            if parsed.extras.is_empty() { String::new() } else { format!("[{}]", wording::join(&parsed.extras, ",")) };
        let bare = toml_file::with_marker(&format!("{name}{extras}"), &parsed.marker);
        if is_locked {
            let is_source = self.all.sources.iter().any(|source| source.name.as_ref() == Some(&name));
            self.line(if is_source { &bare } else { text }, folders, Kind::Requirement, &text.at);
            return Ok(());
        }
        let mut rest = parsed.marker.clone();
        for (source, mut marker) in project.sources(&name).map_err(|why| invalid(why, &text.at))? {
            if let Some(wanted) = &source.index {
                let index = project.keys.tool.uv.index.iter().find(|index| index.name.as_ref() == Some(wanted));
                let index =
                    index.ok_or_else(|| invalid(format!("`tool.uv.index` has no index `{wanted}`"), &text.at))?;
                if index.format.is_none() {
                    let unusable =
                        |why| Diagnostic::error(Code::RequirementInvalid, format!("the index `{wanted}`: {why}"));
                    self.all.indexes.entry(name.clone()).or_insert(index.url.get_ref().parse().map_err(unusable)?);
                }
                continue;
            }
            rest.and(marker.negate());
            marker.and(parsed.marker.clone());
            let subdirectory =
                source.subdirectory.as_ref().map_or(String::new(), |folder| format!("#subdirectory={folder}"));
            let reference = [&source.rev, &source.tag, &source.branch].into_iter().flatten().next();
            let place = match source {
                Source { git: Some(url), .. } => {
                    format!("git+{url}{}{subdirectory}", reference.map_or(String::new(), |name| format!("@{name}")))
                }
                Source { url: Some(url), .. } => format!("{url}{subdirectory}"),
                Source { path: Some(path), .. } => format!("./{path}"),
                _ => format!(
                    "./{}",
                    self.member(project, &name)
                        .ok_or_else(|| invalid(format!("the workspace has no member `{name}`"), &text.at))?
                ),
            };
            let flag = if source.editable || source.workspace { "-e " } else { "" };
            if crate::model::has_credentials(&place) {
                return Err(Diagnostic::error(
                    Code::RequirementInvalid,
                    format!("the source of {name} holds credentials"),
                )
                .help("put them in your settings or ~/.netrc"));
            }
            self.line(
                &toml_file::with_marker(&format!("{flag}{name}{extras} @ {place}"), &marker),
                folders,
                Kind::Requirement,
                &text.at,
            );
        }
        if !rest.is_false() {
            let own = text.split_once(';').map_or(&*text.value, |(own, _)| own.trim_end());
            let line = if rest == parsed.marker { text.value.clone() } else { toml_file::with_marker(own, &rest) };
            self.line(&line, folders, Kind::Requirement, &text.at);
        }
        Ok(())
    }

    /// The folder of a workspace's member, below the project's.
    fn member(&self, project: &Project, name: &str) -> Option<String> {
        let top = self.root.0.join(&project.folder);
        let folders = |pattern: &String| {
            let (above, last) = pattern.trim_end_matches('/').rsplit_once('/').unwrap_or((".", pattern));
            let (above, last) = (above.to_owned(), wildmatch::WildMatch::new(last));
            let names = std::fs::read_dir(top.join(&above))
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok());
            names.filter(move |name| last.matches(name)).map(move |name| format!("{above}/{name}"))
        };
        project.keys.tool.uv.workspace.members.iter().flat_map(folders).find(|folder| {
            let file = SourceFile::read(&top.join(folder).join("pyproject.toml"), "").ok();
            file.and_then(|file| toml_file::read::<PyProject>(&file).ok()?.project)
                .is_some_and(|own| normal_name(&own.name) == name)
        })
    }
}
