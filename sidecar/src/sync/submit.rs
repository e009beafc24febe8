//! Choosing what to send next, rebasing it on the head, and packing it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufWriter, Seek};

use anyhow::{Context, Result};
use ws_shared::contract::{self, CONTENT_MISSING};
use ws_shared::git::commit::NewCommit;
use ws_shared::git::diff::Diff;
use ws_shared::git::pack::PackWriter;
use ws_shared::git::{self, Kind, Memory, ObjectId, Objects, Overlay};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{EditRange, MAX_EDIT_RANGES, MAX_MESSAGE_BYTES, MAX_NOTES, Note, SubmitHeader, Violation};
use ws_shared::rebase::{Onto, Outcome, rebase};
use ws_shared::{moves, summary, text};

use super::link::Call;
use super::queue::SEPARATE_UNITS;
use super::transfers::Stock;
use super::{Engine, Job, Transfer, hasten, take_due};
use crate::state::{Durability, Form, QueuedEdit, Source};

/// How long later units wait behind one whose content is still moving.
const PATIENCE: u64 = 2000;

#[derive(Default)]
pub struct Sending {
    pub due: Option<u64>,
    pub losses: u32,
    stalls: BTreeMap<u64, Stall>,
    /// How many edits to send at once, while looking for the cause of a refusal that named none.
    narrowed: Option<(u64, usize)>,
}

/// A unit that waits for content.
struct Stall {
    since: u64,
    edits: HashSet<u32>,
    pointers: Vec<Pointer>,
}

pub struct Attempt {
    key: u64,
    numbers: Vec<u32>,
    /// For each path that changes, the edits behind it.
    causes: HashMap<String, Vec<u32>>,
    /// The paths whose content we uploaded.
    uploads: HashMap<String, Pointer>,
    objects: Memory,
    notes: Vec<Note>,
}

enum Progress {
    Sent,
    /// The queue is different now.
    Changed,
    Stalled,
}

impl Sending {
    pub fn forget(&mut self, key: u64) {
        self.stalls.remove(&key);
    }

    pub fn is_stalled(&self) -> bool {
        !self.stalls.is_empty()
    }
}

impl Engine {
    pub(super) fn send_soon(&mut self) {
        self.sending.due = Some(0);
    }

    pub(super) fn advance_queue(&mut self) -> Result<()> {
        self.resume_transfers();
        while self.link.can_submit() && take_due(&mut self.sending.due, self.host.now()) {
            if self.state.meta.access.as_ref().is_some_and(|access| access.may_write) {
                self.send_next()?;
            }
        }
        if self.state.queue.is_empty() {
            self.transfers.uploaded.clear();
        }
        Ok(())
    }

    fn send_next(&mut self) -> Result<()> {
        let mut blocked: HashSet<_> = self.sources_of_others().into_keys().cloned().collect();
        let keys = self
            .state
            .queue
            .keys()
            .copied()
            .take(SEPARATE_UNITS)
            .filter(|key| Some(*key) != self.barriers.unit_of_run());
        for key in keys.collect::<Vec<_>>() {
            let Some(unit) = self.state.queue.get(&key).filter(|unit| unit.author.is_some()) else { break };
            let free = |edit: &&QueuedEdit| !blocked.contains(&edit.source);
            if unit.edits.iter().any(|edit| free(&edit)) {
                let is_moving = |stall: &Stall| stall.pointers.iter().any(|pointer| self.transfers.is_moving(pointer));
                if !self.sending.stalls.get(&key).is_some_and(is_moving) {
                    let edits = unit.edits.iter().filter(free).cloned().collect();
                    if let Progress::Sent | Progress::Changed = self.try_edits(key, edits)? {
                        return Ok(());
                    }
                }
                if !self.make_way(key, &blocked)? {
                    return Ok(());
                }
            }
            blocked.extend(
                self.state.queue.get(&key).into_iter().flat_map(|unit| &unit.edits).map(|edit| edit.source.clone()),
            );
        }
        Ok(())
    }

    /// Whether later units may pass a stalled one. It is split only if they build on a part of it that is ready.
    fn make_way(&mut self, key: u64, blocked: &HashSet<Source>) -> Result<bool> {
        let (Some(stall), Some(unit)) = (self.sending.stalls.get(&key), self.state.queue.get(&key)) else {
            return Ok(true);
        };
        if self.host.now() < stall.since + PATIENCE {
            hasten(&mut self.sending.due, stall.since + PATIENCE);
            return Ok(false);
        }
        let later = self.state.queue.range(key + 1..).rev().flat_map(|(_, unit)| &unit.edits);
        let next: HashMap<_, _> = later.map(|edit| (&edit.source, edit.edit.to)).collect();
        let free = unit.edits.iter().filter(|edit| !blocked.contains(&edit.source));
        let (waiting, ready): (Vec<_>, Vec<_>) = free.partition(|edit| stall.edits.contains(&edit.number));
        let deleted: HashMap<_, _> = waiting
            .iter()
            .filter(|edit| next.get(&edit.source) == Some(&None))
            .map(|edit| (edit.number, None))
            .collect();
        if !deleted.is_empty() {
            return self.uncapture(key, deleted).map(|()| false);
        }
        if ready.iter().any(|edit| next.contains_key(&edit.source)) {
            let ready = ready.into_iter().cloned().collect();
            return Ok(matches!(self.try_edits(key, ready)?, Progress::Stalled));
        }
        Ok(true)
    }

    fn try_edits(&mut self, key: u64, mut edits: Vec<QueuedEdit>) -> Result<Progress> {
        let started = self.host.now();
        edits.truncate(
            self.sending.narrowed.filter(|(narrowed, _)| *narrowed == key).map_or(usize::MAX, |(_, count)| count),
        );
        let ranges = ranges_of(edits.iter().map(|edit| edit.number));
        edits.truncate(ranges.iter().map(|range| (range.end - range.start) as usize).sum());

        let (store, head) = (&self.state.objects, self.state.meta.head.clone().unwrap_or_default());
        let mut sources = HashMap::new();
        for edit in edits.iter().filter(|edit| edit.to_form == Form::Content) {
            sources.extend(
                edit.edit
                    .to
                    .map(|to| store.pointer(to))
                    .transpose()?
                    .flatten()
                    .map(|pointer| (pointer, edit.source.clone())),
            );
        }
        let (folder, cache, gone) = (&*self.folder, &self.cache, &self.transfers.gone);
        let mut stock =
            Stock { folder, cache, gone, sources: &sources, wanted: Vec::new(), made: HashSet::new(), was_used: false };
        let onto = Onto {
            objects: store,
            settings: &self.settings,
            tree: self.head.root(),
            change: head.change,
            user: self.user().unwrap_or_default(),
        };
        let rebased = rebase(&onto, &mut stock, &edits.iter().map(|queued| queued.edit.clone()).collect::<Vec<_>>())?;
        let Stock { wanted, made, was_used, .. } = stock;
        self.chores.cache_grew |= was_used;

        let (mut held, mut waiting, mut causes) = (HashMap::new(), HashSet::new(), HashMap::<_, Vec<_>>::new());
        for (edit, outcome) in edits.iter().zip(rebased.outcomes) {
            match outcome {
                Outcome::Applied(path) => causes.entry(path.to_string()).or_default().push(edit.number),
                Outcome::Waiting => waiting.extend([edit.number]),
                Outcome::Held(violation) => held.extend([(edit.number, Some(violation))]),
                Outcome::Settled => {}
            }
        }
        let objects = Overlay { new: rebased.objects, stored: store };
        let diff = Diff::between(&objects, self.head.root(), rebased.tree)?;
        let verdict = contract::check(&objects, &self.settings, head.usage.unwrap_or_default(), &diff)?;
        let ours =
            verdict.pointers.iter().filter(|(_, pointer)| sources.contains_key(pointer) || made.contains(pointer));
        let attempt = Attempt {
            key,
            numbers: edits.iter().map(|edit| edit.number).collect(),
            causes,
            uploads: ours.map(|(path, pointer)| (path.to_string(), *pointer)).collect(),
            objects: objects.new,
            notes: rebased.notes,
        };
        if !held.is_empty() {
            return self.uncapture(key, held).map(|()| Progress::Changed);
        } else if !verdict.violations.is_empty() {
            return self.take_refusal(attempt, verdict.violations).map(|()| Progress::Changed);
        }

        let mut missing = BTreeMap::new();
        for (path, pointer) in &attempt.uploads {
            let numbers = attempt.causes.get(path).into_iter().flatten().copied();
            match self.transfers.uploaded.get(pointer) {
                Some(Transfer::Done) => {}
                Some(Transfer::Gone) => held.extend(numbers.map(|number| (number, None))),
                Some(Transfer::Refused(reason)) => {
                    let violation = Violation::new(
                        path,
                        "stored-total",
                        reason,
                        "remove it, or have an admin raise the limit with `wsctl project set`",
                    );
                    held.extend(numbers.map(|number| (number, Some(violation.clone()))));
                }
                _ => {
                    waiting.extend(numbers);
                    missing.insert(*pointer, sources.get(pointer).cloned());
                }
            }
        }
        if !held.is_empty() {
            self.transfers.uploaded.retain(|_, result| *result == Transfer::Done);
            return self.uncapture(key, held).map(|()| Progress::Changed);
        }
        if !waiting.is_empty() {
            let stall = self.sending.stalls.entry(key).or_insert(Stall {
                since: started,
                edits: HashSet::new(),
                pointers: Vec::new(),
            });
            stall.edits.extend(waiting);
            stall.pointers = wanted.iter().chain(missing.keys()).copied().collect();
            self.download(wanted);
            self.upload(missing.into_iter().collect());
            return Ok(Progress::Stalled);
        }
        if diff.files.is_empty() {
            self.remove_edits(key, |edit| attempt.numbers.binary_search(&edit.number).is_ok());
            return Ok(Progress::Changed);
        }
        self.send(attempt, rebased.tree, &diff, ranges, started).map(|()| Progress::Sent)
    }

    fn send(
        &mut self,
        attempt: Attempt,
        tree: ObjectId,
        diff: &Diff,
        unit_edits: Vec<EditRange>,
        started: u64,
    ) -> Result<()> {
        let unit = self.state.queue.get(&attempt.key).context("a unit left the queue while it was prepared")?;
        let actor = &self.state.meta.access.as_ref().context("the token's user is not known")?.actor;
        let message = unit.message.clone().unwrap_or_else(|| summary::summarize(&moves::describe(&diff.files)));
        let (message, notes) =
            (text::truncate(&message, MAX_MESSAGE_BYTES), &attempt.notes[..attempt.notes.len().min(MAX_NOTES)]);
        let parent = self.state.meta.head.as_ref().map_or(Ok(None), |head| head.commit_id())?;
        let commit =
            NewCommit { tree, parent, actor, session: &unit.session, time: self.host.now(), message, notes }.encode();

        let ids = diff.new_objects();
        let mut pack = PackWriter::new(BufWriter::with_capacity(1 << 16, self.cache.spool()), ids.len() + 1)?;
        pack.add(Kind::Commit, &commit)?;
        for id in ids {
            match attempt.objects.0.get(&id) {
                Some((kind, data)) => pack.add(*kind, data)?,
                None => {
                    let (kind, size, deflated) = self.state.objects.deflated(id)?.ok_or(git::Error::Missing(id))?;
                    pack.add_deflated(kind, size, &deflated)?;
                }
            }
        }
        let mut pack = pack.finish()?.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        pack.rewind()?;
        let header = SubmitHeader {
            base: self.position(),
            commit: ObjectId::of(Kind::Commit, &commit)?.to_string(),
            session: unit.session.clone(),
            unit: unit.id.clone(),
            unit_edits,
            message: message.to_owned(),
            notes: notes.to_vec(),
            losses: self.sending.losses,
            prepare_ms: u32::try_from(self.host.now() - started).unwrap_or(u32::MAX),
            ..SubmitHeader::default()
        };
        self.jobs.push(Job::Submit { header: Box::new(header), pack, user: actor.user.clone() });
        self.link.call = Some(Call { epoch: self.barriers.epoch, attempt: Some(attempt) });
        // Only its id keeps a unit from being applied twice, so the id must outlive a power cut.
        self.commit(Durability::Power)
    }

    /// Returns all of the attempt's notes: the server's record holds only the first.
    pub(super) fn keep_accepted(&mut self, attempt: Attempt) -> Result<Vec<Note>> {
        self.sending.losses = 0;
        attempt.objects.0.values().try_for_each(|(kind, data)| self.state.objects.write(*kind, data).map(drop))?;
        Ok(attempt.notes)
    }

    pub(super) fn take_refusal(&mut self, attempt: Attempt, violations: Vec<Violation>) -> Result<()> {
        self.send_soon();
        let (mut held, mut unexplained) = (HashMap::new(), None);
        for violation in violations {
            match (attempt.uploads.get(&violation.path), attempt.causes.get(&violation.path)) {
                // The server collected it in the meantime.
                (Some(pointer), Some(numbers))
                    if violation.rule == CONTENT_MISSING && self.transfers.uploaded.remove(pointer).is_some() =>
                {
                    held.extend(numbers.iter().map(|number| (*number, None)));
                }
                (_, Some(numbers)) => held.extend(numbers.iter().map(|number| (*number, Some(violation.clone())))),
                (_, None) => unexplained = Some(violation),
            }
        }
        match attempt.numbers.as_slice() {
            _ if !held.is_empty() => {}
            [only] => held.extend([(*only, unexplained)]),
            many => {
                self.sending.narrowed = Some((attempt.key, many.len() / 2));
                return Ok(());
            }
        }
        self.sending.narrowed = None;
        self.uncapture(attempt.key, held)
    }
}

/// As many as a change may name.
fn ranges_of(numbers: impl Iterator<Item = u32>) -> Vec<EditRange> {
    let mut ranges = Vec::<EditRange>::new();
    for number in numbers {
        match ranges.last_mut() {
            Some(last) if last.end == number => last.end += 1,
            _ => ranges.push(EditRange { start: number, end: number + 1 }),
        }
    }
    ranges.truncate(MAX_EDIT_RANGES);
    ranges
}
