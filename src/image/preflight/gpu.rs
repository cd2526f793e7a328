//! Whether a package's GPU code runs on the GPUs that the spec names.

use super::files::Part;
use super::{Verdict, report};
use crate::cuda::{Tables, without_cuda_suffix};
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::contents::GpuCode;
use crate::image::plan::Plan;
use crate::model::{Arch, Number, wording};

/// Nothing runs on a GPU without these. Any other package that only comes along may be for newer GPUs alone, and be
/// left unused on the others.
const USED_ON_EVERY_GPU: [&str; 9] =
    ["torch", "pytorch", "libtorch", "nvidia-cublas", "nvidia-cudnn", "nvidia-nccl", "libcublas", "libcudnn", "nccl"];

/// Whether the package as a whole has code for a GPU. One that is built for a single list of targets may have a few
/// stray files with others, and these do not make it work there.
fn covers(code: &[GpuCode], runs: &dyn Fn(Arch) -> bool) -> bool {
    let count = |is_counted: &dyn Fn(&GpuCode) -> bool| {
        code.iter().filter(|own| is_counted(own)).map(|own| u64::from(own.containers)).sum::<u64>()
    };
    let (all, running) = (count(&|_| true), count(&|own| own.targets.iter().copied().any(runs)));
    let usual = code.iter().map(|one| count(&|own| own.targets == one.targets)).max().unwrap_or(0);
    running > 0 && (20 * running >= all || 4 * usual <= 3 * all)
}

pub fn findings(verdict: &Verdict, plan: &Plan, tables: &Tables) -> Vec<Diagnostic> {
    let known = &plan.locked;
    let gpus: Vec<(&str, Number)> =
        known.layout.cuda.runs_on.iter().filter_map(|gpu| Some((gpu.as_str(), tables.capability(gpu)?))).collect();
    let is_chosen = |part: &Part| verdict.imports.iter().any(|import| import.package == part.name && !import.is_needed);
    let mut all = Vec::new();
    for (part, code) in verdict
        .gpu_code
        .iter()
        .filter(|(part, _)| is_chosen(part) || USED_ON_EVERY_GPU.contains(&without_cuda_suffix(&part.name)))
    {
        let lacking: Vec<_> =
            gpus.iter().filter(|(_, capability)| !covers(code, &|arch| tables.runs(arch, capability))).collect();
        let Some((_, first)) = lacking.first() else { continue };
        let mut targets: Vec<Arch> = code.iter().flat_map(|own| own.targets.clone()).collect();
        targets.sort_by_key(|arch| (arch.is_ptx, arch.major, arch.minor, arch.suffix));
        targets.dedup();
        let names = wording::join(
            lacking.iter().map(|(name, capability)| format!("{name} (compute capability {capability})")),
            " or ",
        );
        let message = format!(
            "{part} has no code for {names}\nits files have {}, so kernels would fail there with \"no kernel image is available\"",
            wording::join(&targets, ", ")
        );
        let is_too_old = targets.iter().all(|arch| (arch.major, arch.minor) > (first.major(), first.minor()));
        let help =
            format!("ask for {} build of it, or build it from source", if is_too_old { "an older" } else { "a newer" });
        all.push(Diagnostic::error(Code::GpuNotCovered, message).help(help).at(report::place(plan, part)));
    }
    all
}
