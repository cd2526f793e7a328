//! `add` and `remove`: a change to the lists, which is written only once it is solved.

use anyhow::Result;

use super::lock::{self, EntryChanges, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Diagnostic, Edit};
use crate::lock::Lock;
use crate::project::edit::{Lists, Package};
use crate::project::{Project, Target};
use crate::resolve::Mode;
use crate::{console, disk, wording};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Add,
    Remove,
}

pub fn edit(
    context: &Context,
    action: Action,
    packages: &[Package],
    environment: Option<&str>,
    findings: &mut Findings,
) -> Result<Vec<EntryChanges>> {
    let root = Project::nearest_root()?;
    let _held = disk::hold(&root.0)?;
    let mut project = Project::at(root)?;
    let name = environment.map_or_else(|| only_name(&project), |name| Ok(name.to_owned()))?;
    let before = Lock::of(&project)?;
    let fresh: Vec<Target> = project.targets().filter(|target| before.fresh(target).is_ok()).collect();
    let mut done = Vec::new();
    for package in packages {
        let mut file = None;
        while let Some(edit) = next_edit(&Lists::of(&project, &name)?, action, package, file.is_none())? {
            let (mut root, misread) = (project.root.clone(), Lists::of(&project, &name)?.misread(package, edit.at()));
            root.1.edit(std::slice::from_ref(&edit))?;
            project = Project::at(root)?;
            if action == Action::Add && !Lists::of(&project, &name)?.has(package) {
                return Err(misread.into());
            }
            file = Some(edit.at().file.name.clone());
        }
        done.push(match (action, file) {
            (Action::Add, Some(file)) => ("Added", format!("{} to {file}", package.text)),
            (Action::Remove, Some(file)) => ("Removed", format!("{} from {file}", package.text)),
            (_, None) => ("Note", format!("`{name}` has {} already", package.text)),
        });
    }
    let is_touched = |target: &Target| {
        *target.environment.name == *name || (fresh.contains(target) && before.fresh(target).is_err())
    };
    let touched: Vec<Target> = project.targets().filter(is_touched).collect();
    let targets = lock::with_flawed(&project, &before, &touched);
    let (old, new) =
        lock::refresh(context, &project, &targets, &Mode::Lock, Keep::InMemory, findings).inspect_err(|_| {
            findings.flush();
            console::status("Note", "no file was changed");
        })?;
    project.root.1.save()?;
    done.into_iter().for_each(|(verb, what)| console::status(verb, what));
    lock::write(&project, &old, &new)?;
    Ok(lock::changes(&project, &old, &new))
}

fn next_edit(lists: &Lists, action: Action, package: &Package, is_first: bool) -> Result<Option<Edit>, Diagnostic> {
    match action {
        Action::Add if is_first => lists.add(package),
        Action::Remove if is_first || lists.has(package) => lists.remove(package).map(Some),
        _ => Ok(None),
    }
}

fn only_name(project: &Project) -> Result<String, Diagnostic> {
    let public = project.environments.iter().filter(|one| !one.internal);
    let names: std::collections::BTreeSet<String> = public.map(|one| one.name.to_string()).collect();
    match (names.first(), names.len()) {
        (Some(only), 1) => Ok(only.clone()),
        _ => Err(Diagnostic::usage("name an environment with `-e`")
            .help(format!("choose from {}", wording::some_of(names, 12)))),
    }
}
