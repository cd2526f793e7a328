//! What a package says of itself, in its `info` folder and its activation scripts.

use std::io::{self, BufReader, Read, Seek};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Package;
use crate::cache::{Area, records};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::Fetcher;
use crate::formats::archive::conda::{Entry, Part, visit};
use crate::host::{console, parallel};
use crate::model::limits;

const ACTIVATION: [(&str, &str); 2] = [("etc/conda/activate.d/", ".sh"), ("etc/conda/env_vars.d/", "")];
/// What a package without paths.json has in place of its prefix, unless info/has_prefix says.
const OLD_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

/// A package's `info` folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Info {
    pub paths: Vec<InfoPath>,
    /// Of a noarch Python package, each as `command = module:function`.
    pub entry_points: Vec<String>,
    /// It was read from the whole file, and not by ranges.
    pub is_verified: bool,
}

/// An entry of info/paths.json.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct InfoPath {
    #[serde(rename = "_path")]
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_mode: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix_placeholder: Option<String>,
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

fn text(entry: &mut Entry) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&limits::read_all(entry, limits::METADATA_BYTES)?).into_owned())
}

impl Info {
    pub fn read(file: impl Read + Seek) -> Result<Self> {
        #[derive(Deserialize)]
        struct Paths {
            paths: Vec<InfoPath>,
        }
        let (mut info, mut listed, mut with_prefix) = (Self::default(), String::new(), String::new());
        visit(file, Part::Info, |path, entry| {
            match path {
                "info/paths.json" => info.paths = serde_json::from_str::<Paths>(&text(entry)?)?.paths,
                "info/files" => listed = text(entry)?,
                "info/has_prefix" => with_prefix = text(entry)?,
                "info/link.json" => {
                    let link: serde_json::Value = serde_json::from_str(&text(entry)?)?;
                    let points = link["noarch"]["entry_points"].as_array().into_iter().flatten();
                    info.entry_points = points.filter_map(|point| Some(point.as_str()?.to_owned())).collect();
                }
                _ => {}
            }
            Ok(())
        })?;
        if info.paths.is_empty() {
            info.paths = listed.lines().map(|path| InfoPath::of_old_form(path, &with_prefix)).collect();
        }
        Ok(info)
    }

    /// Of each package, for solving and planning. A package that is not here is read by ranges, where its server
    /// answers those. No hash checks such an answer, so [`Info::verified`] must follow before the package is installed.
    pub fn of_all(fetcher: &Fetcher, packages: &[&Package]) -> Result<Vec<Self>> {
        parallel::map(packages, 8, |package| Self::of(fetcher, package)).into_iter().collect()
    }

    fn of(fetcher: &Fetcher, package: &Package) -> Result<Self> {
        let (cache, wanted) = (&fetcher.cache, package.download(fetcher));
        if let Some(known) = cache.recall(&records::CondaInfo { package: &wanted.sha256 }) {
            return Ok(known);
        }
        let key = records::UnverifiedCondaInfo { package: &wanted.sha256 };
        if package.file.ends_with(".conda") && fetcher.bytes_held(&wanted.sha256) == 0 {
            if let Some(known) = cache.recall::<Self>(&key) {
                return Ok(known);
            }
            match fetcher.ranged(&wanted).map(Self::read) {
                Some(Ok(info)) => return cache.record(&key, &info).map(|()| info),
                Some(Err(error)) => console::detail(format!("{} is fetched whole: {error:#}", package.file)),
                None => {}
            }
        }
        Self::verified(fetcher, package)
    }

    /// From the package's whole file, which has the locked hash. Fails, once, if ranges have told something else.
    pub fn verified(fetcher: &Fetcher, package: &Package) -> Result<Self> {
        let (cache, sha256) = (&fetcher.cache, &package.record.sha256);
        let read = || Ok(Self { is_verified: true, ..package.read(fetcher, Self::read)? });
        let info = cache.remember(&records::CondaInfo { package: sha256 }, read)?;
        let key = records::UnverifiedCondaInfo { package: sha256 };
        let Some(told) = cache.recall::<Self>(&key) else { return Ok(info) };
        cache.forget(&key)?;
        if (&told.paths, &told.entry_points) != (&info.paths, &info.entry_points) {
            let message =
                format!("the parts of {} that its server sent earlier are not those of the locked file", package.file);
            let help = "run the command again, which reads the whole file; if wheels were locked beside this package, run `pinforge update`";
            return Err(Diagnostic::error(Code::Unavailable, message).help(help).into());
        }
        Ok(info)
    }

    /// Checks what ranges have told of a package against its file, if they have told anything.
    pub fn confirm(fetcher: &Fetcher, package: &Package) -> Result<()> {
        let key = records::UnverifiedCondaInfo { package: &package.record.sha256 };
        if fetcher.cache.load(Area::Records, &key).is_some() {
            Self::verified(fetcher, package).map(drop)
        } else {
            Ok(())
        }
    }

    /// The name and version of each Python distribution that it installs.
    pub fn distributions(&self) -> std::collections::BTreeSet<(&str, &str)> {
        let folders = self.paths.iter().filter_map(|path| path.path.split_once("site-packages/")?.1.split('/').next());
        folders.filter_map(crate::model::distribution_of).collect()
    }
}

impl InfoPath {
    /// info/has_prefix has lines of `PATH` or `PLACEHOLDER MODE PATH`.
    fn of_old_form(path: &str, with_prefix: &str) -> Self {
        let of_line = |line: &str| match shlex::split(line)?.as_slice() {
            [own] if own == path => Some((OLD_PLACEHOLDER.to_owned(), "text".to_owned())),
            [placeholder, mode, own] if own == path => Some((placeholder.clone(), mode.clone())),
            _ => None,
        };
        let (prefix_placeholder, file_mode) =
            with_prefix.lines().filter(|line| line.contains(path)).find_map(of_line).unzip();
        Self { path: path.to_owned(), file_mode, prefix_placeholder, ..Self::default() }
    }

    fn is_activation(&self) -> bool {
        let name = |folder: &str| self.path.strip_prefix(folder).filter(|name| !name.contains('/'));
        ACTIVATION.iter().any(|(folder, ending)| name(folder).is_some_and(|name| name.ends_with(ending)))
    }
}

impl Package {
    /// What `read` makes of its verified file.
    pub fn read<T>(&self, fetcher: &Fetcher, read: impl FnOnce(BufReader<fs_err::File>) -> Result<T>) -> Result<T> {
        let wanted = self.download(fetcher);
        let path = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&*self.file, &wanted.request.url))?;
        let damaged =
            |error| Diagnostic::error(Code::SourceInvalid, format!("{} cannot be unpacked: {error:#}", self.file));
        Ok(read(BufReader::new(fs_err::File::open(path)?)).map_err(damaged)?)
    }
}

/// The text of each of its scripts and lists of variables that activation reads, by their paths in the prefix.
pub fn activation_scripts(
    fetcher: &Fetcher,
    package: &Package,
    info: &Info,
    prefix: &str,
) -> Result<Vec<(String, String)>> {
    let (wanted, mut scripts): (Vec<&InfoPath>, _) =
        (info.paths.iter().filter(|path| path.is_activation()).collect(), Vec::new());
    if !wanted.is_empty() {
        package.read(fetcher, |file| {
            visit(file, Part::Files, |path, entry| {
                if let Some(own) = wanted.iter().find(|own| own.path == path) {
                    let text = text(entry)?;
                    let text = own.prefix_placeholder.as_ref().map_or(text.clone(), |old| text.replace(old, prefix));
                    scripts.push((path.to_owned(), text));
                }
                Ok(())
            })
        })?;
    }
    Ok(scripts)
}
