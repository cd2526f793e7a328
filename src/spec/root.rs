//! The project's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Text;
use crate::diagnostic::edit::Unsaved;
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::host::disk;

/// The folder that the spec's paths are relative to, and may not leave.
#[derive(Clone, Debug)]
pub struct Root(pub PathBuf, pub Unsaved);

impl Root {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder, Unsaved::default())
    }

    pub fn path(&self, relative: &str, at: &Position) -> Result<PathBuf, Diagnostic> {
        disk::inside(&self.0, Path::new(&relative.trim().replace('\\', "/")))
            .map_err(|error| Diagnostic::error(Code::FileUnreadable, error.to_string()).at(at))
    }

    pub fn spec(&self) -> Result<Arc<SourceFile>, Diagnostic> {
        self.1.read(&self.0.join(super::FILE_NAME), super::FILE_NAME)
    }

    /// A file or folder that must be there.
    pub fn existing(&self, relative: &Text) -> Result<PathBuf, Diagnostic> {
        let path = self.path(relative, &relative.at)?;
        if path.exists() { Ok(path) } else { self.read(relative, &relative.at).map(|file| file.path.clone()) }
    }

    /// Another tool's lock, which may be larger than a file that people write, and which pinforge never edits.
    pub fn read_lock(&self, relative: &str, at: &Position) -> Result<Arc<SourceFile>, Diagnostic> {
        let path = self.path(relative, at)?;
        let name = path.strip_prefix(&self.0).unwrap_or(&path).to_string_lossy();
        SourceFile::read_up_to(&path, &name, crate::model::limits::METADATA_BYTES).map_err(|unread| unread.at(at))
    }

    pub fn read(&self, relative: &str, at: &Position) -> Result<Arc<SourceFile>, Diagnostic> {
        let path = self.path(relative, at)?;
        self.1
            .read(&path, &path.strip_prefix(&self.0).unwrap_or(&path).to_string_lossy())
            .map_err(|diagnostic| diagnostic.at(at))
    }
}
