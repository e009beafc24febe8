//! Files that a landing took out of the folder. A write that still reaches one is one more edit.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::git::Version;
use ws_shared::path::WsPath;
use ws_shared::rebase::Edit;
use ws_shared::time::millis;

use super::arrivals::versions_of;
use crate::folder::sample::Urgency;
use crate::folder::{Place, Slot, Stamp, Stat};
use crate::state::{Displaced, Entry, QueuedEdit, Source, State, Stored, Table};
use crate::sync::context::Context;
use crate::sync::outgoing::read::Read;
use crate::sync::timer::Timer;

/// RACE: an open that found the file before the swap may not count as a writer yet. This outlasts it.
const SHORTEST_STAY: u64 = 250;
const REVIEW: u64 = 1000;
/// Where nothing can tell whether a writer is left, time must do.
const STAY_WITHOUT_LEASE: u64 = 60 * 1000;
const LONG_STAY: u64 = 24 * 3600 * 1000;
const LONG_STAY_FILES: usize = 128;
const LONG_STAY_BYTES: u64 = 4 << 20;

pub struct DisplacedFiles {
    all: Table<Slot, Displaced>,
    /// When each was first seen as it is now. Without leases, that stands in for knowing its writers.
    last_writes: HashMap<Slot, (Stamp, u64)>,
    /// These had no writer at the last review, so they cannot change, and what is read of them since is final.
    closed: HashSet<Slot>,
    review: Timer,
}

impl DisplacedFiles {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self {
            all: state.table("displaced")?,
            last_writes: HashMap::new(),
            closed: HashSet::new(),
            review: Timer::NOW,
        })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.all
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has(&self, slot: Slot) -> bool {
        self.all.contains_key(&slot)
    }

    /// Where it was taken from.
    pub fn path_of(&self, slot: Slot) -> Option<&WsPath> {
        self.all.get(&slot).map(|file| &file.path)
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.all.keys().copied().collect()
    }

    pub fn keep(&mut self, slot: Slot, file: Displaced) {
        self.review.ring_by(file.since + SHORTEST_STAY);
        self.all.insert(slot, file);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.all.remove(&slot);
        self.last_writes.remove(&slot);
        self.closed.remove(&slot);
    }

    /// Each, with where its edits go.
    pub fn targets(&self) -> impl Iterator<Item = (Source, &WsPath)> {
        self.all.iter().map(|(slot, file)| (Source::Displaced(*slot), &file.target))
    }

    pub fn retarget(&mut self, slot: Slot, target: WsPath) {
        self.all.get_mut(&slot).into_iter().for_each(|file| file.target = target.clone());
    }

    /// Its stat, if it may have been written since it was last read.
    pub fn changed(&self, cx: &Context, slot: Slot) -> Result<Option<Stat>> {
        let Some(Displaced { entry, .. }) = self.all.get(&slot) else { return Ok(None) };
        Ok(cx.folder().stat(Place::Slot(slot))?.filter(|stat| stat.stamp_across_rename() != entry.stamp || entry.racy))
    }

    pub fn is_review_due(&self, now: u64) -> bool {
        self.review.has_rung(now)
    }

    /// Lets go of those that are closed and saved, and returns them. `is_in_use` tells of those that a capture, the
    /// queue or a swap still needs.
    pub fn review(&mut self, cx: &Context, is_in_use: impl Fn(Slot) -> bool) -> Result<Vec<Slot>> {
        let (now, mut left, mut released) = (cx.now(), self.all.len(), Vec::new());
        for slot in self.slots().into_iter().rev().filter(|slot| !is_in_use(*slot)) {
            if !self.is_closed(cx, slot, left) {
                self.closed.remove(&slot);
                continue;
            }
            left -= 1;
            self.closed.insert(slot);
            if self.changed(cx, slot)?.is_none() {
                self.remove(slot);
                released.push(slot);
            }
        }
        self.review = Timer::default();
        if let Some(newest) = self.all.values().map(|file| file.since).max() {
            self.review.ring_by(now + if now.saturating_sub(newest) < REVIEW { SHORTEST_STAY } else { REVIEW });
        }
        Ok(released)
    }

    fn is_closed(&self, cx: &Context, slot: Slot, count: usize) -> bool {
        let age = self.all.get(&slot).map_or(0, |file| cx.now().saturating_sub(file.since));
        if age < SHORTEST_STAY {
            return false;
        }
        let Some(open) = cx.folder().open_regular(Place::Slot(slot)) else { return true };
        let is_cheap =
            count <= LONG_STAY_FILES && open.metadata().is_ok_and(|metadata| metadata.len() <= LONG_STAY_BYTES);
        let stay = if is_cheap { LONG_STAY } else { STAY_WITHOUT_LEASE };
        cx.folder().has_writer(&open).map_or(age >= stay, |has_writer| !has_writer)
    }

    /// The work of reading one that has `changed`.
    pub fn read(&mut self, cx: &Context, slot: Slot, stat: &Stat, urgency: Urgency) -> Result<Option<Read>> {
        let (Some(file), now) = (self.all.get(&slot), cx.now()) else { return Ok(None) };
        let seen = self.last_writes.entry(slot).or_insert((stat.stamp(), now));
        if seen.0 != stat.stamp() {
            *seen = (stat.stamp(), now);
        }
        let is_overdue = now.saturating_sub(file.since) >= millis(cx.options.checkpoint);
        Ok(Some(Read {
            source: Source::Displaced(slot),
            path: file.target.clone(),
            known: Some(file.entry),
            at_head: cx.head_file(&file.target)?,
            urgency: if is_overdue { urgency.max(Urgency::Checkpoint) } else { urgency },
            seems_open: now - seen.1 < millis(cx.options.settle),
        }))
    }

    /// Takes what was found in one, and returns its edit if that is another version.
    pub fn take_found(&mut self, slot: Slot, found: Entry, now: u64) -> Option<QueuedEdit> {
        let (file, racy) = (self.all.get_mut(&slot)?, found.racy && !self.closed.contains(&slot));
        let before = std::mem::replace(&mut file.entry, Entry { racy, ..found });
        if before.version == found.version {
            return None;
        }
        file.since = now;
        let (from, to, landed) = (Some(before.version), Some(found.version), file.landed.take());
        let (edit, source) = (Edit { path: file.target.clone(), from, to, landed }, Source::Displaced(slot));
        Some(QueuedEdit { number: 0, edit, source, from_form: before.form, to_form: found.form, moved_to: None })
    }

    /// Its edit was withdrawn, so it descends from `before` again.
    pub fn reset(&mut self, slot: Slot, before: Option<Entry>) {
        if let Some((file, before)) = self.all.get_mut(&slot).zip(before) {
            file.entry = before;
        }
        self.review = Timer::NOW;
    }

    /// Puts what cannot be saved back in the folder, beside its successor, where the user can see it. Returns where.
    pub fn rescue(&mut self, cx: &Context, slot: Slot) -> Result<Option<WsPath>> {
        let Some(path) = self.all.get(&slot).map(|file| file.path.clone()) else { return Ok(None) };
        let (user, change) = (cx.user().unwrap_or_default(), cx.change());
        let top = WsPath::new(path.name()).unwrap_or_else(|_| path.clone());
        let mut names = [&path, &top].into_iter().flat_map(|path| {
            (0..8).filter_map(move |attempt| conflict::copy_of(path, path.as_str(), user, change, attempt).ok())
        });
        let copy = names.find(|copy| cx.folder().create(slot, copy).is_ok());
        if let Some(copy) = &copy {
            cx.folder().flush_names([copy].into_iter())?;
            self.remove(slot);
        }
        Ok(copy)
    }

    /// Those that a merge may yet need.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.all
            .values()
            .flat_map(|file| file.landed.iter().flat_map(|landed| versions_of(landed)).chain([file.entry.version]))
    }

    pub fn deadline(&self) -> Option<u64> {
        self.review.deadline()
    }
}
