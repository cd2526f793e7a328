//! Which of a package's files its build has used, as data/python/observe.py saw it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::formats::archive::ancestors;
use crate::model::{Files, Sha256};

/// Paths are below the package's folder, which itself is the empty path.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FilesUsed {
    /// Their bytes count.
    read: BTreeSet<String>,
    /// It counts whether they are there.
    looked_up: BTreeSet<String>,
    /// The names in these folders count.
    listed: BTreeSet<String>,
    /// Here a Python module may come or go, as after `pip install -e`.
    module_folders: BTreeSet<String>,
    /// Nothing but copies came of the build, so of the names in a folder only those of Python modules count.
    only_copies: bool,
}

impl FilesUsed {
    /// Two sets of files with one fingerprint look the same to the build.
    pub fn fingerprint(&self, files: &Files) -> Sha256 {
        let folder_of = |path: &'_ str| path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
        let is_module = |path: &str| path.ends_with(".py");
        let mut names = BTreeSet::new();
        for path in files.keys() {
            let counts_if_listed = !self.only_copies || is_module(path);
            let is_free = is_module(path) && self.module_folders.contains(&folder_of(path));
            for name in ancestors(path).chain((!is_free).then_some(path.as_str())) {
                if self.looked_up.contains(name) || (counts_if_listed && self.listed.contains(&folder_of(name))) {
                    names.insert((name, name.len() < path.len()));
                }
            }
        }
        // A link may lead the build to any other file.
        let links: Vec<_> =
            files.iter().filter(|(_, content)| matches!(content, crate::model::Content::Link(_))).collect();
        Sha256::of_value(&(self.read.iter().map(|path| files.get(path)).collect::<Vec<_>>(), names, links))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Content;

    #[test]
    fn only_what_the_build_could_have_noticed_changes_the_fingerprint() {
        let used = r#"{"read": ["a.c"], "looked_up": ["first/a.h"], "listed": ["", "own"], "module_folders": ["own"]}"#;
        let used: FilesUsed = serde_json::from_str(used).unwrap();
        let with = |path: &str| {
            let old = ["a.c", "first/other", "own/a.py", "notes"].map(|path| (path, ""));
            let files = old.into_iter().chain([(path, "new")]);
            used.fingerprint(&files.map(|(path, text)| (path.to_owned(), Content::text(text.to_owned()))).collect())
        };
        for path in ["own/a.py", "own/b.py", "first/b.h"] {
            assert_eq!(with(path), with("notes"), "{path}");
        }
        for path in ["a.c", "first/a.h", "b.c", "own/b.c", "own/inner/b.py"] {
            assert_ne!(with(path), with("notes"), "{path}");
        }
    }
}
