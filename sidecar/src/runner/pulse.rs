//! Whether a folder's thread still comes back to its messages.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Since when the thread has been at work; none while it waits for a message.
#[derive(Clone, Default)]
pub struct Pulse(Arc<Mutex<Option<Instant>>>);

impl Pulse {
    pub(super) fn beat(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub(super) fn end(&self) {
        *self.0.lock() = None;
    }

    pub(super) fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.end();
        let result = wait();
        self.beat();
        result
    }

    pub fn busy_for(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }
}
