//! sed's `s`, `d` and `p`, each with at most one pattern for its address.

use super::regex::{Flavour, Match, Regex, Syntax};

enum Action {
    Delete,
    Print,
    Substitute { pattern: Regex, with: Vec<Piece>, is_global: bool, prints: bool },
}

/// A part of what `s` puts in the place of a match.
enum Piece {
    Character(char),
    Match,
    Group(usize),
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
            '\n' => return None,
            c if c == delimiter => return Some((part, chars.as_str())),
            '\\' => match chars.next()? {
                // Versions of sed differ on whether an escaped delimiter keeps its meaning in a pattern.
                next if next == delimiter => part.push(Some(next).filter(|c| !".*[]^$|+?(){}&-".contains(*c))?),
                next => part.extend(['\\', next]),
            },
            c => part.push(c),
        }
    }
}

fn replacement(text: &str, groups: usize) -> Option<Vec<Piece>> {
    let (mut pieces, mut chars) = (Vec::new(), text.chars());
    while let Some(c) = chars.next() {
        pieces.push(match (c, if c == '\\' { chars.next() } else { None }) {
            ('&', _) | (_, Some('0')) => Piece::Match,
            (_, Some(digit @ '1'..='9')) => {
                Piece::Group(Some(digit.to_digit(10)? as usize - 1).filter(|number| *number < groups)?)
            }
            (_, Some('n')) => Piece::Character('\n'),
            (_, Some('t')) => Piece::Character('\t'),
            (_, Some(letter)) if letter.is_ascii_alphabetic() => return None,
            (c, escaped) => Piece::Character(escaped.unwrap_or(c)),
        });
    }
    Some(pieces)
}

fn parse(mut rest: &str, is_extended: bool) -> Option<Vec<Command>> {
    let mut commands = Vec::new();
    // An empty pattern stands for the one that was used last.
    let compile = |pattern: &str, ignores_case| {
        Regex::new(&[pattern], Syntax { flavour: Flavour::Sed, is_extended, ignores_case })
            .filter(|_| !pattern.is_empty())
    };
    loop {
        rest = rest.trim_start_matches([';', ' ', '\t', '\n']);
        if rest.is_empty() {
            return Some(commands);
        }
        let mut address = None;
        if let Some(after) = rest.strip_prefix('/') {
            let (pattern, after) = delimited(after, '/')?;
            let after = after.trim_start_matches(' ');
            address = Some((compile(&pattern, false)?, !after.starts_with('!')));
            rest = after.strip_prefix('!').unwrap_or(after).trim_start_matches(' ');
        }
        let mut chars = rest.chars();
        let (letter, mut parts) = (chars.next()?, None);
        if letter == 's' {
            let delimiter = chars.next().filter(|c| *c == ' ' || (c.is_ascii_punctuation() && *c != '\\'))?;
            let (pattern, after) = delimited(chars.as_str(), delimiter)?;
            let (with, after) = delimited(after, delimiter)?;
            (parts, chars) = (Some((pattern, with)), after.chars());
        }
        let (flags, after) = chars.as_str().split_once([';', '\n']).unwrap_or((chars.as_str(), ""));
        let is_flag = |flag: char| "gpiI".contains(flag) && flags.matches(flag).count() == 1;
        let action = match (letter, parts, flags.trim_matches(' ')) {
            ('d', _, "") => Action::Delete,
            ('p', _, "") => Action::Print,
            (_, Some((pattern, with)), flags) if flags.chars().all(is_flag) => {
                let pattern = compile(&pattern, flags.contains(['i', 'I']))?;
                let with = replacement(&with, pattern.groups())?;
                Action::Substitute { pattern, with, is_global: flags.contains('g'), prints: flags.contains('p') }
            }
            _ => return None,
        };
        commands.push(Command { address, action });
        rest = after;
    }
}

fn substituted(line: &str, matches: &[Match], with: &[Piece], work: &mut usize) -> Option<String> {
    let (mut result, mut end) = (String::new(), 0);
    for found in matches {
        *work = work.checked_sub(64 + with.len() * (1 + found.range.len()))?;
        result.push_str(&line[end..found.range.start]);
        for piece in with {
            match piece {
                Piece::Character(c) => result.push(*c),
                Piece::Match => result.push_str(&line[found.range.clone()]),
                Piece::Group(number) => {
                    result.push_str(&line[found.groups.as_ref()?.get(*number)?.clone().unwrap_or_default()])
                }
            }
        }
        end = found.range.end;
    }
    Some(result + &line[end..])
}

pub fn run(script: &str, letters: &str, input: &str, work: &mut usize) -> Option<String> {
    // Versions of sed differ on whether the backslash of `s,[\,],,` stays in the brackets.
    let escapes_in_brackets =
        script.split('[').skip(1).any(|rest| rest.split(']').take(1).any(|set| set.contains('\\')));
    if escapes_in_brackets && (input.contains('\\') || script.contains("\\\\")) {
        return None;
    }
    let commands = parse(script, letters.contains(['E', 'r']))?;
    let (mut output, mut lacks_newline) = (String::new(), false);
    'lines: for whole in input.split_inclusive('\n') {
        let mut line = whole.trim_end_matches('\n').to_owned();
        let mut print = |line: &str| {
            output.extend([line, "\n"]);
            lacks_newline = !whole.ends_with('\n');
        };
        for Command { address, action } in &commands {
            *work = work.checked_sub(64 + 8 * line.len())?;
            if let Some((pattern, wanted)) = address
                && pattern.is_match(&line, work)? != *wanted
            {
                continue;
            }
            match action {
                Action::Delete => continue 'lines,
                Action::Print => print(&line),
                Action::Substitute { pattern, with, is_global, prints } => {
                    let matches = if *is_global {
                        pattern.find_all(&line, work)?
                    } else {
                        Vec::from_iter(pattern.find(&line, work)?)
                    };
                    line = substituted(&line, &matches, with, work)?;
                    if *prints && !matches.is_empty() {
                        print(&line);
                    }
                }
            }
        }
        if !letters.contains('n') {
            *work = work.checked_sub(line.len())?;
            print(&line);
        }
    }
    // Output that ends with the input's last line lacks a newline if that line does.
    output.truncate(output.len() - usize::from(lacks_newline));
    Some(output)
}
