//! The cache's size, and pruning it.

use std::time::Duration;

use anyhow::Result;

use super::Context;
use crate::cache::Area;
use crate::host::console;
use crate::model::{Reference, Size};

pub struct Usage {
    /// Each area's name, number of files and size.
    pub areas: Vec<(&'static str, usize, u64)>,
    /// pinforge's own images in the engine.
    pub images: usize,
}

pub struct Pruned {
    pub bytes: u64,
    pub images: usize,
}

pub fn usage(context: &Context) -> Result<Usage> {
    let cache = &context.fetcher.cache;
    let areas = Area::SHOWN.iter().map(|area| cache.measure(*area).map(|(files, bytes)| (area.name(), files, bytes)));
    Ok(Usage { areas: areas.collect::<Result<_, _>>()?, images: cache.old_images(Duration::ZERO)?.len() })
}

/// Removes what has not been used for `age`, and then the oldest downloads and layers that exceed `size`.
pub fn prune(context: &Context, age: Duration, size: Option<Size>) -> Result<Pruned> {
    let cache = &context.fetcher.cache;
    let (mut images, old) = (0, cache.old_images(age)?);
    match (!old.is_empty()).then(|| context.engine.get()) {
        Some(Ok(engine)) => {
            engine.sweep()?;
            for hash in old.iter().filter(|hash| engine.untag(&Reference::layer(hash)) && engine.remove_volume(hash)) {
                fs_err::remove_file(cache.path(Area::Images, hash))?;
                images += 1;
            }
        }
        Some(Err(absent)) => console::status("Keeping", format!("the images: {absent}")),
        None => {}
    }
    let old = Area::SHOWN.iter().map(|area| cache.prune(*area, age)).sum::<Result<u64>>()?;
    let over = size.map_or(Ok(0), |size| cache.shrink(&[Area::Files, Area::Layers], size.0.unsigned_abs()))?;
    Ok(Pruned { bytes: old + over, images })
}
