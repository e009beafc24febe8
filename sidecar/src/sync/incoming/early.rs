//! Writing a first attach's files while their pack is stored, so that each is inflated once. It runs on a worker.
//!
//! Nothing depends on it: `fill` writes whatever is missing here, and alone moves files into the folder.

use std::ops::ControlFlow;

use anyhow::Result;
use ws_shared::git::diff::walk_files;
use ws_shared::git::{self, ObjectId, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::proto::Usage;

use super::bulk::{self, BLOCK_BYTES, Content};
use super::received::Received;
use crate::folder::{Slot, StagedTree};
use crate::state::{Entry, Form};
use crate::sync::context::Disk;

pub struct EarlyFiles {
    pub tree: ObjectId,
    pub staged: StagedTree,
    /// In order.
    pub written: Vec<(WsPath, Entry)>,
}

/// The files, the database and its log all grow while the pack is still on disk, and a database without room is fatal.
fn room_needed(usage: Usage) -> u64 {
    usage.files.saturating_mul(BLOCK_BYTES as u64).saturating_add(usage.inline_bytes).saturating_mul(3)
}

/// None if writing early would not pay, or cannot be done.
fn staged_tree(disk: &Disk, received: &Received, number: Slot) -> Option<StagedTree> {
    let usage = received.closing().head.as_ref().and_then(|head| head.usage).unwrap_or_default();
    let has_room = disk.folder.free_bytes().ok()? >= room_needed(usage);
    // A folder with files of its own may need few of the head's.
    let is_empty = disk.folder.list("").ok()?.iter().all(|(name, _)| WsPath::child(None, name).is_err());
    (is_empty && has_room).then(|| disk.folder.staged_tree(number).ok())?
}

/// For a first attach, `first` has the tree of the head in `received`, and a free slot.
pub fn store_pack(disk: &Disk, received: &mut Received, first: Option<(ObjectId, Slot)>) -> Result<Option<EarlyFiles>> {
    let Some((tree, staged)) = first.and_then(|(tree, number)| Some((tree, staged_tree(disk, received, number)?)))
    else {
        return received.store_pack(&disk.objects, &mut |_, _| {}).map(|()| None);
    };
    let mut files = None;
    let written = bulk::write(&staged, |writers| {
        received.store_pack(&disk.objects, &mut |id, mut blob| {
            // Git puts a pack's trees before its blobs.
            let files = files.get_or_insert_with(|| files_by_blob(&disk.objects, tree).unwrap_or_default());
            let first = files.partition_point(|(version, _)| version.id < id);
            let mut alike = files[first..].iter().take_while(|(version, _)| version.id == id).peekable();
            let is_pointer = Pointer::parse(&blob).is_some();
            while let Some((version, path)) = alike.next().filter(|_| !is_pointer) {
                let content = if alike.peek().is_some() { blob.clone() } else { std::mem::take(&mut blob) };
                writers.write(path.clone(), *version, Form::Content, Content::Plain(content));
            }
        })
    })?;
    Ok(written.map(|mut written| {
        written.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        EarlyFiles { tree, staged, written }
    }))
}

/// Without links, and sorted by blob.
fn files_by_blob(objects: &dyn Objects, tree: ObjectId) -> git::Result<Vec<(Version, WsPath)>> {
    let mut files = Vec::new();
    _ = walk_files(objects, None, tree, &mut |path, version| {
        files.extend((!version.is_link()).then_some((version, path)));
        Ok(ControlFlow::Continue(()))
    })?;
    files.sort_by_key(|(version, _)| version.id);
    Ok(files)
}
