//! What the files of a locked image tell before it is built: whether importing each requested package can work.

pub mod causes;
mod files;
mod gpu;
mod modules;
mod report;
mod unlocked;
pub mod why;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache::records;
use crate::cuda::Tables;
use crate::diagnostic::Position;
use crate::ecosystems::base::Locator;
use crate::ecosystems::python::Venv;
use crate::formats::contents::imports::{Imported, Search};
use crate::formats::contents::loader::{Fault, Loader};
use crate::formats::contents::opening::Surroundings;
use crate::formats::contents::{self, Entry};
use crate::image::plan::{LockedImage, Plan};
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

/// A fault that importing a package runs into.
#[derive(Serialize, Deserialize)]
struct ImportFault {
    /// An index into `Verdict::imports`.
    import: usize,
    module: String,
    /// The path of the file that cannot be loaded.
    file: String,
    /// The package of that file, with its version.
    owner: String,
    /// For a symbol version, the package of the library that lacks it.
    provider: Option<String>,
    fault: Fault,
    /// The import or the loader would find what a package that is built from source installs.
    is_in_reach_of_source: bool,
}

/// Two packages that write the same files of code with other bytes.
#[derive(Serialize, Deserialize)]
struct Clash {
    first: Part,
    second: Part,
    paths: Vec<String>,
}

/// A package that compiles C when it is used, in an image that cannot.
#[derive(Serialize, Deserialize)]
struct MissingCompiler {
    package: Part,
    lacks_compiler: bool,
    lacks_headers: bool,
}

/// All that the files tell of one image. It names no line, so it holds for as long as the lock's entry does.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub imports: Vec<Import>,
    faults: Vec<ImportFault>,
    clashes: Vec<Clash>,
    gpu_code: Vec<(Part, Vec<contents::GpuCode>)>,
    missing_compilers: Vec<MissingCompiler>,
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
    let is_own = |known: &&LockedImage| {
        known
            .inventory
            .artifacts
            .iter()
            .any(|one| one.origin == Origin::Lock && matches!(one.ecosystem, Ecosystem::Python | Ecosystem::Conda))
    };
    let Some(known) = Some(&plan.locked).filter(is_own) else { return Ok(Verdict::default()) };
    let named: Vec<_> = plan.target.environment.venvs.iter().map(|venv| &venv.spec.imports).collect();
    let lock = Lock::slice(&known.entry).to_text()?;
    let key = records::Verdict { lock: &lock, variables: &known.variables.all, imports: serde_json::to_value(named)? };
    locator.fetcher.cache.remember(&key, || {
        // Unpacking every Debian package takes long, and nearly all libraries are in those that are named for one.
        let verdict =
            judge(plan, known, &Summaries::of(locator, plan, known, Debs::NamedLikeLibraries)?.assemble(known));
        if !verdict.faults.is_empty() {
            return Ok(judge(plan, known, &Summaries::of(locator, plan, known, Debs::All)?.assemble(known)));
        }
        Ok(verdict)
    })
}

impl Assembled<'_> {
    fn loader(&self, known: &LockedImage, python: Option<&Installation>) -> Loader<'_> {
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

    fn search(&self, known: &LockedImage, python: &Installation) -> Search<'_> {
        let below =
            known.entry.venvs.iter().filter(|venv| venv.folder == python.folder).filter_map(|venv| venv.below.as_ref());
        let folders = [&python.site_packages].into_iter().chain(below.map(|below| &below.site_packages));
        let (version, machine) = (&python.version, known.entry.platform.machine());
        let tag = format!("{}{}{}", version.major(), version.minor(), if version.is_free_threaded { "t" } else { "" });
        let endings = vec![format!(".cpython-{tag}-{machine}-linux-gnu.so"), ".abi3.so".to_owned(), ".so".to_owned()];
        Search { image: &self.image, folders: folders.filter_map(|folder| self.image.real(folder)).collect(), endings }
    }

    /// Whether `package` needs `other`, at any depth, among the packages of the venv or prefix `folder`.
    fn needs(&self, package: &str, other: &str, folder: &str) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![package]);
        while let Some(name) = pending.pop() {
            let parts = self.parts.iter().filter(|part| part.name == name && part.folder == folder);
            pending.extend(parts.flat_map(|part| &part.needs).map(String::as_str).filter(|need| seen.insert(*need)));
        }
        seen.contains(other)
    }

    fn owner_of(&self, path: &str) -> String {
        self.image.get(path).and_then(|(owner, _)| self.parts.get(owner)).map_or(String::new(), ToString::to_string)
    }
}

fn judge(plan: &Plan, known: &LockedImage, files: &Assembled) -> Verdict {
    let mut verdict = Verdict {
        imports: modules::requested(plan, known, files),
        clashes: clashes(known, files),
        ..Verdict::default()
    };
    for python in &known.inventory.pythons {
        let (loader, search) = (files.loader(known, Some(python)), files.search(known, python));
        let is_built = |venv: &Venv| !venv.sources.is_empty() || venv.wheels.iter().any(|wheel| wheel.is_sdist());
        let surroundings = Surroundings {
            search: &search,
            loader: &loader,
            variables: &known.variables.all,
            platform: known.entry.platform,
            has_all_modules: !known.entry.lineage().into_iter().flat_map(|one| &one.venvs).any(is_built),
            stems: OnceCell::new(),
        };
        let mut opened = BTreeMap::new();
        for (place, import) in verdict.imports.iter().enumerate().filter(|(_, import)| import.folder == python.folder) {
            for module in &import.modules {
                let Imported { extensions, openers } = search.imported(module);
                let of_opener =
                    |name: &String| opened.entry(name.clone()).or_insert_with(|| surroundings.fault_of(name)).clone();
                for (file, fault) in loader.load(&extensions).into_iter().chain(openers.iter().find_map(of_opener)) {
                    let provider =
                        if let Fault::Version { library, .. } = &fault { Some(files.owner_of(library)) } else { None };
                    let searched = loader.searched_folders(extensions.iter().chain([&file]));
                    verdict.faults.push(ImportFault {
                        import: place,
                        module: module.clone(),
                        owner: files.owner_of(&file),
                        file: format!("/{file}"),
                        provider,
                        fault,
                        is_in_reach_of_source: reaches_source(known, files, import, &searched),
                    });
                }
            }
        }
        verdict.missing_compilers.extend(modules::missing_compilers(known, files, python));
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

/// Whether the imported package needs one that is built from source, or the loader searches where such a one installs.
fn reaches_source(known: &LockedImage, files: &Assembled, import: &Import, searched: &[String]) -> bool {
    known.entry.lineage().into_iter().flat_map(|one| &one.venvs).any(|venv| {
        let sdists = venv.wheels.iter().filter(|wheel| wheel.is_sdist()).map(|wheel| &wheel.name);
        let built: Vec<&str> =
            sdists.chain(venv.sources.iter().map(|source| &source.name)).map(|name| &**name).collect();
        let real = |folder: &str| files.image.real(folder).map(PathBuf::from);
        let (prefix, site) = (real(&venv.folder), real(&venv.installation().site_packages));
        let may_be_filled = |folder: PathBuf| {
            let is_below = |above: &Option<PathBuf>| above.as_ref().is_some_and(|above| folder.starts_with(above));
            // In site-packages, a folder with locked files is their package's own.
            let is_taken =
                Some(&folder) != site.as_ref() && files.image.below(&folder.to_string_lossy()).next().is_some();
            is_below(&prefix) && !(is_below(&site) && is_taken)
        };
        let is_needed = |name: &&str| venv.folder == import.folder && files.needs(&import.package, name, &venv.folder);
        !built.is_empty()
            && (built.iter().any(is_needed) || searched.iter().filter_map(|folder| real(folder)).any(may_be_filled))
    })
}

/// Only libraries count, and modules that are in use. Stray tests at the top of site-packages clash all the time.
fn clashes(known: &LockedImage, files: &Assembled) -> Vec<Clash> {
    let mut used: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
    let mut all: BTreeMap<(usize, usize), BTreeSet<String>> = BTreeMap::new();
    for (path, first, second) in &files.image.overwritten {
        let (ours, theirs) = (&files.parts[*first], &files.parts[*second]);
        let inner = path.split_once("-packages/").map_or(path.as_str(), |(_, inner)| inner);
        let is_code = [".py", ".so"].iter().any(|ending| inner.ends_with(ending)) || inner.contains(".so.");
        let mut is_used_by = |owner: usize| {
            let modules = used.entry(owner).or_insert_with(|| modules::used_by(known, files, owner));
            inner.split(['/', '.']).next().is_some_and(|top| modules.contains(top))
        };
        let is_module = inner.ends_with(".py") && inner != path;
        // A replaced package is told as that, and NVIDIA's builds for two CUDA majors by the CUDA rules.
        let stem = |part: &Part| crate::cuda::without_cuda_suffix(&part.name).to_owned();
        let is_told = ours.ecosystem != theirs.ecosystem && theirs.replaces || stem(ours) == stem(theirs);
        let are_packages =
            [ours, theirs].iter().all(|part| matches!(part.ecosystem, Some(Ecosystem::Python | Ecosystem::Conda)));
        if is_code
            && !is_told
            && are_packages
            && theirs.is_own
            && !theirs.needs.contains(&ours.name)
            && !ours.needs.contains(&theirs.name)
            && (!is_module || is_used_by(*first) || is_used_by(*second))
        {
            all.entry((*first, *second)).or_default().insert(inner.to_owned());
        }
    }
    all.into_iter()
        .map(|((first, second), paths)| Clash {
            first: files.parts[first].clone(),
            second: files.parts[second].clone(),
            paths: Vec::from_iter(paths),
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
