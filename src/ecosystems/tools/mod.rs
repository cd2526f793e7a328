//! Programs and archives from an address. The spec gives each one's hash, so there is nothing to solve.

mod layout;

use serde::{Deserialize, Serialize};

use super::system::Compression;
use super::{Install, lines};
use crate::diagnostic::Position;
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Address, Artifact, Content, Ecosystem, Name, Origin, Platform, Sha256};
use crate::spec::Tool;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Name>,
    pub sha256: Sha256,
}

impl Locked {
    pub fn artifact(&self, origin: Origin) -> Artifact {
        let artifact = Artifact::new(Ecosystem::Tool, &self.name, self.version.as_deref().unwrap_or(""), origin);
        Artifact { sha256: Some(self.sha256.clone()), ..artifact }
    }
}

/// A tool's file for one platform.
pub struct File<'a> {
    pub tool: &'a Tool,
    pub url: Address,
    pub sha256: &'a Sha256,
}

enum Kind {
    File,
    Tar,
    Zip,
}

pub fn files(tools: &[Tool], platform: Platform) -> Vec<File<'_>> {
    tools
        .iter()
        .filter_map(|tool| tool.files.get(&platform).map(|(url, sha256)| File { tool, url: url.clone(), sha256 }))
        .collect()
}

/// The files that a lock has for these tools. Only `bisect` builds a lock that differs from the spec. The lock has no
/// address, so an older file is looked for under the tool's address with the older version in it.
pub fn as_locked<'a>(files: Vec<File<'a>>, locked: &'a [Locked]) -> Vec<File<'a>> {
    let of = |file: File<'a>| {
        let own = locked.iter().find(|own| own.name == file.tool.name)?;
        let older = file
            .tool
            .version
            .as_ref()
            .zip(own.version.as_ref())
            .and_then(|(now, then)| file.url.replace(&**now, then).parse().ok());
        Some(File { sha256: &own.sha256, url: older.unwrap_or(file.url), ..file })
    };
    files.into_iter().filter_map(of).collect()
}

/// The format of a tool's archive, if unpacking it needs more than tar and gzip.
fn compression(tool: &Tool, url: &Address) -> Option<Compression> {
    tool.strip?;
    match url.split('?').next()?.rsplit('.').next()? {
        "zip" | "whl" => Some(Compression::Zip),
        "xz" | "txz" => Some(Compression::Xz),
        "bz2" | "tbz" | "tbz2" => Some(Compression::Bzip2),
        "zst" => Some(Compression::Zstd),
        _ => None,
    }
}

/// The formats that the image must be able to unpack, each with the place of its tool.
pub fn unpackers(tools: &[Tool]) -> Vec<(Compression, Position)> {
    let files = tools.iter().flat_map(|tool| tool.files.values().map(move |(url, _)| (tool, url)));
    files.filter_map(|(tool, url)| Some((compression(tool, url)?, tool.at.clone()))).collect()
}

impl File<'_> {
    pub fn locked(&self) -> Locked {
        Locked { name: self.tool.name.clone(), version: self.tool.version.clone(), sha256: self.sha256.clone() }
    }

    pub fn download(&self, fetcher: &Fetcher) -> Wanted {
        fetcher.wanted(&self.tool.name, self.sha256, None, &self.url)
    }

    fn kind(&self) -> Kind {
        match (self.tool.strip, compression(self.tool, &self.url)) {
            (_, Some(Compression::Zip)) => Kind::Zip,
            (Some(_), _) => Kind::Tar,
            (None, _) => Kind::File,
        }
    }

    /// The file that it becomes, or the folder that it is unpacked into.
    pub fn dest(&self) -> String {
        let (tool, dest) = (self.tool, &self.tool.dest);
        let name = if tool.strip.is_none() && dest.ends_with('/') { &*tool.name } else { "" };
        format!("{}{dest}{name}", if dest.starts_with('/') { "" } else { "/" })
    }

    /// As the script reads it.
    pub fn line(&self) -> String {
        let kind = match self.kind() {
            Kind::File => "file",
            Kind::Tar => "tar",
            Kind::Zip => "zip",
        };
        format!(
            "{} {} {kind} {} {} {}",
            self.tool.name,
            self.sha256,
            self.tool.strip.unwrap_or(0),
            self.url,
            self.dest()
        )
    }
}

pub fn install(files: &[File], has_certificates: bool) -> Install {
    let mut install = Install::new("the tools".to_owned(), "setup.tools.sh");
    install.add_text(
        "tools/tools.txt".to_owned(),
        format!("# NAME SHA256 KIND STRIP URL DESTINATION\n{}", lines(files.iter().map(File::line))),
    );
    install.files.extend(
        files.iter().map(|file| (format!("tools/{}.download", file.tool.name), Content::Download(file.sha256.clone()))),
    );
    install.pass("tools");
    if !has_certificates {
        install.bring_certificates(files.iter().map(|file| &file.url));
    }
    install
}
