//! The fix for a finding about one of conda's packages.

use super::Judge;
use crate::cuda::Finding;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::conda::{Package, Problem, Request, Requests};
use crate::lock::Locked;
use crate::lock::resolve::conda::is_outside;
use crate::model::{Artifact, Ecosystem, Origin};

/// How many other versions are solved as the fix of one finding.
const TRIES: usize = 40;

impl Judge<'_> {
    /// The finding at its request, with the nearest pin that solves, ends it and brings no new error. `None` if it is
    /// about no conda package.
    pub(super) fn mended_in_conda(
        &self,
        finding: &Finding,
        prefixes: &[Requests],
        locked: &Locked,
        system_packages: &[&Artifact],
        problem: Option<&Problem>,
    ) -> Option<Diagnostic> {
        let name = finding.package.as_deref()?;
        self.others.iter().find(|artifact| artifact.ecosystem == Ecosystem::Conda && artifact.name == name)?;
        let Some(requests) = prefixes.first() else { return Some(finding.diagnostic.clone()) };
        let all = locked.in_prefix(&requests.prefix);
        let diagnostic = finding.diagnostic.clone().at(requests.position(&all, name));
        // No other version of a package mends these.
        let has_own_help = diagnostic.code == Code::CpuFramework
            || (diagnostic.code == Code::HostCompiler && name.starts_with("cuda-"));
        let Some(problem) = problem.filter(|_| diagnostic.is_error() && !has_own_help) else { return Some(diagnostic) };
        let before = self.findings(system_packages.iter().copied());
        let is_better = |wanted: &[Request]| {
            let packages = problem
                .solve(wanted, &|name, version| is_outside(Some(self.demands.cuda), name, version))
                .ok()?
                .ok()?;
            let own: Vec<Artifact> =
                packages.iter().map(|package| package.artifact(&requests.prefix, Origin::Lock)).collect();
            let kept = self
                .others
                .iter()
                .copied()
                .filter(|artifact| artifact.ecosystem != Ecosystem::Conda || artifact.origin != Origin::Lock);
            let after = Judge { others: &kept.chain(&own).collect::<Vec<_>>(), ..*self }
                .findings(system_packages.iter().copied());
            let is_old = |now: &Finding| !now.diagnostic.is_error() || before.iter().any(|known| known.is_like(now));
            after.iter().all(|now| !now.is_like(finding) && is_old(now)).then_some(())
        };
        // The pins that lead to it, and else a new pin of its own.
        let pins =
            requests.roots(&all, name).into_iter().map(|(request, _)| request).chain(requests.names("cuda-version"));
        let own = Request::implied(name, &requests.at);
        for suspect in pins.filter(|request| request.is_pinned() && !request.is_implied).take(3).chain(&own) {
            let old = all
                .iter()
                .find(|package| package.name() == suspect.name)
                .map(|package: &&Package| &*package.record.version);
            let versions = problem.versions(&suspect.name);
            let (older, newer) =
                versions.split_at(versions.iter().position(|version| Some(&**version) == old).unwrap_or(0));
            for new in newer
                .iter()
                .skip(1)
                .chain(older.iter().rev())
                .take(TRIES)
                .filter_map(|version| suspect.with_version(Some(version)).ok())
            {
                let others = requests.packages.iter().filter(|request| request.text != suspect.text);
                if is_better(&others.chain([&new]).cloned().collect::<Vec<_>>()).is_some() {
                    let help = match suspect.rewrite(&new) {
                        Some(_) => format!("write `{}` in place of `{}`", new.text, suspect.text),
                        None => format!("ask conda for `{}`", new.text),
                    };
                    return Some(diagnostic.help(help).fix(suspect.rewrite(&new)));
                }
            }
        }
        Some(if diagnostic.help.is_none() {
            diagnostic.help("no version on its channels mends this")
        } else {
            diagnostic
        })
    }
}
