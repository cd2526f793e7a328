//! What a command found and made, and printing it in the chosen format.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::commands::lock::EntryChanges;
use crate::commands::{Denied, Findings};
use crate::diagnostic::{Diagnostic, print};
use crate::host::console;
use crate::lock::inventory::diff::Change;
use crate::model::wording;
use crate::project::Target;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Github,
}

pub struct Output {
    pub findings: Findings,
    /// The exit code if no finding is an error.
    pub code: u8,
    format: Format,
    /// Standard output belongs to a command in a container, or holds a document.
    stdout_is_taken: bool,
    fields: Map<String, Value>,
    text: String,
    /// A last line of progress, for when all went well.
    closing: Option<(&'static str, String)>,
}

fn show(diagnostics: &[Diagnostic]) {
    console::error_stream(&diagnostics.iter().map(|one| print::text(one, console::colour())).collect::<String>());
}

/// The fields that name a target in JSON, beside `more`.
pub fn about(target: &Target, mut more: Value) -> Value {
    let environment = &target.environment;
    more["environment"] = json!(environment.name);
    more["cell"] = json!(Some(environment.cell.name()).filter(|name| !name.is_empty()));
    more["platform"] = json!(target.platform);
    more
}

pub fn change_table(changes: &[Change], before: &str, after: &str) -> String {
    let side = |value: &Option<String>| value.clone().unwrap_or("-".to_owned());
    let rows: Vec<_> = changes
        .iter()
        .map(|change| vec![change.kind.to_string(), change.name.clone(), side(&change.before), side(&change.after)])
        .collect();
    console::table(&["Kind", "Name", before, after], &rows)
}

/// A program's output in Markdown, in a fence that is longer than any in the output.
pub fn code_block(output: &str) -> String {
    let longest = output.split(|own| own != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if output.is_empty() { String::new() } else { format!("{fence}text\n{output}\n{fence}\n\n") }
}

/// The fields of a change in JSON, beside `more`.
pub fn change_fields(change: &Change, mut more: Value) -> Value {
    (more["kind"], more["name"]) = (json!(change.kind.to_string()), json!(change.name));
    (more["before"], more["after"]) = (json!(change.before), json!(change.after));
    more
}

impl Output {
    pub fn new(format: Format, denied: Vec<Denied>, stdout_is_taken: bool) -> Self {
        let shows = matches!(format, Format::Text | Format::Github) || stdout_is_taken;
        let findings = Findings::new(denied, shows.then_some(show));
        Self { findings, code: 0, format, stdout_is_taken, fields: Map::new(), text: String::new(), closing: None }
    }

    /// A field of the JSON object.
    pub fn field(&mut self, name: &str, value: impl serde::Serialize) {
        self.fields.insert(name.to_owned(), json!(value));
    }

    /// The result as text.
    pub fn text(&mut self, text: impl AsRef<str>) {
        self.text += text.as_ref();
    }

    /// A result that is the same in every format.
    pub fn document(&mut self, text: String) -> Result<()> {
        self.stdout_is_taken = true;
        self.findings.show_with(show);
        console::print(&text)
    }

    /// What has changed in the lock. Returns the number of changes.
    pub fn changes(&mut self, entries: &[EntryChanges]) -> usize {
        let mut all = Vec::new();
        for EntryChanges { id, platform, predecessor, changes } in entries {
            let against =
                predecessor.as_ref().map_or(String::new(), |(id, platform)| format!(", new beside {id} ({platform})"));
            self.text(format!("### {id} ({platform}){against}\n\n{}\n", change_table(changes, "From", "To")));
            all.extend(
                changes.iter().map(|change| change_fields(change, json!({"environment": id, "platform": platform}))),
            );
        }
        self.field("changes", &all);
        all.len()
    }

    pub fn close_with(&mut self, verb: &'static str, rest: impl ToString) {
        self.closing = Some((verb, rest.to_string()));
    }

    /// Prints everything, and returns the exit code that the findings call for.
    pub fn finish(mut self) -> u8 {
        let report = self.findings.finish();
        let printed = match self.format {
            _ if self.stdout_is_taken => console::printable(&self.text),
            Format::Text => console::printable(&self.text),
            Format::Github => report.iter().map(print::github).chain([console::printable(&self.text)]).collect(),
            Format::Sarif => format!("{:#}\n", print::sarif(&report)),
            Format::Json => {
                self.fields.insert("diagnostics".to_owned(), report.iter().map(print::json).collect());
                format!("{:#}\n", Value::Object(self.fields))
            }
        };
        match (print::summary(&report), self.closing) {
            (summary, Some((verb, rest))) if !report.has_errors() => {
                console::status(verb, wording::join([rest].into_iter().chain(summary), ": "))
            }
            (Some(summary), _) if report.len() > 1 => console::status("Found", summary),
            _ => {}
        }
        match console::print(&printed) {
            Ok(()) => report.exit_code(),
            Err(error) => {
                console::error_stream(&format!("error: {error:#}\n"));
                3
            }
        }
    }
}
