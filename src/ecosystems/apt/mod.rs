//! Debian's packages: lists, sources, signed indexes, the solver, and their part of the lock and of a build.

pub mod between;
pub mod bootstrap;
mod constraint;
mod deb822;
pub mod host_mirrors;
pub mod image_sources;
pub mod index;
pub mod install;

pub mod layers;
pub mod lints;
pub mod list;
mod loader;
mod locked;
mod package;
pub mod pins;
mod preferences;
pub mod preset;
mod relation;
pub mod repository;
pub mod requests;
pub mod solve;
mod source;
pub mod sources_list;
mod system;
mod universe;
pub mod unpack;
mod update;
pub mod verify;
mod version;
pub mod why;
pub mod wire;

pub use crate::formats::openpgp::{Keyring, Verifier};
pub use constraint::Constraint;
pub use list::{List, Request};
pub use loader::{Loader, Sources, published_keys};
pub use locked::{Inputs, Layer, Locked, SourceInput};
pub use package::{Archive, Control, Deb, Installed, Package, installed};
pub use preferences::Preferences;
pub use relation::Relation;
pub use requests::{DeclaredSource, ListReader, Requests};
pub use source::{Source, SourceLine, Trust, download, with_declared};
pub use system::{System, SystemSource, key_paths, keyring_in, source_line};
pub use universe::Universe;
pub use version::Version;
