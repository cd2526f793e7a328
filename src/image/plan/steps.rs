//! What the spec itself says to do to an image, which is the same with and without a lock.

use anyhow::Result;
use serde::Serialize;

use super::ProjectFiles;
use crate::diagnostic::Diagnostic;
use crate::ecosystems::system;
use crate::formats::shell;
use crate::model::{Content, Files, ImagePath, Line, Ownership, VariableName};
use crate::project::Target;
use crate::spec::{self, CopyFrom};

#[derive(Clone, Default, Serialize)]
pub struct Run {
    pub script: String,
    pub env: Vec<(VariableName, Line)>,
    pub network: bool,
    pub caches: Vec<ImagePath>,
    #[serde(serialize_with = "by_id")]
    pub secrets: Vec<spec::Secret>,
}

fn by_id<S: serde::Serializer>(secrets: &[spec::Secret], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(secrets.iter().map(|secret| &secret.id))
}

impl Run {
    pub fn of(spec::Run { script, network, env, caches, secrets }: &spec::Run) -> Self {
        let (env, caches, secrets) = (env.clone(), caches.clone(), secrets.clone());
        Self { script: script.trim_end().to_owned(), env, network: *network, caches, secrets }
    }
}

#[derive(Clone, Serialize)]
pub struct Copy {
    pub source: CopySource,
    pub dest: ImagePath,
    pub ownership: Ownership,
}

#[derive(Clone, Serialize)]
pub enum CopySource {
    /// One file of the project, under its name.
    File(Files),
    /// What a folder of the project holds, by the paths below it.
    Folder(Files),
    Environment {
        /// Its image is a part of the key of the image that copies.
        #[serde(skip)]
        target: Target,
        path: ImagePath,
    },
}

impl Copy {
    pub fn of(copy: &spec::Copy, target: &Target, project: &ProjectFiles) -> Result<Self> {
        let source = match &copy.from {
            CopyFrom::Environment { name, path } => {
                CopySource::Environment { target: referenced(target, name)?, path: path.clone() }
            }
            CopyFrom::Project(path) if path.is_dir() => CopySource::Folder(project.in_folder(path, &copy.at)?),
            CopyFrom::Project(path) => CopySource::File(project.file(path, &copy.at)?),
        };
        Ok(Self { source, dest: copy.dest.clone(), ownership: copy.ownership.clone() })
    }

    pub fn environment(&self) -> Option<&Target> {
        if let CopySource::Environment { target, .. } = &self.source { Some(target) } else { None }
    }
}

/// The environment that `target` names as its base, or copies from.
pub fn referenced(target: &Target, name: &str) -> Result<Target, Diagnostic> {
    target.referenced(name).ok_or_else(|| Diagnostic::exceeded("environments build on each other without end"))
}

/// The image's own settings.
#[derive(Clone, Serialize)]
pub struct Finish {
    pub labels: Vec<(Line, Line)>,
    pub user: Option<String>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    /// What goes into /etc/pinforge.
    pub files: Files,
    /// What goes into /etc/profile.d.
    pub profile: Files,
}

/// Debian's /etc/profile sets PATH anew, so a login shell needs a script that gives it the image's back.
pub fn profile(path: Option<&str>) -> Files {
    let script = |path: &str| {
        let text = format!(
            "# shellcheck shell=sh\n# Gives a login shell the image's PATH.\npinforge_path={}\n\
             case :$PATH: in *\":$pinforge_path:\"*) ;; *) export PATH=\"$pinforge_path:$PATH\" ;; esac\nunset pinforge_path\n",
            shell::quote(path)
        );
        ("00-pinforge-path.sh".to_owned(), Content::text(text))
    };
    path.filter(|path| *path != system::DEFAULT_PATH).map(script).into_iter().collect()
}

impl Finish {
    /// `base_user` is the user of the image at the bottom, if that is known and is not root.
    pub fn of(target: &Target, base_user: Option<&str>, files: Files) -> Self {
        let environment = &target.environment;
        Self {
            labels: environment.labels.clone(),
            user: user_of(target, base_user),
            entrypoint: environment.entrypoint.clone(),
            cmd: environment.cmd.clone(),
            files,
            profile: Files::new(),
        }
    }
}

/// The nearest `user` key of a target's lineage, or else `base_user`.
pub fn user_of(target: &Target, base_user: Option<&str>) -> Option<String> {
    let lineage = target.lineage();
    lineage.iter().rev().find_map(|one| one.environment.user.as_deref()).or(base_user).map(str::to_owned)
}
