//! Has the engine build one stage from its Dockerfile.

use std::sync::Arc;

use anyhow::Result;

use super::graph::Stage;
use super::{Builder, Node, access, failure};
use crate::container::engine::BuildRequest;
use crate::host::console;
use crate::image::plan::Fetched;
use crate::image::render;
use crate::model::Content;

impl Builder<'_> {
    /// The locked files of these nodes, which are of one plan.
    pub(super) fn fetch_for(&self, nodes: &[Arc<Node>]) -> Result<Fetched> {
        let operations = nodes.iter().flat_map(|node| node.operations());
        let needed: std::collections::HashSet<_> = operations.flat_map(|operation| &operation.downloads).collect();
        let fetch = |node: &Arc<Node>| node.plan.fetch(self.locator.fetcher, &|sha256| needed.contains(sha256));
        nodes.first().map_or(Ok(Fetched::new()), fetch)
    }

    pub(super) fn build_stage(&self, node: &Node, stage: &Stage) -> Result<()> {
        let (engine, fetcher, target) = (self.locator.engine.get()?, self.locator.fetcher, &node.plan.target);
        // Of a stage's operations, at most one runs a script that the user may have written.
        let with_step = node.operations().iter().find(|operation| operation.action.step().is_some());
        let (step, at) =
            (with_step.and_then(|own| own.action.step()), node.operations().last().and_then(|own| own.at.clone()));
        let network = with_step.map(|own| access::network(own, &fetcher.settings, &self.options)).transpose()?;
        let request = BuildRequest {
            target: stage.outline.name.clone(),
            tag: node.name().to_string(),
            args: stage.arguments.clone().into_iter().collect(),
            labels: super::label(node).into_iter().collect(),
            platform: target.platform,
            network: network.unwrap_or("none".to_owned()),
            no_cache: self.options.no_cache,
            secrets: with_step.map_or(Ok(Vec::new()), |own| access::secrets(own, &self.project.root))?,
        };
        let rendering = render::stage(&node.plan, &stage.outline, &stage.images, self.templates)?;
        let needed: std::collections::HashSet<_> = rendering.files.values().flat_map(Content::downloads).collect();
        let (fetched, scratch) =
            (node.plan.fetch(fetcher, &|sha256| needed.contains(sha256))?, fetcher.cache.scratch()?);
        console::status("Building", format!("{target}: {}", node.description()));
        self.maker.note_new_image(&node.key)?;
        let context = |out: &mut dyn std::io::Write| render::write_context(out, &rendering, &fetched, scratch.path());
        let failed = failure::Place {
            target,
            description: node.description(),
            at: at.as_ref(),
            step,
            is_foreign: engine.platform != Some(target.platform),
            image: stage.images.parent.as_ref(),
        };
        Ok(engine
            .build(&request, context, &mut failure::show_output(node.description()))
            .map_err(|failure| failed.explain(failure))?)
    }
}
