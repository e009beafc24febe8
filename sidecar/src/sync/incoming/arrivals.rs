//! What landed here that a writer may not have seen.

use std::collections::BTreeMap;

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::git::Version;
use ws_shared::path::WsPath;
use ws_shared::rebase::{Edit, Landed};

use crate::folder::{Place, Stat};
use crate::state::{Arrival, State, Stored, SwapRecord, Table};
use crate::sync::context::Context;
use crate::sync::decide::arrival::{Facts, RECENT, add_late_write, arrival};
use crate::sync::timer::Timer;

const UNREAD: u64 = 24 * 3600 * 1000;
/// In place of an inode and a time: the file was written before anyone read what had landed.
const WRITTEN_UNREAD: (u64, i64) = (0, -1);

pub struct Arrivals {
    all: Table<WsPath, Arrival>,
    /// Those of `all` that are conflict copies, each with its original.
    copies: BTreeMap<WsPath, WsPath>,
    expiry: Timer,
}

impl Arrivals {
    pub fn load(state: &State) -> Result<Self> {
        let all: Table<WsPath, Arrival> = state.table("arrivals")?;
        Ok(Self { copies: all.keys().filter_map(with_original).collect(), all, expiry: Timer::NOW })
    }

    fn insert(&mut self, path: &WsPath, arrival: Arrival) {
        self.expiry.ring_by(arrival.time + RECENT);
        self.copies.extend(with_original(path));
        self.all.insert(path.clone(), arrival);
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.all
    }

    /// What an edit of the file must say of it. `is_unread` is as the watch on it has it.
    pub fn landed(&self, path: &WsPath, is_unread: bool, now: u64) -> Option<Box<Landed>> {
        let arrival = self.all.get(path)?;
        let unread = is_unread || arrival.untouched == WRITTEN_UNREAD;
        (unread || now.saturating_sub(arrival.time) < RECENT)
            .then(|| Box::new(Landed { unread, ..arrival.landed.clone() }))
    }

    /// For a file that was displaced while no watch was on it. Reading sets a file's access time, which still tells.
    pub fn was_unread(&self, path: &WsPath, displaced: Option<Stat>) -> bool {
        let was_read = |(inode, accessed)| displaced.is_some_and(|old| old.inode == inode && old.accessed != accessed);
        self.all.get(path).is_some_and(|last| last.landed.unread && !was_read(last.untouched))
    }

    /// What to remember once `swap` is made. Ask before the index knows of it.
    pub fn after(&self, cx: &Context, swap: &SwapRecord, was_unread: bool) -> Option<Arrival> {
        let (last, was_known) = (self.all.get(&swap.path), cx.entry(&swap.path).is_some());
        arrival(Facts { swap, last, was_known, was_unread, count: self.all.len(), now: cx.now() })
    }

    /// `stat` is the new file's.
    pub fn record(&mut self, cx: &Context, path: &WsPath, arrival: Option<Arrival>, stat: Option<Stat>) {
        let Some(arrival) = arrival else { return self.forget(cx, path) };
        // Staging gave it the same time for both.
        let untouched = stat.filter(|_| arrival.landed.unread).map_or((0, 0), |stat| (stat.inode, stat.modified));
        self.insert(path, Arrival { untouched, ..arrival });
    }

    /// The file that a landing at `path` displaced was written, so a writer may have that version in mind instead.
    pub fn note_late_write(&mut self, path: &WsPath, late: &Edit) {
        if let Some((arrival, (from, to))) = self.all.get_mut(path).zip(late.from.zip(late.to)) {
            add_late_write(&mut arrival.landed.earlier, from, to);
        }
    }

    /// Whoever has read, changed or moved a conflict copy knows that its original is someone else's. So a write there is
    /// meant, and must not pass for one from an outdated copy: that would drop the very lines that the conflict copy kept.
    /// A read counts once, and so says nothing of what lands after this call.
    pub fn note_used_conflict_copies(&mut self, cx: &Context) {
        for (copy, original) in &self.copies {
            let was_read =
                self.all.get(copy).is_some_and(|arrival| arrival.landed.unread) && !cx.folder().is_unread(copy);
            if was_read {
                self.all.get_mut(copy).into_iter().for_each(|arrival| arrival.landed.unread = false);
            }
            let is_guarded = self.all.get(original).is_some_and(|arrival| !arrival.landed.earlier.is_empty());
            if is_guarded && (was_read || was_written(cx, copy, cx.stat(copy))) {
                self.all.get_mut(original).into_iter().for_each(|arrival| arrival.landed.earlier.clear());
            }
        }
    }

    /// An edit that is captured again must be judged as it was the first time.
    pub fn restore(&mut self, path: &WsPath, landed: Landed, now: u64) {
        let untouched = if landed.unread { WRITTEN_UNREAD } else { (0, 0) };
        self.insert(path, Arrival { landed, time: now, before_time: now, untouched });
    }

    pub fn forget(&mut self, cx: &Context, path: &WsPath) {
        self.all.remove(path);
        self.copies.remove(path);
        cx.folder().forget_reads(path);
    }

    pub fn forget_all(&mut self, cx: &Context) {
        self.all.keys().for_each(|path| cx.folder().forget_reads(path));
        self.all.retain(|_, _| false);
        self.copies.clear();
    }

    /// After a start.
    pub fn watch_again(&mut self, cx: &Context) {
        self.all.edit_all(|path, arrival| {
            let stat = cx.stat(path);
            if stat.is_some_and(|stat| (stat.inode, stat.accessed) == arrival.untouched) {
                cx.folder().watch_for_read(path, Place::Path(path));
            } else if was_written(cx, path, stat) && arrival.landed.unread && arrival.untouched != WRITTEN_UNREAD {
                // Whether it was read first cannot be known now. The write stands, and what it drops is reported.
                (arrival.untouched, arrival.landed.earlier) = (WRITTEN_UNREAD, Vec::new());
                return true;
            }
            false
        });
    }

    /// Returns whether it was time to. `is_unsaved` tells of files whose write has yet to be judged.
    pub fn expire(&mut self, cx: &Context, is_unsaved: impl Fn(&WsPath) -> bool) -> bool {
        let now = cx.now();
        if !self.expiry.take(now) {
            return false;
        }
        self.note_used_conflict_copies(cx);
        let is_over = |path: &WsPath, arrival: &Arrival| {
            let do_reads_matter = !arrival.landed.earlier.is_empty() || self.copies.contains_key(path);
            let is_unread = do_reads_matter && cx.folder().is_unread(path);
            now.saturating_sub(arrival.time) >= if is_unread { UNREAD } else { RECENT } && !is_unsaved(path)
        };
        let expired = self.all.iter().filter(|(path, arrival)| is_over(path, arrival)).map(|(path, _)| path.clone());
        expired.collect::<Vec<_>>().iter().for_each(|path| self.forget(cx, path));
        if !self.all.is_empty() {
            self.expiry.ring_by(now + RECENT);
        }
        true
    }

    /// Those that a merge may yet need.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.all.values().flat_map(|arrival| versions_of(&arrival.landed))
    }

    pub fn deadline(&self) -> Option<u64> {
        self.expiry.deadline()
    }
}

fn with_original(copy: &WsPath) -> Option<(WsPath, WsPath)> {
    let original = WsPath::new(&conflict::original_of(copy.as_str())?).ok()?;
    Some((copy.clone(), original))
}

/// Or removed. `stat` is the file's.
fn was_written(cx: &Context, path: &WsPath, stat: Option<Stat>) -> bool {
    stat.map(|stat| stat.stamp()) != cx.entry(path).map(|entry| entry.stamp)
}

pub fn versions_of(landed: &Landed) -> impl Iterator<Item = Version> {
    landed.earlier.iter().copied().chain(landed.before)
}
