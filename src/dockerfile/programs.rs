//! What the programs that a RUN calls do, and what they answer.

use super::action::Action;
use super::convert_fetches::Called;
use super::files::{Origin, origins};
use super::line::Line;
use super::python_action::PythonAction;
use super::pythons::named;
use super::walk::{DNF_SOURCES, PREFERENCES, SOURCES, Walk, is_source_list, stem};
use crate::ecosystems::apt::{Version, preset, sources_list};
use crate::formats::shell::{Argument, Call, Outcome, Status, Text};
use crate::spec::Preset;

/// Programs whose status is an answer, and not a sign of trouble.
const QUESTIONS: [&str; 12] =
    ["grep", "egrep", "cmp", "diff", "dpkg-query", "apt-cache", "getent", "id", "pgrep", "nvidia-smi", "ls", "stat"];
/// Programs whose output is made from their input.
const FILTERS: [&str; 13] =
    ["awk", "gawk", "sed", "grep", "egrep", "perl", "envsubst", "tr", "sort", "cut", "paste", "dos2unix", "base64"];
/// Programs that may name apt's files and leave their text alone.
const HARMLESS: [&str; 9] = ["ls", "stat", "chmod", "chown", "mkdir", "touch", "grep", "awk", "diff"];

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
        let line = Line::new(call, &[]);
        let called = Called::of(call, self.root);
        self.follower.seen.clones.follow(&called);
        self.follower.seen.called.push(called);
        let Some(program) = call.program() else {
            self.follower.seen.unseen.run(None);
            return Outcome { status: Status::Presumed, output: self.other("", call, &line) };
        };
        if let Some(outcome) = self.fact(program, &line) {
            return outcome;
        }
        let (words, known): (Vec<&Text>, _) = (line.words().collect(), line.known_words());
        let mut output = Text::unknown();
        if ["ln", "alternatives", "update-alternatives"].contains(&program) {
            self.alias(&words);
        }
        match program {
            "apt" | "apt-get" | "aptitude" => self.apt(call),
            "dnf" | "yum" | "microdnf" | "yum-config-manager" => self.dnf(call),
            "rpm" if line.has(&["-i", "-U", "--install", "--upgrade"]) && !line.has(&["-q"]) => {
                self.add(Action::Lost("rpm changes the packages here"))
            }
            "crb" if known == [Some("enable")] => self
                .add(Action::Dnf(super::dnf_call::DnfAction::Enable(vec!["crb".to_owned(), "powertools".to_owned()]))),
            _ if named(program, "pip").is_some() => self.pip(call, self.python_of(call, call.name.written())),
            _ if named(program, "python").is_some() => {
                if !self.python(call)
                    && !call.arguments.iter().all(|word| matches!(word.known(), Some("-V" | "--version")))
                {
                    self.follower.seen.unseen.run(Some(program));
                }
                output = self.other(program, call, &line);
            }
            "virtualenv" => self.venv(call, self.python_of(call, &"python3".into()), false),
            "uv" => output = self.uv(call),
            "conda" | "mamba" | "micromamba" => self.conda(call),
            "poetry" => output = self.poetry(call),
            "pixi" => self.pixi(call),
            "pdm" | "pipenv" if matches!(known[..], [Some("install" | "sync"), ..]) => {
                self.add_python(PythonAction::Lost("what this tool installs is not followed"))
            }
            "apt-mark" => {
                if let [Some(verb @ ("hold" | "unhold")), names @ ..] = &known[..] {
                    self.add(Action::Hold(names.iter().flatten().map(ToString::to_string).collect(), *verb == "hold"));
                }
            }
            "dpkg" | "gdebi" if program == "gdebi" || line.has(&["-i", "--install", "--add-architecture"]) => {
                let action = words.iter().find_map(|word| self.cuda_keyring(&line.path(word)));
                self.add(action.unwrap_or(Action::Lost("dpkg changes the packages here")));
            }
            "add-apt-repository" | "apt-add-repository" => match known.first().copied().flatten() {
                Some("ppa:deadsnakes/ppa") => self.add(Action::Preset(Preset::Deadsnakes, None)),
                text => match text.and_then(sources_list::one_line) {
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
            "alternatives" | "update-alternatives" => {
                words.iter().take(1).for_each(|link| self.follower.seen.unseen.fill(&line.path(link)))
            }
            _ => {
                self.follower.seen.unseen.run(Some(program));
                output = self.other(program, call, &line);
            }
        }
        let is_question = QUESTIONS.contains(&program)
            || (program == "dpkg" && line.has(&["-s", "-l", "-L", "-S", "--status", "--list"]));
        Outcome { status: if is_question { Status::Unknown } else { Status::Presumed }, output }
    }

    /// What scripts commonly ask of the machine.
    fn fact(&mut self, program: &str, line: &Line) -> Option<Outcome> {
        let (follower, words) = (&mut *self.follower, line.known_words());
        let os = follower
            .files
            .base
            .as_ref()
            .map(|base| &base.record.os)
            .filter(|_| line.has(&["-s", "--short"]) && line.count_of_options() == 2);
        Some(match (program, &words[..]) {
            ("dpkg", []) if line.has(&["--print-architecture"]) => answer(follower.platform.arch()),
            ("dpkg", [one, operator, other]) if line.has(&["--compare-versions"]) => {
                let holds = || compare_versions((*one)?, (*operator)?, (*other)?);
                Outcome { status: holds().into(), output: Text::default() }
            }
            ("lsb_release", []) if line.has(&["-c", "--codename"]) => answer(&os?.codename),
            ("lsb_release", []) if line.has(&["-r", "--release"]) => answer(&os?.version),
            ("lsb_release", []) if line.has(&["-i", "--id"]) => answer(
                ["Debian", "Ubuntu"].into_iter().find(|name| os.is_some_and(|os| name.eq_ignore_ascii_case(&os.id)))?,
            ),
            ("id", []) if follower.is_root && line.has(&["-u"]) && line.count_of_options() == 1 => answer("0"),
            ("whoami", []) if follower.is_root => answer("root"),
            ("mktemp", []) => {
                follower.seen.temporaries += 1;
                answer(&format!("/tmp/tmp-{}", follower.seen.temporaries))
            }
            _ => return None,
        })
    }

    /// The repository that installing this file adds, if it is NVIDIA's keyring package.
    pub fn cuda_keyring(&self, path: &Text) -> Option<Action> {
        let files = &self.follower.files;
        let downloaded = files.matching(path).iter().find_map(|path| {
            origins(&files.read(path)).find_map(|origin| {
                if let Origin::Url(url) = origin { preset::nvidia_repository_of_keyring(url) } else { None }
            })
        });
        let is_named = path.contains(preset::NVIDIA_KEYRING) && path.end().ends_with(['b', '*']);
        (downloaded.is_some() || is_named)
            .then(|| Action::Preset(Preset::NvidiaCuda, downloaded.or(self.follower.seen.nvidia_repository.clone())))
    }

    fn is_apts(&self, path: &Text) -> bool {
        is_source_list(path) || self.is_key(path)
    }

    fn remove(&mut self, line: &Line) {
        let paths: Vec<Text> = line.words().map(|word| line.path(word)).collect();
        paths.iter().for_each(|path| self.delete(path));
        let is_upkeep = |path: &Text| {
            path.start().starts_with("/var/lib/apt/lists")
                || ["/var/cache/apt", "/var/cache/dnf", "/var/cache/yum"]
                    .iter()
                    .any(|own| path.start().starts_with(own))
        };
        let is_record = |path: &Text| path.start().starts_with("/var/lib/dpkg/info");
        if paths.iter().any(is_record) && paths.iter().all(|path| is_record(path) || is_upkeep(path)) {
            self.add(Action::DropsRecords);
        }
        if !paths.is_empty() && paths.iter().all(is_upkeep) {
            let has_indexes = paths.iter().any(|path| path.start().starts_with("/var/lib/apt/lists"));
            self.add(if has_indexes { Action::Indexes(false) } else { Action::Upkeep });
        }
    }

    fn delete(&mut self, path: &Text) {
        let lists = if path.is(&format!("{SOURCES}.d")) { path.clone().then("/*") } else { path.clone() };
        let knows_lists = self.follower.files.base.as_ref().is_some_and(|base| base.record.image.is_some());
        if lists.start().starts_with(SOURCES) {
            self.read_sources();
            let named = if knows_lists { self.follower.files.matching(&lists) } else { vec![lists] };
            for list in named.iter().filter(|list| is_source_list(list) || list.end().ends_with('*')) {
                self.add(Action::DropSource(stem(list)));
            }
        }
        self.follower.files.matching(path).iter().for_each(|path| self.follower.files.forget(path));
    }

    fn copy(&mut self, call: &Call) {
        let with_value: &[&str] = if call.program() == Some("install") { &["-t", "-m", "-o", "-g"] } else { &["-t"] };
        let line = Line::new(call, with_value);
        let mut sources: Vec<&Text> = line.words().collect();
        let written = line.value(&["-t"]).map(|folder| folder.clone().then("/")).or_else(|| sources.pop().cloned());
        let Some(written) = written.filter(|_| call.program() != Some("install") || !line.has(&["-d"])) else { return };
        for source in sources {
            let (pattern, place) = (line.path(source), line.path(&written));
            let matches = self.follower.files.matching(&pattern);
            if matches.is_empty() || line.has(&["-r", "-R", "-a"]) {
                self.follower.seen.unseen.fill(&place);
            }
            if matches.is_empty() && (place.start().starts_with(SOURCES) || place.start().starts_with(PREFERENCES)) {
                self.add(Action::Lost("this changes what apt sees"));
            }
            for path in matches {
                for target in self.targets(&written, &place, &path) {
                    if self.follower.files.alias(&path, &target) {
                        self.arrived(&target);
                    } else {
                        let piped = call.input.filter(|_| path.is("/dev/stdin")).cloned();
                        self.store(&target, piped.unwrap_or_else(|| self.follower.files.read(&path)), false);
                    }
                }
            }
            if call.program() == Some("mv") {
                self.delete(&pattern);
            }
        }
    }

    /// A program of which nothing is known but the files that it is given. Gives its output.
    fn other(&mut self, program: &str, call: &Call, line: &Line) -> Text {
        let mut output = Text::unknown();
        let paths: Vec<Text> = line.words().take(64).map(|word| line.path(word)).collect();
        let edits = program != "grep" && FILTERS.contains(&program) && line.has(&["-i", "--in-place"]);
        let is_apts = |text: &Text| text.contains(SOURCES) || text.contains(PREFERENCES) || text.contains(DNF_SOURCES);
        if (edits || !HARMLESS.contains(&program))
            && paths.iter().chain(call.arguments.iter().map(Argument::written)).any(is_apts)
        {
            let is_dnfs = paths.iter().any(|path| path.contains(DNF_SOURCES));
            self.add(Action::Lost(if is_dnfs { "this changes what dnf sees" } else { "this changes what apt sees" }));
        }
        if FILTERS.contains(&program) {
            call.input.into_iter().for_each(|input| output.inherit(input));
            for path in paths.iter().flat_map(|path| self.follower.files.matching(path)).collect::<Vec<_>>() {
                let text = self.follower.files.read(&path);
                output.inherit(&text);
                if edits && self.follower.files.has_text(&path) {
                    self.follower.files.write(&path, text.obscured(), false, true);
                }
            }
        }
        if !edits {
            self.unknown_script(Some(call.name.written()));
        }
        output
    }
}
