//! Which packages are imported, and which module stands for each.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{Assembled, Part};
use super::{Import, MissingCompiler};
use crate::ecosystems::python::normal_name;
use crate::formats::contents::Entry;
use crate::image::plan::{LockedImage, Plan};
use crate::model::{Ecosystem, Installation, RuleVariable};

/// By their own documentation, these compile C against Python's headers when they first run a kernel.
const COMPILE_AT_RUN_TIME: [&str; 3] = ["triton", "pytorch-triton", "deepspeed"];

fn listed(package: &str) -> Option<Vec<String>> {
    let (_, modules) = include_str!("../../../data/imports.tsv")
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .find(|(own, _)| *own == package)?;
    Some(modules.split(' ').filter(|module| *module != "-").map(str::to_owned).collect())
}

/// The top-level modules that importing a file is sure to import.
fn imported_by(entry: &Entry) -> impl Iterator<Item = &str> {
    let imports = if let Entry::File(file) = entry { &file.imports[..] } else { &[] };
    imports.iter().filter_map(|import| import.split(['.', ':']).next())
}

/// The top-level modules that stand for a package, and those that they import.
pub fn used_by(known: &LockedImage, files: &Assembled, owner: usize) -> BTreeSet<String> {
    let part = &files.parts[owner];
    let Some(python) = known.inventory.pythons.iter().find(|python| python.folder == part.folder) else {
        return BTreeSet::new();
    };
    let modules = listed(&part.name).unwrap_or_else(|| Vec::from_iter(main_module(files, owner, python)));
    let tops: BTreeSet<&str> = modules.iter().filter_map(|module| module.split('.').next()).collect();
    let is_in_top = |path: &str| {
        path.split_once("-packages/")
            .and_then(|(_, inner)| inner.split(['/', '.']).next())
            .is_some_and(|top| tops.contains(top))
    };
    let code = files.image.all().filter(|(path, theirs, _)| *theirs == owner && is_in_top(path));
    code.flat_map(|(.., entry)| imported_by(entry)).chain(tops.iter().copied()).map(str::to_owned).collect()
}

/// A module that a package installs.
#[derive(Default)]
struct Candidate<'a> {
    files: usize,
    bytes: u64,
    imports: BTreeSet<&'a str>,
}

/// The module of a package that is named most like it. Failing that, its largest among those that import none of the
/// others, as its tests and examples do. Below a namespace, its own package there.
fn main_module(files: &Assembled, owner: usize, python: &Installation) -> Option<String> {
    let (site, package) = (files.image.real(&python.site_packages)?, normal_name(&files.parts[owner].name));
    // A file that another package has written over with the same name is this package's too.
    let overwritten = files.image.overwritten.iter().filter(|(_, first, _)| *first == owner);
    let overwritten: BTreeSet<&str> = overwritten.map(|(path, ..)| path.as_str()).collect();
    let own = || {
        files
            .image
            .below(&site)
            .filter(|(path, theirs, _)| *theirs == owner || overwritten.contains(path))
            .map(|(path, _, entry)| (&path[site.len() + 1..], entry))
    };
    let has_modules = |folder: &str| {
        own().any(|(path, _)| path.rsplit_once('/').is_some_and(|(own, name)| own == folder && name != "__init__.py"))
    };
    // As `nvidia` is for nvidia-nccl: it only starts the package's name, and holds nothing but folders.
    let is_shared = |folder: &str| {
        package.starts_with(&format!("{}-", normal_name(&folder.replace('/', "-")))) && !has_modules(folder)
    };
    let mut packages: BTreeMap<&str, bool> = BTreeMap::new();
    let is_package = |folder: &str| match files.image.get(&format!("{site}/{folder}/__init__.py")) {
        Some((_, Entry::File(file))) => {
            !file.is_namespace || (file.size == 0 && !is_shared(folder)) || (file.is_bare && has_modules(folder))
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
    let mut candidates: BTreeMap<String, Candidate> = BTreeMap::new();
    for (path, entry) in own().filter(|(path, entry)| is_module(path, entry)) {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        let folder = folders.find(|folder| *packages.entry(folder).or_insert_with(|| is_package(folder)));
        let module =
            folder.or(path.split('.').next().filter(|stem| !stem.ends_with("__init__") && !stem.contains('/')));
        let is_name = |part: &str| {
            part.starts_with(|c: char| !c.is_ascii_digit()) && part.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        if let Some(module) = module.filter(|module| module.split('/').all(is_name)) {
            let candidate = candidates.entry(module.replace('/', ".")).or_default();
            candidate.files += 1;
            candidate.bytes += if let Entry::File(file) = entry { file.size } else { 0 };
            candidate.imports.extend(imported_by(entry));
        }
    }
    // Below a namespace, an empty package only holds libraries or data.
    candidates.retain(|module, candidate| !module.starts_with('_') && (candidate.bytes > 0 || !module.contains('.')));
    let rank = |(module, candidate): &(&String, &Candidate)| {
        let name = normal_name(module);
        let uses_another = candidate.imports.iter().any(|other| other != *module && candidates.contains_key(*other));
        (name == package, package.contains(&name) || name.contains(&package), !uses_another, candidate.files)
    };
    let (module, _) = candidates.iter().max_by_key(rank)?;
    Some(inside_bare_package(files, &site, module).unwrap_or(module.clone()))
}

/// What people import of a package that is itself empty: its module of the same name, or else its only public one.
fn inside_bare_package(files: &Assembled, site: &str, package: &str) -> Option<String> {
    let folder = format!("{site}/{}", package.replace('.', "/"));
    let (_, Entry::File(top)) = files.image.get(&format!("{folder}/__init__.py"))? else { return None };
    let paths = files.image.below(&folder).map(|(path, ..)| &path[folder.len() + 1..]);
    let names = paths
        .filter_map(|path| path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")).or(path.strip_suffix(".so")));
    let public: BTreeSet<&str> = names
        .filter(|name| !name.contains('/') && !name.starts_with('_'))
        .filter_map(|name| name.split('.').next())
        .collect();
    let own = package.rsplit('.').next().filter(|own| public.contains(own));
    let inner = own.or(public.first().copied().filter(|_| public.len() == 1)).filter(|_| top.is_bare)?;
    Some(format!("{package}.{inner}"))
}

/// In the order of their Pythons and lines.
pub fn requested(plan: &Plan, known: &LockedImage, files: &Assembled) -> Vec<Import> {
    let (environment, mut all) = (&plan.target.environment, Vec::<Import>::new());
    for python in &known.inventory.pythons {
        let venv = environment.venvs.iter().zip(&known.entry.venvs).find(|(_, venv)| venv.folder == python.folder);
        let prefixes = environment.prefixes.iter().filter(|prefix| prefix.prefix == python.folder);
        // Of the files that a project's own lock names, those that nothing needs are what the project has asked for.
        let needed: BTreeSet<&str> =
            known.entry.in_prefix(&python.folder).into_iter().flat_map(|own| own.needs()).collect();
        let requests = prefixes.flat_map(|prefix| prefix.packages_for(known.entry.platform));
        let requests = requests.filter(|request| request.file.is_none() || !needed.contains(&*request.name));
        let of_conda = requests.map(|request| (Ecosystem::Conda, request.name.clone()));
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
                named.or_else(|| listed(&package)).or_else(|| Some(Vec::from_iter(main_module(files, owner?, python))));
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

/// The packages of this Python that compile C when they are used, if the image lacks a compiler or Python's headers.
pub fn missing_compilers(known: &LockedImage, files: &Assembled, python: &Installation) -> Vec<MissingCompiler> {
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
    let has = |name: &str| inventory.has_system_package(name);
    let of_debian = (has("gcc") || has("clang")) && has("libc6-dev");
    let has_compiler = of_debian || known.variables.all.is_set("CC") || ["gcc", "clang"].into_iter().any(on_path);
    let header = format!("include/python{version}/Python.h");
    let has_headers =
        has(&format!("libpython{version}-dev")) || files.image.all().any(|(path, ..)| path.ends_with(&header));
    let own = files
        .parts
        .iter()
        .filter(|part| part.is_own && part.folder == python.folder && COMPILE_AT_RUN_TIME.contains(&&*part.name));
    if has_compiler && has_headers {
        Vec::new()
    } else {
        own.map(|part| MissingCompiler {
            package: part.clone(),
            lacks_compiler: !has_compiler,
            lacks_headers: !has_headers,
        })
        .collect()
    }
}
