//! A target's rpm packages: what its sources offer, and the choice among that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::{Addition, rpm_cuda};
use crate::cuda::Tables;
use crate::diagnostic::{Code, Diagnostic, Edit, Report, SourceFile};
use crate::ecosystems::base::Record;
use crate::ecosystems::rpm::pins::{self, Checked, Entry};
use crate::ecosystems::rpm::solve::Problem;
use crate::ecosystems::rpm::source::Sources;
use crate::ecosystems::rpm::{self, Loader, Package, Parts, Repository, Request, Universe, brought, trust};
use crate::ecosystems::{self, Update, system};
use crate::fetch::Fetcher;
use crate::host::parallel;
use crate::lock::resolve::Task;
use crate::lock::resolve::gone::{self, Gone};
use crate::model::{Number, wording};

pub(in crate::lock::resolve) struct Offer<'f> {
    fetcher: &'f Fetcher,
    sources: Sources,
    repositories: Vec<Arc<Repository>>,
    pub universe: Universe,
    takes_weak: bool,
    /// The packages of the old lock that stay while they fit.
    kept: Vec<Arc<Package>>,
    pub gone: Gone,
}

pub(in crate::lock::resolve) struct Solved<'a> {
    offer: &'a Offer<'a>,
    pub checked: Checked<'a>,
    lists: Vec<Vec<Request>>,
    last_file: Option<Arc<SourceFile>>,
}

/// How its source lists a locked package now.
fn listing<'a>(repositories: &'a [Arc<Repository>], package: &Package) -> Option<&'a Arc<Package>> {
    let from = &package.archive.as_ref()?.from;
    repositories.iter().find(|own| own.source.name == *from)?.same_as(package)
}

impl<'f> Offer<'f> {
    /// `None` if a source cannot be read, which is in `report`.
    pub(super) fn load(
        loader: &mut Loader<'f>,
        task: &Task,
        base: &Record,
        system: &rpm::System,
        report: &mut Report,
    ) -> Result<Option<Self>> {
        let (target, history, fetcher) = (task.target, &task.history, loader.fetcher);
        let system::Sources::Rpm(mut sources) = target.sources(base)? else { return Ok(None) };
        report.extend(system.warnings().map(|warning| warning.at(&target.environment.base.at)));
        let old = || history.seed.own().filter(|own| own.base.os == base.os).map(|own| own.system.rpm());
        let below = || task.parent.iter().flat_map(|own| own.lineage()).map(|own| own.system.rpm());
        let keys: BTreeMap<String, String> = old().chain(below()).flat_map(|own| own.keys.clone()).collect();
        below().for_each(|own| sources.add_brought(&own.sources, &own.keys));
        let requests = target.environment.system.rpm();
        let installed = task
            .parent
            .as_ref()
            .map_or_else(|| base.packages(target.platform).rpm(), |parent| parent.system_packages().rpm());
        let entries: Vec<Request> = requests.wanted(target.platform).cloned().collect();
        let Some(repositories) = loader.load(&sources, &keys, report) else { return Ok(None) };
        let reader = brought::Reader { fetcher, system, repositories: &repositories, platform: target.platform };
        for package in reader.asked_for(&entries, &installed) {
            let at = entries.iter().find(|own| own.takes(package)).map(|own| &own.at);
            report.extend(reader.add(package, &mut sources)?.warnings().map(|warning| warning.at(at)));
        }
        let Some(repositories) = loader.load(&sources, &keys, report) else { return Ok(None) };
        let mut kept: Vec<Arc<Package>> = old().flat_map(|own| own.install.clone()).collect();
        kept.retain(|own| {
            own.archive.as_ref().is_some_and(|archive| repositories.iter().any(|one| one.source.name == archive.from))
        });
        let file = |package: &Arc<Package>| {
            let wanted = sources.download(fetcher, package, package.archive.as_ref()?);
            let vaults = if fetcher.settings.snapshots { wanted.fallback } else { Vec::new() };
            let (name, version, addresses) =
                (package.name.clone(), package.version.clone(), [vec![wanted.request.url], vaults].concat());
            Some(gone::File { name, version, sha256: wanted.sha256, addresses, is_indexed: true, at: None })
        };
        let unlisted =
            kept.iter().filter(|own| history.looks_for_gone_files() && listing(&repositories, own).is_none());
        let gone = Gone::ask(fetcher, unlisted.filter_map(file).collect());
        if let Some(update) = history.update {
            // The packages of one source package move together.
            let moving: BTreeSet<String> =
                kept.iter().filter(|own| update.names(&own.name)).map(|own| own.built_from.clone()).collect();
            let moves = |own: &Package| {
                update.names(&own.name) || (!own.built_from.is_empty() && moving.contains(&own.built_from))
            };
            let is_pinned = |own: &Package| {
                !update.pins
                    && listing(&repositories, own).is_none()
                    && target
                        .environment
                        .system
                        .rpm()
                        .entries(target.platform)
                        .any(|one| one.text != own.name && one.takes(own))
            };
            kept.retain(|own| !gone.is_lost(&own.name) && (!moves(own) || is_pinned(own)));
        }
        let parts = Parts {
            system,
            installed,
            repositories: &repositories,
            locked: &kept,
            modules: &sources.modules,
            requests: &entries,
            platform: target.platform,
        };
        let universe = Universe::new(fetcher, parts)?;
        for (name, stream, at) in &requests.modules {
            let streams: BTreeSet<&str> = universe.modules.streams(name).collect();
            let help = if streams.is_empty() {
                "no source has a module of that name".to_owned()
            } else {
                format!("its streams are {}", wording::quoted(&streams))
            };
            let unknown =
                Diagnostic::error(Code::PackageUnknown, format!("no source has the module `{name}:{stream}`"));
            report.extend((!streams.contains(&**stream)).then(|| unknown.help(help).at(at)));
        }
        let takes_weak = requests.takes_weak.unwrap_or(system.takes_weak);
        Ok(Some(Self { fetcher, sources: *sources, repositories, universe, takes_weak, kept, gone }))
    }

    /// Fails unless a package has this Python.
    pub(super) fn check_python(&self, need: &system::PythonNeed) -> Result<(), Diagnostic> {
        let has = |version: &str| !self.universe.wants(&format!("/usr/bin/python{version}")).is_empty();
        let (is_offered, which) = match &need.version {
            Some(version) => (has(&version.to_string()), format!("Python {version}")),
            None => (self.universe.named("python3").next().is_some(), "default Python".to_owned()),
        };
        if is_offered {
            return Ok(());
        }
        let offered: Vec<String> = (6..40).map(|minor| format!("3.{minor}")).filter(|version| has(version)).collect();
        let help = match offered.is_empty() {
            true => "write `from: base` or `from: conda`".to_owned(),
            false => format!("give it one of the versions {}, or write `from: conda`", wording::quoted(&offered)),
        };
        Err(Diagnostic::error(Code::PackageUnknown, format!("no rpm source has a {which}")).help(help).at(&need.at))
    }

    /// `edits` gets those of an update that moves pins.
    pub(super) fn solve(
        &self,
        task: &Task,
        base: &Record,
        pythons: &[system::PythonNeed],
        tables: &Tables,
        edits: &mut Vec<Edit>,
        report: &mut Report,
    ) -> Option<Solved<'_>> {
        let (universe, requests) = (&self.universe, task.target.environment.system.rpm());
        let mut entries: Vec<Request> = requests.entries(task.target.platform).cloned().collect();
        entries.extend(pythons.iter().flat_map(system::PythonNeed::rpm_requests));
        let mut problem = Problem::new(universe, &entries, self.takes_weak);
        problem.prefer = self
            .kept
            .iter()
            .flat_map(|old| universe.named(&old.name).filter(|id| universe.package(*id).is_same(old)))
            .collect();
        rpm_cuda::steer(&mut problem, &entries, task, base, tables);
        if let Some(update) = task.history.update.filter(|update| update.pins) {
            edits.extend(self.move_pins(update, &problem, &mut entries));
        }
        let mut checked = pins::check(problem, &entries, report)?;
        if checked.is_complete {
            let faults = self.unsigned(&checked);
            checked.is_complete = faults.is_empty();
            report.extend(faults.into_iter().take(10));
        }
        let lists = requests.lists(task.target.platform).map(<[Request]>::to_vec).collect();
        Some(Solved { offer: self, checked, lists, last_file: requests.last_file.clone() })
    }

    /// Rewrites the exact pins of the packages that move, and gives the edits for that.
    fn move_pins(&self, update: &Update, problem: &Problem, requests: &mut [Request]) -> Vec<Edit> {
        let universe = &self.universe;
        let moves = |entry: &Entry| {
            let is_free = |name: &str| {
                update.is_everything() || update.names(name) || self.kept.iter().all(|own| own.name != name)
            };
            !entry.request.text.contains(['<', '>', '*']) && entry.pinned_name(universe).is_some_and(is_free)
        };
        let entries: Vec<Entry> = requests.iter().map(|request| Entry::of(universe, request)).collect();
        let loose: Vec<Entry> =
            entries.iter().map(|entry| if moves(entry) { entry.loosened(universe) } else { entry.clone() }).collect();
        // What keeps this from being solved is told by the ordinary solve.
        let Ok(selection) = problem.solve_for(&loose) else { return Vec::new() };
        let rewrite = |(request, entry): (&mut Request, &Entry)| {
            let new = entry.chosen(universe, &selection).filter(|new| moves(entry) && !request.takes(new))?.pinned();
            request.replaced(new.clone()).inspect(|_| request.text = new)
        };
        requests.iter_mut().zip(&loose).filter_map(rewrite).collect()
    }

    /// An error for each new package whose signature does not hold.
    fn unsigned(&self, checked: &Checked) -> Vec<Diagnostic> {
        let new = checked
            .selection
            .iter()
            .filter(|id| !self.universe.all[**id].is_installed && !checked.problem.prefer.contains(id));
        let new: Vec<&Package> = new.map(|id| self.universe.package(*id)).collect();
        let check = |package: &&Package| {
            let archive = package.archive.as_ref()?;
            let keyring = &self.repositories.iter().find(|own| own.source.name == archive.from)?.keyring;
            trust::check_new(self.fetcher, &self.sources, package, archive, keyring)
                .err()
                .map(|error| Diagnostic::from(&error))
        };
        let faults = new.iter().zip(parallel::map(&new, 8, check));
        faults.filter_map(|(package, fault)| Some(fault?.at(checked.position(&package.name)))).collect()
    }

    pub fn glibc(&self) -> Option<u32> {
        Some(
            Number::leading(rpm::upstream(&self.universe.package(self.universe.named("glibc").next()?).version))?
                .minor(),
        )
    }

    pub fn releases(&self, name: &str, after: &str, before: Option<&str>) -> Vec<String> {
        let mut all: Vec<String> =
            self.universe.named(name).map(|id| self.universe.package(id).version.clone()).collect();
        all.retain(|own| {
            rpm::compare(own, after).is_gt() && before.is_none_or(|before| rpm::compare(own, before).is_lt())
        });
        all.sort_by(|a, b| rpm::compare(a, b));
        all.dedup();
        all
    }

    /// A package provides each library that it has where the loader looks.
    pub fn packages_with_library(&self, name: &str) -> Vec<String> {
        let start = if name.contains(".so") {
            format!("{name}()")
        } else {
            format!("lib{}.so.", name.trim_start_matches("lib"))
        };
        let has_it =
            |own: &&Package| own.provides.iter().any(|text| text.starts_with(&start) && text.ends_with("()(64bit)"));
        let mut names: Vec<String> =
            self.universe.all.iter().map(|own| &*own.package).filter(has_it).map(|own| own.name.clone()).collect();
        names.sort_by_key(|own| (own.len(), own.clone()));
        names.dedup();
        names
    }
}

impl Solved<'_> {
    pub fn locked(&self) -> rpm::Locked {
        let Offer { universe, repositories, sources, .. } = self.offer;
        let changes = self.checked.changes();
        let install = &changes.install;
        let modular = install.iter().filter_map(|own| universe.filter.modular.get(&own.nevra()));
        let streams = modular.map(|(name, stream, _)| (name.clone(), stream.clone())).collect();
        let is_used = |own: &&Arc<Repository>| {
            (own.source.at.is_some() && !own.source.key_urls.is_empty())
                || install
                    .iter()
                    .filter_map(|package| package.archive.as_ref())
                    .any(|archive| archive.from == own.source.name)
        };
        let mut keys = BTreeMap::new();
        for keyring in repositories.iter().filter(is_used).map(|own| &own.keyring) {
            keys.extend(keyring.fingerprints().into_iter().map(|own| (own.clone(), keyring.only(&[&own]).armoured())));
        }
        let brought = if install.is_empty() { Vec::new() } else { sources.brought.clone() };
        let fingerprints = brought.iter().flat_map(|source| &source.keys);
        keys.extend(fingerprints.filter_map(|own| Some((own.clone(), sources.keys.get(own)?.clone()))));
        let earlier = self.checked.earlier_layers(self.lists.iter().map(Vec::as_slice), &changes);
        rpm::Locked { streams, keys, earlier, sources: brought, ..changes }
    }

    /// For each file that stays locked and that its index now lists otherwise. Only `check` fails for one.
    pub(super) fn disagreements(&self, task: &Task, locked: &rpm::Locked) -> Vec<Diagnostic> {
        let finding = |package: &Arc<Package>| {
            let (listed, own) = (listing(&self.offer.repositories, package)?.sha256()?, package.sha256()?);
            let at = self.checked.position(&package.name).unwrap_or(&task.target.environment.at);
            let changed = ecosystems::changed_file(
                &package.name,
                &package.version,
                &format!("the lock has {own}, and the index {listed}"),
            )
            .at(at);
            (listed != own).then(|| if task.history.is_check { changed } else { changed.softened() })
        };
        locked.install.iter().filter(|own| self.offer.kept.contains(own)).filter_map(finding).collect()
    }

    /// `None` unless these entries can be met too.
    pub(in crate::lock::resolve) fn addition(&self, texts: &[&str]) -> Option<Addition> {
        let Checked { problem, entries, .. } = &self.checked;
        let more: Vec<_> = texts
            .iter()
            .map(|text| Some(problem.universe.wants(text)).filter(|all| !all.is_empty()))
            .collect::<Option<_>>()?;
        problem.solve(&Vec::from_iter(entries.iter().flat_map(|own| own.wants.clone()).chain(more.concat()))).ok()?;
        let edits = match &self.last_file {
            Some(file) => {
                let end = file.text.trim_end().len();
                texts.iter().map(|text| Edit::AddLine { at: file.at(end..end), text: (*text).to_owned() }).collect()
            }
            None => {
                let near =
                    entries.iter().map(|own| &own.request).rfind(|own| !own.implied && !own.text.starts_with('@'));
                Vec::from_iter(near.and_then(|own| own.replaced(format!("{} {}", own.text, texts.join(" ")))))
            }
        };
        let names = texts.iter().map(|text| (*text).to_owned()).collect();
        Some(Addition { names, list: self.last_file.as_ref().map(|file| file.name.clone()), edits })
    }
}
