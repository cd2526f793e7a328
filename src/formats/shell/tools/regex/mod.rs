//! POSIX's regular expressions, as GNU's grep and sed and as bash match them.
//!
//! The leftmost match wins, and of those the longest. The answer is unknown wherever it could depend on the locale or
//! on the version of the program.

mod parse;

use std::ops::Range;

pub use parse::{Flavour, Syntax};

/// The most steps that the search from one place takes.
const STEPS: usize = 200_000;
/// The most groups and repetitions that one attempt passes through, which bounds the stack.
const DEPTH: usize = 200;

enum Node {
    /// Between `least` and `most` characters of a set.
    Run {
        set: Set,
        least: usize,
        most: usize,
    },
    Group {
        number: Option<usize>,
        branches: Vec<Vec<Node>>,
        least: usize,
        most: usize,
    },
    Edge(Edge),
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start,
    End,
    Word,
    WordStart,
    WordEnd,
    NotAfterWord,
    NotBeforeWord,
}

#[derive(Default)]
struct Set {
    /// A bit for each ASCII character.
    ascii: u128,
    /// Which other characters a locale may add.
    beyond: Beyond,
    is_negated: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Beyond {
    #[default]
    None,
    Spaces,
    Any,
}

impl Set {
    fn has(&self, c: char) -> Option<bool> {
        let is_member = match self.beyond {
            _ if c.is_ascii() => self.ascii >> u32::from(c) & 1 == 1,
            Beyond::None => false,
            Beyond::Spaces if c.is_alphanumeric() => false,
            Beyond::Spaces | Beyond::Any => return None,
        };
        Some(is_member != self.is_negated)
    }
}

impl Edge {
    fn is_at(self, text: &str, at: usize) -> Option<bool> {
        let is_word =
            |c: Option<char>| c.map_or(Some(false), |c| c.is_ascii().then(|| c.is_alphanumeric() || c == '_'));
        let (before, after) = (is_word(text[..at].chars().next_back()), is_word(text[at..].chars().next()));
        Some(match self {
            Self::Start => at == 0,
            Self::End => at == text.len(),
            Self::Word => before? != after?,
            Self::WordStart => !before? && after?,
            Self::WordEnd => before? && !after?,
            Self::NotAfterWord => !before?,
            Self::NotBeforeWord => !after?,
        })
    }
}

pub struct Regex {
    nodes: Vec<Node>,
    groups: usize,
    /// It has an alternative or a repeated group. Programs differ in how they then share a match out among the groups.
    has_choices: bool,
    has_word_edges: bool,
}

type Groups = Vec<Option<Range<usize>>>;

pub struct Match {
    pub range: Range<usize>,
    /// What each group holds, if that is certain.
    pub groups: Option<Groups>,
}

impl Regex {
    /// One that matches where any of `patterns` does. `None` for a pattern that is wrong or not understood.
    pub fn new(patterns: &[&str], syntax: Syntax) -> Option<Self> {
        parse::patterns(patterns, syntax)
    }

    /// As `grep -x`.
    pub fn whole_lines(self) -> Self {
        self.between(Edge::Start, Edge::End)
    }

    /// As `grep -w`.
    pub fn whole_words(self) -> Self {
        Self { has_word_edges: true, ..self.between(Edge::NotAfterWord, Edge::NotBeforeWord) }
    }

    fn between(mut self, before: Edge, after: Edge) -> Self {
        self.nodes.insert(0, Node::Edge(before));
        self.nodes.push(Node::Edge(after));
        self
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn is_match(&self, text: &str, work: &mut usize) -> Option<bool> {
        Some(self.search(text, 0, true, work)?.is_some())
    }

    pub fn find(&self, text: &str, work: &mut usize) -> Option<Option<Match>> {
        self.search(text, 0, false, work)
    }

    /// The matches that `s///g` replaces. An empty match that touches the match before it does not count.
    pub fn find_all(&self, text: &str, work: &mut usize) -> Option<Vec<Match>> {
        let (mut all, mut from) = (Vec::<Match>::new(), 0);
        while from <= text.len()
            && let Some(found) = self.search(text, from, false, work)?
        {
            let (is_empty, end) = (found.range.is_empty(), found.range.end);
            // After an empty match the search goes on a byte or a character later, as the locale has it.
            if is_empty && (self.has_word_edges || text[end..].starts_with(|c: char| !c.is_ascii())) {
                return None;
            }
            from = end + usize::from(is_empty);
            if !is_empty || all.last().is_none_or(|last| last.range.end < end) {
                all.push(found);
            }
        }
        Some(all)
    }

    fn search(&self, text: &str, from: usize, takes_any: bool, work: &mut usize) -> Option<Option<Match>> {
        let mut search = Search { regex: self, text, takes_any, groups: vec![None; self.groups], best: None, steps: 0 };
        for start in text[from..].char_indices().map(|(at, _)| from + at).chain([text.len()]) {
            search.steps = 0;
            let is_certain = search.attempt(&self.nodes, None, start, 0);
            *work = work.saturating_sub(4 * search.steps);
            is_certain.filter(|_| *work > 0)?;
            if let Some((end, groups)) = search.best {
                return Some(Some(Match { range: start..end, groups }));
            }
        }
        Some(None)
    }
}

/// A group that an attempt is inside of.
#[derive(Clone, Copy)]
struct Open<'a> {
    /// The group, and then what follows it.
    nodes: &'a [Node],
    start: usize,
    rounds: usize,
    outer: Option<&'a Open<'a>>,
}

/// Tries every way to match from one place, the greediest first.
struct Search<'a> {
    regex: &'a Regex,
    text: &'a str,
    takes_any: bool,
    groups: Groups,
    /// The end of the longest match so far, and its groups if they are certain.
    best: Option<(usize, Option<Groups>)>,
    steps: usize,
}

impl Search<'_> {
    /// `None` if the outcome is not known.
    fn attempt(&mut self, nodes: &[Node], open: Option<&Open>, at: usize, depth: usize) -> Option<()> {
        let is_final = |end: usize| self.takes_any || (end == self.text.len() && !self.regex.has_choices);
        if self.best.as_ref().is_some_and(|(end, _)| is_final(*end)) {
            return Some(());
        }
        self.steps += 1;
        (self.steps <= STEPS && depth <= DEPTH).then_some(())?;
        match (nodes, open) {
            ([], None) => self.matched(at),
            ([], Some(open)) => return self.close(open, at, depth),
            ([Node::Edge(edge), rest @ ..], _) => {
                if edge.is_at(self.text, at)? {
                    return self.attempt(rest, open, at, depth + 1);
                }
            }
            ([Node::Run { set, least, most }, rest @ ..], _) => {
                let mut end = at;
                for c in self.text[at..].chars().take(*most) {
                    if !set.has(c)? {
                        break;
                    }
                    // One locale counts bytes and another characters, which is all the same only to a star.
                    (c.is_ascii() || (*least, *most) == (0, usize::MAX)).then_some(())?;
                    end += c.len_utf8();
                }
                self.steps += end - at;
                for end in (at + least..=end).rev() {
                    if self.text.is_char_boundary(end) {
                        self.attempt(rest, open, end, depth + 1)?;
                    }
                }
            }
            ([Node::Group { .. }, ..], _) => {
                return self.enter(&Open { nodes, start: at, rounds: 0, outer: open }, depth);
            }
        }
        Some(())
    }

    /// Tries one more round of a group, and then what follows the group.
    fn enter(&mut self, open: &Open, depth: usize) -> Option<()> {
        let [Node::Group { branches, least, most, .. }, rest @ ..] = open.nodes else { return None };
        for branch in branches.iter().filter(|_| open.rounds < *most) {
            self.attempt(branch, Some(open), open.start, depth + 1)?;
        }
        if open.rounds >= *least { self.attempt(rest, open.outer, open.start, depth + 1) } else { Some(()) }
    }

    /// Ends a round of a group.
    fn close(&mut self, open: &Open, at: usize, depth: usize) -> Option<()> {
        let [Node::Group { number, .. }, rest @ ..] = open.nodes else { return None };
        let earlier = number.map(|number| (number, self.groups[number].replace(open.start..at)));
        // After an empty round, further rounds could be empty too.
        let is_certain = match at == open.start {
            true => self.attempt(rest, open.outer, at, depth + 1),
            false => self.enter(&Open { start: at, rounds: open.rounds + 1, ..*open }, depth),
        };
        if let Some((number, range)) = earlier {
            self.groups[number] = range;
        }
        is_certain
    }

    fn matched(&mut self, end: usize) {
        match &mut self.best {
            None => self.best = Some((end, Some(self.groups.clone()))),
            Some((longest, _)) if end < *longest => {}
            // Without choices, the greediest way to a given end is the one that POSIX asks for.
            Some((longest, groups)) if end == *longest => {
                groups.take_if(|groups| self.regex.has_choices && *groups != self.groups);
            }
            Some(best) => *best = (end, Some(self.groups.clone())),
        }
    }
}
