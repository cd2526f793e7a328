//! All that a project asks of one Python, flattened into lines that keep their positions.

mod outline;
pub mod parse;
mod pip;
mod poetry;
mod poetry_lock;
mod project;
mod pylock;
mod pyproject;
pub mod settings;
mod toml_file;
mod uv_lock;
mod uv_table;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::{MarkerEnvironment, MarkerTree, VersionOrUrl};

use super::AsPip;
use super::source::{Location, SourceRequest};
use crate::diagnostic::{Code, Diagnostic, Edit, Position, Report};
use crate::model::{Address, Sha256};
use crate::spec::{self, Root, Text};
pub use outline::Outline;
pub use parse::Parsed;
use project::folder_named;
use settings::{ALL, BuildSettings, Cutoff, Settings, Stated};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Requirement,
    Constraint,
    Override,
    /// An index, or another option that holds for the whole file.
    Option,
}

#[derive(Clone, Debug)]
struct Line {
    kind: Kind,
    text: String,
    /// `None` for an option, and for a bare address.
    parsed: Option<Parsed>,
    /// Those of its `--hash` options.
    hashes: Vec<String>,
    at: Position,
}

#[derive(Clone, Debug, Default)]
pub struct Requirements {
    lines: Vec<Line>,
    /// The packages that come from no index.
    pub sources: Vec<SourceRequest>,
    /// The packages that come from one index alone. Of a package's indexes, the first whose marker holds counts.
    indexes: BTreeMap<String, Vec<(MarkerTree, Address)>>,
    /// The packages of an index to build from their sdist, even if they have a wheel.
    pub sdists: BTreeSet<String>,
    /// The packages that are never installed.
    pub excluded: BTreeSet<String>,
    pub settings: Settings,
    pub builds: BuildSettings,
    /// As uv does in a project: a package comes from the first index that has it. pip takes the best of all.
    pub takes_first_index: bool,
    pub requires_python: Option<Text>,
    /// Set for one call of pip in a Dockerfile.
    pub as_pip: Option<AsPip>,
}

/// The Python requirements that stand in the files of the `conda` key.
#[derive(Clone, Copy, Default)]
pub struct CondaLines<'a> {
    pub pip: &'a [Text],
    /// Of a lock that has all that they need.
    pub locked: &'a [Text],
}

fn invalid(message: String, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::RequirementInvalid, message).at(at)
}

impl Line {
    fn requirement(kind: Kind, text: &str, at: &Position) -> Self {
        Self { kind, text: text.to_owned(), parsed: parse::requirement(text).ok(), hashes: Vec::new(), at: at.clone() }
    }

    /// A bare address has it at the start of its file's name.
    fn name(&self) -> String {
        let file = || self.text.split([';', '#', '?']).next()?.rsplit('/').next()?.split('-').next();
        normal_name(if self.parsed.is_some() { &self.text } else { file().unwrap_or(&self.text) })
    }

    fn allows(&self, version: &str) -> bool {
        self.parsed.as_ref().is_none_or(|parsed| allows(parsed, version))
    }

    fn applies(&self, markers: &MarkerEnvironment) -> bool {
        self.parsed.as_ref().is_none_or(|parsed| parsed.evaluate_markers(markers, &[]))
    }

    /// The version of `name==version`.
    fn exact(&self) -> Option<&str> {
        let requirement = self.text.split(';').next()?;
        let (_, version) = requirement.split_once("==")?;
        Some(version.trim())
            .filter(|version| !version.contains([',', '*', '=']) && !requirement.contains(['@', '<', '>']))
    }
}

pub fn allows(requirement: &Parsed, version: &str) -> bool {
    match &requirement.version_or_url {
        Some(VersionOrUrl::VersionSpecifier(range)) => version.parse().is_ok_and(|version| range.contains(&version)),
        _ => true,
    }
}

/// PEP 503's form of a name, which may have more text after it.
pub fn normal_name(requirement: &str) -> String {
    let name = requirement
        .find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .map_or(requirement, |end| &requirement[..end]);
    crate::model::wording::join(name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()), "-")
}

/// Gathers requirements from all the kinds of file that hold them.
struct Reader<'a> {
    root: &'a Root,
    all: Requirements,
    /// The requirements files that are being read, and how many have been.
    open: Vec<std::path::PathBuf>,
    opened: usize,
    report: &'a mut Report,
}

impl Reader<'_> {
    /// For what pip would refuse too.
    fn invalid(&mut self, message: &str, help: &str, at: &Position) {
        self.report.push(Diagnostic::error(Code::RequirementInvalid, message).help(help).at(at));
    }

    /// For what only a lock cannot take.
    fn refuse(&mut self, message: &str, help: &str, at: &Position) {
        match self.all.as_pip {
            Some(_) => {
                self.report.push(Diagnostic::note(Code::NotFollowed, format!("this was not checked: {message}")).at(at))
            }
            None => self.invalid(message, help, at),
        }
    }

    fn option(&mut self, text: &str, at: &Position) {
        let text = text.trim_end().to_owned();
        self.all.lines.push(Line { kind: Kind::Option, text, parsed: None, hashes: Vec::new(), at: at.clone() });
    }

    /// Has a package come from the index at `url` where `marker` holds.
    fn bind(&mut self, name: &str, marker: MarkerTree, url: &str) -> Result<(), Diagnostic> {
        // Pointing at the line could print a password.
        let unusable = |why| Diagnostic::error(Code::RequirementInvalid, format!("the index of {name}: {why}"));
        let (known, url) = (self.all.indexes.entry(name.to_owned()).or_default(), url.parse().map_err(unusable)?);
        if !marker.is_false() && !known.iter().any(|(other, _)| other.is_true() || *other == marker) {
            known.push((marker, url));
        }
        Ok(())
    }

    fn source(&mut self, request: SourceRequest) {
        match request.read(self.root) {
            Ok(request) => {
                if self.all.as_pip.is_some() && request.is_computed() {
                    let message = format!("what {} needs is known only once its build has run", request.location);
                    self.refuse(&message, "", &request.at);
                }
                self.all.sources.push(request)
            }
            Err(refusal) => self.unusable_source(refusal),
        }
    }

    /// In a Dockerfile, a path starts at a folder of the image, which may have more than the context.
    fn unusable_source(&mut self, refusal: Diagnostic) {
        match refusal.at.clone().filter(|_| self.all.as_pip.is_some()) {
            Some(at) => self.refuse(&refusal.message, "", &at),
            None => self.report.push(refusal),
        }
    }
}

impl Requirements {
    pub fn load(root: &Root, spec: &spec::Python, of_conda: CondaLines, report: &mut Report) -> Self {
        Self::default().read(root, spec, of_conda, report)
    }

    pub fn of_call(root: &Root, spec: &spec::Python, pip: &[Text], as_pip: AsPip, report: &mut Report) -> Self {
        Self { as_pip: Some(as_pip), ..Self::default() }.read(root, spec, CondaLines { pip, locked: &[] }, report)
    }

    /// The lines of several calls, the last one's first.
    pub fn of_calls<'a>(all: impl DoubleEndedIterator<Item = &'a Self>) -> Self {
        all.rev().fold(Self::default(), |mut joined, own| {
            joined.lines.extend(own.lines.iter().cloned());
            joined.sources.extend(own.sources.iter().cloned());
            joined
        })
    }

    fn read(self, root: &Root, spec: &spec::Python, of_conda: CondaLines, report: &mut Report) -> Self {
        let mut reader = Reader { root, all: self, open: Vec::new(), opened: 0, report };
        spec.project.iter().for_each(|folder| reader.project(folder, spec));
        for line in of_conda.pip.iter().chain(of_conda.locked) {
            let folder = pip::folder_of(&line.at.file.name);
            reader.line(line, pip::Folders { files: folder, packages: folder }, Kind::Requirement, &line.at);
        }
        let stated = |line: &Text| Stated::new(line, None, Vec::new());
        reader.all.settings.of_lock.extend(of_conda.locked.iter().filter(|line| !line.contains("://")).map(stated));
        spec.files.iter().for_each(|path| reader.file(path, "", Kind::Requirement, &path.at));
        for (lines, kind) in [(&spec.packages, Kind::Requirement), (&spec.overrides, Kind::Override)] {
            lines.iter().for_each(|text| reader.line(text, pip::Folders::TOP, kind, &text.at));
        }
        for index in &spec.indexes {
            let everywhere = || vec![(MarkerTree::TRUE, index.url.clone())];
            reader.all.indexes.extend(index.packages.iter().map(|name| (normal_name(name), everywhere())));
            if index.packages.is_empty() {
                reader.option(&format!("--extra-index-url {}", index.url), &index.at);
            }
        }
        let mut all = reader.all;
        all.sdists.extend(spec.from_source.iter().map(|name| normal_name(name)));
        all.builds.unisolated.extend(spec.from_source.iter().map(|name| normal_name(name)));
        all.settings.cutoffs.all =
            spec.exclude_newer.as_ref().map(|time| Cutoff::Date(time.value.clone())).or(all.settings.cutoffs.all);
        for entry in &spec.exclude {
            match entry.strip_suffix("/*") {
                None => _ = all.excluded.insert(normal_name(entry)),
                Some(name) => {
                    all.settings.restated.insert(0, Stated::new(name, None, Vec::new()));
                    all.settings.of_lock.retain(|own| own.name != normal_name(name));
                    all.settings.with_other_needs.insert(normal_name(name));
                }
            }
        }
        all.lines.retain(|line| line.kind == Kind::Option || !all.excluded.contains(&line.name()));
        all.sources.retain(|source| source.name.as_ref().is_none_or(|name| !all.excluded.contains(name)));
        all.sdists.retain(|name| !all.excluded.contains(name));
        // The spec's own overrides win over those of a project, and over what its uv.lock has pinned.
        let own: BTreeSet<String> = spec.overrides.iter().map(|text| normal_name(text)).collect();
        let is_own = |line: &Line| spec.overrides.iter().any(|text| text.at == line.at);
        all.lines.retain(|line| {
            matches!(line.kind, Kind::Requirement | Kind::Option) || !own.contains(&line.name()) || is_own(line)
        });
        all
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |line| line.kind == kind).map(|line| line.text.as_str())
    }

    pub fn requirements(&self) -> impl Iterator<Item = &str> {
        self.of(Kind::Requirement)
    }

    pub fn constraints(&self) -> impl Iterator<Item = &str> {
        self.of(Kind::Constraint)
    }

    pub fn overrides(&self) -> impl Iterator<Item = &str> {
        self.of(Kind::Override)
    }

    pub fn options(&self) -> impl Iterator<Item = &str> {
        self.of(Kind::Option)
    }

    /// Each package that comes from one index alone somewhere, with that index.
    pub fn bound_anywhere(&self) -> impl Iterator<Item = (&String, &MarkerTree, &Address)> {
        self.indexes.iter().flat_map(|(name, all)| all.iter().map(move |(marker, url)| (name, marker, url)))
    }

    pub fn bound(&self, markers: &MarkerEnvironment) -> BTreeMap<String, Address> {
        let first = |all: &[(MarkerTree, Address)]| {
            Some(all.iter().find(|(marker, _)| marker.evaluate(markers, &[]))?.1.clone())
        };
        self.indexes.iter().filter_map(|(name, all)| Some((name.clone(), first(all)?))).collect()
    }

    /// The packages for which what another package requires does not count.
    pub fn waived(&self) -> impl Iterator<Item = String> {
        self.overrides().map(normal_name).chain(self.excluded.iter().chain(&self.settings.waived).cloned())
    }

    /// What one isolated build asks of the same indexes. An sdist among `lines` is built beside the others.
    pub(super) fn for_build(&self, lines: &[String], at: &Position) -> Self {
        let options = self.lines.iter().filter(|line| line.kind == Kind::Option).cloned();
        let requirements = lines.iter().map(|text| Line::requirement(Kind::Requirement, text, at));
        let constraints = self.builds.constraints.iter().map(|text| Line::requirement(Kind::Constraint, text, at));
        let Settings { cutoffs, logins, uses_keyring, .. } = self.settings.clone();
        Self {
            lines: options.chain(requirements).chain(constraints).collect(),
            indexes: self.indexes.clone(),
            takes_first_index: self.takes_first_index,
            settings: Settings { cutoffs, logins, uses_keyring, ..Settings::default() },
            builds: BuildSettings { unisolated: [ALL.to_owned()].into(), ..BuildSettings::default() },
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.requirements().next().is_none() && self.sources.is_empty()
    }

    pub fn builds_from_source(&self) -> bool {
        !self.sdists.is_empty() || !self.sources.is_empty()
    }

    /// Each requirement's package, text and place.
    pub fn by_name(&self) -> impl Iterator<Item = (String, &str, &Position)> {
        let lines = self.lines.iter().filter(|line| line.kind == Kind::Requirement);
        lines.map(|line| (line.name(), line.text.as_str(), &line.at))
    }

    pub fn is_overridden(&self, name: &str) -> bool {
        self.lines.iter().any(|line| line.kind == Kind::Override && line.name() == name)
    }

    /// The lines that decide on a package. An override silences the requirements.
    fn naming(&self, name: &str) -> impl Iterator<Item = &Line> {
        let silent = if self.is_overridden(name) { Kind::Requirement } else { Kind::Option };
        self.lines.iter().filter(move |line| line.kind != Kind::Option && line.kind != silent && line.name() == name)
    }

    /// The line whose `--hash` options do not include this hash of the package's file.
    pub fn refusing(&self, name: &str, sha256: &Sha256) -> Option<&Position> {
        let own = || self.lines.iter().filter(|line| !line.hashes.is_empty() && line.name() == name);
        let is_listed = own().any(|line| line.hashes.iter().any(|hash| hash.eq_ignore_ascii_case(sha256)));
        if is_listed { None } else { own().next().map(|line| &line.at) }
    }

    /// Where the package is asked for.
    pub fn position(&self, name: &str) -> Option<&Position> {
        let source = || self.sources.iter().find(|source| source.name.as_deref() == Some(name));
        self.naming(name).next().map(|line| &line.at).or_else(|| Some(&source()?.at))
    }

    /// Whether every line that names the package, whatever its marker, allows this version.
    pub fn allows(&self, wheel: &super::Wheel) -> bool {
        self.naming(&wheel.name).all(|line| line.allows(&wheel.version))
    }

    /// The first line that applies and that an installed package does not meet. An address asks for its very file.
    pub(super) fn refusing_installed(
        &self,
        name: &str,
        version: &str,
        markers: &MarkerEnvironment,
    ) -> Option<(&str, &Position)> {
        let refuses = |line: &&Line| line.applies(markers) && (!line.allows(version) || line.text.contains("://"));
        self.naming(name).find(refuses).map(|line| (line.text.as_str(), &line.at))
    }

    /// A line for each requirement and constraint that applies and that the venv does not meet.
    pub(super) fn unmet(&self, venv: &super::Venv, markers: &MarkerEnvironment) -> Vec<String> {
        let fault = |line: &Line| {
            let name = line.name();
            let is_binding = line.kind != Kind::Requirement || !self.is_overridden(&name);
            let version = venv.wheel(&name).map(|wheel| &*wheel.version);
            match version {
                Some(version) if is_binding && !line.allows(version) => {
                    Some(format!("{} is asked for, and {name} {version} is locked", line.text))
                }
                _ => (line.kind == Kind::Requirement && !venv.has(&name))
                    .then(|| format!("{} is asked for, and not locked", line.text)),
            }
        };
        let lines = self.lines.iter().filter(|line| line.parsed.is_some() && line.applies(markers));
        let is_locked = |location: &Location| venv.sources.iter().any(|source| source.location == *location);
        let sources = self.sources.iter().filter(|source| source.applies(markers) && !is_locked(&source.location));
        let unbuildable = venv.wheels.iter().filter(|wheel| {
            wheel.is_sdist() && self.builds.forbids(&wheel.name) && !self.sdists.contains(&*wheel.name)
        });
        lines
            .filter_map(fault)
            .chain(unbuildable.map(|sdist| format!("{} must have a wheel, and its sdist is locked", sdist.name)))
            .chain(sources.map(|source| format!("{} is asked for, and not locked", source.location)))
            .collect()
    }

    /// The exact pins that `update --pins` may move: those of requirements files and of the spec, without hashes.
    fn movable(&self) -> impl Iterator<Item = (&Line, &str)> {
        let is_the_users = |line: &&Line| {
            line.hashes.is_empty() && !line.at.file.name.ends_with(".toml") && !line.at.file.name.ends_with(".lock")
        };
        let lines = self
            .lines
            .iter()
            .filter(|line| matches!(line.kind, Kind::Requirement | Kind::Constraint))
            .filter(is_the_users);
        lines.filter_map(|line| Some((line, line.exact()?))).filter(|(line, version)| line.at.text().contains(version))
    }

    /// The same, with `>=` for the exact pins of the packages that `is_named` takes.
    pub fn loosened(&self, is_named: &dyn Fn(&str) -> bool) -> Self {
        let mut loose = self.clone();
        for (old, version) in self.movable().filter(|(line, _)| is_named(&line.name())) {
            // A local version, such as `+cu128`, stands for a build, and `>=` cannot say that.
            for line in loose.lines.iter_mut().filter(|line| line.at == old.at && !version.contains('+')) {
                line.text = line.text.replacen("==", ">=", 1);
                line.parsed = parse::requirement(&line.text).ok();
            }
        }
        loose
    }

    /// The same, with one more requirement.
    pub fn with(&self, text: &str, at: &Position) -> Self {
        let mut more = self.clone();
        more.lines.push(Line::requirement(Kind::Requirement, text, at));
        more
    }

    /// The edits that make the exact pins name the versions of `venv`.
    pub fn repinned(&self, venv: &super::Venv, markers: &MarkerEnvironment) -> Vec<Edit> {
        let edit = |(line, old): (&Line, &str)| {
            let wheel =
                venv.wheel(&line.name()).filter(|wheel| line.applies(markers) && !line.allows(&wheel.version))?;
            let (before, _) = line.at.text().split_once("==")?;
            let rest = Position { range: line.at.range.start + before.len()..line.at.range.end, ..line.at.clone() };
            let at = Position {
                range: line.at.narrowed(before.trim_start_matches(['"', '\''])).range.start
                    ..rest.narrowed(old).range.end,
                ..rest
            };
            Some(Edit::Replace { text: format!("{}{}", at.text().strip_suffix(old)?, wheel.version), at })
        };
        self.movable().filter_map(edit).collect()
    }
}
