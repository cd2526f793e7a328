//! A commit of a git repository, as an archive that comes out the same on every machine.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Fetcher};
use crate::formats::archive::tar_header;
use crate::host::{console, disk};
use crate::model::{Sha256, redact};

/// What a checkout is made with, so that neither the user's settings nor the repository's change its bytes or run anything.
const SETTINGS: [(&str, &str); 9] = [
    ("core.autocrlf", "false"),
    ("core.eol", "lf"),
    ("core.symlinks", "true"),
    ("core.attributesFile", "/dev/null"),
    ("core.hooksPath", "/dev/null"),
    ("filter.lfs.smudge", ""),
    ("filter.lfs.process", ""),
    ("filter.lfs.required", "false"),
    ("protocol.ext.allow", "never"),
];

struct Git<'a> {
    fetcher: &'a Fetcher,
    url: String,
    folder: &'a Path,
}

impl Git<'_> {
    /// What it printed, or else its last words.
    fn run(&self, arguments: &[&str]) -> Result<Result<String, String>, Diagnostic> {
        let mut command = Command::new("git");
        let settings = &self.fetcher.settings;
        let header = settings
            .credential(&self.url)
            .map(|own| (format!("http.{}.extraHeader", self.url), format!("Authorization: {}", own.header())));
        let patience =
            [("http.lowSpeedLimit", "1".to_owned()), ("http.lowSpeedTime", settings.timeout.as_secs().to_string())];
        let fixed = SETTINGS.into_iter().map(|(key, value)| (key, value.to_owned())).chain(patience);
        let all: Vec<(String, String)> = fixed.map(|(key, value)| (key.to_owned(), value)).chain(header).collect();
        // They go through variables, since anyone can read a program's arguments.
        let before: usize =
            crate::fetch::settings::variable("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        for (number, (key, value)) in (before..).zip(&all) {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        // A git hook that runs pinforge has set these for its own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
            command.env_remove(name);
        }
        command
            .env("GIT_CONFIG_COUNT", (before + all.len()).to_string())
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C");
        let missing = |error| {
            Diagnostic::error(Code::System, format!("a git requirement needs git, which does not run: {error}"))
                .help("install git")
        };
        let output = command.args(arguments).current_dir(self.folder).stdin(Stdio::null()).output().map_err(missing)?;
        let text = |bytes: &[u8]| redact(String::from_utf8_lossy(bytes).trim());
        Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
    }

    fn must(&self, arguments: &[&str]) -> Result<String, Diagnostic> {
        self.run(arguments)?.map_err(|said| {
            Diagnostic::error(Code::Unavailable, format!("cannot fetch {}\n{said}", redact(&self.url)))
                .help("check the address; for a private repository, give git or pinforge's settings a credential")
        })
    }

    /// The commit of `reference`, or `None` if the repository has no such thing.
    fn fetch(&self, reference: &str) -> Result<Option<String>, Diagnostic> {
        self.must(&["init", "--quiet", "--template="])?;
        self.must(&["remote", "add", "origin", &self.url])?;
        let commit =
            |name: &str| Ok(self.run(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")])?.ok());
        // Plain HTTP servers take no depth, and few take a commit's short name.
        for depth in [&["--depth=1"][..], &[]] {
            if self.run(&[&["fetch", "--quiet"], depth, &["origin", reference]].concat())?.is_ok() {
                return commit("FETCH_HEAD");
            }
        }
        self.must(&["fetch", "--quiet", "--tags", "origin"])?;
        commit(reference)
    }
}

/// The commit that `reference` names, and the hash of its archive, which is in the cache then.
pub fn fetch(fetcher: &Fetcher, url: &str, reference: Option<&str>) -> Result<Option<(String, Sha256)>> {
    if fetcher.settings.offline {
        return Err(Failure::Offline.outage(url).into());
    }
    console::status("Fetching", format!("{url} at {}", reference.unwrap_or("its head")));
    let scratch = fetcher.cache.scratch()?;
    let (folder, path) = (scratch.path().join("source"), scratch.path().join("source.tar"));
    fs_err::create_dir(&folder)?;
    let git = Git { fetcher, url: fetcher.settings.mirrored(url), folder: &folder };
    let Some(commit) = git.fetch(reference.unwrap_or("HEAD"))? else { return Ok(None) };
    git.must(&["checkout", "--quiet", "--detach", &commit])?;
    let submodules = ["submodule", "--quiet", "update", "--init", "--recursive"];
    if folder.join(".gitmodules").exists() && git.run(&[&submodules[..], &["--depth=1"]].concat())?.is_err() {
        git.must(&submodules)?;
    }
    write_archive(&folder, io::BufWriter::new(fs_err::File::create(&path)?))?;
    let sha256 = disk::sha256(&path)?;
    fetcher.cache.adopt(&path, &sha256)?;
    Ok(Some((commit, sha256)))
}

fn write_archive(folder: &Path, out: impl Write) -> io::Result<()> {
    let (mut archive, mut paths) = (tar::Builder::new(out), disk::walk_where(folder, |path| !path.ends_with(".git"))?);
    paths.sort();
    for relative in paths {
        let (path, name) = (folder.join(&relative), Path::new("source").join(&relative));
        let metadata = fs_err::symlink_metadata(&path)?;
        if metadata.is_symlink() {
            let mut header = tar_header(0, 0o777);
            header.set_entry_type(tar::EntryType::Symlink);
            archive.append_link(&mut header, name, fs_err::read_link(&path)?)?;
        } else if metadata.is_file() {
            let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            archive.append_data(&mut tar_header(metadata.len(), mode), name, fs_err::File::open(&path)?)?;
        }
    }
    archive.into_inner()?.flush()
}
