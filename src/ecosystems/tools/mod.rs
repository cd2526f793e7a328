//! Programs and archives from an address. The spec gives each one's hash, so there is nothing to solve.

mod layout;

use serde::{Deserialize, Serialize};

use super::apt::{List, Request};
use super::{Install, lines};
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
    pub url: &'a Address,
    pub sha256: &'a Sha256,
}

enum Kind {
    File,
    Tar,
    Zip,
}

pub fn files(tools: &[Tool], platform: Platform) -> Vec<File<'_>> {
    tools.iter().filter_map(|tool| tool.files.get(&platform).map(|(url, sha256)| File { tool, url, sha256 })).collect()
}

/// The package that unpacking needs, beyond tar and gzip, which every base has.
fn unpacker(tool: &Tool, url: &Address) -> Option<&'static str> {
    tool.strip?;
    match url.split('?').next()?.rsplit('.').next()? {
        "zip" | "whl" => Some("unzip"),
        "xz" | "txz" => Some("xz-utils"),
        "bz2" | "tbz" | "tbz2" => Some("bzip2"),
        "zst" => Some("zstd"),
        _ => None,
    }
}

pub fn unpackers(tools: &[Tool]) -> List {
    let of_tool = |tool: &Tool| -> Vec<Request> {
        tool.files.values().filter_map(|(url, _)| Request::implied(unpacker(tool, url)?, &tool.at)).collect()
    };
    List::new("unpackers", tools.iter().flat_map(of_tool).collect(), None)
}

impl File<'_> {
    pub fn locked(&self) -> Locked {
        Locked { name: self.tool.name.clone(), version: self.tool.version.clone(), sha256: self.sha256.clone() }
    }

    pub fn download(&self, fetcher: &Fetcher) -> Wanted {
        fetcher.wanted(&self.tool.name, self.sha256, None, self.url)
    }

    fn kind(&self) -> Kind {
        match (self.tool.strip, unpacker(self.tool, self.url)) {
            (_, Some("unzip")) => Kind::Zip,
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
        install.bring_certificates(files.iter().map(|file| file.url));
    }
    install
}
