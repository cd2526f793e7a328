//! The layers that are only files of the project's or of a download: tools, copies, and the image's part of the lock.

use anyhow::{Context as _, Result};

use super::stored::Layers;
use super::{LayerTask, unreadable};
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::archive::{Access, EPOCH, LayerWriter, Stat, Tree, ancestors};
use crate::image::render;
use crate::model::{Content, Files};

/// Files that go to one place in the image.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub description: &'a str,
    pub files: &'a Files,
    /// They are what a folder holds, and not one file.
    pub is_folder: bool,
    /// Absolute.
    pub dest: &'a str,
    /// The numbers of the user and the group.
    pub owner: (u32, u32),
    /// In place of each file's own.
    pub mode: Option<u32>,
}

impl LayerTask<'_> {
    pub(super) fn tools(&self, below: &Tree) -> Result<Layers> {
        let (store, mut below, mut layers) = (&self.maker.store, below.clone(), Layers::new());
        // One may go into a folder or through a link that the one before it has made.
        for tool in self.plan.tools() {
            if tool.tool.strip.is_none() && below.is_folder(&tool.dest()) {
                let message = format!("the tool `{}` is one file, and {} is a folder", tool.tool.name, tool.dest());
                let help = "end `dest` in a slash to put the file into that folder";
                return Err(Diagnostic::error(Code::SpecInvalid, message).help(help).at(&tool.tool.at).into());
            }
            let key = records::ToolLayers { tool: &tool.line(), below: below.unusual_paths_to_and_in(&tool.dest()) };
            let made = store.remember(&key, || {
                self.announce();
                let (file, description) = (self.file(tool.sha256)?, format!("the tool {}", tool.tool.name));
                store.write(&description, &below, None, |layer| {
                    tool.write(&file, layer).map_err(unreadable(&description))
                })
            })?;
            made.iter().for_each(|layer| below.apply(&layer.shape));
            layers.extend(made);
        }
        Ok(layers)
    }

    /// As a Dockerfile's COPY.
    pub(super) fn copy(&self, placement: &Placement, below: &Tree) -> Result<Layers> {
        let (Placement { description, files, is_folder, dest, owner: (uid, gid), mode }, store) =
            (*placement, &self.maker.store);
        let is_into_folder = is_folder || dest.ends_with('/') || dest.ends_with("/.") || below.is_folder(dest);
        let dest = &crate::formats::archive::clean_path(dest);

        let access = |mode: u32| Access { mode, uid: uid.into(), gid: gid.into() };
        let mut above: Vec<&str> = ancestors(dest).chain(is_into_folder.then_some(&**dest)).collect();
        above.retain(|folder| below.at(folder).is_none());
        let key = records::CopyLayers {
            files,
            dest,
            is_into_folder,
            owner: (uid, gid),
            mode,
            new_folders: &above,
            below: below.unusual_paths_to_and_in(dest),
            description,
        };
        store.remember(&key, || {
            self.announce();
            let fill = |layer: &mut LayerWriter| {
                above.iter().try_for_each(|folder| layer.folder_with(folder, |_| access(0o755)))?;
                is_into_folder.then(|| layer.folder(dest)).transpose()?;
                files.iter().try_for_each(|(path, content)| {
                    let access = access(mode.unwrap_or(content.mode()));
                    add(layer, &if is_into_folder { format!("{dest}/{path}") } else { dest.clone() }, content, access)
                })
            };
            store.write(description, below, None, |layer| fill(layer).map_err(unreadable(description)))
        })
    }
}

fn add(layer: &mut LayerWriter, path: &str, content: &Content, access: Access) -> Result<()> {
    let stat = Stat { access, time: EPOCH };
    match content {
        Content::Folder { .. } => layer.folder_with(path, |_| access)?,
        Content::Link(target) => layer.link(path, stat, target.to_str().context("a link's target is not UTF-8")?)?,
        Content::Text { text, .. } => layer.bytes(path, stat, text)?,
        Content::Project { path: own, sha256, .. } => {
            let (size, bytes) = render::open_planned(own, sha256)?;
            layer.file(path, stat, size, bytes)?;
        }
        _ => anyhow::bail!("{path} is no file of the project"),
    }
    Ok(())
}
