//! What an instruction does to the packages of an image.

use std::path::PathBuf;

use super::dnf_call::DnfAction;
use crate::diagnostic::Position;
use crate::ecosystems::apt::{List, sources_list};
use crate::formats::shell::Gap;
use crate::model::{Address, Ecosystem};
use crate::spec::Preset;

pub struct Event {
    pub action: Action,
    pub at: Position,
    /// Where the command that led to it starts in the RUN's own script.
    pub root: usize,
}

pub enum Action {
    Install(Install),
    Remove(Vec<String>),
    Hold(Vec<String>, bool),
    /// An entry, and the stem of the list that it is written to.
    Source(sources_list::Entry, String),
    /// A preset, and its address if that is known.
    Preset(Preset, Option<Address>),
    /// A list, by its stem, is deleted.
    DropSource(String),
    KeyFile(PathBuf, KeyPlace),
    KeyUrl(String, KeyPlace),
    /// apt's indexes are fetched, or with `false` removed.
    Indexes(bool),
    /// Only keeps a package manager's own files in order.
    Upkeep,
    /// dpkg's lists of its packages' files are removed, to save room.
    DropsRecords,
    Upgrade(Ecosystem),
    Dnf(DnfAction),
    Python(super::python_action::PythonAction),
    /// Installs packages whose names are not known.
    Unnamed,
    /// Changes what is on offer in a way that cannot be followed.
    Lost(&'static str),
    /// Shell code that could not be evaluated, and may do anything.
    Unread(Gap),
}

impl Action {
    /// Whose installed packages it changes, if those of a distribution.
    pub fn changed_system(&self) -> Option<Ecosystem> {
        match self {
            Self::Install(_) | Self::Remove(_) => Some(Ecosystem::Apt),
            Self::Dnf(DnfAction::Install(_) | DnfAction::Remove(_)) => Some(Ecosystem::Rpm),
            Self::Upgrade(system) => Some(*system),
            _ => None,
        }
    }
}

/// Where a key is put, which decides the sources that it counts for.
#[derive(Clone, PartialEq)]
pub enum KeyPlace {
    /// The path is not known, or the key comes from the command line. It counts for every source.
    Any,
    /// It is added with `apt-key`, and counts for the sources that name no file.
    Shared,
    File(String),
}

#[derive(Default)]
pub struct Install {
    pub lists: Vec<List>,
    pub allow_downgrades: bool,
    pub allow_held_change: bool,
    pub takes_recommends: bool,
    /// Nothing answers apt's question.
    pub may_prompt: bool,
    /// It may not run, may fail without harm, or may get only a part of its list.
    pub is_conditional: bool,
}
