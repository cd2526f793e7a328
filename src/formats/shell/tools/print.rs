//! `echo` and `printf`.

use crate::formats::shell::text::HOLE;
use crate::model::limits;

/// Reads C's backslash escapes. `None` for those that differ between shells or make no text.
pub fn unescape(text: &str) -> Option<String> {
    let (mut result, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        if c != '\\' {
            result.push(c);
            continue;
        }
        match chars.next() {
            Some('n') => result.push('\n'),
            Some('t') => result.push('\t'),
            Some('r') => result.push('\r'),
            Some('e') => result.push('\x1b'),
            Some('\\') | None => result.push('\\'),
            Some('a' | 'b' | 'c' | 'f' | 'v' | 'x' | 'u' | 'U' | 'E' | '0'..='7' | '"' | '\'' | '?' | HOLE) => {
                return None;
            }
            Some(other) => result.extend(['\\', other]),
        }
    }
    Some(result)
}

pub fn echo(arguments: &[&str], is_posix: bool) -> Option<String> {
    let is_option = |word: &&&str| {
        word.strip_prefix('-').is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| "neE".contains(c)))
    };
    let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
    let (options, text) = (options.concat(), words.join(" "));
    let text = if is_posix || options.rfind('e') > options.rfind('E') { unescape(&text)? } else { text };
    Some(if options.contains('n') { text } else { text + "\n" })
}

pub fn printf(arguments: &[&str]) -> Option<String> {
    let (format, mut values) = arguments.split_first()?;
    let mut result = String::new();
    loop {
        let (mut rest, count) = (*format, values.len());
        while let Some((before, after)) = rest.split_once('%') {
            result += &unescape(before)?;
            let (flags, after) = after.split_at(after.find(|c: char| !c.is_ascii_digit() && c != '-')?);
            let (kind, after) = after.split_at_checked(1)?;
            let mut value = || values.split_off_first().copied().unwrap_or_default();
            let text = match kind {
                "%" => "%".to_owned(),
                "s" => value().to_owned(),
                "b" => unescape(value())?,
                "d" | "i" => Some(value())
                    .filter(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == *text))?
                    .to_owned(),
                _ => return None,
            };
            let width: usize =
                if flags.is_empty() { 0 } else { flags.trim_start_matches('-').parse::<u8>().ok()?.into() };
            result += &match flags.chars().next() {
                Some(_) if text.contains(HOLE) || !text.is_ascii() => HOLE.to_string(),
                Some('-') => format!("{text:<width$}"),
                Some('0') if kind != "s" => format!("{:0width$}", text.parse::<i64>().ok()?),
                _ => format!("{text:>width$}"),
            };
            rest = after;
        }
        result += &unescape(rest)?;
        if result.len() > limits::SHELL_BYTES || format.len() * values.len() > limits::SHELL_BYTES {
            return None;
        }
        if values.is_empty() || values.len() == count {
            return Some(result);
        }
    }
}
