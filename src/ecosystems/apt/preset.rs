//! The sources that pinforge knows by name.

use std::sync::LazyLock;

use super::{DeclaredSource, Keyring, Source, SourceLine, Trust};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Address, Os, Platform};
use crate::spec::{Preset, SourceKind};

pub const DEBIAN: &str = "http://ftp.debian.org/debian";
pub const DEBIAN_SECURITY: &str = "http://security.debian.org/debian-security";
const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Locks name these keys by their fingerprints alone, so none is ever taken out. A test holds that the file parses.
pub static DEBIAN_KEYS: LazyLock<Keyring> =
    LazyLock::new(|| Keyring::parse(include_bytes!("../../../data/keys/debian-archive.gpg")).unwrap_or(Keyring::EMPTY));

const NVIDIA: &str = "https://developer.download.nvidia.com/compute/cuda/repos";

/// The repositories that have a key of their own: each with the key's file and its fingerprint.
pub const NVIDIA_KEYS: [(&str, &str, &str); 2] = [
    ("debian13", "8793F200", "02182E60104FCDC26EAE1B8597A5D4CB8793F200"),
    ("ubuntu2604", "60DF8A40", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40"),
];
/// The key of all the others.
pub const NVIDIA_KEY: (&str, &str) = ("3bf863cc", "EB693B3035CD5710E231E123A4B469963BF863CC");

/// The package that installs a repository's key, and a line for it.
pub const NVIDIA_KEYRING: &str = "cuda-keyring";
/// The one repository that is named for no release.
const NVIDIA_WSL: &str = "wsl-ubuntu";

pub fn is_nvidias(url: &Address) -> bool {
    NVIDIA.split_once("://").is_some_and(|(_, place)| url.place().starts_with(place))
}

/// The repository that a download of [`NVIDIA_KEYRING`] comes from, if `url` is one and tells.
pub fn nvidia_repository_of_keyring(url: &str) -> Option<Address> {
    let (folder, _) = url.rsplit_once('/').filter(|(_, file)| file.starts_with(NVIDIA_KEYRING))?;
    crate::model::without_credentials(folder)
        .parse()
        .ok()
        .filter(|folder: &Address| any_nvidia_repository(folder).is_some())
}

fn any_nvidia_repository(url: &str) -> Option<&str> {
    nvidia_repository(url).or_else(|| url.split('/').find(|part| *part == NVIDIA_WSL))
}

/// The part of an address that names one of NVIDIA's repositories, such as `ubuntu2204`.
pub fn nvidia_repository(url: &str) -> Option<&str> {
    let is_it = |part: &&str| {
        ["ubuntu", "debian"]
            .iter()
            .any(|id| part.strip_prefix(id).is_some_and(|number| number.len() > 1 && number.parse::<u32>().is_ok()))
    };
    url.split('/').find(is_it)
}

/// The one distribution that a preset is for, if it is not for all.
pub fn distribution(preset: Preset) -> Option<&'static str> {
    match preset {
        Preset::Deadsnakes => Some("ubuntu"),
        Preset::DebianNonFree | Preset::DebianBackports => Some("debian"),
        Preset::NvidiaCuda | Preset::Llvm(_) => None,
    }
}

fn line(name: &str, url: &str, suite: &str, components: &[&str]) -> Result<SourceLine, String> {
    let components = components.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
    Ok(SourceLine {
        name: name.parse()?,
        url: url.parse()?,
        suite: suite.parse()?,
        components,
        signed_by: None,
        may_expire: false,
    })
}

fn debian(name: &str, url: &str, suite: &str, components: &[&str]) -> Result<SourceLine, String> {
    Ok(SourceLine { signed_by: Some(DEBIAN_KEYRING.to_owned()), ..line(name, url, suite, components)? })
}

/// The sources of a bootstrapped base, as Debian's installer sets them.
pub fn bootstrap(codename: &str) -> Result<Vec<Source>, String> {
    let suites =
        [("debian", DEBIAN, ""), ("debian", DEBIAN, "-updates"), ("debian-security", DEBIAN_SECURITY, "-security")];
    let source = |(name, url, suffix)| {
        Ok(Source::new(debian(name, url, &format!("{codename}{suffix}"), &["main"])?, Trust::Debian, None))
    };
    suites.into_iter().map(source).collect()
}

/// The service that keeps the old files of Debian's or Ubuntu's archive or of a PPA, if `url` is one of those.
pub fn snapshot_service(url: &Address) -> Option<Address> {
    let (host, path) = url.place().split_once('/')?;
    match path {
        "debian" | "debian-security" if host.ends_with(".debian.org") => {
            format!("https://snapshot.debian.org/archive/{path}").parse().ok()
        }
        "ubuntu" | "ubuntu-ports" if host.ends_with(".ubuntu.com") => "https://snapshot.ubuntu.com/ubuntu".parse().ok(),
        _ if matches!(host, "ppa.launchpadcontent.net" | "ppa.launchpad.net") => {
            format!("https://snapshot.ppa.launchpadcontent.net/{path}").parse().ok()
        }
        _ => None,
    }
}

/// A declared source on this release and platform. `known` are the sources before it.
pub fn expand(declared: &DeclaredSource, os: &Os, platform: Platform, known: &[Source]) -> Result<Source, Diagnostic> {
    let keys = &declared.spec;
    let invalid = |why: String| Diagnostic::error(Code::SourceInvalid, why).at(&keys.at);
    let (mut line, mut trust) = match &keys.kind {
        SourceKind::Own { name, url, suite } => (line(name, url, suite, &["main"]).map_err(invalid)?, Trust::Base),
        SourceKind::Preset { preset, name, url, suite } => {
            let (mut line, trust) = preset_line(*preset, url.as_ref(), os, platform, known).map_err(invalid)?;
            line.name = name.clone().unwrap_or(line.name);
            line.url = url.clone().unwrap_or(line.url);
            line.suite = suite.clone().unwrap_or(line.suite);
            (line, trust)
        }
    };
    if line.is_flat() || !keys.components.is_empty() {
        line.components = keys.components.clone();
    }
    if let Some(keyring) = &declared.keyring {
        (trust, line.signed_by) = (Trust::Keys(keyring.clone()), None);
    }
    let mut source = Source { in_base: false, ..Source::new(line, trust, Some(&keys.at)) };
    source.snapshots = keys.snapshots.clone().or(source.snapshots);
    Ok(source)
}

fn preset_line(
    preset: Preset,
    own_url: Option<&Address>,
    os: &Os,
    platform: Platform,
    known: &[Source],
) -> Result<(SourceLine, Trust), String> {
    let (name, codename) = (&preset.to_string(), &os.codename);
    if let Some(id) = distribution(preset).filter(|id| os.id != *id) {
        return Err(format!("the preset `{name}` is for {id}, and the base is {os}"));
    }
    let published = |url: String, fingerprint| Trust::Published { urls: vec![url], fingerprint };
    match preset {
        Preset::Llvm(major) => Ok((
            line(
                name,
                &format!("https://apt.llvm.org/{codename}"),
                &format!("llvm-toolchain-{codename}-{major}"),
                &["main"],
            )?,
            published(
                "https://apt.llvm.org/llvm-snapshot.gpg.key".to_owned(),
                "6084F3CF814B57C1CF12EFD515CF4D18AF4F7421",
            ),
        )),
        Preset::Deadsnakes => {
            const KEY: &str = "F23C5A6CF475977595C89F51BA6932366A755776";
            Ok((
                line(name, "https://ppa.launchpadcontent.net/deadsnakes/ppa/ubuntu", codename, &["main"])?,
                published(format!("https://keyserver.ubuntu.com/pks/lookup?op=get&search=0x{KEY}"), KEY),
            ))
        }
        Preset::NvidiaCuda => {
            let machine = if platform == Platform::Arm64 { "sbsa" } else { "x86_64" };
            let own = format!("{}{}", os.id, os.version.replace('.', ""));
            // Another address may be another release's repository, which has that release's key, or a mirror without the key.
            let repository = own_url.and_then(|url| any_nvidia_repository(url)).unwrap_or(&own);
            let url = format!("{NVIDIA}/{repository}/{machine}");
            let special = NVIDIA_KEYS.iter().find(|(theirs, ..)| *theirs == repository);
            let (file, fingerprint) = special.map_or(NVIDIA_KEY, |(_, file, fingerprint)| (file, fingerprint));
            let file = format!("{file}.pub");
            let urls = own_url.map(|url| url.join(&file)).into_iter().chain([format!("{url}/{file}")]).collect();
            Ok((line(name, &url, "/", &[])?, Trust::Published { urls, fingerprint }))
        }
        Preset::DebianNonFree | Preset::DebianBackports => {
            // The base's own Debian source decides the address, so that apt sees one archive.
            let main = known.iter().find(|source| *source.line.suite == **codename).map(|source| &source.line);
            let (repository, url) = main.map_or(("debian", DEBIAN), |line| (&line.name, &line.url));
            let line = match preset {
                Preset::DebianBackports => debian(repository, url, &format!("{codename}-backports"), &["main"])?,
                _ => debian(repository, url, codename, &["contrib", "non-free", "non-free-firmware"])?,
            };
            Ok((line, Trust::Debian))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidia_has_a_key_for_each_newer_release() {
        let key = |id: &str, version: &str| {
            let os = Os { id: id.to_owned(), version: version.to_owned(), codename: "any".to_owned() };
            match preset_line(Preset::NvidiaCuda, None, &os, Platform::Amd64, &[]).unwrap().1 {
                Trust::Published { urls, fingerprint } => {
                    (urls[0].split("/repos/").nth(1).unwrap().to_owned(), &fingerprint[32..])
                }
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(key("ubuntu", "22.04"), ("ubuntu2204/x86_64/3bf863cc.pub".to_owned(), "3BF863CC"));
        assert_eq!(key("ubuntu", "26.04"), ("ubuntu2604/x86_64/60DF8A40.pub".to_owned(), "60DF8A40"));
        assert_eq!(key("debian", "13"), ("debian13/x86_64/8793F200.pub".to_owned(), "8793F200"));
    }

    #[test]
    fn archives_and_ppas_have_a_snapshot_service() {
        let service = |url: &str| snapshot_service(&url.parse().unwrap()).map(|service| service.to_string());
        assert_eq!(service("http://ports.ubuntu.com/ubuntu-ports").unwrap(), "https://snapshot.ubuntu.com/ubuntu");
        assert_eq!(
            service("https://ppa.launchpadcontent.net/deadsnakes/ppa/ubuntu").unwrap(),
            "https://snapshot.ppa.launchpadcontent.net/deadsnakes/ppa/ubuntu"
        );
        assert_eq!(service("https://apt.example.com/ubuntu"), None);
    }
}
