//! Packages that nobody has asked for, and that the asked ones are of little use without.

use crate::ecosystems::apt::index::{CERTIFICATES, TIME_ZONES, recommenders_of};
use crate::ecosystems::apt::pins::entries;
use crate::ecosystems::apt::solve::{Problem, Selection};
use crate::ecosystems::apt::{List, Request};
use crate::ecosystems::base::Record;
use crate::ecosystems::system::{PYTHON_LIST, PythonNeed};
use crate::lock::resolve::Task;

/// What every C compiler provides, by Debian's list of virtual packages.
const C_COMPILER: &str = "c-compiler";

/// Adds Python's headers where something can be compiled, and a bootstrap's CA certificates and time zones. An entry
/// whose inputs have not changed keeps the companions that it has.
pub(super) fn add(task: &Task, base: &Record, pythons: &[PythonNeed], problem: &Problem, lists: &mut Vec<List>) {
    let (universe, is_bootstrap) = (problem.universe, base.image.is_none());
    let building: Vec<&PythonNeed> = pythons.iter().filter(|python| python.builds_from_source).collect();
    let is_open = |name: &str| {
        let versions = universe.versions(name);
        let is_listed = lists.iter().flat_map(|list| list.requests.iter()).any(|request| *request.name == *name);
        !is_listed && versions.installed().is_none() && !versions.all.is_empty()
    };
    let at = &task.target.environment.base.at;
    let mut headers: Vec<Request> = building
        .iter()
        .filter_map(|python| Request::implied(&format!("{}-dev", python.apt_name()), &python.at))
        .collect();
    let mut data: Vec<Request> = [CERTIFICATES, TIME_ZONES]
        .into_iter()
        .filter(|_| is_bootstrap)
        .filter_map(|name| Request::implied(name, at))
        .collect();
    data.retain(|request| is_open(&request.name));

    let history = &task.history;
    let settled = history.old.filter(|old| {
        history.update.is_none() && old.inputs == history.inputs && old.parent == task.parent && old.base.is_same(base)
    });
    if let Some(old) = settled {
        let has =
            |request: &Request| old.system.apt().layers.iter().any(|layer| layer.requested.contains(&request.name));
        let had = |request: &Request| {
            old.system
                .apt()
                .layers
                .iter()
                .any(|layer| *layer.name == *PYTHON_LIST && layer.requested.contains(&request.name))
        };
        headers.retain(had);
        data.retain(has);
    } else if !(headers.is_empty() && data.is_empty()) {
        headers.retain(|request| is_open(&request.name));
        // Where the lists have no solution, the solve that follows says why.
        let Ok(all) = problem.with(entries::quietly(universe, lists)).solve() else { return };
        headers.retain(|_| may_have_compiler(task, &all));
        let has_python = !task.target.environment.venvs.is_empty() || !task.target.environment.prefixes.is_empty();
        let is_wanted = |name: &str| {
            let recommenders = universe.providers(&recommenders_of(name));
            // apt recommends certificates too, for sources that the image may never have.
            all.changes().any(|package| package.name() != "apt" && recommenders.iter().any(|own| own == package.name()))
        };
        data.retain(|request| all.get(&request.name).is_none() && (has_python || is_wanted(&request.name)));
    }

    let is_pythons = |list: &&mut List| list.name == PYTHON_LIST && list.requests.iter().all(|request| request.implied);
    if let Some(list) = lists.iter_mut().rfind(is_pythons) {
        list.requests = list.requests.iter().cloned().chain(headers).collect();
    }
    // Right above the bootstrap, where no edit to a list moves them.
    let place = usize::from(task.parent.is_none()).min(lists.len());
    lists.splice(place..place, (!data.is_empty()).then(|| List::new("companions", data, None)));
}

/// What conda, a tool or a lower environment's step has brought is not known here.
fn may_have_compiler(task: &Task, packages: &Selection) -> bool {
    let has_other_programs = task.target.lineage().iter().any(|one| {
        let environment = &one.environment;
        !environment.prefixes.is_empty()
            || !environment.tools.is_empty()
            || (one != task.target && !environment.steps.is_empty())
    });
    has_other_programs
        || packages.iter().flat_map(|package| &package.provides).any(|provided| *provided.name == *C_COMPILER)
}
