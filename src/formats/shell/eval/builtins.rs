//! The commands that change the shell itself.

use super::state::{Item, Variable};
use super::words::split;
use super::{Jump, Shell};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::tools;
use crate::formats::shell::world::{Argument, FileTest, Gap, Place};
use crate::model::is_variable_name;

/// The letters of the options that come first, and the words after them.
fn options(arguments: &[Argument]) -> (String, &[Argument]) {
    let count = arguments.iter().take_while(|word| word.text.start().starts_with('-') && !word.text.is("-")).count();
    // An unknown part counts as a letter that no builtin has.
    let letters = arguments[..count].iter().flat_map(|word| word.text.symbols().skip(1).map(|c| c.unwrap_or('?')));
    (letters.collect(), &arguments[count..])
}

impl Shell<'_> {
    pub(super) fn builtin_or_program(&mut self, words: &[Argument]) {
        let Some((name, arguments)) = words.split_first() else { return };
        let before = std::mem::replace(&mut self.state.status, Status::SUCCESS);
        let number = |default: usize| arguments.first().map_or(Some(default), |word| word.text.known()?.parse().ok());
        let Some(builtin) = name.text.known() else { return self.program(words) };
        match builtin {
            ":" | "true" | "shopt" | "trap" | "umask" | "ulimit" | "alias" | "unalias" | "wait" => {}
            "false" => self.state.status = Status::FAILURE,
            "test" => self.state.status = self.test(arguments),
            "[" => {
                self.state.status = match arguments.split_last() {
                    Some((last, inner)) if last.text.is("]") => self.test(inner),
                    Some((last, _)) if last.text.known().is_none() => Status::Unknown,
                    _ => Status::Code(2),
                }
            }
            "export" | "local" | "declare" | "typeset" | "readonly" => self.declare(words, Vec::new()),
            "unset" => self.unset(arguments),
            "set" => self.set(arguments),
            "shift" => {
                match number(1).filter(|count| !self.state.parameters.iter().take(*count).any(|item| item.is_loose)) {
                    Some(count) if count > self.state.parameters.len() => self.state.status = Status::FAILURE,
                    Some(count) => drop(self.state.parameters.drain(..count)),
                    None => self.state.parameters = vec![Item::any()],
                }
            }
            leave @ ("return" | "exit") => {
                let code = |word: &Argument| {
                    word.text
                        .known()
                        .and_then(|code| code.parse::<i64>().ok())
                        .map_or(Status::Unknown, |code| Status::Code(code as u8))
                };
                self.state.status = arguments.first().map_or(before, code);
                self.jump(if leave == "exit" { Jump::Exit } else { Jump::Return });
            }
            "break" | "continue" if self.context.loops == 0 => {}
            leave @ ("break" | "continue") => match number(1) {
                Some(count) => {
                    let level = self.context.loops.saturating_sub(count.max(1) - 1).max(1);
                    self.jump(if leave == "break" { Jump::Break(level) } else { Jump::Continue(level) });
                }
                None => self.gap(Gap::Script(None)),
            },
            "eval" => {
                self.state.status = before;
                self.eval(&Text::joined(arguments.iter().map(|word| &word.text), " "));
            }
            "." | "source" => self.source(arguments),
            "cd" | "pushd" | "popd" => self.change_directory(builtin, options(arguments).1.first()),
            "pwd" => self.print(&Text::joined([&self.state.directory.clone(), &Text::default()], "\n")),
            "read" => self.read_line(arguments),
            "mapfile" | "readarray" => self.read_lines(arguments),
            "getopts" => {
                let names =
                    arguments.iter().skip(1).take(1).filter_map(|word| word.text.known()).chain(["OPTARG", "OPTIND"]);
                names.for_each(|name| self.state.set(name, Text::unknown()));
                self.state.status = if self.state.parameters.is_empty() { Status::FAILURE } else { Status::Unknown };
            }
            "let" => arguments
                .iter()
                .for_each(|word| self.state.status = self.calculate(&word.text).map(|number| number != 0).into()),
            "printf" if arguments.len() > 2 && arguments[0].text.is("-v") => {
                let texts: Vec<&Text> = arguments[2..].iter().map(|word| &word.text).collect();
                match arguments[1].text.known() {
                    Some(name) => self.state.set(name, tools::printf(&texts).unwrap_or_else(Text::unknown)),
                    None => self.gap(Gap::Name),
                }
            }
            "command" if !options(arguments).0.contains(['v', 'V']) => {
                _ = self.nested(|shell| shell.builtin_or_program(options(arguments).1))
            }
            "builtin" => _ = self.nested(|shell| shell.builtin_or_program(arguments)),
            finder @ ("command" | "which" | "type" | "hash") => {
                options(arguments).1.iter().take(1).for_each(|word| self.find(&word.text, finder));
            }
            "exec" if arguments.is_empty() => {}
            "exec" => {
                self.program(arguments);
                self.jump(Jump::Exit);
            }
            _ => self.program(words),
        }
    }

    /// `export`, `local` and the like, with the operands that were written as assignments apart.
    pub(super) fn declare(&mut self, words: &[Argument], mut declared: Vec<(String, Option<Vec<Item>>)>) {
        let Some((builtin, arguments)) = words.split_first() else { return };
        let (builtin, (letters, operands)) = (builtin.text.start(), options(arguments));
        if letters.contains(['f', 'F', 'p']) {
            self.print(&Text::unknown());
            self.state.status = if builtin == "export" { Status::SUCCESS } else { Status::Unknown };
            return;
        }
        self.state.status = Status::SUCCESS;
        for text in operands.iter().map(|word| &word.text) {
            let (name, value) = text.split_once('=').map_or((text.clone(), None), |(name, value)| (name, Some(value)));
            match name.known() {
                Some(name) => declared.push((name.to_owned(), value.map(|value| vec![Item::one(value)]))),
                None => {
                    self.state.is_open = true;
                    self.gap(Gap::Name);
                }
            }
        }
        let is_local =
            !["export", "readonly"].contains(&builtin) && !letters.contains('g') && self.state.scopes.len() > 1;
        for (name, items) in declared {
            if !is_variable_name(&name) {
                self.state.status = Status::FAILURE;
            } else {
                let is_exported = self.state.variable(&name).is_some_and(|outer| outer.is_exported);
                if is_local && let Some(scope) = self.state.scopes.last_mut() {
                    scope.entry(name.clone()).or_insert(Variable { items: Vec::new(), is_exported });
                }
                // These attributes change what a value means.
                let is_plain = builtin == "export" || !letters.contains(['A', 'n', 'i', 'l', 'u']);
                if let Some(items) = if is_plain { items } else { Some(vec![Item::any()]) } {
                    self.state.set_items(&name, items);
                }
                if builtin == "export" || letters.contains('x') {
                    self.state.change(&name, |variable| variable.is_exported = !letters.contains('n'));
                }
            }
        }
    }

    fn unset(&mut self, arguments: &[Argument]) {
        let (letters, names) = options(arguments);
        for word in names {
            match word.text.known().map(|name| (name, name.split_once('['))) {
                None => self.gap(Gap::Name),
                Some((_, Some((array, _)))) => self.state.set_items(array, vec![Item::any()]),
                Some((name, _)) if letters.contains('f') => drop(self.state.functions.remove(name)),
                Some((name, _)) => {
                    if self.state.variable(name).is_none() && !letters.contains('v') {
                        self.state.functions.remove(name);
                    }
                    self.state.change(name, |variable| *variable = Variable::default());
                }
            }
        }
    }

    /// Takes the options of `set` or of a shell, and gives their letters and the words after them.
    pub(super) fn set_options<'w>(&mut self, mut words: &'w [Argument]) -> (String, &'w [Argument]) {
        let mut all = String::new();
        while let Some(word) = words.first().map(|word| &word.text).filter(|word| word.start().starts_with(['-', '+']))
        {
            words = &words[1..];
            if word.is("-") || word.is("--") {
                all.push('-');
                break;
            }
            let word = word.start();
            for letter in word.chars().skip(1).filter(|_| !word.starts_with("--")) {
                let name =
                    if letter == 'o' { words.split_off_first().and_then(|name| name.text.known()) } else { None };
                let (options, is_on) = (&mut self.state.options, word.starts_with('-'));
                match (letter, name) {
                    ('e', _) | (_, Some("errexit")) => options.exits_on_error = is_on,
                    ('a', _) | (_, Some("allexport")) => options.exports_all = is_on,
                    ('f', _) | (_, Some("noglob")) => options.has_no_globs = is_on,
                    (_, Some("pipefail")) => options.fails_with_pipe = is_on,
                    _ => all.push(letter),
                }
            }
        }
        (all, words)
    }

    fn set(&mut self, arguments: &[Argument]) {
        let (letters, rest) = self.set_options(arguments);
        if arguments.is_empty() {
            self.print(&Text::unknown());
        } else if !rest.is_empty() || letters.contains('-') {
            self.state.parameters = rest.iter().map(Item::from).collect();
        }
    }

    /// Unknown parts of the code are taken to be plain text.
    fn eval(&mut self, code: &Text) {
        let place = self.context.place.clone();
        self.evaluate(code, &place);
    }

    fn source(&mut self, arguments: &[Argument]) {
        let Some((path, parameters)) = arguments.split_first() else { return self.state.status = Status::Code(2) };
        let (text, path) = (self.read(&path.text), self.path(&path.text));
        let Some(code) = text.known() else {
            self.state.is_open = true;
            self.gap(Gap::Script(Some(path)));
            return self.state.status = Status::Presumed;
        };
        let script = Place::whole(&path.to_string(), code);
        self.context.file = path;
        let run = |shell: &mut Self| shell.returning(|shell| shell.evaluate(&text, &script));
        if parameters.is_empty() { run(self) } else { self.with_parameters(parameters, run) }
    }

    fn change_directory(&mut self, builtin: &str, target: Option<&Argument>) {
        let target = match (builtin, target) {
            ("popd", _) => self.state.directories.pop().map(|item| item.text),
            (_, Some(word)) if !word.text.is("-") => Some(self.path(&word.text)),
            _ => None,
        };
        let left = std::mem::replace(&mut self.state.directory, target.unwrap_or_else(Text::unknown));
        self.state.directories.extend((builtin == "pushd").then(|| Item::one(left)));
        let exists = self.state.directory.known().and_then(|path| self.world.test(path, FileTest::Folder));
        self.state.status = if exists == Some(true) { Status::SUCCESS } else { Status::Presumed };
    }

    /// Where `name` may lie on the PATH, in order.
    pub(super) fn candidates(&mut self, name: &Text) -> Vec<Text> {
        if name.contains("/") {
            return vec![self.path(name)];
        }
        let path = self.lookup("PATH").into_iter().next().map_or_else(Text::unknown, |item| item.text);
        let all: Vec<Text> =
            path.split(':').iter().take(256).map(|folder| self.path(&Text::joined([folder, name], "/"))).collect();
        self.spend(all.iter().map(|path| 64 + path.size()).sum());
        all
    }

    fn find(&mut self, name: &Text, finder: &str) {
        if finder != "which" && name.known().is_some_and(|name| self.state.functions.contains_key(name)) {
            return self.print(&if finder == "command" { Text::from(format!("{name}\n")) } else { Text::unknown() });
        }
        // What the evaluator stands in for may be a builtin, or on any machine.
        let mut is_sure = name.known().is_some_and(|name| !tools::is_known(name));
        for path in self.candidates(name) {
            match path.known().and_then(|path| self.world.test(path, FileTest::Executable)) {
                Some(true) if is_sure && finder != "type" => return self.print(&Text::from(format!("{path}\n"))),
                Some(true) => return self.print(&Text::unknown().then("/").then_unknown()),
                Some(false) => {}
                None => is_sure = false,
            }
        }
        if !is_sure {
            self.print(&Text::unknown());
        }
        self.state.status = is_sure.then_some(false).into();
    }

    fn read_line(&mut self, arguments: &[Argument]) {
        let (letters, names) = options(arguments);
        let (input, separators) = (self.take_input().unwrap_or_else(Text::unknown), self.separators());
        self.spend(input.size() / 8);
        let mut names: Vec<&str> =
            names.iter().filter_map(|word| word.text.known()).filter(|name| is_variable_name(name)).collect();
        let (line, rest) =
            input.start().split_once('\n').map_or((input.start(), None), |(line, rest)| (line, Some(rest)));
        let is_plain =
            letters.chars().all(|letter| "ra".contains(letter)) && (letters.contains('r') || !line.contains('\\'));
        let separators = separators.known().filter(|_| is_plain && (rest.is_some() || input.known().is_some()));
        let separators = if names.is_empty() { separators.map(|_| "") } else { separators };
        names.extend(names.is_empty().then_some("REPLY"));
        let Some(separators) = separators else {
            let unknown = input.obscured();
            names.iter().for_each(|name| {
                self.state.set_items(name, vec![Item { text: unknown.clone(), is_loose: letters.contains('a') }])
            });
            self.state.input.iter_mut().for_each(|input| input.clone_from(&unknown));
            return self.state.status = Status::Unknown;
        };
        let line = line.trim_matches(|c: char| c.is_ascii_whitespace() && separators.contains(c));
        let mut pieces = split(line, separators, usize::MAX);
        pieces.pop_if(|last| last.is_empty());
        if letters.contains('a') {
            self.state.set_items(names[0], pieces.iter().map(|piece| Item::one(input.derived(Some(*piece)))).collect());
        } else {
            let pieces = if pieces.len() > names.len() { split(line, separators, names.len()) } else { pieces };
            for (index, name) in names.iter().enumerate() {
                self.state.set(name, input.derived(Some(pieces.get(index).copied().unwrap_or_default())));
            }
        }
        self.state.input.iter_mut().for_each(|left| *left = input.with_start(rest.unwrap_or_default()));
        self.state.status = Some(rest.is_some()).into();
    }

    fn read_lines(&mut self, arguments: &[Argument]) {
        let (letters, names) = options(arguments);
        let input = self.take_input().unwrap_or_else(Text::unknown);
        let items = match input.known().filter(|_| letters == "t") {
            Some(text) => text.split_terminator('\n').map(|line| Item::one(input.derived(Some(line)))).collect(),
            None => vec![Item { text: input.obscured(), is_loose: true }],
        };
        self.spend(64 * items.len());
        match names.last().map_or(Some("MAPFILE"), |word| word.text.known()) {
            Some(name) => self.state.set_items(name, items),
            None => self.gap(Gap::Name),
        }
    }
}
