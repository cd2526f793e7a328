//! The files of dependencies that a folder has, and which of them a first spec takes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::diagnostic::{Code, Diagnostic, Report, SourceFile};
use crate::ecosystems::conda::{self, pixi};
use crate::ecosystems::python::Outline;
use crate::model::wording;
use crate::spec::Root;

/// How many folders down such files are looked for.
const DEPTH: usize = 3;
/// A folder of data may hold millions of files.
const PATHS_SEEN: usize = 50_000;
/// A project in one of these is not the one that people come for.
const SIDE_FOLDERS: [&str; 14] = [
    "doc",
    "docs",
    "example",
    "examples",
    "demo",
    "demos",
    "test",
    "tests",
    "benchmark",
    "benchmarks",
    "scripts",
    "tools",
    "third_party",
    "vendor",
];
/// What a requirements file's name says, beside the word itself, if it has what the project needs to run.
const TO_RUN: [&str; 7] = ["", "base", "common", "core", "main", "prod", "runtime"];
const TO_DEVELOP: [&str; 4] = ["dev", "test", "tests", "testing"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Project,
    Pixi,
    CondaLock,
    CondaEnvironment,
    CondaList,
    Requirements,
    /// The file of a tool that pinforge does not read.
    Foreign,
}

struct Found {
    path: String,
    /// Empty, or ending in a slash. For a file in a folder `requirements`, the one above.
    folder: String,
    kind: Kind,
}

#[derive(Clone, Default)]
pub struct Survey {
    pub conda: Option<CondaFile>,
    pub python: Option<PythonFiles>,
    /// What is not taken up, each with why.
    pub left_out: Vec<String>,
}

#[derive(Clone)]
pub struct CondaFile {
    pub path: String,
    /// Of a pixi workspace, unless it is the default one.
    pub environment: Option<String>,
}

#[derive(Clone, Default)]
pub struct PythonFiles {
    /// Empty, or ending in a slash.
    pub folder: String,
    pub project: Option<Outline>,
    pub requirements: Vec<String>,
    /// More requirements files, for development and tests.
    pub for_tests: Vec<String>,
}

impl Found {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// What its name says beside "requirements", as `dev` in requirements-dev.txt.
    fn purpose(&self) -> String {
        let stem = self.name().rsplit_once('.').map_or(self.name(), |(stem, _)| stem).to_lowercase();
        stem.replace("requirements", "").trim_matches(['-', '_', '.']).to_owned()
    }

    /// A file that cannot be read counts by its name alone, so that loading the spec says what is wrong with it.
    fn of(root: &Root, path: &Path) -> Option<Self> {
        let inner = path.strip_prefix(&root.0).ok()?.to_str()?;
        let (folder, name) = inner.split_at(inner.rfind('/').map_or(0, |end| end + 1));
        let (lower, file) = (name.to_lowercase(), || SourceFile::read(path, inner).ok());
        let above = folder.strip_suffix("requirements/").filter(|above| above.is_empty() || above.ends_with('/'));
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        let is_explicit = || file().is_some_and(|file| file.lines().any(|(_, line)| line.trim() == "@EXPLICIT"));
        let kind = match (name, lower.rsplit('.').next()?) {
            ("pyproject.toml" | "setup.py" | "setup.cfg", _) => Kind::Project,
            ("pixi.toml", _) => Kind::Pixi,
            ("Pipfile" | "pdm.lock", _) => Kind::Foreign,
            ("environment.yml" | "environment.yaml", _) => Kind::CondaEnvironment,
            (_, "yml" | "yaml") if has(&["conda-lock"]) => Kind::CondaLock,
            (_, "yml" | "yaml")
                if (has(&["env", "conda"]) || folder.contains("conda") || folder.contains("env"))
                    && conda::is_environment_file(&file()?) =>
            {
                Kind::CondaEnvironment
            }
            (_, "txt" | "lock") if has(&["conda", "explicit", "spec"]) && is_explicit() => Kind::CondaList,
            (_, "txt" | "in") if has(&["requirements"]) || above.is_some() => Kind::Requirements,
            (_, "toml") if lower.starts_with("pylock.") => Kind::Requirements,
            _ => return None,
        };
        Some(Self { path: inner.to_owned(), folder: above.unwrap_or(folder).to_owned(), kind })
    }
}

fn find(root: &Root) -> Vec<Found> {
    let mut walk = ignore::WalkBuilder::new(&root.0);
    let is_an_environment = |path: &Path| ["pyvenv.cfg", "conda-meta"].iter().any(|name| path.join(name).exists());
    walk.max_depth(Some(DEPTH + 1)).require_git(false).filter_entry(move |entry| {
        !entry.file_type().is_some_and(|kind| kind.is_dir())
            || (entry.file_name() != "node_modules" && !is_an_environment(entry.path()))
    });
    // Those at the top count even if git ignores them.
    let below = walk.build().take(PATHS_SEEN).flatten().map(ignore::DirEntry::into_path);
    let paths: BTreeSet<_> = crate::host::disk::readable_entries(&root.0).into_iter().chain(below).collect();
    paths.iter().filter_map(|path| Found::of(root, path).filter(|_| path.is_file())).collect()
}

/// The environment that has pytest, if the default one has none.
fn pixi_environment(manifest: &pixi::Manifest) -> Option<String> {
    let has_pytest = |name: &&str| {
        let own = manifest.requests(name, &mut Report::default());
        own.requests.iter().any(|request| request.name == "pytest")
            || own.pip.iter().any(|line| line.starts_with("pytest"))
    };
    let mut names = manifest.environments();
    names.sort_by_key(|name| (*name != pixi::DEFAULT_ENVIRONMENT, !name.starts_with("test"), !name.starts_with("dev")));
    names.into_iter().find(has_pytest).filter(|name| *name != pixi::DEFAULT_ENVIRONMENT).map(str::to_owned)
}

impl Survey {
    pub fn of(root: &Root) -> Result<Self, Diagnostic> {
        let found = find(root);
        let is_aside = |folder: &str| folder.split('/').any(|part| SIDE_FOLDERS.contains(&part));
        let mut candidates: Vec<&Found> = found.iter().filter(|own| !is_aside(&own.folder)).collect();
        candidates.sort_by_key(|own| {
            (!own.folder.is_empty(), own.kind == Kind::Requirements, own.folder.matches('/').count(), own.kind)
        });
        let (mut survey, mut tried, mut taken) = (Self::default(), BTreeSet::new(), BTreeSet::new());
        for folder in candidates.iter().map(|own| &own.folder).filter(|folder| tried.insert(*folder)) {
            let own: Vec<&Found> = found.iter().filter(|own| own.folder == *folder).collect();
            taken = survey.take(root, folder, &own)?;
            if survey.conda.is_some() || survey.python.is_some() {
                break;
            }
            if let Some(foreign) = own.iter().find(|own| own.kind == Kind::Foreign) {
                let message = format!(
                    "pinforge does not read {}, and the project has no other file of dependencies",
                    foreign.path
                );
                let help = "export them first, as with `pipenv requirements --dev >requirements.txt`";
                return Err(Diagnostic::error(Code::RequirementInvalid, message).help(help));
            }
        }
        survey.tell_left_out(root, &found, &taken);
        Ok(survey)
    }

    /// Takes what one folder offers. Returns the paths that need no word.
    fn take(&mut self, root: &Root, folder: &str, files: &[&Found]) -> Result<BTreeSet<String>, Diagnostic> {
        let (at, has) =
            (SourceFile::inline(folder, "").at(0..0), |name: &str| root.0.join(folder).join(name).is_file());
        let of_kind = |kind: Kind| files.iter().copied().filter(move |own| own.kind == kind);
        let project = Outline::of_folder(root, folder, &at)?;
        let lock = project.as_ref().and_then(|own| own.lock);
        let mut manifest = None;
        for name in ["pixi.toml", "pyproject.toml"].into_iter().filter(|name| has(name)) {
            let path = format!("{folder}{name}");
            manifest = manifest.or(pixi::Manifest::read(&root.read(&path, &at)?)?.map(|own| (path, own)));
        }
        let of_pixi = manifest.map(|(path, own)| CondaFile { path, environment: pixi_environment(&own) });

        let lists: Vec<&Found> = of_kind(Kind::Requirements).collect();
        let is_compiled = |own: &Found| {
            own.path
                .strip_suffix(".in")
                .is_some_and(|stem| lists.iter().any(|other| other.path == format!("{stem}.txt")))
        };
        let with_purpose = |purposes: &[&str]| -> Vec<String> {
            let own = lists.iter().filter(|own| {
                !is_compiled(own)
                    && (purposes.contains(&&*own.purpose()) || (own.name() == "pylock.toml" && purposes == TO_RUN))
            });
            own.map(|own| own.path.clone()).collect()
        };
        let (mut requirements, for_tests) = (with_purpose(&TO_RUN), with_purpose(&TO_DEVELOP));
        let has_dependencies = !requirements.is_empty() || project.as_ref().is_some_and(|own| own.has_dependencies);

        let is_for_linux = |own: &&Found| {
            !["mac", "osx", "darwin", "win", "arm", "aarch64"]
                .iter()
                .any(|word| own.name().to_lowercase().contains(word))
        };
        let shortest = |kind| {
            of_kind(kind)
                .filter(is_for_linux)
                .min_by_key(|own| (!own.name().starts_with("environment."), own.name().len()))
        };
        let file = |own: &Found| CondaFile { path: own.path.clone(), environment: None };
        let environment = shortest(Kind::CondaEnvironment);
        let is_usual = |own: &&Found| own.name().starts_with("environment.");
        self.conda = (of_pixi.clone().filter(|_| has("pixi.lock")))
            .or(shortest(Kind::CondaLock).map(file))
            .or(environment.filter(is_usual).map(file))
            .or(of_pixi.filter(|_| lock.is_none()))
            .or(shortest(Kind::CondaList).or(environment).filter(|_| !has_dependencies).map(file));
        if let Some(conda) = &self.conda {
            let text = &root.read_lock(&conda.path, &at)?.text;
            let installs_project = text.lines().any(|line| {
                ["-e .", "- ."].iter().any(|end| line.split('[').next().unwrap_or(line).trim_end().ends_with(end))
            });
            let is_named = |own: &&&Found| {
                text.contains(own.name()) || (own.kind == Kind::Project && (installs_project || project.is_none()))
            };
            return Ok(files.iter().filter(is_named).map(|own| own.path.clone()).chain([conda.path.clone()]).collect());
        }

        if !has_dependencies {
            // With none of the usual names, the shortest is the likeliest to be the main one.
            let others = lists
                .iter()
                .filter(|own| !is_compiled(own) && !for_tests.contains(&own.path) && !own.purpose().starts_with("doc"));
            requirements.extend(others.min_by_key(|own| own.path.len()).map(|own| own.path.clone()));
        }
        let mut python = PythonFiles { folder: folder.to_owned(), project, requirements, for_tests };
        if lock.is_some() {
            (python.requirements, python.for_tests) = Default::default();
        }
        let sources = lists
            .iter()
            .filter(|own| is_compiled(own))
            .copied()
            .chain(of_kind(Kind::Project))
            .map(|own| own.path.clone());
        let taken = sources.chain(python.requirements.iter().chain(&python.for_tests).cloned()).collect();
        self.python = Some(python)
            .filter(|own| own.project.is_some() || !own.requirements.is_empty() || !own.for_tests.is_empty());
        Ok(taken)
    }

    fn tell_left_out(&mut self, root: &Root, found: &[Found], taken: &BTreeSet<String>) {
        let project = self.python.as_ref().and_then(|python| python.project.as_ref());
        // A file that a taken one names is read through that one.
        let texts: Vec<_> = self
            .python
            .iter()
            .flat_map(|own| own.requirements.iter().chain(&own.for_tests))
            .filter_map(|path| SourceFile::read(&root.0.join(path), path).ok())
            .collect();
        let is_included = |own: &Found| {
            texts.iter().any(|file| {
                file.lines()
                    .any(|(_, line)| line.starts_with('-') && line.trim_end().ends_with(&format!(" {}", own.name())))
                    && file.name.starts_with(&own.folder)
            })
        };
        let is_member = |own: &Found| {
            own.kind == Kind::Project && project.is_some_and(|project| project.members.contains(&own.folder))
        };
        let is_a_project = |own: &Found| {
            own.kind != Kind::Project
                || !matches!(Outline::of_folder(root, &own.folder, &SourceFile::inline("", "").at(0..0)), Ok(None))
        };
        let rest = found
            .iter()
            .filter(|own| !taken.contains(&own.path) && !is_included(own) && !is_member(own) && is_a_project(own));
        let folder = self
            .python
            .as_ref()
            .map(|own| own.folder.clone())
            .or(self.conda.as_ref().map(|own| own.path[..own.path.rfind('/').map_or(0, |end| end + 1)].to_owned()));
        let (near, far): (Vec<&Found>, Vec<&Found>) = rest.partition(|own| Some(&own.folder) == folder.as_ref());
        let mut by_reason = BTreeMap::<String, Vec<&String>>::new();
        for own in near {
            let why = match (&self.conda, project.and_then(|own| own.lock), own.kind) {
                (.., Kind::Foreign) => "pinforge does not read that format".to_owned(),
                (Some(conda), ..) => format!("{} describes the environment", conda.path),
                (_, Some(lock), _) => format!("{lock} decides the versions"),
                (.., Kind::Requirements) => {
                    "nothing in the name says that it is needed; `python.requirements` takes such a file".to_owned()
                }
                _ => "the Python files describe the environment; `conda.files` takes such a file".to_owned(),
            };
            by_reason.entry(why).or_default().push(&own.path);
        }
        let line = |(why, paths): (String, Vec<&String>)| format!("{}, since {why}", wording::join(paths, ", "));
        self.left_out.extend(by_reason.into_iter().map(line));
        if !far.is_empty() {
            let paths = wording::some_of(far.iter().map(|own| &own.path), 40);
            self.left_out.push(format!("{paths}, in other folders"));
        }
    }
}
