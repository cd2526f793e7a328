//! Passes connections from the host to a port inside a container.
//!
//! Jupyter, TensorBoard and debuggers listen on `localhost`, which an engine's own published ports do not reach. So each
//! connection goes through a command in the container, which also works on any network and with no firewall rules.

use std::net::SocketAddr;

use anyhow::Result;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::Container;
use crate::diagnostic::{Code, Diagnostic};
use crate::host::console;
use crate::model::Port;

/// bash cannot close half of a connection, so an answer has a moment to arrive after the caller's last byte.
const IN_BASH: &str = r#"exec 3<>"/dev/tcp/localhost/$0" || exit
cat <&3 & reader=$!
(cat >&3; sleep 2; kill $reader) <&0 >/dev/null 2>&1 &
wait $reader"#;
const RELAY: &str = r#"if command -v bash >/dev/null; then exec bash -c "$1" "$0"; else exec nc localhost "$0"; fi"#;

async fn relay(docker: &Docker, container: &str, port: u16, stream: TcpStream) -> Result<()> {
    let config = ExecConfig {
        cmd: Some(["/bin/sh", "-c", RELAY, &port.to_string(), IN_BASH].map(str::to_owned).into()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let id = docker.create_exec(container, config).await?.id;
    let StartExecResults::Attached { mut output, mut input } = docker.start_exec(&id, None).await? else {
        anyhow::bail!("the engine would not attach to a command");
    };
    stream.set_nodelay(true)?;
    let (mut from, mut to) = stream.into_split();
    let sending = tokio::spawn(async move {
        // The caller may break off, which ends its side like any other end.
        drop(tokio::io::copy(&mut from, &mut input).await);
        drop(input.shutdown().await);
        std::future::pending::<()>().await
    });
    let received = async {
        while let Some(frame) = output.next().await {
            match frame? {
                LogOutput::StdErr { message } => console::detail(String::from_utf8_lossy(&message).trim()),
                other => to.write_all(other.as_ref()).await?,
            }
        }
        anyhow::Ok(())
    };
    let result = received.await;
    sending.abort();
    result
}

/// Listens until it is dropped.
pub struct Published {
    pub address: SocketAddr,
    task: tokio::task::JoinHandle<()>,
}

impl Drop for Published {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Container<'_> {
    pub fn publish(&self, port: Port) -> Result<Published, Diagnostic> {
        let taken = |error: std::io::Error| {
            Diagnostic::error(Code::System, format!("cannot listen on {}: {error}", port.host)).help(format!(
                "take another port of the host, as in `-p {}:{}`, or any free one with `-p 0:{1}`",
                port.host.port().max(8000).saturating_add(1),
                port.container
            ))
        };
        let listener = self.engine.runtime.block_on(TcpListener::bind(port.host)).map_err(taken)?;
        let (address, docker, name) =
            (listener.local_addr().map_err(taken)?, self.engine.docker.clone(), self.name.clone());
        let task = self.engine.runtime.spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // There are too many open files, until another connection ends.
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                let (docker, name) = (docker.clone(), name.clone());
                tokio::spawn(async move {
                    if let Err(error) = relay(&docker, &name, port.container, stream).await {
                        console::detail(format!("a connection to the port {} has failed: {error:#}", port.container));
                    }
                });
            }
        });
        Ok(Published { address, task })
    }
}
