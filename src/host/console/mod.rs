//! What pinforge writes while it works. Progress goes to standard error, results to standard output.

mod progress;
mod table;

pub use progress::{bar, ticker};
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
pub use table::table;

use indicatif::MultiProgress;

use crate::model::redact;

static QUIET: AtomicBool = AtomicBool::new(false);
static VERBOSE: AtomicBool = AtomicBool::new(false);
/// How many calls of [`quietly`] are under way.
static HUSHED: AtomicUsize = AtomicUsize::new(0);
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn configure(quiet: bool, verbose: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
    VERBOSE.store(verbose, Ordering::Relaxed);
}

pub fn colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// A line of progress, such as "Fetching 12 files".
pub fn status(verb: &str, rest: impl Display) {
    if !QUIET.load(Ordering::Relaxed) && HUSHED.load(Ordering::Relaxed) == 0 {
        headline(verb, rest);
    }
}

fn headline(verb: &str, rest: impl Display) {
    let (on, off) = if colour() { ("\x1b[1;32m", "\x1b[0m") } else { ("", "") };
    error_stream(&format!("{on}{verb:>10}{off} {}\n", printable(&redact(&rest.to_string()))));
}

/// Does `work`, for which only `label` is shown unless `--verbose` is set.
pub fn quietly<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let (_shown, hush) = (ticker(label), usize::from(!VERBOSE.load(Ordering::Relaxed)));
    HUSHED.fetch_add(hush, Ordering::Relaxed);
    let result = work();
    HUSHED.fetch_sub(hush, Ordering::Relaxed);
    result
}

/// A line that only `--verbose` shows.
pub fn detail(line: impl Display) {
    if VERBOSE.load(Ordering::Relaxed) {
        status("", line);
    }
}

pub fn error_stream(text: &str) {
    progress::note_output();
    // With standard error gone there is nobody left to tell.
    BARS.suspend(|| drop(std::io::stderr().write_all(text.as_bytes())));
}

/// Writes a result. A reader that has closed the pipe is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub fn bytes(size: u64) -> String {
    indicatif::DecimalBytes(size).to_string()
}

/// `text` without the control characters that could steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
