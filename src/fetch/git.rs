//! Runs the machine's git, to fetch one commit of a repository.

use std::path::Path;
use std::process::{Command, Stdio};

use super::{Failure, Fetcher, settings};
use crate::diagnostic::{Code, Diagnostic};
use crate::host::console;
use crate::model::redact;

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

pub struct Git<'a> {
    fetcher: &'a Fetcher,
    url: String,
    folder: &'a Path,
}

pub fn does_not_run(error: std::io::Error) -> Diagnostic {
    Diagnostic::error(Code::System, format!("this needs git, which does not run: {error}")).help("install git")
}

impl<'a> Git<'a> {
    /// `folder` is empty, and becomes the repository.
    pub fn new(fetcher: &'a Fetcher, url: &str, reference: Option<&str>, folder: &'a Path) -> Result<Self, Diagnostic> {
        if fetcher.settings.offline {
            return Err(Failure::Offline.outage(url));
        }
        console::status("Fetching", format!("{url} at {}", reference.unwrap_or("its head")));
        Ok(Self { fetcher, url: fetcher.settings.mirrored(url), folder })
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        let own = &self.fetcher.settings;
        let header = own
            .credential(&self.url)
            .map(|login| (format!("http.{}.extraHeader", self.url), format!("Authorization: {}", login.header())));
        let patience =
            [("http.lowSpeedLimit", "1".to_owned()), ("http.lowSpeedTime", own.timeout.as_secs().to_string())];
        let fixed = SETTINGS.into_iter().map(|(key, value)| (key, value.to_owned())).chain(patience);
        let all: Vec<(String, String)> = fixed.map(|(key, value)| (key.to_owned(), value)).chain(header).collect();
        // They go through variables, since anyone can read a program's arguments.
        let before: usize = settings::variable("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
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
        command.args(arguments).current_dir(self.folder).stdin(Stdio::null());
        command
    }

    /// What it printed, or else its last words.
    pub fn run(&self, arguments: &[&str]) -> Result<Result<String, String>, Diagnostic> {
        let output = self.command(arguments).output().map_err(does_not_run)?;
        let text = |bytes: &[u8]| redact(String::from_utf8_lossy(bytes).trim());
        Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
    }

    pub fn must(&self, arguments: &[&str]) -> Result<String, Diagnostic> {
        self.run(arguments)?.map_err(|said| {
            Diagnostic::error(Code::Unavailable, format!("cannot fetch {}\n{said}", redact(&self.url)))
                .help("check the address; for a private repository, give git or pinforge's settings a credential")
        })
    }

    /// The commit of `reference`, or `None` if the repository has no such thing.
    pub fn fetch(&self, reference: &str) -> Result<Option<String>, Diagnostic> {
        self.must(&["init", "--quiet", "--template="])?;
        self.must(&["remote", "add", "origin", &self.url])?;
        let commit =
            |name: &str| Ok(self.run(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")])?.ok());
        // Plain HTTP servers take no depth, and few take a commit's short name.
        for depth in [&["--depth=1"][..], &[]] {
            match self.run(&[&["fetch", "--quiet"], depth, &["origin", reference]].concat())? {
                Ok(_) => return commit("FETCH_HEAD"),
                Err(said) if said.contains("couldn't find remote ref") && !may_need_history(reference) => {
                    return Ok(None);
                }
                Err(_) => {}
            }
        }
        self.must(&["fetch", "--quiet", "--tags", "origin"])?;
        commit(reference)
    }
}

/// Whether a name that the server does not know may still be one in a whole clone: a commit's short name, alone or as
/// `git describe` gives it, or a branch of `origin`.
fn may_need_history(reference: &str) -> bool {
    let end = reference.rsplit_once("-g").map_or(reference, |(_, end)| end);
    reference.starts_with("origin/") || end.bytes().all(|digit| digit.is_ascii_hexdigit())
}
