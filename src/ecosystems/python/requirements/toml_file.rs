//! A TOML file whose values keep their positions.

use std::sync::Arc;

use pep508_rs::MarkerTree;
use serde::de::DeserializeOwned;

use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::formats::toml_tree;

pub type Text = toml::Spanned<String>;

pub fn read<T: DeserializeOwned>(file: &Arc<SourceFile>) -> Result<T, Diagnostic> {
    toml::from_str(&file.text).map_err(|error| toml_tree::unreadable(file, Code::RequirementInvalid, &error))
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

/// The same line, where `marker` holds too.
pub fn narrowed(line: &str, marker: &MarkerTree) -> String {
    let (own, theirs) =
        line.split_once(';').map_or((line, None), |(own, theirs)| (own.trim_end(), Some(theirs.trim())));
    match (marker.try_to_string(), theirs) {
        (None, _) => line.to_owned(),
        (Some(marker), None) => format!("{own} ; {marker}"),
        (Some(marker), Some(theirs)) => format!("{own} ; ({theirs}) and ({marker})"),
    }
}

/// A `Requires-Dist` line for a need of a package or of its `extra`. `None` if it never holds.
pub fn edge(named: &str, marker: &MarkerTree, extra: Option<&str>) -> Option<String> {
    let line = extra.map_or(named.to_owned(), |extra| format!("{named} ; extra == '{extra}'"));
    (!marker.is_false()).then(|| narrowed(&line, marker))
}
