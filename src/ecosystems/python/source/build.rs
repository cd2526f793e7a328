//! The stage that builds a Python's packages from source, and the files that its script reads.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Location;
use crate::ecosystems::python::{Requests, Venv, install::indexes};
use crate::ecosystems::{Install, lines};
use crate::model::{Content, Files, Sha256};

/// What an extension is compiled against, whether or not it says so.
const COMPILED_AGAINST: [&str; 9] =
    ["torch", "numpy", "tensorflow", "jaxlib", "pybind11", "nanobind", "cython", "nvidia-", "setuptools"];
/// A change to any other file of an editable package needs no build while its checkout is mounted.
const BUILD_INPUTS: [&str; 24] = [
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hh",
    ".hpp",
    ".cu",
    ".cuh",
    ".pyx",
    ".pxd",
    ".rs",
    ".f",
    ".f90",
    ".cmake",
    ".in",
    "/CMakeLists.txt",
    "/Makefile",
    "/meson.build",
    "/Cargo.toml",
    "/Cargo.lock",
    "/pyproject.toml",
    "/setup.py",
    "/setup.cfg",
];

pub struct Context<'a> {
    /// A hash of all that is no wheel and may change what a compiler makes.
    pub toolchain: Sha256,
    /// What the builds get, unless the image sets it.
    pub variables: Vec<(&'static str, String)>,
    /// Adds a path of the project to a build context, below a folder.
    pub add: &'a dyn Fn(&str, &str, &mut Files) -> Result<()>,
}

struct Job {
    name: String,
    /// `KIND VERSION FILE PATH`, as the script reads them.
    how: String,
    files: Files,
    is_editable: bool,
}

/// `None` if nothing is built. Without a lock, pip fetches and builds what is not in the project.
pub fn install(
    number: usize,
    requests: &Requests,
    locked: Option<&Venv>,
    program: &str,
    context: &Context,
) -> Result<Option<Install>> {
    let folder = format!("source/{number}");
    let local = |name: &str, version: Option<&str>, path: &str, is_editable: bool| -> Result<Job> {
        let mut files = Files::new();
        (context.add)(path, &format!("{folder}/code/{name}"), &mut files)?;
        let file =
            Path::new(path).file_name().and_then(|name| name.to_str()).filter(|name| super::location::is_archive(name));
        let how = match (file, is_editable) {
            (Some(file), _) if file.ends_with(".whl") => format!("wheel - {name} ."),
            (Some(_), _) => format!("archive - {name} ."),
            (None, true) => format!("editable {} {name} {path}", version.unwrap_or("-")),
            (None, false) => format!("folder {} {name} .", version.unwrap_or("-")),
        };
        Ok(Job { name: name.to_owned(), how, files, is_editable })
    };
    let mut jobs = Vec::new();
    for wheel in locked.iter().flat_map(|venv| &venv.wheels).filter(|wheel| wheel.is_sdist()) {
        let files = Files::from([(format!("{folder}/files/{}", wheel.file), Content::Download(wheel.sha256.clone()))]);
        jobs.push(Job {
            name: wheel.name.to_string(),
            how: format!("sdist {} {} .", wheel.version, wheel.sha256),
            files,
            is_editable: false,
        });
    }
    for source in locked.iter().flat_map(|venv| &venv.sources) {
        let (name, version) = (&source.name, source.version.as_deref());
        match (&source.location, &source.sha256) {
            (Location::Local { path, is_editable }, _) => jobs.push(local(name, version, path, *is_editable)?),
            (location, Some(sha256)) => {
                // A tag such as `v1.2` is what a version from git would have been.
                let tag = if let Location::Git { reference: Some(tag), .. } = location {
                    Some(tag.trim_start_matches('v'))
                } else {
                    None
                };
                let version =
                    version.or(tag.filter(|tag| tag.contains('.') && tag.parse::<pep440_rs::Version>().is_ok()));
                let files = Files::from([(
                    format!("{folder}/code/{name}/{}", source.file_name()),
                    Content::Download(sha256.clone()),
                )]);
                let how =
                    format!("archive {} {name} {}", version.unwrap_or("-"), location.subdirectory().unwrap_or("."));
                jobs.push(Job { name: name.to_string(), how, files, is_editable: false });
            }
            (_, None) => {}
        }
    }
    for request in requests.requirements.sources.iter().filter(|_| locked.is_none()) {
        if let Location::Local { path, is_editable } = &request.location {
            jobs.push(local(request.name.as_deref().unwrap_or(request.location.stem()), None, path, *is_editable)?);
        }
    }
    if jobs.is_empty() {
        return Ok(None);
    }
    // What needs less comes first, which puts each after those that it needs.
    let closure = |name: &str| locked.map_or(HashSet::new(), |venv| venv.closure(name));
    jobs.sort_by_cached_key(|job| closure(&job.name).len());

    let names = crate::model::wording::some_of(jobs.iter().map(|job| &job.name), 3);
    let mut stage = Install::new(format!("the build of {names} from source"), "setup.source.sh");
    let (mut list, mut keys) = (Vec::new(), Vec::<(String, Sha256)>::new());
    for Job { name, how, files, is_editable } in jobs {
        let needed = closure(&name);
        let counts = |name: &str| needed.contains(name) || COMPILED_AGAINST.iter().any(|start| name.starts_with(start));
        let wheels: Vec<_> = locked
            .iter()
            .flat_map(|venv| &venv.wheels)
            .filter(|wheel| counts(&wheel.name))
            .map(|wheel| &wheel.sha256)
            .collect();
        let (below, python) = (
            keys.iter().filter(|(name, _)| counts(name)).collect::<Vec<_>>(),
            locked.map(|venv| venv.version.to_string()),
        );
        let own: Vec<_> = files.iter().map(|(path, content)| (path.strip_prefix(&folder), content)).collect();
        let key =
            Sha256::of_value(&(&context.toolchain, &context.variables, program, python, wheels, below, &how, own));
        let key_path = format!("{folder}/code/{name}.key");
        if is_editable {
            let is_live = |path: &&String| !BUILD_INPUTS.iter().any(|ending| path.ends_with(ending));
            stage.live.extend(files.keys().filter(is_live).chain([&key_path]).cloned());
            stage.add_text(format!("{folder}/editable.py"), include_str!("../../../../data/editable.py").to_owned());
        }
        stage.script.cached.push(format!("{name}-{}", &key[..32]));
        stage.add_text(key_path, format!("{}\n", &key[..32]));
        stage.files.extend(files);
        list.push(format!("{name} {how}"));
        keys.push((name, key));
    }
    stage.add_text(format!("{folder}/sources.txt"), format!("# NAME KIND VERSION FILE PATH\n{}", lines(list)));
    stage.add_text(format!("{folder}/indexes.txt"), indexes(&requests.requirements, locked));
    let variables: BTreeSet<_> = context.variables.iter().collect();
    stage.script.values = json!({"variables": variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>()});
    (stage.script.arguments, stage.script.has_cache) = (vec![program.to_owned()], locked.is_some());
    stage.script.build_arguments = vec!["PIP_INDEX_URL".to_owned()];
    stage.pass(&folder);
    let at = requests
        .requirements
        .sources
        .first()
        .filter(|_| keys.len() == 1)
        .map_or(&requests.spec.at, |source| &source.at);
    Ok(Some(Install { at: Some(at.clone()), ..stage }))
}
