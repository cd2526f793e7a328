//! A vendor bundle: the plain files that a lock needs, and an index of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::host::disk;
use crate::model::{Packaging, Sha256};

const INDEX: &str = "pinforge-vendor.json";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    version: u32,
    /// Each file's path in the bundle.
    files: BTreeMap<Sha256, PathBuf>,
    /// The files that make up each base image, by the base's `id` in the lock.
    bases: BTreeMap<Sha256, Packaging>,
}

pub struct Bundle {
    root: PathBuf,
    index: Index,
}

impl Bundle {
    pub fn open(root: &Path) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let invalid = |why: String| {
            Diagnostic::error(Code::LockInvalid, format!("{} is not a usable vendor bundle: {why}", root.display()))
        };
        let again = "`pinforge vendor --to DIR` writes one";
        let bytes = fs_err::read(root.join(INDEX)).map_err(|error| invalid(error.to_string()).help(again))?;
        let damaged = |error: serde_json::Error| invalid(error.to_string()).help(again);
        match serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.version {
            FORMAT => Ok(Self { root: root.to_owned(), index: serde_json::from_slice(&bytes).map_err(damaged)? }),
            other => {
                Err(invalid(format!("it has format {other}, and this pinforge reads {FORMAT}"))
                    .help("upgrade pinforge"))
            }
        }
    }

    /// The bundle at `root`, to add to, or a new one.
    pub fn extend_or_create(root: &Path) -> Result<Self> {
        fs_err::create_dir_all(disk::follow_links(root)?)?;
        if root.join(INDEX).exists() {
            return Ok(Self::open(root)?);
        }
        Ok(Self { root: root.to_owned(), index: Index { version: FORMAT, ..Index::default() } })
    }

    pub fn file(&self, sha256: &Sha256) -> Option<PathBuf> {
        disk::inside(&self.root, self.index.files.get(sha256)?).ok()
    }

    pub fn base(&self, id: &Sha256) -> Option<&Packaging> {
        self.index.bases.get(id)
    }

    pub fn add_file(&mut self, sha256: &Sha256, name: &str, from: &Path) -> Result<()> {
        let relative =
            Path::new("files").join(sha256.short()).join(Path::new(name).file_name().unwrap_or("file".as_ref()));
        let path = disk::inside(&self.root, &relative)?;
        if disk::sha256(&path).ok().as_ref() != Some(sha256) {
            disk::write_output(&path, |file| Ok(std::io::copy(&mut std::fs::File::open(from)?, file).map(drop)?))?;
        }
        self.index.files.insert(sha256.clone(), relative);
        Ok(())
    }

    pub fn add_base(&mut self, id: &Sha256, packaging: Packaging) {
        self.index.bases.insert(id.clone(), packaging);
    }

    /// Writes the index, last, so that it never names a file that is not there. Returns the number of files.
    pub fn finish(self) -> Result<usize> {
        disk::write(&self.root.join(INDEX), format!("{}\n", serde_json::to_string_pretty(&self.index)?).as_bytes())?;
        Ok(self.index.files.len())
    }
}
