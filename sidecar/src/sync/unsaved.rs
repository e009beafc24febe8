//! Which paths may differ from the index, and when to look at them.

use std::collections::BTreeMap;

use ws_shared::path::WsPath;
use ws_shared::time::millis;

use super::{Options, hasten, take_due};
use crate::folder::Stamp;
use crate::folder::sample::Urgency;
use crate::folder::watch::Touch;

/// How often to ask whether an open file still is. Its close event usually comes first.
const OPEN_POLL: u64 = 1000;
pub const RETRY: u64 = 50;

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// The first write that is not saved.
    pub since: u64,
    last: u64,
    open_since: Option<u64>,
    pub stamp: Option<Stamp>,
}

impl Mark {
    pub fn at(now: u64) -> Self {
        Self { since: now, last: now, open_since: None, stamp: None }
    }
}

pub struct Unsaved {
    settle: u64,
    checkpoint: u64,
    pub dirty: BTreeMap<WsPath, Mark>,
    /// Files that a writer keeps open. Writes to them do not keep the folder from being quiet.
    pub open: BTreeMap<WsPath, Mark>,
    quiet_at: u64,
    /// When a folder that is never quiet saves what it can.
    overdue_at: Option<u64>,
    open_due: Option<u64>,
}

impl Unsaved {
    pub fn new(options: &Options) -> Self {
        let settle = millis(options.settle);
        Self {
            settle,
            checkpoint: millis(options.checkpoint).max(settle.saturating_mul(2)),
            dirty: BTreeMap::new(),
            open: BTreeMap::new(),
            quiet_at: 0,
            overdue_at: None,
            open_due: None,
        }
    }

    pub fn get(&self, path: &WsPath) -> Option<&Mark> {
        self.dirty.get(path).or(self.open.get(path))
    }

    pub fn remove(&mut self, path: &WsPath) -> Option<Mark> {
        self.dirty.remove(path).or_else(|| self.open.remove(path))
    }

    pub fn mark(&mut self, path: &WsPath, touch: Touch, stamp: Option<Stamp>, now: u64) {
        let stays_open = self.open.contains_key(path) && !touch.closed;
        let old = self.remove(path).unwrap_or(Mark::at(now));
        let open_since = old.open_since.filter(|_| !touch.closed).or(touch.open.then_some(now));
        let mark = Mark { last: now, open_since, stamp, ..old };
        if stays_open || open_since.is_some_and(|since| now - since > self.settle) {
            self.keep_open(path, mark, now);
        } else {
            self.dirty.insert(path.clone(), mark);
            self.quiet_at = now.saturating_add(self.settle);
            hasten(&mut self.overdue_at, now.saturating_add(self.checkpoint / 2));
        }
    }

    pub fn keep_open(&mut self, path: &WsPath, mark: Mark, now: u64) {
        self.open.insert(path.clone(), mark);
        hasten(&mut self.open_due, now + OPEN_POLL.min(self.checkpoint));
    }

    /// For a path that could not be read just now.
    pub fn retry(&mut self, path: &WsPath, mark: Mark, now: u64) {
        self.dirty.insert(path.clone(), mark);
        self.quiet_at = self.quiet_at.max(now + RETRY);
        hasten(&mut self.overdue_at, now.saturating_add(self.checkpoint / 2));
    }

    /// Going by events alone, which cannot tell of a writer that has gone silent.
    pub fn seems_open(&self, mark: &Mark, now: u64) -> bool {
        mark.open_since.is_some() && now - mark.last < self.checkpoint
    }

    pub fn deadline(&self) -> Option<u64> {
        let dirty = (!self.dirty.is_empty()).then(|| self.quiet_at.min(self.overdue_at.unwrap_or(u64::MAX)));
        dirty.into_iter().chain(self.open_due).min()
    }

    pub fn is_unit_due(&self, now: u64) -> bool {
        !self.dirty.is_empty() && (self.quiet_at <= now || self.overdue_at.is_some_and(|time| time <= now))
    }

    pub fn take_due(&mut self, now: u64) -> Vec<(WsPath, Mark, Urgency)> {
        let (settle, checkpoint) = (self.settle, self.checkpoint);
        let urgency = |mark: &Mark| if now - mark.since >= checkpoint { Urgency::Checkpoint } else { Urgency::Quiet };
        let mut due = Vec::new();
        if self.is_unit_due(now) {
            let is_quiet = self.quiet_at <= now;
            let is_ready = |mark: &Mark| is_quiet || now - mark.last >= settle || urgency(mark) == Urgency::Checkpoint;
            due.extend(self.dirty.extract_if(.., |_, mark| is_ready(mark)));
            self.overdue_at = Some(now.saturating_add(checkpoint / 2));
        }
        if self.dirty.is_empty() {
            self.overdue_at = None;
        }
        if take_due(&mut self.open_due, now) {
            due.extend(std::mem::take(&mut self.open));
        }
        due.into_iter().map(|(path, mark)| (path, mark, urgency(&mark))).collect()
    }

    pub fn take_all(&mut self, urgency: Urgency) -> Vec<(WsPath, Mark, Urgency)> {
        (self.overdue_at, self.open_due) = (None, None);
        let all = std::mem::take(&mut self.dirty).into_iter().chain(std::mem::take(&mut self.open));
        all.map(|(path, mark)| (path, mark, urgency)).collect()
    }
}
