//! Chooses a target's system packages, with the solver of the package manager that its base has.

pub mod apt;
mod rpm;
pub mod rpm_cuda;

use std::sync::Arc;

use anyhow::Result;

use super::cuda::Judge;
use super::gone::Gone;
use super::{Resolver, Task};
use crate::cuda::{Finding, Tables};
use crate::diagnostic::{Diagnostic, Edit, Position, Report};
use crate::ecosystems::base::Record;
use crate::ecosystems::system::{self, Database, PythonNeed};
use crate::fetch::Fetcher;
use crate::lock::Locked;
use crate::project::Target;
use crate::spec;

/// The indexes that have been loaded, which all targets share.
pub(super) struct Indexes<'a> {
    apt: apt::Indexes<'a>,
    rpm: crate::ecosystems::rpm::Loader<'a>,
}

impl<'a> Indexes<'a> {
    pub fn new(fetcher: &'a Fetcher) -> Self {
        Self { apt: apt::Indexes::new(fetcher), rpm: crate::ecosystems::rpm::Loader::new(fetcher) }
    }
}

/// All the system packages that a target could install.
pub(super) enum Offer<'a> {
    /// The base has no package manager, or it has rpm and nothing is asked of that.
    Nothing,
    Apt(Box<apt::Offer>),
    Rpm(Box<rpm::Offer<'a>>),
}

/// The choice among an `Offer`.
pub(super) enum Solved<'a> {
    Nothing,
    Apt(Box<apt::Solved<'a>>),
    Rpm(Box<rpm::Solved<'a>>),
}

/// System packages that can be installed beside those of the lock.
pub(super) struct Addition {
    /// As the image's package manager calls them.
    pub names: Vec<String>,
    /// The list that they would go to, in words, if the target has one that can be edited.
    pub list: Option<String>,
    pub edits: Vec<Edit>,
}

/// The error for a key of the spec that names a package manager which the base lacks.
pub(super) fn check_manager(environment: &spec::Environment, base: &Record) -> Result<(), Diagnostic> {
    if let Some(rpm) = environment.rpm.as_ref().filter(|_| !(base.has_rpms() && base.can_install())) {
        let help = "drop `rpm`, or choose an image of AlmaLinux, Rocky Linux or Red Hat that has the program";
        return Err(base.lacks("rpm").help(help).at(&rpm.at));
    }
    if let Some(at) = environment.apt_at.as_ref().filter(|_| base.has_rpms() && base.can_install()) {
        return Err(base
            .lacks("dpkg")
            .help("ask for its packages under `rpm`, or choose a Debian or Ubuntu image")
            .at(at));
    }
    let help =
        "drop `apt`: this base takes conda packages, wheels, tools and steps. Or choose a Debian or Ubuntu image";
    environment.apt_at.iter().try_for_each(|at| base.need_installer().map_err(|refusal| refusal.help(help).at(at)))
}

/// What an entry that looks fresh by itself turns out to lack, once its base and the indexes have been read for `solved`.
pub(super) fn lacking(target: &Target, fresh: &Locked, solved: &Locked) -> Option<Diagnostic> {
    let mut faults = match fresh.base.is_partial {
        true => Locked { base: solved.base.clone(), ..fresh.clone() }.faults(target),
        false => Vec::new(),
    };
    match &solved.system {
        system::Locked::Unchanged | system::Locked::Rpm(_) => {}
        system::Locked::Apt(solved) => faults.extend(apt::lacking_essentials(target, fresh.system.apt(), solved)),
    }
    let help = "restore the lock from version control, or run `pinforge update --missing`";
    (!faults.is_empty()).then(|| crate::lock::damaged(target, &faults).help(help))
}

impl<'a> Resolver<'a> {
    /// `None` if a source cannot be read, which is in `report`.
    pub(super) fn offer(&mut self, task: &Task, base: &Record, report: &mut Report) -> Result<Option<Offer<'a>>> {
        Ok(match &base.system {
            None => Some(Offer::Nothing),
            Some(Database::Rpm(_)) if task.target.environment.rpm.is_none() => Some(Offer::Nothing),
            Some(Database::Rpm(system)) => rpm::Offer::load(&mut self.indexes.rpm, task, base, system, report)?
                .map(|offer| Offer::Rpm(Box::new(offer))),
            Some(Database::Apt(system)) => {
                self.indexes.apt.offer(task, base, system, report)?.map(|offer| Offer::Apt(Box::new(offer)))
            }
        })
    }
}

impl Offer<'_> {
    /// The minor of the image's glibc, which no release of a distribution changes.
    pub fn glibc(&self) -> Option<u32> {
        match self {
            Self::Nothing => None,
            Self::Apt(offer) => offer.glibc(),
            Self::Rpm(offer) => offer.glibc(),
        }
    }

    /// The locked packages that have left their sources.
    pub fn take_gone(&mut self) -> Gone {
        match self {
            Self::Nothing => Gone::default(),
            Self::Apt(offer) => std::mem::take(&mut offer.gone),
            Self::Rpm(offer) => std::mem::take(&mut offer.gone),
        }
    }

    /// The error for the first of these Pythons that the distribution cannot give.
    pub fn check_pythons(&self, pythons: &[PythonNeed], base: &Record) -> Result<(), Diagnostic> {
        for need in pythons {
            let help = match base.has_rpms() {
                true => {
                    "write `from: base` for the Python that it has, `from: conda`, or `rpm: {}` for the distribution's"
                }
                false => "write `from: base` for the Python that it has, or `from: conda`",
            };
            let check_base = || base.need_installer().map_err(|refusal| refusal.help(help).at(&need.at));
            match self {
                Self::Nothing => check_base()?,
                Self::Rpm(offer) => offer.check_python(need)?,
                Self::Apt(offer) => check_base().and_then(|()| offer.check_python(need))?,
            }
        }
        Ok(())
    }

    /// `pythons` are those that come from the distribution. `edits` gets those of an update that moves pins. `None`
    /// if there is no solution, which is in `report`.
    pub fn solve(
        &self,
        task: &Task,
        base: &Record,
        pythons: &[PythonNeed],
        tables: &Tables,
        edits: &mut Vec<Edit>,
        report: &mut Report,
    ) -> Option<Solved<'_>> {
        Some(match self {
            Self::Nothing => Solved::Nothing,
            Self::Rpm(offer) => Solved::Rpm(Box::new(offer.solve(task, base, pythons, tables, edits, report)?)),
            Self::Apt(offer) => Solved::Apt(Box::new(offer.solve(task, base, pythons, tables, edits, report)?)),
        })
    }

    /// The versions of a package that are newer than `after` and older than `before`, oldest first.
    pub fn releases(&self, name: &str, after: &str, before: Option<&str>) -> Result<Vec<String>> {
        match self {
            Self::Nothing => Ok(Vec::new()),
            Self::Rpm(offer) => Ok(offer.releases(name, after, before)),
            Self::Apt(offer) => offer.releases(name, after, before).map_err(anyhow::Error::msg),
        }
    }

    /// The packages that may hold a library, the likeliest first. `name` is a file's, or `magic` or `libmagic`.
    pub fn packages_with_library(&mut self, fetcher: &Fetcher, name: &str) -> Vec<String> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Apt(offer) => offer.packages_with_library(fetcher, name),
            Self::Rpm(offer) => offer.packages_with_library(name),
        }
    }
}

impl Solved<'_> {
    /// Whether every request was met.
    pub fn is_complete(&self) -> bool {
        match self {
            Self::Nothing => true,
            Self::Apt(solved) => solved.checked.is_complete,
            Self::Rpm(solved) => solved.checked.is_complete,
        }
    }

    /// Where the request stands that leads to a package.
    pub fn position(&self, name: &str) -> Option<&Position> {
        match self {
            Self::Nothing => None,
            Self::Apt(solved) => solved.checked.position(name),
            Self::Rpm(solved) => solved.checked.position(name),
        }
    }

    /// The choice as the lock holds it. A file that one of `old` has keeps its record.
    pub fn locked<'a>(&self, old: impl Iterator<Item = &'a Arc<Locked>>) -> system::Locked {
        match self {
            Self::Nothing => system::Locked::Unchanged,
            Self::Apt(solved) => solved.locked(old).into(),
            Self::Rpm(solved) => solved.locked().into(),
        }
    }

    /// For each file that stays locked and that its index now lists otherwise. Only `check` fails for one.
    pub fn disagreements(&self, task: &Task, locked: &system::Locked) -> Vec<Diagnostic> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Apt(solved) => solved.disagreements(task, locked.apt()),
            Self::Rpm(solved) => solved.disagreements(task, locked.rpm()),
        }
    }

    /// A CUDA finding at its pin, with the smallest change to the lists that ends it.
    pub fn mended(&self, judge: &Judge, finding: &Finding) -> Diagnostic {
        match self {
            Self::Nothing => judge.with_wheel_help(finding).unwrap_or_else(|| judge.without_fix(finding)),
            Self::Apt(solved) => judge.mended_in_apt(finding, &solved.checked, &solved.lists),
            Self::Rpm(solved) => judge.mended_in_rpm(finding, solved),
        }
    }

    /// `None` unless these packages can be installed too.
    pub fn addition(&self, names: &[&str]) -> Option<Addition> {
        match self {
            Self::Nothing => None,
            Self::Apt(solved) => solved.addition(names),
            Self::Rpm(solved) => {
                let renamed: Vec<String> = names.iter().map(|name| system::rpm_name(name)).collect();
                solved.addition(&Vec::from_iter(renamed.iter().map(String::as_str)))
            }
        }
    }
}
