//! A verdict as findings, each at the line that asked for the package, and with a fix that was solved.

use super::files::Part;
use super::unlocked::{UnlockedFiles, has_unknown_files};
use super::{Clash, Context, ImportFault, MissingCompiler, Verdict, gpu};
use crate::diagnostic::{Code, Diagnostic, Position, Severity};
use crate::formats::contents::loader::Fault;
use crate::image::plan::Plan;
use crate::lock::resolve::{self, Additions};
use crate::model::{Ecosystem, wording};

/// Where the request stands that is nearest to a package of the venv or prefix `folder`.
pub fn position<'a>(plan: &'a Plan, ecosystem: Ecosystem, name: &str, folder: &str) -> &'a Position {
    let environment = &plan.target.environment;
    let known = &plan.locked;
    let own = match ecosystem {
        Ecosystem::Conda => environment
            .prefixes
            .iter()
            .find(|own| own.prefix == folder)
            .map(|own| own.position(&known.entry.in_prefix(folder), name)),
        _ => environment
            .venvs
            .iter()
            .zip(&known.entry.venvs)
            .find(|(_, venv)| venv.folder == folder)
            .map(|(own, venv)| own.position_of_root(venv, name)),
    };
    own.unwrap_or(&environment.at)
}

pub fn place<'a>(plan: &'a Plan, part: &Part) -> &'a Position {
    position(plan, part.ecosystem.unwrap_or(Ecosystem::Apt), &part.name, &part.folder)
}

/// Before a build, a fault that the build may mend is left to the import tests.
fn of_faults(plan: &Plan, verdict: &Verdict, is_before_build: bool, additions: &mut Additions) -> Vec<Diagnostic> {
    if verdict.faults.is_empty() {
        return Vec::new();
    }
    let unlocked = UnlockedFiles::of(plan);
    let mut faults: Vec<&ImportFault> =
        verdict.faults.iter().filter(|found| !(is_before_build && unlocked.may_mend(found))).collect();
    // A fault is told once: where it is certain, and at the package whose own file has it if that is asked for.
    let is_its_own =
        |found: &ImportFault| found.owner.split(' ').next() == Some(&verdict.imports[found.import].package);
    faults.sort_by_key(|found| (unlocked.may_mend(found), !is_its_own(found)));
    let (mut all, mut told) = (Vec::new(), Vec::<&ImportFault>::new());
    for found in faults {
        let is_same = |known: &&ImportFault| {
            known.fault == found.fault && (known.owner == found.owner || found.fault != Fault::ExecutableStack)
        };
        if !told.iter().any(is_same) {
            told.push(found);
            let mut diagnostic = of_fault(found, additions).at(verdict.imports[found.import].position(plan));
            if unlocked.may_mend(found) {
                diagnostic.severity = Severity::Warning;
                diagnostic.message +=
                    "\na step, a tool or a build from source may mend that, which only `pinforge build` can tell";
            }
            all.push(diagnostic);
        }
    }
    all
}

pub fn findings(context: Context, plan: &Plan, verdict: &Verdict, is_before_build: bool) -> Vec<Diagnostic> {
    let mut additions = Additions::new(context.project, context.locator, context.lock, &plan.target);
    let mut all = of_faults(plan, verdict, is_before_build, &mut additions);
    for Clash { first, second, paths } in &verdict.clashes {
        let message = format!(
            "{first} and {second} write the same files with other bytes\n{}\nwhich of them works depends on the order of installing",
            wording::some_of(paths, 3)
        );
        let help = format!(
            "keep one of them; `pinforge why {}` and `pinforge why {}` show what asks for each",
            first.name, second.name
        );
        all.push(Diagnostic::warning(Code::PathClash, message).help(help).at(place(plan, second)));
    }
    all.extend(gpu::findings(verdict, plan, context.tables()));
    let missing_compilers = verdict.missing_compilers.iter().filter(|_| !has_unknown_files(plan));
    for MissingCompiler { package: part, lacks_compiler, lacks_headers } in missing_compilers {
        let python = plan.locked.inventory.pythons.iter().find(|python| python.folder == part.folder);
        let is_default =
            |version| plan.locked.entry.package_version("python3").is_some_and(|own| own.cut(2) == version);
        let headers = python
            .filter(|python| !is_default(python.version.number.clone()))
            .map_or("python3-dev".to_owned(), |python| format!("python{}-dev", python.version));
        let wanted = [(*lacks_compiler, "gcc"), (*lacks_compiler, "libc6-dev"), (*lacks_headers, &headers)]
            .into_iter()
            .filter_map(|(lacks, name)| lacks.then_some(name));
        let what = [(*lacks_compiler, "C compiler"), (*lacks_headers, "headers of Python")]
            .into_iter()
            .filter_map(|(lacks, what)| lacks.then_some(what));
        let message = format!(
            "{part} compiles C when it first meets a GPU, and the image has no {}",
            wording::join(what, " and no ")
        );
        // torch brings triton, and uses it only in torch.compile.
        let is_asked = verdict.imports.iter().any(|import| import.package == part.name && !import.is_needed);
        let diagnostic =
            Diagnostic::new(if is_asked { Severity::Warning } else { Severity::Note }, Code::CompilerMissing, message)
                .at(place(plan, part));
        let wanted: Vec<&str> = wanted.collect();
        all.push(match is_asked.then(|| additions.packages(&wanted)).flatten() {
            Some(addition) => addition.mend(diagnostic),
            None => diagnostic.help(format!("if its kernels are used, add {}", wording::quoted(&wanted))),
        });
    }
    all.into_iter().map(|diagnostic| resolve::allowed(&plan.target.environment, diagnostic)).collect()
}

fn of_fault(found: &ImportFault, additions: &mut Additions) -> Diagnostic {
    let ImportFault { module, file, owner, .. } = found;
    let failing = |code, what: String| Diagnostic::error(code, format!("`import {module}` would fail: {what}"));
    match &found.fault {
        Fault::Missing { library } => {
            let diagnostic = failing(Code::LibraryMissing, format!("nothing in the image has {library}\n{file}, of {owner}, needs it"));
            match additions.library(library) {
                Some(addition) => addition.mend(diagnostic),
                None => diagnostic.help("no source of system packages has it; add the wheel, conda package or tool that does"),
            }
        }
        Fault::Version { library, version, newest, .. } => {
            let provider = found.provider.as_deref().unwrap_or("the image");
            let has = newest.as_ref().map_or("does not have it".to_owned(), |newest| format!("goes up to {newest}"));
            failing(Code::SymbolVersion, format!("the image lacks the symbol version {version}\n{file}, of {owner}, needs it\n/{library}, of {provider}, {has}")).help(
                if version.starts_with("GLIBC_") { "choose a newer base, or an older version of the package" } else { "choose a newer base or an older version of the package, or take Python `from: conda`, which brings a newer C++ library" },
            )
        }
        Fault::ExecutableStack => failing(Code::ExecutableStack, format!("{file}, of {owner}, asks for an executable stack\nglibc refuses that from 2.41 on"))
            .help("ask for a later version of it, choose an older base, or set `GLIBC_TUNABLES: glibc.rtld.execstack=2` under `env`"),
        Fault::Damaged(why) => failing(Code::ArtifactDamaged, format!("{file}, of {owner}, is damaged: {why}")).help("ask for another version, and tell its makers"),
    }
}
