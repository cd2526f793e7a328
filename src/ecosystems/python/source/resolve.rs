//! From requests for source to what the lock holds of each.

use std::collections::BTreeSet;

use anyhow::Result;
use pep508_rs::MarkerEnvironment;
use serde::{Deserialize, Serialize};

use super::{Declared, Location, Source, SourceRequest, git};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::ecosystems::python::requirements::{Parsed, parse};
use crate::ecosystems::python::{Keep, normal_name};
use crate::fetch::{Fetcher, Wanted};
use crate::model::{limits, wording};

/// What a package's own build has said of it, in an image.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub requires_dist: Vec<String>,
    #[serde(default)]
    pub provides_extra: Vec<String>,
}

impl Probed {
    /// A warning for each extra that `request` asks for and the package does not have.
    pub fn unknown_extras(&self, request: &SourceRequest) -> Vec<Diagnostic> {
        let known: BTreeSet<String> = self.provides_extra.iter().map(|own| normal_name(own)).collect();
        let warning = |extra: &String| {
            let help = match known.is_empty() {
                true => "drop it, since the package has no extras".to_owned(),
                false => format!("its extras are {}", wording::some_of(&known, 20)),
            };
            let message = format!("{} does not have an extra named `{extra}`", self.name);
            Diagnostic::warning(Code::RequirementInvalid, message).help(help).at(&request.at)
        };
        request.extras.iter().filter(|extra| !known.contains(&normal_name(extra))).map(warning).collect()
    }

    /// Whether the lock holds what the build has said.
    pub fn agrees_with(&self, source: &Source) -> bool {
        // A set's order is the same in every run, and that of a build's lines may not be.
        let lines = |lines: &[String]| lines.iter().cloned().collect::<BTreeSet<_>>();
        normal_name(&self.name) == *source.name
            && source.requires.as_deref().map(lines) == Some(lines(&self.requires_dist))
    }
}

#[derive(Default)]
pub struct Resolved {
    /// Each with the extras that are asked of it, and where.
    pub sources: Vec<(Source, Vec<String>, Position)>,
    /// The addresses of wheels that they need, as requirements.
    pub wheels: Vec<String>,
}

impl Resolved {
    /// A source of `keep` stays at its commit. Sources may need further ones.
    pub fn of(fetcher: &Fetcher, requests: &[SourceRequest], keep: &Keep, markers: &MarkerEnvironment) -> Result<Self> {
        let (mut all, mut pending) = (
            Self::default(),
            requests.iter().filter(|request| request.applies(markers)).rev().cloned().collect::<Vec<_>>(),
        );
        while let Some(request) = pending.pop() {
            let is_same =
                |known: &Source| known.location == request.location || request.name.as_deref() == Some(&known.name);
            if let Some((_, extras, _)) = all.sources.iter_mut().find(|(known, ..)| is_same(known)) {
                extras.extend(request.extras);
                continue;
            }
            if all.sources.len() > limits::INCLUDES {
                return Err(Diagnostic::exceeded("too many packages are built from source").at(&request.at).into());
            }
            let source =
                Source::lock(fetcher, &request, keep).map_err(|error| Diagnostic::from(&error).at(&request.at))?;
            let extras: Vec<_> = request.extras.iter().filter_map(|extra| extra.parse().ok()).collect();
            for line in
                source.requires.iter().flatten().chain(&source.build_requires).filter(|line| line.contains("://"))
            {
                let Some(parsed) =
                    parse::requirement(line).ok().filter(|parsed| parsed.evaluate_markers(markers, &extras))
                else {
                    continue;
                };
                let own = Parsed { marker: pep508_rs::MarkerTree::TRUE, ..parsed }.to_string();
                match SourceRequest::parse(&own, "", false, &request.at)? {
                    Some(further) => pending.insert(0, further),
                    None => all.wheels.push(own),
                }
            }
            all.sources.push((source, request.extras, request.at));
        }
        Ok(all)
    }

    /// The extras of each source that its own request, one of `lines`, or a source asks for, by the source's place.
    pub fn extras<'a>(
        &self,
        lines: impl Iterator<Item = &'a str>,
        markers: &MarkerEnvironment,
    ) -> Vec<BTreeSet<String>> {
        let mut all: Vec<BTreeSet<String>> =
            self.sources.iter().map(|(_, extras, _)| extras.iter().cloned().collect()).collect();
        let parsed = |lines: &mut dyn Iterator<Item = &str>| {
            lines.filter_map(|line| parse::requirement(line).ok()).collect::<Vec<_>>()
        };
        let of_project = parsed(&mut lines.map(|line| line as &str));
        let of_sources: Vec<_> = self
            .sources
            .iter()
            .map(|(own, ..)| parsed(&mut own.requires.iter().flatten().map(String::as_str)))
            .collect();
        loop {
            let applying = of_sources.iter().zip(&all).flat_map(|(lines, extras)| {
                let extras: Vec<_> = extras.iter().filter_map(|extra| extra.parse().ok()).collect();
                lines.iter().filter(move |line| line.evaluate_markers(markers, &extras))
            });
            let applying: Vec<&Parsed> =
                applying.chain(of_project.iter().filter(|line| line.evaluate_markers(markers, &[]))).collect();
            let mut has_grown = false;
            for line in applying {
                if let Some(place) = self.sources.iter().position(|(own, ..)| *own.name == *line.name.as_ref()) {
                    line.extras.iter().for_each(|extra| has_grown |= all[place].insert(extra.to_string()));
                }
            }
            if !has_grown {
                return all;
            }
        }
    }
}

impl Source {
    fn lock(fetcher: &Fetcher, request: &SourceRequest, keep: &Keep) -> Result<Self> {
        let (location, declares) = (&request.location, request.declared.as_ref().map(Declared::identity));
        let kept = keep.sources.iter().find(|kept| kept.location == *location && kept.declares == declares);
        let invalid =
            |why: String| Diagnostic::error(Code::RequirementInvalid, format!("{location} cannot be locked: {why}"));
        let mut source = match kept {
            Some(kept) => {
                let of_folder = request.declared.as_ref().map(|declared| declared.all_build_requires().collect());
                Self { build_requires: of_folder.unwrap_or(kept.build_requires.clone()), build: None, ..kept.clone() }
            }
            None => {
                let (commit, sha256) = match location {
                    Location::Local { .. } => (None, None),
                    Location::Git { url, reference, .. } => {
                        let missing = || {
                            invalid("the repository has no such branch, tag or commit".to_owned())
                                .help("correct what follows the `@`")
                        };
                        let (commit, sha256) = git::fetch(fetcher, url, reference.as_deref())?.ok_or_else(missing)?;
                        (Some(commit.parse().map_err(invalid)?), Some(sha256))
                    }
                    Location::Archive { url, .. } => (
                        None,
                        Some(
                            fetcher
                                .fetch_unhashed(url, url)
                                .map_err(|failure| failure.outage_at(url, &fetcher.settings.mirrored(url)))?
                                .0,
                        ),
                    ),
                };
                let path = sha256.as_ref().map(|sha256| fetcher.cache.path(crate::cache::Area::Files, sha256));
                let read = path.map(|path| Declared::of_archive(&path, location.subdirectory())).transpose();
                let declared = read.map_err(|error| invalid(format!("{error:#}")))?.or(request.declared.clone());
                let declared = declared.ok_or_else(|| invalid("it was not read".to_owned()))?;
                let name = normal_name(declared.known_name().or(request.name.as_deref()).unwrap_or(location.stem()))
                    .parse()
                    .map_err(invalid)?;
                let version = declared.version.as_deref().and_then(normal_version);
                Self {
                    name,
                    version,
                    location: location.clone(),
                    commit,
                    sha256,
                    declares,
                    requires: declared.known_requires().map(<[String]>::to_vec),
                    build_requires: declared.all_build_requires().collect(),
                    needs: Vec::new(),
                    build: None,
                }
            }
        };
        if source.requires.is_none()
            && let Some(probed) = keep.probed.iter().find_map(|(asked, probed)| (asked == location).then_some(probed))
        {
            source.name = normal_name(&probed.name).parse().map_err(invalid)?;
            // A folder's version may change with any of its files, which the lock does not follow.
            let is_told = source.sha256.is_some() && probed.version != "0";
            source.version = source.version.or(is_told.then(|| normal_version(&probed.version)).flatten());
            source.requires = Some(probed.requires_dist.clone());
        }
        if let Some(asked) = request.name.as_ref().filter(|asked| source.requires.is_some() && **asked != *source.name)
        {
            return Err(invalid(format!("it is the package {}, and not {asked}", source.name)).into());
        }
        Ok(source)
    }

    /// Its archive, unless it is in the project. That of a commit is made again if neither cache nor bundle has it.
    pub fn download(&self, fetcher: &Fetcher) -> Result<Option<Wanted>> {
        let Some(sha256) = &self.sha256 else { return Ok(None) };
        if let (Location::Git { url, .. }, Some(commit)) = (&self.location, &self.commit)
            && fetcher.present(sha256).is_none()
        {
            let help = format!("run `pinforge update {}`", self.name);
            match git::fetch(fetcher, url, Some(commit))? {
                None => {
                    return Err(Diagnostic::error(
                        Code::LockedFileGone,
                        format!("{url} no longer has the locked commit {commit}"),
                    )
                    .help(help)
                    .into());
                }
                Some((_, now)) if now != *sha256 => {
                    return Err(Diagnostic::error(
                        Code::LockedFileChanged,
                        format!("the files of {self} are not the locked ones"),
                    )
                    .help(help)
                    .into());
                }
                Some(_) => {}
            }
        }
        let url = if let Location::Archive { url, .. } = &self.location { url } else { "" };
        Ok(Some(fetcher.wanted(&self.file_name(), sha256, None, url)))
    }

    /// What its archive is called in a build context or a bundle.
    pub fn file_name(&self) -> String {
        format!("{}.{}", self.name, if self.commit.is_some() { "tar" } else { "archive" })
    }
}

fn normal_version(text: &str) -> Option<crate::ecosystems::python::wheel::Word> {
    text.parse::<pep440_rs::Version>().ok()?.to_string().parse().ok()
}
