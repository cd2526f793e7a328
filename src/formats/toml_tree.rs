//! TOML as the tree that YAML is read into, for tables whose values take many shapes.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::yaml::{Entry, Node, Value};
use crate::diagnostic::{Code, Diagnostic, SourceFile};

/// A value that is no string, list or table becomes its own text, such as `true`.
pub fn parse(file: &Arc<SourceFile>, code: Code) -> Result<Node, Diagnostic> {
    let table = DeTable::parse(&file.text).map_err(|error| unreadable(file, code, &error))?;
    Ok(Node { value: map(file, table.get_ref()), at: file.at(0..0), tag: None })
}

pub fn unreadable(file: &Arc<SourceFile>, code: Code, error: &toml::de::Error) -> Diagnostic {
    let start = error.span().map_or(0, |span| span.start);
    let end = file.text.get(start..).and_then(|rest| rest.lines().next()).map_or(start, |line| start + line.len());
    Diagnostic::error(code, format!("{} cannot be read: {}", file.name, error.message())).at(&file.at(start..end))
}

/// The entries stand in the file's order.
fn map(file: &Arc<SourceFile>, table: &DeTable) -> Value {
    let mut entries: Vec<Entry> = table
        .iter()
        .map(|(key, value)| Entry {
            key: key.get_ref().as_ref().into(),
            at: file.at(key.span()),
            node: node(file, value),
        })
        .collect();
    entries.sort_by_key(|entry| entry.at.range.start);
    Value::Map(entries)
}

fn node(file: &Arc<SourceFile>, value: &Spanned<DeValue>) -> Node {
    let at = file.at(value.span());
    let (value, at) = match value.get_ref() {
        DeValue::String(text) => (Value::Text(text.as_ref().into()), at.narrowed(text)),
        DeValue::Array(items) => (Value::List(items.iter().map(|item| node(file, item)).collect()), at),
        DeValue::Table(table) => (map(file, table), at),
        _ => (Value::Text(at.text().into()), at),
    };
    Node { value, at, tag: None }
}
