//! sed's `s`, `d` and `p`, each with at most one pattern for its address.

use regex::{Captures, Regex};

use super::Regexes;

enum Action {
    Delete,
    Print,
    Substitute { pattern: Regex, with: String, is_global: bool, prints: bool },
}

struct Command {
    /// A pattern, and whether lines must match it or must not.
    address: Option<(Regex, bool)>,
    action: Action,
}

/// What stands before the next `delimiter`, with its escaped delimiters made plain, and what stands after it.
fn delimited(text: &str, delimiter: char) -> Option<(String, &str)> {
    let (mut part, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            c if c == delimiter => return Some((part, chars.as_str())),
            '\\' => {
                let next = chars.next()?;
                part.extend((next != delimiter).then_some('\\').into_iter().chain([next]));
            }
            c => part.push(c),
        }
    }
}

fn parse(mut rest: &str, is_extended: bool, regexes: &mut Regexes, work: &mut usize) -> Option<Vec<Command>> {
    let mut commands = Vec::new();
    let mut compile = |pattern: &str, ignores_case| {
        regexes.get(pattern, is_extended, ignores_case, work).filter(|_| !pattern.is_empty())
    };
    loop {
        rest = rest.trim_start_matches([';', ' ', '\t', '\n']);
        if rest.is_empty() {
            return Some(commands);
        }
        let mut address = None;
        if let Some(after) = rest.strip_prefix('/') {
            let (pattern, after) = delimited(after, '/')?;
            address = Some((compile(&pattern, false)?, !after.trim_start().starts_with('!')));
            rest = after.trim_start_matches([' ', '!']);
        }
        let mut chars = rest.chars();
        let (letter, mut parts) = (chars.next()?, None);
        if letter == 's' {
            let delimiter = chars.next()?;
            let (pattern, after) = delimited(chars.as_str(), delimiter)?;
            let (with, after) = delimited(after, delimiter)?;
            (parts, chars) = (Some((pattern, with)), after.chars());
        }
        let (flags, after) = chars.as_str().split_once([';', '\n']).unwrap_or((chars.as_str(), ""));
        let action = match (letter, parts, flags.trim()) {
            ('d', _, "") => Action::Delete,
            ('p', _, "") => Action::Print,
            (_, Some((pattern, with)), flags) if flags.chars().all(|flag| "gpiI".contains(flag)) => {
                let pattern = compile(&pattern, flags.contains(['i', 'I']))?;
                Action::Substitute { pattern, with, is_global: flags.contains('g'), prints: flags.contains('p') }
            }
            _ => return None,
        };
        commands.push(Command { address, action });
        rest = after;
    }
}

fn replacement(with: &str, captures: &Captures, result: &mut String) -> Option<()> {
    let mut chars = with.chars();
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            ('&', _) => result.push_str(captures.get(0)?.as_str()),
            (_, Some(digit @ '0'..='9')) => {
                result.push_str(captures.get(digit.to_digit(10)? as usize).map_or("", |group| group.as_str()))
            }
            (_, Some('n')) => result.push('\n'),
            (_, Some('t')) => result.push('\t'),
            (_, Some(letter)) if letter.is_ascii_alphabetic() => return None,
            (c, escaped) => result.push(escaped.unwrap_or(c)),
        }
        (result.len() <= crate::model::limits::SHELL_BYTES).then_some(())?;
    }
    Some(())
}

pub fn run(script: &str, letters: &str, input: &str, regexes: &mut Regexes, work: &mut usize) -> Option<String> {
    let commands = parse(script, letters.contains(['E', 'r']), regexes, work)?;
    let mut output = String::new();
    'lines: for whole in input.split_inclusive('\n') {
        let mut line = whole.trim_end_matches('\n').to_owned();
        for Command { address, action } in &commands {
            *work = work.checked_sub(64 + 8 * line.len())?;
            match action {
                _ if address.as_ref().is_some_and(|(pattern, wanted)| pattern.is_match(&line) != *wanted) => {}
                Action::Delete => continue 'lines,
                Action::Print => output.extend([line.as_str(), "\n"]),
                Action::Substitute { pattern, with, is_global, prints } => {
                    let (mut result, mut end) = (String::new(), None);
                    for captures in pattern.captures_iter(&line).take(if *is_global { usize::MAX } else { 1 }) {
                        *work = work.checked_sub(256 + with.len())?;
                        result.push_str(&line[end.unwrap_or(0)..captures.get(0)?.start()]);
                        replacement(with, &captures, &mut result)?;
                        end = Some(captures.get(0)?.end());
                    }
                    line = result + &line[end.unwrap_or(0)..];
                    if *prints && end.is_some() {
                        output.extend([line.as_str(), "\n"]);
                    }
                }
            }
        }
        if !letters.contains('n') {
            *work = work.checked_sub(line.len())?;
            output.extend([line.as_str(), if whole.ends_with('\n') { "\n" } else { "" }]);
        }
    }
    Some(output)
}
