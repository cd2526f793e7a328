//! The stage that installs one Python's wheels, and the lists that its script reads.

use serde_json::json;

use super::source::Location;
use super::{Requests, Requirements, Venv, Wheel};
use crate::ecosystems::{Install, lines};
use crate::model::{Content, Files, Provider};

/// Where pip looks for what the build context lacks.
pub(super) fn indexes(requirements: &Requirements, locked: Option<&Venv>) -> String {
    let bound: std::collections::BTreeSet<String> =
        requirements.indexes.values().map(|url| format!("--extra-index-url {url}")).collect();
    let direct = locked
        .iter()
        .flat_map(|venv| &venv.wheels)
        .filter_map(|wheel| Some(format!("--find-links {}", wheel.url.as_ref()?)));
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

fn pin(wheel: &Wheel) -> String {
    format!("{} --hash=sha256:{}", wheel.pinned(), wheel.sha256)
}

/// Leaves only these wheels to pip, among the files of a venv's stage.
pub fn keep_only(files: &mut Files, wheels: &[&Wheel]) {
    files.retain(|_, content| content.downloads().iter().all(|file| wheels.iter().any(|wheel| wheel.sha256 == *file)));
    for (_, list) in files.iter_mut().filter(|(path, _)| path.ends_with("/wheels.txt")) {
        *list = Content::text(lines(wheels.iter().copied().map(pin)));
    }
}

/// Without a lock, pip solves the requirements. `None` if there is nothing to do.
pub fn install(number: usize, requests: &Requests, locked: Option<&Venv>) -> Option<Install> {
    let (Requests { spec, requirements, .. }, folder) = (requests, format!("python/{number}"));
    let (program, venv, is_apts) = match locked {
        Some(Venv { below: None, version, folder, .. }) => (format!("python{version}"), Some(folder.as_str()), true),
        Some(own @ Venv { below: Some(below), .. }) => {
            (below.program.clone(), own.in_place().is_none().then_some(&*own.folder), false)
        }
        None => {
            let (program, venv) = unlocked_installation(requests);
            (program, venv, requests.provider == Some(Provider::Apt))
        }
    };
    if venv.is_none() && locked.map_or(requirements.is_empty(), |own| own.edges().next().is_none()) {
        return None;
    }
    let description = venv.map_or(format!("the packages of {program}"), |venv| format!("the venv {venv}"));
    let mut install = Install::new(description, "setup.python.sh");
    let lists = match locked {
        Some(own) => {
            let wheels = || own.wheels.iter().filter(|wheel| !wheel.is_sdist());

            install.files.extend(
                wheels()
                    .map(|wheel| (format!("{folder}/files/{}", wheel.file), Content::Download(wheel.sha256.clone()))),
            );
            // A project's own template may still read sdists.txt.
            let mut lists = vec![
                ("wheels.txt", lines(wheels().map(pin))),
                ("sdists.txt", String::new()),
                ("indexes.txt", indexes(requirements, locked)),
                ("compile.py", super::bytecode::PROGRAM.to_owned()),
                ("settle.py", include_str!("../../../data/python/settle.py").to_owned()),
            ];
            lists.extend(
                own.in_place()
                    .map(|below| ("replaced.txt", lines(below.packages.keys().filter(|name| own.installs(name))))),
            );
            lists
        }
        None => {
            let remote =
                requirements.sources.iter().filter(|source| !matches!(source.location, Location::Local { .. }));
            let remote: Vec<String> = remote.map(|source| source.as_requirement()).collect();
            let binary = ["--only-binary :all:".to_owned()]
                .into_iter()
                .chain(requirements.sdists.iter().map(|name| format!("--no-binary {name}")));
            let is_local =
                |line: &&str| requirements.sources.iter().any(|source| source.name == Some(super::normal_name(line)));
            let all = requirements.requirements().filter(|line| !is_local(line)).map(str::to_owned).chain(remote);
            let mut lists = vec![
                ("requirements.txt", lines(binary) + &indexes(requirements, None) + &lines(all)),
                ("constraints.txt", lines(requirements.constraints())),
            ];
            lists.extend(requirements.overrides().next().map(|_| ("overrides.txt", lines(requirements.overrides()))));
            lists
        }
    };
    lists.into_iter().for_each(|(name, text)| install.add_text(format!("{folder}/{name}"), text));
    install.script.values = json!({"in_place": venv.is_none(), "on_top": venv.is_some() && !is_apts});
    install.script.arguments = vec![program, venv.unwrap_or("-").to_owned()];
    install.script.build_arguments = vec!["PIP_INDEX_URL".to_owned()];
    install.pass(&folder);
    Some(Install { at: Some(spec.at.clone()), ..install })
}
