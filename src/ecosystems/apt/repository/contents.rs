//! Which packages hold a shared library or a header, by an archive's Contents indexes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::cache::records;
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::host::console;
use crate::model::{Sha256, limits};

/// By a library's file name: each package, and whether it puts the file where the loader looks.
pub type Libraries = BTreeMap<String, Vec<(String, bool)>>;

impl Repository {
    /// What `read` makes of each of its Contents indexes, given the index's hash and a way to open it.
    fn contents<T>(&self, fetcher: &Fetcher, read: impl Fn(&Sha256, Open) -> Result<T>) -> Result<Vec<T>> {
        let name = format!("Contents-{}.gz", self.platform.arch());
        let paths =
            self.source.line.components.iter().map(|component| format!("{component}/{name}")).chain([name.clone()]);
        let one = |(path, (sha256, size)): (&String, &(_, u64))| {
            read(sha256, &|| {
                console::status("Reading", format!("which packages of {} hold which files", self.source));
                let url = self.source.line.url.join(&format!("{}{path}", self.source.line.folder()));
                let wanted = fetcher.wanted(path, sha256, Some(*size), &url);
                let file = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(path, &wanted.request.url))?;
                let text = limits::capped(
                    archive::decompressed(BufReader::new(fs_err::File::open(file)?))?,
                    16 * limits::INDEX_BYTES,
                );
                Ok(Box::new(BufReader::with_capacity(256 << 10, text)))
            })
        };
        paths.filter_map(|path| self.release.files.get_key_value(&path)).map(one).collect()
    }

    /// One for each of its components that has such an index.
    pub fn libraries(&self, fetcher: &Fetcher) -> Result<Vec<Libraries>> {
        self.contents(fetcher, |contents, open| {
            let key = records::AptLibraries { platform: self.platform, contents };
            fetcher.cache.remember(&key, || libraries(open()?, &format!("lib/{}-linux-gnu", self.platform.machine())))
        })
    }

    /// Who has these headers, each as a source includes it.
    pub fn headers(&self, fetcher: &Fetcher, wanted: &BTreeSet<String>) -> Result<Vec<Header>> {
        let all = self.contents(fetcher, |contents, open| {
            let key = records::AptHeaders { contents, wanted: Sha256::of_value(wanted) };
            fetcher.cache.remember(&key, || headers(open()?, wanted))
        });
        Ok(all?.concat())
    }
}

type Open<'a> = &'a dyn Fn() -> Result<Box<dyn BufRead>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub path: String,
    /// The folder of /usr/include that it is below, if any.
    pub folder: String,
    pub package: String,
}

fn headers(mut text: impl BufRead, wanted: &BTreeSet<String>) -> Result<Vec<Header>> {
    let (mut all, mut line) = (Vec::new(), Vec::new());
    while std::io::Read::take(&mut text, 1 << 20).read_until(b'\n', &mut line)? > 0 {
        let own = line
            .strip_prefix(b"usr/include/")
            .and_then(|rest| str::from_utf8(rest).ok()?.trim_end().rsplit_once([' ', '\t']));
        if let Some((path, packages)) = own.map(|(path, packages)| (path.trim_end(), packages)) {
            for (folder, path) in
                [("", path)].into_iter().chain(path.split_once('/')).filter(|(_, path)| wanted.contains(*path))
            {
                let names = packages.split(',').filter_map(|package| package.rsplit('/').next());
                all.extend(names.map(|package| Header {
                    path: path.to_owned(),
                    folder: folder.to_owned(),
                    package: package.to_owned(),
                }));
            }
        }
        line.clear();
    }
    Ok(all)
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
