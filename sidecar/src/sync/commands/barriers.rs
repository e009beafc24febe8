//! `sync` and `run`: knowing when all that was written before a moment is saved. That moment is a barrier.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;

use crate::folder::sample::Urgency;
use crate::state::Source;
use crate::sync::detect::marks::RETRY;
use crate::sync::incoming::landing::Wave;
use crate::sync::outgoing::queue::Terms;
use crate::sync::timer::Timer;

pub type BarrierId = u64;

/// A program that replaces files nonstop must not keep a barrier waiting for good.
const MOVES_TO_FOLLOW: u8 = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRequest {
    pub message: Option<String>,
    pub confirms_deletes: bool,
    /// Saving is enough: the head need not land.
    pub only_saves: bool,
}

pub struct Barrier {
    pub request: SyncRequest,
    /// The key of the last unit that it waits for. None until its capture has begun.
    through: Option<u64>,
    /// Files that it waits for, and that no capture of its own has read yet.
    owed: BTreeSet<Source>,
    moves_followed: u8,
    /// Once its work is saved and the head is known, the paths that are behind then must land.
    pub lands_through: Option<Wave>,
    /// Whether a new unit has taken its message.
    pub is_message_used: bool,
}

impl Barrier {
    /// Whether its capture has begun, and it waits for no unit from the key `first` on.
    pub fn is_before(&self, first: Option<u64>) -> bool {
        self.through.is_some_and(|through| first.is_none_or(|first| through < first))
    }

    /// `first_unsent` is the key of the first capture or unit that this token has yet to save.
    pub fn is_sent(&self, first_unsent: Option<u64>) -> bool {
        self.is_before(first_unsent) && self.owed.is_empty()
    }

    fn follows_moves(&self) -> bool {
        self.through.is_some() && self.lands_through.is_none() && self.moves_followed < MOVES_TO_FOLLOW
    }

    fn covers(&self, key: u64) -> bool {
        self.through.is_some_and(|through| through >= key)
    }

    fn extend_through(&mut self, key: u64) {
        self.through = self.through.map(|through| through.max(key));
    }
}

/// A capture of everything that is marked, whether the folder is quiet or not. It outlasts whoever asked for it.
pub struct Demand {
    pub urgency: Urgency,
    pub message: Option<String>,
    pub confirms_deletes: bool,
}

struct Run {
    /// The unit that gathers its work, if there is one yet.
    unit: Option<u64>,
    /// The barrier that followed its command. None while that runs.
    ended_by: Option<BarrierId>,
    terms: Terms,
}

#[derive(Default)]
pub struct Barriers {
    /// Also the id of the newest.
    epoch: u64,
    waiting: BTreeMap<BarrierId, Barrier>,
    demand: Option<Demand>,
    /// When to try owed files again, however busy the folder is.
    debt_retry: Timer,
    /// How many holds had been lifted when the debts were last reviewed.
    lifted_holds: u64,
    /// From the start of a `wsctl run` until all its work is captured.
    run: Option<Run>,
}

impl Barriers {
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn get(&self, id: BarrierId) -> Option<&Barrier> {
        self.waiting.get(&id)
    }

    /// It ends a pause.
    pub fn begin(&mut self, request: SyncRequest) -> BarrierId {
        self.demand(Urgency::Now, request.message.clone(), request.confirms_deletes);
        self.epoch += 1;
        self.run.iter_mut().for_each(|run| _ = run.ended_by.get_or_insert(self.epoch));
        let barrier = Barrier {
            request,
            through: None,
            owed: BTreeSet::new(),
            moves_followed: 0,
            lands_through: None,
            is_message_used: false,
        };
        self.waiting.insert(self.epoch, barrier);
        self.epoch
    }

    pub fn end(&mut self, id: BarrierId) -> Option<Barrier> {
        self.waiting.remove(&id)
    }

    /// For when all that was captured must be captured again.
    pub fn start_over(&mut self) {
        if !self.waiting.is_empty() {
            self.waiting.values_mut().for_each(|barrier| (barrier.through, barrier.lands_through) = (None, None));
            self.demand(Urgency::Now, self.message(), false);
        }
    }

    pub fn demand(&mut self, urgency: Urgency, message: Option<String>, confirms_deletes: bool) {
        let demand = self.demand.get_or_insert(Demand { urgency, message: None, confirms_deletes });
        demand.urgency = demand.urgency.max(urgency);
        demand.message = message.or(demand.message.take());
        demand.confirms_deletes |= confirms_deletes;
    }

    pub fn has_demand(&self) -> bool {
        self.demand.is_some()
    }

    pub fn take_demand(&mut self) -> Option<Demand> {
        self.demand.take()
    }

    /// The demanded capture has begun, with this key. It lacks the `owed` files.
    pub fn serve(&mut self, key: u64, owed: &BTreeSet<Source>, now: u64) {
        for barrier in self.waiting.values_mut().filter(|barrier| barrier.through.is_none()) {
            (barrier.through, barrier.owed) = (Some(key), owed.clone());
            self.debt_retry.ring_by(now + RETRY);
        }
    }

    /// Work that was in the capture or unit `key` is in the folder again. With no key, all barriers wait for it.
    pub fn owe(&mut self, key: Option<u64>, source: &Source, now: u64) {
        for barrier in self.waiting.values_mut().filter(|barrier| barrier.covers(key.unwrap_or(0))) {
            barrier.owed.insert(source.clone());
            self.debt_retry.ring_by(now + RETRY);
        }
    }

    /// Unsaved work may have been moved to any of these files, so the barriers that are not saved yet wait for them.
    pub fn follow_move<'a>(&mut self, marked: impl Iterator<Item = &'a WsPath>, now: u64) {
        let sources: BTreeSet<_> = marked.cloned().map(Source::Path).collect();
        for barrier in self.waiting.values_mut().filter(|barrier| barrier.follows_moves()) {
            if !sources.is_subset(&barrier.owed) {
                barrier.owed.extend(sources.iter().cloned());
                barrier.moves_followed += 1;
                self.debt_retry.ring_by(now + RETRY);
            }
        }
    }

    pub fn any_follows_moves(&self) -> bool {
        self.waiting.values().any(Barrier::follows_moves)
    }

    /// The capture `key` reads this file. Returns whether a barrier was owed that.
    pub fn pay(&mut self, source: &Source, key: u64) -> bool {
        let mut was_owed = false;
        for barrier in self.waiting.values_mut() {
            if barrier.owed.remove(source) {
                barrier.extend_through(key);
                was_owed = true;
            }
        }
        was_owed
    }

    /// Whether a hold was lifted since the last call, while a barrier waits.
    pub fn has_missed_lifting(&mut self, lifted_holds: u64) -> bool {
        std::mem::replace(&mut self.lifted_holds, lifted_holds) != lifted_holds && !self.is_empty()
    }

    /// Keeps only the debts of which something is left to capture.
    pub fn keep_debts(&mut self, is_outstanding: impl Fn(&Source) -> bool) {
        self.waiting.values_mut().for_each(|barrier| barrier.owed.retain(&is_outstanding));
        if self.waiting.values().all(|barrier| barrier.owed.is_empty()) {
            self.debt_retry = Timer::default();
        }
    }

    /// The owed files, if it is time to try them again.
    pub fn take_due_debts(&mut self, now: u64) -> BTreeSet<Source> {
        if !self.debt_retry.take(now) {
            return BTreeSet::new();
        }
        self.debt_retry.ring_by(now + RETRY);
        self.waiting.values().flat_map(|barrier| &barrier.owed).cloned().collect()
    }

    /// Work that was in the capture or unit `from` is in the unit `to` now.
    pub fn follow(&mut self, from: u64, to: u64) {
        self.waiting.values_mut().filter(|barrier| barrier.covers(from)).for_each(|barrier| barrier.extend_through(to));
    }

    /// The newest that a waiting caller gave.
    pub fn message(&self) -> Option<String> {
        self.waiting.values().rev().find_map(|barrier| barrier.request.message.clone())
    }

    pub fn note_message_used(&mut self, message: &str) {
        let givers = self.waiting.values_mut().filter(|barrier| barrier.request.message.as_deref() == Some(message));
        givers.for_each(|barrier| barrier.is_message_used = true);
    }

    /// The newest barrier that needs to know the head.
    pub fn head_wanted_since(&self) -> Option<u64> {
        self.waiting.iter().rfind(|(_, barrier)| !barrier.request.only_saves).map(|(id, _)| *id)
    }

    /// Lets each barrier that is saved and knows the head wait for the paths that are behind now.
    pub fn advance(&mut self, first_unsent: Option<u64>, has_answered: impl Fn(BarrierId) -> bool, wave: Wave) {
        for (id, barrier) in &mut self.waiting {
            let is_saved = barrier.is_sent(first_unsent) && has_answered(*id);
            barrier.lands_through = is_saved.then(|| barrier.lands_through.unwrap_or(wave));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Until the next barrier, nothing lands and no unit closes.
    pub fn pause(&mut self, terms: Terms) {
        self.run = Some(Run { unit: self.unit_of_run(), ended_by: None, terms });
    }

    /// For a sidecar that was killed during a run: the next capture is that run's.
    pub fn inherit_run(&mut self, terms: Terms) {
        self.run = Some(Run { unit: None, ended_by: Some(0), terms });
    }

    pub fn terms_of_run(&self) -> Option<&Terms> {
        self.run.as_ref().map(|run| &run.terms)
    }

    pub fn is_paused(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.ended_by.is_none())
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn unit_of_run(&self) -> Option<u64> {
        self.run.as_ref()?.unit
    }

    pub fn set_unit_of_run(&mut self, key: Option<u64>) {
        self.run.iter_mut().for_each(|run| run.unit = key.or(run.unit));
    }

    /// The files that belong in the run's unit, and that no capture has read yet.
    pub fn owed_to_run(&self) -> impl Iterator<Item = &Source> {
        self.run.iter().filter_map(|run| self.waiting.get(&run.ended_by?)).flat_map(|barrier| &barrier.owed)
    }

    /// Call it when no capture of the run is left. Its unit may be sent once the command has ended, and nothing is owed.
    /// Returns that unit then.
    pub fn close_run(&mut self) -> Option<u64> {
        let is_over = !self.is_paused() && !self.has_demand() && self.owed_to_run().next().is_none();
        self.run.take_if(|_| is_over)?.unit
    }

    pub fn deadline(&self) -> Option<u64> {
        self.debt_retry.deadline()
    }
}
