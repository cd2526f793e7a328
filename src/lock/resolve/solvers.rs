//! conda's and Python's solvers, with what they remember from one request to the next.

use std::sync::Arc;

use super::gone::Gone;
use super::request::{Request, Unsolved};
use super::seed::Seed;
use super::{Answer, cuda};
use crate::cuda::Tables;
use crate::diagnostic::{Edit, Report};
use crate::ecosystems::base::Locator;
use crate::ecosystems::{Update, conda, system};
use crate::lock::{Inputs, Locked};
use crate::model::Libc;

pub struct Solvers<'a> {
    pub(super) locator: Locator<'a>,
    pub(super) channels: conda::Indexes<'a>,
    /// What `update --pins` rewrites.
    pub(super) edits: Vec<Edit>,
}

/// What an old lock has to do with a request.
pub(super) struct History<'a> {
    /// The request as the lock records it.
    pub inputs: Inputs,
    /// The entry that the answer will replace.
    pub old: Option<&'a Arc<Locked>>,
    pub seed: Seed<'a>,
    /// They take the place of what the seed holds of their sources.
    pub answers: &'a [Answer],
    /// `None` also for a target that is only needed by those that the update names.
    pub update: Option<&'a Update>,
    pub is_check: bool,
}

impl History<'_> {
    /// Whether the servers are asked if they still have the locked files.
    pub fn looks_for_gone_files(&self) -> bool {
        self.is_check || self.update.is_some_and(|update| update.missing)
    }
}

impl<'a> Solvers<'a> {
    pub fn new(locator: Locator<'a>) -> Self {
        Self { locator, channels: conda::Indexes::new(locator.fetcher), edits: Vec::new() }
    }

    /// Solves a request that has no lock, for an image whose system packages have had `changes`, and applies the CUDA
    /// rules. The entry is named `id`. `None` if conda has no solution, which is in `report`.
    pub fn solve(
        &mut self,
        id: &str,
        request: &Request,
        changes: system::Locked,
        tables: &Tables,
        report: &mut Report,
    ) -> Result<Option<Locked>, Unsolved> {
        let (image, inputs) = (
            &request.image,
            Inputs::of_packages(request.prefixes, request.pythons, request.image.platform, &request.policy.driver_cuda),
        );
        let mut locked = Locked {
            id: id.to_owned(),
            platform: image.platform,
            inputs: inputs.clone(),
            base: image.base.clone(),
            parent: image.parent.clone(),
            system: changes,
            prefixes: Vec::new(),
            venvs: Vec::new(),
            fetches: Vec::new(),
        };
        let history = History { inputs, old: None, seed: Seed::default(), answers: &[], update: None, is_check: false };
        let glibc = locked.system_packages().glibc().map(|version| version.minor());
        let glibc = glibc.or(image.base.libc.and_then(Libc::glibc));
        let Some(prefixes) = self.prefixes(request, &history, glibc, report)? else { return Ok(None) };
        locked.prefixes = prefixes.iter().map(|solved| solved.prefix.clone()).collect();
        let pythons = self.pythons(request, &history, None, &Gone::default(), &mut locked, report);
        let conda = prefixes.first().and_then(|solved| solved.problem.as_ref());
        let context = cuda::Context { system: None, conda, is_complete: pythons.is_ok() };
        report.extend(cuda::judge(tables, request, &locked, Some(context)).into_iter().map(|one| one.diagnostic));
        pythons.map(|()| Some(locked))
    }
}
