//! Whether NVIDIA's hook will let a container of the image start.

use crate::cuda::Tables;
use crate::cuda::gpu::Line;
use crate::cuda::require::{Host, Invalid, Requirement};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::model::wording::join;
use crate::model::{KnownVariables, Number};

/// A GPU's name and capability.
type Gpu = (String, Number);

enum Verdict {
    Starts,
    Refused,
    /// It starts with some of the brands and drivers that fit what is known, and not with others.
    Depends,
}

fn verdict(
    requirement: &Requirement,
    driver: Option<&Number>,
    gpu: Option<&Gpu>,
    tables: &Tables,
) -> Result<Verdict, Invalid> {
    let cuda = driver.and_then(|driver| tables.cuda_of_driver(driver));
    // A bare branch, such as 535, stands for all of its drivers.
    let last: Option<Number> =
        driver.filter(|driver| driver.parts().len() == 1).and_then(|branch| format!("{branch}.9999").parse().ok());
    let mut answers = Vec::new();
    for driver in [driver, last.as_ref().or(driver)] {
        for brand in Line::brands(gpu.and_then(|(name, _)| tables.gpu(name)?.line)) {
            let capability = gpu.map(|(_, capability)| capability);
            answers.push(requirement.is_met(Host { cuda: cuda.as_ref(), driver, capability, brand: Some(brand) })?);
        }
    }
    Ok(match (answers.contains(&true), answers.contains(&false)) {
        (true, true) => Verdict::Depends,
        (true, false) => Verdict::Starts,
        (false, _) => Verdict::Refused,
    })
}

/// What the image's `NVIDIA_REQUIRE_*` variables hold against this driver on these GPUs. Either may be unknown.
pub fn check_start(
    variables: &KnownVariables,
    driver: Option<&Number>,
    gpus: &[Gpu],
    tables: &Tables,
) -> Vec<Diagnostic> {
    if driver.is_none() && gpus.is_empty() {
        return Vec::new();
    }
    Requirement::all(variables).iter().filter_map(|requirement| check_one(requirement, driver, gpus, tables)).collect()
}

fn check_one(requirement: &Requirement, driver: Option<&Number>, gpus: &[Gpu], tables: &Tables) -> Option<Diagnostic> {
    let variable = &requirement.variable;
    let each: Vec<Option<&Gpu>> = if gpus.is_empty() { vec![None] } else { gpus.iter().map(Some).collect() };
    let (mut refused, mut doubtful) = (Vec::new(), Vec::new());
    for gpu in &each {
        match verdict(requirement, driver, *gpu, tables) {
            Ok(Verdict::Starts) => {}
            Ok(Verdict::Refused) => refused.push(*gpu),
            Ok(Verdict::Depends) => doubtful.push(*gpu),
            Err(Invalid(condition)) => {
                let message =
                    format!("NVIDIA's hook cannot read `{condition}` in {variable}, and will not start the container");
                let help = format!("set {variable} under `env`, in conditions such as `cuda>=12.4` and `brand=nvidia`");
                return Some(Diagnostic::error(Code::NvidiaRequire, message).help(help));
            }
        }
    }
    let has_line = |gpu: &Option<&Gpu>| gpu.and_then(|(name, _)| tables.gpu(name)?.line).is_some();
    let (severity, verb, concerned) = match (refused.is_empty(), doubtful.is_empty()) {
        (true, true) => return None,
        (false, _) => (Severity::Error, "will not", refused),
        // The spec has said all that it can.
        _ if doubtful.iter().all(has_line) => (Severity::Note, "may not", doubtful),
        _ => (Severity::Warning, "may not", doubtful),
    };
    let names = join(concerned.iter().flatten().map(|(name, _)| name), ", ");
    let on = if names.is_empty() { names } else { format!(" on {names}") };
    let with = driver.map_or(String::new(), |driver| format!(" with driver {driver}"));
    let mut alternatives = requirement.text.split_whitespace();
    let first = alternatives.next()?;
    let others = if alternatives.next().is_some() { ", or else certain brands and drivers" } else { "" };
    let cuda = driver.and_then(|driver| tables.cuda_of_driver(driver));
    let supports = cuda.map_or(String::new(), |cuda| format!("; this driver is for CUDA {cuda}"));
    let message =
        format!("the container {verb} start{on}{with}, because of {variable}\nit asks for `{first}`{others}{supports}");

    let starts_with = |newer: &&Number| {
        each.iter().all(|gpu| matches!(verdict(requirement, Some(newer), *gpu, tables), Ok(Verdict::Starts)))
    };
    let known = tables.toolkits.iter().filter_map(|row| row.driver.as_ref());
    let better = known.filter(|newer| driver.is_some_and(|driver| *newer > driver)).filter(starts_with).min();
    let upgrade = better.map_or(String::new(), |better| format!("upgrade the driver to {better}, "));
    let name = if severity == Severity::Warning { "name the GPU models in `cuda.runs-on`, " } else { "" };
    let help = format!(
        "{name}{upgrade}choose another base, or skip the hook's check with `NVIDIA_DISABLE_REQUIRE: \"1\"` under `env`"
    );
    Some(Diagnostic::new(severity, Code::NvidiaRequire, message).help(help))
}
