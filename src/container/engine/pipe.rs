//! Commands in a container whose streams are read and written as they go.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::{Mutex, PoisonError};

use bollard::container::LogOutput;
use bollard::query_parameters::UploadToContainerOptionsBuilder;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

use super::build::Progress;
use super::container::{Container, Exec, Input};
use super::stream::{Receiver, sending};
use super::{BuildFailure, Engine, Event, PATIENT, failed, signals};
use crate::diagnostic::Diagnostic;

/// Of what a piped command prints on standard error.
const SAID_KEPT: usize = 4096;

struct Stdin<'a>(&'a Engine, Input);

impl Write for Stdin<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.runtime.block_on(self.1.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.runtime.block_on(self.1.flush())
    }
}

/// A piped command that has not ended well.
#[derive(Debug)]
pub struct Unsuccessful {
    pub code: i64,
    pub said: String,
}

impl std::fmt::Display for Unsuccessful {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it ended with exit code {}: {}", self.code, self.said.trim())
    }
}

impl std::error::Error for Unsuccessful {}

impl Container<'_> {
    /// Runs a command, with `write` on its standard input and `read` on its standard output. The end of the input is not
    /// passed on, since not every connection can do that, so the command must know when to stop.
    pub fn pipe<T>(
        &self,
        exec: &Exec,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
        read: impl FnOnce(&mut dyn BufRead) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (engine, said) = (self.engine, Mutex::new(Vec::new()));
        let (id, input, frames) = engine.runtime.block_on(self.begin(exec, true))?;
        let stdout = frames.map(|frame| match frame? {
            LogOutput::StdErr { message } => {
                let mut said = said.lock().unwrap_or_else(PoisonError::into_inner);
                let room = SAID_KEPT.saturating_sub(said.len());
                said.extend(message.iter().take(room));
                Ok(Default::default())
            }
            other => Ok(other.into_bytes()),
        });
        let (written, result, drained) = std::thread::scope(|scope| {
            let writer = scope.spawn(move || {
                let mut out = io::BufWriter::with_capacity(256 << 10, Stdin(engine, input));
                let written = write(&mut out).and_then(|()| out.flush());
                let (mut stdin, _) = out.into_parts();
                if written.is_err() {
                    drop(engine.runtime.block_on(stdin.1.shutdown()));
                }
                // An engine may take the end of the input for that of the whole exchange.
                (written, stdin)
            });
            let mut output = BufReader::with_capacity(256 << 10, Receiver::new(engine, stdout));
            let result = read(&mut output);
            // The command must be able to finish, or the writer could wait for ever.
            let drained = io::copy(&mut output, &mut io::sink());
            (writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).0, result, drained)
        });
        signals::yield_to_clean_up(engine);
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
        match engine.runtime.block_on(self.exit_code(&id))? {
            0 => drained.map_err(Into::into).and(result),
            code => {
                let said = String::from_utf8_lossy(&said.lock().unwrap_or_else(PoisonError::into_inner)).into_owned();
                Err(Unsuccessful { code, said }.into())
            }
        }
    }

    /// Runs a command as a step of a build.
    pub fn step(&self, exec: &Exec, report: &mut dyn FnMut(Event)) -> Result<(), BuildFailure> {
        let mut progress = Progress::new(report);
        let code: Result<i64, Diagnostic> = self.engine.runtime.block_on(async {
            let (id, _input, mut frames) = self.begin(exec, false).await?;
            while let Some(frame) = frames.next().await {
                progress.output(frame.map_err(failed("read a command's output"))?.as_ref());
            }
            self.exit_code(&id).await
        });
        signals::yield_to_clean_up(self.engine);
        match code.map_err(BuildFailure::Engine)? {
            0 => Ok(()),
            code => Err(progress.failure(&format!("exit code: {code}"))),
        }
    }

    /// Unpacks the tar archive that `write` writes into a folder that exists.
    pub fn unpack(
        &self,
        folder: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> anyhow::Result<()> {
        let docker = self.engine.docker.clone().with_timeout(PATIENT);
        let options = UploadToContainerOptionsBuilder::new().path(folder).build();
        let sent = sending(write, |body| {
            self.engine.runtime.block_on(docker.upload_to_container(
                &self.name,
                Some(options),
                bollard::body_try_stream(body),
            ))
        });
        signals::yield_to_clean_up(self.engine);
        Ok(sent?.map_err(failed("copy files into a container"))?)
    }
}
