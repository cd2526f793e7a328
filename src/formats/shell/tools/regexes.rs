//! POSIX's regular expressions, in the syntax of the regex crate.

use std::collections::HashMap;

use regex::{Regex, RegexBuilder};

use crate::formats::shell::text::HOLE;

/// What compiling one costs, in the bytes that work is counted in.
const COST: usize = 200_000;

/// Those compiled so far. Scripts use the same few again and again.
#[derive(Default)]
pub struct Regexes(HashMap<String, Option<Regex>>);

impl Regexes {
    pub fn get(&mut self, pattern: &str, is_extended: bool, ignores_case: bool, work: &mut usize) -> Option<Regex> {
        let pattern = format!("(?s{}){}", if ignores_case { "i" } else { "" }, translate(pattern, is_extended)?);
        *work = work.checked_sub(if self.0.contains_key(&pattern) { COST / 50 } else { COST })?;
        let compile = |pattern: &String| RegexBuilder::new(pattern).size_limit(1 << 20).nest_limit(32).build().ok();
        self.0.entry(pattern).or_insert_with_key(compile).clone()
    }
}

/// Copies what follows a `[`, in which a backslash is itself.
fn bracket<'a>(text: &'a str, result: &mut String) -> Option<&'a str> {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    result.push_str(if rest.len() < text.len() { "[^" } else { "[" });
    let start = rest.len();
    loop {
        let length = match rest.chars().next()? {
            ']' if rest.len() < start => break,
            '[' if rest.starts_with("[:") => rest.find(":]")? + 2,
            '\\' if rest.starts_with("\\t") || rest.starts_with("\\n") => 2,
            c => {
                result.extend("\\[]&~^".contains(c).then_some('\\'));
                c.len_utf8()
            }
        };
        result.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    result.push(']');
    Some(&rest[1..])
}

fn translate(pattern: &str, is_extended: bool) -> Option<String> {
    if pattern.contains(HOLE) || pattern.len() > 1024 {
        return None;
    }
    let (mut result, mut chars, mut is_start) = (String::new(), pattern.chars(), true);
    while let Some(c) = chars.next() {
        let (is_escaped, c) = if c == '\\' { (true, chars.next()?) } else { (false, c) };
        let rest = chars.as_str();
        let is_operator = match c {
            '(' | ')' | '{' | '}' | '|' | '+' | '?' => is_escaped != is_extended,
            _ if is_escaped => false,
            '^' => is_extended || is_start,
            '$' => is_extended || rest.is_empty() || rest.starts_with("\\)") || rest.starts_with("\\|"),
            '*' => !is_start,
            _ => c == '.',
        };
        match c {
            '[' if !is_escaped => chars = bracket(rest, &mut result)?.chars(),
            'n' | 't' | 'r' | 's' | 'S' | 'w' | 'W' | 'b' | '<' | '>' if is_escaped => result.extend(['\\', c]),
            _ if is_escaped && c.is_ascii_alphanumeric() => return None,
            _ if is_operator => result.push(c),
            _ => result.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
        }
        is_start = is_operator && "(|^".contains(c);
    }
    Some(result)
}
