//! The files of a build context.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::Serialize;

use super::{Platform, Sha256, StepFetches, User, checked_string, has_query};

/// Each file by its path.
pub type Files = BTreeMap<String, Content>;

/// Its serialized form identifies the bytes, and names no place on this machine.
#[derive(Clone, Serialize)]
pub enum Content {
    Text {
        text: String,
        executable: bool,
    },
    /// Text that only tells where else a download can be had, so that a change of it changes no image.
    Addresses(#[serde(skip)] String),
    Project {
        #[serde(skip)]
        path: PathBuf,
        sha256: Sha256,
        executable: bool,
        /// Only its owner may read it.
        private: bool,
    },
    Link(OsString),
    Folder {
        private: bool,
    },
    /// A locked file, which the scripts can also fetch themselves.
    Download(Sha256),
    /// These packages' files as one archive.
    Rootfs(Vec<Sha256>, Platform),
    /// These conda packages' files as one archive.
    Conda(CondaPrefix),
    /// All that one step fetches, unpacked and patched, as one archive.
    Fetches(StepFetches),
}

#[derive(Clone, Serialize)]
pub struct CondaPrefix {
    pub folder: String,
    /// Below the folder, where it has a Python.
    pub site_packages: Option<String>,
    /// What that Python puts into the names of its bytecode files.
    pub bytecode_tag: Option<String>,
    /// In the order in which they are unpacked.
    pub files: Vec<Sha256>,
    /// For each file, what conda-meta says of it, but for its paths.
    pub records: Vec<serde_json::Value>,
    pub history: String,
}

impl Content {
    pub fn text(text: String) -> Self {
        Self::Text { text, executable: false }
    }

    pub fn downloads(&self) -> &[Sha256] {
        match self {
            Self::Download(sha256) => std::slice::from_ref(sha256),
            Self::Rootfs(debs, _) => debs,
            Self::Conda(prefix) => &prefix.files,
            Self::Fetches(fetches) => fetches.downloads(),
            _ => &[],
        }
    }

    /// Whether it may hold a secret: other users cannot read its original, or it has an address with a query.
    pub fn is_private(&self) -> bool {
        match self {
            Self::Project { private, .. } | Self::Folder { private } => *private,
            Self::Text { text, .. } | Self::Addresses(text) => has_query(text),
            _ => false,
        }
    }

    pub fn mode(&self) -> u32 {
        let shared = match self {
            Self::Text { executable: true, .. }
            | Self::Project { executable: true, .. }
            | Self::Folder { .. }
            | Self::Link(_) => 0o755,
            _ => 0o644,
        };
        // A text of pinforge's own may go into an image, whose user must read it.
        if matches!(self, Self::Project { private: true, .. } | Self::Folder { private: true }) {
            shared & 0o700
        } else {
            shared
        }
    }
}

checked_string!(
    /// Permissions in octal.
    FileMode,
    |text| match matches!(text.len(), 3 | 4) && text.bytes().all(|digit| matches!(digit, b'0'..=b'7')) {
        true => Ok(()),
        false => Err(format!("`{}` is no mode: write three or four octal digits, such as \"600\"", text.escape_debug())),
    }
);

impl FileMode {
    pub fn bits(&self) -> u32 {
        self.bytes().fold(0, |bits, digit| bits * 8 + u32::from(digit - b'0'))
    }
}

/// The owner and mode that a copy gives its files, in place of root and their own.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ownership {
    pub owner: Option<User>,
    pub mode: Option<FileMode>,
}

impl Ownership {
    /// The user's and the group's number. `None` for a name, which only the image's own files resolve.
    pub fn ids(&self) -> Option<(u32, u32)> {
        let owner = self.owner.as_deref().unwrap_or("0");
        let (user, group) = owner.split_once(':').unwrap_or((owner, owner));
        user.parse().ok().zip(group.parse().ok())
    }
}
