//! The crates of a step as folders that cargo takes in place of crates.io and of repositories, with the settings that say so.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;

use super::layout::{FOLDER, Locate, TEXT, write_item};
use super::unpack::{self, Item};
use crate::formats::archive::LayerWriter;
use crate::model::{CargoRefKind, Crate, FetchForm, GitCrates, LockedGitCrates, StepFetch, limits};

const CHECKSUMS: &str = ".cargo-checksum.json";
const COMMIT: FetchForm = FetchForm::Repository { full_ref: None };

#[derive(Deserialize)]
struct Manifest {
    package: Option<Package>,
    workspace: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
}

pub(super) fn write(out: &mut LayerWriter, entries: &[StepFetch], locate: Locate) -> Result<()> {
    let mut repositories: Vec<LockedGitCrates> = Vec::new();
    for new in entries.iter().flat_map(|entry| &entry.git_crates) {
        let is_same =
            |own: &&mut LockedGitCrates| (&own.source.git, &own.source.asked) == (&new.source.git, &new.source.asked);
        let Some(known) = repositories.iter_mut().find(is_same) else {
            repositories.push(new.clone());
            continue;
        };
        ensure!(
            known.sha256 == new.sha256,
            "two Cargo.lock files of one step name different commits of {}; give each its own step",
            new.source.git
        );
        known.source.names.extend(new.source.names.iter().cloned());
    }
    let crates: Vec<&Crate> = entries.iter().flat_map(|entry| &entry.crates).collect();
    if crates.is_empty() && repositories.is_empty() {
        return Ok(());
    }
    out.folder("crates")?;
    for own in crates {
        add_published(out, own, locate).with_context(|| format!("the crate {}", own.name))?;
    }
    let mut settings = replacement("crates-io", "", "crates");
    for (number, own) in repositories.iter().enumerate() {
        let top = format!("git-crates/{number}");
        let folder =
            add_repository(out, &top, own, locate).with_context(|| format!("the crates of {}", own.source.git))?;
        settings += &replacement(&format!("repository-{number}"), &source_keys(&own.source), &folder);
    }
    Ok(out.bytes("cargo.toml", TEXT, settings)?)
}

fn replacement(source: &str, keys: &str, folder: &str) -> String {
    let folder = serde_json::Value::from(format!("{FOLDER}/{folder}"));
    format!(
        "[source.{source}]\n{keys}replace-with = \"locked-{source}\"\n[source.locked-{source}]\ndirectory = {folder}\n"
    )
}

fn source_keys(GitCrates { git, asked, .. }: &GitCrates) -> String {
    let asked = asked.iter().map(|(kind, name)| match kind {
        CargoRefKind::Branch => format!("branch = \"{name}\"\n"),
        CargoRefKind::Tag => format!("tag = \"{name}\"\n"),
        CargoRefKind::Rev => format!("rev = \"{name}\"\n"),
    });
    format!("git = \"{git}\"\n{}", String::from_iter(asked))
}

/// As `cargo vendor` lays it out.
fn add_published(out: &mut LayerWriter, Crate { name, version, sha256 }: &Crate, locate: Locate) -> Result<()> {
    let top = format!("crates/{name}-{version}");
    if out.has_written(&top)? {
        return Ok(());
    }
    out.bytes(&format!("{top}/{CHECKSUMS}"), TEXT, format!(r#"{{"files":{{}},"package":"{sha256}"}}"#))?;
    unpack::each(&locate(sha256)?, &FetchForm::Archive { strip: 1 }, &mut |path, item| {
        // A crate may have been published with such a file, or with one path twice.
        if out.has_written(&format!("{top}/{path}"))? { Ok(()) } else { write_item(out, &top, path, item) }
    })
}

/// Writes the whole commit, and returns a folder with a link to each locked crate. That folder lies in the crates'
/// workspace, so cargo finds what they inherit, and no manifest has to be rewritten.
fn add_repository(out: &mut LayerWriter, top: &str, locked: &LockedGitCrates, locate: Locate) -> Result<String> {
    // By their folders, each of which is empty or ends in a slash.
    let mut manifests: BTreeMap<String, Manifest> = BTreeMap::new();
    unpack::each(&locate(&locked.sha256)?, &COMMIT, &mut |path, item| {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        match item {
            Item::File { .. } if name == CHECKSUMS => Ok(()),
            Item::File { is_executable, size, bytes } if name == "Cargo.toml" => {
                let text = limits::read_all(bytes, limits::TEXT_BYTES)?;
                // As for cargo, a template or a test's broken manifest is no crate.
                manifests.extend(toml::from_slice(&text).ok().map(|manifest| (folder.to_owned(), manifest)));
                write_item(out, top, path, Item::File { is_executable, size, bytes: &mut &text[..] })
            }
            item => write_item(out, top, path, item),
        }
    })?;
    let mut folders = BTreeMap::new();
    for name in &locked.source.names {
        let named = manifests.iter().filter(|(_, own)| own.package.as_ref().is_some_and(|own| own.name == **name));
        let folder = named.map(|(folder, _)| folder).min_by_key(|folder| folder.matches('/').count());
        folders.insert(name, folder.with_context(|| format!("its commit has no crate {name}"))?);
    }
    let has_all = |root: &&String| folders.values().all(|folder| folder.starts_with(*root));
    let mut roots = manifests.iter().filter(|(_, own)| own.workspace.is_some()).map(|(folder, _)| folder);
    let root = roots.rfind(has_all).map_or("", String::as_str);
    for (name, folder) in folders {
        let checksums = r#"{"files":{},"package":null}"#;
        let file = Item::File { is_executable: false, size: checksums.len() as u64, bytes: &mut checksums.as_bytes() };
        write_item(out, top, &format!("{folder}{CHECKSUMS}"), file)?;
        write_item(
            out,
            top,
            &format!("{root}.locked-crates/{name}"),
            Item::Link(format!("../{}", &folder[root.len()..])),
        )?;
    }
    Ok(format!("{top}/{root}.locked-crates"))
}
