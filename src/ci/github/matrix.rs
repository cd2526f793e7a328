//! The cell of a job's matrix that is replayed.

use super::expression::{self, Value};
use super::state::State;
use crate::ci::workflow::{self, Cell, Choices};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::formats::yaml::{Entry, Node};

/// GitHub's rules: `exclude` drops cells, and an `include` extends each cell that it does not contradict, or is a new one.
fn cells(matrix: &Node) -> Result<Vec<Cell>, Diagnostic> {
    let rules = |key| {
        let flat = |rule: &Node| {
            let mut cell = Cell::new();
            workflow::flatten("", rule, &mut cell);
            cell
        };
        matrix.get(key).map_or(&[][..], Node::items).iter().map(flat).collect::<Vec<_>>()
    };
    let mut original =
        workflow::product(matrix.entries().iter().filter(|axis| !matches!(&*axis.key, "include" | "exclude")))?;
    original.retain(|cell| {
        !cell.is_empty()
            && !rules("exclude").iter().any(|rule| rule.iter().all(|(key, value)| cell.get(key) == Some(value)))
    });
    let mut cells = original.clone();
    for extra in rules("include") {
        let fits = |cell: &Cell| extra.iter().all(|(key, value)| cell.get(key).is_none_or(|own| own == value));
        cells
            .iter_mut()
            .zip(&original)
            .filter(|(_, first)| fits(first))
            .for_each(|(cell, _)| cell.extend(extra.clone()));
        cells.extend((!original.iter().any(fits)).then(|| extra.clone()));
    }
    Ok(cells)
}

/// With `is_shared`, some of the caller's values may be meant for the matrix of another job.
pub fn chosen_cell(job: &Node, choices: &Choices, is_shared: bool) -> Result<Cell, Diagnostic> {
    let Some(matrix) = job.path(&["strategy", "matrix"]) else { return Ok(Cell::new()) };
    let is_computed = |node: &Node| node.text().is_some_and(|text| text.contains("${{"));
    if !is_computed(matrix) && !matrix.entries().iter().any(|axis| is_computed(&axis.node)) {
        let cells = cells(matrix)?;
        let is_own = |(key, _): &&(String, String)| !is_shared || cells.iter().any(|cell| cell.contains_key(key));
        let own: Vec<_> = choices.matrix.iter().filter(is_own).cloned().collect();
        return workflow::choose(cells, &Choices { matrix: &own, ..*choices }, &matrix.at);
    }
    let computed = Diagnostic::error(Code::JobUnsupported, "cannot replay a matrix that an expression computes")
        .help("give each of its values with `--matrix KEY=VALUE`");
    if choices.matrix.is_empty() { Err(computed.at(&matrix.at)) } else { Ok(choices.matrix.iter().cloned().collect()) }
}

/// The keys below `node` whose values stand in quotes.
pub fn quoted_keys(node: &Node) -> Vec<String> {
    let own = |entry: &Entry| {
        let is_quoted = entry.node.items().iter().any(|item| item.at.text().starts_with(['"', '\'']));
        entry
            .node
            .items()
            .iter()
            .flat_map(quoted_keys)
            .chain(is_quoted.then(|| entry.key.to_string()))
            .collect::<Vec<_>>()
    };
    node.entries().iter().flat_map(own).collect()
}

/// The chosen cell with the expressions in its values filled in. One that cannot be stays, and is refused where it is read.
pub fn filled(state: &State, matrix: &Node, report: &mut Report) -> Cell {
    let mut cell = Cell::new();
    for (key, text) in &state.matrix {
        let is_text = key.rsplit('.').next().is_some_and(|last| state.texts.iter().any(|quoted| quoted == last));
        if !is_text && Value::of_scalar(text).is_number() && text.contains('.') && text.ends_with('0') {
            let read = text.trim_end_matches('0').trim_end_matches('.');
            let message = format!("GitHub reads the unquoted {text} of `{key}` as {read}, and here it stays {text}");
            report.push(Diagnostic::warning(Code::NotFollowed, message).help("put quotes around it").at(&matrix.at));
        }
        cell.insert(key.clone(), expression::fill(text, state).unwrap_or_else(|_| text.clone()));
    }
    cell
}
