//! Expands a `matrix` into cells, and fills a cell's values into an environment.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Report};
use crate::formats::yaml::{Node, Value, invalid};
use crate::model::{Name, limits, wording};

/// One value for each axis. An environment without a matrix has one empty cell.
#[derive(Clone, Debug, Default)]
pub struct Cell(Vec<Choice>);

#[derive(Clone, Debug)]
struct Choice {
    axis: Arc<str>,
    name: Name,
    node: Node,
}

impl Cell {
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|choice| (&*choice.axis, &*choice.name))
    }

    pub fn name(&self) -> String {
        wording::join(self.0.iter().map(|choice| &choice.name), ",")
    }

    fn lookup(&self, path: &str) -> Option<&str> {
        let (axis, field) = path.split_once('.').map_or((path, None), |(axis, field)| (axis, Some(field)));
        let choice = self.0.iter().find(|choice| &*choice.axis == axis)?;
        match field {
            None | Some("name") => Some(&choice.name),
            Some(field) => choice.node.text_of(field),
        }
    }

    /// Replaces each `{{axis}}`. In scripts and other free text, braces that name no axis are the user's own.
    pub fn fill(&self, node: &mut Node, free_text: bool, report: &mut Report) {
        match &mut node.value {
            Value::Null => {}
            Value::List(items) => items.iter_mut().for_each(|item| self.fill(item, free_text, report)),
            Value::Map(entries) => {
                for entry in entries {
                    let free =
                        matches!(&*entry.key, "run" | "stdout" | "env" | "labels" | "cmd" | "entrypoint" | "reason");
                    self.fill(&mut entry.node, free_text || free, report);
                }
            }
            Value::Text(value) if !value.contains("{{") => {}
            Value::Text(value) => {
                let (mut filled, mut rest) = (String::new(), &**value);
                while let Some((before, (inner, after))) =
                    rest.split_once("{{").and_then(|(before, tail)| Some((before, tail.split_once("}}")?)))
                {
                    filled.push_str(before);
                    let axes = || self.values().map(|(axis, _)| axis);
                    let head = inner.trim().split('.').next().unwrap_or_default();
                    match self.lookup(inner.trim()) {
                        Some(filling) => filled.push_str(filling),
                        None if free_text && wording::closest(head, axes()).is_none() => {
                            filled.push_str(&format!("{{{{{inner}}}}}"))
                        }
                        None => {
                            let help = if self.0.is_empty() {
                                "this environment has no `matrix`".to_owned()
                            } else {
                                wording::suggest(head, axes())
                            };
                            report.push(
                                invalid(
                                    format!("the matrix has no value `{}`", inner.trim()),
                                    &node.at.narrowed(inner),
                                )
                                .help(help),
                            );
                        }
                    }
                    rest = after;
                }
                *value = (filled + rest).into();
            }
        }
    }
}

pub fn cells(matrix: Option<&Node>) -> Result<Vec<Cell>, Diagnostic> {
    let mut cells = vec![Cell::default()];
    let Some(matrix) = matrix else { return Ok(cells) };
    if !matches!(matrix.value, Value::Map(_) | Value::Null) {
        return Err(invalid("`matrix` must be a map of axes", &matrix.at)
            .help("write `matrix: {python: [\"3.10\", \"3.11\"]}`"));
    }
    for axis in matrix.entries().iter().filter(|entry| &*entry.key != "exclude") {
        let mut choices: Vec<Choice> = Vec::new();
        for node in axis.node.items() {
            let name = node
                .text()
                .or(node.text_of("name"))
                .ok_or_else(|| invalid("a matrix value must be text, or a map with a `name`", &node.at))?;
            let name: Name = name
                .parse()
                .map_err(|why: String| invalid(why, &node.at).help("for other text, use a map with a `name`"))?;
            if cells.len() * (choices.len() + 1) > limits::MATRIX_CELLS {
                return Err(Diagnostic::exceeded(format!("the matrix has more than {} cells", limits::MATRIX_CELLS))
                    .at(&axis.at));
            }
            if choices.iter().any(|choice| choice.name == name) {
                return Err(invalid(format!("the axis `{}` has `{name}` twice", axis.key), &node.at));
            }
            choices.push(Choice { axis: axis.key.clone(), name, node: node.clone() });
        }
        cells = cells
            .iter()
            .flat_map(|cell| choices.iter().map(|choice| Cell([&cell.0[..], std::slice::from_ref(choice)].concat())))
            .collect();
    }
    let all = cells.clone();
    for rule in matrix.get("exclude").map_or(&[][..], Node::items) {
        let matches = |cell: &Cell| {
            rule.entries()
                .iter()
                .all(|entry| cell.lookup(&entry.key).is_some_and(|value| Some(value) == entry.node.text()))
        };
        if rule.entries().is_empty() || !all.iter().any(matches) {
            return Err(invalid("this `exclude` matches no cell", &rule.at)
                .help("write a map of axes and values, as `{python: \"3.10\"}`"));
        }
        cells.retain(|cell| !matches(cell));
    }
    if cells.is_empty() { Err(invalid("the matrix has no cells", &matrix.at)) } else { Ok(cells) }
}
