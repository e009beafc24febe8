//! Carrying out the engine's jobs, and watching the project for it.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tempfile::SpooledTempFile;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{
    Attached, CompactRequest, FetchRequest, GiveBackTurnRequest, PACK_PIECE, Position, SubmitHeader, SubmitPart,
    Update, submit_reply,
};

use super::visit::{self, Visit};
use super::{Server, Session, Ticket};
use crate::folder::Folder;
use crate::folder::cache::Cache;
use crate::lfs::transfer::{Progress, Transferer};
use crate::sync::{Answer, Job, Received, Report};

const COMPACT_CALL: Duration = Duration::from_secs(1);
const TOKEN_POLL: Duration = Duration::from_secs(2);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// Longer than the server's heartbeat.
const SILENT_WATCH: Duration = Duration::from_secs(50);

type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// Dropping it ends all that it started on the network. A task runs to its end, and its report is not heard.
pub struct Network {
    pub session: Arc<Session>,
    runtime: Handle,
    tasks: JoinSet<()>,
    report: Reporter,
    cache: Cache,
    transferer: Arc<Transferer>,
    position: watch::Sender<Option<Position>>,
    /// Bytes of packs, both ways.
    moved: Arc<AtomicU64>,
}

impl Network {
    pub fn start(
        runtime: Handle,
        (server, ticket): (Server, Option<Ticket>),
        project: &str,
        folder: Arc<Folder>,
        cache: Cache,
        visit: Arc<Visit>,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Self {
        let report: Reporter = Arc::new(report);
        let reporter = report.clone();
        let mut session = Session::new(server, project, move |access| reporter(Report::Access(access)));
        session.visit = visit;
        ticket.into_iter().for_each(|ticket| session.adopt(ticket));
        let session = Arc::new(session);
        let transferer = Arc::new(Transferer::new(session.clone(), folder, cache.clone()));
        let (position, tasks) = (watch::Sender::new(None), JoinSet::new());
        Self { session, runtime, tasks, report, cache, transferer, position, moved: Arc::default() }
    }

    /// `folder` is what others are told of it.
    pub fn start_watch(&mut self, folder: Attached) {
        let watching = keep_watching(self.session.clone(), folder, self.position.subscribe(), self.report.clone());
        self.tasks.spawn_on(watching, &self.runtime);
    }

    /// Where a watch starts from when it connects.
    pub fn set_position(&self, position: Option<Position>) {
        self.position.send_if_modified(|known| std::mem::replace(known, position.clone()) != position);
    }

    /// Calls `wake` when there are news for `changes.md`.
    pub fn start_visit(&mut self, wake: impl Fn() + Send + 'static) {
        self.tasks.spawn_on(visit::keep(self.session.clone(), self.position.subscribe(), wake), &self.runtime);
    }

    pub fn end_visit(&self, change: u64, patience: Duration) {
        self.runtime.block_on(async { tokio::time::timeout(patience, self.session.mark(change)).await.ok() });
    }

    /// It changes whenever bytes of a pack or of large content move.
    pub fn bytes_moved(&self) -> (u64, u64) {
        (self.moved.load(Ordering::Relaxed), self.progress().done)
    }

    pub fn progress(&self) -> Progress {
        self.transferer.progress()
    }

    pub fn run(&mut self, job: Job) {
        if let Job::Task(task) = job {
            let report = self.report.clone();
            return drop(self.runtime.spawn_blocking(move || report(task.run())));
        }
        while self.tasks.try_join_next().is_some() {}
        let (session, cache, transferer, report) =
            (self.session.clone(), self.cache.clone(), self.transferer.clone(), self.report.clone());
        let moved = self.moved.clone();
        let work = async move {
            report(match job {
                Job::Task(task) => task.run(),
                Job::Fetch(request) => Report::Answer(fetch(&session, &cache, *request, &moved).await),
                Job::Submit { header, pack, user } => {
                    Report::Answer(submit(&session, &cache, *header, pack, &user, moved).await)
                }
                // If it fails, as with a server that is too old to know it, the turn runs out by itself.
                Job::GiveBackTurn(unit) => return drop(give_back_turn(&session, unit).await),
                Job::Upload(wanted) => Report::Uploaded(transferer.upload(wanted).await),
                Job::Download(wanted) => Report::Downloaded(transferer.download(wanted).await),
            });
        };
        self.tasks.spawn_on(work, &self.runtime);
    }
}

fn whole(received: Received) -> Result<Box<Received>, Problem> {
    match received.closing().head.is_some() {
        true => Ok(Box::new(received)),
        false => Err(Problem::new(Code::Unavailable, "the server's answer broke off", "try again")),
    }
}

fn disk_problem(error: io::Error) -> Problem {
    Problem::failed(
        format!("cannot write in the folder's .ws: {error}"),
        "free some space there; syncing resumes by itself",
    )
}

fn gather(received: &mut Received, part: Update, moved: &AtomicU64) -> Result<(), Problem> {
    moved.fetch_add((part.pack.len() + part.changes.len()) as u64, Ordering::Relaxed);
    received.add(part).map_err(disk_problem)
}

async fn fetch(session: &Session, cache: &Cache, request: FetchRequest, moved: &AtomicU64) -> Result<Answer, Problem> {
    let (visits, mut received) = (session.visit.moves_mark(), Received::new(|| cache.spool()));
    let (wants_parts, request) =
        (!request.only.is_empty(), session.ticket().await?.on(FetchRequest { visits, ..request })?);
    session.drain(session.repository().fetch(request).await, |part| gather(&mut received, part, moved)).await?;
    if wants_parts && received.closing().head.is_some() && !received.closing().is_partial {
        return Err(Problem::invalid(
            "the server cannot send only some parts of a project",
            "upgrade wsd, or leave --only out",
        ));
    }
    whole(received).map(Answer::Update)
}

async fn submit(
    session: &Session,
    cache: &Cache,
    header: SubmitHeader,
    mut pack: SpooledTempFile,
    user: &str,
    moved: Arc<AtomicU64>,
) -> Result<Answer, Problem> {
    let ticket = session.ticket().await?;
    if ticket.access.actor.user != user {
        return Err(Problem::new(Code::Unavailable, "the token is another user's now", "see `wsctl status`"));
    }
    let visits = session.visit.moves_mark();
    let (mut header, sent) = (Some(SubmitHeader { visits, ..header }), moved.clone());
    // A pack that is cut short by a read error fails the server's checks, and so is never accepted.
    let parts = std::iter::from_fn(move || {
        let mut piece = Vec::new();
        Read::by_ref(&mut pack).take(PACK_PIECE as u64).read_to_end(&mut piece).ok().filter(|length| *length > 0)?;
        sent.fetch_add(piece.len() as u64, Ordering::Relaxed);
        Some(SubmitPart { header: header.take(), pack: piece.into() })
    });
    let mut replies =
        session.checked(session.repository().submit(ticket.on(tokio_stream::iter(parts))?).await).await?.into_inner();
    let (mut received, mut violations, mut is_transplanted) = (Received::new(|| cache.spool()), Vec::new(), false);
    // Once it is accepted, no failure may pass for its refusal.
    let doubt =
        |problem, is_accepted| if is_accepted { Problem { code: Code::Unavailable, ..problem } } else { problem };
    while let Some(reply) = session.checked(replies.message().await).await.map_err(|it| doubt(it, is_transplanted))? {
        match reply.outcome {
            Some(submit_reply::Outcome::Accepted(accepted)) => {
                accepted.head.iter().filter(|_| visits).for_each(|head| session.visit.note_marked(head.change));
                if accepted.compaction_due {
                    // The server answers at once. If this fails, the next submit is told again.
                    tokio::time::timeout(
                        COMPACT_CALL,
                        session.repository().compact(ticket.on(CompactRequest { when_due: true, all: false })?),
                    )
                    .await
                    .ok();
                }
                is_transplanted = accepted.is_transplanted;
                if !is_transplanted {
                    return Ok(Answer::Accepted(accepted.into()));
                }
            }
            Some(submit_reply::Outcome::Stale(part) | submit_reply::Outcome::Missed(part)) => {
                gather(&mut received, part, &moved)?
            }
            Some(submit_reply::Outcome::Refused(refused)) => violations.extend(refused.violations),
            None => {}
        }
    }
    match violations.is_empty() {
        true => whole(received).map(if is_transplanted { Answer::Transplanted } else { Answer::Update }),
        false => Ok(Answer::Refused(violations)),
    }
}

async fn give_back_turn(session: &Session, unit: String) -> Result<(), Problem> {
    let request = session.ticket().await?.on(GiveBackTurnRequest { unit })?;
    session.checked(session.repository().give_back_turn(request).await).await.map(drop)
}

async fn keep_watching(
    session: Arc<Session>,
    folder: Attached,
    mut position: watch::Receiver<Option<Position>>,
    report: Reporter,
) {
    let mut delay = FIRST_DELAY;
    loop {
        let Ok(since) = position.wait_for(Option::is_some).await.map(|since| since.clone()) else { return };
        let request =
            FetchRequest { since, only: folder.only.clone(), folder: Some(folder.clone()), ..FetchRequest::default() };
        match watch_once(&session, request, &report, &mut delay).await {
            Ok(()) => delay = FIRST_DELAY,
            Err(_) => report(Report::WatchBroke),
        }
        // Spread out, so that a server that comes back is not met by everyone at once.
        tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        delay = (delay * 2).min(LONGEST_DELAY);
    }
}

/// It ends well with its ticket, or when the token changes.
async fn watch_once(
    session: &Session,
    request: FetchRequest,
    report: &Reporter,
    delay: &mut Duration,
) -> Result<(), Problem> {
    let ticket = session.ticket().await?;
    let mut updates = session.checked(session.repository().watch(ticket.on(request)?).await).await?.into_inner();
    let follow = async {
        let mut is_first = true;
        loop {
            let next = tokio::time::timeout(SILENT_WATCH, updates.message())
                .await
                .map_err(|late| session.server.unreachable(&late))?;
            let Some(update) = session.checked(next).await? else { return Ok(()) };
            if std::mem::take(&mut is_first) {
                *delay = FIRST_DELAY;
                report(Report::WatchOpened);
            }
            report(Report::Pushed(update.into()));
        }
    };
    let rotated = async {
        while session.server.credentials.fingerprint() == ticket.access.fingerprint {
            tokio::time::sleep(TOKEN_POLL).await;
        }
    };
    tokio::select! {
        result = follow => result,
        () = rotated => Ok(()),
    }
}
