//! Adds an item to a list in a YAML file, in the style that the file has there, or takes one out.

use super::{Node, Value, invalid};
use crate::diagnostic::{Diagnostic, Edit, Position};

/// `text` as a value that stays this text wherever it stands.
pub fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._+=<>~!*/-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// A text value as it is written, with its quotes. `None` if it has escapes or several lines.
pub fn written(node: &Node) -> Option<Position> {
    let (start, text) = (node.at.range.start, node.text()?);
    let forms = ["", "'", "\""].map(|quote| format!("{quote}{text}{quote}"));
    let form = forms.iter().find(|form| node.at.file.text[start..].starts_with(*form))?;
    Some(node.at.file.at(start..start + form.len()))
}

fn insert(near: &Position, offset: usize, text: String) -> Edit {
    Edit::Replace { at: near.file.at(offset..offset), text }
}

/// The edit that puts `item` into the list that `keys` lead to from `node`, and makes the keys that are missing.
/// `key` is where the key of `node` stands. Of a list of maps, the first is taken.
pub fn append(node: &Node, key: &Position, keys: &[&str], item: &str) -> Result<Edit, Diagnostic> {
    let by_hand = |why: &str| invalid(format!("`{item}` cannot be added here: {why}"), key).help("add it by hand");
    if node.at.range.start < key.range.start {
        return Err(by_hand("the value is an alias, which other keys share"));
    }
    let (text, start, value) = (&node.at.file.text, node.at.range.start, scalar(item));
    let nested = |keys: &[&str]| keys.iter().rfold(format!("[{value}]"), |inner, key| format!("{{{key}: {inner}}}"));
    match (&node.value, keys) {
        (Value::Null, _) => {
            let colon = text[key.range.start..].find(':').ok_or_else(|| by_hand("the key has no colon"))?;
            Ok(insert(key, key.range.start + colon + 1, format!(" {}", nested(keys))))
        }
        (Value::List(items), [_, ..]) => {
            append(items.first().ok_or_else(|| by_hand("the list is empty"))?, key, keys, item)
        }
        (Value::List(items), []) if items.is_empty() => Ok(insert(key, start + 1, value)),
        (Value::List(items), []) => {
            let last = items.iter().rev().find_map(written).filter(|last| last.range.start > key.range.start);
            let last = last.ok_or_else(|| by_hand("the list has no plain entry to follow"))?;
            let lead = &text[last.line_start()..last.range.start];
            Ok(match lead.trim() {
                "-" => Edit::AddLine { text: format!("{lead}{value}"), at: last },
                _ => insert(key, last.range.end, format!(", {value}")),
            })
        }
        (Value::Map(entries), [first, rest @ ..]) => {
            if let Some(entry) = entries.iter().find(|entry| *entry.key == **first) {
                return match entry.at.range.start < key.range.start {
                    true => Err(by_hand("the key comes from `<<`, which other maps share")),
                    false => append(&entry.node, &entry.at, rest, item),
                };
            }
            let pair = format!("{first}: {}", nested(rest));
            let Some(own) = entries.first() else { return Ok(insert(key, start + 1, pair)) };
            if text[..start].trim_end().ends_with('{') {
                return Ok(insert(key, start, format!("{pair}, ")));
            }
            let indent = own.at.column() - 1;
            let lines = keys.iter().enumerate().map(|(depth, key)| format!("{:1$}{key}:", "", indent + 2 * depth));
            Ok(Edit::AddLine {
                at: last_line(&own.at),
                text: format!("{} [{value}]", crate::model::wording::join(lines, "\n")),
            })
        }
        _ => Err(by_hand("the value is no list")),
    }
}

/// The edits that take an item out. The last of a block leaves `[]`, since a key with no value removes what it inherits.
pub fn remove(item: &Position) -> Vec<Edit> {
    let (removal, file) = (Edit::removal(item), &item.file);
    let lead = file.text[item.line_start()..item.range.start].trim_end_matches(['"', '\'', ' ']);
    let code = |(start, line): (usize, &str)| {
        Some((start, line.split(" #").next()?.trim_end().to_owned()))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    };
    let before = file.lines().take(item.line() - 1).filter_map(code).last().filter(|(_, line)| line.ends_with(':'));
    let is_last = file.lines().skip(item.line()).find_map(code).is_none_or(|(_, next)| !next.starts_with(lead));
    let key = before.filter(|_| is_last && lead.ends_with('-') && matches!(removal, Edit::RemoveLines { .. }));
    key.map(|(start, line)| insert(item, start + line.len(), " []".to_owned())).into_iter().chain([removal]).collect()
}

/// The last line of the block whose first key is at `first`.
fn last_line(first: &Position) -> Position {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let lines = first.file.lines().skip(first.line()).filter(|(_, line)| !line.trim().is_empty());
    let lines = lines.filter(|(_, line)| !line.trim_start().starts_with('#') || depth(line) >= first.column() - 1);
    let last = lines.take_while(|(_, line)| depth(line) >= first.column() - 1).last();
    last.map_or(first.clone(), |(start, _)| first.file.at(start..start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::edit::Unsaved;

    fn added(text: &str, item: &str) -> Result<String, Diagnostic> {
        let (mut files, path) = (Unsaved::default(), std::path::Path::new("spec"));
        files.put(path.to_owned(), text.as_bytes());
        let top = crate::formats::yaml::parse(&files.read(path, "spec")?)?;
        files.edit(&[append(&top, &top.at, &["e", "apt", "list"], item)?]).unwrap();
        Ok(files.read(path, "spec")?.text.clone())
    }

    #[test]
    fn an_item_is_added_in_the_files_own_style() {
        for (before, after) in [
            ("e: {apt: {list: [a, 'b' ]}} # c", "e: {apt: {list: [a, 'b', x ]}} # c"),
            ("e: {apt: {list: []}}", "e: {apt: {list: [x]}}"),
            ("e: {apt: {}}", "e: {apt: {list: [x]}}"),
            ("e: {base: b}", "e: {apt: {list: [x]}, base: b}"),
            ("e:\n  apt:\n", "e:\n  apt: {list: [x]}\n"),
            (
                "e:\n  apt:\n    list:\n    - a # c\n    - k: v\n",
                "e:\n  apt:\n    list:\n    - a # c\n    - x\n    - k: v\n",
            ),
            ("e:\n  apt:\n    - k: v\n    - k: w\n", "e:\n  apt:\n    - k: v\n      list: [x]\n    - k: w\n"),
            (
                "e:\r\n  run: |\r\n    a\r\n\r\n    # b\r\n# c\r\nf: 1",
                "e:\r\n  run: |\r\n    a\r\n\r\n    # b\r\n  apt:\r\n    list: [x]\r\n# c\r\nf: 1",
            ),
        ] {
            assert_eq!(added(before, "x").unwrap(), after);
        }
        assert_eq!(added("e: {apt: {list: [é]}}", "x[a]>1,<2").unwrap(), r#"e: {apt: {list: [é, "x[a]>1,<2"]}}"#);
    }

    #[test]
    fn what_others_share_is_left_alone() {
        for text in ["a: &l [b]\ne: {apt: {list: *l}}", "a: &m {apt: {list: [b]}}\ne: {<<: *m}"] {
            assert!(added(text, "x").is_err(), "{text}");
        }
    }
}
