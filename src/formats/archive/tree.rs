//! The shape of a file system: its folders and links, which decide where a layer's files end up.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use crate::model::limits;

/// As in Linux.
const LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    pub uid: u64,
    pub gid: u64,
}

impl Access {
    pub const FOLDER: Self = Self::of_root(0o755);

    pub const fn of_root(mode: u32) -> Self {
        Self { mode, uid: 0, gid: 0 }
    }

    pub fn of(header: &tar::Header) -> io::Result<Self> {
        Ok(Self { mode: header.mode()? & 0o7777, uid: header.uid()?, gid: header.gid()? })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Folder(Access),
    Link(String),
    File,
    /// In a layer, a path that it takes out of those below.
    Removed,
}

/// By path, without a leading slash.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tree(pub BTreeMap<String, Node>);

/// The folders above a path, from the top down.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

pub fn is_below(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Tree {
    pub fn link(&self, path: &str) -> Option<&str> {
        if let Node::Link(target) = self.0.get(path)? { Some(target) } else { None }
    }

    /// What a path leads to.
    pub fn at(&self, path: &str) -> Option<&Node> {
        const TOP: Node = Node::Folder(Access::FOLDER);
        let real = follow(path, |path| self.link(path))?;
        if real.is_empty() { Some(&TOP) } else { self.0.get(&real) }
    }

    pub fn is_folder(&self, path: &str) -> bool {
        matches!(self.at(path), Some(Node::Folder(_)))
    }

    pub fn without_files(mut self) -> Self {
        self.0.retain(|_, node| *node != Node::File);
        self
    }

    /// Lays a layer over it.
    pub fn apply(&mut self, layer: &Self) {
        for (path, node) in &layer.0 {
            if !matches!(node, Node::Folder(_)) && matches!(self.0.remove(path), Some(Node::Folder(_))) {
                self.clear(path);
            }
            if *node != Node::Removed {
                self.0.insert(path.clone(), node.clone());
            }
        }
    }

    fn clear(&mut self, folder: &str) {
        // `0` follows `/`.
        self.0.extract_if(format!("{folder}/")..format!("{folder}0"), |_, _| true).for_each(drop);
    }

    /// Lays a layer's tar archive over it.
    pub fn apply_archive(&mut self, archive: impl Read) -> io::Result<()> {
        let mut layer = Self::default();
        for entry in tar::Archive::new(limits::capped(archive, limits::LAYER_BYTES)).entries()? {
            let entry = entry?;
            let path = super::inner_path(&entry.path_bytes())?;
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            let (path, node) = match (name.strip_prefix(".wh."), entry.header().entry_type(), entry.link_name_bytes()) {
                (Some(".wh..opq"), ..) => {
                    self.clear(folder.trim_end_matches('/'));
                    continue;
                }
                (Some(name), ..) => (format!("{folder}{name}"), Node::Removed),
                (_, tar::EntryType::Directory, _) => (path, Node::Folder(Access::of(entry.header())?)),
                (_, tar::EntryType::Symlink, Some(to)) => (path, Node::Link(String::from_utf8_lossy(&to).into_owned())),
                _ => (path, Node::File),
            };
            layer.0.insert(path, node);
            if layer.0.len() > limits::PATHS {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
        }
        self.apply(&layer);
        Ok(())
    }

    /// All that writing into these folders would take from it: the links on the way, and the folders that are not
    /// root's usual ones. It is empty for most, so most layers are the same on any base.
    pub fn unusual_paths_to<'a>(&self, folders: impl IntoIterator<Item = &'a str>) -> BTreeMap<String, Node> {
        let met = std::cell::RefCell::new(BTreeMap::new());
        for folder in folders.into_iter().collect::<BTreeSet<_>>() {
            follow(folder, |path| {
                let node = self.0.get(path).filter(|node| **node != Node::Folder(Access::FOLDER))?;
                met.borrow_mut().insert(path.to_owned(), node.clone());
                self.link(path)
            });
        }
        met.into_inner()
    }

    /// The same for a folder and anything in it.
    pub fn unusual_paths_to_and_in(&self, folder: &str) -> BTreeMap<String, Node> {
        let real = follow(folder, |path| self.link(path));
        let inner = self.0.keys().filter(|path| real.as_ref().is_some_and(|real| is_below(path, real)));
        self.unusual_paths_to(inner.map(String::as_str).filter(|path| self.is_folder(path)).chain([folder]))
    }
}

/// Follows the links of a path as the kernel does. `link` gives the target of a path that is one.
pub fn follow<'a>(path: &str, link: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let (mut done, mut links) = (String::new(), 0);
    let mut pending: Vec<&str> = path.rsplit('/').collect();
    while let Some(part) = pending.pop() {
        let above = done.len();
        match part {
            "" | "." => continue,
            ".." => done.truncate(done.rfind('/').unwrap_or(0)),
            _ => {
                done.extend([if above == 0 { "" } else { "/" }, part]);
                if let Some(target) = link(&done) {
                    links += 1;
                    (links <= LINKS).then_some(())?;
                    done.truncate(if target.starts_with('/') { 0 } else { above });
                    pending.extend(target.rsplit('/'));
                }
            }
        }
    }
    Some(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(nodes: &[(&str, Node)]) -> Tree {
        Tree(nodes.iter().map(|(path, node)| ((*path).to_owned(), node.clone())).collect())
    }

    #[test]
    fn a_link_in_place_of_a_folder_takes_all_in_it_and_nothing_beside_it() {
        let folder = Node::Folder(Access::FOLDER);
        let mut all = tree(&[("a", folder.clone()), ("a/b", folder.clone()), ("a.b", folder.clone()), ("c", folder)]);
        all.apply(&tree(&[("a", Node::Link("a.b".to_owned())), ("c", Node::Removed)]));
        assert_eq!(all.0.keys().collect::<Vec<_>>(), ["a", "a.b"]);
    }

    #[test]
    fn only_links_and_unusual_folders_on_the_way_bear_on_a_layer() {
        let (usual, own) = (Node::Folder(Access::FOLDER), Node::Folder(Access { mode: 0o700, uid: 7, gid: 7 }));
        let all =
            tree(&[("home", usual), ("home/me", own.clone()), ("me", Node::Link("home/me".to_owned())), ("x", own)]);
        assert!(all.unusual_paths_to(["/opt/venv", "/home/other"]).is_empty());
        assert_eq!(all.unusual_paths_to(["/me/venv"]).keys().collect::<Vec<_>>(), ["home/me", "me"]);
    }
}
