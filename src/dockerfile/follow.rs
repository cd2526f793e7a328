//! Follows a stage's instructions, and says what each does to its packages. Nothing is run.

use std::path::PathBuf;

use super::action::Event;
use super::files::{Files, without_returns};
use super::syntax::{self, Copy, Item, Run};
use super::walk::{Seen, Walk};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::ecosystems::system;
use crate::formats::shell::{self, Dialect, Mode, Place, Shell, Status, Text};
use crate::model::{Platform, Variables};

#[derive(Clone)]
pub struct Follower {
    /// ENV, and then ARG.
    pub variables: Variables,
    pub arguments: Variables,
    pub workdir: PathBuf,
    pub files: Files,
    pub seen: Seen,
    pub platform: Platform,
    pub is_root: bool,
    /// The image that the Dockerfile names was not read, so it may set variables that are not known.
    pub has_other_base: bool,
    /// The words of the last SHELL.
    shell: Vec<String>,
}

impl Follower {
    pub fn new(files: Files, platform: Platform, has_other_base: bool) -> Self {
        let record = files.base.as_ref().map(|base| &base.record);
        Self {
            variables: files.base.as_ref().map(|base| base.variables.clone()).unwrap_or_default(),
            arguments: Variables::new(),
            workdir: PathBuf::from("/"),
            is_root: record.is_none_or(|record| is_root(&record.user)),
            files,
            seen: Seen::default(),
            platform,
            has_other_base,
            shell: vec!["sh".to_owned()],
        }
    }

    pub fn lookup(&self, name: &str) -> Option<String> {
        self.variables.get(name).or(self.arguments.get(name)).cloned()
    }

    /// A path or a name with its variables filled in, and without its quotes.
    pub fn expanded(&self, text: &str) -> String {
        let words = shell::words(text, Mode::Dockerfile, &mut |name| self.lookup(name));
        crate::model::wording::join(words.into_iter().map(|word| word.text), " ")
    }

    /// What one instruction does, each action at the command that causes it.
    pub fn item(
        &mut self,
        item: &Item,
        at: &Position,
        global: &Variables,
        given: &Variables,
        report: &mut Report,
    ) -> Vec<Event> {
        self.seen.called.clear();
        self.seen.has_written = false;
        match item {
            Item::Arg(text) => {
                self.seen.note(text);
                for (name, default) in syntax::declared(text, &mut |name| self.lookup(name)) {
                    let value = given.get(&name).cloned().or(default).or(global.get(&name).cloned());
                    self.arguments.insert(name, value.unwrap_or_default());
                }
            }
            Item::Env(text) => {
                self.seen.note(text);
                let pairs = syntax::pairs(text, Mode::Dockerfile, &mut |name| self.lookup(name));
                self.variables.extend(pairs.into_iter().map(|(name, value)| (name, value.unwrap_or_default())));
            }
            Item::Workdir(path) => self.workdir.push(self.expanded(path)),
            Item::User(user) => self.is_root = is_root(&self.expanded(user)),
            Item::Shell(words) => self.shell.clone_from(words),
            Item::Copy(copy) => {
                let mut walk = Walk::new(self, at, 0, report);
                copy_into(&mut walk, copy, at);
                return walk.finish();
            }
            Item::Run(run) => return self.run(run, at, report),
            Item::Label(_) | Item::Entrypoint(_) | Item::Cmd(_) | Item::Other => {}
        }
        Vec::new()
    }

    fn run(&mut self, run: &Run, at: &Position, report: &mut Report) -> Vec<Event> {
        let mut environment = Variables::from([("PATH".to_owned(), system::DEFAULT_PATH.to_owned())]);
        environment.extend(self.arguments.clone().into_iter().chain(self.variables.clone()));
        let words = run.shell.as_ref().unwrap_or(&self.shell);
        let named = words.iter().enumerate().find_map(|(index, word)| Some((Dialect::of(word)?, index)));
        // Another language's program, which like any other program is taken to leave apt alone.
        let Some((dialect, index)) = named else {
            self.seen.unseen.run(None);
            return Vec::new();
        };
        // As in `SHELL ["conda", "run", "-n", "NAME", "bash", "-c"]`, and in micromamba's images.
        let chosen = words[..index]
            .windows(2)
            .find(|pair| ["-n", "--name", "-p", "--prefix"].contains(&&*pair[0]))
            .map(|pair| pair[1].clone());
        let chosen = chosen
            .or(self.lookup("MAMBA_DOCKERFILE_ACTIVATE").map(|_| self.lookup("ENV_NAME").unwrap_or("base".to_owned())));
        let options = crate::model::wording::join(words[index + 1..].iter().map(|word| shell::quote(word)), " ");
        let (directory, doubts_unset) = (Text::from(self.workdir.to_string_lossy()), self.has_other_base);
        self.seen.note(&run.script);
        let mut walk = Walk::new(self, at, run.offset, report);
        walk.follower.seen.pythons.active =
            chosen.map(|name| walk.prefix_named(&|name| environment.get(name).cloned(), &"conda".into(), &name.into()));
        let below_mounts = walk.follower.files.count();
        run.mounts.iter().for_each(|mount| copy_into(&mut walk, mount, at));
        let mounted = walk.follower.files.copies_since(below_mounts);
        let mut shell = Shell::new(&mut walk, dialect, &environment, directory);
        if doubts_unset {
            shell.doubt_unset_variables();
        }
        if !options.is_empty() {
            shell.run(&Place::whole("", &format!("set {options}")));
        }
        if let Status::Code(code @ 1..) = shell.run(&Place::whole("", &without_returns(&run.script))) {
            let message = format!(
                "with these arguments and this base, this ends with status {code}; what it skips was not checked"
            );
            walk.report.push(Diagnostic::warning(Code::NotFollowed, message).at(at));
        }
        let events = walk.finish();
        self.files.unmount(&mounted);
        events
    }

    /// The context's files that a source of a COPY names, which may be a glob in its last part.
    pub fn matches(&self, source: &str, at: &Position) -> Vec<PathBuf> {
        let (source, context) = (self.expanded(source), &self.files.context);
        let source = source.trim_start_matches('/');
        let (folder, pattern) = source.rsplit_once('/').unwrap_or(("", source));
        if !pattern.contains(['*', '?']) {
            return context.path(source, at).into_iter().collect();
        }
        let entries = context.path(folder, at).ok().and_then(|folder| folder.read_dir().ok());
        let mut paths: Vec<PathBuf> = (entries.into_iter().flatten().flatten())
            .filter(|entry| wildmatch::WildMatch::new(pattern).matches(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        paths
    }
}

fn is_root(user: &str) -> bool {
    matches!(user.split(':').next(), Some("" | "root" | "0"))
}

fn copy_into(walk: &mut Walk, copy: &Copy, at: &Position) {
    let dest = walk.follower.expanded(&copy.dest);
    copy.sources.iter().chain([&dest]).for_each(|path| walk.follower.seen.note(path));
    let dest = Text::from(dest);
    let place = shell::absolute(&Text::from(walk.follower.workdir.to_string_lossy()), &dest);
    // Another stage's folder, and an archive that ADD unpacks, put their files right into the destination.
    if copy.stage.is_some() || copy.unpacks {
        walk.follower.seen.unseen.fill(&place);
    }
    for document in &copy.documents {
        let expanded = || shell::expand(&document.text, &mut |name| walk.follower.lookup(name));
        let text = if document.expands { expanded() } else { document.text.clone() };
        walk.store(&place, Text::from(without_returns(&text)), false);
    }
    for source in &copy.sources {
        let source = walk.follower.expanded(source);
        if source.contains("://") || copy.stage.is_some() {
            let text = if copy.stage.is_some() { Text::unknown() } else { Text::unknown().with_origin(&source) };
            for target in walk.targets(&dest, &place, &Text::from(&source)) {
                walk.follower.files.write(&target, text.clone(), false, false);
                if copy.stage.is_none() {
                    walk.changed(&target, &text, false);
                }
            }
            continue;
        }
        for real in walk.follower.matches(&source, at) {
            let targets = if real.is_dir() {
                vec![place.clone()]
            } else {
                walk.targets(&dest, &place, &real.to_string_lossy().into())
            };
            for target in targets.iter().filter(|_| real.exists()) {
                walk.follower.files.copy(target, &real);
                walk.arrived(target);
            }
        }
    }
}
