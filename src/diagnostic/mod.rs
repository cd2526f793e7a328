//! One type for everything that pinforge finds, from which text, JSON, SARIF and annotations are all made.

mod code;
pub mod edit;
pub mod print;
mod source;

use std::fmt;

pub use code::{Blame, Code};
pub use edit::Edit;
pub use source::{Position, SourceFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// A finding. It is boxed so that it can travel cheaply as an error.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Finding>);

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    /// The first line is the headline. Further lines explain it.
    pub message: String,
    pub help: Option<String>,
    pub at: Option<Position>,
    /// What `check --fix` writes. It is only ever set after a solve with it has succeeded.
    pub fix: Vec<Edit>,
    /// The environments, cells and platforms that it was found in.
    pub targets: Vec<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Finding {
            severity,
            code,
            message: message.into(),
            help: None,
            at: None,
            fix: Vec::new(),
            targets: Vec::new(),
        }))
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, message)
    }

    pub fn exceeded(what: impl fmt::Display) -> Self {
        Self::error(Code::LimitExceeded, what.to_string()).help("docs/limits.md lists the limits")
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::error(Code::Usage, message)
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Adds the command that opens a shell in `image`, which is `what`.
    pub fn with_shell(self, what: &str, image: impl fmt::Display, user: &str) -> Self {
        let shell = format!("for a shell in {what}, run\npinforge run --image {image} --user {user}");
        let help = crate::model::wording::join(self.help.iter().chain([&shell]), "\n");
        self.help(help)
    }

    /// Sets the position, unless a more exact one is set already.
    pub fn at<'a>(mut self, at: impl Into<Option<&'a Position>>) -> Self {
        self.0.at = self.0.at.take().or_else(|| at.into().cloned());
        self
    }

    pub fn fix(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.0.fix = edits.into_iter().collect();
        self
    }

    /// The same as a warning, if it is an error.
    pub fn softened(mut self) -> Self {
        self.0.severity = self.0.severity.max(Severity::Warning);
        self
    }

    /// The same as a warning with a reason and no fix, if it is an error.
    pub fn doubted(mut self, why: &str) -> Self {
        if self.is_error() {
            self.0.message += &format!("\n{why}");
            self.0.fix.clear();
        }
        self.softened()
    }

    /// This outage as the reason why `what` could not be checked, which is neither a pass nor a wrong pin.
    pub fn unchecked(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("could not check {what}\n{}", self.message);
        self.softened()
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl std::ops::Deref for Diagnostic {
    type Target = Finding;
    fn deref(&self) -> &Finding {
        &self.0
    }
}

impl std::ops::DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.0
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for Diagnostic {}

impl From<&anyhow::Error> for Diagnostic {
    /// An error that carries no diagnostic is the machine's, not the project's.
    fn from(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Diagnostic>().cloned().unwrap_or_else(|| Self::error(Code::System, format!("{error:#}")))
    }
}

/// The findings of a run. One that comes up in several targets is kept once.
#[derive(Clone, Debug, Default)]
pub struct Report(Vec<Diagnostic>);

impl Report {
    pub fn push(&mut self, new: Diagnostic) {
        match self
            .0
            .iter_mut()
            .find(|old| (old.code, &old.at, &old.message, &old.help) == (new.code, &new.at, &new.message, &new.help))
        {
            Some(old) => {
                let more: Vec<String> =
                    new.targets.iter().filter(|target| !old.targets.contains(target)).cloned().collect();
                old.targets.extend(more);
            }
            None => self.0.push(new),
        }
    }

    /// Keeps whatever an error carries.
    pub fn fail(&mut self, error: &anyhow::Error) {
        match error.downcast_ref::<Report>() {
            Some(report) => self.extend(report.clone()),
            None => self.push(error.into()),
        }
    }

    /// The value, or `None` with the diagnostic kept.
    pub fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(Diagnostic::is_error)
    }

    /// Fails with the whole report if it has an error.
    pub fn or_fail(self) -> Result<Self, Self> {
        if self.has_errors() { Err(self) } else { Ok(self) }
    }

    /// A wrong command line wins over a wrong project, and that over an outage.
    pub fn exit_code(&self) -> u8 {
        let errors = self.0.iter().filter(|diagnostic| diagnostic.is_error());
        errors.map(|diagnostic| diagnostic.code.blame()).min().map_or(0, Blame::exit_code)
    }

    pub fn sort(&mut self) {
        self.0.sort_by_key(|diagnostic| {
            (diagnostic.severity, diagnostic.at.as_ref().map(|at| (at.file.name.clone(), at.range.start)))
        });
    }
}

impl Extend<Diagnostic> for Report {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, finding: I) {
        finding.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }
}

impl FromIterator<Diagnostic> for Report {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostic: I) -> Self {
        let mut report = Self::default();
        report.extend(diagnostic);
        report
    }
}

impl IntoIterator for Report {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<Diagnostic> for Report {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl std::ops::Deref for Report {
    type Target = [Diagnostic];
    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl std::ops::DerefMut for Report {
    fn deref_mut(&mut self) -> &mut [Diagnostic] {
        &mut self.0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        crate::model::wording::join(&self.0, "; ").fmt(f)
    }
}

impl std::error::Error for Report {}
