//! What a base image holds, read from the engine or a registry and cached by its identity.

mod locate;
mod scan;

use std::sync::Arc;

use crate::container::oci::ImageFiles;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::system::{self, Database};
use crate::model::{
    ImageConfig, ImageRecord, KnownVariables, Libc, Os, Platform, Release, RuleVariable, Variables, redact,
};
pub use locate::Locator;

/// What the lock keeps of a base, which is all that solving and planning need.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub os: Os,
    /// `None` for a bootstrapped base.
    pub image: Option<ImageRecord>,
    pub user: String,
    /// Only those that the rules read, and those that the environments on it need.
    pub env: KnownVariables,
    /// The folders of CUDA stubs that its ld.so.conf names.
    pub stub_folders: Vec<String>,
    /// `None` for an image with no package manager that pinforge knows.
    pub system: Option<Database>,
    /// Where no system package tells, and the image has one.
    pub libc: Option<Libc>,
    /// The lock has only a part of the record, as one of format 1 has, or a damaged one. Solving reads the image again.
    pub is_partial: bool,
}

/// A base with the files that its record was read from.
pub struct Base {
    pub record: Arc<Record>,
    pub files: ImageFiles,
    /// All of them. They may hold secrets, so they must not be written down.
    pub variables: Variables,
}

impl Base {
    pub fn bootstrapped(release: Release) -> Self {
        let record = Record::bootstrapped(release);
        Self { record: Arc::new(record), files: ImageFiles::default(), variables: bootstrapped_variables() }
    }
}

fn bootstrapped_variables() -> Variables {
    Variables::from([("PATH".to_owned(), system::DEFAULT_PATH.to_owned())])
}

/// An image's variables, without the credentials in any address.
fn variables(config: &ImageConfig) -> Variables {
    config.variables().into_iter().map(|(name, value)| (name, redact(&value))).collect()
}

pub fn is_stub_folder(path: &str) -> bool {
    path.split('/').any(|part| part == "stubs")
}

impl Record {
    pub fn bootstrapped(release: Release) -> Self {
        let env = bootstrapped_variables().into();
        Self {
            os: release.os(),
            image: None,
            user: String::new(),
            env,
            stub_folders: Vec::new(),
            system: Some(Database::bootstrapped()),
            libc: None,
            is_partial: false,
        }
    }

    fn read(
        image: ImageRecord,
        config: &ImageConfig,
        files: &ImageFiles,
        platform: Platform,
    ) -> Result<Self, Diagnostic> {
        let (os, reference) = (files.os(), &image.reference);
        let system = Database::read(files, &variables(config), platform, reference)?;
        let mut stub_folders = Vec::new();
        for (_, text) in files.texts_in("etc/ld.so.conf.d/") {
            stub_folders.extend(
                text.lines()
                    .map(str::trim)
                    .filter(|line| line.starts_with('/') && is_stub_folder(line))
                    .map(str::to_owned),
            );
        }
        let env = KnownVariables::from(variables(config)).keeping(&[].into());
        Ok(Self {
            os: os.unwrap_or(Os::UNKNOWN),
            image: Some(image),
            user: config.user.clone(),
            env,
            stub_folders,
            system,
            libc: None,
            is_partial: false,
        })
    }

    /// A program that the base would need to install system packages.
    fn missing_installer(&self) -> Option<&'static str> {
        self.image.as_ref()?;
        self.system.as_ref().map_or(Some("dpkg"), Database::missing_installer)
    }

    /// Whether system packages can be installed on it.
    pub fn can_install(&self) -> bool {
        self.missing_installer().is_none()
    }

    /// The error for asking a base for Debian packages, if it can install none.
    pub fn need_installer(&self) -> Result<(), Diagnostic> {
        let missing = if self.has_rpms() { Some("dpkg") } else { self.missing_installer() };
        let help = "choose a Debian or Ubuntu image, or `base: {bootstrap: debian/bookworm}`";
        missing.map_or(Ok(()), |missing| Err(self.lacks(missing).help(help)))
    }

    pub fn has_rpms(&self) -> bool {
        self.system.as_ref().is_some_and(|own| own.ecosystem() == crate::model::Ecosystem::Rpm)
    }

    /// The error for a key that needs a program which it has not.
    pub fn lacks(&self, program: &str) -> Diagnostic {
        let name = self.image.as_ref().map_or(self.os.to_string(), |image| image.reference.to_string());
        let kind = if self.os.id.is_empty() { String::new() } else { format!(", which is {},", self.os.id) };
        Diagnostic::error(Code::BaseUnsupported, format!("the base {name}{kind} has no {program}"))
    }

    /// Whether a folder is on its PATH.
    pub fn has_on_path(&self, folder: &str) -> bool {
        self.env.get(RuleVariable::Path).is_some_and(|path| path.split(':').any(|own| own == folder))
    }

    /// Its own system packages.
    pub fn packages(&self, platform: Platform) -> system::Installed<'_> {
        system::Installed { base: self.system.as_ref(), is_partial: self.is_partial, changes: Vec::new(), platform }
    }

    /// A warning for each of its sources that pinforge cannot use.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.system.iter().flat_map(Database::warnings).collect()
    }

    /// Whether both are records of one image, or of one release's bootstrap.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.image, &self.os) == (&other.image, &other.os)
    }
}
