//! A first spec, from the files that a folder has.

use std::collections::BTreeMap;

use anyhow::Result;

use super::cuda_headers::{self, CudaLibrary};
use crate::ecosystems::python::Outline;
use crate::formats::yaml::edit::scalar;
use crate::model::wording::join;
use crate::model::{Arch, Number, Platform};
use crate::spec::{self, BaseSpec, Root};

const LIST: &str = "packages/devel.packages.txt";
const REQUIREMENTS: [&str; 7] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements-test.txt",
    "test-requirements.txt",
    "pylock.toml",
];
/// Those that the most packages have wheels for come first.
const PYTHONS: [&str; 7] = ["3.13", "3.12", "3.11", "3.10", "3.14", "3.9", "3.8"];
/// Sources lie near the top, and a folder of data may hold millions of files.
const PATHS_SEEN: usize = 20_000;

#[derive(Clone)]
pub struct Starter {
    pub base: BaseSpec,
    pub platforms: Vec<Platform>,
    pub environment_file: Option<&'static str>,
    pub python: Option<Python>,
    /// Whether the project has sources in these languages.
    pub has_c: bool,
    pub has_cpp: bool,
    pub has_cmake: bool,
    /// Those whose headers its sources include.
    pub cuda_libraries: Vec<CudaLibrary>,
    pub gpu: Option<Gpu>,
    pub toolkit: Option<Toolkit>,
    /// Files that it does not take up, each with why.
    pub left_out: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Python {
    /// The versions that the project allows, the best first. `None` is the base's own.
    pub choices: Vec<Option<Number>>,
    pub version: Option<Number>,
    /// The chosen groups, if there is a pyproject.toml.
    project: Option<Vec<String>>,
    requirements: Vec<&'static str>,
    pub torch: Torch,
}

/// Which build of torch the requirements get.
#[derive(Clone, Default, PartialEq)]
pub enum Torch {
    #[default]
    AsAsked,
    /// From PyTorch's index for this series.
    BuiltFor(Number),
    Release(Number),
}

#[derive(Clone)]
pub struct Gpu {
    pub name: String,
    pub arch: Arch,
    pub driver: Option<Number>,
}

#[derive(Clone, PartialEq)]
pub enum Toolkit {
    /// The base or environment.yml has one.
    Present,
    FromConda {
        series: Number,
        compiler: HostCompiler,
        /// The conda packages of CUDA's libraries, beside the runtime.
        libraries: Vec<&'static str>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum HostCompiler {
    /// The distribution's g++.
    System,
    /// With its major.
    Conda(Option<u32>),
}

impl Python {
    fn survey(root: &Root, base: &BaseSpec, left_out: &mut Vec<String>) -> Result<Option<Self>> {
        let has = |name: &&str| root.0.join(name).is_file();
        let read = |name: &str| has(&name).then(|| root.1.read(&root.0.join(name), name)).transpose();
        let outline =
            read("pyproject.toml")?.map(|file| Outline::of(&file)).transpose()?.filter(|outline| outline.is_project);
        let mut requirements: Vec<_> = REQUIREMENTS.into_iter().filter(has).collect();
        if outline.is_some() && has(&"uv.lock") {
            left_out.extend(requirements.drain(..).map(|name| format!("{name}, since uv.lock decides the versions")));
        }
        if outline.is_none() && has(&"poetry.lock") && requirements.is_empty() {
            left_out.push("Poetry's own table; `poetry export` writes a requirements.txt".to_owned());
        }
        if outline.is_none() && requirements.is_empty() && !has(&"setup.py") {
            return Ok(None);
        }
        let range = outline.as_ref().and_then(|own| own.requires_python.clone());
        let is_allowed = |version: &&str| range.as_ref().is_none_or(|range| Outline::allows(range, version));
        let own = if let BaseSpec::Bootstrap(release) = base { Some(release.python()) } else { None };
        let pinned = read(".python-version")?
            .and_then(|file| Number::leading(file.text.trim()))
            .filter(|own| own.parts().len() > 1);
        let allowed = own.into_iter().chain(PYTHONS.into_iter().filter(|other| Some(*other) != own)).filter(is_allowed);
        let mut choices: Vec<_> = match &pinned {
            Some(version) => vec![Some(version.cut(2))],
            None => allowed.map(|version| version.parse().ok()).collect(),
        };
        if choices.is_empty() || (own.is_none() && pinned.is_none()) {
            choices.insert(0, None);
        }
        let groups = |own: Outline| {
            ["dev", "test", "tests"]
                .into_iter()
                .filter(|name| own.groups.iter().any(|group| group == name))
                .map(str::to_owned)
                .collect()
        };
        Ok(Some(Self {
            version: choices[0].clone(),
            choices,
            project: outline.map(groups),
            requirements,
            ..Self::default()
        }))
    }
}

impl Starter {
    pub fn survey(root: &Root, base: &BaseSpec, platforms: &[Platform]) -> Result<Self> {
        let (has, mut left_out) = (|name: &&str| root.0.join(name).is_file(), Vec::new());
        let environment_file = ["environment.yml", "environment.yaml"].into_iter().find(has);
        let python = match environment_file {
            Some(own) => {
                let text = &root.1.read(&root.0.join(own), own)?.text;
                let others =
                    ["pyproject.toml", "requirements.txt"].into_iter().filter(|name| has(name) && !text.contains(name));
                left_out.extend(others.map(|name| format!("{name}, since {own} describes the environment")));
                None
            }
            None => Python::survey(root, base, &mut left_out)?,
        };
        let mut walk = ignore::WalkBuilder::new(&root.0);
        walk.max_depth(Some(6)).require_git(false).filter_entry(|entry| !entry.path().join("pyvenv.cfg").exists());
        let paths: Vec<_> = walk.build().take(PATHS_SEEN).flatten().map(ignore::DirEntry::into_path).collect();
        let endings: std::collections::HashSet<_> =
            paths.iter().filter_map(|path| path.extension()?.to_str()).collect();
        let has_any = |wanted: &[&str]| wanted.iter().any(|ending| endings.contains(ending));
        let (has_c, has_cpp) = (has_any(&["c", "pyx"]), has_any(&["cc", "cpp", "cxx", "cu"]));
        Ok(Self {
            base: base.clone(),
            platforms: platforms.to_vec(),
            environment_file,
            python,
            has_c,
            has_cpp,
            has_cmake: has(&"CMakeLists.txt"),
            cuda_libraries: cuda_headers::libraries_of(&paths),
            gpu: None,
            toolkit: None,
            left_out,
        })
    }

    pub fn with_python(&self, change: impl FnOnce(&mut Python)) -> Self {
        let mut changed = self.clone();
        changed.python.as_mut().map(change);
        changed
    }

    fn has_conda_compiler(&self) -> bool {
        matches!(self.toolkit, Some(Toolkit::FromConda { compiler: HostCompiler::Conda(_), .. }))
    }

    /// conda's compiler cannot read the headers of the distribution's Python.
    fn has_conda_python(&self, python: &Python) -> bool {
        let is_own = |version: &Number| matches!(&self.base, BaseSpec::Bootstrap(release) if release.python() == version.to_string());
        self.has_conda_compiler() || python.version.as_ref().is_some_and(|version| !is_own(version))
    }

    fn list(&self) -> String {
        let mut names = vec!["ca-certificates"];
        if !self.has_conda_compiler() {
            names.extend((self.has_cpp || self.gpu.is_some()).then_some("g++").into_iter().chain(["gcc", "libc6-dev"]));
        }
        names.extend(self.has_cmake.then_some("cmake").into_iter().chain(["make"]));
        let is_apts = self.python.as_ref().is_some_and(|python| !self.has_conda_python(python));
        names.extend((is_apts && (self.has_c || self.has_cpp || self.gpu.is_some())).then_some("python3-dev"));
        format!(
            "# A name, a pin (name=1.2-3), a glob (name=1.2*) or a range (name>=1.2,<2) for each package.\n{}\n",
            names.join("\n")
        )
    }

    fn python_keys(&self, python: &Python) -> Vec<String> {
        let mut keys = Vec::new();
        if self.has_conda_python(python) {
            keys.extend(
                python
                    .version
                    .iter()
                    .map(|version| format!("version: \"{version}\""))
                    .chain(["from: conda".to_owned()]),
            );
        }
        keys.extend(python.project.iter().map(|_| "project: .".to_owned()));
        keys.extend(
            python
                .project
                .iter()
                .filter(|groups| !groups.is_empty())
                .map(|groups| format!("groups: [{}]", join(groups, ", "))),
        );
        keys.extend(
            (!python.requirements.is_empty()).then(|| format!("requirements: [{}]", join(&python.requirements, ", "))),
        );
        keys.extend(match &python.torch {
            Torch::AsAsked => None,
            Torch::Release(release) => Some(format!("packages: [torch=={release}.*]  # the newest release that fits this CUDA and GPU")),
            Torch::BuiltFor(series) => Some(format!(
                "indexes: [{{url: \"https://download.pytorch.org/whl/cu{}{}\", packages: [torch, torchvision, torchaudio]}}]",
                series.major(),
                series.minor()
            )),
        });
        keys
    }

    /// Each file's path and text.
    pub fn files(&self) -> BTreeMap<String, String> {
        let block = |key: &str, lines: Vec<String>| match lines.is_empty() {
            true => format!("    {key}: {{}}\n"),
            false => format!("    {key}:\n{}", join(lines.iter().map(|line| format!("      {line}\n")), "")),
        };
        let mut spec = "version: 1\nenvironments:\n  devel:\n".to_owned();
        spec += &match &self.base {
            BaseSpec::Bootstrap(release) => format!(
                "    base: {{bootstrap: {release}}}  # or an image, such as nvidia/cuda:12.3.1-devel-ubuntu22.04\n"
            ),
            image => format!("    base: \"{image}\"\n"),
        };
        spec.extend(
            (!self.platforms.is_empty()).then(|| format!("    platforms: [{}]\n", join(&self.platforms, ", "))),
        );
        spec += &block("apt", vec![format!("manifests: [{LIST}]")]);
        let mut conda = Vec::from_iter(self.environment_file.map(|name| format!("files: [{name}]")));
        if let Some(Toolkit::FromConda { series, compiler, libraries }) = &self.toolkit {
            let nvcc = match compiler {
                HostCompiler::System => format!("cuda-nvcc-impl={series}"),
                HostCompiler::Conda(major) => {
                    format!("cuda-nvcc={series}, gxx{}", join(major.map(|major| format!("={major}")), ""))
                }
            };
            conda.extend(self.environment_file.map(|_| "channels: [conda-forge]".to_owned()));
            conda
                .push("# For cuBLAS, add libcublas-dev; for all of NVIDIA's libraries, cuda-libraries-dev.".to_owned());
            conda.push(format!("packages: [{}]", join([&*nvcc, "cuda-cudart-dev"].iter().chain(libraries), ", ")));
        }
        spec.extend((!conda.is_empty()).then(|| block("conda", conda)));
        spec.extend(self.python.iter().map(|python| block("python", self.python_keys(python))));
        spec += &match &self.gpu {
            Some(gpu) => {
                let archs = self.toolkit.iter().map(|_| format!("archs: [{}]", gpu.arch));
                let driver = gpu.driver.iter().map(|driver| format!("driver: \"{driver}\""));
                block("cuda", archs.chain([format!("runs-on: [{}]", scalar(&gpu.name))]).chain(driver).collect())
            }
            None => block(
                "tests",
                ["- name: compiles and runs C", "  run: echo 'int main(void) { return 0; }' | cc -x c - && ./a.out"]
                    .map(str::to_owned)
                    .into(),
            ),
        };
        BTreeMap::from([(spec::FILE_NAME.to_owned(), spec), (LIST.to_owned(), self.list())])
    }
}
