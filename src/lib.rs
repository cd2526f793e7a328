//! The whole of pinforge but its `main`. It offers no Rust API.
//!
//! Each module imports only those that stand below it here, which tests/suite/structure.rs holds it to.
//! docs/architecture.md says what each one does.
#![doc(hidden)]

pub mod cli;

mod commands;

mod dockerfile;

mod ci;

mod image;

mod lock;

mod project;

mod cuda;

mod ecosystems;

mod spec;

mod container;

mod fetch;

mod cache;

mod formats;

mod diagnostic;

mod host;

mod model;
