//! Does for a package what `dpkg --unpack` would, where that is no more than writing files.
//!
//! That holds for one that is new to the image and has no preinst, conffile or trigger of its own, and none of whose
//! paths is taken, diverted or overridden. dpkg unpacks the others, and configures all.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result};

use super::deb822;
use crate::ecosystems::lines;
use crate::formats::archive::{self, Access, LayerWriter, Node, Stat, inner_path, is_below};
use crate::formats::shell::Glob;
use crate::model::limits;

/// A shell command that prints all that [`Database::parse`] reads, with a zero byte between the parts.
pub const QUERY: &str = r"cd /var/lib/dpkg
for part in status diversions statoverride triggers/File info/format; do [ ! -e $part ] || cat $part; printf '\0'; done
LC_ALL=C; for file in /etc/dpkg/dpkg.cfg.d/* /etc/dpkg/dpkg.cfg ~/.dpkg.cfg; do
  case ${file#/etc/dpkg/dpkg.cfg.d/} in /*) ;; *[!A-Za-z0-9_-]*) continue ;; esac
  [ ! -f $file ] || { cat $file; echo; }
done";

/// What dpkg knows in an image.
pub struct Database {
    /// Those that it has any record of.
    packages: HashSet<String>,
    /// Diverted, or with an owner or mode of their own.
    special: HashSet<String>,
    /// The paths that a package has a trigger on.
    watched: BTreeSet<String>,
    filters: Vec<Filter>,
}

/// A `path-include` or `path-exclude`, with which slim images keep documentation out.
struct Filter {
    includes: bool,
    pattern: Glob,
    /// What stands before its first wildcard.
    start: String,
}

impl Database {
    pub fn parse(text: &str) -> Result<Self> {
        let [status, diversions, overrides, triggers, format, settings] = text.split('\0').collect::<Vec<_>>()[..]
        else {
            anyhow::bail!("dpkg's records cannot be read");
        };
        anyhow::ensure!(format.trim() == "1", "dpkg's records have the format {format:?}");
        let mut filters = Vec::new();
        for (option, value) in settings.lines().filter_map(|line| line.trim().split_once(['=', ' '])) {
            let value = value.trim().trim_matches(['"', '\'']);
            if let Some(verb @ ("include" | "exclude")) = option.strip_prefix("path-") {
                let pattern = Glob::new(value).with_context(|| format!("dpkg's pattern {value} cannot be read"))?;
                let start = value.split(['*', '?', '[', '\\']).next().unwrap_or(value).trim_end_matches('/').to_owned();
                filters.push(Filter { includes: verb == "include", pattern, start });
            }
        }
        let overridden = overrides.lines().filter_map(|line| line.splitn(4, ' ').nth(3));
        Ok(Self {
            packages: deb822::stanzas(status).map(|stanza| stanza.text("Package").to_owned()).collect(),
            special: diversions.lines().chain(overridden).map(str::to_owned).collect(),
            watched: triggers.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())).collect(),
            filters,
        })
    }

    /// The last filter that matches decides, but a folder or link stays if something below it may be included.
    fn skips(&self, path: &str, is_file: bool) -> bool {
        self.filters.iter().rfind(|filter| filter.pattern.is_match(path)).is_some_and(|last| !last.includes)
            && (is_file || !self.filters.iter().any(|filter| filter.includes && path.starts_with(&filter.start)))
    }
}

/// A package whose control files allow it to be unpacked here.
pub struct Candidate {
    name: String,
    /// What its files in dpkg's info folder are called.
    stem: String,
    control: BTreeMap<String, (u32, Vec<u8>)>,
    /// Its files' archive, uncompressed.
    data: std::fs::File,
}

/// What is left to do in the image for the packages that were unpacked.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Unpacked {
    /// Each one's stanza for dpkg's status file.
    pub stanzas: BTreeMap<String, String>,
    pub triggers: BTreeSet<String>,
}

impl Candidate {
    /// `scratch` is a folder for temporary files.
    pub fn read(deb: &Path, database: &Database, scratch: &Path) -> Result<Option<Self>> {
        let (mut members, mut control) = (ar::Archive::new(fs_err::File::open(deb)?), BTreeMap::new());
        while let Some(member) = members.next_entry().transpose()? {
            let is_data = member.header().identifier().starts_with(b"data.tar");
            if !is_data && !member.header().identifier().starts_with(b"control.tar") {
                continue;
            }
            let unpacked = archive::decompressed(BufReader::with_capacity(256 << 10, member))?;
            if is_data {
                let Some((name, stem)) = Self::names(&control, database) else { return Ok(None) };
                let mut data = tempfile::tempfile_in(scratch)?;
                io::copy(
                    &mut BufReader::with_capacity(1 << 20, limits::capped(unpacked, limits::LAYER_BYTES)),
                    &mut data,
                )?;
                return Ok(Some(Self { name, stem, control, data }));
            }
            for entry in tar::Archive::new(limits::capped(unpacked, limits::METADATA_BYTES)).entries()? {
                let entry = entry?;
                let (name, mode) = (inner_path(&entry.path_bytes())?, entry.header().mode()? & 0o777);
                if entry.header().entry_type().is_file() {
                    control.insert(name, (mode, limits::read_all(entry, limits::METADATA_BYTES)?));
                } else if !name.is_empty() {
                    return Ok(None);
                }
            }
        }
        Ok(None)
    }

    fn names(control: &BTreeMap<String, (u32, Vec<u8>)>, database: &Database) -> Option<(String, String)> {
        let text = |name: &str| std::str::from_utf8(&control.get(name)?.1).ok();
        let fields = deb822::stanzas(text("control")?).next().filter(|stanza| !stanza.broken)?;
        let name = fields.get("Package").filter(|name| name.parse::<crate::model::PackageName>().is_ok())?;
        let is_plain = |file: &String| {
            ["control", "md5sums", "postinst", "prerm", "postrm", "shlibs", "symbols", "triggers"].contains(&&**file)
        };
        let is_plain = control.keys().all(is_plain)
            && control.contains_key("md5sums")
            && !text("triggers").is_some_and(|text| text.contains("interest"))
            && fields.get("Status").is_none()
            && !database.packages.contains(name);
        let architecture =
            fields.get("Architecture").filter(|own| own.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
        let stem = if fields.text("Multi-Arch") == "same" { format!("{name}:{architecture}") } else { name.to_owned() };
        is_plain.then(|| (name.to_owned(), stem))
    }

    fn entries(&self, mut visit: impl FnMut(String, &mut tar::Entry<&std::fs::File>) -> Result<()>) -> Result<()> {
        (&self.data).rewind()?;
        for entry in tar::Archive::new(&self.data).entries_with_seek()? {
            let mut entry = entry?;
            visit(format!("/{}", inner_path(&entry.path_bytes())?), &mut entry)?;
        }
        Ok(())
    }

    fn fits(&self, database: &Database, layer: &LayerWriter) -> Result<bool> {
        let mut fits = true;
        self.entries(|path, entry| {
            let (kind, access) = (entry.header().entry_type(), Access::of(entry.header())?);
            let is_free = match (path == "/", kind) {
                (true, _) => true,
                (_, tar::EntryType::Directory) => layer.existing(&path)? != Some(&Node::File),
                (_, tar::EntryType::Regular | tar::EntryType::Symlink) => layer.existing(&path)?.is_none(),
                // Its other name may be filtered out.
                (_, tar::EntryType::Link) => layer.existing(&path)?.is_none() && !path.starts_with("/usr/share/"),
                _ => false,
            };
            let is_usual = std::str::from_utf8(&entry.path_bytes()).is_ok_and(|name| name.starts_with("./"));
            fits &= is_free && is_usual && (access.uid, access.gid) == (0, 0) && !database.special.contains(&path);
            Ok(())
        })?;
        Ok(fits)
    }

    /// Writes its files and dpkg's lists of them, unless one of its paths forbids it.
    pub fn write(&self, database: &Database, layer: &mut LayerWriter, done: &mut Unpacked) -> Result<()> {
        if !self.fits(database, layer)? {
            return Ok(());
        }
        let mut listed = Vec::new();
        self.entries(|path, entry| {
            let (stat, kind) = (Stat::of(entry.header())?, entry.header().entry_type());
            match kind {
                _ if database.skips(&path, !kind.is_dir() && !kind.is_symlink()) => {}
                tar::EntryType::Directory => layer.folder_with(&path, |below| below.unwrap_or(stat.access))?,
                _ => layer.copy(&path, stat, entry, &str::to_owned)?,
            }
            done.triggers.extend(database.watched.iter().filter(|watched| is_below(&path, watched)).cloned());
            listed.push(if path == "/" { "/.".to_owned() } else { path });
            Ok(())
        })?;
        let info = |ending: &str| format!("/var/lib/dpkg/info/{}.{ending}", self.stem);
        layer.bytes(&info("list"), Stat::plain(0o644), lines(listed))?;
        for (name, (mode, bytes)) in &self.control {
            if name == "control" {
                let stanza = format!("Status: install ok unpacked\n{}\n\n", String::from_utf8_lossy(bytes).trim());
                done.stanzas.insert(self.name.clone(), stanza);
            } else {
                layer.bytes(&info(name), Stat::plain(*mode), bytes)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_work_as_in_debians_slim_images() {
        let settings = "# slim\npath-exclude /usr/share/doc/*\npath-include=/usr/share/doc/*/copyright\npath-exclude /usr/share/man/*\n";
        let database = Database::parse(&["", "", "", "", "1\n", settings].join("\0")).unwrap();
        let skipped = |path, is_file| database.skips(path, is_file);
        assert!(skipped("/usr/share/doc/a/README", true) && skipped("/usr/share/man/man1", false));
        assert!(!skipped("/usr/share/doc/a/copyright", true) && !skipped("/usr/share/doc/a/examples", false));
        assert!(!skipped("/usr/share/man", false));
    }
}
