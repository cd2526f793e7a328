//! What a base image's rpm and dnf know: its packages, sources, keys, modules and settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::relation::Capability;
use super::source::{Place, Source};
use super::{Package, database};
use crate::container::oci::ImageFiles;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::openpgp::Keyring;
use crate::formats::shell;
use crate::model::{Platform, Variables, without_credentials};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct System {
    /// It has the program, which a distroless image lacks.
    pub has_rpm: bool,
    /// dnf's `$releasever`, such as `9`.
    pub release: String,
    /// The platform that modules must be for, such as `el9`.
    pub platform: String,
    pub takes_weak: bool,
    pub takes_docs: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    /// The lines of dnf's versionlock plug-in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub version_locks: Vec<String>,
    /// The stream of each module that is enabled, and an empty one for each that is disabled.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub modules: BTreeMap<String, String>,
    /// Those that are disabled too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Those of dnf's variables whose values the sources' addresses show anyway. Any other may be a secret.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: Variables,
    /// Why each of the other enabled sources cannot be used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Armoured, by fingerprint.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, String>,
    pub packages: Vec<Package>,
}

type Section = BTreeMap<String, String>;

/// The sections of one of dnf's files. An indented line goes on with the value before it.
fn sections(text: &str) -> Vec<(String, Section)> {
    let (mut all, mut key) = (Vec::<(String, Section)>::new(), String::new());
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let name = line.trim().strip_prefix('[').and_then(|rest| rest.split(']').next());
        match (name, line.split_once('='), all.last_mut()) {
            (Some(name), ..) => all.push((name.trim().to_owned(), Section::new())),
            (_, _, Some((_, own))) if line.starts_with([' ', '\t']) && own.contains_key(&key) => {
                own.entry(key.clone()).and_modify(|value| *value += line);
            }
            (_, Some((name, value)), Some((_, own))) => {
                key = name.trim().to_lowercase();
                own.insert(key.clone(), value.trim().to_owned());
            }
            _ => {}
        }
    }
    all
}

fn words<'a>(section: &'a Section, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = keys.iter().filter_map(|key| section.get(*key));
    values.flat_map(|value| value.split([' ', ',', '\t'])).filter(|word| !word.is_empty())
}

fn is_on(section: &Section, key: &str) -> Option<bool> {
    Some(["1", "yes", "true", "on"].contains(&&*section.get(key)?.to_lowercase()))
}

/// dnf's variables. Those of its architecture cannot be set.
fn variables(files: &ImageFiles, image: &Variables, release: &str, platform: Platform) -> Variables {
    let mut all = Variables::from([("releasever".to_owned(), release.to_owned())]);
    for (path, text) in files.texts_in("etc/yum/vars/").chain(files.texts_in("etc/dnf/vars/")) {
        all.insert(
            path.rsplit('/').next().unwrap_or(path).to_owned(),
            text.lines().next().unwrap_or("").trim().to_owned(),
        );
    }
    all.extend(
        image.iter().filter_map(|(name, value)| Some((name.strip_prefix("DNF_VAR_")?.to_owned(), value.clone()))),
    );
    let release = all.get("releasever").cloned().unwrap_or_default();
    let (major, minor) = release.split_once('.').unwrap_or((&release, ""));
    let own = [
        ("arch", platform.machine()),
        ("basearch", platform.machine()),
        ("releasever_major", major),
        ("releasever_minor", minor),
    ];
    all.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
    all
}

/// A variable without a value in a source's address. A list of mirrors does without those in its query.
fn unset_in_address(section: &Section, variables: &Variables) -> Option<String> {
    let address = words(section, &["baseurl", "metalink", "mirrorlist"]).next()?.split('?').next()?;
    let mut unset = None;
    shell::expand(address, &mut |name| {
        unset = unset.take().or_else(|| (!variables.contains_key(name)).then(|| name.to_owned()));
        None
    });
    unset
}

fn key_files(section: &Section) -> impl Iterator<Item = &str> {
    words(section, &["gpgkey"]).filter_map(|url| url.strip_prefix("file://"))
}

fn repositories(files: &ImageFiles) -> Vec<(String, Section)> {
    let own = files.texts_in("etc/yum.repos.d/").filter(|(path, _)| path.ends_with(".repo")).map(|(_, text)| text);
    own.chain(files.text("etc/dnf/dnf.conf"))
        .flat_map(|text| sections(&text))
        .filter(|(name, _)| name != "main")
        .collect()
}

fn main_settings(files: &ImageFiles) -> Section {
    let all = files.text("etc/dnf/dnf.conf").map_or(Vec::new(), |text| sections(&text));
    all.into_iter().find(|(name, _)| name == "main").map(|(_, own)| own).unwrap_or_default()
}

impl System {
    /// `None` if the image has no database of rpm's. `variables` are the image's own.
    pub fn read(files: &ImageFiles, image: &Variables, platform: Platform) -> Option<Result<Self, String>> {
        Some(database::condensed(files)?.map(|contents| Self::of(contents, files, image, platform)))
    }

    /// The key files that its sources name.
    pub fn key_paths(files: &ImageFiles) -> Vec<String> {
        repositories(files).iter().flat_map(|(_, own)| key_files(own)).map(str::to_owned).collect()
    }

    /// Whether the image's settings answer dnf's questions.
    pub fn assumes_yes(files: &ImageFiles) -> bool {
        is_on(&main_settings(files), "assumeyes") == Some(true)
    }

    fn of(contents: database::Contents, files: &ImageFiles, image: &Variables, platform: Platform) -> Self {
        let os_release = files.text("etc/os-release").or_else(|| files.text("usr/lib/os-release")).unwrap_or_default();
        let of_os =
            |key: &str| Some(os_release.lines().find_map(|line| line.strip_prefix(key))?.trim().trim_matches('"'));
        let provided = contents.packages.iter().flat_map(|own| own.provides.iter()).map(Capability::of);
        let release = provided.filter(|own| own.name == "system-release(releasever)").find_map(|own| own.bound);
        let release = release.map(|(_, version)| version).or_else(|| of_os("VERSION_ID=")?.split('.').next());
        let main = main_settings(files);
        let locks = files.text("etc/dnf/plugins/versionlock.list").unwrap_or_default();
        let state = |(name, own): (String, Section)| match &**own.get("state")? {
            "enabled" => Some((name, own.get("stream")?.clone())),
            "disabled" => Some((name, String::new())),
            _ => None,
        };
        let variables = variables(files, image, release.unwrap_or_default(), platform);
        let mut system = Self {
            has_rpm: files.bytes("usr/bin/rpm").is_some(),
            release: variables.get("releasever").cloned().unwrap_or_default(),
            platform: of_os("PLATFORM_ID=").unwrap_or_default().trim_start_matches("platform:").to_owned(),
            takes_weak: is_on(&main, "install_weak_deps").unwrap_or(true),
            takes_docs: !words(&main, &["tsflags"]).any(|flag| flag == "nodocs"),
            excludes: words(&main, &["exclude", "excludepkgs"]).map(str::to_owned).collect(),
            version_locks: locks
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .map(str::to_owned)
                .collect(),
            modules: files
                .texts_in("etc/dnf/modules.d/")
                .flat_map(|(_, text)| sections(&text))
                .filter_map(state)
                .collect(),
            ..Self::default()
        };
        // rpm takes a key that it has imported for the packages of any source.
        let imported: Vec<String> = contents.keys.iter().flat_map(|key| system.add_keys(key.as_bytes())).collect();
        system.add_sources(files, &variables, &imported);
        let addresses: Vec<String> = system.sources.iter().map(|source| source.place.address().to_string()).collect();
        let is_shown = |(_, value): &(String, String)| addresses.iter().any(|address| address.contains(value));
        system.variables = variables.into_iter().filter(is_shown).collect();
        system.packages = contents.packages;
        system
    }

    /// The sources, with their keys, that `files` of a package add to this image.
    pub(super) fn added_by(&self, files: &ImageFiles, platform: Platform) -> Self {
        let mut all = self.variables.clone();
        all.extend(variables(files, &Variables::new(), &self.release, platform));
        let mut added = Self::default();
        added.add_sources(files, &all, &[]);
        added
    }

    fn add_sources(&mut self, files: &ImageFiles, variables: &Variables, imported: &[String]) {
        for (name, section) in repositories(files) {
            let filled = |value: &String| shell::expand(value, &mut |name| variables.get(name).cloned());
            let source = match unset_in_address(&section, variables) {
                Some(variable) => Err(format!("its address needs the variable `{variable}`")),
                None => {
                    let section = section.iter().map(|(key, value)| (key.clone(), filled(value))).collect();
                    self.source(&filled(&name), &section, imported, files)
                }
            };
            match source {
                Ok(source) if self.sources.iter().all(|known| known.name != source.name) => self.sources.push(source),
                Err(why) if is_on(&section, "enabled") != Some(false) => {
                    self.left_out.push(format!("`{name}`, since {why}"))
                }
                _ => {}
            }
        }
    }

    /// Gives their fingerprints. A file with no key gives none, which is told for the source that needs one.
    fn add_keys(&mut self, bytes: &[u8]) -> Vec<String> {
        let keyring = Keyring::parse(bytes).unwrap_or_default();
        self.keys.extend(keyring.fingerprints().into_iter().map(|own| (own.clone(), keyring.only(&[&own]).armoured())));
        keyring.fingerprints()
    }

    fn source(
        &mut self,
        name: &str,
        section: &Section,
        imported: &[String],
        files: &ImageFiles,
    ) -> Result<Source, String> {
        let address =
            |url: &str| without_credentials(url).parse().map_err(|_| "its address is not one of HTTP".to_owned());
        let first = |key: &str| section.get(key)?.split_whitespace().next();
        let place = match (words(section, &["baseurl"]).next(), first("metalink").or(first("mirrorlist"))) {
            (Some(url), _) if url.contains('?') => {
                return Err("its address has a query, which would reach the lock".to_owned());
            }
            (Some(url), _) => Place::Url(address(url)?),
            (None, Some(url)) => Place::Mirrors(address(url)?),
            (None, None) => return Err("it has no address".to_owned()),
        };
        let mut keys: Vec<String> =
            key_files(section).filter_map(|path| files.bytes(path)).flat_map(|key| self.add_keys(&key)).collect();
        let key_urls: Vec<_> = words(section, &["gpgkey"]).filter_map(|url| address(url).ok()).collect();
        keys.extend_from_slice(imported);
        keys.sort();
        keys.dedup();
        if keys.is_empty() && key_urls.is_empty() {
            return Err("the image has no key for it".to_owned());
        }
        let owned = |keys: &[&str]| words(section, keys).map(str::to_owned).collect();
        Ok(Source {
            enabled: is_on(section, "enabled").unwrap_or(true),
            priority: first("priority").and_then(|own| own.parse().ok()),
            cost: first("cost").and_then(|own| own.parse().ok()),
            excludes: owned(&["exclude", "excludepkgs"]),
            includes: owned(&["includepkgs"]),
            module_hotfixes: is_on(section, "module_hotfixes").unwrap_or(false),
            signs_metadata: is_on(section, "repo_gpgcheck").unwrap_or(false),
            keys,
            key_urls,
            ..Source::new(super::package::is_word(name).then_some(name).ok_or("its name has odd characters")?, place)
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.packages.iter().any(|package| package.name == name)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        self.left_out.iter().map(|why| {
            Diagnostic::warning(Code::SourceInvalid, format!("the image's source {why}, is left out"))
                .help("declare it under `rpm.sources`, with its key")
        })
    }
}
