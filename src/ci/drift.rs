//! The packages that a job installs by itself, beside those that its image has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::Deserialize;

use super::session::{SCRATCH, Session};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::python::normal_name;
use crate::host::disk;
use crate::model::wording;

const SCRIPT: &str = include_str!("packages.sh");
const IN_IMAGE: &str = "image";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Package {
    name: String,
    kind: String,
    place: String,
    version: String,
}

pub struct Packages(BTreeSet<Package>);

/// What the locks of uv and Poetry have in common.
#[derive(Deserialize)]
struct ProjectLock {
    #[serde(default)]
    package: Vec<LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    name: String,
    version: Option<String>,
}

/// The names and versions in a project's uv.lock and poetry.lock.
fn locked_by_project(folder: &Path) -> Result<BTreeSet<(String, String)>> {
    let mut all = BTreeSet::new();
    for name in ["uv.lock", "poetry.lock"] {
        let Some(text) = disk::if_present(fs_err::read_to_string(folder.join(name)))? else { continue };
        let lock: ProjectLock = toml::from_str(&text).with_context(|| format!("cannot read {name}"))?;
        all.extend(lock.package.into_iter().filter_map(|own| Some((normal_name(&own.name), own.version?))));
    }
    Ok(all)
}

impl Packages {
    pub fn of(session: &Session, checkout: &Path) -> Result<Self> {
        let words = ["/bin/sh", "-c", SCRIPT, "sh", &checkout.to_string_lossy(), SCRATCH].map(str::to_owned);
        let output =
            session.container.run(&session.command(words.into(), Path::new("/"), []), Duration::from_secs(120))?;
        Ok(Self::parse(&output.stdout))
    }

    fn parse(listing: &str) -> Self {
        let package = |line: &str| {
            let [kind, place, name, version] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let name = if kind == "python" { normal_name(name) } else { name.to_owned() };
            Some(Package { name, kind: kind.to_owned(), place: place.to_owned(), version: version.to_owned() })
        };
        Self(listing.lines().filter_map(package).collect())
    }

    /// A note of what has been installed since `before`, and that neither the image nor a lock in `folder` has.
    pub fn drift_from(&self, before: &Self, folder: &Path) -> Result<Option<Diagnostic>> {
        let locked = locked_by_project(folder)?;
        let mut of_image: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
        for own in before.0.iter().filter(|own| own.place == IN_IMAGE) {
            of_image.entry((&own.kind, &own.name)).or_default().push(&own.version);
        }
        let mut groups: BTreeMap<(&str, &str), BTreeSet<String>> = BTreeMap::new();
        for Package { name, kind, version, .. } in self.0.difference(&before.0) {
            let (what, entry) = match of_image.get(&(&**kind, &**name)) {
                _ if kind == "python" && locked.contains(&(name.clone(), version.clone())) => continue,
                Some(versions) if versions.contains(&&**version) => continue,
                Some(versions) => {
                    ("in other versions than the image has", format!("{name} {version} for {}", versions.join(" or ")))
                }
                None => ("not in the image", format!("{name} {version}")),
            };
            groups.entry((what, kind)).or_default().insert(entry);
        }
        let line = |((what, kind), all)| format!("{kind} packages {what}: {}", wording::some_of(all, 30));
        let lines: Vec<String> = groups.into_iter().map(line).collect();
        let message = format!("the job installed packages that no lock holds\n{}", lines.join("\n"));
        let help =
            "CI takes the versions of its day; with what the job asks for in the image's lists, both get the same";
        Ok((!lines.is_empty()).then(|| Diagnostic::note(Code::JobDrift, message).help(help)))
    }
}
