//! Which packages hold a shared library, by an archive's Contents indexes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use anyhow::Result;

use super::Repository;
use crate::cache::records;
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::host::console;
use crate::model::limits;

/// By a library's file name: each package, and whether it puts the file where the loader looks.
pub type Libraries = BTreeMap<String, Vec<(String, bool)>>;

impl Repository {
    /// One for each of its components that has such an index.
    pub fn libraries(&self, fetcher: &Fetcher) -> Result<Vec<Libraries>> {
        let name = format!("Contents-{}.gz", self.platform.arch());
        let paths =
            self.source.line.components.iter().map(|component| format!("{component}/{name}")).chain([name.clone()]);
        let read = |(path, (sha256, size)): (&String, &(_, u64))| {
            fetcher.cache.remember(&records::AptLibraries { platform: self.platform, contents: sha256 }, || {
                console::status("Reading", format!("which packages of {} hold which files", self.source));
                let url = self.source.line.url.join(&format!("{}{path}", self.source.line.folder()));
                let wanted = fetcher.wanted(path, sha256, Some(*size), &url);
                let file = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(path, &wanted.request.url))?;
                let text = limits::capped(
                    archive::decompressed(BufReader::new(fs_err::File::open(file)?))?,
                    16 * limits::INDEX_BYTES,
                );
                libraries(
                    BufReader::with_capacity(256 << 10, text),
                    &format!("lib/{}-linux-gnu", self.platform.machine()),
                )
            })
        };
        paths.filter_map(|path| self.release.files.get_key_value(&path)).map(read).collect()
    }
}

/// Each line is a path, spaces, and `section/package` for each that has it.
fn libraries(mut text: impl BufRead, usual: &str) -> Result<Libraries> {
    let (mut all, mut line, sign) = (Libraries::new(), Vec::new(), memchr::memmem::Finder::new(".so"));
    while std::io::Read::take(&mut text, 1 << 20).read_until(b'\n', &mut line)? > 0 {
        let own = sign.find(&line).and_then(|_| str::from_utf8(&line).ok()?.trim_end().rsplit_once([' ', '\t']));
        if let Some((path, packages)) = own
            && let Some((folder, name)) = path.trim_end().trim_start_matches("usr/").rsplit_once('/')
        {
            let is_found = folder == usual || folder == "lib";
            // Alternatives, such as BLAS, stand one folder down.
            if name.starts_with("lib") && (is_found || folder.rsplit_once('/').is_some_and(|(above, _)| above == usual))
            {
                let names = packages.split(',').filter_map(|package| package.rsplit('/').next());
                all.entry(name.to_owned()).or_default().extend(names.map(|package| (package.to_owned(), is_found)));
            }
        }
        line.clear();
    }
    Ok(all)
}
