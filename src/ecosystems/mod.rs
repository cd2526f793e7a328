//! The kinds of artifact that an image can be given. docs/architecture.md says what a new one needs.

pub mod apt;
pub mod base;
pub mod conda;
pub mod fetches;
mod launcher;
mod needs;
pub mod python;
pub mod rpm;
mod script;
mod sealed;
pub mod system;
pub mod tools;
mod update;

use crate::diagnostic::{Code, Diagnostic};
use launcher::launcher;
pub use needs::{Both, Need, Side};
pub use script::{Install, Script, lines, mounted};
pub use sealed::Sealed;
pub use update::Update;

/// The error for a locked version that its index now lists otherwise, as `how` says.
pub fn changed_file(name: &str, version: &str, how: &str) -> Diagnostic {
    Diagnostic::error(
        Code::LockedFileChanged,
        format!("the locked {name} {version} is not the file that its index lists\n{how}"),
    )
    .help(format!(
        "it was published again, or the lock was altered; if the index is to be trusted, run `pinforge update {name}`"
    ))
}
