//! Writes a layer's tar archive as if its files were unpacked onto what lies below: through links, and with each
//! folder's owner and mode left as they are. The same calls give the same bytes.

use std::io::{self, BufReader, Read, Write};

use super::tree::{Access, Node, Tree, ancestors, follow, is_below};
use super::{EPOCH, tar_header};

/// The extended attribute that gives a program capabilities, which is the one that every engine keeps.
const CAPABILITIES: &str = "SCHILY.xattr.security.capability";

#[derive(Clone, Copy)]
pub struct Stat {
    pub access: Access,
    pub time: u64,
}

impl Stat {
    /// Owned by root, and with the fixed time.
    pub const fn plain(mode: u32) -> Self {
        Self { access: Access::of_root(mode), time: EPOCH }
    }

    pub fn of(header: &tar::Header) -> io::Result<Self> {
        Ok(Self { access: Access::of(header)?, time: header.mtime()? })
    }

    fn header(self, kind: tar::EntryType, size: u64) -> tar::Header {
        let mut header = tar_header(size, self.access.mode);
        header.set_entry_type(kind);
        header.set_uid(self.access.uid);
        header.set_gid(self.access.gid);
        header.set_mtime(self.time);
        header
    }
}

struct Counting<'a>(&'a mut dyn Write, u64);

impl Write for Counting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|length| self.1 += *length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Engines refuse an archive that has a path twice, so the first to write a path keeps it.
pub struct LayerWriter<'a> {
    archive: tar::Builder<Counting<'a>>,
    below: &'a Tree,
    own: Tree,
    /// The folders above this one get no entry.
    top: &'a str,
}

fn invalid(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

impl<'a> LayerWriter<'a> {
    pub fn new(out: &'a mut dyn Write, below: &'a Tree) -> Self {
        Self { archive: tar::Builder::new(Counting(out, 0)), below, own: Tree::default(), top: "" }
    }

    /// For an archive that is unpacked in an image, and must leave the folders above `folder` alone.
    pub fn within(self, folder: &'a str) -> Self {
        Self { top: folder.trim_matches('/'), ..self }
    }

    fn node(&self, path: &str) -> Option<&Node> {
        self.own.0.get(path).or_else(|| self.below.0.get(path))
    }

    fn real(&self, path: &str) -> io::Result<String> {
        let link = |path: &str| if let Node::Link(target) = self.node(path)? { Some(target.as_str()) } else { None };
        follow(path, link).ok_or_else(|| invalid(format!("the links of {path} go in a circle")))
    }

    /// The path with the links among its folders followed.
    pub fn place(&self, path: &str) -> io::Result<String> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if name.is_empty() || name.starts_with(".wh.") {
            return Err(invalid(format!("a layer cannot hold a file named `{path}`")));
        }
        Ok(format!("{}/{name}", self.real(folder)?).trim_start_matches('/').to_owned())
    }

    /// What is at a path, in this layer or below it.
    pub fn existing(&self, path: &str) -> io::Result<Option<&Node>> {
        Ok(self.node(&self.place(path)?))
    }

    pub fn has_written(&self, path: &str) -> io::Result<bool> {
        Ok(self.own.0.contains_key(&self.place(path)?))
    }

    fn real_folder(&mut self, path: &str, new: Access) -> io::Result<()> {
        match self.own.0.get(path) {
            Some(Node::Folder(_)) => return Ok(()),
            Some(_) => return Err(invalid(format!("/{path} is both a file and a folder"))),
            None => {}
        }
        self.own.0.insert(path.to_owned(), Node::Folder(new));
        if !is_below(path, self.top) {
            return Ok(());
        }
        let mut header = Stat { access: new, time: EPOCH }.header(tar::EntryType::Directory, 0);
        self.archive.append_data(&mut header, format!("{path}/"), io::empty())
    }

    fn access_below(&self, path: &str) -> Option<Access> {
        if let Node::Folder(access) = self.below.0.get(path)? { Some(*access) } else { None }
    }

    fn folders_above(&mut self, real: &str) -> io::Result<()> {
        ancestors(real)
            .try_for_each(|folder| self.real_folder(folder, self.access_below(folder).unwrap_or(Access::FOLDER)))
    }

    /// A folder, whose owner and mode `access` makes of those that it has below.
    pub fn folder_with(&mut self, path: &str, access: impl FnOnce(Option<Access>) -> Access) -> io::Result<()> {
        let real = self.real(path)?;
        self.folders_above(&real)?;
        if real.is_empty() { Ok(()) } else { self.real_folder(&real, access(self.access_below(&real))) }
    }

    /// As `mkdir -p`.
    pub fn folder(&mut self, path: &str) -> io::Result<()> {
        self.folder_with(path, |below| below.unwrap_or(Access::FOLDER))
    }

    /// The name for a new entry, or `None` if the path is taken.
    fn enter(&mut self, path: &str, node: Node) -> io::Result<Option<String>> {
        let real = self.place(path)?;
        if self.own.0.contains_key(&real) {
            return Ok(None);
        }
        self.folders_above(&real)?;
        self.own.0.insert(real.clone(), node);
        Ok(Some(real))
    }

    /// Returns where in the archive the bytes start, if they were written.
    pub fn file(&mut self, path: &str, stat: Stat, size: u64, bytes: impl Read) -> io::Result<Option<u64>> {
        self.enter(path, Node::File)?.map(|name| self.append_file(&name, stat, size, bytes)).transpose()
    }

    fn append_file(&mut self, name: &str, stat: Stat, size: u64, bytes: impl Read) -> io::Result<u64> {
        let mut bytes = BufReader::with_capacity(size.clamp(1, 256 << 10) as usize, bytes.take(size.saturating_add(1)));
        self.archive.append_data(&mut stat.header(tar::EntryType::Regular, size), name, &mut bytes)?;
        if bytes.get_ref().limit() != 1 {
            return Err(invalid(format!("/{name} has another size than its archive says")));
        }
        Ok(self.archive.get_ref().1 - size.next_multiple_of(512))
    }

    pub fn bytes(&mut self, path: &str, stat: Stat, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.file(path, stat, bytes.as_ref().len() as u64, bytes.as_ref()).map(drop)
    }

    fn append_link(&mut self, mut header: tar::Header, name: &str, target: &str) -> io::Result<()> {
        // Only a long target is left to the tar crate, which would tidy one such as `.././a`.
        match header.set_link_name_literal(target) {
            Ok(()) => self.archive.append_data(&mut header, name, io::empty()),
            Err(_) => self.archive.append_link(&mut header, name, target),
        }
    }

    pub fn link(&mut self, path: &str, stat: Stat, target: &str) -> io::Result<()> {
        let header = Stat { access: Access { mode: 0o777, ..stat.access }, ..stat }.header(tar::EntryType::Symlink, 0);
        self.enter(path, Node::Link(target.to_owned()))?.map_or(Ok(()), |name| self.append_link(header, &name, target))
    }

    pub fn hard_link(&mut self, path: &str, stat: Stat, target: &str) -> io::Result<()> {
        let target = self.place(target)?;
        let node = self.own.0.get(&target).filter(|node| matches!(node, Node::File | Node::Link(_))).cloned();
        let node = node.ok_or_else(|| invalid(format!("{path} is a hard link to a file that its layer lacks")))?;
        let header = stat.header(tar::EntryType::Link, 0);
        self.enter(path, node)?.map_or(Ok(()), |name| self.append_link(header, &name, &target))
    }

    /// A file, link or pipe of another archive. `place` gives the path of a hard link's target.
    pub fn copy(
        &mut self,
        path: &str,
        stat: Stat,
        entry: &mut tar::Entry<impl Read>,
        place: &dyn Fn(&str) -> String,
    ) -> io::Result<()> {
        let target = entry.link_name_bytes().map(|target| String::from_utf8(target.into_owned()));
        let target =
            target.transpose().map_err(|_| invalid(format!("{path} is a link to a name that is not UTF-8")))?;
        match (entry.header().entry_type(), target) {
            (tar::EntryType::Symlink, Some(target)) => self.link(path, stat, &target),
            (tar::EntryType::Link, Some(target)) => {
                self.hard_link(path, stat, &place(&super::inner_path(target.as_bytes())?))
            }
            (tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse, _) => {
                let Some(name) = self.enter(path, Node::File)? else { return Ok(()) };
                let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
                if let Some(own) = extensions.find(|own| own.key() == Ok(CAPABILITIES)) {
                    self.archive.append_pax_extensions([(CAPABILITIES, own.value_bytes())])?;
                }
                self.append_file(&name, stat, entry.size(), entry).map(drop)
            }
            (kind @ tar::EntryType::Fifo, _) => self
                .enter(path, Node::File)?
                .map_or(Ok(()), |name| self.archive.append_data(&mut stat.header(kind, 0), name, io::empty())),
            _ => Err(invalid(format!("{path} is no file, folder or link"))),
        }
    }

    /// Takes a path out of the layers below.
    pub fn remove(&mut self, path: &str) -> io::Result<()> {
        let Some(real) = self.enter(path, Node::Removed)? else { return Ok(()) };
        let (folder, name) = real.split_at(real.rfind('/').map_or(0, |slash| slash + 1));
        self.archive.append_data(&mut tar_header(0, 0), format!("{folder}.wh.{name}"), io::empty())
    }

    /// Returns all that was written.
    pub fn finish(mut self) -> io::Result<Tree> {
        self.archive.finish()?;
        Ok(self.own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_go_through_links_and_folders_keep_their_owners() {
        let own = Access { mode: 0o700, uid: 7, gid: 8 };
        let below = Tree([("me".into(), Node::Link("/home/me".into())), ("home/me".into(), Node::Folder(own))].into());
        let mut bytes = Vec::new();
        let mut writer = LayerWriter::new(&mut bytes, &below);
        let start = writer.file("/me/a/b", Stat::plain(0o644), 5, &b"first"[..]).unwrap().unwrap() as usize;
        assert_eq!(writer.file("home/me/a/b", Stat::plain(0o644), 0, io::empty()).unwrap(), None);
        writer.finish().unwrap();
        assert_eq!(&bytes[start..][..5], b"first");
        let mut read = Tree::default();
        read.apply_archive(&bytes[..]).unwrap();
        assert_eq!(read.0.keys().collect::<Vec<_>>(), ["home", "home/me", "home/me/a", "home/me/a/b"]);
        assert_eq!(read.0["home/me"], Node::Folder(own));
    }

    #[test]
    fn a_wrong_size_a_whiteouts_name_and_a_file_as_a_folder_are_refused() {
        let (mut out, below, stat) = (io::sink(), Tree::default(), Stat::plain(0o644));
        let mut writer = LayerWriter::new(&mut out, &below);
        assert!(writer.file("short", stat, 2, &b"1"[..]).is_err());
        assert!(writer.file("long", stat, 0, &b"1"[..]).is_err());
        assert!(writer.bytes("etc/.wh.passwd", stat, "").is_err());
        assert!(writer.bytes("long/inner", stat, "").is_err());
    }
}
