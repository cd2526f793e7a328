//! What a base image holds, read from the engine or a registry and cached by its identity.

mod locate;
mod scan;

use std::sync::Arc;

use crate::container::oci::ImageFiles;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::apt;
use crate::model::{ImageConfig, ImageRecord, Libc, Os, Platform, Release, Variables, redact};
pub use locate::Locator;

/// What the lock keeps of a base, which is all that solving and planning need.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub os: Os,
    /// `None` for a bootstrapped base.
    pub image: Option<ImageRecord>,
    pub user: String,
    pub env: Variables,
    /// The folders of CUDA stubs that its ld.so.conf names.
    pub stub_folders: Vec<String>,
    pub apt: apt::System,
    /// Where dpkg does not tell, and the image has one.
    pub libc: Option<Libc>,
}

/// A base with the files that its record was read from.
pub struct Base {
    pub record: Arc<Record>,
    pub files: ImageFiles,
}

pub fn is_stub_folder(path: &str) -> bool {
    path.split('/').any(|part| part == "stubs")
}

impl Record {
    pub fn bootstrapped(release: Release) -> Self {
        let env = Variables::from([("PATH".to_owned(), apt::bootstrap::PATH.to_owned())]);
        Self {
            os: release.os(),
            image: None,
            user: String::new(),
            env,
            stub_folders: Vec::new(),
            apt: apt::System::default(),
            libc: None,
        }
    }

    fn read(
        image: ImageRecord,
        config: &ImageConfig,
        files: &ImageFiles,
        platform: Platform,
    ) -> Result<Self, Diagnostic> {
        let (os, reference) = (files.os(), &image.reference);
        let apt = apt::System::read(files, platform).map_err(|why| {
            Diagnostic::error(Code::BaseUnsupported, format!("dpkg's records in {reference} cannot be read: {why}"))
        })?;

        let mut stub_folders = Vec::new();
        for (_, text) in files.texts_in("etc/ld.so.conf.d/") {
            stub_folders.extend(
                text.lines()
                    .map(str::trim)
                    .filter(|line| line.starts_with('/') && is_stub_folder(line))
                    .map(str::to_owned),
            );
        }
        let mut env = config.variables();
        env.values_mut().for_each(|value| *value = redact(value));
        env.retain(|name, _| !looks_secret(name));
        Ok(Self {
            os: os.unwrap_or(Os::UNKNOWN),
            image: Some(image),
            user: config.user.clone(),
            env,
            stub_folders,
            apt,
            libc: None,
        })
    }

    pub fn has_apt(&self) -> bool {
        self.image.is_none() || (self.apt.has("dpkg") && self.apt.has("apt"))
    }

    /// The error for a use of apt, if it has none.
    pub fn need_apt(&self) -> Result<(), Diagnostic> {
        let Some(image) = self.image.as_ref().filter(|_| !self.has_apt()) else { return Ok(()) };
        let kind = if self.os.id.is_empty() { String::new() } else { format!(", which is {},", self.os.id) };
        let missing = if self.apt.has("dpkg") { "apt" } else { "dpkg" };
        Err(Diagnostic::error(Code::BaseUnsupported, format!("the base {}{kind} has no {missing}", image.reference))
            .help("choose a Debian or Ubuntu image, or `base: {bootstrap: debian/bookworm}`"))
    }

    /// Whether both are records of one image, or of one release's bootstrap.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.image, &self.os) == (&other.image, &other.os)
    }

    pub fn sources(&self) -> Result<Vec<apt::Source>, Diagnostic> {
        match self.image {
            Some(_) if !self.has_apt() => Ok(Vec::new()),
            Some(_) => Ok(self.apt.sources()),
            None => {
                apt::preset::bootstrap(&self.os.codename).map_err(|why| Diagnostic::error(Code::SourceInvalid, why))
            }
        }
    }
}

/// A base's variables go into the lock, but not those whose name suggests a credential.
fn looks_secret(name: &str) -> bool {
    name.to_uppercase().split('_').any(|word| {
        matches!(word, "TOKEN" | "SECRET" | "PASSWORD" | "PASSWD" | "PASS" | "KEY" | "APIKEY" | "CREDENTIALS" | "AUTH")
    })
}
