//! uv.lock: the versions and sources that it has chosen for a project, and whether it is still the project's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pep508_rs::{MarkerTree, VersionOrUrl};
use serde::Deserialize;

use super::pip::Folders;
use super::project::Project;
use super::toml_file::{self, Text};
use super::{Kind, Reader, parse};
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::model::wording;
use crate::spec;

#[derive(Deserialize)]
struct UvLock {
    version: u32,
    #[serde(default)]
    manifest: Manifest,
    #[serde(default, rename = "package")]
    packages: Vec<Package>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Manifest {
    constraints: Vec<Stated>,
    overrides: Vec<Stated>,
    /// Of a pyproject.toml that has no `[project]`.
    dependency_groups: BTreeMap<String, Vec<Stated>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    name: Text,
    version: Option<String>,
    source: BTreeMap<String, String>,
    #[serde(default)]
    dependencies: Vec<Edge>,
    #[serde(default)]
    optional_dependencies: BTreeMap<String, Vec<Edge>>,
    #[serde(default)]
    dev_dependencies: BTreeMap<String, Vec<Edge>>,
    #[serde(default)]
    metadata: Metadata,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    hash: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Edge {
    name: String,
    version: Option<String>,
    source: Option<BTreeMap<String, String>>,
    extra: Vec<String>,
    marker: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Metadata {
    requires_dist: Vec<Stated>,
    requires_dev: BTreeMap<String, Vec<Stated>>,
}

/// A requirement as the project stated it when uv locked.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stated {
    name: String,
    extras: Vec<String>,
    specifier: String,
    marker: Option<String>,
    git: Option<String>,
    url: Option<String>,
}

/// What is compared of a requirement. Markers are not, since uv rewrites them.
fn gist(name: &str, extras: impl Iterator<Item = String>, range: &str, project: &Project) -> String {
    let range = if project.has_location(name) { "" } else { range };
    let parts = range.parse::<pep440_rs::VersionSpecifiers>().into_iter().flatten().map(|part| part.to_string());
    let extras = wording::join(extras.collect::<BTreeSet<_>>(), ",");
    let extras = if extras.is_empty() { extras } else { format!("[{extras}]") };
    format!("{name}{extras}{}", wording::join(parts.collect::<BTreeSet<_>>(), ","))
}

/// The first requirement that only one of the two has, with its place if that is the project.
fn difference(ours: &[spec::Text], theirs: &[Stated], project: &Project) -> Option<(String, Option<Position>)> {
    let of_text = |text: &spec::Text| {
        let parsed = parse::requirement(text).ok()?;
        let range = if let Some(VersionOrUrl::VersionSpecifier(range)) = &parsed.version_or_url {
            range.to_string()
        } else {
            String::new()
        };
        Some((
            gist(parsed.name.as_ref(), parsed.extras.iter().map(ToString::to_string), &range, project),
            text.at.clone(),
        ))
    };
    let has_moved = |own: &&Stated| {
        let place = own
            .git
            .as_ref()
            .or(own.url.as_ref())
            .map(|place| percent_encoding::percent_decode_str(place).decode_utf8_lossy());
        let named = project.places(&own.name);
        !named.is_empty() && !named.iter().any(|named| place.as_ref().is_some_and(|place| place.ends_with(named)))
    };
    if let Some(moved) = theirs.iter().filter(|own| own.git.is_some() || own.url.is_some()).find(has_moved) {
        return Some((format!("it has {} from another source", moved.name), None));
    }
    let ours: BTreeMap<String, Position> = ours.iter().filter_map(of_text).collect();
    let theirs: BTreeSet<String> =
        theirs.iter().map(|own| gist(&own.name, own.extras.iter().cloned(), &own.specifier, project)).collect();
    let is_itself = |text: &String| super::normal_name(text) == project.name;
    let added = ours.iter().find(|(text, _)| !theirs.contains(*text) && !is_itself(text));
    let removed = theirs.iter().find(|text| !ours.contains_key(*text) && !is_itself(text));
    let added = added.map(|(text, at)| (format!("it was not made for `{text}`"), Some(at.clone())));
    added.or(removed.map(|text| (format!("it was made for `{text}`, which the project no longer asks for"), None)))
}

impl UvLock {
    fn root(&self) -> Option<usize> {
        self.packages.iter().position(|package| {
            ["editable", "virtual"].iter().any(|kind| package.source.get(*kind).is_some_and(|path| path == "."))
        })
    }

    fn check_fresh(&self, file: &Arc<SourceFile>, project: &Project) -> Result<(), Diagnostic> {
        let (root, none) = (self.root().map(|root| &self.packages[root].metadata), Metadata::default());
        let their_groups = root.map_or(&self.manifest.dependency_groups, |root| &root.requires_dev);
        let mut pairs = vec![
            (project.overrides(), &self.manifest.overrides[..]),
            (project.constraints(), &self.manifest.constraints),
        ];
        if project.has_static_dependencies() {
            let ours = project.dependencies().into_iter().chain(project.all_extras().into_values().flatten());
            pairs.push((ours.collect(), &root.unwrap_or(&none).requires_dist));
        }
        let mut groups = project.all_groups()?;
        pairs.extend(
            their_groups
                .iter()
                .map(|(name, theirs)| (groups.remove(name).into_iter().flatten().collect(), &theirs[..])),
        );
        pairs.extend(groups.into_values().map(|ours| (ours, &[][..])));
        let Some((why, at)) = pairs.iter().find_map(|(ours, theirs)| difference(ours, theirs, project)) else {
            return Ok(());
        };
        Err(stale(file, project, &why).at(&at.unwrap_or(project.file.at(0..0))))
    }

    /// Each package that the project's choice leads to, with the marker under which it does.
    fn reach(&self, project: &Project) -> Result<BTreeMap<usize, MarkerTree>, String> {
        // uv tells conflicting extras and groups apart by names such as `extra-4-demo-cpu`.
        let tagged = |kind: &str, name: &String| format!("{kind}-{}-{}-{name}", project.name.len(), project.name);
        let on: BTreeSet<String> = project
            .extras
            .iter()
            .map(|name| tagged("extra", name))
            .chain(project.groups.iter().map(|name| tagged("group", name)))
            .collect();
        let stated: Vec<Edge> =
            (project.groups.iter().filter_map(|name| self.manifest.dependency_groups.get(name)).flatten())
                .map(|own| Edge {
                    name: own.name.clone(),
                    extra: own.extras.clone(),
                    marker: own.marker.clone(),
                    ..Edge::default()
                })
                .collect();
        let mut pending: Vec<(&[Edge], MarkerTree)> = vec![(&stated, MarkerTree::TRUE)];
        if let Some(root) = self.root().map(|root| &self.packages[root]) {
            let extras = project.extras.iter().filter_map(|name| root.optional_dependencies.get(name));
            let groups = project.groups.iter().filter_map(|name| root.dev_dependencies.get(name));
            pending
                .extend(extras.chain(groups).chain([&root.dependencies]).map(|edges| (&edges[..], MarkerTree::TRUE)));
        }
        let (mut reached, mut steps) = (BTreeMap::<(usize, Option<&str>), MarkerTree>::new(), 0);
        while let Some((edges, above)) = pending.pop() {
            for edge in edges {
                steps += 1;
                if steps > 1_000_000 {
                    return Err("its packages depend on each other in too many ways".to_owned());
                }
                let mut marker = toml_file::on_linux(edge.marker.as_deref(), &|extra| on.contains(extra))?;
                marker.and(above.clone());
                let is_it = |package: &Package| {
                    *package.name.get_ref() == edge.name
                        && edge.version.as_ref().is_none_or(|version| package.version.as_ref() == Some(version))
                        && edge.source.as_ref().is_none_or(|source| package.source == *source)
                };
                let place = self.packages.iter().position(is_it).ok_or_else(|| format!("it lacks {}", edge.name))?;
                for extra in edge.extra.iter().map(|extra| Some(extra.as_str())).chain([None]) {
                    let known = reached.entry((place, extra)).or_insert(MarkerTree::FALSE);
                    let before = known.clone();
                    known.or(marker.clone());
                    let package = &self.packages[place];
                    let next =
                        extra.map_or(Some(&package.dependencies), |extra| package.optional_dependencies.get(extra));
                    pending.extend(next.filter(|_| *known != before).map(|edges| (&edges[..], known.clone())));
                }
            }
        }
        let whole = reached
            .into_iter()
            .filter(|((place, extra), marker)| extra.is_none() && !marker.is_false() && Some(*place) != self.root());
        Ok(whole.map(|((place, _), marker)| (place, marker)).collect())
    }
}

fn stale(file: &SourceFile, project: &Project, why: &str) -> Diagnostic {
    Diagnostic::error(Code::LockStale, format!("{} is out of date for {}\n{why}", file.name, project.file.name))
        .help("run `uv lock`; pinforge never changes that file")
}

impl Reader<'_> {
    pub(super) fn uv_lock(&mut self, file: &Arc<SourceFile>, project: &Project) -> Result<(), Diagnostic> {
        let lock: UvLock = toml_file::read(file)?;
        let unreadable = |why| {
            Diagnostic::error(Code::RequirementInvalid, format!("{} cannot be read: {why}", file.name))
                .at(&file.at(0..0))
        };
        if lock.version != 1 {
            return Err(unreadable(format!("it has format {}", lock.version)).help("upgrade pinforge"));
        }
        lock.check_fresh(file, project)?;
        let reached = lock.reach(project).map_err(unreadable)?;
        for (package, marker) in reached.iter().map(|(place, marker)| (&lock.packages[*place], marker)) {
            let (name, at) = (package.name.get_ref(), toml_file::at(file, &package.name));
            let source = |kind: &str| package.source.get(kind);
            let subdirectory =
                |folder: Option<&str>| folder.map_or(String::new(), |folder| format!("#subdirectory={folder}"));
            let place = if let Some(url) = source("git") {
                let url = url::Url::parse(url).map_err(|error| unreadable(format!("the source of {name}: {error}")))?;
                let folder = url.query_pairs().find(|(key, _)| key == "subdirectory").map(|(_, folder)| folder);
                let commit = url.fragment().map_or(String::new(), |commit| format!("@{commit}"));
                format!("{name} @ git+{}{commit}{}", &url[..url::Position::AfterPath], subdirectory(folder.as_deref()))
            } else if let Some(url) = source("url") {
                format!("{name} @ {url}{}", subdirectory(source("subdirectory").map(String::as_str)))
            } else if let Some(path) = source("editable") {
                format!("-e {name} @ ./{path}")
            } else if let Some(path) = source("directory").or(source("path")) {
                format!("{name} @ ./{path}")
            } else if let (Some(registry), Some(version)) = (source("registry"), &package.version) {
                let is_forked =
                    reached.keys().filter(|other| lock.packages[**other].name.get_ref() == name).count() > 1;
                let pin = toml_file::with_marker(
                    &format!("{name}=={version}"),
                    if is_forked { marker } else { &MarkerTree::TRUE },
                );
                let hashes = package
                    .wheels
                    .iter()
                    .chain(&package.sdist)
                    .map(|file| file.hash.as_ref()?.strip_prefix("sha256:").map(str::to_owned));
                self.requirement(
                    &pin,
                    Kind::Constraint,
                    hashes.collect::<Option<_>>().into_iter().flat_map(Vec::<String>::into_iter).collect(),
                    &at,
                );
                self.all.sdists.extend(package.wheels.is_empty().then(|| name.clone()));
                // Any other registry is the default one of whoever ran uv.
                if project.has_index(registry) {
                    self.all.indexes.entry(name.clone()).or_insert(registry.parse().map_err(unreadable)?);
                }
                continue;
            } else {
                let help = "give that member a `[build-system]`, or list its dependencies in the project";
                return Err(Diagnostic::error(
                    Code::RequirementInvalid,
                    format!("{name} is a member of the workspace that is no package"),
                )
                .help(help)
                .at(&at));
            };
            let folders = Folders { files: &project.folder, packages: &project.folder };
            self.line(&toml_file::with_marker(&place, marker), folders, Kind::Requirement, &at);
        }
        Ok(())
    }
}
