//! One simple command: its assignments, its redirections, and the function that it may call.

use std::collections::BTreeMap;

use super::state::{Function, Item, Variable};
use super::{Jump, STEP_BYTES, Shell};
use crate::formats::shell::syntax::{Assigned, Assignment, Node, Operand, Redirect, Simple};
use crate::formats::shell::text::{Status, Text};
use crate::formats::shell::world::{Argument, Gap, Write};

/// Where the files of `<(...)` lie.
pub const STREAMS: &str = "/dev/fd/6";

impl From<&Argument> for Item {
    fn from(argument: &Argument) -> Self {
        Self { text: argument.text.clone(), is_loose: argument.is_loose }
    }
}

impl Shell<'_> {
    pub(super) fn simple(&mut self, simple: &Simple) {
        self.context.place = simple.place.clone();
        self.context.root.get_or_insert_with(|| simple.place.clone());
        self.spend(STEP_BYTES);
        let (streams, mut words, mut declared) = (self.streams.len(), Vec::new(), Vec::new());
        for operand in &simple.words {
            match operand {
                Operand::Word(word) => words.extend(self.fields(word)),
                Operand::Assignment(assignment) => {
                    declared.push((assignment.name.clone(), Some(self.assigned(assignment))))
                }
                Operand::Stream(word) => {
                    let text = self.text(&word.parts);
                    words.push(Argument::new(Text::from(format!("{STREAMS}{}", self.streams.len())), &word.place));
                    self.streams.push(text);
                }
            }
        }
        if words.is_empty() {
            self.assign_only(simple);
        } else {
            let mut scope = BTreeMap::new();
            for assignment in &simple.assignments {
                scope.insert(assignment.name.clone(), Variable { items: self.assigned(assignment), is_exported: true });
            }
            self.redirected(&simple.redirects, |shell| match (declared.is_empty(), scope.is_empty()) {
                (false, _) => shell.declare(&words, declared),
                (true, true) => shell.command(&words),
                (true, false) => shell.scoped(scope, |shell| shell.command(&words)),
            });
        }
        self.streams.truncate(streams);
    }

    /// A command with no name. Its status is that of its last substitution.
    fn assign_only(&mut self, simple: &Simple) {
        self.has_substituted = false;
        for assignment in &simple.assignments {
            let items = self.assigned(assignment);
            self.state.set_items(&assignment.name, items);
        }
        if !self.has_substituted {
            self.state.status = Status::SUCCESS;
        }
        self.redirected(&simple.redirects, |shell| {
            // `$(<file)`
            if let [Redirect::Read(_)] = simple.redirects[..] {
                let text = shell.take_input().unwrap_or_else(Text::unknown);
                shell.print(&text);
            }
        });
    }

    fn assigned(&mut self, assignment: &Assignment) -> Vec<Item> {
        let mut items = if assignment.appends { self.lookup(&assignment.name) } else { Vec::new() };
        match &assignment.value {
            Assigned::Scalar(word) => {
                let text = self.text(&word.parts);
                match items.first_mut() {
                    Some(first) => first.text.push(&text),
                    None => items.push(Item::one(text)),
                }
            }
            Assigned::Array(words) => items.extend(self.items(words)),
            Assigned::Keyed => items = vec![Item::any()],
        }
        items
    }

    pub(super) fn scoped(&mut self, scope: BTreeMap<String, Variable>, inner: impl FnOnce(&mut Self)) {
        let (mark, depth) = (self.parked.len(), self.state.scopes.len());
        self.state.scopes.push(scope);
        inner(self);
        self.on_every_way(mark, |state| state.scopes.truncate(depth));
    }

    pub(super) fn redirected(&mut self, redirects: &[Redirect], inner: impl FnOnce(&mut Self)) {
        let (mut input, mut targets) = (None, Vec::new());
        for redirect in redirects {
            match redirect {
                Redirect::Read(word) => {
                    let path = self.text(&word.parts);
                    input = Some(self.read(&path));
                }
                Redirect::Input(word) => input = Some(self.text(&word.parts)),
                Redirect::Write { path, appends } => targets.push(Some((self.text(&path.parts), *appends))),
                Redirect::Away => targets.push(None),
            }
        }
        if !self.goes_on() {
            return;
        }
        let (mark, outer) = (self.parked.len(), input.map(|input| self.state.input.replace(input)));
        match targets.pop() {
            None => inner(self),
            Some(target) => {
                let text = self.capture(inner);
                target.into_iter().for_each(|(path, appends)| self.write(&path, &text, appends));
            }
        }
        if let Some(outer) = outer {
            self.on_every_way(mark, |state| state.input.clone_from(&outer));
        }
    }

    pub(super) fn write(&mut self, path: &Text, text: &Text, appends: bool) {
        let (path, site) = (self.path(path), self.site());
        self.spend(text.size());
        match path.known() {
            Some("/dev/null" | "/dev/stderr") => {}
            Some("/dev/stdout") => self.print(text),
            _ => self.world.write(&Write { path: &path, text, appends, site: &site }),
        }
    }

    pub(super) fn command(&mut self, words: &[Argument]) {
        let Some((name, arguments)) = words.split_first() else { return };
        match name.text.known().and_then(|name| self.state.functions.get(name)).cloned() {
            Some(Function(Some(body))) => self.call(&body, arguments),
            Some(Function(None)) => self.gap(Gap::Script(None)),
            None => self.builtin_or_program(words),
        }
    }

    fn call(&mut self, body: &Node, arguments: &[Argument]) {
        self.context.loops = 0;
        self.with_parameters(arguments, |shell| {
            shell.scoped(BTreeMap::new(), |shell| shell.returning(|shell| shell.node(body)))
        });
    }

    pub(super) fn with_parameters(&mut self, arguments: &[Argument], inner: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.state.parameters, arguments.iter().map(Item::from).collect());
        self.spend(outer.iter().map(|item| 32 + item.text.size()).sum());
        let mark = self.parked.len();
        inner(self);
        self.on_every_way(mark, |state| state.parameters.clone_from(&outer));
    }

    /// Runs what `return` leaves.
    pub(super) fn returning(&mut self, inner: impl FnOnce(&mut Self)) {
        let mark = self.parked.len();
        inner(self);
        self.land(mark, |jump| jump == Jump::Return);
    }
}
