//! What a shell holds at one point of one way through a script, and what is left of it where two ways meet.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::formats::shell::syntax::Node;
use crate::formats::shell::text::{Status, Text};

/// A positional parameter or an element of an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub text: Text,
    /// It stands for any number of items.
    pub is_loose: bool,
}

impl Item {
    pub fn one(text: Text) -> Self {
        Self { text, is_loose: false }
    }

    pub fn any() -> Self {
        Self { text: Text::unknown(), is_loose: true }
    }
}

fn either(one: &[Item], other: &[Item]) -> Vec<Item> {
    if one.len() == other.len() {
        let pair = |(a, b): (&Item, &Item)| Item { text: a.text.or(&b.text), is_loose: a.is_loose || b.is_loose };
        return one.iter().zip(other).map(pair).collect();
    }
    let shared: Vec<Item> =
        one.iter().zip(other).take_while(|(a, b)| a == b && !a.is_loose).map(|(a, _)| a.clone()).collect();
    let mut rest = Item::any();
    one.iter().skip(shared.len()).chain(other.iter().skip(shared.len())).for_each(|item| rest.text.inherit(&item.text));
    shared.into_iter().chain([rest]).collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable {
    /// None where it is unset, one for plain text, and a loose one where it may be unset.
    pub items: Vec<Item>,
    pub is_exported: bool,
}

impl Variable {
    fn or(&self, other: &Self) -> Self {
        let items = match self.is_exported == other.is_exported {
            true => either(&self.items, &other.items),
            false => vec![Item::any()],
        };
        Self { items, is_exported: self.is_exported || other.is_exported }
    }
}

/// A function's body, or `None` where it is one of several.
#[derive(Clone)]
pub struct Function(pub Option<Arc<Node>>);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub exits_on_error: bool,
    pub fails_with_pipe: bool,
    pub exports_all: bool,
    pub has_no_globs: bool,
}

#[derive(Clone, PartialEq)]
pub struct State {
    /// The global variables, and then the local ones of each running function.
    pub scopes: Vec<BTreeMap<String, Variable>>,
    /// Variables may be set that are not listed.
    pub is_open: bool,
    pub functions: BTreeMap<String, Function>,
    pub parameters: Vec<Item>,
    pub options: Options,
    pub directory: Text,
    /// What `pushd` has put aside.
    pub directories: Vec<Item>,
    pub status: Status,
    pub input: Option<Text>,
    /// `None` while nobody listens.
    pub output: Option<Text>,
    /// It is reached only if something fails that the script counts on.
    pub is_unlikely: bool,
}

impl State {
    pub fn new(globals: BTreeMap<String, Variable>, directory: Text) -> Self {
        let mut state = Self {
            scopes: vec![globals],
            is_open: false,
            functions: BTreeMap::new(),
            parameters: Vec::new(),
            options: Options::default(),
            directory,
            directories: Vec::new(),
            status: Status::SUCCESS,
            input: None,
            output: None,
            is_unlikely: false,
        };
        state.set("IFS", Text::from(" \t\n"));
        state
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    /// Changes the innermost variable of this name, or else a new global one.
    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Variable)) {
        let absent = self.absent();
        let index = self.scopes.iter().rposition(|scope| scope.contains_key(name)).unwrap_or(0);
        if let Some(scope) = self.scopes.get_mut(index) {
            change(scope.entry(name.to_owned()).or_insert(absent));
        }
    }

    pub fn set_items(&mut self, name: &str, items: Vec<Item>) {
        let exports = self.options.exports_all;
        self.change(name, |variable| *variable = Variable { items, is_exported: variable.is_exported || exports });
    }

    pub fn set(&mut self, name: &str, text: Text) {
        self.set_items(name, vec![Item::one(text)]);
    }

    pub fn absent(&self) -> Variable {
        Variable { items: self.is_open.then(Item::any).into_iter().collect(), is_exported: false }
    }

    pub fn exported(&self) -> BTreeMap<String, Variable> {
        let all = self.scopes.iter().flatten().filter(|(_, variable)| variable.is_exported);
        all.map(|(name, variable)| (name.clone(), variable.clone())).collect()
    }

    /// About what a copy costs, in bytes.
    pub fn weight(&self) -> usize {
        let variables = self.scopes.iter().flat_map(BTreeMap::values).flat_map(|variable| &variable.items);
        let items = variables.chain(&self.parameters).chain(&self.directories).map(|item| &item.text);
        let texts = items.chain(&self.input).chain(&self.output).chain([&self.directory]);
        let names = self.scopes.iter().flat_map(BTreeMap::keys).chain(self.functions.keys());
        texts.map(|text| 32 + text.size()).chain(names.map(|name| 32 + name.len())).sum()
    }

    /// Takes in another way to the same point.
    pub fn merge(&mut self, other: &Self) {
        let (absent, absent_there) = (self.absent(), other.absent());
        for (scope, theirs) in self.scopes.iter_mut().zip(&other.scopes) {
            for name in theirs.keys() {
                scope.entry(name.clone()).or_insert_with(|| absent.clone());
            }
            for (name, variable) in scope {
                let there = theirs.get(name).unwrap_or(&absent_there);
                if variable != there {
                    *variable = variable.or(there);
                }
            }
        }
        for (name, theirs) in &other.functions {
            let function = self.functions.entry(name.clone()).or_insert_with(|| theirs.clone());
            if function != theirs {
                *function = Function(None);
            }
        }
        let stream = |one: &Option<Text>, other: &Option<Text>| Some(one.as_ref()?.or(other.as_ref()?));
        (self.input, self.output) = (stream(&self.input, &other.input), stream(&self.output, &other.output));
        self.parameters = either(&self.parameters, &other.parameters);
        self.directories = either(&self.directories, &other.directories);
        self.directory = self.directory.or(&other.directory);
        self.options.exits_on_error &= other.options.exits_on_error;
        self.is_open |= other.is_open;
        let is_fine = |one: &Self, other: &Self| one.status.is_fine() || (one.is_unlikely && !other.is_unlikely);
        self.status = match self.status == other.status {
            true => self.status,
            false if is_fine(self, other) && is_fine(other, self) => Status::Presumed,
            false => Status::Unknown,
        };
        self.is_unlikely &= other.is_unlikely;
    }
}
