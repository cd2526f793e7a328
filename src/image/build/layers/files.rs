//! The layers that are only files of the project's or of a download: tools, copies, and the image's part of the lock.

use std::io::BufReader;

use anyhow::{Context as _, Result};

use super::store::Layers;
use super::{Task, Unable, unreadable};
use crate::formats::archive::{Access, LayerWriter, Stat, Tree};
use crate::model::Content;

impl Task<'_> {
    pub(super) fn tools(&self, below: &Tree) -> Result<Layers> {
        let (store, mut below, mut layers) = (&self.assembler.store, below.clone(), Layers::new());
        // One may go into a folder or through a link that the one before it has made.
        for tool in self.plan.target.tools() {
            let made = store.remember(
                &(tool.line(), below.bearing_on_all_in(&tool.dest()), below.is_folder(&tool.dest())),
                || {
                    self.announce();
                    if tool.tool.strip.is_none() && below.is_folder(&tool.dest()) {
                        return Err(Unable(format!("{} is a folder", tool.dest())).into());
                    }
                    let (file, description) = (self.file(tool.sha256)?, format!("the tool {}", tool.tool.name));
                    store.write(&description, &below, None, |layer| {
                        tool.write(&file, layer).map_err(unreadable(&description))
                    })
                },
            )?;
            made.iter().for_each(|layer| below.apply(&layer.shape));
            layers.extend(made);
        }
        Ok(layers)
    }

    /// As a Dockerfile's COPY of the stage's inputs. `src` is a folder if it ends in a slash.
    pub(super) fn copy(&self, description: &str, src: &str, dest: &str, below: &Tree) -> Result<Layers> {
        let (store, inputs) = (&self.assembler.store, &self.stage.inputs);
        let (folder, name) = src.rsplit_once('/').context("a copy has no folder")?;
        let is_into = name.is_empty() || dest.ends_with('/') || dest.ends_with("/.") || below.is_folder(dest);
        let own = || {
            inputs.iter().filter_map(|(path, content)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, content)))
        };
        let dest = crate::container::oci::clean_path(dest);
        store.remember(
            &(own().collect::<Vec<_>>(), description, &dest, is_into, below.bearing_on_all_in(&dest)),
            || {
                self.announce();
                let fill = |layer: &mut LayerWriter| {
                    is_into.then(|| layer.folder(&dest)).transpose()?;
                    own().try_for_each(|(path, content)| {
                        add(layer, &if is_into { format!("{dest}/{path}") } else { dest.clone() }, content)
                    })
                };
                store.write(description, below, None, |layer| fill(layer).map_err(unreadable(description)))
            },
        )
    }
}

fn add(layer: &mut LayerWriter, path: &str, content: &Content) -> Result<()> {
    let stat = Stat::plain(content.mode());
    match content {
        Content::Folder => layer.folder_with(path, |_| Access::FOLDER)?,
        Content::Link(target) => layer.link(path, stat, target.to_str().context("a link's target is not UTF-8")?)?,
        Content::Text { text, .. } => layer.bytes(path, stat, text)?,
        Content::Project { path: own, .. } => {
            let file = fs_err::File::open(own)?;
            layer.file(path, stat, file.metadata()?.len(), BufReader::new(file))?;
        }
        _ => anyhow::bail!("{path} is no file of the project"),
    }
    Ok(())
}
