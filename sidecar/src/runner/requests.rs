//! Serving `wsctl`, at once or when the engine has done what was asked.

use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{AddMessageRequest, MergeRequest, UndoRequest, note};

use super::caller::Caller;
use super::live::Live;
use super::openers::Stall;
use super::protocol::{Command, Reply, Request};
use super::told::Occasion;
use super::{Message, Runner};
use crate::folder::ignored_writes;
use crate::lfs::transfer::Progress;
use crate::remote::query::Query;
use crate::search::Corpus;
use crate::state::Form;
use crate::sync::status::{PathReason, ShownNotice, SyncReport};
use crate::sync::{BarrierId, FileCommand, Opening, SyncRequest, Terms, WaitId, is_final};

pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// How long a command waits for the newest files before it runs without them.
const BEFORE_RUN: Duration = Duration::from_secs(10);

/// However short its timeout, a sync waits this long for its files to be read. Their unit then has its message and its
/// author, whatever is written or killed next.
const CAPTURE_WAIT: Duration = Duration::from_secs(2);
/// How long a search waits for the texts that are here to follow their documents.
const MANIFEST_WAIT: Duration = Duration::from_secs(2);

enum Awaited {
    Sync { id: BarrierId, timeout: Option<Instant>, run_started: Option<Instant> },
    BeforeRun(BarrierId, Instant),
    Files(FileCommand),
    Open(Opening, Stall),
    Path(WaitId, Option<Instant>, String),
}

struct Waiter {
    caller: Caller,
    request: Request,
    awaited: Awaited,
    since: Instant,
}

/// A `wsctl run` that is under way.
pub struct Run {
    owner: Caller,
    pub message: Option<String>,
    started: Instant,
    terms: Terms,
}

#[derive(Default)]
pub struct Waiters {
    all: Vec<Waiter>,
    run: Option<Run>,
    told_at: Option<Instant>,
}

impl Waiters {
    /// Whether any wants to hear of progress. A `wsctl wait` does not, and so costs nothing.
    pub fn are_waiting(&self) -> bool {
        self.all.iter().any(|waiter| !matches!(waiter.awaited, Awaited::Path(..)))
    }

    pub fn first_timeout(&self) -> Option<Instant> {
        self.all
            .iter()
            .filter_map(|waiter| if let Awaited::Path(_, timeout, _) = waiter.awaited { timeout } else { None })
            .min()
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn end_run(&mut self) -> Option<Run> {
        self.run.take()
    }

    pub fn fail_all(&mut self, report: &SyncReport, problem: &Problem) -> Vec<Caller> {
        for Waiter { caller, awaited, .. } in &self.all {
            if let Awaited::Sync { .. } = awaited { caller.answer(Ok(report)) } else { caller.fail(problem.clone()) }
        }
        self.all.drain(..).map(|waiter| waiter.caller).collect()
    }

    /// For the next engine: the requests to serve again, and the run whose command has started.
    pub fn hand_over(self) -> (Vec<Message>, Option<Run>) {
        let is_before_run = self.all.iter().any(|waiter| matches!(waiter.awaited, Awaited::BeforeRun(..)));
        let requests = self.all.into_iter().map(|waiter| Message::Request(waiter.caller, waiter.request));
        (requests.collect(), self.run.filter(|_| !is_before_run))
    }
}

const NOTHING_MOVES: &str = "do this before or after it: nothing lands or is saved while its command runs";

fn not_come(pattern: &str, trouble: Option<&Problem>) -> Problem {
    match trouble {
        Some(cause) => Problem::failed(format!("the time ran out, and the folder is offline: {cause}"), &cause.hint),
        None => Problem::failed(
            format!("the time ran out while waiting for '{pattern}'"),
            "wait again, or see who is at work with `wsctl who` and `wsctl claims`",
        ),
    }
}

fn run_under_way(hint: &str) -> Problem {
    Problem::failed("a `wsctl run` is under way in this folder", hint)
}

impl Live {
    pub fn take_request(&mut self, runner: &mut Runner, caller: Caller, request: Request) -> Result<()> {
        let result = self.serve_request(runner, &caller, request.clone());
        if result.is_err() {
            // The runner answers it, once it knows why it halted.
            runner.inbox.0.send(Message::Request(caller, request)).ok();
        }
        result
    }

    fn serve_request(&mut self, runner: &mut Runner, caller: &Caller, request: Request) -> Result<()> {
        let is_nested = self.waiters.run.as_ref().is_some_and(|run| run.owner != *caller);
        match request.command.clone() {
            Command::Detach if !is_nested => runner.stopping.get_or_insert_default().push(caller.clone()),
            _ if runner.ready.is_some() => caller.fail(Problem::new(
                Code::Unavailable,
                "the folder is still being attached",
                "try again in a moment",
            )),
            Command::Sync { .. }
            | Command::Run { .. }
            | Command::RunAtomically { .. }
            | Command::RunUnderClaim { .. }
            | Command::Detach
                if is_nested =>
            {
                caller.fail(run_under_way("leave this out: what its command writes is saved when it ends"));
            }
            Command::Claim { .. } | Command::Release { .. } if is_nested => caller.fail(run_under_way(NOTHING_MOVES)),
            Command::Ask { mut query } => {
                if let Query::Undo(UndoRequest { session, .. })
                | Query::Merge { request: MergeRequest { session, .. }, .. } = &mut query
                {
                    session.clone_from(&runner.config.options.session);
                }
                let (session, caller, runtime) = (self.network.session.clone(), caller.clone(), runner.runtime.clone());
                std::thread::spawn(move || {
                    let mut send = |item| {
                        caller
                            .send_and_wait(&Reply::Item(item))
                            .map_err(|error| Problem::invalid(error.to_string(), ""))
                    };
                    caller.answer(runtime.block_on(session.query(query, &mut send)));
                });
            }
            command => {
                // Where events are missing that takes a scan, which no open of a known file should wait for.
                if !matches!(&command, Command::Open { path } if self.engine.is_as_indexed(path)) {
                    self.events.catch_up(&mut self.engine, request.cookie.clone())?;
                }
                let awaited = self.begin(runner, caller, command)?;
                self.waiters.all.extend(awaited.map(|awaited| Waiter {
                    caller: caller.clone(),
                    request,
                    awaited,
                    since: Instant::now(),
                }));
            }
        }
        Ok(())
    }

    fn begin_run(&mut self, caller: &Caller, message: Option<String>, terms: Terms) -> Result<Option<Awaited>> {
        let id = self.engine.begin_sync(SyncRequest::default())?;
        self.waiters.run = Some(Run { owner: caller.clone(), message, started: Instant::now(), terms });
        Ok(Some(Awaited::BeforeRun(id, Instant::now() + BEFORE_RUN)))
    }

    fn begin_wait(&mut self, pattern: &str, is_for_change: bool, caller: &Caller) -> Option<WaitId> {
        let id = self.engine.begin_wait(pattern, is_for_change).map_err(|problem| caller.fail(problem)).ok()?;
        if !self.waiters.has_run() {
            return Some(id);
        }
        caller.answer(self.engine.outcome_of_wait(id).ok_or_else(|| run_under_way(NOTHING_MOVES)));
        self.engine.end_wait(id);
        None
    }

    fn begin(&mut self, runner: &mut Runner, caller: &Caller, command: Command) -> Result<Option<Awaited>> {
        let files = match command {
            Command::Sync { request, timeout_ms } => {
                let (id, timeout) =
                    (self.engine.begin_sync(request)?, Instant::now().checked_add(Duration::from_millis(timeout_ms)));
                return Ok(Some(Awaited::Sync {
                    id,
                    timeout,
                    run_started: self.waiters.end_run().map(|run| run.started),
                }));
            }
            Command::Run { message } => return self.begin_run(caller, message, Terms::default()),
            Command::RunAtomically { message } => {
                return self.begin_run(caller, message, Terms { is_atomic: true, claim: None });
            }
            Command::RunUnderClaim { message, is_atomic, name } => {
                let Ok(proof) = runner.claim_for_run(caller, &name).map_err(|problem| caller.fail(problem)) else {
                    return Ok(None);
                };
                return self.begin_run(caller, message, Terms { is_atomic, claim: Some(proof) });
            }
            Command::Claim { request } => return self.begin_claim(runner, caller, request).map(|()| None),
            Command::Release { name, timeout_ms } => {
                runner.begin_release(caller, &name, timeout_ms);
                return Ok(None);
            }
            Command::Wait { pattern, is_for_change, timeout_ms } => {
                let timeout = timeout_ms.and_then(|time| Instant::now().checked_add(Duration::from_millis(time)));
                return Ok(self
                    .begin_wait(&pattern, is_for_change, caller)
                    .map(|id| Awaited::Path(id, timeout, pattern)));
            }
            Command::Hydrate { patterns } => self.engine.begin_conversion(&patterns, Form::Content)?,
            Command::Open { path } => return Ok(Some(Awaited::Open(self.engine.begin_open(&path)?, Stall::new()))),
            Command::Dehydrate { patterns } => self.engine.begin_conversion(&patterns, Form::Pointer)?,
            Command::Discard { patterns } => self.engine.begin_discard(&patterns)?,
            Command::AwaitText { timeout_ms } => {
                let (manifest, caller) = (self.texts.complete(Duration::from_millis(timeout_ms)), caller.clone());
                runner.runtime.spawn(async move {
                    let manifest = manifest.await;
                    caller.answer(Ok((manifest.is_complete(), &manifest.progress)));
                });
                return Ok(None);
            }
            Command::Look { look } => {
                let (folder, files, manifest) =
                    (self.engine.folder().clone(), self.engine.files(), self.texts.listed(MANIFEST_WAIT));
                let (searcher, caller, runtime) = (runner.searcher.clone(), caller.clone(), runner.runtime.clone());
                std::thread::spawn(move || {
                    caller.answer(searcher.look(&Corpus::new(folder, files, runtime.block_on(manifest)), look))
                });
                return Ok(None);
            }
            Command::Status { path: Some(path) } => {
                return self.engine.path_status(&path).map(|status| caller.answer(status)).map(|()| None);
            }
            _ => {
                return self
                    .work()
                    .map(|()| caller.answer(Ok(self.describe(runner, self.engine.status()))))
                    .map(|()| None);
            }
        };
        Ok(Some(Awaited::Files(files)))
    }

    /// Goes on with a run that began under an earlier engine.
    pub fn resume_run(&mut self, run: Run) {
        self.engine.pause(run.terms.clone());
        self.waiters.run = Some(run);
    }

    pub fn take_hangup(&mut self, caller: &Caller) -> Result<()> {
        for waiter in self.waiters.all.extract_if(.., |waiter| waiter.caller == *caller) {
            match waiter.awaited {
                Awaited::Sync { id, .. } | Awaited::BeforeRun(id, _) => drop(self.engine.end_sync(id)),
                Awaited::Path(id, ..) => self.engine.end_wait(id),
                Awaited::Files(_) | Awaited::Open(..) => {}
            }
        }
        if let Some(Run { message, .. }) = self.waiters.run.take_if(|run| run.owner == *caller) {
            self.events.catch_up(&mut self.engine, None)?;
            let id = self.engine.begin_sync(SyncRequest { message, ..SyncRequest::default() })?;
            self.engine.end_sync(id);
        }
        Ok(())
    }

    /// Returns the last save's report once it is time to stop.
    pub fn answer_waiters(&mut self, runner: &mut Runner) -> Result<Option<SyncReport>> {
        let (now, mut failure) = (Instant::now(), None);
        let tells_progress = self.waiters.told_at.is_none_or(|told| now >= told + PROGRESS_INTERVAL);
        for mut waiter in std::mem::take(&mut self.waiters.all) {
            let is_answered = self
                .answer(runner, &mut waiter, now)
                .and_then(|is_answered| Ok(is_answered || tells_progress && self.tell_progress(&mut waiter)?));
            if !is_answered.map_err(|error| failure = Some(error)).unwrap_or(false) {
                self.waiters.all.push(waiter);
            }
        }
        failure.map_or(Ok(()), Err)?;
        if tells_progress && self.waiters.are_waiting() {
            self.waiters.told_at = Some(now);
        }
        if runner.stopping.is_some() { self.save_and_stop(runner) } else { Ok(None) }
    }

    /// Returns whether what it waits for is over.
    fn answer(&mut self, runner: &mut Runner, waiter: &mut Waiter, now: Instant) -> Result<bool> {
        let caller = &waiter.caller;
        match &mut waiter.awaited {
            Awaited::Sync { id, timeout, run_started }
                if self.engine.is_sync_over(*id)
                    || timeout.is_some_and(|timeout| now >= timeout)
                        && (self.engine.is_captured(*id) || now >= waiter.since + CAPTURE_WAIT) =>
            {
                let occasion = if run_started.is_some() { Occasion::Run } else { Occasion::Sync };
                match (self.engine.unused_message(*id), self.report(runner, *id, occasion), run_started) {
                    (_, report, Some(started)) => self.answer_run(caller.clone(), report, *started),
                    (Some(unused), report, None) if report.status.pending.is_empty() || report.is_saved => {
                        self.answer_with_message(runner, caller.clone(), report, unused)
                    }
                    (_, report, None) => caller.answer(Ok(report)),
                }
            }
            Awaited::BeforeRun(id, timeout)
                if self.engine.is_sync_over(*id)
                    || self.engine.is_captured(*id) && (self.engine.fetch_problem().is_some() || now >= *timeout) =>
            {
                let terms = self.waiters.run.as_ref().map(|run| run.terms.clone()).unwrap_or_default();
                let is_saved = self.engine.end_sync(*id).is_saved;
                let leftover =
                    self.engine.leftover_of_run().map(|path| format!("an earlier run's {path} is not rolled back yet"));
                let cause = leftover.or_else(|| (!is_saved).then(|| "earlier work in this folder is not saved".into()));
                if let Some(cause) = cause.filter(|_| terms.may_roll_back()) {
                    self.waiters.end_run();
                    let message = format!("the command was not run, as {cause}");
                    caller.fail(Problem::new(
                        Code::Unavailable,
                        message,
                        "see what with `wsctl sync`, and run it again",
                    ));
                } else {
                    self.engine.pause(terms);
                    // The claim is stored before its command writes anything.
                    self.work()?;
                    caller.answer(Ok(()));
                }
            }
            Awaited::Files(files) => {
                let Some(outcome) = self.engine.outcome(files)? else { return Ok(false) };
                self.write_reserved();
                caller.answer(outcome);
            }
            Awaited::Open(opening, _) => {
                let Some(outcome) = self.engine.outcome_of_open(opening)? else { return Ok(false) };
                caller.answer(outcome);
            }
            Awaited::Path(id, timeout, pattern) => match self.engine.outcome_of_wait(*id) {
                Some(report) => caller.answer(Ok(report)),
                None => {
                    // A refused token does not mend by itself, and an outage may.
                    let refusal = self.engine.fetch_problem().filter(|problem| is_final(problem)).cloned();
                    let is_late = timeout.is_some_and(|timeout| now >= timeout);
                    let Some(problem) = refusal.or(is_late.then(|| not_come(pattern, self.engine.fetch_problem())))
                    else {
                        return Ok(false);
                    };
                    self.engine.end_wait(*id);
                    caller.fail(problem);
                }
            },
            Awaited::Sync { .. } | Awaited::BeforeRun(..) => return Ok(false),
        }
        Ok(true)
    }

    /// Returns whether it was told instead that waiting is of no use.
    fn tell_progress(&self, Waiter { caller, awaited, .. }: &mut Waiter) -> Result<bool> {
        let all = self.network.progress();
        if let Awaited::Open(opening, stall) = awaited {
            let own = self.engine.progress_of_open(opening)?;
            // The library hears from us even if nothing moves, or it would take us for stuck.
            caller.send_if_reading(&Reply::Progress(Progress { done: own.done, total: own.total }));
            return Ok(stall.check(&own, all.done).map_err(|problem| caller.fail(problem)).is_err());
        } else if all.total > 0 && !matches!(awaited, Awaited::Path(..)) {
            caller.send_if_reading(&Reply::Progress(all));
        }
        Ok(false)
    }

    pub fn report(&mut self, runner: &mut Runner, id: BarrierId, occasion: Occasion) -> SyncReport {
        self.write_reserved();
        let (report, last) = (self.engine.end_sync(id), self.engine.last_notice());
        let told = runner.told.get_or_insert_default();
        let stale = self.engine.caused_since(told.by_any).into_iter().filter(|notice| notice.kind == note::STALE_WRITE);
        let caused = told.take(occasion, last, |notice| self.engine.caused_since(notice));
        let describe = |ShownNotice { path, other, .. }| {
            let other =
                other.map(|other| format!("change {} by {}", other.change, other.author.describe(|name| name.into())));
            let outcome = format!(
                "so {} was kept in it; to undo that, read the file and write it again",
                other.unwrap_or_default()
            );
            PathReason { path, reason: format!("it was written from an outdated copy, {outcome}") }
        };
        let (stale_writes, caused) = (stale.map(describe).collect(), Some(caused));
        SyncReport { status: self.describe(runner, report.status), stale_writes, caused, ..report }
    }

    /// For a sync whose work was saved before it came: the last change of this folder gets its message.
    fn answer_with_message(
        &self,
        runner: &Runner,
        caller: Caller,
        mut report: SyncReport,
        (message, change): (String, Option<u64>),
    ) {
        let session = self.network.session.clone();
        runner.runtime.spawn(async move {
            report.message_not_kept = match change {
                Some(change) => session.add_message(AddMessageRequest { change, message }).await.err(),
                None => Some(Problem::failed("nothing has been saved from this folder", "edit a file first")),
            };
            caller.answer(Ok(report));
        });
    }

    /// The search for ignored writes may walk large folders, so another thread does it.
    fn answer_run(&self, caller: Caller, mut report: SyncReport, started: Instant) {
        let (folder, ignored) = (self.engine.folder().clone(), self.engine.ignored());
        std::thread::spawn(move || {
            report.note_ignored_writes(ignored_writes::since(&folder, ignored, started));
            caller.answer(Ok(report));
        });
    }
}
