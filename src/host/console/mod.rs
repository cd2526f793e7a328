//! What pinforge writes while it works. Progress goes to standard error, results to standard output.

mod table;

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
pub use table::table;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::model::redact;

static QUIET: AtomicBool = AtomicBool::new(false);
static VERBOSE: AtomicBool = AtomicBool::new(false);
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
    if !QUIET.load(Ordering::Relaxed) {
        let (on, off) = if colour() { ("\x1b[1;32m", "\x1b[0m") } else { ("", "") };
        error_stream(&format!("{on}{verb:>10}{off} {}\n", printable(&redact(&rest.to_string()))));
    }
}

/// A line that only `--verbose` shows.
pub fn detail(line: impl Display) {
    if VERBOSE.load(Ordering::Relaxed) {
        status("", line);
    }
}

pub fn error_stream(text: &str) {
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

/// A bar for bytes that are fetched, laid out or loaded, drawn only on a terminal and cleared when dropped.
pub fn bar(label: &str, size: Option<u64>) -> ProgressBar {
    if QUIET.load(Ordering::Relaxed) || !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{bar:24} {bytes:>10}/{total_bytes:<10} {eta:>4} left  {wide_msg}");
    let bar = ProgressBar::new(size.unwrap_or(0)).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    BARS.add(bar.with_message(printable(&redact(label))).with_finish(indicatif::ProgressFinish::AndClear))
}

/// A line that shows what a long step printed last, drawn only on a terminal.
pub fn ticker() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>10} {wide_msg:.dim}");
    bar("", None).with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

pub fn bytes(size: u64) -> String {
    indicatif::DecimalBytes(size).to_string()
}

/// `text` without the control characters that could steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
