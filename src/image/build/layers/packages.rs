//! The layers of Debian packages: those that the host can unpack, and then what dpkg makes of the rest.

use anyhow::Result;

use super::capture::{self, Capture, Extent};
use super::draft::Draft;
use super::store::Layers;
use super::{Task, Unable};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::apt::unpack::{self, Candidate, Database, Unpacked};
use crate::ecosystems::{apt, mounted};
use crate::formats::archive::Tree;
use crate::host::{console, parallel};
use crate::image::render;
use crate::model::{Content, limits, wording};

/// dpkg is done with fewer bytes than this before a second container has started.
const WORTH_UNPACKING: u64 = 2_000_000;
/// A package of this size gets a layer of its own, so that it is pushed once for all images.
const OWN_LAYER: u64 = 64_000_000;
const MOST_OWN_LAYERS: usize = 6;
/// Each takes an open file.
const AT_ONCE: usize = 96;

impl Task<'_> {
    /// A base from Debian's archive alone.
    pub(super) fn bootstrap(&self, empty: &Draft) -> Result<Layers> {
        self.assembler.store.remember(&(self.key()?, empty.platform), || {
            self.begin_script()?;
            let (mut files, store) = (self.files()?, &self.assembler.store);
            let rootfs = files.remove("bootstrap/rootfs.tar").unwrap_or(Content::Folder);
            let mut archive = tempfile::tempfile_in(self.assembler.locator.fetcher.cache.scratch()?)?;
            render::write_file(&rootfs, &mut std::io::BufWriter::new(&archive), &self.fetch(rootfs.downloads())?)?;
            std::io::Seek::rewind(&mut archive)?;
            let unpacked = store.write("the base's files", &Tree::default(), None, |layer| {
                for entry in tar::Archive::new(std::io::BufReader::new(archive)).entries()? {
                    let mut entry = entry?;
                    let (path, stat) = (
                        crate::formats::archive::inner_path(&entry.path_bytes())?,
                        crate::formats::archive::Stat::of(entry.header())?,
                    );
                    match entry.header().entry_type().is_dir() {
                        true => layer.folder_with(&path, |_| stat.access)?,
                        false => layer.copy(&path, stat, &mut entry, &str::to_owned)?,
                    }
                }
                Ok(())
            })?;
            let words = ["sh".to_owned(), mounted("setup.bootstrap.sh"), mounted("bootstrap/packages")];
            self.run(self.assembler.capture(&empty.with(&unpacked))?, &files, &words, Extent::All)
        })
    }

    pub(super) fn packages(&self, below: &Draft, layer: &apt::Layer) -> Result<Layers> {
        self.assembler.store.remember(&(self.key()?, below.hashes(), &below.config.env), || {
            let capture = self.capture(below)?;
            let size: u64 = layer.install.iter().map(|deb| deb.archive.size).sum();
            // apt must take out what conflicts before anything else is put in.
            if size < WORTH_UNPACKING || !layer.remove.is_empty() {
                return self.run(capture, &self.files()?, &self.words(), Extent::Changed);
            }
            match self.unpack_and_configure(capture, below, layer) {
                Err(error) if error.is::<Unable>() || Diagnostic::from(&error).code == Code::StepFailed => {
                    console::detail(format!("dpkg unpacks every package itself, since {error:#}"));
                    self.run(self.assembler.capture(below)?, &self.files()?, &self.words(), Extent::Changed)
                }
                other => other,
            }
        })
    }

    fn unpack_and_configure(&self, capture: Capture, below: &Draft, layer: &apt::Layer) -> Result<Layers> {
        let database = capture::output(&capture.container, unpack::QUERY, |out| {
            let text = limits::read_all(out, limits::METADATA_BYTES)?;
            Ok(Database::parse(&String::from_utf8_lossy(&text)).map_err(|error| Unable(error.to_string()))?)
        })?;
        let (layers, unpacked) = self.unpack(layer, &database, capture.before.tree())?;
        let mut files = self.files()?;
        unpacked.leave_out(&mut files);
        let capture = match layers.is_empty() {
            true => capture,
            false => self.assembler.capture(&below.with(&layers))?,
        };
        Ok([layers, self.run(capture, &files, &self.words(), Extent::Changed)?].concat())
    }

    fn unpack(&self, layer: &apt::Layer, database: &Database, mut tree: Tree) -> Result<(Layers, Unpacked)> {
        let mut debs: Vec<_> = layer.install.iter().collect();
        debs.sort_by_key(|deb| std::cmp::Reverse(deb.archive.size));
        let fetched = self.fetch(debs.iter().map(|deb| &deb.archive.sha256))?;
        let scratch = self.assembler.locator.fetcher.cache.scratch()?;
        let bar = console::bar("unpacking packages", Some(debs.iter().map(|deb| deb.archive.size).sum()));
        let read = |deb: &&std::sync::Arc<apt::Deb>| {
            let candidate = Candidate::read(super::path_of(&fetched, &deb.archive.sha256)?, database, scratch.path());
            bar.inc(deb.archive.size);
            candidate.map_err(super::unreadable(&deb.control.name))
        };
        let mut candidates = debs.chunks(AT_ONCE).flat_map(|some| parallel::map(some, parallel::cores(), read));
        let large = debs.iter().take(MOST_OWN_LAYERS).take_while(|deb| deb.archive.size >= OWN_LAYER);
        let batches = large.map(|deb| (format!("{} {}", deb.control.name, deb.control.version), 1));
        let (mut layers, mut done) = (Layers::new(), Unpacked::default());
        for (description, count) in batches.chain([(self.stage.description.clone(), usize::MAX)]) {
            let (made, paths) = self.assembler.store.write_whole(&description, &tree, None, |writer| {
                for candidate in candidates.by_ref().take(count).filter_map(Result::transpose) {
                    candidate?.write(database, writer, &mut done).map_err(super::unreadable("a package"))?;
                }
                Ok(())
            })?;
            tree.apply(&paths);
            layers.extend(made);
        }
        console::detail(format!(
            "the host has unpacked {} of {}",
            done.stanzas.len(),
            wording::count(debs.len(), "package")
        ));
        Ok((layers, done))
    }
}
