//! What reading a GitHub workflow and a GitLab pipeline have in common: the caller's choices, and refusals by name.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::checkout::Checkout;
use super::job::{Finished, Job, Settings};
use super::{github, gitlab, inputs, session};
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::formats::shell;
use crate::formats::yaml::{self, Node, Repeats};
use crate::model::wording;

/// A matrix cell's values by their path, such as `cuda.version`.
pub type Cell = BTreeMap<String, String>;

/// What a cell has for a value that is a list, which is also how GitHub prints one.
pub const LIST: &str = "Array";

#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub matrix: &'a [(String, String)],
    pub inputs: &'a [(String, String)],
    /// Steps by name, id or number, and a job's keys.
    pub skip: &'a [String],
    /// The caller's variables.
    pub given: &'a Settings,
    /// Whether the caller names the image, so that the job's own does not matter.
    pub has_image: bool,
    /// Of several cells that fit, the first is taken.
    pub takes_any_cell: bool,
    pub met: &'a Met,
}

/// What the choices have met in the file.
#[derive(Default)]
pub struct Met {
    skips: RefCell<BTreeSet<String>>,
    /// The cells of the first matrix.
    pub cells: RefCell<Option<Vec<Cell>>>,
    /// The system of the last job that is not for Linux.
    pub system: std::cell::Cell<Option<&'static str>>,
}

impl Choices<'_> {
    pub fn skips(&self, name: &str) -> bool {
        let is_skipped = self.skip.iter().any(|skipped| skipped == name);
        self.met.skips.borrow_mut().extend(is_skipped.then(|| name.to_owned()));
        is_skipped
    }

    /// An error for each `--skip` that has named nothing so far.
    pub fn idle_skips(&self) -> Vec<Diagnostic> {
        let idle = self.skip.iter().filter(|name| !self.met.skips.borrow().contains(*name));
        let error = |name| {
            Diagnostic::usage(format!("`--skip {name}` names no step of the job, and no key that can be left out"))
        };
        idle.map(|name| error(shell::quote(name)).help("`--dry-run` shows the steps with their numbers")).collect()
    }
}

/// A file of GitHub's.
pub fn parse(file: &Arc<SourceFile>) -> Result<Node, Diagnostic> {
    yaml::only(file, yaml::documents(file, Repeats::LastWins)?)
}

/// A GitHub workflow or a GitLab pipeline, in its checkout.
pub struct Workflow {
    pub(super) header: Option<Node>,
    pub(super) top: Node,
    pub(super) folder: PathBuf,
    pub(super) checkout: Checkout,
    pub is_github: bool,
}

/// Takes the jobs that a name comes to, one after another.
pub struct Player<'a> {
    /// Nothing really runs, so no job has outputs.
    pub is_rehearsal: bool,
    pub run: &'a mut dyn FnMut(Job) -> Result<Finished>,
}

impl Player<'_> {
    pub(super) fn play(&mut self, job: Job, report: &mut Report) -> Result<Finished> {
        if !self.is_rehearsal {
            *report = std::mem::take(report).or_fail()?;
        }
        (self.run)(job)
    }
}

impl Workflow {
    pub fn read(path: &Path) -> Result<Self> {
        let file = SourceFile::read(path, &path.to_string_lossy())?;
        let ((header, top), real) = (inputs::split(&file)?, fs_err::canonicalize(path)?);
        let above_github = real.ancestors().find(|folder| folder.ends_with(".github")).unwrap_or(&real).parent();
        let folder = session::checkout(above_github.unwrap_or(&real)).to_owned();
        let is_github =
            github::jobs(&top).iter().any(|job| ["steps", "uses"].iter().any(|key| job.node.get(key).is_some()));
        Ok(Self { header, top, checkout: Checkout::read(&folder), folder, is_github })
    }

    pub fn names(&self, choices: &Choices) -> Result<Vec<String>, Diagnostic> {
        match self.is_github {
            true => Ok(github::jobs(&self.top).iter().map(|job| job.key.to_string()).collect()),
            false => gitlab::names(self, choices),
        }
    }

    pub fn play(&self, name: &str, choices: &Choices, player: &mut Player, report: &mut Report) -> Result<Finished> {
        if self.is_github {
            return github::play(self, name, choices, player, report);
        }
        let job = gitlab::read(self, name, choices, report)?;
        player.play(job, report)
    }

    /// The jobs that `name` comes to, with a report of all that stands in their way.
    pub fn rehearse(&self, name: &str, choices: &Choices, report: &mut Report) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        let mut run = |job| {
            jobs.push(job);
            Ok(Finished::default())
        };
        self.play(name, choices, &mut Player { is_rehearsal: true, run: &mut run }, report)?;
        Ok(jobs)
    }
}

pub fn no_such_job<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Diagnostic {
    Diagnostic::error(Code::Usage, format!("the file has no job `{name}`")).help(wording::suggest(name, names))
}

pub fn unsupported(what: impl std::fmt::Display, skip: &str, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::JobUnsupported, format!("cannot replay {what}"))
        .help(format!("`--skip {}` leaves it out", shell::quote(skip)))
        .at(at)
}

pub fn passed_over(what: impl std::fmt::Display, at: &Position) -> Diagnostic {
    Diagnostic::note(Code::NotFollowed, format!("{what} is passed over")).at(at)
}

/// Sorts a job's keys: those in `known` are dealt with, those in `noted` get a note, and any other stops the job.
pub fn check_keys(job: &Node, known: &[&str], noted: &[&str], choices: &Choices, report: &mut Report) {
    for entry in job.entries().iter().filter(|entry| !known.contains(&&*entry.key) && !entry.node.items().is_empty()) {
        let what = format!("the job's `{}`", entry.key);
        let is_passed = noted.contains(&&*entry.key) || choices.skips(&entry.key);
        report.push(if is_passed { passed_over(what, &entry.at) } else { unsupported(what, &entry.key, &entry.at) });
    }
}

/// A note for the variables of the CI service that these values read and that nothing sets here.
/// The values are shell, so `${NAME::7}` and `${NAME#v}` read a variable too.
pub fn unset<'a>(
    prefix: &str,
    nodes: impl Iterator<Item = &'a Node>,
    is_set: impl Fn(&str) -> bool,
) -> Option<Diagnostic> {
    let (mut names, mut first) = (BTreeSet::new(), None);
    for node in nodes {
        let read = node.text().unwrap_or_default().split('$').skip(1).filter_map(|rest| {
            rest.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
        });
        names.extend(
            read.filter(|name| name.starts_with(prefix) && !is_set(name))
                .inspect(|_| _ = first.get_or_insert(&node.at)),
        );
    }
    let message = format!("only CI sets {}, which the job reads", wording::some_of(names, 5));
    Some(Diagnostic::note(Code::NotFollowed, message).help("`-e NAME=VALUE` gives a value").at(first?))
}

/// A value and all that it holds, by path.
pub fn flatten(path: &str, node: &Node, into: &mut Cell) {
    let is_list = matches!(node.value, yaml::Value::List(_));
    into.extend(node.text().or(is_list.then_some(LIST)).map(|text| (path.to_owned(), text.to_owned())));
    node.entries()
        .iter()
        .for_each(|entry| flatten(format!("{path}.{}", entry.key).trim_start_matches('.'), &entry.node, into));
}

/// Every combination of the axes' values.
pub fn product<'a>(axes: impl Iterator<Item = &'a yaml::Entry>) -> Result<Vec<Cell>, Diagnostic> {
    let mut cells = vec![Cell::new()];
    for axis in axes {
        if cells.len() * axis.node.items().len() > crate::model::limits::MATRIX_CELLS {
            return Err(Diagnostic::exceeded("the matrix has too many cells").at(&axis.at));
        }
        let with = |mut cell: Cell, value: &Node| {
            flatten(&axis.key, value, &mut cell);
            cell
        };
        cells = cells.iter().flat_map(|cell| axis.node.items().iter().map(|value| with(cell.clone(), value))).collect();
    }
    Ok(cells)
}

/// The flags that choose a cell.
pub fn flags(cell: &Cell) -> String {
    wording::join(cell.iter().map(|(key, value)| format!("--matrix {}", shell::quote(&format!("{key}={value}")))), " ")
}

/// The one cell that the caller's `--matrix` values leave.
pub fn choose(cells: Vec<Cell>, choices: &Choices, at: &Position) -> Result<Cell, Diagnostic> {
    choices.met.cells.borrow_mut().get_or_insert_with(|| cells.clone());
    let fitting: Vec<&Cell> =
        cells.iter().filter(|cell| choices.matrix.iter().all(|(key, value)| cell.get(key) == Some(value))).collect();
    let exact: Vec<&Cell> = fitting.iter().copied().filter(|cell| cell.len() == choices.matrix.len()).collect();
    let (message, offered) = match (&fitting[..], &exact[..]) {
        ([one], _) | (_, [one]) => return Ok((*one).clone()),
        ([first, ..], _) if choices.takes_any_cell => return Ok((*first).clone()),
        ([], _) => ("no cell of the job's matrix has these values".to_owned(), cells.iter().collect()),
        _ => (format!("{} cells of the job's matrix fit", fitting.len()), fitting),
    };
    Err(Diagnostic::error(
        Code::Usage,
        format!("{message}\n{}", wording::join(offered.into_iter().take(12).map(flags), "\n")),
    )
    .help("choose one of these")
    .at(at))
}
