//! Which packages are imported, and which module stands for each.

use std::collections::BTreeMap;

use super::Import;
use super::files::{Assembled, Part};
use crate::ecosystems::python::normal_name;
use crate::formats::contents::Entry;
use crate::image::plan::{Known, Plan};
use crate::model::{Ecosystem, Installation, RuleVariable};

/// They compile C against Python's headers when they first run a kernel.
const COMPILING: [&str; 3] = ["triton", "pytorch-triton", "deepspeed"];

/// What wheels put at the top of site-packages by mistake.
pub fn is_stray(name: &str) -> bool {
    let names = [
        "test",
        "tests",
        "testing",
        "doc",
        "docs",
        "example",
        "examples",
        "benchmark",
        "benchmarks",
        "scripts",
        "tools",
        "build",
        "setup",
        "conftest",
    ];
    names.contains(&name.trim_end_matches(".py"))
}

fn listed(package: &str) -> Option<Vec<String>> {
    let (_, modules) = include_str!("../../../data/imports.tsv")
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .find(|(own, _)| *own == package)?;
    Some(modules.split(' ').filter(|module| *module != "-").map(str::to_owned).collect())
}

/// The module of a package that is named most like it, or else its largest. Below a namespace, its own package there.
fn guess(files: &Assembled, owner: usize, python: &Installation) -> Option<String> {
    let site = files.image.real(&python.site_packages)?;
    let own = || {
        files
            .image
            .below(&site)
            .filter(|(_, theirs, _)| *theirs == owner)
            .map(|(path, _, entry)| (&path[site.len() + 1..], entry))
    };
    let is_package = |folder: &str| match files.image.get(&format!("{site}/{folder}/__init__.py")) {
        Some((_, Entry::File(file))) => {
            !file.is_namespace || file.size == 0 && !["google", "nvidia", "azure"].contains(&folder)
        }
        _ => false,
    };
    let is_module = |path: &str, entry: &Entry| match entry {
        Entry::File(file) => {
            path.ends_with(".py")
                || (file.elf.is_some()
                    && path.ends_with(".so")
                    && (path.contains(".cpython-") || path.contains(".abi3.") || !path.contains('/')))
        }
        Entry::Link(_) => false,
    };
    let mut sizes: BTreeMap<String, usize> = BTreeMap::new();
    for (path, _) in own().filter(|(path, entry)| is_module(path, entry)) {
        let folder = path.match_indices('/').map(|(end, _)| &path[..end]).find(|folder| is_package(folder));
        let module =
            folder.or(path.split('.').next().filter(|stem| !stem.ends_with("__init__") && !stem.contains('/')));
        let is_name = |part: &str| {
            part.starts_with(|c: char| !c.is_ascii_digit())
                && part.chars().all(|c| c.is_alphanumeric() || c == '_')
                && !is_stray(part)
        };
        if let Some(module) = module.filter(|module| module.split('/').all(is_name)) {
            *sizes.entry(module.replace('/', ".")).or_default() += 1;
        }
    }
    let package = normal_name(&files.parts[owner].name);
    let rank = |(module, size): &(String, usize)| {
        let name = normal_name(module);
        (!module.starts_with('_'), name == package, package.contains(&name) || name.contains(&package), *size)
    };
    sizes
        .into_iter()
        .max_by_key(rank)
        .map(|(module, _)| module)
        .filter(|module| !module.starts_with('_') && !module.starts_with("nvidia"))
}

/// In the order of their Pythons and lines.
pub fn requested(plan: &Plan, known: &Known, files: &Assembled) -> Vec<Import> {
    let (environment, mut all) = (&plan.target.environment, Vec::<Import>::new());
    for python in &known.inventory.pythons {
        let venv = environment.venvs.iter().zip(&known.entry.venvs).find(|(_, venv)| venv.folder == python.folder);
        let prefixes = environment.prefixes.iter().filter(|prefix| prefix.prefix == python.folder);
        let of_conda =
            prefixes.flat_map(|prefix| &prefix.packages).map(|request| (Ecosystem::Conda, request.name.clone()));
        let of_python = venv.iter().flat_map(|(requests, venv)| {
            let roots =
                requests.roots(venv).into_iter().map(|(name, ..)| name).chain(requests.spec.imports.keys().cloned());
            roots
                .filter(|name| venv.installs(name) || requests.spec.imports.contains_key(name))
                .map(|name| (Ecosystem::Python, name))
        });
        for (ecosystem, package) in of_conda.chain(of_python) {
            let is_it =
                |part: &Part| (part.ecosystem, &part.name, &part.folder) == (Some(ecosystem), &package, &python.folder);
            let owner = files.parts.iter().position(is_it);
            let named = venv.and_then(|(requests, _)| requests.spec.imports.get(&normal_name(&package))).cloned();
            let chosen =
                named.or_else(|| listed(&package)).or_else(|| Some(Vec::from_iter(guess(files, owner?, python))));
            if chosen.as_ref().is_some_and(Vec::is_empty)
                || all.iter().any(|known| known.package == package && known.folder == python.folder)
            {
                continue;
            }
            all.push(Import {
                is_needed: files.parts.iter().any(|part| part.folder == python.folder && part.needs.contains(&package)),
                package,
                is_condas: ecosystem == Ecosystem::Conda,
                folder: python.folder.clone(),
                program: python.program.clone(),
                modules: chosen.into_iter().flatten().collect(),
            });
        }
    }
    all
}

/// Each package of this Python that compiles C when it is used, and whether it lacks a compiler and Python's headers.
pub fn compiling(known: &Known, files: &Assembled, python: &Installation) -> Vec<(Part, bool, bool)> {
    let (inventory, version) = (&known.inventory, &python.version);
    let in_files = |path: &str| files.image.real(path).and_then(|path| files.image.get(&path)).is_some();
    let on_path = |name: &str| {
        known
            .variables
            .all
            .get(RuleVariable::Path)
            .into_iter()
            .flat_map(|path| path.split(':'))
            .any(|folder| in_files(&format!("{folder}/{name}")))
    };
    let has = |name: &str| inventory.has(Ecosystem::Apt, name);
    let of_debian = (has("gcc") || has("clang")) && has("libc6-dev");
    let has_compiler = of_debian || known.variables.all.is_set("CC") || ["gcc", "clang"].into_iter().any(on_path);
    let header = format!("include/python{version}/Python.h");
    let has_headers =
        has(&format!("libpython{version}-dev")) || files.image.all().any(|(path, ..)| path.ends_with(&header));
    let own = files
        .parts
        .iter()
        .filter(|part| part.is_own && part.folder == python.folder && COMPILING.contains(&&*part.name));
    if has_compiler && has_headers {
        Vec::new()
    } else {
        own.map(|part| (part.clone(), !has_compiler, !has_headers)).collect()
    }
}
