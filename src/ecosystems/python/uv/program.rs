//! Finding uv, or setting it up.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, ensure};

use crate::cache::Area;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::host::console;
use crate::model::{Number, redact};

/// What pip sets up when PATH has no uv.
const PINNED: &str = "0.13.15";
/// What is fetched where there is no pip either: conda-forge's build for a host's processor, and its hash.
const PACKAGES: [(&str, &str, &str); 2] = [
    (
        "x86_64",
        "linux-64/uv-0.12.21-h841d291_0.conda",
        "89dae92f8e08497e363634fb3906c62a2b09c8831845ad724a1d1e7a13acfdde",
    ),
    (
        "aarch64",
        "linux-aarch64/uv-0.11.7-he5ca43f_0.conda",
        "8f2926c419c0ed40a72cc4b6b432809e1ee361c32c12229766199b0962204e89",
    ),
];

/// The first with every flag that is used here.
const OLDEST: [u32; 2] = [0, 8];
/// The first that may ask an interpreter more than pinforge's stand-in for one can answer.
const UNTRIED: [u32; 2] = [0, 15];

/// The first that knows every key of `tool.uv` that is passed on.
const RECENT: [u32; 2] = [0, 12];

pub fn find(fetcher: &Fetcher, must_be_recent: bool) -> Result<PathBuf> {
    let on_path = PathBuf::from("uv");
    match version(&on_path).filter(|version| !must_be_recent || version.parts() >= &RECENT[..]) {
        Some(version) if version.parts() < &UNTRIED[..] => Ok(on_path),
        Some(_) => set_up(fetcher).or_else(|error| {
            console::detail(format!("the uv on PATH is used, although it is newer than any that was tried: {error:#}"));
            Ok(on_path)
        }),
        None => set_up(fetcher),
    }
}

/// `None` if it does not run, or is too old.
fn version(program: &Path) -> Option<Number> {
    let said = output_of(program, &["--version"])?;
    Number::leading(said.strip_prefix("uv ")?).filter(|version| version.parts() >= &OLDEST[..])
}

pub fn output_of(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Puts a pinned uv into the cache.
fn set_up(fetcher: &Fetcher) -> Result<PathBuf> {
    let program = fetcher.cache.claim(Area::Work, &format!("uv-{PINNED}"))?;
    let _turn = fetcher.cache.lock(&"uv")?;
    if version(&program).is_some() {
        return Ok(program);
    }
    let mut reasons = Vec::new();
    for way in [with_pip, from_conda_forge] {
        let result = if fetcher.settings.offline { Err(anyhow!("--offline is set")) } else { way(fetcher, &program) };
        match result {
            Ok(()) if version(&program).is_some() => return Ok(program),
            Ok(()) => reasons.push("the uv that was fetched does not run on this machine".to_owned()),
            Err(error) => reasons.push(Diagnostic::from(&error).message.clone()),
        }
    }
    reasons.dedup();
    let message = format!("locking Python requirements needs uv, and it could not be set up\n{}", reasons.join("\n"));
    let help = format!(
        "put uv {}.{} or later on PATH (https://docs.astral.sh/uv/getting-started/installation/); no Python is needed",
        OLDEST[0], OLDEST[1]
    );
    Err(Diagnostic::error(Code::NoUv, redact(&message)).help(help).into())
}

/// The user's pip knows their index, proxy and CAs.
fn with_pip(fetcher: &Fetcher, program: &Path) -> Result<()> {
    ensure!(output_of("python3", &["-m", "pip", "--version"]).is_some(), "there is no python3 with pip");
    console::status("Fetching", format!("uv {PINNED} with pip"));
    let scratch = fetcher.cache.scratch()?;
    let mut pip = Command::new("python3");
    pip.args("-m pip install --quiet --no-deps --only-binary :all: --target uv".split(' '))
        .arg(format!("uv=={PINNED}"));
    pip.envs(fetcher.settings.python_index.iter().map(|index| ("PIP_INDEX_URL", index)));
    let output = pip.current_dir(scratch.path()).stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("pip failed")
    );
    Ok(fs_err::rename(scratch.path().join("uv/bin/uv"), program)?)
}

fn from_conda_forge(fetcher: &Fetcher, program: &Path) -> Result<()> {
    let own = PACKAGES.iter().find(|(machine, file, _)| {
        *machine == std::env::consts::ARCH && file.starts_with(crate::host::system::CONDA_SYSTEM)
    });
    let (_, file, sha256) = own.ok_or_else(|| anyhow!("pinforge knows no build of uv for this machine"))?;
    console::status("Fetching", "uv from conda-forge");
    let url = format!("{}/conda-forge/{file}", fetcher.settings.conda_channel_alias.trim_end_matches('/'));
    let wanted = fetcher.wanted(file, &sha256.parse().map_err(anyhow::Error::msg)?, None, &url);
    let path = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(file, &wanted.request.url))?;
    archive::conda::unpack_file(fs_err::File::open(path)?, "bin/uv", program)
}
