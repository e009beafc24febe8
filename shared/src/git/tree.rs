//! One tree object, and lookups by path through many.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::ops::Range;

use super::{Kind, Mode, ObjectId, Objects, Result, Version, malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    File(Version),
    Folder(ObjectId),
    Submodule,
}

impl Node {
    pub fn file(self) -> Option<Version> {
        if let Self::File(version) = self { Some(version) } else { None }
    }

    pub fn folder(self) -> Option<ObjectId> {
        if let Self::Folder(id) = self { Some(id) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub node: Node,
}

impl Entry<'_> {
    /// Git sorts a folder as if its name ended in a slash.
    pub fn order(&self, other: &Self) -> Ordering {
        compare(self.name, self.node.folder().is_some(), other.name, other.node.folder().is_some())
    }

    pub(super) fn write_to(&self, tree: &mut Vec<u8>) -> Result<()> {
        let (mode, id) = match self.node {
            Node::File(Version { mode: Mode::File, id }) => ("100644 ", id),
            Node::File(Version { mode: Mode::Executable, id }) => ("100755 ", id),
            Node::File(Version { mode: Mode::Link, id }) => ("120000 ", id),
            Node::Folder(id) => ("40000 ", id),
            Node::Submodule => return Err(malformed("a tree holds a submodule")),
        };
        for part in [mode.as_bytes(), self.name, b"\0", &id.0] {
            tree.extend_from_slice(part);
        }
        Ok(())
    }
}

fn compare(left: &[u8], left_is_folder: bool, right: &[u8], right_is_folder: bool) -> Ordering {
    let common = left.len().min(right.len());
    let next = |name: &[u8], is_folder: bool| name.get(common).copied().or(is_folder.then_some(b'/'));
    left[..common].cmp(&right[..common]).then_with(|| next(left, left_is_folder).cmp(&next(right, right_is_folder)))
}

#[derive(Default)]
pub struct Tree {
    data: Vec<u8>,
    entries: Vec<(Range<usize>, Node)>,
}

impl Tree {
    pub fn load(objects: &dyn Objects, id: ObjectId) -> Result<Self> {
        let data = objects.read(Kind::Tree, id)?;
        let mut entries = Vec::new();
        let mut at = 0;
        while at < data.len() {
            let (name, node) = parse_entry(&data, at).ok_or_else(|| malformed(format!("tree {id} is malformed")))?;
            at = name.end + 21;
            entries.push((name, node));
        }
        Ok(Self { data, entries })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries.iter().map(|(name, node)| Entry { name: &self.data[name.clone()], node: *node })
    }

    /// This tree's data, with a folder of the given id in place of what `name` is. The empty tree removes the name.
    pub fn replacing(&self, name: &[u8], folder: ObjectId) -> Result<Vec<u8>> {
        let replacement = (folder != ObjectId::EMPTY_TREE).then_some(Entry { name, node: Node::Folder(folder) });
        let mut entries: Vec<_> = self.entries().filter(|entry| entry.name != name).chain(replacement).collect();
        entries.sort_by(Entry::order);
        Self::encode(&entries)
    }

    /// The data of a tree. The entries are in order.
    pub fn encode(entries: &[Entry]) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        entries.iter().try_for_each(|entry| entry.write_to(&mut data)).map(|()| data)
    }

    pub fn get(&self, name: &[u8]) -> Option<Node> {
        [false, true].into_iter().find_map(|is_folder| {
            let found = self.entries.binary_search_by(|(other, node)| {
                compare(&self.data[other.clone()], node.folder().is_some(), name, is_folder)
            });
            found.ok().map(|index| self.entries[index].1)
        })
    }
}

fn parse_entry(data: &[u8], start: usize) -> Option<(Range<usize>, Node)> {
    let space = start + data[start..].iter().position(|&byte| byte == b' ')?;
    let nul = space + data[space..].iter().position(|&byte| byte == 0)?;
    let id = ObjectId(data.get(nul + 1..nul + 21)?.try_into().ok()?);
    let node = match &data[start..space] {
        b"100644" | b"100664" => Node::File(Version { mode: Mode::File, id }),
        b"100755" => Node::File(Version { mode: Mode::Executable, id }),
        b"120000" => Node::File(Version { mode: Mode::Link, id }),
        b"40000" => Node::Folder(id),
        b"160000" => Node::Submodule,
        _ => return None,
    };
    Some((space + 1..nul, node))
}

/// Looks paths up in one root tree, reading each folder once.
pub struct Snapshot {
    root: ObjectId,
    trees: HashMap<ObjectId, Tree>,
}

impl Snapshot {
    pub fn new(root: ObjectId) -> Self {
        Self { root, trees: HashMap::new() }
    }

    pub fn root(&self) -> ObjectId {
        self.root
    }

    /// The empty path is the root.
    pub fn node(&mut self, objects: &dyn Objects, path: &str) -> Result<Option<Node>> {
        let mut node = Some(Node::Folder(self.root));
        for name in path.split_terminator('/') {
            let Some(Node::Folder(id)) = node else { return Ok(None) };
            node = self.tree(objects, id)?.get(name.as_bytes());
        }
        Ok(node)
    }

    pub fn folder(&mut self, objects: &dyn Objects, path: &str) -> Result<Option<&Tree>> {
        self.node(objects, path)?.and_then(Node::folder).map(|id| self.tree(objects, id)).transpose()
    }

    fn tree(&mut self, objects: &dyn Objects, id: ObjectId) -> Result<&Tree> {
        Ok(match self.trees.entry(id) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(new) => new.insert(Tree::load(objects, id)?),
        })
    }

    pub fn file(&mut self, objects: &dyn Objects, path: &str) -> Result<Option<Version>> {
        Ok(self.node(objects, path)?.and_then(Node::file))
    }
}
