//! Why a package that `update` has named stays where it is.

use anyhow::Result;

use super::Context;
use super::pinning::{self, Bound, Pinnable};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::Update;
use crate::lock::Lock;
use crate::lock::inventory::Inventory;
use crate::lock::inventory::diff::Kind;
use crate::model::{Artifact, wording};
use crate::project::edit::Lists;
use crate::project::{Project, Target};

/// A note for the first of `targets` in which something holds the package back. `None` if nothing newer is on offer.
pub fn explain(
    context: &Context,
    project: &Project,
    lock: &Lock,
    targets: &[Target],
    typed: &str,
) -> Result<Option<Diagnostic>> {
    for target in targets {
        for artifact in
            Inventory::of_locked(lock.entry(target)?).artifacts.iter().filter(|own| Update::means(typed, &own.name))
        {
            if let Some(note) = explain_one(context, project, lock, target, artifact)? {
                return Ok(Some(note));
            }
        }
    }
    Ok(None)
}

fn explain_one(
    context: &Context,
    project: &Project,
    lock: &Lock,
    target: &Target,
    artifact: &Artifact,
) -> Result<Option<Diagnostic>> {
    let Artifact { name, version, .. } = artifact;
    let Some(package) = Pinnable::of(context, project, target, &[lock], Kind::Artifact(artifact.ecosystem), name)
    else {
        return Ok(None);
    };
    let Some(newest) = package.releases(lock, version, None)?.pop() else { return Ok(None) };
    let note = |why: String| {
        Diagnostic::note(Code::UpdateHeld, format!("{name} stays at {version}, although {newest} is on offer\n{why}"))
    };
    let solved = match package.solve(lock, Bound::Above(version), target)? {
        Ok(solved) => solved,
        Err(refusal) => {
            // The entry that was tried is in no file, so only a place in another line or file can be shown.
            let at = refusal.at.as_ref().filter(|at| !at.text().contains(&format!(">{version}")));
            return Ok(Some(
                note(refusal.message.clone())
                    .help("loosen the pin that the message names, or update that package too")
                    .at(at),
            ));
        }
    };
    let mut others = pinning::changes(lock, &solved, target)?;
    others.retain(|change| change.name != *name && change.before.is_some() && change.after.is_some());
    let entries = Lists::of(project, &package.target.environment.name)?.entries_for(&package.package(Bound::Any)?);
    let sets_a_limit =
        |text: &str| text.split(';').next().is_some_and(|own| own.replace(">=", "").contains(['=', '<', '*']));
    if let Some((text, at)) = entries.iter().find(|(text, _)| sets_a_limit(text)) {
        let help = "change the entry; `--pins` rewrites exact pins";
        return Ok(Some(note(format!("the entry `{text}` holds it")).help(help).at(at)));
    }
    let moves = others.iter().map(|own| {
        format!("{} {} -> {}", own.name, own.before.as_deref().unwrap_or("-"), own.after.as_deref().unwrap_or("-"))
    });
    Ok(Some(match others.is_empty() {
        true => note("nothing needs a newer one".to_owned())
            .help(format!("`pinforge add '{}'` asks for one", package.entry(Bound::Above(version)))),
        false => note(format!("it can only move together with {}", wording::some_of(moves, 8)))
            .help(format!("run `pinforge update {name} {}`", wording::join(others.iter().map(|own| &own.name), " "))),
    }))
}
