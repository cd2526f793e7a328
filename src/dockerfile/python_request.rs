//! What a stage's calls of pip, uv and conda ask for, in the form that the solvers take.

use super::lists::MAY_NOT_RUN;
use super::python_action::{Python, relative};
use super::python_check::{Image, Installs, System, unchecked};
use crate::diagnostic::{Position, Report};
use crate::ecosystems::conda;
use crate::ecosystems::python::{self, AsPip, Calls, Requirements};
use crate::formats::yaml::de::Spanned;
use crate::model::{Provider, PythonVersion};
use crate::spec::{self, Text};

impl Installs {
    /// The one that was used last comes first.
    pub(super) fn prefixes(&self, image: &Image, report: &mut Report) -> Vec<conda::Requests> {
        let mut all: Vec<conda::Requests> = Vec::new();
        for (conda, at) in &self.condas {
            let file = |file: &Spanned<std::path::PathBuf>| {
                Some(Spanned { value: relative(file, &image.context.0)?, at: file.at.clone() })
            };
            let keys = spec::Conda {
                files: conda.files.iter().filter_map(file).collect(),
                environment: conda.environment.clone(),
                channels: conda.channels.clone(),
                packages: conda.packages.clone(),
                prefix: conda.prefix.clone(),
                at: at.clone(),
            };
            let mut new = conda::Requests::load(image.context, &keys, report);
            if let Some(old) = all.extract_if(.., |old| old.prefix == new.prefix).last() {
                let kept: Vec<_> =
                    old.packages.into_iter().filter(|request| new.names(&request.name).is_none()).collect();
                let more: Vec<_> = old
                    .channels
                    .into_iter()
                    .filter(|channel| !new.channels.iter().any(|own| own.value == channel.value))
                    .collect();
                new.packages.extend(kept);
                new.channels.extend(more);
                new.pip.extend(old.pip);
            }
            all.insert(0, new);
        }
        all.retain(|prefix| !prefix.packages.is_empty());
        all
    }

    /// The one that was used last comes first, and is the one that the CUDA rules see.
    pub(super) fn pythons(
        &self,
        image: &Image,
        prefixes: &[conda::Requests],
        report: &mut Report,
    ) -> Vec<python::Requests> {
        let has_compiler = ["gcc", "clang"].iter().any(|start| {
            image
                .state
                .installed
                .iter()
                .any(|own| own.control.name.starts_with(start) && !own.control.name.ends_with("-base"))
        });
        let may_have_compiler = has_compiler || image.has_more_packages || !prefixes.is_empty();
        let mut all: Vec<python::Requests> = Vec::new();
        let mut add = |mut new: python::Requests, call: python::Call| {
            let place = all.iter().position(|old| is_same_python(old, &new));
            new = place.map_or(new, |place| all.remove(place));
            new.calls.iter_mut().for_each(|calls| calls.all.push(call.clone()));
            new.requirements =
                Requirements::of_calls(new.calls.iter().flat_map(|calls| &calls.all).map(|call| &call.requirements));
            all.insert(0, new);
        };
        for prefix in prefixes.iter().filter(|prefix| !prefix.pip.is_empty()) {
            let as_pip = AsPip { no_deps: false, may_have_compiler };
            let requirements =
                Requirements::of_call(image.context, &spec::Python::plain(&prefix.at), &prefix.pip, as_pip, report);
            let call = python::Call {
                requirements,
                forgets: Vec::new(),
                starts_afresh: false,
                doubt: None,
                at: prefix.at.clone(),
            };
            add(requests(Provider::Conda, None, Some(prefix.prefix.clone()), &prefix.at), call);
        }
        for (place, (pip, system, at)) in self.pips.iter().enumerate() {
            let Some(mut requests) = self.interpreter(&pip.python, system.as_ref(), prefixes, at) else {
                report.push(unchecked("no Python was seen that this could install for", at));
                continue;
            };
            let range = pip.project.as_ref().and_then(|project| project.requires_python.as_deref());
            let refused = range.filter(|range| {
                requests.spec.version.as_ref().is_some_and(|version| !python::Outline::allows(range, &version.number))
            });
            let mut doubt = pip.is_conditional.then_some(MAY_NOT_RUN);
            if let Some(range) = refused {
                let mut versions = (8..40).filter_map(|minor| format!("3.{minor}").parse::<PythonVersion>().ok());
                let oldest = versions.find(|version| python::Outline::allows(range, &version.number));
                let (Some(version), Python::In(folder)) = (oldest, &pip.python) else {
                    report.push(unchecked("the project does not allow this Python", at));
                    continue;
                };
                requests = downloaded(version, at);
                (requests.spec.venv, requests.spec.names_venv) = (folder.clone(), true);
                doubt = doubt.or(Some(
                    "this was solved for the oldest Python that the project allows, and its tool may find a newer one",
                ));
            }
            let text = |value: &String| Spanned { value: value.clone(), at: at.clone() };
            let mut keys = spec::Python::plain(at);
            let line = |entry: &Spanned<_>| {
                Some::<Text>(Spanned {
                    value: super::python_action::Entry::line(entry, &image.context.0)?,
                    at: entry.at.clone(),
                })
            };
            keys.packages = pip.entries.iter().filter_map(line).collect();
            if let Some(project) = &pip.project {
                keys.project = relative(&project.folder, &image.context.0).as_ref().map(text);
                (keys.groups, keys.extras) =
                    (project.groups.iter().map(text).collect(), project.extras.iter().map(text).collect());
            }
            let mut found = Report::default();
            let requirements = Requirements::of_call(
                image.context,
                &keys,
                &[],
                AsPip { no_deps: pip.no_deps, may_have_compiler },
                &mut found,
            );
            let has_unread =
                found.iter().any(|finding| !finding.is_error()) || self.lost_after.is_some_and(|count| count <= place);
            report.extend(found.into_iter().map(|finding| doubt.iter().fold(finding, |own, why| own.doubted(why))));
            let is_cloned =
                pip.entries.iter().any(|entry| matches!(entry.value, super::python_action::Entry::Cloned(_)));
            let doubt = doubt.or(is_cloned.then_some("the Dockerfile may change its clone first"));
            let doubt = doubt.or((has_unread || pip.may_have_other_index)
                .then_some("an index or a package that was not followed may mend that"));
            let upgraded = requirements.by_name().map(|(name, ..)| name).filter(|_| pip.upgrades);
            let forgets = upgraded.chain(pip.uninstalls.iter().cloned()).collect();
            add(
                requests,
                python::Call { requirements, forgets, starts_afresh: pip.starts_afresh, doubt, at: at.clone() },
            );
        }
        all
    }

    fn interpreter(
        &self,
        python: &Python,
        system: Option<&System>,
        prefixes: &[conda::Requests],
        at: &Position,
    ) -> Option<python::Requests> {
        let Python::In(folder) = python else {
            let own = system?;
            return Some(requests(own.from, Some(own.version.clone()), None, at));
        };
        let Some(place) = self.venvs.iter().position(|(venv, _)| venv.folder == *folder) else {
            let prefix = prefixes.iter().find(|own| own.prefix == *folder)?;
            return Some(requests(Provider::Conda, None, Some(prefix.prefix.clone()), at));
        };
        let ((venv, system), earlier) = (&self.venvs[place], Self::of_venvs(&self.venvs[..place]));
        let mut own = match (earlier.interpreter(&venv.of, system.as_ref(), prefixes, at), &venv.of) {
            (Some(own), _) => own,
            (None, Python::System(Some(version))) if venv.is_uvs => downloaded(version.clone(), at),
            _ => return None,
        };
        (own.spec.venv, own.spec.names_venv) = (folder.clone(), true);
        own.calls.iter_mut().for_each(|calls| calls.sees_below = venv.sees_below);
        Some(own)
    }
}

/// A Python with no calls yet, whose packages go beside it.
fn requests(from: Provider, version: Option<PythonVersion>, prefix: Option<String>, at: &Position) -> python::Requests {
    let spec =
        spec::Python { version: version.map(|value| Spanned { value, at: at.clone() }), ..spec::Python::plain(at) };
    let calls = Some(Calls { all: Vec::new(), sees_below: true, is_downloaded: false });
    python::Requests { spec, requirements: Requirements::default(), provider: Some(from), prefix, calls }
}

/// One that the image lacks, and that uv brings.
fn downloaded(version: PythonVersion, at: &Position) -> python::Requests {
    let mut own = requests(Provider::Base, Some(version), None, at);
    own.calls.iter_mut().for_each(|calls| calls.is_downloaded = true);
    own
}

fn is_same_python(one: &python::Requests, other: &python::Requests) -> bool {
    let identity = |python: &python::Requests| {
        let venv = python.spec.names_venv.then(|| python.spec.venv.clone());
        (venv, python.spec.version.as_deref().cloned(), python.provider, python.prefix.clone())
    };
    identity(one) == identity(other)
}
