//! All that lies outside the shell. The evaluator asks it, and takes "unknown" for an answer.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::text::{Status, Text};
use crate::model::Platform;

#[derive(Debug)]
pub struct Source {
    /// The path that the script was read from, or whatever the caller named it.
    pub name: String,
    pub text: String,
}

/// Bytes of a script. What `eval` or `sh -c` computed is placed at the words that it came from.
#[derive(Clone, Debug)]
pub struct Place {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Place {
    pub fn whole(name: &str, text: &str) -> Self {
        Self { source: Arc::new(Source { name: name.to_owned(), text: text.to_owned() }), range: 0..text.len() }
    }

    pub fn text(&self) -> &str {
        self.source.text.get(self.range.clone()).unwrap_or_default()
    }

    pub fn line(&self) -> usize {
        1 + self.source.text.bytes().take(self.range.start).filter(|byte| *byte == b'\n').count()
    }
}

/// One word of a command, after every expansion.
#[derive(Clone, Debug)]
pub struct Argument {
    pub text: Text,
    pub place: Place,
    /// It stands for any number of words.
    pub is_loose: bool,
    /// The pattern, where it is one for files that are not known.
    pub pattern: Option<Text>,
}

impl Argument {
    pub(super) fn new(text: Text, place: &Place) -> Self {
        Self { text, place: place.clone(), is_loose: false, pattern: None }
    }

    /// The word as a program gets it if no file matches.
    pub fn written(&self) -> &Text {
        self.pattern.as_ref().unwrap_or(&self.text)
    }

    /// [`Self::written`], if all of it is known.
    pub fn known(&self) -> Option<&str> {
        self.written().known()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Certainty {
    Sure,
    /// It runs, and the script goes on if it fails.
    MayFail,
    MayNotRun,
}

/// Where and how surely something happens.
pub struct Site {
    pub place: Place,
    /// The outermost simple command that led here.
    pub root: Place,
    pub certainty: Certainty,
}

/// A program that the evaluator does not stand in for. Wrappers such as `sudo` and `xargs` are taken off.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub name: &'a Argument,
    pub arguments: &'a [Argument],
    /// What is piped or redirected into it.
    pub input: Option<&'a Text>,
    pub directory: &'a Text,
    pub site: &'a Site,
    /// The value of an exported variable, where it is known.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Call<'_> {
    /// The name without its folder, if that much is known.
    pub fn program(&self) -> Option<&str> {
        let name = self.name.written();
        name.end().rsplit_once('/').map(|(_, program)| program).or(name.known())
    }
}

pub struct Outcome {
    pub status: Status,
    pub output: Text,
}

/// Text that is sent to a file.
pub struct Write<'a> {
    pub path: &'a Text,
    pub text: &'a Text,
    pub appends: bool,
    pub site: &'a Site,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileTest {
    Exists,
    File,
    Folder,
    Executable,
    /// Any other, which fails for a path that does not exist.
    Other,
}

/// Code that would run and could not be evaluated.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Syntax(String),
    /// A script whose text is not known, by its path where it has one.
    Script(Option<Text>),
    /// A command or a variable whose very name is not known.
    Name,
    Limit,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Syntax(why) => write!(f, "the shell code cannot be read ({why})"),
            Self::Script(Some(path)) => write!(f, "the script {path} is not known"),
            Self::Script(None) => f.write_str("the shell code that runs here is not known"),
            Self::Name => f.write_str("the name of a command or a variable is not known"),
            Self::Limit => f.write_str("the script runs too long or nests too deep (see docs/limits.md)"),
        }
    }
}

/// Paths are absolute and free of `.` and `..`.
pub trait World {
    fn platform(&self) -> Platform;
    fn test(&mut self, path: &str, test: FileTest) -> Option<bool>;
    fn read(&mut self, path: &str) -> Text;
    /// Whether the text of this file is at hand, so that running it can be followed.
    fn has_script(&mut self, _path: &str) -> bool {
        false
    }
    fn write(&mut self, write: &Write);
    fn run(&mut self, call: &Call) -> Outcome;
    fn gap(&mut self, gap: Gap, site: &Site);
}

/// `path` as seen from `directory`, by its text alone.
pub fn absolute(directory: &Text, path: &Text) -> Text {
    let whole = match path.starts_unknown() || path.start().starts_with('/') {
        true => path.clone(),
        false => Text::joined([directory, path], "/"),
    };
    let whole = whole.without_origins();
    let mut parts: Vec<Text> = Vec::new();
    for part in whole.split('/') {
        match part.known() {
            Some("" | ".") => {}
            Some("..") if parts.last().is_none_or(|last| last.known().is_some_and(|name| name != "..")) => {
                drop(parts.pop())
            }
            _ => parts.push(part),
        }
    }
    Text::joined([&Text::from(if whole.starts_unknown() { "" } else { "/" }), &Text::joined(&parts, "/")], "")
}
