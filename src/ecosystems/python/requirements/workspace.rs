//! A uv workspace: a root whose settings, sources and lock hold for all its members.

use std::path::Path;
use std::sync::Arc;

use pep508_rs::MarkerTree;

use super::pyproject::{Choice, Project};
use super::uv_table::{self, Index, Source, UvTable};
use super::{normal_name, toml_file};
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::host::disk;
use crate::model::limits;
use crate::spec::Root;

/// A project that is in no workspace is the root of its own.
pub struct Workspace {
    pub root: Arc<Project>,
    /// The root is among them.
    pub members: Vec<Arc<Project>>,
    /// The root's uv.toml, which takes the place of most of `tool.uv`.
    uv_toml: Option<(Arc<SourceFile>, UvTable)>,
}

/// The folders below `top` that a pattern such as `packages/*` names, each ending in a slash.
fn expand(top: &Path, pattern: &str) -> Vec<String> {
    let inside = |folder: &String| {
        let entries =
            disk::readable_entries(top.join(folder)).into_iter().filter(|path| path.is_dir() && !path.is_symlink());
        let names = entries.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        names.filter(|name| !name.starts_with('.')).collect::<Vec<_>>()
    };
    let mut folders = vec![String::new()];
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let (matcher, mut next) = (wildmatch::WildMatch::new(part), 0);
        if part == "**" {
            while let Some(folder) =
                folders.get(next).cloned().filter(|own| own.matches('/').count() < limits::CHAIN_DEPTH)
            {
                folders.extend(inside(&folder).iter().map(|name| format!("{folder}{name}/")));
                next += 1;
            }
            continue;
        }
        let below = |folder: &String| {
            let names = if part.contains(['*', '?']) { inside(folder) } else { vec![part.to_owned()] };
            names
                .into_iter()
                .filter(|name| matcher.matches(name))
                .map(|name| format!("{folder}{name}/"))
                .collect::<Vec<_>>()
        };
        folders = folders.iter().flat_map(below).collect();
    }
    folders
}

/// The folders of a workspace's members, below its root at `top`.
fn member_folders(top: &Path, workspace: &uv_table::Workspace) -> Vec<String> {
    let excluded: Vec<String> = workspace.exclude.iter().flat_map(|pattern| expand(top, pattern)).collect();
    let mut all: Vec<String> = workspace.members.iter().flat_map(|pattern| expand(top, pattern)).collect();
    all.retain(|folder| {
        !folder.is_empty() && !excluded.contains(folder) && top.join(folder).join("pyproject.toml").is_file()
    });
    all
}

impl Workspace {
    pub fn of(root: &Root, project: &Arc<Project>, at: &Position, report: &mut Report) -> Result<Self, Diagnostic> {
        let top = match Self::root_above(root, project, at, report)? {
            Some(above) => Arc::new(above),
            None => project.clone(),
        };
        let mut members = vec![top.clone()];
        for folder in top.uv.workspace.iter().flat_map(|own| member_folders(&root.0.join(&top.folder), own)) {
            members.push(Arc::new(Project::read(root, &format!("{}{folder}", top.folder), at)?));
        }
        let path = format!("{}uv.toml", top.folder);
        let file = root.0.join(&path).is_file().then(|| root.read(&path, at)).transpose()?;
        let uv_toml = file.map(|file| toml_file::read(&file).map(|table| (file, table))).transpose()?;
        Ok(Self { root: top, members, uv_toml })
    }

    /// As uv does, it looks no further than the nearest pyproject.toml above the project.
    fn root_above(
        root: &Root,
        project: &Project,
        at: &Position,
        report: &mut Report,
    ) -> Result<Option<Project>, Diagnostic> {
        let own = root.0.join(&project.folder);
        let nearest = own.ancestors().skip(1).find(|above| above.join("pyproject.toml").is_file());
        let Some(above) = nearest.filter(|_| project.uv.workspace.is_none()) else { return Ok(None) };
        let has_it = |top: &Project| {
            let mut folders = top.uv.workspace.iter().flat_map(|workspace| member_folders(above, workspace));
            folders.any(|folder| above.join(folder) == own)
        };
        if let Ok(inner) = above.strip_prefix(&root.0) {
            let folder =
                if inner.as_os_str().is_empty() { String::new() } else { format!("{}/", inner.to_string_lossy()) };
            return Ok(Some(Project::read(root, &folder, at)?).filter(has_it));
        }
        // A file outside the project that cannot be read is not the project's concern.
        let outside = SourceFile::read(&above.join("pyproject.toml"), "").and_then(|file| Project::of(file, "", false));
        if outside.is_ok_and(|top| has_it(&top)) {
            let message =
                "this project is a member of a uv workspace above the spec, whose lock and settings are not read";
            let help = "move the spec to the workspace's root, and name this folder under `project`";
            report.push(Diagnostic::warning(Code::NotFollowed, message).help(help).at(at));
        }
        Ok(None)
    }

    /// The table of the root's settings, and its file.
    pub fn settings(&self) -> (&UvTable, &Arc<SourceFile>) {
        self.uv_toml.as_ref().map_or((&self.root.uv, &self.root.file), |(file, table)| (table, file))
    }

    pub fn member(&self, name: &str) -> Option<&Arc<Project>> {
        self.members.iter().find(|member| member.name == name)
    }

    /// Those that `project` can name, its own first.
    pub fn indexes<'a>(&'a self, project: &'a Project) -> impl Iterator<Item = &'a Index> {
        project.uv.index.iter().chain(&self.settings().0.index).chain(&self.root.uv.index)
    }

    /// All entries of `tool.uv.sources` for one of `project`'s dependencies, and the project whose table has them.
    pub fn sources<'a>(&'a self, project: &'a Project, name: &str) -> (&'a Project, &'a [Source]) {
        let (settings, _) = self.settings();
        let is_off = settings.no_sources || settings.no_sources_package.iter().any(|own| normal_name(own) == name);
        let is_member = self.members.iter().any(|member| member.folder == project.folder);
        let of = |owner: &'a Project| {
            Some((owner, owner.uv.sources.iter().find(|(own, _)| normal_name(own) == name)?.1.all()))
        };
        of(project).or(of(&self.root).filter(|_| is_member)).filter(|_| !is_off).unwrap_or((project, &[]))
    }
}

impl Source {
    /// Where it holds, with these extras and groups.
    pub fn marker(&self, choice: &Choice) -> Result<MarkerTree, String> {
        let is_chosen = self.extra.iter().all(|name| choice.extras.contains(&normal_name(name)))
            && self.group.iter().all(|name| choice.groups.contains(&normal_name(name)));
        match is_chosen {
            true => toml_file::on_linux(self.marker.as_deref(), &|extra| choice.extras.contains(extra)),
            false => Ok(MarkerTree::FALSE),
        }
    }
}
