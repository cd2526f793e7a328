//! A job's env files. They are real bash, so bash sources them inside the container, and tells what each command read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::job::{Setting, Settings};
use super::session::{SCRATCH, Session};
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::host::console;
use crate::model::limits;

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// What bash itself sets.
const OWN: [&str; 6] = ["_", "SHLVL", "PWD", "OLDPWD", "HOSTNAME", "BASH_REMATCH"];

/// Writes the environment before and after, and a trace of NUL-ended fields: `run FILE LINE COMMAND` before each command,
/// and `read NAME VALUE` for each variable that it names.
const SCRIPT: &str = r#"
_pinforge_out=$1; shift
for _pinforge_file; do bash -n "$_pinforge_file" || exit; done
env -0 >"$_pinforge_out.before"
_pinforge_trace() {
  local _pinforge_rest=$3 _pinforge_name _pinforge_other
  printf 'run\0%s\0%s\0%s\0' "$1" "$2" "$3"
  # BASH_REMATCH belongs to the files, so names are found without regular expressions.
  while [[ $_pinforge_rest == *\$* ]]; do
    _pinforge_rest=${_pinforge_rest#*\$}; _pinforge_name=${_pinforge_rest#\{}; _pinforge_name=${_pinforge_name%%[!A-Za-z0-9_]*}
    [[ $_pinforge_name != [A-Za-z_]* ]] || printf 'read\0%s\0%s\0' "$_pinforge_name" "${!_pinforge_name-}"
  done
} >>"$_pinforge_out.trace"
: >"$_pinforge_out.trace"
trap '_pinforge_trace "${BASH_SOURCE-}" "$LINENO" "$BASH_COMMAND"' DEBUG
set -aT
for _pinforge_file; do source "$_pinforge_file"; done
trap - DEBUG
env -0 >"$_pinforge_out.after"
"#;

static ASSIGNMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?:^|^(?:export|declare|readonly)(?: -\w+)* (?:.* )?)(\w+)\+?=|\$\{(\w+):?=").ok());

/// One command that ran.
struct Event {
    at: Option<Position>,
    sets: Vec<String>,
    /// Each variable with the value that it had.
    reads: Vec<(String, String)>,
}

/// The variables that `files` set, under `overrides`. The files see the overrides too, until they change them.
pub fn evaluate(
    session: &Session,
    folder: &Path,
    files: &[Arc<SourceFile>],
    overrides: &Settings,
    report: &mut Report,
) -> Result<Settings> {
    // bash would keep a carriage return or a byte order mark, so such a file is sourced from a clean copy.
    let mut sourced: BTreeMap<String, Option<Arc<SourceFile>>> = BTreeMap::new();
    let (out, mut arguments) = (format!("{SCRATCH}/env"), Vec::new());
    for (index, file) in files.iter().enumerate() {
        let clean = file.text.replace("\r\n", "\n").into_bytes();
        let is_mounted = file.path.starts_with(super::session::checkout(folder));
        let mut path = file.path.to_string_lossy().into_owned();
        if !is_mounted || fs_err::read(&file.path)? != clean {
            path = format!("{SCRATCH}/env-file-{index}");
            session.container.upload(&[(path.clone(), clean)])?;
        }
        sourced.insert(path.clone(), Some(file.clone()));
        arguments.push(path);
    }
    let argv = ["bash", "-c", SCRIPT, "", &out].map(str::to_owned).into_iter().chain(arguments).collect();
    let output = session.container.run(
        &session.command(argv, folder, overrides.iter().map(|(name, setting)| (name, &setting.value))),
        TIME_LIMIT,
    )?;
    crate::host::console::error_stream(&console::printable(&format!("{}{}", output.stdout, output.stderr)));
    let read = |ending: &str| -> Result<String> {
        let failed = || {
            Diagnostic::error(Code::JobUnsupported, "bash did not get to the end of the env files")
                .help("its own message stands above; the image must have bash")
        };
        Ok(String::from_utf8_lossy(
            &session.container.read(&format!("{out}.{ending}"), limits::METADATA_BYTES)?.ok_or_else(failed)?,
        )
        .into_owned())
    };
    let (before, after, trace) = (read("before")?, read("after")?, read("trace")?);
    let events = events(&trace, &mut |path, line| {
        let nested = || SourceFile::read(&folder.join(path), path).ok().filter(|file| file.path.starts_with(folder));
        let file = sourced.entry(path.to_owned()).or_insert_with(nested).as_ref()?;
        let (start, text) = file.lines().nth(line.checked_sub(1)?)?;
        Some(file.at(start..start + text.len()))
    });

    let (before, mut settings): (Vec<&str>, _) = (before.split('\0').collect(), Settings::new());
    for (pair, (name, value)) in after.split('\0').filter_map(|pair| Some((pair, pair.split_once('=')?))) {
        let setter = events.iter().rfind(|event| event.sets.iter().any(|set| set == name));
        if !OWN.contains(&name) && !name.contains("_pinforge_") && (setter.is_some() || !before.contains(&pair)) {
            let origin =
                setter.and_then(|event| event.at.as_ref()).map_or("an env file".to_owned(), ToString::to_string);
            settings.insert(name.to_owned(), Setting { value: value.to_owned(), origin });
        }
    }
    settings.extend(overrides.clone());
    report.extend(out_of_order(&events, &settings));
    Ok(settings)
}

fn events(trace: &str, place: &mut dyn FnMut(&str, usize) -> Option<Position>) -> Vec<Event> {
    let (mut fields, mut events) = (trace.split('\0'), Vec::<Event>::new());
    while let (Some(kind), Some(first), Some(second)) = (fields.next(), fields.next(), fields.next()) {
        match (kind, events.last_mut()) {
            ("read", Some(event)) => event.reads.push((first.to_owned(), second.to_owned())),
            _ => {
                let command = fields.next().unwrap_or_default();
                let names = ASSIGNMENT
                    .iter()
                    .flat_map(|pattern| pattern.captures_iter(command))
                    .filter_map(|matched| matched.get(1).or(matched.get(2)));
                events.push(Event {
                    at: place(first, second.parse().unwrap_or(0)),
                    sets: names.map(|name| name.as_str().to_owned()).collect(),
                    reads: Vec::new(),
                });
            }
        }
    }
    events
}

/// Reads that saw another value than the job gets. A command that extends a variable reads it on purpose.
fn out_of_order(events: &[Event], settings: &Settings) -> Vec<Diagnostic> {
    let mut matched = Vec::new();
    for event in events {
        for (name, seen) in event.reads.iter().filter(|(name, _)| !event.sets.contains(name)) {
            let (Some(last), Some(at)) = (settings.get(name).filter(|last| last.value != *seen), &event.at) else {
                continue;
            };
            let message = match seen.is_empty() {
                true => format!("{name} is read here while it is empty, and only set later, by {}", last.origin),
                false => format!("{name} is read here, and overridden later, by {}", last.origin),
            };
            matched.push(
                Diagnostic::warning(Code::VariableOrder, message)
                    .help("what this line makes of it stays as it was; set it in an earlier file")
                    .at(&at.narrowed(name)),
            );
        }
    }
    matched
}
