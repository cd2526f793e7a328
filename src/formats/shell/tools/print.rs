//! `echo` and `printf`.

use crate::formats::shell::text::Text;
use crate::model::limits;

/// Reads C's backslash escapes. `None` for those that differ between shells or make no text.
pub fn unescape(text: &Text) -> Option<Text> {
    let last = text.stretches().count() - 1;
    let stretches = text.stretches().enumerate().map(|(index, stretch)| unescape_stretch(stretch, index == last));
    Some(text.derived(Some(Text::of_stretches(stretches.collect::<Option<Vec<_>>>()?))))
}

fn unescape_stretch(text: &str, is_last: bool) -> Option<String> {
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
            None if !is_last => return None,
            Some('\\') | None => result.push('\\'),
            Some('a' | 'b' | 'c' | 'f' | 'v' | 'x' | 'u' | 'U' | 'E' | '0'..='7' | '"' | '\'' | '?') => return None,
            Some(other) => result.extend(['\\', other]),
        }
    }
    Some(result)
}

pub fn echo(arguments: &[&Text], is_posix: bool) -> Option<Text> {
    let is_option = |word: &&str| {
        word.strip_prefix('-').is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| "neE".contains(c)))
    };
    let options: Vec<&str> = arguments.iter().map_while(|word| word.known().filter(is_option)).collect();
    let (text, options) = (Text::joined(arguments[options.len()..].iter().copied(), " "), options.concat());
    // dash prints any other option as a word, and the other shells that may be /bin/sh do not.
    if is_posix && !["", "-n"].contains(&&*options) {
        return None;
    }
    let text = if is_posix || options.rfind('e') > options.rfind('E') { unescape(&text)? } else { text };
    Some(if options.contains('n') { text } else { text.then("\n") })
}

pub fn printf(arguments: &[&Text]) -> Option<Text> {
    let (format, mut values) = arguments.split_first()?;
    // An unknown part of the format may take any of the values.
    (format.known().is_some() || values.is_empty()).then_some(())?;
    let mut result = Text::default();
    loop {
        let (mut rest, count) = ((*format).clone(), values.len());
        while let Some((before, after)) = rest.split_once('%') {
            (!before.end().ends_with('\\') && format.size() <= 4096).then_some(())?;
            result.push(&unescape(&before)?);
            let (flags, tail) = after.start().split_at(after.start().find(|c: char| !c.is_ascii_digit() && c != '-')?);
            let (kind, tail) = tail.split_at_checked(1)?;
            let mut value = || values.split_off_first().map(|value| (*value).clone()).unwrap_or_default();
            let is_number = |text: &str| text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
            let text = match kind {
                "%" if flags.is_empty() => Text::from("%"),
                "s" => value(),
                "b" => unescape(&value())?,
                "d" | "i" => Some(value()).filter(|text| text.known().is_some_and(is_number))?,
                _ => return None,
            };
            let width: usize =
                if flags.is_empty() { 0 } else { flags.trim_start_matches('-').parse::<u8>().ok()?.into() };
            match (flags.chars().next(), text.known().filter(|text| text.is_ascii())) {
                (None, _) => result.push(&text),
                (Some(_), None) => result.push(&text.obscured()),
                (Some('-'), Some(text)) => result.push_str(&format!("{text:<width$}")),
                (Some('0'), Some(_)) if !["d", "i"].contains(&kind) => return None,
                (Some('0'), Some(text)) => result.push_str(&format!("{:0width$}", text.parse::<i64>().ok()?)),
                (Some(_), Some(text)) => result.push_str(&format!("{text:>width$}")),
            }
            rest = after.with_start(tail);
        }
        result.push(&unescape(&rest)?);
        if result.size() > limits::SHELL_BYTES || format.size() * values.len() > limits::SHELL_BYTES {
            return None;
        }
        if values.is_empty() || values.len() == count {
            return Some(result);
        }
    }
}
