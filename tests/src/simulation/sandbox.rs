//! A folder with its agent and its engine, which may crash at any step. Every call into the engine is here.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::parts::Parts;
use ws_shared::path::WsPath;
use ws_shared::proto::{Actor, Position};
use ws_sidecar::folder::watch::Events;
use ws_sidecar::folder::{Abilities, Folder};
use ws_sidecar::state::{Access, Form, Source};
use ws_sidecar::sync::status::{Status, SyncReport};
use ws_sidecar::sync::{Engine, FileCommand, Host, Job, Opening, Options, Point, Report, SyncRequest, Terms};

use super::Shared;
use super::agent::{Agent, INLINE_SIZE};
use super::ignoring::is_private;
use super::syncs::Callers;
use super::verdict::clash;
use crate::harness::{Tree, copy_tree, tree};

pub type SyncId = ws_sidecar::sync::BarrierId;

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

/// Which large files a folder fetches without being asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hydrates {
    Nothing,
    WithinBudget,
    All,
}

pub struct Sandbox {
    shared: Rc<Shared>,
    number: usize,
    pub root: PathBuf,
    pub agent: Rc<RefCell<Agent>>,
    options: Options,
    engine: Option<Engine>,
    pub plan: Rc<RefCell<Plan>>,
    pub callers: Callers,
    /// A `hydrate` or `dehydrate` whose caller still waits.
    conversion: Option<FileCommand>,
    /// A program that has opened a pointer, and waits for its content.
    opening: Option<Opening>,
    /// Counts starts. What was on its way to an earlier engine is lost.
    pub life: u32,
    /// Where the server's watch believes it to be.
    pub watched_from: Option<Position>,
    /// Whether the head that it knows may be one that a restore took back.
    pub may_be_ahead: bool,
    pub has_rejoined: bool,
}

/// What is to happen inside the engine, apart from chance.
#[derive(Default)]
pub struct Plan {
    pub crash_after_swap: Option<String>,
    /// The agent appends to this file, and reads it, just before it is swapped out.
    pub write_before_swap: Option<String>,
    /// The agent waits for a command of its own, and so writes nothing.
    pub is_agent_waiting: bool,
    /// How many tasks in a hundred are delayed like a message. The rest run at once.
    pub slow_tasks: usize,
    /// Tasks of this name always are.
    pub slow_task: Option<&'static str>,
}

struct Hooks {
    shared: Rc<Shared>,
    agent: Rc<RefCell<Agent>>,
    plan: Rc<RefCell<Plan>>,
    number: usize,
}

impl Host for Hooks {
    fn now(&self) -> u64 {
        self.shared.now.get()
    }

    fn unit_id(&self) -> io::Result<String> {
        self.shared.units.update(|units| units + 1);
        Ok(format!("u{}", self.shared.units.get()))
    }

    fn fingerprint(&self) -> String {
        self.agent.borrow().user.clone()
    }

    fn watch(&self, _: &str) {}

    fn unwatch(&self, _: &str) {}

    fn reached(&self, point: Point) -> io::Result<()> {
        let mut plan = self.plan.borrow_mut();
        let crash_chance = match point {
            Point::BeforeSwap(path) | Point::AfterSwap(path) => {
                self.shared.say(format!("{}: {point:?}", self.number));
                let mut agent = self.agent.borrow_mut();
                agent.raise_event(path.as_str());
                if let Some(path) = plan.write_before_swap.take_if(|planned| planned == path.as_str()) {
                    agent.append(&path, 0);
                    agent.remember(&path);
                }
                if !plan.is_agent_waiting && self.shared.fault(20) {
                    let claim = agent.claim.take();
                    agent.act_on(path.as_str());
                    agent.claim = claim;
                }
                4
            }
            Point::BeforeCommit | Point::AfterCommit => usize::from(self.shared.fault(30)),
        };
        let is_due = |planned: &mut String| matches!(point, Point::AfterSwap(path) if path.as_str() == planned);
        if plan.crash_after_swap.take_if(is_due).is_some() || self.shared.fault(crash_chance) {
            return Err(io::Error::other(format!("{CRASH} at {point:?}")));
        }
        Ok(())
    }
}

impl Sandbox {
    pub fn new(shared: &Rc<Shared>, number: usize, parent: &Path, hydrates: Hydrates, abilities: Abilities) -> Self {
        let options = Options {
            project: "demo".into(),
            session: number.to_string(),
            settle: Duration::from_millis(500),
            checkpoint: Duration::from_secs(10),
            hydrate: Default::default(),
            hydrate_under: if hydrates == Hydrates::All { u64::MAX } else { 0 },
            hydrate_budget: if hydrates == Hydrates::WithinBudget { 2 * INLINE_SIZE as u64 } else { 0 },
            abilities,
            only: Parts::default(),
        };
        shared.say(format!("{number}: {:?}, hydrates {hydrates:?}", options.abilities));
        Self::with(shared, number, parent, options, format!("user{number}"))
    }

    fn with(shared: &Rc<Shared>, number: usize, parent: &Path, options: Options, user: String) -> Self {
        let root = parent.join(number.to_string());
        std::fs::create_dir(&root).unwrap();
        let agent = Rc::new(RefCell::new(Agent::new(shared.clone(), number, user, root.clone())));
        Self {
            shared: shared.clone(),
            number,
            root,
            agent,
            options,
            engine: None,
            plan: Rc::default(),
            callers: Callers::default(),
            conversion: None,
            opening: None,
            life: 0,
            watched_from: None,
            may_be_ahead: false,
            has_rejoined: false,
        }
    }

    pub fn twin(&self, number: usize, parent: &Path) -> Self {
        self.shared.say(format!("{number}: is a copy of {}", self.number));
        let mut twin = Self::with(&self.shared, number, parent, self.options.clone(), self.actor().user);
        (twin.may_be_ahead, twin.has_rejoined) = (self.may_be_ahead, self.has_rejoined);
        twin.plan.borrow_mut().slow_tasks = self.plan.borrow().slow_tasks;
        let own = self.shared.ledger.borrow().marks_of(self.number);
        twin.agent.borrow_mut().inherited = self.agent.borrow().inherited.iter().copied().chain(own).collect();
        copy_tree(&self.root, &twin.root);
        twin
    }

    pub fn actor(&self) -> Actor {
        Actor { user: self.agent.borrow().user.clone(), agent: String::new() }
    }

    pub fn crash(&mut self) {
        self.shared.say(format!("{}: stops", self.number));
        (self.life, self.watched_from, self.callers) = (self.life + 1, None, Callers::default());
        (self.conversion, self.opening, self.agent.borrow_mut().claim) = (None, None, None);
        self.agent.borrow_mut().may_be_rolled_back = false;
        self.close();
    }

    pub fn remove_state(&self) {
        let state = self.root.join(".ws");
        if state.exists() {
            std::fs::remove_dir_all(state).unwrap();
        }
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

    fn with_engine<T>(&mut self, work: impl FnOnce(&mut Engine) -> anyhow::Result<T>) -> Option<T> {
        let result = work(self.engine.as_mut()?);
        self.survive(result)
    }

    /// As for `wsctl`, all earlier events arrive first.
    fn command<T>(&mut self, work: impl FnOnce(&mut Engine) -> anyhow::Result<T>) -> Option<T> {
        self.hand_over_events();
        self.with_engine(work)
    }

    /// None if the sidecar is down, or dies of it.
    pub fn begin_sync(&mut self, only_saves: bool) -> Option<SyncId> {
        self.agent.borrow_mut().may_be_rolled_back = false;
        self.command(|engine| engine.begin_sync(SyncRequest { only_saves, confirms_deletes: true, message: None }))
    }

    pub fn is_sync_over(&self, id: SyncId) -> bool {
        self.engine.as_ref().unwrap().is_sync_over(id)
    }

    pub fn is_captured(&self, id: SyncId) -> bool {
        self.engine.as_ref().unwrap().is_captured(id)
    }

    pub fn end_sync(&mut self, id: SyncId) -> SyncReport {
        self.engine.as_mut().unwrap().end_sync(id)
    }

    /// Until the next sync.
    pub fn pause(&mut self, terms: Terms) {
        self.agent.borrow_mut().claim = terms.claim.as_ref().map(|claim| claim.id.clone());
        self.agent.borrow_mut().may_be_rolled_back = terms.may_roll_back();
        self.engine.as_mut().unwrap().pause(terms);
    }

    pub fn parts(&self) -> &Parts {
        &self.options.only
    }

    /// From its next start on.
    pub fn set_parts(&mut self, only: &[&str]) {
        self.shared.say(format!("{}: is to have only {only:?}", self.number));
        self.options.only = Parts::new(&Vec::from_iter(only.iter().map(|part| part.to_string()))).unwrap();
    }

    /// What it ought to have of these files.
    pub fn view_of(&self, head: &Tree) -> Tree {
        head.iter()
            .filter(|(path, _)| self.parts().touch(path))
            .map(|(path, file)| (path.clone(), file.clone()))
            .collect()
    }

    pub fn convert(&mut self, form: Form) {
        self.conversion = self.command(|engine| engine.begin_conversion(&[String::new()], form));
    }

    pub fn open(&mut self, path: &str) {
        self.shared.say(format!("{}: asks for the content of {path}", self.number));
        self.opening = self.command(|engine| engine.begin_open(&WsPath::new(path)?));
    }

    /// None if the sidecar dies of it.
    pub fn begin_discard(&mut self, pattern: &str) -> Option<FileCommand> {
        self.command(|engine| engine.begin_discard(&[pattern.to_owned()]))
    }

    /// The paths that it reports as discarded, once it is over.
    pub fn discarded(&mut self, command: &mut FileCommand) -> Option<Vec<String>> {
        let outcome = self.with_engine(|engine| engine.outcome(command))??;
        Some(outcome.map(|report| report.paths).unwrap_or_default())
    }

    pub fn take_report(&mut self, report: Report) {
        self.with_engine(|engine| engine.take_report(report));
    }

    pub fn position(&self) -> Option<Position> {
        self.engine.as_ref()?.position()
    }

    /// What an upload would send, which may no longer be what the pointer names.
    pub fn read_content(&self, pointer: Pointer, source: Option<&Source>) -> Vec<u8> {
        let (engine, mut content) = (self.engine.as_ref().unwrap(), Vec::new());
        let file = engine.cache().open_or(engine.folder(), source.map(Source::place), pointer);
        file.map(|file| file.take(pointer.size).read_to_end(&mut content).unwrap());
        content
    }

    pub fn store_content(&self, mut content: &[u8]) {
        self.engine.as_ref().unwrap().cache().store(&mut content).unwrap();
    }

    pub fn hand_over_events(&mut self) {
        let events = std::mem::take(&mut self.agent.borrow_mut().events);
        let events = if self.shared.fault(3) { Events { overflowed: true, ..Events::default() } } else { events };
        self.with_engine(|engine| engine.take_events(events));
    }

    pub fn work(&mut self) -> Vec<Job> {
        if self.engine.is_none() && !self.shared.fault(40) {
            self.shared.say(format!("{}: starts", self.number));
            self.agent.borrow_mut().events = Events::default();
            let hooks = Hooks {
                shared: self.shared.clone(),
                agent: self.agent.clone(),
                plan: self.plan.clone(),
                number: self.number,
            };
            let opened = Engine::open(&self.root, self.options.clone(), |_| Ok(Box::new(hooks)));
            self.engine = self.survive(opened);
            let access = Access {
                fingerprint: self.actor().user,
                actor: self.actor(),
                may_write: true,
                paths: Vec::new(),
                is_admin: false,
            };
            self.take_report(Report::Access(access));
        }
        if !self.shared.fault(25) {
            self.hand_over_events();
        }
        let (mut all, mut idle_steps) = (Vec::new(), 0);
        loop {
            match self.with_engine(Engine::step) {
                Some(jobs) if jobs.is_empty() => {
                    if self.engine.as_ref().and_then(Engine::deadline).is_none_or(|due| due > self.shared.now.get()) {
                        break;
                    }
                    idle_steps += 1;
                    assert!(idle_steps < 10, "{} steps without a pause, and does nothing", self.number);
                }
                Some(jobs) => all.extend(jobs.into_iter().filter_map(|job| self.run_if_quick(job))),
                None => return Vec::new(),
            }
        }
        if let Some(mut conversion) = self.conversion.take()
            && let Some(None) = self.with_engine(|engine| engine.outcome(&mut conversion))
        {
            self.conversion = Some(conversion);
        }
        if let Some(mut opening) = self.opening.take()
            && let Some(None) = self.with_engine(|engine| engine.outcome_of_open(&mut opening))
        {
            self.opening = Some(opening);
        }
        all
    }

    /// Returns the job if it is left to the schedule.
    fn run_if_quick(&mut self, job: Job) -> Option<Job> {
        match job {
            Job::Task(task) if self.plan.borrow().slow_task == Some(task.name) => Some(Job::Task(task)),
            Job::Task(task) if !self.shared.fault(self.plan.borrow().slow_tasks) => {
                if self.engine.is_some() {
                    self.take_report(task.run());
                }
                None
            }
            job => Some(job),
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.engine.as_ref().map(Engine::status)
    }

    /// No file can take the place of such a folder.
    pub fn has_ignored_in(&self, folder: &str) -> bool {
        let folder = self.root.join(folder);
        folder.is_dir() && tree(&folder).keys().any(|file| is_private(file))
    }

    pub fn is_at_rest(&self, change: u64) -> bool {
        let has_caller = self.callers.are_waiting() || self.callers.has_run() || self.opening.is_some();
        self.status().filter(|_| !has_caller).is_some_and(|status| {
            let is_blocked = |path: &str| status.held.iter().any(|held| clash(&held.path, path));
            let has_landed = status.behind.iter().all(|one| is_blocked(&one.path) || self.has_ignored_in(&one.path));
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
                && engine.changed_paths().next().is_none()
                && engine.is_ready()
                && engine.status().held.is_empty()
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.close();
    }
}
