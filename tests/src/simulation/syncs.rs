//! `wsctl sync` and `wsctl run`. Each stays open over later steps, and its report is held against the server.

use std::collections::{BTreeMap, BTreeSet};

use ws_sidecar::sync::Terms;
use ws_sidecar::sync::status::SyncReport;

use super::Simulation;
use super::ignoring::is_private;
use super::ledger::Mark;
use super::sandbox::SyncId;
use super::verdict::clash;
use crate::harness::{Tree, tree};

/// How long a caller waits, in milliseconds. One that gives up gets a report too, which must be as true.
const TIMEOUTS: [u64; 5] = [0, 3000, 10_000, u64::MAX, u64::MAX];

/// The callers of one sidecar. They go when it stops.
#[derive(Default)]
pub struct Callers {
    syncs: Vec<Sync>,
    run: Option<Run>,
}

struct Sync {
    id: SyncId,
    purpose: Purpose,
    only_saves: bool,
    gives_up_at: u64,
    /// The lines that the folder answered for at the call.
    written: Vec<Mark>,
    /// The head's number at the call, unless a restore has taken that back since.
    head: Option<usize>,
    /// How many changes the agent had made by the call.
    changed: usize,
}

enum Purpose {
    Plain,
    BeforeRun,
    AfterRun { written: Vec<Mark>, began_saved: bool },
}

/// A command that is running, with the state of things at its start.
struct Run {
    files: Tree,
    in_mind: Option<String>,
    first_mark: Mark,
    changed: usize,
    began_saved: bool,
}

impl Callers {
    pub fn are_waiting(&self) -> bool {
        !self.syncs.is_empty()
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some() || self.syncs.iter().any(|sync| matches!(sync.purpose, Purpose::BeforeRun))
    }

    pub fn forget_heads(&mut self) {
        self.syncs.iter_mut().for_each(|sync| sync.head = None);
    }
}

impl Simulation<'_> {
    /// Where a command runs, it ends instead, as the sidecar takes no other sync meanwhile.
    pub(super) fn sync(&mut self, who: usize) {
        if self.sandboxes[who].callers.has_run() {
            return self.end_run(who);
        }
        self.begin_sync(who, Purpose::Plain);
    }

    pub(super) fn begin_run(&mut self, who: usize) {
        if !self.sandboxes[who].callers.has_run() {
            self.shared.say(format!("{who}: is to run a command"));
            self.begin_sync(who, Purpose::BeforeRun);
        }
    }

    fn begin_sync(&mut self, who: usize, purpose: Purpose) {
        let (shared, sandbox) = (&self.shared, &mut self.sandboxes[who]);
        let only_saves = matches!(purpose, Purpose::Plain) && shared.chance(15);
        let Some(id) = sandbox.begin_sync(only_saves) else { return };
        shared.say(format!("{who}: begins sync {id}"));
        let changed = sandbox.agent.borrow().changed.len();
        sandbox.callers.syncs.push(Sync {
            id,
            purpose,
            only_saves,
            gives_up_at: shared.now.get().saturating_add(*shared.pick(&TIMEOUTS)),
            written: shared.ledger.borrow().marks_of(who),
            head: Some(shared.history.borrow().last_number()),
            changed,
        });
    }

    /// The unsaved lines that a rollback has kept aside are the agent's to bring back.
    fn give_up_rolled_back(&self, who: usize) {
        let kept = self.sandboxes[who].root.join(".ws/rolled-back");
        if kept.exists() {
            let (mut ledger, history) = (self.shared.ledger.borrow_mut(), self.shared.history.borrow());
            let marks = ledger.marks_in_all(&tree(&kept));
            // A saved line is unsaved again once the agent has moved its file out of the folder's parts, or over a file
            // of the run.
            let at_head = ledger.marks_in_all(history.head());
            let is_unsaved = |mark: &Mark| {
                !history.saved_by.contains_key(mark)
                    || !at_head.contains(mark) && (self.theme.parts || ledger.moved_over.contains(mark))
            };
            let unsaved: Vec<_> = marks.into_iter().filter(is_unsaved).collect();
            ledger.removed.extend(unsaved);
        }
    }

    pub(super) fn answer_syncs(&mut self, who: usize) {
        self.give_up_rolled_back(who);
        // The ledger learns what a discard gave up only at its end.
        if self.sandboxes[who].plan.borrow().is_agent_waiting {
            return;
        }
        for sync in std::mem::take(&mut self.sandboxes[who].callers.syncs) {
            let sandbox = &mut self.sandboxes[who];
            // A command starts only once all earlier writes are read.
            let may_give_up = !matches!(sync.purpose, Purpose::BeforeRun) || sandbox.is_captured(sync.id);
            if !(sandbox.is_sync_over(sync.id) || may_give_up && self.shared.now.get() >= sync.gives_up_at) {
                sandbox.callers.syncs.push(sync);
                continue;
            }
            let report = sandbox.end_sync(sync.id);
            let has_landed = !sync.only_saves && report.not_landed.is_none();
            self.shared.say(format!("{who}: ends sync {}: saved {}, landed {has_landed}", sync.id, report.is_saved));
            if report.is_saved {
                self.check_saved(who, &sync);
            }
            if has_landed {
                self.check_landed(who, &sync, &report);
            }
            match &sync.purpose {
                Purpose::BeforeRun => self.start_command(who, report.is_saved && !self.has_edited_since(who, &sync)),
                // Later edits may overtake or absorb a part of it.
                Purpose::AfterRun { written, began_saved } if report.is_saved && !self.has_edited_since(who, &sync) => {
                    self.check_saved_together(who, written, *began_saved)
                }
                _ => {}
            }
        }
    }

    fn has_edited_since(&self, who: usize, sync: &Sync) -> bool {
        self.sandboxes[who].agent.borrow().changed.len() > sync.changed
    }

    fn check_saved(&self, who: usize, sync: &Sync) {
        let (ledger, history) = (self.shared.ledger.borrow(), self.shared.history.borrow());
        // A restore since the call may have taken back what the server had acknowledged.
        let written =
            sync.written.iter().filter(|mark| sync.head.is_some() && ledger.lines[**mark].folder == Some(who));
        for mark in written.filter(|mark| ledger.is_wanted(**mark)) {
            assert!(history.saved_by.contains_key(mark), "{who}'s sync says saved, and the server lacks mark {mark}");
        }
    }

    /// Each path is as in some head since the call, unless the report names it or the agent has changed it since.
    fn check_landed(&self, who: usize, sync: &Sync, SyncReport { status, .. }: &SyncReport) {
        let (Some(first), sandbox) = (sync.head, &self.sandboxes[who]) else { return };
        let (ledger, history, agent) =
            (self.shared.ledger.borrow(), self.shared.history.borrow(), sandbox.agent.borrow());
        let (heads, ours) =
            (Vec::from_iter(history.heads[first..].iter().map(|head| sandbox.view_of(head))), agent.files());
        let stuck =
            status.behind.iter().filter(|behind| !behind.reason.contains("download")).map(|behind| &behind.path);
        let named = status.held.iter().map(|held| &held.path).chain(&status.pending).chain(stuck);
        let excused: Vec<_> = named.chain(&agent.changed[sync.changed..]).collect();
        let version = |files: &Tree, path| files.get(path).map(|(mode, file)| (*mode, ledger.content(file).to_vec()));
        for path in heads[0].keys().chain(ours.keys()).filter(|path| !is_private(path)) {
            assert!(
                heads.iter().any(|head| version(head, path) == version(&ours, path))
                    || excused.iter().any(|other| clash(other, path))
                    || agent.has_in_mind(path),
                "{who}'s sync says landed, and {path} is not as in change {first} or any later one; it reports {:?}",
                (&status.held, &status.pending, &status.behind)
            );
        }
    }

    fn start_command(&mut self, who: usize, began_saved: bool) {
        let is_atomic = began_saved && self.shared.chance(40);
        self.shared.say(format!("{who}: the command starts, atomic {is_atomic}"));
        let claim = (self.theme.claims && self.shared.chance(60) && began_saved).then(|| self.take_claim(who));
        let sandbox = &mut self.sandboxes[who];
        sandbox.pause(Terms { is_atomic, claim });
        let agent = sandbox.agent.borrow();
        sandbox.callers.run = Some(Run {
            files: agent.files(),
            in_mind: agent.in_mind.as_ref().map(|(path, _)| path.clone()),
            first_mark: self.shared.ledger.borrow().lines.len(),
            changed: agent.changed.len(),
            began_saved,
        });
        drop(agent);
        // As the runner does, so that the claim is stored before the command writes.
        let jobs = sandbox.work();
        self.send(who, jobs);
    }

    pub(super) fn end_run(&mut self, who: usize) {
        let Some(run) = self.sandboxes[who].callers.run.take() else { return };
        self.shared.say(format!("{who}: the command ends"));
        self.sandboxes[who].agent.borrow_mut().claim = None;
        let mut written = self.shared.ledger.borrow().marks_of(who);
        written.retain(|mark| *mark >= run.first_mark);
        for mark in &written {
            assert!(!self.shared.history.borrow().saved_by.contains_key(mark), "mark {mark} was saved during its run");
        }
        self.check_nothing_landed(who, &run);
        self.begin_sync(who, Purpose::AfterRun { written, began_saved: run.began_saved });
    }

    /// By marks and not by bytes, as a command may hydrate files.
    fn check_nothing_landed(&self, who: usize, run: &Run) {
        let (ledger, agent) = (self.shared.ledger.borrow(), self.sandboxes[who].agent.borrow());
        let is_left_alone = |path: &str| {
            !agent.changed[run.changed..].iter().chain(&run.in_mind).any(|other| other == path)
                && !agent.has_in_mind(path)
        };
        let marks = |files: &Tree| -> BTreeMap<_, _> {
            let files = files.iter().filter(|(path, _)| is_left_alone(path));
            files.map(|(path, (mode, content))| (path.clone(), (*mode, ledger.marks_in(content)))).collect()
        };
        assert_eq!(marks(&run.files), marks(&agent.files()), "something landed in {who} during a run");
    }

    /// Behind earlier work that is stuck, the parts of a unit that are free go ahead as a change of their own.
    fn check_saved_together(&self, who: usize, written: &[Mark], began_saved: bool) {
        let history = self.shared.history.borrow();
        let changes = written.iter().filter_map(|mark| Some(&history.changes[*history.saved_by.get(mark)?]));
        let parts: BTreeSet<_> = changes.map(|change| (&change.unit, began_saved.then_some(change.number))).collect();
        assert!(parts.len() <= 1, "what {who}'s command wrote was saved in parts: {parts:?}");
    }
}
