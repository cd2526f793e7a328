//! Architectures against the toolkit, and GPUs against architectures.

use super::{Finding, Rules};
use crate::cuda::Component;
use crate::cuda::gpu::Line;
use crate::cuda::tables::Gap;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::wording::join;
use crate::model::{Arch, Number};

impl Rules<'_> {
    pub(super) fn archs(&mut self) {
        let archs = &self.demands.cuda.archs;
        let Some(series) = self.stack.toolkit().map(|toolkit| &toolkit.series) else {
            let missing = |at| {
                Diagnostic::warning(
                    Code::ArchUnsupported,
                    "the spec declares architectures, and the image has no CUDA toolkit to check them against",
                )
                .help("add a toolkit, or drop `archs`")
                .at(at)
            };
            return self.findings.extend(archs.first().map(|arch| Finding::new(missing(&arch.at)).absence()));
        };
        for arch in archs {
            let Some(row) = self.tables.arch(arch.value) else {
                self.unknown(format!("the tables do not know {}", arch.value), Some(&arch.at));
                continue;
            };
            let (why, instead) = match row.gap(series) {
                Some(Gap::Since(first)) => (format!("it came with CUDA {first}"), format!("{first} or later")),
                Some(Gap::Until(last)) => {
                    (format!("CUDA {last} was the last that could"), format!("{last} or earlier"))
                }
                None => continue,
            };
            let help = format!("drop it, or use CUDA {instead}");
            let message = format!("CUDA {series} cannot compile for {}: {why}", arch.value);
            self.findings.push(Finding::new(Diagnostic::error(Code::ArchUnsupported, message).help(help).at(&arch.at)));
        }
    }

    pub(super) fn gpus(&mut self) {
        let (cuda, mut is_absence_told) = (self.demands.cuda, false);
        for gpu in &cuda.runs_on {
            let Some(capability) = self.tables.capability(gpu) else {
                let known = self.tables.gpus.iter().map(|row| row.name.as_str());
                let guess = crate::model::wording::closest(gpu, known)
                    .map(|near| format!("did you mean `{near}`? If not, "))
                    .unwrap_or_default();
                let diagnostic = crate::cuda::rules::unknown(format!("the tables do not know the GPU `{}`", gpu.value))
                    .help(format!("{guess}write its compute capability, as \"8.9\""));
                self.findings.push(Finding::new(diagnostic.at(&gpu.at)));
                continue;
            };
            let own = Arch { is_ptx: false, major: capability.major(), minor: capability.minor(), suffix: None };
            let covering: Vec<Arch> =
                cuda.archs.iter().map(|arch| arch.value).filter(|arch| self.tables.runs(*arch, &capability)).collect();
            let is_jetson =
                self.tables.gpus.iter().any(|row| row.capability == capability && row.line == Some(Line::Jetson));
            let series = self.stack.toolkit().map(|toolkit| &toolkit.series);
            let is_known = |series: &&Number| self.tables.arch(own).is_none_or(|row| row.gap(series).is_none());
            if cuda.archs.is_empty() && series.filter(is_known).is_none() {
                let (gpus, why) = match series {
                    Some(series) => (gpu.value.clone(), format!("CUDA {series} cannot compile for {own}")),
                    // A copied program may have CUDA linked into it, and one finding serves every GPU.
                    None if self.demands.built_with.is_some() || std::mem::replace(&mut is_absence_told, true) => {
                        continue;
                    }
                    None => {
                        let names = cuda.runs_on.iter().map(|gpu| &gpu.value);
                        (crate::model::wording::join(names, ", "), "the image has no CUDA".to_owned())
                    }
                };
                let doubt =
                    Diagnostic::warning(Code::GpuNotCovered, format!("nothing here is known to run on {gpus}: {why}"));
                let finding =
                    Finding::new(doubt.help("use a CUDA release that knows this GPU, or declare `archs`").at(&gpu.at));
                self.findings.push(Finding { is_absence: series.is_none(), ..finding });
            } else if covering.is_empty() && !cuda.archs.is_empty() {
                let message = format!(
                    "no declared architecture runs on {} (compute capability {capability})\nkernels would fail there with \"no kernel image is available\"",
                    gpu.value
                );
                self.findings.push(Finding::new(
                    Diagnostic::error(Code::GpuNotCovered, message).help(self.cover_help(own)).at(&gpu.at),
                ));
            } else if is_jetson && !covering.is_empty() && !covering.iter().any(|arch| arch.is_ptx || *arch == own) {
                let message = format!("whether {} runs code for {} is uncertain", gpu.value, join(&covering, ", "));
                self.findings.push(Finding::new(
                    Diagnostic::warning(Code::GpuNotCovered, message).help(format!("add {own} to `archs`")).at(&gpu.at),
                ));
            }
            let Some(cudnn) = self.stack.part(Component::Cudnn) else { continue };
            let lowest = self
                .tables
                .cudnn
                .iter()
                .filter(|(from, _)| from.against(&cudnn.version).is_le())
                .max()
                .map(|(_, lowest)| lowest);
            if let Some(lowest) = lowest.filter(|lowest| capability.against(lowest).is_lt()) {
                let message = format!(
                    "cuDNN {} needs compute capability {lowest}, and {} has {capability}",
                    cudnn.version, gpu.value
                );
                let mut diagnostic = Diagnostic::error(Code::GpuNotCovered, message).at(&gpu.at);
                if cudnn.is_wheel {
                    let later = self.tables.cudnn.iter().filter(|(_, lowest)| capability.against(lowest).is_lt());
                    let bound = later.map(|(from, _)| from).min().unwrap_or(&cudnn.version);
                    diagnostic =
                        diagnostic.help(format!("ask for `{}<{bound}`, and a framework that takes it", cudnn.package));
                }
                self.findings.push(Finding::on(diagnostic, cudnn));
            }
        }
    }

    fn cover_help(&self, own: Arch) -> String {
        let Some(series) = self.stack.toolkit().map(|toolkit| &toolkit.series) else {
            return format!("add {own} to `archs`");
        };
        match self.tables.arch(own).and_then(|row| row.gap(series)) {
            Some(Gap::Since(first)) => format!(
                "CUDA {series} cannot compile for {own}: add a `compute_` architecture, whose PTX the driver compiles, or use CUDA {first}"
            ),
            Some(Gap::Until(_)) => format!("CUDA {series} has dropped {own}: use an older toolkit"),
            None => format!("add {own} to `archs`"),
        }
    }
}
