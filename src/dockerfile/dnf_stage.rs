//! A stage's dnf: its sources and its packages, as each call changes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::dnf_call::{DnfAction, DnfInstall};
use super::lists::MAY_NOT_RUN;
use super::plain_apt::Checker;
use super::pythons::named;
use crate::diagnostic::{Blame, Code, Diagnostic, Report};
use crate::ecosystems::base::Record;
use crate::ecosystems::rpm::pins::{self, Checked};
use crate::ecosystems::rpm::solve::Problem;
use crate::ecosystems::rpm::source::Sources;
use crate::ecosystems::rpm::{Locked, Package, Parts, Source, System, Universe, brought};
use crate::ecosystems::system::Database;
use crate::host::console;
use crate::lock::resolve::system::rpm_cuda::{self, Undeclared};
use crate::model::{Platform, PythonVersion, wording};

#[derive(Clone)]
pub struct Dnf {
    system: System,
    pub sources: Sources,
    /// What the calls so far have installed.
    pub changes: Locked,
    platform: Platform,
    /// The CUDA findings so far, which each later call meets again.
    told: BTreeSet<String>,
}

fn enable(sources: &mut Sources, names: &[String]) {
    let is_named = |source: &&mut Source| names.iter().any(|name| WildMatch::new(name).matches(&source.name));
    sources.all.iter_mut().filter(is_named).for_each(|source| source.enabled = true);
}

impl Dnf {
    /// `None` unless the base has rpm.
    pub fn of(base: &Record, platform: Platform) -> Option<Self> {
        let Some(Database::Rpm(system)) = &base.system else { return None };
        Some(Self {
            system: system.clone(),
            sources: Sources::of_base(system, &base.os),
            changes: Locked::default(),
            platform,
            told: BTreeSet::new(),
        })
    }

    /// The Python that the calls so far have installed in this version, or else as `python3`. Where several packages
    /// offer that name, as on EL8, it is not known which has it.
    pub fn python(&self, wanted: Option<&PythonVersion>) -> Option<PythonVersion> {
        let program = format!("/usr/bin/python{}", wanted.map_or("3".to_owned(), ToString::to_string));
        let mut owners = self.changes.install.iter().filter(|own| own.files.iter().any(|path| path == program));
        let owner = owners.next().filter(|_| owners.next().is_none())?;
        let versioned = |path: &str| named(path.strip_prefix("/usr/bin/")?, "python")?;
        wanted.cloned().or_else(|| owner.files.iter().find_map(versioned))
    }

    /// `is_blind` tells whether something that was not followed may offer more.
    pub fn apply(
        &mut self,
        checker: &mut Checker,
        action: DnfAction,
        image: &Undeclared,
        is_blind: &mut bool,
        report: &mut Report,
    ) {
        let at = image.at;
        match action {
            DnfAction::Enable(names) => enable(&mut self.sources, &names),
            DnfAction::Modules(all) => {
                let chosen = all.iter().filter_map(|own| own.split_once(':'));
                self.sources.modules.extend(chosen.map(|(name, stream)| (name.to_owned(), stream.to_owned())));
            }
            DnfAction::Nvidia(url) => {
                let source = Source::nvidia(Some(&url), &self.system.release, self.platform);
                let source = report.keep(source.map_err(|why| Diagnostic::error(Code::SourceInvalid, why).at(at)));
                self.sources.all.extend(source.map(|own| Source { at: Some(at.clone()), ..own }));
            }
            DnfAction::Remove(names) => {
                let stays = |own: &Package| !names.iter().any(|name| WildMatch::new(name).matches(&own.name));
                self.system.packages.retain(stays);
                self.changes.install.retain(|own| stays(own));
            }
            DnfAction::Install(install) => {
                let mut found = Report::default();
                let unread_source =
                    self.install(checker, &install, image, *is_blind, &mut found).unwrap_or_else(|error| {
                        found.fail(&error);
                        None
                    });
                for finding in found {
                    let finding = match () {
                        () if finding.code.blame() == Blame::Outside => finding,
                        () if *is_blind => finding.doubted("something that was not checked may provide it"),
                        () if install.is_conditional => finding.doubted(MAY_NOT_RUN),
                        () => finding,
                    };
                    report.push(finding.at(at));
                }
                if let Some(why) = unread_source
                    && !std::mem::replace(is_blind, true)
                {
                    let message = format!("this installs a source whose packages are not known here\n{why}");
                    report.push(Diagnostic::note(Code::NotFollowed, message).at(at));
                }
            }
        }
    }

    /// If a new package brings a source that cannot be read, says why.
    fn install(
        &mut self,
        checker: &mut Checker,
        install: &DnfInstall,
        image: &Undeclared,
        is_blind: bool,
        report: &mut Report,
    ) -> anyhow::Result<Option<String>> {
        let (loader, mut sources) = (&mut checker.rpm_loader, self.sources.clone());
        enable(&mut sources, &install.enables);
        report.extend(self.system.warnings().filter(|_| !is_blind));
        let Some(repositories) = loader.load(&sources, &[].into(), report) else { return Ok(None) };
        let mut installed: Vec<Arc<Package>> = self.system.packages.iter().cloned().map(Arc::new).collect();
        self.changes.apply(&mut installed);
        let (system, requests, platform) = (&self.system, &install.requests[..], self.platform);
        let parts = Parts {
            system,
            installed,
            repositories: &repositories,
            locked: &[],
            modules: &sources.modules,
            requests,
            platform,
        };
        let (universe, mut found) = (Universe::new(loader.fetcher, parts)?, Report::default());
        let problem = Problem::new(&universe, requests, install.takes_weak.unwrap_or(system.takes_weak));
        let checked = pins::check(Problem { may_erase: install.may_erase, ..problem }, requests, &mut found);
        report.extend(found.into_iter().map(|own| {
            if system.left_out.is_empty() { own } else { own.doubted("a source that is left out may provide it") }
        }));
        let new = checked.as_ref().map(Checked::changes).unwrap_or_default();
        if install.may_prompt && !new.install.is_empty() {
            let message = "dnf will ask before it installs these, and a build cannot answer";
            report.push(Diagnostic::warning(Code::AptCall, message).help("pass `-y`"));
        }
        if let Some(checked) = checked.filter(|own| own.is_complete) {
            let findings = rpm_cuda::findings(&checked, image, &checker.tables);
            report.extend(findings.into_iter().filter(|finding| self.told.insert(finding.message.clone())));
            let (asked, taken) = (requests.iter().map(|own| &own.text), wording::join(&new.install, " "));
            console::detail(format!("for `{}`, dnf takes: {taken}", wording::join(asked, " ")));
        }
        let reader =
            brought::Reader { fetcher: checker.rpm_loader.fetcher, system, repositories: &repositories, platform };
        let mut unread_source = None;
        for package in new.install.iter().filter(|own| own.brings_sources()) {
            let why = match reader.add(package, &mut self.sources).map_err(|error| Diagnostic::from(&error)) {
                Ok(added) => added.left_out.first().map(|why| format!("{package} has {why}")),
                Err(outage) if outage.code.blame() == Blame::Outside => Some(outage.message.clone()),
                Err(fault) => return Err(fault.into()),
            };
            unread_source = unread_source.or(why);
        }
        new.apply(&mut self.changes.install);
        self.system.packages.retain(|own| !new.remove.contains(&own.key()));
        Ok(unread_source)
    }
}
