//! Keeping `.ws` bounded.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ws_shared::contract::CONTENT_MISSING;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::git::{Objects, Version};
use ws_shared::time::millis;

use super::holds::{LOCKED, UNREADABLE};
use super::{Engine, hasten, take_due};
use crate::folder::{Slot, Stamp, release_free_memory};

const SMALLEST_COLLECTION: u64 = 2 << 20;

#[derive(Default)]
pub struct Chores {
    pub due: Option<u64>,
    pub displaced_due: Option<u64>,
    /// When each displaced file was first seen as it is now. Without leases, that stands in for knowing its writers.
    pub displaced_writes: HashMap<Slot, (Stamp, u64)>,
    /// The cache may hold content that nothing needs.
    pub cache_grew: bool,
}

impl Engine {
    pub(super) fn tidy(&mut self) -> Result<()> {
        let now = self.host.now();
        if take_due(&mut self.chores.due, now) {
            self.expire_arrivals();
            self.transfers.gone.clear();
            self.chores.cache_grew = true;
            self.retry_holds(|rule| [LOCKED, UNREADABLE, CONTENT_MISSING].contains(&rule))?;
        }
        if !self.holds.is_empty() {
            hasten(&mut self.chores.due, now + millis(self.options.checkpoint));
        }
        // An answer that is on its way builds on objects that nothing here names.
        if self.link.call.is_some() {
            return Ok(());
        }
        if self.chores.cache_grew && self.transfers.is_idle() && !self.sending.is_stalled() {
            self.sweep_cache()?;
        }
        let meta = &self.state.meta;
        if meta.bytes_since_collection > SMALLEST_COLLECTION.max(meta.bytes_after_collection / 2) {
            self.collect_objects()?;
        }
        Ok(())
    }

    /// For when nothing has happened for a while: gives back the memory that the last work took.
    pub fn rest(&self) -> Result<()> {
        self.state.objects.drop_cached_pages()?;
        release_free_memory();
        Ok(())
    }

    /// For a first head, which replaces nothing. It spares an attach or an import a collection that would free nothing.
    pub(super) fn count_objects_as_live(&mut self) {
        let meta = &mut self.state.meta;
        meta.bytes_after_collection +=
            std::mem::take(&mut meta.bytes_since_collection) + self.state.objects.take_added_bytes();
    }

    /// All that a merge may yet need, apart from the head and the index.
    fn versions_in_use(&self) -> impl Iterator<Item = Version> {
        let state = &self.state;
        let edits = || state.queue.values().flat_map(|unit| &unit.edits).map(|queued| &queued.edit);
        let landed = edits().filter_map(|edit| edit.landed.as_deref());
        let landed = landed.chain(state.displaced.values().filter_map(|file| file.landed.as_deref()));
        let landed = landed.chain(state.arrivals.values().map(|arrival| &arrival.landed));
        (edits().flat_map(|edit| [edit.from, edit.to]).flatten())
            .chain(landed.flat_map(|landed| landed.earlier.iter().copied().chain(landed.before)))
            .chain(state.displaced.values().map(|file| file.entry.version))
    }

    fn sweep_cache(&mut self) -> Result<()> {
        let cached = self.cache.list()?;
        if cached.is_empty() {
            self.chores.cache_grew = false;
            return Ok(());
        }
        let mut versions: Vec<_> = self.versions_in_use().collect();
        for path in self.landing.behind.keys() {
            versions.extend(self.state.index.get(path).map(|entry| entry.version));
            versions.extend(self.head.file(&self.state.objects, path.as_str())?);
        }
        let mut needed = HashSet::new();
        for version in versions {
            needed.extend(self.state.objects.pointer(version)?.map(|pointer| pointer.oid));
        }
        self.cache.remove_unless(&cached, &needed);
        // What the queue needs now must go once it is saved. What arrivals need goes when they expire.
        self.chores.cache_grew = !self.state.queue.is_empty() || !self.state.displaced.is_empty();
        Ok(())
    }

    fn collect_objects(&mut self) -> Result<()> {
        let indexed = self.state.index.values().map(|entry| entry.version);
        let mut live: HashSet<_> = self.versions_in_use().chain(indexed).map(|version| version.id).collect();
        let mut trees = vec![self.head.root()];
        while let Some(id) = trees.pop() {
            if !live.insert(id) {
                continue;
            }
            for entry in Tree::load(&self.state.objects, id)?.entries() {
                match entry.node {
                    Node::File(version) => live.extend([version.id]),
                    Node::Folder(id) => trees.push(id),
                    Node::Submodule => {}
                }
            }
        }
        let bytes = self.state.objects.keep_only(&live)?;
        (self.state.meta.bytes_after_collection, self.state.meta.bytes_since_collection) = (bytes, 0);
        Ok(())
    }
}
