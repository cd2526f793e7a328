//! A TOML file whose values keep their positions.

use std::sync::Arc;

use pep508_rs::MarkerTree;
use serde::de::DeserializeOwned;

use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};

pub type Text = toml::Spanned<String>;

pub fn read<T: DeserializeOwned>(file: &Arc<SourceFile>) -> Result<T, Diagnostic> {
    toml::from_str(&file.text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let end = file.text.get(start..).and_then(|rest| rest.lines().next()).map_or(start, |line| start + line.len());
        Diagnostic::error(Code::RequirementInvalid, format!("{} cannot be read: {}", file.name, error.message()))
            .at(&file.at(start..end))
    })
}

pub fn at(file: &Arc<SourceFile>, text: &Text) -> Position {
    file.at(text.span()).narrowed(text.get_ref())
}

/// A marker on Linux, with each test of an extra decided by `is_on`.
pub fn on_linux(marker: Option<&str>, is_on: &dyn Fn(&str) -> bool) -> Result<MarkerTree, String> {
    let Some(marker) = marker else { return Ok(MarkerTree::TRUE) };
    let tests = regex::Regex::new(r#"\b(extra|sys_platform|os_name|platform_system)\s*(==|!=)\s*['"]([^'"]*)['"]"#);
    let decided = tests.map_err(|error| error.to_string())?.replace_all(marker, |test: &regex::Captures| {
        let holds = if &test[1] == "extra" { is_on(&test[3]) } else { ["linux", "posix", "Linux"].contains(&&test[3]) };
        if holds == (&test[2] == "==") {
            "(os_name == 'a' or os_name != 'a')"
        } else {
            "(os_name == 'a' and os_name != 'a')"
        }
    });
    super::parse::marker(&decided).map_err(|why| format!("`{marker}` is no marker: {why}"))
}

/// A requirement that holds where `marker` does.
pub fn with_marker(requirement: &str, marker: &MarkerTree) -> String {
    marker.try_to_string().map_or(requirement.to_owned(), |marker| format!("{requirement} ; {marker}"))
}
