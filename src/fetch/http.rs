//! HTTP with bounded retries, time limits, and credentials that never follow a redirect to another host.

use std::fmt;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode};

use super::Fetcher;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings::{Credential, Settings};
use crate::host::payload::Payload;
use crate::model::{Sha256, limits, redact, wording};

const ATTEMPTS: u32 = 4;
const REDIRECTS: usize = 10;
/// A transfer that stays below this many bytes a second for a whole time limit has stalled.
const SLOWEST: u64 = 1024;

#[derive(Debug)]
pub enum Failure {
    NotFound,
    /// 401 or 403, with the server's challenge.
    Denied(StatusCode, Option<String>),
    /// Worth another try, perhaps after the wait that the server asked for.
    Transient(String, Option<Duration>),
    /// 429, which is also worth another try.
    RateLimited(Option<Duration>),
    Refused(String),
    WrongBytes(Option<Sha256>),
    /// The answer is empty, or breaks off.
    Incomplete,
    /// The part to resume from lies past the file's end.
    RangeRefused,
    Offline,
    /// This machine could not keep what it fetched.
    Local(io::Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotFound => write!(f, "the server has no such file"),
            Self::Denied(status, _) => write!(f, "the server answered {status}"),
            Self::RateLimited(_) => write!(f, "the server answered {}", StatusCode::TOO_MANY_REQUESTS),
            Self::Transient(why, _) | Self::Refused(why) => write!(f, "{why}"),
            Self::WrongBytes(Some(actual)) => {
                write!(f, "the bytes that came do not match the hash: their SHA-256 is {actual}")
            }
            Self::WrongBytes(None) => write!(f, "the bytes that came do not match the hash: there are too many"),
            Self::Incomplete => write!(f, "what came is empty or cut short"),
            Self::RangeRefused => write!(f, "the server's file is shorter than it was"),
            Self::Offline => write!(f, "it is not in the cache, and --offline is set"),
            Self::Local(error) => write!(f, "{error}"),
        }
    }
}

impl Failure {
    /// A finding that blames no pin.
    pub fn outage(&self, what: impl fmt::Display) -> Diagnostic {
        let (code, help) = match self {
            Self::Local(_) => {
                (Code::System, "free some space or mend the cache folder, or move it with PINFORGE_CACHE_DIR")
            }
            Self::WrongBytes(_) | Self::NotFound | Self::Incomplete | Self::RangeRefused => (
                Code::MirrorOutOfStep,
                "the mirror may be in the middle of an update; try again later, or set another mirror",
            ),
            Self::Denied(..) => (Code::Unavailable, "give credentials for it in your settings (docs/settings.md)"),
            Self::Offline => (Code::Unavailable, "run once without --offline, or pass a bundle with --vendor"),
            Self::Transient(..) | Self::RateLimited(_) | Self::Refused(_) => {
                (Code::Unavailable, "try again later, or set a mirror or a proxy (docs/settings.md)")
            }
        };
        Diagnostic::error(code, crate::model::redact(&format!("cannot fetch {what}: {self}"))).help(help)
    }

    /// The same, with the address that was asked, which may be a mirror's.
    pub fn outage_at(&self, what: impl fmt::Display, address: &str) -> Diagnostic {
        let mut outage = self.outage(what);
        if !matches!(self, Self::Local(_) | Self::Offline) {
            outage.message += &format!("\nasked for at {}", redact(address));
        }
        outage
    }

    pub(super) fn broken(error: impl std::error::Error) -> Self {
        Self::Transient(wording::root_cause(&error), None)
    }
}

#[derive(Clone, Default)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    /// Sent to the host of `url` alone. Without it, the user's settings may supply one.
    pub credential: Option<Credential>,
    pub body: Vec<u8>,
    /// A body that is too large for memory. Only [`Fetcher::submit`] sends it.
    pub payload: Option<Payload>,
}

impl Request {
    pub fn get(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

/// reqwest and bollard must agree on one, and bollard brings ring.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and a second provider would clash with it")]
pub fn choose_tls_provider() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

fn client(settings: &Settings) -> anyhow::Result<Client> {
    choose_tls_provider();
    let mut builder = Client::builder()
        .user_agent(concat!("pinforge/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(settings.timeout)
        .timeout(settings.timeout);
    for path in &settings.ca_files {
        builder = builder.tls_certs_merge(reqwest::Certificate::from_pem_bundle(&fs_err::read(path)?)?);
    }
    Ok(builder.build()?)
}

/// What an answer's status means, unless it is a success.
pub(super) fn failure_of(response: &Response) -> Option<Failure> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let (status, wait) =
        (response.status(), header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs));
    Some(match status.as_u16() {
        // Only a request that names the copy it has can get a 304, whose body is empty.
        200..=299 | 304 => return None,
        404 | 410 => Failure::NotFound,
        401 | 403 => Failure::Denied(status, header(WWW_AUTHENTICATE).map(str::to_owned)),
        416 => Failure::RangeRefused,
        429 => Failure::RateLimited(wait),
        408 | 500..=599 => Failure::Transient(format!("the server answered {status}"), wait),
        _ => Failure::Refused(format!("the server answered {status}")),
    })
}

impl Fetcher {
    /// One attempt.
    pub(super) fn send(&self, request: &Request) -> Result<Response, Failure> {
        let response =
            self.exchange(request, |builder| builder.send().map_err(|error| Failure::broken(error.without_url())))?;
        failure_of(&response).map_or(Ok(response), Err)
    }

    /// The server's last answer, whatever its status. Redirects are followed here, so that each hop gets only its own
    /// host's credential.
    pub(super) fn exchange(
        &self,
        request: &Request,
        send: impl Fn(RequestBuilder) -> Result<Response, Failure>,
    ) -> Result<Response, Failure> {
        if self.settings.offline {
            return Err(Failure::Offline);
        }
        let client = self.client.get_or_init(|| client(&self.settings).map_err(|error| format!("{error:#}")));
        let client = client.as_ref().map_err(|why| Failure::Refused(format!("cannot set up TLS: {why}")))?;
        let first = url::Url::parse(&request.url).map_err(|error| Failure::Refused(error.to_string()))?;
        let mut url = first.clone();
        for _ in 0..REDIRECTS {
            crate::host::console::detail(format!(
                "{} {}{}",
                request.method,
                url.origin().ascii_serialization(),
                url.path()
            ));
            let mut builder = client.request(request.method.clone(), url.clone());
            for (name, value) in &request.headers {
                builder = builder.header(*name, value);
            }
            let own = if url.origin() == first.origin() { request.credential.clone() } else { None };
            if let Some(credential) = own.or_else(|| self.settings.credential(url.as_str())) {
                builder = builder.header(AUTHORIZATION, credential.header());
            }
            if !request.body.is_empty() {
                builder = builder.body(request.body.clone());
            }
            let response = send(builder)?;
            let next = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            match next.filter(|_| response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED) {
                Some(next) => {
                    url = url.join(next).map_err(|error| Failure::Refused(format!("a redirect is broken: {error}")))?
                }
                None => return Ok(response),
            }
        }
        Err(Failure::Refused("the server redirects without end".to_owned()))
    }

    /// Repeats `attempt` after transient failures, waiting longer each time.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        for failures in 0..ATTEMPTS - 1 {
            match attempt() {
                Err(Failure::Transient(_, wait) | Failure::RateLimited(wait))
                    if wait.is_none_or(|wait| wait <= self.settings.timeout) =>
                {
                    std::thread::sleep(wait.unwrap_or(Duration::from_millis(200 << failures)));
                }
                result => return result,
            }
        }
        attempt()
    }

    pub(super) fn watched(&self, response: Response) -> impl Read + use<> {
        Watched { response, window: self.settings.timeout, since: Instant::now(), bytes: 0 }
    }

    /// The whole answer, which may have at most `limit` bytes.
    pub fn bytes(&self, request: &Request, limit: u64) -> Result<(Vec<u8>, HeaderMap), Failure> {
        self.retrying(|| {
            let response = self.send(request)?;
            let headers = response.headers().clone();
            match limits::read_all(self.watched(response), limit) {
                Ok(bytes) => Ok((bytes, headers)),
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(Failure::Refused(error.to_string())),
                Err(error) => Err(Failure::broken(error)),
            }
        })
    }

    /// The file at `url`, or at its mirror.
    pub fn get(&self, url: &str, limit: u64) -> Result<Vec<u8>, Failure> {
        self.bytes(&Request::get(self.settings.mirrored(url)), limit).map(|(bytes, _)| bytes)
    }

    /// Whether the server still has the file at `url`.
    pub fn exists(&self, url: &str) -> Result<bool, Failure> {
        let request =
            Request { headers: vec![("Range", "bytes=0-0".to_owned())], ..Request::get(self.settings.mirrored(url)) };
        match self.retrying(|| self.send(&request)) {
            Err(Failure::NotFound | Failure::RangeRefused) => Ok(false),
            other => other.map(|_| true),
        }
    }
}

/// Fails a transfer that trickles. One that is silent runs into the client's own time limit.
struct Watched {
    response: Response,
    window: Duration,
    since: Instant,
    bytes: u64,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.response.read(buffer)?;
        self.bytes += length as u64;
        if length > 0 && self.since.elapsed() >= self.window {
            if self.bytes < SLOWEST * self.window.as_secs() {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "the transfer has slowed to a trickle"));
            }
            (self.since, self.bytes) = (Instant::now(), 0);
        }
        Ok(length)
    }
}
