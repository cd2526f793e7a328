//! Local files: written atomically, and confined to a folder.

mod atomic;
mod output;
mod tree;

use std::path::Path;

use crate::model::Sha256;
pub use atomic::{Unfinished, exclusive, hold, share, sweep, write_cached, write_with};
pub use output::{follow_links, write, write_output};
pub use tree::{inside, readable_entries, walk, walk_where};

pub fn sha256(path: &Path) -> std::io::Result<Sha256> {
    Sha256::of_reader(fs_err::File::open(path)?)
}

/// `None` for a file or folder that does not exist. Any other failure stays one.
pub fn if_present<T>(result: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
