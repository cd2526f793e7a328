//! One version of one package.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::deb822::{self, Stanza};
use super::{Relation, Version};
use crate::model::{
    Artifact, Ecosystem, Name, Origin, PackageName, Platform, Sha256, Timestamp, checked_string, made_of,
};

checked_string!(
    /// A file's place below its source's address. It has no spaces, quotes or `..`.
    ArchivePath,
    |text| {
        made_of(text, "/._-+~%:@=", "a path in a repository")?;
        if text.starts_with('/') || text.split('/').any(|part| part == "..") { Err(format!("`{text}` leads out of the repository")) } else { Ok(()) }
    }
);

/// The control fields that solving needs. The lock keeps them, so a locked version can stay after its index drops it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Control {
    pub name: PackageName,
    pub version: Version,
    pub architecture: Name,
    /// The relation fields, and `multi-arch`, `essential`, `protected`, `priority` and `source`, where they are set.
    #[serde(default, rename = "control", skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub fields: std::collections::BTreeMap<String, String>,
}

impl Control {
    pub const FIELDS: [&str; 11] = [
        "multi-arch",
        "essential",
        "protected",
        "priority",
        "source",
        "pre-depends",
        "depends",
        "provides",
        "conflicts",
        "breaks",
        "replaces",
    ];

    pub fn new<'a>(
        name: &str,
        version: &str,
        architecture: &str,
        values: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let set = Self::FIELDS.iter().zip(values).filter(|(_, value)| !matches!(*value, "" | "no" | "optional"));
        let fields = set.map(|(field, value)| (field.to_string(), value.to_owned())).collect();
        Ok(Self { name: name.parse()?, version: version.parse()?, architecture: architecture.parse()?, fields })
    }

    /// `key` is `NAME:ARCHITECTURE`.
    pub fn of_key(key: &str, version: Version, fields: BTreeMap<String, String>) -> Result<Self, String> {
        let (name, architecture) = key.split_once(':').ok_or_else(|| format!("`{key}` names no architecture"))?;
        Ok(Self { name: name.parse()?, version, architecture: architecture.parse()?, fields })
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn runs_on(&self, platform: Platform) -> bool {
        &*self.architecture == "all" || &*self.architecture == platform.arch()
    }

    pub fn artifact(&self, origin: Origin) -> Artifact {
        let artifact = Artifact::new(Ecosystem::Apt, &self.name, self.version.as_str(), origin);
        Artifact { architecture: Some(self.architecture.to_string()), ..artifact }
    }

    /// The source package's name and version.
    pub fn source_package(&self) -> (&str, &str) {
        match self.field("source").split_once('(') {
            Some((name, version)) => (name.trim(), version.trim_end_matches(')').trim()),
            None if self.field("source").is_empty() => (&self.name, self.version.as_str()),
            None => (self.field("source"), self.version.as_str()),
        }
    }
}

/// Where a package's file is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub source: Name,
    pub path: ArchivePath,
    pub size: u64,
    pub sha256: Sha256,
    /// The date of a Release file that listed it, for sources that have a snapshot service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Timestamp>,
}

impl Archive {
    /// Stores such as S3 read a bare `+` as a space, so apt encodes it.
    pub fn encoded_path(&self) -> String {
        self.path.replace('+', "%2B")
    }
}

/// A package as the lock holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deb {
    #[serde(flatten)]
    pub archive: Archive,
    #[serde(flatten)]
    pub control: Control,
}

#[derive(Clone, Debug)]
pub struct Package {
    pub control: Control,
    /// Pre-Depends and Depends.
    pub depends: Vec<Vec<Relation>>,
    /// Conflicts and Breaks.
    pub conflicts: Vec<Relation>,
    pub provides: Vec<Relation>,
    /// `None` for an installed version that no source has.
    pub archive: Option<Archive>,
    /// Whether an index lists it now, as against the lock or the base alone.
    pub offered: bool,
    pub installed: bool,
    pub held: bool,
    pub suites: Vec<Arc<str>>,
    /// Its priority under apt's preferences.
    pub pin: i32,
    /// The order in which apt would first meet its name, which breaks ties between providers.
    pub rank: (usize, u32),
    platform: Platform,
    /// Made once, since every cell of a matrix asks for it.
    deb: std::cell::OnceCell<Option<Arc<Deb>>>,
}

impl Package {
    pub fn new(control: Control, platform: Platform) -> Result<Self, String> {
        let read = |field| Relation::parse_field(control.field(field));
        let (mut depends, mut conflicts) = (read("pre-depends")?, read("conflicts")?);
        depends.extend(read("depends")?);
        conflicts.extend(read("breaks")?);
        let (conflicts, provides) =
            (conflicts.into_iter().flatten().collect(), read("provides")?.into_iter().flatten().collect());
        Ok(Self {
            control,
            depends,
            conflicts,
            provides,
            archive: None,
            offered: false,
            installed: false,
            held: false,
            suites: Vec::new(),
            pin: 0,
            rank: (0, 0),
            platform,
            deb: Default::default(),
        })
    }

    pub fn of_deb(deb: &Deb, platform: Platform) -> Result<Self, String> {
        Ok(Self { archive: Some(deb.archive.clone()), ..Self::new(deb.control.clone(), platform)? })
    }

    pub fn name(&self) -> &str {
        &self.control.name
    }

    pub fn version(&self) -> &Version {
        &self.control.version
    }

    /// As it would stand in a list.
    pub fn pinned(&self) -> String {
        format!("{}={}", self.name(), self.version())
    }

    pub fn is_essential(&self) -> bool {
        self.control.field("essential") == "yes"
    }

    pub fn is_protected(&self) -> bool {
        self.control.field("protected") == "yes"
    }

    /// Whether it is, or provides, what `relation` names. A Provides without a version meets no bound.
    fn matches(&self, relation: &Relation) -> bool {
        let provided = |provides: &Relation| {
            provides.name == relation.name
                && provides.bound.as_ref().map_or(relation.bound.is_none(), |(_, version)| relation.allows(version))
        };
        (*relation.name == *self.name() && relation.allows(self.version())) || self.provides.iter().any(provided)
    }

    pub fn satisfies(&self, relation: &Relation) -> bool {
        let arch_fits = match relation.arch.as_deref() {
            None | Some("native") => true,
            Some("any") => {
                self.control.field("multi-arch") == "allowed"
                    || self
                        .provides
                        .iter()
                        .any(|provides| provides.name == relation.name && provides.arch.as_deref() == Some("any"))
            }
            Some(arch) => arch == self.platform.arch(),
        };
        arch_fits && self.matches(relation)
    }

    /// Whether `relation`, one of `owner`'s conflicts, keeps this package out. No package conflicts with itself.
    pub fn is_excluded_by(&self, owner: &Package, relation: &Relation) -> bool {
        let arch_fits = relation.arch.as_deref().is_none_or(|arch| arch == "any" || arch == self.platform.arch());
        owner.name() != self.name() && arch_fits && self.matches(relation)
    }

    pub fn deb(&self) -> Option<Arc<Deb>> {
        let make = || Some(Arc::new(Deb { control: self.control.clone(), archive: self.archive.clone()? }));
        self.deb.get_or_init(make).clone()
    }
}

impl std::fmt::Display for Package {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.name(), self.version())
    }
}

/// A package in an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Installed {
    pub control: Control,
    pub held: bool,
}

impl Installed {
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        (&self.control.name, &self.control.architecture).cmp(&(&other.control.name, &other.control.architecture))
    }
}

/// The packages that dpkg's status file calls installed, or why one's entry cannot be read.
pub fn installed(status: &str) -> impl Iterator<Item = Result<Installed, String>> {
    let read = |stanza: Stanza| {
        let state: Vec<&str> = stanza.words("Status").collect();
        let [want, _, "installed" | "triggers-pending" | "triggers-awaited"] = state[..] else { return None };
        let (name, values) = (stanza.text("Package"), Control::FIELDS.iter().map(|field| stanza.text(field)));
        let control = Control::new(name, stanza.text("Version"), stanza.get("Architecture").unwrap_or("all"), values);
        Some(control.map(|control| Installed { control, held: want == "hold" }).map_err(|why| format!("{name}: {why}")))
    };
    deb822::stanzas(status).filter_map(read)
}
