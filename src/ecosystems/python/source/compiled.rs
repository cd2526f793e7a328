//! Whether building a package runs a compiler, as far as its files show.

use serde::{Deserialize, Serialize};

use super::declared::Texts;
use super::setup_py::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    C,
    #[serde(rename = "c++")]
    Cpp,
    Rust,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Compiled {
    pub language: Language,
    /// The files show no way for the build to go on without the compiler.
    pub is_required: bool,
}

impl Language {
    pub fn of_file(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "c" | "pyx" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "cu" => Some(Self::Cpp),
            "rs" => Some(Self::Rust),
            _ => None,
        }
    }
}

impl std::fmt::Display for Language {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::C => "C",
            Self::Cpp => "C++",
            Self::Rust => "Rust",
        })
    }
}

impl Compiled {
    /// `sources` are the languages of the package's files.
    pub(super) fn of(texts: &Texts, pyproject: &toml::Table, sources: &[Language]) -> Option<Self> {
        let backend = pyproject.get("build-system").and_then(|own| own.get("build-backend")?.as_str()).unwrap_or("");
        let of_files = sources.iter().copied().filter(|language| *language != Language::Rust).max();
        match backend.split(['.', ':']).next() {
            Some("maturin") => return Some(Self { language: Language::Rust, is_required: true }),
            // These two exist to compile, and have no way to skip what fails.
            Some("mesonpy" | "scikit_build_core") => return Some(Self { language: of_files?, is_required: true }),
            _ => {}
        }
        let in_table = pyproject.get("tool").and_then(|tool| tool.get("setuptools")?.get("ext-modules")?.as_array());
        if let Some(modules) = in_table.filter(|modules| !modules.is_empty()) {
            let named = modules.iter().filter_map(|module| module.get("sources")?.as_array()).flatten();
            let language = named.filter_map(|source| Language::of_file(source.as_str()?)).max()?;
            return Some(Self { language, is_required: modules.iter().any(|module| module.get("optional").is_none()) });
        }
        let script = Script::read(texts.get("setup.py")?);
        if script.has_word("rust_extensions") {
            return Some(Self { language: Language::Rust, is_required: script.always_builds("rust_extensions") });
        }
        let key = ["ext_modules", "cffi_modules"].into_iter().find(|key| script.has_word(key))?;
        let named = script.texts().filter_map(Language::of_file).max();
        let language = if script.texts().any(|text| text == "c++") { Some(Language::Cpp) } else { named };
        let of_cffi = (key == "cffi_modules").then_some(Language::C);
        Some(Self { language: language.or(of_files).or(of_cffi)?, is_required: script.always_builds(key) })
    }
}
