//! A repository of rpms, and where its files are.

use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Archive, Package, Requests, System};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Address, Number, Os, Platform, wording};
use crate::spec::{RpmAddress, RpmSourceKind};

const NVIDIA: &str = "https://developer.download.nvidia.com/compute/cuda/repos";
/// The keys of NVIDIA's repositories for EL7 to EL9: a file, and its fingerprint.
const NVIDIA_KEY: (&str, &str) = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685");
/// Stands in an address for the release of a base that has not been read.
pub const UNKNOWN_RELEASE: &str = "~release~";
const DEFAULT_PRIORITY: u32 = 99;
const DEFAULT_COST: u32 = 1000;

/// For each distribution: where it has the files of its newest minor release, and where those of the older ones go.
const VAULTS: [(&str, &str, &str); 2] = [
    ("almalinux", "https://repo.almalinux.org/almalinux", "https://vault.almalinux.org"),
    ("rocky", "https://dl.rockylinux.org/pub/rocky", "https://dl.rockylinux.org/vault/rocky"),
];
/// The last minor of any release of those.
const LAST_MINOR: u32 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Url(Address),
    /// A list of addresses, plain or as a metalink.
    Mirrors(Address),
}

impl Place {
    pub fn address(&self) -> &Address {
        let (Self::Url(address) | Self::Mirrors(address)) = self;
        address
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Source {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    pub enabled: bool,
    /// The lowest wins, even over a newer version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub includes: Vec<String>,
    /// No module hides its packages.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub module_hotfixes: bool,
    /// Its repomd.xml must have a good signature.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub signs_metadata: bool,
    /// Fingerprints. With `key_urls` in a declared source, the key there must be one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_urls: Vec<Address>,
    /// Further addresses that may have a file which it has dropped.
    #[serde(skip)]
    pub vaults: Vec<Address>,
    /// Where the spec declares it.
    #[serde(skip)]
    pub at: Option<Position>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the source `{}`", self.name)
    }
}

impl Source {
    pub fn new(name: &str, place: Place) -> Self {
        Self {
            name: name.to_owned(),
            place,
            enabled: true,
            priority: None,
            cost: None,
            excludes: Vec::new(),
            includes: Vec::new(),
            module_hotfixes: false,
            signs_metadata: false,
            keys: Vec::new(),
            key_urls: Vec::new(),
            vaults: Vec::new(),
            at: None,
        }
    }

    pub fn nvidia(url: Option<&Address>, release: &str, platform: Platform) -> Result<Self, String> {
        let (major, machine) =
            (release.split('.').next().unwrap_or(release), if platform == Platform::Arm64 { "sbsa" } else { "x86_64" });
        if major.parse::<u32>().is_ok_and(|major| major > 9) {
            return Err(format!(
                "NVIDIA signs its packages for EL{major} with a key that pinforge does not know; declare the source with its `url` and `key`"
            ));
        }
        let own: Address = format!("{NVIDIA}/rhel{major}/{machine}").parse()?;
        let url = url.unwrap_or(&own);
        Ok(Self {
            keys: vec![NVIDIA_KEY.1.to_owned()],
            key_urls: vec![url.join(NVIDIA_KEY.0).parse()?],
            ..Self::new("nvidia-cuda", Place::Url(url.clone()))
        })
    }

    /// Whether it has the other's name or address.
    fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            || matches!((&self.place, &other.place), (Place::Url(one), Place::Url(two)) if one.place() == two.place())
    }

    /// The lower, the more it is preferred.
    pub fn rank(&self) -> (u32, u32) {
        (self.priority.unwrap_or(DEFAULT_PRIORITY), self.cost.unwrap_or(DEFAULT_COST))
    }
}

/// The sources of an image.
#[derive(Clone)]
pub struct Sources {
    pub all: Vec<Source>,
    /// Armoured, by fingerprint.
    pub keys: std::collections::BTreeMap<String, String>,
    /// The names of those that the spec has enabled or declared.
    pub own: Vec<String>,
    /// Those of `all` that packages have brought.
    pub brought: Vec<Source>,
    /// The streams that the spec has chosen, by module.
    pub modules: std::collections::BTreeMap<String, String>,
    os: Os,
    release: String,
}

impl Sources {
    pub fn of_base(system: &System, os: &Os) -> Self {
        let (all, keys, release) = (system.sources.clone(), system.keys.clone(), system.release.clone());
        Self { all, keys, own: Vec::new(), brought: Vec::new(), modules: [].into(), os: os.clone(), release }
    }

    /// A declared source takes the place of one with its name or its address.
    pub fn with_declared(mut self, requests: &Requests, platform: Platform) -> Result<Self, Diagnostic> {
        for name in &requests.enable {
            let names: Vec<String> = self.all.iter().map(|source| source.name.clone()).collect();
            let unknown = || {
                Diagnostic::error(Code::SourceInvalid, format!("the base has no source `{}`", name.value))
                    .help(wording::suggest(name, names.iter().map(String::as_str)))
                    .at(&name.at)
            };
            self.all.iter_mut().find(|source| source.name == **name).ok_or_else(unknown)?.enabled = true;
        }
        self.declaring(requests, platform)
    }

    /// For a base that has not been read, whose dnf fills in the release.
    pub fn without_base(requests: &Requests, platform: Platform) -> Result<Self, Diagnostic> {
        let system = System { release: UNKNOWN_RELEASE.to_owned(), ..System::default() };
        Self::of_base(&system, &Os::UNKNOWN).declaring(requests, platform)
    }

    fn declaring(mut self, requests: &Requests, platform: Platform) -> Result<Self, Diagnostic> {
        self.own.extend(requests.enable.iter().map(|name| name.value.clone()));
        for declared in &requests.sources {
            let keys = &declared.spec;
            let invalid = |why: String| Diagnostic::error(Code::SourceInvalid, why).at(&keys.at);
            let filled = |url: &RpmAddress| url.filled(&self.release, platform).map_err(invalid);
            let mut source = match &keys.kind {
                RpmSourceKind::Own { name, url } => Source::new(name, Place::Url(filled(url)?)),
                RpmSourceKind::NvidiaCuda { url } => {
                    Source::nvidia(url.as_ref().map(filled).transpose()?.as_ref(), &self.release, platform)
                        .map_err(invalid)?
                }
            };
            if let Some(keyring) = &declared.keyring {
                (source.keys, source.key_urls) = (keyring.fingerprints(), Vec::new());
                self.keys.extend(source.keys.iter().map(|own| (own.clone(), keyring.only(&[own]).armoured())));
            }
            (source.priority, source.vaults, source.at) = (keys.priority, keys.vaults.clone(), Some(keys.at.clone()));
            self.all.retain(|known| !known.is_same(&source));
            self.own.push(source.name.clone());
            self.all.push(source);
        }
        self.modules.extend(requests.modules.iter().map(|(name, stream, _)| (name.clone(), stream.clone())));
        Ok(self)
    }

    /// Adds the sources that a package has brought, apart from those that the image has already.
    pub fn add_brought(&mut self, brought: &[Source], keys: &std::collections::BTreeMap<String, String>) {
        for source in brought {
            if !self.all.iter().any(|known| known.is_same(source)) {
                self.keys.extend(source.keys.iter().filter_map(|own| Some((own.clone(), keys.get(own)?.clone()))));
                self.all.push(source.clone());
                self.brought.push(source.clone());
            }
        }
    }

    pub fn named(&self, name: &str) -> Option<&Source> {
        self.all.iter().find(|source| source.name == name)
    }

    /// The other addresses at which a file may be. A distribution's own end in a release, a repository and a platform.
    pub fn fallbacks(&self, archive: &Archive) -> Vec<String> {
        let source = self.named(&archive.from);
        let mut all: Vec<String> =
            source.iter().flat_map(|own| &own.vaults).map(|vault| vault.join(&archive.path)).collect();
        let parts: Vec<&str> = archive.url.trim_end_matches('/').split('/').collect();
        if let Some((_, current, vault)) = VAULTS.iter().find(|(id, ..)| *id == self.os.id)
            && let (Some(base), [.., release, repository, machine, "os"]) =
                (Number::leading(&self.os.version), &parts[..])
            && let Ok(release) = release.parse::<Number>()
            && source.is_some_and(|own| own.at.is_none())
        {
            let (major, rest) = (release.major(), format!("{repository}/{machine}/os/{}", archive.path));
            let minors =
                if release.parts().len() > 1 { release.minor()..=release.minor() } else { base.minor()..=LAST_MINOR };
            all.push(format!("{current}/{major}/{rest}"));
            all.extend(minors.map(|minor| format!("{vault}/{major}.{minor}/{rest}")));
        }
        all
    }

    pub fn download(&self, fetcher: &Fetcher, package: &Package, archive: &Archive) -> Wanted {
        let wanted = fetcher.wanted(
            &format!("{package}.rpm"),
            &archive.sha256,
            Some(archive.size),
            &archive.url.join(&archive.path),
        );
        Wanted { fallback: self.fallbacks(archive), ..wanted }
    }
}
