//! Runs a script in a container, and makes a layer of what it has changed.
//!
//! The layer has its paths in order and a fixed time for whatever is new, so the same script gives the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead};

use anyhow::{Context as _, Result};

use super::draft::ImageDraft;
use super::store::Layers;
use super::task::Command;
use super::{LayerMaker, LayerTask, cannot_write};
use crate::cache::{Area, records};
use crate::container::engine::{Container, ContainerSpec, Exec, Image, Unsuccessful};
use crate::diagnostic::Code;
use crate::formats::archive::{self, Access, EPOCH, Node, Stat, Tree, ancestors, is_below};
use crate::host::disk;
use crate::image::build::failure;
use crate::image::plan::Fetched;
use crate::image::render;
use crate::model::{Content, Reference, Sha256, limits};

/// Where the script's files are. They are not in /dev itself, which is small and which the engine cannot write to.
const OWN: &str = ".pinforge";
const TAR: &str =
    "tar --create --format posix --numeric-owner --xattrs --xattrs-include security.capability --no-recursion";
/// What an engine adds to a container's files, or mounts over them.
const ENGINES: [&str; 11] = [
    ".dockerenv",
    "dev",
    "proc",
    "sys",
    "etc/hostname",
    "etc/hosts",
    "etc/mtab",
    "etc/resolv.conf",
    "run/.containerenv",
    "run/secrets",
    "usr/sbin/docker-init",
];

/// Every path of a container, with a hash of what shows a file's change.
pub struct Listing(BTreeMap<String, (Node, u64)>);

impl Listing {
    pub fn tree(&self) -> Tree {
        Tree(self.0.iter().map(|(path, (node, _))| (path.clone(), node.clone())).collect())
    }
}

/// Which of a container's files go into the layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Changed,
    All,
}

pub struct Capture<'a> {
    pub container: Container<'a>,
    pub before: Listing,
    image: Reference,
    /// By the container's clock.
    started: u64,
    hasher: RandomState,
}

pub fn exec(words: impl IntoIterator<Item = impl ToString>) -> Exec {
    Exec {
        argv: words.into_iter().map(|word| word.to_string()).collect(),
        workdir: Some("/".to_owned()),
        ..Exec::default()
    }
}

/// What a command prints. If it fails, the image lacks what this way of building needs.
pub fn output<T>(container: &Container, script: &str, read: impl FnOnce(&mut dyn BufRead) -> Result<T>) -> Result<T> {
    container.pipe(&exec(["/bin/sh", "-ec", script]), |_| Ok(()), read).map_err(|error| {
        match error.is::<Unsuccessful>() {
            true => cannot_write(format!("the image needs GNU's find and tar for that, and {error}")).into(),
            false => error,
        }
    })
}

fn list(container: &Container, hasher: &RandomState) -> Result<Listing> {
    let script = format!(r"find / -xdev -mindepth 1 -path /{OWN} -prune -o -printf '%y %m %U %G %s,%C@ %P\0%l\0'");
    output(container, &script, |out| {
        let text = |field: io::Result<Vec<u8>>| {
            anyhow::Ok(String::from_utf8(field?).map_err(|_| cannot_write("a file's name in the image is not UTF-8"))?)
        };
        let (mut fields, mut all) = (out.split(0).map(text), BTreeMap::new());
        while let (Some(line), Some(target)) = (fields.next().transpose()?, fields.next().transpose()?) {
            let [kind, mode, uid, gid, change, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("find has printed {line:?}");
            };
            let access = Access { mode: u32::from_str_radix(mode, 8)?, uid: uid.parse()?, gid: gid.parse()? };
            let entry = match kind {
                _ if ENGINES.contains(&path) || kind == "s" => continue,
                "d" => (Node::Folder(access), 0),
                "l" => (Node::Link(target), hasher.hash_one((uid, gid))),
                _ => (Node::File, hasher.hash_one((mode, uid, gid, change))),
            };
            all.insert(path.to_owned(), entry);
            anyhow::ensure!(all.len() <= limits::PATHS, "the image has too many files (see docs/limits.md)");
        }
        all.retain(|path, _| !["dev", "proc", "sys"].iter().any(|folder| is_below(path, folder)));
        Ok(Listing(all))
    })
}

impl<'a> LayerMaker<'a> {
    /// With the name and the lack of a network that BuildKit gives a step.
    pub(super) fn start(&self, draft: &ImageDraft) -> Result<Container<'a>> {
        let spec = ContainerSpec {
            image: self.load_for_work(draft)?.id,
            network: Some("none".to_owned()),
            hostname: Some("buildkitsandbox".to_owned()),
            prepare: format!("mkdir -p /{OWN}/cache && ln -s /{OWN} /dev/pinforge; date +%s"),
            ..ContainerSpec::default()
        };
        self.locator.engine.get()?.start(&spec).map_err(|refusal| match refusal.code {
            Code::PlatformUnsupported => failure::foreign(draft.platform).into(),
            _ => refusal.into(),
        })
    }

    /// Whether a container's changes cannot be read out of this image. One that cannot start is not judged here.
    pub fn lacks_capture_tools(&self, image: &Image) -> Result<bool> {
        let (cache, key) = (&self.locator.fetcher.cache, records::CaptureTools { image_id: &image.id });
        if let Some(has_tools) = cache.recall::<bool>(&key) {
            return Ok(!has_tools);
        }
        let spec =
            ContainerSpec { image: image.id.clone(), network: Some("none".to_owned()), ..ContainerSpec::default() };
        let Ok(container) = self.locator.engine.get()?.start(&spec) else { return Ok(false) };
        let script = format!("date +%s; find / -maxdepth 0 -printf %C@; {TAR} --files-from /dev/null --file /dev/null");
        let has_tools = match container.pipe(&exec(["/bin/sh", "-ec", &script]), |_| Ok(()), |_| Ok(())) {
            Err(error) if error.is::<Unsuccessful>() => false,
            other => other.map(|()| true)?,
        };
        cache.record(&key, &has_tools).map(|()| !has_tools)
    }

    pub(super) fn capture(&self, draft: &ImageDraft) -> Result<Capture<'a>> {
        let (container, hasher) = (self.start(draft)?, RandomState::new());
        let started = container.prepared.lines().find_map(|line| line.parse().ok());
        let started = started.ok_or_else(|| cannot_write("the image has no `date`"))?;
        Ok(Capture {
            before: list(&container, &hasher)?,
            container,
            image: Reference::layer(&super::load::for_work(draft).1),
            started,
            hasher,
        })
    }
}

impl LayerTask<'_> {
    /// The layers of a command.
    pub(super) fn run(&self, capture: Capture, Command { words, files }: &Command, extent: Extent) -> Result<Layers> {
        let (cache, container) = (&self.maker.locator.fetcher.cache, &capture.container);
        let (fetched, scratch): (Fetched, _) =
            (self.fetch(files.values().flat_map(Content::downloads))?, cache.scratch()?);
        let named = files.iter().map(|(name, content)| (name.clone(), content));
        container.unpack(&format!("/{OWN}"), |out| render::write_files(out, named, &fetched, scratch.path()))?;
        let env = self.arguments.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let argv = [&["/bin/sh", "-c", "umask 022; exec \"$@\"", "pinforge"].map(str::to_owned), &words[..]].concat();
        self.restore_builds(container)?;
        let result = container.step(&Exec { argv, env, ..Exec::default() }, &mut failure::show_output());
        let kept = self.keep_builds(container);
        let place = failure::Place {
            target: &self.plan.target,
            description: &self.operation.description,
            at: self.operation.at.as_ref(),
            step: self.operation.action.step(),
            is_foreign: false,
            image: Some(&capture.image),
        };
        result.map_err(|failure| place.explain(failure))?;
        kept.and_then(|()| self.changes(capture, extent))
    }

    fn kept_wheels(&self) -> impl Iterator<Item = (String, records::BuiltWheel<'_>)> {
        self.operation.action.builds().into_iter().flat_map(|builds| builds.kept_wheels())
    }

    /// Puts the wheels of earlier builds where the script looks for them. The script judges whether they still hold.
    fn restore_builds(&self, container: &Container) -> Result<()> {
        let cache = &self.maker.locator.fetcher.cache;
        for (_, record) in self.kept_wheels().filter(|_| !self.maker.no_cache) {
            let Some(sha256) = cache.recall::<Sha256>(&record) else { continue };
            let file = cache.used(Area::Layers, &sha256);
            if disk::if_present(disk::sha256(&file))? == Some(sha256) {
                container
                    .unpack(&format!("/{OWN}/cache"), |out| io::copy(&mut fs_err::File::open(file)?, out).map(drop))?;
            }
        }
        Ok(())
    }

    fn keep_builds(&self, container: &Container) -> Result<()> {
        let cache = &self.maker.locator.fetcher.cache;
        for (name, record) in self.kept_wheels() {
            let Some(mut folder) = container.download(&format!("/{OWN}/cache/{name}"))? else { continue };
            let scratch = cache.scratch()?;
            let file = scratch.path().join("wheel.tar");
            io::copy(&mut folder, &mut fs_err::File::create(&file)?)?;
            let (sha256, old) = (disk::sha256(&file)?, cache.recall::<Sha256>(&record));
            fs_err::create_dir_all(cache.folder(Area::Layers))?;
            fs_err::rename(file, cache.path(Area::Layers, &sha256))?;
            cache.record(&record, &sha256)?;
            if let Some(old) = old.filter(|old| *old != sha256) {
                disk::if_present(fs_err::remove_file(cache.path(Area::Layers, &old)))?;
            }
        }
        Ok(())
    }

    fn changes(&self, capture: Capture, extent: Extent) -> Result<Layers> {
        let Capture { container, before: Listing(mut before), started, hasher, .. } = capture;
        let after = list(&container, &hasher)?;
        if extent == Extent::All {
            before.clear();
        }
        let (tree, after) = (after.tree().without_files(), after.0);
        let is_in_a_folder =
            |path: &str| ancestors(path).all(|folder| matches!(after.get(folder), Some((Node::Folder(_), _))));
        let removed: BTreeSet<&String> =
            before.keys().filter(|path| !after.contains_key(*path) && is_in_a_folder(path)).collect();
        let changed = || after.iter().filter(|(path, entry)| before.get(*path) != Some(entry));
        let names: Vec<u8> = changed()
            .filter(|(_, (node, _))| !matches!(node, Node::Folder(_)))
            .flat_map(|(path, _)| path.bytes().chain([0]))
            .collect();
        let has_files = !names.is_empty();
        container.upload(&[(format!("{OWN}/changed"), names)])?;
        let tar = format!("{TAR} --blocking-factor 512 --null --files-from /{OWN}/changed --file -");
        self.maker.store.write(&self.operation.description, &tree, None, |layer| {
            ["dev", "proc", "sys"]
                .iter()
                .filter(|_| extent == Extent::All)
                .try_for_each(|folder| layer.folder(folder))?;
            removed.iter().try_for_each(|path| layer.remove(path))?;
            changed()
                .filter(|(_, (node, _))| matches!(node, Node::Folder(_)))
                .try_for_each(|(path, _)| layer.folder(path))?;
            let copy = |out: &mut dyn BufRead| {
                for entry in tar::Archive::new(limits::capped(out, limits::LAYER_BYTES)).entries()? {
                    let mut entry = entry?;
                    let (path, own) = (archive::inner_path(&entry.path_bytes())?, Stat::of(entry.header())?);
                    let is_new = own.time >= started || entry.header().entry_type().is_symlink();
                    let stat = Stat { time: if is_new { EPOCH } else { own.time }, ..own };
                    layer
                        .copy(&path, stat, &mut entry, &str::to_owned)
                        .with_context(|| format!("cannot take /{path}"))?;
                }
                Ok(())
            };
            if has_files { output(&container, &tar, copy) } else { Ok(()) }
        })
    }
}
