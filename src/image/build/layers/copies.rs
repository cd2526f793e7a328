//! The layer of a `copy` step: from the project, or from another environment's image.

use std::io::BufReader;

use anyhow::{Context as _, Result};

use super::capture::ENGINES;
use super::draft::ImageDraft;
use super::files::Placement;
use super::stored::Layers;
use super::{LayerTask, unreadable};
use crate::cache::records;
use crate::container::engine::{Container, ContainerSpec, Image};
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::archive::{self, Access, LayerWriter, Stat, Tree, ancestors, clean_path, is_below};
use crate::formats::shell::Glob;
use crate::image::plan::steps::{Copy, CopySource};
use crate::model::{FileMode, limits};
use crate::project::Target;

/// The finished images of the environments that a plan copies from.
pub type Copied = [(Target, Image)];

/// Where a copy from an image goes, and what it changes of its files.
struct Destination<'a> {
    path: &'a str,
    /// A single file keeps its name in the folder `path`.
    is_folder: bool,
    owner: Option<(u32, u32)>,
    mode: Option<u32>,
}

/// The number that a line of /etc/passwd or /etc/group gives to `name`.
fn number_in(table: &str, name: &str) -> Option<u32> {
    table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
}

impl LayerTask<'_> {
    pub(super) fn copy_step(&self, copy: &Copy, image: &ImageDraft, below: &Tree, copied: &Copied) -> Result<Layers> {
        let (dest, description) = (&image.absolute(&copy.dest), &self.operation.description);
        let owner = copy
            .ownership
            .owner
            .as_ref()
            .map(|name| copy.ownership.ids().map_or_else(|| self.look_up(name, image), Ok))
            .transpose()?;
        let mode = copy.ownership.mode.as_ref().map(FileMode::bits);
        match &copy.source {
            CopySource::File(files) | CopySource::Folder(files) => {
                let is_folder = matches!(copy.source, CopySource::Folder(_));
                self.copy(
                    &Placement { description, files, is_folder, dest, owner: owner.unwrap_or((0, 0)), mode },
                    below,
                )
            }
            CopySource::Environment { target, path } => {
                let (_, source) =
                    copied.iter().find(|(own, _)| own == target).ok_or_else(|| self.needs_engine(description))?;
                let is_folder = dest.ends_with('/') || dest.ends_with("/.") || below.is_folder(dest);
                self.copy_from(source, path, &Destination { path: &clean_path(dest), is_folder, owner, mode }, below)
            }
        }
    }

    /// As in a Dockerfile, a user with no group gets the group of the user's number.
    fn look_up(&self, owner: &str, image: &ImageDraft) -> Result<(u32, u32)> {
        if !self.maker.has_engine {
            return Err(self.needs_engine(&format!("the search for the user `{owner}`")));
        }
        self.maker.locator.fetcher.cache.remember(&records::OwnerIds { layers: image.hashes(), owner }, || {
            let container = self.files_of(self.maker.load_for_work(image)?.id)?;
            let number = |name: &str, table: &str| {
                let text = container.read(table, limits::METADATA_BYTES)?.unwrap_or_default();
                let found = name.parse().ok().or_else(|| number_in(&String::from_utf8_lossy(&text), name));
                let help = "add it in an earlier step, or give the owner as numbers, such as \"1000:1000\"";
                anyhow::Ok(
                    found
                        .or((name == "root").then_some(0))
                        .ok_or_else(|| self.failure(format!("the image's {table} has no `{name}`")).help(help))?,
                )
            };
            let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
            let uid = number(user, "/etc/passwd")?;
            Ok((uid, group.map_or(Ok(uid), |group| number(group, "/etc/group"))?))
        })
    }

    fn failure(&self, why: String) -> Diagnostic {
        let message = format!("{} failed in `{}`: {why}", self.operation.description, self.plan.target);
        Diagnostic::error(Code::StepFailed, message).at(&self.operation.at)
    }

    fn files_of(&self, image: String) -> Result<Container<'_>> {
        Ok(self.maker.locator.engine.get()?.create(&ContainerSpec { image, ..ContainerSpec::default() })?)
    }

    fn copy_from(&self, source: &Image, path: &str, dest: &Destination, below: &Tree) -> Result<Layers> {
        let (store, description) = (&self.maker.store, &self.operation.description);
        let new_folders: Vec<&str> =
            ancestors(dest.path).chain([dest.path]).filter(|folder| below.at(folder).is_none()).collect();
        let key = records::ImageCopyLayers {
            source: &source.layers,
            path,
            dest: dest.path,
            owner: dest.owner,
            mode: dest.mode,
            is_into_folder: dest.is_folder,
            new_folders: &new_folders,
            below: below.unusual_paths_to_and_in(dest.path),
            description,
        };
        store.remember(&key, || {
            self.announce();
            let (container, tree) = (self.files_of(source.id.clone())?, self.maker.tree_of(self.plan, source)?);
            let paths = matching(&container, &tree, path)?;
            store.write(description, below, Some(0), |layer| {
                for path in &paths {
                    let real = archive::follow(path, |path| tree.link(path)).context("links go in a circle")?;
                    let files = container.download(&format!("/{real}"))?;
                    let files = files.ok_or_else(|| {
                        self.failure(format!("the image that it copies from has no /{path}: not found"))
                    })?;
                    let found = Found {
                        name: path.rsplit('/').next().unwrap_or(path),
                        real: &real,
                        is_folder: tree.is_folder(&real),
                    };
                    add(layer, &found, tar::Archive::new(BufReader::with_capacity(256 << 10, files)), dest)
                        .map_err(unreadable(description))?;
                }
                Ok(())
            })
        })
    }
}

/// The paths that `pattern` names in an image. As in a Dockerfile, wildcards that match nothing are no error.
fn matching(container: &Container, tree: &Tree, pattern: &str) -> Result<Vec<String>> {
    let pattern = clean_path(pattern);
    let parts: Vec<&str> = pattern.split('/').collect();
    let Some(first) = parts.iter().position(|part| part.contains(['*', '?', '['])) else { return Ok(vec![pattern]) };
    let folder = archive::follow(&parts[..first].join("/"), |path| tree.link(path)).context("links go in a circle")?;
    let (mut found, wanted) = (Vec::new(), &parts[first..]);
    let Some(files) = container.download(&format!("/{folder}"))? else { return Ok(found) };
    for entry in tar::Archive::new(BufReader::with_capacity(256 << 10, files)).entries()? {
        let inner = inner_path(&folder, &entry?.path_bytes())?;
        let names: Vec<&str> = inner.split('/').collect();
        let fits = |(pattern, name): (&&str, &&str)| Glob::new(pattern).is_some_and(|glob| glob.is_match(name));
        if !inner.is_empty() && names.len() == wanted.len() && wanted.iter().zip(&names).all(fits) {
            found.push(clean_path(&format!("{folder}/{inner}")));
        }
    }
    Ok(found)
}

/// The path below `top` of an entry in the engine's archive of `top`, whose entries start with the name of `top`.
fn inner_path(top: &str, entry: &[u8]) -> Result<String> {
    let path = archive::inner_path(entry)?;
    Ok(if top.is_empty() { path } else { path.split_once('/').map_or("", |(_, inner)| inner).to_owned() })
}

/// One file or folder that is copied.
struct Found<'a> {
    name: &'a str,
    /// With its links followed.
    real: &'a str,
    is_folder: bool,
}

fn add(
    layer: &mut LayerWriter,
    found: &Found,
    mut files: tar::Archive<impl std::io::Read>,
    dest: &Destination,
) -> Result<()> {
    let owned =
        |access: Access| dest.owner.map_or(access, |(uid, gid)| Access { uid: uid.into(), gid: gid.into(), ..access });
    let top =
        if dest.is_folder && !found.is_folder { format!("{}/{}", dest.path, found.name) } else { dest.path.to_owned() };
    for folder in ancestors(&top).chain(found.is_folder.then_some(&*top)) {
        layer.folder_with(folder, |below| below.unwrap_or(owned(Access::FOLDER)))?;
    }
    let place = |inner: &str| clean_path(&format!("{top}/{inner}"));
    for entry in files.entries()? {
        let mut entry = entry?;
        let (inner, own) = (inner_path(found.real, &entry.path_bytes())?, Stat::of(entry.header())?);
        let in_source = clean_path(&format!("{}/{inner}", found.real));
        let is_the_engines = |path: &&str| is_below(&in_source, path) && !is_below(found.real, path);
        if (inner.is_empty() && found.is_folder) || ENGINES.iter().any(is_the_engines) {
            continue;
        }
        let access = owned(Access { mode: dest.mode.unwrap_or(own.access.mode), ..own.access });
        let target = |name: &str| {
            place(if found.real.is_empty() { name } else { name.split_once('/').map_or("", |(_, inner)| inner) })
        };
        match entry.header().entry_type().is_dir() {
            true => layer.folder_with(&place(&inner), |_| access)?,
            false => layer.copy(&place(&inner), Stat { access, ..own }, &mut entry, &target)?,
        }
    }
    Ok(())
}
