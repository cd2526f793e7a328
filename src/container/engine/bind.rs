//! A folder of the host in a container.

use std::path::Path;

use crate::diagnostic::Diagnostic;
use crate::fetch::settings;
use crate::model::Mount;

#[derive(Clone)]
pub struct Bind {
    pub host: String,
    pub container: String,
    pub read_only: bool,
}

impl Bind {
    /// A relative path on the host starts at `folder`.
    pub fn of(mount: &Mount, folder: &Path) -> Result<Self, Diagnostic> {
        let in_home = mount.host.strip_prefix("~/").and_then(|rest| Some(settings::home()?.join(rest)));
        let host = in_home.unwrap_or_else(|| folder.join(&mount.host)).canonicalize().map_err(|error| {
            Diagnostic::usage(format!("cannot mount `{}`: {error}", mount.host)).help("write HOST[:CONTAINER][:ro]")
        })?;
        let host = host.to_string_lossy().into_owned();
        Ok(Self { container: mount.container.clone().unwrap_or(host.clone()), host, read_only: mount.read_only })
    }
}
