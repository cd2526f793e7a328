//! Keeps the choice of rpm packages within what the CUDA rules accept, and finds the change that ends a finding.

use std::rc::Rc;

use super::rpm::Solved;
use crate::cuda::{Component, Finding, Part, Stack, Tables};
use crate::diagnostic::{Diagnostic, Position};
use crate::ecosystems::base::Record;
use crate::ecosystems::rpm::pins::{Checked, Entry};
use crate::ecosystems::rpm::solve::{Problem, Selection};
use crate::ecosystems::rpm::{self, Package, Request, Universe};
use crate::ecosystems::system;
use crate::lock::resolve::Task;
use crate::lock::resolve::cuda::{Judge, undeclared};
use crate::model::{Artifact, KnownVariables, Number, Origin, Platform, built_for, wording};

/// How many other versions are tried as the fix of one finding.
const TRIES: usize = 60;

fn artifacts(universe: &Universe, selection: &Selection) -> Vec<Artifact> {
    selection
        .iter()
        .map(|id| universe.package(*id))
        .filter(|own| !own.is_multilib())
        .map(|own| own.artifact(Origin::Unknown))
        .collect()
}

/// What the CUDA rules find in dnf's packages alone, when nothing is declared of CUDA.
pub fn findings(checked: &Checked, image: &Undeclared, tables: &Tables) -> Vec<Diagnostic> {
    let cuda = Default::default();
    let demands = undeclared(&cuda, image.base, image.variables, image.platform, image.at);
    let judge = Judge { demands: &demands, tables, others: &[] };
    let placed = |finding: &Finding| {
        let at = finding.package.as_deref().and_then(|name| checked.position(name));
        judge.without_fix(finding).at(at.unwrap_or(image.at))
    };
    judge.findings(&artifacts(checked.problem.universe, &checked.selection)).iter().map(placed).collect()
}

/// An image as a Dockerfile has it at one call of dnf.
pub struct Undeclared<'a> {
    pub base: &'a Record,
    pub variables: &'a KnownVariables,
    pub platform: Platform,
    pub at: &'a Position,
}

/// Keeps packages that are not pinned within the toolkit's major and the declared ranges.
pub(super) fn steer(problem: &mut Problem, requests: &[Request], task: &Task, base: &Record, tables: &Tables) {
    let universe = problem.universe;
    let major_of = |own: &Package| built_for(&own.name, &own.version);
    if !universe.names().any(|name| Part::component_of(name).is_some()) {
        return;
    }
    // The toolkit may itself come from the lists, so a first solve, of all that is no library, finds it.
    let wants = requests.iter().flat_map(|own| universe.wants(&own.text));
    let wants: Vec<_> = wants.filter(|ids| ids.iter().all(|id| major_of(universe.package(*id)).is_none())).collect();
    let first = problem.solve(&wants).unwrap_or_else(|_| universe.installed().collect());
    let stack = Stack::read(artifacts(universe, &first).iter(), &base.env, tables);
    let cuda = task.target.environment.cuda.as_deref().cloned().unwrap_or_default();
    let mut majors: Vec<u32> = stack.toolkits.iter().map(|toolkit| toolkit.series.major()).collect();
    let declared = cuda.version.as_ref().and_then(|range| range.exact()).map(Number::major);
    majors.extend(declared.or(task.built_with.map(|(major, _)| major)).filter(|_| stack.toolkits.is_empty()));
    problem.avoid = Some(Rc::new(move |package| {
        let is_outside = |part: Part| {
            let range = match part.component {
                Component::Cuda | Component::Ptxas => &cuda.ptxas,
                Component::Cudnn => &cuda.cudnn,
                Component::Nccl => &cuda.nccl,
                Component::Tensorrt => &cuda.tensorrt,
            };
            range.as_ref().is_some_and(|range| !range.allows(&part.version))
        };
        major_of(package).is_some_and(|major| !majors.is_empty() && !majors.contains(&major))
            || Part::of_package(&package.name, rpm::upstream(&package.version)).is_some_and(is_outside)
    }));
}

impl Judge<'_> {
    /// The finding at its entry, with a change that solves, ends it and brings no new error.
    pub fn mended_in_rpm(&self, finding: &Finding, solved: &Solved) -> Diagnostic {
        let Checked { problem, entries, selection, .. } = &solved.checked;
        let (universe, name) = (problem.universe, finding.package.as_deref().unwrap_or_default());
        let placed = |diagnostic: Diagnostic| diagnostic.at(solved.checked.position(name));
        if let Some(of_wheel) = self.with_wheel_help(finding) {
            return placed(of_wheel);
        }
        if let Some(more) = finding.add.iter().find_map(|own| solved.addition(&[&system::rpm_name(own)])) {
            let list = more.list.unwrap_or("`rpm.packages`".to_owned());
            // The newest toolset that is asked for is the one on the PATH.
            let newer = entries.iter().find(|own| own.request.text.starts_with("gcc-toolset-"));
            return match newer.filter(|_| more.names.iter().any(|own| own.starts_with("gcc-toolset-"))) {
                Some(old) => finding
                    .diagnostic
                    .clone()
                    .help(format!("write {} in its place", wording::quoted(&more.names)))
                    .at(&old.request.at),
                None => placed(finding.diagnostic.clone())
                    .help(format!("add {} to {list}", wording::quoted(&more.names)))
                    .fix(more.edits),
            };
        }
        let old = solved.checked.packages().find(|own| own.name == name && !own.is_multilib());
        let Some(old) = old.filter(|_| Self::is_about_a_version(finding)) else {
            return placed(self.without_fix(finding));
        };
        let before = self.findings(&artifacts(universe, selection));
        let mut others: Vec<_> = universe.named(name).filter(|id| !selection.contains(id)).collect();
        let distance = |id: &usize| rpm::upstream(&universe.package(*id).version) != rpm::upstream(&old.version);
        others.sort_by(|a, b| {
            distance(a)
                .cmp(&distance(b))
                .then(rpm::compare(&universe.package(*b).version, &universe.package(*a).version))
        });
        // The entries that pin the same version move along.
        let moves = |entry: &Entry| {
            entry.pinned_name(universe).is_some()
                && entry.chosen(universe, selection).is_some_and(|own| own.version == old.version)
        };
        let loose: Vec<Entry> =
            entries.iter().map(|own| if moves(own) { own.loosened(universe) } else { own.clone() }).collect();
        for id in others.into_iter().take(TRIES) {
            let wants: Vec<_> = [vec![id]].into_iter().chain(loose.iter().flat_map(|own| own.wants.clone())).collect();
            let Ok(new) = problem.solve(&wants) else { continue };
            let is_harmless = |now: &Finding| {
                !now.is_like(finding) && (!now.diagnostic.is_error() || before.iter().any(|known| known.is_like(now)))
            };
            if !self.findings(&artifacts(universe, &new)).iter().all(is_harmless) {
                continue;
            }
            let moved = entries.iter().zip(&loose).filter(|(own, _)| moves(own));
            let pins: Vec<_> =
                moved.filter_map(|(own, loose)| Some((&own.request, loose.chosen(universe, &new)?.pinned()))).collect();
            let (help, edits) = match pins.is_empty() {
                true => {
                    let pin = universe.package(id).pinned();
                    (format!("add `{pin}`"), solved.addition(&[&pin]).map(|own| own.edits))
                }
                false => (
                    format!("write {}", wording::quoted(pins.iter().map(|(_, pin)| pin))),
                    pins.iter().map(|(request, pin)| request.replaced(pin.clone())).collect(),
                ),
            };
            let edits = edits.filter(|_| finding.diagnostic.is_error());
            return placed(finding.diagnostic.clone()).help(help).fix(edits.into_iter().flatten());
        }
        placed(self.without_fix(finding))
    }
}
