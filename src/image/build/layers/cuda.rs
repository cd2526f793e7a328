//! The layer of links that gathers a CUDA toolkit.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use super::LayerTask;
use super::draft::ImageDraft;
use super::stored::Layers;
use crate::cache::records;
use crate::formats::archive::{Access, EPOCH, Stat, Tree};

impl LayerTask<'_> {
    /// What the gathering script would make. With no engine, the toolkit's files are all in the host's own layers.
    pub(super) fn cuda_links(&self, image: &ImageDraft, below: &Tree) -> Result<Layers> {
        let gathering = self.plan.locked.layout.gathering().context("there is no toolkit to gather")?;
        if gathering.is_of_debian {
            return Err(self.needs_engine("the script that gathers Debian's CUDA toolkit"));
        }
        let (store, fetcher, mut paths) = (&self.maker.store, self.maker.locator.fetcher, BTreeSet::new());
        for layer in &image.layers {
            let read = || {
                let mut tree = Tree::default();
                tree.apply_archive(std::io::BufReader::with_capacity(1 << 20, layer.plain(fetcher)?.open()?))?;
                Ok(tree.0.into_keys().collect::<Vec<String>>())
            };
            paths.extend(fetcher.cache.remember(&records::LayerPaths { layer: &layer.sha256 }, read)?);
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
