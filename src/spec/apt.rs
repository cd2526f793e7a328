//! The `apt` key.

use super::{Text, schema};
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::formats::yaml::de::{Either, Spanned};
use crate::formats::yaml::{Node, invalid};
use crate::model::{Address, Name, PackageName, Platform, Suite, Timestamp, wording};

#[derive(Debug)]
pub struct Apt {
    pub sources: Vec<Source>,
    /// The lists of each ancestor, oldest first, and then its own. So a child starts with its parent's layers.
    pub generations: Vec<Vec<ListSpec>>,
    pub allow_downgrade: Vec<PackageName>,
    pub allow_held_change: Vec<PackageName>,
    pub unlocked: Vec<crate::model::UnlockedName>,
    pub snapshot: Option<Timestamp>,
}

#[derive(Debug)]
pub enum ListSpec {
    /// With no platforms, it is for all.
    File {
        path: Text,
        platforms: Vec<Platform>,
    },
    Inline(Vec<Text>),
}

#[derive(Clone, Debug)]
pub struct Source {
    pub kind: SourceKind,
    pub components: Vec<Suite>,
    pub key: Option<Text>,
    pub snapshots: Option<Address>,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum SourceKind {
    /// With what the spec overrides of it.
    Preset {
        preset: Preset,
        name: Option<Name>,
        url: Option<Address>,
        suite: Option<Suite>,
    },
    Own {
        name: Name,
        url: Address,
        suite: Suite,
    },
}

/// A source that pinforge knows by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preset {
    NvidiaCuda,
    Deadsnakes,
    Llvm(u32),
    DebianNonFree,
    DebianBackports,
}

impl Preset {
    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        let known = [Self::NvidiaCuda, Self::Deadsnakes, Self::Llvm(18), Self::DebianNonFree, Self::DebianBackports];
        let llvm = name.strip_prefix("llvm-").and_then(|major| major.parse().ok()).map(Self::Llvm);
        llvm.or(known.into_iter().find(|preset| preset.to_string() == name)).ok_or_else(|| {
            let names = known.map(|preset| preset.to_string());
            Diagnostic::error(Code::SpecInvalid, format!("there is no preset `{name}`"))
                .help(wording::suggest(name, names.iter().map(String::as_str)))
        })
    }
}

impl std::fmt::Display for Preset {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NvidiaCuda => write!(f, "nvidia-cuda"),
            Self::Deadsnakes => write!(f, "deadsnakes"),
            Self::Llvm(major) => write!(f, "llvm-{major}"),
            Self::DebianNonFree => write!(f, "debian-non-free"),
            Self::DebianBackports => write!(f, "debian-backports"),
        }
    }
}

impl Source {
    pub fn of_preset(preset: Preset, url: Option<Address>, at: &Position) -> Self {
        let kind = SourceKind::Preset { preset, name: None, url, suite: None };
        Self { kind, components: Vec::new(), key: None, snapshots: None, at: at.clone() }
    }

    fn check(Spanned { value: keys, at }: Spanned<schema::Source>) -> Result<Self, Diagnostic> {
        if keys.suite.as_ref().is_some_and(|suite| suite.ends_with('/')) && !keys.components.is_empty() {
            return Err(invalid("a flat repository, whose suite ends in `/`, has no components", &at));
        }
        if keys.url.as_ref().is_some_and(|url| url.contains('?')) {
            return Err(invalid("a source's address cannot have a query, since the image's apt is given it", &at)
                .help("put a token in your settings (docs/settings.md)"));
        }
        let kind = match (keys.preset, keys.name, keys.url, keys.suite, &keys.key) {
            (Some(preset), name, url, suite, _) => SourceKind::Preset {
                preset: Preset::named(&preset).map_err(|unknown| unknown.at(&preset.at))?,
                name,
                url,
                suite,
            },
            (None, Some(name), Some(url), Some(suite), Some(_)) => SourceKind::Own { name, url, suite },
            (None, name, url, suite, key) => {
                let given = [
                    ("name", name.is_some()),
                    ("url", url.is_some()),
                    ("suite", suite.is_some()),
                    ("key", key.is_some()),
                ];
                let missing = given.iter().filter(|(_, given)| !given).map(|(key, _)| key);
                return Err(invalid(format!("this source lacks {}", wording::quoted(missing)), &at)
                    .help("give `name`, `url`, `suite` and `key`, or a `preset`"));
            }
        };
        Ok(Self { kind, components: keys.components, key: keys.key, snapshots: keys.snapshots, at })
    }
}

impl Apt {
    pub(super) fn check(keys: schema::Apt, generations: &[Node], report: &mut Report) -> Self {
        let (mut manifests, mut packages) =
            (keys.manifests.into_iter().peekable(), keys.packages.into_iter().peekable());
        let lists = |generation: &Node| {
            let has = |key: &str, at: &Position| {
                generation.path(&["apt", key]).is_some_and(|list| list.items().iter().any(|item| item.at == *at))
            };
            let file = |Spanned { value, at }: Spanned<Either<String, schema::Manifest>>| match value {
                Either::Short(value) => ListSpec::File { path: Spanned { value, at }, platforms: Vec::new() },
                Either::Long(list) => ListSpec::File { path: list.path, platforms: list.platforms },
            };
            let mut lists: Vec<ListSpec> =
                std::iter::from_fn(|| manifests.next_if(|entry| has("manifests", &entry.at))).map(file).collect();
            lists.push(ListSpec::Inline(
                std::iter::from_fn(|| packages.next_if(|line| has("packages", &line.at))).collect(),
            ));
            lists
        };
        Self {
            generations: generations.iter().map(lists).collect(),
            sources: keys.sources.into_iter().filter_map(|source| report.keep(Source::check(source))).collect(),
            allow_downgrade: keys.allow_downgrade,
            allow_held_change: keys.allow_held_change,
            unlocked: keys.unlocked,
            snapshot: keys.snapshot,
        }
    }
}
