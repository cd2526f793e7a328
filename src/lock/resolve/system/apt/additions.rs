//! Debian packages that could be added to a target: which one has a library, and whether it can be installed.

use std::collections::BTreeSet;

use super::{Offer, Solved, cuda_fix};
use crate::diagnostic::Edit;
use crate::ecosystems::apt::pins::entries;
use crate::ecosystems::apt::solve::Want;
use crate::ecosystems::apt::{Constraint, Version};
use crate::fetch::Fetcher;
use crate::host::console;
use crate::lock::resolve::system::Addition;

impl Solved<'_> {
    pub(in crate::lock::resolve) fn addition(&self, names: &[&str]) -> Option<Addition> {
        let Self { checked, lists, .. } = self;
        let wants = names.iter().map(|name| Want { name: (*name).to_owned(), constraint: Constraint::Any });
        let wants = checked.problem.wants.iter().cloned().chain(wants).collect();
        let selection = entries::trial(&checked.problem, &checked.selection, wants)?;
        names.iter().try_for_each(|name| selection.get(name).map(drop))?;
        let near = checked.entries.iter().rfind(|entry| !entry.request.implied);
        let (mut list, mut edits) = (None, Vec::new());
        for name in names {
            if let (place, Some(more)) = cuda_fix::addition(name, near, lists) {
                list = Some(place);
                edits.extend(more);
            }
        }
        // Several entries cannot all replace one place of the spec.
        if edits.len() > 1 && edits.iter().any(|edit| matches!(edit, Edit::Replace { .. })) {
            edits = entries::add_after(near?, &names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>())?;
        }
        Some(Addition { names: names.iter().map(|name| (*name).to_owned()).collect(), list, edits })
    }
}

impl Offer {
    /// None is newer than the one that apt would take.
    pub fn releases(&self, name: &str, after: &str, before: Option<&str>) -> Result<Vec<String>, String> {
        let (after, before, versions) =
            (after.parse::<Version>()?, before.map(str::parse::<Version>).transpose()?, self.universe.versions(name));
        let is_between = |own: &&Version| {
            **own > after
                && before.as_ref().map_or_else(
                    || versions.candidate.as_ref().is_some_and(|best| *own <= best.version()),
                    |before| *own < before,
                )
        };
        let all: BTreeSet<&Version> = versions.offered().map(|package| package.version()).filter(is_between).collect();
        Ok(all.into_iter().map(ToString::to_string).collect())
    }

    /// A suggestion is no more than help, so a Contents index that cannot be read is only logged.
    pub fn packages_with_library(&mut self, fetcher: &Fetcher, name: &str) -> Vec<String> {
        let indexes = self.libraries.get_or_insert_with(|| {
            let read = self.repositories.iter().map(|repository| repository.libraries(fetcher));
            read.filter_map(|read| read.inspect_err(|error| console::detail(format!("{error:#}"))).ok())
                .flatten()
                .collect()
        });
        let (stem, number) = name.split_once(".so").unwrap_or((name, ""));
        let stem = format!("lib{}", stem.to_lowercase().trim_start_matches("lib"));
        let is_it = |file: &str| match name.contains(".so") {
            true => file == name,
            false => {
                file.to_lowercase().strip_prefix(&format!("{stem}.so.")).is_some_and(|number| !number.contains('.'))
            }
        };
        let mut listed: Vec<(&String, &(String, bool))> = indexes
            .iter()
            .flatten()
            .filter(|(file, _)| is_it(file))
            .flat_map(|(file, all)| all.iter().map(move |one| (file, one)))
            .collect();
        listed.sort_by_key(|(file, (package, is_found))| {
            (!is_found, std::cmp::Reverse(*file), !package.starts_with(&stem), package.len())
        });
        // A flat repository has no Contents index, and Debian's policy names a library's package after it.
        let by_policy = ["", "-"].into_iter().flat_map(|sign| {
            ["", "t64"].map(|ending| format!("{stem}{sign}{}{ending}", number.trim_start_matches('.')))
        });
        let listed = listed.into_iter().map(|(_, (package, _))| package.clone());
        listed.chain(by_policy.filter(|_| !number.is_empty())).collect()
    }
}
