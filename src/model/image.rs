//! An image as a registry, an engine and the lock describe it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Reference, Sha256};

/// How an image's containers start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageConfig {
    pub env: Vec<String>,
    pub user: String,
    pub workdir: String,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub ports: Vec<String>,
    pub volumes: Vec<String>,
    /// Those of [`INHERITED`] that it has.
    #[serde(default)]
    pub inherited: BTreeMap<String, serde_json::Value>,
}

/// The keys that pinforge only hands on from a base.
const INHERITED: [&str; 4] = ["Healthcheck", "OnBuild", "Shell", "StopSignal"];

/// Engines leave these out, or write them, as they please.
fn is_empty(value: &serde_json::Value) -> bool {
    use serde_json::json;
    [json!(null), json!(""), json!([]), json!({})].contains(value)
}

impl ImageConfig {
    /// Reads the `config` object, which has the same keys in an OCI image and in the engine's answer.
    pub fn from_json(config: &serde_json::Value) -> serde_json::Result<Self> {
        /// Go writes what is empty as null, or leaves it out.
        fn field<T: serde::de::DeserializeOwned + Default>(value: &serde_json::Value) -> serde_json::Result<T> {
            if value.is_null() { Ok(T::default()) } else { T::deserialize(value) }
        }
        let keys = |name: &str| {
            field::<BTreeMap<String, serde::de::IgnoredAny>>(&config[name]).map(|map| map.into_keys().collect())
        };
        Ok(Self {
            env: field(&config["Env"])?,
            user: field(&config["User"])?,
            workdir: field(&config["WorkingDir"])?,
            entrypoint: field(&config["Entrypoint"])?,
            cmd: field(&config["Cmd"])?,
            labels: field(&config["Labels"])?,
            ports: keys("ExposedPorts")?,
            volumes: keys("Volumes")?,
            inherited: INHERITED
                .into_iter()
                .filter(|key| !is_empty(&config[key]))
                .map(|key| (key.to_owned(), config[key].clone()))
                .collect(),
        })
    }

    pub fn to_json(&self) -> BTreeMap<&str, serde_json::Value> {
        use serde_json::json;
        let set = |keys: &[String]| json!(keys.iter().map(|key| (key, json!({}))).collect::<BTreeMap<_, _>>());
        let own = [
            ("Env", json!(self.env)),
            ("User", json!(self.user)),
            ("WorkingDir", json!(self.workdir)),
            ("Entrypoint", json!(self.entrypoint)),
            ("Cmd", json!(self.cmd)),
            ("Labels", json!(self.labels)),
            ("ExposedPorts", set(&self.ports)),
            ("Volumes", set(&self.volumes)),
        ];
        let inherited = self.inherited.iter().map(|(key, value)| (key.as_str(), value.clone()));
        own.into_iter().filter(|(_, value)| !is_empty(value)).chain(inherited).collect()
    }

    pub fn has_on_build(&self) -> bool {
        self.inherited.contains_key("OnBuild")
    }

    /// A variable that is set again keeps its place.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        let pair = format!("{name}={value}");
        match self.env.iter_mut().find(|old| old.split('=').next() == Some(name)) {
            Some(old) => *old = pair,
            None => self.env.push(pair),
        }
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        self.env
            .iter()
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    /// An image's identity: the same whether it is read from a registry or from any kind of engine.
    pub fn identity(&self, layers: &[String]) -> Sha256 {
        Sha256::of_value(&(layers, &self.env, &self.user, &self.workdir, &self.entrypoint, &self.cmd, &self.labels))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageRecord {
    pub reference: Reference,
    /// What a registry knows it by. An image that was only ever in an engine has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Sha256>,
    pub id: Sha256,
}

impl ImageRecord {
    /// The most exact name that an engine can pull.
    pub fn pinned(&self) -> Reference {
        self.digest.as_ref().map_or_else(|| self.reference.clone(), |digest| self.reference.at(digest))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Blob {
    pub sha256: Sha256,
    pub size: u64,
}

/// One platform's image in a registry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// The digest of what the reference names, which may be an index.
    pub digest: Sha256,
    pub config: Blob,
    pub layers: Vec<Blob>,
}

/// The files that an engine can make a base from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Packaging {
    Blobs(Manifest),
    /// What `docker save` wrote, for an image that no registry has.
    Archive(Sha256),
}

/// One layer of a finished image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerSize {
    pub description: String,
    /// Unpacked. `None` where nothing has unpacked it.
    pub size: Option<u64>,
}
