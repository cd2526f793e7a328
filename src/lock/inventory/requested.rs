//! Where CUDA will be in an image that has no lock, as far as the names in its lists tell.

use crate::cuda::{Layout, Stack, Tables};
use crate::ecosystems::python;
use crate::model::{Artifact, Ecosystem, Installation, Number, Origin, Provider, Variables};
use crate::project::Target;
use crate::spec::BaseSpec;

/// NVIDIA's packages that bring nvcc, and those that bring only the run-time library, without the series in their names.
const WITH_NVCC: [&str; 5] = ["cuda", "cuda-toolkit", "cuda-compiler", "cuda-minimal-build", "cuda-nvcc"];
const WITH_RUNTIME: [&str; 5] =
    ["cuda-runtime", "cuda-libraries", "cuda-libraries-dev", "cuda-cudart", "cuda-cudart-dev"];

fn without_series(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-')
}

/// The toolkit that an entry brings: its package and series, or `None` for whichever is the newest.
fn toolkit(name: &str) -> Option<Option<Artifact>> {
    let stem = without_series(name);
    let package = match () {
        () if WITH_NVCC.contains(&stem) => "cuda-nvcc",
        () if WITH_RUNTIME.contains(&stem) => "cuda-cudart",
        () => return None,
    };
    let named = name.strip_prefix(stem)?.trim_start_matches('-').replace('-', ".");
    let series = named.parse::<Number>().ok().filter(|series| series.parts().len() == 2);
    Some(series.map(|series| {
        let name = format!("{package}-{}-{}", series.major(), series.minor());
        Artifact::new(Ecosystem::Apt, &name, &series.to_string(), Origin::Lock)
    }))
}

/// NVIDIA's wheels that a requirement names, itself or as extras of `cuda-toolkit`. The major is in the name or the pin.
fn wheels(name: &str, requirement: &str) -> Vec<Artifact> {
    let requirement = requirement.split(';').next().unwrap_or(requirement);
    let pinned = requirement.split_once("==").and_then(|(_, pin)| Number::leading(pin.trim()));
    let Some(version) = pinned.or_else(|| name.rsplit_once("-cu")?.1.parse().ok()) else { return Vec::new() };
    let wheel = |name: &str| Artifact::new(Ecosystem::Python, name, &version.to_string(), Origin::Lock);
    if name != "cuda-toolkit" {
        return name.starts_with("nvidia-").then(|| wheel(name)).into_iter().collect();
    }
    let has = |extra: &str| requirement.split(['[', ',', ']']).any(|word| [extra, "all"].contains(&word.trim()));
    let suffix = if version.major() < 13 { format!("-cu{}", version.major()) } else { String::new() };
    let named =
        [("nvcc", "nvidia-cuda-nvcc"), ("cudart", "nvidia-cuda-runtime")].into_iter().filter(|(extra, _)| has(extra));
    named.map(|(_, stem)| wheel(&format!("{stem}{suffix}"))).collect()
}

/// What the lists pull in without naming it is not known, and neither is what the base has.
pub fn requested_layout(target: &Target, tables: &Tables) -> Layout {
    let lineage = target.lineage();
    let requests = || lineage.iter().flat_map(|one| one.environment.system.names(one.platform));
    let base = lineage.first().map(|first| &first.environment.base.value);
    let toolkits: Vec<Option<Artifact>> = requests().filter_map(toolkit).collect();
    let mut variables = Variables::new();
    if toolkits.contains(&None) {
        // A toolkit that only this variable tells of is at /usr/local/cuda, the link to the newest, whatever its version.
        variables.insert("CUDA_VERSION".to_owned(), "0.0".to_owned());
    }
    let debians = requests().filter(|name| *name == "nvidia-cuda-toolkit");
    let mut artifacts: Vec<Artifact> = toolkits.into_iter().flatten().collect();
    artifacts.extend(debians.map(|name| Artifact::new(Ecosystem::Apt, name, "0.0", Origin::Lock)));

    let of_release = if let Some(BaseSpec::Bootstrap(release)) = base { release.python().parse().ok() } else { None };
    let venv = lineage.iter().rev().find_map(|one| one.environment.venvs.first());
    let installation = |venv: &python::Requests| {
        let of_release = of_release.filter(|_| venv.provider == Some(Provider::Apt));
        let folder = python::unlocked_installation(venv).1.or(venv.prefix.as_deref())?;
        Some(Installation::in_folder(folder, &venv.spec.version.as_deref().cloned().or(of_release)?))
    };
    let python = venv.and_then(installation);
    let requirements = venv.filter(|_| python.is_some()).into_iter().flat_map(|venv| venv.requirements.by_name());
    artifacts.extend(requirements.flat_map(|(name, text, _)| wheels(&name, text)));

    let (cuda, variables) = (super::variables::declared_cuda(target), variables.into());
    let stack = Stack::read(artifacts.iter(), &variables, tables).preferring(cuda.version.as_deref());
    let may_have_other_nvcc =
        matches!(base, Some(BaseSpec::Image(_))) && !requests().any(|name| WITH_NVCC.contains(&without_series(name)));
    Layout { may_have_other_nvcc, ..Layout::new(stack, cuda, target.platform, python, &variables, tables) }
}
