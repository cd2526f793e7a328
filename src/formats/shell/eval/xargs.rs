//! xargs.

use super::Shell;
use super::programs::leading;
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::tools;
use crate::formats::shell::world::Argument;

/// How xargs hands its input to its command.
#[derive(Default)]
struct Options {
    file: Option<Text>,
    /// Each line is one word.
    takes_lines: bool,
    /// What each line replaces in the command.
    marker: Option<String>,
    most_words: Option<usize>,
    /// Each line gets a command of its own.
    runs_each_line: bool,
    skips_empty_input: bool,
    /// An option is not known here, so neither are the words.
    is_odd: bool,
}

impl Options {
    fn new(given: Vec<(&str, Text)>) -> Self {
        let mut options = Self::default();
        for (option, value) in given {
            let count = value.known().and_then(tools::count).filter(|count| *count > 0);
            match (option, value.known()) {
                ("-a" | "--arg-file", _) => options.file = Some(value),
                ("-d" | "--delimiter", Some("\\n" | "\n")) => options.takes_lines = true,
                ("-I", Some(marker)) if !marker.is_empty() => options.marker = Some(marker.to_owned()),
                ("-n" | "--max-args", _) if count.is_some() => options.most_words = count,
                ("-L", Some("1")) => options.runs_each_line = true,
                ("-r" | "--no-run-if-empty", _) => options.skips_empty_input = true,
                ("-t" | "--verbose" | "-P" | "--max-procs" | "--", _) => {}
                _ => options.is_odd = true,
            }
        }
        let ways = [options.marker.is_some(), options.most_words.is_some(), options.runs_each_line];
        options.is_odd |= ways.into_iter().filter(|is_chosen| *is_chosen).count() > 1;
        options
    }

    /// The words for each run of the command.
    fn groups(&self, input: &Text) -> Vec<Vec<Text>> {
        let is_word = |text: &Text| !text.is("");
        let words = |text: &Text| -> Vec<Text> {
            text.pieces(|stretch| stretch.split([' ', '\t', '\n']).collect()).into_iter().filter(is_word).collect()
        };
        let mut lines = input.split('\n');
        lines.pop_if(|last| last.is(""));
        let has_quotes = !self.takes_lines && input.contains_any(&['\'', '"', '\\', '\r', '\x0b', '\x0c']);
        // A blank at the end of a line joins the next line to it.
        let joins_lines = self.runs_each_line && lines.iter().any(|line| line.end().ends_with([' ', '\t']));
        let all = match () {
            () if self.is_odd || has_quotes || joins_lines => vec![input.obscured()],
            () if self.takes_lines => lines,
            () if self.runs_each_line => return lines.iter().map(words).filter(|words| !words.is_empty()).collect(),
            () if self.marker.is_some() => {
                let trimmed = lines.iter().map(|line| line.with_start(line.start().trim_start_matches([' ', '\t'])));
                trimmed.filter(is_word).collect()
            }
            () => words(input),
        };
        let most = if self.marker.is_some() || self.runs_each_line { Some(1) } else { self.most_words };
        all.chunks(most.unwrap_or(usize::MAX)).map(<[Text]>::to_vec).collect()
    }
}

impl Shell<'_> {
    pub(super) fn xargs(&mut self, name: &Argument, arguments: &[Argument]) {
        let (options, command) = leading(arguments, &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"]);
        let options = Options::new(options);
        let input = match &options.file {
            Some(path) => self.read(path),
            None => self.take_input().unwrap_or_else(Text::unknown),
        };
        let mut groups = options.groups(&input);
        self.state.status = Status::SUCCESS;
        if !self.spend(256 * groups.iter().map(Vec::len).sum::<usize>()) {
            return;
        }
        groups.extend((groups.is_empty() && options.marker.is_none() && !options.skips_empty_input).then(Vec::new));
        let word = |text: Text| Argument { is_loose: text.known().is_none(), ..Argument::new(text, &name.place) };
        let echo = [Argument::new(Text::from("/bin/echo"), &name.place)];
        let command = if command.is_empty() { &echo } else { command };
        let outer = self.state.input.take();
        for group in groups {
            let size: usize = command.iter().map(|word| 64 + word.text.size()).sum();
            let line = options.marker.as_deref().zip(group.first());
            if !self.spend(size.saturating_mul(line.map_or(1, |(_, line)| line.size()))) {
                break;
            }
            let filled = |old: &Argument| match line.filter(|(marker, _)| old.text.contains(marker)) {
                Some((marker, line)) => {
                    let pieces = old.text.pieces(|stretch| stretch.split(marker).collect());
                    let parts = pieces.iter().flat_map(|piece| [line, piece]).skip(1);
                    word(input.derived(Some(Text::joined(parts, ""))))
                }
                None => old.clone(),
            };
            let added = group.iter().filter(|_| line.is_none()).cloned().map(word);
            self.program(&command.iter().map(filled).chain(added).collect::<Vec<_>>());
        }
        self.state.input = outer;
    }
}
