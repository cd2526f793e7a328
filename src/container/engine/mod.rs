//! The container engine, behind a blocking interface. No other module knows bollard or async.

mod attach;
mod bind;
mod build;
mod container;
mod devices;
mod discover;
pub mod gpus;
mod images;
mod offer;
mod pipe;
mod ports;
mod secrets;
mod signals;
mod ssh;
mod stream;

use std::sync::OnceLock;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;

use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Number, Platform, wording};
pub use bind::Bind;
pub use build::{BuildFailure, BuildRequest, Cause, Event, Secret};
pub use container::{Container, ContainerSpec, Exec, Output, Volume};
pub use images::Image;
pub use pipe::Unsuccessful;
pub use ports::Published;

/// For requests that send gigabytes before the engine answers.
const PATIENT: Duration = Duration::from_secs(6 * 3600);

pub struct Engine {
    docker: Docker,
    runtime: tokio::runtime::Runtime,
    tunnel: Option<ssh::Tunnel>,
    /// The newest that it speaks.
    api_version: Option<Number>,
    info: OnceLock<bollard::models::SystemInfo>,
    pub address: String,
    pub version: String,
    pub is_podman: bool,
    pub platform: Option<Platform>,
}

/// Connects on first use, since much of pinforge needs no engine.
#[derive(Default)]
pub struct LazyEngine(OnceLock<Result<Engine, Diagnostic>>);

impl LazyEngine {
    /// One that is never connected to.
    pub fn refused(why: Diagnostic) -> Self {
        Self(OnceLock::from(Err(why)))
    }

    pub fn get(&self) -> Result<&Engine, Diagnostic> {
        self.0.get_or_init(Engine::connect).as_ref().map_err(Clone::clone)
    }
}

impl Engine {
    fn connect() -> Result<Self, Diagnostic> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime =
            runtime.map_err(|error| Diagnostic::error(Code::System, format!("cannot start a thread: {error}")))?;
        let endpoint = discover::endpoint()?;
        let absent = |why: String| {
            let help = "install and start Docker 20.10 or later (https://docs.docker.com/engine/install/) or Podman's socket, or point DOCKER_HOST at one. \
                        `check`, `lock` and `render` need no engine";
            Diagnostic::error(
                Code::NoEngine,
                crate::model::redact(&format!("no container engine answers at {}: {why}", endpoint.address)),
            )
            .help(help)
        };
        let mut tunnel = None;
        let docker = endpoint.client(&mut tunnel).map_err(|error| absent(cause(&error)))?;
        let answer = runtime.block_on(async { tokio::time::timeout(Duration::from_secs(20), docker.version()).await });
        let about = answer.map_err(|_| absent("it stays silent".to_owned()))?.map_err(|error| absent(cause(&error)))?;
        let is_podman = about.components.iter().flatten().any(|component| component.name.contains("Podman"));
        let version = about.version.ok_or_else(|| absent("it tells no version".to_owned()))?;
        if !is_podman && Number::leading(&version).is_some_and(|number| number.parts() < &[20, 10][..]) {
            return Err(absent(format!("it is Docker {version}, which is too old")));
        }
        let platform = about.arch.and_then(|arch| arch.parse().ok());
        let api_version = about.api_version.as_deref().and_then(Number::leading);
        let (info, address) = (OnceLock::new(), endpoint.address);
        let engine = Self { docker, runtime, tunnel, api_version, info, address, version, is_podman, platform };
        signals::watch(&engine);
        Ok(engine)
    }

    /// Whether it sees this machine's folders.
    pub fn is_local(&self) -> bool {
        self.address.starts_with("unix://")
            || self.address.strip_prefix("tcp://").is_some_and(crate::model::is_loopback)
    }

    /// Whether root in a container is the calling user outside it.
    pub fn is_rootless(&self) -> Result<bool, Diagnostic> {
        Ok(self.info()?.security_options.iter().flatten().any(|option| option.contains("name=rootless")))
    }

    pub fn has_containerd_store(&self) -> Result<bool, Diagnostic> {
        Ok(self.info()?.driver_status.iter().flatten().flatten().any(|word| word.contains("io.containerd.snapshotter")))
    }

    fn info(&self) -> Result<&bollard::models::SystemInfo, Diagnostic> {
        if let Some(known) = self.info.get() {
            return Ok(known);
        }
        let info = self.runtime.block_on(self.docker.info()).map_err(failed("ask the engine about itself"))?;
        Ok(self.info.get_or_init(|| info))
    }

    /// A version that is no number is that of a build from the newest source.
    fn is_at_least(&self, release: [u32; 2]) -> bool {
        Number::leading(&self.version).is_none_or(|number| number.parts() >= &release[..])
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } => message.trim().to_owned(),
        Error::DockerStreamError { error } => error.clone(),
        _ => wording::root_cause(error),
    }
}

fn failed(action: impl std::fmt::Display) -> impl Fn(Error) -> Diagnostic {
    move |error| {
        let refusal = Diagnostic::error(Code::NoEngine, format!("cannot {action}: {}", cause(&error)));
        match error {
            Error::DockerResponseServerError { .. } | Error::DockerStreamError { .. } => refusal,
            _ => refusal.help("the engine has gone away; start it and run the command again, which resumes from the last finished layer"),
        }
    }
}

fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

/// A name that no other process makes.
fn unique_name() -> String {
    use std::hash::BuildHasher;
    format!("pinforge-{:016x}", std::hash::RandomState::new().hash_one(std::process::id()))
}
