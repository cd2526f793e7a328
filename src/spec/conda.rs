//! The `conda` key.

use super::{Text, schema};
use crate::diagnostic::{Position, Report};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::invalid;
use crate::model::made_of;

#[derive(Clone, Debug)]
pub struct Conda {
    pub files: Vec<Text>,
    /// Of a pixi workspace.
    pub environment: Option<Text>,
    pub channels: Vec<Text>,
    pub packages: Vec<Text>,
    /// An absolute path that needs no quoting.
    pub prefix: String,
    pub at: Position,
}

impl Conda {
    pub const DEFAULT_PREFIX: &str = "/opt/conda";

    pub(super) fn check(Spanned { value: keys, at }: Spanned<schema::Conda>, report: &mut Report) -> Self {
        let prefix = keys.prefix.as_ref().map_or(Self::DEFAULT_PREFIX, |prefix| prefix.trim_end_matches('/'));
        let is_plain = made_of(prefix, "/._-", "a prefix").is_ok()
            && prefix.split('/').skip(1).all(|part| !matches!(part, "" | "." | ".."));
        if !prefix.starts_with('/') || !is_plain || ["/usr", "/usr/local"].contains(&prefix) {
            let at = keys.prefix.as_ref().map_or(&at, |prefix| &prefix.at);
            report.push(invalid(
                format!("the prefix `{prefix}` must be a folder of its own, as an absolute path without spaces"),
                at,
            ));
        }
        if let Some(stray) =
            keys.environment.as_ref().filter(|_| !keys.files.iter().any(|file| file.ends_with(".toml")))
        {
            report
                .push(invalid("`environment` belongs to a pixi workspace", &stray.at).help("add `files: [pixi.toml]`"));
        }
        Self {
            prefix: prefix.to_owned(),
            files: keys.files,
            environment: keys.environment,
            channels: keys.channels,
            packages: keys.packages,
            at,
        }
    }
}
