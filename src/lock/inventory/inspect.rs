//! What any image holds, whether or not pinforge built it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Inventory;
use crate::container::engine::{Container, ContainerSpec, Engine, Exec, Image};
use crate::ecosystems::{python, system};
use crate::host::console;
use crate::lock::{self, Lock, Locked};
use crate::model::{Artifact, Ecosystem, Origin, Os, limits};

pub struct Inspector<'a> {
    container: Container<'a>,
    is_running: bool,
}

impl<'a> Inspector<'a> {
    /// An image of another platform, or with no shell, can still be read, though nothing runs in it.
    pub fn new(engine: &'a Engine, image: &Image) -> Result<Self> {
        let spec =
            ContainerSpec { image: image.id.clone(), network: Some("none".to_owned()), ..ContainerSpec::default() };
        Ok(match engine.start(&spec) {
            Ok(container) => Self { container, is_running: true },
            Err(refusal) => {
                console::detail(format!("the image is read without running it: {refusal}"));
                Self { container: engine.create(&spec)?, is_running: false }
            }
        })
    }

    fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.container.read(path, limits::METADATA_BYTES)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn os(&self) -> Result<Option<Os>> {
        Ok(self.text("/etc/os-release")?.as_deref().map(Os::parse))
    }

    /// The entry that the image was built from, if pinforge built it.
    pub fn locked(&self) -> Result<Option<Arc<Locked>>> {
        let path = format!("/etc/pinforge/{}", lock::FILE_NAME);
        let lock =
            self.container.read(&path, limits::METADATA_BYTES)?.map(|bytes| Lock::parse(&bytes, &path)).transpose()?;
        Ok(lock.and_then(|lock| lock.entries.into_values().max_by_key(|locked| locked.lineage().len())))
    }

    pub fn inventory(&self, image: &Image) -> Result<Inventory> {
        let locked = self.locked()?.map(|locked| Inventory::of_locked(&locked));
        let (mut artifacts, mut ecosystems) = (Vec::new(), Vec::new());
        if let Some((manager, packages)) =
            system::installed_in(&|path| self.container.read(path, limits::BASE_KEPT_BYTES))?
        {
            artifacts.extend(packages);
            ecosystems.push(manager);
        }
        if let Some(wheels) = self.wheels()? {
            // Every venv starts with these two, which no lock names unless a requirement asks for them.
            let counts = |wheel: &Artifact| {
                !matches!(&*wheel.name, "pip" | "setuptools")
                    || locked.as_ref().is_none_or(|locked| locked.has(Ecosystem::Python, &wheel.name))
            };
            // The lock does not know a version that only a build decides.
            let is_open = |wheel: &Artifact| {
                locked
                    .iter()
                    .flat_map(|locked| locked.of(Ecosystem::Python))
                    .any(|own| own.name == wheel.name && own.version.is_empty())
            };
            let as_locked =
                |wheel: Artifact| if is_open(&wheel) { Artifact { version: String::new(), ..wheel } } else { wheel };
            artifacts.extend(wheels.into_iter().filter(counts).map(as_locked));
            ecosystems.push(Ecosystem::Python);
        }
        if let Some(packages) = self.conda_packages()? {
            artifacts.extend(packages);
            ecosystems.push(Ecosystem::Conda);
        }
        // These leave no record of their own.
        for kind in [Ecosystem::Tool, Ecosystem::Fetch] {
            artifacts.extend(locked.iter().flat_map(|locked| locked.of(kind)).cloned());
            ecosystems.extend(locked.is_some().then_some(kind));
        }
        super::sort(&mut artifacts);
        let (base, pythons, prefixes) =
            locked.map_or((None, Vec::new(), Vec::new()), |locked| (locked.base, locked.pythons, locked.prefixes));
        Ok(Inventory {
            os: self.os()?,
            platform: image.platform,
            base,
            artifacts,
            ecosystems,
            pythons,
            prefixes,
            variables: Some(image.config.variables().into()),
        })
    }

    fn conda_packages(&self) -> Result<Option<Vec<Artifact>>> {
        let script =
            "find / -xdev -maxdepth 6 -path /proc -prune -o -path '*/conda-meta/*.json' -print 2>/dev/null || :";
        let read = |path: &str| {
            let (prefix, name) = path.strip_suffix(".json")?.rsplit_once("/conda-meta/")?;
            let [build, version, name] = name.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return None };
            let artifact = Artifact::new(Ecosystem::Conda, name, version, Origin::Unknown);
            Some(Artifact {
                prefix: Some(prefix.to_owned()),
                qualifiers: [("build", build.to_owned())].into(),
                ..artifact
            })
        };
        Ok(self.ask(script)?.map(|paths| paths.lines().filter_map(read).collect()))
    }

    /// Every Python package that neither dpkg nor conda owns, if the image can run a search.
    fn wheels(&self) -> Result<Option<Vec<Artifact>>> {
        let script = r#"find / -xdev \( -path /usr/lib -o -path /usr/share -o -path /proc \) -prune -o -name '*.dist-info' -prune -print 2>/dev/null |
            while read -r folder; do by=; read -r by 2>/dev/null <"$folder/INSTALLER" || :; [ "$by" = conda ] || echo "$folder"; done"#;
        let read = |path: &str| {
            let (folder, name) = path.rsplit_once('/').filter(|(folder, _)| folder.ends_with("-packages"))?;
            let (name, version) = name.strip_suffix(".dist-info")?.split_once('-')?;
            let prefix = folder.rsplit_once("/lib/").map(|(prefix, _)| prefix.to_owned());
            Some(Artifact {
                prefix,
                ..Artifact::new(Ecosystem::Python, &python::normal_name(name), version, Origin::Unknown)
            })
        };
        Ok(self.ask(script)?.map(|paths| paths.lines().filter_map(read).collect()))
    }

    /// What a script prints, if the image can run one.
    pub fn ask(&self, script: &str) -> Result<Option<String>> {
        let output =
            self.is_running.then(|| self.container.run(&Exec::script(script), Duration::from_secs(300))).transpose()?;
        Ok(output.map(|output| output.stdout))
    }
}
