//! What landed here that a writer may not have seen.

use anyhow::Result;
use ws_shared::path::WsPath;
use ws_shared::rebase::Landed;

use super::swap::Swap;
use super::{Engine, hasten};
use crate::folder::{Place, Stat};
use crate::state::{Arrival, Entry, Form};

/// For this long, a write that undoes what landed is reported, read or not.
const RECENT: u64 = 5 * 60 * 1000;
const UNREAD: u64 = 24 * 3600 * 1000;
/// Each takes one of the kernel's watches.
const MAX_ARRIVALS: usize = 8192;
const MAX_EARLIER: usize = 3;

impl Engine {
    pub(super) fn landed_at(&self, path: &WsPath) -> Option<Box<Landed>> {
        let arrival = self.state.arrivals.get(path)?;
        let unread = self.folder.is_unread(path) || arrival.untouched == WRITTEN_UNREAD;
        (unread || self.host.now().saturating_sub(arrival.time) < RECENT)
            .then(|| Box::new(Landed { unread, ..arrival.landed.clone() }))
    }

    /// What to remember once `swap` is made.
    pub(super) fn arrival_of(&self, swap: &Swap, was_unread: bool) -> Option<Arrival> {
        let (version, _) = swap.new.filter(|(version, _)| self.has_scanned && !swap.discards && !version.is_link())?;
        if swap.old.is_some_and(|old| old.version.id == version.id) {
            let same = self.state.arrivals.get(&swap.path)?;
            return Some(Arrival { landed: Landed { unread: was_unread, ..same.landed.clone() }, ..same.clone() });
        }
        self.has_room_for(&swap.path, swap.old).then(|| self.arrival_over(&swap.path, swap.old, was_unread))
    }

    /// A new file replaces nothing that a writer could have in mind, so changed files come first.
    fn has_room_for(&self, path: &WsPath, old: Option<Entry>) -> bool {
        let room = if old.is_some() { MAX_ARRIVALS } else { MAX_ARRIVALS / 4 };
        self.state.arrivals.len() < room || self.state.arrivals.contains_key(path)
    }

    fn arrival_over(&self, path: &WsPath, old: Option<Entry>, was_unread: bool) -> Arrival {
        let (now, last) = (self.host.now(), self.state.arrivals.get(path));
        // RACE: even an unread file may be open in a reader that has yet to read, so it stays a candidate.
        let mut earlier = Vec::from_iter(old.filter(|old| old.form == Form::Content).map(|old| old.version));
        earlier.extend(last.filter(|_| was_unread).into_iter().flat_map(|last| &last.landed.earlier));
        if earlier.len() > MAX_EARLIER {
            earlier.remove(MAX_EARLIER - 1);
        }
        let (before, before_time) =
            match last.filter(|last| now.saturating_sub(last.before_time) < RECENT && last.landed.before.is_some()) {
                Some(last) => (last.landed.before, last.before_time),
                None => (old.map(|old| old.version), now),
            };
        let (change, user) = self.landing.author_of(path);
        Arrival {
            landed: Landed { change, user, unread: true, earlier, before },
            time: now,
            before_time,
            untouched: (0, 0),
        }
    }

    pub(super) fn record_arrival(&mut self, path: &WsPath, arrival: Option<Arrival>, stat: Option<Stat>) {
        let Some(arrival) = arrival else { return self.forget_arrival(path) };
        let untouched = stat.filter(|_| arrival.landed.unread).map_or((0, 0), |stat| (stat.inode, stat.modified));
        hasten(&mut self.chores.due, arrival.time + RECENT);
        self.state.arrivals.insert(path.clone(), Arrival { untouched, ..arrival });
    }

    /// For a swap that a restart finds done. Reading sets a file's access time, which still tells.
    pub(super) fn arrive_unseen(
        &mut self,
        path: &WsPath,
        old: Option<Entry>,
        new: Option<Entry>,
        displaced: Option<Stat>,
    ) {
        let is_news = new.is_some_and(|new| old.is_none_or(|old| old.version.id != new.version.id));
        if is_news && self.has_room_for(path, old) {
            let stat = self.folder.stat(Place::Path(path)).ok().flatten().filter(|stat| stat.accessed <= stat.modified);
            let untouched = stat.map_or((0, 0), |stat| (stat.inode, stat.accessed));
            let was_read =
                |(inode, accessed)| displaced.is_some_and(|old| old.inode == inode && old.accessed != accessed);
            let was_unread =
                self.state.arrivals.get(path).is_some_and(|last| last.landed.unread && !was_read(last.untouched));
            let arrival = self.arrival_over(path, old, was_unread);
            self.state.arrivals.insert(path.clone(), Arrival { untouched, ..arrival });
        }
    }

    /// An edit that is captured again must be judged as it was the first time.
    pub(super) fn restore_arrival(&mut self, path: &WsPath, landed: Option<Box<Landed>>) {
        if let Some(landed) = landed {
            let (time, untouched) = (self.host.now(), if landed.unread { WRITTEN_UNREAD } else { (0, 0) });
            self.state.arrivals.insert(path.clone(), Arrival { landed: *landed, time, before_time: time, untouched });
        }
    }

    pub(super) fn forget_arrival(&mut self, path: &WsPath) {
        self.state.arrivals.remove(path);
        self.folder.forget_reads(path);
    }

    pub(super) fn watch_arrivals_again(&mut self) -> Result<()> {
        self.state.arrivals.edit_all(|path, arrival| {
            let stat = self.folder.stat(Place::Path(path)).ok().flatten();
            let was_written = stat.map(|stat| stat.stamp()) != self.state.index.get(path).map(|entry| entry.stamp);
            if stat.is_some_and(|stat| (stat.inode, stat.accessed) == arrival.untouched) {
                self.folder.watch_for_read(path, Place::Path(path));
            } else if was_written && arrival.landed.unread && arrival.untouched != WRITTEN_UNREAD {
                // Whether it was read first cannot be known now. The write stands, and what it drops is reported.
                (arrival.untouched, arrival.landed.earlier) = (WRITTEN_UNREAD, Vec::new());
                return true;
            }
            false
        });
        self.chores.due = Some(0);
        Ok(())
    }

    pub(super) fn expire_arrivals(&mut self) {
        let now = self.host.now();
        let lifetime = |path, arrival: &Arrival| {
            if !arrival.landed.earlier.is_empty() && self.folder.is_unread(path) { UNREAD } else { RECENT }
        };
        let expired = self
            .state
            .arrivals
            .iter()
            .filter(|(path, arrival)| now.saturating_sub(arrival.time) >= lifetime(path, arrival));
        expired.map(|(path, _)| path.clone()).collect::<Vec<_>>().iter().for_each(|path| self.forget_arrival(path));
        if !self.state.arrivals.is_empty() {
            hasten(&mut self.chores.due, now + RECENT);
        }
    }
}

/// In place of an inode and a time: the file was written before anyone read what had landed.
const WRITTEN_UNREAD: (u64, i64) = (0, -1);
