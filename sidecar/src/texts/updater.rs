//! The task that asks the server what the documents and large files are, and fetches their texts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tempfile::NamedTempFile;
use tokio::sync::watch;
use tokio::task::block_in_place;
use ws_shared::document::{MAX_DESCRIBED, may_have_text, status};
use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{DescribeRequest, Description, Descriptions};

use super::ledger::Ledger;
use super::plan::{Plan, TextProgress, plan};
use super::{Manifest, Wanted};
use crate::folder::Folder;
use crate::remote::Session;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Of the time, at most this share goes into asking again.
const POLL_SHARE: u32 = 5;
/// After this long a round starts no more downloads, and the manifest shows how far it got.
const ROUND: Duration = Duration::from_secs(1);
const DOWNLOADS_AT_ONCE: usize = 4;

struct Updater {
    session: Arc<Session>,
    budget: u64,
    ledger: Ledger,
    /// Sources that the server has described since the start, or the last doubt.
    confirmed: HashSet<Pointer>,
    publisher: watch::Sender<Arc<Manifest>>,
    revision: u64,
    doubts: u64,
    plan: Plan,
}

fn disk_problem(error: io::Error) -> Problem {
    Problem::failed(
        format!("cannot keep the texts of documents: {error}"),
        "check the folder's free space, and remove what is in the way",
    )
}

pub async fn run(
    session: Arc<Session>,
    folder: Arc<Folder>,
    budget: u64,
    mut wishes: watch::Receiver<Wanted>,
    publisher: watch::Sender<Arc<Manifest>>,
) {
    wishes.changed().await.ok();
    let ledger = loop {
        let problem = match block_in_place(|| Ledger::open(folder.clone())) {
            Ok(ledger) => break ledger,
            Err(error) => Some(disk_problem(error)),
        };
        let wanted = wishes.borrow().clone();
        let progress = TextProgress { problem, ..TextProgress::at_start(wanted.files.keys()) };
        publisher.send_replace(Arc::new(Manifest { revision: wanted.revision, progress, ..Manifest::default() }));
        tokio::time::sleep(LONGEST_PAUSE).await;
    };
    let mut updater = Updater {
        session,
        budget,
        ledger,
        confirmed: HashSet::new(),
        publisher,
        revision: 0,
        doubts: 0,
        plan: Plan::new(),
    };
    let mut pause = FIRST_PAUSE;
    loop {
        let (wanted, started) = (wishes.borrow_and_update().clone(), Instant::now());
        // A server that does not answer must not keep moves and deletions from showing.
        let outcome = tokio::select! { outcome = updater.round(&wanted) => Some(outcome), () = outdated(&mut wishes, started) => None };
        let Some(outcome) = outcome else { continue };
        let has_advanced = outcome == Ok(true);
        let is_complete = block_in_place(|| updater.publish(outcome.err(), has_advanced));
        pause = if has_advanced { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
        let has_more = has_advanced && updater.missing().next().is_some();
        let rest = async {
            if is_complete {
                updater.await_damage().await;
            } else if !has_more {
                tokio::time::sleep(pause.max(started.elapsed().min(LONGEST_PAUSE) * POLL_SHARE)).await;
            }
        };
        if wishes.borrow().revision == wanted.revision {
            tokio::select! { () = rest => {}, changed = wishes.changed() => if changed.is_err() { return } }
        }
    }
}

/// Once a round has stalled, and there is something newer to do.
async fn outdated(wishes: &mut watch::Receiver<Wanted>, started: Instant) {
    tokio::time::sleep_until((started + 30 * ROUND).into()).await;
    wishes.changed().await.ok();
}

impl Updater {
    /// `_workspace` is not watched, and may be cleaned away.
    async fn await_damage(&mut self) {
        while self.ledger.seems_intact() {
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
        self.revision = 0;
    }

    /// Returns whether it got further.
    async fn round(&mut self, wanted: &Wanted) -> Result<bool, Problem> {
        if std::mem::replace(&mut self.doubts, wanted.doubts) != wanted.doubts {
            self.confirmed.clear();
        }
        if self.revision != wanted.revision {
            self.arrange(wanted)?;
            block_in_place(|| self.publish(None, false));
        }
        let has_learnt = self.describe().await?;
        if has_learnt {
            self.arrange(wanted)?;
        }
        Ok(self.download().await? || has_learnt)
    }

    fn arrange(&mut self, wanted: &Wanted) -> Result<(), Problem> {
        block_in_place(|| {
            self.plan = plan(&wanted.files, &self.ledger.descriptions, self.budget);
            self.revision = 0;
            self.ledger.arrange(&self.plan).map_err(disk_problem)?;
            self.confirmed.retain(|source| self.ledger.descriptions.contains_key(source));
            self.revision = wanted.revision;
            Ok(())
        })
    }

    fn unconfirmed(&self) -> impl Iterator<Item = Pointer> {
        let sources = self.plan.iter().filter(|(path, _)| may_have_text(path)).map(|(_, one)| one.source);
        sources.filter(|source| !self.confirmed.contains(source))
    }

    fn missing(&self) -> impl Iterator<Item = (Pointer, (String, Pointer))> {
        let texts = self.plan.values().filter_map(|one| Some((one.source, one.text.as_ref()?)));
        texts.filter(|(_, text)| self.ledger.stamp_of(text).is_none()).map(|(source, text)| (source, text.clone()))
    }

    async fn describe(&mut self) -> Result<bool, Problem> {
        let (unconfirmed, mut learnt) = (Vec::from_iter(BTreeSet::from_iter(self.unconfirmed())), Vec::new());
        for sources in unconfirmed.chunks(MAX_DESCRIBED) {
            let request = DescribeRequest { sources: sources.iter().copied().map(Into::into).collect() };
            let reply = self.session.repository().describe(self.session.ticket().await?.on(request)?).await;
            let Descriptions { descriptions, reads_inline } = self.session.checked(reply).await?.into_inner();
            if !reads_inline {
                let unread =
                    Description::new(status::UNSUPPORTED, "the server is too old to read it; read the file itself");
                learnt.extend(
                    self.plan.values().filter(|one| one.inline.is_some()).map(|one| (one.source, unread.clone())),
                );
            }
            learnt
                .extend(sources.iter().copied().zip(descriptions).filter(|(_, description)| !description.is_pending()));
        }
        let has_learnt = !learnt.is_empty();
        self.confirmed.extend(learnt.iter().map(|(source, _)| *source));
        self.ledger.descriptions.extend(learnt);
        Ok(has_learnt)
    }

    async fn download(&mut self) -> Result<bool, Problem> {
        let (started, mut missing) = (Instant::now(), self.missing().collect::<Vec<_>>().into_iter());
        let (mut downloads, mut has_placed, mut failure) = (stream::FuturesUnordered::new(), false, None);
        loop {
            let room = if started.elapsed() < ROUND { DOWNLOADS_AT_ONCE - downloads.len() } else { 0 };
            for (source, target) in missing.by_ref().take(room) {
                let (session, draft) = (self.session.clone(), self.ledger.draft().map_err(disk_problem)?);
                downloads.push(async move { (fetch(&session, source, target.1, draft).await, source, target) });
            }
            let Some((fetched, source, target)) = downloads.next().await else { break };
            match fetched.and_then(|draft| self.ledger.place(&target, draft).map_err(disk_problem)) {
                Ok(()) => has_placed = true,
                // It was parsed again, or is about to be.
                Err(problem) if problem.code == Code::NotFound => drop(self.confirmed.remove(&source)),
                Err(problem) => failure = Some(problem),
            }
        }
        failure.filter(|_| !has_placed).map_or(Ok(has_placed), Err)
    }

    /// Returns whether nothing is left to do.
    fn publish(&mut self, problem: Option<Problem>, has_news: bool) -> bool {
        let stamp = |text: &Option<_>| text.as_ref().and_then(|text| self.ledger.stamp_of(text));
        let lines: BTreeMap<_, _> =
            self.plan.iter().map(|(path, one)| (path.clone(), one.line(path, stamp(&one.text)))).collect();
        let text: String = lines.values().flat_map(serde_json::to_string).map(|line| line + "\n").collect();
        let problem = self.ledger.store(text.as_bytes(), has_news).err().map(disk_problem).or(problem);
        let (progress, is_confirmed) = (TextProgress::of(lines.values(), problem), self.unconfirmed().next().is_none());
        let manifest = Arc::new(Manifest { revision: self.revision, lines, progress, is_confirmed });
        self.publisher.send_replace(manifest.clone());
        manifest.is_complete()
    }
}

async fn fetch(
    session: &Session,
    source: Pointer,
    text: Pointer,
    mut draft: NamedTempFile,
) -> Result<NamedTempFile, Problem> {
    let (mut hasher, other) =
        (ContentHasher::default(), || Problem::new(Code::NotFound, "the server has another text now", ""));
    let reply = session.repository().read_text(session.ticket().await?.on(source.into())?).await;
    let keep = |part: ws_shared::proto::FilePart| {
        hasher.update(&part.data);
        if hasher.size() > text.size { Err(other()) } else { draft.write_all(&part.data).map_err(disk_problem) }
    };
    session.drain(reply, keep).await?;
    if hasher.finish() == text { Ok(draft) } else { Err(other()) }
}
