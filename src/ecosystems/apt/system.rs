//! What an image's apt and dpkg know: its packages, sources, keys and preferences.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::preset::DEBIAN_KEYS;
use super::{Installed, Keyring, Preferences, Source, SourceLine, Trust, sources_list};
use crate::container::oci::ImageFiles;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::openpgp::Verifier;
use crate::model::{Number, Os};
use crate::model::{Platform, slug};

const STATUS: &str = "var/lib/dpkg/status";

/// The lock keeps all of it, so that a locked base need not be read again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct System {
    /// In the order of their names and architectures.
    pub packages: Vec<Installed>,
    pub sources: Vec<SystemSource>,
    /// The sources' keys, armoured, by fingerprint. Debian's own are built in, and not here.
    pub keys: BTreeMap<String, String>,
    /// The text of each file of preferences.
    pub preferences: Vec<String>,
    /// Why sources were left out.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SystemSource {
    #[serde(flatten)]
    pub line: SourceLine,
    /// The fingerprints of the keys that the image trusts for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
}

impl System {
    pub fn read(files: &ImageFiles, platform: Platform) -> Result<Self, String> {
        let mut system = Self::default();
        if let Some(status) = files.text(STATUS) {
            system.packages = super::installed(&status).collect::<Result<_, _>>()?;
            system.packages.sort_by(Installed::order);
        }
        for line in system.source_lines(files, platform) {
            let keyring = keyring_in(files, line.signed_by.as_deref());
            let keys: BTreeSet<String> = keyring.fingerprints().into_iter().collect();
            for fingerprint in keys.iter().filter(|fingerprint| DEBIAN_KEYS.only(&[fingerprint]).is_empty()) {
                system.keys.insert(fingerprint.clone(), keyring.only(&[fingerprint]).armoured());
            }
            system.sources.push(SystemSource { line, keys: keys.into_iter().collect() });
        }
        let is_read = |path: &str| Path::new(path).extension().is_none_or(|ending| ending == "pref");
        system.preferences =
            files.texts_in("etc/apt/preferences").filter(|(path, _)| is_read(path)).map(|(_, text)| text).collect();
        Ok(system)
    }

    /// The verifier that the base's apt depends on. A base that is yet to be bootstrapped has only its release to tell.
    pub fn verifier(&self, os: &Os) -> Verifier {
        let apt = self.packages.iter().map(|package| &package.control).find(|control| &*control.name == "apt");
        let needs = |name: &str| {
            let depends = apt.and_then(|apt| apt.fields.get("depends"));
            depends.is_some_and(|depends| depends.split([',', '|', ' ']).any(|word| word == name))
        };
        let is_new_debian =
            os.id == "debian" && Number::leading(&os.version).is_some_and(|number| number.major() >= 13);
        if needs("sqv") || (is_new_debian && !needs("gpgv")) {
            return Verifier::Sqv;
        }
        let version = apt.and_then(|apt| Number::leading(apt.version.upstream()));
        let is_at_least = |least: [u32; 2]| version.as_ref().is_some_and(|version| version.parts() >= &least[..]);
        // Ubuntu 24.04's updates, which have apt 2.8, only warn of a short RSA key.
        Verifier::Gpgv { takes_dsa: !is_at_least([2, 8]), least_rsa_bits: if is_at_least([2, 9]) { 2048 } else { 0 } }
    }

    pub fn has(&self, name: &str) -> bool {
        self.packages.iter().any(|package| *package.control.name == *name)
    }

    pub fn sources(&self) -> Vec<Source> {
        self.sources.iter().map(|source| Source::new(source.line.clone(), Trust::Base, None)).collect()
    }

    pub fn preferences(&self) -> Preferences {
        let mut preferences = Preferences::default();
        self.preferences.iter().for_each(|text| preferences.add(text));
        preferences
    }

    /// The keys that the image's apt accepts for this suite.
    pub fn keyring(&self, line: &SourceLine) -> Result<Keyring, String> {
        let mut keyring = Keyring::default();
        for fingerprint in
            self.sources.iter().filter(|source| source.line.is_same_suite(line)).flat_map(|source| &source.keys)
        {
            keyring.extend(&match self.keys.get(fingerprint) {
                Some(armoured) => Keyring::parse(armoured.as_bytes())?,
                None => DEBIAN_KEYS.only(&[fingerprint]),
            });
        }
        Ok(keyring)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let help = "if you need its packages, declare it in `apt.sources` with its key";
        self.left_out.iter().map(move |why| Diagnostic::warning(Code::SourceInvalid, why).help(help))
    }

    fn source_lines(&mut self, files: &ImageFiles, platform: Platform) -> Vec<SourceLine> {
        let mut lines = Vec::<SourceLine>::new();
        for (path, mut entry) in entries(files) {
            if !entry.architectures.is_empty() && !entry.architectures.iter().any(|arch| arch == platform.arch()) {
                continue;
            }
            for text in [&mut entry.url, &mut entry.suite] {
                *text = text.replace("$(ARCH)", platform.arch());
            }
            let stem = path.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map_or("base", |(stem, _)| stem);
            let unsigned = || Err("it is marked `trusted`, and pinforge reads only signed sources".to_owned());
            match if entry.trusted && entry.signed_by.is_none() {
                unsigned()
            } else {
                source_line(&entry, stem, &lines)
            } {
                // Ubuntu lists one suite several times, with other components each time.
                Ok(mut line) => match lines.iter_mut().find(|known| known.is_same_suite(&line)) {
                    Some(known) => {
                        line.components.retain(|one| !known.components.contains(one));
                        known.components.extend(line.components);
                    }
                    None => lines.push(line),
                },
                Err(why) => self.left_out.push(format!("a source in the base's /{path} was left out: {why}")),
            }
        }
        lines
    }
}

fn entries(files: &ImageFiles) -> impl Iterator<Item = (&str, sources_list::Entry)> {
    files
        .texts_in("etc/apt/sources.list")
        .flat_map(|(path, text)| sources_list::parse(path, &text).into_iter().map(move |entry| (path, entry)))
}

fn words(signed_by: &str) -> impl Iterator<Item = &str> {
    signed_by.split([',', ' ', '\n']).filter(|word| !word.is_empty())
}

/// The key files that the image's sources name.
pub fn key_paths(files: &ImageFiles) -> Vec<String> {
    let named: Vec<String> =
        entries(files).filter_map(|(_, entry)| entry.signed_by).filter(|key| key.starts_with('/')).collect();
    named.iter().flat_map(|list| words(list)).filter(|word| word.starts_with('/')).map(str::to_owned).collect()
}

/// The keys that an image's apt accepts for a source with this Signed-By. Like apt, it passes over a file that holds
/// no key, and the source is then told to be signed with a key that is not trusted.
pub fn keyring_in(files: &ImageFiles, signed_by: Option<&str>) -> Keyring {
    let (blocks, fingerprints): (Vec<Vec<u8>>, Vec<&str>) = match signed_by {
        Some(inline) if inline.contains("BEGIN PGP") => (vec![inline.into()], Vec::new()),
        _ => {
            let (mut paths, fingerprints): (Vec<&str>, _) =
                signed_by.into_iter().flat_map(words).partition(|word| word.starts_with('/'));
            if paths.is_empty() {
                paths.extend(
                    files
                        .paths_in("etc/apt/trusted.gpg")
                        .filter(|path| path.ends_with(".gpg") || path.ends_with(".asc")),
                );
            }
            (paths.into_iter().filter_map(|path| files.bytes(path)).collect(), fingerprints)
        }
    };
    let mut keyring = Keyring::default();
    blocks.iter().filter_map(|bytes| Keyring::parse(bytes).ok()).for_each(|keys| keyring.extend(&keys));
    if fingerprints.is_empty() { keyring } else { keyring.only(&fingerprints) }
}

/// Gives a list's entry a name, and checks it. `known` are the lines before it.
pub fn source_line(entry: &sources_list::Entry, file_stem: &str, known: &[SourceLine]) -> Result<SourceLine, String> {
    let url: crate::model::Address = crate::model::without_credentials(&entry.url).parse()?;
    if url.contains('?') {
        return Err("its address has a query, which would reach the lock".to_owned());
    }
    let last_segment = url.place().split_once('/').and_then(|(_, path)| path.rsplit('/').next());
    let stem = slug(match (file_stem, last_segment) {
        ("sources" | "debian" | "ubuntu", Some(segment)) => segment,
        _ => file_stem,
    });
    let is_taken = |name: &str| known.iter().any(|other| *other.name == *name);
    let name = match known.iter().find(|other| other.url.place() == url.place()) {
        Some(other) => other.name.clone(),
        None if is_taken(&stem) => {
            (2..).map(|number| format!("{stem}-{number}")).find(|name| !is_taken(name)).unwrap_or(stem).parse()?
        }
        None => stem.parse()?,
    };
    let components = entry.components.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
    Ok(SourceLine {
        name,
        url,
        suite: entry.suite.parse()?,
        components,
        signed_by: entry.signed_by.clone(),
        may_expire: entry.may_expire,
    })
}
