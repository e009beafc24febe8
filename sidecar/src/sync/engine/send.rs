//! From a unit in the queue to a submit, and back to the folder for edits that cannot go.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use ws_shared::claim;
use ws_shared::contract::CONTENT_MISSING;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::path_rules::PathRules;
use ws_shared::proto::{Change, FetchRequest, Violation};

use super::{Engine, Job};
use crate::folder::Stamp;
use crate::state::{Entry, QueuedEdit, Source, Unit, WithdrawnEdit};
use crate::sync::decide::sending::{Next, Standing, next};
use crate::sync::incoming::lenders;
use crate::sync::outgoing::prepare::{Attempt, Preparation, Prepared, Submit, Withdrawals};
use crate::sync::outgoing::queue::{Rerouted, covers};
use crate::sync::transfers::Transfer;

impl Engine {
    pub(super) fn send(&mut self) -> Result<()> {
        self.sender.follow(self.queue.units());
        while self.link.can_submit() && !self.cx.is_read_only() {
            if let Some(Submit { header, pack, user }) = self.sender.take_ready() {
                self.link.begin_submit(self.barriers.epoch());
                self.jobs.push(Job::Submit { header, pack, user });
                break;
            }
            match self.next_to_send() {
                Next::Nothing => break,
                Next::Prepare(key, numbers) => {
                    self.prepare(key, &numbers);
                    break;
                }
                Next::Drop(key, numbers) => {
                    self.withdraw(key, numbers.into_iter().map(|number| (number, None)).collect())?
                }
            }
        }
        self.jobs.extend(self.sender.take_unused_turn(self.queue.units()).map(Job::GiveBackTurn));
        if self.queue.is_empty() {
            self.transfers.forget_uploads(|_, _| true);
            self.link.forget_submit_problem();
        }
        Ok(())
    }

    fn next_to_send(&self) -> Next {
        let standing = |key| match self.barriers.unit_of_run() {
            Some(open) if open == key => Standing::Busy { until: 0 },
            _ => self.sender.standing(key, |pointer| self.transfers.is_awaited(pointer)),
        };
        let blocked = self.queue.sources_of_others(self.cx.user()).into_keys().collect();
        let capturing = self.captures.first_awaited(self.stepped_at).map(|(key, _)| key);
        next(self.queue.units(), blocked, capturing, standing, self.stepped_at)
    }

    fn prepare(&mut self, key: u64, numbers: &[u32]) {
        let (view, meta, now) = (self.cx.head_tree(), &mut self.cx.state.meta, self.cx.host.now());
        let (Some(unit), Some(access), Some(head)) = (self.queue.units().get(&key), &meta.access, &meta.head) else {
            return;
        };
        let (serial, most) = self.sender.begin_work(key, unit, now);
        let edits: Vec<_> =
            unit.edits.iter().filter(|edit| numbers.binary_search(&edit.number).is_ok()).take(most).cloned().collect();
        // A part of a folder's move is none.
        let folders = if edits.len() == unit.edits.len() { unit.folders.clone() } else { Default::default() };
        let (id, message, session) = (unit.id.clone(), unit.message.clone(), unit.session.clone());
        let preparation = Preparation {
            key,
            unit: Unit {
                id,
                message,
                session,
                edits,
                folders,
                atomic: unit.atomic.clone(),
                claim: unit.claim.clone(),
                ..Unit::default()
            },
            actor: access.actor.clone(),
            project_id: meta.project.id.clone(),
            head: head.clone(),
            view,
            parts: self.cx.parts.clone(),
            // The server has parsed the same globs, and checks them again.
            rules: PathRules::new(&access.paths, access.is_admin, &self.cx.settings).unwrap_or_default(),
            settings: self.cx.settings.clone(),
            transfers: self.transfers.outcomes().clone(),
            time: now,
        };
        meta.last_offered = meta.last_offered.max(key);
        self.offload(
            "prepare",
            |disk| preparation.run(disk),
            move |engine, (attempt, prepared)| engine.take_prepared(serial, attempt, prepared),
        );
    }

    /// The head may have moved meanwhile. A commit is sent all the same: being stale earns it a turn.
    fn take_prepared(&mut self, serial: u64, attempt: Attempt, prepared: Prepared) -> Result<()> {
        self.sender.follow(self.queue.units());
        let Some(started) = self.sender.end_work(attempt.key, serial) else { return Ok(()) };
        match prepared {
            Prepared::Ready(submit) => self.sender.keep_ready(attempt, submit, started, self.cx.now()),
            Prepared::Empty => {
                drop(self.queue.remove(attempt.key, |edit| attempt.numbers.binary_search(&edit.number).is_ok()))
            }
            Prepared::Stalled { edits, downloads, merged_with, uploads } => {
                let awaited = downloads.iter().copied().chain(uploads.iter().map(|upload| upload.pointer));
                self.sender.stall(attempt.key, started, edits, awaited);
                self.download(downloads, &merged_with);
                self.jobs.extend(self.transfers.upload(uploads).into_iter().map(Job::Upload));
            }
            Prepared::Unfit(withdrawals) => {
                self.transfers.forget_uploads(|_, result| *result != Transfer::Done);
                self.withdraw(attempt.key, withdrawals)?;
            }
            Prepared::Refused(violations) => self.take_refusal(&attempt, violations)?,
            Prepared::RolledBack(rollback) => self.roll_back(attempt.key, rollback)?,
        }
        Ok(())
    }

    pub(super) fn download(&mut self, wanted: Vec<Pointer>, merged_with: &[Source]) {
        let with_lenders = |wanted| lenders::find(&self.cx, &self.inventory, &self.landing, wanted, merged_with);
        self.jobs.extend(self.transfers.download(wanted, with_lenders).into_iter().map(Job::Download));
    }

    pub(super) fn take_refusal(&mut self, attempt: &Attempt, mut violations: Vec<Violation>) -> Result<()> {
        if let Some(lost) = violations.iter().find(|violation| violation.rule == claim::LOST) {
            self.queue.condemn(attempt.key, lost.clone());
            return Ok(());
        }
        // The server has collected an upload that waited for its commit. That is no fault of the unit, which stays whole.
        let is_collected = |one: &mut Violation| one.rule == CONTENT_MISSING && attempt.uploads.contains_key(&one.path);
        let collected: HashSet<_> =
            violations.extract_if(.., is_collected).map(|one| attempt.uploads[&one.path]).collect();
        if !collected.is_empty() {
            self.transfers.lose_uploads(&collected, self.cx.now());
            if violations.is_empty() {
                return Ok(());
            }
        }
        let without_path = |one: &Violation| Violation {
            path: String::new(),
            reason: format!("{}: {}", one.path, one.reason),
            ..one.clone()
        };
        if self.queue.object_to(attempt.key, violations.iter().take(1).map(without_path)) {
            return Ok(());
        }
        let named: BTreeSet<_> =
            violations.iter().filter_map(|violation| attempt.uploads.get(&violation.path)).collect();
        let blamed = self.sender.blame(attempt, violations);
        self.transfers.forget_uploads(|pointer, _| named.contains(pointer));
        self.withdraw(attempt.key, blamed)
    }

    /// Undoes the capture of edits.
    fn withdraw(&mut self, key: u64, mut reasons: Withdrawals) -> Result<()> {
        let reason = "a large file changed again before it was uploaded, or the server had no room for it";
        if self.queue.object_to(key, [Violation::new("", "upload", reason, "")].into_iter()) {
            return Ok(());
        }
        let (loose, last_heir) = self.queue.withdraw(key, |number| reasons.contains_key(&number), &mut self.withdrawn);
        last_heir.into_iter().for_each(|heir| self.barriers.follow(key, heir));
        self.sender.follow(self.queue.units());
        let now = self.cx.now();
        for queued in loose {
            let (violation, stamp) = (reasons.remove(&queued.number).flatten(), self.rewind(&queued));
            let is_held = match (&queued.source, violation) {
                (Source::Displaced(slot), Some(_)) => self.rescue_outside_run(*slot).map(|()| true)?,
                (Source::Displaced(_), None) => false,
                (Source::Path(path), violation) => {
                    let is_held = violation.is_some_and(|violation| self.detector.hold(path, violation, stamp));
                    if !is_held {
                        self.detector.mark(&self.cx, path);
                    }
                    is_held
                }
            };
            if !is_held {
                self.barriers.owe(Some(key), &queued.source, now);
            }
        }
        Ok(())
    }

    /// Takes the edits that a change has saved out of the queue. None if it has none of ours.
    pub(super) fn acknowledge(&mut self, change: &Change) -> Option<Rerouted> {
        let withdrawn = self.withdrawn.of_unit(&change.unit).filter(|one| covers(change, one.queued.number));
        self.reinstate(withdrawn.cloned().collect());
        self.queue.acknowledge(&self.cx, change, &mut self.withdrawn)
    }

    /// Undoes the withdrawal of edits that were saved all the same, or else their lines would be saved again.
    fn reinstate(&mut self, edits: Vec<WithdrawnEdit>) {
        if edits.is_empty() {
            return;
        }
        self.sender.forget_progress();
        for queued in self.queue.reinstate(&self.cx, edits) {
            let Source::Path(path) = &queued.source else { continue };
            self.abandon_reading(&queued.source);
            self.descend_from(path, &queued);
            self.detector.mark(&self.cx, path);
        }
    }

    /// Makes the file at `path` descend from where its edit ended, as it did once that was captured.
    pub(super) fn descend_from(&mut self, path: &WsPath, queued: &QueuedEdit) {
        self.cx.set_entry(path, queued.edit.to.map(|version| Entry::unverified(version, queued.to_form)));
        self.arrivals.forget(&self.cx, path);
    }

    /// Makes the file of an edit that left the queue descend from where that edit started. Returns its last stamp.
    pub(super) fn rewind(&mut self, queued: &QueuedEdit) -> Option<Stamp> {
        self.abandon_reading(&queued.source);
        let before = queued.edit.from.map(|version| Entry::unverified(version, queued.from_form));
        let path = match &queued.source {
            Source::Path(path) => path,
            Source::Displaced(slot) => {
                self.displaced.reset(*slot, before);
                return None;
            }
        };
        queued.edit.landed.iter().for_each(|landed| self.arrivals.restore(path, (**landed).clone(), self.cx.now()));
        let last = self.cx.entry(path);
        self.cx.set_entry(path, before);
        if before.is_none() {
            self.queue.undivert(path);
        }
        last.map(|entry| entry.stamp)
    }

    pub(super) fn fetch(&mut self) {
        if !self.barriers.is_paused() {
            self.link.unpark();
        }
        // The answer to a submit tells the head as well, so a barrier needs no fetch while one is coming.
        let now = self.stepped_at;
        let is_capturing =
            self.has_scanned() && self.barriers.has_demand() || self.captures.first_awaited(now).is_some();
        let wanted = self.barriers.head_wanted_since().filter(|_| !is_capturing && !self.sender.is_about_to_send(now));
        if self.link.begin_fetch(wanted, self.barriers.epoch(), now) {
            let (since, only, whole_pack) =
                (self.cx.position(), self.cx.options.only.named().to_vec(), !self.cx.has_head());
            self.jobs.push(Job::Fetch(FetchRequest { since, only, whole_pack, ..FetchRequest::default() }.into()));
        }
    }
}
