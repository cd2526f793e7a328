//! Runs a stage's script in a container, and makes a layer of what it has changed.
//!
//! The layer has its paths in order and a fixed time for whatever is new, so the same script gives the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead};

use anyhow::{Context as _, Result};

use super::draft::Draft;
use super::store::Layers;
use super::{Assembler, Task, Unable};
use crate::container::engine::{Container, ContainerSpec, Exec, Unsuccessful};
use crate::diagnostic::Code;
use crate::formats::archive::{self, Access, EPOCH, Node, Stat, Tree, ancestors, is_below};
use crate::host::disk;
use crate::image::plan::Fetched;
use crate::image::render;
use crate::model::{Content, Files, Reference, Sha256, limits};

/// Where the script's files are. They are not in /dev itself, which is small and which the engine cannot write to.
const OWN: &str = ".pinforge";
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
            true => Unable(format!("the image needs GNU's find and tar for that, and {error}")).into(),
            false => error,
        }
    })
}

fn list(container: &Container, hasher: &RandomState) -> Result<Listing> {
    let script = format!(r"find / -xdev -mindepth 1 -path /{OWN} -prune -o -printf '%y %m %U %G %s,%C@ %P\0%l\0'");
    output(container, &script, |out| {
        let text = |field: io::Result<Vec<u8>>| {
            anyhow::Ok(
                String::from_utf8(field?).map_err(|_| Unable("a file's name in the image is not UTF-8".to_owned()))?,
            )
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

impl<'a> Assembler<'a> {
    /// With the name and the lack of a network that BuildKit gives a step.
    pub(super) fn start(&self, draft: &Draft) -> Result<Container<'a>> {
        let spec = ContainerSpec {
            image: self.load_for_work(draft)?.id,
            network: Some("none".to_owned()),
            hostname: Some("buildkitsandbox".to_owned()),
            prepare: format!("mkdir -p /{OWN}/cache && ln -s /{OWN} /dev/pinforge; date +%s"),
            ..ContainerSpec::default()
        };
        self.locator.engine.get()?.start(&spec).map_err(|refusal| match refusal.code {
            Code::PlatformUnsupported => crate::image::plan::foreign(draft.platform).into(),
            _ => refusal.into(),
        })
    }

    pub(super) fn capture(&self, draft: &Draft) -> Result<Capture<'a>> {
        let (container, hasher) = (self.start(draft)?, RandomState::new());
        let started = container.prepared.lines().find_map(|line| line.parse().ok());
        let started = started.ok_or_else(|| Unable("the image has no `date`".to_owned()))?;
        Ok(Capture {
            before: list(&container, &hasher)?,
            container,
            image: Reference::layer(&super::load::for_work(draft).1),
            started,
            hasher,
        })
    }
}

impl Task<'_> {
    /// The layers of a command, which sees `files` where the Dockerfile mounts them.
    pub(super) fn run(&self, capture: Capture, files: &Files, words: &[String], extent: Extent) -> Result<Layers> {
        let (cache, container) = (&self.assembler.locator.fetcher.cache, &capture.container);
        let (fetched, scratch): (Fetched, _) =
            (self.fetch(files.values().flat_map(Content::downloads))?, cache.scratch()?);
        let named = files.iter().map(|(name, content)| (name.clone(), content));
        container.unpack(&format!("/{OWN}"), |out| render::write_files(out, named, &fetched, scratch.path()))?;
        let env = self.arguments.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let argv = [&["/bin/sh", "-c", "umask 022; exec \"$@\"", "pinforge"].map(str::to_owned), words].concat();
        self.restore_builds(container)?;
        let result = container.step(&Exec { argv, env, ..Exec::default() }, &mut crate::image::plan::show_output());
        let kept = self.keep_builds(container);
        result.map_err(|failure| self.stage.failure(&self.plan.target, failure, false, Some(&capture.image)))?;
        kept.and_then(|()| self.changes(capture, extent))
    }

    /// Each folder that the script keeps between builds, with the file that holds it here.
    fn builds(&self) -> impl Iterator<Item = (&String, std::path::PathBuf)> {
        let cache = &self.assembler.locator.fetcher.cache;
        let names = self.stage.action.script.iter().flat_map(|script| &script.cached);
        names.map(|name| (name, cache.used(crate::fetch::Area::Layers, &Sha256::of_value(&("built", name)))))
    }

    fn restore_builds(&self, container: &Container) -> Result<()> {
        for (name, file) in self.builds().filter(|_| !self.assembler.no_cache) {
            let recorded = self.assembler.locator.fetcher.cache.recall::<Sha256>(&("built", name));
            if recorded.is_some() && disk::if_present(disk::sha256(&file))? == recorded {
                container
                    .unpack(&format!("/{OWN}/cache"), |out| io::copy(&mut fs_err::File::open(file)?, out).map(drop))?;
            }
        }
        Ok(())
    }

    fn keep_builds(&self, container: &Container) -> Result<()> {
        for (name, file) in self.builds() {
            if let Some(mut folder) = container.download(&format!("/{OWN}/cache/{name}"))? {
                disk::write_with(&file, 0o666, |out| Ok(io::copy(&mut folder, out).map(drop)?))?;
                self.assembler.locator.fetcher.cache.record(&("built", name), &disk::sha256(&file)?)?;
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
        let tar = format!(
            "tar --create --format posix --numeric-owner --xattrs --xattrs-include security.capability --no-recursion \
             --blocking-factor 512 --null --files-from /{OWN}/changed --file -"
        );
        self.assembler.store.write(&self.stage.description, &tree, None, |layer| {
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
