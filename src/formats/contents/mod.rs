//! What the files of a package or an image tell, without running any of them.

mod elf;
mod fatbin;
mod image;
pub mod imports;
pub mod loader;
pub mod python;
mod summary;

pub use elf::Elf;
pub use fatbin::GpuCode;
pub use image::Image;
pub use summary::{Entry, File, Summary};

/// A part of every cached summary's key. It goes up with each change to what a summary holds.
pub const FORM: u32 = 4;

/// Under which the cache keeps the summary of a file or an image.
pub fn summary_key(hash: &crate::model::Sha256) -> impl serde::Serialize + use<> {
    ("summary", FORM, hash.clone())
}
