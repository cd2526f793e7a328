//! What setup.py and setup.cfg say of a package without being run.

use std::collections::BTreeMap;

use super::declared::{Texts, for_extra};
use super::setup_py::{Argument, Script};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub name: Option<String>,
    /// As `Requires-Dist` lines. `None` if only running setup.py tells.
    pub requires: Option<Vec<String>>,
    pub requires_python: Option<String>,
    pub build_requires: Vec<String>,
    /// The names of its extras. Where setup.py computes them, those that its text shows.
    pub extras: Vec<String>,
    /// The top-level modules that setup.py imports outside any block.
    pub imports: Vec<String>,
    /// The minor of the last Python that runs setup.py, where its text shows one.
    pub last_python: Option<u32>,
}

/// Each section's keys, with their values' lines.
type Sections = BTreeMap<String, BTreeMap<String, Vec<String>>>;

fn sections(text: &str) -> Sections {
    let (mut all, mut section, mut key) = (Sections::new(), String::new(), String::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']) && !line.trim().is_empty()) {
        let mut value = line.trim();
        if !line.starts_with([' ', '\t']) {
            if let Some(name) = value.strip_prefix('[').and_then(|rest| rest.split(']').next()) {
                section = name.trim().to_owned();
                continue;
            }
            let (own, rest) = value.split_once(['=', ':']).unwrap_or((value, ""));
            (key, value) = (own.trim().replace('-', "_"), rest.trim());
        }
        let lines = all.entry(section.clone()).or_default().entry(key.clone()).or_default();
        lines.extend((!value.is_empty()).then(|| value.to_owned()));
    }
    all
}

/// The lines of a requirements file that has nothing but requirements.
pub(super) fn requirement_lines(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(|line| line.split_once(" #").map_or(line, |(own, _)| own).trim());
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned)
}

/// A list of setup.cfg. `None` if it stands in a file that was not read.
fn list(lines: &[String], texts: &Texts) -> Option<Vec<String>> {
    match lines {
        [only] if let Some(files) = only.strip_prefix("file:") => {
            let texts = files.split(',').map(|file| texts.get(file.trim())).collect::<Option<Vec<_>>>()?;
            Some(texts.into_iter().flat_map(|text| requirement_lines(text)).collect())
        }
        // On one line, a `;` parts two entries, unless a marker follows it.
        [only] if !only.contains(['\'', '"']) => Some(only.split(';').flat_map(requirement_lines).collect()),
        _ => lines
            .iter()
            .all(|line| !line.contains("%("))
            .then(|| lines.iter().flat_map(|line| requirement_lines(line)).collect()),
    }
}

impl Setup {
    /// An argument of setup.py wins over the same key of setup.cfg.
    pub(super) fn of(texts: &Texts) -> Self {
        let (script, config) =
            (texts.get("setup.py").map(|text| Script::read(text)), texts.get("setup.cfg").map(|text| sections(text)));
        let argument = |key: &str| script.as_ref().map_or(Argument::Absent, |script| script.with_constants(key));
        let section = |name: &str| config.as_ref().and_then(|all| all.get(name));
        let text = |name: &str, key: &str| match argument(key) {
            Argument::Text(text) => Some(text),
            _ => section(name)?.get(key)?.first().cloned(),
        };
        let lines = |key: &str| match argument(key) {
            Argument::List(lines) => Some(lines),
            Argument::Text(text) => Some(requirement_lines(&text).collect()),
            Argument::Absent => {
                section("options").and_then(|own| own.get(key)).map_or(Some(Vec::new()), |own| list(own, texts))
            }
            _ => None,
        };
        let extras: Option<Vec<(String, Vec<String>)>> = match argument("extras_require") {
            Argument::Map(extras) => Some(extras),
            Argument::Absent => {
                let own = section("options.extras_require").into_iter().flatten();
                own.map(|(name, lines)| Some((name.clone(), list(lines, texts)?))).collect()
            }
            _ => None,
        };
        let name = text("metadata", "name");
        // pbr reads its own files, and has its own keys.
        let is_whole = name.is_some() && argument("pbr") == Argument::Absent;
        let requires = lines("install_requires").zip(extras.as_ref()).filter(|_| is_whole).map(|(mut all, extras)| {
            all.extend(extras.iter().flat_map(|(extra, lines)| lines.iter().map(|line| for_extra(line, extra))));
            all
        });
        let names = extras.map(|extras| extras.into_iter().map(|(name, _)| name).collect());
        let names: Vec<String> = names.or_else(|| script.as_ref().map(Script::keys)).into_iter().flatten().collect();
        Self {
            name,
            requires,
            requires_python: text("options", "python_requires"),
            build_requires: lines("setup_requires").into_iter().flatten().collect(),
            extras: names.iter().map(|name| super::normal_name(name)).filter(|name| !name.is_empty()).collect(),
            last_python: script.as_ref().and_then(Script::last_python),
            imports: script.iter().flat_map(Script::imports).collect(),
        }
    }
}
