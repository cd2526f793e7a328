//! A source's packages in the form in which they are cached. A solve looks at few of them, so each stays a line of
//! text until it is needed, and the table that finds them is cached too.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use super::package::{self, Archive, Package};
use super::relation::{Capability, Relations};
use crate::model::{Address, Sha256};

/// What packages are looked up by.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// A package's name, a name that it provides, or one of its paths.
    Capability(&'a str),
    /// The name of a package that it makes obsolete.
    Obsoleted(&'a str),
    File(&'a Sha256),
    HasSupplements,
    BringsSources,
}

impl Key<'_> {
    fn hash(self) -> u32 {
        let (kind, text) = match self {
            Self::Capability(name) => (0, name),
            Self::Obsoleted(name) => (1, name),
            Self::File(sha256) => (2, &**sha256),
            Self::HasSupplements => (3, ""),
            Self::BringsSources => (4, ""),
        };
        let mut hasher = crc32fast::Hasher::new_with_initial(kind);
        hasher.update(text.as_bytes());
        hasher.finalize()
    }

    fn all_of(package: &Package) -> impl Iterator<Item = Key<'_>> {
        let name = |text| Capability::of(text).name;
        let capabilities = package.provided_names().chain(package.files.iter());
        capabilities
            .map(Key::Capability)
            .chain(package.obsoletes.iter().map(name).map(Key::Obsoleted))
            .chain(package.sha256().map(Key::File))
            .chain((!package.supplements.is_empty()).then_some(Key::HasSupplements))
            .chain(package.brings_sources().then_some(Key::BringsSources))
    }
}

/// Sorted pairs of a key's hash and a package's place, each four bytes with the highest first. Hashes may collide.
#[derive(Default)]
pub struct Table(Vec<u8>);

impl Table {
    pub fn of<'a>(packages: impl Iterator<Item = (usize, &'a Package)>) -> Self {
        let pairs = |(place, own): (usize, &'a Package)| {
            Key::all_of(own).map(move |key| u64::from(key.hash()) << 32 | place as u64)
        };
        let mut all: Vec<u64> = packages.flat_map(pairs).collect();
        all.sort_unstable();
        all.dedup();
        Self(all.into_iter().flat_map(u64::to_be_bytes).collect())
    }

    pub fn get(&self, key: Key) -> impl Iterator<Item = usize> + use<'_> {
        let (hash, (pairs, _)) = (u64::from(key.hash()), self.0.as_chunks::<8>());
        let start = pairs.partition_point(|pair| u64::from_be_bytes(*pair) >> 32 < hash);
        let from_there = pairs[start..].iter().map(|pair| u64::from_be_bytes(*pair));
        from_there.take_while(move |pair| pair >> 32 == hash).map(|pair| pair as u32 as usize)
    }
}

/// What tells one package from another.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Identity<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub arch: &'a str,
}

impl<'a> Identity<'a> {
    pub fn of(package: &'a Package) -> Self {
        Self { name: &package.name, version: &package.version, arch: &package.arch }
    }

    /// With its epoch, as a module lists it.
    pub fn nevra(self) -> String {
        [self.name, if self.version.contains(':') { "-" } else { "-0:" }, self.version, ".", self.arch].concat()
    }
}

pub struct Listing {
    /// The name and the address of the source.
    origin: (String, Address),
    /// A line of paths, and a line for each package. Tabs part the fields, of which none holds one.
    text: String,
    rows: Vec<(Range<usize>, OnceLock<Arc<Package>>)>,
    table: Table,
}

fn line(package: &Package, Archive { path, size, sha256, .. }: &Archive) -> String {
    let Package { name, version, arch, built_from, .. } = package;
    let Package { provides, requires, conflicts, obsoletes, recommends, suggests, supplements, files, .. } = package;
    let relations =
        [provides, requires, conflicts, obsoletes, recommends, suggests, supplements, files].map(Relations::as_str);
    format!("{name}\t{version}\t{arch}\t{built_from}\t{path}\t{size}\t{sha256}\t{}\n", relations.join("\t"))
}

impl Listing {
    /// The text, the table, and the text's length.
    pub fn encode(packages: &[Package]) -> Vec<u8> {
        let files = || packages.iter().filter_map(|own| Some((own, own.archive.as_ref()?)));
        let paths = packages.iter().flat_map(Package::required_paths).filter(|path| !package::is_in_primary(path));
        let mut text = crate::model::wording::join(std::collections::BTreeSet::from_iter(paths), "\t") + "\n";
        text.extend(files().map(|(package, archive)| line(package, archive)));
        let table = Table::of(files().map(|(package, _)| package).enumerate());
        [text.as_bytes(), &table.0, &(text.len() as u64).to_be_bytes()].concat()
    }

    pub fn decode(mut bytes: Vec<u8>, source: &str, url: &Address) -> Option<Self> {
        let length = usize::try_from(u64::from_be_bytes(*bytes.last_chunk()?)).ok()?;
        let table = Table(bytes.get(length..bytes.len() - 8)?.to_vec());
        bytes.truncate(length);
        let text = String::from_utf8(bytes).ok()?;
        let ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let rows = ends.windows(2).map(|two| (two[0] + 1..two[1], OnceLock::new())).collect();
        Some(Self { origin: (source.to_owned(), url.clone()), text, rows, table })
    }

    /// The paths that its packages require, and that no main index lists.
    pub fn required_paths(&self) -> impl Iterator<Item = &str> {
        self.text.lines().take(1).flat_map(|line| line.split_terminator('\t'))
    }

    pub fn rows(&self) -> Range<usize> {
        0..self.rows.len()
    }

    /// The rows that have `key`, and perhaps a few others.
    pub fn find(&self, key: Key) -> impl Iterator<Item = usize> + use<'_> {
        self.table.get(key).filter(|row| *row < self.rows.len())
    }

    /// The packages in those rows.
    pub fn packages(&self, key: Key) -> impl Iterator<Item = &Arc<Package>> + use<'_> {
        self.find(key).map(|row| self.package(row))
    }

    /// The cache's checksum vouches that a line has all its fields.
    fn fields<'a>(&'a self, row: usize) -> impl FnMut() -> &'a str {
        let mut fields = self.text[self.rows[row].0.clone()].split('\t');
        move || fields.next().unwrap_or("")
    }

    pub fn identity(&self, row: usize) -> Identity<'_> {
        let mut next = self.fields(row);
        Identity { name: next(), version: next(), arch: next() }
    }

    pub fn package(&self, row: usize) -> &Arc<Package> {
        self.rows[row].1.get_or_init(|| {
            let mut next = self.fields(row);
            let [name, version, arch, built_from, path] = [(); 5].map(|()| next().to_owned());
            let (from, url) = self.origin.clone();
            let file = next().parse().ok().zip(next().parse().ok());
            let mut next = || Relations(next().to_owned());
            Arc::new(Package {
                name,
                version,
                arch,
                built_from,
                archive: file.map(|(size, sha256)| Archive { from, url, path, size, sha256 }),
                provides: next(),
                requires: next(),
                conflicts: next(),
                obsoletes: next(),
                recommends: next(),
                suggests: next(),
                supplements: next(),
                files: next(),
            })
        })
    }
}

/// A package that may not have been read yet. Anything but its identity reads it.
pub enum LazyPackage {
    Read(Arc<Package>),
    Row(Arc<Listing>, usize),
}

impl LazyPackage {
    pub fn identity(&self) -> Identity<'_> {
        match self {
            Self::Read(package) => Identity::of(package),
            Self::Row(listing, row) => listing.identity(*row),
        }
    }

    pub fn shared(&self) -> &Arc<Package> {
        match self {
            Self::Read(package) => package,
            Self::Row(listing, row) => listing.package(*row),
        }
    }
}

impl Deref for LazyPackage {
    type Target = Package;

    fn deref(&self) -> &Package {
        self.shared()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_come_back_and_are_found_and_no_damage_panics() {
        let url: Address = "https://example.com/el9".parse().unwrap();
        let package = |name: &str, provides: &str| Package {
            name: name.to_owned(),
            version: "1:2-3".to_owned(),
            arch: "noarch".to_owned(),
            archive: Some(Archive {
                from: "own".to_owned(),
                url: url.clone(),
                path: "a.rpm".to_owned(),
                size: 5,
                sha256: Sha256::of(name),
            }),
            provides: Relations(provides.to_owned()),
            requires: Relations("/usr/share/é, /usr/bin/env".to_owned()),
            ..Package::default()
        };
        let all = [package("a", "x = 1"), package("b", "y, x")];
        let bytes = Listing::encode(&all);
        let listing = Listing::decode(bytes.clone(), "own", &url).unwrap();
        assert_eq!(Vec::from_iter(listing.packages(Key::Capability("x")).map(|own| (**own).clone())), all);
        assert_eq!(Vec::from_iter(listing.find(Key::File(&Sha256::of("b")))), [1]);
        assert_eq!(listing.find(Key::Obsoleted("z")).count(), 0);
        assert_eq!(Vec::from_iter(listing.required_paths()), ["/usr/share/é"]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let mut damaged = bytes[..random.usize(bytes.len() - 1..=bytes.len())].to_vec();
            damaged[random.usize(..bytes.len() - 1)] = random.u8(..);
            if let Some(listing) = Listing::decode(damaged, "own", &url) {
                assert!(
                    listing
                        .find(Key::Capability("x"))
                        .all(|row| Identity::of(listing.package(row)) == listing.identity(row))
                );
            }
        }
    }
}
