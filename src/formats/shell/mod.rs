//! Reading, evaluating and writing the shell's language. Nothing here starts a process or touches a file.

mod activation;
mod eval;
mod expand;
mod glob;
mod quote;
mod split;
mod survey;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod tools;
mod trace;
mod world;

pub use activation::{Activation, activate};
pub use eval::{Dialect, Shell};
pub use expand::{Piece, expand, pieces, until_closed};
pub use glob::Glob;
pub use quote::quote;
pub use split::{Lookup, Mode, Word, words};
pub use survey::{find_call, pipelines};
pub use text::{Status, Text};
pub use trace::{failed_line, traced};
pub use world::{Argument, Call, Certainty, FileTest, Gap, Outcome, Place, Site, World, Write, absolute};
