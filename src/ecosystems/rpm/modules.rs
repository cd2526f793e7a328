//! Modules: sets of packages in several streams, of which at most one is on offer.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Modules {
    builds: Vec<Build>,
    /// The stream that a module has unless another is chosen.
    defaults: BTreeMap<String, String>,
}

/// The streams that it takes of each other module. None stands for any, and one after a `-` for any but that.
type Needs = BTreeMap<String, Vec<String>>;

#[derive(Clone, Serialize, Deserialize)]
struct Build {
    name: String,
    stream: String,
    /// One of them must be met.
    needs: Vec<Needs>,
    packages: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    name: String,
    module: String,
    stream: Option<String>,
    dependencies: Vec<Dependencies>,
    artifacts: Artifacts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependencies {
    requires: Needs,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Artifacts {
    rpms: Vec<String>,
}

#[derive(Deserialize)]
struct Document {
    document: String,
    data: Data,
}

/// Which packages the active streams put on offer, and which they hide.
#[derive(Default)]
pub struct Filter {
    /// The module and stream of each package that has one, by its full name, and whether it is on offer.
    pub modular: BTreeMap<String, (String, String, bool)>,
    /// A package of no module that has or provides one of these names is hidden.
    pub names: HashSet<String>,
}

fn allows(streams: &[String], stream: &str) -> bool {
    let mut named = streams.iter().filter(|own| !own.starts_with('-')).peekable();
    !streams.iter().any(|own| own.strip_prefix('-') == Some(stream))
        && (named.peek().is_none() || named.any(|own| own == stream))
}

impl Modules {
    pub fn parse(text: &str) -> Result<Self> {
        let mut all = Self::default();
        for document in serde_yaml::Deserializer::from_str(text) {
            let Some(Document { document, data }) = Option::deserialize(document)? else { continue };
            match (&*document, data.stream) {
                ("modulemd", Some(stream)) => {
                    let needs = data.dependencies.into_iter().map(|own| own.requires).collect();
                    all.builds.push(Build { name: data.name, stream, needs, packages: data.artifacts.rpms });
                }
                ("modulemd-defaults", Some(stream)) => drop(all.defaults.insert(data.module, stream)),
                _ => {}
            }
        }
        Ok(all)
    }

    pub fn extend(&mut self, other: &Self) {
        self.builds.extend_from_slice(&other.builds);
        self.defaults.extend(other.defaults.clone());
    }

    pub fn streams<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.builds.iter().filter(move |own| own.name == name).map(|own| &*own.stream)
    }

    /// `chosen` has an empty stream for a module that is disabled.
    pub fn filter(&self, chosen: &BTreeMap<String, String>, platform: &str) -> Filter {
        let mut active = chosen.clone();
        active.extend((!platform.is_empty()).then(|| ("platform".to_owned(), platform.to_owned())));
        // What the chosen streams need comes before the defaults.
        self.add_needed(&mut active);
        self.defaults
            .iter()
            .for_each(|(name, stream)| _ = active.entry(name.clone()).or_insert_with(|| stream.clone()));
        self.add_needed(&mut active);
        let mut filter = Filter::default();
        for build in &self.builds {
            let is_active = active.get(&build.name) == Some(&build.stream) && fitting(build, &active).is_some();
            for package in build.packages.iter().filter(|own| !own.ends_with("src")) {
                if is_active || !filter.modular.contains_key(package) {
                    filter.modular.insert(package.clone(), (build.name.clone(), build.stream.clone(), is_active));
                }
                filter.names.extend(package.rsplitn(3, '-').nth(2).filter(|_| is_active).map(str::to_owned));
            }
        }
        filter
    }

    fn add_needed(&self, active: &mut BTreeMap<String, String>) {
        loop {
            let builds = || self.builds.iter().filter(|own| active.get(&own.name) == Some(&own.stream));
            let open = |prefers_default: bool| {
                builds().filter_map(|own| fitting(own, active)).flatten().flatten().find_map(|(name, streams)| {
                    let default = self.defaults.get(name).map(String::as_str).into_iter();
                    let mut all = default.chain(self.streams(name).filter(|_| !prefers_default));
                    Some((name.clone(), all.find(|own| allows(streams, own) && !active.contains_key(name))?.to_owned()))
                })
            };
            let Some((name, stream)) = open(true).or_else(|| open(false)) else { return };
            active.insert(name, stream);
        }
    }
}

/// `None` unless the active streams allow a build. Inside is what it needs, if anything.
fn fitting<'a>(build: &'a Build, active: &BTreeMap<String, String>) -> Option<Option<&'a Needs>> {
    let fits = |needs: &&Needs| {
        needs.iter().all(|(name, streams)| active.get(name).is_none_or(|own| !own.is_empty() && allows(streams, own)))
    };
    if build.needs.is_empty() { Some(None) } else { build.needs.iter().find(fits).map(Some) }
}
