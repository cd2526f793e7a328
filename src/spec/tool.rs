//! The `tools` key.

use std::collections::BTreeMap;

use super::schema;
use crate::diagnostic::{Position, Report};
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::invalid;
use crate::model::{Address, ImagePath, Name, Platform, Sha256};

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: Name,
    pub version: Option<Name>,
    /// An address and a hash for each of the environment's platforms.
    pub files: BTreeMap<Platform, (Address, Sha256)>,
    /// For an archive that is unpacked, how many leading folders to drop.
    pub strip: Option<u32>,
    pub dest: ImagePath,
    pub at: Position,
}

impl Tool {
    pub(super) fn check_all(all: Vec<Spanned<schema::Tool>>, platforms: &[Platform], report: &mut Report) -> Vec<Self> {
        let mut tools: Vec<Self> = Vec::new();
        for Spanned { value: keys, at } in all {
            let mut wrong =
                |why: &str, help: &str| report.push(invalid(format!("the tool `{}` {why}", keys.name), &at).help(help));
            let file = |platform: &Platform| {
                let own = keys
                    .platforms
                    .0
                    .iter()
                    .find(|(theirs, _)| theirs == platform)
                    .map(|(_, file)| (file.url.clone(), file.sha256.clone()));
                Some((*platform, own.or(keys.url.clone().zip(keys.sha256.clone()))?))
            };
            let files: BTreeMap<_, _> = platforms.iter().filter_map(file).collect();
            if let Some(platform) = platforms.iter().find(|platform| !files.contains_key(platform)) {
                wrong(
                    &format!("has no file for {platform}"),
                    "give `url` and `sha256`, for all platforms or under `platforms`",
                );
            }
            if keys.strip > 0 && !keys.extract {
                wrong("has `strip` but is not unpacked", "add `extract: true`");
            }
            if tools.iter().any(|other| other.name == keys.name) {
                wrong("is declared twice", "give each tool its own name");
            }
            tools.push(Self {
                name: keys.name,
                version: keys.version,
                files,
                strip: keys.extract.then_some(keys.strip),
                dest: keys.dest,
                at,
            });
        }
        tools
    }
}
