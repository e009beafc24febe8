//! An open engine, with its events and its network.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ws_shared::problem::Problem;
use ws_shared::{random, time};

use super::event_feed::EventFeed;
use super::last_save::LastSave;
use super::requests::{PROGRESS_INTERVAL, Waiters};
use super::told::Told;
use super::{Message, Runner, STATE_LOSS_PAUSE, explain, is_missing_file, survive};
use crate::folder::Lost;
use crate::folder::watch::Watcher;
use crate::remote::Network;
use crate::remote::credentials::Credentials;
use crate::reserved::{self, LargeFiles, OnOpen};
use crate::sync::status::{Status, SyncReport};
use crate::sync::{Engine, Host, Point};
use crate::texts::Texts;

const NOTICES_DELAY: Duration = Duration::from_millis(100);
/// To notice that the folder is gone, which may raise no event.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_secs(1);
const MESSAGES_AT_ONCE: usize = 64;

/// The wall clock as it was at the start, moved on by a steady one.
#[derive(Clone, Copy)]
struct Clock(u64, Instant);

impl Clock {
    fn now(self) -> u64 {
        self.0 + time::millis(self.1.elapsed())
    }
}

struct Machine {
    clock: Clock,
    credentials: Credentials,
    watcher: Rc<Watcher>,
    at_point: fn(Point),
}

impl Host for Machine {
    fn now(&self) -> u64 {
        self.clock.now()
    }

    fn unit_id(&self) -> std::io::Result<String> {
        random::hex::<16>()
    }

    fn fingerprint(&self) -> String {
        self.credentials.fingerprint()
    }

    fn watch(&self, folder: &str) {
        self.watcher.watch(folder);
    }

    fn watch_all(&self, folders: &[&str]) {
        self.watcher.watch_all(folders);
    }

    fn unwatch(&self, folder: &str) {
        self.watcher.unwatch(folder);
    }

    fn reached(&self, point: Point) -> std::io::Result<()> {
        (self.at_point)(point);
        Ok(())
    }
}

pub struct Live {
    pub engine: Engine,
    pub events: EventFeed,
    pub network: Network,
    pub waiters: Waiters,
    pub last_save: Option<LastSave>,
    pub texts: Texts,
    on_open: OnOpen,
    clock: Clock,
    noticed: Option<u64>,
    notices_due: Option<Instant>,
    logged: Option<Problem>,
    /// The change and the scan after which free memory was last given back.
    released_after: Option<(u64, Instant)>,
}

impl Live {
    pub fn open(runner: &mut Runner) -> Result<Self> {
        runner.generation += 1;
        let ticket = runner.config.ticket.take();
        let (config, clock, mut watcher) = (&runner.config, Clock(time::now(), Instant::now()), None);
        let engine = Engine::open(&config.root, config.options.clone(), |folder| {
            let inbox = runner.inbox.0.clone();
            let started = watcher.insert(Rc::new(Watcher::start(folder, move || drop(inbox.send(Message::Events)))?));
            Ok(Box::new(Machine {
                clock,
                credentials: config.server.credentials.clone(),
                watcher: started.clone(),
                at_point: config.at_point,
            }))
        })?;
        let lock = runner.lock.as_mut().context("the folder is not locked")?;
        lock.listen(engine.folder(), &runner.inbox.0)?;
        runner.openers.set_folder(engine.folder());
        match config.on_open {
            OnOpen::Off => engine.folder().remove_marker()?,
            OnOpen::Offered | OnOpen::Given => lock.listen_for_opens(engine.folder(), &runner.openers)?,
        }
        let (inbox, generation) = (runner.inbox.0.clone(), runner.generation);
        let report = move |report| drop(inbox.send(Message::Report(generation, Box::new(report))));
        let mut network = Network::start(
            runner.runtime.clone(),
            (config.server.clone(), ticket),
            &config.options.project,
            engine.folder().clone(),
            engine.cache().clone(),
            runner.visit.clone(),
            report,
        );
        let inbox = runner.inbox.0.clone();
        network.start_watch(runner.attached.clone());
        runner.claim_steps.iter_mut().for_each(super::claims::Step::restart);
        network.start_visit(move || drop(inbox.send(Message::News)));
        let texts = Texts::start(&runner.runtime, network.session.clone(), engine.folder().clone(), config.text_budget);
        let events = EventFeed::new(watcher.context("no watcher was started")?);
        runner.told.get_or_insert(Told::new(engine.last_notice()));
        runner.state_files = Some(engine.state_files());
        Ok(Self {
            last_save: None,
            engine,
            events,
            network,
            waiters: Waiters::default(),
            texts,
            on_open: config.on_open,
            clock,
            noticed: None,
            notices_due: None,
            logged: None,
            released_after: None,
        })
    }

    /// Runs until it is told to stop and has saved what it can.
    pub fn serve(mut self, runner: &mut Runner) -> Result<SyncReport> {
        runner.interrupted_run.take().into_iter().for_each(|run| self.resume_run(run));
        loop {
            match survive(|| self.cycle(runner)).map_err(|error| self.first_cause(error, runner)) {
                Ok(Some(report)) => return Ok(report),
                Ok(None) => {}
                Err(error) if error.downcast_ref() == Some(&Lost::State) => {
                    let (requests, run) = self.waiters.hand_over();
                    runner.interrupted_run = run;
                    requests.into_iter().for_each(|request| drop(runner.inbox.0.send(request)));
                    return Err(error);
                }
                Err(error) => {
                    let cause = explain(&error, &runner.config.root);
                    let problem = Problem::failed(format!("the sidecar halted: {cause}"), cause.hint);
                    runner.last_callers = self.waiters.fail_all(&runner.halted_report(&problem), &problem);
                    return Err(error);
                }
            }
        }
    }

    /// Anything can fail once the folder or its `.ws` is gone, so that is the cause to name.
    fn first_cause(&self, error: anyhow::Error, runner: &Runner) -> anyhow::Error {
        // A removal takes one file at a time, and may not have come to those that are checked.
        if is_missing_file(&error) && self.engine.check_in_place().is_ok() {
            runner.config.pulse.while_idle(|| std::thread::sleep(STATE_LOSS_PAUSE));
        }
        self.engine.check_in_place().err().map_or(error, Into::into)
    }

    /// Does what is due, then waits for messages and takes them.
    fn cycle(&mut self, runner: &mut Runner) -> Result<Option<SyncReport>> {
        self.events.tend(&mut self.engine)?;
        self.work()?;
        runner.change = self.engine.position().map_or(0, |position| position.change);
        self.announce(runner)?;
        if self.noticed != Some(self.engine.notices_digest())
            && *self.notices_due.get_or_insert(Instant::now() + NOTICES_DELAY) <= Instant::now()
        {
            self.write_reserved();
        }
        self.advance_claims(runner)?;
        if let Some(report) = self.answer_waiters(runner)? {
            return Ok(Some(report));
        }

        let engine = self
            .engine
            .deadline()
            .map(|due| Instant::now() + Duration::from_millis(due.saturating_sub(self.clock.now())).min(LONGEST_SLEEP));
        let callers =
            (self.waiters.are_waiting() || self.last_save.is_some()).then(|| Instant::now() + PROGRESS_INTERVAL);
        let timeouts =
            runner.claim_steps.iter().map(super::claims::Step::deadline).chain([self.waiters.first_timeout()]);
        let due = [engine, Some(self.events.next_scan()), self.notices_due, callers]
            .into_iter()
            .chain(timeouts)
            .flatten()
            .min();
        let sleep = due.map_or(LONGEST_SLEEP, |due| due.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP));
        let first = runner.receive(sleep);
        let work = Some((runner.change, self.events.next_scan()));
        if first.is_err() && sleep >= REST && std::mem::replace(&mut self.released_after, work) != work {
            self.engine.rest()?;
        }
        // One at a time, so that those behind a failure stay in the inbox.
        let mut first = first.ok();
        for _ in 0..MESSAGES_AT_ONCE {
            let Some(message) = first.take().or_else(|| runner.inbox.1.try_recv().ok()) else { break };
            match message {
                Message::Report(generation, report) if generation == runner.generation => {
                    self.engine.take_report(*report)?
                }
                Message::Request(caller, request) => self.take_request(runner, caller, request)?,
                Message::Hangup(caller) => {
                    runner.drop_claims_of(&caller);
                    self.take_hangup(&caller)?
                }
                Message::Claim(news) => runner
                    .take_claim_news(news)
                    .into_iter()
                    .for_each(|(name, loss)| self.engine.note_lost_claim(name, loss)),
                Message::Stop => drop(runner.stopping.get_or_insert_default()),
                Message::News => self.noticed = None,
                Message::Events | Message::Report(..) => {}
            }
        }
        Ok(None)
    }

    pub fn work(&mut self) -> Result<()> {
        loop {
            let jobs = self.engine.step()?;
            self.network.set_position(self.engine.position());
            if jobs.is_empty() {
                if let Some(files) = self.engine.is_ready().then(|| self.engine.take_originals()).flatten() {
                    self.texts.want(files);
                }
                self.texts.follow(self.engine.text_revision());
                return Ok(());
            }
            jobs.into_iter().for_each(|job| self.network.run(job));
        }
    }

    fn announce(&mut self, runner: &mut Runner) -> Result<()> {
        let problem = self.engine.fetch_problem().cloned();
        if runner.ready.is_none() {
            match (&problem, &self.logged) {
                (Some(new), old) if old.as_ref().is_none_or(|old| old.code != new.code) => {
                    tracing::warn!("offline: {new}; {}", new.hint)
                }
                (None, Some(_)) => tracing::info!("online again"),
                _ => {}
            }
        } else if let (Some(problem), None) = (&problem, self.engine.position()) {
            // A first attach has nothing to go on with, unless it was only told to wait.
            if problem.retry_after_ms.is_none() {
                return Err(problem.clone().into());
            }
        } else if self.engine.is_ready() && (problem.is_some() || runner.visit.has_tried()) {
            self.write_reserved();
            if let Some(ready) = runner.ready.take() {
                ready.send(Ok(self.describe(runner, self.engine.status()))).ok();
            }
        }
        self.logged = problem;
        Ok(())
    }

    pub fn describe(&self, runner: &Runner, mut status: Status) -> Status {
        status.fallbacks.extend(self.events.polling().map(|why| format!("{why}: polling for changes")));
        runner.with_process(Status { text: self.texts.progress(), ..status })
    }

    pub fn write_reserved(&mut self) {
        (self.noticed, self.notices_due) = (Some(self.engine.notices_digest()), None);
        if let Err(error) = reserved::write(
            self.engine.folder(),
            &self.engine.status(),
            LargeFiles { on_open: self.on_open, whole_under: self.engine.default_hydrate_under() },
            self.network.session.visit.news.get(),
        ) {
            tracing::debug!("cannot write _workspace: {error}");
        }
    }
}
