//! Finds the engine as the docker CLI does: DOCKER_HOST, then the chosen context, then the usual sockets.

use std::path::{Path, PathBuf};

use bollard::{API_DEFAULT_VERSION, Docker};
use serde_json::Value;

use super::ssh::Tunnel;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings::{home, variable};
use crate::model::Sha256;

const TIMEOUT: u64 = 300;
const DEFAULT_SOCKET: &str = "/var/run/docker.sock";

pub struct Endpoint {
    pub address: String,
    /// The folder with ca.pem, cert.pem and key.pem.
    tls: Option<PathBuf>,
}

pub fn endpoint() -> Result<Endpoint, Diagnostic> {
    let config =
        variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(home()?.join(".docker"))).unwrap_or_default();
    if let Some(address) = variable("DOCKER_HOST") {
        let tls = variable("DOCKER_TLS_VERIFY")
            .or_else(|| variable("DOCKER_TLS"))
            .map(|_| variable("DOCKER_CERT_PATH").map_or(config, PathBuf::from));
        return Ok(Endpoint { address, tls });
    }
    let json = |path: PathBuf| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok();
    let context = variable("DOCKER_CONTEXT")
        .or_else(|| Some(json(config.join("config.json"))?["currentContext"].as_str()?.to_owned()));
    if let Some(name) = context.filter(|name| !matches!(name.as_str(), "" | "default")) {
        let id = Sha256::of(&name);
        let address = json(config.join(format!("contexts/meta/{id}/meta.json")))
            .and_then(|meta| Some(meta["Endpoints"]["docker"]["Host"].as_str()?.to_owned()));
        let unknown = || {
            Diagnostic::error(Code::NoEngine, format!("the Docker context `{name}` does not exist"))
                .help("`docker context ls` lists them")
        };
        return Ok(Endpoint {
            address: address.ok_or_else(unknown)?,
            tls: Some(config.join(format!("contexts/tls/{id}/docker"))).filter(|tls| tls.exists()),
        });
    }
    let own = variable("XDG_RUNTIME_DIR")
        .into_iter()
        .flat_map(|folder| [format!("{folder}/docker.sock"), format!("{folder}/podman/podman.sock")]);
    let mut sockets = [DEFAULT_SOCKET.to_owned()].into_iter().chain(own).chain(["/run/podman/podman.sock".to_owned()]);
    Ok(Endpoint {
        address: format!(
            "unix://{}",
            sockets.find(|path| Path::new(path).exists()).as_deref().unwrap_or(DEFAULT_SOCKET)
        ),
        tls: None,
    })
}

impl Endpoint {
    /// For ssh it fills `tunnel`, which must last as long as the client.
    pub fn client(&self, tunnel: &mut Option<Tunnel>) -> Result<Docker, bollard::errors::Error> {
        match (self.address.split_once("://").map(|(scheme, _)| scheme), &self.tls) {
            (Some("unix"), _) => Docker::connect_with_unix(&self.address, TIMEOUT, API_DEFAULT_VERSION),
            (Some("ssh"), _) => {
                let socket = &tunnel.insert(Tunnel::open(&self.address)?).socket;
                Docker::connect_with_unix(&socket.to_string_lossy(), TIMEOUT, API_DEFAULT_VERSION)
            }
            (_, Some(tls)) => {
                crate::fetch::choose_tls_provider();
                Docker::connect_with_ssl(
                    &self.address,
                    &tls.join("key.pem"),
                    &tls.join("cert.pem"),
                    &tls.join("ca.pem"),
                    TIMEOUT,
                    API_DEFAULT_VERSION,
                )
            }
            (_, None) => Docker::connect_with_http(&self.address, TIMEOUT, API_DEFAULT_VERSION),
        }
    }
}
