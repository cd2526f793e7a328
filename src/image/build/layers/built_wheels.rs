//! The wheels that builds from source have made, which outlast the layers that they are in.

use std::io;

use anyhow::Result;

use super::LayerTask;
use super::capture::OWN;
use crate::cache::Area;
use crate::cache::records::{self, Record};
use crate::container::engine::Container;
use crate::host::disk;
use crate::model::Sha256;

const BUILT_WHEEL: &str = "a built wheel";

impl LayerTask<'_> {
    fn kept_wheels(&self) -> impl Iterator<Item = (String, records::BuiltWheel<'_>)> {
        self.operation.action.builds().into_iter().flat_map(|builds| builds.kept_wheels())
    }

    fn kept_file(&self, record: &records::BuiltWheel) -> Option<Sha256> {
        let cache = &self.maker.locator.fetcher.cache;
        cache.recall::<Sha256>(record).filter(|sha256| cache.path(Area::Layers, sha256).exists())
    }

    /// Puts the wheels of earlier builds where the script looks for them. The script judges whether they still hold.
    pub(super) fn restore_builds(&self, container: &Container) -> Result<()> {
        let cache = &self.maker.locator.fetcher.cache;
        for (_, record) in self.kept_wheels().filter(|_| !self.maker.options.no_cache) {
            let of_team = || self.maker.store.team.recall(&record.key(), BUILT_WHEEL);
            let known = self.kept_file(&record);
            let Some(sha256) = known.or_else(of_team) else { continue };
            let file = cache.used(Area::Layers, &sha256);
            if disk::if_present(disk::sha256(&file))? == Some(sha256) {
                container
                    .unpack(&format!("/{OWN}/cache"), |out| io::copy(&mut fs_err::File::open(file)?, out).map(drop))?;
            }
        }
        Ok(())
    }

    pub(super) fn keep_builds(&self, container: &Container) -> Result<()> {
        let cache = &self.maker.locator.fetcher.cache;
        for (name, record) in self.kept_wheels() {
            let Some(mut folder) = container.download(&format!("/{OWN}/cache/{name}"))? else { continue };
            let scratch = cache.scratch()?;
            let file = scratch.path().join("wheel.tar");
            io::copy(&mut folder, &mut fs_err::File::create(&file)?)?;
            let (sha256, old) = (disk::sha256(&file)?, cache.recall::<Sha256>(&record));
            fs_err::create_dir_all(cache.folder(Area::Layers))?;
            fs_err::rename(file, cache.path(Area::Layers, &sha256))?;
            cache.record(&record, &sha256)?;
            self.maker.store.team.share(&record.key(), BUILT_WHEEL, &sha256, &[&sha256], old.as_ref() != Some(&sha256));
            if let Some(old) = old.filter(|old| *old != sha256) {
                disk::if_present(fs_err::remove_file(cache.path(Area::Layers, &old)))?;
            }
        }
        Ok(())
    }

    /// Gives the team's cache those that an earlier run has built.
    pub(super) fn share_builds(&self) {
        for (_, record) in self.kept_wheels() {
            let known = self.kept_file(&record);
            known
                .iter()
                .for_each(|sha256| self.maker.store.team.share(&record.key(), BUILT_WHEEL, sha256, &[sha256], false));
        }
    }
}
