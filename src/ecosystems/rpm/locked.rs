//! The rpm packages in a lock entry, and what they were chosen from.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::relation::Relation;
use super::solve::Reading;
use super::{Archive, Package, Request, Requests, Source, Universe};
use crate::model::{Platform, wording};
use crate::spec::RpmSourceKind;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Inputs {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub modules: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weak: Option<bool>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub entries: BTreeSet<String>,
}

impl Inputs {
    pub fn of(requests: &Requests, platform: Platform) -> Self {
        let source = |own: &super::Declared| {
            let (name, url) = match &own.spec.kind {
                RpmSourceKind::Own { name, url } => (&**name, Some(url)),
                RpmSourceKind::NvidiaCuda { url } => ("nvidia-cuda", url.as_ref()),
            };
            let words = [name.to_owned()].into_iter().chain(url.map(|own| own.0.clone()));
            let words = words.chain(own.spec.priority.map(|number| format!("priority={number}")));
            wording::join(words.chain(own.keyring.iter().flat_map(|keys| keys.fingerprints())), " ")
        };
        Self {
            sources: requests
                .enable
                .iter()
                .map(|name| name.value.clone())
                .chain(requests.sources.iter().map(source))
                .collect(),
            modules: requests.modules.iter().map(|(name, stream, _)| format!("{name}:{stream}")).collect(),
            weak: requests.takes_weak,
            entries: requests.entries(platform).map(|own| own.text.clone()).collect(),
        }
    }
}

/// What one environment changes.
#[derive(Clone, Default, PartialEq)]
pub struct Locked {
    /// In the order of their keys. Each takes the place of the one with its key, and of those that it makes obsolete.
    pub install: Vec<Arc<Package>>,
    /// The keys of the packages that go, with none in their place.
    pub remove: BTreeSet<String>,
    /// For each layer but the last, the keys of the packages that it installs or removes.
    pub earlier: Vec<BTreeSet<String>>,
    /// The sources that packages have brought, here or in an environment below.
    pub sources: Vec<Source>,
    /// The stream of each module that the new packages belong to.
    pub streams: BTreeMap<String, String>,
    /// The keys of their sources and of `sources`, and those that declared sources publish. Armoured, by fingerprint.
    pub keys: BTreeMap<String, String>,
}

impl Locked {
    pub fn files(&self) -> impl Iterator<Item = (&Package, &Archive)> {
        self.install.iter().filter_map(|package| Some((&**package, package.archive.as_ref()?)))
    }

    pub fn displaces(&self, old: &Package) -> bool {
        let is_version = |new: &Package| new.name == old.name && new.is_multilib() == old.is_multilib();
        self.remove.contains(&old.key()) || self.install.iter().any(|new| is_version(new) || new.replaces(old))
    }

    pub fn apply(&self, packages: &mut Vec<Arc<Package>>) {
        packages.retain(|old| !self.displaces(old));
        packages.extend_from_slice(&self.install);
    }

    /// A line for each need that is not met once it is applied to `packages`. Not all of a package's paths are known,
    /// so needs of paths are left to rpm.
    pub fn faults<'a>(
        &self,
        mut packages: Vec<Arc<Package>>,
        requests: impl Iterator<Item = &'a Request>,
    ) -> Vec<String> {
        self.apply(&mut packages);
        let (universe, mut all) = (Universe::of_installed(packages.clone()), Vec::new());
        let has_path = |text: &str| {
            text.contains('/') && Relation::of(text).capabilities().iter().any(|own| own.name.starts_with('/'))
        };
        for package in &self.install {
            let unmet = package
                .requires
                .iter()
                .filter(|text| !has_path(text) && !universe.holds(text, Reading::Required, &|_| true));
            all.extend(unmet.map(|text| format!("{package} requires {text}, which nothing that is locked provides")));
        }
        let is_met = |request: &&Request| {
            if let Some(unwanted) = request.unwanted() {
                return packages.iter().all(|own| unwanted.form(own).is_none());
            }
            let is_replaced = |own: &Package| own.obsoletes.iter().any(|text| super::name_in(text) == request.text);
            request.text.starts_with(['@', '/']) || packages.iter().any(|own| request.takes(own) || is_replaced(own))
        };
        all.extend(
            requests.filter(|own| !is_met(own)).map(|own| format!("nothing that is locked meets `{}`", own.text)),
        );
        all
    }

    /// A line for each link of the shortest chain from one of `requests` to the package `name`.
    pub fn why<'a>(&self, requests: impl Iterator<Item = &'a Request>, name: &str) -> Option<Vec<String>> {
        let (mut open, mut seen) = (VecDeque::new(), BTreeSet::new());
        for request in requests {
            let line =
                format!("{} {} {}", request.at, if request.implied { "needs" } else { "asks for" }, request.text);
            if request.text == name {
                return Some(vec![line]);
            }
            open.extend(self.install.iter().filter(|own| request.takes(own)).map(|own| (own, vec![line.clone()])));
        }
        while let Some((package, chain)) = open.pop_front() {
            if package.name == name {
                return Some(chain);
            }
            let links = package
                .requires
                .iter()
                .map(|text| ("requires", text))
                .chain(package.recommends.iter().map(|text| ("recommends", text)));
            for (verb, text) in links.filter(|_| !seen.contains(&package.key())) {
                let wanted = Relation::of(text).capabilities();
                let providers = self.install.iter().filter(|own| wanted.iter().any(|one| own.meets(one)));
                open.extend(
                    providers.map(|own| (own, [&chain[..], &[format!("{} {verb} {text}", package.name)]].concat())),
                );
            }
            seen.insert(package.key());
        }
        let package = self.install.iter().find(|own| own.name == name)?;
        Some(vec![match package.supplements.iter().next() {
            Some(text) => format!("{name} supplements {text}"),
            None => format!(
                "{name} comes with a group, has a file that another package requires, or keeps up with one that has moved"
            ),
        }])
    }
}
