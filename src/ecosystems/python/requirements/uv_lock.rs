//! uv.lock: the versions and sources that it has chosen for a project, and whether it is still the project's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pep508_rs::{MarkerTree, VersionOrUrl};
use serde::Deserialize;

use super::pip::Folders;
use super::pyproject::{Choice, Project, spanned};
use super::settings;
use super::toml_file::{self, Text};
use super::workspace::Workspace;
use super::{Kind, Reader, folder_named, parse};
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
    /// Each is a name, or a table that holds it to one package's needs.
    excludes: Vec<toml::Value>,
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
fn gist(
    name: &str,
    extras: impl Iterator<Item = String>,
    range: &str,
    project: &Project,
    workspace: &Workspace,
) -> String {
    // A repository or a folder has no versions to choose from, and the lock has none for it.
    let range = if workspace.sources(project, name).1.iter().any(|source| source.index.is_none()) { "" } else { range };
    let parts = range.parse::<pep440_rs::VersionSpecifiers>().into_iter().flatten().map(|part| part.to_string());
    let extras = wording::join(extras.collect::<BTreeSet<_>>(), ",");
    let extras = if extras.is_empty() { extras } else { format!("[{extras}]") };
    format!("{name}{extras}{}", wording::join(parts.collect::<BTreeSet<_>>(), ","))
}

/// The first requirement that only one of the two has, with its place if that is the project.
fn difference(
    ours: &[spec::Text],
    theirs: &[Stated],
    project: &Project,
    workspace: &Workspace,
) -> Option<(String, Option<Position>)> {
    let of_text = |text: &spec::Text| {
        let parsed = parse::requirement(text).ok()?;
        let range = if let Some(VersionOrUrl::VersionSpecifier(range)) = &parsed.version_or_url {
            range.to_string()
        } else {
            String::new()
        };
        Some((
            gist(parsed.name.as_ref(), parsed.extras.iter().map(ToString::to_string), &range, project, workspace),
            text.at.clone(),
        ))
    };
    let has_moved = |own: &&Stated| {
        let place = own
            .git
            .as_ref()
            .or(own.url.as_ref())
            .map(|place| percent_encoding::percent_decode_str(place).decode_utf8_lossy());
        let sources = workspace.sources(project, &own.name).1.iter();
        let named: Vec<&String> =
            sources.flat_map(|own| [&own.rev, &own.tag, &own.branch, &own.url]).flatten().collect();
        !named.is_empty() && !named.iter().any(|named| place.as_ref().is_some_and(|place| place.ends_with(*named)))
    };
    if let Some(moved) = theirs.iter().filter(|own| own.git.is_some() || own.url.is_some()).find(has_moved) {
        return Some((format!("it has {} from another source", moved.name), None));
    }
    let ours: BTreeMap<String, Position> = ours.iter().filter_map(of_text).collect();
    let theirs: BTreeSet<String> = theirs
        .iter()
        .filter(|own| !own.name.is_empty())
        .map(|own| gist(&own.name, own.extras.iter().cloned(), &own.specifier, project, workspace))
        .collect();
    let is_itself = |text: &String| super::normal_name(text) == project.name;
    let added = ours.iter().find(|(text, _)| !theirs.contains(*text) && !is_itself(text));
    let removed = theirs.iter().find(|text| !ours.contains_key(*text) && !is_itself(text));
    let added = added.map(|(text, at)| (format!("it was not made for `{text}`"), Some(at.clone())));
    added.or(removed.map(|text| (format!("it was made for `{text}`, which the project no longer asks for"), None)))
}

/// A package's place in the lock, and one of its extras or `None` for the package itself.
type Part<'a> = (usize, Option<&'a str>);

impl Edge {
    fn named(&self) -> String {
        if self.extra.is_empty() { self.name.clone() } else { format!("{}[{}]", self.name, self.extra.join(",")) }
    }
}

impl Package {
    /// The folder of a workspace's member, below the root.
    fn folder(&self) -> Option<String> {
        ["editable", "virtual"].iter().find_map(|kind| self.source.get(*kind)).map(|path| folder_named(path))
    }

    fn edges(&self, extra: Option<&str>) -> &[Edge] {
        extra.map_or(Some(&self.dependencies), |extra| self.optional_dependencies.get(extra)).map_or(&[], Vec::as_slice)
    }
}

/// How uv names an extra or a group in the markers that tell conflicting ones apart, as in `extra-4-demo-cpu`.
fn tagged(kind: &str, package: &str, name: &str) -> String {
    format!("{kind}-{}-{package}-{name}", package.len())
}

/// The part of a lock that a choice leads to.
struct Reached<'a> {
    /// Each with the marker under which it is needed.
    parts: BTreeMap<Part<'a>, MarkerTree>,
    /// The tags of the extras and groups that are on.
    tags: BTreeSet<String>,
}

impl UvLock {
    fn place_of(&self, project: &Project, workspace: &Workspace) -> Option<usize> {
        let folder = project.folder.strip_prefix(&workspace.root.folder)?;
        self.packages.iter().position(|package| package.folder().as_deref() == Some(folder))
    }

    fn check_fresh(&self, file: &Arc<SourceFile>, project: &Project, workspace: &Workspace) -> Result<(), Diagnostic> {
        let (own, none) =
            (self.place_of(project, workspace).map(|own| &self.packages[own].metadata), Metadata::default());
        let their_groups = own.map_or(&self.manifest.dependency_groups, |own| &own.requires_dev);
        let mut pairs = Vec::new();
        if project.folder == workspace.root.folder {
            let constraints = project.uv.constraint_dependencies.iter().map(|text| spanned(&project.file, text));
            pairs.push((project.uv.overrides(&project.file), &self.manifest.overrides[..]));
            pairs.push((constraints.collect(), &self.manifest.constraints));
            let theirs: BTreeSet<String> =
                self.manifest.excludes.iter().filter_map(|own| Some(own.as_str()?.to_owned())).collect();
            if let Some(name) = project.uv.excluded().collect::<BTreeSet<_>>().symmetric_difference(&theirs).next() {
                return Err(
                    stale(file, project, &format!("only one of the two excludes {name}")).at(&project.file.at(0..0))
                );
            }
        }
        if project.is_static {
            let ours = project.dependencies.iter().chain(project.extras.values().flatten());
            pairs.push((ours.cloned().collect(), &own.unwrap_or(&none).requires_dist));
        }
        let mut groups = project.groups.clone();
        pairs.extend(
            their_groups
                .iter()
                .map(|(name, theirs)| (groups.remove(name).into_iter().flatten().collect(), &theirs[..])),
        );
        pairs.extend(groups.into_values().map(|ours| (ours, &[][..])));
        let Some((why, at)) = pairs.iter().find_map(|(ours, theirs)| difference(ours, theirs, project, workspace))
        else {
            return Ok(());
        };
        Err(stale(file, project, &why).at(&at.unwrap_or(project.file.at(0..0))))
    }

    /// A member's extra that another member asks for may turn on more, so the walk is repeated until no tag is new.
    fn reach<'a>(&'a self, own: Option<usize>, project: &Project, choice: &Choice) -> Result<Reached<'a>, String> {
        let extras = choice.extras.iter().map(|name| tagged("extra", &project.name, name));
        let groups = choice.groups.iter().map(|name| tagged("group", &project.name, name));
        let mut tags: BTreeSet<String> =
            extras.chain(groups).chain([format!("project-{}-{}", project.name.len(), project.name)]).collect();
        loop {
            let (parts, known) = (self.walk(own, choice, &tags)?, tags.len());
            for (place, extra) in parts.keys().filter(|(place, _)| self.packages[*place].folder().is_some()) {
                let name = self.packages[*place].name.get_ref();
                tags.insert(
                    extra.map_or(format!("project-{}-{name}", name.len()), |extra| tagged("extra", name, extra)),
                );
            }
            if tags.len() == known {
                return Ok(Reached { parts, tags });
            }
        }
    }

    fn walk(
        &self,
        own: Option<usize>,
        choice: &Choice,
        tags: &BTreeSet<String>,
    ) -> Result<BTreeMap<Part<'_>, MarkerTree>, String> {
        let of_manifest = choice.groups.iter().filter_map(|name| self.manifest.dependency_groups.get(name)).flatten();
        let stated: Vec<Edge> = of_manifest
            .filter(|_| own.is_none())
            .map(|own| Edge {
                name: own.name.clone(),
                extra: own.extras.clone(),
                marker: own.marker.clone(),
                ..Edge::default()
            })
            .collect();
        let mut pending: Vec<(&[Edge], MarkerTree)> = vec![(&stated, MarkerTree::TRUE)];
        if let Some(own) = own.map(|own| &self.packages[own]) {
            let extras = choice.extras.iter().filter_map(|name| own.optional_dependencies.get(name));
            let groups = choice.groups.iter().filter_map(|name| own.dev_dependencies.get(name));
            pending.extend(extras.chain(groups).chain([&own.dependencies]).map(|edges| (&edges[..], MarkerTree::TRUE)));
        }
        let (mut reached, mut steps) = (BTreeMap::<Part, MarkerTree>::new(), 0);
        while let Some((edges, above)) = pending.pop() {
            for edge in edges {
                steps += 1;
                if steps > 1_000_000 {
                    return Err("its packages depend on each other in too many ways".to_owned());
                }
                let mut marker = toml_file::on_linux(edge.marker.as_deref(), &|extra| tags.contains(extra))?;
                marker.and(above.clone());
                let is_it = |package: &Package| {
                    *package.name.get_ref() == edge.name
                        && edge.version.as_ref().is_none_or(|version| package.version.as_ref() == Some(version))
                        && edge.source.as_ref().is_none_or(|source| package.source == *source)
                };
                let place = self.packages.iter().position(is_it).ok_or_else(|| format!("it lacks {}", edge.name))?;
                let package = &self.packages[place];
                let extras = package.optional_dependencies.keys().filter(|extra| edge.extra.contains(extra));
                for extra in extras.map(|extra| Some(extra.as_str())).chain([None]).filter(|_| !marker.is_false()) {
                    let known = reached.entry((place, extra)).or_insert(MarkerTree::FALSE);
                    let before = known.clone();
                    known.or(marker.clone());
                    pending.extend((*known != before).then(|| (package.edges(extra), known.clone())));
                }
            }
        }
        Ok(reached)
    }
}

impl Reached<'_> {
    /// What the package at `place` needs, for itself and for its extras that are reached.
    fn stated(&self, package: &Package, place: usize) -> Result<settings::Stated, String> {
        let mut own = settings::Stated::new(package.name.get_ref(), package.version.as_deref(), Vec::new());
        for (_, extra) in self.parts.keys().filter(|(other, _)| *other == place) {
            own.extras.extend(extra.map(str::to_owned));
            for edge in package.edges(*extra) {
                let marker = toml_file::on_linux(edge.marker.as_deref(), &|tag| self.tags.contains(tag))?;
                own.requires.extend(toml_file::edge(&edge.named(), &marker, *extra));
            }
        }
        Ok(own)
    }
}

fn stale(file: &SourceFile, project: &Project, why: &str) -> Diagnostic {
    Diagnostic::error(Code::LockStale, format!("{} is out of date for {}\n{why}", file.name, project.file.name))
        .help("run `uv lock`; pinforge never changes that file")
}

/// The line for a package that comes from no index.
fn located(package: &Package) -> Result<Option<String>, String> {
    let (name, source) = (package.name.get_ref(), |kind: &str| package.source.get(kind));
    let subdirectory = |folder: Option<&str>| folder.map_or(String::new(), |folder| format!("#subdirectory={folder}"));
    Ok(if let Some(url) = source("git") {
        let url = url::Url::parse(url).map_err(|error| format!("the source of {name}: {error}"))?;
        let folder = url.query_pairs().find(|(key, _)| key == "subdirectory").map(|(_, folder)| folder);
        let commit = url.fragment().map_or(String::new(), |commit| format!("@{commit}"));
        Some(format!("{name} @ git+{}{commit}{}", &url[..url::Position::AfterPath], subdirectory(folder.as_deref())))
    } else if let Some(url) = source("url") {
        Some(format!("{name} @ {url}{}", subdirectory(source("subdirectory").map(String::as_str))))
    } else if let Some(path) = source("editable") {
        Some(format!("-e {name} @ ./{path}"))
    } else {
        source("directory").or(source("path")).map(|path| format!("{name} @ ./{path}"))
    })
}

impl Reader<'_> {
    pub(super) fn uv_lock(
        &mut self,
        file: &Arc<SourceFile>,
        project: &Project,
        workspace: &Workspace,
        choice: &Choice,
    ) -> Result<(), Diagnostic> {
        let lock: UvLock = toml_file::read(file)?;
        let unreadable = |why| {
            Diagnostic::error(Code::RequirementInvalid, format!("{} cannot be read: {why}", file.name))
                .at(&file.at(0..0))
        };
        if lock.version != 1 {
            return Err(unreadable(format!("it has format {}", lock.version)).help("upgrade pinforge"));
        }
        workspace.members.iter().try_for_each(|member| lock.check_fresh(file, member, workspace))?;
        let own = lock.place_of(project, workspace);
        let reached = lock.reach(own, project, choice).map_err(unreadable)?;
        let whole: Vec<_> =
            reached.parts.iter().filter(|((place, extra), _)| extra.is_none() && Some(*place) != own).collect();
        let named: Vec<String> = workspace
            .members
            .iter()
            .flat_map(|own| workspace.indexes(own))
            .filter(|own| own.format.is_none())
            .map(|own| own.address().0)
            .collect();
        let folders = Folders { files: &workspace.root.folder, packages: &workspace.root.folder };
        for ((place, _), marker) in &whole {
            let package = &lock.packages[*place];
            let (name, at) = (package.name.get_ref(), toml_file::at(file, &package.name));
            if let Some(line) = located(package).map_err(unreadable)? {
                self.line(&toml_file::with_marker(&line, marker), folders, Kind::Requirement, &at);
                continue;
            }
            let stated = reached.stated(package, *place).map_err(unreadable)?;
            let Some((registry, version)) = package.source.get("registry").zip(package.version.as_ref()) else {
                // A member that is no package stands for what it needs.
                self.all.excluded.insert(name.clone());
                for (part, marker) in reached.parts.iter().filter(|((other, _), _)| other == place) {
                    for edge in package.edges(part.1) {
                        let mut own = toml_file::on_linux(edge.marker.as_deref(), &|tag| reached.tags.contains(tag))
                            .map_err(unreadable)?;
                        own.and(marker.clone());
                        toml_file::edge(&edge.named(), &own, None)
                            .iter()
                            .for_each(|line| self.line(line, folders, Kind::Requirement, &at));
                    }
                }
                continue;
            };
            let is_forked =
                whole.iter().filter(|((other, _), _)| lock.packages[*other].name.get_ref() == name).count() > 1;
            let marker = if is_forked { (*marker).clone() } else { MarkerTree::TRUE };
            let files = package.wheels.iter().chain(&package.sdist);
            let hashes: Option<Vec<String>> =
                files.map(|file| Some(file.hash.as_ref()?.strip_prefix("sha256:")?.to_owned())).collect();
            let pin = toml_file::with_marker(&format!("{name}=={version}"), &marker);
            self.requirement(&pin, Kind::Constraint, hashes.into_iter().flatten().collect(), &at);
            self.all.sdists.extend(package.wheels.is_empty().then(|| name.clone()));
            self.all.settings.of_lock.push(stated);
            // Any other registry is the default one of whoever ran uv.
            if named.iter().any(|own| own.trim_end_matches('/') == registry.trim_end_matches('/')) {
                self.bind(name, marker, registry)?;
            }
        }
        Ok(())
    }
}
