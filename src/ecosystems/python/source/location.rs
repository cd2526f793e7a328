//! Where a package's source is.

use crate::model::{Address, as_string, made_of};

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// A folder, an sdist or a wheel, by its path from the project's top, which itself is `.`.
    Local {
        path: String,
        is_editable: bool,
    },
    Git {
        url: String,
        reference: Option<String>,
        subdirectory: Option<String>,
    },
    Archive {
        url: Address,
        subdirectory: Option<String>,
    },
}

pub fn is_archive(path: &str) -> bool {
    [".whl", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"].iter().any(|ending| path.ends_with(ending))
}

impl Location {
    /// `path` is relative to `folder`, which is empty or ends in a slash.
    pub fn local(folder: &str, path: &str, is_editable: bool) -> Result<Self, String> {
        let mut parts = Vec::new();
        for part in folder.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
            match part {
                ".." => _ = parts.pop().ok_or("it lies outside the project")?,
                _ => parts.push(part),
            }
        }
        if path.starts_with(['/', '~']) || path.contains(['$', '\\']) || path.contains(char::is_control) {
            return Err("write its path from the project's top, as `./folder`".to_owned());
        }
        let path = if parts.is_empty() { ".".to_owned() } else { parts.join("/") };
        Ok(Self::Local { is_editable: is_editable && !is_archive(&path), path })
    }

    pub fn parse(place: &str, subdirectory: Option<&str>, folder: &str, is_editable: bool) -> Result<Self, String> {
        let subdirectory = subdirectory
            .map(|folder| crate::formats::archive::inner_path(folder.as_bytes()))
            .transpose()
            .map_err(|error| error.to_string())?;
        subdirectory.iter().try_for_each(|folder| made_of(folder, "/._-+", "a subdirectory"))?;
        let Some((scheme, rest)) = place.split_once("://") else {
            let path = place.trim_start_matches("file:");
            return Self::local(
                folder,
                &subdirectory.map_or(path.to_owned(), |inner| format!("{path}/{inner}")),
                is_editable,
            );
        };
        match scheme {
            "http" | "https" => Ok(Self::Archive { url: place.parse()?, subdirectory }),
            "git+https" | "git+http" | "git+ssh" | "git+file" => {
                if rest.contains('?') {
                    return Err("git takes no query; put a token in your settings or ~/.netrc".to_owned());
                }
                let (host, path) = rest.split_at(rest.find('/').ok_or("it names no repository")?);
                let (path, reference) =
                    path.split_once('@').map_or((path, None), |(path, reference)| (path, Some(reference)));
                let url = format!("{}://{host}{path}", &scheme["git+".len()..]);
                made_of(&url, ":/._-~+%@[]", "a repository's address")?;
                reference.iter().try_for_each(|reference| made_of(reference, "/._-+@", "a branch, tag or commit"))?;
                if host.starts_with('-') || reference.is_some_and(|reference| reference.starts_with(['-', '+'])) {
                    return Err("a host or a reference cannot start with a sign".to_owned());
                }
                Ok(Self::Git { url, reference: reference.map(str::to_owned), subdirectory })
            }
            "file" => Err("write its path from the project's top, as `./folder`".to_owned()),
            _ => Err("pinforge fetches from git+https, git+ssh and https addresses".to_owned()),
        }
    }

    pub fn subdirectory(&self) -> Option<&str> {
        match self {
            Self::Local { .. } => None,
            Self::Git { subdirectory, .. } | Self::Archive { subdirectory, .. } => subdirectory.as_deref(),
        }
    }

    /// A name for its package, until its build has told the real one.
    pub fn stem(&self) -> &str {
        let place = match self {
            Self::Local { path, .. } => path,
            Self::Git { url, .. } => url.trim_end_matches(['/']).trim_end_matches(".git").trim_end_matches('/'),
            Self::Archive { url, .. } => url.without_query(),
        };
        self.subdirectory()
            .unwrap_or(place)
            .rsplit('/')
            .next()
            .filter(|stem| stem.starts_with(|c: char| c.is_ascii_alphanumeric()))
            .unwrap_or("project")
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Local { path, is_editable } => {
                write!(f, "{}{}{path}", if *is_editable { "-e " } else { "" }, if path == "." { "" } else { "./" })?
            }
            Self::Git { url, reference: None, .. } => write!(f, "git+{url}")?,
            Self::Git { url, reference: Some(reference), .. } => write!(f, "git+{url}@{reference}")?,
            Self::Archive { url, .. } => write!(f, "{url}")?,
        }
        self.subdirectory().iter().try_for_each(|folder| write!(f, "#subdirectory={folder}"))
    }
}

impl std::str::FromStr for Location {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let editable = text.strip_prefix("-e ");
        let text = editable.unwrap_or(text);
        let (place, subdirectory) =
            text.split_once("#subdirectory=").map_or((text, None), |(place, folder)| (place, Some(folder)));
        Self::parse(place, subdirectory, "", editable.is_some())
    }
}

as_string!(Location);
