//! A list as plain apt will meet it, without the liberties that pinforge allows its own.

use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Edit, Report, SourceFile};
use crate::ecosystems::apt::list::{self, Request};
use crate::ecosystems::apt::{Constraint, List};

/// Refuses an entry that apt would not understand.
pub fn check_entry(request: &Request) -> Option<Diagnostic> {
    let invalid = |message: &str| {
        Diagnostic::error(Code::ManifestInvalid, format!("apt will refuse `{}`: {message}", request.at.text()))
            .at(&request.at)
    };
    match request.constraint {
        Constraint::Range(_) => {
            Some(invalid("it has no ranges").help("pin one version, or let pinforge install the list"))
        }
        _ if request.at.text().contains(char::is_whitespace) && !request.at.text().contains(['$', '"', '\'']) => Some(
            invalid("it takes no spaces within an entry")
                .help(format!("write `{request}`"))
                .fix(vec![Edit::Replace { at: request.at.clone(), text: request.to_string() }]),
        ),
        _ => None,
    }
}

pub const MAY_NOT_RUN: &str = "this command may not run, may be allowed to fail, or may get only a part of the list";

/// The entries, with a report of those that apt would refuse.
pub fn read(file: &Arc<SourceFile>, report: &mut Report) -> List {
    let requests = list::parse(file, report);
    report.extend(requests.iter().filter_map(check_entry));
    List::new(&file.name, requests, Some(file.clone()))
}

/// Whether this fails depends on the script that hands the list to apt, which may or may not clean it.
fn risk(file: &Arc<SourceFile>, is_it: impl Fn(usize, &str) -> bool, what: &str, help: &str) -> Option<Diagnostic> {
    let (start, line) = file.lines().find(|(start, line)| is_it(*start, line))?;
    let diagnostic =
        Diagnostic::warning(Code::ManifestInvalid, format!("{what}, which the usual scripts pass on to apt"));
    Some(diagnostic.help(help).at(&file.at(start..start + line.len())))
}

pub fn carriage_returns(file: &Arc<SourceFile>) -> Option<Diagnostic> {
    let has_return = |start: usize, line: &str| file.text[start + line.len()..].starts_with('\r');
    risk(file, has_return, "the lines end in a carriage return", "save the list with LF line ends")
}

pub fn trailing_comment(file: &Arc<SourceFile>) -> Option<Diagnostic> {
    let has_comment = |_, line: &str| line.split_once('#').is_some_and(|(before, _)| !before.trim().is_empty());
    risk(file, has_comment, "a comment follows an entry", "put it on a line of its own")
}
