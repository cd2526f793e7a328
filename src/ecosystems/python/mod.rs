//! Python requirements, locked by uv for the image's interpreter, platform and libc. No package's code runs on the host.

mod audit;
mod between;
mod builds;
pub mod bytecode;
mod calls;
mod download;
mod failure;
pub mod headers;
mod install;
mod installed;
mod interpreter;
pub mod layout;
mod locked;
mod other_wheels;
mod replace;
mod requirements;
mod sdists;
pub mod secrets;
mod solve;
pub mod source;
pub mod trial;
mod uv;
mod wheel;
mod why;
pub mod wire;

use super::system::PythonNeed;
use crate::diagnostic::Position;
use crate::model::Provider;
use crate::spec;
pub use builds::BuildEnvironment;
pub use calls::{AsPip, Call, Calls};
pub use download::{downloads, known_address};
pub use install::{install, install_unlocked, unlocked_installation};
pub use installed::{Distribution, Installed};
pub use interpreter::Interpreter;
pub use locked::{Below, Inputs, Venv};
pub use requirements::{CondaLines, Outline, Requirements, allows, normal_name, parse};
pub use solve::{Keep, Solver};

pub use wheel::Wheel;

/// What an environment asks of one Python.
#[derive(Clone, Debug)]
pub struct Requests {
    pub spec: spec::Python,
    pub requirements: Requirements,
    /// `None` for conda's if its packages bring a Python, and else apt's.
    pub provider: Option<Provider>,
    /// The conda prefix that it may come from.
    pub prefix: Option<String>,
    /// For a Dockerfile, whose calls of pip are solved in place of `requirements`.
    pub calls: Option<Calls>,
}

impl Requests {
    /// Where a package is asked for, or else where the Python is.
    pub fn position(&self, name: &str) -> &Position {
        self.requirements.position(&normal_name(name)).unwrap_or(&self.spec.at)
    }

    /// The name of its interpreter, such as `python3.12`, and where that is asked for.
    pub fn interpreter_name(&self) -> (String, &Position) {
        let named = self.spec.version.as_ref().map(|version| (format!("python{}", version.value), &version.at));
        named.unwrap_or(("python3".to_owned(), &self.spec.at))
    }

    /// What the system must have, if the interpreter is the distribution's. `venv` has its packages, once they are known.
    pub fn system_need(&self, venv: Option<&Venv>) -> PythonNeed {
        let has_compiled_sdist = venv.is_some_and(|venv| venv.wheels.iter().any(|wheel| wheel.compiled.is_some()));
        PythonNeed {
            version: self.spec.version.as_deref().cloned(),
            builds_from_source: self.requirements.builds_from_source() || has_compiled_sdist,
            is_listed: self.provider.is_some(),
            at: self.interpreter_name().1.clone(),
        }
    }
}
