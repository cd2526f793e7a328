//! One question to uv, and the files that ask it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::ecosystems::python::requirements::settings::{ALL, Cutoff, Cutoffs, Stated};
use crate::ecosystems::python::requirements::{Parsed, parse};
use crate::ecosystems::python::source::Source;
use crate::ecosystems::python::{Distribution, Interpreter, Requests, Requirements, Wheel, normal_name};
use crate::fetch::settings::Settings;
use crate::model::{Address, wording};

/// uv reads the versions to keep from the file that it is about to write.
pub const PYLOCK: &str = "pylock.toml";

#[derive(Clone)]
pub struct Query {
    pub requirements: Vec<String>,
    pub constraints: Vec<String>,
    pub overrides: Vec<String>,
    pub interpreter: Interpreter,
    /// The packages to take as sdists, even if they have a wheel.
    pub sdists: BTreeSet<String>,
    /// The packages that may not be taken as sdists.
    pub only_wheels: BTreeSet<String>,
    /// Of several entries for one version, the first counts.
    pub stated: Vec<Stated>,
    /// More keys of uv.toml.
    pub settings: BTreeMap<&'static str, String>,
    pub stand_ins: BTreeMap<String, StandIn>,
    /// The packages that come from one index alone.
    pub indexes: BTreeMap<String, Address>,
    /// Those of them that are known to be needed. uv binds only a package that is asked for by name.
    pub bound: BTreeSet<String>,
    pub cutoffs: Cutoffs,
    /// A page of links to read in place of every index.
    pub page: Option<String>,
    pub no_deps: bool,
    /// pip takes the best version of all indexes. Told to do the same, uv says nothing of one that refuses it.
    pub as_pip: bool,
    pub keep: Vec<Wheel>,
    /// The version to take, where it fits, of each package that is neither kept nor installed.
    pub preferred: BTreeMap<String, String>,
}

/// An empty wheel that uv takes for a package which is installed already, or will be built from source.
#[derive(Clone)]
pub struct StandIn {
    pub version: String,
    pub requires: Vec<String>,
    /// No other version may be chosen. Otherwise this one is only preferred.
    pub is_held: bool,
}

impl StandIn {
    /// What it needs is there already, or has been left out on purpose. Only its extras can add anything.
    pub fn of_installed(installed: &Distribution) -> Self {
        let is_optional =
            |line: &&String| line.contains("extra") && !line.contains('@') && parse::requirement(line).is_ok();
        Self {
            version: installed.version.to_string(),
            requires: installed.requires.iter().filter(is_optional).cloned().collect(),
            is_held: true,
        }
    }
}

impl Query {
    pub fn new(requirements: &Requirements, interpreter: &Interpreter, keep: &[Wheel]) -> Self {
        let markers = interpreter.markers().ok();
        let applies = |line: &&str| {
            parse::requirement(line)
                .ok()
                .zip(markers.as_ref())
                .is_some_and(|(parsed, markers)| parsed.evaluate_markers(markers, &[]))
        };
        let indexes = markers.as_ref().map_or(BTreeMap::new(), |markers| requirements.bound(markers));
        // An override that never holds takes a package out of everything that needs it.
        let excluded = requirements.excluded.iter().map(|name| format!("{name} ; sys_platform == 'never'"));
        let settings = &requirements.settings;
        Self {
            requirements: requirements.options().chain(requirements.requirements()).map(str::to_owned).collect(),
            constraints: requirements.constraints().map(str::to_owned).collect(),
            overrides: requirements.overrides().map(str::to_owned).chain(excluded).collect(),
            interpreter: interpreter.clone(),
            sdists: requirements.sdists.clone(),
            only_wheels: requirements.builds.forbidden.clone(),
            stated: settings
                .of_lock
                .iter()
                .map(|own| Stated { is_of_lock: true, ..own.clone() })
                .chain(settings.restated.clone())
                .collect(),
            settings: settings.for_uv.clone(),
            stand_ins: BTreeMap::new(),
            bound: requirements
                .requirements()
                .filter(applies)
                .map(normal_name)
                .filter(|name| indexes.contains_key(name))
                .collect(),
            indexes,
            cutoffs: settings.cutoffs.clone(),
            page: None,
            no_deps: false,
            as_pip: !requirements.takes_first_index,
            keep: keep.to_vec(),
            preferred: BTreeMap::new(),
        }
    }

    /// Only where the index has these very versions.
    pub fn of_files(requests: &Requests, interpreter: &Interpreter, wheels: &[Wheel]) -> Self {
        let pins = wheels.iter().filter(|wheel| wheel.url.is_none()).map(Wheel::pinned);
        let mut query = Self {
            requirements: requests.requirements.options().map(str::to_owned).chain(pins).collect(),
            constraints: Vec::new(),
            overrides: Vec::new(),
            sdists: BTreeSet::new(),
            stated: Vec::new(),
            settings: BTreeMap::new(),
            bound: BTreeSet::new(),
            no_deps: true,
            ..Self::new(&requests.requirements, interpreter, &[])
        };
        query.hold_to(wheels);
        query
    }

    /// Readies it for packages that are locked already. A locked sdist stays one, and needs what the lock says.
    pub fn hold_to(&mut self, wheels: &[Wheel]) {
        self.cutoffs = self.cutoffs.dated();
        self.bind(wheels.iter().map(|wheel| &*wheel.name));
        for sdist in wheels.iter().filter(|wheel| wheel.is_sdist()) {
            self.sdists.insert(sdist.name.to_string());
            let needs = sdist.needs.iter().map(ToString::to_string).collect();
            self.stated.insert(0, Stated::new(&sdist.name, Some(&sdist.version), needs));
        }
    }

    pub fn may_build(&self, name: &str) -> bool {
        self.sdists.contains(name) || !(self.only_wheels.contains(name) || self.only_wheels.contains(ALL))
    }

    /// Binds those of `names` that have an index of their own, and says whether any was new.
    pub fn bind<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> bool {
        let before = self.bound.len();
        self.bound.extend(names.filter(|name| self.indexes.contains_key(*name)).map(str::to_owned));
        self.bound.len() > before
    }

    /// Asks for a package that is built from source, and for all that it needs to be built and to run.
    pub fn add_source(&mut self, source: &Source, extras: &[String]) {
        // What it needs from an address is asked for by itself.
        let by_name = |line: &String| match parse::requirement(line) {
            Ok(parsed @ Parsed { version_or_url: Some(pep508_rs::VersionOrUrl::Url(_)), .. }) => {
                Parsed { version_or_url: None, ..parsed }.to_string()
            }
            _ => line.clone(),
        };
        let for_build = source.build_requires.iter().filter(|_| source.build.is_none());
        let restated =
            self.stated.iter().find(|own| own.name == *source.name && own.version.is_none() && !own.is_of_lock);
        let requires = restated.map(|own| &own.requires).or(source.requires.as_ref());
        let requires = requires.into_iter().flatten().chain(for_build).map(by_name).collect();
        let line =
            if extras.is_empty() { source.name.to_string() } else { format!("{}[{}]", source.name, extras.join(",")) };
        let name = source.name.to_string();
        // A version that only the build decides is taken to meet every requirement.
        if source.version.is_none() {
            self.constraints.retain(|line| normal_name(line) != name);
            self.overrides.push(line.clone());
        }
        self.requirements.push(line);
        self.sdists.remove(&name);
        self.stated.retain(|own| own.name != name);
        self.stand_ins.insert(
            name,
            StandIn { version: source.version.as_deref().unwrap_or("0").to_owned(), requires, is_held: true },
        );
    }

    /// Writes the files that uv reads, and returns the arguments that name them and the addresses that they hold.
    pub(super) fn write(&self, folder: &Path, settings: &Settings) -> Result<(Vec<&'static str>, Vec<String>)> {
        let mirrored = |line: &String| {
            let option = line.split_once(' ').filter(|(flag, _)| flag.starts_with("--"));
            option.map_or(line.clone(), |(flag, url)| format!("{flag} {}", settings.mirrored(url)))
        };
        let is_for_uv = |line: &&String| *line != "--pre" && !line.starts_with("--trusted-host");
        let requirements: Vec<String> = self.requirements.iter().filter(is_for_uv).map(mirrored).collect();
        let mut addresses: Vec<String> = requirements
            .iter()
            .filter_map(|line| line.split(' ').find(|word| word.contains("://")))
            .map(str::to_owned)
            .collect();
        let held =
            self.stand_ins.iter().filter(|(_, own)| own.is_held).map(|(name, own)| format!("{name}==={}", own.version));
        fs_err::write(folder.join("requirements.txt"), requirements.join("\n"))?;
        fs_err::write(
            folder.join("constraints.txt"),
            wording::join(self.constraints.iter().cloned().chain(held), "\n"),
        )?;
        let mut arguments = vec!["requirements.txt", "--constraints", "constraints.txt", "--config-file", "uv.toml"];
        if !self.overrides.is_empty() {
            fs_err::write(folder.join("overrides.txt"), self.overrides.join("\n"))?;
            arguments.extend(["--overrides", "overrides.txt"]);
        }

        fs_err::write(folder.join("uv.toml"), self.config(settings))?;
        if let Some(page) = &self.page {
            fs_err::write(folder.join("links.html"), page)?;
            arguments.extend(["--no-index", "--find-links", "links.html"]);
        }
        if !self.stand_ins.is_empty() {
            fs_err::create_dir(folder.join("installed"))?;
            self.stand_ins
                .iter()
                .try_for_each(|(name, own)| write_empty_wheel(&folder.join("installed"), name, &own.version))?;
            arguments.extend(["--find-links", "installed"]);
        }

        let bound: Vec<(&String, String)> = (self.indexes.iter())
            .filter(|(name, _)| self.bound.contains(*name) && !self.stand_ins.get(*name).is_some_and(|own| own.is_held))
            .map(|(name, url)| (name, settings.mirrored(url)))
            .collect();
        if !bound.is_empty() {
            let names: Vec<_> = bound.iter().map(|(name, _)| name).collect();
            let mut text = format!(
                "[project]\nname = \"the-spec\"\nversion = \"0\"\ndependencies = {}\n[tool.uv.workspace]\n",
                json!(names)
            );
            for (name, url) in &bound {
                let cutoff = self.indexes.get(*name).and_then(|own| self.cutoffs.indexes.get(&**own));
                let cutoff = cutoff.map_or(String::new(), |own| format!("exclude-newer = {}\n", as_toml(own)));
                let (name, url) = (json!(name), json!(url));
                text += &format!(
                    "[tool.uv.sources.{name}]\nindex = {name}\n[[tool.uv.index]]\nname = {name}\nurl = {url}\nexplicit = true\n{cutoff}"
                );
            }
            fs_err::write(folder.join("pyproject.toml"), text)?;
            arguments.insert(0, "pyproject.toml");
            addresses.extend(bound.into_iter().map(|(_, url)| url));
        }

        let mut kept: BTreeMap<&str, &str> =
            self.preferred.iter().map(|(name, version)| (&**name, &**version)).collect();
        kept.extend(self.stand_ins.iter().map(|(name, own)| (&**name, &*own.version)));
        kept.extend(self.keep.iter().map(|wheel| (&*wheel.name, &*wheel.version)));
        let kept = wording::join(
            kept.iter().map(|(name, version)| format!("{{name = {}, version = {}}}", json!(name), json!(version))),
            ", ",
        );
        fs_err::write(
            folder.join(PYLOCK),
            format!("lock-version = \"1.0\"\ncreated-by = \"pinforge\"\npackages = [{kept}]"),
        )?;
        Ok((arguments, addresses))
    }

    /// The text of uv.toml. JSON's strings and lists are TOML too.
    fn config(&self, settings: &Settings) -> String {
        let mut text = wording::join(self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")), "");
        let all = self.cutoffs.all.iter().filter(|own| **own != Cutoff::Never);
        text.extend(all.map(|own| format!("exclude-newer = {}\n", as_toml(own))));
        text.extend(
            self.cutoffs
                .packages
                .iter()
                .map(|(name, own)| format!("exclude-newer-package.{} = {}\n", json!(name), as_toml(own))),
        );
        for (number, (url, own)) in self.cutoffs.indexes.iter().enumerate() {
            text += &format!(
                "[[index]]\nname = \"dated-{number}\"\nurl = {}\nexplicit = true\nexclude-newer = {}\n",
                json!(settings.mirrored(url)),
                as_toml(own)
            );
        }
        let stand_ins =
            self.stand_ins.iter().map(|(name, own)| Stated::new(name, Some(&own.version), own.requires.clone()));
        let linked = self.page.iter().flat_map(|_| &self.requirements).map(|line| Stated::new(line, None, Vec::new()));
        for own in stand_ins.chain(self.stated.iter().cloned()).chain(linked) {
            let version = own.version.map_or(String::new(), |version| format!("version = {}\n", json!(version)));
            text += &format!(
                "[[dependency-metadata]]\nname = {}\n{version}requires-dist = {}\nprovides-extras = {}\n",
                json!(own.name),
                json!(own.requires),
                json!(own.extras)
            );
        }
        text
    }
}

fn as_toml(cutoff: &Cutoff) -> String {
    match cutoff {
        Cutoff::Date(text) | Cutoff::Span(text) => json!(text).to_string(),
        Cutoff::Never => "false".to_owned(),
    }
}

fn write_empty_wheel(folder: &Path, name: &str, version: &str) -> Result<()> {
    let stem = format!("{}-{version}", name.replace('-', "_"));
    let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (file, text) in
        [("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")), ("RECORD", String::new())]
    {
        let options = zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
        wheel.start_file(format!("{stem}.dist-info/{file}"), options)?;
        wheel.write_all(text.as_bytes())?;
    }
    Ok(fs_err::write(folder.join(format!("{stem}-py3-none-any.whl")), wheel.finish()?.into_inner())?)
}
