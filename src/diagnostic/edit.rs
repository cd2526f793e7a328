//! Changes to the user's files that keep every other byte: comments, order, line ends and encoding.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::{Diagnostic, Position, SourceFile};
use crate::host::disk;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Replace {
        at: Position,
        text: String,
    },
    /// One or more new lines below the one that holds `at`.
    AddLine {
        at: Position,
        text: String,
    },
    /// Every line that holds a part of `at`.
    RemoveLines {
        at: Position,
    },
}

impl Edit {
    /// Takes an entry out of a list, with its quotes and its comma, and with its line if it is alone there.
    pub fn removal(entry: &Position) -> Self {
        let (text, mut range) = (&entry.file.text, entry.range.clone());
        if ['"', '\'']
            .iter()
            .any(|quote| text[..range.start].ends_with(*quote) && text[range.end..].starts_with(*quote))
        {
            range = range.start - 1..range.end + 1;
        }
        let (before, after) = (&text[entry.line_start()..range.start], text[range.end..].lines().next().unwrap_or(""));
        let rest = after.trim_start().strip_prefix(',').unwrap_or(after).trim_start();
        if matches!(before.trim(), "" | "-") && (rest.is_empty() || rest.starts_with('#')) {
            return Self::RemoveLines { at: entry.file.at(range) };
        }
        match before.trim_end().strip_suffix(',') {
            _ if after.trim_start().starts_with(',') => range.end += after.len() - rest.len(),
            Some(earlier) => range.start -= before.len() - earlier.len(),
            None if rest.starts_with(|c: char| c.is_ascii_alphanumeric()) => range.end += after.len() - rest.len(),
            None => range.start -= before.len() - before.trim_end().len(),
        }
        Self::Replace { at: entry.file.at(range), text: String::new() }
    }

    pub fn at(&self) -> &Position {
        let (Self::Replace { at, .. } | Self::AddLine { at, .. } | Self::RemoveLines { at }) = self;
        at
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Replace { at, text } => format!("{at}: {} -> {text}", at.text()),
            Self::AddLine { at, text } => format!("{}: added {text}", at.file.name),
            Self::RemoveLines { at } => format!("{at}: removed {}", at.text()),
        }
    }

    /// Whether the two come to the same, as two findings that add one line to one list do.
    pub fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AddLine { at, text }, Self::AddLine { at: there, text: theirs }) => {
                at.file.name == there.file.name && text == theirs
            }
            _ => self == other,
        }
    }

    /// Whether the two ask for different things in one place.
    pub fn contradicts(&self, other: &Self) -> bool {
        let name = |text: &str| text.split('=').next().map(str::to_owned);
        !self.repeats(other)
            && match (self, other) {
                (Self::Replace { at, .. }, Self::Replace { at: there, .. }) => at == there,
                (Self::AddLine { at, text }, Self::AddLine { at: there, text: theirs }) => {
                    at.file.name == there.file.name && name(text) == name(theirs)
                }
                _ => false,
            }
    }
}

/// The edits of each fix in turn, each once, and without the fixes that contradict an earlier one.
pub fn agreeing<'a>(fixes: impl Iterator<Item = &'a [Edit]>) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for fix in fixes {
        if !fix.iter().any(|new| edits.iter().any(|old| old.contradicts(new))) {
            let fresh: Vec<Edit> =
                fix.iter().filter(|new| !edits.iter().any(|old| old.repeats(new))).cloned().collect();
            edits.extend(fresh);
        }
    }
    edits
}

/// Writes the edits, each file atomically. The caller must hold the project's folder.
pub fn apply(edits: &[Edit]) -> Result<()> {
    let mut unsaved = Unsaved::default();
    unsaved.edit(edits)?;
    unsaved.save()
}

/// Files as they would be, so that a change can be tried before anything is written.
#[derive(Clone, Debug, Default)]
pub struct Unsaved(BTreeMap<PathBuf, Arc<[u8]>>);

impl Unsaved {
    pub fn put(&mut self, path: PathBuf, bytes: &[u8]) {
        self.0.insert(path, bytes.into());
    }

    pub fn edit(&mut self, edits: &[Edit]) -> Result<()> {
        let mut by_file: BTreeMap<_, Vec<&Edit>> = BTreeMap::new();
        for edit in edits {
            by_file.entry(&edit.at().file.path).or_default().push(edit);
        }
        for (path, edits) in by_file {
            let raw = self.0.get(path).map_or_else(|| fs_err::read(path), |own| Ok(own.to_vec()))?;
            self.put(path.clone(), &edited(&raw, edits)?);
        }
        Ok(())
    }

    /// A file as it would be, which for most is as it is.
    pub fn read(&self, path: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
        self.0.get(path).map_or_else(|| SourceFile::read(path, name), |bytes| SourceFile::of_bytes(path, name, bytes))
    }

    /// The caller must hold the project's folder.
    pub fn save(&self) -> Result<()> {
        for (path, bytes) in &self.0 {
            let path = fs_err::canonicalize(path)?;
            path.parent().into_iter().for_each(disk::sweep);
            disk::write(&path, bytes)?;
        }
        Ok(())
    }
}

fn edited(raw: &[u8], mut edits: Vec<&Edit>) -> Result<Vec<u8>> {
    let (encoding, bom) = Encoding::for_bom(raw).unwrap_or((encoding_rs::UTF_8, 0));
    let text = encoding_rs::UTF_8.decode(raw).0;
    let wide = encoding == UTF_16LE || encoding == UTF_16BE;
    // Working on the raw lines keeps bytes that are not UTF-8, such as a Latin-1 comment.
    let body = if wide { text.as_bytes() } else { &raw[bom..] };
    let mut lines: Vec<Vec<u8>> = body.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    edits.sort_by_key(|edit| std::cmp::Reverse(edit.at().range.start));
    for edit in edits {
        let at = edit.at();
        if at.file.text != text {
            bail!("{} changed while it was being checked; run the command again", at.file.name);
        }
        if lines.len() < at.line() {
            lines.push(Vec::new());
        }
        let (line, lined) = (&mut lines[at.line() - 1], |text: &str| text.replace('\n', line_end));
        match edit {
            Edit::RemoveLines { .. } => {
                let count = at.text().lines().count().max(1);
                lines.iter_mut().skip(at.line() - 1).take(count).for_each(Vec::clear);
            }
            Edit::Replace { text, .. } => {
                let range = at.range.start - at.line_start()..at.range.end - at.line_start();
                if line.get(range.clone()) != Some(at.text().as_bytes()) {
                    bail!("cannot edit {at} in place; write `{text}` there by hand");
                }
                line.splice(range, text.bytes());
            }
            Edit::AddLine { text, .. } if line.is_empty() || line.ends_with(b"\n") => {
                line.extend(lined(&format!("{text}\n")).bytes())
            }
            Edit::AddLine { text, .. } => line.extend(lined(&format!("\n{text}")).bytes()),
        }
    }
    let mut body = lines.concat();
    if wide {
        let unit = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        body = String::from_utf8(body)?.encode_utf16().flat_map(unit).collect();
    }
    Ok([&raw[..bom], &body].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn an_entry_leaves_with_what_belongs_to_it() {
        for (before, after) in [
            ("# why\na\nx=1  # old\nb\n", "# why\na\nb\n"),
            ("a x=1 b # all\n", "a b # all\n"),
            ("x=1 b", "b"),
            ("a x=1 # all", "a # all"),
            ("k:\n  - 'x=1'\r\n  - b\n", "k:\n  - b\n"),
            ("k: [x=1]", "k: []"),
            ("k: [a, \"x=1\"]", "k: [a]"),
            ("k: [x=1, b]", "k: [b]"),
            ("k: [\n  x=1,\n  b]", "k: [\n  b]"),
        ] {
            let edit = Edit::removal(&SourceFile::inline("list", before).at(0..before.len()).narrowed("x=1"));
            assert_eq!(String::from_utf8(edited(before.as_bytes(), vec![&edit]).unwrap()).unwrap(), after);
        }
    }

    fn fixed(raw: &[u8]) -> Vec<u8> {
        let file = SourceFile::inline("list", &encoding_rs::UTF_8.decode(raw).0);
        let at = file.at(0..file.text.len()).narrowed("a=1");
        let edits = [Edit::Replace { at: at.clone(), text: "a=22".into() }, Edit::AddLine { at, text: "b=2".into() }];
        edited(raw, edits.iter().collect()).unwrap()
    }

    #[test]
    fn keeps_line_ends_marks_and_foreign_bytes() {
        assert_eq!(fixed(b"\xef\xbb\xbf# x\r\na=1 # y\r\nz"), b"\xef\xbb\xbf# x\r\na=22 # y\r\nb=2\r\nz");
        assert_eq!(fixed(b"# f\xfcr\na=1"), b"# f\xfcr\na=22\nb=2");
        let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        assert_eq!(fixed(&wide("\u{feff}a=1\r\n")), wide("\u{feff}a=22\r\nb=2\r\n"));
    }
}
