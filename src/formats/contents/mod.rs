//! What the files of a package or an image tell, without running any of them.

mod elf;
mod fatbin;
mod image;
pub mod imports;
pub mod loader;
pub mod opening;
pub mod python;
mod summary;

pub use elf::Elf;
pub use fatbin::GpuCode;
pub use image::Image;
pub use summary::{Entry, File, Summary};
