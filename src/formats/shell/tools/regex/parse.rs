//! Reads a pattern. What is wrong, is left open by POSIX and GNU, or needs a locale gives `None`.

use super::{Beyond, Edge, Node, Regex, Set};
use crate::formats::shell::glob;

const PATTERN_BYTES: usize = 1024;
const NESTING: usize = 16;

/// The program that reads a pattern. Each has its own use for a backslash.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    Grep,
    /// As `grep -F`.
    Fixed,
    Sed,
    Bash,
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub flavour: Flavour,
    pub is_extended: bool,
    pub ignores_case: bool,
}

pub fn patterns(patterns: &[&str], syntax: Syntax) -> Option<Regex> {
    let regex = Regex { nodes: Vec::new(), groups: 0, has_choices: patterns.len() > 1, has_word_edges: false };
    let (mut parser, mut branches) = (Parser { rest: "", syntax, regex }, Vec::new());
    for pattern in patterns {
        (pattern.is_ascii() && pattern.len() <= PATTERN_BYTES).then_some(())?;
        if syntax.flavour == Flavour::Fixed {
            branches.push(pattern.chars().map(|c| parser.literal(c)).collect());
            continue;
        }
        parser.rest = pattern;
        branches.extend(parser.branches(0)?);
        parser.rest.is_empty().then_some(())?;
    }
    Some(Regex { nodes: vec![Node::Group { number: None, branches, least: 1, most: 1 }], ..parser.regex })
}

fn bits(low: char, high: char) -> u128 {
    (low..=high).filter(char::is_ascii).fold(0, |bits, c| bits | 1 << u32::from(c))
}

fn class(name: &str) -> Option<Set> {
    let beyond = match name {
        "digit" | "xdigit" => Beyond::None,
        "space" | "blank" => Beyond::Spaces,
        _ => Beyond::Any,
    };
    let ascii = glob::class(name)?.iter().fold(0, |all, (low, high)| all | bits(*low, *high));
    Some(Set { ascii, beyond, is_negated: false })
}

/// The character that sed makes of a backslash and `letter`.
fn control(letter: char) -> Option<char> {
    [('n', '\n'), ('t', '\t'), ('r', '\r')].into_iter().find(|(own, _)| *own == letter).map(|(_, control)| control)
}

struct Parser<'a> {
    rest: &'a str,
    syntax: Syntax,
    regex: Regex,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next();
        self.rest = chars.as_str();
        c
    }

    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// What follows `sign`, if that comes next as an operator. The basic syntax wants a backslash before it.
    fn after_operator(&self, sign: char) -> Option<&'a str> {
        (if self.syntax.is_extended { self.rest } else { self.rest.strip_prefix('\\')? }).strip_prefix(sign)
    }

    fn take_operator(&mut self, sign: char) -> bool {
        self.after_operator(sign).map(|rest| self.rest = rest).is_some()
    }

    fn is_at_end_of_branch(&self) -> bool {
        self.rest.is_empty() || self.after_operator('|').or(self.after_operator(')')).is_some()
    }

    fn branches(&mut self, depth: usize) -> Option<Vec<Vec<Node>>> {
        let mut branches = Vec::new();
        loop {
            let mut nodes = Vec::new();
            while !self.is_at_end_of_branch() {
                let node = self.atom(&nodes, depth)?;
                nodes.push(self.repeated(node)?);
            }
            branches.push(nodes);
            if !self.take_operator('|') {
                return Some(branches);
            }
            self.regex.has_choices = true;
        }
    }

    /// `before` is what its branch has so far.
    fn atom(&mut self, before: &[Node], depth: usize) -> Option<Node> {
        if self.take_operator('(') {
            let number = Some(self.regex.groups);
            self.regex.groups += 1;
            let branches = (depth < NESTING).then(|| self.branches(depth + 1))??;
            return self.take_operator(')').then_some(Node::Group { number, branches, least: 1, most: 1 });
        }
        if ['+', '?', '{'].into_iter().any(|sign| self.after_operator(sign).is_some()) {
            return None;
        }
        let is_extended = self.syntax.is_extended;
        Some(match self.next()? {
            '^' if is_extended || before.is_empty() => Node::Edge(Edge::Start),
            '$' if is_extended || self.is_at_end_of_branch() => Node::Edge(Edge::End),
            '*' if is_extended || !matches!(before, [] | [Node::Edge(Edge::Start)]) => return None,
            '.' => self.one_of(Set { is_negated: true, ..Set::default() }),
            '[' => {
                let set = self.bracket()?;
                self.one_of(set)
            }
            '\\' => self.escape()?,
            c => self.literal(c),
        })
    }

    fn escape(&mut self) -> Option<Node> {
        let c = self.next()?;
        let word = || class("alnum").map(|set| Set { ascii: set.ascii | bits('_', '_'), ..set });
        Some(match c {
            's' | 'S' => self.one_of(Set { is_negated: c == 'S', ..class("space")? }),
            'w' | 'W' => self.one_of(Set { is_negated: c == 'W', ..word()? }),
            'b' | '<' | '>' if self.syntax.flavour != Flavour::Bash => {
                self.regex.has_word_edges = true;
                Node::Edge(match c {
                    '<' => Edge::WordStart,
                    '>' => Edge::WordEnd,
                    _ => Edge::Word,
                })
            }
            'n' | 't' | 'r' if self.syntax.flavour == Flavour::Sed => self.literal(control(c)?),
            '<' | '>' | '`' | '\'' => return None,
            '}' if !self.syntax.is_extended => return None,
            _ if c.is_ascii_alphanumeric() => return None,
            _ => self.literal(c),
        })
    }

    fn literal(&self, c: char) -> Node {
        self.one_of(Set { ascii: bits(c, c), ..Set::default() })
    }

    fn one_of(&self, mut set: Set) -> Node {
        let (lower, upper) = (set.ascii & bits('a', 'z'), set.ascii & bits('A', 'Z'));
        if self.syntax.ignores_case && lower | upper != 0 {
            set.ascii |= lower >> 32 | upper << 32;
            set.beyond = Beyond::Any;
        }
        Node::Run { set, least: 1, most: 1 }
    }

    /// Reads what follows a `[`.
    fn bracket(&mut self) -> Option<Set> {
        let mut set = Set { is_negated: self.take("^"), ..Set::default() };
        // grep and sed refuse `[:space:]`, which is meant as `[[:space:]]`.
        (!self.rest.starts_with(':') || !self.rest.split(']').next()?.get(1..)?.ends_with(':')).then_some(())?;
        let length = self.rest.len();
        while self.rest.len() == length || !self.take("]") {
            let is_first = self.rest.len() == length;
            let part = if self.take("[:") {
                let (name, rest) = self.rest.split_once(":]")?;
                self.rest = rest;
                class(name)?
            } else {
                let low = self.member()?;
                (low != '-' || is_first || self.rest.starts_with(']')).then_some(())?;
                if !self.rest.starts_with("-]") && self.take("-") {
                    let high = self.member()?;
                    // Only digits, and letters of one case, stand in the same order in every locale.
                    let is_within = |(first, last): &(char, char)| *first <= low && low <= high && high <= *last;
                    [('0', '9'), ('a', 'z'), ('A', 'Z')].iter().find(|range| is_within(range))?;
                    Set { ascii: bits(low, high), beyond: Beyond::Any, is_negated: false }
                } else {
                    Set { ascii: bits(low, low), ..Set::default() }
                }
            };
            (set.ascii, set.beyond) = (set.ascii | part.ascii, set.beyond.max(part.beyond));
        }
        Some(set)
    }

    /// One character in brackets.
    fn member(&mut self) -> Option<char> {
        match (self.next()?, self.syntax.flavour) {
            ('[', _) if self.rest.starts_with(['.', '=', ':']) => None,
            ('\\', Flavour::Bash) => None,
            ('\\', Flavour::Sed) if self.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '\\') => {
                control(self.next()?)
            }
            (c, _) => Some(c),
        }
    }

    /// `node` with the `*`, `+`, `?` or bounds that follow it.
    fn repeated(&mut self, mut node: Node) -> Option<Node> {
        let (Node::Run { least, most, .. } | Node::Group { least, most, .. }) = &mut node else { return Some(node) };
        (*least, *most) = if self.take("*") {
            (0, usize::MAX)
        } else if self.take_operator('+') {
            (1, usize::MAX)
        } else if self.take_operator('?') {
            (0, 1)
        } else if self.take_operator('{') {
            self.bounds()?
        } else {
            return Some(node);
        };
        self.regex.has_choices |= matches!(node, Node::Group { .. });
        Some(node)
    }

    fn bounds(&mut self) -> Option<(usize, usize)> {
        let (inner, rest) = self.rest.split_once(if self.syntax.is_extended { "}" } else { "\\}" })?;
        self.rest = rest;
        let number = |text: &str| crate::formats::shell::tools::count(text).filter(|count| *count <= 255);
        let (least, most) = inner.split_once(',').unwrap_or((inner, inner));
        let (least, most) = (number(least)?, if most.is_empty() { usize::MAX } else { number(most)? });
        (least <= most && most > 0).then_some((least, most))
    }
}
