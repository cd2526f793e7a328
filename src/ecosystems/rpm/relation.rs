//! What packages provide and need: capabilities, with versions and joined by words such as `if`.

use std::cmp::Ordering;

use rpm_version::{Evr, rpm_evr_compare};
use serde::{Deserialize, Serialize};

/// Relations or paths, parted by a comma and a blank. No name holds a blank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Relations(pub String);

const BETWEEN: &str = ", ";
/// From this many bytes on, relations are searched as one text, and not cut up. A kernel provides thousands of names.
const WORTH_A_SEARCH: usize = 1024;

impl Relations {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        Self::cut(&self.0)
    }

    fn cut(text: &str) -> impl Iterator<Item = &str> {
        let bytes = text.as_bytes();
        let ends = memchr::memchr_iter(b',', bytes).filter(|at| bytes.get(at + 1) == Some(&b' ')).chain([bytes.len()]);
        let cut = |start: &mut usize, end: usize| text.get(std::mem::replace(start, end + BETWEEN.len())..end);
        ends.scan(0, cut).filter(|text| !text.is_empty())
    }

    /// One that could not be told from the next is left out.
    pub fn push(&mut self, relation: &str) {
        if !relation.contains(BETWEEN) && !relation.contains(char::is_control) && !relation.starts_with("rpmlib(") {
            self.0 += if self.0.is_empty() { "" } else { BETWEEN };
            self.0 += relation;
        }
    }

    /// Whether one of these meets `wanted`.
    pub fn meet(&self, wanted: &Capability) -> bool {
        if self.0.len() < WORTH_A_SEARCH {
            return self.iter().any(|own| own.starts_with(wanted.name) && Capability::of(own).overlaps(wanted));
        }
        let mut found =
            memchr::memmem::find_iter(self.0.as_bytes(), wanted.name).filter_map(|at| self.0.split_at_checked(at));
        found.any(|(before, rest)| {
            (before.is_empty() || before.ends_with(BETWEEN))
                && Self::cut(rest).next().is_some_and(|own| Capability::of(own).overlaps(wanted))
        })
    }
}

pub fn compare(one: &str, other: &str) -> Ordering {
    rpm_evr_compare(one, other)
}

/// The version as its authors gave it, without the epoch and the release.
pub fn upstream(version: &str) -> &str {
    Evr::parse_values(version).1
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capability<'a> {
    pub name: &'a str,
    /// Such as `>=`, and a version.
    pub bound: Option<(&'a str, &'a str)>,
}

fn is_operator(word: &str) -> bool {
    matches!(word, "<" | "<=" | "=" | "==" | ">=" | ">")
}

impl<'a> Capability<'a> {
    pub fn of(text: &'a str) -> Self {
        let bounded = text.split_once(' ').and_then(|(name, rest)| Some((name, rest.split_once(' ')?)));
        match bounded.filter(|(_, (operator, _))| is_operator(operator)) {
            Some((name, bound)) => Self { name, bound: Some(bound) },
            None => Self { name: text, bound: None },
        }
    }

    /// Whether some version lies in both. A version without a release stands for all of its releases.
    pub fn overlaps(&self, other: &Capability) -> bool {
        let (Some((ours, one)), Some((theirs, two)), true) = (self.bound, other.bound, self.name == other.name) else {
            return self.name == other.name;
        };
        let ((epoch, version, release), (their_epoch, their_version, their_release)) =
            (Evr::parse_values(one), Evr::parse_values(two));
        let order = Evr::new(epoch, version, "").cmp(&Evr::new(their_epoch, their_version, ""));
        let order = match (order, release.is_empty(), their_release.is_empty()) {
            (Ordering::Equal, false, false) => compare(one, two),
            (Ordering::Equal, true, false) if ours.contains('=') => return true,
            (Ordering::Equal, false, true) if theirs.contains('=') => return true,
            _ => order,
        };
        match order {
            Ordering::Less => ours.contains('>') || theirs.contains('<'),
            Ordering::Greater => ours.contains('<') || theirs.contains('>'),
            Ordering::Equal => ours.chars().any(|sign| theirs.contains(sign)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joint {
    And,
    Or,
    If,
    Unless,
    Else,
    /// One package must meet both.
    With,
    Without,
}

#[derive(Debug, PartialEq)]
pub enum Relation<'a> {
    One(Capability<'a>),
    Two(Box<Relation<'a>>, Joint, Box<Relation<'a>>),
}

/// How many capabilities and brackets one relation may have.
const MOST_PARTS: usize = 128;

impl<'a> Relation<'a> {
    /// One that cannot be read is a capability that nothing provides.
    pub fn of(text: &'a str) -> Self {
        let (mut rest, mut budget) = (text, MOST_PARTS);
        let rich = text.starts_with('(').then(|| Self::operand(&mut rest, &mut budget)).flatten();
        rich.filter(|_| rest.trim().is_empty()).unwrap_or(Self::One(Capability::of(text)))
    }

    /// Up to a blank, or to a bracket that it has not opened.
    fn word(rest: &mut &'a str) -> &'a str {
        let (text, mut depth) = (rest.trim_start(), 0);
        let end = text.find(|sign| {
            depth += i32::from(sign == '(') - i32::from(sign == ')');
            depth < 0 || sign == ' '
        });
        let word;
        (word, *rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn operand(rest: &mut &'a str, budget: &mut usize) -> Option<Self> {
        *budget = budget.checked_sub(1)?;
        if let Some(inner) = rest.trim_start().strip_prefix('(') {
            *rest = inner;
            let chain = Self::chain(rest, budget)?;
            *rest = rest.trim_start().strip_prefix(')')?;
            return Some(chain);
        }
        let name = Some(Self::word(rest)).filter(|name| !name.is_empty())?;
        let mut ahead = *rest;
        let bound = Some(Self::word(&mut ahead)).filter(|word| is_operator(word)).map(|operator| {
            *rest = ahead;
            (operator, Self::word(rest))
        });
        Some(Self::One(Capability { name, bound }))
    }

    fn chain(rest: &mut &'a str, budget: &mut usize) -> Option<Self> {
        let first = Self::operand(rest, budget)?;
        let joint = match Self::word(rest) {
            "" => return Some(first),
            "and" => Joint::And,
            "or" => Joint::Or,
            "if" => Joint::If,
            "unless" => Joint::Unless,
            "else" => Joint::Else,
            "with" => Joint::With,
            "without" => Joint::Without,
            _ => return None,
        };
        Some(Self::Two(Box::new(first), joint, Box::new(Self::chain(rest, budget)?)))
    }

    /// `false` if it cannot hold as a supplement, given the capabilities that an image may have.
    pub fn may_be_present(&self, may_have: &dyn Fn(&Capability) -> bool) -> bool {
        match self {
            Self::One(own) => may_have(own),
            Self::Two(one, Joint::And | Joint::With, other) => {
                one.may_be_present(may_have) && other.may_be_present(may_have)
            }
            Self::Two(one, _, other) => one.may_be_present(may_have) || other.may_be_present(may_have),
        }
    }

    pub fn capabilities(&self) -> Vec<Capability<'a>> {
        match self {
            Self::One(own) => vec![*own],
            Self::Two(one, _, other) => [one.capabilities(), other.capabilities()].concat(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_overlap_as_in_rpm() {
        let meets = |provided: &str, wanted: &str| {
            let after = |count| Relations("ab, ba, ".repeat(count) + provided).meet(&Capability::of(wanted));
            assert_eq!(after(1), after(WORTH_A_SEARCH));
            after(0)
        };
        for wanted in ["a", "a = 2:1.0", "a >= 1:9", "a > 2:1.0-2", "a <= 2:1.0", "a < 2:1.0^git", "a > 2:1.0~rc1"] {
            assert!(meets("a = 2:1.0-3", wanted), "{wanted}");
        }
        for wanted in ["b", "a = 1.0", "a > 2:1.0", "a < 2:1.0", "a = 2:1.0-4"] {
            assert!(!meets("a = 2:1.0-3", wanted), "{wanted}");
        }
        assert!(meets("a", "a > 5") && meets("a = 1", "a > 1-1") && meets("a = 0:1-1", "a = 1-1"));
    }

    #[test]
    fn rich_relations_nest_and_no_text_panics() {
        let rich = "((py(a) >= 1 with py(a) < 2) if b(x86-64) else c)";
        let names: Vec<_> = Relation::of(rich).capabilities().iter().map(|own| own.name).collect();
        assert_eq!(names, ["py(a)", "py(a)", "b(x86-64)", "c"]);
        assert_eq!(Relation::of(&"(".repeat(100_000)).capabilities().len(), 1);
        let (mut random, words) =
            (fastrand::Rng::with_seed(1), ["(", ")", " ", " if ", " or ", "é", " >= ", "1:", ", "]);
        for _ in 0..50_000 {
            let text: String = ["("].into_iter().chain((0..9).map(|_| words[random.usize(..words.len())])).collect();
            let all = Relation::of(&text).capabilities();
            Relations(text.clone()).meet(&all[0]);
        }
    }
}
