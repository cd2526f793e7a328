//! What an ecosystem hands to a plan: a setup script, and the files that it reads.

use base64::Engine as _;
use serde::Serialize;
use serde_json::{Value, json};

use crate::diagnostic::Position;
use crate::model::{Address, Content, Files, Sha256};

pub const CERTIFICATES: &str = "ca-certificates.crt";

/// The call of one setup script.
#[derive(Clone, Serialize)]
pub struct Script {
    /// Of its template, and of its file.
    pub name: &'static str,
    /// The template's own variables.
    pub values: Value,
    /// The files and folders of the context that it sees.
    pub mounts: Vec<String>,
    pub arguments: Vec<String>,
    /// The build arguments that it reads.
    pub build_arguments: Vec<String>,
    /// The archives of the context that are unpacked into the image before it runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<String>,
    /// The programs that it sees in `bin`, each as an image and a path there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<(String, &'static str)>,
    /// Whether it sees a folder `cache` that the engine keeps between builds.
    pub has_cache: bool,
}

pub struct Install {
    /// What progress lines and failures call it.
    pub description: String,
    pub at: Option<Position>,
    pub script: Script,
    pub files: Files,
}

/// Where a script sees a file of the context. It is a file system of its own, so no mount point stays in the image.
pub fn mounted(path: &str) -> String {
    format!("/dev/pinforge/{path}")
}

pub fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

impl Install {
    pub fn new(description: String, script: &'static str) -> Self {
        let script = Script {
            name: script,
            values: json!({}),
            mounts: Vec::new(),
            arguments: Vec::new(),
            build_arguments: Vec::new(),
            archives: Vec::new(),
            programs: Vec::new(),
            has_cache: false,
        };
        Self { description, at: None, script, files: Files::new() }
    }

    /// A hash of all that decides what it does. Where else a download can be had decides nothing.
    pub fn digest(&self) -> Sha256 {
        let deciding: Vec<_> =
            self.files.iter().filter(|(_, content)| !matches!(content, Content::Addresses(_))).collect();
        Sha256::of_value(&(&self.script, deciding))
    }

    /// Mounts a file or folder, and names it as the script's next argument.
    pub fn pass(&mut self, path: &str) {
        self.script.mounts.push(path.to_owned());
        self.script.arguments.push(mounted(path));
    }

    pub fn add_text(&mut self, path: String, text: String) {
        self.files.insert(path, Content::text(text));
    }

    /// Mounts Mozilla's root certificates if one of the addresses needs any, for an image that has none of its own.
    pub fn bring_certificates<'a>(&mut self, mut addresses: impl Iterator<Item = &'a Address>) {
        let pem = |certificate: &[u8]| {
            let encoded = certificate.chunks(48).map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk));
            format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----", lines(encoded))
        };
        if addresses.any(|address| address.starts_with("https:")) {
            self.add_text(
                CERTIFICATES.to_owned(),
                lines(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|one| pem(one))),
            );
            self.script.mounts.push(CERTIFICATES.to_owned());
        }
    }
}
