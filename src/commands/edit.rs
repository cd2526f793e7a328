//! `add` and `remove`: a change to the lists, which is written only once it is solved.

use anyhow::Result;

use super::lock::{self, EntryChanges, Keep};
use super::{Context, Findings};
use crate::diagnostic::{Diagnostic, Edit};
use crate::host::{console, disk};
use crate::lock::Lock;
use crate::lock::resolve::Mode;
use crate::model::wording;
use crate::project::edit::{Lists, Package};
use crate::project::{Project, Target};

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
        let file;
        (project, file) = edited(project, &name, action, package)?;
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

/// The project as it would be after the change to the environment `name`, and the file that would be edited.
pub(super) fn edited(
    mut project: Project,
    name: &str,
    action: Action,
    package: &Package,
) -> Result<(Project, Option<String>)> {
    let (mut file, others) = (None, Lists::of(&project, name)?.others_with(package));
    while let edits @ [first, ..] = &next_edits(&Lists::of(&project, name)?, action, package, file.is_none())?[..] {
        let (mut root, edited) = (project.root.clone(), &first.at().file.name);
        root.1.edit(edits)?;
        project = Project::at(root)?;
        let lists = Lists::of(&project, name)?;
        let by_hand = |why: String| {
            Diagnostic::usage(format!("{} is not added to {edited}, since {why}", package.text))
                .help("add it by hand, and run `pinforge lock`")
        };
        if let Some(other) = lists.others_with(package).iter().find(|other| !others.contains(other)) {
            return Err(by_hand(format!("`{other}` would get it too")).into());
        }
        if action == Action::Add && !lists.has(package) {
            return Err(by_hand("the list is written in a way that cannot be edited".to_owned()).into());
        }
        file = Some(edited.clone());
    }
    Ok((project, file))
}

fn next_edits(lists: &Lists, action: Action, package: &Package, is_first: bool) -> Result<Vec<Edit>, Diagnostic> {
    match action {
        Action::Add if is_first => lists.add(package).map(Vec::from_iter),
        Action::Remove if is_first || lists.has(package) => lists.remove(package),
        _ => Ok(Vec::new()),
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
