//! Ties an environment's Pythons to its conda prefixes.

use crate::diagnostic::Report;
use crate::ecosystems::{conda, python};
use crate::model::Provider;
use crate::spec::{self, Root};

/// The first Python that may come from conda takes the prefix of the `conda` key, and its `pip:` parts. Each further
/// one gets a prefix of its own.
pub fn load(
    root: &Root,
    declared: &spec::Environment,
    report: &mut Report,
) -> (Vec<conda::Requests>, Vec<python::Requests>) {
    let mut prefixes: Vec<_> = declared.conda.iter().map(|spec| conda::Requests::load(root, spec, report)).collect();
    let pip = prefixes.first().map_or(Vec::new(), |first| first.pip.clone());
    let locked_pip = prefixes.first().map_or(Vec::new(), |first| first.locked_pip.clone());
    let has_conda_key = !prefixes.is_empty();
    let mut specs = declared.pythons.clone();
    let may_be_condas =
        |spec: &spec::Python| spec.from.as_ref().map_or(has_conda_key, |from| from.value == Provider::Conda);
    if let Some(line) = pip.iter().chain(&locked_pip).find(|line| !line.starts_with("--"))
        && !specs.iter().any(may_be_condas)
    {
        specs.push(spec::Python::of_conda(specs.len(), &line.at));
    }
    let main = specs.iter().position(may_be_condas);
    let mut venvs = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let is_main = main == Some(index);
        let names_python = || {
            !pip.is_empty()
                || !locked_pip.is_empty()
                || prefixes.first().is_some_and(|first| first.names("python").is_some())
        };
        let provider = match spec.from.as_deref() {
            Some(provider) => Some(*provider),
            None if is_main => names_python().then_some(Provider::Conda),
            None => Some(Provider::Apt),
        };
        let mut prefix = None;
        if is_main || provider == Some(Provider::Conda) {
            if !is_main || prefixes.is_empty() {
                let first = prefixes.first();
                let name = spec.version.as_ref().map_or(index.to_string(), |version| version.value.to_string());
                let folder =
                    first.map_or(spec::Conda::DEFAULT_PREFIX.to_owned(), |first| format!("{}-{name}", first.prefix));
                let mut own = conda::Requests::empty(&folder, spec.from.as_ref().map_or(&spec.at, |from| &from.at));
                own.users_channels = first.map_or(own.users_channels, |first| first.users_channels);
                own.channels = first.map_or(own.channels, |first| first.channels.clone());
                prefixes.push(own);
            }
            let place = if is_main { 0 } else { prefixes.len() - 1 };
            prefixes[place].want_python(spec.version.as_ref(), provider.is_some(), &spec.at);
            prefix = Some(prefixes[place].prefix.clone());
        }
        let of_conda =
            if is_main { python::CondaLines { pip: &pip, locked: &locked_pip } } else { python::CondaLines::default() };
        let requirements = python::Requirements::load(root, spec, of_conda, report);
        venvs.push(python::Requests { spec: spec.clone(), requirements, provider, prefix, calls: None });
    }
    (prefixes, venvs)
}
