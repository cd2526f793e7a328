//! The layers of one Python's wheels. The host unpacks them, and the image's interpreter only compiles their modules.

use std::collections::{BTreeSet, HashMap};
use std::io::BufReader;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::capture::{self, Extent};
use super::draft::Draft;
use super::groups::{self, Group};
use super::store::Layers;
use super::{Task, unreadable};
use crate::container::engine::{Container, Exec};
use crate::ecosystems::python::layout::{self, Listing, Opened, Scheme};
use crate::ecosystems::python::{self, Venv, Wheel, bytecode};
use crate::formats::archive::{LayerWriter, Tree};
use crate::formats::contents::{self, Summary};
use crate::host::parallel;
use crate::model::Sha256;

struct Member<'a> {
    wheel: &'a Wheel,
    listing: Listing,
    /// The paths that a wheel which pip installs later writes with other bytes.
    omitted: BTreeSet<String>,
}

pub struct Wheels<'a> {
    task: &'a Task<'a>,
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
    image: &'a Draft,
    /// A hash of the packages that the interpreter is made of.
    identity: Sha256,
    container: Mutex<Option<Arc<Container<'a>>>>,
}

impl<'a> Wheels<'a> {
    /// With no member yet. `None` if only pip knows where this Python's files go.
    pub fn new(task: &'a Task<'a>, venv: &'a Venv) -> Option<Self> {
        Some(Self {
            task,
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
        let (cache, key) = (&self.task.assembler.locator.fetcher.cache, ("listing", &wheel.sha256, &self.scheme));
        let listing = cache.remember(&key, || self.open(wheel)?.listing().map_err(unreadable(wheel)))?;
        Ok(Member { wheel, listing, omitted: BTreeSet::new() })
    }

    pub fn grouped(mut self, budget: usize) -> Result<Self> {
        let is_seeded = |wheel: &&Wheel| {
            self.task.assembler.has_engine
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
        self.groups =
            groups::of(&members.iter().map(|own| (&*own.wheel.name, own.listing.size)).collect::<Vec<_>>(), budget);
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

    fn key(&self, members: &[&Member], below: &Tree) -> Sha256 {
        let folders =
            members.iter().flat_map(|own| own.listing.paths.keys()).filter_map(|path| Some(path.rsplit_once('/')?.0));
        let own: Vec<_> = members.iter().map(|own| (&own.wheel.sha256, &own.omitted)).collect();
        Sha256::of_value(&(own, &self.scheme, below.bearing_on(folders)))
    }

    /// One wheel's files alone, which need no interpreter. `check --deep` reads them here, and need not unpack them again.
    fn large(&self, own: &Member, below: &Tree) -> Result<Layers> {
        let (store, cache) = (&self.task.assembler.store, &self.task.assembler.locator.fetcher.cache);
        store.remember(&("wheel", self.key(&[own], below)), || {
            let mut starts = Default::default();
            let layers = store.write(&own.wheel.to_string(), below, Some(own.listing.unpacked_size), |layer| {
                starts = self.open(own.wheel)?.write(layer, &own.omitted).map_err(unreadable(own.wheel))?;
                Ok(())
            })?;
            for layer in &layers {
                cache.remember(&contents::summary_key(&own.wheel.sha256), || {
                    let file = fs_err::File::open(store.path(layer))?.into_file();
                    let wheel = BufReader::new(fs_err::File::open(self.task.file(&own.wheel.sha256)?)?);
                    Ok(Summary::of_unpacked_wheel(
                        wheel,
                        &|index| Some((&file, *starts.get(&index)?)),
                        cache.scratch()?.path(),
                    )?)
                })?;
            }
            Ok(layers)
        })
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
                || (self.task.assembler.has_engine && !below.packages.keys().any(|name| &**name == "pip"))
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
    pub fn start(&self, image: &Draft, below: &Tree, may_find_folder: bool) -> Result<Layers> {
        let is_new = !(may_find_folder && self.may_remove(below));
        let (task, store) = (self.task, &self.task.assembler.store);
        if !self.needs_script() {
            return Ok(Vec::new());
        }
        if !task.assembler.has_engine && is_new {
            return store
                .write(&task.stage.description, below, None, |layer| Ok(layout::write_bare_venv(layer, self.venv)?));
        }
        let mut files = task.files()?;
        python::keep_only(&mut files, &self.left_to_pip);
        files.retain(|path, _| !self.left_to_pip.is_empty() || !path.ends_with("/indexes.txt"));
        // A new venv depends on nothing but its interpreter.
        let others = (!is_new).then(|| image.hashes());
        let key = (&files, task.words(), self.identity(image), others, below.bearing_on([&*self.venv.folder]));
        store.remember(&key, || task.run(task.capture(image)?, &files, &task.words(), Extent::Changed))
    }

    fn identity(&self, image: &Draft) -> Sha256 {
        let (lineage, version) = (self.task.entry.lineage(), &self.venv.version.number);
        let starts = [
            format!("python{version}"),
            format!("libpython{version}"),
            "python3-pip-whl".into(),
            "python3-setuptools-whl".into(),
        ];
        let debs = lineage.iter().flat_map(|one| one.system.apt().debs());
        let debs = debs.filter(|deb| {
            starts.iter().any(|start| deb.control.name.starts_with(start)) && !deb.control.name.ends_with("-dev")
        });
        let condas = lineage
            .iter()
            .flat_map(|one| &one.prefixes)
            .flat_map(|prefix| &prefix.packages)
            .filter(|own| own.name() == "python");
        let hashes: Vec<_> = debs.map(|deb| &deb.archive.sha256).chain(condas.map(|own| &own.record.sha256)).collect();
        Sha256::of_value(&(image.platform, &image.base.layers, hashes, self.venv.interpreter()))
    }

    /// All but the large wheels' files: their bytecode, and the other wheels with theirs.
    pub fn other_layers(&self, image: &'a Draft, below: &Tree) -> Result<Layers> {
        let compiler = Compiler { image, identity: self.identity(image), container: Mutex::default() };
        let store = &self.task.assembler.store;
        let layers = parallel::map(&self.groups, parallel::cores(), |group| {
            let members = self.members_of(group);
            let compiles = self.task.assembler.has_engine && members.iter().any(|own| own.listing.has_modules);
            let names = group.describe(|place| (&self.members[place].wheel.name, &self.members[place].wheel.version));
            let description = if group.is_large { format!("the bytecode of {names}") } else { names };
            store.remember(&(&description, self.key(&members, below), compiles.then_some(&compiler.identity)), || {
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
            none => none.insert(Arc::new(self.task.assembler.start(compiler.image)?)).clone(),
        };
        let env = bytecode::VARIABLES.map(str::to_owned).into();
        let exec = Exec { env, ..capture::exec(bytecode::command(&self.venv.interpreter())) };
        let mut opened = members.iter().map(|own| self.open(own.wheel)).collect::<Result<Vec<_>>>()?;
        let send = |out: &mut dyn std::io::Write| {
            let sent =
                opened.iter_mut().zip(members).try_for_each(|(wheel, own)| wheel.send_modules(out, &own.omitted));
            sent.and_then(|()| bytecode::end(out))
        };
        container.pipe(&exec, send, |answers| Ok(bytecode::receive(answers, layer)?)).map_err(unreadable("bytecode"))
    }
}
