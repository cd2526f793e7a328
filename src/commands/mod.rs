//! The use cases, one function each. They take plain values, return what they made, and print no result.

pub mod bisect;
pub mod build;
pub mod cache;
pub mod check;
mod context;
pub mod diff;
pub mod doctor;
pub mod edit;
pub mod export;
mod findings;
mod first_python;
mod held;
pub mod init;
pub mod job;
mod lacking;
pub mod list;
pub mod lock;
mod pinning;
mod probe;
mod publish;
pub mod render;
pub mod run;
mod starter;
pub mod test;
pub mod trials;
pub mod update;
pub mod vendor;
pub mod verify;
pub mod why;

pub use context::{Context, Options};
pub use findings::{Denied, Findings};
