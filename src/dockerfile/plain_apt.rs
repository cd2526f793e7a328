//! Lists that plain apt will install, one call after another, with no spec and no lock.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::dnf_stage::Dnf;
use crate::cuda::Tables;
use crate::diagnostic::{Diagnostic, Position, Report};
use crate::ecosystems::apt::pins::{self, Options};
use crate::ecosystems::apt::repository::Repository;
use crate::ecosystems::apt::solve::{Permit, Problem, Selection};
use crate::ecosystems::apt::{self, Installed, List, Source, Universe, lints};
use crate::ecosystems::base::{Base, Locator};
use crate::ecosystems::system::{self, Database, Sources};
use crate::lock::resolve::system::apt::cuda_findings;
use crate::model::{PackageName, Platform, Release};
use crate::spec::BaseSpec;

/// An image as the calls so far have left it.
#[derive(Clone)]
pub struct State {
    pub named: BaseSpec,
    pub base: Rc<Base>,
    pub platform: Platform,
    pub installed: Vec<Installed>,
    pub sources: Vec<Source>,
    /// Where the base is named.
    pub at: Position,
    /// A bootstrapped base, until its first packages are in.
    pending: Option<Release>,
    /// The file of each package that a call has installed, by its name.
    debs: BTreeMap<PackageName, Arc<apt::Deb>>,
    /// The sources that those files came from, which a later command may have dropped.
    used_sources: Vec<Source>,
    /// In the place of all that, on a base with rpm.
    pub dnf: Option<Dnf>,
}

impl State {
    /// Makes `selection` the installed packages.
    fn take(&mut self, selection: &Selection) {
        self.installed = selection
            .iter()
            .map(|package| Installed { control: package.control.clone(), held: package.held })
            .collect();
        let new = selection.iter().filter(|package| !package.installed).filter_map(|package| package.deb());
        self.debs.extend(new.map(|deb| (deb.control.name.clone(), deb)));
        self.used_sources = self.all_sources();
    }

    /// The present sources, after those that were used and then dropped.
    pub fn all_sources(&self) -> Vec<Source> {
        let is_dropped = |old: &&Source| !self.sources.iter().any(|source| source.line.name == old.line.name);
        self.used_sources.iter().filter(is_dropped).chain(&self.sources).cloned().collect()
    }

    /// What the calls so far have changed in the base's packages.
    pub fn changes(&self) -> system::Locked {
        if let Some(dnf) = &self.dnf {
            return dnf.changes.clone().into();
        }
        let has = |name: &PackageName| self.installed.iter().any(|package| package.control.name == *name);
        let install = self.debs.values().filter(|deb| has(&deb.control.name)).cloned().collect();
        let of_base = self.base.record.packages(self.platform).apt().into_iter().map(|package| package.control.name);
        let remove = of_base.filter(|name| !has(name)).collect();
        let layer = "packages".parse().map(|name| apt::Layer { name, requested: Vec::new(), install, remove });
        apt::Locked { keys: BTreeMap::new(), layers: layer.into_iter().collect() }.into()
    }
}

/// One `apt-get install`.
pub struct Call<'a> {
    pub lists: &'a [List],
    pub allow_downgrades: bool,
    pub allow_held_change: bool,
    pub at: &'a Position,
}

pub struct Checker<'a> {
    pub locator: Locator<'a>,
    loader: apt::Loader<'a>,
    pub rpm_loader: crate::ecosystems::rpm::Loader<'a>,
    pub tables: Tables,
}

impl<'a> Checker<'a> {
    pub fn new(locator: Locator<'a>) -> Result<Self, Diagnostic> {
        Ok(Self {
            locator,
            loader: apt::Loader::new(locator.fetcher),
            rpm_loader: crate::ecosystems::rpm::Loader::new(locator.fetcher),
            tables: Tables::load(None)?,
        })
    }

    pub fn start(&self, base: &BaseSpec, platform: Platform, at: &Position) -> Result<State, Diagnostic> {
        let named = base.clone();
        let (base, pending) = match base {
            BaseSpec::Bootstrap(release) => (Base::bootstrapped(*release), Some(*release)),
            BaseSpec::Image(reference) => (
                self.locator.current(reference, platform, false).map_err(|error| Diagnostic::from(&error).at(at))?,
                None,
            ),
            BaseSpec::Environment(name) => {
                return Err(crate::formats::yaml::invalid(format!("`{name}` is no image"), at));
            }
        };

        let sources = Sources::of_base(&base.record)?.apt().to_vec();
        Ok(State {
            installed: base.record.packages(platform).apt(),
            named,
            dnf: Dnf::of(&base.record, platform),
            base: Rc::new(base),
            platform,
            sources,
            at: at.clone(),
            pending,
            debs: BTreeMap::new(),
            used_sources: Vec::new(),
        })
    }

    fn repositories(&mut self, state: &State, sources: &[Source], report: &mut Report) -> Option<Vec<Arc<Repository>>> {
        let (system, os) = (Database::apt(state.base.record.system.as_ref()), &state.base.record.os);
        let of =
            apt::Sources { list: sources, system, os, platform: state.platform, snapshot: None, base_at: &state.at };
        self.loader.load(&of, &mut BTreeMap::new(), report)
    }

    fn universe(&mut self, state: &State, sources: &[Source], report: &mut Report) -> Option<Universe> {
        let (repositories, system) =
            (self.repositories(state, sources, report)?, Database::apt(state.base.record.system.as_ref()));
        Some(Universe::new(state.platform, repositories, system.preferences(), &state.installed, Vec::new()))
    }

    /// Those of these headers that a package has and no installed one, each with that package. Python's own are left out.
    pub fn absent_headers(
        &mut self,
        state: &State,
        wanted: &BTreeSet<String>,
    ) -> anyhow::Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for repository in self.repositories(state, &state.sources, &mut Report::default()).into_iter().flatten() {
            all.extend(repository.headers(self.locator.fetcher, wanted)?);
        }
        let absent = |path: &String| {
            let owners = || all.iter().filter(|own| own.path == *path);
            let is_there = owners().any(|own| {
                own.folder.starts_with("python3") || state.installed.iter().any(|old| *old.control.name == *own.package)
            });
            let likeliest =
                owners().min_by_key(|own| (!own.folder.is_empty(), own.package.len())).filter(|_| !is_there)?;
            Some((path.clone(), likeliest.package.clone()))
        };
        Ok(wanted.iter().filter_map(absent).collect())
    }

    /// What reading one source finds.
    pub fn probe(&mut self, state: &State, source: &Source) -> Report {
        let mut findings = Report::default();
        self.universe(state, std::slice::from_ref(source), &mut findings);
        findings
    }

    /// Installs the first packages of a bootstrapped base, if that is still to do. `None` if it fails.
    pub fn bootstrap(&mut self, state: &mut State, report: &mut Report) -> Option<()> {
        let Some(release) = state.pending else { return Some(()) };
        let universe = self.universe(state, &state.sources, report)?;
        let (list, options) =
            (apt::bootstrap::list(release, &universe, &state.at), Options { plain_apt: false, name_platform: false });
        state.pending = None;
        state.take(&pins::check(&Problem::new(&universe, Vec::new()), &[list], options, report)?.selection);
        Some(())
    }

    /// Checks a call, and installs what can be. `None` when the sources cannot be read, so that no later call can be checked.
    pub fn install(
        &mut self,
        state: &mut State,
        call: &Call,
        variables: &BTreeMap<String, String>,
        report: &mut Report,
    ) -> Option<()> {
        report.extend(
            state
                .base
                .record
                .warnings()
                .into_iter()
                .map(|warning| warning.at(&state.at))
                .chain(lints::releases(&state.sources, &state.base.record.os)),
        );
        self.bootstrap(state, report)?;
        let universe = self.universe(state, &state.sources, report)?;
        report.extend(lints::cuda_keyring(call.lists, &state.sources, &universe));
        let permit = |all| Permit { all, ..Permit::default() };
        let problem = Problem {
            downgrade: permit(call.allow_downgrades),
            held_change: permit(call.allow_held_change),
            ..Problem::new(&universe, Vec::new())
        };
        if let Some(checked) =
            pins::check(&problem, call.lists, Options { plain_apt: true, name_platform: false }, report)
        {
            report.extend(cuda_findings(
                &checked,
                call.lists,
                &state.base.record,
                &variables.clone().into(),
                call.at,
                &self.tables,
            ));
            state.take(&checked.selection);
        }
        report.extend(lints::skipped(&universe));
        Some(())
    }
}
