//! The actions that install a Python or another program, met from what the image has.

use std::collections::BTreeMap;

use super::expression::{self, Unsupported};
use super::state::State;
use crate::formats::yaml::Node;
use crate::spec::Root;

pub const SCRIPT: &str = include_str!("setup.sh");

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Python,
    Uv,
    Conda,
    /// Debian's packages.
    Packages,
    Program {
        name: &'static str,
        version_input: Option<&'static str>,
    },
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Uv => "uv",
            Self::Conda => "conda",
            Self::Packages => "packages",
            Self::Program { name, .. } => name,
        }
    }
}

/// What a step asks for.
pub struct Setup {
    tool: Tool,
    python: Option<String>,
    /// That of uv, or of the program.
    version: Option<String>,
    activates: bool,
    /// Poetry keeps its venv in the project.
    is_in_project: bool,
    packages: String,
}

/// The version that a `.python-version`, a `.tool-versions` or a pyproject.toml names.
fn version_in(path: &str, text: &str) -> Option<String> {
    if path.ends_with(".toml") {
        let table: toml::Table = text.parse().ok()?;
        return Some(table.get("project")?.get("requires-python")?.as_str()?.to_owned());
    }
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let line = if path.ends_with(".tool-versions") {
        lines.find_map(|line| line.strip_prefix("python "))
    } else {
        lines.next()
    };
    line.map(|line| line.trim().to_owned())
}

/// Whether a version is what `3.11`, `3.x`, `latest` or `>=3.9 <3.12` asks for.
fn satisfies(version: &str, wanted: &str) -> bool {
    if wanted.starts_with(['<', '>', '=', '~', '!']) {
        let bounds = wanted.replace(" <", ",<").replace(" >", ",>").replace(",,", ",");
        let both = bounds.parse::<pep440_rs::VersionSpecifiers>().ok().zip(version.parse().ok());
        return both.is_some_and(|(bounds, version)| bounds.contains(&version));
    }
    let mut parts = version.split('.');
    wanted == "latest" || wanted.split('.').all(|part| parts.next() == Some(part) || ["x", "*"].contains(&part))
}

impl Setup {
    pub fn read(tool: Tool, step: &Node, state: &State) -> Result<Self, Unsupported> {
        let input = |name: &str| {
            let filled = step.path(&["with", name]).and_then(Node::text).map(|text| expression::fill(text, state));
            // Of several versions, the last is the one on PATH.
            Ok::<_, Unsupported>(filled.transpose()?.and_then(|text| text.trim().lines().last().map(str::to_owned)))
        };
        let from_file = |path: &str| {
            version_in(
                path,
                &Root::new(state.workspace.checkout.clone())
                    .read(state.workspace.in_checkout(path), &step.at)
                    .ok()?
                    .text,
            )
        };
        let python = match (input("python-version")?, input("python-version-file")?) {
            (Some(version), _) => Some(version),
            (None, Some(path)) => {
                Some(from_file(&path).ok_or_else(|| Unsupported::Other(format!("`{path}`, which names no Python")))?)
            }
            (None, None) => from_file(".python-version").filter(|_| tool == Tool::Python),
        };
        // It is only compared with the image's, so one that another job works out stops nothing.
        let version = match tool {
            Tool::Uv => input("version").ok().flatten(),
            Tool::Program { version_input: Some(name), .. } => input(name).ok().flatten(),
            _ => None,
        };
        let packages = step.path(&["with", "packages"]).and_then(Node::text).filter(|_| tool == Tool::Packages);
        let packages = expression::fill(packages.unwrap_or_default(), state)?.replace([',', '\\'], " ");
        Ok(Self {
            tool,
            python,
            version,
            packages,
            is_in_project: input("virtualenvs-in-project")?.as_deref() == Some("true"),
            activates: input("activate-environment")?.as_deref() == Some("true"),
        })
    }

    /// What [`SCRIPT`] reads, but for `SHIMS`.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        let minor = crate::model::wording::join(self.python.iter().flat_map(|version| version.split('.').take(2)), ".");
        [
            ("TOOL", self.tool.name().to_owned()),
            ("WANTED_PYTHON", minor),
            ("ACTIVATES", self.activates.to_string()),
            ("IS_IN_PROJECT", self.is_in_project.to_string()),
            ("PACKAGES", self.packages.clone()),
        ]
    }

    /// A sentence for each version that is not the one asked for, by the script's outputs.
    pub fn differences(&self, outputs: &BTreeMap<String, String>) -> Vec<String> {
        let differs = |(name, wanted, output): (&str, &Option<String>, &str)| {
            let (wanted, present) = (wanted.as_ref()?, outputs.get(output).map_or("none", String::as_str));
            (!satisfies(present, wanted))
                .then(|| format!("the job asks for {name} {wanted}, and the image has {present}"))
        };
        // A name such as `stable` or `lts/*` stands for a version that is not known here.
        let version = self.version.as_deref().map(|text| text.trim_start_matches('v'));
        let version = version.filter(|text| !text.starts_with(char::is_alphabetic)).map(str::to_owned);
        [
            ("Python", &self.python, "python-version"),
            (self.tool.name(), &version, &format!("{}-version", self.tool.name())),
        ]
        .into_iter()
        .filter_map(differs)
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_asked_for_in_several_ways() {
        for wanted in ["3", "3.x", "3.11", "3.11.2", ">=3.9 <3.12", ">=3.10, <4"] {
            assert!(satisfies("3.11.2", wanted), "{wanted}");
        }
        for wanted in ["3.1", "3.11.3", ">=3.12", "pypy3.11", "3.11t"] {
            assert!(!satisfies("3.11.2", wanted), "{wanted}");
        }
        assert_eq!(version_in("pyproject.toml", "[project]\nrequires-python = '>=3.9'").as_deref(), Some(">=3.9"));
        assert_eq!(version_in(".tool-versions", "nodejs 22\npython 3.12.1").as_deref(), Some("3.12.1"));
    }
}
