//! Names of environments and cells, as commands and specs write them.

use crate::diagnostic::{Code, Diagnostic};
use crate::model::wording;
use crate::spec;

/// An environment before or after its files are read.
pub trait Declared: std::ops::Deref<Target: std::borrow::Borrow<spec::Environment>> {
    fn declared(&self) -> &spec::Environment {
        std::borrow::Borrow::borrow(&**self)
    }
}

impl<E: std::ops::Deref<Target: std::borrow::Borrow<spec::Environment>>> Declared for E {}

pub fn matching<'a, E: Declared>(all: &'a [E], selector: &str) -> Result<Vec<&'a E>, Diagnostic> {
    let (name, values) = selector.split_once(':').unwrap_or((selector, ""));
    let cells: Vec<_> = all.iter().filter(|environment| &*environment.declared().name == name).collect();
    if cells.is_empty() {
        let names: std::collections::BTreeSet<&str> =
            all.iter().map(|environment| &*environment.declared().name).collect();
        return Err(Diagnostic::error(Code::Usage, format!("there is no environment `{name}`"))
            .help(wording::suggest(name, names)));
    }
    if let Some(exact) = cells.iter().find(|environment| environment.declared().id == selector) {
        return Ok(vec![exact]);
    }
    let has = |environment: &spec::Environment, wanted: &str| {
        environment.cell.values().any(|(_, value)| value == wanted.trim())
    };
    let chosen: Vec<_> = cells
        .iter()
        .copied()
        .filter(|one| values.split_terminator(',').all(|wanted| has(one.declared(), wanted)))
        .collect();
    if chosen.is_empty() {
        let help = format!("choose from {}", wording::some_of(cells.iter().map(|cell| &cell.declared().id), 12));
        return Err(Diagnostic::error(Code::Usage, format!("`{name}` has no cell `{values}`")).help(help));
    }
    Ok(chosen)
}

/// The one cell that `selector` names. Axes that it leaves open take the values of `beside`.
pub fn one_of<'a, E: Declared>(
    all: &'a [E],
    selector: &str,
    beside: Option<&spec::Environment>,
) -> Result<&'a E, Diagnostic> {
    let cells = matching(all, selector)?;
    let agrees = |one: &spec::Environment| {
        one.cell.values().all(|(axis, value)| {
            beside.is_none_or(|other| other.cell.values().all(|(theirs, v)| theirs != axis || v == value))
        })
    };
    match (&cells[..], &cells.iter().filter(|one| agrees(one.declared())).collect::<Vec<_>>()[..]) {
        ([one], _) => Ok(one),
        (_, [one]) => Ok(one),
        _ => Err(Diagnostic::error(Code::Usage, format!("`{selector}` has {} cells", cells.len()))
            .help(format!("name one: {}", wording::some_of(cells.iter().map(|cell| &cell.declared().id), 12)))),
    }
}
