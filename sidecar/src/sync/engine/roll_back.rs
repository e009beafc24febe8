//! From a run that cannot be saved to files that are the head's again. Only a later write ends that early.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::claim;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::Note;

use super::Engine;
use super::swap::written_again;
use crate::folder::{FileKind, Folder, Place, Stamp};
use crate::state::Source;
use crate::sync::incoming::landing::Wish;
use crate::sync::outgoing::rollback::Rollback;
use crate::sync::status::{CLAIM_LOST, ROLLED_BACK};

impl Engine {
    /// Its files are kept by now, and go back to the head's versions as in a discard.
    pub(super) fn roll_back(&mut self, key: u64, Rollback { objection, files }: Rollback) -> Result<()> {
        let sources: BTreeSet<_> = files.iter().map(|(path, _)| Source::Path(path.clone())).collect();
        let lost = self.queue.end_atomic(key).filter(|_| objection.rule == claim::LOST);
        let (kind, path) = lost.map_or((ROLLED_BACK, objection.path), |proof| (CLAIM_LOST, proof.name));
        // Newest first, so that the index ends where each chain began.
        self.queue
            .remove_before(u64::MAX, |edit| sources.contains(&edit.source))
            .iter()
            .for_each(|edit| _ = self.rewind(edit));
        for (path, stamp) in files {
            self.abandon_reading(&Source::Path(path.clone()));
            self.detector.look_again(&self.cx, &path)?;
            self.landing.wish(&path, Wish::Discard(stamp));
            self.rollbacks.add(path, stamp);
        }
        let note = Note { kind: kind.into(), path, copy: Folder::keepsakes_of(key), ..Note::default() };
        self.notices.add_own(&mut self.cx, note, objection.reason);
        Ok(())
    }

    fn is_rolling_back(&self, path: &WsPath) -> bool {
        self.rollbacks.has(path) && self.landing.is_discarding(path)
    }

    /// A file that still is as a rolled-back run left it.
    pub fn leftover_of_run(&self) -> Option<&WsPath> {
        self.rollbacks.all().map(|(path, _)| path).find(|path| self.is_rolling_back(path))
    }

    /// With no stamp, whether the file is absent. None if the disk does not tell.
    fn has_stamp(&self, path: &WsPath, stamp: Option<Stamp>) -> Option<bool> {
        let stat = self.cx.folder().stat(Place::Path(path)).ok()?;
        Some(stat.filter(|stat| stat.kind != FileKind::Folder).map(|stat| stat.stamp_of_content()) == stamp)
    }

    /// For a file that cannot be swapped for now. Returns whether that must be tried again, since what the run left
    /// would be saved otherwise.
    pub(super) fn insist_on_rollback(&mut self, path: &WsPath) -> bool {
        let is_rolling_back = self.is_rolling_back(path);
        if is_rolling_back && self.has_stamp(path, None) == Some(true) {
            self.forget_deleted_file(path);
            return false;
        }
        is_rolling_back
    }

    /// Once the index lacks it too, its absence is no deletion, and it lands like any file that is new to the folder. A file
    /// that is made in its place is new as well, and so does not replace it.
    fn forget_deleted_file(&mut self, path: &WsPath) {
        self.cx.set_entry(path, None);
        self.queue.undivert(path);
    }

    fn abandon_rollback(&mut self, path: &WsPath) {
        if self.rollbacks.was_deleted_by_run(path) {
            self.forget_deleted_file(path);
        }
        self.rollbacks.remove(path);
    }

    /// Those whose swap was given up.
    pub(super) fn abandon_overtaken_rollbacks(&mut self) {
        let overtaken = self.rollbacks.all().map(|(path, _)| path).filter(|path| !self.landing.is_discarding(path));
        overtaken.cloned().collect::<Vec<_>>().iter().for_each(|path| self.abandon_rollback(path));
    }

    /// Why a file still is as its run left it, if waiting is of no use.
    pub(super) fn problem_of_rollback(&self, path: &WsPath) -> Option<Problem> {
        let waits = || Problem::failed("it is rolled back only when this run has ended", "try again then");
        let blocker = self.landing.blocker(path).filter(|_| self.is_rolling_back(path))?;
        blocker.problem().or_else(|| self.barriers.is_paused().then(waits))
    }

    /// The swap would find that out too, but after the capture of the run that wrote it.
    pub(super) fn end_rollback_if_written(&mut self, path: &WsPath) {
        if let Some(Wish::Discard(stamp)) = self.landing.wish_for(path)
            && self.rollbacks.has(path)
            && self.has_stamp(path, stamp) == Some(false)
        {
            self.landing.give_up(path, written_again());
            self.landing.fall_behind([path.clone()]);
            self.abandon_rollback(path);
        }
    }
}
