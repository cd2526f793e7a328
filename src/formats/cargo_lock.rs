//! The crates that a Cargo.lock names.

use serde::Deserialize;

use crate::model::{Crate, Name, Sha256};

const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

#[derive(Deserialize)]
struct File {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Name,
    version: Name,
    /// The workspace's own have none.
    source: Option<String>,
    checksum: Option<Sha256>,
}

pub fn crates(text: &str) -> Result<Vec<Crate>, String> {
    let file: File = toml::from_str(text).map_err(|error| format!("it is no Cargo.lock: {}", error.message()))?;
    let of_package = |Package { name, version, source, checksum }| match (source?, checksum) {
        (source, _) if source != CRATES_IO => {
            Some(Err(format!("{name} comes from {}, and only crates.io is read", crate::model::redact(&source))))
        }
        (_, None) => Some(Err(format!("{name} has no checksum; write the file again with Cargo 1.41 or later"))),
        (_, Some(sha256)) => Some(Ok(Crate { name, version, sha256 })),
    };
    file.package.into_iter().filter_map(of_package).collect()
}
