//! The shell's patterns, as `case` and `${name#pattern}` match them.

use super::text::Text;

enum Token {
    Char(char),
    Any,
    Star,
    Set { ranges: Vec<(char, char)>, is_negated: bool },
}

pub struct Glob(Vec<Token>);

/// The ranges of a class such as `[:digit:]`, in the C locale.
pub fn class(name: &str) -> Option<&'static [(char, char)]> {
    Some(match name {
        "digit" => &[('0', '9')],
        "lower" => &[('a', 'z')],
        "upper" => &[('A', 'Z')],
        "alpha" => &[('A', 'Z'), ('a', 'z')],
        "alnum" => &[('0', '9'), ('A', 'Z'), ('a', 'z')],
        "xdigit" => &[('0', '9'), ('A', 'F'), ('a', 'f')],
        "space" => &[('\t', '\r'), (' ', ' ')],
        "blank" => &[('\t', '\t'), (' ', ' ')],
        "punct" => &[('!', '/'), (':', '@'), ('[', '`'), ('{', '~')],
        _ => return None,
    })
}

/// A pattern that matches only `text`.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])).collect()
}

/// Reads what follows a `[`, and gives the rest too.
fn set(text: &str) -> Option<(Token, &str)> {
    let inner = text.strip_prefix(['!', '^']);
    let (mut rest, mut ranges) = (inner.unwrap_or(text), Vec::new());
    let next = |rest: &mut &str| {
        let mut chars = rest.strip_prefix('\\').unwrap_or(rest).chars();
        let c = chars.next();
        *rest = chars.as_str();
        c
    };
    loop {
        if !ranges.is_empty()
            && let Some(after) = rest.strip_prefix(']')
        {
            return Some((Token::Set { ranges, is_negated: inner.is_some() }, after));
        }
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            ranges.extend(class(name)?);
            rest = after;
            continue;
        }
        let low = next(&mut rest)?;
        let high = match rest.strip_prefix('-').filter(|after| !after.starts_with(']')) {
            Some(after) => {
                rest = after;
                next(&mut rest)?
            }
            None => low,
        };
        ranges.push((low, high));
    }
}

impl Glob {
    /// `None` for a pattern that is very long, or is one of bash's extended ones.
    pub fn new(pattern: &str) -> Option<Self> {
        if pattern.len() > 8192 {
            return None;
        }
        let (mut tokens, mut chars) = (Vec::new(), pattern.chars());
        while let Some(c) = chars.next() {
            tokens.push(match c {
                '*' | '?' | '+' | '@' | '!' if chars.as_str().starts_with('(') => return None,
                '*' => Token::Star,
                '?' => Token::Any,
                '\\' => Token::Char(chars.next().unwrap_or(c)),
                '[' if chars.as_str().contains(']') => {
                    let (token, rest) = set(chars.as_str())?;
                    chars = rest.chars();
                    token
                }
                _ => Token::Char(c),
            });
        }
        Some(Self(tokens))
    }

    /// Whether it matches the whole of a plain text.
    pub fn is_match(&self, text: &str) -> bool {
        self.lengths(text.chars(), &mut { usize::MAX }).is_some_and(|lengths| lengths.last() == Some(&text.len()))
    }

    pub fn reversed(mut self) -> Self {
        self.0.reverse();
        self
    }

    /// The lengths in bytes of the starts of `text` that match, shortest first. `None` once `work` is used up.
    pub fn lengths(&self, text: impl Iterator<Item = char>, work: &mut usize) -> Option<Vec<usize>> {
        self.sizes(text.map(Some), false, work)
    }

    /// The same for text with unknown parts, each of which counts as a byte. With `is_hopeful`, an unknown part is
    /// whatever suits; without, only a star matches it.
    fn sizes(
        &self,
        text: impl Iterator<Item = Option<char>>,
        is_hopeful: bool,
        work: &mut usize,
    ) -> Option<Vec<usize>> {
        let enter = |states: &mut Vec<usize>, mut state: usize| loop {
            if states.last().is_none_or(|last| *last < state) {
                states.push(state);
            }
            match self.0.get(state) {
                Some(Token::Star) => state += 1,
                _ => break,
            }
        };
        let (mut states, mut length, mut lengths) = (Vec::new(), 0, Vec::new());
        enter(&mut states, 0);
        lengths.extend((states.last() == Some(&self.0.len())).then_some(0));
        for c in text {
            let Some(&first) = states.first() else { break };
            *work = work.checked_sub(states.len() * states.len())?;
            let before = std::mem::take(&mut states);
            if c.is_none() && is_hopeful {
                states.extend(first..=self.0.len());
            }
            for state in before {
                match (self.0.get(state), c) {
                    (Some(Token::Star), _) => enter(&mut states, state),
                    (Some(Token::Any), Some(_)) => enter(&mut states, state + 1),
                    (Some(Token::Char(wanted)), Some(c)) if *wanted == c => enter(&mut states, state + 1),
                    (Some(Token::Set { ranges, is_negated }), Some(c))
                        if ranges.iter().any(|(low, high)| (*low..=*high).contains(&c)) != *is_negated =>
                    {
                        enter(&mut states, state + 1)
                    }
                    _ => {}
                }
            }
            length += c.map_or(1, char::len_utf8);
            lengths.extend((states.last() == Some(&self.0.len())).then_some(length));
        }
        Some(lengths)
    }

    pub fn matches(&self, text: &Text, work: &mut usize) -> Option<bool> {
        let mut whole = |is_hopeful| Some(self.sizes(text.symbols(), is_hopeful, work)?.last() == Some(&text.size()));
        let (must, may) = (whole(false)?, whole(true)?);
        (must == may).then_some(must)
    }
}

/// `text` after a modifier such as `%.*` or `##*/`. `None` for any other.
pub fn strip<'a>(text: &'a str, modifier: &str) -> Option<&'a str> {
    let sign = modifier.chars().next().filter(|sign| "#%".contains(*sign))?;
    let longest = modifier[1..].strip_prefix(sign);
    let (glob, work) =
        (Glob::new(longest.unwrap_or(&modifier[1..]))?, &mut crate::model::limits::SHELL_STEPS.to_owned());
    let lengths = match sign {
        '#' => glob.lengths(text.chars(), work)?,
        _ => glob.reversed().lengths(text.chars().rev(), work)?,
    };
    let length = *if longest.is_some() { lengths.last() } else { lengths.first() }?;
    Some(if sign == '#' { &text[length..] } else { &text[..text.len() - length] })
}
