//! A project's folder: its dependencies, extras and groups, from pyproject.toml's standard tables or from Poetry's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::poetry::Poetry;
use super::toml_file::{self, Text};
use super::uv_table::UvTable;
use super::{invalid, normal_name, parse};
use crate::diagnostic::{Diagnostic, Position, SourceFile};
use crate::formats::yaml::de::Spanned;
use crate::spec::{self, Root};

pub type Lists = BTreeMap<String, Vec<spec::Text>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Tables {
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
    dependencies: Option<Vec<Text>>,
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
    uv: UvTable,
    poetry: Option<serde::de::IgnoredAny>,
}

/// All names are in their normal form.
pub struct Project {
    /// Its pyproject.toml, which is empty for a folder that has only a setup.py or a setup.cfg.
    pub file: Arc<SourceFile>,
    /// Empty, or ending in a slash.
    pub folder: String,
    pub name: String,
    pub requires_python: Option<spec::Text>,
    /// Whether the three lists below are all that it needs. Otherwise its build tells.
    pub is_static: bool,
    pub dependencies: Vec<spec::Text>,
    pub extras: Lists,
    /// Each with those that it includes.
    pub groups: Lists,
    /// It is installed itself, and not only what it needs.
    pub is_package: bool,
    /// It describes a package or its dependencies, and holds more than tools' settings.
    pub is_project: bool,
    pub uv: UvTable,
    pub poetry: Option<Poetry>,
}

/// The extras and groups of a project that are installed.
#[derive(Clone, Default)]
pub struct Choice {
    pub extras: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

pub fn spanned(file: &Arc<SourceFile>, text: &Text) -> spec::Text {
    Spanned { value: text.get_ref().trim().to_owned(), at: toml_file::at(file, text) }
}

fn groups(file: &Arc<SourceFile>, tables: &Tables) -> Result<Lists, Diagnostic> {
    let listed: BTreeMap<String, _> =
        tables.dependency_groups.iter().map(|(name, own)| (normal_name(name), own)).collect();
    let mut all = Lists::new();
    for top in listed.keys() {
        let (mut pending, mut seen, mut texts) = (vec![top.clone()], BTreeSet::new(), Vec::new());
        while let Some(name) = pending.pop() {
            for entry in listed.get(&name).filter(|_| seen.insert(name.clone())).into_iter().copied().flatten() {
                let at = file.at(entry.span());
                match entry.get_ref() {
                    GroupEntry::Requirement(text) => {
                        texts.push(Spanned { value: text.trim().to_owned(), at: at.narrowed(text) })
                    }
                    GroupEntry::Include { group } if listed.contains_key(&normal_name(group)) => {
                        pending.push(normal_name(group))
                    }
                    GroupEntry::Include { group } => {
                        return Err(invalid(format!("there is no group `{group}` to include"), &at));
                    }
                }
            }
        }
        all.insert(top.clone(), texts);
    }
    let older = &tables.tool.uv.dev_dependencies;
    if !older.is_empty() {
        all.entry("dev".to_owned()).or_default().extend(older.iter().map(|text| spanned(file, text)));
    }
    Ok(all)
}

impl Project {
    /// Whether a folder has a setup.py, or a setup.cfg that describes a package.
    pub fn has_setup(root: &Root, folder: &str, at: &Position) -> Result<bool, Diagnostic> {
        let has = |name: &str| root.0.join(folder).join(name).is_file();
        if has("setup.py") || !has("setup.cfg") {
            return Ok(has("setup.py"));
        }
        Ok(root.read(&format!("{folder}setup.cfg"), at)?.lines().any(|(_, line)| line.trim_end() == "[options]"))
    }

    /// `folder` is empty, or ends in a slash. `at` is what names the folder.
    pub fn read(root: &Root, folder: &str, at: &Position) -> Result<Self, Diagnostic> {
        let has_setup = Self::has_setup(root, folder, at)?;
        let path = format!("{folder}pyproject.toml");
        let file = if has_setup && !root.0.join(&path).is_file() {
            SourceFile::inline(&path, "")
        } else {
            root.read(&path, at)?
        };
        Self::of(file, folder, has_setup)
    }

    pub fn of(file: Arc<SourceFile>, folder: &str, has_setup: bool) -> Result<Self, Diagnostic> {
        let tables: Tables = toml_file::read(&file)?;
        let (mut groups, own) = (groups(&file, &tables)?, tables.project.as_ref());
        let texts = |texts: &[Text]| texts.iter().map(|text| spanned(&file, text)).collect::<Vec<_>>();
        let mut extras: Lists = own
            .iter()
            .flat_map(|own| &own.optional_dependencies)
            .map(|(name, lines)| (normal_name(name), texts(lines)))
            .collect();
        let mut dependencies = own.and_then(|own| own.dependencies.as_deref()).map(texts);
        let mut requires_python = own.and_then(|own| Some(spanned(&file, own.requires_python.as_ref()?)));
        let is_dynamic = own.is_some_and(|own| own.dynamic.iter().any(|key| key.ends_with("dependencies")));
        let is_built = tables.build_system.is_some() || (has_setup && own.is_none());
        let mut is_static = if own.is_some() { !is_dynamic } else { !is_built };

        let poetry = tables.tool.poetry.map(|_| Poetry::read(&file)).transpose()?;
        if let Some(poetry) = &poetry {
            if dependencies.is_none() && (own.is_none() || poetry.has_dependencies()) {
                (dependencies, is_static) = (Some(poetry.dependencies()?), true);
                poetry.extras()?.into_iter().for_each(|(name, lines)| _ = extras.entry(name).or_insert(lines));
            }
            poetry.groups()?.into_iter().for_each(|(name, lines)| groups.entry(name).or_default().extend(lines));
            requires_python = poetry.python()?.filter(|_| requires_python.is_none()).or(requires_python);
        }
        let name = own.map(|own| &*own.name).or(poetry.as_ref().and_then(Poetry::name));
        let is_package = poetry.as_ref().is_none_or(Poetry::is_package) && tables.tool.uv.package.unwrap_or(is_built);
        Ok(Self {
            folder: folder.to_owned(),
            name: name.map_or(String::new(), normal_name),
            is_project: own.is_some()
                || is_built
                || poetry.is_some()
                || !groups.is_empty()
                || tables.tool.uv.workspace.is_some(),
            is_package: is_package || !is_static,
            is_static,
            requires_python,
            dependencies: dependencies.unwrap_or_default(),
            extras,
            groups,
            uv: tables.tool.uv,
            poetry,
            file,
        })
    }

    /// The lines that a choice comes to. A project names itself to include its own extras, which `choice` then gets.
    pub fn wanted(&self, choice: &mut Choice) -> Vec<spec::Text> {
        let of_extra = |name: &String| self.extras.get(name).filter(|_| self.is_static).cloned().into_iter().flatten();
        let mut pending = if self.is_static { self.dependencies.clone() } else { Vec::new() };
        pending.extend(choice.extras.iter().flat_map(of_extra));
        pending.extend(choice.groups.iter().filter_map(|name| self.groups.get(name)).flatten().cloned());
        let (mut wanted, mut next) = (Vec::new(), 0);
        while let Some(text) = pending.get(next).cloned() {
            next += 1;
            let Some(own) = parse::requirement(&text).ok().filter(|parsed| parsed.name.as_ref() == self.name) else {
                wanted.push(text);
                continue;
            };
            for extra in own.extras.iter().map(ToString::to_string) {
                let is_new = match own.marker.is_true() {
                    true => choice.extras.insert(extra.clone()),
                    // Under a marker, the extra's lines hold only where the marker does.
                    false => !choice.extras.contains(&extra) && pending.len() < 100_000,
                };
                let narrowed =
                    |line: spec::Text| Spanned { value: toml_file::narrowed(&line, &own.marker), at: line.at };
                pending.extend(of_extra(&extra).filter(|_| is_new).map(narrowed));
            }
        }
        wanted
    }
}
