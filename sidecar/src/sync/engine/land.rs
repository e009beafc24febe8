//! From a path that is behind to the head's file in a slot: plan, wait for content, stage. `swap` goes on from there.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use ws_shared::git::{ObjectId, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use super::{Engine, Phase};
use crate::folder::Place;
use crate::folder::ignore::folder_ruled_by;
use crate::state::Form;
use crate::sync::commands::waits::Writer;
use crate::sync::context::Disk;
use crate::sync::decide::OnDisk;
use crate::sync::decide::landing::Situation;
use crate::sync::incoming::fill::{FEWEST_FILES, Fill};
use crate::sync::incoming::landing::{Blocker, Wish};
use crate::sync::incoming::plan::{Basis, Plan, Step, Swap, plan};
use crate::sync::incoming::stage::{self, Staging, stage_all};

/// A larger copy is staged by itself, so that no other file waits for it.
const SMALL_COPY: u64 = 4 << 20;
/// Retries of paths that are blocked take at most this share of the time.
const RETRY_SHARE: u64 = 10;

impl Engine {
    /// Whether a head of so many files would be written in bulk.
    pub(super) fn can_fill(&self, files: usize) -> bool {
        let is_fresh = self.queue.is_empty() && !self.barriers.is_paused() && !self.landing.is_under_way();
        // A file system without exchange cannot refuse to rename over an empty folder either.
        is_fresh && self.cx.state.index.is_empty() && files >= FEWEST_FILES && self.cx.folder().abilities.exchange
    }

    /// For a folder with an empty index.
    pub(super) fn fill(&mut self) -> Result<()> {
        let paths: Vec<_> =
            self.landing.paths().filter(|path| self.landing.wish_for(path).is_none()).cloned().collect();
        let early = self.early_files.take();
        if !self.can_fill(paths.len()) {
            if let Some(unused) = early {
                self.offload(
                    "remove early files",
                    move |_| {
                        drop(unused);
                        Ok(())
                    },
                    |_, ()| Ok(()),
                );
            }
            return self.land();
        }
        paths.iter().for_each(|path| self.landing.begin(path));
        let fill =
            Fill { number: self.cx.state.next_slot(), tree: self.cx.head_tree(), hydration: self.cx.hydration.clone() };
        // It writes no folder that is there already, so only the top's rules can reach a file of the user's.
        let ruled: BTreeSet<_> =
            paths.iter().filter_map(folder_ruled_by).filter(|folder| folder.is_empty()).map(String::from).collect();
        self.detector.keep_private(&self.cx, &ruled);
        self.phase = Phase::Filling;
        self.offload(
            "fill",
            move |disk| Ok((fill.run(disk, &paths, early)?, paths)),
            move |engine, (written, paths)| {
                engine.detector.drop_needless_private(&engine.cx, &ruled);
                let mut written = written.into_iter().peekable();
                for path in paths {
                    let entry = written.next_if(|(next, _)| *next == path);
                    engine.landing.end(&path, entry.is_some());
                    entry.iter().for_each(|_| engine.waits.note(&path, true, Writer::Elsewhere));
                    entry.into_iter().for_each(|(path, entry)| engine.cx.state.index.insert(path, entry));
                }
                engine.phase = Phase::FirstLanding;
                engine.land()
            },
        );
        Ok(())
    }

    pub(super) fn land(&mut self) -> Result<()> {
        let (started, released) = (self.cx.now(), self.queue.take_released());
        if !released.is_empty() {
            self.landing.fall_behind(released);
        }
        self.advance_batch();
        self.review_folder_moves();
        let is_batch_open = self.batch.is_open();
        let is_retry = !is_batch_open && self.landing.take_retry(started);
        let is_awaited = |pointer: &_| self.transfers.is_awaited(pointer);
        let due = self.landing.due((is_batch_open, is_retry), |path| self.situation(path), is_awaited);
        if !due.is_empty() {
            let mut swaps = Vec::new();
            for path in due {
                swaps.extend(self.plan(&path)?);
            }
            // Before the first scan nobody works in the folder yet.
            let is_for_batch = |swap: &mut Swap| self.has_scanned() && !is_batch_open && self.batch.takes(swap);
            let together: Vec<_> = swaps.extract_if(.., is_for_batch).collect();
            self.stage_apart(swaps);
            if !together.is_empty() {
                together.iter().for_each(|swap| self.landing.begin(&swap.path));
                self.batch.open(together, started);
                self.advance_batch();
            }
            self.landing.delay_retry(RETRY_SHARE * (self.cx.now() - started));
        }
        let is_downloading = || {
            self.batch.is_waiting()
                || self.landing.blockers().any(|(_, blocker)| matches!(blocker, Blocker::Content(_)))
        };
        if self.transfers.problem().is_some() && self.queue.is_empty() && !is_downloading() {
            self.transfers.forget_problem();
        }
        Ok(())
    }

    fn situation(&self, path: &WsPath) -> Situation {
        let is_in_run = self.barriers.is_paused();
        // A discard overrides all of it, unless it is the rollback of an earlier run.
        if self.landing.is_discarding(path) {
            return Situation { is_paused: is_in_run && self.rollbacks.has(path), ..Situation::default() };
        }
        Situation { state: self.paths().state(path), is_paused: is_in_run || self.folder_moves.holds_back(path) }
    }

    pub(super) fn basis(&self, path: &WsPath) -> Result<Basis> {
        Ok(Basis {
            entry: self.cx.entry(path),
            situation: self.situation(path),
            wish: self.landing.wish_for(path),
            diverted: self.queue.diverted().get(path).cloned(),
            is_in_head: self.cx.head_file(path)?.is_some(),
        })
    }

    pub(super) fn block(&mut self, path: &WsPath, blocker: Blocker) {
        if let Some(problem) = blocker.problem()
            && !self.insist_on_rollback(path)
        {
            self.landing.give_up(path, problem);
        }
        self.landing.block(path, blocker, self.situation(path), self.cx.now());
    }

    fn plan(&mut self, path: &WsPath) -> Result<Option<Swap>> {
        let (basis, gone) = (self.basis(path)?, &self.transfers.outcomes().gone);
        let (entry, wish) = (basis.entry, basis.wish);
        let Plan { step, refusal } =
            plan(&self.cx, path, basis, self.landing.author_of(path), |pointer| gone.contains(pointer))?;
        if refusal.is_some_and(|problem| self.landing.give_up(path, problem)) {
            return self.plan(path);
        }
        match step {
            Step::Swap(swap) => return Ok(Some(*swap)),
            Step::UpToDate => {
                self.landing.grant(path);
                self.end_landing(path, true);
            }
            Step::UpToDateForNow => {
                if wish.is_some_and(|wish| entry.map_or(wish != Wish::KeepContent, |entry| entry.form == wish.form())) {
                    self.landing.grant(path);
                }
                self.block(path, Blocker::Unsaved);
            }
            Step::Unnoticed => {
                self.detector.look_again(&self.cx, path)?;
                let is_noticed = self.paths().state(path).on_disk != OnDisk::AsIndexed;
                self.block(path, if is_noticed { Blocker::Unsaved } else { Blocker::Unsteady });
            }
            Step::Blocked(blocker) => {
                if let Some(hold) = self.detector.holds().get(path.as_str()).filter(|_| blocker == Blocker::Unsaved) {
                    self.landing.give_up(path, hold.problem());
                }
                self.block(path, blocker);
            }
        }
        Ok(None)
    }

    pub(super) fn end_landing(&mut self, path: &WsPath, is_at_head: bool) {
        if self.landing.end(path, is_at_head) {
            self.queue.undivert(path);
        }
    }

    fn advance_batch(&mut self) {
        let now = self.cx.now();
        self.batch.take_overruled(&self.landing).iter().for_each(|swap| self.end_landing(&swap.path, false));
        let lacking = self.batch.lacking(&self.cx.disk.cache, |pointer| self.transfers.is_awaited(pointer));
        if lacking.iter().any(|(_, pointer)| self.transfers.outcomes().gone.contains(pointer)) {
            self.give_up_batch();
        } else {
            self.send_for_content(lacking);
        }
        let ready = self.batch.take_ready(&self.cx.disk.cache, now);
        let ready = self.keep_those_with_content(ready);
        let stagings = self.assign_slots(ready);
        self.stage(stagings);
        self.batch.close_if_over(&self.landing, now);
    }

    /// Its paths are planned again.
    pub(super) fn give_up_batch(&mut self) {
        self.batch.give_up().iter().for_each(|swap| self.end_landing(&swap.path, false));
    }

    /// For swaps that wait for no other.
    fn stage_apart(&mut self, swaps: Vec<Swap>) {
        let swaps = self.keep_those_with_content(swaps);
        let is_slow =
            |one: &Staging| !one.is_moved && one.swap.content.is_some_and(|pointer| pointer.size > SMALL_COPY);
        let (slow, quick) = self.assign_slots(swaps).into_iter().partition(is_slow);
        [quick, slow].into_iter().for_each(|stagings| self.stage(stagings));
    }

    /// The others are blocked until their content is here.
    fn keep_those_with_content(&mut self, mut swaps: Vec<Swap>) -> Vec<Swap> {
        let lacking: Vec<_> =
            swaps.extract_if(.., |swap| swap.content.is_some_and(|pointer| !self.cx.disk.cache.has(pointer))).collect();
        self.send_for_content(lacking.iter().filter_map(Swap::needs).collect());
        for (path, pointer) in lacking.into_iter().filter_map(|swap| Some((swap.path, swap.content?))) {
            self.block(&path, Blocker::Content(pointer.into()));
        }
        swaps.retain(|swap| {
            let lent = self.transfers.lent_by(&swap.path);
            lent.inspect(|pointer| self.block(&swap.path, Blocker::Content((*pointer).into()))).is_none()
        });
        swaps
    }

    /// To a file that is about to leave, if one has it, else to the server.
    fn send_for_content(&mut self, lacking: Vec<(Version, Pointer)>) {
        let hydrated = |path: &WsPath| {
            Some((self.cx.entry(path).filter(|entry| entry.form == Form::Content)?.version.id, path.clone()))
        };
        let leaving: HashMap<ObjectId, _> =
            self.landing.paths().take_while(|_| !lacking.is_empty()).filter_map(hydrated).collect();
        let (mut copies, mut downloads) = (Vec::new(), Vec::new());
        for (version, pointer) in lacking {
            match leaving.get(&version.id).filter(|lender| self.transfers.begin_copy(pointer, lender)) {
                Some(lender) => copies.push((pointer, lender.clone())),
                None => downloads.push(pointer),
            }
        }
        self.download(downloads, &[]);
        if !copies.is_empty() {
            let copy_all = move |disk: &Disk| {
                let copy = |(pointer, lender)| {
                    (disk.cache.copy_in(&disk.folder, Place::Path(&lender), pointer).unwrap_or(false), pointer, lender)
                };
                Ok(copies.into_iter().map(copy).collect::<Vec<_>>())
            };
            self.offload("copy", copy_all, |engine, results| {
                results
                    .iter()
                    .for_each(|(has_worked, pointer, lender)| engine.transfers.end_copy(*pointer, lender, *has_worked));
                Ok(())
            });
        }
    }

    /// Content that nothing else needs moves from the cache to its slot at once.
    fn assign_slots(&mut self, swaps: Vec<Swap>) -> Vec<Staging> {
        let mut seen: HashSet<_> = self.swaps.being_copied().chain(self.batch.contents()).collect();
        let shared: HashSet<Pointer> =
            swaps.iter().filter_map(|swap| swap.content).filter(|pointer| !seen.insert(*pointer)).collect();
        let assign = |swap: Swap| {
            let slot = self.cx.state.next_slot();
            let is_spare = |pointer: &Pointer| self.queue.is_empty() && !shared.contains(pointer);
            let take = |pointer| self.cx.folder().move_into_slot(&self.cx.disk.cache.path(pointer), slot).is_ok();
            let is_moved = swap.content.filter(is_spare).is_some_and(take);
            swap.content.filter(|_| !is_moved).into_iter().for_each(|pointer| self.swaps.begin_copy(slot, pointer));
            self.landing.begin(&swap.path);
            Staging { slot, swap, is_moved }
        };
        swaps.into_iter().map(assign).collect()
    }

    fn stage(&mut self, mut stagings: Vec<Staging>) {
        if !stagings.is_empty() {
            let write = move |disk: &Disk| {
                stage::sort(disk, &mut stagings);
                Ok((stage_all(disk, &stagings)?, stagings))
            };
            self.offload("stage", write, |engine, (entries, stagings)| {
                engine.record(stagings.into_iter().zip(entries));
                Ok(())
            });
        }
    }
}
