//! A registry that only takes pushes, and can misbehave as real ones do.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// What it does in place of its usual answer.
pub enum Reaction {
    /// A status, headers that each end in CRLF, and a body.
    Answer(u16, String, String),
    /// It hangs up before it has read the body.
    Cut,
    Silence,
}

/// Gets a request's first line and its headers, in lower case.
type React = dyn Fn(&str) -> Option<Reaction> + Send + Sync;

#[derive(Default)]
pub struct Received {
    /// The first line of each request.
    pub requests: Vec<String>,
    /// Blobs by their digests, and manifests by their tags.
    pub files: HashMap<String, Vec<u8>>,
}

pub struct Registry {
    pub address: String,
    pub received: Arc<Mutex<Received>>,
}

impl Registry {
    pub fn start(react: impl Fn(&str) -> Option<Reaction> + Send + Sync + 'static) -> Self {
        let (listener, react): (_, Arc<React>) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(react));
        let registry = Self { address: listener.local_addr().unwrap().to_string(), received: Arc::default() };
        let received = registry.received.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (received, react) = (received.clone(), react.clone());
                std::thread::spawn(move || answer(&stream, &received, &*react));
            }
        });
        registry
    }

    /// The files of the layers of the image that has this tag.
    pub fn layers(&self, tag: &str) -> Vec<Vec<u8>> {
        let files = &self.received.lock().unwrap().files;
        let manifest: serde_json::Value = serde_json::from_slice(&files[tag]).unwrap();
        manifest["layers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|layer| files[layer["digest"].as_str().unwrap()].clone())
            .collect()
    }

    pub fn count(&self, start: &str) -> usize {
        self.received.lock().unwrap().requests.iter().filter(|line| line.starts_with(start)).count()
    }
}

fn answer(mut stream: &TcpStream, received: &Mutex<Received>, react: &React) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let head = percent_encoding::percent_decode_str(&lines.join("\n").to_lowercase()).decode_utf8_lossy().into_owned();
    let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    received.lock().unwrap().requests.push(format!("{method} {target}"));
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let (name, reaction, mut body) = (target.rsplit(['/', '=']).next().unwrap(), react(&head), vec![0; length]);
    if !matches!(reaction, Some(Reaction::Cut)) {
        reader.read_exact(&mut body)?;
    }
    let (status, headers, text) = match (reaction, method) {
        (Some(Reaction::Answer(status, headers, text)), _) => (status, headers, text),
        (Some(Reaction::Cut), _) => return Ok(()),
        (Some(Reaction::Silence), _) => return std::io::copy(&mut reader, &mut std::io::sink()).map(drop),
        (None, "post") => (202, format!("Location: /v2/uploads/{}\r\n", fastrand::u32(..)), String::new()),
        (None, "put") => {
            assert!(!name.starts_with("sha256:") || name[7..] == super::sha256(&body));
            received.lock().unwrap().files.insert(name.to_owned(), body);
            (201, String::new(), String::new())
        }
        (None, _) => {
            (if received.lock().unwrap().files.contains_key(name) { 200 } else { 404 }, String::new(), String::new())
        }
    };
    write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{text}", text.len())
}
