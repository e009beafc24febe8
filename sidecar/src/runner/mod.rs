//! One attached folder: a thread that owns its engine, and opens it again after any failure.

mod caller;
mod claims;
mod event_feed;
mod last_save;
mod live;
mod openers;
pub mod protocol;
mod pulse;
mod requests;
mod socket;
mod told;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::Problem;

use crate::folder::{Lost, STATE_FILE, SWAP};
use crate::remote::visit::Visit;
use crate::remote::{Server, Ticket};
pub use crate::reserved::OnOpen;
use crate::search::Searcher;
use crate::state::{StateFiles, is_damage};
use crate::sync::status::{Condition, Status, SyncReport};
use crate::sync::{Options, Panicked, Point, Report};
use caller::Caller;
use claims::{ClaimNews, Claims};
use live::Live;
use openers::Openers;
use protocol::{Command, Request};
pub use pulse::Pulse;
use requests::Run;
use socket::{FolderLock, Listener};
use ws_shared::proto::Attached;
use ws_shared::{random, time};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// `rm -rf` of the whole folder may take `.ws` first.
const STATE_LOSS_PAUSE: Duration = Duration::from_secs(2);

pub enum Message {
    Events,
    /// For `changes.md`.
    News,
    /// With the number of the engine that it is for.
    Report(u64, Box<Report>),
    Request(Caller, Request),
    Hangup(Caller),
    Claim(ClaimNews),
    Stop,
}

pub struct Config {
    pub root: PathBuf,
    pub options: Options,
    pub server: Server,
    /// If the caller has one already.
    pub ticket: Option<Ticket>,
    /// How long the last save waits while it makes no progress.
    pub patience: Duration,
    /// Bytes for `_workspace/text`.
    pub text_budget: u64,
    pub pulse: Pulse,
    pub on_open: OnOpen,
    /// Called where the engine could crash. A test makes it panic.
    pub at_point: fn(Point),
}

pub struct Attachment {
    pub inbox: Sender<Message>,
    /// Once the files are there.
    pub ready: oneshot::Receiver<Result<Status, Problem>>,
    pub ended: oneshot::Receiver<SyncReport>,
}

struct Runner {
    config: Config,
    runtime: Handle,
    inbox: (Sender<Message>, Receiver<Message>),
    /// Open, so that no other folder can get its inode.
    root: File,
    lock: Option<FolderLock>,
    openers: Openers,
    /// What `wsctl who` shows of it.
    attached: Attached,
    claims: Claims,
    claim_steps: Vec<claims::Step>,
    told: Option<told::Told>,
    /// Of the last engine.
    state_files: Option<Arc<StateFiles>>,
    was_state_removed: bool,
    interrupted_run: Option<Run>,
    started: Instant,
    generation: u64,
    ready: Option<oneshot::Sender<Result<Status, Problem>>>,
    change: u64,
    visit: Arc<Visit>,
    searcher: Arc<Searcher>,
    /// Some once it is told to stop, with those who wait for that.
    stopping: Option<Vec<Caller>>,
    /// Those who were answered at the stop, and may not have read it yet.
    last_callers: Vec<Caller>,
}

/// Call it inside a runtime.
pub fn attach(mut config: Config) -> Result<Attachment, Problem> {
    let opened = fs::create_dir_all(&config.root)
        .and_then(|()| config.root.canonicalize())
        .and_then(|path| Ok((File::open(&path)?, path)));
    let unusable = |error| {
        Problem::failed(
            format!("cannot use {} as a folder: {error}", config.root.display()),
            "choose one that you can write",
        )
    };
    let (root, path) = opened.map_err(unusable)?;
    let (id, session, only) =
        (random::hex::<8>().map_err(unusable)?, config.options.session.clone(), config.options.only.named().to_vec());
    let attached = Attached { id, session, since: time::now(), only, ..Attached::default() };
    config.root = path;
    let (inbox, (ready, is_ready), (ended, has_ended)) = (mpsc::channel(), oneshot::channel(), oneshot::channel());
    let attachment = Attachment { inbox: inbox.0.clone(), ready: is_ready, ended: has_ended };
    let mut runner = Runner {
        openers: Openers::new(inbox.0.clone()),
        attached,
        claims: Claims::new(Handle::current(), inbox.0.clone()),
        claim_steps: Vec::new(),
        told: None,
        config,
        runtime: Handle::current(),
        inbox,
        root,
        lock: None,
        state_files: None,
        was_state_removed: false,
        interrupted_run: None,
        started: Instant::now(),
        generation: 0,
        ready: Some(ready),
        change: 0,
        visit: Arc::default(),
        searcher: Arc::default(),
        stopping: None,
        last_callers: Vec::new(),
    };
    std::thread::spawn(move || {
        let report = runner.run();
        let waiting = runner.give_up_claims();
        runner.lock = None;
        let detaching = runner.stopping.unwrap_or_default();
        detaching.iter().for_each(|caller| caller.answer(Ok(&report)));
        runner.config.pulse.end();
        detaching.iter().chain(&runner.last_callers).chain(&waiting).for_each(Caller::hang_up);
        ended.send(report).ok();
    });
    Ok(attachment)
}

impl Runner {
    fn run(&mut self) -> SyncReport {
        let (mut beside, mut pause, mut last_problem) = (None, FIRST_PAUSE, None);
        loop {
            let started = Instant::now();
            self.config.pulse.beat();
            let served = self.lock_folder().and_then(|()| {
                beside = beside.take().or_else(|| Listener::beside(&self.config.root, &self.inbox.0));
                survive(|| Live::open(self))?.serve(self)
            });
            let error = match served {
                Ok(report) => return report,
                Err(error) => self.check_root().err().unwrap_or(error),
            };
            let is_new_damage = is_damage(&error) && self.set_state_aside().is_ok() && self.generation < 3;
            let (lost, problem) = (error.downcast_ref::<Lost>().copied(), explain(&error, &self.config.root));
            if let Some(ready) = self.ready.take_if(|_| !is_new_damage) {
                ready.send(Err(problem.clone())).ok();
                return self.halted_report(&problem);
            }
            if lost == Some(Lost::State) {
                self.wait_out_removal();
                continue;
            }
            if last_problem.replace(problem.clone()).as_ref() != Some(&problem) {
                tracing::error!("halted: {problem}; {}", problem.hint);
            }
            if self.ready.is_some() {
                continue;
            }
            pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };

            if self.stopping.is_some() || self.stay_halted(&problem, lost, pause) {
                return self.halted_report(&problem);
            }
        }
    }

    fn check_root(&self) -> Result<()> {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        if self.config.root.symlink_metadata().map(identity).ok() != Some(identity(self.root.metadata()?)) {
            return Err(Lost::Folder.into());
        }
        Ok(())
    }

    fn lock_folder(&mut self) -> Result<()> {
        self.check_root()?;
        let removed = self.state_files.clone().filter(|files| self.was_state_removed || !files.are_in_place());
        if removed.is_some() {
            (self.lock, self.searcher) = (None, Arc::default());
        }
        if self.lock.is_none() {
            self.lock = Some(FolderLock::take(&self.config.root)?);
        }
        removed.map(|files| files.put_back()).transpose()?;
        self.was_state_removed = false;
        self.state_files.take_if(|files| files.are_in_place());
        Ok(())
    }

    /// Callers wait meanwhile, and are served by the next engine.
    fn wait_out_removal(&mut self) {
        tracing::warn!("the folder's .ws was removed; putting it back, with any synced files that went with it");
        self.was_state_removed = true;
        self.config.pulse.while_idle(|| std::thread::sleep(STATE_LOSS_PAUSE));
        self.leave_to_next_engine(None);
    }

    /// `first` was taken from the inbox already.
    fn leave_to_next_engine(&self, first: Option<Message>) {
        let mut messages: Vec<_> = first.into_iter().chain(self.inbox.1.try_iter()).collect();
        // A request that is to be served again may have come to lie behind its caller's hangup.
        messages.sort_by_key(|message| matches!(message, Message::Hangup(_)));
        for mut message in messages {
            // The next watcher would wait for it in vain.
            if let Message::Request(_, request) = &mut message {
                request.cookie = None;
            }
            self.inbox.0.send(message).ok();
        }
    }

    /// The files in the folder are whole, so they can join anew. What was displaced is kept for a person to look at.
    fn set_state_aside(&mut self) -> std::io::Result<()> {
        self.state_files = None;
        let state = self.config.root.join(STATE_FOLDER);
        let aside = state.join("damaged");
        fs::remove_dir_all(&aside).ok();
        fs::create_dir(&aside)?;
        for name in [&format!("{STATE_FILE}-wal"), SWAP] {
            fs::rename(state.join(name), aside.join(name)).ok();
        }
        fs::rename(state.join(STATE_FILE), aside.join(STATE_FILE))
    }

    fn receive(&self, timeout: Duration) -> Result<Message, RecvTimeoutError> {
        self.config.pulse.while_idle(|| self.inbox.1.recv_timeout(timeout))
    }

    /// Returns whether it was told to stop meanwhile.
    fn stay_halted(&mut self, problem: &Problem, lost: Option<Lost>, pause: Duration) -> bool {
        let until = Instant::now() + pause;
        while let Ok(message) = self.receive(until.saturating_duration_since(Instant::now())) {
            match message {
                // Whoever has put the folder back must not be told to.
                Message::Request(..) if lost == Some(Lost::Folder) && self.check_root().is_ok() => {
                    self.leave_to_next_engine(Some(message));
                    return false;
                }
                Message::Request(caller, request) => match request.command {
                    Command::Status { path: None } => caller.answer(Ok(self.halted_report(problem).status)),
                    Command::Sync { .. } => caller.answer(Ok(self.halted_report(problem))),
                    Command::Detach => self.stopping.get_or_insert_default().push(caller),
                    _ => caller.fail(problem.clone()),
                },
                Message::Stop => drop(self.stopping.get_or_insert_default()),
                Message::Claim(news) => drop(self.take_claim_news(news)),
                Message::Hangup(caller) => self.drop_claims_of(&caller),
                _ => {}
            }
            if self.stopping.is_some() {
                return true;
            }
        }
        false
    }

    fn halted_report(&self, problem: &Problem) -> SyncReport {
        let (project, session) = (self.config.options.project.clone(), self.config.options.session.clone());
        let status = Status {
            project,
            session,
            state: Condition::Halted,
            change: self.change,
            problem: Some(problem.clone()),
            ..Status::default()
        };
        SyncReport { status: self.with_process(status), ..SyncReport::default() }
    }

    fn with_process(&self, status: Status) -> Status {
        Status {
            folder: self.config.root.to_string_lossy().into(),
            server: self.config.server.credentials.server.clone(),
            pid: std::process::id(),
            ..status
        }
    }
}

fn stopped() -> Problem {
    Problem::failed("the sidecar was stopped", "attach the folder again")
}

/// Turns a panic into an error. All that the work has touched is dropped after an error, and read from disk again.
fn survive<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Panicked.into()))
}

fn is_missing_file(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

fn explain(error: &anyhow::Error, root: &Path) -> Problem {
    let cause = format!("{error:#}");
    match error.downcast_ref() {
        Some(Lost::Folder) => Problem::failed(
            cause,
            "nothing was deleted for others; put it back, or run `wsctl detach` and attach again",
        ),
        Some(Lost::State) => Problem::failed(cause, "nothing was deleted for others; attach it again"),
        None if error.is::<Panicked>() => Problem::failed(
            cause,
            "nothing is lost, and it starts again by itself; please report this, with the sidecar's log",
        ),
        None if is_damage(error) => Problem::failed(
            format!("the folder's .ws is damaged: {cause}"),
            "its files join the project anew in a moment",
        ),
        None if is_missing_file(error) => Problem::failed(
            format!("a file that the sidecar needs in {} went missing: {cause}", root.display()),
            "syncing resumes by itself in a moment; try again then",
        ),
        None => error.downcast_ref().cloned().unwrap_or_else(|| {
            Problem::failed(
                format!("cannot keep the state of {}: {cause}", root.display()),
                "free some space if its disk is full, and check that you can write it; syncing resumes by itself",
            )
        }),
    }
}
