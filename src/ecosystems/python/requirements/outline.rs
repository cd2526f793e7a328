//! What a project offers to choose from, for a first spec and for a Dockerfile's call of uv.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::normal_name;
use super::project::conflicts;
use super::pyproject::{Choice, Project};
use super::workspace::Workspace;
use crate::diagnostic::{Diagnostic, Position, SourceFile};
use crate::ecosystems::python::source::{Declared, Setup};
use crate::spec::Root;

/// The usual names of the extra or the group that a project's tests need.
const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];

#[derive(Clone, Default)]
pub struct Outline {
    pub name: String,
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    pub requires_python: Option<String>,
    /// It is built and installed itself.
    pub is_package: bool,
    /// Its files list all its extras.
    pub is_static: bool,
    /// It needs something to run, or only its build tells.
    pub has_dependencies: bool,
    /// The name of the lock that decides its versions.
    pub lock: Option<&'static str>,
    /// The groups that the project's own tool installs unasked.
    pub default_groups: Vec<String>,
    /// The further groups and extras that its tests need.
    pub test_groups: Vec<String>,
    pub test_extras: Vec<String>,
    /// The folders of its workspace's members.
    pub members: Vec<String>,
    /// The modules that its setup.py always imports, but for those that it names as requirements of its build.
    pub setup_imports: Vec<String>,
}

impl Outline {
    /// Whether a `requires-python` allows some release of a major and minor. One that cannot be read is reported elsewhere.
    pub fn allows(range: &str, version: &impl std::fmt::Display) -> bool {
        [0, 99].into_iter().any(|patch| Self::allows_patch(range, version, patch))
    }

    pub fn allows_patch(range: &str, version: &impl std::fmt::Display, patch: u32) -> bool {
        let both = range.parse::<pep440_rs::VersionSpecifiers>().ok().zip(format!("{version}.{patch}").parse().ok());
        both.is_none_or(|(range, version)| range.contains(&version))
    }

    /// Of a pyproject.toml alone.
    pub fn of(file: &Arc<SourceFile>) -> Result<Self, Diagnostic> {
        Ok(Self::of_project(&Project::of(file.clone(), "", false)?))
    }

    fn of_project(project: &Project) -> Self {
        let groups: Vec<String> = project.groups.keys().cloned().collect();
        let is_default = |name: &&String| match (&project.uv.default_groups, &project.poetry) {
            (Some(toml::Value::Array(own)), _) => {
                own.iter().filter_map(toml::Value::as_str).any(|own| normal_name(own) == **name)
            }
            (Some(_), _) => true,
            (None, Some(poetry)) => !poetry.is_optional_group(name),
            (None, None) => *name == "dev",
        };
        Self {
            default_groups: groups.iter().filter(is_default).cloned().collect(),
            groups,
            extras: project.extras.keys().cloned().collect(),
            requires_python: project.requires_python.as_deref().cloned(),
            name: project.name.clone(),
            is_package: project.is_package,
            is_static: project.is_static,
            has_dependencies: !project.dependencies.is_empty(),
            ..Self::default()
        }
    }

    /// `folder` is empty, or ends in a slash. `None` if it has no project.
    pub fn of_folder(root: &Root, folder: &str, at: &Position) -> Result<Option<Self>, Diagnostic> {
        let has = |folder: &str, name: &str| root.0.join(folder).join(name).is_file();
        if !has(folder, "pyproject.toml") && !Project::has_setup(root, folder, at)? {
            return Ok(None);
        }
        let project = Arc::new(Project::read(root, folder, at)?);
        if !project.is_project {
            return Ok(None);
        }
        let workspace = Workspace::of(root, &project, at, &mut Default::default())?;
        let mut own = Self::of_project(&project);
        own.lock = [(&*workspace.root.folder, "uv.lock"), (folder, "poetry.lock")]
            .into_iter()
            .find(|(folder, name)| has(folder, name))
            .map(|(_, name)| name);
        own.members = workspace.members.iter().map(|member| member.folder.clone()).collect();
        own.requires_python = own.requires_python.or(workspace.root.requires_python.as_deref().cloned());
        let mut computed = Vec::new();
        // What cannot be read of a package is reported when the spec is loaded.
        if let Some(declared) = project.is_package.then(|| Declared::of_folder(&root.0.join(folder)).ok()).flatten() {
            let is_needed = |line: &String| !line.contains("extra");
            own.has_dependencies |=
                !project.is_static && declared.known_requires().is_none_or(|lines| lines.iter().any(is_needed));
            let Setup { requires_python, extras, imports, .. } = declared.setup;
            let for_build: Vec<String> = declared.build_requires.iter().map(|line| normal_name(line)).collect();
            own.setup_imports =
                imports.into_iter().filter(|module| !for_build.contains(&normal_name(module))).collect();
            own.requires_python = own.requires_python.or(requires_python);
            computed = if project.is_static { Vec::new() } else { extras };
            own.extras.extend(computed.iter().cloned());
        }
        own.choose_for_tests(&project, &workspace, &computed);
        Ok(Some(own))
    }

    /// Those with a usual name, and failing pytest there, the smallest other one that has pytest. `computed` are the
    /// extras of which only the names are known.
    fn choose_for_tests(&mut self, project: &Project, workspace: &Workspace, computed: &[String]) {
        let mut chosen = Choice { groups: self.default_groups.iter().cloned().collect(), extras: BTreeSet::new() };
        let with = |chosen: &Choice, (kind, name): (&str, &String)| {
            let mut more = chosen.clone();
            if kind == "extra" { &mut more.extras } else { &mut more.groups }.insert(name.clone());
            let lines = project.wanted(&mut more.clone());
            let is_in = |(kind, name): &&(&str, String)| {
                if *kind == "extra" { &more.extras } else { &more.groups }.contains(name)
            };
            let fits = conflicts(project, workspace).all(|set| set.iter().filter(is_in).count() < 2);
            fits.then_some((lines, more))
        };
        let has_pytest = |lines: &[crate::spec::Text]| lines.iter().any(|line| normal_name(line).starts_with("pytest"));
        let all =
            || self.groups.iter().map(|name| ("group", name)).chain(self.extras.iter().map(|name| ("extra", name)));
        for candidate in all().filter(|(_, name)| FOR_TESTS.contains(&name.as_str())) {
            chosen = with(&chosen, candidate).map_or(chosen, |(_, more)| more);
        }
        let is_settled = computed.iter().any(|name| chosen.extras.contains(name))
            || has_pytest(&project.wanted(&mut chosen.clone()));
        if !is_settled {
            let others = all().filter_map(|candidate| with(&chosen, candidate)).filter(|(lines, _)| has_pytest(lines));
            let smallest = others.min_by_key(|(lines, _)| lines.len());
            let of_setup = || with(&chosen, ("extra", computed.iter().find(|name| *name == "dev")?));
            chosen = smallest.or_else(of_setup).map_or(chosen.clone(), |(_, more)| more);
        }
        self.test_groups = chosen.groups.into_iter().filter(|name| !self.default_groups.contains(name)).collect();
        self.test_extras = chosen.extras.into_iter().collect();
    }
}
