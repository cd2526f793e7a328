//! Variable references, as a Dockerfile's ENV reads them.

use crate::model::is_variable_name;

/// Replaces `$NAME`, `${NAME}`, `${NAME:-x}` and `${NAME:+x}` with what `lookup` gives. `\$` is a plain dollar sign,
/// and so is one that starts no reference.
pub fn expand(text: &str, lookup: &mut dyn FnMut(&str) -> Option<String>) -> String {
    let mut result = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) => result.push_str(text),
            Piece::Variable { name, modifier } => {
                let value = lookup(name).unwrap_or_default();
                match modifier.split_at_checked(2) {
                    Some((":-", other)) if value.is_empty() => result.push_str(&expand(other, lookup)),
                    Some((":+", other)) if !value.is_empty() => result.push_str(&expand(other, lookup)),
                    _ => result.push_str(&value),
                }
            }
        }
    }
    result
}

pub enum Piece<'a> {
    Text(&'a str),
    Variable { name: &'a str, modifier: &'a str },
}

/// What stands before and after the brace that closes a `${`, with those of inner references passed over.
pub fn until_closed(text: &str) -> Option<(&str, &str)> {
    let mut open = 0;
    for (place, c) in text.char_indices() {
        match c {
            '{' if text[..place].ends_with('$') => open += 1,
            '}' if open == 0 => return Some((&text[..place], &text[place + 1..])),
            '}' => open -= 1,
            _ => {}
        }
        if open > crate::model::limits::CHAIN_DEPTH {
            break;
        }
    }
    None
}

/// Cuts `text` into plain text and variable references, as [`expand`] reads it.
pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut result = Vec::new();
    while let Some((before, after)) = text.split_once('$') {
        if let Some(before) = before.strip_suffix('\\') {
            result.extend([Piece::Text(before), Piece::Text("$")]);
            text = after;
            continue;
        }
        result.push(Piece::Text(before));
        let (name, modifier, rest) = match after.strip_prefix('{').and_then(until_closed) {
            Some((inner, rest)) => {
                let sign = inner.find(':').filter(|start| inner[start + 1..].starts_with(['-', '+']));
                let (name, modifier) = inner.split_at(sign.unwrap_or(inner.len()));
                (name, modifier, rest)
            }
            None => {
                let (name, rest) =
                    after.split_at(after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len()));
                (name, "", rest)
            }
        };
        if is_variable_name(name) {
            result.push(Piece::Variable { name, modifier });
            text = rest;
        } else {
            result.push(Piece::Text("$"));
            text = after;
        }
    }
    result.push(Piece::Text(text));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_references_and_nothing_else() {
        let expand = |text| expand(text, &mut |name| (name == "A").then(|| "1".to_owned()));
        assert_eq!(expand("$A/${A}x/$B/${B:-d}/${A:+y}"), "1/1x//d/y");
        assert_eq!(expand("${A:+${A}:${B:-b}:}x${B:+${B}:}"), "1:b:x");
        assert_eq!(expand(r"\$A $(id) $ $1 ${"), "$A $(id) $ $1 ${");
    }
}
