//! Requests that write to a server. One may take hours, so the time limit counts only while nothing moves.

use std::io::{self, BufReader, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::blocking::{Body, RequestBuilder, Response};
use reqwest::header::HeaderMap;

use super::http::failure_of;
use super::{Failure, Fetcher, Request};
use crate::host::payload::{Payload, Reader};
use crate::model::wording;

const EXPLANATION_BYTES: u64 = 16 << 10;
/// A server that has all of a large body may need time to store it: as long as the sending took, and at most this.
const LONGEST_STORING: Duration = Duration::from_secs(600);

/// A failure, with the start of what the server has said of it.
pub struct Rejection {
    pub failure: Failure,
    pub explanation: Vec<u8>,
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self { failure, explanation: Vec::new() }
    }
}

struct Progress {
    last_read: Instant,
    left: u64,
    /// The body could not be read, which is no fault of the server's.
    error: Option<io::Error>,
}

#[derive(Clone)]
struct SharedProgress(Arc<Mutex<Progress>>);

impl SharedProgress {
    fn get(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct WatchedBody(Reader, SharedProgress);

impl Read for WatchedBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (result, mut progress) = (self.0.read(buffer), self.1.get());
        progress.last_read = Instant::now();
        result.inspect(|length| progress.left = progress.left.saturating_sub(*length as u64)).map_err(|error| {
            progress.error = Some(error);
            io::ErrorKind::Other.into()
        })
    }
}

impl Fetcher {
    /// One attempt, of whose answer only the headers matter. A server that stays silent is not worth another.
    pub fn submit(&self, request: &Request) -> Result<HeaderMap, Rejection> {
        let response = self.exchange(request, |builder| self.send_watched(builder, request.payload.as_ref()))?;
        let Some(failure) = failure_of(&response) else { return Ok(response.headers().clone()) };
        let mut explanation = Vec::new();
        // The status says what matters, also if the rest of the answer breaks off.
        drop(self.watched(response).take(EXPLANATION_BYTES).read_to_end(&mut explanation));
        Err(Rejection { failure, explanation })
    }

    /// Whether the server takes a connection and its certificate is good.
    pub fn can_connect(&self, request: &Request) -> bool {
        let is_connected = std::cell::Cell::new(true);
        let note = |error: reqwest::Error| {
            is_connected.set(!error.is_connect());
            Failure::broken(error.without_url())
        };
        self.exchange(request, |builder| builder.send().map_err(note)).is_ok() || is_connected.get()
    }

    fn send_watched(&self, builder: RequestBuilder, payload: Option<&Payload>) -> Result<Response, Failure> {
        let limit = self.settings.timeout;
        let silent = || {
            Failure::Refused(format!(
                "the server has been silent for {}",
                wording::count(limit.as_secs() as usize, "second")
            ))
        };
        let broken =
            |error: reqwest::Error| if error.is_timeout() { silent() } else { Failure::broken(error.without_url()) };
        let Some(payload) = payload else { return builder.send().map_err(broken) };

        let started = Instant::now();
        let progress =
            SharedProgress(Arc::new(Progress { last_read: started, left: payload.size, error: None }.into()));
        let body =
            BufReader::with_capacity(64 << 10, WatchedBody(payload.open().map_err(Failure::Local)?, progress.clone()));
        let builder = builder.body(Body::sized(body, payload.size)).timeout(Duration::from_secs(24 * 3600));
        // The client cannot be interrupted, so a thread that waits on a silent server is left behind.
        let (sender, answer) = mpsc::channel();
        std::thread::spawn(move || drop(sender.send(builder.send())));
        loop {
            let Progress { last_read, left, .. } = *progress.get();
            let storing = if left == 0 { (last_read - started).min(LONGEST_STORING) } else { Duration::ZERO };
            match answer.recv_timeout((limit + storing).checked_sub(last_read.elapsed()).ok_or_else(silent)?) {
                Ok(result) => {
                    return result
                        .map_err(|error| progress.get().error.take().map_or_else(|| broken(error), Failure::Local));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Failure::Refused("the upload has stopped".to_owned()));
                }
            }
        }
    }
}
