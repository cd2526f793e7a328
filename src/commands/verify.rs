//! `update --verify`: keeps every update with which a job passes.

use anyhow::Result;

use super::Context;
use super::trials::{Images, Sought, Trial, Trials, Tries};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::Both;
use crate::lock::Lock;
use crate::lock::between::{self, Between, Steps};
use crate::lock::inventory::diff::Change;
use crate::model::wording;

/// Updates that were not taken for one reason.
pub struct HeldBack {
    pub changes: Vec<Change>,
    /// The updates that were taken, and without which the job would pass with these.
    pub together_with: Vec<Change>,
    /// Those that cannot be taken without them.
    pub dependants: Vec<Change>,
    pub failure: Trial,
}

impl HeldBack {
    pub fn reason(&self) -> String {
        let beside = wording::some_of(
            self.together_with.iter().map(|own| format!("{} {}", own.name, own.after.as_deref().unwrap_or("removed"))),
            5,
        );
        if beside.is_empty() {
            self.failure.ending.to_string()
        } else {
            format!("beside {beside}, {}", self.failure.ending)
        }
    }
}

/// The lock with as many of the changes as the job passes with.
pub(super) fn verify(context: &Context, trials: &mut Trials, locks: Both<&Lock>) -> Result<(Lock, Vec<HeldBack>)> {
    let between = Between::new(&context.fetcher, locks, &trials.targets())?;
    let (order, all) = (&between.order, between.order.all());
    if all.is_empty() || trials.of(&between.lock(&all), "every update", Images::UntilTheEnd)?.passes() {
        return Ok((locks.after.clone(), Vec::new()));
    }
    let first = trials.of(&between.lock(&Steps::new()), "no update", Images::UntilTheEnd)?;
    if !first.passes() {
        let message = format!("{} does not pass before the update either: {}", trials.check, first.account());
        return Err(Diagnostic::error(Code::BisectInconclusive, message)
            .help("mend the job first; nothing was updated")
            .into());
    }

    let mut tries = Tries { trials, between: &between, sought: Sought::AnyFailure };
    // Each with the others that it fails beside, and the steps of the failing try.
    let mut held: Vec<(Steps, Steps, Steps)> = Vec::new();
    let kept_without = |held: &mut dyn Iterator<Item = &Steps>| {
        between.without_idle(&order.without(&all, &held.flatten().copied().collect()))
    };
    let mut kept = all.clone();
    while !tries.trial(&kept)?.passes() {
        let found =
            between::search(order, kept, &mut tries)?.ok_or_else(|| super::bisect::flaky(tries.trials.check))?;
        let Some((first, others)) = found.suspects.split_first() else {
            anyhow::bail!("the search has found no change")
        };
        held.push((first.clone(), others.iter().flatten().copied().collect(), found.failing));
        kept = kept_without(&mut held.iter().map(|(steps, ..)| steps));
    }
    // One that only failed beside another may pass now that the other is held back too.
    for place in (0..held.len()).rev() {
        let more =
            kept_without(&mut held.iter().enumerate().filter(|(own, _)| *own != place).map(|(_, (steps, ..))| steps));
        if !held[place].1.is_subset(&kept) && tries.trial(&more)?.passes() {
            held.remove(place);
            kept = more;
        }
    }

    let (mut reasons, mut told): (_, Steps) =
        (Vec::new(), held.iter().flat_map(|(steps, ..)| steps).copied().collect());
    for (steps, others, failing) in &held {
        let dependants = &(&all - &order.without(&all, steps)) - &told;
        told.extend(&dependants);
        let [changes, together_with, dependants] = [steps, others, &dependants].map(|steps| between.changes(steps));
        reasons.push(HeldBack { changes, together_with, dependants, failure: tries.trial(failing)? });
    }
    Ok((between.lock(&kept), reasons))
}
