//! Whether the toolkit, the C library and the compiler's search paths work together.

use super::{Finding, Rules, host_compiler};
use crate::cuda::ToolkitKind;
use crate::cuda::in_step::{CCCL, NVCC, WheelToolkit};
use crate::cuda::stack::Toolkit;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::wording::{join, some_of};
use crate::model::{Compiler, Number};

impl<'a> Rules<'a> {
    /// The toolkit, if the image is one that compiles with its nvcc.
    fn compiling_toolkit(&self) -> Option<&'a Toolkit> {
        let cuda = self.demands.cuda;
        host_compiler(self.stack, cuda, self.demands.variables, self.tables)?;
        let is_used = |toolkit: &&Toolkit| toolkit.has_nvcc && !(self.comes_along(toolkit) && cuda.archs.is_empty());
        self.stack.toolkit().filter(is_used).filter(|_| !matches!(cuda.compiler.as_deref(), Some(Compiler::Clang(_))))
    }

    /// Debian's toolkit is among the system's headers, where nvcc lets the clash pass. conda's compiler has an older glibc.
    pub(super) fn c_library(&mut self) {
        let Some(toolkit) = self.compiling_toolkit().filter(|toolkit| toolkit.kind != ToolkitKind::Debian) else {
            return;
        };
        let compiler = host_compiler(self.stack, self.demands.cuda, self.demands.variables, self.tables);
        let glibc = self.stack.packages.get("libc6").and_then(|version| Number::leading(&version.upstream));
        let Some(glibc) = glibc.filter(|_| self.stack.condas_gcc().map(|(own, _)| own) != compiler) else { return };
        let mut rows = self.tables.glibc.iter();
        let Some(row) = rows.find(|row| row.cuda.allows(&toolkit.series) && row.glibc.allows(&glibc)) else { return };
        let message = format!(
            "nvcc {} cannot read the math.h of the image's glibc {glibc}\nboth declare `{}`, in different ways, so no file compiles",
            toolkit.series, row.function
        );
        let help = format!(
            "choose a base whose glibc is not `{}`, such as `{{bootstrap: debian/bookworm}}`, or a CUDA that is not `{}`; \
             or ask conda for `cuda-nvcc`, whose compiler has its own glibc",
            row.glibc, row.cuda
        );
        let diagnostic = Diagnostic::error(Code::HostCompiler, message).help(help);
        self.findings.push(Finding { package: toolkit.package.clone(), ..Finding::new(diagnostic) });
    }

    /// conda's compiler searches its own sysroot in place of /usr.
    pub(super) fn headers_out_of_sight(&mut self) {
        let is_compiler = |name: &&str| ["gcc_linux-", "gxx_linux-"].iter().any(|start| name.starts_with(start));
        let has_compiler = self.stack.conda.iter().map(|package| &*package.name).any(|name| is_compiler(&name));
        let Some((_, at)) = self.demands.system_headers.first().filter(|_| has_compiler) else { return };
        let message = format!(
            "conda's compiler cannot see the headers and libraries of {}\nthe image's CC and CXX name that compiler, which does not search /usr",
            some_of(self.demands.system_headers.iter().map(|(name, _)| name), 5)
        );
        let swap = match self.stack.conda.iter().any(|package| package.name == "cuda-nvcc") {
            true => "ask conda for `cuda-nvcc-impl` in place of `cuda-nvcc`, and for no compiler",
            false => "ask conda for no compiler",
        };
        let help = format!("{swap}, and add `g++` to the system's packages; or take those libraries from conda");
        self.findings.push(Finding::new(Diagnostic::warning(Code::HostCompiler, message).help(help).at(*at)));
    }

    pub(super) fn whole_wheel_toolkit(&mut self) {
        let wheels = WheelToolkit::of(|name| Some(&*self.stack.wheel(name)?.version));
        let is_of_wheels = self.compiling_toolkit().is_some_and(|toolkit| toolkit.kind == ToolkitKind::Wheels);
        let Some(WheelToolkit { series, strays, lacks_cccl }) = wheels.filter(|_| is_of_wheels) else { return };
        let (message, help) = match &strays[..] {
            [] if !lacks_cccl => return,
            [] => (
                format!("the toolkit's wheels lack {CCCL}, without which cuda_fp16.h does not compile"),
                format!("run `pinforge update {NVCC}`, which adds it, or add `{CCCL}` to the requirements"),
            ),
            _ => (
                format!(
                    "nvcc {series} cannot compile with {}",
                    join(strays.iter().map(|(name, own)| format!("{name} {own}")), " and ")
                ),
                format!("ask for these and {NVCC} in one version, and run `pinforge update {NVCC}`"),
            ),
        };
        let diagnostic = Diagnostic::error(Code::WheelCudaMismatch, message).help(help);
        self.findings.push(Finding { package: Some(NVCC.to_owned()), ..Finding::new(diagnostic) });
    }

    /// A program that is linked statically needs none of the image's libraries, so only the build has proof.
    pub(super) fn major_of_builder(&mut self) {
        let Some((major, at)) = self.demands.built_with else { return };
        let mut chosen = self.stack.toolkits.iter().filter(|toolkit| !self.comes_along(toolkit));
        let is_there = self.stack.toolkits.iter().any(|toolkit| toolkit.series.major() == major);
        let Some(other) = chosen.next().filter(|_| !is_there) else { return };
        let message =
            format!("what is copied here is built with CUDA {major}, and the image has CUDA {}", other.series);
        let help = format!("ask for the libraries of CUDA {major}, or drop their pins");
        self.findings.push(Finding::new(Diagnostic::warning(Code::CudaMajorMismatch, message).help(help).at(at)));
    }
}
