//! Evaluates a script without running anything.
//!
//! Where a condition is not known, both ways are taken, each on its own copy of the [`State`], and the copies are
//! merged where the ways meet. A way that leaves by `break`, `return` or `exit` is parked until its goal is reached.

mod arithmetic;
mod builtins;
mod command;
mod condition;
mod flow;
mod parameter;
mod programs;
mod state;
mod words;
mod xargs;

use std::collections::{BTreeMap, BTreeSet};

use self::state::{Item, State, Variable};
use super::syntax::{self, Node};
use super::text::{Status, Text};
use super::world::{self, Certainty, Gap, Place, Site, World};
use crate::model::{Variables, limits};

const STEP_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Bash,
    /// Whatever `/bin/sh` is, mostly dash: a test in bash's own syntax may fail even where it holds.
    Posix,
}

impl Dialect {
    /// That of a program, by its name or path.
    pub fn of(program: &str) -> Option<Self> {
        match program.rsplit('/').next()? {
            "bash" => Some(Self::Bash),
            "sh" | "dash" | "ash" => Some(Self::Posix),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Jump {
    /// Each with the depth of its loop.
    Break(usize),
    Continue(usize),
    Return,
    Exit,
}

/// How the command at hand came to run. It is put back when that command ends.
#[derive(Clone)]
struct Context {
    dialect: Dialect,
    certainty: Certainty,
    /// Its status is looked at, so `set -e` does not apply.
    is_tested: bool,
    depth: usize,
    loops: usize,
    /// `$0`, and the file that is being read.
    program: Text,
    file: Text,
    place: Place,
    root: Option<Place>,
}

pub struct Shell<'a> {
    world: &'a mut dyn World,
    state: State,
    /// Whether any way leads here.
    is_live: bool,
    parked: Vec<(Jump, State)>,
    context: Context,
    /// What is left of the limit on work, in bytes.
    work: usize,
    /// A limit was passed, so nothing more is evaluated.
    has_given_up: bool,
    /// A substitution has set the status since this was last cleared.
    has_substituted: bool,
    /// What the `<(...)` of the commands at hand hold.
    streams: Vec<Text>,
    doubts_unset: bool,
    /// The name of every variable that was looked up.
    looked_up: BTreeSet<String>,
}

impl<'a> Shell<'a> {
    pub fn new(world: &'a mut dyn World, dialect: Dialect, environment: &Variables, directory: Text) -> Self {
        let variable = |value: &String| Variable { items: vec![Item::one(Text::from(value))], is_exported: true };
        let globals = environment.iter().map(|(name, value)| (name.clone(), variable(value))).collect();
        let context = Context {
            dialect,
            certainty: Certainty::Sure,
            is_tested: false,
            depth: 0,
            loops: 0,
            program: Text::unknown(),
            file: Text::unknown(),
            place: Place::whole("", ""),
            root: None,
        };
        Self {
            world,
            state: State::new(globals, directory),
            is_live: true,
            parked: Vec::new(),
            context,
            work: 0,
            has_given_up: false,
            has_substituted: false,
            streams: Vec::new(),
            doubts_unset: false,
            looked_up: BTreeSet::new(),
        }
    }

    /// Evaluates a script as `.` would, and gives its status. After a limit is passed, the state is as it was before.
    pub fn run(&mut self, script: &Place) -> Status {
        let before = self.state.clone();
        (self.work, self.has_given_up) = (limits::SHELL_STEPS * STEP_BYTES, false);
        (self.context.file, self.context.place) = (Text::from(&script.source.name), script.clone());
        self.evaluate(&Text::from(script.text()), script);
        self.land(0, |_| true);
        if self.has_given_up {
            self.state = State { status: Status::Unknown, ..before };
        }
        self.is_live = true;
        self.state.status
    }

    /// Whether variables may be set that this shell was not told of.
    pub fn set_open(&mut self, is_open: bool) {
        self.state.is_open = is_open;
    }

    /// Makes a plain `$NAME` of a variable that was never set unknown. A script that gives a default expects it unset.
    pub fn doubt_unset_variables(&mut self) {
        self.doubts_unset = true;
    }

    /// The exported variables that are or may be set.
    pub fn environment(&self) -> BTreeMap<String, Text> {
        let value = |(name, variable): (String, Variable)| Some((name, variable.items.into_iter().next()?.text));
        self.state.exported().into_iter().filter_map(value).collect()
    }

    /// The variables that would have changed the result, had the shell inherited them with other values or not at all.
    /// Those are the ones that were looked up, and the ones that were set without `export`.
    pub fn inherited_names(&self) -> BTreeSet<String> {
        let unexported = self.state.scopes.iter().flatten().filter(|(_, variable)| !variable.is_exported);
        self.looked_up.iter().chain(unexported.map(|(name, _)| name)).cloned().collect()
    }

    /// Sets and exports a variable, or unsets it.
    pub fn export(&mut self, name: &str, value: Option<Text>) {
        let new = Variable { is_exported: value.is_some(), items: value.map(Item::one).into_iter().collect() };
        self.state.change(name, |variable| *variable = new);
    }

    fn evaluate(&mut self, text: &Text, place: &Place) {
        if self.spend(20 * STEP_BYTES + 32 * text.size() + place.range.len()) {
            let node = syntax::parse(text, place).unwrap_or_else(|gap| Node::Broken(gap, place.clone()));
            self.node(&node);
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.state.status = Status::Unknown;
        self.world.gap(gap, &self.site());
    }

    fn give_up(&mut self) {
        if !std::mem::replace(&mut self.has_given_up, true) {
            self.gap(Gap::Limit);
        }
    }

    /// Whether evaluation may go on after this much work.
    fn spend(&mut self, bytes: usize) -> bool {
        match self.work.checked_sub(bytes) {
            Some(left) => self.work = left,
            None => self.give_up(),
        }
        !self.has_given_up
    }

    fn goes_on(&self) -> bool {
        self.is_live && !self.has_given_up
    }

    /// Runs `inner` one level deeper, and puts the context back. `None` past a limit.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.context.depth > 2 * limits::SHELL_DEPTH {
            self.give_up();
        }
        if !self.spend(STEP_BYTES / 4 + self.context.program.size() + self.context.file.size()) {
            return None;
        }
        let outer = self.context.clone();
        self.context.depth += 1;
        let result = inner(self);
        self.context = outer;
        Some(result)
    }

    fn copy(&mut self) -> State {
        self.spend(self.state.weight());
        self.state.clone()
    }

    fn site(&self) -> Site {
        // A way that ends in failure ends the whole job, so it makes nothing after it optional.
        let fails = |(jump, state): &(Jump, State)| {
            state.is_unlikely || (*jump == Jump::Exit && state.status.holds() == Some(false))
        };
        let certainty = if self.parked.iter().all(fails) { self.context.certainty } else { Certainty::MayNotRun };
        let Context { place, root, .. } = &self.context;
        Site { place: place.clone(), root: root.as_ref().unwrap_or(place).clone(), certainty }
    }

    /// Sends a copy of this way to a goal.
    fn park(&mut self, jump: Jump) {
        self.spend(self.parked.len() * 16);
        let state = self.copy();
        self.parked.push((jump, state));
    }

    fn jump(&mut self, jump: Jump) {
        if self.is_live {
            self.park(jump);
            self.is_live = false;
        }
    }

    fn join(&mut self, other: State) {
        if std::mem::replace(&mut self.is_live, true) {
            self.state.merge(&other);
        } else {
            self.state = other;
        }
    }

    /// Takes in the ways that were parked since `mark` and have their goal here.
    fn land(&mut self, mark: usize, is_here: impl Fn(Jump) -> bool) {
        for (jump, state) in self.parked.split_off(mark.min(self.parked.len())) {
            if is_here(jump) { self.join(state) } else { self.parked.push((jump, state)) }
        }
    }

    /// Changes this way, and those that were parked since `mark`.
    fn on_every_way(&mut self, mark: usize, mut change: impl FnMut(&mut State)) {
        self.parked.iter_mut().skip(mark).map(|(_, state)| state).chain([&mut self.state]).for_each(&mut change);
    }

    /// Runs `then` with `true` where `status` is success and with `false` where it is not, which may be both.
    fn branch(&mut self, status: Status, mut then: impl FnMut(&mut Self, bool)) {
        if let Some(holds) = status.holds() {
            return then(self, holds);
        }
        let mut other = self.copy();
        other.status = Status::Unknown;
        other.is_unlikely |= status == Status::Presumed;
        self.state.status = Status::SUCCESS;
        self.nested(|shell| {
            shell.context.certainty = Certainty::MayNotRun;
            then(shell, true);
            let first = std::mem::replace(&mut shell.state, other);
            let is_first_live = std::mem::replace(&mut shell.is_live, true);
            then(shell, false);
            if is_first_live {
                shell.join(first);
            }
        });
    }

    /// Runs `inner` in a copy of the shell, of which only the streams and the status come back.
    fn subshell(&mut self, inner: impl FnOnce(&mut Self)) {
        if !self.goes_on() {
            return;
        }
        let (outer, mark) = (self.copy(), self.parked.len());
        self.nested(inner);
        self.land(mark, |_| true);
        let State { status, input, output, .. } = std::mem::replace(&mut self.state, outer);
        (self.state.status, self.state.input, self.state.output) = (status, input, output);
    }

    /// What `inner` writes.
    fn capture(&mut self, inner: impl FnOnce(&mut Self)) -> Text {
        let (outer, mark) = (self.state.output.replace(Text::default()), self.parked.len());
        inner(self);
        let parked = self.parked.iter().skip(mark).map(|(_, state)| state);
        let written = parked.chain(self.is_live.then_some(&self.state)).filter_map(|state| state.output.clone());
        let written = written.reduce(|one, other| one.or(&other)).unwrap_or_else(Text::unknown);
        self.spend(outer.as_ref().map_or(0, |text| text.size()));
        self.on_every_way(mark, |state| state.output.clone_from(&outer));
        written
    }

    fn print(&mut self, text: &Text) {
        self.spend(text.size());
        self.state.output.iter_mut().for_each(|output| output.push(text));
    }

    fn path(&self, path: &Text) -> Text {
        world::absolute(&self.state.directory, path)
    }

    /// Takes all that is left of the input.
    fn take_input(&mut self) -> Option<Text> {
        self.state.input.as_mut().map(std::mem::take)
    }

    fn read(&mut self, path: &Text) -> Text {
        let stream =
            path.known().and_then(|path| self.streams.get(path.strip_prefix(command::STREAMS)?.parse::<usize>().ok()?));
        let text = match (stream, self.path(path).known()) {
            (Some(text), _) => text.clone(),
            (_, Some("/dev/null")) => Text::default(),
            (_, Some("/dev/stdin")) => self.take_input().unwrap_or_else(Text::unknown),
            (_, Some(path)) => self.world.read(path),
            (_, None) => Text::unknown(),
        };
        self.spend(text.size());
        // Each program has its own way with a file that is not text.
        if text.contains("\0") { text.obscured() } else { text }
    }
}
