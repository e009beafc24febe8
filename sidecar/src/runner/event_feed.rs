//! Keeping the engine told of changes: by events where they work, else by scanning.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::path::WsPath;

use crate::folder::watch::Watcher;
use crate::sync::Engine;

const COOKIE_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(500);
/// Some writes raise no event. A scan for them takes at most this share of the time.
const SLOW_SCAN: Duration = Duration::from_secs(5);
const SLOW_SCAN_SHARE: u32 = 2000;
const POLL_SHARE: u32 = 10;

pub struct EventFeed {
    watcher: Rc<Watcher>,
    /// A cookie whose event did not come. Should it come after all, events were only slow.
    lost_cookie: Option<String>,
    /// Scans that found a change of which no event told.
    misses: u32,
    last_scan: (Instant, Duration),
}

impl EventFeed {
    pub fn new(watcher: Rc<Watcher>) -> Self {
        let mut feed = Self { watcher, lost_cookie: None, misses: 0, last_scan: (Instant::now(), Duration::ZERO) };
        feed.await_events(None);
        feed
    }

    /// Why the folder is polled, if it is.
    pub fn polling(&self) -> Option<&'static str> {
        self.watcher.gap().or(self.are_events_missing().then_some("file events do not arrive"))
    }

    fn are_events_missing(&self) -> bool {
        self.lost_cookie.is_some() || self.misses > 1
    }

    pub fn next_scan(&self) -> Instant {
        let (ended, took) = self.last_scan;
        ended
            + if self.polling().is_some() { POLL.max(took * POLL_SHARE) } else { SLOW_SCAN.max(took * SLOW_SCAN_SHARE) }
    }

    pub fn tend(&mut self, engine: &mut Engine) -> Result<()> {
        engine.take_events(self.watcher.take())?;
        let is_due = Instant::now() >= self.next_scan() || self.polling().is_some() && engine.is_unit_due();
        if is_due { self.scan(engine) } else { Ok(()) }
    }

    /// Afterwards the engine knows of everything written before the cookie, or before this call, that raised an event.
    pub fn catch_up(&mut self, engine: &mut Engine, cookie: Option<String>) -> Result<()> {
        self.await_events(cookie);
        engine.take_events(self.watcher.take())?;
        if self.polling().is_some() { self.scan(engine) } else { Ok(()) }
    }

    /// For the last save, as no later scan will find a write that raised no event.
    pub fn catch_up_fully(&mut self, engine: &mut Engine) -> Result<()> {
        self.await_events(None);
        engine.take_events(self.watcher.take())?;
        self.scan(engine)
    }

    /// A caller's own cookie proves more than ours: in some sandboxes events do not cross containers.
    fn await_events(&mut self, cookie: Option<String>) {
        if self.polling().is_none() {
            let cookie = cookie.or_else(|| self.watcher.write_cookie());
            let has_come = cookie.as_ref().is_some_and(|cookie| self.watcher.await_cookie(cookie, COOKIE_WAIT));
            self.lost_cookie = (!has_come).then(|| cookie.unwrap_or_default());
        }
    }

    fn scan(&mut self, engine: &mut Engine) -> Result<()> {
        if self.polling().is_some() { self.scan_all(engine) } else { self.scan_for_misses(engine) }?;
        engine.folder().set_events_missing(self.are_events_missing());
        Ok(())
    }

    fn scan_all(&mut self, engine: &mut Engine) -> Result<()> {
        let started = Instant::now();
        // Before the scan, which must cover the time that events did not.
        self.lost_cookie.take_if(|cookie| self.watcher.await_cookie(cookie, Duration::ZERO));
        self.watcher.forget_gap();
        engine.scan_all()?;
        self.last_scan = (Instant::now(), started.elapsed());
        Ok(())
    }

    fn scan_for_misses(&mut self, engine: &mut Engine) -> Result<()> {
        let known: HashSet<_> = engine.changed_paths().cloned().collect();
        self.scan_all(engine)?;
        let found: Vec<WsPath> = engine.changed_paths().filter(|path| !known.contains(*path)).cloned().collect();
        if found.is_empty() {
            return Ok(());
        }
        self.await_events(None);
        let events = self.watcher.take();
        // If the write raised no event, a read before it may have raised none either.
        let has_event = |path: &&WsPath| {
            events.overflowed
                || path.ancestors().chain([path.as_str()]).any(|part| events.touched.contains_key(part.as_bytes()))
        };
        found.iter().filter(|path| !has_event(path)).for_each(|path| engine.folder().forget_reads(path));
        self.misses = if events.touched.is_empty() && !events.overflowed { self.misses + 1 } else { 0 };
        engine.take_events(events)
    }
}
