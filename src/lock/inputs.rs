//! What a lock entry was made from, so that a stale one can say what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Locked;
use crate::ecosystems::{conda, fetches, python, system, tools};
use crate::model::{Number, Platform, wording};
use crate::project::Target;

#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    /// The spec's `base`: an image's name, `bootstrap RELEASE` or `environment NAME`.
    pub base: String,
    /// The ranges that steer the choice of packages, by their key.
    pub cuda: BTreeMap<String, String>,
    pub system: system::Inputs,
    pub prefixes: Vec<conda::Inputs>,
    pub pythons: Vec<python::Inputs>,
    pub tools: Vec<tools::Locked>,
    pub fetches: Vec<fetches::Inputs>,
}

impl Inputs {
    pub fn of(target: &Target) -> Self {
        let environment = &target.environment;
        let ranges = environment.cuda.iter().flat_map(|cuda| {
            [
                ("version", &cuda.version),
                ("ptxas", &cuda.ptxas),
                ("cudnn", &cuda.cudnn),
                ("nccl", &cuda.nccl),
                ("tensorrt", &cuda.tensorrt),
            ]
        });
        let mut tools: Vec<_> = target.tools().iter().map(tools::File::locked).collect();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            base: environment.base.to_string(),
            cuda: ranges.filter_map(|(key, range)| Some((key.to_owned(), range.as_ref()?.value.to_string()))).collect(),
            system: system::Inputs::of(environment, &environment.system, target.platform),
            tools,
            fetches: environment.fetches().into_iter().map(fetches::Inputs::of).collect(),
            ..Self::of_packages(&environment.prefixes, &environment.venvs, target.platform, &environment.driver_cuda)
        }
    }

    /// The same, in the words of the target's `old` entry if that means the same. Some locks count a guess at whether a
    /// source compiles among their inputs: as a bit in its checksum, and as a request for Python's headers. And
    /// the settings of isolated builds mean nothing to an entry that has no such build.
    pub fn as_locked(target: &Target, old: Option<&Arc<Locked>>) -> Self {
        let (now, environment) = (Self::of(target), &target.environment);
        let is_built = environment.venvs.iter().any(|venv| venv.requirements.builds_from_source());
        let Some((old, venvs)) = old.map(|old| (&old.inputs, &old.venvs)).filter(|(old, _)| **old != now) else {
            return now;
        };
        let mut migrated = old.clone();
        if is_built {
            migrated.system.drop_python_headers(&environment.system, target.platform);
        }
        for ((python, venv), current) in migrated.pythons.iter_mut().zip(venvs).zip(&now.pythons) {
            if venv.builds().next().is_none() {
                python.take_build_options(current);
            }
        }
        for (python, requests) in migrated.pythons.iter_mut().zip(&environment.venvs) {
            for declared in requests.requirements.sources.iter().filter_map(|source| source.declared.as_ref()) {
                let respelled = |line: &String| line.replace(&declared.identity_with(true), &declared.identity());
                python.sources = python.sources.iter().map(respelled).collect();
            }
        }
        if migrated == now { old.clone() } else { now }
    }

    /// Only what is asked of conda and of each Python.
    pub fn of_packages(
        prefixes: &[conda::Requests],
        pythons: &[python::Requests],
        platform: Platform,
        driver_cuda: &Option<Number>,
    ) -> Self {
        Self {
            prefixes: prefixes
                .iter()
                .map(|requests| conda::Inputs::of(requests, platform, driver_cuda.clone()))
                .collect(),
            pythons: pythons.iter().map(python::Inputs::of).collect(),
            ..Self::default()
        }
    }

    /// The values of each input, under the name that messages give it.
    fn named(&self) -> BTreeMap<String, Vec<String>> {
        fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
            items.into_iter().map(|item| item.to_string()).collect()
        }
        let tool =
            |tool: &tools::Locked| format!("{} {} {}", tool.name, tool.version.as_deref().unwrap_or("-"), tool.sha256);
        let mut all: Vec<(String, Vec<String>)> = [
            ("base", texts([&self.base])),
            ("cuda", texts(self.cuda.iter().map(|(key, range)| format!("{key} {range}")))),
            ("fetch", texts(&self.fetches)),
            ("tools", texts(self.tools.iter().map(tool))),
        ]
        .map(|(name, values)| (name.to_owned(), values))
        .into();
        all.extend(self.system.named());
        for (number, conda) in (1..).zip(&self.prefixes) {
            let own = [
                ("prefix", texts([&conda.folder])),
                ("channels", texts(&conda.channels)),
                ("packages", texts(&conda.requests)),
                ("constraints", texts(&conda.constraints)),
                ("the driver's CUDA", texts(&conda.cuda)),
            ];
            all.extend(own.map(|(name, values)| (format!("conda {number} ({name})"), values)));
        }
        for (number, python) in (1..).zip(&self.pythons) {
            all.extend(
                [
                    ("venv", texts([&python.folder])),
                    ("version", texts(&python.version)),
                    ("from", texts(&python.from)),
                    ("requirements", texts(python.requirements.iter().chain(&python.sources).chain(&python.options))),
                    ("overrides", texts(&python.overrides)),
                    ("constraints", texts(&python.constraints)),
                    ("from-source", texts(&python.from_source)),
                ]
                .map(|(name, values)| (format!("python {number} ({name})"), values)),
            );
        }
        all.into_iter().collect()
    }

    /// How many of its values `other` has too.
    pub fn likeness(&self, other: &Self) -> usize {
        let theirs: BTreeSet<String> = other.named().into_values().flatten().collect();
        self.named().into_values().flatten().filter(|value| theirs.contains(value)).count()
    }

    /// A line for each input in which `now` differs.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let (ours, theirs) = (self.named(), now.named());
        let describe = |key: &String| {
            let (before, after) =
                (ours.get(key).map_or(&[][..], Vec::as_slice), theirs.get(key).map_or(&[][..], Vec::as_slice));
            let only = |verb, ours: &[String], theirs: &[String]| {
                let theirs: BTreeSet<&String> = theirs.iter().collect();
                let items: Vec<_> = ours.iter().filter(|item| !theirs.contains(item)).collect();
                (!items.is_empty()).then(|| format!("{verb} {}", wording::some_of(items, 5)))
            };
            let words = wording::join(
                [only("added", after, before), only("removed", before, after)].into_iter().flatten(),
                "; ",
            );
            (before != after).then(|| format!("{key}: {}", if words.is_empty() { "reordered" } else { &words }))
        };
        ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(describe).collect()
    }
}
