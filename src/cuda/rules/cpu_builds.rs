//! Frameworks that would never use the GPU which their image is meant for.

use super::{Finding, Rules};
use crate::cuda::without_cuda_suffix;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::model::{Artifact, FrameworkName, Origin, Platform, is_cpu_build_of_conda};

impl Rules<'_> {
    pub(super) fn cpu_builds(&mut self) {
        if !self.demands.is_for_gpu {
            return;
        }
        let names = [FrameworkName::Torch, FrameworkName::Jax, FrameworkName::Tensorflow];
        let wheels: Vec<_> =
            names.into_iter().filter_map(|name| Some((name, self.stack.framework_wheel(name)?))).collect();
        let has_gpu_build = wheels.iter().any(|(name, wheel)| self.cpu_wheel_help(*name, wheel).is_none());
        for (name, wheel) in wheels {
            let Some(help) = self.cpu_wheel_help(name, wheel) else { continue };
            // Beside a framework that uses the GPU, one that a library brings may only read data.
            let is_guest = has_gpu_build && self.demands.needs.comes_along(&name.to_string());
            self.report_cpu_build(wheel, if is_guest { Severity::Warning } else { Severity::Error }, help);
        }
        let is_asked_for_cpu = |name: &str| {
            let stem = name.trim_end_matches("-base");
            self.stack.conda.iter().any(|other| other.name == format!("{stem}-cpu"))
        };
        for package in &self.stack.conda {
            let build = package.qualifiers.get("build").map_or("", String::as_str);
            if is_cpu_build_of_conda(&package.name, build) && !is_asked_for_cpu(&package.name) {
                let help = format!(
                    "ask conda for `{}=*=cuda*`, which solves or says why no CUDA build fits; or take the framework as a wheel",
                    package.name
                );
                self.report_cpu_build(package, Severity::Error, help);
            }
        }
    }

    /// How to get a build for the GPU. `None` if this wheel can use one.
    fn cpu_wheel_help(&self, name: FrameworkName, wheel: &Artifact) -> Option<String> {
        let is_cuda_wheel = |other: &&Artifact| without_cuda_suffix(&other.name) == "nvidia-cuda-runtime";
        let brings_cuda = self
            .stack
            .wheels
            .iter()
            .filter(is_cuda_wheel)
            .any(|other| self.demands.needs.leads(&wheel.name, &other.name));
        // PyPI's wheels for Arm have no CUDA inside, and those that use it depend on it. A base may have its own build.
        let is_plain_on_arm = self.demands.platform == Platform::Arm64
            && wheel.origin != Origin::Base
            && wheel.qualifiers.is_empty()
            && !wheel.version.contains('+')
            && !brings_cuda;
        let is_for_cpu = wheel.version.ends_with("+cpu") || is_plain_on_arm;
        let help = match name {
            FrameworkName::Jax if self.plugins().next().is_none() && wheel.origin != Origin::Base => {
                let major = self.stack.toolkit().map_or(12, |toolkit| toolkit.series.major());
                return Some(format!("ask for `jax[cuda{major}]`"));
            }
            FrameworkName::Torch if is_for_cpu => "take torch from PyTorch's index for a CUDA, with `python.indexes`",
            FrameworkName::Tensorflow if is_for_cpu => "take a base that has TensorFlow for the GPU, or build it",
            FrameworkName::Tensorflow if self.stack.toolkits.is_empty() && wheel.origin != Origin::Base => {
                "ask for `tensorflow[and-cuda]`, or for `tensorflow-cpu` if it needs no GPU"
            }
            _ => return None,
        };
        Some(help.to_owned())
    }

    fn report_cpu_build(&mut self, package: &Artifact, severity: Severity, help: String) {
        let message = format!(
            "the image is meant for a GPU, and its {} {} would run only on the CPU",
            package.name, package.version
        );
        let diagnostic = Diagnostic::new(severity, Code::CpuFramework, message).help(help);
        self.findings.push(Finding { package: Some(package.name.clone()), ..Finding::new(diagnostic) });
    }
}
