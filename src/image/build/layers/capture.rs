//! Runs a script in a container, and makes a layer of what it has changed.
//!
//! The layer has its paths in order and a fixed time for whatever is new, so the same script gives the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read};

use anyhow::{Context as _, Result};

use super::draft::ImageDraft;
use super::stored::Layers;
use super::task::Command;
use super::{LayerMaker, LayerTask, cannot_write};
use crate::cache::records;
use crate::container::engine::{BuildFailure, Container, ContainerSpec, Exec, Image, Unsuccessful};
use crate::diagnostic::Code;
use crate::formats::archive::{self, Access, EPOCH, Node, Stat, Tree, ancestors, is_below};
use crate::host::console;
use crate::image::build::failure;
use crate::image::plan::{Action, Fetched};
use crate::image::render;
use crate::model::{Content, Reference, limits};

/// Where the script's files are. They are not in /dev itself, which is small and which the engine cannot write to.
pub const OWN: &str = ".pinforge";
pub const SECRETS: &str = "run/secrets";
/// Ends what a script has left running, which could go on changing files. The container's own shell must stay.
const END_THE_REST: &str = r#"read -r own </.pinforge/shell
for one in /proc/[0-9]*; do case ${one#/proc/} in 1 | "$own" | $$) ;; *) kill -9 "${one#/proc/}" 2>/dev/null || : ;; esac; done"#;
const TAR: &str =
    "tar --create --format posix --numeric-owner --xattrs --xattrs-include security.capability --no-recursion";
/// What an engine adds to a container's files, or mounts over them.
pub const ENGINES: [&str; 11] = [
    ".dockerenv",
    "dev",
    "proc",
    "sys",
    "etc/hostname",
    "etc/hosts",
    "etc/mtab",
    "etc/resolv.conf",
    "run/.containerenv",
    SECRETS,
    "usr/sbin/docker-init",
];

/// Every path of a container.
pub struct Listing(BTreeMap<String, (Node, Change)>);

/// What shows that a file or link has changed.
#[derive(Default, PartialEq)]
struct Change {
    hash: u64,
    /// When a file was last written, in the 32 bits that Python's bytecode has for that.
    seconds: u32,
}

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
    layers_below: usize,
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
    let script = format!(r"find / -xdev -mindepth 1 -path /{OWN} -prune -o -printf '%y %m %U %G %s,%C@ %T@ %P\0%l\0'");
    output(container, &script, |out| {
        let text = |field: io::Result<Vec<u8>>| {
            anyhow::Ok(String::from_utf8(field?).map_err(|_| cannot_write("a file's name in the image is not UTF-8"))?)
        };
        let (mut fields, mut all) = (out.split(0).map(text), BTreeMap::new());
        while let (Some(line), Some(target)) = (fields.next().transpose()?, fields.next().transpose()?) {
            let [kind, mode, uid, gid, change, time, path] = line.splitn(7, ' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("find has printed {line:?}");
            };
            let access = Access { mode: u32::from_str_radix(mode, 8)?, uid: uid.parse()?, gid: gid.parse()? };
            let entry = match kind {
                _ if ENGINES.contains(&path) || kind == "s" => continue,
                "d" => (Node::Folder(access), Change::default()),
                "l" => (Node::Link(target), Change { hash: hasher.hash_one((uid, gid)), seconds: 0 }),
                _ => {
                    let seconds = time.split_once('.').map_or(time, |(whole, _)| whole).parse::<i64>()? as u32;
                    (Node::File, Change { hash: hasher.hash_one((mode, uid, gid, change)), seconds })
                }
            };
            all.insert(path.to_owned(), entry);
            anyhow::ensure!(all.len() <= limits::PATHS, "the image has too many files (see docs/limits.md)");
        }
        all.retain(|path, _| !["dev", "proc", "sys"].iter().any(|folder| is_below(path, folder)));
        Ok(Listing(all))
    })
}

fn source_of_bytecode(path: &str) -> Option<String> {
    let (folder, name) = path.strip_suffix(".pyc")?.rsplit_once("__pycache__/")?;
    Some(format!("{folder}{}.py", name.split('.').next()?))
}

/// The start of a bytecode file, which holds its source's time. If it was made of the source as that is now, it gets the
/// time that the source gets. If not, it stays out of date.
fn retimed(mut start: Vec<u8>, written: u32, new_time: u64) -> Vec<u8> {
    if start.get(4..) == Some(&[[0; 4], written.to_le_bytes()].concat()) {
        start[8..].copy_from_slice(&(new_time as u32).to_le_bytes());
    }
    start
}

impl<'a> LayerMaker<'a> {
    /// With the name and the lack of a network that BuildKit gives a step.
    pub(super) fn start(&self, draft: &ImageDraft) -> Result<Container<'a>> {
        self.start_with(draft, ContainerSpec::default())
    }

    fn start_with(&self, draft: &ImageDraft, more: ContainerSpec) -> Result<Container<'a>> {
        let spec = ContainerSpec {
            image: self.load_for_work(draft)?.id,
            network: more.network.clone().or(Some("none".to_owned())),
            hostname: Some("buildkitsandbox".to_owned()),
            prepare: format!(
                "{}mkdir -p /{OWN}/cache && ln -s /{OWN} /dev/pinforge; echo $$ >/{OWN}/shell; date +%s",
                more.prepare
            ),
            ..more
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
        self.capture_with(draft, ContainerSpec::default())
    }

    /// `more` has what a step is given beside its image.
    pub(super) fn capture_with(&self, draft: &ImageDraft, more: ContainerSpec) -> Result<Capture<'a>> {
        let (container, hasher) = (self.start_with(draft, more)?, RandomState::new());
        let started = container.prepared.lines().find_map(|line| line.parse().ok());
        let started = started.ok_or_else(|| cannot_write("the image has no `date`"))?;
        Ok(Capture {
            before: list(&container, &hasher)?,
            container,
            image: Reference::layer(&super::load::for_work(draft).1),
            started,
            layers_below: draft.hashes().len(),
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
        let step = self.operation.action.step();
        let user = step.and_then(|step| step.user.as_deref()).unwrap_or_default().to_owned();
        let exec = Exec { argv, env, user, ..Exec::default() };

        let result = match step.is_some_and(|step| !step.secrets.is_empty()) {
            true => {
                let _shown = console::ticker(&self.operation.description);
                container.step(&exec, &mut |_| {}).map_err(BuildFailure::without_output)
            }
            false => container.step(&exec, &mut failure::show_output(&self.operation.description)),
        };
        let kept = self.keep_builds(container);
        let place = failure::Place {
            target: &self.plan.target,
            description: &self.operation.description,
            at: self.operation.at.as_ref(),
            step,
            is_foreign: false,
            image: Some(&capture.image),
        };
        result.map_err(|failure| place.explain(failure))?;
        step.map(|_| output(container, END_THE_REST, |_| Ok(()))).transpose()?;
        kept.and_then(|()| self.changes(capture, extent))
    }

    fn changes(&self, capture: Capture, extent: Extent) -> Result<Layers> {
        let Capture { container, before: Listing(mut before), started, layers_below, hasher, .. } = capture;
        // What a step writes is newer than what lies below it, since make and Python go by that.
        let new_time =
            if matches!(self.operation.action, Action::Run(..)) { EPOCH + layers_below as u64 } else { EPOCH };
        let _shown = console::ticker(&format!("saving what {} has changed", self.operation.description));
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
                    let stat = Stat { time: if is_new { new_time } else { own.time }, ..own };
                    let source =
                        source_of_bytecode(&path).and_then(|source| after.get(&source)).map(|(_, own)| own.seconds);
                    if let Some(written) = source.filter(|written| u64::from(*written) >= started)
                        && entry.header().entry_type().is_file()
                    {
                        let start = retimed(limits::read_all(entry.by_ref().take(12), 12)?, written, new_time);
                        layer.file(&path, stat, entry.size(), (&start[..]).chain(entry))?;
                        continue;
                    }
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
