//! A target's Debian packages: what its sources offer, and the choice among that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::gone::Gone;
use super::{Resolver, Task};
use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Edit, Report};
use crate::ecosystems::apt::pins::{self, Checked};
use crate::ecosystems::apt::repository::Repository;
use crate::ecosystems::apt::solve::{Permit, Problem};
use crate::ecosystems::apt::{self, Deb, List, Source, Universe, Version, layers, lints, verify};
use crate::ecosystems::base::Record;
use crate::ecosystems::{self, python};
use crate::lock::{self, Locked};
use crate::model::{Number, PackageName, Sha256};
use crate::project::Target;
use crate::spec::BaseSpec;

/// All that a target could install.
pub struct Offer {
    sources: Vec<Source>,
    pub repositories: Vec<Arc<Repository>>,
    keys: BTreeMap<String, String>,
    universe: Rc<Universe>,
    /// The versions to keep while they fit.
    prefer: BTreeMap<String, Version>,
    /// The hashes of the files that come from the old lock.
    kept: HashSet<Sha256>,
    pub gone: Gone,
}

pub struct Solved<'a> {
    pub checked: Checked<'a>,
    pub lists: Vec<List>,
}

impl Resolver<'_> {
    /// `None` if a source cannot be read, which is in `report`.
    pub(super) fn offer(&mut self, task: &Task, base: &Record, report: &mut Report) -> Result<Option<Offer>> {
        let (target, environment) = (task.target, &task.target.environment);
        let sources = target.sources(base)?;
        report.extend(lints::releases(&sources, &base.os));
        let below = task.parent.iter().flat_map(|parent| parent.lineage());
        let mut keys =
            below.chain(task.seed.own().map(|own| &**own)).flat_map(|locked| locked.apt.keys.clone()).collect();
        let of = apt::Sources {
            list: &sources,
            system: &base.apt,
            os: &base.os,
            platform: target.platform,
            snapshot: environment.apt.snapshot.as_ref(),
            base_at: &environment.base.at,
        };
        let Some(repositories) = self.loader.load(&of, &mut keys, report) else { return Ok(None) };

        let (mut prefer, mut debs) = task.seed.packages(target, &task.inputs.apt, &base.os);
        debs.retain(|deb| sources.iter().any(|source| source.line.name == deb.archive.source));
        let gone = if task.is_check || task.update.is_some_and(|update| update.missing) {
            Gone::find(
                self.locator.fetcher,
                target,
                &debs,
                task.seed.own().flat_map(|own| own.wheels()),
                &sources,
                &repositories,
            )
        } else {
            Gone::default()
        };
        if let Some(update) = task.update {
            let is_replaced =
                |deb: &Deb| update.names(&deb.control.name) && verify::disagreement(deb, &repositories).is_some();
            debs.retain(|deb| !gone.is_lost(&deb.control.name) && !is_replaced(deb));
            prefer.retain(|name, _| !gone.is_lost(name));
        }
        let kept = debs.iter().map(|deb| deb.archive.sha256.clone()).collect();
        let universe = self.universe(task, base, &repositories, &debs);
        Ok(Some(Offer { sources, repositories, keys, universe, prefer, kept, gone }))
    }

    fn universe(
        &mut self,
        task: &Task,
        base: &Record,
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
        let mut installed = base.apt.packages.clone();
        below.for_each(|locked| locked.apt.apply(&mut installed, platform));
        let locked = locked.iter().map(|deb| (**deb).clone()).collect();
        let universe =
            Rc::new(Universe::new(platform, repositories.to_vec(), base.apt.preferences(), &installed, locked));
        self.universe = Some((key, universe.clone()));
        universe
    }
}

/// `pythons` are those that come from apt. `edits` gets those of an update that moves pins.
pub(super) fn solve<'a>(
    task: &Task,
    offer: &'a Offer,
    base: &Record,
    pythons: &[&python::Requests],
    tables: &Tables,
    edits: &mut Vec<Edit>,
    report: &mut Report,
) -> Option<Solved<'a>> {
    let environment = &task.target.environment;
    let mut lists = environment.packages.to_solve(&environment.base, &offer.sources, &offer.universe);
    // The others are in the lists already.
    let undecided = python::interpreters(pythons.iter().copied().filter(|python| python.provider.is_none()));
    lists.extend((!undecided.requests.is_empty()).then_some(undecided));
    if !base.has_apt() {
        // They hold only what tools would like for unpacking.
        lists.clear();
    }
    report.extend(lints::cuda_keyring(&lists, &offer.sources, &offer.universe));
    let permit = |names: &[PackageName]| Permit { all: false, names: names.iter().map(ToString::to_string).collect() };
    let mut problem = Problem {
        downgrade: permit(&environment.apt.allow_downgrade),
        held_change: permit(&environment.apt.allow_held_change),
        ..Problem::new(&offer.universe, Vec::new())
    };
    problem.prefer = Rc::new(environment.packages.inherited_versions(&problem, &lists, offer.prefer.clone()));
    super::cuda::steer(&mut problem, tables, environment, &lists, base);
    if let Some(update) = task.update {
        edits.extend(update.move_packages(&mut problem, &mut lists, report));
    }
    let checked = pins::check(
        &problem,
        &lists,
        pins::Options { plain_apt: false, name_platform: environment.platforms.len() > 1 },
        report,
    );
    report.extend(lints::skipped(&offer.universe));
    Some(Solved { checked: checked?, lists })
}

impl Offer {
    /// The minor of the image's glibc, which no release of a distribution changes.
    pub fn glibc(&self) -> Option<u32> {
        let versions = self.universe.versions("libc6");
        Some(Number::leading(versions.installed().or(versions.candidate.as_ref())?.version().upstream())?.minor())
    }

    /// The error for the first of these Pythons that apt cannot give.
    pub fn check_pythons(&self, pythons: &[&python::Requests], base: &Record) -> Result<(), Diagnostic> {
        for (name, at) in pythons.iter().map(|python| python.debian_package()) {
            base.need_apt().map_err(|refusal| {
                refusal.help("write `from: base` for the Python that it has, or `from: conda`").at(at)
            })?;
            if name != "python3" && self.universe.versions(&name).all.is_empty() {
                let own = self
                    .universe
                    .versions("python3")
                    .candidate
                    .as_ref()
                    .and_then(|package| Number::leading(package.version().upstream()));
                let own =
                    own.map_or(String::new(), |version| format!(", or take the distribution's {}", version.cut(2)));
                let message = format!("no source has a package `{name}`");
                return Err(Diagnostic::error(Code::PackageUnknown, message)
                    .help(format!("add `from: conda` under `python`{own}"))
                    .at(at));
            }
        }
        Ok(())
    }
    /// A file that one of `old` has keeps its record.
    pub fn locked<'a>(&self, solved: &Solved, old: impl Iterator<Item = &'a Arc<Locked>>) -> apt::Locked {
        let layers = layers::cut(&solved.checked, &solved.lists, old.flat_map(|locked| locked.apt.debs()));
        apt::Locked { keys: apt::published_keys(&self.sources, &self.keys), layers }
    }

    /// For each file that stays locked and that its index now lists otherwise. Only `check` fails for one.
    pub(super) fn disagreements(&self, task: &Task, solved: &Solved, locked: &Locked) -> Vec<Diagnostic> {
        let old: HashMap<&Sha256, &Arc<Deb>> =
            task.seed.own().flat_map(|own| own.apt.debs()).map(|deb| (&deb.archive.sha256, deb)).collect();
        let finding = |deb: &Arc<Deb>| {
            let as_locked = if task.is_check { old.get(&deb.archive.sha256).copied().unwrap_or(deb) } else { deb };
            let (how, control) = (verify::disagreement(as_locked, &self.repositories)?, &deb.control);
            let at = solved.checked.position(&control.name).unwrap_or(&task.target.environment.at);
            let changed = ecosystems::changed_file(&control.name, control.version.as_str(), &how).at(at);
            Some(if task.is_check { changed } else { changed.softened() })
        };
        locked.apt.debs().filter(|deb| self.kept.contains(&deb.archive.sha256)).filter_map(finding).collect()
    }
}

/// What an entry that looks fresh by itself turns out to lack, once its base and the indexes have been read for `solved`.
pub fn lacking(target: &Target, fresh: &Locked, solved: &Locked) -> Option<Diagnostic> {
    let mut faults = if fresh.base.apt.is_partial {
        Locked { base: solved.base.clone(), ..fresh.clone() }.faults(target)
    } else {
        Vec::new()
    };
    let known =
        |name: &PackageName| {
            fresh.apt.layers.iter().any(|layer| {
                layer.requested.contains(name) || layer.install.iter().any(|deb| deb.control.name == *name)
            })
        };
    let is_new = |name: &&PackageName| !known(name) && solved.apt.debs().any(|deb| deb.control.name == **name);
    if matches!(target.environment.base.value, BaseSpec::Bootstrap(_))
        && let Some(first) = solved.apt.layers.first()
    {
        faults.extend(
            first
                .requested
                .iter()
                .filter(is_new)
                .map(|name| format!("every Debian system has {name}, and it is not locked")),
        );
    }
    (!faults.is_empty()).then(|| {
        lock::damaged(target, &faults).help("restore the lock from version control, or run `pinforge update --missing`")
    })
}
