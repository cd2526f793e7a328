//! The here-documents of a Dockerfile's RUNs. The parser knows only one that comes first on its line, and takes the
//! text of any other for instructions, so they are found here and hidden from it.

use std::ops::Range;

use super::syntax::joined;
use crate::diagnostic::SourceFile;
use crate::formats::shell::{self, Mode};

/// A RUN that has some.
pub struct Documents {
    /// The instruction itself.
    pub line: Range<usize>,
    /// The text of the first.
    pub first: Range<usize>,
    /// Where the tag ends that closes the last.
    pub end: usize,
}

/// The tags that an instruction opens, each with whether tabs may stand before it.
fn tags(line: &str) -> Vec<(String, bool)> {
    let words = shell::words(line, Mode::Dockerfile, &mut |_| None);
    let tag = |(index, word): (usize, &shell::Word)| {
        let is_sign = line[word.range.clone()].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with("<<");
        let rest = word.text.split_once("<<").filter(|_| is_sign)?.1;
        let tag = rest.strip_prefix('-').unwrap_or(rest);
        let tag = if tag.is_empty() { &words.get(index + 1)?.text } else { tag };
        (!tag.contains('<')).then(|| (tag.to_owned(), rest.starts_with('-')))
    };
    words.iter().enumerate().filter_map(tag).collect()
}

/// Whether this is what follows the `[` of a list with nothing in it.
pub fn is_empty_list(rest: &str) -> bool {
    rest.trim() == "]"
}

/// The file's text with blanks for them, so that every offset stays, and where they are.
pub fn hidden(file: &SourceFile) -> (String, Vec<Documents>) {
    let lines: Vec<(usize, &str)> = file.lines().collect();
    let is_comment = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let mut directives = lines.iter().take_while(|(_, line)| line.starts_with('#'));
    let escape =
        if directives.any(|(_, line)| line.replace(' ', "").eq_ignore_ascii_case("#escape=`")) { '`' } else { '\\' };
    let (mut text, mut by_run, mut rest) = (file.text.clone(), Vec::new(), &lines[..]);
    while let [(start, opening), after @ ..] = rest {
        let last = rest.iter().position(|(_, line)| !is_comment(line) && !line.trim_end().ends_with(escape));
        let Some(last) = last.filter(|_| !is_comment(opening)) else {
            rest = if last.is_some() { after } else { &[] };
            continue;
        };
        let line = *start..rest[last].0 + rest[last].1.len();
        rest = &rest[last + 1..];
        let keyword = opening.split_whitespace().next().unwrap_or_default().to_uppercase();
        // The parser also refuses the empty list that takes an entry point away.
        let own = &file.text[line.clone()];
        if keyword == "ENTRYPOINT" && own.split_once('[').is_some_and(|(_, rest)| is_empty_list(rest)) {
            text.replace_range(line.clone(), &own.replace('[', ":"));
        }
        let mut documents: Option<Documents> = None;
        for (tag, has_tabs) in tags(&joined(&file.text[line.clone()], escape)) {
            let closes =
                |(_, line): &(usize, &str)| *tag == *if has_tabs { line.trim_start_matches('\t') } else { line };
            // Without its tag it is something else, such as a shift in `$((1 << 2))`.
            let Some(length) = rest.iter().position(closes).filter(|_| ["RUN", "COPY", "ADD"].contains(&&*keyword))
            else {
                continue;
            };
            let (first, end) = (rest[0].0..rest[length].0, rest[length].0 + rest[length].1.len());
            documents.get_or_insert(Documents { line: line.clone(), first, end }).end = end;
            rest = &rest[length + 1..];
        }
        if keyword == "RUN"
            && let Some(documents) = documents
        {
            let body = documents.first.start..documents.end;
            let blanks: String =
                file.text[body.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
            text.replace_range(body, &blanks);
            text.replace_range(line.clone(), &file.text[line].replace("<<", "::"));
            by_run.push(documents);
        }
    }
    (text, by_run)
}
