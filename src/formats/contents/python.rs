//! Python source as tokens, which is enough to read its imports and plain values.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// The start of a statement's line, with its indentation.
    Line(usize),
    /// A name, a keyword or a number. The prefix of a string, as in `f"..."`, is one too.
    Word(&'a str),
    /// What stands between a string's quotes.
    Text(&'a str),
    Sign(char),
}

pub fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut rest, mut depth, mut is_line_start) = (source.trim_start_matches('\u{feff}'), 0_usize, true);
    std::iter::from_fn(move || {
        loop {
            let own = rest.trim_start_matches([' ', '\t', '\r', '\x0c']);
            let (first, indentation) = (own.chars().next()?, rest.len() - own.len());
            rest = own;
            match first {
                '#' => rest = &rest[rest.find('\n')?..],
                '\n' => (rest, is_line_start) = (&rest[1..], is_line_start || depth == 0),
                '\\' => rest = &rest[rest.find('\n')? + 1..],
                _ if std::mem::take(&mut is_line_start) => return Some(Token::Line(indentation)),
                '"' | '\'' => {
                    let quotes = if rest.as_bytes().starts_with(&[first as u8; 3]) { &rest[..3] } else { &rest[..1] };
                    let (body, mut end) = (&rest[quotes.len()..], 0);
                    while end < body.len() && !body.as_bytes()[end..].starts_with(quotes.as_bytes()) {
                        // A string on one line that is not closed ends there, so that one slip does not turn the rest around.
                        if quotes.len() == 1 && body.as_bytes()[end] == b'\n' {
                            break;
                        }
                        end += if body.as_bytes()[end] == b'\\' { 2 } else { 1 };
                    }
                    let (text, after) = body.split_at_checked(end)?;
                    rest = after.strip_prefix(quotes).unwrap_or(after);
                    return Some(Token::Text(text));
                }
                _ if first == '_' || first.is_alphanumeric() => {
                    let word;
                    (word, rest) =
                        rest.split_at(rest.find(|c: char| c != '_' && !c.is_alphanumeric()).unwrap_or(rest.len()));
                    return Some(Token::Word(word));
                }
                _ => {
                    depth =
                        (depth + usize::from("([{".contains(first))).saturating_sub(usize::from(")]}".contains(first)));
                    rest = &rest[first.len_utf8()..];
                    return Some(Token::Sign(first));
                }
            }
        }
    })
}
