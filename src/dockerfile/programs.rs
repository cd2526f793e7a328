//! What the programs that a RUN calls do, and what they answer.

use super::action::Action;
use super::files::{Origin, origins};
use super::python_action::PythonAction;
use super::pythons::named;
use super::walk::{PREFERENCES, SOURCES, Walk, is_source_list, stem};
use crate::ecosystems::apt::{Version, preset, sources_list};
use crate::formats::shell::{self, Argument, Call, Outcome, Status, Text};
use crate::spec::Preset;

/// Programs whose status is an answer, and not a sign of trouble.
const QUESTIONS: [&str; 12] =
    ["grep", "egrep", "cmp", "diff", "dpkg-query", "apt-cache", "getent", "id", "pgrep", "nvidia-smi", "ls", "stat"];
/// Programs whose output is made from their input.
const FILTERS: [&str; 13] =
    ["awk", "gawk", "sed", "grep", "egrep", "perl", "envsubst", "tr", "sort", "cut", "paste", "dos2unix", "base64"];
/// Programs that may name apt's files and leave their text alone.
const HARMLESS: [&str; 9] = ["ls", "stat", "chmod", "chown", "mkdir", "touch", "grep", "awk", "diff"];

/// Programs that may put libraries in place.
const BUILDERS: [&str; 11] =
    ["make", "cmake", "ninja", "ldconfig", "tar", "unzip", "patchelf", "execstack", "yum", "dnf", "microdnf"];

/// A call's words, sorted into options and operands.
pub struct Line<'a> {
    call: &'a Call<'a>,
    /// Each with its value, if it takes one.
    options: Vec<(String, &'a str)>,
    pub operands: Vec<&'a Argument>,
}

impl<'a> Line<'a> {
    /// `with_value` are the options that take one, as `-o` or `--output`.
    pub fn new(call: &'a Call, with_value: &[&str]) -> Self {
        let (mut line, mut words) = (Self { call, options: Vec::new(), operands: Vec::new() }, call.arguments.iter());
        while let Some(word) = words.next() {
            let text = word.written();
            let mut next = || words.next().map_or("", Argument::written);
            if text.starts_with("--") {
                let (name, value) = text
                    .split_once('=')
                    .unwrap_or_else(|| (text, if with_value.contains(&text) { next() } else { "" }));
                line.options.push((name.to_owned(), value));
            } else if text.starts_with('-') && text.len() > 1 {
                for (at, letter) in text.char_indices().skip(1) {
                    let (name, rest) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
                    if with_value.contains(&&*name) {
                        line.options.push((name, if rest.is_empty() { next() } else { rest }));
                        break;
                    }
                    line.options.push((name, ""));
                }
            } else {
                line.operands.push(word);
            }
        }
        line
    }

    pub fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.options.iter().rfind(|(name, _)| names.contains(&&**name)).map(|(_, value)| *value)
    }

    pub fn values<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = &'a str> + 's {
        self.options.iter().filter(|(name, _)| names.contains(&&**name)).map(|(_, value)| *value)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.value(names).is_some()
    }

    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.operands.iter().map(|word| word.written())
    }

    pub fn path(&self, written: &str) -> String {
        shell::absolute(self.call.directory, &Text::from(written)).raw().to_owned()
    }
}

fn answer(line: &str) -> Outcome {
    Outcome {
        status: Status::SUCCESS,
        output: if line.is_empty() { Text::unknown() } else { Text::from(format!("{line}\n")) },
    }
}

fn compare_versions(one: &str, operator: &str, other: &str) -> Option<bool> {
    let order = one.parse::<Version>().ok()?.cmp(&other.parse().ok()?);
    let answers = [
        ("lt", order.is_lt()),
        ("le", order.is_le()),
        ("eq", order.is_eq()),
        ("ne", order.is_ne()),
        ("ge", order.is_ge()),
        ("gt", order.is_gt()),
    ];
    answers.into_iter().find(|(name, _)| *name == operator).map(|(_, holds)| holds)
}

impl Walk<'_> {
    pub fn program(&mut self, call: &Call) -> Outcome {
        let (program, line) = (call.program(), Line::new(call, &[]));
        if let Some(outcome) = self.fact(program, &line) {
            return outcome;
        }
        let words: Vec<&str> = line.words().collect();
        let mut output = Text::unknown();
        let moves_library =
            ["cp", "mv", "ln", "install"].contains(&program) && words.iter().any(|word| word.contains(".so"));
        self.follower.seen.has_own_libraries |= moves_library || BUILDERS.contains(&program);
        if ["ln", "update-alternatives"].contains(&program) {
            self.alias(&words);
        }
        match program {
            "apt" | "apt-get" | "aptitude" => self.apt(call),
            _ if named(program, "pip").is_some() => self.pip(call, self.python_of(call, call.name.written())),
            _ if named(program, "python").is_some() => {
                self.python(call);
                output = self.other(call, &line);
            }
            "virtualenv" => self.venv(call, self.python_of(call, "python3"), false),
            "uv" => self.uv(call),
            "conda" | "mamba" | "micromamba" => self.conda(call),
            "poetry" | "pdm" | "pipenv" | "pixi" if matches!(words.first(), Some(&("install" | "sync"))) => {
                self.add_python(PythonAction::Lost("what this tool installs is not followed"))
            }
            "apt-mark" => {
                if let [verb @ ("hold" | "unhold"), names @ ..] = &words[..] {
                    self.add(Action::Hold(names.iter().map(ToString::to_string).collect(), *verb == "hold"));
                }
            }
            "dpkg" | "gdebi" if program == "gdebi" || line.has(&["-i", "--install", "--add-architecture"]) => {
                let action = words.iter().find_map(|word| self.cuda_keyring(&line.path(word)));
                self.add(action.unwrap_or(Action::Lost("dpkg changes the packages here")));
            }
            "add-apt-repository" | "apt-add-repository" => match words.first().copied() {
                Some("ppa:deadsnakes/ppa") => self.add(Action::Preset(Preset::Deadsnakes, None)),
                text => match text.filter(|text| !text.contains('\0')).and_then(sources_list::one_line) {
                    Some(entry) => self.add_source(entry, "added".to_owned()),
                    None => self.add(Action::Lost("this source is not known")),
                },
            },
            "curl" | "wget" => output = self.download(call),
            "gpg" | "gpg2" | "apt-key" => output = self.keys(call),
            "chmod" | "chown" if words.len() > 1 && words[1..].iter().all(|word| self.is_apts(&line.path(word))) => {
                self.add(Action::Upkeep)
            }
            "rm" => self.remove(&line),
            "cp" | "mv" | "install" | "ln" => self.copy(call),
            _ => output = self.other(call, &line),
        }
        let is_question = QUESTIONS.contains(&program)
            || (program == "dpkg" && line.has(&["-s", "-l", "-L", "-S", "--status", "--list"]));
        Outcome { status: if is_question { Status::Unknown } else { Status::Presumed }, output }
    }

    /// What scripts commonly ask of the machine.
    fn fact(&mut self, program: &str, line: &Line) -> Option<Outcome> {
        let (follower, words) = (&mut *self.follower, line.words().collect::<Vec<_>>());
        let os = follower
            .files
            .base
            .as_ref()
            .map(|base| &base.record.os)
            .filter(|_| line.has(&["-s", "--short"]) && line.options.len() == 2);
        Some(match (program, &words[..]) {
            ("dpkg", []) if line.has(&["--print-architecture"]) => answer(follower.platform.arch()),
            ("dpkg", [one, operator, other]) if line.has(&["--compare-versions"]) => {
                Outcome { status: compare_versions(one, operator, other).into(), output: Text::default() }
            }
            ("lsb_release", []) if line.has(&["-c", "--codename"]) => answer(&os?.codename),
            ("lsb_release", []) if line.has(&["-r", "--release"]) => answer(&os?.version),
            ("lsb_release", []) if line.has(&["-i", "--id"]) => answer(
                ["Debian", "Ubuntu"].into_iter().find(|name| os.is_some_and(|os| name.eq_ignore_ascii_case(&os.id)))?,
            ),
            ("id", []) if follower.is_root && line.has(&["-u"]) && line.options.len() == 1 => answer("0"),
            ("whoami", []) if follower.is_root => answer("root"),
            ("mktemp", []) => {
                follower.seen.temporaries += 1;
                answer(&format!("/tmp/tmp-{}", follower.seen.temporaries))
            }
            _ => return None,
        })
    }

    /// The repository that installing this file adds, if it is NVIDIA's keyring package.
    pub fn cuda_keyring(&self, path: &str) -> Option<Action> {
        let files = &self.follower.files;
        let downloaded = files.matching(path).iter().find_map(|path| {
            origins(&files.read(path)).find_map(|origin| {
                if let Origin::Url(url) = origin { preset::nvidia_repository_of_keyring(url) } else { None }
            })
        });
        let is_named = path.contains(preset::NVIDIA_KEYRING) && path.ends_with(['b', '*']);
        (downloaded.is_some() || is_named)
            .then(|| Action::Preset(Preset::NvidiaCuda, downloaded.or(self.follower.seen.nvidia_repository.clone())))
    }

    fn is_apts(&self, path: &str) -> bool {
        is_source_list(path) || self.is_key(path)
    }

    fn remove(&mut self, line: &Line) {
        let paths: Vec<String> = line.words().map(|word| line.path(word)).collect();
        paths.iter().for_each(|path| self.delete(path));
        let is_upkeep = |path: &String| path.starts_with("/var/lib/apt/lists") || path.starts_with("/var/cache/apt");
        if !paths.is_empty() && paths.iter().all(is_upkeep) {
            let has_indexes = paths.iter().any(|path| path.starts_with("/var/lib/apt/lists"));
            self.add(if has_indexes { Action::Indexes(false) } else { Action::Upkeep });
        }
    }

    fn delete(&mut self, path: &str) {
        let lists = if path == format!("{SOURCES}.d") { format!("{path}/*") } else { path.to_owned() };
        let knows_lists = self.follower.files.base.as_ref().is_some_and(|base| base.record.image.is_some());
        if lists.starts_with(SOURCES) {
            self.read_sources();
            let named = if knows_lists { self.follower.files.matching(&lists) } else { vec![lists] };
            for list in named.iter().filter(|list| is_source_list(list) || list.ends_with('*')) {
                self.add(Action::DropSource(stem(list)));
            }
        }
        self.follower.files.matching(path).iter().for_each(|path| self.follower.files.forget(path));
    }

    fn copy(&mut self, call: &Call) {
        let with_value: &[&str] = if call.program() == "install" { &["-t", "-m", "-o", "-g"] } else { &["-t"] };
        let line = Line::new(call, with_value);
        let mut sources: Vec<&str> = line.words().collect();
        let written =
            line.value(&["-t"]).map(|folder| format!("{folder}/")).or_else(|| sources.pop().map(str::to_owned));
        let Some(written) = written.filter(|_| call.program() != "install" || !line.has(&["-d"])) else { return };
        for source in sources {
            let (pattern, place) = (line.path(source), line.path(&written));
            let matches = self.follower.files.matching(&pattern);
            if matches.is_empty() && (place.starts_with(SOURCES) || place.starts_with(PREFERENCES)) {
                self.add(Action::Lost("this changes what apt sees"));
            }
            for path in matches {
                for target in self.targets(&written, &place, &path) {
                    if self.follower.files.alias(&path, &target) {
                        self.arrived(&target);
                    } else {
                        let piped = call.input.filter(|_| path == "/dev/stdin").cloned();
                        self.store(&target, piped.unwrap_or_else(|| self.follower.files.read(&path)), false);
                    }
                }
            }
            if call.program() == "mv" {
                self.delete(&pattern);
            }
        }
    }

    /// A program of which nothing is known but the files that it is given. Gives its output.
    fn other(&mut self, call: &Call, line: &Line) -> Text {
        let (program, mut output) = (call.program(), Text::unknown());
        let paths: Vec<String> = line.words().take(64).map(|word| line.path(word)).collect();
        let edits = program != "grep" && FILTERS.contains(&program) && line.has(&["-i", "--in-place"]);
        let is_apts = |text: &str| text.contains(SOURCES) || text.contains(PREFERENCES);
        if (edits || !HARMLESS.contains(&program))
            && paths.iter().map(String::as_str).chain(call.arguments.iter().map(Argument::written)).any(is_apts)
        {
            self.add(Action::Lost("this changes what apt sees"));
        }
        if FILTERS.contains(&program) {
            call.input.into_iter().for_each(|input| output.inherit(input));
            for path in paths.iter().flat_map(|path| self.follower.files.matching(path)).collect::<Vec<_>>() {
                let text = self.follower.files.read(&path);
                output.inherit(&text);
                if edits && self.follower.files.has_text(&path) {
                    self.follower.files.write(&path, text.derived(None::<&str>), false, true);
                }
            }
        }
        if !edits {
            self.unknown_script(Some(call.name.written()));
        }
        output
    }
}
