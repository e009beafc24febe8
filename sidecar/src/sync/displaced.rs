//! Files that a landing took out of the folder. A write that still reaches one is one more edit.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::rebase::Edit;
use ws_shared::time::millis;

use super::reading::Reading;
use super::{Engine, hasten, take_due};
use crate::folder::sample::Urgency;
use crate::folder::{Place, Slot};
use crate::state::{Displaced, Entry, QueuedEdit, Source};

/// RACE: an open that found the file before the swap may not count as a writer yet. This outlasts it.
const SHORTEST_STAY: u64 = 250;
const REVIEW: u64 = 1000;
/// Where nothing can tell whether a writer is left, time must do.
const STAY_WITHOUT_LEASE: u64 = 60 * 1000;
const LONG_STAY: u64 = 24 * 3600 * 1000;
const LONG_STAY_FILES: usize = 128;
const LONG_STAY_BYTES: u64 = 4 << 20;

impl Engine {
    pub(super) fn keep_displaced(&mut self, slot: Slot, file: Displaced) {
        hasten(&mut self.chores.displaced_due, file.since + SHORTEST_STAY);
        self.state.displaced.insert(slot, file);
    }

    pub(super) fn review_displaced(&mut self) -> Result<()> {
        let now = self.host.now();
        if self.is_paused() || !take_due(&mut self.chores.displaced_due, now) {
            return Ok(());
        }
        // The order matters: once a file has no writer it cannot change, so what is read next is final.
        let mut left = self.state.displaced.len();
        let finished = self.state.displaced.iter().rev().filter(|(slot, file)| {
            self.is_finished(**slot, file, left, now) && {
                left -= 1;
                true
            }
        });
        let finished: Vec<_> = finished.map(|(slot, _)| *slot).collect();
        let edits = self.capture_displaced(Urgency::Quiet)?;
        self.enqueue(edits, None, self.host.now())?;

        let queued: HashSet<_> =
            self.state.queue.values().flat_map(|unit| &unit.edits).map(|edit| &edit.source).collect();
        for slot in finished.into_iter().filter(|slot| !queued.contains(&Source::Displaced(*slot))) {
            let stamp = self.folder.stat(Place::Slot(slot))?.map(|stat| stat.stamp_across_rename());
            if self.state.displaced.get(&slot).is_some_and(|file| stamp.is_none_or(|stamp| stamp == file.entry.stamp)) {
                self.state.displaced.remove(&slot);
                self.trash.push(slot);
            }
        }
        if let Some(newest) = self.state.displaced.values().map(|file| file.since).max() {
            let age = now.saturating_sub(newest);
            self.chores.displaced_due = Some(now + if age < REVIEW { SHORTEST_STAY } else { REVIEW });
        }
        Ok(())
    }

    fn is_finished(&self, slot: Slot, file: &Displaced, count: usize, now: u64) -> bool {
        let age = now.saturating_sub(file.since);
        if age < SHORTEST_STAY {
            return false;
        }
        let Some(open) = self.folder.open_regular(Place::Slot(slot)) else { return true };
        let is_cheap =
            count <= LONG_STAY_FILES && open.metadata().is_ok_and(|metadata| metadata.len() <= LONG_STAY_BYTES);
        self.folder
            .has_writer(&open)
            .map_or(age >= if is_cheap { LONG_STAY } else { STAY_WITHOUT_LEASE }, |has_writer| !has_writer)
    }

    pub(super) fn capture_displaced(&mut self, urgency: Urgency) -> Result<Vec<QueuedEdit>> {
        let (now, mut edits) = (self.host.now(), Vec::new());
        self.chores.displaced_writes.retain(|slot, _| self.state.displaced.contains_key(slot));
        for slot in self.state.displaced.keys().copied().collect::<Vec<_>>() {
            let (Some(stat), Some(file)) = (self.folder.stat(Place::Slot(slot))?, self.state.displaced.get(&slot))
            else {
                continue;
            };
            if stat.stamp_across_rename() == file.entry.stamp && !file.entry.racy {
                continue;
            }
            let (file, source) = (file.clone(), Source::Displaced(slot));
            let is_overdue = now.saturating_sub(file.since) >= millis(self.options.checkpoint);
            let urgency = if urgency == Urgency::Quiet && is_overdue { Urgency::Checkpoint } else { urgency };
            let seen = self.chores.displaced_writes.entry(slot).or_insert((stat.stamp(), now));
            if seen.0 != stat.stamp() {
                *seen = (stat.stamp(), now);
            }
            let seems_open = now - seen.1 < millis(self.options.settle);
            match self.read(&source, &file.target, Some(file.entry), urgency, seems_open)? {
                Reading::Found { entry, .. } if entry.version == file.entry.version => {
                    self.state.displaced.insert(slot, Displaced { entry, ..file })
                }
                Reading::Found { entry, .. } => {
                    let edit = Edit {
                        path: file.target.clone(),
                        from: Some(file.entry.version),
                        to: Some(entry.version),
                        landed: file.landed.clone(),
                    };
                    edits.push(QueuedEdit { number: 0, edit, source, from_form: file.entry.form, to_form: entry.form });
                    self.state.displaced.insert(slot, Displaced { entry, landed: None, since: now, ..file });
                }
                Reading::Open | Reading::Unsettled => {}
                Reading::Absent | Reading::Held(..) => self.rescue(slot)?,
            }
        }
        Ok(edits)
    }

    pub(super) fn uncapture_displaced(&mut self, slot: Slot, before: Option<Entry>, is_held: bool) -> Result<()> {
        if let Some((file, before)) = self.state.displaced.get_mut(&slot).zip(before) {
            file.entry = before;
        }
        self.chores.displaced_due = Some(0);
        if is_held { self.rescue(slot) } else { Ok(()) }
    }

    /// Puts what cannot be saved back in the folder, beside its successor, where the user can see it.
    fn rescue(&mut self, slot: Slot) -> Result<()> {
        let Some(path) = self.state.displaced.get(&slot).map(|file| file.path.clone()) else { return Ok(()) };
        let (user, change) =
            (self.user().unwrap_or_default(), self.state.meta.head.as_ref().map_or(0, |head| head.change));
        let top = ws_shared::path::WsPath::new(path.name()).unwrap_or_else(|_| path.clone());
        let names = [&path, &top].into_iter().flat_map(|path| {
            (0..8).filter_map(move |attempt| conflict::copy_of(path, path.as_str(), user, change, attempt).ok())
        });
        if let Some(copy) = names.collect::<Vec<_>>().into_iter().find(|copy| self.folder.create(slot, copy).is_ok()) {
            self.folder.flush_names([&copy].into_iter())?;
            self.state.displaced.remove(&slot);
            self.look_again(&copy)?;
        }
        Ok(())
    }
}
