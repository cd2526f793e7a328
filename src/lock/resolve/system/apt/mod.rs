//! A target's Debian packages: what its sources offer, and the choice among that.

mod additions;
mod companions;
mod cuda_fix;
mod cuda_steer;
mod seed;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Edit, Report};
use crate::ecosystems;
use crate::ecosystems::apt::pins::{self, Checked};
use crate::ecosystems::apt::repository::{Libraries, Repository, listings};
use crate::ecosystems::apt::solve::{Permit, Problem};
use crate::ecosystems::apt::{self, Deb, List, Loader, Source, Universe, Version, layers, lints, verify};
use crate::ecosystems::base::Record;
use crate::ecosystems::system::PythonNeed;
use crate::fetch::Fetcher;
use crate::lock::Locked;
use crate::lock::resolve::Task;
use crate::lock::resolve::gone::{self, Gone};
use crate::model::{Number, PackageName, Sha256};
use crate::project::Target;
use crate::spec::BaseSpec;
pub use cuda_fix::cuda_findings;

pub(super) struct Indexes<'a> {
    fetcher: &'a Fetcher,
    loader: Loader<'a>,
    /// The last target's, which the next cell of a matrix can mostly use too.
    universe: Option<(Sha256, Rc<Universe>)>,
}

/// All that a target could install.
pub(in crate::lock::resolve) struct Offer {
    sources: Vec<Source>,
    repositories: Vec<Arc<Repository>>,
    keys: BTreeMap<String, String>,
    universe: Rc<Universe>,
    /// The versions to keep while they fit.
    prefer: BTreeMap<String, Version>,
    /// The hashes of the files that come from the old lock.
    kept: HashSet<Sha256>,
    pub gone: Gone,
    /// The Contents indexes, once a suggestion has needed them.
    libraries: Option<Vec<Libraries>>,
}

pub(in crate::lock::resolve) struct Solved<'a> {
    offer: &'a Offer,
    pub checked: Checked<'a>,
    pub lists: Vec<List>,
}

impl<'a> Indexes<'a> {
    pub fn new(fetcher: &'a Fetcher) -> Self {
        Self { fetcher, loader: Loader::new(fetcher), universe: None }
    }

    /// `None` if a source cannot be read, which is in `report`.
    pub(super) fn offer(
        &mut self,
        task: &Task,
        base: &Record,
        system: &apt::System,
        report: &mut Report,
    ) -> Result<Option<Offer>> {
        let (target, environment) = (task.target, &task.target.environment);
        let sources = target.sources(base)?.apt().to_vec();
        report.extend(lints::releases(&sources, &base.os));
        let below = task.parent.iter().flat_map(|parent| parent.lineage());
        let mut keys = below
            .chain(task.history.seed.own().map(|own| &**own))
            .flat_map(|locked| locked.system.apt().keys.clone())
            .collect();
        let of = apt::Sources {
            list: &sources,
            system,
            os: &base.os,
            platform: target.platform,
            snapshot: environment.apt.snapshot.as_ref(),
            base_at: &environment.base.at,
        };
        let Some(repositories) = self.loader.load(&of, &mut keys, report) else { return Ok(None) };

        let (mut prefer, mut debs) = task.history.seed.apt_packages(target, &task.history.inputs.system.apt, &base.os);
        debs.retain(|deb| sources.iter().any(|source| source.line.name == deb.archive.source));
        let gone = match task.history.looks_for_gone_files() {
            true => gone_packages(self.fetcher, &debs, &sources, &repositories),
            false => Gone::default(),
        };
        if let Some(update) = task.history.update {
            let is_replaced =
                |deb: &Deb| update.names(&deb.control.name) && verify::disagreement(deb, &repositories).is_some();
            debs.retain(|deb| !gone.is_lost(&deb.control.name) && !is_replaced(deb));
            prefer.retain(|name, _| !gone.is_lost(name));
        }
        let kept = debs.iter().map(|deb| deb.archive.sha256.clone()).collect();
        let universe = self.universe(task, base, system, &repositories, &debs);
        Ok(Some(Offer { sources, repositories, keys, universe, prefer, kept, gone, libraries: None }))
    }

    fn universe(
        &mut self,
        task: &Task,
        base: &Record,
        system: &apt::System,
        repositories: &[Arc<Repository>],
        locked: &[Arc<Deb>],
    ) -> Rc<Universe> {
        let (platform, below) = (task.target.platform, task.parent.iter().flat_map(|parent| parent.lineage()));
        let addresses: Vec<usize> = repositories.iter().map(|repository| Arc::as_ptr(repository) as usize).collect();
        let files: Vec<_> = locked.iter().map(|deb| &deb.archive).collect();
        let key =
            Sha256::of_value(&(addresses, &base.image, task.parent.as_ref().map(|parent| &parent.id), platform, files));
        if let Some((_, known)) = self.universe.as_ref().filter(|(theirs, _)| *theirs == key) {
            return known.clone();
        }
        let mut installed = system.packages.clone();
        below.for_each(|locked| locked.system.apt().apply(&mut installed, platform));
        let locked = locked.iter().map(|deb| (**deb).clone()).collect();
        let universe =
            Rc::new(Universe::new(platform, repositories.to_vec(), system.preferences(), &installed, locked));
        self.universe = Some((key, universe.clone()));
        universe
    }
}

/// A package counts as there while its index lists it. One that is listed with other bytes is told as that.
fn gone_packages(fetcher: &Fetcher, debs: &[Arc<Deb>], sources: &[Source], repositories: &[Arc<Repository>]) -> Gone {
    let is_listed = |deb: &Deb| {
        listings(repositories, deb)
            .any(|listed| listed.archive.sha256 == deb.archive.sha256 || listed.archive.source == deb.archive.source)
    };
    let file = |deb: &Arc<Deb>| {
        let wanted = apt::download(fetcher, sources, &deb.archive).ok()?;
        let snapshots = if fetcher.settings.snapshots { wanted.fallback } else { Vec::new() };
        Some(gone::File {
            name: deb.control.name.to_string(),
            version: deb.control.version.to_string(),
            sha256: wanted.sha256,
            addresses: [wanted.request.url].into_iter().chain(snapshots).collect(),
            is_indexed: true,
            at: None,
        })
    };
    Gone::ask(fetcher, debs.iter().filter(|deb| !is_listed(deb)).filter_map(file).collect())
}

impl Offer {
    /// `pythons` are those that come from the distribution. `edits` gets those of an update that moves pins.
    pub(super) fn solve(
        &self,
        task: &Task,
        base: &Record,
        pythons: &[PythonNeed],
        tables: &Tables,
        edits: &mut Vec<Edit>,
        report: &mut Report,
    ) -> Option<Solved<'_>> {
        let environment = &task.target.environment;
        let mut lists = environment.system.apt().to_solve(&environment.base, &self.sources, &self.universe);
        // A Python that names its provider is among the target's lists already.
        let unlisted: Vec<&PythonNeed> = pythons.iter().filter(|python| !python.is_listed).collect();
        lists.extend((!unlisted.is_empty()).then(|| PythonNeed::apt_list(unlisted)));
        if !base.can_install() {
            // They hold only what tools would like for unpacking.
            lists.clear();
        }
        report.extend(lints::cuda_keyring(&lists, &self.sources, &self.universe));
        let permit =
            |names: &[PackageName]| Permit { all: false, names: names.iter().map(ToString::to_string).collect() };
        let mut problem = Problem {
            downgrade: permit(&environment.apt.allow_downgrade),
            held_change: permit(&environment.apt.allow_held_change),
            ..Problem::new(&self.universe, Vec::new())
        };
        problem.prefer = Rc::new(environment.system.apt().inherited_versions(&problem, &lists, self.prefer.clone()));
        cuda_steer::steer(&mut problem, tables, task, &lists, base);
        companions::add(task, base, pythons, &problem, &mut lists);
        if let Some(update) = task.history.update {
            edits.extend(update.move_packages(&mut problem, &mut lists));
        }
        let checked = pins::check(
            &problem,
            &lists,
            pins::Options { plain_apt: false, name_platform: environment.platforms.len() > 1 },
            report,
        );
        report.extend(lints::skipped(&self.universe));
        Some(Solved { offer: self, checked: checked?, lists })
    }

    /// The minor of the image's glibc, which no release of a distribution changes.
    pub fn glibc(&self) -> Option<u32> {
        let versions = self.universe.versions("libc6");
        Some(Number::leading(versions.installed().or(versions.candidate.as_ref())?.version().upstream())?.minor())
    }

    /// The error for a Python that no source has.
    pub fn check_python(&self, need: &PythonNeed) -> Result<(), Diagnostic> {
        let name = need.apt_name();
        if need.version.is_none() || !self.universe.versions(&name).all.is_empty() {
            return Ok(());
        }
        let versions = self.universe.versions("python3");
        let default = versions.candidate.as_ref().and_then(|package| Number::leading(package.version().upstream()));
        let other = default.map_or(String::new(), |version| format!(", or take the distribution's {}", version.cut(2)));
        Err(Diagnostic::error(Code::PackageUnknown, format!("no source has a package `{name}`"))
            .help(format!("add `from: conda` under `python`{other}"))
            .at(&need.at))
    }
}

impl Solved<'_> {
    /// A file that one of `old` has keeps its record.
    pub fn locked<'a>(&self, old: impl Iterator<Item = &'a Arc<Locked>>) -> apt::Locked {
        let layers = layers::cut(&self.checked, &self.lists, old.flat_map(|locked| locked.system.apt().debs()));
        apt::Locked { keys: apt::published_keys(&self.offer.sources, &self.offer.keys), layers }
    }

    /// For each file that stays locked and that its index now lists otherwise. Only `check` fails for one.
    pub(super) fn disagreements(&self, task: &Task, locked: &apt::Locked) -> Vec<Diagnostic> {
        let old: HashMap<&Sha256, &Arc<Deb>> = task
            .history
            .seed
            .own()
            .flat_map(|own| own.system.apt().debs())
            .map(|deb| (&deb.archive.sha256, deb))
            .collect();
        let finding = |deb: &Arc<Deb>| {
            let as_locked =
                if task.history.is_check { old.get(&deb.archive.sha256).copied().unwrap_or(deb) } else { deb };
            let (how, control) = (verify::disagreement(as_locked, &self.offer.repositories)?, &deb.control);
            let at = self.checked.position(&control.name).unwrap_or(&task.target.environment.at);
            let changed = ecosystems::changed_file(&control.name, control.version.as_str(), &how).at(at);
            Some(if task.history.is_check { changed } else { changed.softened() })
        };
        locked.debs().filter(|deb| self.offer.kept.contains(&deb.archive.sha256)).filter_map(finding).collect()
    }
}

/// A line for each package that `solved` gives a bootstrapped base, and that `fresh` lacks.
pub(super) fn lacking_essentials(target: &Target, fresh: &apt::Locked, solved: &apt::Locked) -> Vec<String> {
    let is_bootstrapped = matches!(target.environment.base.value, BaseSpec::Bootstrap(_));
    let installs = |locked: &apt::Locked, name: &PackageName| locked.debs().any(|deb| deb.control.name == *name);
    let is_known =
        |name: &PackageName| installs(fresh, name) || fresh.layers.iter().any(|layer| layer.requested.contains(name));
    let essentials = solved.layers.first().filter(|_| is_bootstrapped).into_iter().flat_map(|layer| &layer.requested);
    essentials
        .filter(|name| !is_known(name) && installs(solved, name))
        .map(|name| format!("every Debian system has {name}, and it is not locked"))
        .collect()
}
