//! A call's words, sorted into options and operands.

use crate::formats::shell::{self, Argument, Call, Text};

pub struct Line<'a> {
    call: &'a Call<'a>,
    /// Each with its value, if it takes one. An option whose name is not known is left out.
    options: Vec<(String, Text)>,
    pub operands: Vec<&'a Argument>,
}

impl<'a> Line<'a> {
    /// `with_value` are the options that take one, as `-o` or `--output`.
    pub fn new(call: &'a Call, with_value: &[&str]) -> Self {
        let (mut line, mut words) = (Self { call, options: Vec::new(), operands: Vec::new() }, call.arguments.iter());
        while let Some(word) = words.next() {
            let (text, start) = (word.written(), word.written().start());
            let mut next = || words.next().map(|value| value.written().clone()).unwrap_or_default();
            if start.starts_with("--") {
                let option = match start.split_once('=') {
                    Some((name, value)) => Some((name, text.with_start(value))),
                    None => text
                        .known()
                        .map(|name| (name, if with_value.contains(&name) { next() } else { Text::default() })),
                };
                line.options.extend(option.map(|(name, value)| (name.to_owned(), value)));
            } else if start.starts_with('-') && !text.is("-") {
                for (at, letter) in start.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    if with_value.contains(&&*name) {
                        let rest = text.with_start(&start[at + letter.len_utf8()..]);
                        line.options.push((name, if rest.is("") { next() } else { rest }));
                        break;
                    }
                    line.options.push((name, Text::default()));
                }
            } else {
                line.operands.push(word);
            }
        }
        line
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &Text)> {
        self.options.iter().map(|(name, value)| (&**name, value))
    }

    pub fn count_of_options(&self) -> usize {
        self.options.len()
    }

    pub fn value(&self, names: &[&str]) -> Option<&Text> {
        self.options.iter().rfind(|(name, _)| names.contains(&&**name)).map(|(_, value)| value)
    }

    pub fn values<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = &'s Text> {
        self.options.iter().filter(|(name, _)| names.contains(&&**name)).map(|(_, value)| value)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.value(names).is_some()
    }

    /// The operands as they are written.
    pub fn words(&self) -> impl Iterator<Item = &'a Text> {
        self.operands.iter().map(|word| word.written())
    }

    /// The operands, with `None` for each that is not wholly known.
    pub fn known_words(&self) -> Vec<Option<&'a str>> {
        self.words().map(Text::known).collect()
    }

    pub fn path(&self, written: &Text) -> Text {
        shell::absolute(self.call.directory, written)
    }
}
