//! The shortest chains from the requirements to a locked package.

use std::collections::{HashSet, VecDeque};

use anyhow::Result;

use super::{Requests, Solver, Venv};
use crate::diagnostic::Position;
use crate::model::{redact, wording};

impl Solver<'_> {
    /// A line for each link. `None` if the venv installs no such package.
    pub fn why(&self, venv: &Venv, name: &str) -> Result<Option<Vec<String>>> {
        let Some(subject) = venv.wheel(name).map(ToString::to_string).or(venv.source(name).map(ToString::to_string))
        else {
            return Ok(None);
        };
        let mut lines = self.requests.chains(venv, name);
        if lines.is_empty() {
            // The lock is of format 1, and does not tell what a wheel needs.
            lines = self.requests.chains(&self.with_needs(venv.clone())?, name);
        }
        lines.push(format!("{subject} is locked"));
        Ok(Some(lines))
    }
}

impl Requests {
    /// Each package that is asked for, with the text and the place that do.
    pub fn roots(&self, venv: &Venv) -> Vec<(String, String, &Position)> {
        let sources = self.requirements.sources.iter().filter_map(|request| {
            let source = venv.sources.iter().find(|source| source.location == request.location)?;
            Some((source.name.to_string(), request.location.to_string(), &request.at))
        });
        self.requirements.by_name().map(|(name, text, at)| (name, text.to_owned(), at)).chain(sources).collect()
    }

    fn chains(&self, venv: &Venv, name: &str) -> Vec<String> {
        let roots = self.roots(venv);
        let is_direct = roots.iter().any(|(root, ..)| root == name);
        let line = |(root, text, at): &(String, String, &Position)| {
            let links = shortest(venv, root, name)?.into_iter().map(|link| format!(", which needs {link}"));
            Some(format!("{at} asks for `{}`{}", redact(text), wording::join(links, "")))
        };
        roots.iter().filter(|(root, ..)| !is_direct || root == name).filter_map(line).collect()
    }

    /// Where the requirement stands that is nearest to a locked package.
    pub fn position_of_root(&self, venv: &Venv, name: &str) -> &Position {
        let leading =
            self.roots(venv).into_iter().filter_map(|(root, _, at)| Some((shortest(venv, &root, name)?.len(), at)));
        leading.min_by_key(|(length, _)| *length).map_or(&self.spec.at, |(_, at)| at)
    }
}

/// The names after `from` that lead to `to`.
fn shortest<'a>(venv: &'a Venv, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let (mut pending, mut seen) = (VecDeque::from([(from, Vec::new())]), HashSet::from([from]));
    while let Some((name, path)) = pending.pop_front() {
        if name == to {
            return Some(path);
        }
        let needs = venv.edges().filter(|(own, _)| ***own == *name).flat_map(|(_, needs)| needs);
        pending.extend(needs.filter(|next| seen.insert(next)).map(|next| (&**next, [&path[..], &[&**next]].concat())));
    }
    None
}
