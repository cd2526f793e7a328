//! Packages that come from no index: a folder or file of the project, a git repository, or an archive's address.
//!
//! The host only fetches and reads them. What they declare stands in for them when uv solves, and they are built in
//! the image.

mod build;
mod compiled;
mod declared;
mod git;
mod location;
mod resolve;
mod setup;
mod setup_py;
mod used;

use pep508_rs::{MarkerEnvironment, MarkerTree};
use serde::{Deserialize, Serialize};

use super::wheel::Word;
use super::{BuildEnvironment, normal_name};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::model::{Artifact, Ecosystem, Name, Origin, Sha256, redact, without_credentials};
use crate::spec::Root;
pub use build::{Builds, Editable, OBSERVERS, Surroundings};
pub use compiled::{Compiled, Language};
pub use declared::Declared;
pub use location::Location;
pub use resolve::{Probed, Resolved};
pub use setup::Setup;
pub use used::FilesUsed;

#[derive(Clone, Debug)]
pub struct SourceRequest {
    /// In its normal form, if the line or the folder tells it.
    pub name: Option<String>,
    pub extras: Vec<String>,
    pub marker: MarkerTree,
    pub location: Location,
    /// For one in the project.
    pub declared: Option<Declared>,
    /// What it needs to run is among the requirements already, each at its own line.
    pub has_own_lines: bool,
    pub at: Position,
}

/// As the lock holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Source {
    pub name: Name,
    /// `None` where only its build decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Word>,
    pub location: Location,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Word>,
    /// Of its archive, or of the archive that pinforge makes of its commit. One in the project has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// For one in the project, a short hash of what it declares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declares: Option<String>,
    /// `None` until its build has been asked, which no written lock is left with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub build_requires: Vec<String>,
    /// The locked packages that those two come to.
    #[serde(skip)]
    pub needs: Vec<Name>,
    /// Where `build_requires` do not fit beside the image's packages, the build gets them for itself.
    #[serde(skip)]
    pub build: Option<BuildEnvironment>,
}

impl SourceRequest {
    pub fn new(name: Option<String>, location: Location, at: &Position) -> Self {
        Self {
            name,
            extras: Vec::new(),
            marker: MarkerTree::TRUE,
            location,
            declared: None,
            has_own_lines: false,
            at: at.clone(),
        }
    }

    /// `None` for a package of an index, and for a wheel's address. Paths are relative to `folder`.
    pub fn parse(text: &str, folder: &str, is_editable: bool, at: &Position) -> Result<Option<Self>, Diagnostic> {
        let invalid = |why: String| {
            Diagnostic::error(Code::RequirementInvalid, format!("`{text}` cannot be locked: {why}")).at(at)
        };
        let (own, marker) = text.split_once(';').map_or((text, None), |(own, marker)| (own.trim(), Some(marker)));
        let is_name = |name: &str| name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains(['/', ':']);
        let (named, place) = own
            .split_once('@')
            .filter(|(name, _)| is_name(name))
            .map_or((None, own), |(name, place)| (Some(name), place.trim()));
        let (place, fragment) = place.split_once('#').unwrap_or((place, ""));
        let field = |key: &str| fragment.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        let (place, on_path) = place
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
            .map_or((place, None), |(place, extras)| (place, Some(extras)));
        let is_path =
            place.starts_with(['.', '/']) || place.contains(['/', '\\']) || location::is_archive(place) || is_editable;
        let is_wheel_address =
            place.starts_with("http") && place.split('?').next().is_some_and(|path| path.ends_with(".whl"));
        if is_wheel_address || (named.is_none() && !is_path) {
            return Ok(None);
        }
        let location = Location::parse(place, field("subdirectory"), folder, is_editable).map_err(invalid)?;
        let named = named.or(field("egg"));
        let extras = named.and_then(|name| Some(name.split_once('[')?.1.split_once(']')?.0)).or(on_path);
        let marker = marker.map(super::parse::marker).transpose().map_err(invalid)?;
        Ok(Some(Self {
            extras: extras
                .into_iter()
                .flat_map(|extras| extras.split(','))
                .map(|extra| normal_name(extra.trim()))
                .collect(),
            marker: marker.unwrap_or(MarkerTree::TRUE),
            ..Self::new(named.map(normal_name), location, at)
        }))
    }

    /// With what it declares, if it is in the project.
    pub fn read(self, root: &Root) -> Result<Self, Diagnostic> {
        let Location::Local { path, .. } = &self.location else { return Ok(self) };
        let full = root.existing(&crate::formats::yaml::de::Spanned { value: path.clone(), at: self.at.clone() })?;
        let declared = if full.is_dir() { Declared::of_folder(&full) } else { Declared::of_local_archive(&full) };
        let unreadable = |error| {
            Diagnostic::error(Code::RequirementInvalid, format!("{} is no Python package: {error:#}", self.location))
                .at(&self.at)
        };
        let mut declared = declared.map_err(unreadable)?;
        if self.has_own_lines {
            (declared.requires, declared.setup.requires) = (Some(Vec::new()), None);
        }
        Ok(Self { name: declared.known_name().map(normal_name).or(self.name), declared: Some(declared), ..self })
    }

    /// Whether only its build tells what it needs.
    pub fn is_computed(&self) -> bool {
        self.declared.as_ref().is_some_and(|declared| declared.known_requires().is_none())
    }

    pub fn applies(&self, markers: &MarkerEnvironment) -> bool {
        self.marker.evaluate(markers, &[])
    }

    /// As pip takes one that is not in the project.
    pub fn as_requirement(&self) -> String {
        let extras = if self.extras.is_empty() { String::new() } else { format!("[{}]", self.extras.join(",")) };
        let name = self.name.as_ref().map_or(String::new(), |name| format!("{name}{extras} @ "));
        let marker = self.marker.try_to_string().map_or(String::new(), |marker| format!(" ; {marker}"));
        format!("{name}{}{marker}", self.location)
    }

    /// As the lock's inputs hold it.
    pub fn summary(&self) -> String {
        let extras = if self.extras.is_empty() { String::new() } else { format!(" [{}]", self.extras.join(",")) };
        let marker = self.marker.try_to_string().map_or(String::new(), |marker| format!(" ; {marker}"));
        let declares = self.declared.as_ref().map_or(String::new(), |declared| format!(" ({})", declared.identity()));
        format!("{}{extras}{marker}{declares}", self.location)
    }
}

impl Source {
    pub fn artifact(&self, venv: &str, origin: Origin) -> Artifact {
        let artifact = Artifact::new(Ecosystem::Python, &self.name, self.version.as_deref().unwrap_or(""), origin);
        let place = match (&self.location, &self.commit) {
            (Location::Git { url, .. }, Some(commit)) => {
                Some(("vcs_url", format!("git+{}@{commit}", without_credentials(url))))
            }
            (Location::Archive { url, .. }, _) => Some(("download_url", url.without_query().to_owned())),
            _ => None,
        };
        Artifact {
            prefix: Some(venv.to_owned()),
            sha256: self.sha256.clone(),
            qualifiers: place.into_iter().collect(),
            ..artifact
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} from {}", self.name, redact(&self.location.to_string()))?;
        self.commit.iter().try_for_each(|commit| write!(f, " at {commit}"))
    }
}
