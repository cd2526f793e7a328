//! What the lock adds to or changes in each base.

use anyhow::Result;

use super::lock::{self, Keep};
use super::{Context, Findings};
use crate::lock::inventory::Inventory;
use crate::model::{Artifact, Origin};
use crate::project::Target;

pub fn list(context: &Context, names: &[String], findings: &mut Findings) -> Result<Vec<(Target, Vec<Artifact>)>> {
    let (project, targets) = context.select(names)?;
    let lock = lock::current(context, &project, &targets, Keep::InMemory, findings)?;
    let own = |target: Target| {
        let mut artifacts = Inventory::of_locked(lock.entry(&target)?).artifacts;
        artifacts.retain(|artifact| artifact.origin == Origin::Lock);
        Ok((target, artifacts))
    };
    targets.into_iter().map(own).collect()
}
