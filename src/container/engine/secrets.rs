//! A build with secrets, which the engine asks for through a BuildKit session.

use bollard::grpc::build::{
    ImageBuildFrontendOptions, ImageBuildLoadInput, ImageBuildNetworkMode, ImageBuildPlatform, SecretSource,
};
use bollard::grpc::driver::Build;
use bollard::grpc::driver::buildkitd::{BuildkitDaemon, Endpoint};
use bollard::grpc::driver::moby::Moby;

use super::{BuildFailure, BuildRequest, Engine, Secret};
use crate::diagnostic::{Code, Diagnostic};

/// From this version Docker serves gRPC on its socket, and deprecates the `/session` and `/grpc` that others need.
const API_WITH_GRPC: [u32; 2] = [1, 53];

impl Engine {
    /// `None` over TCP too: Docker serves gRPC there only with TLS, and bollard's gRPC client has none.
    fn grpc_socket(&self) -> Option<Endpoint> {
        self.api_version.as_ref().filter(|version| version.parts() >= &API_WITH_GRPC[..])?;
        let tunnel = self.tunnel.as_ref().map(|tunnel| format!("unix://{}", tunnel.socket.display()));
        let address = tunnel.or_else(|| Some(self.address.clone()).filter(|address| address.starts_with("unix://")))?;
        Endpoint::from_shared(address).ok()
    }

    /// Only BuildKit's own API carries secrets. bollard gives no output through it, which also keeps them out of logs.
    pub(super) async fn build_with_secrets(
        &self,
        request: &BuildRequest,
        context: Vec<u8>,
    ) -> Result<(), BuildFailure> {
        if self.is_podman {
            let message = "a step with `secrets` needs Docker: Podman's Docker-compatible API cannot carry them";
            return Err(BuildFailure::Engine(
                Diagnostic::error(Code::NoEngine, message)
                    .help("run `pinforge render`, and then `podman build --secret`"),
            ));
        }
        let mut options = ImageBuildFrontendOptions::builder().target(&request.target).nocache(request.no_cache);
        match request.network.as_str() {
            "none" => options = options.force_network_mode(&ImageBuildNetworkMode::None),
            "default" => {}
            // bollard cannot ask for the entitlement that BuildKit wants for the host's network.
            _ => {
                return Err(BuildFailure::Engine(
                    Diagnostic::error(Code::Usage, "a step with `secrets` can have only the engine's default network")
                        .help("leave out --network, or run `pinforge render` and then `docker build --network host --secret`"),
                ));
            }
        }
        if self.platform != Some(request.platform) {
            let architecture = request.platform.arch().to_owned();
            options = options.platforms(&ImageBuildPlatform { architecture, os: "linux".to_owned(), variant: None });
        }
        options = request.args.iter().fold(options, |options, (name, value)| options.buildarg(name, value));
        options = request.labels.iter().fold(options, |options, (name, value)| options.label(name, value));
        for (id, secret) in &request.secrets {
            let source = match secret.clone() {
                Secret::Variable(name) => SecretSource::Env(name),
                Secret::File(path) => SecretSource::File(path),
            };
            options = options.set_secret(id, &source);
        }
        let (options, context) = (options.build(), ImageBuildLoadInput::Upload(context.into()));
        let built = match self.grpc_socket() {
            Some(socket) => BuildkitDaemon::new(socket).docker_build(&request.tag, options, context, None, None).await,
            None => Moby::new(&self.docker).docker_build(&request.tag, options, context, None, None).await,
        };
        built.map_err(|error| match error {
            bollard::grpc::error::GrpcError::TonicStatus { err } => {
                BuildFailure::step(err.message(), Vec::new()).without_output()
            }
            other => BuildFailure::Engine(Diagnostic::error(Code::NoEngine, format!("cannot build: {other}"))),
        })
    }
}
