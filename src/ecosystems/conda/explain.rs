//! Why a prefix has no solution: the lines to blame, and a change that was solved.

use anyhow::Result;
use rattler_conda_types::Matches;

use super::solve::Unsolvable;
use super::{Machine, Package, Problem, Request};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{is_cpu_build_of_conda, wording};

/// PyPI's names that conda-forge has under another.
const RENAMED: [(&str, &str); 5] = [
    ("torch", "pytorch"),
    ("opencv-python", "py-opencv"),
    ("tables", "pytables"),
    ("msgpack", "msgpack-python"),
    ("sklearn", "scikit-learn"),
];
/// Newer than any glibc or CUDA that a package asks for.
const NEWEST: u32 = 99;

impl Problem<'_> {
    pub fn explain(&self, wanted: &[Request], refusal: &Unsolvable) -> Result<Vec<Diagnostic>> {
        let absent: Vec<&Request> = wanted.iter().filter(|request| !self.is_on_offer(request)).collect();
        if absent.is_empty() {
            return Ok(vec![self.conflict(wanted, refusal)?]);
        }
        absent.iter().map(|request| self.absence(request, wanted)).collect()
    }

    fn is_on_offer(&self, request: &Request) -> bool {
        let below = self.below.iter().map(|(_, record)| record);
        self.offered(&request.name).chain(below).chain(self.kept_records()).any(|record| request.spec.matches(record))
    }

    fn solves(&self, wanted: &[Request], machine: &Machine) -> Result<Option<Vec<Package>>> {
        Ok(self.attempt(wanted, machine, &|_, _| false)?.ok())
    }

    fn absence(&self, request: &Request, wanted: &[Request]) -> Result<Diagnostic> {
        let (name, versions) = (&request.name, self.versions(&request.name));
        let channels = wording::quoted(self.requests.channels.iter().map(|channel| &channel.value));
        let place = format!("for {} in {channels}", super::index::subdir(self.machine.platform));
        if versions.is_empty() {
            let known = || self.indexes.iter().flat_map(|index| index.names());
            let renamed = RENAMED.iter().find(|(theirs, ours)| theirs == name && known().any(|name| name == *ours));
            let mut names: Vec<&str> = known().collect();
            names.sort_unstable();
            let help = match renamed.map(|(_, ours)| *ours).or_else(|| wording::closest(name, names)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "add the channel that has it, or move it to the Python requirements".to_owned(),
            };
            let message = format!("there is no conda package `{name}` {place}");
            return Ok(Diagnostic::error(Code::PackageUnknown, message).help(help).at(&request.at));
        }
        let newest = wording::some_of(versions.iter().rev(), 8);
        let message = format!("no build of {name} matches `{}` {place}\non offer: {newest}", request.text);
        let diagnostic = Diagnostic::error(Code::VersionMissing, message).at(&request.at);
        let others: Vec<Request> =
            wanted.iter().filter(|other| other.at == request.at || self.is_on_offer(other)).cloned().collect();
        self.with_fix(diagnostic, &[request], &others)
    }

    fn conflict(&self, wanted: &[Request], refusal: &Unsolvable) -> Result<Diagnostic> {
        // Each request in turn is dropped, unless the rest solves without it. Halves go first, for long lists.
        let (mut core, mut account) = (wanted.to_vec(), refusal.0.clone());
        let mut step = core.len().div_ceil(2).max(1);
        loop {
            let mut start = 0;
            while start < core.len() {
                let rest = [&core[..start], &core[core.len().min(start + step)..]].concat();
                match self.attempt(&rest, &self.machine, &|_, _| false)? {
                    Err(Unsolvable(smaller)) if !rest.is_empty() => (core, account) = (rest, smaller),
                    _ => start += step,
                }
            }
            if step == 1 {
                break;
            }
            step = step.div_ceil(2);
        }
        let names_it = |request: &&Request| account.contains(&format!("{} ", request.name));
        let blamed: Vec<&Request> = core.iter().chain(self.requests.constraints.iter().filter(names_it)).collect();
        let asks =
            wording::join(blamed.iter().map(|request| format!("{} asks for `{}`", request.at, request.text)), "\n");
        let headline = match &core[..] {
            [only] => format!("the conda package `{}` cannot be installed", only.text),
            _ => format!(
                "the conda packages {} cannot be installed together",
                wording::quoted(core.iter().map(|one| &one.text))
            ),
        };
        let at =
            core.iter().rfind(|request| !request.is_implied).or(core.last()).map_or(&self.requests.at, |last| &last.at);
        let diagnostic =
            Diagnostic::error(Code::Conflict, format!("{headline}\n{asks}\n{}", shortened(&account))).at(at);

        let (ours, newest) = (&self.machine, format!("{NEWEST}.0").parse().ok());
        if self.solves(wanted, &Machine { cuda: newest, ..ours.clone() })?.is_some() {
            return Ok(diagnostic.help(match &ours.cuda {
                None => "it needs a GPU: say which with `cuda.runs-on` or `cuda.driver`".to_owned(),
                Some(cuda) => format!(
                    "it needs a driver for a newer CUDA than {cuda}: raise `cuda.driver`, or ask for an older build"
                ),
            }));
        }
        let mut diagnostic = self.with_fix(diagnostic, &core.iter().rev().collect::<Vec<_>>(), wanted)?;
        if self.solves(wanted, &Machine { glibc: NEWEST, ..ours.clone() })?.is_some() {
            let or = diagnostic.help.take().map_or(String::new(), |help| format!(", or {help}"));
            diagnostic.help =
                Some(format!("it needs a newer glibc than the image's 2.{}: choose a newer base{or}", ours.glibc));
        } else if diagnostic.help.is_none() && !self.below.is_empty() {
            diagnostic.help = Some("what the environment below has in this prefix cannot change: ask for it there, or set another `conda.prefix`".to_owned());
        }
        Ok(diagnostic)
    }

    /// Adds the first change of one of `suspects` with which all of `wanted` solves.
    fn with_fix(&self, diagnostic: Diagnostic, suspects: &[&Request], wanted: &[Request]) -> Result<Diagnostic> {
        for suspect in suspects.iter().filter(|request| request.is_pinned()) {
            let with = |new: &Request| -> Vec<Request> {
                wanted.iter().map(|old| if old.text == suspect.text { new } else { old }).cloned().collect()
            };
            // The nearest change comes first: the same version in any build, then the same release.
            let written = suspect.text.split(['=', ' ']).filter(|part| !part.is_empty()).nth(1);
            let written = written.filter(|_| !suspect.text.contains(['<', '>', '!', '~', '[']));
            let release = written.and_then(|version| version.rsplit_once('.')).map(|(release, _)| release);
            for version in [written, release].into_iter().flatten().map(Some).chain([None]) {
                let Ok(loose) = suspect.with_version(version) else { continue };
                let Some(packages) = self.solves(&with(&loose), &self.machine)? else { continue };
                let is_for_cpu = |package: &Package| is_cpu_build_of_conda(package.name(), &package.record.build);
                // A fix never trades a CUDA build for a CPU build.
                if (self.machine.cuda.is_some() || suspect.text.contains("cuda")) && packages.iter().any(is_for_cpu) {
                    continue;
                }
                let all = packages.iter().chain(self.below.iter().map(|(package, _)| *package));
                let Some(chosen) = all.into_iter().find(|package| package.name() == suspect.name) else { continue };
                let exact = &chosen.record.version;
                let parts = written.map_or(usize::MAX, |version| version.trim_end_matches(".*").split('.').count());
                let short = suspect.with_version(Some(&wording::join(exact.split('.').take(parts), ".")))?;
                let new = if short.text == suspect.text { suspect.with_version(Some(exact))? } else { short };
                let help = format!("`{}` in place of `{}` solves", new.text, suspect.text);
                return Ok(diagnostic.help(help).fix(suspect.rewrite(&new)));
            }
        }
        Ok(diagnostic)
    }
}

/// rattler lists every version that it tried.
fn shortened(account: &str) -> String {
    const LINES: usize = 10;
    let line = |line: &str| match line.split(" | ").collect::<Vec<_>>()[..] {
        [first, _, _, .., last] => format!("{first} | ... | {last}"),
        _ => line.to_owned(),
    };
    let lines: Vec<String> = account.lines().filter(|line| !line.trim().is_empty()).map(line).collect();
    wording::join(lines.iter().map(String::as_str).take(LINES).chain((lines.len() > LINES).then_some("...")), "\n")
}
