//! One commit of a repository and of each of its submodules, as an archive that comes out the same on every machine.
//!
//! The archive has each of git's objects, uncompressed, as `NUMBER/ID`, and then the list that the numbers refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::unpack::{Item, Visit};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::fetch::git::{self, Git};
use crate::formats::archive::tar_header;
use crate::host::disk;
use crate::model::{GitAddress, GitRef, Sha256, Submodules, limits};

const LIST: &str = "repositories.json";
const DEEPEST_FOLDER: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Checkout {
    pub url: GitAddress,
    /// Below the top repository: empty, or ending in a slash.
    pub folder: String,
    pub commit: GitRef,
}

pub struct Found {
    pub commit: GitRef,
    pub full_ref: Option<GitRef>,
    /// Of the archive, which is in the cache.
    pub sha256: Sha256,
}

struct Packer<'a, W: Write> {
    fetcher: &'a Fetcher,
    submodules: Submodules,
    archive: tar::Builder<W>,
    checkouts: Vec<Checkout>,
}

/// `None` if the repository has no such branch, tag or commit.
pub fn fetch(
    fetcher: &Fetcher,
    url: &GitAddress,
    reference: Option<&GitRef>,
    submodules: Submodules,
) -> Result<Option<Found>> {
    let scratch = fetcher.cache.scratch()?;
    let path = scratch.path().join("objects.tar");
    let archive = tar::Builder::new(io::BufWriter::new(fs_err::File::create(&path)?));
    let mut packer = Packer { fetcher, submodules, archive, checkouts: Vec::new() };
    let Some((commit, full_ref)) = packer.add(url, reference, String::new())? else { return Ok(None) };
    let list = serde_json::to_vec(&packer.checkouts)?;
    packer.archive.append_data(&mut tar_header(list.len() as u64, 0o644), LIST, &list[..])?;
    packer.archive.into_inner()?.flush()?;
    let sha256 = disk::sha256(&path)?;
    fetcher.cache.adopt(&path, &sha256)?;
    Ok(Some(Found { commit, full_ref, sha256 }))
}

fn output(git: &Git, arguments: &[&str]) -> Result<String> {
    let output = git.command(arguments).output().map_err(git::does_not_run)?;
    ensure!(
        output.status.success(),
        "git cannot read what it has fetched: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// What the server calls `reference`, by git's note of the fetch. A commit has no such name.
fn full_ref(folder: &Path, reference: &GitRef) -> Result<Option<GitRef>> {
    let note = disk::if_present(fs_err::read(folder.join(".git/FETCH_HEAD")))?.unwrap_or_default();
    let note = String::from_utf8_lossy(&note);
    let kinds = [("tag", "refs/tags/"), ("branch", "refs/heads/")];
    let kind = kinds.iter().find(|(kind, _)| note.contains(&format!("\t{kind} '{reference}' of ")));
    let named = kind.and_then(|(_, start)| format!("{start}{reference}").parse().ok());
    Ok(named.or(reference.starts_with("refs/").then(|| reference.clone())))
}

fn default_branch(git: &Git) -> Result<Option<GitRef>> {
    let listed = git.must(&["ls-remote", "--symref", "origin", "HEAD"])?;
    Ok(listed.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD")?.parse().ok()))
}

/// The address of each submodule that git would check out, by its path.
fn submodules(git: &Git, commit: &str) -> Result<BTreeMap<String, String>> {
    let settings = output(git, &["config", "--null", "--list", "--blob", &format!("{commit}:.gitmodules")])?;
    let settings: HashMap<&str, &str> = settings.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let submodule = |(key, path): (&&str, &&str)| {
        let own = |name: &str| settings.get(&*format!("{}.{name}", key.strip_suffix(".path")?)).copied();
        let url = own("url").filter(|_| own("update") != Some("none"))?;
        Some((path.trim_end_matches('/').to_owned(), url.to_owned()))
    };
    Ok(settings.iter().filter_map(submodule).collect())
}

impl<W: Write> Packer<'_, W> {
    fn add(
        &mut self,
        url: &GitAddress,
        reference: Option<&GitRef>,
        folder: String,
    ) -> Result<Option<(GitRef, Option<GitRef>)>> {
        if self.checkouts.len() > limits::SUBMODULES {
            return Err(Diagnostic::exceeded("a repository has too many submodules").into());
        }
        let scratch = self.fetcher.cache.scratch()?;
        let git = Git::new(self.fetcher, url, reference.map(|own| &**own), scratch.path())?;
        let Some(commit) = git.fetch(reference.map_or("HEAD", |own| own))? else { return Ok(None) };
        let commit: GitRef = commit.parse().map_err(anyhow::Error::msg)?;
        let full_ref =
            reference.map_or_else(|| default_branch(&git), |reference| full_ref(scratch.path(), reference))?;

        let top = output(&git, &["rev-parse", &format!("{commit}^{{tree}}")])?;
        let listing = output(&git, &["ls-tree", "-r", "-t", "-z", &commit])?;
        let (mut objects, mut links, mut has_submodules) = (BTreeSet::from([&*commit, top.trim()]), Vec::new(), false);
        for (fields, path) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
            has_submodules |= path == ".gitmodules";
            match fields.split(' ').collect::<Vec<_>>()[..] {
                [_, "commit", id] => links.push((path, id)),
                [_, _, id] => _ = objects.insert(id),
                _ => anyhow::bail!("git has listed {fields:?}"),
            }
        }
        self.add_objects(&git, &objects, scratch.path())?;
        self.checkouts.push(Checkout { url: url.clone(), folder: folder.clone(), commit: commit.clone() });

        let addresses =
            if has_submodules && self.submodules.are_taken() { submodules(&git, &commit)? } else { BTreeMap::new() };
        for (path, id, written) in links.into_iter().filter_map(|(path, id)| Some((path, id, addresses.get(path)?))) {
            let unusable = |why: String| {
                Diagnostic::error(Code::FetchInvalid, format!("the submodule {folder}{path} of {url}: {why}"))
            };
            let (address, id) = (url.of_submodule(written).map_err(unusable)?, id.parse().map_err(unusable)?);
            let added = self.add(&address, Some(&id), format!("{folder}{path}/"))?;
            added.ok_or_else(|| unusable(format!("{address} has no commit {id}")))?;
        }
        Ok(Some((commit, full_ref)))
    }

    fn add_objects(&mut self, git: &Git, ids: &BTreeSet<&str>, folder: &Path) -> Result<()> {
        fs_err::write(folder.join("wanted"), crate::ecosystems::lines(ids))?;
        let mut command = git.command(&["cat-file", "--batch"]);
        command.stdin(std::fs::File::open(folder.join("wanted"))?).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(git::does_not_run)?;
        let mut out = BufReader::with_capacity(256 << 10, child.stdout.take().context("git has no output")?);
        let copied = ids.iter().try_for_each(|id| {
            let mut line = String::new();
            out.read_line(&mut line)?;
            let [_, kind, size] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                anyhow::bail!("git lacks the object {id}")
            };
            let (start, size) = (format!("{kind} {size}\0"), size.parse::<u64>()?);
            let (mut header, name) =
                (tar_header(start.len() as u64 + size, 0o644), format!("{}/{id}", self.checkouts.len()));
            self.archive.append_data(&mut header, name, start.as_bytes().chain(out.by_ref().take(size)))?;
            Ok(out.read_exact(&mut [0])?)
        });
        drop(out);
        child.wait()?;
        copied
    }
}

/// Such an archive, opened for reading.
pub struct Objects {
    file: fs_err::File,
    /// The offset and size of each member.
    members: BTreeMap<String, (u64, u64)>,
    pub checkouts: Vec<Checkout>,
}

impl Objects {
    pub fn open(path: &Path) -> Result<Self> {
        let (mut archive, mut members) = (tar::Archive::new(fs_err::File::open(path)?), BTreeMap::new());
        for entry in archive.entries_with_seek()? {
            let entry = entry?;
            members
                .insert(String::from_utf8(entry.path_bytes().into_owned())?, (entry.raw_file_position(), entry.size()));
        }
        let mut objects = Self { file: archive.into_inner(), members, checkouts: Vec::new() };
        objects.checkouts = serde_json::from_reader(objects.member(LIST)?)?;
        Ok(objects)
    }

    fn member(&self, name: &str) -> Result<io::Take<BufReader<&std::fs::File>>> {
        let (offset, size) = *self.members.get(name).with_context(|| format!("the object {name} is missing"))?;
        self.file.file().seek(io::SeekFrom::Start(offset))?;
        Ok(BufReader::new(self.file.file()).take(size))
    }

    /// An object's bytes after its header. Only one can be read at a time.
    fn content(&self, number: usize, id: &str) -> Result<io::Take<BufReader<&std::fs::File>>> {
        let mut object = self.member(&format!("{number}/{id}"))?;
        object.skip_until(0)?;
        Ok(object)
    }

    /// Each object of one checkout, with its ID and its header.
    pub fn each_object(&self, number: usize, mut visit: impl FnMut(&str, &mut dyn Read) -> Result<()>) -> Result<()> {
        let start = format!("{number}/");
        let own = self.members.range(start.clone()..).map_while(|(name, _)| Some((name, name.strip_prefix(&start)?)));
        own.into_iter().try_for_each(|(name, id)| visit(id, &mut self.member(name)?))
    }

    /// The files of the commit and of its submodules.
    pub fn each_file(&self, visit: Visit) -> Result<()> {
        let mut left = limits::PATHS;
        for (number, checkout) in self.checkouts.iter().enumerate() {
            let mut line = String::new();
            self.content(number, &checkout.commit)?.read_line(&mut line)?;
            self.walk(number, line.trim().trim_start_matches("tree "), &checkout.folder, &mut left, visit)?;
        }
        Ok(())
    }

    fn walk(&self, number: usize, tree: &str, folder: &str, left: &mut usize, visit: Visit) -> Result<()> {
        let bytes = limits::read_all(self.content(number, tree)?, limits::METADATA_BYTES)?;
        let mut rest = &bytes[..];
        while let Some(end) = memchr::memchr(0, rest) {
            let (entry, id) = (String::from_utf8_lossy(&rest[..end]), rest.get(end + 1..=end + tree.len() / 2));
            let ((mode, name), id) = entry.split_once(' ').zip(id).context("a tree of the commit is damaged")?;
            rest = &rest[end + 1 + id.len()..];
            let (path, id) = (format!("{folder}{name}"), hex::encode(id));
            ensure!(
                !matches!(name, "" | "." | ".." | ".git") && !name.contains('/'),
                "git would not check out {path:?}"
            );
            ensure!(
                *left > 0 && path.matches('/').count() < DEEPEST_FOLDER,
                "it has too many files (see docs/limits.md)"
            );
            *left -= 1;
            match mode.trim_start_matches('0') {
                "40000" => self.walk(number, &id, &format!("{path}/"), left, visit)?,
                "160000" => visit(&path, Item::Folder)?,
                "120000" => {
                    visit(&path, Item::Link(String::from_utf8(limits::read_all(self.content(number, &id)?, 4096)?)?))?
                }
                _ => {
                    let mut bytes = self.content(number, &id)?;
                    visit(
                        &path,
                        Item::File { is_executable: mode == "100755", size: bytes.limit(), bytes: &mut bytes },
                    )?;
                }
            }
        }
        Ok(())
    }
}
