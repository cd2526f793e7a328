//! A locked wheel or sdist.

use serde::{Deserialize, Serialize};

use super::BuildEnvironment;
use super::source::Compiled;
use crate::model::{Address, Artifact, Ecosystem, Name, Origin, Sha256, checked_string, made_of};

checked_string!(
    /// A file name or a version. It needs no more than quotes, and has no slash.
    Word,
    |text| made_of(text, "._-+!", "a wheel's name or version").and_then(|()| if text.starts_with(['.', '-']) { Err(format!("`{text}` is no wheel's name")) } else { Ok(()) })
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wheel {
    /// In PEP 503's normal form.
    pub name: Name,
    pub version: Word,
    pub file: Word,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    pub sha256: Sha256,
    /// Only for a requirement that names its own address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Address>,
    /// The locked packages that it depends on. A lock of format 1 does not tell.
    #[serde(skip)]
    pub needs: Vec<Name>,
    /// For an sdist that is built in isolation.
    #[serde(skip)]
    pub build: Option<BuildEnvironment>,
    #[serde(skip)]
    pub compiled: Option<Compiled>,
}

impl Wheel {
    pub fn artifact(&self, venv: &str, origin: Origin) -> Artifact {
        let artifact = Artifact::new(Ecosystem::Python, &self.name, &self.version, origin);
        Artifact { prefix: Some(venv.to_owned()), sha256: Some(self.sha256.clone()), ..artifact }
    }

    pub fn pinned(&self) -> String {
        format!("{}=={}", self.name, self.version)
    }

    pub fn is_sdist(&self) -> bool {
        !self.file.ends_with(".whl")
    }
}

impl std::fmt::Display for Wheel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

/// Among wheels that all fit, pip's order: the interpreter's own ABI, a newer Python's stable one, a newer glibc, a later build.
pub fn preference(file: &str) -> (u8, u32, u32, &str) {
    let mut tags = file.trim_end_matches(".whl").rsplit('-');
    let glibc = |tag: &str| match tag.split('_').collect::<Vec<_>>()[..] {
        ["manylinux", "2", minor, ..] => minor.parse().unwrap_or(0),
        ["manylinux2014", ..] => 17,
        ["manylinux2010", ..] => 12,
        ["any"] => 0,
        _ => 1,
    };
    let newest = tags.next().and_then(|platforms| platforms.split('.').map(glibc).max());
    let abi = match tags.next() {
        None | Some("none") => 0,
        Some("abi3") => 1,
        Some(_) => 2,
    };
    let minor = |tag: &str| tag.strip_prefix("cp3")?.parse().ok();
    let python = tags.next().and_then(|pythons| pythons.split('.').filter_map(minor).max());
    (abi, python.unwrap_or(0), newest.unwrap_or(0), file)
}

#[cfg(test)]
mod tests {
    #[test]
    fn wheels_are_preferred_in_pips_order() {
        let best_last = [
            "a-1-py3-none-any.whl",
            "a-1-cp39-abi3-manylinux_2_34_x86_64.whl",
            "a-1-cp311-abi3-manylinux2014_x86_64.whl",
            "a-1-cp311-abi3-manylinux_2_28_x86_64.whl",
            "a-1-cp311-cp311-manylinux2014_x86_64.whl",
        ];
        assert!(best_last.is_sorted_by_key(|file| super::preference(file)));
    }
}
