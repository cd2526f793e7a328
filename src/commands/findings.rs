//! The findings of one command, as they come in.

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic, Report, Severity};

#[derive(Clone, PartialEq)]
pub enum Denied {
    Warnings,
    Code(Code),
}

impl std::str::FromStr for Denied {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text == "warnings" { Ok(Self::Warnings) } else { text.parse().map(Self::Code) }
    }
}

#[derive(Default)]
pub struct Findings {
    pub report: Report,
    denied: Vec<Denied>,
    /// Shows findings at once. Without it, they wait for the command's end.
    show: Option<fn(&[Diagnostic])>,
    shown: usize,
}

impl Findings {
    pub fn new(denied: Vec<Denied>, show: Option<fn(&[Diagnostic])>) -> Self {
        Self { denied, show, ..Self::default() }
    }

    pub fn show_with(&mut self, show: fn(&[Diagnostic])) {
        self.show = Some(show);
    }

    /// Takes findings, and fails if there is an error among them.
    pub fn take(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Result<()> {
        self.report.extend(diagnostics);
        self.deny();
        if self.report.has_errors() { Err(Report::default().into()) } else { Ok(()) }
    }

    /// Takes findings, and says whether none of them is an error, or is denied.
    pub fn are_tolerated(&mut self, report: Report) -> bool {
        let is_denied =
            |one: &Diagnostic| self.denied.contains(&Denied::Warnings) || self.denied.contains(&Denied::Code(one.code));
        let are_tolerated =
            !report.iter().any(|one| one.is_error() || (one.severity == Severity::Warning && is_denied(one)));
        self.report.extend(report);
        self.deny();
        are_tolerated
    }

    fn deny(&mut self) {
        for warning in self.report.iter_mut().filter(|diagnostic| diagnostic.severity == Severity::Warning) {
            if self.denied.contains(&Denied::Warnings) || self.denied.contains(&Denied::Code(warning.code)) {
                warning.severity = Severity::Error;
            }
        }
    }

    /// Drops the notes that have not been shown.
    pub fn drop_notes(&mut self) {
        let kept = self
            .report
            .iter()
            .enumerate()
            .filter(|(index, diagnostic)| *index < self.shown || diagnostic.severity != Severity::Note);
        self.report = kept.map(|(_, diagnostic)| diagnostic.clone()).collect();
    }

    /// Shows what has come so far, ahead of work that takes long or takes over the terminal.
    pub fn flush(&mut self) {
        if let (Some(show), Some(fresh)) = (self.show, self.report.get_mut(self.shown..)) {
            fresh.sort_by_key(|one| {
                (std::cmp::Reverse(one.severity), one.at.as_ref().map(|at| (at.file.name.clone(), at.range.start)))
            });
            show(fresh);
            self.shown = self.report.len();
        }
    }

    pub fn finish(mut self) -> Report {
        self.deny();
        self.flush();
        self.report.sort();
        self.report
    }
}
