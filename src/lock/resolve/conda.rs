//! A target's conda prefixes.

use anyhow::Result;

use super::request::{self, Obstacle, Unsolved};
use super::solvers::{History, Solvers};
use crate::cuda::{Component, Part};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems;
use crate::ecosystems::conda::{Machine, Package, Prefix, Problem, Request, Requests, pinned};
use crate::lock::Locked;
use crate::model::Number;
use crate::spec;

/// A prefix, and the problem that it solves unless the old lock has settled it.
pub struct Solved<'t> {
    pub prefix: Prefix,
    pub problem: Option<Problem<'t>>,
}

/// Whether a package lies outside what the `cuda` key declares.
pub fn is_outside(cuda: Option<&spec::Cuda>, name: &str, version: &Number) -> bool {
    let range = cuda.and_then(|cuda| match Part::component_of_conda(name)? {
        Component::Cuda => cuda.version.as_ref(),
        Component::Ptxas => cuda.ptxas.as_ref(),
        Component::Cudnn => cuda.cudnn.as_ref(),
        Component::Nccl => cuda.nccl.as_ref(),
        Component::Tensorrt => cuda.tensorrt.as_ref(),
    });
    range.is_some_and(|range| !range.allows(version))
}

/// The packages that the lower environments have put into `prefix`.
fn lower_packages<'t>(request: &'t request::Request, prefix: &str) -> Vec<&'t Package> {
    request.image.parent.as_ref().map_or(Vec::new(), |parent| parent.in_prefix(prefix))
}

impl Solvers<'_> {
    /// `None` if one has no solution, which is in `report`. `glibc` is the image's minor.
    pub(super) fn prefixes<'t>(
        &mut self,
        request: &'t request::Request,
        history: &History,
        glibc: Option<u32>,
        report: &mut Report,
    ) -> Result<Option<Vec<Solved<'t>>>, Unsolved> {
        let (base, mut all) = (&request.image.base, Vec::new());
        for (index, requests) in request.prefixes.iter().enumerate() {
            let glibc = glibc.ok_or_else(|| Obstacle::NoGlibc { os: base.os.id.clone() }.at(&requests.at))?;
            if !request.policy.adds_to_prefixes_of_base && base.has_on_path(&format!("{}/bin", requests.prefix)) {
                return Err(Obstacle::PrefixInBase { prefix: requests.prefix.clone() }.at(&requests.at));
            }
            if let Some(prefix) = settled(request, history, index, &lower_packages(request, &requests.prefix)) {
                all.push(Solved { prefix, problem: None });
                continue;
            }
            let machine = Machine { platform: request.image.platform, glibc, cuda: request.policy.driver_cuda.clone() };
            match self.solve_prefix(request, history, index, &machine, history.update.is_some(), report)? {
                Some(solved) => all.push(solved),
                None => return Ok(None),
            }
        }
        Ok(Some(all))
    }

    fn solve_prefix<'t>(
        &mut self,
        request: &'t request::Request,
        history: &History,
        index: usize,
        machine: &Machine,
        refresh: bool,
        report: &mut Report,
    ) -> Result<Option<Solved<'t>>> {
        let (cuda, fetcher) = (request.policy.cuda.map(|cuda| &cuda.value), self.locator.fetcher);
        let requests = &request.prefixes[index];
        let mut kept = history.seed.conda(index, requests, &history.inputs.prefixes[index], machine.platform);
        let channels = requests.channels_for(&fetcher.settings, kept.iter().map(|package| &package.channel))?;
        let indexes = self.channels.load(&channels, machine.platform, refresh)?;
        let old = kept.clone();
        let is_moved = |package: &Package| {
            let is_lost = || {
                !indexes.iter().any(|index| index.lists(package))
                    && matches!(fetcher.exists(&package.download(fetcher).request.url), Ok(false))
            };
            history.update.is_some_and(|update| update.names(package.name()) || (update.missing && is_lost()))
        };
        kept.retain(|package| !is_moved(package));
        let own = history.old.map_or(Vec::new(), |own| own.in_prefix(&requests.prefix));
        let asked: Vec<&Request> = requests.packages_for(machine.platform).collect();
        if let Some(other) = requests
            .packages
            .iter()
            .find(|own| own.file.is_some())
            .filter(|_| asked.iter().all(|own| own.file.is_none()))
        {
            let message = format!("{} has no packages for {}", other.at.file.name, machine.platform);
            let help = "lock that platform with the project's own tool too, or drop it from `platforms`";
            return Err(Diagnostic::error(Code::ManifestInvalid, message).help(help).at(&requests.at).into());
        }
        let loosened = |request: &Request| {
            let is_exact =
                own.iter().any(|package| package.name() == request.name && request.is_exact(&package.record.version));
            let moves = history
                .update
                .is_some_and(|update| update.pins && (update.is_everything() || update.names(&request.name)));
            if is_exact && moves && request.rewrite(request).is_some() {
                request.with_version(None)
            } else {
                Ok(request.clone())
            }
        };
        let wanted = asked.iter().copied().map(loosened).collect::<Result<Vec<_>, _>>()?;
        let pinned = pinned::packages(fetcher, &wanted, machine, &indexes, &old)?;
        kept.retain(|package| pinned.iter().all(|own| own.name() != package.name()));
        kept.extend(pinned.iter().cloned());
        let below = lower_packages(request, &requests.prefix);
        let problem = Problem::new(requests, machine.clone(), indexes, &below, kept)?;
        let is_of_other_major = |name: &str, version: &Number| {
            Part::component_of_conda(name) == Some(Component::Cuda)
                && request.policy.built_with.is_some_and(|(major, _)| version.major() != major)
        };
        let avoid = |name: &str, version: &Number| is_outside(cuda, name, version) || is_of_other_major(name, version);
        let elsewhere = history.seed.conda_versions(&requests.prefix, machine.platform);
        let packages = match problem.solve_like(&wanted, &elsewhere, &avoid)? {
            Ok(packages) => packages,
            // What is asked for may be newer than the cache's copy of an index.
            Err(_) if !problem.is_current() => {
                return self.solve_prefix(request, history, index, machine, true, report);
            }
            Err(refusal) => {
                report.extend(problem.explain(&wanted, &refusal)?);
                return Ok(None);
            }
        };
        for (request, package) in asked
            .iter()
            .filter_map(|request| Some((request, packages.iter().find(|package| package.name() == request.name)?)))
        {
            if !package.meets(&request.spec) {
                self.edits.extend(request.rewrite(&request.with_version(Some(&package.record.version))?));
            }
        }
        let all: Vec<&Package> = below.iter().copied().chain(&packages).collect();
        let stayed = packages.iter().filter(|package| old.contains(package) && history.seed.own().next().is_some());
        // Only the project's own tool moves a file that its lock names.
        let stayed = stayed.filter(|package| !pinned.contains(package) || problem.listed_hash(package).is_some());
        report.extend(stayed.filter_map(|package| against_index(history, requests, &problem, package, &all)));
        Ok(Some(Solved { prefix: Prefix { folder: requests.prefix.clone(), packages }, problem: Some(problem) }))
    }
}

/// The old entry's prefix, if only another part of the entry has changed.
fn settled(request: &request::Request, history: &History, index: usize, below: &[&Package]) -> Option<Prefix> {
    let [own] = history.seed.own().collect::<Vec<_>>()[..] else { return None };
    let (prefix, requests) = (own.prefixes.get(index)?, &request.prefixes[index]);
    let is_alike = |own: &Locked| {
        own.inputs.prefixes.get(index) == history.inputs.prefixes.get(index)
            && own.inputs.cuda == history.inputs.cuda
            && own.base.is_same(&request.image.base)
    };
    let all: Vec<&Package> = below.iter().copied().chain(&prefix.packages).collect();
    let is_twice = prefix.packages.iter().any(|package| below.iter().any(|other| other.name() == package.name()));
    let is_whole =
        !is_twice && own.inputs != history.inputs && requests.faults(request.image.platform, &all).is_empty();
    (!history.is_check && history.update.is_none() && is_alike(own) && is_whole).then(|| prefix.clone())
}

/// For a locked package that its channel no longer lists, or lists with other bytes. Only `check` fails for one.
fn against_index(
    history: &History,
    requests: &Requests,
    problem: &Problem,
    package: &Package,
    all: &[&Package],
) -> Option<Diagnostic> {
    let (name, record) = (package.name(), &package.record);
    let diagnostic = match problem.listed_hash(package) {
        Some(listed) if listed == *record.sha256 => return None,
        Some(listed) => ecosystems::changed_file(
            name,
            &record.version,
            &format!("the lock has the SHA-256 {}, and its index {listed}", record.sha256),
        ),
        None if !history.is_check => return None,
        None => Diagnostic::warning(
            Code::LockedFileGone,
            format!("the locked {package} has left its channel's index, so its file may go soon"),
        )
        .help(format!("run `pinforge update {name}`, or keep it with `pinforge vendor`")),
    };
    let diagnostic = diagnostic.at(requests.position(all, name));
    Some(if history.is_check { diagnostic } else { diagnostic.softened() })
}
