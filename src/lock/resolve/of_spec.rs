//! The spec's front end: the request that a target makes, and the answers in the words of the spec's keys.

use std::sync::Arc;

use super::cuda::{Judged, stubs_in};
use super::request::{Image, Obstacle, Policy, Request, Unsolved};
use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Position, Severity};
use crate::ecosystems::base::{self, Record};
use crate::lock::inventory::{self, Inventory};
use crate::lock::{Lock, Locked};
use crate::model::RuleVariable;
use crate::project::Target;
use crate::spec;

/// The CUDA major that the environments which `target` copies from compile with, if they agree, and the first such copy.
pub fn built_with<'a>(target: &'a Target, lock: &Lock, tables: &Tables) -> Option<(u32, &'a Position)> {
    let of_step = |step: &'a spec::Step| {
        let spec::Step::Copy(spec::Copy { from: spec::CopyFrom::Environment { name, .. }, at, .. }) = step else {
            return None;
        };
        let builder = target.referenced(name)?;
        let locked = lock.get(&builder)?;
        let layout = inventory::layout(&builder, locked, &Inventory::of_locked(locked), tables);
        Some((layout.stack.toolkit().filter(|toolkit| toolkit.has_nvcc)?.series.major(), at))
    };
    let all: Vec<_> = target.environment.steps.iter().filter_map(of_step).collect();
    all.first().copied().filter(|(first, _)| all.iter().all(|(major, _)| major == first))
}

pub fn request<'a>(
    target: &'a Target,
    base: &Arc<Record>,
    parent: Option<&Arc<Locked>>,
    built_with: Option<(u32, &'a Position)>,
) -> Request<'a> {
    let (environment, variables) = (&target.environment, inventory::declared_variables(target, base));
    let at = &environment.base.at;
    let library_path = environment.env.iter().find(|(name, _)| **name == *RuleVariable::LibraryPath.name());
    let mut stub_folders = stubs_in(&variables, base, library_path.map_or(at, |(_, value)| &value.at), at);
    for script in environment.scripts() {
        let lines = script
            .lines()
            .filter(|line| !line.trim_start().starts_with('#') && line.contains("ld.so.conf") && line.contains('>'));
        let words = lines.flat_map(|line| line.split([' ', '"', '\'']));
        let folders = words.filter(|word| base::is_stub_folder(word) && !word.contains("ld.so"));
        stub_folders.extend(folders.map(|folder| (folder.to_owned(), &script.at)));
    }
    Request {
        image: Image {
            platform: target.platform,
            base: base.clone(),
            parent: parent.cloned(),
            variables,
            stub_folders,
            at,
        },
        prefixes: &environment.prefixes,
        pythons: &environment.venvs,
        policy: Policy {
            cuda: environment.cuda.as_ref(),
            framework: environment.framework.as_ref(),
            driver_cuda: environment.driver_cuda.clone(),
            adds_to_prefixes_of_base: false,
            system_headers: environment.system.header_packages(target.platform),
            built_with,
        },
    }
}

pub fn error(unsolved: Unsolved) -> anyhow::Error {
    let (obstacle, at) = match unsolved {
        Unsolved::Refused(obstacle, at) => (obstacle, at),
        Unsolved::Failed(error) => return error,
    };
    let (code, help) = match obstacle {
        Obstacle::NoGlibc { .. } => (Code::BaseUnsupported, "choose a base with glibc"),
        Obstacle::PrefixInBase { .. } => (
            Code::BaseUnsupported,
            "set another `conda.prefix`; or drop `conda`, and add wheels to the base's Python with `from: base`",
        ),
        Obstacle::NoPython { .. } => (Code::BaseUnsupported, "write `from: conda`, or choose a base that has one"),
        Obstacle::PythonIsVenv { .. } => (Code::SpecInvalid, "drop `venv`"),
        Obstacle::SharedFolder { .. } => (Code::SpecInvalid, "join them, or give one a `venv`"),
    };
    Diagnostic::error(code, obstacle.to_string()).help(help).at(&at).into()
}

/// The findings of the CUDA rules, as the environment's `allow` leaves them.
pub fn cuda_findings(environment: &spec::Environment, findings: Vec<Judged>) -> Vec<Diagnostic> {
    let word = |Judged { mut diagnostic, is_about_wheel }| {
        if diagnostic.severity == Severity::Warning || (diagnostic.is_error() && is_about_wheel) {
            let allow = format!("to accept it, add `allow: [{{code: {}, reason: ...}}]`", diagnostic.code.name());
            diagnostic.help = Some(diagnostic.help.take().map_or(allow.clone(), |help| format!("{help}\n{allow}")));
        }
        super::allowed(environment, diagnostic)
    };
    findings.into_iter().map(word).collect()
}
