//! Programs: those that run others, those that only make text, and the rest, which the world answers for.

use std::collections::BTreeMap;

use super::state::{Item, State, Variable};
use super::{Dialect, Shell};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::tools::{self, Machine};
use crate::formats::shell::world::{Argument, Call, Gap, Place};
use crate::model::is_variable_name;

/// Programs that run their operands: the options that take a value, and how many operands are their own.
const WRAPPERS: [(&str, &[&str], usize); 10] = [
    ("sudo", &["-u", "-g"], 0),
    ("env", &["-u"], 0),
    ("nice", &["-n"], 0),
    ("nohup", &[], 0),
    ("time", &[], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("eatmydata", &[], 0),
    ("timeout", &["-s", "-k"], 1),
    ("gosu", &[], 1),
    ("flock", &["-w"], 1),
];

/// The options that come first, each with its value, and the words after them. A name that is not known is `-`.
pub(super) fn leading<'w>(mut words: &'w [Argument], with_value: &[&str]) -> (Vec<(&'w str, Text)>, &'w [Argument]) {
    let mut flags = Vec::new();
    while let Some(word) = words.first().map(Argument::written).filter(|word| word.start().starts_with('-')) {
        words = &words[1..];
        let short = word.start().split_at_checked(2).filter(|(option, _)| with_value.contains(option));
        flags.push(match short.or(word.start().split_once('=')) {
            Some((option, "")) if word.known().is_some() => {
                (option, words.split_off_first().map(|value| value.written().clone()).unwrap_or_default())
            }
            Some((option, value)) => (option, word.with_start(value)),
            None => (word.known().unwrap_or("-"), Text::default()),
        });
    }
    (flags, words)
}

/// The dialect of a script by its first line, and whether that turns on `-e`. `None` for another language.
fn interpreter(text: &str) -> Option<(Dialect, bool)> {
    let Some(line) = text.lines().next().and_then(|line| line.strip_prefix("#!")) else {
        return Some((Dialect::Posix, false));
    };
    let exits = line.split_whitespace().any(|word| word.starts_with('-') && word.contains('e'));
    Some((line.split(['/', ' ', '\t']).find_map(Dialect::of)?, exits))
}

impl Shell<'_> {
    pub(super) fn program(&mut self, words: &[Argument]) {
        if self.goes_on() {
            self.nested(|shell| shell.start(words));
        }
    }

    fn start(&mut self, words: &[Argument]) {
        let Some((name, arguments)) = words.split_first() else { return };
        let (folder, program) = name.text.rsplit_once('/').unwrap_or_else(|| (Text::default(), name.text.clone()));
        if program.known().is_none() && !arguments.is_empty() && name.is_loose && name.text.is_empty().is_none() {
            // As in `$SUDO apt-get install`: it may be nothing at all.
            return self.branch(Status::Unknown, |shell, holds| {
                if holds { shell.program(arguments) } else { shell.outside(name, arguments) }
            });
        }
        if self.copied_script(name, arguments) {
            return;
        }
        let (Some("" | "/bin" | "/usr/bin"), Some(program)) = (folder.known(), program.known()) else {
            return self.outside(name, arguments);
        };
        if let Some((_, with_value, own)) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == program) {
            let rest = leading(arguments, with_value).1.get(*own..).unwrap_or_default();
            let variable = |word: &Argument| {
                let (name, value) = word.text.start().split_once('=').filter(|(name, _)| is_variable_name(name))?;
                Some((
                    name.to_owned(),
                    Variable { items: vec![Item::one(word.text.with_start(value))], is_exported: true },
                ))
            };
            let assigned: Vec<_> = rest.iter().map_while(variable).collect();
            return match &rest[assigned.len()..] {
                [] => self.outside(name, arguments),
                command => self.scoped(BTreeMap::from_iter(assigned), |shell| shell.program(command)),
            };
        }
        match (program, Dialect::of(program)) {
            (_, Some(dialect)) => self.child(dialect, |shell| shell.shell_command(arguments)),
            ("xargs", _) => self.xargs(name, arguments),
            ("true", _) => self.state.status = Status::SUCCESS,
            ("false", _) => self.state.status = Status::FAILURE,
            ("tee", _) => {
                let (text, (options, paths)) =
                    (self.take_input().unwrap_or_else(Text::unknown), leading(arguments, &[]));
                let appends = options.iter().any(|(option, _)| ["-a", "--append"].contains(option));
                paths.iter().for_each(|path| self.write(&path.text, &text, appends));
                self.print(&text);
                self.state.status = Status::SUCCESS;
            }
            _ => self.tool(program, name, arguments),
        }
    }

    fn tool(&mut self, program: &str, name: &Argument, arguments: &[Argument]) {
        let texts: Vec<&Text> = arguments.iter().map(|word| &word.text).collect();
        let mut origins = Text::default();
        texts.iter().for_each(|text| origins.inherit(text));
        // Only a shell's own echo can be dash's.
        let is_posix = self.context.dialect == Dialect::Posix && name.text.is(program);
        if let Some(output) = tools::generate(program, &texts, Machine { platform: self.world.platform(), is_posix }) {
            self.print(&origins.derived(Some(output)));
            return self.state.status = Status::SUCCESS;
        }
        let Some((filter, files)) = tools::Filter::new(program, &texts) else { return self.outside(name, arguments) };
        let (standard_input, mut inputs) = (Text::from("-"), Vec::new());
        for file in files.iter().copied().chain(files.is_empty().then_some(&standard_input)) {
            let text = if file.is("-") { self.take_input().unwrap_or_else(Text::unknown) } else { self.read(file) };
            if file.is("-") && filter.stops_early() {
                self.state.input.iter_mut().for_each(|rest| *rest = text.obscured());
            }
            origins.inherit(&text);
            inputs.push(text);
        }
        let can_follow = self.spend(8 * inputs.iter().map(Text::size).sum::<usize>())
            && (!filter.collates() || self.sorts_by_bytes());
        let result = can_follow.then(|| filter.apply(&inputs, &mut self.work)).flatten();
        self.state.status = match &result {
            Some((output, succeeds)) if output.known().is_some() => Some(*succeeds).into(),
            _ if filter.is_test() => Status::Unknown,
            _ => Status::Presumed,
        };
        self.print(&origins.derived(result.map(|(output, _)| output)));
    }

    fn sorts_by_bytes(&mut self) -> bool {
        let mut values = ["LC_ALL", "LC_COLLATE", "LANG"].into_iter().flat_map(|name| self.lookup(name));
        let locale = values.find(|item| !item.text.is(""));
        locale.is_none_or(|item| matches!(item.text.known(), Some("C" | "POSIX" | "C.UTF-8" | "C.utf8")))
    }

    fn outside(&mut self, name: &Argument, arguments: &[Argument]) {
        if name.text.is_empty().is_none() {
            self.state.is_open = true;
            self.gap(Gap::Name);
        }
        let (input, site) = (self.state.input.clone(), self.site());
        self.spend(input.as_ref().map_or(0, |text| text.size()));
        let (state, directory) = (&self.state, &self.state.directory);
        let variable = |name: &str| {
            Some(state.variable(name).filter(|own| own.is_exported)?.items.first()?.text.known()?.to_owned())
        };
        let call = Call { name, arguments, input: input.as_ref(), directory, site: &site, variable: &variable };
        let outcome = self.world.run(&call);
        self.print(&outcome.output);
        self.state.status = outcome.status;
    }

    /// Runs `inner` in a new shell, which has only the exported variables.
    fn child(&mut self, dialect: Dialect, inner: impl FnOnce(&mut Self)) {
        self.subshell(|shell| {
            let fresh = State::new(shell.state.exported(), shell.state.directory.clone());
            let State { input, output, is_open, is_unlikely, .. } = std::mem::replace(&mut shell.state, fresh);
            (shell.state.input, shell.state.output, shell.state.is_open, shell.state.is_unlikely) =
                (input, output, is_open, is_unlikely);
            (shell.context.dialect, shell.context.is_tested, shell.context.loops) = (dialect, false, 0);
            inner(shell);
        });
    }

    fn run_file(&mut self, path: Text, text: &str, arguments: &[Argument]) {
        let script = Place::whole(&path.to_string(), text);
        (self.context.program, self.context.file) = (path.clone(), path);
        self.state.parameters = arguments.iter().map(Item::from).collect();
        self.evaluate(&Text::from(text), &script);
    }

    /// Follows a program that is a shell script which the world can read, and says whether it was one.
    fn copied_script(&mut self, name: &Argument, arguments: &[Argument]) -> bool {
        for path in self.candidates(&name.text) {
            if !path.known().is_some_and(|path| self.world.has_script(path)) {
                continue;
            }
            let text = self.read(&path);
            let Some((text, (dialect, exits))) = text.known().and_then(|text| Some((text, interpreter(text)?))) else {
                break;
            };
            self.child(dialect, |shell| {
                shell.state.options.exits_on_error = exits;
                shell.run_file(path, text, arguments);
            });
            return true;
        }
        false
    }

    /// What `sh` does with its arguments.
    fn shell_command(&mut self, arguments: &[Argument]) {
        let (letters, operands) = self.set_options(arguments);
        let (code, path, place) = match operands.split_first() {
            Some((code, rest)) if letters.contains('c') => {
                self.context.program = rest.first().map_or_else(Text::unknown, |word| word.text.clone());
                self.state.parameters = rest.iter().skip(1).map(Item::from).collect();
                (code.text.clone(), None, code.place.clone())
            }
            Some((path, rest)) if !letters.contains(['s']) && !path.text.is("-") => {
                let (text, path) = (self.read(&path.text), self.path(&path.text));
                if let Some(text) = text.known() {
                    return self.run_file(path, text, rest);
                }
                (Text::unknown(), Some(path), self.context.place.clone())
            }
            _ => {
                self.state.parameters = operands.iter().map(Item::from).collect();
                let (code, mut place) = (self.take_input().unwrap_or_default(), self.context.place.clone());
                // A here-document stands after its command.
                if let Some(offset) = place.source.text.get(place.range.end..).and_then(|rest| rest.find(code.known()?))
                {
                    place.range = place.range.end + offset..place.range.end + offset + code.size();
                }
                (code, None, place)
            }
        };
        if code.is_empty().is_some() {
            return self.evaluate(&code, &place);
        }
        self.print(&Text::unknown());
        self.gap(Gap::Script(path));
        self.state.status = Status::Presumed;
    }
}
