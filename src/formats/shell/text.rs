//! What a script computes with: text of which parts may be unknown, and an exit status that may be.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::model::limits;

/// Stands for any run of characters, none too. No value of a shell can hold it.
pub(super) const HOLE: char = '\0';
const ORIGINS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    raw: String,
    /// The files and addresses that it was made from.
    origins: BTreeSet<Arc<str>>,
}

impl Text {
    pub fn unknown() -> Self {
        Self::from(HOLE.to_string())
    }

    pub fn known(&self) -> Option<&str> {
        (!self.raw.contains(HOLE)).then_some(&self.raw)
    }

    /// The text with a NUL for each unknown part, to look at the parts that are known.
    pub fn raw(&self) -> &str {
        &self.raw
    }

    pub fn is_empty(&self) -> Option<bool> {
        if self.raw.chars().any(|c| c != HOLE) { Some(false) } else { self.known().map(|_| true) }
    }

    pub fn equals(&self, other: &Self) -> Option<bool> {
        if let Some((one, other)) = self.known().zip(other.known()) {
            return Some(one == other);
        }
        let mut start = self.raw.chars().zip(other.raw.chars()).take_while(|(a, b)| *a != HOLE && *b != HOLE);
        let one_is_empty = self.is_empty().zip(other.is_empty()).is_some_and(|(a, b)| a != b);
        (one_is_empty || start.any(|(a, b)| a != b)).then_some(false)
    }

    pub fn origins(&self) -> impl Iterator<Item = &str> {
        self.origins.iter().map(|origin| &**origin)
    }

    pub fn with_origin(mut self, origin: &str) -> Self {
        self.origins.insert(origin.into());
        self
    }

    pub fn inherit(&mut self, other: &Self) {
        self.origins.extend(other.origins.iter().take(ORIGINS.saturating_sub(self.origins.len())).cloned());
    }

    /// Other text that was made from this, or unknown text for `None`.
    pub fn derived(&self, raw: Option<impl Into<String>>) -> Self {
        Self { origins: self.origins.clone(), ..raw.map_or_else(Self::unknown, |raw| Self::from(raw.into())) }
    }

    pub fn push(&mut self, other: &Self) {
        self.inherit(other);
        self.push_str(&other.raw);
    }

    /// What passes the limit on size is unknown.
    pub fn push_str(&mut self, raw: &str) {
        if self.raw.len() + raw.len() <= limits::SHELL_BYTES {
            self.raw.push_str(if self.raw.ends_with(HOLE) { raw.trim_start_matches(HOLE) } else { raw });
        } else if !self.raw.ends_with(HOLE) {
            self.raw.push(HOLE);
        }
    }

    pub fn joined<'a>(items: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut all = Self::default();
        for (index, item) in items.into_iter().enumerate() {
            all.push_str(if index == 0 { "" } else { separator });
            all.push(item);
        }
        all
    }

    /// What is known of a value that is either this or `other`.
    pub fn or(&self, other: &Self) -> Self {
        let mut either = self.clone();
        if self.raw != other.raw {
            let shared = self.raw.chars().zip(other.raw.chars()).take_while(|(a, b)| a == b && *a != HOLE);
            either.raw = shared.map(|(c, _)| c).chain([HOLE]).collect();
        }
        either.inherit(other);
        either
    }
}

impl<S: AsRef<str>> From<S> for Text {
    fn from(raw: S) -> Self {
        let mut text = Self::default();
        text.push_str(raw.as_ref());
        text
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.raw.replace(HOLE, "…"))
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
