//! One prefix's part of a lock entry, and what it was made from.

use std::collections::{BTreeSet, HashSet, VecDeque};

use rattler_conda_types::{MatchSpecCondition, Matches, RepoDataRecord};

use super::package::{match_spec, name_in};
use super::{Channel, Package, Request, Requests};
use crate::diagnostic::Position;
use crate::model::{Number, Platform, wording};

#[derive(Clone, PartialEq)]
pub struct Prefix {
    pub folder: String,
    /// By name, and without those that an environment below has put there.
    pub packages: Vec<Package>,
}

#[derive(Clone, PartialEq)]
pub struct Inputs {
    pub folder: String,
    pub channels: Vec<Channel>,
    pub requests: BTreeSet<String>,
    pub constraints: BTreeSet<String>,
    /// The newest CUDA that the spec's driver runs.
    pub cuda: Option<Number>,
}

impl Inputs {
    pub fn of(requests: &Requests, platform: Platform, cuda: Option<Number>) -> Self {
        let texts =
            |list: &[Request]| list.iter().filter(|own| own.is_for(platform)).map(|own| own.text.clone()).collect();
        Self {
            folder: requests.prefix.clone(),
            channels: requests.channels.iter().map(|channel| channel.value.clone()).collect(),
            requests: texts(&requests.packages),
            constraints: texts(&requests.constraints),
            cuda,
        }
    }

    /// The requests that ask for a version, a build or a channel.
    pub fn pins(&self) -> impl Iterator<Item = &String> {
        self.requests.iter().chain(&self.constraints).filter(|text| name_in(text) != *text)
    }
}

/// Whether a dependency's `when` is known to hold. What it says of the machine is not known here.
fn holds(condition: &MatchSpecCondition, all: &[&RepoDataRecord]) -> bool {
    match condition {
        MatchSpecCondition::MatchSpec(spec) => all.iter().any(|record| spec.matches(*record)),
        MatchSpecCondition::And(one, other) => holds(one, all) && holds(other, all),
        MatchSpecCondition::Or(one, other) => holds(one, all) || holds(other, all),
    }
}

impl Requests {
    /// A line for each request and dependency that `all`, the whole of its prefix, does not meet.
    pub fn faults(&self, platform: Platform, all: &[&Package]) -> Vec<String> {
        let records: std::collections::HashMap<&str, _> =
            all.iter().map(|package| (package.name(), (*package, package.to_listed()))).collect();
        let fault = |who: &dyn std::fmt::Display, text: &str, is_needed: bool| {
            let name = name_in(text).to_lowercase();
            let listed = || records.values().filter_map(|(_, record)| record.as_ref().ok()).collect::<Vec<_>>();
            let condition = text.contains("when").then(|| match_spec(text).ok()?.condition).flatten();
            if condition.is_some_and(|condition| !holds(&condition, &listed())) {
                return None;
            }
            match records.get(&*name) {
                None => (is_needed && !name.starts_with("__")).then(|| format!("{who} {text}, which is not locked")),
                Some((_, Err(why))) => Some(why.clone()),
                Some((package, Ok(record))) => match_spec(text)
                    .is_ok_and(|spec| !spec.matches(record))
                    .then(|| format!("{who} {text}, and {package} is locked")),
            }
        };
        let asked = [(&self.packages, true), (&self.constraints, false)].into_iter().flat_map(|(list, is_needed)| {
            list.iter()
                .filter(|one| one.is_for(platform))
                .filter_map(move |one| fault(&"the project asks for", &one.text, is_needed))
        });
        let needed = all.iter().flat_map(|package| {
            let lists = [(&package.record.depends, true), (&package.record.constrains, false)];
            lists.into_iter().flat_map(move |(list, is_needed)| {
                list.iter().filter_map(move |text| fault(&format_args!("{package} needs"), text, is_needed))
            })
        });
        let other_files = self.packages_for(platform).filter_map(|request| {
            let (file, (package, _)) = request.file.as_ref().zip(records.get(&*request.name))?;
            (!file.is(package)).then(|| format!("{} names another file of {package} than the locked one", request.at))
        });
        asked.chain(needed).chain(other_files).collect()
    }

    /// Each request that leads to `name`, with the packages on the shortest way there. The nearest comes first.
    pub fn roots<'a>(&'a self, all: &[&'a Package], name: &str) -> Vec<(&'a Request, Vec<&'a str>)> {
        let way = |request: &'a Request| {
            let (mut pending, mut seen) = (VecDeque::from([(&*request.name, Vec::new())]), HashSet::new());
            while let Some((here, way)) = pending.pop_front() {
                if here == name {
                    return Some((request, way));
                }
                let needs = all.iter().filter(|package| package.name() == here).flat_map(|package| package.needs());
                pending
                    .extend(needs.filter(|next| seen.insert(*next)).map(|next| (next, [&way[..], &[next]].concat())));
            }
            None
        };
        // Each file of a project's lock has a line, which only says why if no other request does.
        let (of_files, others): (Vec<_>, Vec<_>) = self.packages.iter().partition(|request| request.file.is_some());
        let mut roots: Vec<_> = others.into_iter().filter_map(way).collect();
        if roots.is_empty() {
            roots.extend(of_files.into_iter().filter(|request| request.name == name).take(1).filter_map(way));
        }
        roots.sort_by_key(|(request, way)| (way.len(), request.is_implied));
        roots
    }

    /// Where the request stands that is nearest to a package.
    pub fn position(&self, all: &[&Package], name: &str) -> &Position {
        let nearest = self.roots(all, name).first().map(|(request, _)| request.name.clone());
        nearest.and_then(|name| self.names(&name)).map_or(&self.at, |request| &request.at)
    }

    /// A line for each link from the project to a locked package.
    pub fn why(&self, all: &[&Package], package: &Package) -> Vec<String> {
        let roots = self.roots(all, package.name());
        let nearest = roots.iter().take_while(|(_, way)| way.len() == roots[0].1.len());
        let mut lines: Vec<String> = nearest
            .map(|(request, way)| {
                let links = wording::join(way.iter().map(|link| format!(", which needs {link}")), "");
                format!("{} asks for `{}`{links}", request.at, request.text)
            })
            .collect();
        if lines.is_empty() {
            lines.push("Python comes with pip, and pip with what it needs".to_owned());
        }
        lines.push(format!("{package} ({}) is locked from `{}`", package.record.build, package.channel));
        lines
    }
}
