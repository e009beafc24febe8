//! How far each queued unit has got on its way to the server.

use std::collections::{BTreeMap, HashSet};

use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::Violation;

use super::prepare::{Attempt, Submit, Withdrawals};
use crate::state::Unit;
use crate::sync::decide::PATIENCE;
use crate::sync::decide::sending::Standing;

/// It holds for as long as the unit keeps its id and all its edits.
struct Progress {
    id: String,
    edit_count: usize,
    work: Option<Work>,
    stall: Option<Stall>,
}

/// From the start of a preparation until its result is used.
struct Work {
    serial: u64,
    started: u64,
    ready: Option<(Attempt, Submit)>,
}

struct Stall {
    since: u64,
    edits: HashSet<u32>,
    pointers: Vec<Pointer>,
}

#[derive(Default)]
pub struct Sender {
    units: BTreeMap<u64, Progress>,
    last_serial: u64,
    /// The submit that is under way, and its unit's id.
    sent: Option<(Attempt, String)>,
    /// The ids of the units that the server may have accepted without our knowing.
    doubts: HashSet<String>,
    /// The id of the unit for which the server keeps a turn, as it was stale.
    turn: Option<String>,
    /// How often in a row a submit was stale.
    losses: u32,
    /// How many of a unit's edits to send at once, while looking for the cause of a refusal that named none.
    narrowed: Option<(u64, usize)>,
}

impl Sender {
    /// Drops what it knows of units that are gone or different.
    pub fn follow(&mut self, queue: &BTreeMap<u64, Unit>) {
        self.units.retain(|key, known| {
            queue.get(key).is_some_and(|unit| unit.id == known.id && unit.edits.len() == known.edit_count)
        });
    }

    /// For when what was prepared cannot be sent, or rests on settings or a history that no longer hold.
    pub fn forget_progress(&mut self) {
        self.units.clear();
    }

    /// Whether a commit is being prepared or waits to be sent.
    pub fn has_work(&self) -> bool {
        self.units.values().any(|unit| unit.work.is_some())
    }

    pub fn has_stall(&self) -> bool {
        self.units.values().any(|unit| unit.stall.is_some())
    }

    pub fn standing(&self, key: u64, is_awaited: impl Fn(&Pointer) -> bool) -> Standing<'_> {
        match self.units.get(&key) {
            // Others wait for the end of its turn, so it must not be given up.
            Some(Progress { id, work: Some(_), .. }) if self.turn.as_ref() == Some(id) => {
                Standing::Busy { until: u64::MAX }
            }
            Some(Progress { work: Some(work), .. }) => Standing::Busy { until: work.started + PATIENCE },
            Some(Progress { stall: Some(stall), .. }) if stall.pointers.iter().any(is_awaited) => {
                Standing::Stalled { until: stall.since + PATIENCE, edits: &stall.edits }
            }
            _ => Standing::Unstarted,
        }
    }

    /// Whether a submit is likely in a moment.
    pub fn is_about_to_send(&self, now: u64) -> bool {
        self.units.values().filter_map(|unit| unit.work.as_ref()).any(|work| now < work.started + PATIENCE)
    }

    /// Returns a serial for the result, and how many edits to prepare at most.
    pub fn begin_work(&mut self, key: u64, unit: &Unit, now: u64) -> (u64, usize) {
        self.last_serial += 1;
        let new = || Progress { id: unit.id.clone(), edit_count: unit.edits.len(), work: None, stall: None };
        self.units.entry(key).or_insert_with(new).work =
            Some(Work { serial: self.last_serial, started: now, ready: None });
        (
            self.last_serial,
            self.narrowed.filter(|(narrowed, _)| *narrowed == key).map_or(usize::MAX, |(_, count)| count),
        )
    }

    /// Returns when it began, or none if its result no longer holds.
    pub fn end_work(&mut self, key: u64, serial: u64) -> Option<u64> {
        Some(self.units.get_mut(&key)?.work.take_if(|work| work.serial == serial)?.started)
    }

    pub fn stall(&mut self, key: u64, since: u64, edits: HashSet<u32>, pointers: impl Iterator<Item = Pointer>) {
        let Some(unit) = self.units.get_mut(&key) else { return };
        let stall = unit.stall.get_or_insert(Stall { since, edits: HashSet::new(), pointers: Vec::new() });
        stall.edits.extend(edits);
        stall.pointers.extend(pointers);
        stall.pointers.sort_unstable();
        stall.pointers.dedup();
    }

    pub fn keep_ready(&mut self, attempt: Attempt, mut submit: Submit, started: u64, now: u64) {
        submit.header.prepare_ms = u32::try_from(now - started).unwrap_or(u32::MAX);
        if let Some(unit) = self.units.get_mut(&attempt.key) {
            unit.work = Some(Work { serial: 0, started, ready: Some((attempt, submit)) });
        }
    }

    /// The caller sends it.
    pub fn take_ready(&mut self) -> Option<Submit> {
        let work = self.units.values_mut().find_map(|unit| unit.work.take_if(|work| work.ready.is_some()))?;
        let (attempt, mut submit) = work.ready?;
        self.turn.take_if(|turn| *turn == submit.header.unit);
        self.doubts.insert(submit.header.unit.clone());
        (submit.header.losses, self.sent) = (self.losses, Some((attempt, submit.header.unit.clone())));
        Some(submit)
    }

    /// The unit whose turn must be given back: it has left the queue, or another is being sent in its place.
    pub fn take_unused_turn(&mut self, queue: &BTreeMap<u64, Unit>) -> Option<String> {
        self.turn.take_if(|turn| self.sent.is_some() || queue.values().all(|unit| unit.id != *turn))
    }

    /// The submit has ended, in whichever way. None if the request was a fetch.
    pub fn take_sent(&mut self, is_stale: bool) -> Option<Attempt> {
        let (attempt, id) = self.sent.take()?;
        if is_stale {
            (self.turn, self.losses) = (Some(id), self.losses + 1);
        }
        Some(attempt)
    }

    /// For those that an earlier sidecar may have sent.
    pub fn doubt<'a>(&mut self, units: impl Iterator<Item = &'a Unit>) {
        self.doubts.extend(units.map(|unit| unit.id.clone()));
    }

    pub fn is_in_doubt(&self, unit: &str) -> bool {
        self.doubts.contains(unit)
    }

    /// Any answer of the server tells what became of all that was sent before, unless that is still on its way.
    pub fn end_doubts(&mut self) {
        self.doubts.clear();
    }

    pub fn note_accepted(&mut self) {
        self.losses = 0;
    }

    /// Which edits caused a refusal. If none can be blamed yet, half as many are sent next.
    pub fn blame(&mut self, attempt: &Attempt, violations: Vec<Violation>) -> Withdrawals {
        let (mut blamed, mut unexplained) = (Withdrawals::new(), None);
        for violation in violations {
            match attempt.causes.get(&violation.path) {
                Some(numbers) => blamed.extend(numbers.iter().map(|number| (*number, Some(violation.clone())))),
                None => unexplained = Some(violation),
            }
        }
        if let (true, [only]) = (blamed.is_empty(), attempt.numbers.as_slice()) {
            blamed.insert(*only, unexplained);
        }
        self.narrowed = blamed.is_empty().then_some((attempt.key, attempt.numbers.len() / 2));
        blamed
    }

    /// When later units may next pass one. `now` is the time of the last step.
    pub fn deadline(&self, now: u64) -> Option<u64> {
        let starts = self.units.values().flat_map(|unit| {
            [unit.work.as_ref().map(|work| work.started), unit.stall.as_ref().map(|stall| stall.since)]
        });
        starts.flatten().map(|start| start + PATIENCE).filter(|until| *until > now).min()
    }
}
