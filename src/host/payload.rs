//! Bytes of a known length that are too many for memory, and can be read again from their start.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

pub type Reader = Box<dyn Read + Send>;

#[derive(Clone)]
pub struct Payload {
    pub size: u64,
    open: Arc<dyn Fn() -> io::Result<Reader> + Send + Sync>,
}

/// Reads a file without moving the position that its other readers share.
struct SharedFile {
    file: Arc<std::fs::File>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|length| self.position += *length as u64)
    }
}

impl Payload {
    pub fn new<R: Read + Send + 'static>(size: u64, open: impl Fn() -> io::Result<R> + Send + Sync + 'static) -> Self {
        Self { size, open: Arc::new(move || Ok(Box::new(open()?))) }
    }

    pub fn of_bytes(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self::new(bytes.len() as u64, move || Ok(io::Cursor::new(bytes.clone())))
    }

    pub fn of_path(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        Ok(Self::new(fs_err::metadata(&path)?.len(), move || fs_err::File::open(&path)))
    }

    pub fn of_file(file: std::fs::File) -> io::Result<Self> {
        let file = Arc::new(file);
        Ok(Self::new(file.metadata()?.len(), move || Ok(SharedFile { file: file.clone(), position: 0 })))
    }

    pub fn open(&self) -> io::Result<Reader> {
        (self.open)()
    }

    /// The same bytes, read through what `wrap` makes of each reader.
    pub fn through<R: Read + Send + 'static>(self, wrap: impl Fn(Reader) -> R + Send + Sync + 'static) -> Self {
        Self::new(self.size, move || self.open().map(&wrap))
    }

    /// Reading moves `bar` on.
    pub fn shown_by(self, bar: &indicatif::ProgressBar) -> Self {
        let bar = bar.clone();
        self.through(move |reader| bar.wrap_read(reader))
    }
}
