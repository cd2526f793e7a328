//! Dotted versions such as `12.3.107`, and ranges of them.

use std::cmp::Ordering;
use std::fmt;

use super::as_string;
use crate::model::wording::join;

/// It prints as it was written, so the driver `550.144.03` keeps its zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number {
    parts: Vec<u32>,
    text: String,
}

impl Number {
    /// The number that `text` starts with, as `8.9.6.50` of `8.9.6.50-1+cuda12.2`.
    pub fn leading(text: &str) -> Option<Self> {
        text[..text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len())]
            .trim_end_matches('.')
            .parse()
            .ok()
    }

    pub fn parts(&self) -> &[u32] {
        &self.parts
    }

    pub fn major(&self) -> u32 {
        self.parts.first().copied().unwrap_or(0)
    }

    pub fn minor(&self) -> u32 {
        self.parts.get(1).copied().unwrap_or(0)
    }

    /// Its first `length` parts.
    pub fn cut(&self, length: usize) -> Self {
        Self {
            parts: self.parts.iter().copied().take(length).collect(),
            text: join(self.text.split('.').take(length), "."),
        }
    }

    /// Compares as far as both go, so that `12.3.107` is neither before nor after `12.3`.
    pub fn against(&self, other: &Self) -> Ordering {
        self.parts
            .iter()
            .zip(&other.parts)
            .map(|(ours, theirs)| ours.cmp(theirs))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

impl std::str::FromStr for Number {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.split('.').map(|part| part.parse().ok().filter(|_| !part.starts_with('+'))).collect::<Option<_>>();
        Ok(Self {
            parts: parts.ok_or_else(|| format!("`{}` is not a version of numbers and dots", text.escape_debug()))?,
            text: text.to_owned(),
        })
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

as_string!(Number);

/// Bounds that must all hold. A bound covers every longer version that starts with it: `<=9.1` allows 9.1.1.
#[derive(Clone, Debug, PartialEq)]
pub struct Range(Vec<(Operator, Number)>);

impl Range {
    pub fn allows(&self, version: &Number) -> bool {
        self.0.iter().all(|(operator, bound)| operator.holds(version.against(bound)))
    }

    pub fn bounds(&self) -> impl Iterator<Item = &Number> {
        self.0.iter().map(|(_, bound)| bound)
    }

    /// The lowest version that it names as allowed.
    pub fn least(&self) -> Option<&Number> {
        self.0
            .iter()
            .filter(|(operator, _)| matches!(operator, Operator::AtLeast | Operator::Equal))
            .map(|(_, bound)| bound)
            .max()
    }

    /// The one version or series that it names, if it is no wider.
    pub fn exact(&self) -> Option<&Number> {
        if let [(Operator::Equal, only)] = &self.0[..] { Some(only) } else { None }
    }
}

impl std::str::FromStr for Range {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let bound = |part| {
            let (signs, version) = Operator::split(part);
            let operator =
                if matches!(signs, "" | "=" | "==") { Some(Operator::Equal) } else { Operator::in_range(signs) };
            Ok((
                operator.ok_or(format!("`{signs}` is not one of <, <=, ==, !=, >= and >"))?,
                version.trim_end_matches(".*").parse()?,
            ))
        };
        text.split(',').map(bound).collect::<Result<_, String>>().map(Self)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bound = |(operator, bound): &(Operator, Number)| {
            format!("{}{bound}", if *operator == Operator::Equal { "" } else { operator.signs() })
        };
        join(self.0.iter().map(bound), ", ").fmt(f)
    }
}

as_string!(Range);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Less,
    AtMost,
    Equal,
    NotEqual,
    AtLeast,
    Greater,
}

impl Operator {
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::AtLeast => order.is_ge(),
            Self::Greater => order.is_gt(),
        }
    }

    /// Splits `>= 1.2` into its operator's signs and the rest.
    pub fn split(text: &str) -> (&str, &str) {
        let text = text.trim();
        let (signs, rest) = text.split_at(text.find(|c| !"<>=!".contains(c)).unwrap_or(text.len()));
        (signs, rest.trim())
    }

    /// An operator as people write it in a range, where `<` and `>` are strict.
    pub fn in_range(signs: &str) -> Option<Self> {
        Some(match signs {
            "<" | "<<" => Self::Less,
            "<=" => Self::AtMost,
            "!=" => Self::NotEqual,
            ">=" => Self::AtLeast,
            ">" | ">>" => Self::Greater,
            _ => return None,
        })
    }

    pub fn signs(self) -> &'static str {
        match self {
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::AtLeast => ">=",
            Self::Greater => ">",
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bound_covers_what_starts_with_it() {
        let allows =
            |range: &str, version: &str| range.parse::<super::Range>().unwrap().allows(&version.parse().unwrap());
        assert!(
            allows(">=8.9, <9", "8.9.7.29")
                && allows("12.3", "12.3.2")
                && allows("<=9.1", "9.1.1")
                && allows(">=9.3", "9.10.2")
        );
        assert!(
            !allows(">=8.9, <9", "9.1")
                && !allows("12.3", "12.30")
                && !allows(">=12.3.107", "12.3.103")
                && !allows(">9", "9.9")
        );
    }
}
