//! From a lock's entry to the files of its image. Each artifact is read once, and its summary is kept by its hash.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Locator;
use crate::ecosystems::conda;
use crate::ecosystems::python::layout::Scheme;
use crate::formats::contents::{Entry, Image, Summary};
use crate::host::{console, parallel};
use crate::image::plan::{LockedImage, Plan};
use crate::model::{Artifact, Ecosystem, Origin, Sha256, wording};

/// Which Debian packages are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Debs {
    /// A quick first look, which may find faults that are none. Only `All` can prove one.
    NamedLikeLibraries,
    All,
}

/// A package, or the base, that has put files into the image.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// `None` for the base.
    pub ecosystem: Option<Ecosystem>,
    pub name: String,
    pub version: String,
    /// Its venv or prefix.
    pub folder: String,
    /// Of the environment itself, and not of one below.
    pub is_own: bool,
    /// A wheel that takes the place of a package which was there.
    pub replaces: bool,
    pub needs: Vec<String>,
}

pub struct Summaries<'a> {
    base: Summary,
    /// In the order in which they are installed.
    artifacts: Vec<(&'a Artifact, Summary)>,
}

pub struct Assembled<'a> {
    pub image: Image<'a>,
    /// By owner. The first is the base.
    pub parts: Vec<Part>,
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.ecosystem.is_some() { write!(f, "{} {}", self.name, self.version) } else { f.write_str("the base") }
    }
}

impl<'a> Summaries<'a> {
    pub fn of(locator: Locator, plan: &Plan, known: &'a LockedImage, debs: Debs) -> Result<Self> {
        let (fetcher, entry) = (locator.fetcher, &known.entry);
        let lineage = entry.lineage();
        let wheels: HashSet<&Sha256> = lineage
            .iter()
            .flat_map(|one| one.wheels())
            .filter(|wheel| !wheel.is_sdist())
            .map(|wheel| &wheel.sha256)
            .collect();
        let is_read = |artifact: &&Artifact| match (artifact.ecosystem, &artifact.sha256) {
            (Ecosystem::Tool | Ecosystem::Fetch, _) | (_, None) => false,
            (Ecosystem::Apt, _) => {
                debs == Debs::All || (artifact.name.contains("lib") && !artifact.name.ends_with("-dev"))
            }
            (Ecosystem::Rpm, _) => debs == Debs::All || !artifact.name.contains("-devel"),
            (Ecosystem::Conda, _) => true,
            (Ecosystem::Python, Some(sha256)) => wheels.contains(sha256),
        };
        let wanted: Vec<(&Artifact, &Sha256)> = known
            .inventory
            .artifacts
            .iter()
            .filter(is_read)
            .filter_map(|own| Some((own, own.sha256.as_ref()?)))
            .collect();
        let held = parallel::map(&wanted, parallel::cores(), |(_, sha256)| {
            fetcher.cache.recall::<Summary>(&records::FileSummary { sha256 })
        });
        let mut unread: Vec<_> =
            wanted.iter().zip(&held).filter(|(_, held)| held.is_none()).map(|(own, _)| *own).collect();

        let (mut fetched, hashes) = (HashMap::new(), unread.iter().map(|(_, sha256)| *sha256).collect::<HashSet<_>>());
        for one in std::iter::successors(Some(plan), |plan| plan.parent().map(|parent| &**parent))
            .filter(|_| !hashes.is_empty())
        {
            fetched.extend(one.fetch(fetcher, &|sha256| hashes.contains(sha256))?);
        }
        if !unread.is_empty() {
            console::status("Reading", format!("the files of {}", wording::count(unread.len(), "package")));
        }
        unread.sort_by_cached_key(|(_, sha256)| {
            std::cmp::Reverse(fetched.get(*sha256).and_then(|(_, path)| Some(path.metadata().ok()?.len())))
        });
        let scratch = fetcher.cache.scratch()?;
        let read = |(artifact, sha256): &(&Artifact, &Sha256)| -> Result<(Sha256, Summary)> {
            let (name, path) = anyhow::Context::context(fetched.get(*sha256), "a locked file was not fetched")?;
            let _shown = console::ticker(&format!("reading {name}"));
            let file = BufReader::with_capacity(256 << 10, fs_err::File::open(path)?);
            let summary = match artifact.ecosystem {
                Ecosystem::Apt => Summary::of_deb(file, scratch.path()).map_err(Into::into),
                Ecosystem::Rpm => Summary::of_rpm(file, scratch.path()).map_err(Into::into),
                Ecosystem::Conda => Summary::of_conda(file, scratch.path()),
                Ecosystem::Python | Ecosystem::Tool | Ecosystem::Fetch => {
                    Summary::of_wheel(file, scratch.path()).map_err(Into::into)
                }
            };
            let summary =
                summary.map_err(|error| match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
                    Some(std::io::ErrorKind::StorageFull) => error,
                    _ => Diagnostic::error(
                        Code::ArtifactDamaged,
                        format!("{name} has its locked hash, and cannot be unpacked: {error:#}"),
                    )
                    .help("ask for another version, and tell its makers")
                    .at(super::report::position(
                        plan,
                        artifact.ecosystem,
                        &artifact.name,
                        artifact.prefix.as_deref().unwrap_or(""),
                    ))
                    .into(),
                })?;
            fetcher.cache.record(&records::FileSummary { sha256 }, &summary)?;
            Ok(((*sha256).clone(), summary))
        };
        let made: HashMap<Sha256, Summary> =
            parallel::map(&unread, parallel::cores().min(4), read).into_iter().collect::<Result<_>>()?;
        let artifacts = wanted
            .into_iter()
            .zip(held)
            .filter_map(|((artifact, sha256), held)| Some((artifact, held.or_else(|| made.get(sha256).cloned())?)));
        let mut artifacts: Vec<_> = artifacts.collect();
        artifacts.sort_by_key(|(artifact, _)| (artifact.ecosystem, artifact.origin == Origin::Lock));
        let base = match &entry.base.image {
            Some(image) => locator.summary(image, entry.platform)?,
            None => Summary(
                ["bin", "sbin", "lib", "lib64"]
                    .map(|name| (name.to_owned(), Entry::Link(format!("usr/{name}"))))
                    .into(),
            ),
        };
        Ok(Self { base, artifacts })
    }

    pub fn assemble(&self, known: &LockedImage) -> Assembled<'_> {
        let base = Part {
            ecosystem: None,
            name: String::new(),
            version: String::new(),
            folder: String::new(),
            is_own: false,
            replaces: false,
            needs: Vec::new(),
        };
        let (mut image, mut parts, lineage) = (Image::default(), vec![base], known.entry.lineage());
        image.add(0, &self.base, &|path| Some(path.to_owned()));
        // A venv that is made anew starts empty.
        let cleared: Vec<String> = lineage
            .iter()
            .flat_map(|one| &one.venvs)
            .filter(|venv| venv.in_place().is_none())
            .map(|venv| format!("{}/", &venv.folder[1..]))
            .collect();
        image.remove(&|path, _| cleared.iter().any(|folder| path.starts_with(folder)));
        for (artifact, summary) in &self.artifacts {
            let (name, folder) = (&artifact.name, artifact.prefix.clone().unwrap_or_else(String::new));
            let venv = lineage
                .iter()
                .flat_map(|one| &one.venvs)
                .rfind(|venv| venv.folder == folder && artifact.ecosystem == Ecosystem::Python);
            let in_prefix = known.entry.in_prefix(&folder);
            let package = in_prefix.iter().find(|own| own.name() == name && artifact.ecosystem == Ecosystem::Conda);
            let (scheme, site) = (venv.map(Scheme::usual), in_prefix.iter().find_map(|own| own.site_packages()));
            let place = |path: &str| match (package, &scheme) {
                (Some(package), _) => {
                    let placed = conda::layout::placed(path, package.record.noarch.is_python(), site.as_deref());
                    Some(format!("{folder}/{placed}"))
                }
                // The build refuses a wheel with a member that belongs nowhere, and says so.
                (None, Some(scheme)) => scheme.place(name, path).ok(),
                (None, None) => Some(path.to_owned()),
            };
            image.add(parts.len(), summary, &place);
            let needs =
                venv.iter().flat_map(|venv| venv.wheel(name)).flat_map(|wheel| &wheel.needs).map(|need| &**need);
            parts.push(Part {
                ecosystem: Some(artifact.ecosystem),
                name: name.clone(),
                version: artifact.version.clone(),
                is_own: artifact.origin == Origin::Lock && !artifact.ecosystem.is_system(),
                replaces: venv
                    .and_then(|venv| venv.below.as_ref())
                    .is_some_and(|below| below.packages.keys().any(|own| **own == **name)),
                needs: needs.chain(package.iter().flat_map(|package| package.needs())).map(str::to_owned).collect(),
                folder,
            });
        }
        Assembled { image, parts }
    }
}
