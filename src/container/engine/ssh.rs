//! An engine behind ssh, as a local socket. Like the docker CLI, it starts the user's own ssh for each connection.
//!
//! bollard has a connector for this, but it takes a port for a part of the host's name.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

pub struct Tunnel {
    pub socket: PathBuf,
    /// Only the user can enter it.
    _folder: tempfile::TempDir,
}

impl Tunnel {
    pub fn open(address: &str) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()?;
        let socket = folder.path().join("engine.sock");
        let (listener, address) = (UnixListener::bind(&socket)?, address.to_owned());
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let address = address.clone();
                std::thread::spawn(move || {
                    carry(connection, &address)
                        .map_err(|error| crate::host::console::error_stream(&format!("cannot run ssh: {error}\n")))
                });
            }
        });
        Ok(Self { socket, _folder: folder })
    }
}

fn carry(connection: UnixStream, address: &str) -> io::Result<()> {
    let mut ssh = Command::new("ssh");
    // Out of the terminal's process group it outlasts a Ctrl-C, for the clean-up. There it cannot ask for anything.
    ssh.args(["-T", "-o", "BatchMode=yes", "--", address, "docker", "system", "dial-stdio"]).process_group(0);
    ssh.stdin(OwnedFd::from(connection.try_clone()?)).stdout(OwnedFd::from(connection)).status().map(drop)
}
