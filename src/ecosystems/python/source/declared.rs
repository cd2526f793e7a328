//! What a package's source says that it needs, read from its files without running any of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::setup::requirement_lines;
use super::setup_py::{Argument, Script};
use super::{Compiled, Language, Setup};
use crate::ecosystems::python::normal_name;
use crate::formats::archive;
use crate::host::disk;
use crate::model::{Sha256, limits, wording};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Declared {
    pub name: Option<String>,
    pub version: Option<String>,
    /// As `Requires-Dist` lines. `None` if only running its build tells.
    pub requires: Option<Vec<String>>,
    pub build_requires: Vec<String>,
    /// Where only its build tells, a hash of the files that it may read for that. For an archive, of the archive.
    pub files: Option<Sha256>,

    // The fields above make up the checksum in a lock. Those below follow from the same files.
    #[serde(skip)]
    pub setup: Setup,
    /// What its backend will ask for because of the package's settings.
    #[serde(skip)]
    asked_by_backend: Vec<String>,
    #[serde(skip)]
    pub compiled: Option<Compiled>,
}

/// The texts of the files that describe a package, by their paths below it.
pub(super) type Texts = BTreeMap<String, String>;

/// What a backend asks for only once it runs, and one that is built beside the locked wheels must be given.
const BACKENDS: [(&str, &[&str]); 3] = [
    ("scikit-build-core", &["cmake", "ninja"]),
    ("scikit-build", &["cmake", "ninja"]),
    ("meson-python", &["ninja", "patchelf"]),
];

fn describes(path: &str) -> bool {
    matches!(path, "PKG-INFO" | "pyproject.toml" | "setup.py" | "setup.cfg")
        || (path.ends_with(".egg-info/requires.txt") && path.matches('/').count() <= 2)
        || (path.starts_with("requirements") && path.ends_with(".txt") && path.matches('/').count() <= 1)
}

fn text(reader: impl Read) -> std::io::Result<String> {
    let bytes = limits::read_all(reader, limits::TEXT_BYTES)?;
    Ok(wording::join(encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::trim_end), "\n"))
}

impl Declared {
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let mut texts = Texts::new();
        let is_near =
            |path: &Path| path.iter().count() == 1 && (path.starts_with("requirements") || !folder.join(path).is_dir());
        for path in disk::walk_where(folder, |path| is_near(path) || path.parent() == Some(Path::new("requirements")))?
        {
            // What an earlier build left in a checkout may be out of date.
            if let Some(name) = path.to_str().filter(|name| describes(name) && *name != "PKG-INFO") {
                texts.insert(name.to_owned(), text(fs_err::File::open(folder.join(&path))?)?);
            }
        }
        Self::of_texts(&texts, &[])
    }

    pub fn of_local_archive(path: &Path) -> Result<Self> {
        let own = match path.extension().is_some_and(|ending| ending == "whl") {
            true => Self::of_wheel(path)?,
            false => Self::of_archive(path, None)?,
        };
        Ok(Self { files: Some(disk::sha256(path)?), ..own })
    }

    fn of_wheel(path: &Path) -> Result<Self> {
        let mut zip = zip::ZipArchive::new(BufReader::new(fs_err::File::open(path)?))?;
        let is_it = |name: &str| name.ends_with(".dist-info/METADATA") && name.matches('/').count() == 1;
        let place = (0..zip.len())
            .find(|place| zip.name_for_index(*place).is_some_and(|name| name.is_ok_and(|name| is_it(&name))));
        Ok(Self::of_metadata(&text(zip.by_index(place.context("it has no METADATA")?)?)?))
    }

    /// A tar or zip archive with one folder at its top.
    pub fn of_archive(path: &Path, subdirectory: Option<&str>) -> Result<Self> {
        let (mut texts, mut languages) = (Texts::new(), BTreeSet::new());
        let mut add = |name: &str, reader: &mut dyn Read| -> Result<()> {
            let inner = name.trim_start_matches("./").split_once('/').map(|(_, inner)| inner);
            let own = subdirectory.map_or(inner, |folder| inner?.strip_prefix(folder)?.strip_prefix('/'));
            languages.extend(own.and_then(Language::of_file));
            if let Some(own) = own.filter(|own| describes(own) && texts.len() < 200) {
                texts.insert(own.to_owned(), text(reader)?);
            }
            Ok(())
        };
        let mut file = BufReader::new(fs_err::File::open(path)?);
        if std::io::BufRead::fill_buf(&mut file)?.starts_with(b"PK") {
            let mut zip = zip::ZipArchive::new(file)?;
            for place in 0..zip.len() {
                let mut entry = zip.by_index(place)?;
                let name = entry.name()?.into_owned();
                add(&name, &mut entry)?;
            }
        } else {
            for entry in
                tar::Archive::new(limits::capped(archive::decompressed(file)?, limits::LAYER_BYTES)).entries()?
            {
                let mut entry = entry?;
                let name = entry.path()?.to_string_lossy().into_owned();
                add(&name, &mut entry)?;
            }
        }
        Self::of_texts(&texts, &Vec::from_iter(languages))
    }

    fn of_metadata(text: &str) -> Self {
        let values = |key: &'static str| {
            text.lines()
                .take_while(|line| !line.is_empty())
                .filter_map(move |line| Some(line.strip_prefix(key)?.trim().to_owned()))
        };
        Self {
            name: values("Name:").next(),
            version: values("Version:").next(),
            requires: Some(values("Requires-Dist:").collect()),
            ..Self::default()
        }
    }

    fn of_texts(texts: &Texts, languages: &[Language]) -> Result<Self> {
        let get = |name: &str| texts.get(name).map(String::as_str);
        if ["PKG-INFO", "pyproject.toml", "setup.py", "setup.cfg"].iter().all(|name| get(name).is_none()) {
            bail!("it has no pyproject.toml and no setup.py");
        }
        let pyproject: toml::Table =
            get("pyproject.toml").unwrap_or("").parse().context("its pyproject.toml cannot be read")?;
        let mut own = match (get("PKG-INFO"), pyproject.get("project")) {
            (Some(metadata), _) => {
                let mut own = Self::of_metadata(metadata);
                let egg = texts.iter().find(|(path, _)| path.ends_with(".egg-info/requires.txt"));
                if let (Some([]), Some((_, egg))) = (own.requires.as_deref(), egg) {
                    own.requires = Some(from_egg_info(egg));
                }
                own
            }
            (None, Some(project)) => Self::of_project(project, pyproject.get("tool"), texts),
            // setup.cfg can say as much as setup.py, and another backend has a table of its own.
            (None, None) => get("setup.py")
                .filter(|_| get("setup.cfg").is_none_or(|text| !text.contains("[options")))
                .map_or_else(Self::default, Self::of_setup_py),
        };
        own.build_requires = match pyproject.get("build-system").and_then(|system| strings(system.get("requires")?)) {
            Some(requires) => requires,
            None => ["setuptools", "wheel"].map(str::to_owned).into(),
        };
        if let Some(Argument::List(requires)) =
            get("setup.py").map(|text| Script::read(text).argument("setup_requires"))
        {
            own.build_requires.extend(requires);
        }
        let names: Vec<String> = own.build_requires.iter().map(|line| normal_name(line)).collect();
        let more =
            BACKENDS.iter().filter(|(backend, _)| names.iter().any(|name| name == backend)).flat_map(|(_, more)| *more);
        own.build_requires
            .extend(more.filter(|more| !names.iter().any(|name| name == *more)).map(|more| (*more).to_owned()));
        // Beside a `[project]`, or with another backend, setup.py and setup.cfg may not be all that counts.
        let backend = pyproject.get("build-system").and_then(|own| own.get("build-backend")?.as_str());
        let is_setuptools =
            !pyproject.contains_key("project") && backend.is_none_or(|own| own.starts_with("setuptools"));
        own.setup = Setup::of(texts);
        own.setup.requires.take_if(|_| !is_setuptools);
        own.asked_by_backend = asked_by_backend(&pyproject);
        own.compiled = Compiled::of(texts, &pyproject, languages);
        own.files = own.requires.is_none().then(|| Sha256::of_value(texts));
        Ok(own)
    }

    fn of_project(project: &toml::Value, tool: Option<&toml::Value>, texts: &Texts) -> Self {
        let field = |key: &str| Some(project.get(key)?.as_str()?.to_owned());
        let is_dynamic =
            |key: &str| project.get("dynamic").and_then(strings).is_some_and(|keys| keys.iter().any(|own| own == key));
        // setuptools can take a list from files.
        let in_files = |table: &toml::Value| {
            let files = table
                .get("file")
                .and_then(|files| strings(files).or_else(|| Some(vec![files.as_str()?.to_owned()])))?;
            let texts = files.iter().map(|file| texts.get(file)).collect::<Option<Vec<_>>>()?;
            Some(texts.into_iter().flat_map(|text| requirement_lines(text)).collect())
        };
        let table = |key: &str| {
            if is_dynamic(key) {
                tool?.get("setuptools")?.get("dynamic")?.get(key).map(Some)
            } else {
                Some(project.get(key))
            }
        };
        let list = |value: &toml::Value| strings(value).or_else(|| in_files(value));
        let requires = || {
            let mut all = table("dependencies")?.map_or(Some(Vec::new()), list)?;
            for (extra, lines) in table("optional-dependencies")?.and_then(toml::Value::as_table).into_iter().flatten()
            {
                all.extend(list(lines)?.iter().map(|line| for_extra(line, extra)));
            }
            Some(all)
        };
        Self { name: field("name"), version: field("version"), requires: requires(), ..Self::default() }
    }

    fn of_setup_py(text: &str) -> Self {
        let script = Script::read(text);
        let field = |key| if let Argument::Text(value) = script.argument(key) { Some(value) } else { None };
        let requires = || {
            let mut all = match script.argument("install_requires") {
                Argument::List(lines) => lines,
                Argument::Absent => Vec::new(),
                _ => return None,
            };
            match script.argument("extras_require") {
                Argument::Map(extras) => {
                    all.extend(extras.iter().flat_map(|(extra, lines)| lines.iter().map(|line| for_extra(line, extra))))
                }
                Argument::Absent => {}
                _ => return None,
            }
            field("name").map(|_| all)
        };
        Self { name: field("name"), version: field("version"), requires: requires(), ..Self::default() }
    }

    pub fn known_name(&self) -> Option<&str> {
        self.name.as_deref().or(self.setup.requires.as_ref().and(self.setup.name.as_deref()))
    }

    /// `None` if only running its build tells. A PKG-INFO of an old setuptools lists nothing, whatever is needed.
    pub fn known_requires(&self) -> Option<&[String]> {
        let listed = self.requires.as_deref();
        listed.filter(|lines| !lines.is_empty()).or(self.setup.requires.as_deref()).or(listed)
    }

    pub fn all_build_requires(&self) -> impl Iterator<Item = String> {
        let is_new = |line: &&String| !self.build_requires.iter().any(|own| normal_name(own) == normal_name(line));
        let more = self.setup.build_requires.iter().chain(&self.asked_by_backend).filter(is_new);
        self.build_requires.iter().chain(more).cloned()
    }

    pub fn imports_in_setup(&self, module: &str) -> bool {
        self.setup.imports.iter().any(|own| own == module)
    }

    /// Changes whenever what it needs may have.
    pub fn identity(&self) -> String {
        self.identity_with(false)
    }

    /// Locks of format 2 have one more bit in the checksum, which tells nothing of what the package needs.
    pub fn identity_with(&self, may_compile: bool) -> String {
        #[derive(Serialize)]
        struct InLock<'a> {
            #[serde(flatten)]
            declared: &'a Declared,
            may_compile: bool,
        }
        Sha256::of_value(&InLock { declared: self, may_compile }).short().to_owned()
    }
}

/// scikit-build-core asks for the packages of its metadata providers, and hatchling for those of its hooks.
fn asked_by_backend(pyproject: &toml::Table) -> Vec<String> {
    let at = |keys: &[&str]| keys.iter().try_fold(pyproject.get("tool")?, |value, key| value.get(key));
    let tables = |keys: &[&str]| at(keys).and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::values);
    let listed = at(&["dynamic-metadata"]).and_then(toml::Value::as_array).into_iter().flatten();
    let of_provider = |entry: &toml::Value| match entry.get("provider")?.as_str()?.rsplit('.').next()? {
        "setuptools_scm" => Some("setuptools-scm".to_owned()),
        "fancy_pypi_readme" => Some("hatch-fancy-pypi-readme".to_owned()),
        _ => None,
    };
    let providers = tables(&["scikit-build", "metadata"]).chain(listed).filter_map(of_provider);
    let (build, wheel) = (["hatch", "build"], ["hatch", "build", "targets", "wheel"]);
    let hooks = tables(&["hatch", "build", "hooks"]).chain(tables(&["hatch", "build", "targets", "wheel", "hooks"]));
    let hooks = hooks.filter(|hook| hook.get("enable-by-default").and_then(toml::Value::as_bool) != Some(false));
    let lists = hooks.chain(at(&build)).chain(at(&wheel)).filter_map(|own| own.get("dependencies"));
    providers.chain(lists.chain(at(&["scikit-build", "build", "requires"])).filter_map(strings).flatten()).collect()
}

fn strings(value: &toml::Value) -> Option<Vec<String>> {
    value.as_array()?.iter().map(|item| Some(item.as_str()?.trim().to_owned())).collect()
}

/// A line that holds under a heading `extra`, `extra:marker` or `:marker`.
pub(super) fn for_extra(line: &str, heading: &str) -> String {
    let (own, marker) = line.split_once(';').unwrap_or((line, ""));
    let (extra, more) = heading.split_once(':').unwrap_or((heading, ""));
    let markers =
        [marker.trim(), more].into_iter().filter(|marker| !marker.is_empty()).map(|marker| format!("({marker})"));
    let all = wording::join(
        markers.chain((!extra.is_empty()).then(|| format!("extra == '{}'", normal_name(extra)))),
        " and ",
    );
    if all.is_empty() { line.to_owned() } else { format!("{} ; {all}", own.trim()) }
}

/// setuptools' older form, where a heading in brackets stands over the lines that it governs.
fn from_egg_info(text: &str) -> Vec<String> {
    let (mut needs, mut heading) = (Vec::new(), "");
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match line.strip_prefix('[').and_then(|heading| heading.strip_suffix(']')) {
            Some(own) => heading = own,
            None => needs.push(for_extra(line, heading)),
        }
    }
    needs
}
