//! Locks what a target's steps fetch, and tells of the steps that fetch behind the lock.

use anyhow::Result;

use super::solvers::History;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::fetches::{self, Inputs, Locked};
use crate::fetch::Fetcher;
use crate::lock::Lock;
use crate::spec::{self, Step};

/// What any entry has locked for the same request stays, so that a project has one commit of one tag. `seen` has what the
/// servers have answered in this run. `None` is for findings in `report` that leave nothing to lock.
pub(super) fn lock(
    fetcher: &Fetcher,
    environment: &spec::Environment,
    history: &History,
    old: &Lock,
    seen: &mut Vec<Locked>,
    report: &mut Report,
) -> Option<Vec<Locked>> {
    let mut one = |fetch: &spec::Fetch| -> Result<Locked> {
        let is_updated = history.update.is_some_and(|update| update.is_everything() || update.names(&fetch.name));
        let entries = history.seed.entries().chain(old.entries.values()).filter(|_| !is_updated);
        let asked = Inputs::of(fetch);
        let known = entries.flat_map(|entry| &entry.fetches).chain(&*seen).find(|own| own.asked == asked).cloned();
        let locked =
            known.map_or_else(|| Locked::first_seen(fetcher, fetch).inspect(|new| seen.push(new.clone())), Ok)?;
        let uses = environment.steps.iter().filter_map(Step::as_run).flat_map(|run| &run.fetches);
        uses.filter(|own| own.name == fetch.name)
            .try_for_each(|own| fetches::verify(fetcher, own, &locked.for_step(own)))?;
        Ok(locked)
    };
    let all: Vec<_> =
        environment.fetches().into_iter().map(|fetch| one(fetch).map_err(|error| report.fail(&error)).ok()).collect();
    all.into_iter().collect()
}

/// A note for each step that has a network.
pub(super) fn unlocked(environment: &spec::Environment) -> impl Iterator<Item = Diagnostic> {
    let note = |run: &spec::Run| {
        let entries: Vec<&str> = run.fetches.iter().map(|own| &*own.name).collect();
        let help = fetches::advice(&[], &run.script, &entries)
            .unwrap_or("list all that it downloads under its `fetch`, and drop `network`".to_owned());
        Diagnostic::note(Code::StepUnlocked, "this step has a network, and what it downloads is not locked")
            .help(help.replacen("has asked", "asks", 1))
            .at(&run.script.at)
    };
    environment.steps.iter().filter_map(Step::as_run).filter(|run| run.network).map(note)
}
