//! Solves first specs one after another, until one suits the project and its GPU.

use anyhow::Result;

use super::{Context, first_python};
use crate::container::engine::gpus;
use crate::cuda::{Stack, Tables, ToolkitKind, without_cuda_suffix};
use crate::diagnostic::{Blame, Code, Diagnostic, Report, Severity};
use crate::host::console;
use crate::lock::Lock;
use crate::lock::inventory::Inventory;
use crate::lock::resolve::{self, Mode};
use crate::model::{Arch, FrameworkName, Number, Release, wording};
use crate::project::starter::{Gpu, HostCompiler, Starter, Toolkit, Torch};
use crate::spec::{BaseSpec, Root};

/// Stands for the GPU of this machine.
pub const OWN_GPU: &str = "auto";
/// The conda package with which `-lcuda` links where there is no driver.
const DRIVER_STUB: &str = "cuda-driver-dev";
/// Each takes a few seconds.
const MOST_TRIALS: usize = 12;
/// What another toolkit, or another build of the framework, may mend.
const OF_CUDA: [Code; 10] = [
    Code::CpuFramework,
    Code::FrameworkCuda,
    Code::GpuNotCovered,
    Code::DriverTooOld,
    Code::CudaMajorMismatch,
    Code::WheelCudaMismatch,
    Code::HostCompiler,
    Code::PtxasKnownBad,
    Code::KnownBad,
    Code::ArchUnsupported,
];
const OF_PYTHON: [Code; 3] = [Code::NoWheel, Code::PythonUnsolvable, Code::FrameworkPython];

struct Trial {
    starter: Starter,
    report: Report,
    stack: Option<Stack>,
}

impl Trial {
    /// An extension for the framework compiles only with the framework's own major.
    fn suits_gpu(&self) -> bool {
        let toolkits = || self.stack.iter().flat_map(|stack| &stack.toolkits);
        let of_wheels: Vec<u32> =
            toolkits().filter(|own| own.kind == ToolkitKind::Wheels).map(|own| own.series.major()).collect();
        let is_of_one_major =
            of_wheels.is_empty() || toolkits().next().is_some_and(|own| of_wheels.contains(&own.series.major()));
        is_of_one_major && !self.report.has_errors() && !self.has(&OF_CUDA)
    }

    /// JAX and TensorFlow get their CUDA through an extra, which no choice of toolkit adds.
    fn lacks_only_gpu_build(&self) -> bool {
        let has_torch = self.stack.as_ref().is_some_and(|stack| stack.framework_wheel(FrameworkName::Torch).is_some());
        let mut findings = self.report.iter().filter(|finding| finding.severity != Severity::Note).peekable();
        !has_torch && findings.peek().is_some() && findings.all(|finding| finding.code == Code::CpuFramework)
    }

    fn has(&self, codes: &[Code]) -> bool {
        self.report.iter().any(|finding| finding.severity != Severity::Note && codes.contains(&finding.code))
    }
}

pub struct Chosen {
    pub starter: Starter,
    pub report: Report,
    /// It has no errors, or only such as are in the project's own files, which takes a spec to mend.
    pub is_worth_writing: bool,
}

pub struct Solver<'a> {
    pub context: &'a Context,
    pub root: &'a Root,
    pub tables: Tables,
}

impl Solver<'_> {
    fn solve(&self, starter: Starter) -> Trial {
        let project = match first_python::load(self.root, &starter) {
            Ok(project) => project,
            Err(report) => return Trial { starter, report, stack: None },
        };
        let targets: Vec<_> = project.targets().collect();
        let solved = resolve::resolve(
            &project,
            self.context.locator(),
            &Lock::default(),
            &targets,
            &Mode::Check { frugal: true },
        );
        let locked = targets.first().and_then(|target| solved.lock.get(target));
        let stack =
            locked.map(|locked| Stack::read(Inventory::of_locked(locked).active(), &locked.base.env, &self.tables));
        Trial { starter, report: solved.report, stack }
    }

    /// Does without a library that conda lacks for this toolkit, and takes conda's compiler where the system's will not do.
    fn solve_toolkit(&self, starter: Starter) -> Trial {
        let trial = self.solve(starter.clone());
        let Some(Toolkit::FromConda { series, mut compiler, mut libraries }) = starter.toolkit.clone() else {
            return trial;
        };
        let errors = || trial.report.iter().filter(|finding| finding.is_error());
        let is_blamed =
            |name: &str| errors().any(|error| error.at.as_ref().is_some_and(|at| at.text().starts_with(name)));
        if let Some(place) = libraries.iter().position(|library| is_blamed(library)) {
            libraries.remove(place);
        } else if compiler == HostCompiler::System
            && (trial.has(&[Code::HostCompiler]) || is_blamed("cuda-nvcc-impl") || is_blamed("g++"))
        {
            compiler = HostCompiler::Conda(self.tables.newest_gcc(&series));
        } else {
            return trial;
        }
        self.solve_toolkit(Starter { toolkit: Some(Toolkit::FromConda { series, compiler, libraries }), ..starter })
    }

    /// The newest Debian whose glibc and g++ the best toolkit for this GPU takes.
    pub fn base_for(&self, gpu: &Gpu, cuda: Option<&Number>) -> Result<BaseSpec, Diagnostic> {
        let best = self.series(gpu, cuda)?.into_iter().next();
        let is_refused = |series: Number| {
            let of_newest = Number::leading(Release::Trixie.glibc());
            self.tables
                .glibc
                .iter()
                .any(|row| row.cuda.allows(&series) && of_newest.as_ref().is_some_and(|own| row.glibc.allows(own)))
        };
        Ok(BaseSpec::Bootstrap(if best.is_some_and(is_refused) { Release::Bookworm } else { Release::Trixie }))
    }

    /// Takes the Python that suits the requirements best. On an image, that is the image's own wherever it will do.
    /// Fails if a file of the project cannot be read.
    pub fn for_python(&self, starter: Starter) -> Result<first_python::Chosen, Report> {
        let as_it_is = |starter, findings| first_python::Chosen { starter, findings, packages: Vec::new() };
        let project = match first_python::load(self.root, &starter) {
            Ok(project) => project,
            // The project's own tool mends that, and the spec will then be right.
            Err(report) if report.iter().all(|own| !own.is_error() || own.code == Code::LockStale) => {
                return Ok(as_it_is(
                    starter,
                    report.into_iter().filter(Diagnostic::is_error).map(Diagnostic::softened).collect(),
                ));
            }
            Err(report) => return Err(report),
        };
        let has_own = starter.python.as_ref().is_some_and(|python| python.version.is_none());
        if has_own && !self.solve(starter.clone()).has(&OF_PYTHON) {
            return Ok(as_it_is(starter, Vec::new()));
        }
        Ok(first_python::choose(self.context, self.root, starter, &project))
    }

    /// A GPU by its name. It gets this machine's driver if the machine has one like it.
    pub fn gpu(&self, name: &str) -> Result<Gpu, Diagnostic> {
        let (own, named) = (gpus::on_host(), self.tables.capability(name));
        let capability_of = |gpu: &gpus::Gpu| gpu.capability.clone().or_else(|| self.tables.capability(&gpu.name));
        let own = own.iter().find(|gpu| name == OWN_GPU || (named.is_some() && capability_of(gpu) == named));
        let unknown = || match name {
            OWN_GPU => Diagnostic::usage("nvidia-smi tells of no GPU on this machine")
                .help("name the GPU that the image is for, as in `--gpu H100`"),
            _ => {
                let near = wording::closest(name, self.tables.gpus.iter().map(|row| &*row.name));
                let help = near.map_or("give its compute capability, as in `--gpu 9.0`".to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
                Diagnostic::usage(format!("the GPU `{name}` is not known")).help(help)
            }
        };
        let capability = named.or(own.and_then(capability_of)).ok_or_else(unknown)?;
        let arch: Arch = format!("sm_{}{}", capability.major(), capability.minor()).parse().map_err(|_| unknown())?;
        let name = match own.filter(|_| name == OWN_GPU) {
            Some(gpu) if self.tables.gpu(&gpu.name).is_some() => gpu.name.clone(),
            Some(_) => capability.to_string(),
            None => name.trim().to_owned(),
        };
        Ok(Gpu { name, arch, driver: own.map(|gpu| gpu.driver.clone()) })
    }

    fn series(&self, gpu: &Gpu, wanted: Option<&Number>) -> Result<Vec<Number>, Diagnostic> {
        // With `--cuda`, the rules judge the driver, which may run a later minor too.
        let all = self.tables.series_for(gpu.arch, gpu.driver.as_ref().filter(|_| wanted.is_none()));
        let fitting: Vec<Number> = all
            .iter()
            .filter(|series| wanted.is_none_or(|wanted| series.against(&wanted.cut(2)).is_eq()))
            .cloned()
            .collect();
        let driver = gpu.driver.as_ref().map_or(String::new(), |driver| format!(" with the driver {driver}"));
        match wanted {
            _ if !fitting.is_empty() => Ok(fitting),
            Some(wanted) if !all.is_empty() => Err(Diagnostic::error(
                Code::ArchUnsupported,
                format!("conda-forge has no CUDA {wanted} that compiles for {} ({})", gpu.name, gpu.arch),
            )
            .help(format!("choose from {}", wording::join(all, ", ")))),
            _ => Err(Diagnostic::error(
                Code::ArchUnsupported,
                format!("conda-forge has no toolkit for {} ({}){driver}", gpu.name, gpu.arch),
            )
            .help("take one of NVIDIA's images with `--base`")),
        }
    }

    /// The toolkits and builds of the framework that are worth solving, the best first.
    fn choices(&self, series: &[Number], stack: Option<&Stack>) -> Vec<(Number, Torch)> {
        let of_wheels = stack
            .into_iter()
            .flat_map(|stack| &stack.toolkits)
            .find(|toolkit| toolkit.kind == ToolkitKind::Wheels)
            .map(|toolkit| &toolkit.series);
        let plain = |series: &Number| (series.clone(), Torch::AsAsked);
        let mut all: Vec<_> = series.iter().filter(|own| Some(*own) == of_wheels).map(plain).collect();
        let has_torch = stack.is_some_and(|stack| stack.framework_wheel(FrameworkName::Torch).is_some());
        let with_index = series.iter().filter(|own| {
            has_torch && Some(*own) != of_wheels && !self.tables.torch_releases(|cuda| cuda == *own).is_empty()
        });
        all.extend(with_index.take(2).map(|own| (own.clone(), Torch::BuiltFor(own.clone()))));
        let of_major = series
            .iter()
            .filter(|own| Some(*own) != of_wheels && of_wheels.is_none_or(|theirs| theirs.major() == own.major()));
        all.extend(of_major.take(3).map(plain));
        for best in series.first().filter(|_| has_torch).into_iter() {
            let releases = self.tables.torch_releases(|cuda| cuda.major() == best.major());
            all.extend(releases.into_iter().map(|release| (best.clone(), Torch::Release(release))));
        }
        all.extend(series.first().filter(|_| all.is_empty()).map(plain));
        all
    }

    pub fn for_gpu(&self, starter: Starter, gpu: Gpu, cuda: Option<&Number>) -> Result<Chosen> {
        let is_empty =
            starter.python.is_none() && starter.conda_file.is_none() && matches!(starter.base, BaseSpec::Bootstrap(_));
        let bare = if is_empty {
            Trial { starter, report: Report::default(), stack: None }
        } else {
            self.solve(self.for_python(starter)?.starter)
        };
        let (stack, starter) = (bare.stack.as_ref(), Starter { gpu: Some(gpu.clone()), ..bare.starter });
        let is_wanted = |series: &Number| cuda.is_none_or(|wanted| series.against(&wanted.cut(2)).is_eq());
        let present = stack
            .and_then(Stack::toolkit)
            .filter(|own| own.has_nvcc && own.kind != ToolkitKind::Wheels && is_wanted(&own.series));
        let candidates: Vec<Starter> = match present {
            Some(_) => vec![Starter { toolkit: Some(Toolkit::Present), ..starter }],
            None => {
                // The wheels of a framework bring some of the libraries, with their headers.
                let wheels =
                    || stack.iter().flat_map(|stack| &stack.wheels).map(|wheel| without_cuda_suffix(&wheel.name));
                let lacking =
                    starter.cuda_libraries.iter().filter(|library| wheels().all(|name| name != library.wheel));
                let libraries: Vec<_> = [DRIVER_STUB].into_iter().chain(lacking.map(|own| own.conda_package)).collect();
                let with = |(series, torch): (Number, Torch)| Starter {
                    toolkit: Some(Toolkit::FromConda {
                        series,
                        compiler: HostCompiler::System,
                        libraries: libraries.clone(),
                    }),
                    ..starter.with_python(|python| python.torch = torch)
                };
                self.choices(&self.series(&gpu, cuda)?, stack).into_iter().map(with).collect()
            }
        };
        let mut trials = Vec::new();
        // No toolkit mends what is wrong with the project's own files.
        let is_own = |finding: &Diagnostic| {
            finding.is_error() && !OF_CUDA.contains(&finding.code) && finding.code.blame() == Blame::Project
        };
        let is_broken = bare.report.iter().any(is_own);
        for candidate in candidates.into_iter().take(if is_broken { 1 } else { MOST_TRIALS }) {
            let trial = self.solve_toolkit(candidate);
            if trial.suits_gpu() || trial.lacks_only_gpu_build() {
                trials = vec![trial];
                break;
            }
            trial.report.iter().for_each(|finding| console::detail(format!("a choice is passed over: {finding}")));
            trials.push(trial);
        }
        let best = anyhow::Context::context(
            trials.into_iter().min_by_key(|trial| trial.report.has_errors()),
            "there was nothing to solve",
        )?;
        // No toolkit gives the project's requirements a build for the GPU.
        let is_for_cpu =
            best.report.iter().filter(|finding| finding.is_error()).all(|error| error.code == Code::CpuFramework);
        Ok(Chosen { starter: best.starter, is_worth_writing: is_broken || is_for_cpu, report: best.report })
    }
}
