//! `actions/checkout` into a folder: of the caller's checkout, or of another repository.

use std::path::PathBuf;
use std::process::Command;

use super::expression::{self, Unsupported};
use super::state::State;
use crate::ci::session::SCRATCH;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::archive::inner_path;
use crate::formats::yaml::Node;
use crate::model::{GitRef, wording};

pub const ACTION: &str = "actions/checkout";
pub const SCRIPT: &str = include_str!("checkout.sh");

/// Where a job's files are.
#[derive(Clone, Default)]
pub struct Workspace {
    /// The caller's checkout, which the container has at the same path.
    pub checkout: PathBuf,
    /// The folder of the workspace that the job checks its own repository out into, if that is not the top.
    pub inner: Option<String>,
}

impl Workspace {
    /// `GITHUB_WORKSPACE`. With an inner folder it is the container's own, and that folder is a link to the checkout.
    pub fn top(&self) -> PathBuf {
        if self.inner.is_some() { format!("{SCRATCH}/workspace").into() } else { self.checkout.clone() }
    }

    /// A path from the workspace's top as one from the checkout's.
    pub fn in_checkout<'a>(&self, path: &'a str) -> &'a str {
        let below = |inner: &String| path.trim_start_matches("./").strip_prefix(inner)?.strip_prefix('/');
        self.inner.as_ref().and_then(below).unwrap_or(path)
    }

    /// With the folder that the first checkout of the job's own repository names.
    pub fn for_job(&self, job: &Node, state: &State) -> Self {
        let steps = job.get("steps").map_or(&[][..], Node::items).iter();
        let uses_it = |step: &&Node| step.text_of("uses").is_some_and(|uses| uses.split('@').next() == Some(ACTION));
        // A step that cannot be read is told of in its turn.
        let own = steps.filter(uses_it).flat_map(|step| Checkout::read(step, state)).find(|own| own.other.is_none());
        Self { checkout: self.checkout.clone(), inner: own.map(|own| own.path).filter(|path| !path.is_empty()) }
    }
}

pub struct Checkout {
    /// From the workspace's top, for which it is empty.
    path: String,
    /// `owner/name`, if that is not the job's own repository.
    other: Option<GitRef>,
    reference: String,
    submodules: bool,
}

impl Checkout {
    pub fn read(step: &Node, state: &State) -> Result<Self, Unsupported> {
        let input = |name: &str| expression::fill(step.path(&["with", name]).and_then(Node::text).unwrap_or(""), state);
        let (path, repository) = (input("path")?, input("repository")?);
        let top = state.workspace.top().to_string_lossy().into_owned();
        let path = inner_path(path.strip_prefix(&top).unwrap_or(&path).as_bytes())
            .map_err(|_| Unsupported::from("a checkout outside the workspace"))?;
        let own = state.env.get("GITHUB_REPOSITORY");
        let is_other = !repository.is_empty() && own.is_none_or(|own| !own.eq_ignore_ascii_case(&repository));
        let other = is_other.then(|| repository.parse().map_err(Unsupported::Other)).transpose()?;
        let reference = if is_other { input("ref")? } else { String::new() };
        let submodules = ["true", "recursive"].contains(&&*input("submodules")?);
        Ok(Self { path, other, reference, submodules })
    }

    /// Whether anything is left to do, once the caller's checkout is in its place.
    pub fn needs_script(&self, workspace: &Workspace) -> Result<bool, Unsupported> {
        let is_in_place = self.path == workspace.inner.as_deref().unwrap_or("");
        match (&self.other, is_in_place) {
            (Some(_), true) => Err("a checkout of another repository over this one".into()),
            (Some(_), false) if self.path.is_empty() => Err("a checkout of another repository around this one".into()),
            (Some(_), false) => Ok(true),
            (None, true) => Ok(false),
            (None, false) => Err("a second checkout of this repository".into()),
        }
    }

    /// A warning if the job asks for submodules that the caller's checkout lacks.
    pub fn absent_submodules(&self, workspace: &Workspace) -> Option<Diagnostic> {
        (self.submodules && self.other.is_none()).then_some(())?;
        let status =
            Command::new("git").arg("-C").arg(&workspace.checkout).args(["submodule", "status"]).output().ok()?;
        let status = String::from_utf8_lossy(&status.stdout);
        let absent: Vec<&str> =
            status.lines().filter_map(|line| Some(line.strip_prefix('-')?.split_once(' ')?.1)).collect();
        let message = format!("the job asks for submodules, and your checkout lacks {}", wording::quoted(&absent));
        (!absent.is_empty()).then(|| {
            Diagnostic::warning(Code::NotFollowed, message).help("run `git submodule update --init --recursive`")
        })
    }

    /// What [`SCRIPT`] reads.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("FOLDER", self.path.clone()),
            ("REPOSITORY", self.other.as_deref().unwrap_or_default().to_owned()),
            ("REFERENCE", self.reference.clone()),
            ("SUBMODULES", self.submodules.to_string()),
        ]
    }
}
