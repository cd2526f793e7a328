//! What pulled a package in.

use std::collections::BTreeSet;

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::diagnostic::Diagnostic;
use crate::lock::inventory::Inventory;
use crate::lock::inventory::why::{chain, named};
use crate::model::wording;
use crate::project::Target;

/// For each target that has it, a line for each link.
pub fn why(
    context: &Context,
    name: &str,
    environments: &[String],
    findings: &mut Findings,
) -> Result<Vec<(Target, Vec<String>)>> {
    let (project, targets) = context.select(environments)?;
    let lock = lock::current(context, &project, &targets, Keep::InMemory, findings)?;
    let (mut reasons, mut known) = (Vec::new(), BTreeSet::new());
    for target in targets {
        let locked = lock.entry(&target)?;
        let inventory = Inventory::of_locked(locked);
        let chains = named(&inventory, name).map(|artifact| chain(&context.fetcher, &target, locked, artifact));
        let mut lines = chains.collect::<Result<Vec<_>>>()?.concat();
        if lines.is_empty() && crate::image::preflight::why::is_file(name) {
            let plan = lock::plans_of(context, &project, &lock, std::slice::from_ref(&target), findings)?.remove(0);
            lines = crate::image::preflight::why::file(context.locator(), &plan, name)?;
        }
        reasons.extend((!lines.is_empty()).then_some((target, lines)));
        known.extend(inventory.artifacts.into_iter().map(|artifact| artifact.name));
    }
    if reasons.is_empty() {
        let help = wording::closest(name, known.iter().map(String::as_str))
            .map_or("`pinforge list` shows what is locked".to_owned(), |near| format!("did you mean `{near}`?"));
        return Err(Diagnostic::usage(format!("no chosen environment has `{name}`")).help(help).into());
    }
    Ok(reasons)
}
