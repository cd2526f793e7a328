//! The `jobs` key.

use std::sync::Arc;

use super::{Root, Text, schema};
use crate::diagnostic::{Report, SourceFile};
use crate::formats::yaml::invalid;
use crate::model::{CacheFolder, Gpus, Mount, Name, Port, RunAs, Size, VariableName};

pub struct Job {
    pub name: Name,
    pub environment: Text,
    pub script: String,
    pub env_files: Vec<Arc<SourceFile>>,
    pub env: Vec<(VariableName, String)>,
    pub pass_env: Vec<wildmatch::WildMatch>,
    pub caches: Vec<CacheFolder>,
    pub mounts: Vec<Mount>,
    pub ports: Vec<Port>,
    pub gpus: Option<Gpus>,
    pub shm_size: Option<Size>,
    pub user: Option<RunAs>,
    pub network: Option<String>,
    pub runner: Vec<String>,
}

fn parsed<T: std::str::FromStr<Err = String>>(texts: &[Text], report: &mut Report) -> Vec<T> {
    texts.iter().filter_map(|text| report.keep(text.parse().map_err(|why| invalid(why, &text.at)))).collect()
}

impl Job {
    pub(super) fn check(root: &Root, name: Name, keys: schema::Job, report: &mut Report) -> Self {
        Self {
            name,
            environment: keys.environment,
            script: keys.run,
            env_files: keys.env_files.iter().filter_map(|path| report.keep(root.read(path, &path.at))).collect(),
            env: keys.env.0,
            pass_env: keys.pass_env.iter().map(|pattern| wildmatch::WildMatch::new(pattern)).collect(),
            caches: keys.caches.iter().map(|text| text.as_str().into()).collect(),
            mounts: parsed(&keys.mounts, report),
            ports: parsed(&keys.ports, report),
            gpus: keys.gpus,
            shm_size: keys.shm_size,
            user: keys.user.map(RunAs::from),
            network: keys.network,
            runner: keys.runner.iter().map(ToString::to_string).collect(),
        }
    }
}
