//! What a step is given of the things that it fetches.

use serde::{Deserialize, Serialize};

use super::{ImagePath, Name, Sha256, checked_string, made_of};

checked_string!(
    /// The address of a git repository, without a password. It needs no quoting.
    GitAddress,
    |text| {
        if super::has_credentials(text) || text.contains('?') {
            return Err("a repository's address cannot hold a secret; put it in your settings or ~/.netrc".to_owned());
        }
        made_of(text, ":/._-~+%@[]", "a repository's address")?;
        match GitAddress(text.to_owned()).parts() {
            Some(("https" | "http" | "ssh" | "git", host, _)) if !host.is_empty() && !text.starts_with('-') => Ok(()),
            _ => Err(format!("`{text}` must start with https://, http://, ssh://, git:// or USER@HOST:")),
        }
    }
);

checked_string!(
    /// A branch, a tag or a commit. It needs no quoting.
    GitRef,
    |text| {
        made_of(text, "/._-+@", "a branch, tag or commit")?;
        match text.starts_with(['-', '+']) || text.split('/').any(|part| part.is_empty() || part.starts_with('.')) {
            true => Err(format!("`{text}` is not a branch, tag or commit")),
            false => Ok(()),
        }
    }
);

impl GitAddress {
    /// Its scheme, its host with any port, and its path without slashes around it.
    fn parts(&self) -> Option<(&str, &str, &str)> {
        let (scheme, (authority, path)) = match self.split_once("://") {
            Some((scheme, rest)) => (scheme, rest.split_once('/').unwrap_or((rest, ""))),
            None => ("ssh", self.split_once(':').filter(|(authority, _)| authority.contains('@'))?),
        };
        Some((scheme, authority.rsplit('@').next()?, path.trim_matches('/')))
    }

    /// The same for every way to write one repository's address.
    pub fn place(&self) -> String {
        let (_, host, path) = self.parts().unwrap_or_default();
        format!("{host}/{}", path.trim_end_matches(".git")).trim_end_matches('/').to_owned()
    }

    /// Itself, and the other addresses under which a build may ask for the repository.
    pub fn spellings(&self) -> Vec<String> {
        let place = self.place();
        let stems = ["https://", "http://", "git://", "ssh://git@"].map(|scheme| format!("{scheme}{place}"));
        // git takes a spelling for a prefix, so a bare host would stand for all its repositories.
        let stems =
            stems.into_iter().chain([format!("git@{}", place.replacen('/', ":", 1))]).filter(|_| place.contains('/'));
        stems.flat_map(|stem| [format!("{stem}.git"), stem]).chain([self.to_string()]).collect()
    }

    /// The address of a submodule, which may be relative to this one.
    pub fn of_submodule(&self, written: &str) -> Result<Self, String> {
        if !written.starts_with("./") && !written.starts_with("../") {
            return super::without_credentials(written).parse();
        }
        let mut address = self.trim_end_matches('/').to_owned();
        for part in written.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match (part, address.rfind(['/', ':'])) {
                ("..", Some(end)) => address.truncate(end + usize::from(address[end..].starts_with(':'))),
                _ => address += &format!("{}{part}", if address.ends_with(':') { "" } else { "/" }),
            }
        }
        address.parse()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Submodules {
    #[default]
    Taken,
    LeftOut,
}

impl Submodules {
    pub fn are_taken(&self) -> bool {
        *self == Self::Taken
    }
}

/// A package of crates.io.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crate {
    pub name: Name,
    pub version: Name,
    pub sha256: Sha256,
}

/// The crates that a Cargo.lock takes from one commit of a repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitCrates {
    pub git: GitAddress,
    /// How Cargo.toml names the commit, which is part of what cargo knows the repository by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<(CargoRefKind, GitRef)>,
    pub commit: GitRef,
    pub names: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CargoRefKind {
    Branch,
    Tag,
    Rev,
}

/// Such crates, with the hash of the archive of their commit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedGitCrates {
    pub source: GitCrates,
    pub sha256: Sha256,
}

#[derive(Clone, Debug, Serialize)]
pub struct Patch {
    /// Its path in the project.
    pub name: String,
    #[serde(serialize_with = "by_hash")]
    pub bytes: Vec<u8>,
}

fn by_hash<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    Sha256::of(bytes).serialize(serializer)
}

/// What a locked download holds.
#[derive(Clone, Serialize)]
pub enum FetchForm {
    File,
    Archive {
        strip: u32,
    },
    /// The objects of one commit and of its submodules. `full_ref` is the name that the commit had.
    Repository {
        full_ref: Option<GitRef>,
    },
}

#[derive(Clone, Serialize)]
pub struct StepFetch {
    pub name: Name,
    /// `None` if it is only crates.
    pub download: Option<(Sha256, FetchForm)>,
    pub dest: Option<ImagePath>,
    pub keep: bool,
    pub patches: Vec<Patch>,
    pub crates: Vec<Crate>,
    pub git_crates: Vec<LockedGitCrates>,
}

#[derive(Clone, Serialize)]
pub struct StepFetches {
    pub entries: Vec<StepFetch>,
    #[serde(skip)]
    downloads: Vec<Sha256>,
}

impl StepFetches {
    pub fn new(entries: Vec<StepFetch>) -> Self {
        let own = entries.iter().flat_map(|entry| &entry.download).map(|(sha256, _)| sha256);
        let crates = entries.iter().flat_map(|entry| &entry.crates).map(|one| &one.sha256);
        let git_crates = entries.iter().flat_map(|entry| &entry.git_crates).map(|one| &one.sha256);
        Self { downloads: own.chain(crates).chain(git_crates).cloned().collect(), entries }
    }

    pub fn downloads(&self) -> &[Sha256] {
        &self.downloads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submodules_address_is_relative_to_its_repository() {
        for (top, written, expected) in [
            ("https://a.test/org/lib.git", "../other.git", "https://a.test/org/other.git"),
            ("https://a.test/org/lib/", "../../x/y", "https://a.test/x/y"),
            ("git@a.test:lib.git", "../other", "git@a.test:other"),
            ("https://a.test/lib", "./inner", "https://a.test/lib/inner"),
        ] {
            assert_eq!(&*top.parse::<GitAddress>().unwrap().of_submodule(written).unwrap(), expected);
        }
        let top: GitAddress = "https://a.test/org/lib.git".parse().unwrap();
        ["/etc", "file:///etc", "ext::sh", "-u@a:b"].iter().for_each(|bad| assert!(top.of_submodule(bad).is_err()));
        assert_eq!(top.place(), "git@a.test:org/lib".parse::<GitAddress>().unwrap().place());
    }
}
