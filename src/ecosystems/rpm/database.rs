//! The packages in rpm's own database: a Berkeley DB file up to EL8, and an SQLite one since.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::package::{self, Package};
use super::relation::Relations;
use crate::container::oci::ImageFiles;
use crate::formats::berkeley;
use crate::formats::rpm::Header;

const FOLDERS: [&str; 2] = ["usr/lib/sysimage/rpm", "var/lib/rpm"];
/// Where [`condense`] leaves what it has read.
const CONDENSED: &str = "var/lib/rpm/as-read.json";
/// rpm keeps each imported key as a package of this name.
const KEY: &str = "gpg-pubkey";

pub mod tag {
    pub const NAME: u32 = 1000;
    pub const VERSION: u32 = 1001;
    pub const RELEASE: u32 = 1002;
    pub const EPOCH: u32 = 1003;
    pub const DESCRIPTION: u32 = 1005;
    pub const ARCH: u32 = 1022;
    pub const DIR_INDEXES: u32 = 1116;
    pub const BASE_NAMES: u32 = 1117;
    pub const DIR_NAMES: u32 = 1118;
    /// Each kind of relation has its names, its flags and its versions.
    pub const PROVIDES: [u32; 3] = [1047, 1112, 1113];
    pub const REQUIRES: [u32; 3] = [1049, 1048, 1050];
    pub const CONFLICTS: [u32; 3] = [1054, 1053, 1055];
    pub const OBSOLETES: [u32; 3] = [1090, 1114, 1115];
    pub const RECOMMENDS: [u32; 3] = [5046, 5048, 5047];
    pub const SUGGESTS: [u32; 3] = [5049, 5051, 5050];
}

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    pub packages: Vec<Package>,
    /// Armoured.
    pub keys: Vec<String>,
}

fn relations(header: Header, [names, flags, versions]: [u32; 3]) -> Relations {
    let (mut all, mut seen) = (Relations::default(), HashSet::new());
    for ((name, flags), version) in
        header.texts(names).into_iter().zip(header.numbers(flags)).zip(header.texts(versions))
    {
        let signs = [(2, '<'), (4, '>'), (8, '=')].into_iter().filter(|(bit, _)| flags & bit != 0);
        let operator: String = signs.map(|(_, sign)| sign).collect();
        let text =
            if operator.is_empty() || version.is_empty() { name } else { format!("{name} {operator} {version}") };
        if seen.insert(text.clone()) {
            all.push(&text);
        }
    }
    all
}

/// Without its files.
pub fn package_of(header: Header) -> Option<Package> {
    let epoch = header.numbers(tag::EPOCH).first().map_or(String::new(), u32::to_string);
    Some(Package {
        name: header.text(tag::NAME)?,
        version: package::version(&epoch, &header.text(tag::VERSION)?, &header.text(tag::RELEASE)?),
        arch: header.text(tag::ARCH).unwrap_or("noarch".to_owned()),
        provides: relations(header, tag::PROVIDES),
        requires: relations(header, tag::REQUIRES),
        conflicts: relations(header, tag::CONFLICTS),
        obsoletes: relations(header, tag::OBSOLETES),
        recommends: relations(header, tag::RECOMMENDS),
        suggests: relations(header, tag::SUGGESTS),
        ..Package::default()
    })
}

/// SQLite reads only files, and finds the newest changes in the log beside one.
fn sqlite_blobs(database: &[u8], log: Option<Vec<u8>>, scratch: &Path) -> Result<Vec<Vec<u8>>> {
    let path = scratch.join("rpmdb.sqlite");
    fs_err::write(&path, database)?;
    log.into_iter().try_for_each(|log| fs_err::write(scratch.join("rpmdb.sqlite-wal"), log))?;
    let connection = rusqlite::Connection::open(path)?;
    // A view in the table's place could compute without end.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    let mut query = connection.prepare("SELECT blob FROM Packages")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// `None` if the image has no database. `read` gives the file at a path of the image.
pub fn installed_in(read: &dyn Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Option<Contents>> {
    for folder in FOLDERS {
        let blobs = if let Some(database) = read(&format!("/{folder}/rpmdb.sqlite"))? {
            sqlite_blobs(&database, read(&format!("/{folder}/rpmdb.sqlite-wal"))?, tempfile::tempdir()?.path())?
        } else if let Some(database) = read(&format!("/{folder}/Packages"))? {
            berkeley::values(&database).context("the Berkeley DB file is damaged")?
        } else {
            continue;
        };
        return contents(&blobs).context("a package's header is damaged").map(Some);
    }
    Ok(None)
}

fn contents(blobs: &[Vec<u8>]) -> Option<Contents> {
    let (mut all, mut headers) = (Contents::default(), Vec::new());
    for blob in blobs {
        let header = Header::of_blob(blob)?;
        match package_of(header)? {
            package if package.name == KEY => all.keys.extend(header.text(tag::DESCRIPTION)),
            package => {
                all.packages.push(package);
                headers.push(header);
            }
        }
    }
    let required: HashSet<String> = all.packages.iter().flat_map(Package::required_paths).map(str::to_owned).collect();
    for (package, header) in all.packages.iter_mut().zip(headers) {
        let folders = header.texts(tag::DIR_NAMES);
        for (name, folder) in header.texts(tag::BASE_NAMES).into_iter().zip(header.numbers(tag::DIR_INDEXES)) {
            let path = format!("{}{name}", folders.get(folder as usize)?);
            if path.contains("bin/") || required.contains(&path) {
                package.files.push(&path);
            }
        }
    }
    all.packages.sort_by_key(Package::to_string);
    Some(all)
}

/// Puts what the database says in the place of its files, which are tens of megabytes.
pub fn condense(files: &mut ImageFiles) -> Result<()> {
    let read = installed_in(&|path| Ok(files.bytes(path))).map_err(|error| format!("{error:#}")).transpose();
    FOLDERS.iter().for_each(|folder| files.remove(folder));
    if let Some(read) = read {
        files.put(CONDENSED, serde_json::to_string(&read)?);
    }
    Ok(())
}

/// `None` if the image had no database.
pub fn condensed(files: &ImageFiles) -> Option<Result<Contents, String>> {
    let text = files.text(CONDENSED)?;
    Some(serde_json::from_str(&text).unwrap_or_else(|error| Err(error.to_string())))
}
