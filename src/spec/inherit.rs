//! `extends`: an environment's keys on top of its ancestors'.

use crate::diagnostic::Diagnostic;
use crate::formats::yaml::{self, Lists, Node, Value, invalid};
use crate::model::{limits, wording};

/// The environment's keys as each of its ancestors leaves them, from the oldest to its own.
pub fn generations<'a>(declared: &'a Node, entry: &'a yaml::Entry) -> Result<Vec<Node>, Diagnostic> {
    let mut line = vec![entry];
    while let Some((parent, name)) =
        line.last().and_then(|last| last.node.get("extends")).and_then(|parent| Some((parent, parent.text()?)))
    {
        let names = || declared.entries().iter().map(|entry| &*entry.key);
        let unknown = || {
            invalid(format!("there is no environment `{name}` to extend"), &parent.at)
                .help(wording::suggest(name, names()))
        };
        if line.iter().any(|known| &*known.key == name) {
            let chain = wording::join(line.iter().map(|entry| &entry.key), " -> ");
            return Err(invalid(format!("`extends` goes in a cycle: {chain} -> {name}"), &parent.at));
        }
        if line.len() > limits::CHAIN_DEPTH {
            return Err(Diagnostic::exceeded(format!(
                "`extends` chains more than {} environments",
                limits::CHAIN_DEPTH
            ))
            .at(&parent.at));
        }
        line.push(declared.entries().iter().find(|entry| &*entry.key == name).ok_or_else(unknown)?);
    }
    let mut merged: Vec<Node> = Vec::new();
    for entry in line.into_iter().rev() {
        let mut own = entry.node.clone();
        if let Value::Map(entries) = &mut own.value {
            // One Python is a list of one, but a map still merges into an inherited first Python.
            for python in
                entries.iter_mut().filter(|entry| &*entry.key == "python" && matches!(entry.node.value, Value::Map(_)))
            {
                let mut all = merged
                    .last_mut()
                    .and_then(|parent| parent.get("python"))
                    .map_or_else(Vec::new, |node| node.items().to_vec());
                match all.first_mut() {
                    Some(first) => first.merge(&python.node, Lists::Append),
                    None => all.push(python.node.clone()),
                }
                merged.last_mut().map(|parent| parent.take("python"));
                python.node.value = Value::List(all);
            }
        }
        let Some(mut node) = merged.last().cloned() else {
            merged.push(own);
            continue;
        };
        let replaced = ["base", "framework", "entrypoint", "cmd"].into_iter().filter(|key| own.get(key).is_some());
        replaced.chain(["tag", "internal"]).for_each(|key| drop(node.take(key)));
        node.merge(&own, Lists::Append);
        merged.push(node);
    }
    Ok(merged)
}
