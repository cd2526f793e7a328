//! The layers of one Python's wheels. The host unpacks them, and the image's interpreter only compiles their modules.

use std::collections::{BTreeSet, HashMap};
use std::io::BufReader;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::capture;
use super::draft::ImageDraft;
use super::groups::{self, Candidate, Group};
use super::stored::{Layer, Layers};
use super::{LayerTask, unreadable};
use crate::cache::records;
use crate::container::engine::{Container, Exec};
use crate::ecosystems::python::layout::{self, Listing, Opened, Scheme, Written};
use crate::ecosystems::python::{self, Venv, Wheel, bytecode};
use crate::formats::archive::{LayerWriter, Node, Tree};
use crate::formats::contents::Summary;
use crate::host::{console, parallel};
use crate::image::plan::Action;
use crate::model::Sha256;

struct Member<'a> {
    wheel: &'a Wheel,
    listing: Listing,
    /// The paths that a wheel which pip installs later writes with other bytes.
    omitted: BTreeSet<String>,
}

impl Member<'_> {
    fn candidate(&self) -> Candidate<'_> {
        Candidate { name: &self.wheel.name, size: self.listing.size, has_bytecode_layer: self.listing.has_modules }
    }
}

pub struct Wheels<'a> {
    task: &'a LayerTask<'a>,
    /// Its place among the lock entry's Pythons.
    index: usize,
    venv: &'a Venv,
    scheme: Scheme,
    /// By name, which is the reverse of pip's order.
    members: Vec<Member<'a>>,
    /// Those that take the place of what a new venv starts with.
    left_to_pip: Vec<&'a Wheel>,
    groups: Vec<Group>,
}

/// The interpreter in a container, which is started once a module must be compiled.
struct Compiler<'a> {
    image: &'a ImageDraft,
    container: Mutex<Option<Arc<Container<'a>>>>,
}

impl<'a> Wheels<'a> {
    /// With no member yet. `None` if the task installs no wheels, or if only pip knows where this Python's files go.
    pub fn new(task: &'a LayerTask<'a>) -> Option<Self> {
        let Action::InstallWheels(index) = task.operation.action else { return None };
        let venv = &task.entry.venvs[index];
        Some(Self {
            task,
            index,
            venv,
            scheme: Scheme::of(venv)?,
            members: Vec::new(),
            left_to_pip: Vec::new(),
            groups: Vec::new(),
        })
    }

    fn open(&self, wheel: &Wheel) -> Result<Opened<'_>> {
        Opened::new(wheel, &self.task.file(&wheel.sha256)?, &self.scheme).map_err(unreadable(wheel))
    }

    fn member(&self, wheel: &'a Wheel) -> Result<Member<'a>> {
        let (cache, key) = (
            &self.task.maker.locator.fetcher.cache,
            records::WheelListing { wheel: &wheel.sha256, scheme: Sha256::of_value(&self.scheme) },
        );
        let listing = cache.remember(&key, || self.open(wheel)?.listing().map_err(unreadable(wheel)))?;
        Ok(Member { wheel, listing, omitted: BTreeSet::new() })
    }

    pub fn grouped(mut self, budget: usize) -> Result<Self> {
        let is_seeded = |wheel: &&Wheel| {
            self.task.maker.has_engine
                && (&*wheel.name == "pip" || (&*wheel.name == "setuptools" && self.venv.in_place().is_none()))
        };
        let (left_to_pip, mut own): (Vec<&Wheel>, Vec<&Wheel>) =
            self.venv.wheels.iter().filter(|wheel| !wheel.is_sdist()).partition(is_seeded);
        own.sort_by_key(|wheel| &wheel.name);
        let mut members: Vec<Member> =
            parallel::map(&own, parallel::cores(), |wheel| self.member(wheel)).into_iter().collect::<Result<_>>()?;
        let mut last = HashMap::new();
        for Member { listing, omitted, .. } in &mut members {
            let is_lost = |(path, crc32): &(&String, &u32)| last.entry((*path).clone()).or_insert(**crc32) != *crc32;
            omitted.extend(listing.paths.iter().filter(is_lost).map(|(path, _)| path.clone()));
        }
        self.groups = groups::of(&members.iter().map(Member::candidate).collect::<Vec<_>>(), budget);
        Ok(Self { members, left_to_pip, ..self })
    }

    /// Lays out a large wheel as it will most likely be needed, before anything else is known.
    pub fn lay_out_early(&self, sha256: &Sha256) -> Result<()> {
        let Some(wheel) = self.venv.wheels.iter().find(|wheel| wheel.sha256 == *sha256 && !wheel.is_sdist()) else {
            return Ok(());
        };
        if groups::is_large(fs_err::metadata(self.task.file(sha256)?)?.len()) {
            self.large(&self.member(wheel)?, &Tree::default())?;
        }
        Ok(())
    }

    /// `below` as the wheels find it. A new venv is made beside their layers, and before Python 3.15 it has a link.
    fn with_venv(&self, below: &Tree) -> Tree {
        let has_link =
            self.venv.in_place().is_none() && (self.venv.version.minor() < 15 || !self.task.maker.has_engine);
        let mut tree = below.clone();
        if let Some(folder) =
            crate::formats::archive::follow(&self.venv.folder, |path| below.link(path)).filter(|_| has_link)
        {
            tree.0.insert(format!("{folder}/lib64"), Node::Link("lib".to_owned()));
        }
        tree
    }

    /// The key of a layer with these members' files and no bytecode.
    fn key<'k>(&self, members: &[&'k Member], below: &Tree, description: &'k str) -> records::WheelLayers<'k> {
        let folders =
            members.iter().flat_map(|own| own.listing.paths.keys()).filter_map(|path| Some(path.rsplit_once('/')?.0));
        records::WheelLayers {
            wheels: members.iter().map(|own| (&own.wheel.sha256, &own.omitted)).collect(),
            scheme: Sha256::of_value(&self.scheme),
            below: below.unusual_paths_to(folders),
            has_files: true,
            compiler: None,
            description,
        }
    }

    /// One wheel's files alone, which need no interpreter. `check --deep` reads them here, and need not unpack them again.
    fn large(&self, own: &Member, below: &Tree) -> Result<Layers> {
        let (store, cache) = (&self.task.maker.store, &self.task.maker.locator.fetcher.cache);
        let (below, description) = (&self.with_venv(below), own.wheel.to_string());
        let layers = store.remember(&self.key(&[own], below, &description), || {
            let fill = |layer: &mut LayerWriter| {
                self.open(own.wheel)?.write(layer, &own.omitted).map_err(unreadable(own.wheel))
            };
            let summarise = |layer: &Layer, plain: &std::fs::File, written: &Written| {
                if self.task.maker.has_engine && !self.task.maker.locator.engine.get()?.has_containerd_store()? {
                    store.keep_plain(layer, plain)?;
                }
                let read = || {
                    let wheel = BufReader::new(fs_err::File::open(self.task.file(&own.wheel.sha256)?)?);
                    let unpacked = |index| Some((plain, *written.starts.get(&index)?));
                    Ok(Summary::of_unpacked_wheel(wheel, &unpacked, cache.scratch()?.path())?)
                };
                cache.remember(&records::FileSummary { sha256: &own.wheel.sha256 }, read).map(drop)
            };
            store.write_spliced((&description, own.listing.unpacked_size), below, &own.wheel.sha256, fill, summarise)
        })?;
        self.task.offer(&layers);
        Ok(layers)
    }

    fn members_of(&self, group: &Group) -> Vec<&Member<'a>> {
        group.members.iter().map(|place| &self.members[*place]).collect()
    }

    fn large_members(&self) -> Vec<&Member<'a>> {
        self.groups.iter().filter(|group| group.is_large).flat_map(|group| self.members_of(group)).collect()
    }

    /// Each as soon as it is made, in their order.
    pub fn each_large_layer(&self, below: &Tree, take: &mut dyn FnMut(Layers) -> Result<()>) -> Result<()> {
        self.large_members().into_iter().try_for_each(|own| take(self.large(own, below)?))
    }

    pub fn large_layers(&self, below: &Tree) -> Result<Layers> {
        Ok(parallel::map(&self.large_members(), parallel::cores(), |own| self.large(own, below))
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// Whether the script must run first: to make the venv, or to take out what the wheels replace.
    pub fn needs_script(&self) -> bool {
        let has_to_change = |below: &python::Below| {
            below.packages.keys().any(|name| self.venv.installs(name))
                || (self.task.maker.has_engine && !below.packages.keys().any(|name| &**name == "pip"))
        };
        !self.left_to_pip.is_empty() || self.venv.in_place().is_none_or(has_to_change)
    }

    /// Whether the script may remove files from where the wheels go.
    pub fn may_remove(&self, below: &Tree) -> bool {
        self.needs_script() && below.at(&self.venv.folder).is_some()
    }

    pub fn is_on_own_conda(&self) -> bool {
        self.venv.below.as_ref().is_some_and(|below| {
            self.task.entry.prefixes.iter().any(|prefix| prefix.folder == below.folder && !prefix.packages.is_empty())
        })
    }

    /// What the script makes before any wheel of the host's is there. `image` has the interpreter.
    pub fn start(&self, image: &ImageDraft, below: &Tree, may_find_folder: bool) -> Result<Layers> {
        let is_new = !(may_find_folder && self.may_remove(below));
        let (task, store) = (self.task, &self.task.maker.store);
        if !self.needs_script() {
            return Ok(Vec::new());
        }
        if !task.maker.has_engine && is_new {
            return store.write(&task.operation.description, below, None, |layer| {
                Ok(layout::write_bare_venv(layer, self.venv)?)
            });
        }
        let requests = &task.plan.target.environment.venvs[self.index];
        task.layers_of(image, &task.command(python::install(self.index + 1, requests, self.venv, &self.left_to_pip))?)
    }

    /// How many of the entry's layers of system packages the interpreter needs. It runs without the others, so that
    /// a change to those compiles nothing again.
    pub fn system_layers(&self) -> usize {
        self.task.entry.system.layers_for_python(&self.venv.version, &self.task.entry.system_packages())
    }

    /// All but the large wheels' files: their bytecode, and the other wheels with theirs.
    pub fn other_layers(&self, image: &'a ImageDraft, below: &Tree) -> Result<Layers> {
        let compiler = Compiler { image, container: Mutex::default() };
        let below = &self.with_venv(below);
        let store = &self.task.maker.store;
        let layers = parallel::map(&self.groups, parallel::cores(), |group| {
            let members = self.members_of(group);
            let compiles = self.task.maker.has_engine && members.iter().any(|own| own.listing.has_modules);
            let names = group.describe(|place| (&self.members[place].wheel.name, &self.members[place].wheel.version));
            let description = if group.is_large { format!("the bytecode of {names}") } else { names };
            let key = records::WheelLayers {
                has_files: !group.is_large,
                compiler: compiles.then(|| (image.view(), self.venv.interpreter())),
                ..self.key(&members, below, &description)
            };
            store.remember(&key, || {
                self.task.announce();
                store.write(&description, below, None, |layer| {
                    // It comes first, to take the place of any that a wheel brings.
                    if compiles {
                        self.compile(&compiler, &members, layer)?;
                    }
                    for own in members.iter().filter(|_| !group.is_large) {
                        self.open(own.wheel)?.write(layer, &own.omitted).map_err(unreadable(own.wheel))?;
                    }
                    Ok(())
                })
            })
        });
        Ok(layers.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    fn compile(&self, compiler: &Compiler<'a>, members: &[&Member], layer: &mut LayerWriter) -> Result<()> {
        let container = match &mut *compiler.container.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(running) => running.clone(),
            none => none.insert(Arc::new(self.task.maker.start(compiler.image)?)).clone(),
        };
        let env = bytecode::VARIABLES.map(str::to_owned).into();
        let exec = Exec { env, ..capture::exec(bytecode::command(&self.venv.interpreter())) };
        let _shown = console::ticker("compiling bytecode");
        let send = |out: &mut dyn std::io::Write| {
            for own in members {
                self.open(own.wheel).map_err(std::io::Error::other)?.send_modules(out, &own.omitted)?;
            }
            bytecode::end(out)
        };
        container.pipe(&exec, send, |answers| Ok(bytecode::receive(answers, layer)?)).map_err(unreadable("bytecode"))
    }
}
