//! Chooses the Python of a first spec, by asking uv alone.

use std::collections::BTreeSet;

use super::Context;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::python::source::Language;
use crate::ecosystems::python::trial::{Solved, Trial};
use crate::ecosystems::python::{self, Interpreter};
use crate::host::console;
use crate::model::{Libc, Number, wording};
use crate::project::Project;
use crate::project::starter::Starter;
use crate::spec::{BaseSpec, Root};

/// Where the base is an image, the oldest that most wheels are built for.
const ANY_GLIBC: u32 = 28;

pub struct Chosen {
    pub starter: Starter,
    /// What the user should know of the choice.
    pub findings: Vec<Diagnostic>,
    /// The name and version of each Python package that it would lock.
    pub packages: Vec<(String, String)>,
}

/// The project that a first spec would make.
pub fn load(root: &Root, starter: &Starter) -> Result<Project, Report> {
    let mut root = root.clone();
    starter.files().iter().for_each(|(name, text)| root.1.put(root.0.join(name), text.as_bytes()));
    Project::at(root)
}

/// The first of `versions` that suits every package, or else the one that suits the most. If none
/// solves, the first whose refusal is not about the Python.
fn best(
    context: &Context,
    starter: &Starter,
    project: &Project,
    versions: &[Number],
) -> Option<(Number, Result<Solved, Diagnostic>)> {
    let target = project.targets().next()?;
    let requests = target.environment.venvs.first().filter(|own| !own.requirements.is_empty())?;
    let of_release =
        if let BaseSpec::Bootstrap(release) = &starter.base { Number::leading(release.glibc()) } else { None };
    let libc = Libc::Glibc { glibc: of_release.map_or(ANY_GLIBC, |own| own.minor()) };
    let (mut pending, mut found, mut refusals) = (versions.to_vec(), None::<(Number, Solved)>, Vec::new());
    while !pending.is_empty() {
        let version = pending.remove(0);
        console::status("Trying", format!("the requirements with Python {version}"));
        let interpreter = Interpreter { version: version.clone().into(), patch: 99, platform: target.platform, libc };
        match (python::Solver { fetcher: &context.fetcher, requests, interpreter }).trial() {
            Ok(Trial::Solved(solved))
                if found.as_ref().is_none_or(|(_, old)| solved.misfits.len() < old.misfits.len()) =>
            {
                let mended = |version: &Number| {
                    solved.misfits.iter().filter(|(_, minors)| minors.contains(&version.minor())).count()
                };
                pending.retain(|version| mended(version) > 0);
                pending.sort_by_key(|version| std::cmp::Reverse(mended(version)));
                found = Some((version, solved));
            }
            Ok(Trial::Solved(_)) => {}
            // Any conflict may end with another Python, since a package may need other versions there.
            Ok(Trial::Refused { why, with_wheels, is_about_python, is_final }) => {
                pending
                    .retain(|version| !is_final && (with_wheels.is_empty() || with_wheels.contains(&version.minor())));
                refusals.push((is_about_python, version, why));
            }
            Err(error) if found.is_none() => {
                return Some((version, Err(Diagnostic::from(&error).unchecked("which Python suits the requirements"))));
            }
            Err(error) => console::detail(format!("Python {version} is passed over: {error:#}")),
        }
    }
    let refusal = refusals.into_iter().min_by_key(|(is_about_python, ..)| *is_about_python);
    found.map(|(version, solved)| (version, Ok(solved))).or(refusal.map(|(_, version, why)| (version, Err(why))))
}

/// `project` is what `starter` loads as.
pub fn choose(context: &Context, root: &Root, mut starter: Starter, project: &Project) -> Chosen {
    let versions: Vec<Number> = starter.python.iter().flat_map(|python| &python.choices).flatten().cloned().collect();
    let mut answer = best(context, &starter, project, &versions);
    if let Some((_, Err(refusal))) = &answer
        && refusal.is_error()
        && let Some((plain, parts)) = starter.without_tests()
        && let Some(found @ (_, Ok(_))) =
            load(root, &plain).ok().and_then(|project| best(context, &plain, &project, &versions))
    {
        console::detail(&refusal.message);
        (starter, answer) = (plain, Some(found));
        starter.left_out.push(format!("{parts}, since no versions meet that and the other requirements"));
    }
    let Some((version, answer)) = answer else { return Chosen { starter, findings: Vec::new(), packages: Vec::new() } };
    starter.python.iter_mut().for_each(|python| python.version = Some(version.clone()));
    let solved = match answer {
        Ok(solved) => solved,
        Err(refusal) => return Chosen { starter, findings: vec![refusal.softened()], packages: Vec::new() },
    };
    starter.has_cpp_sdists = solved.languages.contains(&Language::Cpp);
    let findings = solved.misfits.first().map(|_| {
        let names = wording::some_of(solved.misfits.iter().map(|(name, _)| name), 5);
        let message = format!("with Python {version}, {names} must be built from source, which is slow and may fail");
        Diagnostic::warning(Code::NoWheel, message)
            .help("no Python that the project allows does better; loosen the pin, or allow an older Python")
    });
    Chosen { starter, findings: findings.into_iter().collect(), packages: solved.packages }
}

/// The frameworks that an image with no `cuda` key will have only for the CPU. `wheels` are its Python packages.
pub fn cpu_frameworks(project: &Project, wheels: &[(String, String)]) -> Vec<String> {
    let has = |start: &str| wheels.iter().any(|(name, _)| name.starts_with(start));
    let is_for_cpu = |(name, version): &&(String, String)| match &**name {
        "torch" => version.ends_with("+cpu") || (!version.contains('+') && !has("nvidia-") && version.starts_with('2')),
        "jaxlib" => !has("jax-cuda") && !version.contains('+'),
        "tensorflow" => !has("nvidia-"),
        _ => false,
    };
    let requests: Vec<_> =
        project.environments.iter().flat_map(|own| &own.prefixes).flat_map(|prefix| &prefix.packages).collect();
    let asks_for_cuda = requests.iter().any(|request| request.text.contains("cuda") || request.name.ends_with("-gpu"));
    let of_conda = requests
        .iter()
        .filter(|request| !asks_for_cuda && ["pytorch", "tensorflow", "jax", "jaxlib"].contains(&&*request.name));
    let names: BTreeSet<String> = of_conda
        .map(|request| request.name.clone())
        .chain(wheels.iter().filter(is_for_cpu).map(|(name, _)| name.clone()))
        .collect();
    names.into_iter().collect()
}
