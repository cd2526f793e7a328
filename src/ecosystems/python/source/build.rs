//! The builds of a Python's packages from source, and the files that their script reads.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::{Location, Source};
use crate::cache::records::{self, Record};
use crate::diagnostic::Position;
use crate::ecosystems::python::{
    self, BuildEnvironment, Requests, Venv, Wheel,
    install::{indexes, pin},
};
use crate::ecosystems::{Install, lines};
use crate::formats::shell;
use crate::model::{Content, Files, KnownVariables, Platform, Sha256, wording};

macro_rules! programs {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../../../data/python/", $name)))),*] };
}

/// The programs that note what a build looks for, by their files' names.
pub const OBSERVERS: &[(&str, &str)] = programs!("observe.py" "observe_imports.py" "seen.py");
const FOR_KEEPING: &[(&str, &str)] = programs!("keep_wheel.py");
const FOR_VENVS: &[(&str, &str)] = programs!("share.py");
const FOR_EDITABLES: &[(&str, &str)] = programs!("editable.py" "make_editable.py");

/// What a build finds around it, apart from the image's files.
#[derive(Clone)]
pub struct Surroundings {
    pub platform: Platform,
    pub image_variables: KnownVariables,
    /// What the builds get, unless the image sets it.
    pub build_variables: Vec<(&'static str, String)>,
}

/// Gives the files of a package in the project, by its path from the project's top.
type ReadPackage<'a> = &'a dyn Fn(&str) -> Result<Files>;

#[derive(Clone)]
pub struct Builds {
    /// Which of its environment's Pythons they are for, counted from 1.
    pub number: usize,
    program: String,
    /// `None` without a lock, where no wheel is kept and pip builds all that is not in the project.
    site_packages: Option<String>,
    surroundings: Surroundings,
    indexes: String,
    /// Each after those that it needs.
    packages: Vec<Build>,
    at: Position,
}

#[derive(Clone)]
struct Build {
    name: String,
    version: Option<String>,
    kind: Kind,
    /// Its folder's files, or its one archive.
    files: Files,
    needed_wheels: Vec<Sha256>,
    environment: Option<BuildEnvironment>,
    /// Shell code that sets the project's variables and options for it.
    settings: String,
}

#[derive(Clone)]
enum Kind {
    /// It is fetched from an index, by this hash.
    Sdist(Sha256),
    Archive {
        subdirectory: String,
    },
    Wheel,
    Folder,
    /// With the folder's path in the project.
    Editable(String),
}

pub struct Editable<'a> {
    pub files: &'a Files,
    /// The file in the image that tells what its build has used.
    pub report: String,
}

impl Build {
    fn new(name: String, version: Option<String>, kind: Kind, files: Files) -> Self {
        Self { name, version, kind, files, needed_wheels: Vec::new(), environment: None, settings: String::new() }
    }

    fn local(name: &str, version: Option<&str>, path: &str, is_editable: bool, read: ReadPackage) -> Result<Self> {
        let (kind, version) = match is_editable {
            _ if path.ends_with(".whl") => (Kind::Wheel, None),
            _ if super::location::is_archive(path) => (Kind::Archive { subdirectory: ".".to_owned() }, None),
            true => (Kind::Editable(path.to_owned()), version),
            false => (Kind::Folder, version),
        };
        let (name, version) = (name.to_owned(), version.map(str::to_owned));
        Ok(Self::new(name, version, kind, read(path)?))
    }

    fn fetched(source: &Source, sha256: &Sha256) -> Self {
        // A tag such as `v1.2` is what a version from git would have been.
        let tag = match &source.location {
            Location::Git { reference: Some(tag), .. } => Some(tag.trim_start_matches('v')),
            _ => None,
        };
        let tag = tag.filter(|tag| tag.contains('.') && tag.parse::<pep440_rs::Version>().is_ok());
        Self::new(
            source.name.to_string(),
            source.version.as_deref().or(tag).map(str::to_owned),
            Kind::Archive { subdirectory: source.location.subdirectory().unwrap_or(".").to_owned() },
            Files::from([(source.file_name(), Content::Download(sha256.clone()))]),
        )
    }

    /// The text of each of the script's files that tell how it is built, by the file's ending.
    fn instructions(&self) -> Vec<(&'static str, String)> {
        let mut all = Vec::from_iter((!self.settings.is_empty()).then(|| ("settings.sh", self.settings.clone())));
        if let Some(BuildEnvironment { wheels, shared }) = &self.environment {
            let (sdists, wheels): (Vec<&Wheel>, Vec<&Wheel>) = wheels.iter().partition(|wheel| wheel.is_sdist());
            all.push(("wheels.txt", lines(wheels.into_iter().map(pin))));
            all.extend((!sdists.is_empty()).then(|| ("sdists.txt", lines(sdists.into_iter().map(pin)))));
            // With no name, the build sees every package of the image, as one that is no sdist's always does.
            all.push(("shared.txt", lines(shared.iter().filter(|_| matches!(self.kind, Kind::Sdist(_))))));
        }
        all
    }

    /// `NAME KIND VERSION FILE PATH`, as the script reads it.
    fn line(&self) -> String {
        let (kind, file, path): (_, &str, &str) = match &self.kind {
            Kind::Sdist(sha256) => ("sdist", sha256, "."),
            Kind::Archive { subdirectory } => ("archive", &self.name, subdirectory),
            Kind::Wheel => ("wheel", &self.name, "."),
            Kind::Folder => ("folder", &self.name, "."),
            Kind::Editable(path) => ("editable", &self.name, path),
        };
        format!("{} {kind} {} {file} {path}", self.name, self.version.as_deref().unwrap_or("-"))
    }
}

impl Builds {
    /// `None` if nothing is built.
    pub fn locked(
        number: usize,
        requests: &Requests,
        venv: &Venv,
        surroundings: Surroundings,
        read: ReadPackage,
    ) -> Result<Option<Self>> {
        let sdists = venv.wheels.iter().filter(|wheel| wheel.is_sdist()).map(|sdist| {
            let files = Files::from([(sdist.file.to_string(), Content::Download(sdist.sha256.clone()))]);
            Build::new(
                sdist.name.to_string(),
                Some(sdist.version.to_string()),
                Kind::Sdist(sdist.sha256.clone()),
                files,
            )
        });
        let mut packages: Vec<Build> = sdists.collect();
        for source in &venv.sources {
            match (&source.location, &source.sha256) {
                (Location::Local { path, is_editable }, _) => {
                    packages.push(Build::local(&source.name, source.version.as_deref(), path, *is_editable, read)?)
                }
                (_, sha256) => packages.extend(sha256.iter().map(|sha256| Build::fetched(source, sha256))),
            }
        }
        for package in &mut packages {
            package.environment = venv.builds().find(|(name, _)| ***name == *package.name).map(|(_, own)| own.clone());
            package.settings = settings(requests, &package.name);
            let needed = match (&package.environment, &package.kind) {
                (Some(own), Kind::Sdist(_)) => {
                    own.shared.iter().flat_map(|name| venv.closure(name).into_iter().chain([&**name])).collect()
                }
                _ => venv.closure(&package.name),
            };
            let wheels = venv.wheels.iter().filter(|wheel| needed.contains(&*wheel.name));
            package.needed_wheels = wheels.map(|wheel| wheel.sha256.clone()).collect();
        }
        // What needs less comes first, which puts each after those that it needs.
        packages.sort_by_cached_key(|package| venv.closure(&package.name).len());
        let (installation, indexes) =
            (venv.installation(), indexes(&requests.requirements, &Vec::from_iter(venv.files())));
        let (program, site_packages, at) =
            (installation.program, Some(installation.site_packages), position(requests, &packages));
        Ok((!packages.is_empty()).then_some(Self {
            number,
            program,
            site_packages,
            surroundings,
            indexes,
            packages,
            at,
        }))
    }

    /// Only the packages in the project. `None` if there are none.
    pub fn unlocked(number: usize, requests: &Requests, platform: Platform, read: ReadPackage) -> Result<Option<Self>> {
        let mut packages = Vec::new();
        for request in &requests.requirements.sources {
            if let Location::Local { path, is_editable } = &request.location {
                let name = request.name.as_deref().unwrap_or(request.location.stem());
                packages.push(Build::local(name, None, path, *is_editable, read)?);
            }
        }
        let (program, venv) = python::unlocked_installation(requests);
        Ok((!packages.is_empty()).then(|| Self {
            number,
            program: venv.map_or(program, |folder| format!("{folder}/bin/python3")),
            site_packages: None,
            surroundings: Surroundings {
                platform,
                image_variables: KnownVariables::default(),
                build_variables: Vec::new(),
            },
            indexes: indexes(&requests.requirements, &[]),
            at: position(requests, &packages),
            packages,
        }))
    }

    /// The files of one package's folder, or its archive.
    pub fn files_of(&self, name: &str) -> Option<&Files> {
        self.packages.iter().find(|package| package.name == name).map(|package| &package.files)
    }

    pub fn editables(&self) -> impl Iterator<Item = Editable<'_>> {
        self.packages.iter().filter(|package| matches!(package.kind, Kind::Editable(_))).filter_map(|package| {
            let report =
                format!("{}/_pinforge_editable_{}.json", self.site_packages.as_ref()?, package.name.replace('-', "_"));
            Some(Editable { files: &package.files, report })
        })
    }

    pub fn without_editable_files(&self) -> Self {
        let mut rest = self.clone();
        rest.packages.iter_mut().filter(|own| matches!(own.kind, Kind::Editable(_))).for_each(|own| own.files.clear());
        rest
    }

    /// For each package: the folder of the script's cache that holds its wheel, and the record of that folder on the host.
    pub fn kept_wheels(&self) -> impl Iterator<Item = (String, records::BuiltWheel<'_>)> {
        self.packages.iter().filter(|_| self.site_packages.is_some()).map(|package| {
            let record = records::BuiltWheel {
                platform: self.surroundings.platform,
                build: package.line(),
                instructions: package.instructions(),
                files: &package.files,
                interpreter: &self.program,
                variables: &self.surroundings.image_variables,
                build_variables: &self.surroundings.build_variables,
                needed_wheels: &package.needed_wheels,
            };
            (format!("{}-{}", package.name, &record.key()[..32]), record)
        })
    }

    pub fn script(&self) -> Install {
        let (folder, is_locked) = (format!("source/{}", self.number), self.site_packages.is_some());
        let names = wording::some_of(self.packages.iter().map(|package| &package.name), 3);
        let mut install = Install::new(format!("the build of {names} from source"), "setup.source.sh");
        for Build { name, kind, files, .. } in &self.packages {
            let place = if let Kind::Sdist(_) = kind { "files".to_owned() } else { format!("code/{name}") };
            install
                .files
                .extend(files.iter().map(|(path, content)| (format!("{folder}/{place}/{path}"), content.clone())));
        }
        for package in &self.packages {
            let wheels = package.environment.iter().flat_map(|own| &own.wheels);
            install.files.extend(
                wheels.map(|wheel| (format!("{folder}/files/{}", wheel.file), Content::Download(wheel.sha256.clone()))),
            );
            for (ending, text) in package.instructions() {
                install.add_text(format!("{folder}/code/{}.{ending}", package.name), text);
            }
        }
        for (package, (kept, _)) in self.packages.iter().zip(self.kept_wheels()) {
            install.add_text(format!("{folder}/code/{}.kept", package.name), format!("{kept}\n"));
        }
        let has_editable = self.packages.iter().any(|package| matches!(package.kind, Kind::Editable(_)));
        let has_venv = self.packages.iter().any(|package| package.environment.is_some());
        let programs =
            [(has_venv, FOR_VENVS), (is_locked, OBSERVERS), (is_locked, FOR_KEEPING), (has_editable, FOR_EDITABLES)];
        for (name, text) in programs.into_iter().filter(|(is_used, _)| *is_used).flat_map(|(_, programs)| programs) {
            install.add_text(format!("{folder}/programs/{name}"), (*text).to_owned());
        }
        let list = lines(self.packages.iter().map(Build::line));
        install.add_text(format!("{folder}/sources.txt"), format!("# NAME KIND VERSION FILE PATH\n{list}"));
        install.add_text(format!("{folder}/indexes.txt"), self.indexes.clone());
        let variables: BTreeSet<_> = self.surroundings.build_variables.iter().collect();
        let variables: Vec<_> = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        install.script.values = json!({"variables": variables});
        (install.script.arguments, install.script.has_cache) = (vec![self.program.clone()], is_locked);
        install.script.build_arguments = vec!["PIP_INDEX_URL".to_owned()];
        install.pass(&folder);
        Install { at: Some(self.at.clone()), ..install }
    }
}

/// Sets the variables that the project gives a package's build, and makes its options for pip the arguments.
fn settings(requests: &Requests, name: &str) -> String {
    let builds = &requests.requirements.builds;
    let own = builds.of_package.get(name);
    let variables =
        own.iter().flat_map(|own| &own.variables).map(|(name, value)| format!("export {name}={}", shell::quote(value)));
    let options = builds.config_settings.iter().chain(own.iter().flat_map(|own| &own.config_settings));
    lines(variables.chain(options.map(|pair| format!("set -- \"$@\" --config-settings {}", shell::quote(pair)))))
}

/// The line that asks for the only package, or else the Python's own place.
fn position(requests: &Requests, packages: &[Build]) -> Position {
    let only = requests.requirements.sources.first().filter(|_| packages.len() == 1);
    let of_sdist = packages.first().filter(|_| packages.len() == 1).map(|package| requests.position(&package.name));
    only.map(|source| &source.at).or(of_sdist).unwrap_or(&requests.spec.at).clone()
}
