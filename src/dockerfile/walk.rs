//! One instruction on its way through the shell's evaluator: the stage as the evaluator's world, and the files of
//! apt's that get written.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::action::{Action, Event, KeyPlace};
use super::files::{Origin, origins};
use super::follow::Follower;
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::ecosystems::apt::sources_list;
use crate::formats::shell::{Call, Certainty, FileTest, Gap, Outcome, Place, Site, Text, World, Write};
use crate::model::{Address, Platform};

pub const SOURCES: &str = "/etc/apt/sources.list";
pub const PREFERENCES: &str = "/etc/apt/preferences";
pub const DNF_SOURCES: &str = "/etc/yum.repos.d";
const MORE_SOURCES: &str = "/etc/apt/sources.list.d";
/// Where keys are put for apt and for nothing else.
const KEY_FOLDERS: [&str; 3] = ["/etc/apt/trusted.gpg.d", "/etc/apt/keyrings", "/usr/share/keyrings"];

/// What one command leaves for later ones, also in other instructions.
#[derive(Clone, Default)]
pub struct Seen {
    /// apt may have been told to take keys that it would refuse.
    pub key_policy: bool,
    /// apt's settings answer its questions.
    pub assumes_yes: bool,
    /// dnf's may do so.
    pub has_dnf_settings: bool,
    /// apt has been told to take Release files past their date.
    pub takes_expired: bool,
    /// The repository that cuda-keyring was last downloaded from, which is the one that it adds.
    pub nvidia_repository: Option<Address>,
    /// What gpg's own keyring was filled from.
    pub gpg_keys: Vec<String>,
    /// The paths that sources name as their keys.
    signed_by: Vec<String>,
    /// How many paths `mktemp` has made up.
    pub temporaries: usize,
    pub pythons: super::pythons::Pythons,
    pub unseen: super::unseen::Unseen,
    /// The programs that the last RUN has called.
    pub called: Vec<super::convert_fetches::Called>,
    /// apt has removed a package, so `autoremove` may find more.
    pub has_removed: bool,
    pub clones: super::convert_fetches::Fetches,
    /// The shell itself has written a file in the last RUN.
    pub has_written: bool,
}

impl Seen {
    /// Looks for a file, a setting or a variable that loosens what apt asks of a key.
    pub fn note(&mut self, text: &str) {
        let signs = [
            "sequoia.config",
            "SEQUOIA_CRYPTO_POLICY",
            "APT::Key::",
            "AllowInsecureRepositories",
            "allow-insecure-repositories",
        ];
        self.key_policy |= signs.iter().any(|sign| text.contains(sign));
        let setting = text.to_lowercase().split_once("acquire::check-valid-until").map(|(_, rest)| rest.to_owned());
        let value = setting
            .as_deref()
            .and_then(|rest| rest.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()));
        self.takes_expired |= value.is_some_and(sources_list::is_no);
        self.has_dnf_settings |= ["assumeyes=", "dnf.conf", "yum.conf"].iter().any(|sign| text.contains(sign));
        self.pythons.note(text);
    }

    fn note_known_parts(&mut self, text: &Text) {
        text.stretches().for_each(|stretch| self.note(stretch));
    }
}

pub struct Walk<'a> {
    pub follower: &'a mut Follower,
    pub report: &'a mut Report,
    instruction: &'a Position,
    /// Where the RUN's script starts in the Dockerfile.
    offset: usize,
    /// The command at hand.
    pub at: Position,
    pub root: usize,
    pub certainty: Certainty,
    /// The context's files by their paths in the image, as they were when they were last read.
    sources: BTreeMap<String, Arc<SourceFile>>,
    /// Lists of sources that may not be complete yet, each with the event of its last write.
    unread: Vec<(Text, Text, Event)>,
    /// The installs so far, so that a retry is not checked again.
    pub installs: Vec<(Vec<Text>, Certainty)>,
    events: Vec<Event>,
}

/// The name of a list of sources.
pub fn stem(path: &Text) -> String {
    Path::new(&path.to_string()).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_in(path: &Text, folder: &str) -> bool {
    path.rsplit_once('/').is_some_and(|(parent, _)| parent.is(folder))
}

/// A name whose end is not known may be that of a list.
pub fn is_source_list(path: &Text) -> bool {
    let end = path.end();
    path.is(SOURCES)
        || (is_in(path, MORE_SOURCES) && (end.ends_with(".list") || end.ends_with(".sources") || end.is_empty()))
}

impl<'a> Walk<'a> {
    pub fn new(follower: &'a mut Follower, instruction: &'a Position, offset: usize, report: &'a mut Report) -> Self {
        Self {
            follower,
            report,
            instruction,
            offset,
            at: instruction.clone(),
            root: 0,
            certainty: Certainty::Sure,
            sources: BTreeMap::new(),
            unread: Vec::new(),
            installs: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Vec<Event> {
        self.read_sources();
        self.events
    }

    pub fn position(&self, place: &Place) -> Position {
        let dockerfile = &self.instruction.file;
        let shifted = |offset: usize| dockerfile.at(offset + place.range.start..offset + place.range.end);
        match self.sources.get(&place.source.name) {
            _ if place.source.name.is_empty() => {
                let at = shifted(self.offset);
                if at.text().split_whitespace().next() == place.text().split_whitespace().next() {
                    return at;
                }
                // A RUN in the form of a JSON list is spelt in another way than its script.
                let line = dockerfile.text.get(self.offset..).and_then(|rest| rest.lines().next()).unwrap_or_default();
                dockerfile.at(self.offset..self.offset + line.len()).narrowed(place.text())
            }
            Some(file) => file.at(place.range.clone()),
            // The Dockerfile has written this script.
            None => dockerfile.text.find(&place.source.text).map_or_else(|| self.instruction.clone(), shifted),
        }
    }

    fn enter(&mut self, site: &Site) {
        (self.at, self.root, self.certainty) = (self.position(&site.place), site.root.range.start, site.certainty);
    }

    fn event(&self, action: Action) -> Event {
        Event { action, at: self.at.clone(), root: self.root }
    }

    pub fn add(&mut self, action: Action) {
        // What takes something away makes later commands fail, which needs proof.
        let takes_away = matches!(action, Action::Indexes(false) | Action::Hold(_, true) | Action::DropSource(_));
        if !takes_away || self.certainty != Certainty::MayNotRun {
            self.events.push(self.event(action));
        }
    }

    pub fn not_followed(&mut self, message: impl Into<String>) {
        self.report.push(Diagnostic::warning(Code::NotFollowed, message.into()).at(&self.at));
    }

    pub fn unknown_script(&mut self, path: Option<&Text>) {
        if path.is_none_or(|path| path.end().ends_with(".sh") && !path.contains("/etc/")) {
            self.not_followed("this script is not among the copied files, so whatever it installs was not checked");
        }
    }

    /// Where a file called `name` lands if it is copied to `written`, whose absolute path is `place`. Whether that is
    /// a folder is the image's to say, so a file may be known under two names.
    pub fn targets(&self, written: &Text, place: &Text, name: &Text) -> Vec<Text> {
        let inside = Text::joined([&place.trim_end_matches('/'), &name.file_name()], "/").without_origins();
        let is_folder = written.end().ends_with(['/', '.'])
            || place.end().ends_with(".d")
            || KEY_FOLDERS.iter().chain(&["/tmp", "/etc/apt"]).any(|folder| place.is(folder));
        let has_extension = place.file_name().rsplit_once('.').is_some_and(|(stem, _)| !stem.is(""));
        match self.follower.files.test(place, FileTest::Folder) {
            Some(true) => vec![inside],
            _ if is_folder => vec![inside],
            _ if has_extension || place.start().starts_with("/etc/apt/") => vec![place.clone()],
            _ => vec![place.clone(), inside],
        }
    }

    pub fn store(&mut self, path: &Text, text: Text, appends: bool) {
        self.changed(path, &text, appends);
        self.follower.seen.unseen.fill(path);
        self.follower.files.write(path, text, appends, self.certainty != Certainty::MayNotRun);
    }

    /// A file or a folder of the context has come to `path`.
    pub fn arrived(&mut self, path: &Text) {
        match (self.follower.files.real(path), path.known()) {
            // A folder that is copied to the root fills only the folders that it has.
            (Some(real), Some("/")) if let Ok(entries) = real.read_dir() => {
                for entry in entries.flatten() {
                    self.follower.seen.unseen.fill(&Text::from("/").then(&entry.file_name().to_string_lossy()));
                }
            }
            _ => self.follower.seen.unseen.fill(path),
        }
        let files = &self.follower.files;
        let folders = ["/etc/apt", DNF_SOURCES, MORE_SOURCES, "/etc/apt/preferences.d", "/etc/apt/apt.conf.d"]
            .into_iter()
            .chain(KEY_FOLDERS);
        let below = folders
            .filter(|folder| path.known().is_some_and(|path| Path::new(folder).starts_with(path)))
            .flat_map(|folder| files.matching(&format!("{folder}/*").into()));
        let is_file = |path: &Text| files.is_copied_file(path) || path.known().is_none();
        let paths: Vec<Text> = below.chain([path.clone()]).filter(is_file).collect();
        for path in paths {
            if path.start().starts_with("/etc/apt/") || path.start().starts_with(DNF_SOURCES) || self.is_key(&path) {
                self.changed(&path, &self.follower.files.read(&path), false);
            }
        }
    }

    pub fn is_key(&self, path: &Text) -> bool {
        path.is("/etc/apt/trusted.gpg")
            || KEY_FOLDERS.iter().any(|folder| is_in(path, folder))
            || self.follower.seen.signed_by.iter().any(|named| path.is(named))
    }

    /// Takes note of `text` going to `path`, if that is a file of apt's.
    pub fn changed(&mut self, path: &Text, text: &Text, appends: bool) {
        self.follower.seen.note_known_parts(path);
        if is_source_list(path) {
            let earlier = self.unread.extract_if(.., |(other, ..)| other.looks_like(path)).last();
            let kept = earlier.filter(|_| appends || self.certainty == Certainty::MayNotRun).map(|(_, text, _)| text);
            let text = Text::joined(kept.iter().chain([text]), if appends { "" } else { "\n" });
            self.unread.push((path.clone(), text, self.event(Action::Upkeep)));
            self.add(Action::Upkeep);
        } else if path.start().starts_with(DNF_SOURCES) {
            self.dnf_file(text);
        } else if path.start().starts_with(PREFERENCES) {
            self.add(Action::Lost("this changes what apt sees"));
        } else if path.start().starts_with("/etc/apt/apt.conf") {
            self.follower.seen.note_known_parts(text);
            self.follower.seen.assumes_yes |= text.map(str::to_lowercase).contains("assume-yes");
        } else if self.is_key(path) {
            self.trust(text, path.known().map_or(KeyPlace::Any, |path| KeyPlace::File(path.to_owned())));
        }
    }

    /// Hands apt the keys that `text` was made from.
    pub fn trust(&mut self, text: &Text, place: KeyPlace) {
        for origin in origins(text) {
            self.add(match origin {
                Origin::Url(url) => Action::KeyUrl(url.to_owned(), place.clone()),
                Origin::Context(path) => Action::KeyFile(path.to_owned(), place.clone()),
            });
        }
    }

    /// Reads the lists that were written since apt last ran.
    pub fn read_sources(&mut self) {
        for (path, text, event) in std::mem::take(&mut self.unread) {
            let outer = (std::mem::replace(&mut self.at, event.at), std::mem::replace(&mut self.root, event.root));
            let entries = text.known().map(|text| sources_list::parse(path.end(), text)).unwrap_or_default();
            let is_idle = |line: &Text| {
                let start = line.start().trim();
                (start.is_empty() && line.known().is_some()) || start.starts_with('#') || start.starts_with("deb-src")
            };
            if entries.is_empty() && !text.split('\n').iter().all(is_idle) {
                self.add(Action::Lost("this source could not be read"));
            }
            entries.into_iter().for_each(|entry| self.add_source(entry, stem(&path)));
            (self.at, self.root) = outer;
        }
    }

    pub fn add_source(&mut self, entry: sources_list::Entry, stem: String) {
        let named =
            entry.signed_by.iter().flat_map(|paths| paths.split([',', ' '])).filter(|path| path.starts_with('/'));
        for path in named {
            if !self.is_key(&path.into()) {
                self.follower.seen.signed_by.push(path.to_owned());
                self.trust(&self.follower.files.read(&path.into()), KeyPlace::File(path.to_owned()));
            }
        }
        self.add(Action::Source(entry, stem));
    }
}

impl World for Walk<'_> {
    fn platform(&self) -> Platform {
        self.follower.platform
    }

    fn test(&mut self, path: &str, test: FileTest) -> Option<bool> {
        self.follower.files.test(&path.into(), test)
    }

    fn read(&mut self, path: &str) -> Text {
        match self.follower.files.source_at(&path.into()) {
            Some(file) => self.sources.insert(path.to_owned(), file),
            None => self.sources.remove(path),
        };
        let text = self.follower.files.read(&path.into());
        self.follower.seen.note_known_parts(&text);
        text
    }

    fn has_script(&mut self, path: &str) -> bool {
        self.follower.files.has_text(&path.into())
    }

    fn write(&mut self, write: &Write) {
        self.enter(write.site);
        self.follower.seen.has_written = true;
        self.store(write.path, write.text.clone(), write.appends);
    }

    fn run(&mut self, call: &Call) -> Outcome {
        self.enter(call.site);
        self.program(call)
    }

    fn gap(&mut self, gap: Gap, site: &Site) {
        self.enter(site);
        match gap {
            // `source activate NAME`, which conda's own scripts answer.
            Gap::Script(Some(path)) if path.end().ends_with("/activate") => {
                let (name, variables) =
                    (self.at.text().split_whitespace().nth(2).unwrap_or("base"), &self.follower.variables);
                let prefix = self.prefix_named(&|name| variables.get(name).cloned(), &path, &name.into());
                self.follower.seen.pythons.active = Some(prefix);
            }
            Gap::Script(Some(path)) if path.end().ends_with("/profile.d/conda.sh") => {}
            Gap::Script(path) => {
                // The scripts of /etc that a RUN reads only set variables.
                if !path.as_ref().is_some_and(|path| path.start().starts_with("/etc/")) {
                    self.follower.seen.unseen.run(None);
                }
                // An installer of conda that fills one of the system's own folders brings the Python that later names lead to.
                let is_condas = path
                    .as_ref()
                    .is_some_and(|path| ["conda", "forge"].iter().any(|sign| path.file_name().contains(sign)));
                let fills_system = self
                    .at
                    .text()
                    .split_whitespace()
                    .any(|word| ["/usr", "/usr/local"].contains(&word.trim_end_matches('/')));
                self.follower.seen.pythons.is_own_build |= is_condas && fills_system;
                self.unknown_script(path.as_ref());
            }
            Gap::Syntax(_) | Gap::Limit => {
                self.at = self.at.narrowed(self.at.text().lines().next().unwrap_or_default());
                self.follower.seen.unseen.run(None);
                self.add(Action::Unread(gap));
            }
            // As in `eval "$(conda shell.bash hook)"`. Like any other program, it is taken to leave apt alone.
            Gap::Name => {}
        }
    }
}
