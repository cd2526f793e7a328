//! Images outside an engine: registries, archives, and the files in layers.

mod archive;
mod files;
mod login;
mod packed;
mod push;
pub mod registry;

pub use archive::{read_saved, write_docker_archive, write_oci_archive};
pub use files::{ImageFiles, KEPT};
pub use login::login;
pub use packed::{Compression, Descriptor, Packed, PackedLayer, config};
