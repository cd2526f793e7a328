//! What a base image's package manager knows: its packages, sources and keys.

use std::cmp::Ordering;
use std::sync::LazyLock;

use anyhow::Result;

use crate::container::oci::ImageFiles;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::{apt, rpm};
use crate::model::{Artifact, Ecosystem, Origin, Platform, Variables};

/// The lock keeps all of it, so that a locked base need not be read again.
#[derive(Clone, Debug, PartialEq)]
pub enum Database {
    Apt(apt::System),
    Rpm(rpm::System),
}

/// Shell scripts that ask the package manager in a finished image.
pub struct Queries {
    pub ecosystem: Ecosystem,
    /// Prints `NAME:ARCHITECTURE VERSION` for each installed package.
    pub list: &'static str,
    /// What `audit` proves, as the name of a test.
    pub audit_name: &'static str,
    /// Fails if a package is only partly installed.
    pub audit: &'static str,
}

impl Database {
    /// Empty unless the database is apt's.
    pub fn apt(database: Option<&Self>) -> &apt::System {
        static EMPTY: LazyLock<apt::System> = LazyLock::new(apt::System::default);
        match database {
            Some(Self::Apt(system)) => system,
            _ => &EMPTY,
        }
    }

    /// The database of a bootstrapped base, whose packages all come from the lock.
    pub fn bootstrapped() -> Self {
        Self::Apt(apt::System::default())
    }

    /// `None` for an image in which no known package manager has packages or sources.
    pub fn read(
        files: &ImageFiles,
        variables: &Variables,
        platform: Platform,
        image: &str,
    ) -> Result<Option<Self>, Diagnostic> {
        let unreadable =
            |why| Diagnostic::error(Code::BaseUnsupported, format!("dpkg's records in {image} cannot be read: {why}"));
        if let Some(apt) = Self::of_apt(apt::System::read(files, platform).map_err(unreadable)?) {
            return Ok(Some(apt));
        }
        let unreadable =
            |why| Diagnostic::error(Code::BaseUnsupported, format!("rpm's database in {image} cannot be read: {why}"));
        Ok(rpm::System::read(files, variables, platform).transpose().map_err(unreadable)?.map(Self::Rpm))
    }

    /// `None` if `system` has no packages and no sources.
    pub fn of_apt(system: apt::System) -> Option<Self> {
        (!system.packages.is_empty() || !system.sources.is_empty()).then_some(Self::Apt(system))
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Apt(system) => system.has(name),
            Self::Rpm(system) => system.has(name),
        }
    }

    /// A program that installing needs and the image lacks. A distroless image has records, and no such programs.
    pub fn missing_installer(&self) -> Option<&'static str> {
        match self {
            Self::Apt(system) => ["dpkg", "apt"].into_iter().find(|program| !system.has(program)),
            Self::Rpm(system) => (!system.has_rpm).then_some("rpm"),
        }
    }

    pub fn ecosystem(&self) -> Ecosystem {
        match self {
            Self::Apt(_) => Ecosystem::Apt,
            Self::Rpm(_) => Ecosystem::Rpm,
        }
    }

    /// The name of the package that holds glibc.
    pub(super) fn glibc_package(&self) -> &'static str {
        match self {
            Self::Apt(_) => "libc6",
            Self::Rpm(_) => "glibc",
        }
    }

    pub fn has_glibc(&self) -> bool {
        self.has(self.glibc_package())
    }

    /// A warning for each source of the image that pinforge cannot use.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        match self {
            Self::Apt(system) => system.warnings().collect(),
            // They are told only where rpm packages are asked for.
            Self::Rpm(_) => Vec::new(),
        }
    }

    /// `Greater` if more of the packages that both have are newer here than in `other`.
    pub fn compare_versions(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Apt(ours), Self::Apt(theirs)) => {
                let compare = |package: &apt::Installed| {
                    let other = theirs.packages.iter().find(|other| other.control.name == package.control.name)?;
                    Some(package.control.version.cmp(&other.control.version) as i64)
                };
                ours.packages.iter().filter_map(compare).sum::<i64>().cmp(&0)
            }
            (Self::Rpm(ours), Self::Rpm(theirs)) => {
                let compare = |package: &rpm::Package| {
                    let other = theirs.packages.iter().find(|other| other.name == package.name)?;
                    Some(rpm::compare(&package.version, &other.version) as i64)
                };
                ours.packages.iter().filter_map(compare).sum::<i64>().cmp(&0)
            }
            _ => Ordering::Equal,
        }
    }

    pub fn queries(&self) -> Queries {
        match self {
            Self::Rpm(_) => Queries {
                ecosystem: Ecosystem::Rpm,
                list: r"rpm --query --all --queryformat '%{NAME}:%{ARCH} %{EVR}\n' | sed -e '/^gpg-pubkey:/d' -e 's/ 0:/ /'",
                audit_name: "rpm lists no package twice",
                audit: r#"found=$(rpm --query --all | sort | uniq -d); echo "$found"; [ -z "$found" ]"#,
            },
            Self::Apt(_) => Queries {
                ecosystem: Ecosystem::Apt,
                list: r"dpkg-query --show --showformat '${db:Status-Status} ${Package}:${Architecture} ${Version}\n' | sed -n 's/^installed //p'",
                audit_name: "dpkg's audit is clean",
                audit: r#"found=$(dpkg --audit) || :; echo "$found"; [ -z "$found" ]"#,
            },
        }
    }
}

/// The key files that an image's sources name, which `Database::read` needs too.
pub fn key_paths(files: &ImageFiles) -> Vec<String> {
    [apt::key_paths(files), rpm::System::key_paths(files)].concat()
}

/// The system packages of any image, if it has a database. `read` gives the file at a path of the image.
pub fn installed_in(read: &dyn Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Option<(Ecosystem, Vec<Artifact>)>> {
    let Some(status) = read("/var/lib/dpkg/status")? else {
        let artifacts = |packages: &[rpm::Package]| packages.iter().map(|own| own.artifact(Origin::Unknown)).collect();
        return Ok(rpm::installed_in(read)?.map(|own| (Ecosystem::Rpm, artifacts(&own.packages))));
    };
    let unreadable =
        |why| Diagnostic::error(Code::BaseUnsupported, format!("dpkg's records in the image cannot be read: {why}"));
    let packages: Result<_, Diagnostic> = apt::installed(&String::from_utf8_lossy(&status))
        .map(|package| Ok(package.map_err(unreadable)?.control.artifact(Origin::Unknown)))
        .collect();
    Ok(Some((Ecosystem::Apt, packages?)))
}
