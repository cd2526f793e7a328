//! The layers of a conda prefix.

use anyhow::Result;

use super::draft::ImageDraft;
use super::groups::{self, Candidate, Group};
use super::stored::Layers;
use super::{LayerTask, unreadable};
use crate::cache::records;
use crate::ecosystems::conda::layout::{self, Listing, Writer};
use crate::ecosystems::conda::{self, Info};
use crate::formats::archive::{LayerWriter, Tree};
use crate::host::parallel;
use crate::model::CondaPrefix;

pub struct Prefix<'a> {
    task: &'a LayerTask<'a>,
    /// Its place among the lock entry's prefixes.
    index: usize,
    layout: CondaPrefix,
    /// These three are in the order of installing.
    packages: Vec<&'a conda::Package>,
    infos: Vec<Info>,
    listings: Vec<Listing>,
    groups: Vec<Group>,
}

impl<'a> Prefix<'a> {
    pub fn new(task: &'a LayerTask<'a>, index: usize, budget: usize) -> Result<Self> {
        let (requests, locked) = (&task.plan.target.environment.prefixes[index], &task.entry.prefixes[index]);
        let layout = conda::layout_of(requests, &locked.packages, &task.entry.in_prefix(&locked.folder));
        let packages: Vec<_> = layout
            .files
            .iter()
            .filter_map(|file| locked.packages.iter().find(|own| own.record.sha256 == *file))
            .collect();
        let verified = |package: &&conda::Package| Info::verified(task.maker.locator.fetcher, package);
        let infos = parallel::map(&packages, 8, verified).into_iter().collect::<Result<Vec<_>>>()?;
        let listings = layout::listings(&layout, &infos);
        let (linked, free): (Vec<usize>, Vec<usize>) =
            (0..packages.len()).partition(|place| listings[*place].shares_links);
        let candidate = |own: &'a conda::Package| Candidate {
            name: own.name(),
            size: own.record.size.unwrap_or(0),
            has_bytecode_layer: false,
        };
        let sizes: Vec<_> = free.iter().map(|place| candidate(packages[*place])).collect();
        let mut groups = groups::of(&sizes, budget.saturating_sub(3));
        groups.iter_mut().flat_map(|group| &mut group.members).for_each(|place| *place = free[*place]);
        let small = groups.partition_point(|group| group.is_large);
        groups.splice(small..small, (!linked.is_empty()).then_some(Group { members: linked, is_large: true }));
        Ok(Self { task, index, layout, packages, infos, listings, groups })
    }

    /// The layers of its large packages, or of the others.
    pub fn layers(&self, large: bool, below: &Tree) -> Result<Layers> {
        let groups: Vec<_> = self.groups.iter().filter(|group| group.is_large == large).collect();
        Ok(parallel::map(&groups, parallel::cores().min(4), |group| {
            self.layer(group, below).inspect(|layers| self.task.offer(layers))
        })
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat())
    }

    fn layer(&self, group: &Group, below: &Tree) -> Result<Layers> {
        let (store, layout, members) = (&self.task.maker.store, &self.layout, || group.members.iter().copied());
        let paths = members().flat_map(|place| &self.listings[place].paths);
        let folders: std::collections::BTreeSet<_> =
            paths.map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
        let folders: Vec<_> =
            folders.into_iter().chain(["conda-meta"]).map(|own| format!("{}/{own}", layout.folder)).collect();
        let own: Vec<_> = members().map(|place| (&layout.records[place], &self.listings[place].omitted)).collect();
        let python = members()
            .any(|place| self.packages[place].record.noarch.is_python())
            .then_some((&layout.site_packages, &layout.bytecode_tag));
        let unusual = below.unusual_paths_to(folders.iter().map(String::as_str));
        store.remember(&records::CondaLayers { packages: own, prefix: &layout.folder, python, below: unusual }, || {
            self.task.announce();
            let description =
                group.describe(|place| (self.packages[place].name(), &self.packages[place].record.version));
            let sizes = members()
                .flat_map(|place| &self.infos[place].paths)
                .filter_map(|path| path.rest.get("size_in_bytes")?.as_u64());
            store.write(&description, below, Some(sizes.fold(0, u64::saturating_add)), |layer| {
                let mut writer = Writer { prefix: layout, layer };
                for place in members() {
                    let (record, file) = (&layout.records[place], self.task.file(&layout.files[place])?);
                    writer
                        .package(record, &file, &self.infos[place], &self.listings[place].omitted)
                        .map_err(unreadable("a package"))?;
                }
                Ok(())
            })
        })
    }

    pub fn history(&self, below: &Tree) -> Result<Layers> {
        let fill = |layer: &mut LayerWriter| Ok(Writer { prefix: &self.layout, layer }.history()?);
        self.task.maker.store.write(&self.task.operation.description, below, None, fill)
    }

    /// What the script adds in `image`, which has every file: bytecode, and whatever post-link scripts make.
    pub fn finish(&self, image: &ImageDraft) -> Result<Layers> {
        let task = self.task;
        let has_script = |(package, own): &(&&conda::Package, &Listing)| {
            own.paths.contains(&format!("bin/.{}-post-link.sh", package.name()))
        };
        let scripted = self.packages.iter().zip(&self.listings).find(has_script).map(|(package, _)| package.name());
        let compiles = task.maker.has_engine && self.packages.iter().any(|package| package.record.noarch.is_python());
        match scripted {
            None if !compiles => return Ok(Vec::new()),
            Some(name) if !task.maker.has_engine => {
                return Err(task.needs_engine(&format!("the post-link script of {name}")));
            }
            _ => {}
        }
        let (requests, locked) = (&task.plan.target.environment.prefixes[self.index], &task.entry.prefixes[self.index]);
        task.layers_of(image, &task.command(Some(conda::finishing_script(self.index + 1, requests, &locked.packages)))?)
    }
}
