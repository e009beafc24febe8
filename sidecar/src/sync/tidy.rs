//! Keeping `.ws` bounded.

use std::collections::HashSet;
use std::fs::File;

use anyhow::Result;
use ws_shared::git::Version;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::lfs::pointer::ContentHash;

use super::context::Context;
use crate::folder::Slot;

const SMALLEST_COLLECTION: u64 = 2 << 20;

#[derive(Default)]
pub struct Tidy {
    /// Slots to clear once the state that no longer names them is flushed.
    trash: Vec<Slot>,
    /// How many reports the engine had taken when the cache was last listed. Only a job adds to the cache.
    listed_after: Option<u64>,
    looked_after: Option<u64>,
    /// What the last sweep left in the cache for a good while.
    kept: HashSet<ContentHash>,
}

impl Tidy {
    pub fn throw_away(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.trash.extend(slots);
    }

    pub fn take_trash(&mut self, is_free: impl Fn(Slot) -> bool) -> Vec<Slot> {
        self.trash.extract_if(.., |slot| is_free(*slot)).collect()
    }

    /// For when something that needed content has expired.
    pub fn forget_sweep(&mut self) {
        (self.listed_after, self.kept) = Default::default();
    }

    /// For a look at the cache that is of use only if a report has come since the last.
    pub fn once_after<T: Default>(&mut self, reports: u64, look: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.looked_after.replace(reports) == Some(reports) { Ok(T::default()) } else { look() }
    }

    /// Removes the content that no needed version names. With `is_passing`, the needs end soon, so the next sweep looks
    /// again. Returns files to drop on a worker.
    pub fn sweep_cache(
        &mut self,
        cx: &Context,
        reports: u64,
        is_passing: bool,
        needed: impl FnOnce() -> Result<Vec<Version>>,
    ) -> Result<Vec<File>> {
        if self.listed_after.replace(reports) == Some(reports) {
            return Ok(Vec::new());
        }
        let mut cached = cx.disk.cache.list()?;
        if cached.is_subset(&self.kept) {
            return Ok(Vec::new());
        }
        let mut wanted = HashSet::new();
        for version in needed()? {
            wanted.extend(cx.pointer(Some(version))?.map(|pointer| pointer.oid));
        }
        let files =
            cached.extract_if(|oid| !wanted.contains(oid)).filter_map(|oid| cx.disk.cache.remove(oid)).collect();
        self.kept = if is_passing { HashSet::new() } else { cached };
        Ok(files)
    }
}

/// For a first head, which replaces nothing. It spares an attach or an import a collection that would free nothing.
pub fn count_objects_as_live(cx: &mut Context) {
    let meta = &mut cx.state.meta;
    meta.bytes_after_collection +=
        std::mem::take(&mut meta.bytes_since_collection) + cx.state.objects.take_added_bytes();
}

/// Once enough was added, removes the objects that neither the head, the index nor `in_use` names.
pub fn collect_objects(cx: &mut Context, in_use: impl Iterator<Item = Version>) -> Result<()> {
    let meta = &cx.state.meta;
    if meta.bytes_since_collection <= SMALLEST_COLLECTION.max(meta.bytes_after_collection / 2) {
        return Ok(());
    }
    let indexed = cx.state.index.values().map(|entry| entry.version);
    let mut live: HashSet<_> = in_use.chain(indexed).map(|version| version.id).collect();
    let mut trees = vec![cx.head_tree()];
    while let Some(id) = trees.pop() {
        if !live.insert(id) {
            continue;
        }
        for entry in Tree::load(&cx.state.objects, id)?.entries() {
            match entry.node {
                Node::File(version) => live.extend([version.id]),
                Node::Folder(id) => trees.push(id),
                Node::Submodule => {}
            }
        }
    }
    live.extend(cx.real_trees());
    let bytes = cx.state.objects.keep_only(&live)?;
    (cx.state.meta.bytes_after_collection, cx.state.meta.bytes_since_collection) = (bytes, 0);
    Ok(())
}
