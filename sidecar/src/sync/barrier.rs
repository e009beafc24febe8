//! `sync` and `run`: knowing when all that was written before a moment is saved.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::land::Wait;
use super::status::SyncReport;
use super::unsaved::RETRY;
use super::{Engine, hasten};
use crate::folder::sample::Urgency;

pub type BarrierId = u64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRequest {
    pub message: Option<String>,
    pub confirms_deletes: bool,
    /// Saving is enough: the head need not land.
    pub only_saves: bool,
}

struct Barrier {
    /// The last unit that it waits for.
    through: u64,
    only_saves: bool,
    message: Option<String>,
}

#[derive(Default)]
pub struct Barriers {
    /// Also the id of the newest.
    pub epoch: u64,
    waiting: BTreeMap<BarrierId, Barrier>,
    /// Paths that a barrier could not capture yet.
    pub owed: BTreeSet<WsPath>,
    /// When to try them again, however busy the folder is.
    pub owed_due: Option<u64>,
    /// While a command runs, with the unit that gathers its work if there is one yet.
    run: Option<Option<u64>>,
}

impl Barriers {
    pub fn cover(&self, unit: u64) -> bool {
        self.waiting.values().any(|barrier| barrier.through >= unit)
    }

    pub fn owe(&mut self, path: WsPath, now: u64) {
        self.owed.insert(path);
        hasten(&mut self.owed_due, now + RETRY);
    }

    /// The newest that a waiting caller gave.
    pub fn message(&self) -> Option<String> {
        self.waiting.values().rev().find_map(|barrier| barrier.message.clone())
    }

    pub fn extend_through(&mut self, unit: u64) {
        self.waiting.values_mut().for_each(|barrier| barrier.through = barrier.through.max(unit));
    }

    pub fn head_wanted_since(&self) -> Option<u64> {
        self.waiting.iter().rfind(|(_, barrier)| !barrier.only_saves).map(|(id, _)| *id)
    }

    pub fn unit_of_run(&self) -> Option<u64> {
        self.run.flatten()
    }

    pub fn note_unit(&mut self, key: u64) {
        self.run = self.run.map(|_| Some(key));
    }
}

impl Engine {
    pub fn is_paused(&self) -> bool {
        self.barriers.run.is_some()
    }

    /// Until the next sync, nothing lands and no unit closes.
    pub fn pause(&mut self) {
        self.barriers.run.get_or_insert(None);
    }

    /// The caller has handed over the events of all earlier writes. It ends a pause.
    pub fn begin_sync(&mut self, request: SyncRequest) -> Result<BarrierId> {
        if self.has_scanned {
            self.look_at_hard_links()?;
            self.retry_holds(|_| true)?;
            self.capture_all(Urgency::Now, request.message.clone(), request.confirms_deletes)?;
        }
        self.barriers.run = None;
        self.barriers.epoch += 1;
        let barrier =
            Barrier { through: self.state.meta.last_number, only_saves: request.only_saves, message: request.message };
        self.barriers.waiting.insert(self.barriers.epoch, barrier);
        self.retry_now();
        Ok(self.barriers.epoch)
    }

    /// Before its first scan a folder may hold anything, so barriers must wait for what that finds.
    pub(super) fn owe_everything(&mut self) {
        if !self.barriers.waiting.is_empty() {
            self.barriers.extend_through(self.state.meta.last_number);
            self.unsaved
                .dirty
                .keys()
                .chain(self.unsaved.open.keys())
                .for_each(|path| self.barriers.owe(path.clone(), self.host.now()));
        }
    }

    /// Whether waiting longer is of no use. Ask after stepping.
    pub fn is_sync_over(&self, id: BarrierId) -> bool {
        let Some(barrier) = self.barriers.waiting.get(&id) else { return true };
        let is_answered = self.link.answered_epoch >= Some(id);
        let is_refused = self.link.is_refused() && self.link.failed_epoch >= Some(id);
        if !self.is_sent(barrier) {
            return is_refused || self.is_read_only() && (is_answered || barrier.only_saves);
        }
        barrier.only_saves || is_refused || is_answered && !self.is_landing()
    }

    pub fn end_sync(&mut self, id: BarrierId) -> SyncReport {
        let barrier = self.barriers.waiting.remove(&id).unwrap_or(Barrier {
            through: u64::MAX,
            only_saves: false,
            message: None,
        });
        let status = self.status();
        let is_saved = self.is_sent(&barrier) && status.held.is_empty();
        let not_landed = if barrier.only_saves {
            None
        } else if self.link.answered_epoch < Some(id) || self.is_landing() {
            Some(status.problem.clone().unwrap_or_else(|| {
                Problem::failed("the newest change has not landed yet", "run it again, with a longer --timeout")
            }))
        } else {
            self.landing_failure()
        };
        if self.barriers.waiting.is_empty() {
            self.barriers.owed.clear();
        }
        SyncReport { is_saved, not_landed, status }
    }

    /// Whether nothing before the barrier is left that this token could save.
    fn is_sent(&self, barrier: &Barrier) -> bool {
        let others = self.sources_of_others();
        let mut queued = self.state.queue.range(..=barrier.through).flat_map(|(_, unit)| &unit.edits);
        let is_owed = self.barriers.owed.iter().any(|path| self.unsaved.get(path).is_some());
        self.has_scanned && !is_owed && queued.all(|edit| others.contains_key(&edit.source))
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.state.meta.access.as_ref().is_some_and(|access| !access.may_write)
    }

    pub(super) fn is_landing(&self) -> bool {
        self.landing.behind.values().any(|wait| matches!(wait, Wait::Turn | Wait::Download))
    }

    pub(super) fn landing_failure(&self) -> Option<Problem> {
        self.landing.behind.iter().find_map(|(path, wait)| {
            let Wait::Failed(error) = wait else { return None };
            Some(Problem::failed(
                format!("{path} cannot land: {error}"),
                "check the folder's free space and permissions; landing resumes by itself",
            ))
        })
    }
}
