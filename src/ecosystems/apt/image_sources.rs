//! The apt sources that an image must be given, and the stage that writes them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{DeclaredSource, Source, Trust, preset};
use crate::diagnostic::Diagnostic;
use crate::ecosystems::Install;
use crate::model::{Os, Platform, Release, distinct, slug, wording};
use crate::spec::SourceKind;

const SCRIPT: &str = "setup.sources.sh";

/// A source as setup.sources.sh writes it. `url` and `suite` may name the variables of /etc/os-release.
#[derive(serde::Serialize)]
pub struct WrittenSource {
    name: String,
    /// The stem of its file in the image.
    file: String,
    /// The build argument that overrides `url`.
    argument: String,
    url: String,
    suite: String,
    components: String,
    signed_by: String,
    /// The armoured key to install, and where.
    #[serde(skip)]
    key: Option<String>,
    key_path: Option<String>,
    /// Where to fetch the key, when no lock holds it.
    key_url: Option<String>,
    /// Which of NVIDIA's keys that is depends on the release.
    #[serde(skip)]
    picks_key: bool,
}

/// What follows `PINFORGE_SOURCE_` in the build argument of each source's name.
pub fn variables(sources: &[Source]) -> BTreeMap<&str, String> {
    let names = || sources.iter().map(|source| &*source.line.name);
    let short = distinct(names().map(|name| (name.to_owned(), name.replace(['.', '-', '+'], "_"))));
    names().zip(short.iter().map(|short| short.to_uppercase())).collect()
}

pub fn argument(variable: &str) -> String {
    format!("PINFORGE_SOURCE_{variable}")
}

fn written(
    sources: &[Source],
    published: impl Fn(&str) -> Option<String>,
) -> impl Iterator<Item = (&Source, WrittenSource)> {
    let stem = |source: &Source| {
        let line = &source.line;
        let words = format!("{} {} {}", line.name, line.suite, line.components.first().map_or("", |first| first));
        (words.clone(), slug(&words.replace(MARKS[2].0, "")))
    };
    let (files, variables) = (distinct(sources.iter().map(stem)), variables(sources));
    sources.iter().zip(files).filter(|(source, _)| !source.in_base).map(move |(source, file)| {
        let line = &source.line;
        let path = format!("/etc/apt/keyrings/pinforge-{}.asc", line.name);
        let (key, key_url, signed_by) = match &source.trust {
            Trust::Keys(keyring) => (Some(keyring.armoured()), None, path.clone()),
            Trust::Published { urls, fingerprint } => match published(fingerprint) {
                Some(key) => (Some(key), None, path.clone()),
                None => (None, urls.first().cloned(), format!("{path} {fingerprint}")),
            },
            Trust::Debian | Trust::Base => (None, None, wording::join(&line.signed_by, "")),
        };
        let written = WrittenSource {
            name: line.name.to_string(),
            file,
            argument: argument(&variables[&*line.name]),
            url: line.url.to_string(),
            suite: line.suite.to_string(),
            components: wording::join(&line.components, " "),
            signed_by,
            key_path: (key.is_some() || key_url.is_some()).then_some(path),
            key,
            key_url,
            picks_key: false,
        };
        (source, written)
    })
}

/// `keys` are the presets', by fingerprint.
pub fn locked(sources: &[Source], keys: &BTreeMap<String, String>) -> Vec<WrittenSource> {
    let with_bases_key = |(source, mut written): (&Source, WrittenSource)| {
        // apt refuses two lines for one suite that differ in Signed-By, so the base's value holds.
        if let Some(theirs) =
            sources.iter().find(|other| matches!(other.trust, Trust::Base) && other.line.is_same_suite(&source.line))
        {
            written.signed_by = wording::join(&theirs.line.signed_by, "");
            let is_trusted_for_all = written.key.is_some() && written.signed_by.is_empty();
            written.key_path =
                is_trusted_for_all.then(|| format!("/etc/apt/trusted.gpg.d/pinforge-{}.asc", written.name));
        }
        (!written.signed_by.contains('\n')).then_some(written)
    };
    written(sources, |fingerprint| keys.get(fingerprint).cloned()).filter_map(with_bases_key).collect()
}

/// Stand-ins for a release that is not known, which are valid in an address, and the variables that replace them.
const MARKS: [(&str, &str); 3] =
    [("0id0", "${ID}"), ("0version0", "${release}"), ("0codename0", "${VERSION_CODENAME}")];

/// Without a lock an image has not been read, so presets take its release from /etc/os-release when the script runs.
pub fn unlocked(
    declared: &[DeclaredSource],
    release: Option<Release>,
    platform: Platform,
) -> Result<Vec<WrittenSource>, Diagnostic> {
    let expand = |declared: &DeclaredSource| {
        let id = if let SourceKind::Preset { preset, .. } = declared.spec.kind {
            preset::distribution(preset)
        } else {
            None
        };
        let unknown = || Os {
            id: id.unwrap_or(MARKS[0].0).to_owned(),
            version: MARKS[1].0.to_owned(),
            codename: MARKS[2].0.to_owned(),
        };
        preset::expand(declared, &release.map_or_else(unknown, Release::os), platform, &[])
    };
    let sources = declared.iter().map(expand).collect::<Result<Vec<_>, _>>()?;
    let with_variables = |(source, mut written): (&Source, WrittenSource)| {
        let (usual, fingerprint) = preset::NVIDIA_KEY;
        written.picks_key = matches!(&source.trust, Trust::Published { urls, fingerprint: theirs } if *theirs == fingerprint && urls.iter().any(|url| url.contains(MARKS[1].0)));
        if written.picks_key {
            written.key_url = written.key_url.map(|url| url.replace(usual, &format!("${{nvidia_key:-{usual}}}")));
            written.signed_by.extend(preset::NVIDIA_KEYS.iter().map(|(.., fingerprint)| format!(" {fingerprint}")));
        }
        for value in [&mut written.url, &mut written.suite].into_iter().chain(&mut written.key_url) {
            *value = MARKS.iter().fold(value.clone(), |value, (mark, variable)| value.replace(mark, variable));
        }
        written
    };
    Ok(written(&sources, |_| None).map(with_variables).collect())
}

/// `None` if there are no sources to write.
pub fn install(sources: &[WrittenSource], is_locked: bool) -> Option<Install> {
    let mut install = Install::new("the apt sources".to_owned(), SCRIPT);
    for source in sources {
        if let (Some(key), Some(_)) = (&source.key, &source.key_path) {
            install.add_text(format!("keys/{}.asc", source.name), key.clone());
            install.script.mounts = vec!["keys".to_owned()];
        }
    }
    let arguments: BTreeSet<&String> = sources.iter().map(|source| &source.argument).collect();
    install.script.build_arguments = arguments.into_iter().cloned().collect();
    let needs_certificates =
        !is_locked && sources.iter().any(|source| source.url.starts_with("https:") || source.key_url.is_some());
    let choices = if sources.iter().any(|source| source.picks_key) { &preset::NVIDIA_KEYS[..] } else { &[] };
    let nvidia_keys: Vec<_> =
        choices.iter().map(|(repository, key, _)| json!({"repository": repository, "key": key})).collect();
    install.script.values =
        json!({"sources": sources, "needs_certificates": needs_certificates, "nvidia_keys": nvidia_keys});
    (!sources.is_empty()).then_some(install)
}
