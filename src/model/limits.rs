//! Bounds on input, each far above real use. docs/limits.md lists them for users.

use std::io::{self, Read};

/// A spec, manifest, requirements file, Dockerfile, template or key.
pub const TEXT_BYTES: u64 = 4 << 20;
/// A lock, a Release file, a registry manifest or dpkg's status file.
pub const METADATA_BYTES: u64 = 64 << 20;
pub const YAML_DEPTH: usize = 64;
/// Nodes of one YAML file, with every alias expanded.
pub const YAML_NODES: usize = 200_000;
pub const MATRIX_CELLS: usize = 1024;
/// How deep `extends`, `environment` references and file includes may chain.
pub const CHAIN_DEPTH: usize = 32;
/// Files that one GitLab pipeline may include, which is GitLab's own limit.
pub const INCLUDES: usize = 150;
pub const INDEX_BYTES: u64 = 2 << 30;
pub const LAYER_BYTES: u64 = 128 << 30;
/// What is kept of one image: its apt settings, keys and package status.
pub const BASE_KEPT_BYTES: u64 = 512 << 20;
/// Of one package or image.
pub const PATHS: usize = 4_000_000;
pub const RENDERED_BYTES: usize = 64 << 20;
/// How deep partials may include each other, and how many inclusions one template may come to.
pub const TEMPLATE_DEPTH: usize = 32;
pub const TEMPLATE_PARTIALS: usize = 1000;
/// Propagation rounds of one solve. A request for 5,000 packages takes a few thousand.
pub const SOLVER_STEPS: u64 = 300_000;
/// Sdists whose files are read in one solve.
pub const SDISTS_READ: usize = 300;
/// Below one fetched repository, at every depth.
pub const SUBMODULES: usize = 1000;
/// Work on one shell script and all that it calls: a step is a command, or 512 bytes of text handled.
pub const SHELL_STEPS: usize = 200_000;
/// How deep a script's blocks, substitutions and calls may nest.
pub const SHELL_DEPTH: usize = 64;
/// One shell script, or one value in it.
pub const SHELL_BYTES: usize = 1 << 20;

/// A reader that fails, where `Read::take` would end quietly, once more than `left` bytes have come.
pub struct Capped<R> {
    reader: R,
    left: u64,
}

pub fn capped<R: Read>(reader: R, limit: u64) -> Capped<R> {
    Capped { reader, left: limit }
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let too_large =
            || io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than the limit (see docs/limits.md)");
        self.left = self.left.checked_sub(length as u64).ok_or_else(too_large)?;
        Ok(length)
    }
}

pub fn read_all(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    capped(reader, limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
