//! Comparing two trees, skipping the folders that they share.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use super::tree::{Entry, Node, Tree};
use super::{Error, ObjectId, Objects, Result, Version};
use crate::path::WsPath;
use crate::proto::Violation;

/// Bounds the memory of one diff: a few small trees can name billions of paths.
const MAX_DIFF_BYTES: usize = 512 << 20;
const BYTES_PER_ENTRY: usize = 96;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub path: WsPath,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

#[derive(Debug, Default)]
pub struct Diff {
    pub files: Vec<Difference>,
    /// Trees of the new side that differ from the old side's at their place, the root first.
    pub trees: Vec<ObjectId>,
    /// Entries of the new side that no project may hold. The diff does not look inside them.
    pub refused: Vec<Violation>,
}

impl Diff {
    pub fn between(objects: &dyn Objects, before: ObjectId, after: ObjectId) -> Result<Self> {
        Self::bounded(objects, before, after, MAX_DIFF_BYTES / BYTES_PER_ENTRY)
    }

    /// Fails once more than `entries` files and folders differ.
    pub fn bounded(objects: &dyn Objects, before: ObjectId, after: ObjectId, entries: usize) -> Result<Self> {
        let mut walk = Walk { objects, diff: Self::default(), entries_left: entries, bytes_left: MAX_DIFF_BYTES };
        walk.folder(None, Some(before), Some(after))?;
        Ok(walk.diff)
    }

    /// All that a holder of the old side may lack, each once.
    pub fn new_objects(&self) -> Vec<ObjectId> {
        let mut seen: std::collections::HashSet<_> =
            self.files.iter().filter_map(|file| file.before).map(|version| version.id).collect();
        let blobs = self.files.iter().filter_map(|file| file.after).map(|version| version.id);
        self.trees.iter().copied().chain(blobs).filter(|id| seen.insert(*id)).collect()
    }
}

struct Walk<'a> {
    objects: &'a dyn Objects,
    diff: Diff,
    entries_left: usize,
    bytes_left: usize,
}

impl Walk<'_> {
    fn folder(&mut self, path: Option<&WsPath>, before: Option<ObjectId>, after: Option<ObjectId>) -> Result<()> {
        if before == after {
            return Ok(());
        }
        self.diff.trees.extend(after.filter(|id| *id != ObjectId::EMPTY_TREE));
        let load = |id: Option<ObjectId>| Tree::load(self.objects, id.unwrap_or(ObjectId::EMPTY_TREE));
        let (before, after) = (load(before)?, load(after)?);
        let (mut old, mut new) = (before.entries().peekable(), after.entries().peekable());
        loop {
            let order = match (old.peek(), new.peek()) {
                (Some(old), Some(new)) => old.order(new),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return Ok(()),
            };
            let (old, new) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
            if let Some(Entry { name, .. }) = old.or(new) {
                self.entry(path, name, old.map(|entry| entry.node), new.map(|entry| entry.node))?;
            }
        }
    }

    fn entry(&mut self, folder: Option<&WsPath>, name: &[u8], old: Option<Node>, new: Option<Node>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let bytes = BYTES_PER_ENTRY + name.len() + folder.map_or(0, |folder| folder.as_str().len());
        (self.entries_left, self.bytes_left) =
            (self.entries_left.checked_sub(1).zip(self.bytes_left.checked_sub(bytes)))
                .ok_or_else(|| Error::TooLarge("it changes more files and folders than one change may".into()))?;
        let path = match WsPath::child(folder, name) {
            Ok(path) => path,
            Err(error) => {
                let shown =
                    folder.map(|folder| format!("{folder}/")).unwrap_or_default() + &String::from_utf8_lossy(name);
                self.diff.refused.extend(new.map(|_| Violation::new(shown, "name", error.to_string(), error.hint())));
                return Ok(());
            }
        };
        if new == Some(Node::Submodule) {
            let hint = "remove it with `git rm --cached`, and add its files instead";
            self.diff.refused.push(Violation::new(&path, "submodule", "it is a submodule", hint));
        }
        self.folder(Some(&path), old.and_then(Node::folder), new.and_then(Node::folder))?;
        let (before, after) = (old.and_then(Node::file), new.and_then(Node::file));
        if before != after {
            self.diff.files.push(Difference { path, before, after });
        }
        Ok(())
    }
}

/// Calls `visit` for each file under `tree`, which is at `folder`, until it breaks.
pub fn walk_files(
    objects: &dyn Objects,
    folder: Option<&WsPath>,
    tree: ObjectId,
    visit: &mut dyn FnMut(WsPath, Version) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    for entry in Tree::load(objects, tree)?.entries() {
        let flow = match (WsPath::child(folder, entry.name), entry.node) {
            (Ok(path), Node::File(version)) => visit(path, version)?,
            (Ok(path), Node::Folder(id)) => walk_files(objects, Some(&path), id, visit)?,
            _ => continue,
        };
        if flow.is_break() {
            return Ok(flow);
        }
    }
    Ok(ControlFlow::Continue(()))
}
