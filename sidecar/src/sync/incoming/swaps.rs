//! Exchanging staged files with those in the folder, so that a crash at any point can be told apart.
//!
//! A swap's record is flushed before the swap is made, and stays until the swap itself is flushed.

use std::collections::HashMap;
use std::io;

use anyhow::Result;
use ws_shared::git::{Mode, ObjectId, Version};
use ws_shared::lfs::pointer::Pointer;

use super::plan::Swap;
use crate::folder::sample::Urgency;
use crate::folder::{Place, Slot, Stat};
use crate::state::{Entry, Form, Source, State, Stored, SwapRecord, Table, Undo};
use crate::sync::context::Context;
use crate::sync::host::Point;
use crate::sync::outgoing::read::{Read, Reading};

pub struct Swaps {
    records: Table<Slot, SwapRecord>,
    /// Content that must stay in the cache while a worker copies it to a slot.
    copying: HashMap<Slot, Pointer>,
}

/// What a restart finds of a swap.
#[derive(PartialEq)]
pub enum Fate {
    NotMade,
    /// The index does not know yet.
    Made,
    MadeAndIndexed,
    /// A power cut undid it after the index had learned of it.
    Undone,
}

impl Swaps {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self { records: state.table("intents")?, copying: HashMap::new() })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.records
    }

    pub fn get(&self, slot: Slot) -> Option<&SwapRecord> {
        self.records.get(&slot)
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.records.keys().copied().collect()
    }

    pub fn begin_copy(&mut self, slot: Slot, pointer: Pointer) {
        self.copying.insert(slot, pointer);
    }

    pub fn end_copy(&mut self, slot: Slot) {
        self.copying.remove(&slot);
    }

    pub fn being_copied(&self) -> impl Iterator<Item = Pointer> {
        self.copying.values().copied()
    }

    pub fn record(&mut self, slot: Slot, swap: &Swap, new: Option<Entry>, is_first: bool) {
        // Discarding may take out a file that the index does not know. Its version is never used then.
        let unknown = Entry::unverified(Version { mode: Mode::File, id: ObjectId::EMPTY_BLOB }, Form::Content);
        let known = swap.basis.entry.or(new).unwrap_or(unknown);
        let old = swap.on_disk.map(|stat| Entry { stamp: stat.stamp_across_rename(), ..known });
        let (path, discards, author) = (swap.path.clone(), swap.discards(), swap.author.clone());
        self.records.insert(slot, SwapRecord { path, old, new, discards, is_first, author, undo: None });
    }

    pub fn remove(&mut self, slot: Slot) -> Option<SwapRecord> {
        self.records.remove(&slot)
    }

    /// For when the slots were lost. A swap that was made is stored at once, so the rest were not made.
    pub fn forget_unmade(&mut self) {
        self.records.retain(|_, record| record.undo.is_some());
    }

    /// The inner error is this path's alone.
    pub fn make(cx: &Context, slot: Slot, SwapRecord { path, old, new, .. }: &SwapRecord) -> Result<io::Result<()>> {
        cx.host.reached(Point::BeforeSwap(path))?;
        let result = match (old, new) {
            (Some(_), Some(_)) => cx.folder().exchange(slot, path),
            (Some(_), None) => cx.folder().displace(path, slot),
            (None, Some(_)) => cx.folder().create(slot, path),
            (None, None) => Ok(()),
        };
        cx.host.reached(Point::AfterSwap(path))?;
        Ok(result)
    }

    /// Tells the index of a swap that was made. Returns the stat of the new file, unless that was written already.
    pub fn index(&mut self, cx: &mut Context, slot: Slot) -> Option<Stat> {
        let record = self.records.get_mut(&slot)?;
        record.undo = Some(Undo { entry: cx.entry(&record.path) });
        // RACE: someone may have written the new file already. Then it must not pass for the version that landed.
        let stat =
            record.new.and_then(|new| cx.stat(&record.path).filter(|stat| stat.stamp_across_rename() == new.stamp));
        let stamp = stat.map(|stat| stat.stamp()).unwrap_or_default();
        cx.set_entry(&record.path, record.new.map(|new| Entry { stamp, ..new }));
        stat
    }

    /// Finds out from the disk what became of a swap.
    pub fn fate(cx: &Context, slot: Slot, SwapRecord { path, old, new, undo, .. }: &SwapRecord) -> Result<Fate> {
        cx.folder().complete_exchange(slot, path)?;
        let in_slot = cx.folder().stat(Place::Slot(slot))?.map(|stat| stat.stamp_across_rename());
        let is_in_slot = |entry: &Option<Entry>| entry.is_some_and(|entry| Some(entry.stamp) == in_slot);
        if undo.is_some() {
            let is_back = |old: Entry| cx.stat(path).is_some_and(|stat| stat.stamp_across_rename() == old.stamp);
            let is_undone = is_in_slot(new) || new.is_none() && in_slot.is_none() && old.is_some_and(is_back);
            return Ok(if is_undone { Fate::Undone } else { Fate::MadeAndIndexed });
        }
        let is_made = match (old, new, in_slot) {
            (None, _, in_slot) => in_slot.is_none(),
            (Some(_), _, None) => false,
            (Some(_), None, Some(_)) => true,
            _ if is_in_slot(old) || is_in_slot(new) => is_in_slot(old),
            // Written to since, or the whole folder was copied, which changes every stamp.
            (Some(_), Some(new), Some(_)) => {
                let (source, path, known) = (Source::Displaced(slot), path.clone(), Some(*new));
                let read = Read { source, path, known, at_head: None, urgency: Urgency::Now, seems_open: false };
                !matches!(
                    read.run(&cx.disk, &cx.settings)?,
                    Reading::Found { entry, .. } if (entry.version, entry.form) == (new.version, new.form)
                )
            }
        };
        Ok(if is_made { Fate::Made } else { Fate::NotMade })
    }
}
