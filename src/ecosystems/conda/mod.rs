//! conda packages, solved by rattler for the image's glibc and driver, and laid out by the host. No conda program runs.

pub mod between;
mod channel;
mod environment_file;
mod explain;
mod index;
mod info;
mod install;
pub mod layout;
mod locked;
mod locks;
mod package;
pub mod pinned;
pub mod pixi;
mod repodata;
mod requests;
mod solve;
pub mod wire;

pub use channel::Channel;
pub use environment_file::is_environment_file;
pub use index::Indexes;
pub use info::{Info, activation_scripts};
pub use install::{finishing_script, install, install_unlocked, layout_of};
pub use locked::{Inputs, Prefix};
pub use package::Package;
pub use requests::{Request, Requests, UsersChannels};
pub use solve::{Machine, Problem};
