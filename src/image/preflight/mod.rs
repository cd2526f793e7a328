//! What the files of a locked image tell before it is built: whether importing each requested package can work.

pub mod causes;
mod files;
mod gpu;
mod modules;
mod report;
pub mod why;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cuda::Tables;
use crate::diagnostic::Position;
use crate::ecosystems::base::Locator;
use crate::formats::contents::imports::Search;
use crate::formats::contents::loader::{Fault, Loader};
use crate::formats::contents::{self, Entry};
use crate::image::plan::{Known, Plan};
use crate::lock::Lock;
use crate::model::{Ecosystem, Installation, Origin};
use files::{Assembled, Debs, Part, Summaries};
pub use report::findings;

/// A package that the project asks for by name, in one Python.
#[derive(Clone, Serialize, Deserialize)]
pub struct Import {
    pub package: String,
    /// A conda package, or else a Python one.
    pub is_condas: bool,
    /// The folder of its Python.
    pub folder: String,
    pub program: String,
    /// Empty for one that is built from source, whose files are not known before.
    pub modules: Vec<String>,
    /// Another package needs it, so its line may only be a pin.
    pub is_needed: bool,
}

/// A fault that importing a package meets.
#[derive(Serialize, Deserialize)]
struct Met {
    import: usize,
    module: String,
    /// The file that it is met in, and that file's package.
    file: (String, String),
    /// For a symbol version, the package of the library that lacks it.
    provider: Option<String>,
    fault: Fault,
}

/// All that the files tell of one image. It names no line, so it holds for as long as the lock's entry does.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub imports: Vec<Import>,
    met: Vec<Met>,
    /// Two packages, and the files of code that both write with other bytes.
    clashes: Vec<(Part, Part, Vec<String>)>,
    gpu_code: Vec<(Part, Vec<contents::GpuCode>)>,
    /// Each package that compiles C when it is used, and whether a compiler and the headers are missing.
    compiling: Vec<(Part, bool, bool)>,
}

impl Import {
    pub fn test_name(&self) -> String {
        let place = if matches!(&*self.folder, "/opt/venv" | "/opt/conda") {
            String::new()
        } else {
            format!(" in {}", self.folder)
        };
        format!("{} imports{place}", self.package)
    }

    /// Where it is asked for.
    pub fn position<'a>(&self, plan: &'a Plan) -> &'a Position {
        let kind = if self.is_condas { Ecosystem::Conda } else { Ecosystem::Python };
        report::position(plan, kind, &self.package, &self.folder)
    }
}

/// An image without Python or conda packages of its own has nothing to be read for.
pub fn examine(locator: Locator, plan: &Plan) -> Result<Verdict> {
    let is_own = |known: &&Known| {
        known
            .inventory
            .artifacts
            .iter()
            .any(|one| one.origin == Origin::Lock && matches!(one.ecosystem, Ecosystem::Python | Ecosystem::Conda))
    };
    let Some(known) = plan.locked.as_ref().filter(is_own) else { return Ok(Verdict::default()) };
    let named: Vec<_> = plan.target.environment.venvs.iter().map(|venv| &venv.spec.imports).collect();
    let key = (
        "verdict",
        contents::FORM,
        env!("CARGO_PKG_VERSION"),
        Lock::slice(&known.entry).to_text()?,
        &known.variables.all,
        named,
    );
    locator.fetcher.cache.remember(&key, || {
        // Unpacking every Debian package takes long, and nearly all libraries are in those that are named for one.
        let verdict = judge(plan, known, &Summaries::of(locator, plan, known, Debs::OfLibraries)?.assemble(known));
        if verdict.met.iter().any(|met| matches!(met.fault, Fault::Missing { .. })) {
            return Ok(judge(plan, known, &Summaries::of(locator, plan, known, Debs::All)?.assemble(known)));
        }
        Ok(verdict)
    })
}

impl Assembled<'_> {
    fn loader(&self, known: &Known, python: Option<&Installation>) -> Loader<'_> {
        let venv = known
            .entry
            .lineage()
            .into_iter()
            .flat_map(|one| &one.venvs)
            .rfind(|venv| python.is_some_and(|own| own.folder == venv.folder));

        let program = match (venv, python) {
            (Some(venv), _) => venv.interpreter(),
            (None, python) => python.map_or(String::new(), |own| own.program.clone()),
        };
        Loader::new(&self.image, &program, &known.variables.all, known.entry.platform, known.entry.libc().glibc())
    }

    fn search(&self, known: &Known, python: &Installation) -> Search<'_> {
        let below =
            known.entry.venvs.iter().filter(|venv| venv.folder == python.folder).filter_map(|venv| venv.below.as_ref());
        let folders = [&python.site_packages].into_iter().chain(below.map(|below| &below.site_packages));
        let (version, machine) = (&python.version, known.entry.platform.machine());
        let tag = format!("{}{}{}", version.major(), version.minor(), if version.is_free_threaded { "t" } else { "" });
        let endings = vec![format!(".cpython-{tag}-{machine}-linux-gnu.so"), ".abi3.so".to_owned(), ".so".to_owned()];
        Search { image: &self.image, folders: folders.filter_map(|folder| self.image.real(folder)).collect(), endings }
    }

    fn owner_of(&self, path: &str) -> String {
        self.image.get(path).and_then(|(owner, _)| self.parts.get(owner)).map_or(String::new(), ToString::to_string)
    }
}

fn judge(plan: &Plan, known: &Known, files: &Assembled) -> Verdict {
    let mut verdict =
        Verdict { imports: modules::requested(plan, known, files), clashes: clashes(files), ..Verdict::default() };
    for python in &known.inventory.pythons {
        let (loader, search) = (files.loader(known, Some(python)), files.search(known, python));
        for (place, import) in verdict.imports.iter().enumerate().filter(|(_, import)| import.folder == python.folder) {
            for module in &import.modules {
                for (file, fault) in loader.load(&search.extensions(module)) {
                    let provider =
                        if let Fault::Version { library, .. } = &fault { Some(files.owner_of(library)) } else { None };
                    verdict.met.push(Met {
                        import: place,
                        module: module.clone(),
                        file: (format!("/{file}"), files.owner_of(&file)),
                        provider,
                        fault,
                    });
                }
            }
        }
        verdict.compiling.extend(modules::compiling(known, files, python));
    }
    let mut code: BTreeMap<usize, Vec<contents::GpuCode>> = BTreeMap::new();
    for (_, owner, entry) in files.image.all().filter(|(_, owner, _)| files.parts[*owner].is_own) {
        if let Entry::File(contents::File { elf: Some(elf), .. }) = entry {
            code.entry(owner).or_default().extend(elf.gpu_code.iter().cloned());
        }
    }
    verdict.gpu_code = code
        .into_iter()
        .filter(|(_, code)| !code.is_empty())
        .map(|(owner, code)| (files.parts[owner].clone(), code))
        .collect();
    verdict
}

/// Only modules and libraries count. Stray tests and licences at the top of site-packages clash all the time, and harm nobody.
fn clashes(files: &Assembled) -> Vec<(Part, Part, Vec<String>)> {
    let mut all: BTreeMap<(usize, usize), BTreeSet<String>> = BTreeMap::new();
    for (path, first, second) in &files.image.overwritten {
        let (ours, theirs) = (&files.parts[*first], &files.parts[*second]);
        let inner = path.split_once("-packages/").map_or(path.as_str(), |(_, inner)| inner);
        let is_code = [".py", ".so"].iter().any(|ending| inner.ends_with(ending)) || inner.contains(".so.");
        let is_stray = inner.split('/').next().is_some_and(modules::is_stray) || inner.starts_with("__init__");
        // A replaced package is told as that, and NVIDIA's builds for two CUDA majors by the CUDA rules.
        let stem = |part: &Part| crate::cuda::without_cuda_suffix(&part.name).to_owned();
        let is_told = ours.ecosystem != theirs.ecosystem && theirs.replaces || stem(ours) == stem(theirs);
        let are_packages =
            [ours, theirs].iter().all(|part| matches!(part.ecosystem, Some(Ecosystem::Python | Ecosystem::Conda)));
        if is_code
            && !is_stray
            && !is_told
            && are_packages
            && theirs.is_own
            && !theirs.needs.contains(&ours.name)
            && !ours.needs.contains(&theirs.name)
        {
            all.entry((*first, *second)).or_default().insert(inner.to_owned());
        }
    }
    all.into_iter()
        .map(|((first, second), paths)| {
            (files.parts[first].clone(), files.parts[second].clone(), paths.into_iter().collect())
        })
        .collect()
}

/// What the rules need beside the files.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub locator: Locator<'a>,
    pub project: &'a crate::project::Project,
    pub lock: &'a Lock,
}

impl Context<'_> {
    fn tables(&self) -> &Tables {
        &self.project.tables
    }
}
