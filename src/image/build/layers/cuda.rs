//! The layer of links that gathers a CUDA toolkit.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use super::LayerTask;
use super::draft::ImageDraft;
use super::store::Layers;
use crate::formats::archive::clean_path;
use crate::formats::archive::{Access, EPOCH, Stat, Tree};

impl LayerTask<'_> {
    /// What the gathering script would make. With no engine, the toolkit's files are all in the host's own layers.
    pub(super) fn cuda_links(&self, image: &ImageDraft, below: &Tree) -> Result<Layers> {
        let gathering = self.plan.locked.layout.gathering().context("there is no toolkit to gather")?;
        if gathering.is_of_debian {
            return Err(self.needs_engine("the script that gathers Debian's CUDA toolkit"));
        }
        let (store, mut paths) = (&self.maker.store, BTreeSet::new());
        for layer in &image.layers {
            for entry in tar::Archive::new(fs_err::File::open(store.path(layer))?).entries_with_seek()? {
                paths.insert(clean_path(&String::from_utf8_lossy(&entry?.path_bytes())));
            }
        }
        let stat = Stat { access: Access { mode: 0o777, uid: 0, gid: 0 }, time: EPOCH };
        store.write(&self.operation.description, below, None, |layer| {
            for folder in ["bin", "include", "lib64"] {
                layer.folder(&format!("{}/{folder}", gathering.home))?;
            }
            for (path, target) in gathering.links_among(&paths) {
                layer.link(&format!("{}/{path}", gathering.home), stat, &target)?;
            }
            Ok(())
        })
    }
}
