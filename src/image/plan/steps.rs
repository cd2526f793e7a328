//! What the spec itself says to do to an image, which is the same with and without a lock.

use anyhow::Result;
use serde::Serialize;

use super::ProjectFiles;
use crate::diagnostic::Diagnostic;
use crate::ecosystems::{fetches, mounted, system};
use crate::formats::archive::EPOCH;
use crate::formats::shell;
use crate::model::{Content, Files, ImagePath, Line, Ownership, StepFetches, User, VariableName, wording};
use crate::project::Target;
use crate::spec::{self, CopyFrom};

const WITH_FETCHES: &str = "with-fetches.sh";

#[derive(Clone, Default, Serialize)]
pub struct Run {
    pub script: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<User>,
    pub env: Vec<(VariableName, Line)>,
    pub network: bool,
    pub caches: Vec<ImagePath>,
    #[serde(serialize_with = "by_id")]
    pub secrets: Vec<spec::Secret>,
    /// It decides where a layer may go, and nothing of the layer.
    #[serde(skip)]
    pub may_be_shared: bool,
    pub fetches: Option<StepFetches>,
}

fn by_id<S: serde::Serializer>(secrets: &[spec::Secret], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(secrets.iter().map(|secret| &secret.id))
}

/// Each method's `name` is the step's in the folder of the build's files.
impl Run {
    /// `locked` is `None` for a rendering with no lock.
    pub fn of(step: &spec::Run, locked: Option<&[fetches::Locked]>) -> Result<Self, Diagnostic> {
        let fetch = |fetch: &spec::Fetch| {
            let own = locked.into_iter().flatten().find(|own| own.asked.name == fetch.name);
            let unlocked =
                || Diagnostic::usage(format!("the fetch `{}` needs a lock", fetch.name)).help("leave out --no-lock");
            own.map(|own| own.for_step(fetch)).ok_or_else(|| unlocked().at(&fetch.at))
        };
        let fetches: Vec<_> = step.fetches.iter().map(fetch).collect::<Result<_, _>>()?;
        Ok(Self {
            script: step.script.trim_end().to_owned(),
            user: step.user.clone(),
            env: step.env.clone(),
            network: step.network,
            caches: step.caches.clone(),
            secrets: step.secrets.clone(),
            may_be_shared: step.may_be_shared,
            fetches: (!fetches.is_empty()).then(|| StepFetches::new(fetches)),
        })
    }

    /// The step as pinforge runs it. A copied file has one fixed time whatever it holds, so make and cargo would take what a
    /// cache folder holds for up to date. That is first made older than every source.
    pub fn with_aged_caches(&self) -> Self {
        let own = self.caches.iter().filter(|path| ***path != *super::compiler_cache::FOLDER);
        let folders = wording::join(
            own.map(|path| shell::quote(&format!("{}{path}", if path.starts_with('/') { "" } else { "./" }))),
            " ",
        );
        let aging = format!("find {folders} -mindepth 1 -exec touch -h -c -d @{} {{}} + 2>/dev/null || :; ", EPOCH - 1);
        Self { script: format!("{}{}", if folders.is_empty() { "" } else { &aging }, self.script), ..self.clone() }
    }

    /// A script of several lines is read from a file.
    pub fn file(&self, name: &str) -> Option<String> {
        self.script.contains('\n').then(|| format!("steps/{name}.sh"))
    }

    pub fn fetch_folder(&self, name: &str) -> Option<String> {
        self.fetches.as_ref().map(|_| format!("fetch/{name}"))
    }

    /// With `is_traced`, a script that fails tells its line.
    pub fn inputs(&self, name: &str, is_traced: bool) -> Files {
        let script = if is_traced { shell::traced(&self.script) } else { self.script.clone() };
        let mut files: Files = self.file(name).map(|path| (path, Content::text(script + "\n"))).into_iter().collect();
        if let Some((folder, fetches)) = self.fetch_folder(name).zip(self.fetches.clone()) {
            files.insert(format!("{folder}/files.tar"), Content::Fetches(fetches));
            files.insert(
                format!("{folder}/{WITH_FETCHES}"),
                Content::text(include_str!("../../../data/with-fetches.sh").to_owned()),
            );
        }
        files
    }

    /// `words` with the step's variables, and with what it fetches.
    pub fn around(&self, name: &str, words: [&str; 3]) -> Vec<String> {
        let with_fetches =
            self.fetch_folder(name).map(|folder| ["sh".to_owned(), mounted(&format!("{folder}/{WITH_FETCHES}"))]);
        let env = self.env.first().map(|_| "env".to_owned());
        let settings = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        with_fetches.into_iter().flatten().chain(env).chain(settings).chain(words.map(str::to_owned)).collect()
    }

    pub fn command(&self, name: &str) -> Vec<String> {
        match self.file(name) {
            Some(file) => self.around(name, ["sh", "-e", &mounted(&file)]),
            None => self.around(name, ["sh", "-ec", &self.script]),
        }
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
