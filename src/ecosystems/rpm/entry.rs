//! An entry of a list, in the forms that dnf takes.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::Package;
use super::relation::{Capability, upstream};
use crate::diagnostic::{Code, Diagnostic, Edit, Position, Report, SourceFile};

const OPERATORS: [char; 3] = ['<', '=', '>'];

#[derive(Clone, Debug)]
pub struct Request {
    /// A range has a blank on each side of its operator.
    pub text: String,
    pub at: Position,
    /// pinforge added it, for the key at `at`, so there is no entry to rewrite.
    pub implied: bool,
}

/// The ways to write a package, in the order in which dnf tries them. Each may have several spellings.
const FORMS: [fn(&Package) -> Vec<String>; 5] = [
    |own| vec![own.to_string(), own.nevra(), format!("{}-{}.{}", own.name, without_epoch(own), own.arch)],
    |own| vec![format!("{}.{}", own.name, own.arch)],
    |own| vec![own.name.clone()],
    |own| {
        let with_epoch = own.nevra().rsplit_once('.').map(|(start, _)| start.to_owned());
        with_epoch.into_iter().chain([format!("{}-{}", own.name, without_epoch(own))]).collect()
    },
    |own| {
        let with_epoch = own.nevra().rsplit_once('-').map(|(start, _)| start.to_owned());
        with_epoch.into_iter().chain([format!("{}-{}", own.name, upstream(&own.version))]).collect()
    },
];

fn without_epoch(package: &Package) -> &str {
    package.version.split_once(':').map_or(&package.version, |(_, rest)| rest)
}

/// A name with perhaps a version, a release and an architecture, and with `*` and `?`.
pub struct Pattern<'a> {
    /// What stands before the first wildcard.
    start: &'a str,
    whole: WildMatch,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { start: text.split(['*', '?']).next().unwrap_or(text), whole: WildMatch::new(text) }
    }

    /// The names that its package may have. `None` if it has a wildcard.
    pub fn possible_names(&self) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        let text = self.start;
        let ends = text.match_indices(['-', '.']).map(|(at, _)| at).chain([text.len()]);
        (!self.has_wildcard()).then(|| ends.map(move |end| &text[..end]))
    }

    fn has_wildcard(&self) -> bool {
        self.start.len() < self.whole.pattern_chars().len()
    }

    /// `false` if it names no package of this name.
    pub fn may_name(&self, name: &str) -> bool {
        self.start.starts_with(name) || name.starts_with(self.start)
    }

    /// The place of the first form in which it names the package. A wildcard in a name's place does not reach beyond it.
    pub fn form(&self, package: &Package) -> Option<usize> {
        self.may_name(&package.name).then_some(())?;
        if self.whole.matches(&package.name) {
            return Some(2);
        }
        FORMS.iter().position(|form| form(package).iter().any(|text| self.whole.matches(text)))
    }

    /// Of the forms in which it names any package, only the one with the lowest rank counts.
    pub fn rank(&self, form: usize) -> usize {
        if form == 2 && self.has_wildcard() { 0 } else { form + 1 }
    }
}

/// The name that an entry is likely to be about, where no source is at hand to tell. A version has a dot or an epoch.
pub fn name_in(text: &str) -> &str {
    let text = text.split([' ', '<', '=', '>']).next().unwrap_or(text).trim_end_matches('-');
    let is_version = |rest: &str| {
        let is_number = |part: &str| part.starts_with(|sign: char| sign.is_ascii_digit() || sign == '*');
        let has_dot = rest.split('-').next().is_some_and(|own| own.contains(['.', ':']));
        has_dot && rest.split('-').count() <= 2 && rest.split('-').all(is_number)
    };
    text.match_indices('-').find(|(at, _)| is_version(&text[at + 1..])).map_or(text, |(at, _)| &text[..at])
}

impl Request {
    pub fn implied(text: &str, at: &Position) -> Self {
        Self { text: text.to_owned(), at: at.clone(), implied: true }
    }

    /// One entry, such as `zlib-devel`, `libnccl-2.25.1-1+cuda12.8`, `cmake >= 3.26`, `@development` or `nano-`.
    pub fn parse(entry: &str, at: Position) -> Result<Self, Diagnostic> {
        let invalid =
            |why: &str| Diagnostic::error(Code::ManifestInvalid, format!("`{}` {why}", entry.escape_debug())).at(&at);
        if entry.starts_with('-') {
            return Err(invalid("is an option, not a package").help("a list is plain text, with no dashes"));
        }
        if entry.contains("://") || entry.ends_with(".rpm") {
            return Err(invalid("is a file, and only a source's packages are locked")
                .help("name its repository under `rpm.sources`"));
        }
        let is_plain = |text: &str| {
            !text.is_empty() && text.chars().all(|sign| sign.is_ascii_alphanumeric() || "._+-:~^*?/()@".contains(sign))
        };
        let text = match entry.find(OPERATORS) {
            None if is_plain(entry) || (entry.starts_with('@') && entry.split(' ').all(is_plain)) => entry.to_owned(),
            None => return Err(invalid("is not a package").help("blanks and line breaks part the entries")),
            Some(start) => {
                let (name, version) = (entry[..start].trim(), entry[start..].trim_start_matches(OPERATORS));
                let operator = entry[start..entry.len() - version.len()].replace("==", "=");
                let text = format!("{name} {operator} {}", version.trim());
                if !is_plain(name) || !super::package::is_word(version.trim()) || Capability::of(&text).bound.is_none()
                {
                    return Err(invalid("is not a valid range").help("write one bound, as in `cmake >= 3.26`"));
                }
                text
            }
        };
        Ok(Self { text, at, implied: false })
    }

    /// The entries of a line. `at` gives the place of one by its offset.
    pub fn of_line(line: &str, at: impl Fn(usize, &str) -> Position, report: &mut Report) -> Vec<Self> {
        let line = line.split('#').next().unwrap_or_default();
        let mut ranges: Vec<std::ops::Range<usize>> = Vec::new();
        for word in line.split(|sign: char| sign.is_whitespace() || sign == '\u{feff}').filter(|word| !word.is_empty())
        {
            let start = word.as_ptr() as usize - line.as_ptr() as usize;
            // A group's name, such as `@Development Tools`, starts with a capital and has its line to itself.
            let goes_on = |last: &str| {
                word.starts_with(OPERATORS)
                    || last.ends_with(OPERATORS)
                    || last.strip_prefix('@').is_some_and(|name| name.starts_with(char::is_uppercase))
            };
            match ranges.last_mut() {
                Some(last) if goes_on(&line[last.clone()]) => last.end = start + word.len(),
                _ => ranges.push(start..start + word.len()),
            }
        }
        let parse = |range: std::ops::Range<usize>| Self::parse(&line[range.clone()], at(range.start, &line[range]));
        ranges.into_iter().filter_map(|range| report.keep(parse(range))).collect()
    }

    pub fn of_file(file: &Arc<SourceFile>, report: &mut Report) -> Vec<Self> {
        let own = |(start, line): (usize, &str)| {
            Self::of_line(line, |offset, entry| file.at(start + offset..start + offset + entry.len()), report)
        };
        file.lines().flat_map(own).collect()
    }

    /// The edit that puts `text` in its place, if it is written where it is said to be.
    pub fn replaced(&self, text: String) -> Option<Edit> {
        let is_written = self.at.text().replace(' ', "") == self.text.replace(' ', "");
        (is_written && !self.implied).then(|| Edit::Replace { at: self.at.clone(), text })
    }

    /// For an entry such as `nano-`, the packages that the image is not to have.
    pub fn unwanted(&self) -> Option<Pattern<'_>> {
        self.text.strip_suffix('-').map(Pattern::new)
    }

    /// Whether a package is one that it names, or provides what it asks for.
    pub fn takes(&self, package: &Package) -> bool {
        Pattern::new(&self.text).form(package).is_some() || package.meets(&Capability::of(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_into_entries_and_each_has_a_name() {
        let file = SourceFile::inline("list", "a-1.0 b >= 2 c==3 # why\r\n@Development Tools\n-y\nd;e\nf>\n");
        let mut report = Report::default();
        let texts: Vec<_> = Request::of_file(&file, &mut report).into_iter().map(|own| own.text).collect();
        assert_eq!(texts, ["a-1.0", "b >= 2", "c = 3", "@Development Tools"]);
        assert_eq!(report.iter().map(|own| own.at.as_ref().unwrap().line()).collect::<Vec<_>>(), [3, 4, 5]);
        for name in ["cuda-nvcc-12-8", "java-1.8.0-openjdk", "python3.11-devel", "gcc-toolset-13"] {
            assert_eq!([name_in(name), name_in(&format!("{name}-12.8.90-1+cuda12.8"))], [name, name]);
        }
    }
}
