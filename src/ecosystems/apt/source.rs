//! A suite of a repository, and whose signature it must bear.

use serde::{Deserialize, Serialize};

use super::{Archive, DeclaredSource, Keyring, preset};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Address, Name, Os, Platform, Suite};

/// What an image's apt knows of a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SourceLine {
    /// Suites at one address share a name.
    pub name: Name,
    pub url: Address,
    pub suite: Suite,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Suite>,
    /// The image's own Signed-By value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// The image's apt takes its Release file past the date in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_expire: bool,
}

impl SourceLine {
    pub fn is_flat(&self) -> bool {
        self.suite.ends_with('/')
    }

    /// The folder of its Release file, below its address.
    pub fn folder(&self) -> String {
        if self.is_flat() { self.suite.to_string() } else { format!("dists/{}/", self.suite) }
    }

    pub fn is_same_suite(&self, other: &Self) -> bool {
        self.url.place() == other.url.place()
            && self.suite.trim_matches(['.', '/']) == other.suite.trim_matches(['.', '/'])
    }
}

#[derive(Clone, Debug)]
pub enum Trust {
    /// Debian's archive keys: built in here, and installed with apt in the image.
    Debian,
    /// Whatever the base image's apt trusts for this line.
    Base,
    Keys(Keyring),
    /// A preset's key, fetched when locking and kept in the lock.
    Published {
        /// Where to look for it, in this order.
        urls: Vec<String>,
        fingerprint: &'static str,
    },
}

#[derive(Clone, Debug)]
pub struct Source {
    pub line: SourceLine,
    pub trust: Trust,
    pub snapshots: Option<Address>,
    /// Whether the image that the environment starts from has it already.
    pub in_base: bool,
    /// Where the spec declares it.
    pub at: Option<Position>,
}

impl Source {
    pub fn new(line: SourceLine, trust: Trust, at: Option<&Position>) -> Self {
        Self {
            snapshots: crate::ecosystems::apt::preset::snapshot_service(&line.url),
            in_base: matches!(trust, Trust::Base),
            line,
            trust,
            at: at.cloned(),
        }
    }

    /// Where its snapshot service may have a file. A service answers with its last import before the time asked for,
    /// and imports come some hours after a Release.
    pub fn snapshots_of(&self, archive: &Archive) -> Vec<String> {
        let times = archive.listed.iter().flat_map(|listed| [listed.next_day(), Some(listed.clone())]).flatten();
        times
            .filter_map(|time| Some(self.snapshots.as_ref()?.join(&format!("{time}/{}", archive.encoded_path()))))
            .collect()
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let suite = if self.line.is_flat() { String::new() } else { format!(" {}", self.line.suite) };
        write!(f, "`{}` ({}{suite})", self.line.name, self.line.url)
    }
}

pub fn with_declared(
    mut sources: Vec<Source>,
    declared: &[DeclaredSource],
    os: &Os,
    platform: Platform,
) -> Result<Vec<Source>, Diagnostic> {
    for declared in declared {
        let new = preset::expand(declared, os, platform, &sources)?;
        for other in sources
            .iter_mut()
            .filter(|other| other.line.name == new.line.name && other.line.url.place() != new.line.url.place())
        {
            match format!("base-{}", other.line.name).parse() {
                Ok(name) if other.at.is_none() => other.line.name = name,
                _ => {
                    return Err(Diagnostic::error(
                        Code::SourceInvalid,
                        format!("two sources at different addresses are named `{}`", new.line.name),
                    )
                    .help("rename one")
                    .at(&declared.spec.at));
                }
            }
        }
        sources.push(new);
    }
    Ok(sources)
}

/// The download of a locked package: from its source, and else from that source's snapshot service.
pub fn download(fetcher: &Fetcher, sources: &[Source], archive: &Archive) -> Result<Wanted, Diagnostic> {
    let unknown = || {
        Diagnostic::error(Code::LockStale, format!("the lock names a source `{}` that the spec lacks", archive.source))
            .help("run `pinforge update`")
    };
    let source = sources.iter().rfind(|source| source.line.name == archive.source).ok_or_else(unknown)?;
    let (label, url) = (
        archive.path.rsplit_once('/').map_or(&*archive.path, |(_, name)| name),
        source.line.url.join(&archive.encoded_path()),
    );
    Ok(Wanted {
        fallback: source.snapshots_of(archive),
        ..fetcher.wanted(label, &archive.sha256, Some(archive.size), &url)
    })
}
