//! From a staged file to its place in the folder: record, swap, flush.
//!
//! Workers flush. Only the swap itself, one rename, is made here, between two looks at the engine's state.

use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use ws_shared::git::{Kind, Mode, Objects};
use ws_shared::moves::in_moved_folder;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::Engine;
use crate::folder::ignore::folder_ruled_by;
use crate::folder::{Place, Slot, Staged, is_absent};
use crate::state::{Displaced, Entry, Form, SwapRecord};
use crate::sync::commands::waits::Writer;
use crate::sync::context::Disk;
use crate::sync::detect::volumes;
use crate::sync::incoming::landing::{Blocker, Wish};
use crate::sync::incoming::plan::Swap;
use crate::sync::incoming::stage::Staging;
use crate::sync::incoming::swaps::{Fate, Swaps};

/// The engine answers others between so many swaps.
const SWAPS_AT_ONCE: usize = 1000;

/// What has been done so far with the swaps that were staged together.
#[derive(Default)]
struct Made {
    /// Each with whether its path is at the head.
    swaps: Vec<(Slot, WsPath, bool)>,
    deleted: Vec<WsPath>,
    renamed: Vec<(WsPath, WsPath)>,
}

fn blocker_for(error: &io::Error) -> Blocker {
    match error.kind() {
        io::ErrorKind::CrossesDevices => Blocker::Volume,
        kind if kind == io::ErrorKind::AlreadyExists || is_absent(error) => Blocker::Obstacle,
        _ => Blocker::Failed(format!("it cannot be replaced: {error}")),
    }
}

pub(super) fn written_again() -> Problem {
    Problem::failed("it was written again meanwhile", "stop what writes it, and try again")
}

impl Engine {
    pub(super) fn record(&mut self, staged: impl Iterator<Item = (Staging, io::Result<Option<Entry>>)>) {
        let mut swaps = Vec::new();
        for (Staging { slot, swap, .. }, entry) in staged {
            self.swaps.end_copy(slot);
            match entry {
                Ok(entry) => {
                    let is_first = !self.has_scanned() || self.is_first_attach && swap.basis.entry.is_none();
                    self.swaps.record(slot, &swap, entry, is_first);
                    swaps.push((slot, swap));
                }
                Err(error) => self.block(&swap.path, Blocker::Failed(format!("it cannot be written: {error}"))),
            }
        }
        if !swaps.is_empty() {
            self.offload(
                "flush records",
                |disk| Ok(disk.log.flush()?),
                |engine, ()| engine.swap_all(swaps.into_iter(), Made::default()),
            );
        }
    }

    fn swap_all(&mut self, mut swaps: std::vec::IntoIter<(Slot, Swap)>, mut made: Made) -> Result<()> {
        let some: Vec<_> = swaps.by_ref().take(SWAPS_AT_ONCE).collect();
        let ruled = self.folders_ruled_by(some.iter().map(|(_, swap)| swap))?;
        let has_kept_private = self.detector.keep_private(&self.cx, &ruled);
        self.arrivals.note_used_conflict_copies(&self.cx);
        // After a crash, a record is judged against the state as it is stored.
        self.commit()?;
        if has_kept_private {
            self.cx.disk.log.flush()?;
        }
        self.cx.check_in_place()?;
        for (slot, swap) in &some {
            if swap.new.is_some() && !swap.discards() {
                made.renamed.extend(self.rename_folders_for(&swap.path)?);
            }
            if self.swap(*slot, swap)? {
                made.deleted.extend(swap.new.is_none().then(|| swap.path.clone()));
                made.swaps.push((*slot, swap.path.clone(), swap.is_final()));
            }
        }
        if swaps.len() == 0 {
            self.clear_up_after(&made)?;
        }
        self.detector.drop_needless_private(&self.cx, &ruled);
        if some.iter().any(|(_, swap)| swap.discards()) {
            volumes::review(&mut self.cx, &[]);
        }
        self.batch.note_progress(self.cx.now());
        // At once, since the slots could not tell what was made if `.ws` were removed.
        self.commit()?;
        if swaps.len() > 0 {
            self.offload("yield", |_| Ok(()), |engine, ()| engine.swap_all(swaps, made));
        } else if !made.swaps.is_empty() {
            let made = made.swaps;
            let flush =
                |disk: &Disk| Ok(disk.folder.flush_names(made.iter().map(|(_, path, _)| path)).map(|()| made)?);
            self.offload("flush swaps", flush, |engine, made| {
                for (slot, path, is_at_head) in made {
                    engine.swaps.remove(slot);
                    engine.end_landing(&path, is_at_head);
                }
                Ok(())
            });
        }
        Ok(())
    }

    /// Only now are emptied folders removed, as one may have been about to be renamed.
    fn clear_up_after(&mut self, Made { deleted, renamed, .. }: &Made) -> Result<()> {
        for path in deleted {
            let now = renamed.iter().find_map(|(from, to)| in_moved_folder(path, from, to));
            self.cx.folder().prune(now.as_ref().unwrap_or(path));
        }
        if !deleted.is_empty() {
            self.landing.retry_now();
        }
        self.look_at_renamed(renamed)
    }

    /// Where these swaps may change what is ignored. A database's log is ignored only while the database is there.
    fn folders_ruled_by<'a>(&self, swaps: impl Iterator<Item = &'a Swap>) -> Result<BTreeSet<String>> {
        let mut folders = BTreeSet::new();
        for Swap { path, basis, .. } in swaps {
            let is_large = self.cx.pointer(basis.entry.map(|entry| entry.version))?.is_some();
            let of_database = (is_large && self.cx.folder().has_companion(path)).then(|| path.split().0);
            folders.extend(folder_ruled_by(path).or(of_database).map(String::from));
        }
        Ok(folders)
    }

    /// Returns whether it was made.
    fn swap(&mut self, slot: Slot, swap: &Swap) -> Result<bool> {
        let (path, Some(record)) = (&swap.path, self.swaps.get(slot).cloned()) else { return Ok(false) };
        if let Some(Wish::Discard(stamp)) = swap.basis.wish
            && self.landing.wish_for(path) == swap.basis.wish
            && self.cx.stat(path).filter(|_| swap.on_disk.is_some()).map(|stat| stat.stamp_of_content()) != stamp
        {
            self.landing.give_up(path, written_again());
        }
        if self.basis(path)? != swap.basis {
            self.cancel(slot, swap);
            self.end_landing(path, false);
            return Ok(false);
        }
        let was_unread = self.cx.folder().is_unread(path);
        if self.arrivals.after(&self.cx, &record, was_unread).is_some_and(|arrival| arrival.landed.unread) {
            self.cx.folder().watch_for_read(path, Place::Slot(slot));
        }
        if let Err(error) = Swaps::make(&self.cx, slot, &record)? {
            self.cx.folder().forget_reads(path);
            if was_unread {
                self.cx.folder().watch_for_read(path, Place::Path(path));
            }
            // An exchange in steps may have failed half way.
            let is_there = |new: Entry| self.cx.stat(path).is_some_and(|stat| stat.stamp_across_rename() == new.stamp);
            if Swaps::fate(&self.cx, slot, &record)? != Fate::Made
                || record.old.is_none() && !record.new.is_some_and(is_there)
            {
                self.cancel(slot, swap);
                self.block(path, blocker_for(&error));
                return Ok(false);
            }
        }
        self.take_swapped(slot, &record, was_unread)?;
        self.landing.grant(path);
        if swap.discards() {
            self.detector.forget(path.as_str());
            self.detector.look_again(&self.cx, path)?;
            if swap.basis.entry.is_some_and(|old| old.form == Form::Content) {
                self.landing.wish(path, Wish::KeepContent);
            }
        } else if self.has_scanned()
            && swap.on_disk.is_none()
            && path.ancestors().any(|folder| self.detector.ignored().contains_key(folder))
        {
            self.detector.follow_among_ignored(&self.cx, path);
            self.detector.look_again(&self.cx, path)?;
        }
        Ok(true)
    }

    fn cancel(&mut self, slot: Slot, swap: &Swap) {
        if let Some(pointer) = swap.content {
            // Or else each retry would download it again.
            self.cx.folder().link_slot(slot, &self.cx.disk.cache.path(pointer)).ok();
        }
        self.swaps.remove(slot);
        self.tidy.throw_away([slot]);
    }

    /// Takes in a swap that was made, just now or before a restart. `was_unread` is of the file that it displaced.
    fn take_swapped(&mut self, slot: Slot, record: &SwapRecord, was_unread: bool) -> Result<()> {
        let (SwapRecord { path, old, new, .. }, now) = (record, self.cx.now());
        self.detector.forget_private(path);
        self.withdrawn.forget(path);
        self.rollbacks.remove(path);
        let target = self.queue.diverted().get(path).unwrap_or(path).clone();
        if old.map(|old| old.version) != new.map(|new| new.version) {
            self.queue.undivert(path);
        }
        if old.map(|old| old.version) != new.map(|new| new.version) || record.discards {
            self.waits.note(path, new.is_some(), if record.discards { Writer::Here } else { Writer::Elsewhere });
        }
        // RACE: a write may have come between the last look and the swap, and nobody has given that up.
        let is_written = |old: Entry| matches!(self.cx.folder().stat(Place::Slot(slot)), Ok(Some(stat)) if stat.stamp_across_rename() != old.stamp);
        let (was_overtaken, was_known) =
            (record.discards && old.is_some_and(is_written), self.cx.entry(path).is_some());
        match *old {
            Some(_) if record.discards && !was_overtaken => self.tidy.throw_away([slot]),
            Some(entry) => {
                let landed = self.arrivals.landed(path, was_unread, now);
                self.displaced.keep(slot, Displaced { path: path.clone(), target, entry, landed, since: now });
            }
            None => {}
        }
        let (arrival, stat) = (self.arrivals.after(&self.cx, record, was_unread), self.swaps.index(&mut self.cx, slot));
        self.arrivals.record(&self.cx, path, arrival, stat);
        if was_overtaken {
            self.landing.give_up(path, written_again());
        }
        // It descends from no version, so it cannot be merged as a late write.
        if was_overtaken && !was_known { self.rescue(slot) } else { Ok(()) }
    }

    /// `.ws` was removed, and its database was put back. Whatever took it may have taken files too, and they come back.
    pub(super) fn recover_from_removal(&mut self) -> Result<()> {
        self.swaps.forget_unmade();
        self.put_rules_back()?;
        let (state, folder) = (&mut self.cx.state, &self.cx.disk.folder);
        state.index.retain(|path, _| !matches!(folder.stat(Place::Path(path)), Ok(None)));
        state.meta.put_back = Some(self.cx.host.now());
        self.commit()?;
        Ok(self.cx.state.files.forget_putting_back()?)
    }

    /// They cannot wait to land like other files: the first scan would find what they ignore, and publish it.
    fn put_rules_back(&mut self) -> Result<()> {
        let is_missing_rule = |(path, entry): &(&WsPath, &Entry)| {
            folder_ruled_by(path).is_some() && !entry.version.is_link() && self.cx.stat(path).is_none()
        };
        let missing: Vec<_> = self
            .cx
            .state
            .index
            .iter()
            .filter(is_missing_rule)
            .map(|(path, entry)| (path.clone(), entry.version))
            .collect();
        for (path, version) in &missing {
            let (slot, blob) = (self.cx.state.next_slot(), self.cx.state.objects.read(Kind::Blob, version.id)?);
            let folder = self.cx.folder();
            folder.clear_slot(slot);
            folder.stage_file(slot, Staged::Copy(&mut blob.as_slice()), version.mode == Mode::Executable, None)?;
            folder.flush_slots(&[slot])?;
            // If something is in its way, it lands later.
            folder.create(slot, path).ok();
        }
        Ok(self.cx.folder().flush_names(missing.iter().map(|(path, _)| path))?)
    }

    pub(super) fn recover_swaps(&mut self) -> Result<()> {
        let mut made = Vec::new();
        for slot in self.swaps.slots() {
            let Some(record) = self.swaps.get(slot).cloned() else { continue };
            let fate = Swaps::fate(&self.cx, slot, &record)?;
            match fate {
                Fate::NotMade | Fate::MadeAndIndexed => {}
                Fate::Made => {
                    let was_unread = self.arrivals.was_unread(&record.path, self.cx.folder().stat(Place::Slot(slot))?);
                    self.take_swapped(slot, &record, was_unread)?;
                }
                Fate::Undone => {
                    let before = record.undo.and_then(|undo| undo.entry);
                    self.cx.set_entry(&record.path, before.map(|entry| Entry::unverified(entry.version, entry.form)));
                    self.displaced.remove(slot);
                    self.arrivals.forget(&self.cx, &record.path);
                }
            }
            made.extend(matches!(fate, Fate::Made | Fate::MadeAndIndexed).then_some(record.path));
            self.swaps.remove(slot);
        }
        self.cx.folder().flush_names(made.iter())?;
        self.tidy.throw_away(self.cx.folder().slots()?.into_iter().filter(|slot| !self.displaced.has(*slot)));
        Ok(())
    }
}
