//! The keys of a container-structure-test file, schema 2.0.0.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::formats::yaml::de::Spanned;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Keys {
    pub schema_version: String,
    pub global_env_vars: Vec<Variable>,
    pub command_tests: Vec<Spanned<Command>>,
    pub file_existence_tests: Vec<Spanned<Existence>>,
    pub file_content_tests: Vec<Spanned<Contents>>,
    pub metadata_test: Option<Spanned<Metadata>>,
    pub license_tests: Vec<Spanned<Licences>>,
    pub container_run_options: Option<Spanned<RunOptions>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Variable {
    pub key: String,
    pub value: String,
    pub is_regex: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Command {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    pub setup: Vec<Vec<String>>,
    pub teardown: Vec<Vec<String>>,
    pub env_vars: Vec<Variable>,
    pub exit_code: i64,
    pub expected_output: Vec<Pattern>,
    pub excluded_output: Vec<Pattern>,
    pub expected_error: Vec<Pattern>,
    pub excluded_error: Vec<Pattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Existence {
    pub name: String,
    pub path: String,
    pub should_exist: Option<bool>,
    pub permissions: Option<String>,
    pub uid: Option<i64>,
    pub gid: Option<i64>,
    pub is_executable_by: Option<Who>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Who {
    Owner,
    Group,
    Other,
    Any,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Contents {
    pub name: String,
    pub path: String,
    pub expected_contents: Vec<Pattern>,
    pub excluded_contents: Vec<Pattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Metadata {
    #[serde(alias = "env")]
    pub env_vars: Vec<Variable>,
    pub unbound_env_vars: Vec<Variable>,
    pub labels: Vec<Variable>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub exposed_ports: Vec<String>,
    pub unexposed_ports: Vec<String>,
    pub volumes: Vec<String>,
    pub unmounted_volumes: Vec<String>,
    pub workdir: String,
    pub user: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Licences {
    pub debian: bool,
    pub files: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct RunOptions {
    pub user: Option<String>,
    pub privileged: bool,
    pub allocate_tty: bool,
    pub env_vars: Vec<String>,
    pub env_file: Option<String>,
    pub capabilities: Vec<String>,
    pub bind_mounts: Vec<String>,
}
