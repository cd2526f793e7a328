//! A tool's files where setup.tools.sh puts them.

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};

use super::{File, Kind};
use crate::formats::archive::{self, Access, LayerWriter, Stat, inner_path};
use crate::model::limits;

impl File<'_> {
    pub fn write(&self, download: &Path, layer: &mut LayerWriter) -> Result<()> {
        let (dest, strip) = (self.dest(), self.tool.strip.unwrap_or(0) as usize);
        let size = fs_err::metadata(download)?.len();
        let file = BufReader::with_capacity(256 << 10, fs_err::File::open(download)?);
        let place = |path: &str| Some(format!("{dest}/{}", path.splitn(strip + 1, '/').nth(strip)?));
        let own_mode = |mode: u32| move |below: Option<Access>| Access { mode, ..below.unwrap_or(Access::FOLDER) };
        match self.kind() {
            Kind::File => _ = layer.file(&dest, Stat::plain(0o755), size, file)?,
            Kind::Tar => {
                for entry in
                    tar::Archive::new(limits::capped(archive::decompressed(file)?, limits::LAYER_BYTES)).entries()?
                {
                    let mut entry = entry?;
                    // tar counts a leading `.` among the folders that it strips.
                    let clean = |name: &str| place(name.trim_matches('/')).map(|path| inner_path(path.as_bytes()));
                    let Some(path) = clean(std::str::from_utf8(&entry.path_bytes())?).transpose()? else { continue };
                    let (own, kind) = (Stat::of(entry.header())?, entry.header().entry_type());
                    let target = entry.link_name_bytes().and_then(|name| clean(&String::from_utf8_lossy(&name))?.ok());
                    match kind {
                        tar::EntryType::XGlobalHeader => {}
                        tar::EntryType::Directory => layer.folder_with(&path, own_mode(own.access.mode))?,
                        _ => {
                            ensure!(!layer.has_written(&path)?, "it has {path} twice");
                            let stat = Stat { access: Access::of_root(own.access.mode), ..own };
                            layer
                                .copy(&path, stat, &mut entry, &|name| target.as_deref().unwrap_or(name).to_owned())?;
                        }
                    }
                }
                layer.folder(&dest)?;
            }
            Kind::Zip => {
                let mut zip = zip::ZipArchive::new(file)?;
                layer.folder(&dest)?;
                for index in 0..zip.len() {
                    let mut entry = zip.by_index(index)?;
                    let Some(path) = place(&inner_path(entry.name()?.as_bytes())?) else { continue };
                    // unzip drops the set-id bits, and goes by the umask where an entry was not made on Unix.
                    let is_unix = entry.system() == zip::System::Unix;
                    let mode = entry.unix_mode().map(|mode| if is_unix { mode & 0o777 } else { mode & 0o755 });
                    if entry.is_dir() {
                        layer.folder_with(&path, |_| Access::of_root(mode.unwrap_or(0o755)))?;
                    } else if entry.is_symlink() {
                        let target = String::from_utf8(limits::read_all(entry.by_ref(), 4096)?)?;
                        layer.link(&path, Stat::plain(0o777), &target)?;
                    } else {
                        ensure!(
                            entry.size() <= limits::LAYER_BYTES,
                            "{path} is larger than the limit (see docs/limits.md)"
                        );
                        layer.file(&path, Stat::plain(mode.unwrap_or(0o644)), entry.size(), entry)?;
                    }
                }
            }
        }
        Ok(())
    }
}
