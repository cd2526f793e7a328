//! One view of an image's CUDA stack, whether it comes from NVIDIA's packages, Debian's, wheels or the base's variables.

use std::collections::BTreeMap;
use std::fmt;

use super::Tables;
use super::tables::{ComponentBuild, ToolkitRelease};
use crate::ecosystems::system;
use crate::ecosystems::system::Version;
use crate::model::{Artifact, Compiler, Ecosystem, FrameworkName, KnownVariables, Number, RuleVariable};
use crate::spec::Framework;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Cuda,
    Ptxas,
    Cudnn,
    Nccl,
    Tensorrt,
}

impl std::str::FromStr for Component {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::Cuda, Self::Ptxas, Self::Cudnn, Self::Nccl, Self::Tensorrt];
        all.into_iter()
            .find(|one| one.to_string().eq_ignore_ascii_case(text))
            .ok_or(format!("`{text}` is not cuda, ptxas, cudnn, nccl or tensorrt"))
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA",
            Self::Ptxas => "ptxas",
            Self::Cudnn => "cuDNN",
            Self::Nccl => "NCCL",
            Self::Tensorrt => "TensorRT",
        })
    }
}

/// A component, and the package or wheel that brings it.
#[derive(Clone, Debug)]
pub struct Part {
    pub component: Component,
    pub version: Number,
    pub package: String,
    pub is_wheel: bool,
    /// The prefix of a conda package.
    pub prefix: Option<String>,
}

/// The `12.3` of a name such as `cuda-nvcc-12-3`.
fn series_after(name: &str, prefix: &str) -> Option<Number> {
    name.strip_prefix(prefix)?.replace('-', ".").parse().ok().filter(|series: &Number| series.parts().len() == 2)
}

impl Part {
    /// The component whose program or run-time library a package of this name has.
    pub fn component_of(name: &str) -> Option<Component> {
        let after_major = |prefix: &str| {
            name.strip_prefix(prefix)
                .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
                .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()))
        };
        match () {
            () if series_after(name, "cuda-nvcc-").is_some() || name == "nvidia-cuda-toolkit" => Some(Component::Ptxas),
            () if after_major("libcudnn").is_some_and(|rest| rest.is_empty() || rest.starts_with("-cuda-")) => {
                Some(Component::Cudnn)
            }
            () if name == "libnccl" || after_major("libnccl") == Some("") => Some(Component::Nccl),
            () if after_major("libnvinfer") == Some("") => Some(Component::Tensorrt),
            () => None,
        }
    }

    pub fn of_package(name: &str, upstream: &str) -> Option<Self> {
        Some(Self {
            component: Self::component_of(name)?,
            version: Number::leading(upstream)?,
            package: name.to_owned(),
            is_wheel: false,
            prefix: None,
        })
    }

    fn of_wheel(wheel: &Artifact) -> Option<Self> {
        let component = match without_cuda_suffix(&wheel.name) {
            "nvidia-cuda-nvcc" => Component::Ptxas,
            "nvidia-cudnn" => Component::Cudnn,
            "nvidia-nccl" => Component::Nccl,
            "tensorrt" | "tensorrt-libs" => Component::Tensorrt,
            _ => return None,
        };
        Some(Self {
            component,
            version: Number::leading(&wheel.version)?,
            package: wheel.name.to_string(),
            is_wheel: true,
            prefix: None,
        })
    }
}

/// `nvidia-cudnn` of `nvidia-cudnn-cu12`.
pub fn without_cuda_suffix(name: &str) -> &str {
    name.rsplit_once("-cu").filter(|(_, major)| major.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolkitKind {
    /// Under /usr/local/cuda-X.Y.
    Nvidia,
    /// Debian's and Ubuntu's nvidia-cuda-toolkit, under /usr.
    Debian,
    /// conda-forge's or NVIDIA's packages, under the prefix.
    Conda,
    Wheels,
}

#[derive(Clone, Debug)]
pub struct Toolkit {
    pub kind: ToolkitKind,
    /// Major and minor.
    pub series: Number,
    /// The releases that it may be: one where a package says so, and else those that ship its ptxas.
    pub releases: Vec<ToolkitRelease>,
    pub ptxas: Option<ComponentBuild>,
    pub has_nvcc: bool,
    /// `None` when only the base's CUDA_VERSION tells of it.
    pub package: Option<String>,
}

impl Toolkit {
    /// The most exact version that is known.
    pub fn version(&self) -> &Number {
        self.releases.first().map_or(&self.series, |release| &release.0)
    }
}

pub struct Stack {
    /// conda's, then the system's, newest first, and then the wheels'.
    pub toolkits: Vec<Toolkit>,
    pub parts: Vec<Part>,
    pub packages: BTreeMap<String, Version>,
    /// Those of the first Python.
    pub wheels: Vec<Artifact>,
    /// Those of the prefix that is on PATH.
    pub conda: Vec<Artifact>,
}

impl Stack {
    /// `artifacts` are those that a program in the image meets.
    pub fn read<'a>(
        artifacts: impl Iterator<Item = &'a Artifact>,
        variables: &KnownVariables,
        tables: &Tables,
    ) -> Self {
        let (mut packages, mut wheels, mut conda) = (BTreeMap::new(), Vec::new(), Vec::new());
        for artifact in artifacts {
            match artifact.ecosystem {
                Ecosystem::Apt => {
                    packages.extend(Version::of(artifact).map(|version| (artifact.name.clone(), version)))
                }
                Ecosystem::Rpm => {
                    packages.extend(Version::of(artifact).map(|version| (system::debian_name(&artifact.name), version)))
                }
                Ecosystem::Python => wheels.push(artifact.clone()),
                Ecosystem::Conda => conda.push(artifact.clone()),
                Ecosystem::Tool | Ecosystem::Fetch => {}
            }
        }
        // The first gcc-toolset on the PATH is what `g++` runs.
        let path = variables.get(RuleVariable::Path).unwrap_or_default().split(':');
        let mut toolset = path.filter_map(|folder| folder.strip_prefix("/opt/rh/")?.split('/').next());
        if let Some(own) = toolset.find_map(|name| packages.get(&format!("{name}-gcc"))).cloned() {
            packages.insert("g++".to_owned(), own);
        }
        let mut toolkits = Vec::from_iter(super::conda::toolkit(&conda, tables));
        toolkits.extend(system_toolkits(&packages, variables, tables));
        toolkits.extend(wheel_toolkits(&wheels, tables));
        let mut parts: Vec<Part> = packages
            .iter()
            .filter_map(|(name, version)| Part::of_package(name, &version.upstream))
            .filter(|part| part.component != Component::Ptxas)
            .collect();
        parts.sort_by(|a, b| b.version.cmp(&a.version));
        parts.splice(0..0, super::conda::libraries(&conda));
        parts.extend(wheels.iter().filter_map(Part::of_wheel).filter(|part| part.component != Component::Ptxas));
        let ptxas = |toolkit: &Toolkit| {
            Some(Part {
                component: Component::Ptxas,
                version: toolkit.ptxas.clone()?.0,
                package: toolkit.package.clone()?,
                is_wheel: toolkit.kind == ToolkitKind::Wheels,
                prefix: None,
            })
        };
        parts.extend(toolkits.iter().filter_map(ptxas));
        Self { toolkits, parts, packages, wheels, conda }
    }

    /// Makes the toolkit that `declared` names the first, where several are installed.
    pub fn preferring(mut self, declared: Option<&crate::model::Range>) -> Self {
        if let Some(declared) = declared {
            self.toolkits.sort_by_key(|toolkit| !declared.allows(&toolkit.series));
            self.parts.sort_by_key(|part| part.component == Component::Ptxas && !declared.allows(&part.version.cut(2)));
        }
        self
    }

    /// The one that compiles: the first with a ptxas, else the first.
    pub fn toolkit(&self) -> Option<&Toolkit> {
        self.toolkits.iter().find(|toolkit| toolkit.ptxas.is_some()).or(self.toolkits.first())
    }

    pub fn all(&self, component: Component) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.component == component)
    }

    /// The one that a program meets first: the system's ptxas on PATH, and a wheel's library on the loader's path.
    pub fn part(&self, component: Component) -> Option<&Part> {
        self.all(component)
            .find(|part| part.is_wheel && component != Component::Ptxas)
            .or_else(|| self.all(component).next())
    }

    pub fn wheel(&self, name: &str) -> Option<&Artifact> {
        self.wheels.iter().find(|wheel| *wheel.name == *name)
    }

    pub fn framework_wheel(&self, name: FrameworkName) -> Option<&Artifact> {
        match name {
            FrameworkName::Tensorflow => self.wheel("tensorflow").or(self.wheel("tensorflow-gpu")),
            FrameworkName::Jax => self.wheel("jax").and(self.wheel("jaxlib")),
            FrameworkName::Torch => self.wheel("torch"),
        }
    }

    /// The declared framework, and the others that are locked as wheels.
    pub fn frameworks(&self, declared: Option<&Framework>) -> Vec<Framework> {
        let names = [FrameworkName::Tensorflow, FrameworkName::Jax, FrameworkName::Torch]
            .into_iter()
            .filter(|name| declared.is_none_or(|own| own.name != *name));
        let locked = |name| {
            Some(Framework {
                name,
                version: Number::leading(&self.framework_wheel(name)?.version)?,
                from_source: false,
                at: None,
            })
        };
        declared.cloned().into_iter().chain(names.filter_map(locked)).collect()
    }

    /// What `gcc` runs. conda's activation hands its own to nvcc.
    pub fn default_gcc(&self) -> Option<Compiler> {
        if let Some((compiler, _)) = self.condas_gcc() {
            return Some(compiler);
        }
        Some(Compiler::Gcc(Number::leading(&self.packages.get("g++").or(self.packages.get("gcc"))?.upstream)?.major()))
    }

    /// The versioned gcc and clang packages, newest first.
    pub fn compilers(&self) -> Vec<Compiler> {
        let mut compilers: Vec<Compiler> = self
            .packages
            .keys()
            .filter(|name| !name.starts_with("gcc-"))
            .filter_map(|name| name.parse().ok())
            .collect();
        compilers.sort_by_key(|compiler| {
            std::cmp::Reverse(if let Compiler::Gcc(major) | Compiler::Clang(major) = compiler { *major } else { 0 })
        });
        compilers
    }
}

/// The series of the toolkit that one of NVIDIA's system packages proves to be there.
fn toolkit_series(name: &str) -> Option<Number> {
    series_after(name, "cuda-nvcc-").or_else(|| series_after(name, "cuda-cudart-"))
}

/// Every name that [`is_system_toolkit`] takes starts with one of these.
pub const SYSTEM_TOOLKIT_STARTS: [&str; 2] = ["cuda-", "nvidia-cuda-toolkit"];

/// Whether an image with this system package has a toolkit.
pub fn is_system_toolkit(name: &str) -> bool {
    name == "nvidia-cuda-toolkit" || toolkit_series(name).is_some()
}

fn system_toolkits(packages: &BTreeMap<String, Version>, variables: &KnownVariables, tables: &Tables) -> Vec<Toolkit> {
    let number = |name: &str| Number::leading(&packages.get(name)?.upstream);
    let mut all_series: Vec<Number> = packages.keys().filter_map(|name| toolkit_series(name)).collect();
    all_series.sort_by(|a, b| b.cmp(a));
    all_series.dedup();
    let announced =
        variables.get(RuleVariable::CudaVersion).and_then(Number::leading).filter(|version| version.parts().len() >= 2);
    let nvidia = |series: Number| {
        let name = |stem: &str| format!("{stem}-{}-{}", series.major(), series.minor());
        let ptxas = number(&name("cuda-nvcc")).map(ComponentBuild);
        let said = ["cuda-compiler", "cuda-toolkit", "cuda-libraries"]
            .iter()
            .find_map(|stem| number(&name(stem)))
            .or(announced.clone());
        let said = said.filter(|release| release.against(&series).is_eq()).map(ToolkitRelease);
        // ptxas may have been upgraded past what a metapackage or the base's variable says.
        let by_build = ptxas.as_ref().map(|build| tables.releases_with(build)).unwrap_or_default();
        let releases = said
            .filter(|release| by_build.is_empty() || by_build.contains(release))
            .map_or(by_build, |release| vec![release]);
        let package = Some(name(if ptxas.is_some() { "cuda-nvcc" } else { "cuda-cudart" }));
        Toolkit { kind: ToolkitKind::Nvidia, has_nvcc: ptxas.is_some(), series, releases, ptxas, package }
    };
    let mut toolkits: Vec<Toolkit> = all_series.into_iter().map(nvidia).collect();
    toolkits.extend(packages.get("nvidia-cuda-toolkit").and_then(|version| debian_toolkit(&version.upstream, tables)));
    if toolkits.is_empty()
        && let Some(release) = announced
    {
        toolkits.push(Toolkit {
            kind: ToolkitKind::Nvidia,
            series: release.cut(2),
            releases: vec![ToolkitRelease(release)],
            ptxas: None,
            has_nvcc: false,
            package: None,
        });
    }
    toolkits
}

/// Its version is `<build>~<release>`, or in older suites the release alone.
fn debian_toolkit(version: &str, tables: &Tables) -> Option<Toolkit> {
    let first = Number::leading(version)?;
    let (ptxas, release) = match version.split_once('~').and_then(|(_, release)| Number::leading(release)) {
        Some(release) => (Some(ComponentBuild(first.clone())), ToolkitRelease(release)),
        None => (
            tables.build_of(&ToolkitRelease(first.clone())).cloned().or(Some(ComponentBuild(first.cut(2)))),
            ToolkitRelease(first.clone()),
        ),
    };
    Some(Toolkit {
        kind: ToolkitKind::Debian,
        series: first.cut(2),
        releases: vec![release],
        ptxas,
        has_nvcc: true,
        package: Some("nvidia-cuda-toolkit".to_owned()),
    })
}

/// One for each CUDA major, newest first.
fn wheel_toolkits(wheels: &[Artifact], tables: &Tables) -> Vec<Toolkit> {
    let mut by_major: BTreeMap<u32, Vec<&Artifact>> = BTreeMap::new();
    for (wheel, version) in wheels.iter().filter_map(|wheel| Some((wheel, Number::leading(&wheel.version)?))) {
        by_major.entry(version.major()).or_default().push(wheel);
    }
    by_major.values().rev().filter_map(|wheels| wheel_toolkit(wheels, tables)).collect()
}

fn wheel_toolkit(wheels: &[&Artifact], tables: &Tables) -> Option<Toolkit> {
    let find = |stem: &str| wheels.iter().find(|wheel| without_cuda_suffix(&wheel.name) == stem);
    let wheel = find("nvidia-cuda-nvcc").or(find("nvidia-cuda-runtime"))?;
    let version = Number::leading(&wheel.version)?;
    let ptxas = find("nvidia-cuda-nvcc").map(|_| ComponentBuild(version.clone()));
    let said = find("cuda-toolkit")
        .and_then(|wheel| Number::leading(&wheel.version))
        .filter(|release| release.against(&version.cut(2)).is_eq());
    let releases = said.map_or_else(
        || ptxas.as_ref().map(|build| tables.releases_with(build)).unwrap_or_default(),
        |release| vec![ToolkitRelease(release.cut(3))],
    );
    // Before CUDA 13 the nvcc wheel has ptxas and no nvcc.
    let has_nvcc = *wheel.name == *"nvidia-cuda-nvcc";
    Some(Toolkit {
        kind: ToolkitKind::Wheels,
        series: version.cut(2),
        releases,
        ptxas,
        has_nvcc,
        package: Some(wheel.name.to_string()),
    })
}
