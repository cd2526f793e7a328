//! Choosing a prefix's packages.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord};
use rattler_solve::{ChannelPriority, SolveError, SolverImpl, SolverTask, resolvo};

use super::index::Index;
use super::package::name_in;
use super::{Package, Request, Requests};
use crate::diagnostic::{Code, Diagnostic};
use crate::host::parallel;
use crate::model::{Number, Platform};

const TIME_LIMIT: Duration = Duration::from_secs(120);
/// An image has no kernel. This is the oldest that conda-forge builds for.
const LINUX: &str = "4.18";

/// What packages may ask about the machine that they run on. It is the image's, and never the host's.
#[derive(Clone)]
pub struct Machine {
    pub platform: Platform,
    /// The minor of glibc 2.
    pub glibc: u32,
    /// The newest CUDA that the driver runs. `None` for no GPU.
    pub cuda: Option<Number>,
}

/// Takes a package's name and version.
pub type Avoid<'a> = &'a dyn Fn(&str, &Number) -> bool;

pub struct Problem<'a> {
    pub requests: &'a Requests,
    pub machine: Machine,
    pub(super) indexes: Vec<Arc<Index>>,
    /// For each index, the records of every name that the requests can lead to.
    pub(super) records: Vec<Vec<RepoDataRecord>>,
    /// What the prefix holds already, and cannot change.
    pub(super) below: Vec<(&'a Package, RepoDataRecord)>,
    /// What stays wherever it fits.
    kept: Vec<(Package, RepoDataRecord)>,
}

/// rattler's account of why there is no solution.
pub struct Unsolvable(pub String);

impl Machine {
    pub(super) fn virtual_packages(&self) -> Result<Vec<GenericVirtualPackage>> {
        let fixed = [("__unix", "0", "0"), ("__linux", LINUX, "0"), ("__archspec", "1", self.platform.machine())];
        let own = [
            Some(("__glibc", format!("2.{}", self.glibc))),
            self.cuda.as_ref().map(|cuda| ("__cuda", cuda.to_string())),
        ];
        let all = fixed.into_iter().chain(own.iter().flatten().map(|(name, version)| (*name, &**version, "0")));
        all.map(|(name, version, build)| {
            Ok(GenericVirtualPackage { name: name.parse()?, version: version.parse()?, build_string: build.parse()? })
        })
        .collect()
    }
}

impl<'a> Problem<'a> {
    pub fn new(
        requests: &'a Requests,
        machine: Machine,
        indexes: Vec<Arc<Index>>,
        below: &[&'a Package],
        kept: Vec<Package>,
    ) -> Result<Self> {
        let listed = |package: &Package| package.to_listed().map_err(|why| Diagnostic::error(Code::LockInvalid, why));
        let asked = requests.packages.iter().map(|request| request.name.as_str());
        let needed = below.iter().copied().chain(&kept).flat_map(|package| package.needs().chain([package.name()]));
        let mut seen: HashSet<String> = asked.chain(needed).chain(["pip"]).map(str::to_owned).collect();
        let (mut records, mut pending) = (vec![Vec::new(); indexes.len()], Vec::from_iter(seen.iter().cloned()));
        while !pending.is_empty() {
            pending.sort();
            let read = |name: &String| indexes.iter().map(|index| index.records(name)).collect::<Result<Vec<_>>>();
            for of_name in parallel::map(&std::mem::take(&mut pending), parallel::cores(), read) {
                for (all, own) in records.iter_mut().zip(of_name?) {
                    let names: BTreeSet<&str> = own
                        .iter()
                        .map(|record| &record.package_record)
                        .flat_map(|record| record.depends.iter().chain(record.extra_depends.values().flatten()))
                        .map(|text| name_in(text))
                        .collect();
                    pending.extend(names.into_iter().map(str::to_lowercase).filter(|name| seen.insert(name.clone())));
                    all.extend(own);
                }
            }
        }
        Ok(Self {
            requests,
            machine,
            indexes,
            records,
            below: below.iter().map(|package| Ok((*package, listed(package)?))).collect::<Result<_>>()?,
            kept: kept.into_iter().map(|package| Ok((package.clone(), listed(&package)?))).collect::<Result<_>>()?,
        })
    }

    pub(super) fn offered<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s RepoDataRecord> {
        self.records.iter().flatten().filter(move |record| record.package_record.name.as_normalized() == name)
    }

    /// The versions of a package that its channels have, oldest first.
    pub fn versions(&self, name: &str) -> Vec<String> {
        let all: BTreeSet<_> = self.offered(name).map(|record| &record.package_record.version).collect();
        all.into_iter().map(ToString::to_string).collect()
    }

    /// The hash under which its channel lists a package's file now.
    pub fn listed_hash(&self, package: &Package) -> Option<String> {
        let url = package.url();
        self.offered(package.name()).find(|record| record.url.as_str() == url)?.package_record.sha256.map(hex::encode)
    }

    pub(super) fn kept_records(&self) -> impl Iterator<Item = &RepoDataRecord> {
        self.kept.iter().map(|(_, record)| record)
    }

    pub fn is_current(&self) -> bool {
        self.indexes.iter().all(|index| index.is_current())
    }

    /// The same as `solve`, with the versions of `others`, which are another platform's, where this one has them all.
    pub fn solve_like(
        &self,
        wanted: &[Request],
        others: &[&Package],
        avoid: Avoid,
    ) -> Result<Result<Vec<Package>, Unsolvable>> {
        let first = self.solve(wanted, avoid)?;
        let Ok(packages) = &first else { return Ok(first) };
        let is_shared = |other: &&&Package| {
            packages.iter().any(|package| package.name() == other.name())
                && self.versions(other.name()).contains(&other.record.version.to_string())
        };
        let pins: Vec<Request> = others
            .iter()
            .filter(is_shared)
            .filter_map(|other| {
                Request::implied(&format!("{}=={}", other.name(), other.record.version), &self.requests.at)
            })
            .collect();
        if pins.is_empty() {
            return Ok(first);
        }
        Ok(self.solve(&[wanted, &pins].concat(), avoid)?.or(first))
    }

    /// The packages to add, by name. What `avoid` takes is chosen only if there is no other way.
    pub fn solve(&self, wanted: &[Request], avoid: Avoid) -> Result<Result<Vec<Package>, Unsolvable>> {
        let has = |name: &str| wanted.iter().any(|request| request.name == name);
        // As with conda, Python comes with pip.
        let with_pip = || wanted.iter().cloned().chain(Request::implied("pip", &self.requests.at)).collect::<Vec<_>>();
        let can_add_pip = !has("pip") && !self.requests.has_files() && self.offered("pip").next().is_some();
        let steered = |wanted: &[Request]| match self.attempt(wanted, &self.machine, avoid)? {
            Err(_) if self.records.iter().flatten().any(|record| is_avoided(record, avoid)) => {
                self.attempt(wanted, &self.machine, &|_, _| false)
            }
            answer => Ok(answer),
        };
        if can_add_pip && has("python") {
            return steered(&with_pip());
        }
        match steered(wanted)? {
            Ok(packages) if can_add_pip && packages.iter().any(|package| package.name() == "python") => {
                steered(&with_pip())
            }
            answer => Ok(answer),
        }
    }

    pub(super) fn attempt(
        &self,
        wanted: &[Request],
        machine: &Machine,
        avoid: Avoid,
    ) -> Result<Result<Vec<Package>, Unsolvable>> {
        let available = self.records.iter().map(|records| records.iter().filter(|record| !is_avoided(record, avoid)));
        let is_free = |record: &&RepoDataRecord| {
            !is_avoided(record, avoid)
                && !self.below.iter().any(|(_, own)| own.package_record.name == record.package_record.name)
        };
        let fixed = self
            .below
            .iter()
            .map(|(package, _)| super::package::match_spec(package.name()).map_err(anyhow::Error::msg));
        let task = SolverTask {
            specs: wanted.iter().map(|request| Ok(request.spec.clone())).chain(fixed).collect::<Result<_>>()?,
            constraints: self.requests.constraints.iter().map(|request| request.spec.clone()).collect(),
            locked_packages: self.kept.iter().map(|(_, record)| record).filter(is_free).collect(),
            pinned_packages: self.below.iter().map(|(_, record)| record).collect(),
            virtual_packages: machine.virtual_packages()?,
            channel_priority: if self.requests.takes_first_channel && !self.requests.has_files() {
                ChannelPriority::Strict
            } else {
                ChannelPriority::Flexible
            },
            timeout: Some(TIME_LIMIT),
            ..SolverTask::from_iter(available)
        };
        let chosen = match resolvo::Solver.solve(task) {
            Ok(result) => result.records,
            Err(SolveError::Unsolvable(lines)) => return Ok(Err(Unsolvable(lines.join("\n")))),
            Err(SolveError::Cancelled) => {
                let slow = Diagnostic::exceeded(format!(
                    "the conda packages were not solved in {} seconds",
                    TIME_LIMIT.as_secs()
                ));
                return Err(slow.help("pin Python and the largest packages").at(&self.requests.at).into());
            }
            Err(other) => {
                return Err(Diagnostic::error(Code::SourceInvalid, format!("a channel cannot be solved: {other}"))
                    .at(&self.requests.at)
                    .into());
            }
        };
        let mut packages = Vec::new();
        for record in chosen.iter().filter(|record| !self.below.iter().any(|(_, own)| own.url == record.url)) {
            let kept = self.kept.iter().find(|(_, own)| own.url == record.url).map(|(package, _)| Ok(package.clone()));
            let index = self.indexes.iter().find(|index| record.channel == Some(format!("{}/", index.channel.url())));
            let package = kept.or_else(|| Some(Package::of_listed(&index?.channel, record)));
            let invalid =
                |why| Diagnostic::error(Code::SourceInvalid, format!("a channel's record cannot be locked: {why}"));
            packages.push(package.unwrap_or(Err(format!("{} has no channel", record.identifier))).map_err(invalid)?);
        }
        packages.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(Ok(packages))
    }
}

fn is_avoided(record: &RepoDataRecord, avoid: Avoid) -> bool {
    let (name, version) = (record.package_record.name.as_normalized(), &record.package_record.version);
    // Only NVIDIA's packages are ever steered, and reading every version would take longer than the solve.
    ["cud", "libcud", "nccl"].iter().any(|start| name.starts_with(start))
        && Number::leading(&version.as_str()).is_some_and(|version| avoid(name, &version))
}
