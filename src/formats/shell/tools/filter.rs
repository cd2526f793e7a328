//! Programs that turn their input into their output.

use super::regex::{Flavour, Regex, Syntax};
use super::{count, sed, tr};
use crate::formats::shell::text::Text;
use crate::model::wording::join;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cat,
    Cut,
    Grep,
    Head,
    Tail,
    Sed,
    Sort,
    Uniq,
    Tr,
    Awk,
    Count,
}

pub struct Filter<'a> {
    kind: Kind,
    /// The options without a value.
    letters: String,
    values: Vec<(char, &'a str)>,
    /// The operands that are not files.
    operands: Vec<&'a str>,
    /// No value or operand is unknown, and no file may turn out to be an option.
    is_known: bool,
}

impl<'a> Filter<'a> {
    /// The filter, and the files that it reads. `None` for another program, or one with an option that is not known here.
    pub fn new(program: &str, arguments: &[&'a Text]) -> Option<(Self, Vec<&'a Text>)> {
        let (kind, plain, with_value) = match program {
            "cat" => (Kind::Cat, "", ""),
            "cut" => (Kind::Cut, "s", "dfc"),
            "grep" | "egrep" | "fgrep" => (Kind::Grep, "vEFqxiwosch", "e"),
            "head" => (Kind::Head, "", "n"),
            "tail" => (Kind::Tail, "", "n"),
            "sed" => (Kind::Sed, "nEr", "e"),
            "sort" => (Kind::Sort, "ur", ""),
            "uniq" => (Kind::Uniq, "", ""),
            "tr" => (Kind::Tr, "ds", ""),
            "awk" => (Kind::Awk, "", "F"),
            "wc" => (Kind::Count, "lw", ""),
            _ => return None,
        };
        let letters = program.strip_suffix("grep").unwrap_or_default().to_uppercase();
        let mut filter = Self { kind, letters, values: Vec::new(), operands: Vec::new(), is_known: true };
        let (mut words, mut files) = (arguments.iter().copied(), Vec::new());
        while let Some(word) = words.next() {
            let takes_options = files.is_empty() || !matches!(kind, Kind::Tr | Kind::Awk);
            match word.start().strip_prefix('-').filter(|_| takes_options && !word.is("-")) {
                None => files.push(word),
                Some(_) if word.is("--") => files.extend(&mut words),
                Some(digits) if with_value == "n" && count(digits).is_some() => {
                    // The old form, as in `head -5`, must come first.
                    filter.is_known &= word.known().is_some() && files.is_empty() && filter.values.is_empty();
                    filter.values.push(('n', digits));
                }
                Some(rest) => {
                    filter.is_known &= word.known().is_some();
                    let after = rest.trim_start_matches(|c| plain.contains(c));
                    filter.letters.push_str(&rest[..rest.len() - after.len()]);
                    if let Some(letter) = after.chars().next() {
                        let value = after.strip_prefix(|c| with_value.contains(c))?;
                        let next = if value.is_empty() && word.known().is_some() { Some(words.next()?) } else { None };
                        filter.is_known &= next.is_none_or(|next| next.known().is_some());
                        filter.values.push((letter, next.map_or(value, Text::start)));
                    }
                }
            }
        }
        let own = match kind {
            Kind::Tr => files.len(),
            Kind::Grep | Kind::Sed => usize::from(filter.values.is_empty()),
            _ => usize::from(kind == Kind::Awk),
        };
        filter.operands = files.get(..own)?.iter().copied().filter_map(Text::known).collect();
        let files = files.split_off(own);
        filter.is_known &= filter.operands.len() == own && !files.iter().any(|file| file.starts_unknown());
        // With several files, or any for wc, these print a name or a count for each.
        let most = match kind {
            Kind::Count => 0,
            Kind::Grep if filter.has('q') || (filter.has('h') && !filter.has('c')) => usize::MAX,
            Kind::Grep | Kind::Head | Kind::Tail | Kind::Uniq => 1,
            _ => usize::MAX,
        };
        (files.len() <= most).then_some((filter, files))
    }

    /// Whether its status is an answer, and not only a sign of trouble.
    pub fn is_test(&self) -> bool {
        self.kind == Kind::Grep
    }

    /// Whether its output depends on the order in which the locale puts text.
    pub fn collates(&self) -> bool {
        self.kind == Kind::Sort
    }

    /// Whether it may leave a part of its input unread.
    pub fn stops_early(&self) -> bool {
        self.kind == Kind::Head || (self.kind == Kind::Grep && self.has('q'))
    }

    fn has(&self, letter: char) -> bool {
        self.letters.contains(letter)
    }

    fn value(&self, wanted: char) -> Option<&'a str> {
        self.values.iter().rfind(|(letter, _)| *letter == wanted).map(|(_, value)| *value)
    }

    fn script(&self) -> String {
        join(self.values.iter().map(|(_, value)| value).chain(&self.operands), "\n")
    }

    /// The output for the texts of its files, and whether the program succeeds.
    pub fn apply(&self, inputs: &[Text], work: &mut usize) -> Option<(Text, bool)> {
        let repeats_option =
            (1..self.values.len()).any(|at| self.values[..at].iter().any(|old| old.0 == self.values[at].0));
        if !self.is_known || (repeats_option && !matches!(self.kind, Kind::Grep | Kind::Sed)) {
            return None;
        }
        if self.kind == Kind::Cat {
            return Some((Text::joined(inputs, ""), true));
        }
        let mut input = String::new();
        for text in inputs {
            let text = text.known()?;
            // A line ends with its file.
            input.extend((!input.is_empty() && !input.ends_with('\n') && !text.is_empty()).then_some('\n'));
            input.push_str(text);
        }
        let mut lines: Vec<&str> = input.split_terminator('\n').collect();
        *work = work.checked_sub(lines.len() * self.script().len())?;
        let is_printable = || input.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace());
        let output = match self.kind {
            Kind::Grep => return self.grep(&lines, work).map(|(output, succeeds)| (Text::from(output), succeeds)),
            Kind::Sed => sed::run(&self.script(), &self.letters, &input, work)?,
            Kind::Tr => tr::run(&self.operands, &self.letters, &input)?,
            Kind::Cut => terminated(self.cut(&lines)?),
            Kind::Awk => terminated(self.column(&lines)?),
            Kind::Count if self.letters == "l" => format!("{}\n", input.matches('\n').count()),
            Kind::Count if self.letters == "w" && is_printable() => {
                format!("{}\n", input.split_ascii_whitespace().count())
            }
            Kind::Count | Kind::Cat => return None,
            Kind::Head | Kind::Tail => {
                let written = self.value('n').unwrap_or("10");
                let (count, all) = (count(written.strip_prefix('+').unwrap_or(written))?, input.split_inclusive('\n'));
                match self.kind {
                    Kind::Head => all.take(count).collect(),
                    _ if written.starts_with('+') => all.skip(count.saturating_sub(1)).collect(),
                    _ => all.skip(lines.len().saturating_sub(count)).collect(),
                }
            }
            Kind::Sort | Kind::Uniq => {
                if self.kind == Kind::Sort {
                    lines.sort_by(|one, other| if self.has('r') { other.cmp(one) } else { one.cmp(other) });
                }
                if self.kind == Kind::Uniq || self.has('u') {
                    lines.dedup();
                }
                terminated(lines)
            }
        };
        Some((Text::from(output), true))
    }

    fn grep(&self, lines: &[&str], work: &mut usize) -> Option<(String, bool)> {
        let script = self.script();
        let patterns: Vec<&str> = script.split('\n').collect();
        // Versions of grep differ on these, or refuse them.
        let is_odd = (self.has('E') && self.has('F'))
            || (self.has('o') && (self.has('w') || self.has('v')))
            || (self.has('v') && patterns.contains(&""));
        let flavour = if self.has('F') { Flavour::Fixed } else { Flavour::Grep };
        let syntax = Syntax { flavour, is_extended: self.has('E'), ignores_case: self.has('i') };
        let regex = match Regex::new(&patterns, syntax).filter(|_| !is_odd)? {
            regex if self.has('x') => regex.whole_lines(),
            regex if self.has('w') && regex.is_match("", work)? => return None,
            regex if self.has('w') => regex.whole_words(),
            regex => regex,
        };
        let mut kept = Vec::new();
        for line in lines {
            kept.extend((regex.is_match(line, work)? != self.has('v')).then_some(*line));
        }
        let output = match () {
            () if self.has('q') => String::new(),
            () if self.has('c') => format!("{}\n", kept.len()),
            () if self.has('o') => {
                let mut parts = Vec::new();
                for line in &kept {
                    parts.extend(regex.find_all(line, work)?.into_iter().map(|found| &line[found.range]));
                }
                terminated(parts.into_iter().filter(|part| !part.is_empty()))
            }
            () => terminated(&kept),
        };
        Some((output, !kept.is_empty()))
    }

    fn cut(&self, lines: &[&str]) -> Option<Vec<String>> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            let bound = |text: &str, open: usize| if text.is_empty() { Some(open) } else { count(text) };
            let range = bound(first, 1)?..=bound(last, usize::MAX)?;
            (*range.start() > 0 && !range.is_empty() && !(first.is_empty() && last.is_empty())).then_some(range)
        };
        let (list, delimiter) = match (self.value('f'), self.value('c'), self.value('d')) {
            (Some(list), None, delimiter) => {
                (list, Some(delimiter.unwrap_or("\t")).filter(|own| own.len() == 1 && *own != "\n")?)
            }
            // Some versions count bytes, and others characters.
            (None, Some(list), None) if !self.has('s') && lines.iter().all(|line| line.is_ascii()) => (list, ""),
            _ => return None,
        };
        let ranges: Vec<_> = (list.len() <= 256).then(|| list.split(',').map(range).collect::<Option<_>>())??;
        let cut = |line: &&str| {
            let parts: Vec<&str> = if delimiter.is_empty() {
                line.split_inclusive(|_| true).collect()
            } else {
                line.split(delimiter).collect()
            };
            let kept = parts.iter().zip(1..).filter(|(_, number)| ranges.iter().any(|range| range.contains(number)));
            match line.contains(delimiter) {
                true => Some(join(kept.map(|(part, _)| part), delimiter)),
                false => (!self.has('s')).then(|| (*line).to_owned()),
            }
        };
        Some(lines.iter().filter_map(cut).collect())
    }

    /// `awk '{print $2}'`, and no other program.
    fn column<'l>(&self, lines: &[&'l str]) -> Option<Vec<&'l str>> {
        let trim = |text: &'a str| text.trim_matches([' ', '\t']);
        let statement = trim(trim(self.operands.first()?).strip_prefix('{')?.strip_suffix('}')?);
        let field = trim(statement.strip_suffix(';').unwrap_or(statement).strip_prefix("print")?).strip_prefix('$')?;
        // To some versions, a number that starts with a zero is octal.
        let index = count(field).filter(|number| *number < 1000 && !field.starts_with('0'))? - 1;
        match self.value('F').unwrap_or(" ") {
            // Versions differ on whether other white space parts fields.
            " " if lines.iter().any(|line| line.contains(['\r', '\x0b', '\x0c'])) => None,
            " " => {
                let field = |line: &&'l str| line.split([' ', '\t']).filter(|field| !field.is_empty()).nth(index);
                Some(lines.iter().map(|line| field(line).unwrap_or_default()).collect())
            }
            separator => (separator.len() == 1 && !["t", "\\", "\n"].contains(&separator))
                .then(|| lines.iter().map(|line| line.split(separator).nth(index).unwrap_or_default()).collect()),
        }
    }
}

fn terminated(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}
