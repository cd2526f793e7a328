//! Words with quotes and variables but no commands, as a Dockerfile's ENV and a .bazelrc have them.

use std::ops::Range;

use super::{expand, until_closed};

pub struct Word {
    pub text: String,
    pub range: Range<usize>,
}

pub type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The words of an ENV, ARG or LABEL.
    Dockerfile,
    /// The same, to come out in the syntax of a spec's `env`: unknown references stay, and a plain dollar sign is escaped.
    Spec,
}

/// The words of `text` with their quotes taken off.
pub fn words(text: &str, mode: Mode, lookup: Lookup) -> Vec<Word> {
    let mut reader = Reader { rest: text, mode, lookup, budget: crate::model::limits::TEXT_BYTES as usize };
    let mut result = Vec::new();
    loop {
        reader.rest = reader.rest.trim_start();
        if reader.eat_continuation() {
            continue;
        }
        if reader.rest.is_empty() {
            return result;
        }
        let (start, word) = (text.len() - reader.rest.len(), reader.word());
        result.push(Word { text: word, range: start..text.len() - reader.rest.len() });
    }
}

struct Reader<'a> {
    rest: &'a str,
    mode: Mode,
    lookup: Lookup<'a>,
    /// How many more bytes variables may expand to.
    budget: usize,
}

fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

impl Reader<'_> {
    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).inspect(|rest| self.rest = rest).is_some()
    }

    fn eat_continuation(&mut self) -> bool {
        self.eat("\\\n") || self.eat("\\\r\n")
    }

    fn word(&mut self) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while self.rest.starts_with(|c: char| is_quoted || !c.is_whitespace()) {
            if self.eat_continuation() {
                continue;
            }
            match self.next() {
                Some('"') => is_quoted = !is_quoted,
                Some('\'') if !is_quoted => {
                    let (literal, rest) = self.rest.split_once('\'').unwrap_or((self.rest, ""));
                    word += &if self.mode == Mode::Spec { literal.replace('$', "\\$") } else { literal.to_owned() };
                    self.rest = rest;
                }
                Some('\\') if self.mode == Mode::Spec && self.eat("$") => word += "\\$",
                Some('\\') if !is_quoted || self.rest.starts_with(['"', '$', '\\', '`']) => word.extend(self.next()),
                Some('$') => word += &self.reference(),
                other => word.extend(other),
            }
        }
        word
    }

    fn value(&mut self, name: &str) -> Option<String> {
        let value = (self.lookup)(name)?;
        self.budget = self.budget.checked_sub(value.len())?;
        Some(value)
    }

    /// What follows a dollar sign.
    fn reference(&mut self) -> String {
        let (inner, rest) = match self.eat("{") {
            true => until_closed(self.rest).unwrap_or((self.rest, "")),
            false => self.rest.split_at(name_length(self.rest)),
        };
        self.rest = rest;
        if inner.is_empty() {
            return "$".to_owned();
        }
        let (name, modifier) = inner.split_at(name_length(inner));
        let value = match self.value(name) {
            None if self.mode == Mode::Spec => return format!("${{{inner}}}"),
            value => value.unwrap_or_default(),
        };
        let mut other = |text: &str| expand(text, &mut |name| self.value(name));
        let replaced = |rule: &str, count| {
            let (old, new) = rule.split_once('/').unwrap_or((rule, ""));
            value.replacen(old.trim_start_matches('\\'), new, count)
        };
        match (modifier.split_at_checked(2), modifier.strip_prefix('/')) {
            (Some((":-" | ":=", default)), _) if value.is_empty() => other(default),
            (Some((":+", alternative)), _) => other(if value.is_empty() { "" } else { alternative }),
            (Some(("//", rule)), _) => replaced(rule, usize::MAX),
            (_, Some(rule)) => replaced(rule, 1),
            _ => super::glob::strip(&value, modifier).unwrap_or(&value).to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, mode: Mode) -> Vec<String> {
        words(text, mode, &mut |name| (name == "V").then(|| "12.3.1".to_owned()))
            .into_iter()
            .map(|word| word.text)
            .collect()
    }

    #[test]
    fn reads_words_as_a_dockerfile_does() {
        let text = "A=\"b c\" '$V' \\\n ${V/./-} ${V%.*} ${V##*.} ${W:-$V} $(id)";
        assert_eq!(read(text, Mode::Dockerfile), ["A=b c", "$V", "12-3.1", "12.3", "1", "12.3.1", "$(id)"]);
        assert_eq!(read("$W/$V '$V'", Mode::Spec), ["${W}/12.3.1", "\\$V"]);
    }
}
