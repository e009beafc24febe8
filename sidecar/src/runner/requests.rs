//! Serving `wsctl`, at once or when the engine has done what was asked.

use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::problem::{Code, Problem};

use super::caller::Caller;
use super::live::Live;
use super::protocol::{Command, Reply, Request};
use super::{Message, Runner};
use crate::remote::query::Query;
use crate::search::Corpus;
use crate::state::Form;
use crate::sync::status::SyncReport;
use crate::sync::{BarrierId, FileCommand, SyncRequest};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// How long a command waits for the newest files before it runs without them.
const BEFORE_RUN: Duration = Duration::from_secs(10);

/// How long a search waits for the texts that are here to follow their documents.
const MANIFEST_WAIT: Duration = Duration::from_secs(2);

enum Awaited {
    Sync(BarrierId, Option<Instant>),
    BeforeRun(BarrierId, Instant),
    Files(FileCommand),
}

#[derive(Default)]
pub struct Waiters {
    callers: Vec<(Caller, Awaited)>,
    /// The `wsctl run` under way, and its message.
    run: Option<(Caller, Option<String>)>,
    /// The last save, and when the server was last seen to work.
    stop: Option<(BarrierId, Instant)>,
    told_at: Option<Instant>,
}

impl Waiters {
    pub fn deadline(&self) -> Option<Instant> {
        (!self.callers.is_empty() || self.stop.is_some()).then(|| Instant::now() + PROGRESS_INTERVAL)
    }

    pub fn fail_all(&mut self, report: &SyncReport, problem: &Problem) -> Vec<Caller> {
        for (caller, awaited) in &self.callers {
            if let Awaited::Sync(..) = awaited { caller.answer(Ok(report)) } else { caller.fail(problem.clone()) }
        }
        self.callers.drain(..).map(|(caller, _)| caller).collect()
    }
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

    fn serve_request(
        &mut self,
        runner: &mut Runner,
        caller: &Caller,
        Request { cookie, command, .. }: Request,
    ) -> Result<()> {
        let is_nested = self.waiters.run.as_ref().is_some_and(|(owner, _)| owner != caller);
        match command {
            Command::Detach if !is_nested => runner.stopping.get_or_insert_default().push(caller.clone()),
            _ if runner.ready.is_some() => caller.fail(Problem::new(
                Code::Unavailable,
                "the folder is still being attached",
                "try again in a moment",
            )),
            Command::Sync { .. } | Command::Run { .. } | Command::Detach if is_nested => {
                caller.fail(Problem::failed(
                    "a `wsctl run` is under way in this folder",
                    "leave this out: what its command writes is saved when it ends",
                ));
            }
            Command::Ask { mut query } => {
                if let Query::Undo(undo) = &mut query {
                    undo.session.clone_from(&runner.config.options.session);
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
                self.events.catch_up(&mut self.engine, cookie)?;
                let awaited = self.begin(runner, caller, command)?;
                self.waiters.callers.extend(awaited.map(|awaited| (caller.clone(), awaited)));
            }
        }
        Ok(())
    }

    fn begin(&mut self, runner: &Runner, caller: &Caller, command: Command) -> Result<Option<Awaited>> {
        let files = match command {
            Command::Sync { request, timeout_ms } => {
                self.waiters.run = None;
                return Ok(Some(Awaited::Sync(
                    self.engine.begin_sync(request)?,
                    Instant::now().checked_add(Duration::from_millis(timeout_ms)),
                )));
            }
            Command::Run { message } => {
                self.waiters.run = Some((caller.clone(), message));
                return Ok(Some(Awaited::BeforeRun(
                    self.engine.begin_sync(SyncRequest::default())?,
                    Instant::now() + BEFORE_RUN,
                )));
            }
            Command::Hydrate { patterns } => self.engine.begin_conversion(&patterns, Form::Content)?,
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

    pub fn take_hangup(&mut self, caller: &Caller) -> Result<()> {
        for (_, awaited) in self.waiters.callers.extract_if(.., |(waiting, _)| waiting == caller) {
            if let Awaited::Sync(id, _) | Awaited::BeforeRun(id, _) = awaited {
                self.engine.end_sync(id);
            }
        }
        if let Some((_, message)) = self.waiters.run.take_if(|(owner, _)| owner == caller) {
            self.events.catch_up(&mut self.engine, None)?;
            let id = self.engine.begin_sync(SyncRequest { message, ..SyncRequest::default() })?;
            self.engine.end_sync(id);
        }
        Ok(())
    }

    /// Returns the last save's report once it is time to stop.
    pub fn answer_waiters(&mut self, runner: &mut Runner) -> Result<Option<SyncReport>> {
        let (now, mut failure) = (Instant::now(), None);
        for (caller, mut awaited) in std::mem::take(&mut self.waiters.callers) {
            match &mut awaited {
                Awaited::Sync(id, timeout)
                    if self.engine.is_sync_over(*id) || timeout.is_some_and(|timeout| now >= timeout) =>
                {
                    caller.answer(Ok(self.report(runner, *id)))
                }
                Awaited::BeforeRun(id, timeout)
                    if self.engine.is_sync_over(*id)
                        || self.engine.is_captured(*id)
                            && (self.engine.fetch_problem().is_some() || now >= *timeout) =>
                {
                    self.engine.end_sync(*id);
                    self.engine.pause();
                    caller.answer(Ok(()));
                }
                Awaited::Files(files) => match self.engine.outcome(files) {
                    Ok(Some(outcome)) => {
                        self.write_reserved();
                        caller.answer(outcome);
                    }
                    Ok(None) => self.waiters.callers.push((caller, awaited)),
                    Err(error) => {
                        failure = Some(error);
                        self.waiters.callers.push((caller, awaited));
                    }
                },
                _ => self.waiters.callers.push((caller, awaited)),
            }
        }
        failure.map_or(Ok(()), Err)?;
        if !self.waiters.callers.is_empty() && self.waiters.told_at.is_none_or(|told| now >= told + PROGRESS_INTERVAL) {
            self.waiters.told_at = Some(now);
            let progress = Some(self.network.progress()).filter(|progress| progress.total > 0).map(Reply::Progress);
            self.waiters
                .callers
                .iter()
                .zip(progress.iter().cycle())
                .for_each(|((caller, _), progress)| caller.send_if_reading(progress));
        }
        if runner.stopping.is_some() { self.save_and_stop(runner) } else { Ok(None) }
    }

    fn save_and_stop(&mut self, runner: &mut Runner) -> Result<Option<SyncReport>> {
        let (id, mut worked_at) = match self.waiters.stop {
            Some(stop) => stop,
            None => {
                self.events.catch_up(&mut self.engine, None)?;
                let message = self.waiters.run.take().and_then(|(_, message)| message);
                let id = self.engine.begin_sync(SyncRequest { message, only_saves: true, ..SyncRequest::default() })?;
                self.work()?;
                (id, Instant::now())
            }
        };
        if !self.engine.is_in_trouble() {
            worked_at = Instant::now();
        }
        self.waiters.stop = Some((id, worked_at));
        if !self.engine.is_sync_over(id) && worked_at.elapsed() <= runner.config.patience {
            return Ok(None);
        }
        if !self.engine.is_in_trouble() {
            self.network.end_visit(runner.change);
        }
        let report = self.report(runner, id);
        runner.last_callers =
            self.waiters.fail_all(&report, &Problem::failed("the sidecar was stopped", "attach the folder again"));
        Ok(Some(report))
    }

    fn report(&mut self, runner: &Runner, id: BarrierId) -> SyncReport {
        self.write_reserved();
        let report = self.engine.end_sync(id);
        SyncReport { status: self.describe(runner, report.status), ..report }
    }
}
