//! The image for `run` and `job`. There an editable package comes from the mounted checkout, so an image stays good
//! until a file changes that the package's build has used.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Builder, Graph};
use crate::cache::records;
use crate::container::engine::{ContainerSpec, Image};
use crate::ecosystems::python::source::{Editable, FilesUsed};
use crate::image::plan::Plan;
use crate::model::{Reference, Sha256, limits};

#[derive(Serialize, Deserialize)]
struct LastImage {
    key: Sha256,
    /// For each editable package, what its build has used and the fingerprint of that.
    packages: Vec<(FilesUsed, Sha256)>,
}

/// Those of its parents too.
pub fn editables(plan: &Plan) -> Vec<Editable<'_>> {
    let operations = plan.lineage().into_iter().flat_map(|plan| &plan.operations);
    operations.filter_map(|operation| operation.action.builds()).flat_map(|builds| builds.editables()).collect()
}

impl Builder<'_> {
    /// An image that is right for the checkout as it is now. It is built only if none is.
    pub fn for_checkout(&self, graph: &mut Graph, plan: &Arc<Plan>) -> Result<Image> {
        let (cache, editables) = (&self.locator.fetcher.cache, editables(plan));
        let checkout_key = graph.checkout_key(plan)?;
        if let Some(key) = &checkout_key
            && let Some(last) = cache.recall::<LastImage>(&records::CheckoutImage { plan: key })
            && editables.iter().zip(&last.packages).all(|(now, (used, then))| used.fingerprint(now.files) == *then)
            && let Some(image) = self.locator.engine.get()?.image(&Reference::layer(&last.key))?
        {
            cache.mark_image(&last.key)?;
            return Ok(image);
        }
        let last = graph.of(plan)?;
        let (image, _) = self.build(&last)?;
        self.note_for_checkout(checkout_key.as_ref(), plan, &last.key, &image)?;
        Ok(image)
    }

    /// Records a finished image, whose name is `key`, with what the builds of its editable packages have used.
    pub fn note_for_checkout(
        &self,
        checkout_key: Option<&Sha256>,
        plan: &Plan,
        key: &Sha256,
        image: &Image,
    ) -> Result<()> {
        let (cache, editables) = (&self.locator.fetcher.cache, editables(plan));
        let Some(record) = checkout_key.map(|plan| records::CheckoutImage { plan }) else { return Ok(()) };
        if cache.recall::<LastImage>(&record).is_some_and(|last| last.key == *key) {
            return Ok(());
        }
        let container = self
            .locator
            .engine
            .get()?
            .create(&ContainerSpec { image: image.id.clone(), ..ContainerSpec::default() })?;
        let mut packages = Vec::new();
        for editable in editables {
            // A step or a project's own template may have taken the file away, and every edit then needs a build.
            let Some(text) = container.read(&editable.report, limits::METADATA_BYTES)? else { return Ok(()) };
            let used: FilesUsed = serde_json::from_slice(&text)?;
            let fingerprint = used.fingerprint(editable.files);
            packages.push((used, fingerprint));
        }
        cache.record(&record, &LastImage { key: key.clone(), packages })
    }
}
