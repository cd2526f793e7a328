//! Packages of Red Hat's family of distributions, chosen as dnf does and installed with the image's own rpm.

pub mod between;
pub mod brought;
mod database;
mod entry;
pub mod install;
mod layers;
mod listing;
mod locked;
mod metadata;
mod modules;
mod package;
pub mod pins;
mod relation;
mod repository;
mod requests;
mod sat;
pub mod solve;
pub mod source;
mod system;
pub mod trust;
mod universe;
pub mod wire;

pub use database::{condense, installed_in};
pub use entry::{Request, name_in};
pub use layers::Layer;
pub use locked::{Inputs, Locked};
pub use package::{Archive, Package};
pub use relation::{compare, upstream};
pub use repository::{Loader, Repository};
pub use requests::{Declared, Requests};
pub use source::Source;
pub use system::System;
pub use universe::{Parts, Universe};
