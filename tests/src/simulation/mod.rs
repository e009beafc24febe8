//! The real engine and the real accept function, under a seeded schedule of edits, delays, faults and crashes.

mod agent;
mod interference;
mod network;
mod sandbox;
mod server;
mod verdict;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use ws_sidecar::state::Form;
use ws_sidecar::sync::SyncRequest;

use agent::Ledger;
use network::Message;
use sandbox::Sandbox;
use server::{Server, Upkeep};

const STEPS: Range<usize> = 30..150;

/// What the hooks inside an engine share with the schedule.
pub struct Shared {
    rng: RefCell<Rng>,
    now: Cell<u64>,
    has_faults: Cell<bool>,
    ledger: RefCell<Ledger>,
    trace: RefCell<Vec<String>>,
}

impl Shared {
    fn chance(&self, percent: u32) -> bool {
        self.rng.borrow_mut().u32(..100) < percent
    }

    fn fault(&self, percent: u32) -> bool {
        self.has_faults.get() && self.chance(percent)
    }

    fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    fn say(&self, line: String) {
        self.trace.borrow_mut().push(format!("{:>7} {line}", self.now.get() % 10_000_000));
    }
}

struct Simulation<'a> {
    shared: Rc<Shared>,
    server: &'a mut Server,
    sandboxes: Vec<Sandbox>,
    in_flight: Vec<Message>,
    is_server_down: bool,
    /// Whether this seed compacts and collects, which is slow.
    has_upkeep: bool,
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub cause: String,
    pub trace: Vec<String>,
}

/// Runs each seed, on every core, up to the first failure or until `go_on` says no. Returns how many passed.
pub fn run(seeds: Range<u64>, go_on: impl Fn(u64) -> bool + Sync) -> Result<u64, Failure> {
    let (next, passed, failure) = (AtomicU64::new(seeds.start), AtomicU64::new(0), Mutex::new(None));
    let work = || {
        let mut server = Server::start();
        while failure.lock().is_none() && go_on(passed.load(Ordering::Relaxed)) {
            let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)) else {
                break;
            };
            match run_seed(&mut server, seed) {
                Ok(_) => _ = passed.fetch_add(1, Ordering::Relaxed),
                Err(failed) => _ = failure.lock().get_or_insert(failed),
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    failure.into_inner().map_or(Ok(passed.into_inner()), Err)
}

/// Returns all that happened.
pub fn replay(seed: u64) -> Result<Vec<String>, Failure> {
    run_seed(&mut Server::start(), seed)
}

fn run_seed(server: &mut Server, seed: u64) -> Result<Vec<String>, Failure> {
    let shared = Rc::new(Shared {
        rng: Rng::with_seed(seed).into(),
        now: 1_800_000_000_000.into(),
        has_faults: true.into(),
        ledger: RefCell::default(),
        trace: RefCell::default(),
    });
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        server.new_project();
        let sandboxes =
            (0..2 + shared.below(3)).map(|number| Sandbox::new(&shared, number, server.sandboxes())).collect();
        let mut simulation = Simulation {
            shared: shared.clone(),
            server,
            sandboxes,
            in_flight: Vec::new(),
            is_server_down: false,
            has_upkeep: shared.chance(25),
        };
        (0..STEPS.start + shared.below(STEPS.len())).for_each(|_| simulation.step());
        simulation.heal();
        simulation.check();
    }));
    let trace = shared.trace.take();
    match outcome {
        Ok(()) => Ok(trace),
        Err(panic) => {
            let cause = panic
                .downcast_ref::<String>()
                .cloned()
                .or(panic.downcast_ref::<&str>().map(|cause| (*cause).to_owned()));
            Err(Failure { seed, cause: cause.unwrap_or_default(), trace })
        }
    }
}

impl Simulation<'_> {
    fn step(&mut self) {
        let shared = self.shared.clone();
        let who = shared.below(self.sandboxes.len());
        match shared.below(100) {
            0..32 => self.sandboxes[who].agent.borrow_mut().act(),
            32..58 => (0..=shared.below(6)).for_each(|_| self.deliver_one()),
            58..70 => self.push_update(who),
            70..84 => {
                shared.now.update(|now| now + [20, 300, 600, 600, 2500, 11_000][shared.below(6)]);
                (0..self.sandboxes.len()).for_each(|who| self.work(who));
            }
            84..87 if self.has_upkeep => {
                self.keep_up(if shared.chance(50) { Upkeep::Compact } else { Upkeep::Collect })
            }
            84..92 => self.sync(who),
            92..95 => self.reform(who, if shared.chance(70) { Form::Content } else { Form::Pointer }),
            95 | 96 => self.sandboxes[who].crash(),
            97 if self.sandboxes.len() < 5 => self.resume_twice(who),
            _ => {
                self.is_server_down = !self.is_server_down && shared.chance(50);
                self.server.restart();
                shared.say(format!("the server is {}", if self.is_server_down { "down" } else { "up" }));
            }
        }
        if shared.chance(70) {
            self.work(who);
        }
    }

    fn work(&mut self, who: usize) {
        let jobs = self.sandboxes[who].work();
        let life = self.sandboxes[who].life;
        self.in_flight.extend(jobs.into_iter().map(|job| Message::request(who, life, job)));
    }

    fn keep_up(&mut self, upkeep: Upkeep) {
        let crash = self.shared.fault(40).then(|| self.shared.below(20));
        self.shared.say(format!("{upkeep:?}, with a crash at step {crash:?}"));
        crash.into_iter().for_each(|steps| self.server.crash_after(steps));
        self.server.keep_up(upkeep);
    }

    fn sync(&mut self, who: usize) {
        self.shared.say(format!("{who}: sync"));
        self.sandboxes[who].command(|engine| {
            let id = engine.begin_sync(SyncRequest { confirms_deletes: true, ..SyncRequest::default() })?;
            engine.end_sync(id);
            Ok(())
        });
    }

    fn reform(&mut self, who: usize, form: Form) {
        self.shared.say(format!("{who}: turn all files into {form:?}"));
        self.sandboxes[who].command(|engine| engine.begin_reform(&[String::new()], form).map(drop));
    }

    /// A snapshot of a sandbox with units queued.
    fn resume_twice(&mut self, who: usize) {
        self.sandboxes[who].agent.borrow_mut().put_everything_down();
        self.sync(who);
        self.work(who);
        if self.sandboxes[who].is_all_queued() {
            self.sandboxes[who].crash();
            let twin = self.sandboxes[who].twin(self.sandboxes.len(), self.server.sandboxes());
            self.sandboxes.push(twin);
        }
    }

    /// Ends all faults, and lets everything come to rest with every file hydrated.
    fn heal(&mut self) {
        self.shared.say("faults end".into());
        self.shared.has_faults.set(false);
        self.is_server_down = false;
        self.sandboxes.iter().for_each(|sandbox| sandbox.agent.borrow_mut().put_everything_down());
        let mut quiet_rounds = 0;
        for _ in 0..40 {
            let before = self.server.head();
            self.shared.now.update(|now| now + 61_000);
            for who in 0..self.sandboxes.len() {
                self.work(who);
                if quiet_rounds == 1 {
                    self.reform(who, Form::Content);
                }
                self.push_update(who);
                for delivered in 0.. {
                    assert!(delivered < 2000, "messages never stop");
                    self.work(who);
                    if self.in_flight.is_empty() {
                        break;
                    }
                    self.deliver_one();
                }
            }
            let is_quiet =
                self.server.head() == before && self.sandboxes.iter().all(|sandbox| sandbox.is_at_rest(before.change));
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == 2 {
                return;
            }
        }
        let statuses = self
            .sandboxes
            .iter()
            .filter_map(Sandbox::status)
            .map(|status| format!("{} {:?} {:?}", status.change, status.pending, status.behind));
        panic!("the folders never come to rest: {:#?}", statuses.collect::<Vec<_>>());
    }
}
