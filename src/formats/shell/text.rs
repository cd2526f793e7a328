//! What a script computes with: text of which parts may be unknown, and an exit status that may be.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::model::limits;

const ORIGINS: usize = 16;

/// Known stretches, with an unknown part between each two. An unknown part is any run of characters, or none.
///
/// The methods that search or cut look at the known stretches only.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    first: String,
    /// The stretch after each unknown part. Only the last may be empty.
    others: Vec<String>,
    /// The known bytes, and one for each unknown part.
    size: usize,
    /// The files and addresses that the text was made from.
    origins: BTreeSet<Arc<str>>,
}

impl Text {
    pub fn unknown() -> Self {
        Self::default().then_unknown()
    }

    /// The whole text, if no part of it is unknown.
    pub fn known(&self) -> Option<&str> {
        self.others.is_empty().then_some(&self.first)
    }

    /// Whether the text is known to be `other`.
    pub fn is(&self, other: &str) -> bool {
        self.known() == Some(other)
    }

    /// What stands before the first unknown part.
    pub fn start(&self) -> &str {
        &self.first
    }

    /// What stands after the last unknown part.
    pub fn end(&self) -> &str {
        self.others.last().unwrap_or(&self.first)
    }

    pub fn starts_unknown(&self) -> bool {
        self.first.is_empty() && !self.others.is_empty()
    }

    pub fn stretches(&self) -> impl Iterator<Item = &str> {
        [&self.first].into_iter().chain(&self.others).map(String::as_str)
    }

    /// The characters, with `None` for each unknown part.
    pub fn symbols(&self) -> impl Iterator<Item = Option<char>> {
        let others = self.others.iter().flat_map(|stretch| [None].into_iter().chain(stretch.chars().map(Some)));
        self.first.chars().map(Some).chain(others)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether the text is known to hold `part`.
    pub fn contains(&self, part: &str) -> bool {
        self.stretches().any(|stretch| stretch.contains(part))
    }

    pub fn contains_any(&self, characters: &[char]) -> bool {
        self.stretches().any(|stretch| stretch.contains(characters))
    }

    pub fn is_empty(&self) -> Option<bool> {
        if self.stretches().all(str::is_empty) { self.known().map(|_| true) } else { Some(false) }
    }

    pub fn equals(&self, other: &Self) -> Option<bool> {
        if let Some((one, other)) = self.known().zip(other.known()) {
            return Some(one == other);
        }
        let one_is_empty = self.is_empty().zip(other.is_empty()).is_some_and(|(a, b)| a != b);
        (one_is_empty || self.first.chars().zip(other.first.chars()).any(|(a, b)| a != b)).then_some(false)
    }

    /// Whether both have the same known stretches. Their unknown parts may still differ.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.first == other.first && self.others == other.others
    }

    pub fn origins(&self) -> impl Iterator<Item = &str> {
        self.origins.iter().map(|origin| &**origin)
    }

    pub fn with_origin(mut self, origin: &str) -> Self {
        self.origins.insert(origin.into());
        self
    }

    pub fn without_origins(self) -> Self {
        Self { origins: BTreeSet::new(), ..self }
    }

    pub fn inherit(&mut self, other: &Self) {
        self.origins.extend(other.origins.iter().take(ORIGINS.saturating_sub(self.origins.len())).cloned());
    }

    /// Other text that was made from this, or unknown text for `None`.
    pub fn derived(&self, text: Option<impl Into<Self>>) -> Self {
        Self { origins: self.origins.clone(), ..text.map_or_else(Self::unknown, Into::into) }
    }

    /// Unknown text that was made from this.
    pub fn obscured(&self) -> Self {
        self.derived(None::<Self>)
    }

    pub fn push(&mut self, other: &Self) {
        self.inherit(other);
        self.push_str(&other.first);
        for stretch in &other.others {
            self.push_unknown();
            self.push_str(stretch);
        }
    }

    /// What passes the limit on size is unknown.
    pub fn push_str(&mut self, known: &str) {
        if self.size + known.len() <= limits::SHELL_BYTES {
            self.others.last_mut().unwrap_or(&mut self.first).push_str(known);
            self.size += known.len();
        } else {
            self.push_unknown();
        }
    }

    fn push_unknown(&mut self) {
        if self.others.last().is_none_or(|last| !last.is_empty()) {
            self.others.push(String::new());
            self.size += 1;
        }
    }

    pub fn then(mut self, known: &str) -> Self {
        self.push_str(known);
        self
    }

    pub fn then_unknown(mut self) -> Self {
        self.push_unknown();
        self
    }

    pub fn joined<'a>(items: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut all = Self::default();
        for (index, item) in items.into_iter().enumerate() {
            all.push_str(if index == 0 { "" } else { separator });
            all.push(item);
        }
        all
    }

    /// The text with an unknown part between each two of `stretches`.
    pub(super) fn of_stretches(stretches: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut text = Self::default();
        for (index, stretch) in stretches.into_iter().enumerate() {
            if index > 0 {
                text.push_unknown();
            }
            text.push_str(stretch.as_ref());
        }
        text
    }

    /// Changes each known stretch.
    pub fn map(&self, change: impl Fn(&str) -> String) -> Self {
        self.derived(Some(Self::of_stretches(self.stretches().map(change))))
    }

    /// Replaces [`Self::start`].
    pub fn with_start(&self, start: &str) -> Self {
        self.derived(Some(Self::of_stretches([start].into_iter().chain(self.stretches().skip(1)))))
    }

    /// Replaces [`Self::end`].
    pub fn with_end(&self, end: &str) -> Self {
        self.derived(Some(Self::of_stretches(self.stretches().take(self.others.len()).chain([end]))))
    }

    pub fn trim_end_matches(&self, character: char) -> Self {
        self.with_end(self.end().trim_end_matches(character))
    }

    /// Cuts each known stretch with `cut`, which must give at least one piece. An unknown part joins the pieces beside it.
    pub fn pieces<'a>(&'a self, cut: impl Fn(&'a str) -> Vec<&'a str>) -> Vec<Self> {
        let piece = |known: &str| self.derived(Some(known));
        let mut all: Vec<Self> = cut(&self.first).into_iter().map(piece).collect();
        for stretch in &self.others {
            let mut pieces = cut(stretch).into_iter();
            if let Some(last) = all.last_mut() {
                last.push_unknown();
                last.push_str(pieces.next().unwrap_or_default());
            }
            all.extend(pieces.map(piece));
        }
        all
    }

    pub fn split(&self, separator: char) -> Vec<Self> {
        self.pieces(|stretch| stretch.split(separator).collect())
    }

    pub fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let stretches: Vec<&str> = self.stretches().collect();
        let index = stretches.iter().position(|stretch| stretch.contains(separator))?;
        Some(self.cut_in_two(&stretches, index, stretches[index].split_once(separator)?))
    }

    pub fn rsplit_once(&self, separator: char) -> Option<(Self, Self)> {
        let stretches: Vec<&str> = self.stretches().collect();
        let index = stretches.iter().rposition(|stretch| stretch.contains(separator))?;
        Some(self.cut_in_two(&stretches, index, stretches[index].rsplit_once(separator)?))
    }

    /// `halves` take the place of the stretch at `index`.
    fn cut_in_two(&self, stretches: &[&str], index: usize, halves: (&str, &str)) -> (Self, Self) {
        let before = Self::of_stretches(stretches[..index].iter().chain([&halves.0]));
        let after = Self::of_stretches([&halves.1].into_iter().chain(&stretches[index + 1..]));
        (self.derived(Some(before)), self.derived(Some(after)))
    }

    /// What stands after the last slash.
    pub fn file_name(&self) -> Self {
        self.rsplit_once('/').map_or_else(|| self.clone(), |(_, name)| name)
    }

    /// What is known of a value that is either this or `other`.
    pub fn or(&self, other: &Self) -> Self {
        let shared = || self.first.chars().zip(other.first.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c);
        let mut either = match self.looks_like(other) {
            true => self.clone(),
            false => self.derived(Some(String::from_iter(shared()))).then_unknown(),
        };
        either.inherit(other);
        either
    }
}

impl<S: AsRef<str>> From<S> for Text {
    fn from(known: S) -> Self {
        Self::default().then(known.as_ref())
    }
}

/// For messages: each unknown part is an ellipsis.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.first)?;
        self.others.iter().try_for_each(|stretch| write!(f, "…{stretch}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Code(u8),
    /// The script counts on success: what follows `&&` runs. To `if`, `||` and `!` it is unknown.
    Presumed,
    Unknown,
}

impl Status {
    pub const SUCCESS: Self = Self::Code(0);
    pub const FAILURE: Self = Self::Code(1);

    pub fn holds(self) -> Option<bool> {
        match self {
            Self::Code(code) => Some(code == 0),
            Self::Presumed | Self::Unknown => None,
        }
    }

    pub(super) fn is_fine(self) -> bool {
        matches!(self, Self::Code(0) | Self::Presumed)
    }
}

impl From<Option<bool>> for Status {
    fn from(holds: Option<bool>) -> Self {
        holds.map_or(Self::Unknown, |holds| Self::Code(u8::from(!holds)))
    }
}
