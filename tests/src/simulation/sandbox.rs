//! A folder with its agent and its engine, which may crash at any step.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use ws_shared::proto::{Actor, Position};
use ws_sidecar::folder::watch::Events;
use ws_sidecar::folder::{Abilities, Folder};
use ws_sidecar::state::Access;
use ws_sidecar::sync::status::Status;
use ws_sidecar::sync::{Engine, Host, Job, Options, Point, Report};

use super::Shared;
use super::agent::Agent;
use super::verdict::clash;
use crate::harness::copy_tree;

const CRASH: &str = "simulated crash";

/// The kernel takes milliseconds to close an inotify instance, so other threads wait for that.
static CLOSER: LazyLock<SyncSender<Arc<Folder>>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(0);
    let receiver = Arc::new(Mutex::new(receiver));
    for receiver in std::iter::repeat_n(receiver, 8) {
        std::thread::spawn(move || std::iter::from_fn(|| receiver.lock().recv().ok()).for_each(drop));
    }
    sender
});

pub struct Sandbox {
    shared: Rc<Shared>,
    number: usize,
    pub root: PathBuf,
    pub agent: Rc<RefCell<Agent>>,
    options: Options,
    pub engine: Option<Engine>,
    /// Counts starts. What was on its way to an earlier engine is lost.
    pub life: u32,
    /// Where the server's watch believes it to be.
    pub watched_from: Option<Position>,
}

struct Hooks {
    shared: Rc<Shared>,
    agent: Rc<RefCell<Agent>>,
    number: usize,
}

impl Host for Hooks {
    fn now(&self) -> u64 {
        self.shared.now.get()
    }

    fn unit_id(&self) -> io::Result<String> {
        Ok(format!("{:08x}", self.shared.rng.borrow_mut().u32(..)))
    }

    fn fingerprint(&self) -> String {
        self.agent.borrow().user.clone()
    }

    fn watch(&self, _: &str) {}

    fn unwatch(&self, _: &str) {}

    fn reached(&self, point: Point) -> io::Result<()> {
        let crash_chance = match point {
            Point::BeforeSwap(path) | Point::AfterSwap(path) => {
                self.shared.say(format!("{}: {point:?}", self.number));
                let mut agent = self.agent.borrow_mut();
                agent.touch_name(path.as_str());
                if self.shared.fault(20) {
                    agent.act_on(path.as_str());
                }
                4
            }
            Point::BeforeCommit | Point::AfterCommit => u32::from(self.shared.fault(30)),
        };
        if self.shared.fault(crash_chance) { Err(io::Error::other(format!("{CRASH} at {point:?}"))) } else { Ok(()) }
    }
}

impl Sandbox {
    pub fn new(shared: &Rc<Shared>, number: usize, parent: &Path) -> Self {
        let options = Options {
            project: "demo".into(),
            session: number.to_string(),
            settle: Duration::from_millis(500),
            checkpoint: Duration::from_secs(10),
            hydrate: Default::default(),
            hydrate_under: if shared.chance(40) { u64::MAX } else { 0 },
            abilities: Abilities { exchange: shared.chance(85), leases: shared.chance(85), events: true },
        };
        shared.say(format!("{number}: {:?}, hydrates under {}", options.abilities, options.hydrate_under));
        Self::with(shared, number, parent, options, format!("user{number}"))
    }

    fn with(shared: &Rc<Shared>, number: usize, parent: &Path, options: Options, user: String) -> Self {
        let root = parent.join(number.to_string());
        std::fs::create_dir(&root).unwrap();
        let agent = Rc::new(RefCell::new(Agent::new(shared.clone(), number, user, root.clone())));
        Self { shared: shared.clone(), number, root, agent, options, engine: None, life: 0, watched_from: None }
    }

    pub fn twin(&self, number: usize, parent: &Path) -> Self {
        self.shared.say(format!("{number}: is a copy of {}", self.number));
        let twin = Self::with(&self.shared, number, parent, self.options.clone(), self.actor().user);
        copy_tree(&self.root, &twin.root);
        twin
    }

    pub fn actor(&self) -> Actor {
        Actor { user: self.agent.borrow().user.clone(), agent: String::new() }
    }

    pub fn crash(&mut self) {
        self.shared.say(format!("{}: stops", self.number));
        (self.life, self.watched_from) = (self.life + 1, None);
        self.close();
    }

    fn close(&mut self) {
        if let Some(folder) = self.engine.take().map(|engine| engine.folder().clone()) {
            CLOSER.send(folder).unwrap();
        }
    }

    /// Any error but a simulated crash is a failure.
    fn survive<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => format!("{error:#}"),
        };
        assert!(error.contains(CRASH), "engine {} failed: {error}", self.number);
        self.shared.say(format!("{}: {error}", self.number));
        self.crash();
        None
    }

    pub fn with_engine<T>(&mut self, work: impl FnOnce(&mut Engine) -> anyhow::Result<T>) -> Option<T> {
        let result = work(self.engine.as_mut()?);
        self.survive(result)
    }

    /// As for `wsctl`, all earlier events arrive first.
    pub fn command(&mut self, work: impl FnOnce(&mut Engine) -> anyhow::Result<()>) {
        self.hand_over_events();
        self.with_engine(work);
    }

    fn hand_over_events(&mut self) {
        let events = std::mem::take(&mut self.agent.borrow_mut().events);
        let events = if self.shared.fault(3) { Events { overflowed: true, ..Events::default() } } else { events };
        self.with_engine(|engine| engine.take_events(events));
    }

    pub fn work(&mut self) -> Vec<Job> {
        if self.engine.is_none() && !self.shared.fault(40) {
            self.shared.say(format!("{}: starts", self.number));
            self.agent.borrow_mut().events = Events::default();
            let hooks = Hooks { shared: self.shared.clone(), agent: self.agent.clone(), number: self.number };
            let opened = Engine::open(&self.root, self.options.clone(), |_| Ok(Box::new(hooks)));
            self.engine = self.survive(opened);
            let access = Access { fingerprint: self.actor().user, actor: self.actor(), may_write: true };
            self.with_engine(|engine| engine.take_report(Report::Access(access)));
        }
        if !self.shared.fault(25) {
            self.hand_over_events();
        }
        let mut all = Vec::new();
        loop {
            match self.with_engine(Engine::step) {
                Some(jobs) if jobs.is_empty() => return all,
                Some(jobs) => all.extend(jobs),
                None => return Vec::new(),
            }
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.engine.as_ref().map(Engine::status)
    }

    pub fn is_at_rest(&self, change: u64) -> bool {
        self.status().is_some_and(|status| {
            let is_blocked = |path: &str| status.held.iter().any(|held| clash(&held.path, path));
            let has_landed = status.behind.iter().all(|behind| is_blocked(&behind.path));
            status.change == change && status.pending.is_empty() && has_landed && status.problem.is_none()
        })
    }

    /// Whether all that was written is in units. Two copies of anything else would be two people's work.
    pub fn is_all_queued(&mut self) -> bool {
        self.hand_over_events();
        let is_idle = self.agent.borrow().is_idle();
        self.engine.as_ref().is_some_and(|engine| {
            is_idle
                && engine.position().is_some()
                && engine.dirty_paths().next().is_none()
                && engine.status().held.is_empty()
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.close();
    }
}
