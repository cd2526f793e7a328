//! The `rpm` key.

use super::{Text, schema};
use crate::diagnostic::{Diagnostic, Position, Report};
use crate::formats::yaml::de::{Either, Spanned};
use crate::formats::yaml::invalid;
use crate::model::{Address, Name, Platform, UnlockedName};

#[derive(Debug)]
pub struct Rpm {
    pub sources: Vec<RpmSource>,
    pub enable: Vec<Text>,
    /// Each with the platforms that it is for, or with none for all.
    pub manifests: Vec<(Text, Vec<Platform>)>,
    pub packages: Vec<Text>,
    pub modules: Vec<Text>,
    pub weak: Option<bool>,
    pub unlocked: Vec<UnlockedName>,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub struct RpmSource {
    pub kind: RpmSourceKind,
    pub key: Option<Text>,
    pub priority: Option<u32>,
    pub vaults: Vec<Address>,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum RpmSourceKind {
    NvidiaCuda { url: Option<RpmAddress> },
    Own { name: Name, url: RpmAddress },
}

/// An address that may name two of dnf's variables.
#[derive(Clone, Debug)]
pub struct RpmAddress(pub String);

impl RpmAddress {
    pub fn filled(&self, release: &str, platform: Platform) -> Result<Address, String> {
        let own = self.0.replace("${basearch}", "$basearch").replace("${releasever}", "$releasever");
        own.replace("$basearch", platform.machine()).replace("$releasever", release).parse()
    }
}

impl RpmSource {
    fn check(Spanned { value: keys, at }: Spanned<schema::RpmSource>) -> Result<Self, Diagnostic> {
        let url = keys.url.map(RpmAddress);
        let example =
            url.as_ref().map(|url| url.filled("9", Platform::Amd64)).transpose().map_err(|why| invalid(why, &at))?;
        if example.iter().chain(&keys.vaults).any(|url| url.contains('?')) {
            return Err(invalid("a source's address cannot have a query, since the image's dnf is given it", &at)
                .help("put a token in your settings (docs/settings.md)"));
        }
        let kind = match (keys.preset, keys.name, url, &keys.key) {
            (Some(preset), None, url, _) if **preset == *"nvidia-cuda" => RpmSourceKind::NvidiaCuda { url },
            (None, Some(name), Some(url), Some(_)) => RpmSourceKind::Own { name, url },
            _ => return Err(invalid("a source needs `name`, `url` and `key`, or else `preset: nvidia-cuda`", &at)),
        };
        Ok(Self { kind, key: keys.key, priority: keys.priority, vaults: keys.vaults, at })
    }
}

impl Rpm {
    pub(super) fn check(Spanned { value: keys, at }: Spanned<schema::Rpm>, report: &mut Report) -> Self {
        let named = |name: Text| match crate::model::made_of(&name, "._-:", "the name of a source") {
            Ok(()) => Ok(name),
            Err(why) => Err(invalid(why, &name.at)),
        };
        let file = |Spanned { value, at }: Spanned<Either<String, schema::Manifest>>| match value {
            Either::Short(value) => (Spanned { value, at }, Vec::new()),
            Either::Long(list) => (list.path, list.platforms),
        };
        Self {
            sources: keys.sources.into_iter().filter_map(|source| report.keep(RpmSource::check(source))).collect(),
            enable: keys.enable.into_iter().filter_map(|name| report.keep(named(name))).collect(),
            manifests: keys.manifests.into_iter().map(file).collect(),
            packages: keys.packages,
            modules: keys.modules,
            weak: keys.weak,
            unlocked: keys.unlocked,
            at,
        }
    }
}
