//! Python packages between those of two locks.

use std::io::BufReader;

use anyhow::{Context as _, Result};
use pep508_rs::VersionOrUrl;

use super::requirements::Parsed;
use super::source::Source;
use super::uv::{Query, Uv};
use super::{Solver, Venv, Wheel, downloads, normal_name, parse};
use crate::ecosystems::{Both, Need, Side};
use crate::model::{Name, limits};

/// The most releases that are listed between two.
const MOST_RELEASES: usize = 256;

/// What is installed under one name, apart from what it needs, which other packages' extras decide too.
#[derive(PartialEq)]
enum Choice {
    File(Box<Wheel>),
    Source(Box<Source>),
}

impl Venv {
    fn choice(&self, name: &str) -> Option<Choice> {
        let file = self
            .wheel(name)
            .map(|own| Choice::File(Wheel { needs: Vec::new(), size: None, url: None, ..own.clone() }.into()));
        file.or_else(|| Some(Choice::Source(Source { needs: Vec::new(), ..self.source(name)?.clone() }.into())))
    }

    pub fn has_same_choice(&self, other: &Self, name: &str) -> bool {
        self.choice(name) == other.choice(name)
    }

    /// `Some(None)` for a package whose build decides its version.
    fn version_of(&self, name: &str) -> Option<Option<&str>> {
        let below = || {
            self.below.as_ref()?.packages.iter().find(|(own, _)| ***own == *name).map(|(_, version)| Some(&**version))
        };
        self.wheel(name)
            .map(|own| Some(&*own.version))
            .or_else(|| Some(self.source(name)?.version.as_deref()))
            .or_else(below)
    }

    fn needs_of(&self, name: &str) -> &[Name] {
        self.edges().find(|(own, _)| ***own == *name).map_or(&[], |(_, needs)| needs)
    }

    /// Each package as the side that `side_of` gives has it, for the interpreter of `python`.
    pub fn mixed(sides: Both<&Self>, python: Side, side_of: &dyn Fn(&str) -> Side) -> Self {
        let mut mixed = Self { wheels: Vec::new(), sources: Vec::new(), ..Self::clone(sides.get(python)) };
        for side in Side::BOTH {
            mixed.wheels.extend(sides.get(side).wheels.iter().filter(|own| side_of(&own.name) == side).cloned());
            mixed.sources.extend(sides.get(side).sources.iter().filter(|own| side_of(&own.name) == side).cloned());
        }
        mixed.wheels.sort_by(|a, b| a.name.cmp(&b.name));
        mixed.sources.sort_by(|a, b| a.name.cmp(&b.name));
        let whole = mixed.clone();
        let needs =
            mixed.wheels.iter_mut().map(|own| &mut own.needs).chain(mixed.sources.iter_mut().map(|own| &mut own.needs));
        needs.for_each(|needs| needs.retain(|name| whole.has(name)));
        mixed
    }
}

fn allows(requirement: &Parsed, version: Option<&str>) -> bool {
    match (&requirement.version_or_url, version.and_then(|version| version.parse().ok())) {
        (Some(VersionOrUrl::VersionSpecifier(range)), Some(version)) => range.contains(&version),
        _ => true,
    }
}

impl Solver<'_> {
    /// The requirements that a package states. `None` for an sdist, of which the lock has only the names.
    fn stated(&self, venv: &Venv, name: &str) -> Result<Option<Vec<Parsed>>> {
        let lines = match (venv.wheel(name), venv.source(name)) {
            (Some(wheel), _) if !wheel.is_sdist() => {
                self.requirements_of(wheel).with_context(|| format!("cannot read what {wheel} needs"))?
            }
            (_, Some(source)) => source.requires.iter().flatten().chain(&source.build_requires).cloned().collect(),
            _ => return Ok(None),
        };
        Ok(Some(lines.iter().filter_map(|line| parse::requirement(line).ok()).collect()))
    }

    fn requirements_of(&self, wheel: &Wheel) -> Result<Vec<String>> {
        let wanted =
            downloads(self.fetcher, self.requests, &self.interpreter, &[wheel])?.pop().context("it has no address")?;
        let path =
            self.fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&wanted.label, &wanted.request.url))?;
        let mut zip = zip::ZipArchive::new(BufReader::new(fs_err::File::open(path)?))?;
        let is_metadata =
            |name: &str| name.strip_suffix(".dist-info/METADATA").is_some_and(|folder| !folder.contains('/'));
        let place = zip
            .file_names()
            .position(|name| name.is_ok_and(|name| is_metadata(&name)))
            .context("it has no METADATA")?;
        let bytes = limits::read_all(zip.by_index(place)?, limits::METADATA_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        let headers = text.lines().take_while(|line| !line.is_empty());
        Ok(headers.filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim().to_owned())).collect())
    }

    /// What the packages of one side need of those that differ on the other. This solver's interpreter is that side's.
    pub fn needs(&self, venvs: Both<&Venv>, side: Side) -> Result<Vec<Need>> {
        let (venv, mut needs) = (*venvs.get(side), Vec::new());
        let differs = |name: &str| venvs.before.version_of(name) != venvs.after.version_of(name);
        let is_present = |name: &str| venvs.map(|venv| venv.has(name));
        for (name, needed) in venv.edges().filter(|(name, _)| !venvs.before.has_same_choice(venvs.after, name)) {
            let shared = venv.builds().filter(|(own, _)| *own == name).flat_map(|(_, build)| &build.shared);
            needs.extend(shared.map(|other| Need::of_one(name, side, other, is_present(other))));
            let may_matter =
                |other: &&Name| differs(other) || venvs.before.needs_of(other) != venvs.after.needs_of(other);
            let others: Vec<&Name> = needed.iter().filter(may_matter).collect();
            let stated = if others.is_empty() { None } else { self.stated(venv, name)? };
            for other in others {
                let Some(stated) = &stated else {
                    needs.extend(differs(other).then(|| Need::of_one(name, side, other, Both::only(side))));
                    continue;
                };
                needs.push(Need::of_one(name, side, other, is_present(other)));
                for line in stated.iter().filter(|line| normal_name(line.name.as_ref()) == **other) {
                    let is_met = venvs.map(|venv| venv.version_of(other).is_some_and(|version| allows(line, version)));
                    // One that its own lock does not meet is for another machine, or is overridden.
                    needs.extend(is_met.get(side).then(|| Need::of_one(name, side, other, is_met)));
                    let of_extras = venv.needs_of(other).iter().filter(|_| !line.extras.is_empty());
                    needs.extend(of_extras.map(|third| Need::of_one(name, side, third, is_present(third))));
                }
            }
        }
        Ok(needs)
    }

    /// The releases of a package for this Python that are newer than `after` and older than `before`, oldest first.
    /// Without `before`, only the newest.
    pub fn releases(&self, name: &str, after: &str, before: Option<&str>) -> Result<Vec<String>> {
        let (uv, mut found) = (Uv::find(self.fetcher, &self.requests.requirements)?, Vec::<String>::new());
        let public = |version: &str| version.split('+').next().unwrap_or(version).to_owned();
        while found.len() < if before.is_some() { MOST_RELEASES } else { 1 } {
            let below =
                found.last().map(String::as_str).or(before).map_or(String::new(), |own| format!(",<{}", public(own)));
            let mut query = Query::of_files(self.requests, &self.interpreter, &[]);
            query.cutoffs = self.requests.requirements.settings.cutoffs.clone();
            query.requirements.push(format!("{name}>{}{below}", public(after)));
            query.bind([name].into_iter());
            match uv.compile(&query)?.ok().and_then(|solution| solution.files.into_iter().next()) {
                Some(listed) => found.push(listed.version.to_string()),
                None => break,
            }
        }
        found.reverse();
        Ok(found)
    }
}
