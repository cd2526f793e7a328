//! pylock.toml (PEP 751), whose packages become exact requirements with hashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use pep508_rs::MarkerTree;
use serde::Deserialize;

use super::pip::{Folders, folder_of};
use super::toml_file::{self, Text};
use super::{Kind, Reader, normal_name};
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::yaml::de::Spanned;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PyLock {
    lock_version: Text,
    #[serde(default)]
    default_groups: Vec<String>,
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    version: Option<String>,
    marker: Option<String>,
    index: Option<String>,
    vcs: Option<Place>,
    directory: Option<Place>,
    archive: Option<Place>,
    sdist: Option<Place>,
    #[serde(default)]
    wheels: Vec<Place>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Place {
    r#type: String,
    url: Option<String>,
    path: Option<String>,
    commit_id: String,
    subdirectory: Option<String>,
    editable: bool,
    hashes: BTreeMap<String, String>,
}

impl Place {
    fn line(&self, name: &str) -> Option<String> {
        let place = self.url.clone().or_else(|| Some(format!("./{}", self.path.as_ref()?)))?;
        let place = if self.r#type.is_empty() { place } else { format!("{}+{place}@{}", self.r#type, self.commit_id) };
        let subdirectory = self.subdirectory.as_ref().map_or(String::new(), |folder| format!("#subdirectory={folder}"));
        Some(format!("{}{name} @ {place}{subdirectory}", if self.editable { "-e " } else { "" }))
    }
}

impl Reader<'_> {
    pub(super) fn pylock(&mut self, file: &Arc<SourceFile>) {
        let read = self.read_pylock(file);
        self.report.keep(read);
    }

    fn read_pylock(&mut self, file: &Arc<SourceFile>) -> Result<(), Diagnostic> {
        let lock: PyLock = toml_file::read(file)?;
        let invalid =
            |why: String, text: &Text| Diagnostic::error(Code::RequirementInvalid, why).at(&toml_file::at(file, text));
        if !lock.lock_version.get_ref().starts_with("1.") {
            return Err(invalid(format!("{} has a format that is not known", file.name), &lock.lock_version)
                .help("upgrade pinforge"));
        }
        // The index that most packages name is the default one of whoever wrote the file.
        let count = |index: &Option<String>| lock.packages.iter().filter(|package| package.index == *index).count();
        let usual = lock.packages.iter().map(|package| &package.index).max_by_key(|index| count(index));
        let membership = regex::Regex::new(r#"['"]([^'"]*)['"]\s+(not\s+)?in\s+(extras|dependency_groups)"#);
        let membership = membership.map_err(|error| invalid(error.to_string(), &lock.lock_version))?;
        let as_extra = |test: &regex::Captures| {
            format!("extra {} '{}:{}'", if test.get(2).is_some() { "!=" } else { "==" }, &test[3], &test[1])
        };
        let is_on = |name: &str| {
            name.strip_prefix("dependency_groups:")
                .is_some_and(|group| lock.default_groups.iter().any(|own| own == group))
        };
        for package in &lock.packages {
            let Spanned { value: name, at } =
                Spanned { value: normal_name(package.name.get_ref()), at: toml_file::at(file, &package.name) };
            let marker = package.marker.as_ref().map(|marker| membership.replace_all(marker, as_extra));
            let marker = toml_file::on_linux(marker.as_deref(), &is_on).map_err(|why| invalid(why, &package.name))?;
            let own = [&package.vcs, &package.directory, &package.archive].into_iter().flatten().next();
            match (own.and_then(|place| place.line(&name)), &package.version) {
                _ if marker.is_false() => {}
                (Some(line), _) => {
                    let folder = folder_of(&file.name);
                    self.line(
                        &toml_file::with_marker(&line, &marker),
                        Folders { files: folder, packages: folder },
                        Kind::Requirement,
                        &at,
                    );
                }
                (None, Some(version)) => {
                    let hashes: Option<Vec<String>> = package
                        .wheels
                        .iter()
                        .chain(&package.sdist)
                        .map(|file| file.hashes.get("sha256").cloned())
                        .collect();
                    let pin = toml_file::with_marker(&format!("{name}=={version}"), &marker);
                    self.requirement(&pin, Kind::Requirement, hashes.into_iter().flatten().collect(), &at);
                    self.all
                        .sdists
                        .extend((package.wheels.is_empty() && package.sdist.is_some()).then(|| name.clone()));
                    let is_forked = lock.packages.iter().filter(|other| other.name == package.name).count() > 1;
                    if let Some(index) =
                        package.index.as_ref().filter(|_| Some(&package.index) != usual || version.contains('+'))
                    {
                        self.bind(&name, if is_forked { marker } else { MarkerTree::TRUE }, index)?;
                    }
                }
                (None, None) => return Err(invalid(format!("{name} has no version and no source"), &package.name)),
            }
        }
        Ok(())
    }
}
