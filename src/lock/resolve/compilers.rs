//! Whether an image has the compilers that its builds from source will run.

use super::system::Solved;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::ecosystems::python::source::{Compiled, Language};
use crate::lock::Locked;
use crate::model::wording;
use crate::project::Target;

/// The names that a system package provides if it is such a compiler, and the packages to add for one.
fn system_names(language: Language) -> (&'static [&'static str], &'static [&'static str]) {
    match language {
        Language::C => (&["c-compiler", "gcc"], &["gcc", "libc6-dev"]),
        Language::Cpp => (&["c++-compiler", "g++"], &["g++"]),
        Language::Rust => (&["cargo", "rustup"], &["cargo"]),
    }
}

fn has_compiler(locked: &Locked, language: Language) -> bool {
    let of_conda: &[&str] = match language {
        Language::C => &["gcc_impl", "clang"],
        Language::Cpp => &["gxx_impl", "clangxx"],
        Language::Rust => &["rust"],
    };
    let mut conda = locked.lineage().into_iter().flat_map(|one| &one.prefixes).flat_map(|prefix| &prefix.packages);
    conda.any(|package| of_conda.iter().any(|start| package.name().starts_with(start)))
        || locked.system_packages().provides_any(system_names(language).0)
}

/// A finding for each package that compiles a language for which the image has no compiler.
pub(super) fn missing(target: &Target, locked: &Locked, solved: &Solved) -> Vec<Diagnostic> {
    // A tool or a lower environment's step may have brought one, and only a package manager lists what a base has.
    let is_known =
        |one: &Target| one.environment.tools.is_empty() && (one == target || one.environment.steps.is_empty());
    if !target.lineage().iter().all(is_known) || !locked.base.can_install() || locked.base.is_partial {
        return Vec::new();
    }
    let mut all = Vec::new();
    for (requests, venv) in target.environment.venvs.iter().zip(&locked.venvs) {
        let sdists = venv.wheels.iter().filter_map(|wheel| Some((&wheel.name, wheel.to_string(), wheel.compiled?)));
        let folders = venv.sources.iter().filter_map(|source| {
            let request = requests.requirements.sources.iter().find(|own| own.location == source.location)?;
            Some((&source.name, source.to_string(), request.declared.as_ref()?.compiled?))
        });
        for (name, subject, Compiled { language, is_required }) in sdists.chain(folders) {
            if has_compiler(locked, language) {
                continue;
            }
            // A C++ file may be one that the build never compiles, and an image may have a compiler that no package lists.
            let is_proof = is_required
                && locked.base.image.is_none()
                && (language != Language::Cpp || !has_compiler(locked, Language::C));
            let (severity, verb) =
                if is_proof { (Severity::Error, "compiles") } else { (Severity::Warning, "may compile") };
            let message =
                format!("{subject} is built from source and {verb} {language}, and the image has no compiler for that");
            let mut finding =
                Diagnostic::new(severity, Code::CompilerMissing, message).at(requests.position_of_root(venv, name));
            let names = system_names(language).1;
            if let Some(addition) = solved.addition(names) {
                let list = addition.list.unwrap_or_else(|| target.environment.system.place_for_more.to_owned());
                let or = if addition.edits.is_empty() { "" } else { ", or run `pinforge check --fix`" };
                finding =
                    finding.help(format!("add {} to {list}{or}", wording::quoted(&addition.names))).fix(addition.edits);
            }
            all.push(super::allowed(&target.environment, finding));
        }
    }
    all
}
