//! A first spec, from the files that a folder has.

use std::collections::BTreeMap;

use anyhow::Result;

use super::cuda_headers::{self, CudaLibrary};
use super::survey::{CondaFile, PythonFiles, Survey};
use crate::ecosystems::python::Outline;
use crate::formats::yaml::edit::scalar;
use crate::model::wording::join;
use crate::model::{Arch, Number, Platform};
use crate::spec::{self, BaseSpec, Root};

const LIST: &str = "packages/devel.packages.txt";
/// The modules that a setup.py commonly imports without naming them as requirements of its build, and what has them.
const FOR_SETUP: [(&str, &str); 5] = [
    ("torch", "torch"),
    ("numpy", "numpy"),
    ("Cython", "cython"),
    ("pybind11", "pybind11"),
    ("pkg_resources", "\"setuptools<82\""),
];
/// Those that the most packages have wheels for come first.
const PYTHONS: [&str; 7] = ["3.13", "3.12", "3.11", "3.10", "3.14", "3.9", "3.8"];
/// Sources lie near the top, and a folder of data may hold millions of files.
const PATHS_SEEN: usize = 20_000;

#[derive(Clone)]
pub struct Starter {
    pub base: BaseSpec,
    pub platforms: Vec<Platform>,
    pub conda_file: Option<CondaFile>,
    pub python: Option<Python>,
    /// Whether the project has sources in these languages.
    pub has_c: bool,
    pub has_cpp: bool,
    pub has_cmake: bool,
    /// Whether an sdist among its requirements compiles C++.
    pub has_cpp_sdists: bool,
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
    files: PythonFiles,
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
    fn of(root: &Root, base: &BaseSpec, files: PythonFiles) -> Result<Self> {
        let range = files.project.as_ref().and_then(|own| own.requires_python.clone());
        let is_allowed = |version: &&str| range.as_ref().is_none_or(|range| Outline::allows(range, version));
        let own = if let BaseSpec::Bootstrap(release) = base { Some(release.python()) } else { None };
        let path = [&*files.folder, ""]
            .map(|folder| format!("{folder}.python-version"))
            .into_iter()
            .find(|path| root.0.join(path).is_file());
        let file = path.map(|path| root.1.read(&root.0.join(&path), &path)).transpose()?;
        let line = file
            .as_ref()
            .and_then(|file| file.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')));
        let pinned = line.and_then(|line| Number::leading(line.trim_start_matches(|c: char| !c.is_ascii_digit())));
        let pinned =
            pinned.filter(|own| own.parts().len() > 1 && own.major() == 3 && is_allowed(&&*own.cut(2).to_string()));
        let allowed = own.into_iter().chain(PYTHONS.into_iter().filter(|other| Some(*other) != own)).filter(is_allowed);
        let mut choices: Vec<_> = match &pinned {
            Some(version) => vec![Some(version.cut(2))],
            None => allowed.map(|version| version.parse().ok()).collect(),
        };
        if choices.is_empty() || (own.is_none() && pinned.is_none()) {
            choices.insert(0, None);
        }
        Ok(Self { version: choices[0].clone(), choices, files, ..Self::default() })
    }
}

impl Starter {
    pub fn survey(root: &Root, base: &BaseSpec, platforms: &[Platform]) -> Result<Self> {
        let Survey { conda: conda_file, python, left_out } = Survey::of(root)?;
        let python = python.map(|files| Python::of(root, base, files)).transpose()?;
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
            conda_file,
            python,
            has_c,
            has_cpp,
            has_cmake: root.0.join("CMakeLists.txt").is_file(),
            has_cpp_sdists: false,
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

    /// The same without what only development and tests need, and that in words. `None` if it has no such thing.
    pub fn without_tests(&self) -> Option<(Self, String)> {
        let (mut plain, mut parts) = (self.clone(), Vec::new());
        let files = &mut plain.python.as_mut()?.files;
        parts.append(&mut files.for_tests);
        if let Some(own) = &mut files.project {
            parts.extend(own.test_extras.drain(..).map(|name| format!("the extra `{name}`")));
            parts.extend(own.test_groups.drain(..).map(|name| format!("the group `{name}`")));
        }
        (!parts.is_empty()).then(|| (plain, join(parts, ", ")))
    }

    /// The project's extras and groups that it does not take, in words.
    pub fn unchosen(&self) -> Option<String> {
        let own = self.python.as_ref()?.files.project.as_ref()?;
        let extras = own.extras.iter().filter(|name| own.is_static && !own.test_extras.contains(name));
        let groups =
            own.groups.iter().filter(|name| !own.default_groups.contains(name) && !own.test_groups.contains(name));
        let lists = [("extras", join(extras, ", ")), ("groups", join(groups, ", "))]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        Some(join(lists.map(|(key, names)| format!("`{key}: [{names}]`")), " and ")).filter(|text| !text.is_empty())
    }

    fn has_conda_compiler(&self) -> bool {
        matches!(self.toolkit, Some(Toolkit::FromConda { compiler: HostCompiler::Conda(_), .. }))
    }

    /// conda's compiler cannot read the headers of the distribution's Python.
    fn has_conda_python(&self, python: &Python) -> bool {
        let is_own = |version: &Number| matches!(&self.base, BaseSpec::Bootstrap(release) if release.python() == version.to_string());
        // The distribution's patch release may be an early one.
        let range = python.files.project.as_ref().and_then(|own| own.requires_python.as_ref());
        let needs_patch = |version: &Number| range.is_some_and(|range| !Outline::allows_patch(range, version, 2));
        self.has_conda_compiler()
            || python.version.as_ref().is_some_and(|version| !is_own(version) || needs_patch(version))
    }

    fn list(&self) -> String {
        let mut names = vec!["ca-certificates"];
        if !self.has_conda_compiler() {
            names.extend(
                (self.has_cpp || self.has_cpp_sdists || self.gpu.is_some())
                    .then_some("g++")
                    .into_iter()
                    .chain(["gcc", "libc6-dev"]),
            );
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
        let (files, list) = (&python.files, |key: &str, items: Vec<&String>| {
            (!items.is_empty()).then(|| format!("{key}: [{}]", join(items.into_iter().map(|item| scalar(item)), ", ")))
        });
        let mut packages = Vec::new();
        if let Some(own) = &files.project {
            keys.push(format!(
                "project: {}",
                if files.folder.is_empty() { ".".to_owned() } else { scalar(files.folder.trim_end_matches('/')) }
            ));
            keys.extend(list("groups", own.default_groups.iter().chain(&own.test_groups).collect()));
            keys.extend(list("extras", own.test_extras.iter().collect()));
            let imported = FOR_SETUP.iter().filter(|(module, _)| own.setup_imports.iter().any(|own| own == module));
            // With a lock, the project's own tool has chosen the versions.
            let imported = imported.filter(|(_, package)| own.lock.is_none() || !package.contains('<'));
            packages.extend(imported.map(|(_, package)| (*package).to_owned()));
        }
        keys.extend(list("requirements", files.requirements.iter().chain(&files.for_tests).collect()));
        let mut reasons = Vec::from_iter(packages.first().map(|_| "what setup.py imports"));
        match &python.torch {
            Torch::AsAsked => {}
            Torch::Release(release) => {
                packages.retain(|package| package != "torch");
                packages.push(format!("torch=={release}.*"));
                reasons.push("the newest release that fits this CUDA and GPU");
            }
            Torch::BuiltFor(series) => keys.push(format!(
                "indexes: [{{url: \"https://download.pytorch.org/whl/cu{}{}\", packages: [torch, torchvision, torchaudio]}}]",
                series.major(),
                series.minor()
            )),
        }
        keys.extend(
            (!packages.is_empty())
                .then(|| format!("packages: [{}]  # {}", join(packages, ", "), join(reasons, ", and "))),
        );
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
        let mut conda = Vec::from_iter(self.conda_file.as_ref().map(|file| format!("files: [{}]", scalar(&file.path))));
        conda.extend(
            self.conda_file
                .iter()
                .flat_map(|file| &file.environment)
                .map(|name| format!("environment: {}", scalar(name))),
        );
        if let Some(Toolkit::FromConda { series, compiler, libraries }) = &self.toolkit {
            let nvcc = match compiler {
                HostCompiler::System => format!("cuda-nvcc-impl={series}"),
                HostCompiler::Conda(major) => {
                    format!("cuda-nvcc={series}, gxx{}", join(major.map(|major| format!("={major}")), ""))
                }
            };
            conda.extend(self.conda_file.as_ref().map(|_| "channels: [conda-forge]".to_owned()));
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
