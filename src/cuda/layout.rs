//! Where a stack's files are in the image, and the variables that lead there.

use super::stack::{Toolkit, without_cuda_suffix};
use super::{Component, Stack, Tables, ToolkitKind};
use crate::model::wording::join;
use crate::model::{Arch, Compiler, Installation, KnownVariables, Platform};
use crate::spec::Cuda;

pub type Pairs = Vec<(&'static str, String)>;

/// A stack and where its files are in the image.
pub struct Layout {
    pub stack: Stack,
    pub cuda: Cuda,
    pub platform: Platform,
    /// The one on PATH.
    pub python: Option<Installation>,
    pub host_compiler: Option<Compiler>,
    /// The base may have a compiler that the stack lacks, which a toolkit without one must not displace.
    pub may_have_other_nvcc: bool,
}

impl Layout {
    pub fn new(
        stack: Stack,
        cuda: Cuda,
        platform: Platform,
        python: Option<Installation>,
        variables: &KnownVariables,
        tables: &Tables,
    ) -> Self {
        let host_compiler = crate::cuda::rules::host_compiler(&stack, &cuda, variables, tables);
        Self { host_compiler, stack, cuda, platform, python, may_have_other_nvcc: false }
    }

    pub(super) fn site_packages(&self) -> Option<String> {
        self.python.as_ref().map(|python| python.site_packages.clone())
    }

    /// The folder of one of NVIDIA's wheels. From CUDA 13 on, the toolkit's own wheels share one.
    pub(super) fn wheel_folder(&self, name: &str) -> Option<String> {
        let stem = without_cuda_suffix(name).strip_prefix("nvidia-")?;
        let is_toolkits = [
            "cuda-",
            "cublas",
            "cufft",
            "cufile",
            "curand",
            "cusolver",
            "cusparse",
            "npp",
            "nvjitlink",
            "nvjpeg",
            "nvtx",
            "nvvm",
            "nvfatbin",
        ]
        .iter()
        .any(|part| stem.starts_with(part));
        let folder = match self.stack.toolkits.iter().find(|toolkit| toolkit.kind == ToolkitKind::Wheels) {
            _ if without_cuda_suffix(name) != name => stem.replace('-', "_"),
            Some(toolkit) if is_toolkits => format!("cu{}", toolkit.series.major()),
            _ => return None,
        };
        Some(format!("{}/nvidia/{folder}", self.site_packages()?))
    }

    /// The folder above a toolkit's own `nvvm`.
    pub fn root(&self, toolkit: &Toolkit) -> Option<String> {
        match (toolkit.kind, &toolkit.package) {
            (ToolkitKind::Nvidia, Some(_)) => Some(format!("/usr/local/cuda-{}", toolkit.series)),
            (ToolkitKind::Nvidia, None) => Some("/usr/local/cuda".to_owned()),
            (ToolkitKind::Debian, _) => Some("/usr/lib/cuda".to_owned()),
            (ToolkitKind::Conda, _) => self.stack.conda.first()?.prefix.clone(),
            (ToolkitKind::Wheels, package) => self.wheel_folder(package.as_ref()?),
        }
    }

    /// The folder above a library's `include` and `lib`.
    pub fn prefix(&self, component: Component) -> Option<String> {
        let part = self.stack.part(component)?;
        if part.is_wheel { self.wheel_folder(&part.package) } else { part.prefix.clone().or(Some("/usr".to_owned())) }
    }

    /// What the image's environment needs, in the syntax of `env`.
    pub fn variables(&self) -> Pairs {
        let toolkit = self.stack.toolkit();
        let (home, is_gathered) = (self.home(), self.gathering().is_some());
        let is_condas = toolkit.is_some_and(|toolkit| toolkit.kind == ToolkitKind::Conda);
        let mut libraries: Vec<String> = self
            .stack
            .wheels
            .iter()
            .filter_map(|wheel| self.wheel_folder(&wheel.name))
            .map(|folder| format!("{folder}/lib"))
            .collect();
        libraries.sort();
        libraries.dedup();
        // The prefix's own `lib` would give every program conda's libraries in place of the system's.
        libraries.extend(
            home.iter().filter(|_| is_condas && self.has_conda_target_folder()).map(|home| format!("{home}/lib64")),
        );
        if let Some(root) = self
            .stack
            .toolkits
            .iter()
            .find(|toolkit| toolkit.kind == ToolkitKind::Nvidia)
            .and_then(|toolkit| self.root(toolkit))
        {
            libraries.extend([format!("{root}/lib64"), format!("{root}/extras/CUPTI/lib64")]);
        }
        let before = |name: &str, folders: &[String]| format!("{}${{{name}:+:${name}}}", folders.join(":"));
        let mut all = Pairs::new();
        let would_displace = self.may_have_other_nvcc && toolkit.is_some_and(|own| own.kind == ToolkitKind::Nvidia);
        if let Some(home) = home.as_ref().filter(|_| !would_displace) {
            all.push(("CUDA_HOME", home.clone()));
            // A conda prefix is on PATH already, behind any venv.
            all.extend((is_gathered || !is_condas).then(|| ("PATH", format!("{home}/bin:$PATH"))));
        }
        all.extend((!libraries.is_empty()).then(|| ("LD_LIBRARY_PATH", before("LD_LIBRARY_PATH", &libraries))));
        if let Some((home, toolkit)) = home.as_ref().zip(toolkit.filter(|toolkit| toolkit.has_nvcc)) {
            // NVIDIA's images have cuDNN and NCCL where the compiler and the linker look by themselves.
            let has_own_folder = toolkit.kind != ToolkitKind::Conda || self.has_conda_target_folder();
            let folders = [has_own_folder.then(|| format!("{home}/lib64")), Some(format!("{home}/lib64/stubs"))];
            all.push(("LIBRARY_PATH", before("LIBRARY_PATH", &Vec::from_iter(folders.into_iter().flatten()))));
            // Debian's headers clash with a newer glibc's unless they count as the system's, also under `-I$CUDA_HOME/include`.
            for name in
                ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter(|_| toolkit.kind == ToolkitKind::Debian)
            {
                all.push((name, before(name, &[format!("{home}/include")])));
            }
            let cudnn =
                self.prefix(Component::Cudnn).filter(|prefix| toolkit.kind == ToolkitKind::Wheels && prefix != "/usr");
            all.extend(cudnn.map(|prefix| ("CPATH", before("CPATH", &[format!("{prefix}/include")]))));
        }
        let is_condas = |compiler: Compiler| self.stack.condas_gcc().is_some_and(|(own, _)| own == compiler);
        if let Some(declared) = self.cuda.host_compiler.as_ref().filter(|declared| !is_condas(declared.value)) {
            all.extend([
                ("CUDAHOSTCXX", format!("/usr/bin/{}", declared.cxx())),
                ("NVCC_PREPEND_FLAGS", format!("-ccbin /usr/bin/{}", declared.cxx())),
            ]);
        }
        if toolkit.is_some() {
            all.extend([
                ("NVIDIA_VISIBLE_DEVICES", "${NVIDIA_VISIBLE_DEVICES:-all}".to_owned()),
                ("NVIDIA_DRIVER_CAPABILITIES", "${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}".to_owned()),
            ]);
        }
        all
    }

    /// What tells the builds of Python extensions which GPUs to compile for, since they see none.
    pub fn build_variables(&self) -> Pairs {
        let archs: Vec<Arch> = self.cuda.archs.iter().map(|arch| arch.value).collect();
        if archs.is_empty() {
            return Pairs::new();
        }
        let for_torch = |arch: &Arch| {
            format!("{}.{}{}{}", arch.major, arch.minor, join(arch.suffix, ""), if arch.is_ptx { "+PTX" } else { "" })
        };
        let for_cmake = |arch: &Arch| format!("{}-{}", arch.digits(), if arch.is_ptx { "virtual" } else { "real" });
        let mut all = vec![
            ("TORCH_CUDA_ARCH_LIST", join(archs.iter().map(for_torch), ";")),
            ("CUDAARCHS", join(archs.iter().map(for_cmake), ";")),
        ];
        all.extend(
            self.stack.toolkit().is_some_and(|toolkit| toolkit.has_nvcc).then(|| ("FORCE_CUDA", "1".to_owned())),
        );
        all
    }

    pub fn clang(&self) -> Option<u32> {
        if let Some(Compiler::Clang(major)) = self.cuda.compiler.as_deref() { Some(*major) } else { None }
    }

    /// Without declared architectures, PTX for the oldest GPUs that CUDA 10 to 13 all support.
    pub fn capabilities(&self) -> String {
        Some(join(self.cuda.archs.iter().map(|arch| arch.value), ","))
            .filter(|list| !list.is_empty())
            .unwrap_or("compute_75".to_owned())
    }

    pub fn python_program(&self) -> String {
        self.python.as_ref().map_or("/usr/bin/python3".to_owned(), |python| python.program.clone())
    }
}
