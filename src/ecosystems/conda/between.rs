//! conda packages between those of two locks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use rattler_conda_types::{Matches, Version};

use super::Package;
use super::index::Index;
use super::package::{match_spec, name_in};
use crate::ecosystems::{Both, Need, Side};

/// The dependencies and constraints of every package of one prefix, as two locks have it.
pub fn needs(packages: &Both<Vec<&Package>>) -> Vec<Need> {
    let records = packages
        .map(|all| all.iter().filter_map(|own| Some((own.name(), own.to_listed().ok()?))).collect::<HashMap<_, _>>());
    let mut needs = Vec::new();
    for (side, package) in
        Side::BOTH.into_iter().flat_map(|side| packages.get(side).iter().map(move |package| (side, package)))
    {
        let lists = [(&package.record.depends, false), (&package.record.constrains, true)];
        for (text, may_lack) in
            lists.into_iter().flat_map(|(list, may_lack)| list.iter().map(move |text| (text, may_lack)))
        {
            let (name, Ok(spec)) = (name_in(text).to_lowercase(), match_spec(text)) else { continue };
            let is_met = records.map(|all| all.get(&*name).map_or(may_lack, |record| spec.matches(record)));
            // One that its own lock does not meet is on the machine, or has a condition.
            needs.extend(is_met.get(side).then(|| Need::of_one(package.name(), side, &name, is_met)));
        }
    }
    needs
}

/// The versions of a package that are newer than `after` and older than `before`, oldest first.
pub fn releases(indexes: &[Arc<Index>], name: &str, after: &str, before: Option<&str>) -> Result<Vec<String>> {
    let (after, before) = (after.parse::<Version>()?, before.map(str::parse::<Version>).transpose()?);
    let records = indexes.iter().map(|index| index.records(name)).collect::<Result<Vec<_>>>()?.concat();
    let all: BTreeSet<&Version> = records.iter().map(|record| record.package_record.version.version()).collect();
    Ok(all
        .into_iter()
        .filter(|own| **own > after && before.as_ref().is_none_or(|before| *own < before))
        .map(ToString::to_string)
        .collect())
}
