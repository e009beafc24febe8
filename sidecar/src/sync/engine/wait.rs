//! Waiting for a path to come or to change.

use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::Engine;
use crate::sync::commands::waits::{Wait, WaitId, Writer};
use crate::sync::status::WaitReport;

impl Engine {
    pub fn begin_wait(&mut self, pattern: &str, is_for_change: bool) -> Result<WaitId, Problem> {
        let (mut wait, marks) = (Wait::new(&self.cx, pattern, is_for_change)?, self.detector.marks());
        let is_there = |path: &WsPath| marks.get(path).is_none_or(|mark| mark.stamp.is_some());
        let ignored =
            WsPath::new(pattern).ok().filter(|path| self.cx.stat(path).is_some_and(|stat| stat.mode().is_some()));
        for path in self.cx.state.index.keys().chain(marks.iter().map(|(path, _)| path)).chain(&ignored) {
            wait.note(path, is_there(path), Writer::Here);
        }
        Ok(self.waits.add(wait))
    }

    /// Once it is over, and all of the change that ended it has landed.
    pub fn outcome_of_wait(&mut self, id: WaitId) -> Option<WaitReport> {
        let wait = self.waits.get_mut(id).filter(|wait| !wait.found.is_empty())?;
        let wave = *wait.lands_through.get_or_insert(self.landing.wave());
        if self.landing.is_landing(wave, true) || self.landing.awaits_run(wave) && !self.barriers.is_paused() {
            return None;
        }
        let paths = self.waits.remove(id)?.found.iter().map(WsPath::to_string).collect();
        Some(WaitReport { paths, change: self.cx.change() })
    }

    pub fn end_wait(&mut self, id: WaitId) {
        self.waits.remove(id);
    }
}
