//! The whole of pinforge but its `main`. It offers no Rust API.
//!
//! Each module imports only those that stand below it here, which tests/suite/structure.rs holds it to.
//! docs/architecture.md says what each one does.
#![doc(hidden)]

pub mod cli;

mod ops;

mod import;

mod ci;

mod smoke;

mod export;

mod build;

mod assemble;

mod render;

mod deep;

mod plan;

mod resolve;

mod inventory;

mod lock;

mod project;

mod cuda;

mod base;

mod ecosystems;

mod contents;

mod spec;

mod engine;

mod oci;

mod fetch;

mod settings;

mod yaml;

mod shell;

mod archive;

mod diagnostic;

mod disk;

mod host;

mod parallel;

mod console;

mod model;

mod wording;

mod limits;
