//! A command in the foreground: its streams, terminal and signals are pinforge's own.

use std::io::{IsTerminal, Read, Write};
use std::sync::LazyLock;

use bollard::container::LogOutput;
use futures_util::StreamExt;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc};

use super::container::{Container, Exec, Input, PID_FILE};
use super::{failed, signals};
use crate::diagnostic::Diagnostic;

/// One reader of standard input for the whole process, so that a later command loses nothing to an earlier one.
static STDIN: LazyLock<Mutex<mpsc::Receiver<Vec<u8>>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = std::io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    Mutex::new(receiver)
});

/// Puts the terminal back as it was when dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(std::io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0).unwrap_or(());
    }
}

fn terminal_size() -> Option<(u16, u16)> {
    termios::tcgetwinsize(std::io::stdout()).ok().map(|size| (size.ws_row, size.ws_col))
}

async fn feed(mut input: Input) {
    let mut stdin = STDIN.lock().await;
    while let Some(bytes) = stdin.recv().await {
        if input.write_all(&bytes).await.is_err() {
            return;
        }
    }
    drop(input.shutdown().await);
}

impl Container<'_> {
    /// Runs a command to its end and returns its exit code. It gets a terminal if all three streams are one.
    pub fn foreground(&self, exec: &Exec, with_stdin: bool) -> Result<i64, Diagnostic> {
        let tty = with_stdin
            && std::io::stdin().is_terminal()
            && std::io::stdout().is_terminal()
            && std::io::stderr().is_terminal();
        // The engine can resize a terminal only after the command has started, which is too late for many programs.
        let size = terminal_size()
            .filter(|_| tty)
            .map(|(rows, columns)| format!("stty rows {rows} cols {columns} 2>/dev/null; "));
        let wrapper = format!("echo $$ >{PID_FILE}; {}exec \"$@\"", size.unwrap_or_default());
        let exec = Exec {
            argv: [&["/bin/sh".to_owned(), "-c".to_owned(), wrapper, "pinforge".to_owned()], &exec.argv[..]].concat(),
            tty,
            ..exec.clone()
        };
        let (sender, arrivals) = mpsc::unbounded_channel();
        let (engine, mut line) = (self.engine, self.line.lock().unwrap_or_else(std::sync::PoisonError::into_inner));
        let result = engine.runtime.block_on(async {
            let (id, input, frames) = self.begin(&exec, with_stdin).await?;
            let _raw = tty.then(RawMode::enter);
            signals::forward_to(Some(sender.clone()));
            let mut tasks = tokio::task::JoinSet::new();
            if with_stdin {
                tasks.spawn(feed(input));
            }
            if tty {
                tasks.spawn(follow_size(engine.docker.clone(), id.clone()));
            }
            tokio::select! {
                copied = copy_output(frames, &sender) => copied?,
                () = pass_signals(arrivals, line.as_mut().map(|(input, _)| input)) => {}
            }
            self.exit_code(&id).await
        });
        signals::forward_to(None);

        result
    }
}

async fn copy_output(
    mut frames: super::container::Frames,
    signals: &mpsc::UnboundedSender<&'static str>,
) -> Result<(), Diagnostic> {
    while let Some(frame) = frames.next().await {
        let frame = frame.map_err(failed("read the command's output"))?;
        let written = match frame {
            LogOutput::StdErr { message } => std::io::stderr().write_all(&message),
            other => std::io::stdout().write_all(other.as_ref()).and_then(|()| std::io::stdout().flush()),
        };
        if written.is_err() {
            // As for a local command whose reader has gone.
            _ = signals.send("PIPE");
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

async fn pass_signals(mut arrivals: mpsc::UnboundedReceiver<&'static str>, mut line: Option<&mut Input>) {
    while let Some(name) = arrivals.recv().await {
        if let Some(line) = &mut line {
            drop(line.write_all(format!("{name}\n").as_bytes()).await);
        }
    }
}

async fn follow_size(docker: bollard::Docker, exec: String) {
    let Ok(mut changes) = signal(SignalKind::window_change()) else { return };
    while let Some((rows, columns)) = changes.recv().await.and_then(|()| terminal_size()) {
        drop(docker.resize_exec(&exec, bollard::exec::ResizeExecOptions { height: rows, width: columns }).await);
    }
}
