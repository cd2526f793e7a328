//! The `steps` key.

use std::path::PathBuf;

use super::{Fetch, Root, Text, schema};
use crate::diagnostic::{Diagnostic, Position};
use crate::formats::yaml::de::{Either, Spanned};
use crate::formats::yaml::invalid;
use crate::model::{ImagePath, Line, Ownership, User, VariableName};

#[derive(Clone, Debug)]
pub enum Step {
    Run(Run),
    Copy(Copy),
    Workdir(ImagePath),
}

#[derive(Clone, Debug)]
pub struct Run {
    pub script: Text,
    pub user: Option<User>,
    pub network: bool,
    pub env: Vec<(VariableName, Line)>,
    pub caches: Vec<ImagePath>,
    pub secrets: Vec<Secret>,
    /// Whether a team's cache may hold its layer.
    pub may_be_shared: bool,
    pub fetches: Vec<Fetch>,
}

#[derive(Clone, Debug)]
pub struct Secret {
    pub id: String,
    pub source: SecretSource,
}

#[derive(Clone, Debug)]
pub enum SecretSource {
    Variable(String),
    /// A file of the project, which need not exist until a build.
    File(Text),
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub from: CopyFrom,
    pub dest: ImagePath,
    pub ownership: Ownership,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum CopyFrom {
    Project(PathBuf),
    Environment { name: Text, path: ImagePath },
}

impl Step {
    pub fn as_run(&self) -> Option<&Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }

    pub(super) fn check(root: &Root, Spanned { value: keys, at }: Spanned<schema::Step>) -> Result<Self, Diagnostic> {
        let lists = [keys.env.0.len(), keys.caches.len(), keys.secrets.len(), keys.fetch.len()];
        let has_run_keys = keys.network || keys.share || keys.user.is_some() || lists != [0; 4];
        match (keys.run, keys.copy, keys.workdir) {
            (Some(script), None, None) => Ok(Self::Run(Run {
                script,
                user: keys.user,
                network: keys.network,
                env: keys.env.0,
                caches: keys.caches,
                may_be_shared: keys.share || keys.secrets.is_empty(),
                fetches: keys.fetch.into_iter().map(|own| Fetch::check(root, own)).collect::<Result<_, _>>()?,
                secrets: keys.secrets.into_iter().map(secret).collect(),
            })),
            (None, Some(_), None) | (None, None, Some(_)) if has_run_keys => Err(invalid(
                "`user`, `network`, `env`, `caches`, `secrets`, `share` and `fetch` belong to a `run` step",
                &at,
            )),
            (None, Some(schema::Copy { src, dest, environment, owner, mode }), None) => {
                let path = src.parse().map_err(|why: String| invalid(why, &src.at))?;
                let from = match environment {
                    Some(name) => CopyFrom::Environment { name, path },
                    None => CopyFrom::Project(root.existing(&src)?),
                };
                Ok(Self::Copy(Copy { from, dest, ownership: Ownership { owner, mode }, at: src.at }))
            }
            (None, None, Some(folder)) => Ok(Self::Workdir(folder)),
            _ => Err(invalid("a step needs either `run` or `copy`, or `workdir` alone", &at)),
        }
    }
}

fn secret(keys: Either<VariableName, schema::Secret>) -> Secret {
    match keys {
        Either::Short(name) => Secret { id: name.to_string(), source: SecretSource::Variable(name.to_string()) },
        Either::Long(schema::Secret { id, env, file }) => Secret {
            source: file
                .map_or_else(|| SecretSource::Variable(env.as_deref().unwrap_or(&id).to_owned()), SecretSource::File),
            id: id.to_string(),
        },
    }
}
