//! `test`, `[` and `[[`. `None` is an answer that is not known.

use std::ops::Range;

use super::Shell;
use super::state::Item;
use crate::formats::shell::syntax::{Test, Unary};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::tools::regex::{Flavour, Regex, Syntax};
use crate::formats::shell::world::Argument;

const BINARY: [&str; 14] = ["=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

fn binary_operator(word: &Text) -> Option<&str> {
    word.known().filter(|operator| BINARY.contains(operator))
}

fn not(holds: Option<bool>) -> Option<bool> {
    holds.map(|holds| !holds)
}

fn both(one: Option<bool>, other: Option<bool>) -> Option<bool> {
    if one == Some(false) || other == Some(false) { Some(false) } else { one.and(other) }
}

fn either(one: Option<bool>, other: Option<bool>) -> Option<bool> {
    not(both(not(one), not(other)))
}

fn compare(left: i64, operator: &str, right: i64) -> Option<bool> {
    Some(match operator {
        "-eq" => left == right,
        "-ne" => left != right,
        "-lt" => left < right,
        "-le" => left <= right,
        "-gt" => left > right,
        "-ge" => left >= right,
        _ => return None,
    })
}

/// `test` was given words that make no expression.
struct Malformed;

type Answer = Result<Option<bool>, Malformed>;

impl Shell<'_> {
    fn unary(&mut self, operator: Unary, text: &Text) -> Option<bool> {
        match operator {
            Unary::Empty => text.is_empty(),
            Unary::NotEmpty => not(text.is_empty()),
            Unary::IsSet => {
                self.lookup(text.known()?).first().map_or(Some(false), |item| (!item.is_loose).then_some(true))
            }
            Unary::File(_) if text.is_empty()? => Some(false),
            Unary::File(test) => {
                let path = self.path(text);
                self.world.test(path.known()?, test)
            }
            Unary::Other => None,
        }
    }

    pub(super) fn extended_test(&mut self, test: &Test) -> Option<bool> {
        self.nested(|shell| match test {
            Test::And(left, right) | Test::Or(left, right) => {
                let (is_and, left) = (matches!(test, Test::And(..)), shell.extended_test(left));
                match left == Some(!is_and) {
                    true => left,
                    false => (if is_and { both } else { either })(left, shell.extended_test(right)),
                }
            }
            Test::Not(inner) => not(shell.extended_test(inner)),
            Test::Unary(operator, word) => {
                let text = shell.text(&word.parts);
                shell.unary(*operator, &text)
            }
            Test::Binary(left, operator, right) => {
                let left = shell.text(&left.parts);
                match operator.as_str() {
                    "=" | "==" => shell.matches(&left, &right.parts),
                    "!=" => not(shell.matches(&left, &right.parts)),
                    "=~" => {
                        let pattern = shell.escaped(&right.parts, regex::escape);
                        let (holds, groups) = shell.regex_test(&left, &pattern).unzip();
                        shell.state.set_items("BASH_REMATCH", groups.unwrap_or(vec![Item::any()]));
                        holds
                    }
                    "<" | ">" => {
                        let right = shell.text(&right.parts);
                        shell.binary(&left, operator, &right).ok()?
                    }
                    _ => compare(shell.calculate(&left)?, operator, shell.number(&right.parts)?),
                }
            }
        })?
    }

    /// Whether `text` matches, and then what `BASH_REMATCH` holds.
    fn regex_test(&mut self, text: &Text, pattern: &Text) -> Option<(bool, Vec<Item>)> {
        let syntax = Syntax { flavour: Flavour::Bash, is_extended: true, ignores_case: false };
        let (regex, text) = (Regex::new(&[pattern.known()?], syntax)?, text.known()?);
        let Some(found) = regex.find(text, &mut self.work)? else { return Some((false, Vec::new())) };
        let item = |range: Option<_>| Item::one(Text::from(range.map_or("", |range: Range<usize>| &text[range])));
        let groups = found.groups.map_or(vec![Item::any()], |groups| groups.into_iter().map(item).collect());
        Some((true, [item(Some(found.range))].into_iter().chain(groups).collect()))
    }

    fn binary(&mut self, left: &Text, operator: &str, right: &Text) -> Answer {
        Ok(match (operator, left.known().zip(right.known())) {
            ("=", _) => left.equals(right),
            ("==", _) => self.if_bash(left.equals(right)),
            ("!=", _) => not(left.equals(right)),
            (_, None) | ("-nt" | "-ot" | "-ef", _) => None,
            ("<", Some((left, right))) => Some(left < right),
            (">", Some((left, right))) => Some(left > right),
            (_, Some((left, right))) => {
                let number = |text: &str| text.trim().parse().map_err(|_| Malformed);
                compare(number(left)?, operator, number(right)?)
            }
        })
    }

    pub(super) fn test(&mut self, arguments: &[Argument]) -> Status {
        if arguments.iter().any(|argument| argument.is_loose) || arguments.len() > 64 {
            return Status::Unknown;
        }
        let words: Vec<&Text> = arguments.iter().map(|argument| &argument.text).collect();
        match self.by_count(&words) {
            Ok(holds) => holds.into(),
            Err(Malformed) if words.iter().all(|word| word.known().is_some()) => Status::Code(2),
            Err(Malformed) => Status::Unknown,
        }
    }

    /// Up to four words are read by how many they are, as POSIX has it.
    fn by_count(&mut self, mut words: &[&Text]) -> Answer {
        match words {
            [] => Ok(Some(false)),
            [only] => Ok(not(only.is_empty())),
            [left, operator, right] if let Some(operator) = binary_operator(operator) => {
                self.binary(left, operator, right)
            }
            [left, operator, right] if operator.is("-a") => Ok(both(not(left.is_empty()), not(right.is_empty()))),
            [left, operator, right] if operator.is("-o") => Ok(either(not(left.is_empty()), not(right.is_empty()))),
            [first, rest @ ..] if first.is("!") && rest.len() < 4 => self.by_count(rest).map(not),
            _ => self
                .alternatives(&mut words)
                .and_then(|holds| if words.is_empty() { Ok(holds) } else { Err(Malformed) }),
        }
    }

    fn alternatives(&mut self, words: &mut &[&Text]) -> Answer {
        let (mut any, mut all) = (Some(false), self.primary(words)?);
        while let [operator, rest @ ..] = *words {
            match operator.known() {
                Some("-a") => {}
                Some("-o") => (any, all) = (either(any, all), Some(true)),
                _ => break,
            }
            *words = rest;
            all = both(all, self.primary(words)?);
        }
        Ok(either(any, all))
    }

    fn primary(&mut self, words: &mut &[&Text]) -> Answer {
        let [first, rest @ ..] = *words else { return Err(Malformed) };
        *words = rest;
        match (first.known(), rest, first.known().and_then(Unary::named)) {
            (Some("!"), ..) => self.primary(words).map(not),
            (Some("("), ..) => {
                let holds = self.alternatives(words)?;
                words.split_off_first().filter(|word| word.is(")")).map(|_| holds).ok_or(Malformed)
            }
            (_, [operator, right, rest @ ..], _) if let Some(operator) = binary_operator(operator) => {
                *words = rest;
                self.binary(first, operator, right)
            }
            (_, [operand, rest @ ..], Some(operator)) => {
                *words = rest;
                Ok(self.unary(operator, operand))
            }
            _ => Ok(not(first.is_empty())),
        }
    }
}
