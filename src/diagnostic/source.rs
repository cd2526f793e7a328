//! The user's text files, and places in them.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Code, Diagnostic};
use crate::model::limits;

#[derive(Debug)]
pub struct SourceFile {
    /// The path as messages show it.
    pub name: String,
    pub path: PathBuf,
    /// Decoded, without a byte order mark, and with the file's own line ends.
    pub text: String,
}

impl SourceFile {
    pub fn read(path: &Path, name: &str) -> Result<Arc<Self>, Diagnostic> {
        Self::read_up_to(path, name, limits::TEXT_BYTES)
    }

    pub fn read_up_to(path: &Path, name: &str, limit: u64) -> Result<Arc<Self>, Diagnostic> {
        let bytes = std::fs::File::open(path).and_then(|file| limits::read_all(file, limit)).map_err(|error| {
            match error.kind() {
                std::io::ErrorKind::FileTooLarge => {
                    Diagnostic::exceeded(format!("{name} is larger than {} MiB", limit >> 20))
                }
                _ => unreadable(path, name, &error),
            }
        })?;
        Self::of_bytes(path, name, &bytes)
    }

    pub fn of_bytes(path: &Path, name: &str, bytes: &[u8]) -> Result<Arc<Self>, Diagnostic> {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        if text.contains('\0') {
            return Err(Diagnostic::error(Code::FileUnreadable, format!("{name} is not text: it holds NUL bytes"))
                .help("save it as UTF-8"));
        }
        Ok(Arc::new(Self { name: name.to_owned(), path: path.to_owned(), text }))
    }

    /// Text that has no file, such as a command-line argument.
    pub fn inline(name: &str, text: &str) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), path: PathBuf::new(), text: text.to_owned() })
    }

    pub fn at(self: &Arc<Self>, range: Range<usize>) -> Position {
        let bound = |offset: usize| self.text.floor_char_boundary(offset);
        Position { file: self.clone(), range: bound(range.start)..bound(range.end.max(range.start)) }
    }

    /// Each line without its end, with the offset where it starts.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let mut next = 0;
        self.text.split_inclusive('\n').map(move |line| {
            next += line.len();
            (next - line.len(), line.trim_end_matches(['\r', '\n']))
        })
    }
}

fn unreadable(path: &Path, name: &str, error: &std::io::Error) -> Diagnostic {
    if error.kind() != std::io::ErrorKind::NotFound {
        return Diagnostic::error(Code::FileUnreadable, format!("cannot read {name}: {error}"));
    }
    let missing = Diagnostic::error(Code::FileUnreadable, format!("there is no file {name}"));
    let siblings = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let siblings: Vec<String> = siblings.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    match crate::model::wording::closest(&wanted, siblings.iter().map(String::as_str)) {
        Some(near) => missing.help(format!("did you mean `{}`?", Path::new(name).with_file_name(near).display())),
        None => missing,
    }
}

/// A range of bytes in a file's decoded text.
#[derive(Clone)]
pub struct Position {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Position {
    pub fn line(&self) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.file.text.as_bytes()[..self.range.start]).count()
    }

    pub fn line_start(&self) -> usize {
        self.file.text[..self.range.start].rfind('\n').map_or(0, |end| end + 1)
    }

    pub fn column(&self) -> usize {
        1 + self.file.text[self.line_start()..self.range.start].chars().count()
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.range.clone()]
    }

    /// Where a line of a script stands, if the script is written out here or further on. Lines count from 1.
    pub fn of_line(&self, script: &str, number: usize) -> Option<Self> {
        let start = self.file.at(self.range.start..self.range.start);
        script.lines().take(number).map(str::trim).try_fold(start, |last, line| {
            let found = last.range.end + self.file.text[last.range.end..].find(line)?;
            Some(self.file.at(found..found + line.len()))
        })
    }

    /// The first `part` within this range, or else the whole range.
    pub fn narrowed(&self, part: &str) -> Self {
        match self.text().find(part) {
            Some(offset) => self.file.at(self.range.start + offset..self.range.start + offset + part.len()),
            None => self.clone(),
        }
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.range == other.range && self.file.name == other.file.name
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.name, self.line())
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
