//! The real engine and the real accept function, under a seeded schedule of edits, delays, faults and crashes.

mod agent;
mod chunks;
mod claims;
mod discards;
mod habits;
mod history;
mod ignoring;
mod interference;
mod ledger;
mod network;
mod rejoining;
mod rest;
mod sandbox;
mod schedule;
mod script;
mod server;
mod syncs;
mod turns;
mod verdict;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use ws_sidecar::folder::Abilities;

pub use chunks::{Meeting, meet_at_every_step};
use history::History;
use ledger::Ledger;
use network::Message;
use sandbox::{Hydrates, Sandbox};
use schedule::Theme;
pub use script::{Script, script};
use server::{Backup, Server};
use ws_shared::proto::ClaimProof;

/// What the hooks inside an engine share with the schedule.
pub struct Shared {
    /// None in a script.
    rng: Option<RefCell<Rng>>,
    now: Cell<u64>,
    has_faults: Cell<bool>,
    /// How many ids have been given to units.
    units: Cell<u32>,
    ledger: RefCell<Ledger>,
    history: RefCell<History>,
    trace: RefCell<Vec<String>>,
}

impl Shared {
    fn chance(&self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn fault(&self, percent: usize) -> bool {
        self.has_faults.get() && self.chance(percent)
    }

    fn below(&self, limit: usize) -> usize {
        self.rng.as_ref().expect("a script leaves nothing to chance").borrow_mut().usize(..limit)
    }

    fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Which of so many waiting things goes next: in a script, the oldest.
    fn next_of(&self, count: usize) -> usize {
        if self.rng.is_some() { self.below(count) } else { 0 }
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
    /// These stay on their way until a script lets them arrive.
    delayed: Vec<Message>,
    line: turns::Line,
    is_server_down: bool,
    backup: Option<Backup>,
    claim: Option<ClaimProof>,
    theme: Theme,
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
    simulate(server, Some(Rng::with_seed(seed)), |simulation| simulation.follow_seed())
        .map_err(|(cause, trace)| Failure { seed, cause, trace })
}

/// Plays in a new project, heals it and checks it. Returns all that happened, and before it the cause of a failure.
fn simulate(
    server: &mut Server,
    rng: Option<Rng>,
    play: impl FnOnce(&mut Simulation),
) -> Result<Vec<String>, (String, Vec<String>)> {
    let shared = Rc::new(Shared {
        rng: rng.map(RefCell::new),
        now: 1_800_000_000_000.into(),
        has_faults: false.into(),
        units: 0.into(),
        ledger: RefCell::default(),
        history: RefCell::default(),
        trace: RefCell::default(),
    });
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        server.new_project();
        let mut simulation = Simulation {
            shared: shared.clone(),
            server,
            sandboxes: Vec::new(),
            in_flight: Vec::new(),
            delayed: Vec::new(),
            line: turns::Line::default(),
            is_server_down: false,
            backup: None,
            claim: None,
            theme: Theme::default(),
        };
        play(&mut simulation);
        simulation.heal();
        simulation.check();
    }));
    let trace = shared.trace.take();
    let Err(panic) = outcome else { return Ok(trace) };
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Err((cause.unwrap_or_default().to_owned(), trace))
}

impl Simulation<'_> {
    fn add_sandbox(&mut self, hydrates: Hydrates, [exchange, leases]: [bool; 2]) {
        let abilities = Abilities { exchange, leases, events: true, times: false };
        let sandbox = Sandbox::new(&self.shared, self.sandboxes.len(), self.server.sandboxes(), hydrates, abilities);
        self.sandboxes.push(sandbox);
    }
}
