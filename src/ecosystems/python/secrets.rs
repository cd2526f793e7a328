//! Where a Python's requirements and its part of the lock hold addresses, which may have a secret in them.

use std::path::Path;

use super::source::Location;
use super::{Inputs, Requests, Venv};
use crate::diagnostic::SourceFile;
use crate::fetch::settings::variable;
use crate::model::KnownSecrets;
use crate::spec::Root;

type Rewrite<'a> = &'a dyn Fn(&str) -> String;

/// The secrets that locked Pythons have from the project: from its requirements, and from its own packages.
pub fn of_locked(inputs: &[Inputs], venvs: &[Venv]) -> KnownSecrets {
    let local =
        venvs.iter().flat_map(|venv| &venv.sources).filter(|own| matches!(own.location, Location::Local { .. }));
    let needed = local.flat_map(|source| source.requires.iter().flatten().chain(&source.build_requires));
    let mut known = KnownSecrets::default();
    inputs.iter().flat_map(Inputs::lines).chain(needed).for_each(|line| known.learn(line));
    known
}

/// The secrets that the project's files hold now.
pub fn of_requests<'a>(root: &Root, all: impl Iterator<Item = &'a Requests>) -> KnownSecrets {
    let mut known = KnownSecrets::default();
    for requests in all {
        for line in Inputs::of(requests).lines() {
            known.learn(&with_variables(line));
            known.learn(line);
        }
        for source in &requests.requirements.sources {
            let (Location::Local { path, .. }, Some(declared)) = (&source.location, &source.declared) else { continue };
            declared
                .known_requires()
                .into_iter()
                .flatten()
                .cloned()
                .chain(declared.all_build_requires())
                .for_each(|line| known.learn(&line));
            if declared.requires.is_none() {
                learn_from_files(&root.0.join(path), &mut known);
            }
        }
    }
    known
}

/// uv and pip fill in `${NAME}` in an address.
fn with_variables(line: &str) -> String {
    let mut parts = line.split("${");
    let first = parts.next().unwrap_or(line).to_owned();
    parts.fold(first, |done, part| {
        let filled = part.split_once('}').and_then(|(name, rest)| Some(variable(name)? + rest));
        done + &filled.unwrap_or_else(|| format!("${{{part}"))
    })
}

/// A build that computes its requirements reads them from some file of the package. Only a secret with the locked
/// hash is taken from what is found, so a file that is unreadable or is no text can be passed over.
fn learn_from_files(package: &Path, known: &mut KnownSecrets) {
    const DEPTH: usize = 3;
    const FILE_BYTES: u64 = 256 << 10;
    for entry in ignore::WalkBuilder::new(package).max_depth(Some(DEPTH)).build().flatten() {
        if entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= FILE_BYTES) {
            SourceFile::read(entry.path(), "").iter().for_each(|file| known.learn(&file.text));
        }
    }
}

/// Keeps a value whose rewritten text does not parse, as with a variable that is not set. Fetching it reports that.
fn rewrite_parsed<T: ToString + std::str::FromStr>(value: &mut T, rewrite: Rewrite) {
    if let Ok(new) = rewrite(&value.to_string()).parse() {
        *value = new;
    }
}

impl Inputs {
    fn lines(&self) -> impl Iterator<Item = &String> {
        self.requirements.iter().chain(&self.constraints).chain(&self.overrides).chain(&self.sources)
    }

    pub fn rewrite_addresses(&mut self, rewrite: Rewrite) {
        for lines in [&mut self.requirements, &mut self.constraints, &mut self.overrides, &mut self.sources] {
            *lines = lines.iter().map(|line| rewrite(line)).collect();
        }
    }
}

impl Venv {
    /// `in_request` is for text that is compared with the project's, and `in_download` for a wheel's address.
    pub fn rewrite_addresses(&mut self, in_request: Rewrite, in_download: Rewrite) {
        self.wheels.iter_mut().flat_map(|wheel| &mut wheel.url).for_each(|url| rewrite_parsed(url, in_download));
        let builds = self
            .wheels
            .iter_mut()
            .flat_map(|wheel| &mut wheel.build)
            .chain(self.sources.iter_mut().flat_map(|own| &mut own.build));
        builds
            .flat_map(|own| &mut own.wheels)
            .flat_map(|wheel| &mut wheel.url)
            .for_each(|url| rewrite_parsed(url, in_download));
        for source in &mut self.sources {
            if !matches!(source.location, Location::Local { .. }) {
                rewrite_parsed(&mut source.location, in_request);
            }
            let lines = source.requires.iter_mut().flatten().chain(&mut source.build_requires);
            lines.for_each(|line| *line = in_request(line));
        }
    }
}
