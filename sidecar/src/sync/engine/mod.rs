//! The engine's parts, and all that passes between them. It keeps no state of a path itself.
//!
//! `step` asks each part in turn what is due. A part works that out from what it can see, so nothing has to remember
//! to wake another. Any error leaves memory ahead of what is stored: drop the engine then, and open it again.

mod capture;
mod commands;
mod enqueue;
mod folders;
mod jobs;
mod land;
mod open;
mod receive;
mod roll_back;
mod send;
mod swap;
mod wait;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::contract::CONTENT_MISSING;
use ws_shared::git::Version;
use ws_shared::proto::Position;
use ws_shared::time::millis;

use super::commands::barriers::Barriers;
use super::commands::discard::Recalls;
use super::commands::rollbacks::Rollbacks;
use super::commands::waits::Waits;
use super::context::{Context, Disk};
use super::detect::Detector;
use super::detect::holds::{LOCKED, UNREADABLE};
use super::host::{Host, Options, Point};
use super::incoming::allowance::Allowance;
use super::incoming::arrivals::{Arrivals, versions_of};
use super::incoming::batch::Batch;
use super::incoming::compare;
use super::incoming::displaced::DisplacedFiles;
use super::incoming::early::EarlyFiles;
use super::incoming::folder_moves::FolderMoves;
use super::incoming::inventory::Inventory;
use super::incoming::landing::{Landing, Wave, Wish};
use super::incoming::notices::Notices;
use super::incoming::strays::Strays;
use super::incoming::swaps::Swaps;
use super::link::Link;
use super::outgoing::captures::Captures;
use super::outgoing::queue::{Queue, Terms};
use super::outgoing::sender::Sender;
use super::outgoing::snapshots;
use super::outgoing::withdrawn::Withdrawn;
use super::path_state::Paths;
use super::tidy::{Tidy, collect_objects};
use super::timer::Timer;
use super::transfers::Transfers;
use crate::folder::cache::Cache;
use crate::folder::sample::Urgency;
use crate::folder::watch::Events;
use crate::folder::{Folder, Lost, release_free_memory};
use crate::state::StateFiles;
pub use jobs::{Answer, Finished, Job, Panicked, Report, Task};
pub use open::{OpenProgress, Opening};

/// How far the start has got, in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    AwaitingHead,
    /// A new folder is written in bulk.
    Filling,
    /// What that left out lands, before the first scan, which spares an event for each file.
    FirstLanding,
    /// The folder has been scanned, and what was found in it is read.
    FirstCapture,
    /// The attach may return once this wave has landed.
    Running(Wave),
}

pub struct Engine {
    cx: Context,
    phase: Phase,
    /// Nobody has worked with the project's files here before the attach returns.
    is_first_attach: bool,

    detector: Detector,
    captures: Captures,
    queue: Queue,
    withdrawn: Withdrawn,
    sender: Sender,

    link: Link,
    transfers: Transfers,

    inventory: Inventory,
    notices: Notices,
    folder_moves: FolderMoves,
    /// From the first pack, until the next step.
    early_files: Option<EarlyFiles>,
    landing: Landing,
    batch: Batch,
    swaps: Swaps,
    arrivals: Arrivals,
    displaced: DisplacedFiles,
    allowance: Allowance,
    strays: Strays,

    barriers: Barriers,
    recalls: Recalls,
    rollbacks: Rollbacks,
    waits: Waits,
    tidy: Tidy,
    hold_retry: Timer,

    jobs: Vec<Job>,
    running_tasks: usize,
    reports_taken: u64,
    stepped_at: u64,
}

impl Engine {
    pub fn open(path: &Path, options: Options, host: impl FnOnce(&Folder) -> Result<Box<dyn Host>>) -> Result<Self> {
        let cx = Context::open(path, options, host)?;
        cx.disk.cache.sweep_drafts()?;
        cx.folder().clear_staged_trees();
        let mut engine = Self {
            phase: Phase::AwaitingHead,
            is_first_attach: !cx.has_head(),
            detector: Detector::load(&cx)?,
            captures: Captures::default(),
            queue: Queue::load(&cx.state)?,
            withdrawn: Withdrawn::load(&cx.state)?,
            sender: Sender::default(),
            link: Link::default(),
            transfers: Transfers::default(),
            inventory: Inventory::load(&cx.state)?,
            notices: Notices::load(&cx.state)?,
            folder_moves: FolderMoves::load(&cx.state)?,
            early_files: None,
            landing: Landing::default(),
            batch: Batch::default(),
            swaps: Swaps::load(&cx.state)?,
            arrivals: Arrivals::load(&cx.state)?,
            displaced: DisplacedFiles::load(&cx.state)?,
            allowance: Allowance::load(&cx.state)?,
            strays: Strays::default(),
            barriers: Barriers::default(),
            recalls: Recalls::default(),
            rollbacks: Rollbacks::load(&cx.state)?,
            waits: Waits::default(),
            tidy: Tidy::default(),
            hold_retry: Timer::default(),
            jobs: Vec::new(),
            running_tasks: 0,
            reports_taken: 0,
            stepped_at: 0,
            cx,
        };
        if engine.cx.state.files.were_put_back() {
            engine.recover_from_removal()?;
        }
        engine.sender.doubt(engine.queue.units().range(..=engine.cx.state.meta.last_offered).map(|(_, unit)| unit));
        if let claim @ Some(_) = engine.cx.state.meta.claim_of_run.clone() {
            engine.barriers.inherit_run(Terms { claim, is_atomic: false });
        }
        engine.recover_swaps()?;
        engine.arrivals.watch_again(&engine.cx);
        let (differences, markup) = compare::head_with_index(&engine.cx)?;
        engine.inventory.note_markup(&engine.cx, &markup)?;
        engine.inventory.note_copies(&differences);
        engine
            .landing
            .fall_behind(differences.into_iter().map(|file| file.path).chain(engine.queue.diverted().keys().cloned()));
        engine.rollbacks.all().for_each(|(path, stamp)| engine.landing.wish(path, Wish::Discard(stamp)));
        engine.wish_by_rules()?;
        engine.commit()?;
        Ok(engine)
    }

    /// Does what is due. Start the jobs and call it again, until it returns none.
    pub fn step(&mut self) -> Result<Vec<Job>> {
        self.cx.check_in_place()?;
        self.stepped_at = self.cx.now();
        self.transfers.expire_pause(self.stepped_at);
        self.advance_start()?;
        if self.has_scanned() {
            self.capture()?;
            self.send()?;
            // A submit must not wait while a landing is planned: its turn on the server is running out.
            if self.jobs.is_empty() {
                self.land()?;
                self.fetch_strays();
                self.tidy()?;
                self.note_progress();
            }
        }
        self.fetch();
        self.commit()?;
        Ok(std::mem::take(&mut self.jobs))
    }

    /// When to step again if no event, report or command comes before.
    pub fn deadline(&self) -> Option<u64> {
        let always = [self.link.deadline(), self.transfers.deadline()];
        let scanned = self.has_scanned().then(|| {
            let patience = [
                self.captures.first_awaited(self.stepped_at).map(|(_, until)| until),
                self.sender.deadline(self.stepped_at),
            ];
            let landing = self.batch.deadline().or_else(|| self.landing.deadline());
            patience.into_iter().chain([
                landing,
                self.folder_moves.deadline(),
                self.arrivals.deadline(),
                self.hold_retry.deadline(),
            ])
        });
        let is_capturing = self.has_scanned() && !self.barriers.is_paused() && !self.barriers.has_demand();
        let captures = is_capturing
            .then(|| [self.detector.marks().deadline(), self.displaced.deadline(), self.barriers.deadline()]);
        always.into_iter().chain(scanned.into_iter().flatten()).chain(captures.into_iter().flatten()).flatten().min()
    }

    pub fn take_events(&mut self, events: Events) -> Result<()> {
        if !self.has_scanned() || events.touched.is_empty() && !events.overflowed {
            return Ok(());
        }
        self.cx.check_in_place()?;
        let may_have_moved = self.barriers.any_follows_moves() && self.paths().may_have_moved(&events);
        self.detector.take_events(&self.cx, events)?;
        if may_have_moved {
            self.barriers.follow_move(self.detector.marks().all_untaken(), self.cx.now());
        }
        Ok(())
    }

    pub fn scan_all(&mut self) -> Result<()> {
        self.take_events(Events { overflowed: true, ..Events::default() })
    }

    /// For when nothing has happened for a while: gives back the memory that the last work took.
    pub fn rest(&self) -> Result<()> {
        self.cx.state.objects.drop_cached_pages()?;
        release_free_memory();
        Ok(())
    }

    pub fn folder(&self) -> &Arc<Folder> {
        &self.cx.disk.folder
    }

    pub fn cache(&self) -> &Cache {
        &self.cx.disk.cache
    }

    /// For putting `.ws` back, should it be removed.
    pub fn state_files(&self) -> Arc<StateFiles> {
        self.cx.state.files.clone()
    }

    pub fn check_in_place(&self) -> Result<(), Lost> {
        self.cx.check_in_place()
    }

    /// None until the folder has the head's files, of the parts that it was asked to have.
    pub fn position(&self) -> Option<Position> {
        self.cx.position().filter(|_| self.cx.has_head())
    }

    fn paths(&self) -> Paths<'_> {
        Paths { detector: &self.detector, queue: &self.queue }
    }

    fn has_scanned(&self) -> bool {
        self.phase >= Phase::FirstCapture
    }

    fn advance_start(&mut self) -> Result<()> {
        if self.phase == Phase::AwaitingHead && self.cx.has_head() {
            self.phase = Phase::FirstLanding;
            if self.cx.state.index.is_empty() {
                self.fill()?;
            }
        }
        if self.phase == Phase::FirstLanding && !self.landing.is_under_way() {
            self.phase = Phase::FirstCapture;
            self.scan_all()?;
            self.barriers.demand(Urgency::Quiet, None, false);
        }
        Ok(())
    }

    /// The key of the first capture or unit that this token has yet to save.
    fn first_unsent(&self) -> Option<u64> {
        self.captures.first_key().into_iter().chain(self.queue.first_key_for(self.cx.user())).min()
    }

    /// Tells the attach and each barrier which landings to wait for, once they have got that far.
    fn note_progress(&mut self) {
        let has_heard = self.link.has_answered(0) || self.link.fetch_problem().is_some();
        if self.phase == Phase::FirstCapture
            && has_heard
            && !self.barriers.has_demand()
            && self.captures.first_key().is_none()
        {
            self.phase = Phase::Running(self.landing.wave());
        }
        self.is_first_attach = self.is_first_attach && !self.is_ready();
        self.review_debts();
        if !self.barriers.is_empty() {
            self.barriers.advance(self.first_unsent(), |id| self.link.has_answered(id), self.landing.wave());
        }
    }

    fn tidy(&mut self) -> Result<()> {
        let now = self.cx.now();
        let is_marked = |path: &_| self.detector.marks().get(path).is_some();
        let has_expired = self.arrivals.expire(&self.cx, is_marked);
        if self.hold_retry.take(now) || has_expired {
            self.tidy.forget_sweep();
            self.transfers.forget_gone(None);
            self.retry_holds(|rule| [LOCKED, UNREADABLE, CONTENT_MISSING].contains(&rule))?;
            let paths = Paths { detector: &self.detector, queue: &self.queue };
            self.withdrawn.keep_only(|path| paths.state(path).is_unsaved());
        }
        if !self.detector.holds().is_empty() || !self.withdrawn.is_empty() {
            self.hold_retry.ring_by(now + millis(self.cx.options.checkpoint));
        }
        let trash = self.tidy.take_trash(|slot| self.swaps.get(slot).is_none());
        if !trash.is_empty() {
            // Only once the state that no longer names them is flushed.
            let clear = move |disk: &Disk| {
                Ok(disk.log.flush().map(|()| trash.iter().for_each(|slot| disk.folder.clear_slot(*slot)))?)
            };
            self.offload("clear slots", clear, |_, ()| Ok(()));
        }
        // Work under way builds on objects and content that nothing here names.
        if self.running_tasks > 0 || self.link.is_busy() || self.sender.has_work() {
            return Ok(());
        }
        let Self { cx, queue, arrivals, displaced, landing, batch, .. } = self;
        let in_use = || versions_in_use(queue, arrivals, displaced).chain(batch.versions());
        let mut spare = self.tidy.once_after(self.reports_taken, || snapshots::superseded(cx, queue))?;
        spare.retain(|pointer| !self.transfers.is_under_way(pointer));
        let mut freed: Vec<_> = spare.iter().filter_map(|pointer| cx.disk.cache.remove(pointer.oid)).collect();
        if self.transfers.is_idle() && !self.sender.has_stall() {
            let needed = || {
                let mut versions: Vec<_> = in_use().collect();
                for path in landing.paths() {
                    versions.extend(cx.entry(path).map(|entry| entry.version).into_iter().chain(cx.head_file(path)?));
                }
                Ok(versions)
            };
            let is_passing = !queue.is_empty() || !displaced.is_empty() || landing.paths().next().is_some();
            freed.extend(self.tidy.sweep_cache(cx, self.reports_taken, is_passing, needed)?);
        }
        collect_objects(cx, in_use().chain(self.withdrawn.versions()))?;
        if !freed.is_empty() {
            let free = move |_: &Disk| {
                drop(freed);
                Ok(())
            };
            self.offload("free space", free, |_, ()| Ok(()));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.cx.host.reached(Point::BeforeCommit)?;
        self.cx.state.meta.claim_of_run = self.barriers.terms_of_run().and_then(|terms| terms.claim.clone());
        self.abandon_overtaken_rollbacks();
        let ([units, diverted], [notices, fresh]) = (self.queue.tables(), self.notices.tables());
        let (large, folders, rollbacks) = (self.inventory.table(), self.folder_moves.table(), self.rollbacks.table());
        let (swaps, arrivals, displaced) = (self.swaps.table(), self.arrivals.table(), self.displaced.table());
        let (private, allowance, withdrawn) = (self.detector.table(), self.allowance.table(), self.withdrawn.table());
        self.cx.state.commit(&mut [
            units, diverted, withdrawn, large, notices, fresh, folders, rollbacks, swaps, arrivals, displaced, private,
            allowance,
        ])?;
        Ok(self.cx.host.reached(Point::AfterCommit)?)
    }
}

/// All that a merge may yet need, apart from the head and the index.
fn versions_in_use<'a>(
    queue: &'a Queue,
    arrivals: &'a Arrivals,
    displaced: &'a DisplacedFiles,
) -> impl Iterator<Item = Version> + 'a {
    let queued = queue.edits().flat_map(|queued| {
        let landed = queued.edit.landed.iter().flat_map(|landed| versions_of(landed));
        landed.chain(queued.edit.from).chain(queued.edit.to)
    });
    queued.chain(arrivals.versions()).chain(displaced.versions())
}
