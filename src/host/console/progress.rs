//! Shows that long work goes on: as bars on a terminal, and elsewhere as a plain line every few seconds.

use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, WeakProgressBar};

use super::{BARS, QUIET, bytes, headline, printable};
use crate::model::{redact, wording};

/// The longest that a log stays silent while work goes on.
const SILENCE: Duration = Duration::from_secs(5);
const SHOWN: usize = 3;
const MESSAGE_CHARACTERS: usize = 100;

struct Log {
    last_output: Instant,
    bars: Vec<WeakProgressBar>,
}

fn log() -> MutexGuard<'static, Log> {
    static LOG: LazyLock<Mutex<Log>> = LazyLock::new(|| Log { last_output: Instant::now(), bars: Vec::new() }.into());
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn note_output() {
    log().last_output = Instant::now();
}

/// A bar for bytes that are fetched, laid out, loaded or sent. It ends when it is dropped.
pub fn bar(label: &str, size: Option<u64>) -> ProgressBar {
    show(label, size, "{bar:24} {bytes:>10}/{total_bytes:<10} {eta:>4} left  {wide_msg}")
}

/// A line for work of unknown length. Its message may be set to what a step has printed last.
pub fn ticker(label: &str) -> ProgressBar {
    show(label, None, "{elapsed:>10} {wide_msg:.dim}")
}

fn show(label: &str, size: Option<u64>, template: &str) -> ProgressBar {
    let bar = ProgressBar::with_draw_target(Some(size.unwrap_or(0)), ProgressDrawTarget::hidden())
        .with_message(printable(&redact(label)));
    if QUIET.load(Ordering::Relaxed) {
        return bar;
    }
    if std::io::stderr().is_terminal() {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        return BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
    }
    static WATCHER: Once = Once::new();
    WATCHER.call_once(|| drop(std::thread::spawn(watch)));
    log().bars.push(bar.downgrade());
    bar
}

fn watch() {
    loop {
        std::thread::sleep(SILENCE / 10);
        let mut log = log();
        log.bars.retain(|bar| bar.upgrade().is_some());
        let running: Vec<_> = log.bars.iter().filter_map(WeakProgressBar::upgrade).collect();
        let is_due = log.last_output.elapsed() >= SILENCE && running.iter().any(|bar| bar.elapsed() >= SILENCE / 5);
        drop(log);
        if is_due {
            headline("Working", wording::join(running.iter().take(SHOWN).map(describe), "; "));
        }
    }
}

fn describe(bar: &ProgressBar) -> String {
    let what: String = bar.message().chars().take(MESSAGE_CHARACTERS).collect();
    match bar.length().filter(|size| *size > 0) {
        Some(size) => format!("{what}: {} of {}", bytes(bar.position().min(size)), bytes(size)),
        None => format!("{what} ({} s)", bar.elapsed().as_secs()),
    }
}
