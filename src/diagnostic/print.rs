//! Findings as text, JSON, SARIF and GitHub annotations. None of them shows the secret of an address.

use std::collections::BTreeSet;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use super::{Diagnostic, Position, Severity};
use crate::host::console::printable;
use crate::model::wording::{count, join, some_of};
use crate::model::{mask, redact};

pub fn text(diagnostic: &Diagnostic, colour: bool) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let message = printable(&redact(&diagnostic.message));
    let (headline, details) = message.split_once('\n').unwrap_or((&message, ""));
    let mut group = Group::with_title(level.primary_title(headline).id(diagnostic.code.name()));
    if let Some(at) = &diagnostic.at {
        // One line is enough to show the place, and keeps a long list quick to print.
        let start = at.line_start();
        let line = mask(at.file.text[start..].lines().next().unwrap_or_default());
        let mark = (at.range.start - start).min(line.len())..(at.range.end - start).min(line.len());
        group = group.element(
            Snippet::source(line)
                .path(&at.file.name)
                .line_start(at.line())
                .annotation(AnnotationKind::Primary.span(mark)),
        );
    }
    if !details.is_empty() {
        group = group.element(Level::NOTE.message(details));
    }
    if !diagnostic.targets.is_empty() {
        group = group.element(Level::NOTE.message(format!("in {}", some_of(&diagnostic.targets, 4))));
    }
    if let Some(help) = help(diagnostic) {
        group = group.element(Level::HELP.message(printable(&help)));
    }
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    format!("{}\n\n", renderer.render(&[group]))
}

fn help(diagnostic: &Diagnostic) -> Option<String> {
    let help = redact(diagnostic.help.as_ref()?);
    Some(if diagnostic.fix.is_empty() { help } else { format!("{help}, or run `pinforge check --fix`") })
}

/// "2 errors, 1 warning", or `None` when there is nothing to count.
pub fn summary(report: &[Diagnostic]) -> Option<String> {
    let of = |severity, noun| {
        Some(report.iter().filter(|diagnostic| diagnostic.severity == severity).count())
            .filter(|n| *n > 0)
            .map(|n| count(n, noun))
    };
    let counts = join([of(Severity::Error, "error"), of(Severity::Warning, "warning")].into_iter().flatten(), ", ");
    let fixable = report.iter().filter(|diagnostic| !diagnostic.fix.is_empty()).count();
    match (counts.is_empty(), fixable) {
        (true, _) => None,
        (false, 0) => Some(counts),
        (false, _) => Some(format!("{counts}; `pinforge check --fix` mends {fixable}")),
    }
}

pub fn json(diagnostic: &Diagnostic) -> Value {
    let at = diagnostic.at.as_ref();
    json!({
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": redact(&diagnostic.message),
        "help": help(diagnostic),
        "file": at.map(|at| &at.file.name),
        "line": at.map(Position::line),
        "column": at.map(Position::column),
        "targets": diagnostic.targets,
        "fixable": !diagnostic.fix.is_empty(),
    })
}

fn with_help(diagnostic: &Diagnostic) -> String {
    let message = redact(&diagnostic.message);
    help(diagnostic).map_or(message.clone(), |help| format!("{message}\nhelp: {help}"))
}

/// The path from the working directory, which in CI is the checkout's root.
fn path_for_ci(at: &Position) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| at.file.path.strip_prefix(here).ok());
    relative.map_or_else(|| at.file.name.clone(), |path| path.display().to_string())
}

pub fn sarif(report: &[Diagnostic]) -> Value {
    const IN_URI: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let codes: BTreeSet<_> = report.iter().map(|diagnostic| diagnostic.code).collect();
    let rules: Vec<Value> = codes
        .iter()
        .map(|code| json!({"id": code, "shortDescription": {"text": code.meaning()}, "help": {"text": code.remedy()}}))
        .collect();
    let location = |at: &Position| {
        let uri = percent_encoding::utf8_percent_encode(&path_for_ci(at), IN_URI).to_string();
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": at.line(), "startColumn": at.column()}}})
    };
    let result = |diagnostic: &Diagnostic| {
        let locations: Vec<Value> = diagnostic.at.iter().map(location).collect();
        json!({"ruleId": diagnostic.code, "level": diagnostic.severity, "message": {"text": with_help(diagnostic)}, "locations": locations})
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "pinforge", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": report.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

/// A workflow command, which GitHub shows beside the line.
pub fn github(diagnostic: &Diagnostic) -> String {
    let data = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let level = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let place = diagnostic
        .at
        .as_ref()
        .map(|at| format!("file={},line={},col={},", property(&path_for_ci(at)), at.line(), at.column()));
    format!("::{level} {}title={}::{}\n", place.unwrap_or_default(), diagnostic.code, data(&with_help(diagnostic)))
}
