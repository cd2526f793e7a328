//! Stand-ins for the programs that only make or filter text. Each gives `None` for a use that it does not know.

mod filter;
mod print;
mod regexes;
mod sed;

pub use self::filter::Filter;
pub use self::print::{printf, unescape};
pub use self::regexes::Regexes;
use super::text::HOLE;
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

/// The output of a program that reads nothing.
pub fn generate(program: &str, arguments: &[&str], machine: Machine) -> Option<String> {
    let arguments = if program == "echo" { arguments } else { arguments.strip_prefix(&["--"]).unwrap_or(arguments) };
    let line = match (program, arguments) {
        ("echo", _) => return Some(print::echo(arguments, machine.is_posix).unwrap_or(HOLE.to_string())),
        ("printf", _) => return Some(printf(arguments).unwrap_or(HOLE.to_string())),
        ("uname", [] | ["-s" | "--kernel-name"]) => "Linux".to_owned(),
        ("uname", ["-m" | "--machine"]) | ("arch", []) => machine.platform.machine().to_owned(),
        ("basename", [path, suffix @ ..]) if suffix.len() < 2 && !path.starts_with('-') => {
            basename(path, suffix.first().unwrap_or(&""))
        }
        ("dirname", [path]) => dirname(path),
        ("seq", [last]) => return sequence("1", last),
        ("seq", [first, last]) => return sequence(first, last),
        _ => return None,
    };
    Some(line + "\n")
}

fn basename(path: &str, suffix: &str) -> String {
    match path.trim_end_matches('/').rsplit('/').next().unwrap_or_default() {
        name if name.contains(HOLE) || suffix.contains(HOLE) => HOLE.to_string(),
        "" if !path.is_empty() => "/".to_owned(),
        name => name.strip_suffix(suffix).filter(|rest| !rest.is_empty()).unwrap_or(name).to_owned(),
    }
}

fn dirname(path: &str) -> String {
    let folder = path.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| folder.trim_end_matches('/'));
    match folder {
        _ if path.contains(HOLE) => HOLE.to_string(),
        Some(folder) if !folder.is_empty() => folder.to_owned(),
        _ => (if path.starts_with('/') { "/" } else { "." }).to_owned(),
    }
}

fn sequence(first: &str, last: &str) -> Option<String> {
    let (first, last) = (first.parse::<i16>().ok()?, last.parse::<i16>().ok()?);
    Some((first..=last).map(|number| format!("{number}\n")).collect())
}
