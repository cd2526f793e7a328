//! The shortest chain from an entry of the project to a locked package.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::solve::Selection;
use super::{List, Locked, Package};
use crate::model::Platform;

/// A line for each link.
pub fn chain<'a>(
    locked: &Locked,
    lists: impl Iterator<Item = &'a List>,
    platform: Platform,
    name: &str,
) -> Option<Vec<String>> {
    let selection: Selection =
        locked.debs().filter_map(|deb| Package::new(deb.control.clone(), platform).ok()).map(Rc::new).collect();
    let requests: Vec<_> = lists.flat_map(|list| list.requests.iter()).collect();
    let root = |root: &str| match requests.iter().find(|request| {
        *request.name == *root
            || selection
                .get(root)
                .is_some_and(|one| one.provides.iter().any(|provided| *provided.name == *request.name))
    }) {
        Some(request) if request.implied => format!("{} needs {root}", request.at),
        Some(request) => format!("{} asks for `{request}`", request.at),
        None => match locked.layers.iter().find(|layer| layer.requested.iter().any(|name| **name == *root)) {
            Some(layer) if *layer.name != *"base" => {
                format!("pinforge adds {root} for the environment's other packages")
            }
            _ => format!("every Debian system has {root}"),
        },
    };
    // The lists' own entries come before those of a bootstrapped base, which is the first layer.
    let mut pending: VecDeque<&str> =
        locked.layers.iter().rev().flat_map(|layer| &layer.requested).map(|name| &**name).collect();
    let mut reached: HashMap<&str, Option<(&str, String)>> = pending.iter().map(|name| (*name, None)).collect();
    while !reached.contains_key(name)
        && let Some(current) = pending.pop_front()
    {
        for (package, group) in selection
            .get(current)
            .into_iter()
            .flat_map(|package| package.depends.iter().map(move |group| (package, group)))
        {
            for next in selection.satisfiers(group) {
                reached.entry(next.name()).or_insert_with(|| {
                    pending.push_back(next.name());
                    let is_plain = group.len() == 1 && *group[0].name == *next.name();
                    Some((
                        current,
                        format!(
                            "{package} depends on {}{}",
                            crate::model::wording::join(group, " | "),
                            if is_plain { String::new() } else { format!(", met by {}", next.name()) }
                        ),
                    ))
                });
            }
        }
    }
    let (mut lines, mut current) =
        (selection.get(name).map(|package| format!("{package} is locked")).into_iter().collect::<Vec<_>>(), name);
    while let Some((earlier, line)) = reached.get(current)? {
        lines.push(line.clone());
        current = earlier;
    }
    lines.push(root(current));
    lines.reverse();
    Some(lines)
}
