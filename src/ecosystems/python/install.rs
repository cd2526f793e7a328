//! The stage that installs one Python's wheels, and the lists that its script reads.

use serde_json::json;

use super::source::Location;
use super::{Requests, Requirements, Venv, Wheel};
use crate::ecosystems::{Install, lines};
use crate::model::{Content, Provider};

/// Where pip looks for what the build context lacks.
pub(super) fn indexes(requirements: &Requirements, wheels: &[&Wheel]) -> String {
    let bound: std::collections::BTreeSet<String> =
        requirements.bound_anywhere().map(|(.., url)| format!("--extra-index-url {url}")).collect();
    let direct = wheels.iter().filter_map(|wheel| Some(format!("--find-links {}", wheel.url.as_ref()?)));
    lines(requirements.options().map(str::to_owned).chain(bound).chain(direct))
}

/// Without a lock: the interpreter that is there, and the folder of the venv to make of it, if there is to be one.
pub fn unlocked_installation(requests: &Requests) -> (String, Option<&str>) {
    let (name, venv) = (requests.interpreter_name().0, Some(requests.spec.venv.as_str()));
    match (requests.provider, &requests.prefix) {
        (Some(Provider::Apt), _) => (name, venv),
        (_, prefix) => (
            prefix.as_ref().map_or(name, |prefix| format!("{prefix}/bin/python3")),
            venv.filter(|_| requests.spec.names_venv),
        ),
    }
}

pub(super) fn pin(wheel: &Wheel) -> String {
    format!("{} --hash=sha256:{}", wheel.pinned(), wheel.sha256)
}

/// A script for `program`, which installs into a new `venv` or else beside what the program has.
fn script(number: usize, requests: &Requests, program: String, venv: Option<&str>, is_apts: bool) -> Install {
    let description = venv.map_or(format!("the packages of {program}"), |venv| format!("the venv {venv}"));
    let mut install = Install::new(description, "setup.python.sh");
    install.script.values = json!({"in_place": venv.is_none(), "on_top": venv.is_some() && !is_apts});
    install.script.arguments = vec![program, venv.unwrap_or("-").to_owned()];
    install.script.build_arguments = vec!["PIP_INDEX_URL".to_owned()];
    install.pass(&format!("python/{number}"));
    Install { at: Some(requests.spec.at.clone()), ..install }
}

/// Readies a locked Python, and has pip install these of its wheels. `None` if there is nothing to do.
pub fn install(number: usize, requests: &Requests, venv: &Venv, wheels: &[&Wheel]) -> Option<Install> {
    if venv.in_place().is_some() && venv.edges().next().is_none() {
        return None;
    }
    let program = venv.below.as_ref().map_or(format!("python{}", venv.version), |below| below.program.clone());
    let new_venv = venv.in_place().is_none().then_some(&*venv.folder);
    let (mut install, folder) =
        (script(number, requests, program, new_venv, venv.below.is_none()), format!("python/{number}"));
    let mut lists = vec![("wheels.txt", lines(wheels.iter().copied().map(pin)))];
    if !wheels.is_empty() {
        lists.push(("indexes.txt", indexes(&requests.requirements, wheels)));
        lists.push(("compile.py", super::bytecode::PROGRAM.to_owned()));
        lists.push(("settle.py", include_str!("../../../data/python/settle.py").to_owned()));
    }
    lists.extend(
        venv.in_place().map(|below| ("replaced.txt", lines(below.packages.keys().filter(|name| venv.installs(name))))),
    );
    lists.into_iter().for_each(|(name, text)| install.add_text(format!("{folder}/{name}"), text));
    let file = |wheel: &&Wheel| (format!("{folder}/files/{}", wheel.file), Content::Download(wheel.sha256.clone()));
    install.files.extend(wheels.iter().map(file));
    Some(install)
}

/// pip solves the requirements. `None` if there is nothing to do.
pub fn install_unlocked(number: usize, requests: &Requests) -> Option<Install> {
    let (requirements, (program, venv)) = (&requests.requirements, unlocked_installation(requests));
    if venv.is_none() && requirements.is_empty() {
        return None;
    }
    let mut install = script(number, requests, program, venv, requests.provider == Some(Provider::Apt));
    let remote = requirements.sources.iter().filter(|source| !matches!(source.location, Location::Local { .. }));
    let binary = (requirements.builds.forbidden.iter().map(|name| format!("--only-binary {name}")))
        .chain(requirements.sdists.iter().map(|name| format!("--no-binary {name}")));
    let is_source =
        |line: &&str| requirements.sources.iter().any(|source| source.name == Some(super::normal_name(line)));
    let named = requirements.requirements().filter(|line| !is_source(line)).map(str::to_owned);
    let all = named.chain(remote.map(|source| source.as_requirement()));
    let mut lists = vec![
        ("requirements.txt", lines(binary) + &indexes(requirements, &[]) + &lines(all)),
        ("constraints.txt", lines(requirements.constraints())),
    ];
    lists.extend(requirements.overrides().next().map(|_| ("overrides.txt", lines(requirements.overrides()))));
    lists.extend(requirements.excluded.first().map(|_| ("excluded.txt", lines(&requirements.excluded))));
    lists.into_iter().for_each(|(name, text)| install.add_text(format!("python/{number}/{name}"), text));
    Some(install)
}
