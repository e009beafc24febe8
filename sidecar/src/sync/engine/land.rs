//! From a path that is behind to the head's file in its place: plan, stage, record, swap, flush.
//!
//! Workers stage and flush. Only the swap itself, one rename, is made here, between two looks at the engine's state.

use std::collections::{HashMap, HashSet};
use std::io;

use anyhow::Result;
use ws_shared::git::ObjectId;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::{Engine, Phase};
use crate::folder::{Place, Slot, is_absent};
use crate::state::{Displaced, Entry, Form, SwapRecord};
use crate::sync::context::Disk;
use crate::sync::decide::OnDisk;
use crate::sync::decide::landing::Situation;
use crate::sync::incoming::fill::{FEWEST_FILES, Fill};
use crate::sync::incoming::landing::{Blocker, Wish};
use crate::sync::incoming::plan::{Basis, Plan, Step, Swap, plan};
use crate::sync::incoming::stage::{Staging, stage_all};
use crate::sync::incoming::swaps::{Fate, Swaps};
use crate::sync::path_state::Paths;

/// A larger copy is staged by itself, so that no other file waits for it.
const SMALL_COPY: u64 = 4 << 20;
/// The engine answers others between so many swaps.
const SWAPS_AT_ONCE: usize = 1000;
/// Retries of paths that are blocked take at most this share of the time.
const RETRY_SHARE: u64 = 10;

impl Engine {
    /// For a folder with an empty index.
    pub(super) fn fill(&mut self) -> Result<()> {
        let is_fresh = self.queue.is_empty() && !self.barriers.is_paused() && !self.landing.is_under_way();
        let paths: Vec<_> =
            self.landing.paths().filter(|path| self.landing.wish_for(path).is_none()).cloned().collect();
        // A file system without exchange cannot refuse to rename over an empty folder either.
        if !is_fresh || paths.len() < FEWEST_FILES || !self.cx.folder().abilities.exchange {
            return self.land();
        }
        paths.iter().for_each(|path| self.landing.begin(path));
        let fill =
            Fill { number: self.cx.state.next_slot(), tree: self.cx.head_tree(), hydration: self.cx.hydration.clone() };
        self.phase = Phase::Filling;
        self.offload(
            "fill",
            move |disk| Ok((fill.run(disk, &paths)?, paths)),
            |engine, (written, paths)| {
                let mut written = written.into_iter().peekable();
                for path in paths {
                    let entry = written.next_if(|(next, _)| *next == path);
                    engine.landing.end(&path, entry.is_some());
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
        let (paths, is_paused) = (Paths { detector: &self.detector, queue: &self.queue }, self.barriers.is_paused());
        let situation = |path: &_| Situation { state: paths.state(path), is_paused };
        let due = self.landing.due(started, situation, |pointer| self.transfers.is_awaited(pointer));
        if !due.is_empty() {
            let mut swaps = Vec::new();
            for path in due {
                swaps.extend(self.plan(&path)?);
            }
            let swaps = self.keep_those_with_content(swaps);
            self.stage(swaps);
            self.landing.delay_retry(RETRY_SHARE * (self.cx.now() - started));
        }
        let is_downloading = || self.landing.blockers().any(|(_, blocker)| matches!(blocker, Blocker::Content(_)));
        if self.transfers.problem().is_some() && self.queue.is_empty() && !is_downloading() {
            self.transfers.forget_problem();
        }
        Ok(())
    }

    fn situation(&self, path: &WsPath) -> Situation {
        Situation { state: self.paths().state(path), is_paused: self.barriers.is_paused() }
    }

    fn basis(&self, path: &WsPath) -> Result<Basis> {
        let wish = self.landing.wish_for(path);
        Ok(Basis {
            entry: self.cx.entry(path),
            // A discard overrides all of that.
            situation: if let Some(Wish::Discard(_)) = wish { Situation::default() } else { self.situation(path) },
            wish,
            diverted: self.queue.diverted().get(path).cloned(),
            is_in_head: self.cx.head_file(path)?.is_some(),
        })
    }

    fn block(&mut self, path: &WsPath, blocker: Blocker) {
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

    fn end_landing(&mut self, path: &WsPath, is_at_head: bool) {
        if self.landing.end(path, is_at_head) {
            self.queue.undivert(path);
        }
    }

    /// Sends for the content that the other swaps lack: to a file that is about to leave, if one has it, else to the
    /// server.
    fn keep_those_with_content(&mut self, mut swaps: Vec<Swap>) -> Vec<Swap> {
        let lacking: Vec<_> =
            swaps.extract_if(.., |swap| swap.content.is_some_and(|pointer| !self.cx.disk.cache.has(pointer))).collect();
        let hydrated = |path: &WsPath| {
            Some((self.cx.entry(path).filter(|entry| entry.form == Form::Content)?.version.id, path.clone()))
        };
        let leaving: HashMap<ObjectId, _> =
            self.landing.paths().take_while(|_| !lacking.is_empty()).filter_map(hydrated).collect();
        let (mut copies, mut downloads) = (Vec::new(), Vec::new());
        for (path, (version, _), pointer) in
            lacking.into_iter().filter_map(|swap| Some((swap.path, swap.new?, swap.content?)))
        {
            match leaving.get(&version.id).filter(|lender| self.transfers.begin_copy(pointer, lender)) {
                Some(lender) => copies.push((pointer, lender.clone())),
                None => downloads.push(pointer),
            }
            self.block(&path, Blocker::Content(pointer.into()));
        }
        self.download(downloads);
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
        swaps.retain(|swap| {
            let lent = self.transfers.lent_by(&swap.path);
            lent.inspect(|pointer| self.block(&swap.path, Blocker::Content((*pointer).into()))).is_none()
        });
        swaps
    }

    fn stage(&mut self, mut swaps: Vec<Swap>) {
        // Deletions go first, so that a file can take a folder's place and a folder a file's.
        swaps.sort_by_key(|swap| swap.new.is_some());
        let mut seen: HashSet<_> = self.swaps.being_copied().collect();
        let shared: HashSet<Pointer> =
            swaps.iter().filter_map(|swap| swap.content).filter(|pointer| !seen.insert(*pointer)).collect();
        let (mut small, mut large) = (Vec::new(), Vec::new());
        for swap in swaps {
            let slot = self.cx.state.next_slot();
            let is_spare = |pointer: &Pointer| self.queue.is_empty() && !shared.contains(pointer);
            let take = |pointer| self.cx.folder().move_into_slot(&self.cx.disk.cache.path(pointer), slot).is_ok();
            let is_moved = swap.content.filter(is_spare).is_some_and(take);
            let copied = swap.content.filter(|_| !is_moved);
            copied.into_iter().for_each(|pointer| self.swaps.begin_copy(slot, pointer));
            self.landing.begin(&swap.path);
            if copied.is_some_and(|pointer| pointer.size > SMALL_COPY) { &mut large } else { &mut small }
                .push(Staging { slot, swap, is_moved });
        }
        for batch in [small, large].into_iter().filter(|batch| !batch.is_empty()) {
            self.offload(
                "stage",
                move |disk| Ok((stage_all(disk, &batch)?, batch)),
                |engine, (entries, batch)| {
                    engine.record(batch.into_iter().zip(entries));
                    Ok(())
                },
            );
        }
    }

    fn record(&mut self, staged: impl Iterator<Item = (Staging, io::Result<Option<Entry>>)>) {
        let mut batch = Vec::new();
        for (Staging { slot, swap, .. }, entry) in staged {
            self.swaps.end_copy(slot);
            match entry {
                Ok(entry) => {
                    self.swaps.record(slot, &swap, entry, !self.has_scanned());
                    batch.push((slot, swap));
                }
                Err(error) => self.block(&swap.path, Blocker::Failed(format!("it cannot be written: {error}"))),
            }
        }
        if !batch.is_empty() {
            self.offload(
                "flush records",
                |disk| Ok(disk.log.flush()?),
                |engine, ()| engine.swap_all(batch.into_iter(), Vec::new()),
            );
        }
    }

    /// `made` are the batch's swaps so far, each with whether its path is at the head.
    fn swap_all(
        &mut self,
        mut batch: std::vec::IntoIter<(Slot, Swap)>,
        mut made: Vec<(Slot, WsPath, bool)>,
    ) -> Result<()> {
        // After a crash, a record is judged against the state as it is stored.
        self.commit()?;
        self.cx.check_in_place()?;
        let mut deleted = Vec::new();
        for (slot, swap) in batch.by_ref().take(SWAPS_AT_ONCE) {
            if self.swap(slot, &swap)? {
                deleted.extend(swap.new.is_none().then(|| swap.path.clone()));
                made.push((slot, swap.path.clone(), swap.is_final()));
            }
        }
        deleted.iter().for_each(|path| self.cx.folder().prune(path));
        if !deleted.is_empty() {
            self.landing.retry_now();
        }
        if batch.len() > 0 {
            self.offload("yield", |_| Ok(()), |engine, ()| engine.swap_all(batch, made));
        } else if !made.is_empty() {
            let flush =
                |disk: &Disk| Ok(disk.folder.flush_names(made.iter().map(|(_, path, _)| path)).map(|()| made)?);
            self.offload("flush swaps", flush, |engine, made| {
                for (slot, path, is_at_head) in made {
                    engine.swaps.remove(slot);
                    engine.end_landing(&path, is_at_head);
                }
                Ok(())
            });
        }
        Ok(())
    }

    /// Returns whether it was made.
    fn swap(&mut self, slot: Slot, swap: &Swap) -> Result<bool> {
        let (path, Some(record)) = (&swap.path, self.swaps.get(slot).cloned()) else { return Ok(false) };
        if let Some(Wish::Discard(stamp)) = swap.basis.wish
            && self.landing.wish_for(path) == swap.basis.wish
            && self.cx.stat(path).filter(|_| swap.on_disk.is_some()).map(|stat| stat.stamp()) != stamp
        {
            self.landing
                .give_up(path, Problem::failed("it was written again meanwhile", "stop what writes it, and try again"));
        }
        if self.basis(path)? != swap.basis {
            self.cancel(slot, swap);
            self.end_landing(path, false);
            return Ok(false);
        }
        let was_unread = self.cx.folder().is_unread(path);
        if self.arrivals.after(&record, was_unread, self.cx.now()).is_some_and(|arrival| arrival.landed.unread) {
            self.cx.folder().watch_for_read(path, Place::Slot(slot));
        }
        if let Err(error) = Swaps::make(&self.cx, slot, &record)? {
            self.cx.folder().forget_reads(path);
            if was_unread {
                self.cx.folder().watch_for_read(path, Place::Path(path));
            }
            // An exchange in steps may have failed half way.
            if Swaps::fate(&self.cx, slot, &record)? != Fate::Made {
                let is_in_the_way = is_absent(&error) || error.kind() == io::ErrorKind::AlreadyExists;
                self.cancel(slot, swap);
                self.block(
                    path,
                    if is_in_the_way {
                        Blocker::Obstacle
                    } else {
                        Blocker::Failed(format!("it cannot be replaced: {error}"))
                    },
                );
                return Ok(false);
            }
        }
        self.take_swapped(slot, &record, was_unread);
        self.landing.grant(path);
        if swap.discards() {
            self.detector.forget(path.as_str());
            self.detector.look_again(&self.cx, path)?;
            if swap.basis.entry.is_some_and(|old| old.form == Form::Content) {
                self.landing.wish(path, Wish::KeepContent);
            }
        } else if self.has_scanned()
            && swap.on_disk.is_none()
            && path.ancestors().any(|folder| self.detector.ignored().contains_key(folder))
        {
            self.detector.follow_among_ignored(&self.cx, path);
            self.detector.look_again(&self.cx, path)?;
        }
        Ok(true)
    }

    fn cancel(&mut self, slot: Slot, swap: &Swap) {
        if let Some(pointer) = swap.content {
            // Or else each retry would download it again.
            self.cx.folder().link_slot(slot, &self.cx.disk.cache.path(pointer)).ok();
        }
        self.swaps.remove(slot);
        self.tidy.throw_away([slot]);
    }

    /// Takes in a swap that was made, just now or before a restart. `was_unread` is of the file that it displaced.
    fn take_swapped(&mut self, slot: Slot, record: &SwapRecord, was_unread: bool) {
        let (SwapRecord { path, old, new, .. }, now) = (record, self.cx.now());
        let target = self.queue.diverted().get(path).unwrap_or(path).clone();
        if old.map(|old| old.version) != new.map(|new| new.version) {
            self.queue.undivert(path);
        }
        match *old {
            Some(_) if record.discards => self.tidy.throw_away([slot]),
            Some(entry) => {
                let landed = self.arrivals.landed(path, was_unread, now);
                self.displaced.keep(slot, Displaced { path: path.clone(), target, entry, landed, since: now });
            }
            None => {}
        }
        let (arrival, stat) = (self.arrivals.after(record, was_unread, now), self.swaps.index(&mut self.cx, slot));
        self.arrivals.record(&self.cx, path, arrival, stat);
    }

    pub(super) fn recover_swaps(&mut self) -> Result<()> {
        let mut made = Vec::new();
        for slot in self.swaps.slots() {
            let Some(record) = self.swaps.get(slot).cloned() else { continue };
            let fate = Swaps::fate(&self.cx, slot, &record)?;
            match fate {
                Fate::NotMade | Fate::MadeAndIndexed => {}
                Fate::Made => {
                    let was_unread = self.arrivals.was_unread(&record.path, self.cx.folder().stat(Place::Slot(slot))?);
                    self.take_swapped(slot, &record, was_unread);
                }
                Fate::Undone => {
                    let before = record.undo.and_then(|undo| undo.entry);
                    self.cx.set_entry(&record.path, before.map(|entry| Entry::unverified(entry.version, entry.form)));
                    self.displaced.remove(slot);
                    self.arrivals.forget(&self.cx, &record.path);
                }
            }
            made.extend(matches!(fate, Fate::Made | Fate::MadeAndIndexed).then_some(record.path));
            self.swaps.remove(slot);
        }
        self.cx.folder().flush_names(made.iter())?;
        self.tidy.throw_away(self.cx.folder().slots()?.into_iter().filter(|slot| !self.displaced.has(*slot)));
        Ok(())
    }
}
