//! When a part next needs a step. Times are milliseconds, as the host gives them.

const FIRST_DELAY: u64 = 100;
const LONGEST_DELAY: u64 = 5000;

#[derive(Clone, Copy, Default)]
pub struct Timer(Option<u64>);

impl Timer {
    pub const NOW: Self = Self(Some(0));

    /// An earlier time that is already set stays.
    pub fn ring_by(&mut self, time: u64) {
        self.0 = Some(self.0.map_or(time, |due| due.min(time)));
    }

    pub fn has_rung(self, now: u64) -> bool {
        self.0.is_some_and(|due| due <= now)
    }

    /// Tells whether its time has come, and then switches it off.
    pub fn take(&mut self, now: u64) -> bool {
        self.0.take_if(|due| *due <= now).is_some()
    }

    pub fn deadline(self) -> Option<u64> {
        self.0
    }
}

/// A pause after each failure, twice as long as the last.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    until: Timer,
}

impl Backoff {
    pub fn fail(&mut self, now: u64) {
        self.until = Timer(Some(now + (FIRST_DELAY << self.failures.min(16)).min(LONGEST_DELAY)));
        self.failures += 1;
    }

    pub fn expire(&mut self, now: u64) {
        self.until.take(now);
    }

    /// None unless it pauses.
    pub fn deadline(&self) -> Option<u64> {
        self.until.deadline()
    }
}
