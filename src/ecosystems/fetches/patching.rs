//! Applies patches with the machine's git, to copies of only those files that the patches name.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use super::unpack::{Item, Visit};
use crate::fetch::git;
use crate::host::disk;
use crate::model::Patch;

pub struct Patching<'a> {
    patches: &'a [Patch],
    /// The lines of the patches in which a path can stand.
    headers: String,
    folder: tempfile::TempDir,
}

impl<'a> Patching<'a> {
    pub fn new(patches: &'a [Patch]) -> io::Result<Self> {
        let lines =
            patches.iter().flat_map(|patch| patch.bytes.split(|byte| *byte == b'\n')).map(String::from_utf8_lossy);
        let starts = ["diff ", "--- ", "+++ ", "rename ", "copy "];
        let headers = crate::ecosystems::lines(lines.filter(|line| starts.iter().any(|start| line.starts_with(start))));
        let folder = tempfile::tempdir()?;
        fs_err::create_dir(folder.path().join("files"))?;
        Ok(Self { patches, headers, folder })
    }

    pub fn may_change(&self, path: &str) -> bool {
        !self.headers.is_empty() && self.headers.contains(path)
    }

    pub fn take(&self, path: &str, is_executable: bool, bytes: &mut dyn Read) -> io::Result<()> {
        let path = self.folder.path().join("files").join(path);
        path.parent().map(fs_err::create_dir_all).transpose()?;
        io::copy(bytes, &mut fs_err::File::create(&path)?)?;
        fs_err::set_permissions(&path, PermissionsExt::from_mode(if is_executable { 0o755 } else { 0o644 }))
    }

    fn apply(&self, patch: &Patch) -> Result<()> {
        let file = self.folder.path().join("patch");
        fs_err::write(&file, &patch.bytes)?;
        // Neither the user's settings nor a repository around the folder may change what a patch does.
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", self.folder.path());
        command.args(["apply", "--whitespace=nowarn"]).arg(file).current_dir(self.folder.path().join("files"));
        let output = command.stdin(Stdio::null()).output().map_err(git::does_not_run)?;
        if !output.status.success() {
            let has_crlf =
                patch.bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"@@") && line.ends_with(b"\r"));
            let cause = if has_crlf {
                "\nits lines end in CRLF; keep git from converting it with `*.patch -text` in .gitattributes"
            } else {
                ""
            };
            bail!("the patch {} does not apply\n{}{cause}", patch.name, String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(())
    }

    /// Visits the files that were taken and those that the patches add, as the patches leave them.
    pub fn finish(self, visit: Visit) -> Result<()> {
        self.patches.iter().try_for_each(|patch| self.apply(patch))?;
        let top = self.folder.path().join("files");
        let mut paths = disk::walk(&top)?;
        paths.sort();
        for relative in paths {
            let (path, name) = (top.join(&relative), relative.to_string_lossy());
            let metadata = fs_err::symlink_metadata(&path)?;
            if metadata.is_symlink() {
                visit(&name, Item::Link(fs_err::read_link(&path)?.to_string_lossy().into_owned()))?;
            } else if metadata.is_file() {
                let (is_executable, size) = (metadata.permissions().mode() & 0o100 != 0, metadata.len());
                visit(&name, Item::File { is_executable, size, bytes: &mut fs_err::File::open(&path)? })?;
            }
        }
        Ok(())
    }
}
