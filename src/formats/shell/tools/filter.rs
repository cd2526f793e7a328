//! Programs that turn their input into their output.

use super::{Regexes, sed, unescape};
use crate::formats::shell::glob;
use crate::formats::shell::text::HOLE;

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
}

impl<'a> Filter<'a> {
    /// The filter, and the files that it reads.
    pub fn new(program: &str, arguments: &[&'a str]) -> Option<(Self, Vec<&'a str>)> {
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
        let mut filter = Self { kind, letters, values: Vec::new(), operands: Vec::new() };
        let (mut words, mut files) = (arguments.iter().copied(), Vec::new());
        while let Some(word) = words.next() {
            match word.strip_prefix('-').filter(|rest| !rest.is_empty() && (kind != Kind::Tr || files.is_empty())) {
                None => files.push(word),
                Some("-") => files.extend(&mut words),
                Some(count) if with_value == "n" && count.parse::<usize>().is_ok() => filter.values.push(('n', count)),
                Some(rest) => {
                    let after = rest.trim_start_matches(|c| plain.contains(c));
                    filter.letters.push_str(&rest[..rest.len() - after.len()]);
                    if let Some(letter) = after.chars().next() {
                        let value = after.strip_prefix(|c| with_value.contains(c))?;
                        filter.values.push((letter, if value.is_empty() { words.next()? } else { value }));
                    }
                }
            }
        }
        let own = match kind {
            Kind::Tr => files.len(),
            Kind::Grep | Kind::Sed => usize::from(filter.values.is_empty()),
            _ => usize::from(kind == Kind::Awk),
        };
        filter.operands = files.get(..own)?.to_vec();
        let files = files.split_off(own);
        // With several files, or any for wc, these print names too.
        let most = match kind {
            Kind::Count => 0,
            Kind::Grep if filter.has('h') || filter.has('q') => usize::MAX,
            Kind::Grep | Kind::Head | Kind::Tail | Kind::Uniq => 1,
            _ => usize::MAX,
        };
        (files.len() <= most).then_some((filter, files))
    }

    /// Whether its status is an answer, and not only a sign of trouble.
    pub fn is_test(&self) -> bool {
        self.kind == Kind::Grep
    }

    fn has(&self, letter: char) -> bool {
        self.letters.contains(letter)
    }

    fn value(&self, wanted: char) -> Option<&'a str> {
        self.values.iter().rfind(|(letter, _)| *letter == wanted).map(|(_, value)| *value)
    }

    fn script(&self) -> String {
        crate::model::wording::join(self.values.iter().map(|(_, value)| value).chain(&self.operands), "\n")
    }

    /// The output, and whether the program succeeds.
    pub fn apply(&self, input: &str, regexes: &mut Regexes, work: &mut usize) -> Option<(String, bool)> {
        if self.kind != Kind::Cat && (input.contains(HOLE) || self.script().contains(HOLE)) {
            return None;
        }
        let mut lines: Vec<&str> = input.split_terminator('\n').collect();
        *work = work.checked_sub(lines.len() * self.script().len())?;
        let output = match self.kind {
            Kind::Cat => input.to_owned(),
            Kind::Grep => return self.grep(&lines, regexes, work),
            Kind::Sed => sed::run(&self.script(), &self.letters, input, regexes, work)?,
            Kind::Tr => self.translate(input)?,
            Kind::Cut => terminated(self.cut(&lines)?),
            Kind::Awk => terminated(self.column(&lines)?),
            Kind::Count if self.letters == "l" => format!("{}\n", input.matches('\n').count()),
            Kind::Count if self.letters == "w" => format!("{}\n", input.split_ascii_whitespace().count()),
            Kind::Count => return None,
            Kind::Head | Kind::Tail => {
                let written = self.value('n').unwrap_or("10");
                let (count, all) = (written.parse::<usize>().ok()?, input.split_inclusive('\n'));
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
        Some((output, true))
    }

    fn grep(&self, lines: &[&str], regexes: &mut Regexes, work: &mut usize) -> Option<(String, bool)> {
        let is_extended = self.has('E') || self.has('F');
        let [open, or, close] = if is_extended { ["(", "|", ")"] } else { ["\\(", "\\|", "\\)"] };
        let script = self.script();
        let patterns =
            script.split('\n').map(|pattern| if self.has('F') { regex::escape(pattern) } else { pattern.to_owned() });
        let (before, after) = if self.has('x') {
            ("^", "$")
        } else if self.has('w') {
            ("\\b", "\\b")
        } else {
            ("", "")
        };
        let pattern = format!("{before}{open}{}{close}{after}", crate::model::wording::join(patterns, or));
        let regex = regexes.get(&pattern, is_extended, self.has('i'), work)?;
        let kept: Vec<&str> = lines.iter().copied().filter(|line| regex.is_match(line) != self.has('v')).collect();
        let output = match () {
            () if self.has('q') => String::new(),
            () if self.has('c') => format!("{}\n", kept.len()),
            () if self.has('o') => terminated(
                kept.iter()
                    .flat_map(|line| regex.find_iter(line))
                    .filter(|hit| !hit.is_empty())
                    .map(|hit| hit.as_str()),
            ),
            () => terminated(&kept),
        };
        Some((output, !kept.is_empty()))
    }

    fn cut(&self, lines: &[&str]) -> Option<Vec<String>> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            let bound = |text: &str, open: usize| if text.is_empty() { Some(open) } else { text.parse().ok() };
            Some(bound(first, 1)?..=bound(last, usize::MAX)?)
        };
        let ranges: Vec<_> =
            self.value('f').or(self.value('c'))?.split(',').take(64).map(range).collect::<Option<_>>()?;
        let delimiter = if self.value('c').is_some() { "" } else { self.value('d').unwrap_or("\t") };
        let cut = |line: &&str| {
            let parts: Vec<&str> = if delimiter.is_empty() {
                line.split_inclusive(|_| true).collect()
            } else {
                line.split(delimiter).collect()
            };
            let kept = parts.iter().zip(1..).filter(|(_, number)| ranges.iter().any(|range| range.contains(number)));
            match line.contains(delimiter) {
                true => Some(crate::model::wording::join(kept.map(|(part, _)| part), delimiter)),
                false => (!self.has('s')).then(|| (*line).to_owned()),
            }
        };
        (delimiter.len() < 2).then(|| lines.iter().filter_map(cut).collect())
    }

    /// `awk '{print $2}'`, and no other program.
    fn column<'l>(&self, lines: &[&'l str]) -> Option<Vec<&'l str>> {
        let program: String = self.operands.first()?.split_whitespace().collect();
        let index = program
            .strip_prefix("{print$")?
            .strip_suffix('}')?
            .trim_end_matches(';')
            .parse::<usize>()
            .ok()?
            .checked_sub(1)?;
        let separator = self.value('F').filter(|separator| *separator != " ");
        let field = |line: &&'l str| match separator {
            Some(separator) => line.split(separator).nth(index),
            None => line.split([' ', '\t']).filter(|field| !field.is_empty()).nth(index),
        };
        separator
            .is_none_or(|separator| separator.len() == 1)
            .then(|| lines.iter().map(|line| field(line).unwrap_or_default()).collect())
    }

    fn translate(&self, input: &str) -> Option<String> {
        let sets: Vec<Vec<char>> = self.operands.iter().map(|text| characters(text)).collect::<Option<_>>()?;
        let mut result: Vec<char> = match &sets[..] {
            [dropped] if self.has('d') => input.chars().filter(|c| !dropped.contains(c)).collect(),
            [_] if self.has('s') => input.chars().collect(),
            [from, to] if !self.has('d') => {
                let last = to.last()?;
                input
                    .chars()
                    .map(|c| from.iter().rposition(|old| *old == c).map_or(c, |at| *to.get(at).unwrap_or(last)))
                    .collect()
            }
            _ => return None,
        };
        let squeezed = sets.last().filter(|_| self.has('s'));
        result.dedup_by(|one, other| one == other && squeezed.is_some_and(|set| set.contains(one)));
        Some(result.into_iter().collect())
    }
}

fn terminated(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// The characters that one of tr's sets names, in order.
fn characters(set: &str) -> Option<Vec<char>> {
    let set = unescape(set).filter(|set| set.is_ascii() && set.len() <= 256 && !set.contains("*]"))?;
    let (mut members, mut rest) = (Vec::new(), set.as_str());
    while !rest.is_empty() {
        let class = rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        rest = match (class, rest.as_bytes()) {
            (Some((name, after)), _) => {
                members.extend(glob::class(name)?.iter().flat_map(|(low, high)| *low..=*high));
                after
            }
            (None, [low, b'-', high, ..]) => {
                members.extend((low <= high).then_some(char::from(*low)..=char::from(*high))?);
                &rest[3..]
            }
            (None, _) => {
                members.extend(rest.chars().next());
                &rest[1..]
            }
        };
    }
    (members.len() <= 256).then_some(members)
}
