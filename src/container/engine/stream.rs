//! Bridges between blocking readers and writers and bollard's streams, holding a few megabytes at most.

use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;

use super::Engine;

pub type Body = std::pin::Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send>>;

struct Sender(mpsc::Sender<io::Result<Bytes>>);

impl Write for Sender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `write` on a thread while `send` passes what it writes to the engine. A failure to write aborts the request.
pub fn sending<T>(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    send: impl FnOnce(Body) -> T,
) -> io::Result<T> {
    let (sender, mut receiver) = mpsc::channel(8);
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut out = io::BufWriter::with_capacity(512 << 10, Sender(sender.clone()));
            let result = write(&mut out).and_then(|()| out.flush());
            if result.is_err() {
                drop(sender.blocking_send(Err(io::ErrorKind::Interrupted.into())));
            }
            result
        });
        let sent = send(Box::pin(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context))));
        match writer.join() {
            // The engine stopped reading, and `send` knows why.
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(sent),
        }
    })
}

pub struct Receiver<'a, S> {
    engine: &'a Engine,
    stream: S,
    chunk: Bytes,
}

impl<'a, S: Stream<Item = Result<Bytes, bollard::errors::Error>> + Unpin> Receiver<'a, S> {
    pub fn new(engine: &'a Engine, stream: S) -> Self {
        Self { engine, stream, chunk: Bytes::new() }
    }

    /// Waits for the first bytes, so that a refusal comes as an error of its own.
    pub fn open(engine: &'a Engine, mut stream: S) -> Result<Self, bollard::errors::Error> {
        let chunk = engine.runtime.block_on(stream.next()).transpose()?.unwrap_or_default();
        Ok(Self { engine, stream, chunk })
    }
}

impl<S: Stream<Item = Result<Bytes, bollard::errors::Error>> + Unpin> Read for Receiver<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.engine.runtime.block_on(self.stream.next()) {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
