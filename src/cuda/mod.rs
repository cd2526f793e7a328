//! What works with what in a CUDA stack: dated tables, one view of an image's stack, and the rules on both.

pub mod bazelrc;
mod choose;
mod conda;
mod gather;
mod gpu;
pub mod in_step;
mod layout;
mod needs;
mod require;
mod rules;
mod stack;
mod tables;
mod tensorflow;

pub use layout::Layout;
pub use needs::Needs;
pub use rules::{Demands, Finding, check, check_driver, check_start};
pub use stack::{Component, Part, SYSTEM_TOOLKIT_STARTS, Stack, ToolkitKind, is_system_toolkit, without_cuda_suffix};
pub use tables::Tables;
