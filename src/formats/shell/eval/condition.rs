//! `test`, `[` and `[[`. `None` is an answer that is not known.

use super::Shell;
use super::state::Item;
use crate::formats::shell::syntax::{Test, Unary};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::world::Argument;

const BINARY: [&str; 14] = ["=", "==", "!=", "<", ">", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"];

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
                        let groups = shell.groups(&left, &pattern);
                        shell.state.set_items("BASH_REMATCH", groups.clone().unwrap_or(vec![Item::any()]));
                        groups.map(|groups| !groups.is_empty())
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

    fn groups(&mut self, text: &Text, pattern: &Text) -> Option<Vec<Item>> {
        let regex = self.regexes.get(pattern.known()?, true, false, &mut self.work)?;
        let Some(groups) = regex.captures(text.known()?) else { return Some(Vec::new()) };
        Some(groups.iter().map(|group| Item::one(Text::from(group.map_or("", |group| group.as_str())))).collect())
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
            [left, operator, right] if BINARY.contains(&operator.raw()) => self.binary(left, operator.raw(), right),
            [left, operator, right] if operator.raw() == "-a" => Ok(both(not(left.is_empty()), not(right.is_empty()))),
            [left, operator, right] if operator.raw() == "-o" => {
                Ok(either(not(left.is_empty()), not(right.is_empty())))
            }
            [first, rest @ ..] if first.raw() == "!" && rest.len() < 4 => self.by_count(rest).map(not),
            _ => self
                .alternatives(&mut words)
                .and_then(|holds| if words.is_empty() { Ok(holds) } else { Err(Malformed) }),
        }
    }

    fn alternatives(&mut self, words: &mut &[&Text]) -> Answer {
        let (mut any, mut all) = (Some(false), self.primary(words)?);
        while let [operator, rest @ ..] = *words {
            match operator.raw() {
                "-a" => {}
                "-o" => (any, all) = (either(any, all), Some(true)),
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
        match (first.raw(), rest, Unary::named(first.raw())) {
            ("!", ..) => self.primary(words).map(not),
            ("(", ..) => {
                let holds = self.alternatives(words)?;
                words.split_off_first().filter(|word| word.raw() == ")").map(|_| holds).ok_or(Malformed)
            }
            (_, [operator, right, rest @ ..], _) if BINARY.contains(&operator.raw()) => {
                *words = rest;
                self.binary(first, operator.raw(), right)
            }
            (_, [operand, rest @ ..], Some(operator)) => {
                *words = rest;
                Ok(self.unary(operator, operand))
            }
            _ => Ok(not(first.is_empty())),
        }
    }
}
