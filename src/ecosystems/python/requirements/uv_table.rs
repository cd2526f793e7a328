//! `tool.uv` and uv.toml: what they say, and what of it steers a lock or a build.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::pip::Folders;
use super::settings::{ALL, Cutoff, IndexLogin, Stated};
use super::toml_file::{self, Text};
use super::{Kind, Reader, invalid, normal_name};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::formats::yaml::de::Spanned;
use crate::model::{VariableName, wording};
use crate::spec;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct UvTable {
    pub package: Option<bool>,
    pub workspace: Option<Workspace>,
    pub sources: BTreeMap<String, Sources>,
    pub dev_dependencies: Vec<Text>,
    pub default_groups: Option<toml::Value>,
    pub conflicts: Vec<Vec<BTreeMap<String, String>>>,
    /// Each is a requirement, or a table that holds it to one package's needs.
    override_dependencies: Vec<toml::Spanned<toml::Value>>,
    exclude_dependencies: Vec<toml::Value>,
    pub constraint_dependencies: Vec<Text>,
    build_constraint_dependencies: Vec<String>,

    // The rest may stand in a uv.toml instead.
    pub index: Vec<Index>,
    index_url: Option<Text>,
    extra_index_url: Vec<Text>,
    find_links: Vec<Text>,
    no_index: bool,
    index_strategy: Option<String>,
    keyring_provider: Option<String>,
    resolution: Option<toml::Value>,
    prerelease: Option<Text>,
    prerelease_package: Option<toml::Value>,
    exclude_newer: Option<toml::Value>,
    exclude_newer_package: BTreeMap<String, toml::Value>,
    dependency_metadata: Vec<Metadata>,
    pub no_sources: bool,
    pub no_sources_package: Vec<String>,
    no_binary: Option<toml::Spanned<bool>>,
    no_binary_package: Vec<String>,
    no_build: bool,
    no_build_package: Vec<String>,
    no_build_isolation: bool,
    no_build_isolation_package: Vec<String>,
    extra_build_dependencies: BTreeMap<String, Vec<toml::Value>>,
    extra_build_variables: BTreeMap<String, BTreeMap<VariableName, String>>,
    config_settings: toml::Table,
    config_settings_package: BTreeMap<String, toml::Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workspace {
    pub members: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Sources {
    Many(Vec<Source>),
    One(Box<Source>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Source {
    pub index: Option<String>,
    pub git: Option<String>,
    pub rev: Option<String>,
    pub tag: Option<String>,
    pub branch: Option<String>,
    pub url: Option<String>,
    pub subdirectory: Option<String>,
    pub path: Option<String>,
    pub editable: Option<bool>,
    pub package: Option<bool>,
    /// `true`, or the folder of another workspace.
    pub workspace: Option<toml::Value>,
    pub marker: Option<String>,
    pub extra: Option<String>,
    pub group: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Index {
    pub name: Option<String>,
    url: Text,
    pub format: Option<String>,
    #[serde(default)]
    explicit: bool,
    #[serde(default)]
    default: bool,
    exclude_newer: Option<toml::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    name: String,
    version: Option<String>,
    #[serde(default)]
    requires_dist: Vec<String>,
}

impl Sources {
    pub fn all(&self) -> &[Source] {
        match self {
            Self::Many(all) => all,
            Self::One(one) => std::slice::from_ref(&**one),
        }
    }
}

impl Index {
    /// Its address, and the user that the address names for a keyring. One with a password is left as it is.
    pub fn address(&self) -> (String, Option<String>) {
        match url::Url::parse(self.url.get_ref()) {
            Ok(url) if url.password().is_none() && !url.username().is_empty() => {
                (crate::model::without_credentials(self.url.get_ref()), Some(url.username().to_owned()))
            }
            _ => (self.url.get_ref().clone(), None),
        }
    }
}

fn inline(value: &toml::Value) -> String {
    match value {
        toml::Value::Array(items) => format!("[{}]", wording::join(items.iter().map(inline), ", ")),
        toml::Value::Table(table) => {
            let pairs = table.iter().map(|(key, value)| format!("{} = {}", json!(key), inline(value)));
            format!("{{{}}}", wording::join(pairs, ", "))
        }
        toml::Value::Datetime(time) => json!(time.to_string()).to_string(),
        // JSON's strings, numbers and truth values are TOML too.
        plain => json!(plain).to_string(),
    }
}

fn cutoff(value: &toml::Value) -> Cutoff {
    match value {
        toml::Value::String(text) if spec::is_date_or_time(text) => Cutoff::Date(text.clone()),
        toml::Value::String(text) => Cutoff::Span(text.clone()),
        toml::Value::Datetime(time) => Cutoff::Date(time.to_string()),
        _ => Cutoff::Never,
    }
}

fn config_settings(table: &toml::Table) -> impl Iterator<Item = String> {
    table.iter().flat_map(|(key, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(move |value| Some(format!("{key}={}", value.as_str()?)))
    })
}

impl UvTable {
    /// Those that hold for every package.
    pub fn overrides(&self, file: &Arc<SourceFile>) -> Vec<spec::Text> {
        let text = |entry: &toml::Spanned<toml::Value>| {
            let text = entry.get_ref().as_str()?;
            Some(Spanned { value: text.trim().to_owned(), at: file.at(entry.span()).narrowed(text) })
        };
        self.override_dependencies.iter().filter_map(text).collect()
    }

    pub fn excluded(&self) -> impl Iterator<Item = String> {
        self.exclude_dependencies.iter().filter_map(toml::Value::as_str).map(normal_name)
    }
}

impl Reader<'_> {
    /// The keys that only a workspace's root can have.
    pub(super) fn uv_root(&mut self, uv: &UvTable, file: &Arc<SourceFile>, folders: Folders) {
        uv.overrides(file).iter().for_each(|text| self.line(text, folders, Kind::Override, &text.at));
        for text in &uv.constraint_dependencies {
            self.line(text.get_ref().trim(), folders, Kind::Constraint, &toml_file::at(file, text));
        }
        self.all.excluded.extend(uv.excluded());
        let overrides: Vec<&toml::Value> = uv.override_dependencies.iter().map(toml::Spanned::get_ref).collect();
        for (key, all) in
            [("override-dependencies", overrides), ("exclude-dependencies", uv.exclude_dependencies.iter().collect())]
        {
            let scoped: Vec<toml::Value> = all.into_iter().filter(|entry| entry.is_table()).cloned().collect();
            let lines = scoped.iter().filter_map(|entry| entry.get("dependencies")?.as_array()).flatten();
            self.all.settings.waived.extend(lines.filter_map(toml::Value::as_str).map(normal_name));
            self.all.settings.for_uv.extend((!scoped.is_empty()).then(|| (key, inline(&toml::Value::Array(scoped)))));
        }
        self.all.builds.constraints.clone_from(&uv.build_constraint_dependencies);
    }

    pub(super) fn uv_logins(&mut self, uv: &UvTable) {
        for index in &uv.index {
            let (url, user) = index.address();
            self.all.settings.logins.push(IndexLogin { name: index.name.clone(), url, user });
        }
    }

    /// With a uv.lock, the keys that only steer the choice of versions have done their work.
    pub(super) fn uv_settings(
        &mut self,
        uv: &UvTable,
        file: &Arc<SourceFile>,
        is_locked: bool,
    ) -> Result<(), Diagnostic> {
        self.uv_indexes(uv, file);
        let settings = &mut self.all.settings;
        settings.uses_keyring = uv.keyring_provider.as_deref() == Some("subprocess");
        settings.cutoffs.all = uv.exclude_newer.as_ref().map(cutoff);
        settings.cutoffs.packages =
            uv.exclude_newer_package.iter().map(|(name, own)| (normal_name(name), cutoff(own))).collect();
        settings.cutoffs.indexes = uv
            .index
            .iter()
            .filter_map(|index| Some((index.address().0, cutoff(index.exclude_newer.as_ref()?))))
            .collect();
        if is_locked {
            settings.cutoffs = settings.cutoffs.dated();
        } else {
            let policy = uv.prerelease.as_ref().map(Text::get_ref).filter(|policy| *policy != "allow");
            let policy = policy.map(|policy| toml::Value::from(policy.as_str()));
            let given = [
                ("resolution", &uv.resolution),
                ("prerelease", &policy),
                ("prerelease-package", &uv.prerelease_package),
            ];
            settings.for_uv.extend(given.into_iter().filter_map(|(key, value)| Some((key, inline(value.as_ref()?)))));
            let stated = |own: &Metadata| Stated::new(&own.name, own.version.as_deref(), own.requires_dist.clone());
            settings.restated = uv.dependency_metadata.iter().map(stated).collect();
        }
        settings.with_other_needs.extend(uv.dependency_metadata.iter().map(|own| normal_name(&own.name)));
        if let Some(policy) = uv.prerelease.as_ref().filter(|policy| policy.get_ref() == "allow") {
            self.option("--pre", &toml_file::at(file, policy));
        }
        self.uv_builds(uv, file)
    }

    fn uv_indexes(&mut self, uv: &UvTable, file: &Arc<SourceFile>) {
        let flag = |index: &Index| match index {
            Index { format: Some(_), .. } => "--find-links",
            Index { default: true, .. } => "--index-url",
            _ => "--extra-index-url",
        };
        let searched = uv.index.iter().filter(|index| !index.explicit || index.format.is_some());
        let older = [
            ("--index-url", uv.index_url.as_slice()),
            ("--extra-index-url", &uv.extra_index_url),
            ("--find-links", &uv.find_links),
        ];
        let older =
            older.into_iter().flat_map(|(flag, urls)| urls.iter().map(move |url| (flag, url.get_ref().clone(), url)));
        for (flag, url, text) in searched.map(|index| (flag(index), index.address().0, &index.url)).chain(older) {
            self.line(&format!("{flag} {url}"), Folders::TOP, Kind::Option, &toml_file::at(file, text));
        }
        if uv.no_index {
            self.option("--no-index", &file.at(0..0));
        }
        self.uv_logins(uv);
        self.all.takes_first_index = uv.index_strategy.as_deref().is_none_or(|strategy| strategy == "first-index");
    }

    fn uv_builds(&mut self, uv: &UvTable, file: &Arc<SourceFile>) -> Result<(), Diagnostic> {
        if let Some(every) = uv.no_binary.as_ref().filter(|every| *every.get_ref()) {
            let refusal = invalid("this would build every package from source".to_owned(), &file.at(every.span()));
            return Err(refusal.help("name each under `no-binary-package`"));
        }
        let names = |names: &[String], is_all: bool| {
            names.iter().map(|name| normal_name(name)).chain(is_all.then(|| ALL.to_owned())).collect::<Vec<_>>()
        };
        self.all.sdists.extend(names(&uv.no_binary_package, false));
        let builds = &mut self.all.builds;
        builds.forbidden.extend(names(&uv.no_build_package, uv.no_build));
        builds.unisolated.extend(names(&uv.no_build_isolation_package, uv.no_build_isolation));
        for (name, entries) in &uv.extra_build_dependencies {
            let own = builds.of_package.entry(normal_name(name)).or_default();
            for entry in entries {
                let Some(line) = entry.get("requirement").unwrap_or(entry).as_str() else { continue };
                match entry.get("match-runtime").and_then(toml::Value::as_bool) {
                    Some(true) => own.shared.push(normal_name(line)),
                    _ => own.requirements.push(line.to_owned()),
                }
            }
        }
        for (name, variables) in &uv.extra_build_variables {
            builds.of_package.entry(normal_name(name)).or_default().variables.clone_from(variables);
        }
        builds.config_settings = config_settings(&uv.config_settings).collect();
        for (name, table) in &uv.config_settings_package {
            builds.of_package.entry(normal_name(name)).or_default().config_settings = config_settings(table).collect();
        }
        Ok(())
    }
}
