//! Finds the changes between two locks that make a job or a command fail, and the pin that ends the failure.

use anyhow::Result;

use super::lock::{self, Keep};
use super::pinning::{self, Bound, Pinnable, version_in};
use super::run::Container;
use super::trials::{Check, Ending, Images, Sought, Trial, Trials, Tries};
use super::{Context, Findings};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::Both;
use crate::formats::shell;
use crate::host::console;
use crate::lock::between::{self, Between, Culprits, Steps, Verdict};
use crate::lock::inventory::diff::{Change, Kind};
use crate::lock::{FILE_NAME, Lock};
use crate::model::{Ecosystem, wording};
use crate::project::Project;

pub struct Request<'a> {
    pub good: &'a str,
    /// `None` for the project's own.
    pub bad: Option<&'a str>,
    pub environment: Option<&'a str>,
    pub check: Check,
    pub container: Container,
}

pub struct Answer {
    /// The failure needs all of them.
    pub changes: Vec<Change>,
    /// What those cannot be installed without.
    pub needed: Vec<Change>,
    pub first_bad: Vec<Release>,
    pub failure: Trial,
    /// As `pinforge add` takes it.
    pub pin: Option<String>,
    pub remedy: String,
    pub tries: usize,
}

/// The oldest release of a package that fails.
pub struct Release {
    pub name: String,
    pub version: String,
}

fn read(context: &Context, project: &Project, name: &str) -> Result<Lock> {
    let no_lock = || {
        Diagnostic::usage(format!("`{name}` is no lock"))
            .help(format!("name a file, or a lock in git such as `HEAD:{FILE_NAME}`"))
    };
    let bytes = super::diff::lock_named(context, name)?.ok_or_else(no_lock)?;
    Lock::parse(&bytes, name)?;
    Lock::of_bytes(project, &bytes, name)
}

pub(super) fn flaky(check: &Check) -> Diagnostic {
    Diagnostic::error(
        Code::BisectInconclusive,
        format!("{check} is flaky: with one and the same lock, it has failed and then not"),
    )
    .help("make it fail reliably, as by running it several times in a loop")
}

pub fn bisect(context: &Context, request: &Request, findings: &mut Findings) -> Result<Answer> {
    let project = Project::nearest()?;
    let mut trials = Trials::new(context, &project, &request.check, request.environment, &request.container)?;
    let good = read(context, &project, request.good)?;
    let bad = match request.bad {
        Some(name) => read(context, &project, name)?,
        None => lock::current(context, &project, std::slice::from_ref(&trials.target), Keep::InMemory, findings)?,
    };
    findings.drop_notes();
    findings.flush();
    let between = Between::new(&context.fetcher, Both { before: &good, after: &bad }, &trials.targets())?;
    let search =
        Search { context, project: &project, request, between: &between, locks: Both { before: &good, after: &bad } };
    let answer = search.run(&mut trials, findings);
    // After an outage the search can go on. After an answer of either kind, it starts anew.
    if answer.as_ref().err().is_none_or(|error| Diagnostic::from(error).code == Code::BisectInconclusive) {
        trials.finish()?;
    }
    answer
}

struct Search<'a> {
    context: &'a Context,
    project: &'a Project,
    request: &'a Request<'a>,
    between: &'a Between,
    locks: Both<&'a Lock>,
}

impl Search<'_> {
    /// What counts as the failure, once the older lock has passed and the newer one has failed.
    fn confirm_ends(&self, trials: &mut Trials) -> Result<Sought> {
        let (Request { good, bad, check, .. }, between) = (self.request, self.between);
        let (bad_name, all) = (bad.unwrap_or(FILE_NAME), between.order.all());
        let refusal =
            |message: String, help: &str| Err(Diagnostic::error(Code::BisectInconclusive, message).help(help).into());
        if all.is_empty() {
            return refusal(
                format!("{good} and {bad_name} have the same packages for `{}`", trials.target),
                "name a lock from before the update",
            );
        }
        let first = trials.of(&between.lock(&Steps::new()), good, Images::UntilTheEnd)?;
        if !first.passes() {
            let help = "take an older lock. If none passes, the cause is not in the lock";
            return refusal(format!("{check} does not pass with {good}: {}", first.account()), help);
        }
        let last =
            trials.of(&between.lock(&all), bad_name, if bad.is_none() { Images::Kept } else { Images::UntilTheEnd })?;
        let sought = if last.ending == Ending::NotBuilt { Sought::FailingBuild } else { Sought::FailingCommand };
        match sought.verdict(&last) {
            Verdict::Fails => Ok(sought),
            _ => refusal(
                format!("{check} does not fail with {bad_name}: {}", last.account()),
                "name a command that shows the failure, and ends with a code from 1 to 124",
            ),
        }
    }

    fn run(&self, trials: &mut Trials, findings: &mut Findings) -> Result<Answer> {
        let (sought, between) = (self.confirm_ends(trials)?, self.between);
        let mut tries = Tries { trials, between, sought };
        let found = between::search(&between.order, between.order.all(), &mut tries)?;
        let Culprits { suspects, failing } = found.ok_or_else(|| flaky(&self.request.check))?;
        let (blamed, failure): (Steps, _) = (suspects.iter().flatten().copied().collect(), tries.trial(&failing)?);
        let with_needs = between.order.with_needs(blamed.iter().copied());

        let names = |steps: &Steps| wording::some_of(between.changes(steps).iter().map(|change| &change.name), 12);
        let doubt = |message: String| {
            let help = "no lock in between could be built, or the command ended with 125 there; `--verbose` shows why";
            Diagnostic::warning(Code::BisectInconclusive, message).help(help)
        };
        let groups = suspects.iter().filter(|steps| steps.len() > 1);
        findings
            .report
            .extend(groups.map(|steps| doubt(format!("these changes could not be told apart: {}", names(steps)))));
        findings.report.extend(
            (failing != with_needs)
                .then(|| doubt(format!("the failure may also need {}", names(&(&failing - &with_needs))))),
        );

        let (changes, mut first_bad) = (between.changes(&blamed), Vec::new());
        for steps in &suspects {
            let [change] = &between.changes(steps)[..] else { continue };
            let others = between.lock(&between.order.without(&failing, steps));
            first_bad.extend(self.first_bad(change, &others, sought, trials)?);
        }
        let pin = self.pin(&changes, &first_bad, trials)?;
        let remedy = pin.as_ref().map_or_else(|| self.remedy_without_pin(&changes), |(_, remedy)| remedy.clone());
        let needed = between.changes(&(&with_needs - &blamed));
        Ok(Answer { changes, needed, first_bad, failure, pin: pin.map(|(pin, _)| pin), remedy, tries: trials.count })
    }

    fn pinnable<'c>(&'c self, change: &'c Change, trials: &Trials) -> Option<Pinnable<'c>> {
        Pinnable::of(
            self.context,
            self.project,
            &trials.target,
            &[self.locks.after, self.locks.before],
            change.kind,
            &change.name,
        )
    }

    /// Searches the releases between a change's two versions. `others` is the failing lock without the change.
    fn first_bad(
        &self,
        change: &Change,
        others: &Lock,
        sought: Sought,
        trials: &mut Trials,
    ) -> Result<Option<Release>> {
        let (Some(package), Some(good), Some(bad)) =
            (self.pinnable(change, trials), version_in(&change.before), version_in(&change.after))
        else {
            return Ok(None);
        };
        let (mut open, mut first, mut untried) =
            (package.releases(others, good, Some(bad))?, bad.to_owned(), Vec::new());
        let all = open.clone();
        while !open.is_empty() {
            let (middle, version) = (open.len() / 2, open[open.len() / 2].clone());
            let lock = package.solve(others, Bound::Exactly(&version), &trials.target)?.ok();
            let trial = lock
                .map(|lock| trials.of(&lock, &format!("{} {version}", change.name), Images::UntilTheNextTry))
                .transpose()?;
            match trial.map_or(Verdict::Unknown, |trial| sought.verdict(&trial)) {
                Verdict::Passes => drop(open.drain(..=middle)),
                Verdict::Fails => (open, first) = (open[..middle].to_vec(), version),
                Verdict::Unknown => untried.push(open.remove(middle)),
            }
        }
        let before_first = all[..all.iter().position(|own| *own == first).unwrap_or(all.len())].last();
        if let Some(unknown) = before_first.filter(|own| untried.contains(own)) {
            console::status(
                "Note",
                format!(
                    "{} {unknown} could not be tried, so it is not known which release is the first to fail",
                    change.name
                ),
            );
            return Ok(None);
        }
        Ok((!all.is_empty()).then(|| Release { name: change.name.clone(), version: first }))
    }

    /// The first entry that takes one of the changes back out of the newer lock, and the sentence that says so.
    fn pin(&self, changes: &[Change], first_bad: &[Release], trials: &Trials) -> Result<Option<(String, String)>> {
        for (change, package) in changes.iter().filter_map(|change| Some((change, self.pinnable(change, trials)?))) {
            let below = first_bad.iter().find(|own| own.name == change.name).map(|own| Bound::Below(&own.version));
            let bounds = match (version_in(&change.before), &change.after) {
                (None, _) => vec![],
                (Some(_), None) => vec![Bound::Any],
                // Two builds of one conda version differ in the word after it.
                (Some(good), _) if version_in(&change.after) == Some(good) => vec![],
                (Some(good), _) => below.into_iter().chain([Bound::Exactly(good)]).collect(),
            };
            let build = change.before.as_ref().filter(|_| change.kind == Kind::Artifact(Ecosystem::Conda));
            for bound in bounds.into_iter().chain(build.map(|both| Bound::Exactly(both))) {
                let Ok(solved) = package.solve(self.locks.after, bound, &trials.target)? else { continue };
                let moves = pinning::changes(self.locks.after, &solved, &trials.target)?;
                let Some(own) = moves.iter().find(|own| own.name == change.name && own.kind == change.kind) else {
                    continue;
                };
                let (pin, environment) = (package.entry(bound), &package.target.environment.name);
                let place =
                    if self.project.environments.len() > 1 { format!(" -e {environment}") } else { String::new() };
                let locked = format!("{} {}", own.name, own.after.as_deref().unwrap_or("no more"));
                return Ok(Some((
                    pin.clone(),
                    format!("run `pinforge add {}{place}`, which locks {locked}", shell::quote(&pin)),
                )));
            }
        }
        Ok(None)
    }

    fn remedy_without_pin(&self, changes: &[Change]) -> String {
        let restore = format!("go back to {}", self.request.good);
        let old_base = self.locks.before.entries.values().filter_map(|entry| entry.base.image.as_ref()).find(|image| {
            changes.iter().any(|own| {
                own.kind == Kind::Base && own.before.as_ref().is_some_and(|shown| shown.contains(image.id.short()))
            })
        });
        match changes.first() {
            _ if let Some(image) = old_base.filter(|image| image.digest.is_some()) => {
                format!("write `base: {}`", image.pinned())
            }
            Some(Change { kind: Kind::Artifact(Ecosystem::Tool), name, before: Some(before), .. }) => {
                format!("give the tool `{name}` its older file again: {before}")
            }
            Some(Change { kind: Kind::Artifact(Ecosystem::Fetch), name, before: Some(before), .. }) => {
                format!("give the fetch `{name}` the `ref` or the address of {before}")
            }
            _ => format!(
                "{restore}, since no pin gives the older version from today's sources; `pinforge update --verify JOB` then takes the other updates"
            ),
        }
    }
}
