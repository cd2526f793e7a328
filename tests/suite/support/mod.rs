pub mod channel;
pub mod engine;
pub mod files;
pub mod image;
pub mod openpgp;
pub mod project;
mod proxy;
pub mod registry;
pub mod repository;
pub mod server;
pub mod wheels;
pub mod yum;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::Digest;

pub use project::{Project, Ran};
pub use repository::{Package, Repository};
pub use server::{Fault, Server};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

pub fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder that lasts between runs, for what is large or slow to make.
pub fn kept(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Says why a test cannot run. With PINFORGE_TEST_ALL set, as in CI, that fails it.
pub fn skip<T>(why: &str) -> Option<T> {
    assert!(std::env::var_os("PINFORGE_TEST_ALL").is_none(), "this test must not be skipped here: {why}");
    // Written past the harness, which hides what a passing test prints.
    let line = format!("{}: skipped, because {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

pub fn need(program: &str) -> Option<()> {
    let is_found = Command::new("sh").args(["-c", "command -v \"$0\"", program]).output().unwrap().status.success();
    if is_found { Some(()) } else { skip(&format!("{program} is not installed")) }
}

/// The value of an `Option`, or else the end of the test.
macro_rules! given {
    ($value:expr) => {
        match $value {
            Some(value) => value,
            None => return,
        }
    };
}
pub(crate) use given;

/// Runs a program that must succeed, and returns its standard output.
pub fn tool(program: &str, arguments: &[&str]) -> String {
    Ran::of(Command::new(program).args(arguments)).ok().stdout
}

/// The machine's own mirror of Debian's archive, or of its security archive.
pub fn mirror(is_security: bool) -> Option<String> {
    let targets = tool("apt-get", &["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]);
    let wanted = if is_security { "-security" } else { "-updates" };
    let found = targets.lines().find(|line| line.contains("debian") && line.ends_with(wanted));
    found
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .or_else(|| skip("this machine's apt has no Debian mirror"))
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 120, "waited in vain until {what}");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

/// Files as `(path, bytes, mode)`, with the folders above them.
pub fn tar(files: &[(String, Vec<u8>, u32)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |path: &Path, bytes: &[u8], mode, kind| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_entry_type(kind);
        archive.append_data(&mut header, path, bytes).unwrap();
    };
    let folders: std::collections::BTreeSet<&Path> =
        files.iter().flat_map(|(path, ..)| Path::new(path).ancestors().skip(1)).collect();
    folders
        .iter()
        .filter(|folder| !folder.as_os_str().is_empty())
        .for_each(|folder| add(folder, &[], 0o755, tar::EntryType::Directory));
    files.iter().for_each(|(path, bytes, mode)| add(Path::new(path), bytes, *mode, tar::EntryType::Regular));
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
