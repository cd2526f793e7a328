//! poetry.lock: the versions and sources that it has chosen, and what each package needs there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pep508_rs::MarkerTree;

use super::pip::Folders;
use super::pyproject::{Choice, Project};
use super::settings::Stated;
use super::{Kind, Reader, allows, invalid, normal_name, parse, poetry, toml_file};
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::toml_tree;
use crate::formats::yaml::Node;
use crate::spec;

fn dependencies(package: &Node) -> &[crate::formats::yaml::Entry] {
    package.get("dependencies").map_or(&[], Node::entries)
}

/// What a package needs among the locked ones, with no versions.
fn stated(package: &Node, name: &str, version: &str) -> Result<Stated, String> {
    let extras = package.get("extras").map_or(&[][..], Node::entries);
    let mut own = Stated::new(name, Some(version), Vec::new());
    for entry in dependencies(package) {
        for constraint in entry.node.items() {
            let (named, marker) = (poetry::with_extras(&entry.key, constraint), poetry::marker_of(constraint)?);
            if constraint.text_of("optional") != Some("true") {
                own.requires.extend(toml_file::edge(
                    &named,
                    &toml_file::on_linux(marker.as_deref(), &|_| false)?,
                    None,
                ));
                continue;
            }
            for extra in extras {
                let extra_name = normal_name(&extra.key);
                let is_listed = extra
                    .node
                    .items()
                    .iter()
                    .filter_map(Node::text)
                    .any(|own| normal_name(own) == normal_name(&entry.key));
                if is_listed || marker.as_ref().is_some_and(|marker| marker.contains("extra")) {
                    let marker = toml_file::on_linux(marker.as_deref(), &|other| normal_name(other) == extra_name)?;
                    let line = toml_file::edge(&named, &marker, Some(&extra_name));
                    own.extras.extend(line.as_ref().map(|_| extra_name));
                    own.requires.extend(line);
                }
            }
        }
    }
    Ok(own)
}

/// Where one of several versions of a package may be installed. A lock of Poetry 1 says only which Pythons it allows.
fn marker(package: &Node, choice: &Choice) -> Result<MarkerTree, String> {
    let on_linux =
        |marker: Option<&str>| toml_file::on_linux(marker, &|extra| choice.extras.contains(&normal_name(extra)));
    let is_chosen = |group: &str| group == "main" || choice.groups.contains(&normal_name(group));
    let Some(groups) = package.get("groups") else {
        return on_linux(poetry::python_marker(package.text_of("python-versions").unwrap_or("*"))?.as_deref());
    };
    let mut all = MarkerTree::FALSE;
    for group in groups.items().iter().filter_map(Node::text).filter(|group| is_chosen(group)) {
        all.or(on_linux(package.get("markers").and_then(|markers| markers.text().or(markers.text_of(group))))?);
    }
    Ok(all)
}

impl Reader<'_> {
    /// `wanted` are the project's lines for `choice`.
    pub(super) fn poetry_lock(
        &mut self,
        file: &Arc<SourceFile>,
        project: &Project,
        wanted: &[spec::Text],
        choice: &Choice,
    ) -> Result<(), Diagnostic> {
        let top = toml_tree::parse(file, Code::RequirementInvalid)?;
        if top
            .path(&["metadata", "lock-version"])
            .and_then(Node::text)
            .is_some_and(|own| !own.starts_with("1.") && !own.starts_with("2."))
        {
            return Err(invalid(format!("{} has a format that is not known", file.name), &file.at(0..0))
                .help("upgrade pinforge"));
        }
        let mut by_name: BTreeMap<String, Vec<(&Node, pep440_rs::Version)>> = BTreeMap::new();
        for package in top.get("package").map_or(&[][..], Node::items) {
            let version = package.text_of("version").and_then(|version| version.parse().ok());
            let (name, version) = package
                .text_of("name")
                .zip(version)
                .ok_or_else(|| invalid("this package has no name or no version".to_owned(), &package.at))?;
            by_name.entry(normal_name(name)).or_default().push((package, version));
        }
        let mut pending = Vec::new();
        for text in wanted {
            let (name, parsed) = (normal_name(text.trim_start_matches("-e ")), parse::requirement(text).ok());
            let is_met = by_name.get(&name).is_some_and(|all| {
                all.iter().any(|(_, version)| parsed.as_ref().is_none_or(|parsed| allows(parsed, &version.to_string())))
            });
            // Poetry locks nothing for a line whose marker no Python of the project meets.
            if !is_met && (by_name.contains_key(&name) || parsed.is_none_or(|parsed| parsed.marker.is_true())) {
                let message = format!(
                    "{} is out of date for {}\nit was not made for `{}`",
                    file.name, project.file.name, text.value
                );
                return Err(Diagnostic::error(Code::LockStale, message)
                    .help("run `poetry lock`; pinforge never changes that file")
                    .at(&text.at));
            }
            pending.push(name);
        }
        let mut reached = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let Some(versions) = by_name.get_mut(&name).filter(|_| reached.insert(name.clone())) else { continue };
            // Where the markers of two versions overlap, the project's own line and source choose, and then the newer wins.
            let lines: Vec<_> = wanted
                .iter()
                .filter(|text| normal_name(text) == name)
                .filter_map(|text| parse::requirement(text).ok())
                .collect();
            let sources = project.poetry.as_ref().map_or(Vec::new(), |poetry| poetry.sources_of(&name, choice));
            versions.sort_by_cached_key(|(package, version)| {
                let is_asked = lines.iter().any(|line| allows(line, &version.to_string()));
                let source = package.path(&["source", "reference"]).and_then(Node::text);
                std::cmp::Reverse((is_asked, source.is_some_and(|own| sources.contains(&own)), version.clone()))
            });
            let mut taken = MarkerTree::FALSE;
            for (package, version) in versions.iter() {
                let mut own = marker(package, choice).map_err(|why| invalid(why, &package.at))?;
                own.and(taken.negate());
                taken.or(own.clone());
                if versions.len() == 1 || !own.is_false() {
                    self.poetry_package(
                        package,
                        &name,
                        &version.to_string(),
                        (versions.len() > 1).then_some(&own),
                        &project.folder,
                    )?;
                    pending.extend(dependencies(package).iter().map(|entry| normal_name(&entry.key)));
                }
            }
        }
        Ok(())
    }

    /// `fork` is where it holds, if the lock has other versions of it.
    fn poetry_package(
        &mut self,
        package: &Node,
        name: &str,
        version: &str,
        fork: Option<&MarkerTree>,
        folder: &str,
    ) -> Result<(), Diagnostic> {
        let (at, marker) = (&package.get("name").unwrap_or(package).at, fork.cloned().unwrap_or(MarkerTree::TRUE));
        let source = |key: &str| package.path(&["source", key])?.text();
        let url = source("url").unwrap_or("");
        let subdirectory = source("subdirectory").map_or(String::new(), |folder| format!("#subdirectory={folder}"));
        let line = match source("type") {
            Some("git") => {
                let commit = source("resolved_reference").or(source("reference")).unwrap_or("HEAD");
                format!("{name} @ {}@{commit}{subdirectory}", poetry::git_address(url))
            }
            Some("url") => format!("{name} @ {url}{subdirectory}"),
            Some("directory" | "file") => {
                format!("{}{name} @ ./{url}", if package.text_of("develop") == Some("true") { "-e " } else { "" })
            }
            kind => {
                let files = package.get("files").map_or(&[][..], Node::items).iter();
                let hashes: Option<Vec<String>> =
                    files.map(|file| Some(file.text_of("hash")?.strip_prefix("sha256:")?.to_owned())).collect();
                let pin = toml_file::with_marker(&format!("{name}=={version}"), &marker);
                self.requirement(&pin, Kind::Constraint, hashes.into_iter().flatten().collect(), at);
                self.all.settings.of_lock.push(stated(package, name, version).map_err(|why| invalid(why, at))?);
                return kind.map_or(Ok(()), |_| self.bind(name, marker, url));
            }
        };
        self.line(
            &toml_file::with_marker(&line, &marker),
            Folders { files: folder, packages: folder },
            Kind::Requirement,
            at,
        );
        Ok(())
    }
}
