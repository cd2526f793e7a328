//! A build's files at an address on loopback, for engines that cannot take them in the request.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Engine;
use crate::diagnostic::{Code, Diagnostic};

impl Engine {
    /// With the containerd image store, Docker before 28.3 may lose the body of a build request.
    pub(super) fn must_fetch_context(&self) -> Result<bool, Diagnostic> {
        if self.is_podman || self.is_at_least([28, 3]) {
            return Ok(false);
        }
        let is_affected = self.has_containerd_store()?;
        let is_in_a_machine =
            self.info()?.operating_system.as_ref().is_some_and(|name| name.contains("Docker Desktop"));
        if is_affected && (is_in_a_machine || !self.is_local() || self.is_rootless()?) {
            let message =
                format!("Docker {} with the containerd image store cannot be sent a build's files", self.version);
            return Err(Diagnostic::error(Code::NoEngine, message)
                .help("upgrade to Docker 28.3 or later, or run `pinforge render` and then `docker build`"));
        }
        Ok(is_affected)
    }
}

/// HTTP's chunks, so that the engine can tell a body that was cut short from a whole one.
struct Chunks<'a>(&'a TcpStream);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Calls `request` with an address that serves what `write` writes until it returns. Other users cannot guess the path.
pub fn offering<T>(
    write: impl Fn(&mut dyn Write) -> io::Result<()> + Sync,
    request: impl FnOnce(&str) -> T,
) -> io::Result<T> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, path, is_over) =
        (listener.local_addr()?, format!("/{}", super::unique_name()), AtomicBool::new(false));
    let answer = |stream: TcpStream| {
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        let head =
            BufReader::new((&stream).take(16 << 10)).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        if !head.collect::<Vec<_>>().first().is_some_and(|line| line.starts_with(&format!("GET {path} "))) {
            return Ok(());
        }
        (&stream).write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        let mut out = BufWriter::with_capacity(256 << 10, Chunks(&stream));
        write(&mut out).and_then(|()| out.flush())?;
        (&stream).write_all(b"0\r\n\r\n")
    };
    // An engine that hangs up says why in its own answer.
    let is_ours =
        |error: &io::Error| !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
    std::thread::scope(|scope| {
        let server = scope.spawn(|| {
            let streams = listener.incoming().take_while(|_| !is_over.load(Ordering::SeqCst));
            streams.flatten().filter_map(|stream| answer(stream).err()).filter(is_ours).last()
        });
        let result = request(&format!("http://{address}{path}"));
        is_over.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(address));
        server.join().ok().flatten().map_or(Ok(result), Err)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(address: &str) -> Option<String> {
        crate::fetch::choose_tls_provider();
        reqwest::blocking::Client::builder().no_proxy().build().unwrap().get(address).send().ok()?.text().ok()
    }

    #[test]
    fn only_the_whole_files_are_served_and_only_at_their_path() {
        let answers = offering(|out| out.write_all(b"files"), |address| [get(&format!("{address}0")), get(address)]);
        assert_eq!(answers.unwrap(), [None, Some("files".to_owned())]);
        let halfway = |out: &mut dyn Write| out.write_all(b"half").and(Err(io::ErrorKind::NotFound.into()));
        assert!(offering(halfway, |address| assert_eq!(get(address), None)).is_err());
    }
}
