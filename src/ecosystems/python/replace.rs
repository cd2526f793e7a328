//! When a wheel may take the place of a package that the Python has already.
//!
//! What is installed stays wherever it fits. A requirement that names a package may replace it. So may a dependency,
//! unless the package is conda's, or is one that its image was built around.

use anyhow::Result;
use pep508_rs::MarkerEnvironment;

use super::requirements::{allows, parse};
use super::solve::ask;
use super::uv::{Query, Refusal, Solution, StandIn, Uv};
use super::{Distribution, Installed, Requests, Wheel, failure};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::wording;

const FRAMEWORKS: [&str; 6] = ["torch", "torchvision", "torchaudio", "tensorflow", "jax", "jaxlib"];

/// A local version, as in `2.5.0a0+nv24.8`, marks a build that no index has.
fn is_special(name: &str, own: &Distribution) -> bool {
    own.owner.is_none() && (FRAMEWORKS.contains(&name) || own.version.contains('+'))
}

fn whose(name: &str, own: &Distribution) -> String {
    format!("{} {name} {}", if own.owner.is_some() { "conda's" } else { "the base's" }, own.version)
}

/// Holds every installed package but those that the requirements ask otherwise for.
pub fn hold(
    query: &mut Query,
    requests: &Requests,
    installed: &Installed,
    markers: &MarkerEnvironment,
) -> Result<(), Diagnostic> {
    let requirements = &requests.requirements;
    for (name, own) in &installed.packages {
        let refusing = requirements.refusing_installed(name, &own.version, markers);
        if is_special(name, own)
            && requirements.as_pip.is_none()
            && !requirements.is_overridden(name)
            && let Some((text, at)) = refusing
        {
            let help = format!(
                "to keep it, set `overrides: [{name}=={}]` under `python`; to replace it, name the other version there",
                own.version
            );
            let message = format!("`{text}` would replace {}", whose(name, own));
            return Err(Diagnostic::error(Code::PackageReplaced, message).help(help).at(at));
        }
        if refusing.is_none() && !requests.spec.from_source.iter().any(|own| super::normal_name(own) == **name) {
            query.sdists.remove(&**name);
            query.stated.retain(|own| own.name != **name);
            query.stand_ins.insert(
                name.to_string(),
                StandIn { is_held: requirements.as_pip.is_none(), ..StandIn::of_installed(own) },
            );
        }
    }
    Ok(())
}

/// After a refusal with everything held: a solution that replaces what may be replaced, or else why there is none.
pub fn release(
    uv: &Uv,
    query: &mut Query,
    requests: &Requests,
    installed: &Installed,
    refusal: &Refusal,
) -> Result<Solution> {
    let freed = |query: &Query, is_freed: &dyn Fn(&str, &Distribution) -> bool| {
        let mut loose = query.clone();
        for (name, own) in installed.packages.iter().filter(|(name, own)| is_freed(name, own)) {
            let stand_in = loose.stand_ins.get_mut(&**name).filter(|stand_in| stand_in.version == *own.version);
            stand_in.into_iter().for_each(|stand_in| stand_in.is_held = false);
        }
        loose
    };
    let is_ordinary = |name: &str, own: &Distribution| own.owner.is_none() && !is_special(name, own);
    let mut loose = freed(query, &is_ordinary);
    if installed.packages.iter().any(|(name, own)| is_ordinary(name, own))
        && let Ok(solution) = ask(uv, &mut loose)?
    {
        *query = loose;
        return Ok(solution);
    }
    let mut free = freed(query, &|_, _| true);
    let solution = match ask(uv, &mut free)? {
        Ok(solution) => solution,
        Err(refusal) => return Err(failure::explain(uv, &free, requests, &refusal).into()),
    };
    let mut replaced: Vec<_> =
        solution.files.iter().filter_map(|listed| Some((listed, installed.packages.get(&listed.name)?))).collect();
    replaced.retain(|(listed, own)| !is_ordinary(&listed.name, own) && query.stand_ins.contains_key(&*listed.name));
    replaced.dedup_by(|a, b| a.0.name == b.0.name);
    let names = wording::some_of(replaced.iter().map(|(listed, own)| whose(&listed.name, own)), 4);
    let help = replaced.first().map(|(listed, own)| match &own.owner {
        Some(owner) => format!("ask conda for a version of `{owner}` that fits, or replace it with `overrides: [{}=={}]` under `python`", listed.name, listed.version),
        None => format!("ask for versions that fit it, or name it under `python.overrides`: `{0}=={1}` keeps it, and `{0}=={2}` replaces it", listed.name, own.version, listed.version),
    });
    let mut diagnostic = Diagnostic::error(
        Code::PackageReplaced,
        format!("the requirements can be met only by replacing {names}\n{refusal}"),
    );
    diagnostic.help = help;
    Err(diagnostic.at(failure::position(requests, refusal)).into())
}

/// For each of conda's packages that is replaced, and each that stays and needed the one that goes.
pub fn warnings(
    requests: &Requests,
    installed: &Installed,
    wheels: &[Wheel],
    markers: &MarkerEnvironment,
) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    for (wheel, old) in wheels.iter().filter_map(|wheel| Some((wheel, installed.packages.get(&wheel.name)?))) {
        let (name, at) = (&wheel.name, requests.position(&wheel.name));
        let is_broken = |own: &Distribution| {
            let mut lines = own
                .requires
                .iter()
                .filter_map(|line| parse::requirement(line).ok())
                .filter(|line| line.name.as_ref() == &**name);
            lines.any(|line| {
                line.evaluate_markers(markers, &[]) && allows(&line, &old.version) && !allows(&line, &wheel.version)
            })
        };
        let stays = |other: &str| !wheels.iter().any(|wheel| *wheel.name == *other);
        let broken: Vec<_> = installed
            .packages
            .iter()
            .filter(|(other, own)| stays(other) && is_broken(own))
            .map(|(other, _)| other)
            .collect();
        let (message, help) = match &old.owner {
            _ if requests.requirements.is_overridden(name) => continue,
            // They have only come along with pip.
            Some(owner) if ["pip", "setuptools", "wheel", "packaging"].contains(&&**owner) => continue,
            Some(owner) => (
                String::new(),
                format!(
                    "ask conda for `{owner}={}` instead, or say that it is meant by naming it under `python.overrides`",
                    wheel.version
                ),
            ),
            None if broken.is_empty() => continue,
            None => (
                format!(", which {} needs", wording::some_of(broken, 3)),
                format!("add `{name}=={}` to keep it, or ask for what needs it too, so that both move", old.version),
            ),
        };
        all.push(
            Diagnostic::warning(Code::PackageReplaced, format!("{wheel} replaces {}{message}", whose(name, old)))
                .help(help)
                .at(at),
        );
    }
    all
}
