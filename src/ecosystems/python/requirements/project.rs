//! The `project` key: the lines that a project comes to, with its workspace and its lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use pep508_rs::MarkerTree;

use super::pip::Folders;
use super::pyproject::{Choice, Project};
use super::uv_table::Source;
use super::workspace::Workspace;
use super::{Kind, Parsed, Reader, invalid, normal_name, parse, toml_file};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::python::source::{Location, SourceRequest};
use crate::model::{limits, wording};
use crate::spec;

/// A project whose lines are to be read: the spec's own, or a folder that another one depends on.
struct Visit {
    project: Arc<Project>,
    choice: Choice,
    /// Where it is needed.
    marker: MarkerTree,
    /// It is installed, and its own metadata asks for its lines. Only their sources are taken from here.
    is_for_sources: bool,
}

/// The folder that a `project` key names: empty, or ending in a slash.
pub fn folder_named(path: &str) -> String {
    let own = ["pyproject.toml", "setup.py", "setup.cfg"].iter().fold(path, |path, file| path.trim_end_matches(file));
    let own = own.trim_start_matches("./").trim_end_matches('/');
    if matches!(own, "" | ".") { String::new() } else { format!("{own}/") }
}

fn with_extras(parsed: &Parsed) -> String {
    let extras = wording::join(&parsed.extras, ",");
    if extras.is_empty() { parsed.name.to_string() } else { format!("{}[{extras}]", parsed.name) }
}

impl Reader<'_> {
    pub(super) fn project(&mut self, folder: &spec::Text, spec: &spec::Python) {
        let read = self.read_project(folder, spec);
        // uv locks again by itself where its lock is out of date.
        let is_call = self.all.as_pip.is_some();
        self.report.keep(read.map_err(|refusal| if is_call { refusal.unchecked("this project") } else { refusal }));
    }

    fn read_project(&mut self, path: &spec::Text, spec: &spec::Python) -> Result<(), Diagnostic> {
        let project = Arc::new(Project::read(self.root, &folder_named(path), &path.at)?);
        let extras = if project.is_static { &spec.extras[..] } else { &[] };
        for (what, chosen, known) in [("extra", extras, &project.extras), ("group", &spec.groups, &project.groups)] {
            if let Some(unknown) = chosen.iter().find(|name| !known.contains_key(&normal_name(name))) {
                let help = wording::suggest(unknown, known.keys().map(String::as_str));
                let message = format!("{} has no {what} `{}`", project.file.name, unknown.value);
                return Err(invalid(message, &unknown.at).help(help));
            }
        }
        let names = |texts: &[spec::Text]| texts.iter().map(|text| normal_name(text)).collect();
        let mut choice = Choice { extras: names(&spec.extras), groups: names(&spec.groups) };
        let wanted = project.wanted(&mut choice);
        let workspace = Workspace::of(self.root, &project, &path.at, self.report)?;
        check_conflicts(&project, &workspace, &choice, &path.at)?;

        let lock = |path_of_lock: String| {
            self.root.0.join(&path_of_lock).exists().then(|| self.root.read_lock(&path_of_lock, &path.at)).transpose()
        };
        let uv_lock = lock(format!("{}uv.lock", workspace.root.folder))?;
        let is_poetrys = uv_lock.is_none() && self.all.as_pip.is_none();
        let poetry_lock = if is_poetrys { lock(format!("{}poetry.lock", project.folder))? } else { None };
        let (settings, file) = workspace.settings();
        self.uv_settings(settings, file, uv_lock.is_some())?;
        workspace.members.iter().for_each(|member| self.uv_logins(&member.uv));
        self.all.requires_python = project.requires_python.clone().or(workspace.root.requires_python.clone());
        if let Some(file) = &uv_lock {
            self.uv_lock(file, &project, &workspace, &choice)?;
        }
        if let Some(poetry) = project.poetry.as_ref().filter(|_| uv_lock.is_none()) {
            match &poetry_lock {
                Some(file) => self.poetry_lock(file, &project, &wanted, &choice)?,
                None => {
                    self.poetry_sources(poetry, &choice)?;
                    let range = self.all.requires_python.as_ref().filter(|_| self.all.as_pip.is_none());
                    let mut versions = (8..100).map(|minor| format!("3.{minor}"));
                    let oldest =
                        range.and_then(|range| versions.find(|version| super::Outline::allows(range, version)));
                    self.all.settings.oldest_python = oldest.and_then(|version| version.parse().ok());
                }
            }
        } else if let Some(file) = &poetry_lock {
            self.poetry_lock(file, &project, &wanted, &choice)?;
        }
        let folders = Folders { files: &project.folder, packages: &project.folder };
        if uv_lock.is_some() || poetry_lock.is_some() {
            wanted.iter().for_each(|text| self.locked_dependency(text, folders));
        } else {
            let first = Visit {
                project: project.clone(),
                choice: choice.clone(),
                marker: MarkerTree::TRUE,
                is_for_sources: false,
            };
            self.follow(first, &workspace, &path.at)?;
        }
        let top = &workspace.root;
        self.uv_root(&top.uv, &top.file, Folders { files: &top.folder, packages: &top.folder });
        if project.is_package {
            let location = Location::local(&project.folder, ".", true).map_err(|why| invalid(why, &path.at))?;
            let name = Some(project.name.clone()).filter(|name| !name.is_empty());
            self.source(SourceRequest {
                extras: choice.extras.into_iter().filter(|_| !project.is_static).collect(),
                has_own_lines: project.is_static,
                ..SourceRequest::new(name, location, &path.at)
            });
        }
        Ok(())
    }

    /// The project's lock has already said where each package comes from.
    fn locked_dependency(&mut self, text: &spec::Text, folders: Folders) {
        let name = normal_name(text.trim_start_matches("-e "));
        let is_source = self.all.sources.iter().any(|source| source.name.as_ref() == Some(&name));
        let parsed = parse::requirement(text).ok().filter(|_| is_source);
        let bare = parsed.map(|parsed| toml_file::with_marker(&with_extras(&parsed), &parsed.marker));
        self.line(bare.as_ref().unwrap_or(text), folders, Kind::Requirement, &text.at);
    }

    fn follow(&mut self, first: Visit, workspace: &Workspace, at: &Position) -> Result<(), Diagnostic> {
        let (mut pending, mut seen) = (vec![first], BTreeSet::new());
        while let Some(mut visit) = pending.pop() {
            if !seen.insert((visit.project.folder.clone(), visit.choice.extras.clone(), visit.marker.try_to_string())) {
                continue;
            }
            if seen.len() > 100 * limits::INCLUDES {
                return Err(Diagnostic::exceeded("the project's folders depend on each other in too many ways").at(at));
            }
            for text in visit.project.wanted(&mut visit.choice) {
                pending.extend(self.dependency(&visit, workspace, &text)?);
            }
        }
        Ok(())
    }

    /// Returns the folders that the line leads to.
    fn dependency(
        &mut self,
        visit: &Visit,
        workspace: &Workspace,
        text: &spec::Text,
    ) -> Result<Vec<Visit>, Diagnostic> {
        let (project, mut further) = (&*visit.project, Vec::new());
        let folders = Folders { files: &project.folder, packages: &project.folder };
        let Ok(parsed) = parse::requirement(text) else {
            self.line(text, folders, Kind::Requirement, &text.at);
            return Ok(further);
        };
        let (name, mut rest) = (normal_name(text), parsed.marker.clone());
        rest.and(visit.marker.clone());
        let (needed, (owner, sources)) = (rest.clone(), workspace.sources(project, &name));
        for source in sources {
            let mut marker = source.marker(&visit.choice).map_err(|why| invalid(why, &text.at))?;
            if marker.is_false() {
                continue;
            }
            if let Some(wanted) = &source.index {
                let index = workspace.indexes(owner).find(|index| index.name.as_ref() == Some(wanted));
                let index =
                    index.ok_or_else(|| invalid(format!("`tool.uv.index` has no index `{wanted}`"), &text.at))?;
                if index.format.is_none() {
                    self.bind(&name, marker, &index.address().0)?;
                }
                continue;
            }
            rest.and(marker.negate());
            marker.and(needed.clone());
            let inner = self.local_project(source, owner, workspace, &name, &text.at)?;
            let is_virtual = source.package.or(inner.as_ref().and_then(|inner| inner.uv.package)) == Some(false);
            if is_virtual {
                self.all.excluded.insert(name.clone());
            } else {
                self.located(
                    source,
                    inner.as_deref(),
                    owner,
                    &toml_file::with_marker(&with_extras(&parsed), &marker),
                    &text.at,
                )?;
            }
            further.extend(inner.map(|project| Visit {
                project,
                choice: Choice { extras: parsed.extras.iter().map(ToString::to_string).collect(), ..Choice::default() },
                marker,
                is_for_sources: !is_virtual,
            }));
        }
        if !rest.is_false() && !visit.is_for_sources {
            let own = text.split_once(';').map_or(&*text.value, |(own, _)| own.trim_end());
            let line = if rest == parsed.marker { text.value.clone() } else { toml_file::with_marker(own, &rest) };
            self.line(&line, folders, Kind::Requirement, &text.at);
        }
        Ok(further)
    }

    /// The member or the folder that a source names, if it has a pyproject.toml.
    fn local_project(
        &self,
        source: &Source,
        owner: &Project,
        workspace: &Workspace,
        name: &str,
        at: &Position,
    ) -> Result<Option<Arc<Project>>, Diagnostic> {
        let folder_at =
            |path: &str| match Location::local(&owner.folder, path, false).map_err(|why| invalid(why, at))? {
                Location::Local { path, .. } => Ok::<_, Diagnostic>(folder_named(&path)),
                _ => Ok(String::new()),
            };
        let absent = || invalid(format!("the workspace has no member `{name}`"), at);
        match (&source.workspace, &source.path) {
            (Some(toml::Value::String(path)), _) => {
                let top = Arc::new(Project::read(self.root, &folder_at(path)?, at)?);
                let other = Workspace::of(self.root, &top, at, &mut Default::default())?;
                other.member(name).cloned().ok_or_else(absent).map(Some)
            }
            (Some(_), _) => workspace.member(name).cloned().ok_or_else(absent).map(Some),
            (None, Some(path)) => {
                let folder = folder_at(path)?;
                let has_file = self.root.0.join(&folder).join("pyproject.toml").is_file();
                has_file.then(|| Project::read(self.root, &folder, at).map(Arc::new)).transpose()
            }
            (None, None) => Ok(None),
        }
    }

    /// Asks for a package from its repository, address or folder. `line` has its name, extras and marker.
    fn located(
        &mut self,
        source: &Source,
        inner: Option<&Project>,
        owner: &Project,
        line: &str,
        at: &Position,
    ) -> Result<(), Diagnostic> {
        let subdirectory =
            source.subdirectory.as_ref().map_or(String::new(), |folder| format!("#subdirectory={folder}"));
        let reference = [&source.rev, &source.tag, &source.branch].into_iter().flatten().next();
        let place = match (source, inner) {
            (Source { git: Some(url), .. }, _) => {
                format!("git+{url}{}{subdirectory}", reference.map_or(String::new(), |name| format!("@{name}")))
            }
            (Source { url: Some(url), .. }, _) => format!("{url}{subdirectory}"),
            (_, Some(inner)) => format!("./{}", inner.folder),
            (Source { path: Some(path), .. }, _) => format!("./{}{path}", owner.folder),
            _ => return Err(invalid("this entry of `tool.uv.sources` names no source".to_owned(), at)),
        };
        let (named, marker) = line.split_at(line.find(" ; ").unwrap_or(line.len()));
        if crate::model::has_credentials(&place) {
            let message = format!("the source of {named} holds credentials");
            return Err(
                Diagnostic::error(Code::RequirementInvalid, message).help("put them in your settings or ~/.netrc")
            );
        }
        let flag = if source.editable.unwrap_or(source.workspace.is_some()) { "-e " } else { "" };
        self.line(&format!("{flag}{named} @ {place}{marker}"), Folders::TOP, Kind::Requirement, at);
        Ok(())
    }
}

/// The extras and groups of `project` that each set of `tool.uv.conflicts` has, as `(kind, name)`.
pub fn conflicts<'a>(
    project: &'a Project,
    workspace: &'a Workspace,
) -> impl Iterator<Item = Vec<(&'static str, String)>> {
    let of_root = (workspace.root.folder != project.folder).then_some(&*workspace.root);
    [project].into_iter().chain(of_root).flat_map(move |owner| {
        owner.uv.conflicts.iter().map(move |set| {
            let own = set
                .iter()
                .filter(|item| item.get("package").map_or(owner.name.clone(), |own| normal_name(own)) == project.name);
            own.flat_map(|item| {
                ["extra", "group"].into_iter().filter_map(|kind| Some((kind, normal_name(item.get(kind)?))))
            })
            .collect()
        })
    })
}

fn check_conflicts(project: &Project, workspace: &Workspace, choice: &Choice, at: &Position) -> Result<(), Diagnostic> {
    for mut set in conflicts(project, workspace) {
        set.retain(|(kind, name)| if *kind == "extra" { &choice.extras } else { &choice.groups }.contains(name));
        if set.len() > 1 {
            let both = wording::join(set.iter().map(|(kind, name)| format!("the {kind} `{name}`")), " and ");
            return Err(invalid(format!("{both} conflict, as `tool.uv.conflicts` says"), at).help("choose one of them"));
        }
    }
    Ok(())
}
