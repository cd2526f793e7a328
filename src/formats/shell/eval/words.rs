//! Expands words: substitutions, splitting into fields, and patterns for files.

use super::state::Item;
use super::{Dialect, Shell};
use crate::formats::shell::glob::{self, Glob};
use crate::formats::shell::syntax::{Part, Word};
use crate::formats::shell::text::Text;
use crate::formats::shell::world::Argument;

/// A stretch of a word whose substitutions are done.
pub enum Chunk {
    Quoted(Text),
    /// Written without quotes: it may be a pattern, and is not split.
    Bare(Text),
    /// Substituted without quotes.
    Split(Text),
    /// An item of `"$@"` that stands for any number.
    Loose(Text),
    /// Between two items of `"$@"`.
    Boundary,
}

impl Chunk {
    pub fn substituted(text: Text, is_quoted: bool) -> Self {
        if is_quoted { Self::Quoted(text) } else { Self::Split(text) }
    }
}

#[derive(Default)]
struct Field {
    text: Text,
    is_loose: bool,
    /// What stands before its first unquoted `*` or `?`.
    before_wildcard: Option<Text>,
}

impl Field {
    fn push_unquoted(&mut self, text: &Text) {
        if self.before_wildcard.is_none() && text.contains_any(&['*', '?']) {
            let pieces = text.pieces(|stretch| stretch.splitn(2, ['*', '?']).collect());
            self.before_wildcard = Some(Text::joined([&self.text].into_iter().chain(pieces.first()), ""));
        }
        self.text.push(text);
    }
}

/// Cuts text at the characters of `separators`. The first and last piece may be empty, and belong to the neighbours.
pub fn split<'a>(text: &'a str, separators: &str, most: usize) -> Vec<&'a str> {
    let is_blank = |c: char| c.is_ascii_whitespace() && separators.contains(c);
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(at) = rest.find(|c| separators.contains(c)).filter(|_| pieces.len() + 1 < most) {
        pieces.push(&rest[..at]);
        rest = rest[at..].trim_start_matches(is_blank);
        rest = rest.strip_prefix(|c| separators.contains(c)).unwrap_or(rest).trim_start_matches(is_blank);
    }
    pieces.push(rest);
    pieces
}

impl Shell<'_> {
    pub(super) fn chunks(&mut self, parts: &[Part], is_quoted: bool, expanded: &mut Vec<Chunk>) {
        for part in parts {
            let start = expanded.len();
            match part {
                Part::Bare(text) if !is_quoted => expanded.push(Chunk::Bare(text.clone())),
                Part::Bare(text) | Part::Literal(text) => expanded.push(Chunk::Quoted(text.clone())),
                Part::Quoted(inner) if inner.is_empty() => expanded.push(Chunk::Quoted(Text::default())),
                Part::Quoted(inner) => self.chunks(inner, true, expanded),
                Part::Parameter(parameter) => {
                    if self.nested(|shell| shell.parameter(parameter, is_quoted, expanded)).is_none() {
                        return;
                    }
                }
                Part::Command(node) | Part::Stream(node) => {
                    let output = self.capture(|shell| {
                        shell.subshell(|shell| {
                            shell.state.options.exits_on_error &= shell.context.dialect == Dialect::Posix;
                            shell.node(node);
                        })
                    });
                    self.has_substituted = true;
                    let kept = if matches!(part, Part::Command(_)) { output.trim_end_matches('\n') } else { output };
                    expanded.push(Chunk::substituted(kept, is_quoted));
                }
                Part::Arithmetic(inner) => {
                    let number = self.number(inner);
                    expanded.push(Chunk::Quoted(
                        number.map_or_else(Text::unknown, |number| Text::from(number.to_string())),
                    ));
                }
                Part::Unknown => expanded.push(Chunk::substituted(Text::unknown(), is_quoted)),
            }
            let size = |chunk: &Chunk| match chunk {
                Chunk::Quoted(text) | Chunk::Bare(text) | Chunk::Split(text) | Chunk::Loose(text) => {
                    16 + 4 * text.size()
                }
                Chunk::Boundary => 16,
            };
            if !self.spend(expanded[start..].iter().map(size).sum()) {
                return;
            }
        }
    }

    /// One text, with `quoted` applied to what stood in quotes.
    pub(super) fn escaped(&mut self, parts: &[Part], quoted: fn(&str) -> String) -> Text {
        let (mut chunks, mut all) = (Vec::new(), Text::default());
        self.chunks(parts, false, &mut chunks);
        for chunk in chunks {
            match chunk {
                Chunk::Quoted(text) => all.push(&text.map(quoted)),
                Chunk::Bare(text) | Chunk::Split(text) | Chunk::Loose(text) => all.push(&text),
                Chunk::Boundary => all.push_str(" "),
            }
        }
        all
    }

    /// A word that is not split, as in an assignment.
    pub(super) fn text(&mut self, parts: &[Part]) -> Text {
        self.escaped(parts, str::to_owned)
    }

    pub(super) fn glob(&mut self, parts: &[Part]) -> Option<Glob> {
        Glob::new(self.escaped(parts, glob::escape).known()?)
    }

    pub(super) fn matches(&mut self, subject: &Text, pattern: &[Part]) -> Option<bool> {
        let glob = self.glob(pattern)?;
        self.matching(|work| glob.matches(subject, work))
    }

    /// Lends what is left of the limit on work to a pattern.
    pub(super) fn matching<T>(&mut self, inner: impl FnOnce(&mut usize) -> Option<T>) -> Option<T> {
        const WEIGHT: usize = 16;
        let mut left = self.work / WEIGHT;
        let result = inner(&mut left);
        self.spend(self.work - left * WEIGHT);
        result
    }

    pub(super) fn separators(&mut self) -> Text {
        let separators = self.lookup("IFS").into_iter().next().map_or_else(|| Text::from(" \t\n"), |item| item.text);
        if separators.size() > 64 { Text::unknown() } else { separators }
    }

    pub(super) fn items(&mut self, words: &[Word]) -> Vec<Item> {
        words.iter().flat_map(|word| self.fields(word)).map(|argument| Item::from(&argument)).collect()
    }

    pub(super) fn fields(&mut self, word: &Word) -> Vec<Argument> {
        let mut chunks = Vec::new();
        if word.alternatives.is_empty() || self.context.dialect == Dialect::Posix {
            self.chunks(&word.parts, false, &mut chunks);
        } else {
            for parts in &word.alternatives {
                self.chunks(parts, false, &mut chunks);
                chunks.push(Chunk::Boundary);
            }
        }
        let (mut fields, mut open) = (Vec::new(), None::<Field>);
        for chunk in chunks {
            match chunk {
                Chunk::Boundary => fields.extend(open.take()),
                Chunk::Quoted(text) => open.get_or_insert_default().text.push(&text),
                Chunk::Bare(text) if text.is("") => {}
                Chunk::Bare(text) => open.get_or_insert_default().push_unquoted(&text),
                Chunk::Loose(text) => {
                    let field = open.get_or_insert_default();
                    field.text.push(&text);
                    field.is_loose = true;
                }
                Chunk::Split(text) => {
                    let separators = self.separators();
                    let pieces = match separators.known() {
                        Some(separators) => text.pieces(|stretch| split(stretch, separators, usize::MAX)),
                        None => vec![text.obscured()],
                    };
                    if !self.spend(64 * pieces.len()) {
                        break;
                    }
                    let starts_hard = text.start().trim_ascii_start().starts_with(|c| separators.start().contains(c));
                    for (index, piece) in pieces.iter().enumerate() {
                        let is_last = index + 1 == pieces.len();
                        if !piece.is("") || (!is_last && (index > 0 || starts_hard)) {
                            let field = open.get_or_insert_default();
                            field.push_unquoted(piece);
                            field.is_loose |= piece.known().is_none();
                        }
                        fields.extend(open.take_if(|_| !is_last));
                    }
                }
            }
        }
        let argument = |Field { text, is_loose, before_wildcard }| {
            // No file is named like an option, an address or `package=1.*`.
            let is_path = !text.start().starts_with('-') && !text.contains("://") && !text.contains("=");
            match before_wildcard.filter(|_| is_path && !self.state.options.has_no_globs) {
                Some(start) => Argument {
                    text: text.derived(Some(start.then_unknown())),
                    place: word.place.clone(),
                    is_loose: true,
                    pattern: Some(text),
                },
                None => Argument { is_loose, ..Argument::new(text, &word.place) },
            }
        };
        fields.into_iter().chain(open).map(argument).collect()
    }
}
