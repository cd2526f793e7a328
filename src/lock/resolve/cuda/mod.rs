//! Where the CUDA rules meet the solver: they steer its choices, and it proves their fixes.

mod conda;

use super::request::Request;
use crate::cuda::{self, Demands, Finding, Needs, Stack, Tables};
use crate::diagnostic::{Code, Diagnostic, Position, Severity};
use crate::ecosystems::base::{self, Record};
use crate::lock::Locked;
use crate::lock::inventory::Inventory;
use crate::model::{Artifact, Ecosystem, KnownVariables, Platform, RuleVariable};
use crate::spec;

pub(super) const NO_VERSION_MENDS: &str = "no source offers a version that mends this: choose another base or source";

/// A solve that has just been made.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// `None` if the system packages were given, and not solved for.
    pub system: Option<&'a super::system::Solved<'a>>,
    /// That of the first prefix, unless the old lock has settled it.
    pub conda: Option<&'a crate::ecosystems::conda::Problem<'a>>,
    /// Whether every request was met.
    pub is_complete: bool,
}

pub(super) struct Judged {
    pub diagnostic: Diagnostic,
    pub is_about_wheel: bool,
}

/// The rules' findings for the answer to a request. With a `context`, each gets its place in the lists and a fix.
pub(super) fn judge(tables: &Tables, request: &Request, locked: &Locked, context: Option<Context>) -> Vec<Judged> {
    let Request { image, policy, .. } = request;
    let cuda = policy.cuda.map_or_else(spec::Cuda::default, |cuda| cuda.value.clone());
    let python = request
        .pythons
        .first()
        .zip(locked.venvs.first())
        .map(|(requests, venv)| (venv.version.number.clone(), requests.interpreter_name().1));
    let edges = locked.venvs.first().into_iter().flat_map(|venv| venv.edges());
    let needs =
        edges.map(|(name, needs)| (name.to_string(), needs.iter().map(ToString::to_string).collect())).collect();
    let (framework, stubs) = (policy.framework, image.stub_folders.clone());
    let demands = Demands {
        cuda: &cuda,
        is_for_gpu: policy.cuda.is_some(),
        platform: image.platform,
        framework,
        python,
        variables: &image.variables,
        stubs,
        needs,
        system_headers: &policy.system_headers,
        built_with: policy.built_with,
    };
    let inventory = Inventory::of_locked(locked);
    let (packages, others): (Vec<&Artifact>, _) =
        inventory.active().partition(|artifact| artifact.ecosystem.is_system());
    let judge = Judge { demands: &demands, tables, others: &others };
    let declared = framework.and_then(|framework| framework.at.as_ref());
    let fallback = declared.or(policy.cuda.map(|cuda| &cuda.at)).unwrap_or(image.at);
    let place = |finding: &Finding| {
        let wheel = judge.wheel(finding)?;
        let (requests, venv) = request.pythons.first().zip(locked.venvs.first())?;
        Some(requests.position_of_root(venv, &wheel.name))
    };
    let finish = |finding: &Finding| {
        let of_conda = judge.mended_in_conda(
            finding,
            request.prefixes,
            locked,
            &packages,
            context.and_then(|context| context.conda),
        );
        let of_system = || match context?.system {
            Some(solved) => Some(solved.mended(&judge, finding)),
            None => judge.with_wheel_help(finding),
        };
        let diagnostic = of_conda.or_else(of_system).unwrap_or_else(|| finding.diagnostic.clone());
        Judged {
            diagnostic: diagnostic.at(place(finding).unwrap_or(fallback)),
            is_about_wheel: judge.wheel(finding).is_some() || finding.diagnostic.code == Code::CpuFramework,
        }
    };
    // With a request that failed, a rule that misses its package would only repeat the error.
    let is_news = |finding: &&Finding| !finding.is_absence || context.is_none_or(|context| context.is_complete);
    judge.findings(packages.iter().copied()).iter().filter(is_news).map(finish).collect()
}

/// The folders of CUDA stubs that the loader would search, each with the place that puts it there.
pub fn stubs_in<'a>(
    variables: &KnownVariables,
    base: &Record,
    path_at: &'a Position,
    base_at: &'a Position,
) -> Vec<(String, &'a Position)> {
    let on_path = variables
        .get(RuleVariable::LibraryPath)
        .into_iter()
        .flat_map(|path| path.split(':'))
        .filter(|folder| base::is_stub_folder(folder));
    on_path
        .map(|folder| (folder.to_owned(), path_at))
        .chain(base.stub_folders.iter().map(|folder| (folder.clone(), base_at)))
        .collect()
}

/// Applies the rules to one choice of system packages after another.
pub(super) struct Judge<'a> {
    pub demands: &'a Demands<'a>,
    pub tables: &'a Tables,
    /// The artifacts that are no system packages, which no fix to a list changes.
    pub others: &'a [&'a Artifact],
}

impl Judge<'_> {
    pub fn findings<'p>(&'p self, packages: impl IntoIterator<Item = &'p Artifact>) -> Vec<Finding> {
        let all = packages.into_iter().chain(self.others.iter().copied());
        let stack =
            Stack::read(all, self.demands.variables, self.tables).preferring(self.demands.cuda.version.as_deref());
        cuda::check(&stack, self.demands, self.tables)
    }

    /// The finding with a hint at the requirements, if a wheel gives the component that it is about.
    pub fn with_wheel_help(&self, finding: &Finding) -> Option<Diagnostic> {
        let (wheel, diagnostic) = (finding.component.and(self.wheel(finding))?, finding.diagnostic.clone());
        let help = format!(
            "the requirements lock {0}=={1}; ask for another version there, or see `pinforge why {0}`",
            wheel.name, wheel.version
        );
        Some(if diagnostic.help.is_some() { diagnostic } else { diagnostic.help(help) })
    }

    /// Whether another version of a system package could end the finding.
    pub fn is_about_a_version(finding: &Finding) -> bool {
        let Finding { diagnostic, component, add, .. } = finding;
        add.is_empty()
            && diagnostic.severity != Severity::Note
            && (component.is_some() || diagnostic.code == Code::CudaMajorMismatch)
    }

    /// The finding, where no system package that is on offer ends it.
    pub fn without_fix(&self, finding: &Finding) -> Diagnostic {
        let diagnostic = finding.diagnostic.clone();
        let needs_help = Self::is_about_a_version(finding) && diagnostic.help.is_none() && diagnostic.is_error();
        if needs_help { diagnostic.help(NO_VERSION_MENDS) } else { diagnostic }
    }

    /// The wheel that a finding is about, if it is about one.
    fn wheel(&self, finding: &Finding) -> Option<&Artifact> {
        self.others.iter().copied().find(|artifact| {
            artifact.ecosystem == Ecosystem::Python && Some(&artifact.name) == finding.package.as_ref()
        })
    }
}

/// What is demanded of a bare list's or a Dockerfile's packages. `cuda` has no keys.
pub fn undeclared<'a>(
    cuda: &'a spec::Cuda,
    base: &Record,
    variables: &'a KnownVariables,
    platform: Platform,
    at: &'a Position,
) -> Demands<'a> {
    Demands {
        cuda,
        framework: None,
        python: None,
        variables,
        stubs: stubs_in(variables, base, at, at),
        needs: Needs::default(),
        is_for_gpu: false,
        platform,
        system_headers: &[],
        built_with: None,
    }
}
