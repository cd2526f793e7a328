//! Keeps the solver's free choices within what the CUDA rules will accept.

use std::rc::Rc;

use super::cuda_fix::artifacts;
use crate::cuda::{Component, Part, SYSTEM_TOOLKIT_STARTS, Stack, Tables, is_system_toolkit};
use crate::ecosystems::apt::pins::entries;
use crate::ecosystems::apt::solve::Problem;
use crate::ecosystems::apt::{List, Package};
use crate::ecosystems::base::Record;
use crate::lock::resolve::Task;
use crate::model::{Number, built_for};
use crate::spec;

/// Keeps packages that are not pinned within the toolkit's major and the declared ranges.
pub fn steer(problem: &mut Problem, tables: &Tables, task: &Task, lists: &[List], base: &Record) {
    let environment = &task.target.environment;
    let cuda = environment.cuda.as_deref().cloned().unwrap_or_else(spec::Cuda::default);
    let has_toolkit = || {
        SYSTEM_TOOLKIT_STARTS.iter().flat_map(|start| problem.universe.names_starting(start)).any(is_system_toolkit)
            || problem.universe.installed().any(|old| is_system_toolkit(old.name()))
    };
    if environment.cuda.is_none() && !base.env.is_set("CUDA_VERSION") && !has_toolkit() {
        return;
    }
    let avoid = |majors: Vec<u32>| -> Rc<dyn Fn(&Package) -> bool> {
        let cuda = cuda.clone();
        let builds: Vec<Number> = tables
            .toolkits
            .iter()
            .filter(|row| cuda.version.as_ref().is_some_and(|range| !range.allows(&row.release.0)))
            .filter_map(|row| Some(row.build.clone()?.0))
            .collect();
        let fitting: Vec<Number> = tables
            .toolkits
            .iter()
            .filter(|row| cuda.version.as_ref().is_some_and(|range| range.allows(&row.release.0)))
            .filter_map(|row| Some(row.build.clone()?.0))
            .collect();
        Rc::new(move |package| {
            let other_major = built_for(package.name(), package.version().as_str())
                .is_some_and(|major| !majors.is_empty() && !majors.contains(&major));
            let outside = |part: Part| {
                let range = match part.component {
                    Component::Ptxas if builds.contains(&part.version) && !fitting.contains(&part.version) => {
                        return true;
                    }
                    Component::Cuda | Component::Ptxas => &cuda.ptxas,
                    Component::Cudnn => &cuda.cudnn,
                    Component::Nccl => &cuda.nccl,
                    Component::Tensorrt => &cuda.tensorrt,
                };
                range.as_ref().is_some_and(|range| !range.allows(&part.version))
            };
            other_major || Part::of_package(package.name(), package.version().upstream()).is_some_and(outside)
        })
    };
    // The toolkit may itself come from the request, so a first solve, of all that is no library, finds it.
    problem.avoid = Some(avoid(Vec::new()));
    let mut wants = entries::quietly(problem.universe, lists);
    wants.retain(|want| {
        problem
            .universe
            .versions(&want.name)
            .all
            .iter()
            .all(|package| built_for(package.name(), package.version().as_str()).is_none())
    });
    let packages = problem
        .with(wants)
        .solve()
        .map_or_else(|_| artifacts(&problem.universe.installed().collect()), |selection| artifacts(&selection));
    let stack = Stack::read(packages.iter(), &base.env, tables)
        .toolkits
        .iter()
        .map(|toolkit| toolkit.series.major())
        .collect::<Vec<_>>();
    let declared = cuda.version.as_ref().and_then(|range| range.exact()).map(Number::major);
    let declared = declared.or(task.built_with.map(|(major, _)| major));
    problem.avoid = Some(avoid(if stack.is_empty() { declared.into_iter().collect() } else { stack }));
}
