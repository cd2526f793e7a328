//! Stand-ins for the programs that only make or filter text.
//!
//! A stand-in prints exactly what GNU's program would, or else its output is unknown. tests/filters.rs compares them.

mod filter;
mod print;
pub mod regex;
mod sed;
mod tr;

pub use self::filter::Filter;
pub use self::print::{printf, unescape};
use super::text::Text;
use crate::model::Platform;

#[derive(Clone, Copy)]
pub struct Machine {
    pub platform: Platform,
    /// Its `echo` is dash's, which reads backslashes unasked.
    pub is_posix: bool,
}

/// Whether every Linux system has this command.
pub fn is_known(program: &str) -> bool {
    ["echo", "printf", "test", "cd", "source", "export", "local", "true", "false"].contains(&program)
}

/// A number that is written in digits alone.
pub fn count(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// The output of a program that reads nothing. `None` for another program, or a use that is not known here.
pub fn generate(program: &str, arguments: &[&Text], machine: Machine) -> Option<Text> {
    let ends_options = program != "echo" && arguments.first().is_some_and(|first| first.is("--"));
    let arguments = &arguments[usize::from(ends_options)..];
    let has_options = !ends_options && arguments.iter().any(|word| word.start().starts_with('-'));
    let known: Vec<Option<&str>> = arguments.iter().map(|word| word.known()).collect();
    let line = match (program, &known[..]) {
        ("echo", _) => return Some(print::echo(arguments, machine.is_posix).unwrap_or_else(Text::unknown)),
        ("printf", _) => return Some(printf(arguments).unwrap_or_else(Text::unknown)),
        ("uname", [] | [Some("-s" | "--kernel-name")]) => Text::from("Linux"),
        ("uname", [Some("-m" | "--machine")]) | ("arch", []) => Text::from(machine.platform.machine()),
        ("basename", [_]) if !has_options => basename(arguments[0], Some("")),
        ("basename", [_, suffix]) if !has_options => basename(arguments[0], *suffix),
        ("dirname", [path]) if !has_options => path.map_or_else(Text::unknown, |path| Text::from(dirname(path))),
        ("seq", [last]) => return sequence("1", (*last)?),
        ("seq", [first, last]) => return sequence((*first)?, (*last)?),
        _ => return None,
    };
    Some(line.then("\n"))
}

fn basename(path: &Text, suffix: Option<&str>) -> Text {
    match path.trim_end_matches('/').file_name().known().zip(suffix) {
        None => Text::unknown(),
        Some(("", _)) if !path.is("") => Text::from("/"),
        Some((name, suffix)) => Text::from(name.strip_suffix(suffix).filter(|rest| !rest.is_empty()).unwrap_or(name)),
    }
}

fn dirname(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| folder.trim_end_matches('/')) {
        Some(folder) if !folder.is_empty() => folder,
        _ if path.starts_with('/') => "/",
        _ => ".",
    }
}

fn sequence(first: &str, last: &str) -> Option<Text> {
    let number = |text: &str| text.parse::<i16>().ok().filter(|number| number.to_string() == text);
    Some(Text::from((number(first)?..=number(last)?).map(|number| format!("{number}\n")).collect::<String>()))
}
