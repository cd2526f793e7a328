//! The packages of an image's distribution, whichever package manager it has.
//!
//! Other modules reach a package manager only through the types here and through `lock::resolve::system`, which solves
//! with it. Each type has a variant or a field for each manager. tests/suite/structure.rs names the exceptions.

mod between;
mod database;
mod install;
mod installed;
mod locked;
mod requests;
mod sources;
mod steps;

use super::{apt, rpm};
use crate::diagnostic::{Diagnostic, Position};
use crate::fetch::settings::Settings;
use crate::model::{Artifact, Ecosystem};
use crate::spec;
pub use apt::bootstrap::write_rootfs;
pub use database::{Database, Queries, installed_in, key_paths};
pub use install::{File, Layer, Unpacked};
pub use installed::Installed;
pub use locked::{Inputs, Locked};
pub use requests::{Compression, Needs, PYTHON_LIST, PythonNeed, Reader, Requests};
pub use rpm::condense;
pub use sources::Sources;
pub use steps::steps_that_change_packages;

/// The PATH of an image that sets none, and of a bootstrapped one.
pub const DEFAULT_PATH: &str = apt::bootstrap::PATH;

/// Adds the mirrors that this machine's own package manager uses.
pub fn add_host_mirrors(settings: &mut Settings) {
    apt::host_mirrors::add_to(settings);
}

/// The packages that an environment lets its steps change.
pub fn unlocked(environment: &spec::Environment) -> impl Iterator<Item = &str> {
    let of_rpm = environment.rpm.iter().flat_map(|rpm| &rpm.unlocked).map(|name| &**name);
    environment.apt.unlocked.iter().map(|name| &**name).chain(of_rpm)
}

/// The name of the package that an entry of a list asks for.
pub fn name_in_entry(text: &str, at: Position) -> Result<String, Diagnostic> {
    Ok(apt::Request::parse(text, at)?.name.to_string())
}

/// The same for a list of rpm packages.
pub fn name_in_rpm_entry(text: &str, at: Position) -> Result<String, Diagnostic> {
    Ok(rpm::name_in(&rpm::Request::parse(text, at)?.text).to_owned())
}

/// pinforge's rules know packages by Debian's names. This is the rpm package that stands for one.
pub fn rpm_name(debian: &str) -> String {
    match (debian, debian.strip_prefix("g++-")) {
        (_, Some(major)) => format!("gcc-toolset-{major}"),
        ("g++", _) => "gcc-c++".to_owned(),
        ("libc6-dev", _) => "glibc-devel".to_owned(),
        _ if let Some(version) = debian.strip_prefix("libpython") => format!("python{version}el"),
        _ => debian.strip_suffix("-dev").map_or(debian.to_owned(), |stem| format!("{stem}-devel")),
    }
}

/// The name under which those rules know an rpm package.
pub fn debian_name(rpm: &str) -> String {
    match rpm {
        "gcc-c++" => "g++".to_owned(),
        "glibc" => "libc6".to_owned(),
        _ => rpm.replace("-devel", "-dev"),
    }
}

/// The version of a system package.
#[derive(Clone)]
pub struct Version {
    /// As its package manager prints it.
    pub full: String,
    /// As its authors gave it, without the distribution's epoch and revision.
    pub upstream: String,
}

impl Version {
    /// `None` for an artifact that is no system package.
    pub fn of(package: &Artifact) -> Option<Self> {
        let upstream = match package.ecosystem {
            Ecosystem::Apt => package.version.parse::<apt::Version>().ok()?.upstream().to_owned(),
            Ecosystem::Rpm => rpm::upstream(&package.version).to_owned(),
            Ecosystem::Conda | Ecosystem::Python | Ecosystem::Tool | Ecosystem::Fetch => return None,
        };
        Some(Self { full: package.version.clone(), upstream })
    }
}
