//! Programs: those that run others, those that only make text, and the rest, which the world answers for.

use std::collections::BTreeMap;

use super::state::{Item, State, Variable};
use super::{Dialect, Shell};
use crate::formats::shell::text::{HOLE, Status, Text};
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

/// The options that come first, each with its value, and the words after them.
fn leading<'w>(mut words: &'w [Argument], with_value: &[&str]) -> (Vec<(&'w str, &'w str)>, &'w [Argument]) {
    let mut flags = Vec::new();
    while let Some(word) = words.first().map(Argument::written).filter(|word| word.starts_with('-')) {
        words = &words[1..];
        let short = word.split_at_checked(2).filter(|(option, _)| with_value.contains(option));
        flags.push(match short.or(word.split_once('=')) {
            Some((option, "")) => (option, words.split_off_first().map_or("", Argument::written)),
            pair => pair.unwrap_or((word, "")),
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
        let (folder, program) = name.text.raw().rsplit_once('/').unwrap_or(("", name.text.raw()));
        if program.contains(HOLE) && !arguments.is_empty() && name.is_loose && name.text.is_empty().is_none() {
            // As in `$SUDO apt-get install`: it may be nothing at all.
            return self.branch(Status::Unknown, |shell, holds| {
                if holds { shell.program(arguments) } else { shell.outside(name, arguments) }
            });
        }
        if self.copied_script(name, arguments) {
            return;
        }
        if !["", "/bin", "/usr/bin"].contains(&folder) {
            return self.outside(name, arguments);
        }
        if let Some((_, with_value, own)) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == program) {
            let rest = leading(arguments, with_value).1.get(*own..).unwrap_or_default();
            let variable = |word: &Argument| {
                let (name, value) = word.text.raw().split_once('=').filter(|(name, _)| is_variable_name(name))?;
                Some((name.to_owned(), Variable { items: vec![Item::one(Text::from(value))], is_exported: true }))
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
        let texts: Vec<&str> = arguments.iter().map(|word| word.text.raw()).collect();
        let mut origins = Text::default();
        arguments.iter().for_each(|word| origins.inherit(&word.text));
        let machine = Machine { platform: self.world.platform(), is_posix: self.context.dialect == Dialect::Posix };
        if let Some(output) = tools::generate(program, &texts, machine) {
            self.print(&origins.derived(Some(output)));
            return self.state.status = Status::SUCCESS;
        }
        let Some((filter, files)) = tools::Filter::new(program, &texts) else { return self.outside(name, arguments) };
        let mut input = Text::default();
        for file in files.iter().copied().chain(files.is_empty().then_some("-")) {
            let text = if file == "-" {
                self.take_input().unwrap_or_else(Text::unknown)
            } else {
                self.read(&Text::from(file))
            };
            input.push(&text);
        }
        self.spend(8 * input.raw().len());
        let result = filter.apply(input.raw(), &mut self.regexes, &mut self.work);
        self.state.status = match &result {
            Some((output, _)) if output.contains(HOLE) => Status::Presumed,
            Some((_, succeeds)) => Some(*succeeds).into(),
            None if filter.is_test() => Status::Unknown,
            None => Status::Presumed,
        };
        input.inherit(&origins);
        self.print(&input.derived(result.map(|(output, _)| output)));
    }

    fn outside(&mut self, name: &Argument, arguments: &[Argument]) {
        if name.text.is_empty().is_none() {
            self.state.is_open = true;
            self.gap(Gap::Name);
        }
        let (input, site) = (self.state.input.clone(), self.site());
        self.spend(input.as_ref().map_or(0, |text| text.raw().len()));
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
        let script = Place::whole(path.raw(), text);
        (self.context.program, self.context.file) = (path.clone(), path);
        self.state.parameters = arguments.iter().map(Item::from).collect();
        self.evaluate(text, &script);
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
            Some((path, rest)) if !letters.contains(['s']) && (path.text.raw() != "-") => {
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
                if let Some(offset) = place.source.text.get(place.range.end..).and_then(|rest| rest.find(code.raw())) {
                    place.range = place.range.end + offset..place.range.end + offset + code.raw().len();
                }
                (code, None, place)
            }
        };
        if code.is_empty().is_some() {
            return self.evaluate(code.raw(), &place);
        }
        self.print(&Text::unknown());
        self.gap(Gap::Script(path));
        self.state.status = Status::Presumed;
    }

    fn xargs(&mut self, name: &Argument, arguments: &[Argument]) {
        let (options, command) = leading(arguments, &["-a", "-d", "-I", "-L", "-n", "-P", "-s"]);
        let option =
            |names: &[&str]| options.iter().find(|(option, _)| names.contains(option)).map(|(_, value)| *value);
        let input = match option(&["-a", "--arg-file"]) {
            Some(path) => self.read(&Text::from(path)),
            None => self.take_input().unwrap_or_else(Text::unknown),
        };
        let (raw, marker) = (input.raw(), option(&["-I"]).filter(|marker| !marker.is_empty()));
        let pieces: Vec<&str> = match option(&["-d", "--delimiter"]) {
            Some("\\n" | "\n") => raw.split_terminator('\n').collect(),
            None if raw.contains(['\'', '"', '\\']) || option(&["-0", "--null"]).is_some() => vec!["\0"],
            None if marker.is_some() => raw.lines().map(str::trim_start).filter(|line| !line.is_empty()).collect(),
            None => raw.split_ascii_whitespace().collect(),
            Some(_) => vec!["\0"],
        };
        self.state.status = Status::SUCCESS;
        if !self.spend(256 * pieces.len())
            || (pieces.is_empty() && (marker.is_some() || option(&["-r", "--no-run-if-empty"]).is_some()))
        {
            return;
        }
        let word = |piece: &str| Argument {
            is_loose: piece.contains(HOLE),
            ..Argument::new(input.derived(Some(piece)), &name.place)
        };
        let echo = [Argument::new(Text::from("echo"), &name.place)];
        let command = if command.is_empty() { &echo } else { command };
        let most = option(&["-n", "--max-args"]).and_then(|most| most.parse().ok()).filter(|most| *most > 0);
        let groups = pieces.chunks(if marker.is_some() { 1 } else { most.unwrap_or(usize::MAX) });
        let outer = self.state.input.take();
        for group in groups.chain(pieces.is_empty().then_some(&[][..])) {
            let size: usize = command.iter().map(|word| 64 + word.text.raw().len()).sum();
            if !self.spend(size.saturating_mul(if marker.is_some() { group.concat().len() } else { 1 })) {
                break;
            }
            let filled = |old: &Argument| match marker.filter(|marker| old.text.raw().contains(marker)) {
                Some(marker) => word(&old.text.raw().replace(marker, &group.concat())),
                None => old.clone(),
            };
            let added = group.iter().filter(|_| marker.is_none()).map(|piece| word(piece));
            self.program(&command.iter().map(filled).chain(added).collect::<Vec<_>>());
        }
        self.state.input = outer;
    }
}
