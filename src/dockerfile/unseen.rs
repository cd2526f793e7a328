//! Where a stage may have files that no package holds. A missing library or interpreter is an error only elsewhere.

use crate::formats::archive::is_below;
use crate::formats::shell::Text;

/// Programs that make no shared library and no interpreter.
#[rustfmt::skip]
const INERT: &[&str] = &[
    "addgroup", "adduser", "apt-cache", "awk", "chgrp", "chmod", "chown", "chpasswd", "chsh", "cmp", "date",
    "debconf-set-selections", "df", "diff", "dos2unix", "dpkg-query", "dpkg-reconfigure", "du", "env", "envsubst", "file",
    "getent", "git", "grep", "groupadd", "groupmod", "id", "ldd", "locale-gen", "ls", "lsb_release", "md5sum", "mkdir",
    "mktemp", "nproc", "nvidia-smi", "passwd", "printenv", "readlink", "realpath", "rmdir", "sed", "sha256sum", "sha512sum",
    "sleep", "sort", "ssh-keygen", "ssh-keyscan", "stat", "sync", "touch", "uname", "update-ca-certificates", "update-locale",
    "useradd", "userdel", "usermod", "whoami",
];
/// Where glibc's loader looks unasked.
const LIBRARY_FOLDERS: [&str; 6] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/cuda"];

#[derive(Clone, Default)]
pub struct Unseen {
    /// A program or a script that is not followed has run.
    is_anywhere: bool,
    /// Files and folders that a copy, a link or a download has filled.
    places: Vec<Text>,
}

impl Unseen {
    /// Takes note of a program that is not followed, or with `None` of one whose name is not known.
    pub fn run(&mut self, program: Option<&str>) {
        self.is_anywhere |= program.is_none_or(|program| !INERT.contains(&program));
    }

    pub fn fill(&mut self, place: &Text) {
        if !self.places.contains(place) {
            self.places.push(place.clone());
        }
    }

    fn may_be_inside(&self, folder: &str) -> bool {
        let is_inside = |place: &Text| match place.known() {
            Some(place) => is_below(place, folder),
            None => folder.starts_with(place.start()) || is_below(place.start(), folder),
        };
        self.is_anywhere || self.places.iter().any(is_inside)
    }

    /// Whether `folder` may hold such files.
    pub fn may_be_in(&self, folder: &str) -> bool {
        let mut known = self.places.iter().filter_map(Text::known);
        self.may_be_inside(folder) || known.any(|place| is_below(folder, place.trim_end_matches('/')))
    }

    /// Whether the loader may find such a library, with this `LD_LIBRARY_PATH` and for the packages of these venvs.
    pub fn may_be_loaded<'a>(&self, library_path: &str, mut venvs: impl Iterator<Item = &'a String>) -> bool {
        let folders = library_path.split(':').filter(|folder| folder.starts_with('/')).chain(LIBRARY_FOLDERS);
        folders.chain(["/etc/ld.so.conf.d"]).any(|folder| self.may_be_in(folder.trim_end_matches('/')))
            || venvs.any(|venv| self.may_be_inside(&format!("{venv}/lib")))
    }
}
