//! `$name`, and all the forms of `${name...}`.

use super::state::Item;
use super::words::Chunk;
use super::{Dialect, Jump, Shell};
use crate::formats::shell::glob::Glob;
use crate::formats::shell::syntax::{End, Fallback, Name, Operation, Parameter, Part};
use crate::formats::shell::text::{Status, Text};
use crate::model::is_variable_name;

/// What a shell sets by itself, and whose value is not known here.
const AUTOMATIC: [&str; 19] = [
    "$",
    "!",
    "-",
    "_",
    "RANDOM",
    "SECONDS",
    "LINENO",
    "PPID",
    "UID",
    "EUID",
    "HOSTNAME",
    "OLDPWD",
    "SHLVL",
    "FUNCNAME",
    "BASH_VERSINFO",
    "BASHPID",
    "PIPESTATUS",
    "MACHTYPE",
    "SHELL",
];

/// The item at `index`: none past the end, and any where a loose one comes before it.
fn nth(items: &[Item], index: usize) -> Vec<Item> {
    match items.iter().take(index).find(|item| item.is_loose) {
        Some(loose) => vec![Item { text: loose.text.obscured(), is_loose: true }],
        None => items.get(index).cloned().into_iter().collect(),
    }
}

fn count(items: &[Item]) -> Text {
    if items.iter().any(|item| item.is_loose) { Text::unknown() } else { Text::from(items.len().to_string()) }
}

/// The part of `length` things that an offset and a length name, either of which may count from the end.
fn slice(length: usize, offset: i64, most: Option<i64>) -> Option<std::ops::Range<usize>> {
    let length = i64::try_from(length).ok()?;
    let start = if offset < 0 { length + offset } else { offset };
    if !(0..=length).contains(&start) {
        return Some(0..0);
    }
    let end = most.map_or(length, |most| if most < 0 { length + most } else { start.saturating_add(most).min(length) });
    (start <= end).then_some(usize::try_from(start).ok()?..usize::try_from(end).ok()?)
}

/// The lengths of the matches at one end of `text`, shortest first. The pattern is reversed for the back.
fn at_end(glob: &Glob, text: &str, end: End, work: &mut usize) -> Option<Vec<usize>> {
    match end {
        End::Front => glob.lengths(text.chars(), work),
        End::Back => glob.lengths(text.chars().rev(), work),
    }
}

fn replace_end(text: &str, end: End, length: Option<&usize>, with: &str) -> String {
    match (length, end) {
        (None, _) => text.to_owned(),
        (Some(length), End::Front) => format!("{with}{}", &text[*length..]),
        (Some(length), End::Back) => format!("{}{with}", &text[..text.len() - length]),
    }
}

fn replace(glob: &Glob, mut rest: &str, with: &str, is_global: bool, work: &mut usize) -> Option<String> {
    let mut result = String::new();
    if rest.is_empty() && glob.matches(&"x".into(), work)? && glob.matches(&"".into(), work)? {
        return Some(with.to_owned());
    }
    while let Some(c) = rest.chars().next() {
        match glob.lengths(rest.chars(), work)?.pop().filter(|length| *length > 0) {
            Some(length) => {
                *work = work.checked_sub(with.len())?;
                result.push_str(with);
                rest = &rest[length..];
                if !is_global {
                    break;
                }
            }
            None => {
                result.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
    }
    Some(result + rest)
}

impl Shell<'_> {
    /// All the items of a variable, a positional parameter or a special one.
    pub(super) fn lookup(&mut self, name: &str) -> Vec<Item> {
        if !self.looked_up.contains(name) {
            self.looked_up.insert(name.to_owned());
        }
        let is_bash = self.context.dialect == Dialect::Bash;
        let one = |text: Text| vec![Item::one(text)];
        let items = match (name, self.state.variable(name), name.parse::<usize>()) {
            ("PWD", ..) => one(self.state.directory.clone()),
            (_, Some(variable), _) => variable.items.clone(),
            (_, _, Ok(0)) => one(self.context.program.clone()),
            (_, _, Ok(number)) => nth(&self.state.parameters, number - 1),
            ("#", ..) => one(count(&self.state.parameters)),
            ("?", ..) => one(match self.state.status {
                Status::Code(code) => Text::from(code.to_string()),
                Status::Presumed | Status::Unknown => Text::unknown(),
            }),
            ("BASH_SOURCE", ..) if is_bash => vec![Item::one(self.context.file.clone()), Item::any()],
            ("BASH_VERSION", ..) if is_bash => one(Text::unknown().then(".").then_unknown()),
            ("BASH", ..) if is_bash => one(Text::unknown().then("/bash")),
            ("OSTYPE", ..) if is_bash => one(Text::from("linux-gnu")),
            ("HOSTTYPE", ..) if is_bash => one(Text::from(self.world.platform().machine())),
            ("HOME", ..) => one(Text::unknown()),
            _ if AUTOMATIC.contains(&name) => vec![Item::any()],
            _ => self.state.absent().items,
        };
        self.spend(items.iter().map(|item| 32 + item.text.size()).sum());
        items
    }

    fn selected(&mut self, parameter: &Parameter) -> Vec<Item> {
        let items = match &parameter.name {
            Name::Plain(name) => {
                let is_plain = !matches!(parameter.operation, Operation::IfUnset { .. }) && is_variable_name(name);
                let is_doubted = self.doubts_unset && is_plain && self.state.variable(name).is_none();
                let items = nth(&self.lookup(name), 0);
                if items.is_empty() && is_doubted { vec![Item::any()] } else { items }
            }
            Name::All { array: Some(name), .. } => self.lookup(name),
            Name::All { array: None, .. } => self.state.parameters.clone(),
            Name::Element(name, index) => {
                let items = self.lookup(name);
                let index = self.number(index).and_then(|index| match usize::try_from(index) {
                    Ok(index) => Some(index),
                    Err(_) => count(&items).known().and(items.len().checked_add_signed(isize::try_from(index).ok()?)),
                });
                index.map_or(vec![Item::any()], |index| nth(&items, index))
            }
        };
        match items.first().and_then(|item| item.text.known()) {
            _ if !parameter.is_indirect => items,
            Some(name) if !name.contains(['[', '@', '*']) => nth(&self.lookup(name), 0),
            _ => vec![Item::any()],
        }
    }

    pub(super) fn parameter(&mut self, parameter: &Parameter, is_quoted: bool, output: &mut Vec<Chunk>) {
        let mut items = self.selected(parameter);
        let is_list = matches!(parameter.name, Name::All { .. });
        match &parameter.operation {
            Operation::Value => {}
            Operation::Length if is_list => items = vec![Item::one(count(&items))],
            Operation::IfUnset { then, has_colon, word } => {
                let is_set = match &items[..] {
                    [] => Some(false),
                    [item] if *has_colon => item.text.is_empty().map(|is_empty| !is_empty),
                    _ => items.iter().any(|item| !item.is_loose).then_some(true),
                };
                match (is_set, then, &parameter.name) {
                    (Some(true), Fallback::Alternative, _) | (Some(false), Fallback::Default, _) => {
                        return self.fallback(word, is_quoted, output);
                    }
                    (Some(false), Fallback::Alternative, _) => items.clear(),
                    (Some(false), Fallback::Fail, _) => {
                        self.state.status = Status::FAILURE;
                        self.jump(Jump::Exit);
                    }
                    (Some(true), ..) | (None, Fallback::Fail, _) => {}
                    (_, Fallback::Assign, Name::Plain(name)) => {
                        items = vec![Item::one(if is_set.is_some() { self.text(word) } else { Text::unknown() })];
                        self.state.set_items(name, items.clone());
                    }
                    _ => items = vec![Item::any()],
                }
            }
            Operation::Slice { offset, length } if is_list => {
                if matches!(parameter.name, Name::All { array: None, .. }) {
                    items.insert(0, Item::one(self.context.program.clone()));
                }
                let range =
                    self.bounds(offset, length.as_deref()).and_then(|(offset, most)| slice(items.len(), offset, most));
                items = count(&items).known().and(range).map_or(vec![Item::any()], |range| items[range].to_vec());
            }
            Operation::Length if items.is_empty() => items.push(Item::one(Text::from("0"))),
            operation => {
                for item in &mut items {
                    item.text = item.text.derived(item.text.known().and_then(|text| self.edited(text, operation)));
                }
            }
        }
        let is_spread = matches!(parameter.name, Name::All { is_joined, .. } if !is_joined || !is_quoted);
        if !is_spread {
            let separators = if is_list { self.separators() } else { Text::default() };
            let separator = match separators.symbols().next() {
                Some(None) => Text::unknown(),
                first => Text::from(String::from_iter(first.flatten())),
            };
            let parts = items.iter().flat_map(|item| [&separator, &item.text]).skip(1);
            return output.push(Chunk::substituted(Text::joined(parts, ""), is_quoted));
        }
        for (index, item) in items.into_iter().enumerate() {
            output.extend((index > 0).then_some(Chunk::Boundary));
            output.push(if item.is_loose { Chunk::Loose(item.text) } else { Chunk::substituted(item.text, is_quoted) });
        }
    }

    /// The word of `${name:-word}`, whose blanks split too.
    fn fallback(&mut self, word: &[Part], is_quoted: bool, output: &mut Vec<Chunk>) {
        let mut chunks: Vec<Chunk> = is_quoted.then(|| Chunk::Quoted(Text::default())).into_iter().collect();
        self.chunks(word, is_quoted, &mut chunks);
        output.extend(chunks.into_iter().map(|chunk| match chunk {
            Chunk::Bare(text) => Chunk::Split(text),
            other => other,
        }));
    }

    fn bounds(&mut self, offset: &[Part], length: Option<&[Part]>) -> Option<(i64, Option<i64>)> {
        let offset = self.number(offset)?;
        length.map_or(Some((offset, None)), |length| Some((offset, Some(self.number(length)?))))
    }

    fn edited(&mut self, text: &str, operation: &Operation) -> Option<String> {
        let facing = |glob: Glob, end| if end == End::Back { glob.reversed() } else { glob };
        match operation {
            Operation::Value | Operation::IfUnset { .. } => Some(text.to_owned()),
            Operation::Length => Some(text.chars().count().to_string()),
            Operation::Strip { end, is_greedy, pattern } => {
                let glob = facing(self.glob(pattern)?, *end);
                let lengths = self.matching(|work| at_end(&glob, text, *end, work))?;
                Some(replace_end(text, *end, if *is_greedy { lengths.last() } else { lengths.first() }, ""))
            }
            Operation::Replace { anchor, is_global, pattern, with } => {
                let (glob, with) = (self.glob(pattern)?, self.text(with));
                // What an ampersand means depends on the version of bash.
                let with = with.known().filter(|with| !with.contains('&'))?;
                self.matching(|work| match *anchor {
                    Some(end) => {
                        Some(replace_end(text, end, at_end(&facing(glob, end), text, end, work)?.last(), with))
                    }
                    None => replace(&glob, text, with, *is_global, work),
                })
            }
            Operation::Slice { offset, length } => {
                let (offset, most) = self.bounds(offset, length.as_deref())?;
                let range = slice(text.chars().count(), offset, most)?;
                Some(text.chars().skip(range.start).take(range.len()).collect())
            }
            Operation::Case { is_upper, is_global } => {
                let (start, rest) = text.split_at_checked(if *is_global { text.len() } else { text.len().min(1) })?;
                Some(if *is_upper { start.to_ascii_uppercase() } else { start.to_ascii_lowercase() } + rest)
            }
        }
    }
}
