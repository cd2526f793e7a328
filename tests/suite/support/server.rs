//! An HTTP server on loopback that can misbehave on request.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

#[derive(Clone)]
pub enum Fault {
    Status(u16),
    /// A 401 with this challenge.
    Challenge(String),
    /// The connection ends after this many bytes of the body.
    Cut(usize),
    Stall,
    Trickle,
    WrongBytes,
    Redirect(String),
}

#[derive(Clone)]
pub struct Request {
    /// The first line, as it was sent.
    pub line: String,
    pub path: String,
    pub headers: HashMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub files: HashMap<String, Arc<Vec<u8>>>,
    pub requests: Vec<Request>,
    /// Paths that start with the first need the second as their Authorization, and are refused with the third.
    pub guards: Vec<(String, String, String)>,
    /// For paths that hold the text, this many more times.
    faults: Vec<(String, Fault, usize)>,
    is_stopped: bool,
}

pub struct Server {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, state) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(State::default())));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().is_stopped) {
                let state = shared.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        Self { address, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.state().files.insert(format!("/{path}"), Arc::new(bytes.into()));
    }

    pub fn remove(&self, part: &str) {
        self.state().files.retain(|path, _| !path.contains(part));
    }

    pub fn fail(&self, part: &str, fault: Fault, times: usize) {
        self.state().faults.push((part.to_owned(), fault, times));
    }

    pub fn mend(&self) {
        self.state().faults.clear();
    }

    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.state().requests.iter().filter(|request| request.path.contains(part)).cloned().collect()
    }

    /// Closes the port.
    pub fn stop(&self) {
        if !std::mem::replace(&mut self.state().is_stopped, true) {
            super::wait_until("the port is closed", || TcpStream::connect(&self.address).is_err());
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let lines: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = lines.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    // A proxy is asked for the whole address.
    let target =
        target.strip_prefix("http://").and_then(|rest| rest.find('/').map(|start| &rest[start..])).unwrap_or(target);
    let path = percent_encoding::percent_decode_str(target.split('?').next().unwrap())
        .decode_utf8_lossy()
        .replace("/./", "/")
        .replace("//", "/");
    let headers: HashMap<String, String> = lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let (file, fault, challenge) = {
        let mut state = state.lock().unwrap();
        state.requests.push(Request { line: lines[0].clone(), path: path.clone(), headers: headers.clone() });
        let fault = state.faults.iter_mut().find(|(part, _, times)| path.contains(part.as_str()) && *times > 0).map(
            |(_, fault, times)| {
                *times -= 1;
                fault.clone()
            },
        );
        let guard = state
            .guards
            .iter()
            .find(|(prefix, wanted, _)| path.starts_with(prefix) && headers.get("authorization") != Some(wanted));
        (state.files.get(&path).cloned(), fault, guard.map(|(.., challenge)| challenge.clone()))
    };
    let mut head = |status: u16, more: &str, length: usize| {
        write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{more}Content-Length: {length}\r\n\r\n")
    };
    let file = match (file, &fault, challenge) {
        (.., Some(challenge)) => return head(401, &format!("WWW-Authenticate: {challenge}\r\n"), 0),
        (_, Some(Fault::Challenge(challenge)), _) => {
            return head(401, &format!("WWW-Authenticate: {challenge}\r\n"), 0);
        }
        (_, Some(Fault::Status(status)), _) => return head(*status, "", 0),
        (_, Some(Fault::Redirect(to)), _) => return head(302, &format!("Location: {to}{}\r\n", &path[1..]), 0),
        (None, ..) => return head(404, "", 0),
        (Some(file), ..) => file,
    };
    let range = headers.get("range").and_then(|range| {
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        let end = last.parse().map_or(file.len(), |last: usize| file.len().min(last + 1));
        Some(first.parse().ok()?..end).filter(|range| !range.is_empty())
    });
    let body = &file[range.clone().unwrap_or(0..file.len())];
    match range {
        Some(std::ops::Range { start, end }) => {
            head(206, &format!("Content-Range: bytes {start}-{}/{}\r\n", end - 1, file.len()), body.len())?
        }
        None if path.contains("/manifests/") => {
            head(200, &format!("Docker-Content-Digest: sha256:{}\r\n", super::sha256(body)), body.len())?
        }
        None if path.ends_with('/') => head(200, "Content-Type: text/html\r\n", body.len())?,
        None if path.ends_with(".whl") => {
            let tag = format!("\"{}\"", crc32fast::hash(body));
            if headers.get("if-none-match") == Some(&tag) {
                return head(304, "", 0);
            }
            head(200, &format!("ETag: {tag}\r\n"), body.len())?
        }
        None => head(200, "", body.len())?,
    }
    match fault {
        _ if lines[0].starts_with("HEAD") => Ok(()),
        Some(Fault::Cut(length)) => stream.write_all(&body[..length.min(body.len())]),
        Some(Fault::Stall) => std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
        Some(Fault::Trickle) => body.iter().try_for_each(|byte| {
            stream.write_all(&[*byte]).inspect(|()| std::thread::sleep(Duration::from_millis(100)))
        }),
        Some(Fault::WrongBytes) => stream.write_all(&body.iter().map(|byte| byte ^ 1).collect::<Vec<u8>>()),
        _ => stream.write_all(body),
    }
}
