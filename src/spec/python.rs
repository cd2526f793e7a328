//! The `python` key.

use std::collections::BTreeMap;

use super::{Text, schema};
use crate::diagnostic::{Position, Report};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::invalid;
use crate::model::{Name, Provider, PythonVersion, made_of};

#[derive(Clone, Debug)]
pub struct Python {
    /// `None` for whichever its provider gives.
    pub version: Option<Spanned<PythonVersion>>,
    pub from: Option<Spanned<Provider>>,
    pub project: Option<Text>,
    pub groups: Vec<Text>,
    pub extras: Vec<Text>,
    pub files: Vec<Text>,
    pub packages: Vec<Text>,
    pub overrides: Vec<Text>,
    pub exclude: Vec<crate::model::Exclusion>,
    pub indexes: Vec<Spanned<schema::Index>>,
    pub exclude_newer: Option<Text>,
    pub unlocked: Vec<crate::model::Name>,
    /// By a package's name in its normal form.
    pub imports: BTreeMap<String, Vec<String>>,
    pub from_source: Vec<Name>,
    /// An absolute path that needs no quoting in a list of folders.
    pub venv: String,
    /// Only apt's Python gets a venv without that.
    pub names_venv: bool,
    pub at: Position,
}

impl Python {
    /// Where the venv of an environment's Python goes, unless the spec says.
    pub fn default_venv(index: usize, version: Option<&PythonVersion>) -> String {
        match (index, version) {
            (0, _) => "/opt/venv".to_owned(),
            (_, Some(version)) => format!("/opt/venv-{version}"),
            (_, None) => "/opt/venv-3".to_owned(),
        }
    }

    /// The one that a `pip:` part needs, where the spec has none.
    pub fn of_conda(index: usize, at: &Position) -> Self {
        let from = Some(Spanned { value: Provider::Conda, at: at.clone() });
        Self::new(index, schema::Python { from, ..schema::Python::default() }, at.clone())
    }

    /// One with no keys.
    pub fn plain(at: &Position) -> Self {
        Self::new(0, schema::Python::default(), at.clone())
    }

    fn new(index: usize, keys: schema::Python, at: Position) -> Self {
        let venv = keys.venv.as_ref().map(|venv| venv.trim_end_matches('/').to_owned());
        Self {
            names_venv: venv.is_some(),
            venv: venv.unwrap_or_else(|| Self::default_venv(index, keys.version.as_deref())),
            version: keys.version,
            from: keys.from,
            project: keys.project,
            groups: keys.groups,
            extras: keys.extras,
            files: keys.requirements,
            packages: keys.packages,
            overrides: keys.overrides,
            exclude: keys.exclude,
            indexes: keys.indexes,
            exclude_newer: keys.exclude_newer,
            unlocked: keys.unlocked,
            imports: keys
                .imports
                .0
                .iter()
                .map(|(name, modules)| {
                    (
                        name.to_lowercase().replace(['_', '.'], "-"),
                        modules.iter().map(|module| module.value.clone()).collect(),
                    )
                })
                .collect(),
            from_source: keys.from_source,
            at,
        }
    }

    pub(super) fn check_all(all: Vec<Spanned<schema::Python>>, report: &mut Report) -> Vec<Self> {
        let mut pythons: Vec<Self> = Vec::new();
        for Spanned { value: keys, at } in all {
            let modules = keys.imports.0.iter().flat_map(|(_, modules)| modules);
            report.extend(
                modules.filter_map(|module| Some(invalid(made_of(module, "._", "a module's name").err()?, &module.at))),
            );
            let python = Self::new(pythons.len(), keys, at);
            let Self { version, venv, at, .. } = &python;
            if let Some(version) = version.as_ref().filter(|version| version.parts().len() != 2 || version.major() != 3)
            {
                report.push(
                    invalid(format!("`{}` is not a Python version like 3.11", version.value), &version.at)
                        .help("the patch release is the distribution's; to choose one, ask conda for `python=3.11.9`"),
                );
            }
            if !venv.starts_with('/') || venv.contains([' ', ':']) || pythons.iter().any(|other| other.venv == *venv) {
                report.push(invalid(
                    format!("the venv `{venv}` must be an absolute path without spaces, and no other Python's"),
                    at,
                ));
            }
            if let (None, Some(stray)) = (&python.project, python.groups.first().or(python.extras.first())) {
                report.push(invalid("`groups` and `extras` belong to a project", &stray.at).help("add `project: .`"));
            }
            if let Some(time) = python.exclude_newer.as_ref().filter(|time| !is_date_or_time(time)) {
                let help = "write a date such as 2026-06-01, or a time such as 2026-06-01T12:00:00Z";
                report.push(invalid(format!("`{}` is no date", time.value), &time.at).help(help));
            }
            pythons.push(python);
        }
        pythons
    }
}

pub fn is_date_or_time(text: &str) -> bool {
    time::Date::parse(text, time::macros::format_description!("[year]-[month]-[day]")).is_ok()
        || time::OffsetDateTime::parse(text, &time::format_description::well_known::Rfc3339).is_ok()
}
