//! Asking uv.

mod answer;
mod hashless;
mod interpreter;
pub mod logins;
mod program;
mod query;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde_json::json;

use super::requirements::settings::ALL;
use super::source::Source;
use super::{Requirements, Wheel};
use crate::cache::Area;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::fetch::settings::{Credential, variable};
use crate::host::disk;
use crate::model::{redact, wording};
pub use answer::{Listed, Refusal, Solution, Warning};
use query::PYLOCK;
pub use query::{Query, StandIn};

/// The user's variables that reach uv, since they only tell it how to reach an index. Any other could steer the lock.
const PASSED: [&str; 5] =
    ["UV_HTTP_", "UV_CONCURRENT_", "UV_INSECURE_HOST", "UV_KEYRING_PROVIDER", "UV_CREDENTIALS_DIR"];
/// The glibc minors that uv has a platform name for.
const GLIBCS: [u32; 12] = [17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40];

/// pip takes longer to start than uv takes to solve, so it is asked once.
static PIPS_INDEX: LazyLock<Option<String>> =
    LazyLock::new(|| program::output_of("python3", &["-m", "pip", "config", "get", "global.index-url"]));

pub struct Uv<'a> {
    fetcher: &'a Fetcher,
    program: PathBuf,
    /// The user's index in place of the default one.
    index: Option<String>,
    must_refresh: AtomicBool,
}

/// The index that the user has set in place of the default one.
pub fn users_index(fetcher: &Fetcher) -> Option<String> {
    let of_variables = || ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"].into_iter().find_map(variable);
    fetcher.settings.python_index.clone().or_else(of_variables).or_else(|| PIPS_INDEX.clone())
}

impl<'a> Uv<'a> {
    pub fn find(fetcher: &'a Fetcher, requirements: &Requirements) -> Result<Self> {
        logins::learn(fetcher, requirements);
        Ok(Self {
            fetcher,
            program: program::find(fetcher, requirements.settings.need_recent_uv())?,
            index: users_index(fetcher),
            must_refresh: AtomicBool::new(false),
        })
    }

    /// Has the next call ask each index again. uv would trust a page for as long as its server allows, or as it guesses.
    pub fn refreshing(self) -> Self {
        Self { must_refresh: AtomicBool::new(!self.fetcher.settings.offline), ..self }
    }

    /// Fails if uv or an index is out of order. A refusal is an answer. A solution may lack what an sdist needs, unless
    /// the query states that.
    pub fn compile(&self, query: &Query) -> Result<Result<Solution, Refusal>> {
        if let Some(solution) = self.solve_around_hashless(query)? {
            return Ok(Ok(solution));
        }
        match self.run(query, PYLOCK, &[])? {
            Ok((pylock, stderr)) => Solution::read(&pylock, &stderr, query).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Fills in what each package of a solution needs, which uv tells only in its other format.
    pub fn add_needs(&self, query: &Query, wheels: &mut [Wheel], sources: &mut [Source]) -> Result<()> {
        let mut pinned = query.clone();
        pinned.constraints.extend(wheels.iter().map(Wheel::pinned));
        let answer = self.run(&pinned, "annotated.txt", &["--annotation-style", "line", "--no-header"])?;
        let (annotated, _) = answer.map_err(|refusal| {
            Diagnostic::error(Code::PythonUnsolvable, format!("uv cannot tell what the locked wheels need\n{refusal}"))
        })?;
        let edges: BTreeSet<(String, &str)> = answer::dependants(&annotated).collect();
        let all = wheels.iter_mut().map(|wheel| (&wheel.name, &mut wheel.needs));
        for (name, needs) in all.chain(sources.iter_mut().map(|source| (&source.name, &mut source.needs))) {
            let own = edges.iter().filter(|(need, by)| *by == &**name && need != by);
            *needs = own.filter_map(|(need, _)| need.parse().ok()).collect();
        }
        Ok(())
    }

    /// The text of the file `output`, and what uv said.
    fn run(&self, query: &Query, output: &str, flags: &[&str]) -> Result<Result<(String, String), Refusal>> {
        let scratch = self.fetcher.cache.scratch()?;
        let mut command = self.command(query, scratch.path())?;
        let ended = command.args(["--output-file", output]).args(flags).output().context("cannot run uv")?;
        let stderr = redact(&String::from_utf8_lossy(&ended.stderr));
        if !ended.status.success() {
            return Ok(Err(Refusal::read(&stderr, self.fetcher.settings.offline)?));
        }
        Ok(Ok((fs_err::read_to_string(scratch.path().join(output))?, stderr)))
    }

    fn command(&self, query: &Query, folder: &std::path::Path) -> Result<Command> {
        let (settings, interpreter) = (&self.fetcher.settings, &query.interpreter);
        let (arguments, addresses) = query.write(folder, settings)?;
        let system = interpreter.libc.glibc().map_or("unknown-linux-musl".to_owned(), |own| {
            format!("manylinux_2_{}", GLIBCS.iter().rev().find(|minor| **minor <= own).unwrap_or(&GLIBCS[0]))
        });
        let mut command = Command::new(&self.program);
        command.current_dir(folder).stdin(Stdio::null());
        let steers = |name: &str| name.starts_with("UV_") && !PASSED.iter().any(|passed| name.starts_with(passed));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(steers)) {
            command.env_remove(name);
        }
        command.args(["pip", "compile"]).args(arguments);
        command.args([
            "--color",
            "never",
            "--no-python-downloads",
            // uv then hands a build straight to the stand-in for Python, and installs nothing for it.
            "--no-build-isolation",
            "--index-strategy",
            if query.as_pip { "unsafe-best-match" } else { "first-index" },
        ]);
        command.arg("--python").arg(interpreter::describe(interpreter, &self.fetcher.cache)?);
        command.args(["--python-platform", &format!("{}-{system}", interpreter.platform.machine())]);
        // A date without a time ends where the host's day does.
        command.env("TZ", "UTC");
        command.args(query.sdists.iter().flat_map(|name| ["--no-binary", name]));
        let only_wheels = query.only_wheels.iter().filter(|name| *name == ALL || !query.sdists.contains(*name));
        command.args(only_wheels.flat_map(|name| ["--only-binary", name]));
        let switches = [
            (query.no_deps, "--no-deps"),
            (settings.offline, "--offline"),
            (self.must_refresh.swap(false, Ordering::Relaxed), "--refresh"),
            (query.requirements.iter().any(|line| line == "--pre"), "--prerelease=allow"),
        ];
        command.args(switches.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag));
        command
            .env("UV_CACHE_DIR", self.fetcher.cache.claim(Area::Work, "uv-cache")?)
            .env("UV_NO_WRAP", "1")
            .env("UV_NATIVE_TLS", "1")
            .env("UV_SYSTEM_CERTS", "1");

        let has_own_index = query.requirements.iter().any(|line| line.starts_with("--index-url"));
        let index = if has_own_index { None } else { self.index.as_ref() };
        command.envs(index.map(|index| ("UV_DEFAULT_INDEX", index)));
        self.pass_settings(&mut command, folder, index.into_iter().chain(&addresses).map(String::as_str))?;
        Ok(command)
    }

    /// Hands uv the user's private CAs and the credentials for `addresses`, in files that only the user can read.
    fn pass_settings<'b>(
        &self,
        command: &mut Command,
        folder: &std::path::Path,
        addresses: impl Iterator<Item = &'b str>,
    ) -> Result<()> {
        let settings = &self.fetcher.settings;
        let entry = |address: &str| match (url::Url::parse(address).ok()?.host_str()?, settings.credential(address)?) {
            (host, Credential::Password { user, password }) => {
                Some(format!("machine {host} login {} password {}\n", json!(user), json!(password)))
            }
            (host, Credential::Token(token) | Credential::Refresh(token)) => {
                Some(format!("machine {host} login __token__ password {}\n", json!(token)))
            }
        };
        let netrc = wording::join(addresses.filter_map(entry), "");
        if !netrc.is_empty() {
            crate::host::disk::write_with(&folder.join("netrc"), 0o600, |file| {
                Ok(std::io::Write::write_all(file, netrc.as_bytes())?)
            })?;
            command.env("NETRC", folder.join("netrc"));
        }
        if !settings.ca_files.is_empty() {
            let system = disk::if_present(fs_err::read(
                variable("SSL_CERT_FILE").unwrap_or(crate::host::system::AUTHORITIES.to_owned()),
            ))?;
            let own = settings.ca_files.iter().map(fs_err::read).collect::<Result<Vec<_>, _>>()?;
            fs_err::write(folder.join("ca.pem"), system.into_iter().chain(own).collect::<Vec<_>>().join(&b'\n'))?;
            command.env("SSL_CERT_FILE", folder.join("ca.pem"));
        }
        Ok(())
    }
}
