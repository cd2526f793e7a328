//! Whether importing a module is sure to fail for a library that it opens by name, through ctypes or cffi.
//!
//! The module's text is followed with what is known of the image, and nothing of it runs. Where a condition is not
//! known, both ways are taken. So a library is blamed only if every way ends in an exception.

mod evaluate;
mod expression;
mod follow;
mod standard;
mod state;
mod syntax;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::imports::Search;
use super::loader::{Fault, Loader};
use crate::model::{KnownVariables, Platform};
use state::{Scope, State, Value};

/// Whether a module's text is worth keeping, since it may open a library.
pub fn may_open_library(source: &str) -> bool {
    source.len() < 512 << 10 && ["ctypes", "dlopen"].iter().any(|name| source.contains(name))
}

/// The image, as a module sees it while it is imported.
pub struct Surroundings<'a> {
    pub search: &'a Search<'a>,
    pub loader: &'a Loader<'a>,
    pub variables: &'a KnownVariables,
    pub platform: Platform,
    /// Nothing is built from source, so a module with no file is absent.
    pub has_all_modules: bool,
    /// The name of every folder and file of the image, up to its first dot.
    pub stems: OnceCell<HashSet<&'a str>>,
}

/// How a way leaves its block.
enum Exit {
    /// With the exception's class, if that is known.
    Raise(Option<String>),
    Return(Value),
    Break,
    Continue,
}

/// The module or the call that is being followed.
#[derive(Default)]
struct Frame {
    /// From the module's inwards.
    scopes: Vec<Scope>,
    globals: Vec<String>,
}

struct Follower<'s, 'a> {
    image: &'s Surroundings<'a>,
    /// `None` where no way leads.
    state: Option<State>,
    exits: Vec<(Exit, State)>,
    frame: Frame,
    modules: HashMap<String, Scope>,
    scope_count: usize,
    /// The classes of the exceptions that are being handled.
    handled: Vec<Option<String>>,
    /// Outside any `try`, an exception that only may be raised changes nothing.
    try_depth: usize,
    depth: usize,
    /// At zero, nothing more is known.
    steps_left: usize,
}

impl Surroundings<'_> {
    /// The fault that importing `module` is sure to end in, with the file that it is met in.
    pub fn fault_of(&self, module: &str) -> Option<(String, Fault)> {
        let mut follower = Follower {
            image: self,
            state: Some(State::default()),
            exits: Vec::new(),
            frame: Frame::default(),
            modules: HashMap::new(),
            scope_count: 0,
            handled: Vec::new(),
            try_depth: 0,
            depth: 0,
            steps_left: 50_000,
        };
        follower.import(module);
        let misses = follower.exits.into_iter().rev().filter_map(|(_, state)| state.miss);
        let miss =
            misses.max_by_key(|miss| miss.exactness).filter(|_| follower.state.is_none() && follower.steps_left > 0)?;
        Some((miss.file, miss.fault))
    }
}

#[cfg(test)]
mod tests;
