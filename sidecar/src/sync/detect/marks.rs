//! Which paths may differ from the index, and when to capture them.

use std::collections::BTreeMap;

use ws_shared::path::WsPath;
use ws_shared::time::millis;

use crate::folder::Stamp;
use crate::folder::sample::Urgency;
use crate::folder::watch::Touch;
use crate::sync::host::Options;
use crate::sync::timer::Timer;

/// How often to ask whether an open file still is. Its close event usually comes first.
const OPEN_POLL: u64 = 1000;
/// For a file that could not be read just now.
pub const RETRY: u64 = 50;

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// The first write that is not saved.
    pub since: u64,
    /// The file as it was last seen. None if it was absent.
    pub stamp: Option<Stamp>,
    last: u64,
    /// The first of the writes that have come with hardly a pause.
    busy_since: u64,
    /// Until when it keeps the folder from being quiet.
    quiet_at: u64,
    /// The first write that no close has followed.
    unclosed_since: Option<u64>,
    is_open: bool,
}

impl Mark {
    fn at(now: u64) -> Self {
        Self {
            since: now,
            stamp: None,
            last: now,
            busy_since: now,
            quiet_at: now,
            unclosed_since: None,
            is_open: false,
        }
    }

    /// Whether a writer keeps the file open.
    pub fn is_open(&self) -> bool {
        self.is_open
    }
}

/// What becomes of a mark once its file was read.
#[derive(Clone, Copy)]
pub enum Afterwards {
    /// Nothing of the file is left to capture.
    Done,
    /// It was captured with this stamp, and there may be more.
    Partly { stamp: Stamp, is_open: bool },
    /// Nothing was captured, as a writer has it open.
    Open,
    /// Nothing was captured, as it changed while it was read.
    Retry,
    /// The reading was given up.
    AsBefore,
}

pub struct Marks {
    settle: u64,
    checkpoint: u64,
    closed: BTreeMap<WsPath, Mark>,
    /// Writes to these do not keep the folder from being quiet.
    open: BTreeMap<WsPath, Mark>,
    /// Nor to these, which are closed and written again all the time.
    busy: BTreeMap<WsPath, Mark>,
    /// A capture reads these. One that is written meanwhile is also in one of the others.
    reading: BTreeMap<WsPath, Mark>,
    /// The latest of those of the `closed` marks, unless that mark has gone since.
    quiet_at: u64,
    has_latest_gone: bool,
    /// When a folder that is never quiet saves what it can.
    overdue: Timer,
    open_poll: Timer,
    not_before: u64,
}

impl Marks {
    pub(super) fn new(options: &Options) -> Self {
        let settle = millis(options.settle);
        Self {
            settle,
            checkpoint: millis(options.checkpoint).max(settle.saturating_mul(2)),
            closed: BTreeMap::new(),
            open: BTreeMap::new(),
            busy: BTreeMap::new(),
            reading: BTreeMap::new(),
            quiet_at: 0,
            has_latest_gone: false,
            overdue: Timer::default(),
            open_poll: Timer::default(),
            not_before: 0,
        }
    }

    /// The newest.
    pub fn get(&self, path: &WsPath) -> Option<&Mark> {
        self.untaken(path).or(self.reading.get(path))
    }

    /// A mark that no capture has taken.
    pub fn untaken(&self, path: &WsPath) -> Option<&Mark> {
        self.closed.get(path).or(self.open.get(path)).or(self.busy.get(path))
    }

    pub fn all_untaken(&self) -> impl Iterator<Item = &WsPath> {
        self.closed.keys().chain(self.open.keys()).chain(self.busy.keys())
    }

    /// A path may come twice.
    pub fn iter(&self) -> impl Iterator<Item = (&WsPath, &Mark)> {
        self.closed.iter().chain(&self.open).chain(&self.busy).chain(&self.reading)
    }

    /// For a path that a capture reads.
    pub fn was_there_when_taken(&self, path: &WsPath) -> bool {
        self.reading.get(path).is_some_and(|mark| mark.stamp.is_some())
    }

    pub(super) fn is_only_being_read(&self, path: &WsPath) -> bool {
        self.reading.contains_key(path) && self.untaken(path).is_none()
    }

    pub(super) fn remove(&mut self, path: &WsPath) -> Option<Mark> {
        self.closed
            .remove(path)
            .inspect(|mark| self.has_latest_gone |= mark.quiet_at == self.quiet_at)
            .or_else(|| self.open.remove(path))
            .or_else(|| self.busy.remove(path))
    }

    pub(super) fn mark(&mut self, path: &WsPath, touch: Touch, stamp: Option<Stamp>, now: u64) {
        let being_read = self.reading.get(path).map(|mark| Mark { since: now, ..*mark });
        let old = self.remove(path).or(being_read).unwrap_or(Mark::at(now));
        let unclosed_since = old.unclosed_since.filter(|_| !touch.closed).or(touch.open.then_some(now));
        let is_open = old.is_open && !touch.closed || unclosed_since.is_some_and(|since| now - since > self.settle);
        // Twice the quiet time, as scans see writes only about once in that time.
        let pause = self.settle.saturating_mul(2);
        let busy_since = if now - old.last < pause { old.busy_since } else { now };
        let mark = Mark { last: now, busy_since, unclosed_since, stamp, is_open, ..old };
        if !is_open && now - busy_since > pause {
            self.busy.insert(path.clone(), mark);
        } else {
            self.put(path, mark, now, self.settle);
        }
    }

    /// When a busy file is quiet after all, or must be saved as it is.
    fn calm_at(&self, mark: &Mark) -> u64 {
        mark.last.saturating_add(self.settle).min(mark.since.saturating_add(self.checkpoint))
    }

    /// Lets busy files that have gone quiet join the next unit. Those that end together thus stay together.
    pub(super) fn calm(&mut self, now: u64) {
        let settle = self.settle;
        for (path, mark) in self.busy.extract_if(.., |_, mark| now - mark.last >= settle).collect::<Vec<_>>() {
            self.put(&path, mark, now, RETRY.min(settle));
        }
        // A temporary file that has come and gone must not keep the others waiting.
        if std::mem::take(&mut self.has_latest_gone) {
            self.quiet_at = self.closed.values().map(|mark| mark.quiet_at).max().unwrap_or(0);
        }
    }

    fn put(&mut self, path: &WsPath, mark: Mark, now: u64, quiet_time: u64) {
        if mark.is_open {
            self.open.insert(path.clone(), mark);
            self.open_poll.ring_by(now + OPEN_POLL.min(self.checkpoint));
        } else {
            let quiet_at = now.saturating_add(quiet_time);
            self.closed.insert(path.clone(), Mark { quiet_at, ..mark });
            self.has_latest_gone &= quiet_at < self.quiet_at;
            self.quiet_at = self.quiet_at.max(quiet_at);
            self.overdue.ring_by(now.saturating_add(self.checkpoint / 2));
        }
    }

    /// Returns whether it is open, going by events alone, which cannot tell of a writer that has gone silent.
    pub(super) fn begin_reading(&mut self, path: &WsPath, now: u64) -> bool {
        let mark = self.remove(path).unwrap_or(Mark::at(now));
        self.reading.insert(path.clone(), mark);
        mark.unclosed_since.is_some() && now - mark.last < self.checkpoint
    }

    pub(super) fn end_reading(&mut self, path: &WsPath, afterwards: Afterwards, now: u64) -> u64 {
        let Some(mark) = self.reading.remove(path) else { return now };
        let left = match afterwards {
            Afterwards::Done => return mark.since,
            Afterwards::Partly { stamp, is_open } => Mark { since: now, stamp: Some(stamp), is_open, ..mark },
            Afterwards::Open => Mark { is_open: true, ..mark },
            Afterwards::Retry => Mark { is_open: false, ..mark },
            Afterwards::AsBefore => mark,
        };
        match self.closed.get_mut(path).or(self.open.get_mut(path)).or(self.busy.get_mut(path)) {
            Some(newer) => newer.since = newer.since.min(left.since),
            None => self.put(path, left, now, RETRY),
        }
        mark.since
    }

    /// Whether the folder has been quiet for long enough, or busy for too long.
    pub fn is_unit_due(&self, now: u64) -> bool {
        !self.closed.is_empty() && self.not_before <= now && (self.quiet_at <= now || self.overdue.has_rung(now))
    }

    pub fn due(&self, now: u64) -> Vec<(WsPath, Urgency)> {
        let is_old = |mark: &Mark| now - mark.since >= self.checkpoint;
        let is_ready = |mark: &Mark| self.quiet_at <= now || now - mark.last >= self.settle || is_old(mark);
        let closed = self.is_unit_due(now).then(|| self.closed.iter().filter(|(_, mark)| is_ready(mark)));
        let open = (self.not_before <= now && self.open_poll.has_rung(now)).then_some(&self.open);
        let busy = self.busy.iter().filter(|(_, mark)| self.not_before <= now && is_old(mark));
        (closed.into_iter().flatten().chain(open.into_iter().flatten()).chain(busy))
            .map(|(path, mark)| (path.clone(), if is_old(mark) { Urgency::Checkpoint } else { Urgency::Quiet }))
            .collect()
    }

    pub(super) fn restart_timers(&mut self, now: u64) {
        if self.closed.is_empty() {
            (self.overdue, self.quiet_at) = Default::default();
        }
        if now < self.not_before {
            return;
        }
        if self.overdue.take(now) {
            self.overdue.ring_by(now.saturating_add(self.checkpoint / 2));
        }
        if self.open_poll.take(now) && !self.open.is_empty() {
            self.open_poll.ring_by(now + OPEN_POLL.min(self.checkpoint));
        }
    }

    pub(super) fn postpone(&mut self, until: u64) {
        self.not_before = until;
    }

    pub fn deadline(&self) -> Option<u64> {
        let closed = (!self.closed.is_empty()).then(|| self.quiet_at.min(self.overdue.deadline().unwrap_or(u64::MAX)));
        let busy = self.busy.values().map(|mark| self.calm_at(mark));
        closed.into_iter().chain(self.open_poll.deadline()).chain(busy).min().map(|due| due.max(self.not_before))
    }
}
