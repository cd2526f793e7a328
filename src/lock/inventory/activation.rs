//! What activating a conda prefix sets, worked out from its scripts' text. None of them runs on the host.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache::records;
use crate::ecosystems::conda::{self, Info, Package, Prefix};
use crate::fetch::Fetcher;
use crate::formats::shell;
use crate::lock::Locked;
use crate::model::Variables;

#[derive(Default, Serialize, Deserialize)]
pub struct Activated {
    pub variables: Variables,
    /// Each script that could not be followed to its end, and what that leaves open.
    pub unknown: Vec<(String, String)>,
    /// The variables whose earlier values, or whose being set, could change the result.
    pub read: BTreeSet<String>,
}

/// Of the packages that `prefix` adds. Those below have been activated in their own image.
pub fn activate(fetcher: &Fetcher, locked: &Locked, prefix: &Prefix, before: &Variables) -> Result<Activated> {
    let all = locked.in_prefix(&prefix.folder);
    let key = records::Activation {
        platform: locked.platform,
        prefix: &prefix.folder,
        packages: all.iter().map(|package| &package.record.sha256).collect(),
        added: prefix.packages.iter().map(|package| &package.record.sha256).collect(),
        variables: before,
    };
    if let Some(known) = fetcher.cache.recall(&key) {
        return Ok(known);
    }
    let (infos, mut files) = (Info::of_all(fetcher, &all)?, Vec::new());
    for (package, info) in
        all.iter().zip(&infos).filter(|(package, _): &(&&Package, _)| prefix.packages.contains(package))
    {
        files.extend(conda::activation_scripts(fetcher, package, info, &prefix.folder)?);
    }
    files.sort();
    let paths = infos.iter().flat_map(|info| &info.paths).map(|own| own.path.as_str());
    let paths: HashSet<&str> =
        paths.flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])).chain([""]).collect();
    let exists = |path: &str| {
        path.strip_prefix(&prefix.folder).is_some_and(|own| paths.contains(&*crate::formats::archive::clean_path(own)))
    };
    let (scripts, lists): (Vec<_>, Vec<_>) = files
        .into_iter()
        .map(|(path, text)| (format!("{}/{path}", prefix.folder), text))
        .partition(|(path, _)| path.ends_with(".sh"));
    let mut activated = Activated::default();
    for (path, text) in lists {
        match serde_json::from_str::<Variables>(&text) {
            Ok(variables) => activated.variables.extend(variables),
            Err(error) => activated.unknown.push((path, format!("it is no map of variables: {error}"))),
        }
    }
    let before = before.clone().into_iter().chain(activated.variables.clone()).collect();
    let shell::Activation { variables, unknown, read } = shell::activate(&before, &scripts, locked.platform, &exists);
    activated.variables.extend(variables);
    activated.unknown.extend(unknown);
    activated.read = read;
    // A Dockerfile has no way to write a line break into a variable.
    let unusable = activated
        .variables
        .extract_if(.., |name, value| !crate::model::is_variable_name(name) || value.contains(['\n', '\r', '\0']));
    let unusable: Vec<_> = unusable
        .map(|(name, _)| (prefix.folder.clone(), format!("`{}` cannot be a variable of an image", name.escape_debug())))
        .collect();
    activated.unknown.extend(unusable);
    if infos.iter().all(|info| info.is_verified) {
        fetcher.cache.record(&key, &activated)?;
    }
    Ok(activated)
}
