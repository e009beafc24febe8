//! What happens next in a seed, by chance.

use std::ops::Range;

use ws_sidecar::state::Form;

use super::Simulation;
use super::sandbox::Hydrates;
use super::server::Upkeep;

const STEPS: Range<usize> = 30..150;
const PARTS: [&[&str]; 5] = [&[], &["f"], &["f", "g", "a.log"], &["d/e", "b.md", "big.log"], &["f/s", "d", "data.bin"]];

/// What only some seeds do, as it is slow or would crowd out the rest.
#[derive(Debug, Default)]
pub struct Theme {
    /// Compaction and collection.
    pub upkeep: bool,
    /// Most submits reach the same replica. Otherwise each reaches another, so safety is tested without turns.
    pub turns: bool,
    pub runs: bool,
    pub discards: bool,
    pub restores: bool,
    pub loses_state: bool,
    pub ignores: bool,
    /// Most runs are under one claim, which each takes from the one before.
    pub claims: bool,
    /// Folders have only some parts of the project, and other parts after a restart.
    pub parts: bool,
    /// Large content is stored as chunks, while collections run.
    pub chunks: bool,
    /// It transplants nothing, as in the first release.
    pub has_old_server: bool,
}

impl Simulation<'_> {
    pub(super) fn follow_seed(&mut self) {
        let shared = self.shared.clone();
        for _ in 0..2 + shared.below(3) {
            let hydrates = *shared.pick(&[Hydrates::Nothing, Hydrates::WithinBudget, Hydrates::All]);
            self.add_sandbox(hydrates, [85, 85].map(|of| shared.chance(of)));
        }
        let [upkeep, turns, runs, discards, restores, loses_state, ignores] =
            [25, 50, 40, 30, 15, 15, 25].map(|percent| shared.chance(percent));
        // After a restore, a file that the rules cover and that the server has forgotten is an ignored one.
        let ignores = ignores && !restores;
        // A folder that joins anew brings its files as new ones, under no claim.
        let (claims, parts) = (runs && !restores && !loses_state && shared.chance(60), !ignores && shared.chance(35));
        let chunks = shared.chance(if upkeep { 70 } else { 15 });
        let has_old_server = shared.chance(20);
        self.theme = Theme {
            upkeep,
            turns,
            runs,
            discards,
            restores,
            loses_state,
            ignores,
            claims,
            parts,
            chunks,
            has_old_server,
        };
        (1..self.sandboxes.len()).for_each(|who| self.choose_parts(who));
        shared.say(format!("{:?}", self.theme));
        self.sandboxes.iter().for_each(|sandbox| sandbox.plan.borrow_mut().slow_tasks = *shared.pick(&[0, 10, 30, 60]));
        if self.theme.ignores {
            self.add_ignore_rule();
        }
        shared.has_faults.set(true);
        (0..STEPS.start + shared.below(STEPS.len())).for_each(|_| self.step());
    }

    fn step(&mut self) {
        let shared = self.shared.clone();
        let who = shared.below(self.sandboxes.len());
        match shared.below(120) {
            0..32 => self.sandboxes[who].agent.borrow_mut().act(),
            32..58 => (0..=shared.below(6)).for_each(|_| self.deliver_one()),
            58..70 => self.push_update(who),
            70..84 => {
                self.pass_time(*shared.pick(&[20, 300, 600, 600, 2500, 11_000]));
                (0..self.sandboxes.len()).for_each(|who| self.work(who));
            }
            84..87 if self.theme.upkeep => self.keep_up(*shared.pick(&[Upkeep::Compact, Upkeep::Collect])),
            84..92 => self.sync(who),
            92..95 => self.convert(who, if shared.chance(70) { Form::Content } else { Form::Pointer }),
            95 | 96 => {
                self.sandboxes[who].crash();
                self.choose_parts(who);
            }
            97 if self.sandboxes.len() < 5 => self.resume_twice(who),
            97..100 => {
                self.is_server_down = !self.is_server_down && shared.chance(50);
                shared.say(format!("the server is {}", if self.is_server_down { "down" } else { "up" }));
                self.restart_server();
            }
            100..104 if self.theme.runs => self.begin_run(who),
            104..108 if self.theme.discards => self.discard_something(who),
            108..111 if self.theme.restores => self.back_up_or_restore(),
            111 | 112 if self.theme.loses_state => self.remove_state(who),
            113..116 if self.theme.ignores => self.write_private_file(who),
            116 if self.theme.claims => self.lapse_claim(),
            116..120 => self.open_something(who),
            _ => self.deliver_one(),
        }
        if shared.chance(70) {
            self.work(who);
        }
    }

    fn choose_parts(&mut self, who: usize) {
        if self.theme.parts && self.shared.chance(70) {
            self.sandboxes[who].set_parts(PARTS[self.shared.below(PARTS.len())]);
        }
    }

    fn open_something(&mut self, who: usize) {
        let names = self.sandboxes[who].agent.borrow().names();
        if !names.is_empty() {
            self.sandboxes[who].open(self.shared.pick(&names).as_str());
        }
    }

    fn keep_up(&mut self, upkeep: Upkeep) {
        let crash = self.shared.fault(40).then(|| self.shared.below(20));
        self.shared.say(format!("{upkeep:?}, with a crash at step {crash:?}"));
        let replica = self.server.another_replica();
        crash.into_iter().for_each(|steps| replica.crash_after(steps));
        self.server.keep_up(&replica, upkeep);
        self.read_history();
    }

    /// A snapshot of a sandbox with units queued.
    fn resume_twice(&mut self, who: usize) {
        self.sandboxes[who].agent.borrow_mut().put_everything_down();
        self.sync(who);
        self.work(who);
        if !self.sandboxes[who].callers.has_run() && self.sandboxes[who].is_all_queued() {
            self.copy_sandbox(who);
        }
    }

    pub(super) fn copy_sandbox(&mut self, who: usize) {
        self.sandboxes[who].crash();
        let twin = self.sandboxes[who].twin(self.sandboxes.len(), self.server.sandboxes());
        self.sandboxes.push(twin);
        let mut ledger = self.shared.ledger.borrow_mut();
        let copied = ledger.marks_of(who);
        ledger.note_spread(copied);
    }
}
