//! The archive that data/with-fetches.sh unpacks for one step. That script says what is in it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::patching::Patching;
use super::repository::{Checkout, Objects};
use super::unpack::{self, Item};
use super::{crates, unusable};
use crate::cache::records;
use crate::diagnostic::Diagnostic;
use crate::ecosystems::lines;
use crate::fetch::Fetcher;
use crate::formats::archive::{LayerWriter, Stat, Tree, is_below};
use crate::model::{FetchForm, GitRef, Patch, Sha256, StepFetch, StepFetches};
use crate::spec::Fetch;

/// Where the script unpacks it.
pub(super) const FOLDER: &str = "/tmp/pinforge-fetch";
pub(super) const TEXT: Stat = Stat::plain(0o644);

/// The verified file of a download.
pub(super) type Locate<'a> = &'a dyn Fn(&Sha256) -> io::Result<PathBuf>;

/// A bare repository that stands in for one address.
#[derive(Default)]
struct Mirror {
    number: usize,
    spellings: BTreeSet<String>,
    refs: BTreeMap<String, GitRef>,
    head: String,
}

struct Layout<'a> {
    out: LayerWriter<'a>,
    locate: Locate<'a>,
    /// By [`crate::model::GitAddress::place`].
    mirrors: BTreeMap<String, Mirror>,
    checkouts: Vec<String>,
}

pub fn write(out: &mut dyn Write, fetches: &StepFetches, locate: Locate) -> Result<()> {
    let nothing = Tree::default();
    let mut layout =
        Layout { out: LayerWriter::new(out, &nothing), locate, mirrors: BTreeMap::new(), checkouts: Vec::new() };
    fetches.entries.iter().try_for_each(|entry| layout.add(entry))?;
    crates::write(&mut layout.out, &fetches.entries, locate)?;
    let place = |entry: &StepFetch| {
        Some(format!("{} {} {}", entry.name, if entry.keep { "kept" } else { "removed" }, entry.dest.as_ref()?))
    };
    layout.out.bytes("places.txt", TEXT, lines(fetches.entries.iter().filter_map(place)))?;
    layout.finish()
}

/// Fails if its archive cannot be unpacked or a patch does not apply. It says nothing if the cache lacks the download.
pub fn verify(fetcher: &Fetcher, fetch: &Fetch, entry: &StepFetch) -> Result<()> {
    let key = records::FetchUnpacks { download: &entry.download, patches: &entry.patches };
    let Some((sha256, form)) = entry.download.as_ref().filter(|_| fetcher.cache.recall::<()>(&key).is_none()) else {
        return Ok(());
    };
    let Some(download) = fetcher.present(sha256) else { return Ok(()) };
    let (mut sink, nothing) = (io::sink(), Tree::default());
    let written = write_files(&mut LayerWriter::new(&mut sink, &nothing), "files", &download, form, &entry.patches);
    written.map_err(|error| {
        error.downcast::<Diagnostic>().unwrap_or_else(|error| unusable(fetch, format!("{error:#}"))).at(&fetch.at)
    })?;
    fetcher.cache.record(&key, &())
}

pub(super) fn write_item(out: &mut LayerWriter, top: &str, inner: &str, item: Item) -> Result<()> {
    let path = format!("{top}/{inner}");
    let path = path.trim_end_matches('/');
    ensure!(
        inner.is_empty() || is_below(&out.place(path)?, top),
        "`{}` leads out of the archive, through a link",
        inner.escape_debug()
    );
    let is_known = out.has_written(path)?;
    ensure!(!is_known || matches!(item, Item::Folder), "it has {inner} twice");
    match item {
        Item::Folder if is_known => {}
        Item::Folder => out.folder(path)?,
        Item::File { is_executable, size, bytes } => {
            _ = out.file(path, Stat::plain(if is_executable { 0o755 } else { 0o644 }), size, bytes)?
        }
        Item::Link(target) => out.link(path, TEXT, &target)?,
        Item::HardLink(target) => out.hard_link(path, TEXT, &format!("{top}/{target}"))?,
    }
    Ok(())
}

fn write_files(out: &mut LayerWriter, top: &str, download: &Path, form: &FetchForm, patches: &[Patch]) -> Result<()> {
    let (patching, mut is_empty) = ((!patches.is_empty()).then(|| Patching::new(patches)).transpose()?, true);
    if !matches!(form, FetchForm::File) {
        out.folder(top)?;
    }
    unpack::each(download, form, &mut |path, item| {
        is_empty = false;
        match (item, &patching) {
            (Item::File { is_executable, bytes, .. }, Some(own)) if own.may_change(path) => {
                Ok(own.take(path, is_executable, bytes)?)
            }
            (item, _) => write_item(out, top, path, item),
        }
    })?;
    ensure!(
        !is_empty || !matches!(form, FetchForm::Archive { .. }),
        "the archive is empty, or `strip` drops all of it"
    );
    patching.map_or(Ok(()), |own| own.finish(&mut |path, item| write_item(out, top, path, item)))
}

impl Layout<'_> {
    fn add(&mut self, entry: &StepFetch) -> Result<()> {
        let top = entry.dest.as_ref().map(|_| format!("files/{}", entry.name));
        if let Some((sha256, form)) = &entry.download {
            let download = (self.locate)(sha256)?;
            top.iter().try_for_each(|top| write_files(&mut self.out, top, &download, form, &entry.patches))?;
            if let FetchForm::Repository { full_ref } = form {
                let objects = Objects::open(&download)?;
                for (number, checkout) in objects.checkouts.iter().enumerate() {
                    let full_ref = full_ref.as_ref().filter(|_| number == 0);
                    let mirror = self.add_to_mirror(&objects, number, checkout, full_ref)?;
                    top.iter().try_for_each(|top| self.add_git_folder(top, checkout, full_ref, mirror))?;
                }
            }
        }
        Ok(())
    }

    /// Returns the mirror's number.
    fn add_to_mirror(
        &mut self,
        objects: &Objects,
        number: usize,
        checkout: &Checkout,
        full_ref: Option<&GitRef>,
    ) -> Result<usize> {
        let (count, commit) = (self.mirrors.len(), &checkout.commit);
        let mirror =
            self.mirrors.entry(checkout.url.place()).or_insert_with(|| Mirror { number: count, ..Mirror::default() });
        mirror.spellings.extend(checkout.url.spellings());
        // A clone takes only what a branch leads to, and checks out the first one.
        let is_branch = |name: &&GitRef| name.starts_with("refs/heads/");
        let branch = full_ref.filter(is_branch).map_or(format!("refs/heads/locked-{commit}"), ToString::to_string);
        mirror.refs.extend(
            full_ref.map(ToString::to_string).into_iter().chain([branch.clone()]).map(|name| (name, commit.clone())),
        );
        if mirror.head.is_empty() {
            mirror.head = branch;
        }
        objects.each_object(number, |id, object| {
            let (start, rest) = id.split_at_checked(2).context("an object has no ID")?;
            let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
            io::copy(object, &mut packer)?;
            Ok(self.out.bytes(&format!("git/{}.git/objects/{start}/{rest}", mirror.number), TEXT, packer.finish()?)?)
        })?;
        Ok(mirror.number)
    }

    /// Makes a checkout a repository whose objects are the mirror's, so that `git describe` and `git submodule` work there.
    fn add_git_folder(
        &mut self,
        top: &str,
        checkout: &Checkout,
        full_ref: Option<&GitRef>,
        mirror: usize,
    ) -> Result<()> {
        let (Checkout { url, folder, commit }, line) = (checkout, format!("{}\n", checkout.commit));
        ensure!(!folder.contains('\n'), "a submodule's path has a line break");
        let files = [
            ("HEAD", line.clone()),
            ("shallow", line),
            ("packed-refs", lines(full_ref.map(|name| format!("{commit} {name}")))),
            (
                "config",
                format!(
                    "[core]\nrepositoryformatversion = 0\n[remote \"origin\"]\nurl = {url}\nfetch = +refs/heads/*:refs/remotes/origin/*\n"
                ),
            ),
            ("objects/info/alternates", format!("{FOLDER}/git/{mirror}.git/objects\n")),
        ];
        for (name, text) in files {
            let item = Item::File { is_executable: false, size: text.len() as u64, bytes: &mut text.as_bytes() };
            write_item(&mut self.out, top, &format!("{folder}.git/{name}"), item)?;
        }
        self.checkouts.push(format!("{top}/{folder}"));
        write_item(&mut self.out, top, &format!("{folder}.git/refs"), Item::Folder)
    }

    fn finish(mut self) -> Result<()> {
        let mut parameters = String::from("'protocol.file.allow=always'");
        for Mirror { number, spellings, refs, head } in self.mirrors.values() {
            let folder = format!("git/{number}.git");
            self.out.folder(&format!("{folder}/refs"))?;
            for (name, text) in [
                ("HEAD", format!("ref: {head}\n")),
                ("packed-refs", lines(refs.iter().map(|(name, commit)| format!("{commit} {name}")))),
                ("shallow", lines(refs.values().collect::<BTreeSet<_>>())),
            ] {
                self.out.bytes(&format!("{folder}/{name}"), TEXT, text)?;
            }
            parameters.extend(spellings.iter().map(|url| format!(" 'url.file://{FOLDER}/{folder}.insteadof={url}'")));
        }
        if !self.mirrors.is_empty() {
            self.out.bytes("git-parameters.txt", TEXT, parameters)?;
        }
        self.out.bytes("checkouts.txt", TEXT, lines(&self.checkouts))?;
        Ok(self.out.finish().map(drop)?)
    }
}
