//! What an image ends up with once the environments below it are counted in: its variables, and its CUDA layout.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Inventory, activation};
use crate::cuda::{Layout, Stack, Tables};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Record;
use crate::ecosystems::python;
use crate::fetch::Fetcher;
use crate::formats::shell;
use crate::lock::Locked;
use crate::model::{KnownVariables, Provider, Variables, wording};
use crate::project::Target;
use crate::spec;

fn declared(target: &Target) -> impl Iterator<Item = (String, String)> {
    let of_files = target.environment.prefixes.iter().flat_map(|prefix| &prefix.variables);
    of_files.chain(&target.environment.env).map(|(name, value)| (name.to_string(), value.to_string()))
}

fn evaluate(mut variables: KnownVariables, settings: impl Iterator<Item = (String, String)>) -> KnownVariables {
    settings.for_each(|(name, value)| variables.set(&name, |lookup| shell::expand(&value, lookup)));
    variables
}

/// The base's variables under the `env` keys, with a gcc-toolset's, and without the others that pinforge adds.
pub fn declared_variables(target: &Target, base: &Record) -> KnownVariables {
    let own = |one: &Target| {
        one.environment.system.variables(one.platform).into_iter().chain(declared(one)).collect::<Vec<_>>()
    };
    evaluate(base.env.clone(), target.lineage().iter().flat_map(own))
}

pub struct ImageVariables {
    /// Those of the finished image.
    pub all: KnownVariables,
    /// What its own environment sets, in the syntax of `env`.
    pub added: Vec<(String, String)>,
    /// For activation scripts that could not be followed.
    pub doubts: Vec<Diagnostic>,
}

/// Fails if they depend on a variable of the base that the lock leaves out.
pub fn image_variables(fetcher: &Fetcher, target: &Target, locked: &Locked, tables: &Tables) -> Result<ImageVariables> {
    let (variables, mut needed) = follow_lineage(fetcher, target, locked, tables)?;
    needed.retain(|name| locked.base.env.is_left_out(name));
    if !needed.is_empty() {
        let message = format!("the lock lacks the base's {}, which `{target}` needs", wording::some_of(needed, 5));
        return Err(Diagnostic::error(Code::LockStale, message)
            .help("run `pinforge lock`")
            .at(&target.environment.at)
            .into());
    }
    Ok(variables)
}

/// The variables of the base that decide what the rules read, or what conda's activation sets.
pub fn needed_of_base(
    fetcher: &Fetcher,
    target: &Target,
    locked: &Locked,
    tables: &Tables,
) -> Result<BTreeSet<String>> {
    Ok(follow_lineage(fetcher, target, locked, tables)?.1)
}

/// Applies each environment in turn. Also gives the variables of the base that were needed for it.
fn follow_lineage(
    fetcher: &Fetcher,
    target: &Target,
    locked: &Locked,
    tables: &Tables,
) -> Result<(ImageVariables, BTreeSet<String>)> {
    let mut own = ImageVariables { all: locked.base.env.clone(), added: Vec::new(), doubts: Vec::new() };
    let (base, mut below, mut needed) = (&locked.base, None, BTreeSet::new());
    for (target, locked) in target.lineage().into_iter().zip(locked.lineage()) {
        let layout = layout(&target, locked, &Inventory::of_locked(locked), tables);
        let before = evaluate(own.all.clone(), of_prefix(&target));
        let listed = before.listed().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let activated =
            locked.prefixes.first().map(|prefix| activation::activate(fetcher, locked, prefix, &listed)).transpose()?;
        let doubt = |(script, why): &(String, String)| {
            Diagnostic::warning(
                Code::NotFollowed,
                format!("conda's activation could not be followed in {script}\n{why}"),
            )
            .help("set what it would have set under `env`; a test of the image names any variable that is missing")
            .at(target.environment.prefixes.first().map(|prefix| &prefix.at))
        };
        own.doubts = activated.iter().flat_map(|activated| &activated.unknown).map(doubt).collect();
        needed.extend(activated.iter().flat_map(|activated| &activated.read).flat_map(|name| before.made_from(name)));
        let activated = activated.into_iter().flat_map(|activated| activated.variables);
        own.added = added_variables(&target, Some(locked), activated.collect(), &layout, below.as_ref());
        own.all = evaluate(own.all, own.added.iter().cloned());
        needed.extend(own.all.needed_by_rules().into_iter().chain(declared_variables(&target, base).needed_by_rules()));
        below = Some(layout);
    }
    Ok((own, needed))
}

fn of_prefix(target: &Target) -> impl Iterator<Item = (String, String)> {
    let folder = target.environment.prefixes.first().map(|requests| &requests.prefix);
    let pairs = folder
        .into_iter()
        .flat_map(|folder| [("CONDA_PREFIX", folder.clone()), ("PATH", format!("{folder}/bin:$PATH"))]);
    pairs.map(|(name, value)| (name.to_owned(), value))
}

/// What one environment sets: its conda prefix and what is `activated` there, CUDA's paths where they differ from
/// those `below`, then its Python, then its own `env`.
pub fn added_variables(
    target: &Target,
    locked: Option<&Locked>,
    activated: Variables,
    layout: &Layout,
    below: Option<&Layout>,
) -> Vec<(String, String)> {
    let inherited = below.map_or(Vec::new(), Layout::variables);
    let mut added: Vec<_> = layout.variables().into_iter().filter(|pair| !inherited.contains(pair)).collect();
    let (first, venv) = (target.environment.venvs.first(), locked.and_then(|locked| locked.venvs.first()));
    let folder = match venv {
        Some(venv) => venv.in_place().is_none().then_some(&*venv.folder),
        None => first.and_then(|requests| python::unlocked_installation(requests).1),
    };
    added.extend(
        folder
            .into_iter()
            .flat_map(|folder| [("VIRTUAL_ENV", folder.to_owned()), ("PATH", format!("{folder}/bin:$PATH"))]),
    );
    // A base may have several Pythons, and the one that was asked for need not be its first.
    let chosen = venv
        .and_then(python::Venv::in_place)
        .filter(|_| first.is_some_and(|own| own.provider == Some(Provider::Base) && own.spec.version.is_some()));
    added.extend(chosen.map(|below| ("PATH", format!("{}/bin:$PATH", below.folder))));
    let activated = activated.into_iter().map(|(name, value)| (name, value.replace('$', r"\$")));
    let added = added.into_iter().map(|(name, value)| (name.to_owned(), value));
    let of_system = target.environment.system.variables(target.platform);
    of_system.into_iter().chain(of_prefix(target)).chain(activated).chain(added).chain(declared(target)).collect()
}

/// The nearest `cuda` key of its lineage.
pub(super) fn declared_cuda(target: &Target) -> spec::Cuda {
    let nearest = target.lineage().iter().rev().find_map(|target| target.environment.cuda.as_deref().cloned());
    nearest.unwrap_or_default()
}

pub fn layout(target: &Target, locked: &Locked, inventory: &Inventory, tables: &Tables) -> Layout {
    let (cuda, variables) = (declared_cuda(target), declared_variables(target, &locked.base));
    let stack = Stack::read(inventory.active(), &variables, tables).preferring(cuda.version.as_deref());
    Layout::new(stack, cuda, target.platform, inventory.pythons.first().cloned(), &variables, tables)
}
