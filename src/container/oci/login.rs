//! The user's login for a registry.

use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential};

use super::registry;
use crate::fetch::Fetcher;
use crate::fetch::settings::{Credential, home, variable};
use crate::host::console;
use crate::model::Reference;

/// Docker's file, and then Podman's, in the order of containers-auth.json(5).
fn files() -> impl Iterator<Item = PathBuf> {
    let folder = |name, default| variable(name).map(PathBuf::from).or_else(|| Some(home()?.join(default)));
    let of_podman = |folder: PathBuf| folder.join("containers/auth.json");
    [
        folder("DOCKER_CONFIG", ".docker").map(|folder| folder.join("config.json")),
        variable("REGISTRY_AUTH_FILE").map(PathBuf::from),
        variable("XDG_RUNTIME_DIR").map(PathBuf::from).map(of_podman),
        folder("XDG_CONFIG_HOME", ".config").map(of_podman),
    ]
    .into_iter()
    .flatten()
}

/// From pinforge's settings, or Docker's or Podman's, helpers included.
pub fn login(fetcher: &Fetcher, reference: &Reference) -> Option<Credential> {
    let hub = reference.is_on_docker_hub().then_some("https://index.docker.io/v1/");
    let in_file = |path: PathBuf| {
        hub.into_iter().chain([reference.registry()]).find_map(|server| {
            match docker_credential::get_credential_from_reader(std::fs::File::open(&path).ok()?, server) {
                Ok(DockerCredential::UsernamePassword(user, password)) => Some(Credential::Password { user, password }),
                Ok(DockerCredential::IdentityToken(token)) => Some(Credential::Refresh(token)),
                // A helper also fails when it just has no login, and what it printed may be secret.
                Err(Error::NoCredentialConfigured | Error::HelperFailure { .. }) => None,
                Err(error) => {
                    console::status("Note", format!("{} gives no login for {server}: {error}", path.display()));
                    None
                }
            }
        })
    };
    let own = fetcher.settings.credential(&format!("{}/v2/", registry::address(reference)));
    own.or_else(|| files().find_map(in_file))
}
