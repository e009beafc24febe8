//! The real Git service and database, called without a network.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use ws_daemon::access::ticket::Ticket;
use ws_daemon::app::operate::check::{Depth, faults_of};
use ws_daemon::project::Replica;
use ws_daemon::project::accept::{Decision, Submission};
use ws_daemon::project::history::Thinning;
use ws_daemon::storage::data_folder::DataFolder;
use ws_daemon::storage::database::Records;
use ws_daemon::storage::{Locations, Storage};
use ws_daemon::support::streams::Sink;
use ws_shared::git::ObjectId;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{
    Actor, Change, ClaimProof, ClaimRequest, FetchRequest, Head, Position, Project, SubmitHeader, Update, role,
};
use ws_shared::settings::STARTS_WITH;
use ws_sidecar::sync::{Answer, Received};

use super::agent::{FILE_SIZE, INLINE_SIZE};
use super::interference::{CRASH, Event, Interfering};
use crate::harness::copy_tree;

const PROJECTS_PER_DATABASE: u32 = 100;
/// The least average that the cutter takes.
const SMALLEST_CHUNKS: usize = 256;
const HOUR: Duration = Duration::from_secs(3600);

/// What another process does to the project.
#[derive(Clone, Copy, Debug)]
pub enum Upkeep {
    Compact,
    Collect,
}

pub struct Server {
    /// The replica that serves reads, and keeps turns from one submit to the next.
    main: Process,
    storage: Storage,
    projects: u32,
    id: String,
    runtime: Runtime,
    data: TempDir,
    sandboxes: TempDir,
}

/// A replica, with its own way to the database.
pub struct Process {
    replica: Arc<Replica>,
    storage: Storage,
    database: Arc<Interfering>,
}

/// A copy of the data folder.
pub struct Backup(TempDir);

/// A submit that a replica has received.
pub struct Accepting {
    /// What its sender lacks if it is stale.
    lacked: FetchRequest,
    outcome: BoxFuture<'static, anyhow::Result<Decision>>,
}

#[derive(Default)]
struct Parts(Mutex<Vec<Update>>);

impl Sink<Update> for Parts {
    async fn send(&self, part: Update) -> anyhow::Result<()> {
        self.0.lock().push(part);
        Ok(())
    }
}

impl Process {
    fn start(storage: &Storage) -> Self {
        let database = Interfering::with(storage.records.0.clone());
        let storage = Storage { records: Records(database.clone()), ..storage.clone() };
        Self { replica: Replica::new(storage.clone(), HOUR), storage, database }
    }

    pub fn steps_so_far(&self) -> usize {
        self.database.steps_so_far()
    }

    /// Its next request is cut short at this step.
    pub fn crash_after(&self, steps: usize) {
        self.database.plan(steps, Event::Crash);
    }
}

/// In memory where possible: flushes would take most of the time.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn layout(data: &TempDir) -> DataFolder {
    DataFolder::locate(Some(data.path().to_owned())).unwrap()
}

async fn open(data: &TempDir) -> Storage {
    Storage::open(&layout(data), &Locations::default(), "server".into()).await.unwrap()
}

async fn keep_up(replica: Arc<Replica>, id: String, upkeep: Upkeep) -> anyhow::Result<()> {
    match upkeep {
        Upkeep::Compact => replica.compact(&id, &Actor::default(), Thinning::Now).await.map(drop),
        Upkeep::Collect => replica.collect(&id, 0).await,
    }
}

/// None for a simulated crash.
fn survived<T>(result: anyhow::Result<T>) -> Option<T> {
    result.map_err(|error| assert!(format!("{error:#}").contains(CRASH), "the server failed: {error:#}")).ok()
}

impl Server {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (data, sandboxes) = (scratch(), scratch());
        let storage = runtime.block_on(open(&data));
        Self { main: Process::start(&storage), storage, projects: 0, id: String::new(), runtime, data, sandboxes }
    }

    pub fn new_project(&mut self) {
        if self.projects == PROJECTS_PER_DATABASE {
            *self = Self::start();
        }
        for folder in [self.sandboxes(), &self.storage.repositories, &layout(&self.data).blobs()] {
            std::fs::remove_dir_all(folder).ok();
            std::fs::create_dir(folder).unwrap();
        }
        self.runtime.block_on(async {
            if let Some(old) = self.storage.records.find_project(&self.id).await.unwrap() {
                self.storage.records.remove_project(&old.project).await.unwrap();
            }
        });
        self.projects += 1;
        self.id = format!("p{}", self.projects);
        let settings = [("inline-size", INLINE_SIZE), ("file-size", FILE_SIZE), ("compact-keep", 2)]
            .map(|(key, size)| (key.to_owned(), size.to_string()));
        let defaults = STARTS_WITH.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let project = Project {
            id: self.id.clone(),
            name: "demo".into(),
            kind: "project".into(),
            settings: settings.into_iter().chain(defaults).collect(),
            ..Project::default()
        };
        assert!(self.runtime.block_on(self.storage.records.add_project(&project, &Default::default())).unwrap());
        self.restart();
    }

    pub fn sandboxes(&self) -> &Path {
        self.sandboxes.path()
    }

    pub fn restart(&mut self) {
        self.main = self.another_replica();
    }

    /// It knows nothing of any turn.
    pub fn another_replica(&self) -> Process {
        Process::start(&self.storage)
    }

    /// Yet another replica does this in the middle of the next request to `process`.
    pub fn keep_up_during(&self, process: &Process, steps: usize, upkeep: Upkeep) {
        let work = keep_up(self.another_replica().replica, self.id.clone(), upkeep);
        process.database.plan(steps, Event::Meanwhile(Box::pin(async { work.await.unwrap() })));
    }

    /// Yet another replica takes this submit in the middle of the next request to `process`. Its answer is lost.
    pub fn submit_during(&self, process: &Process, steps: usize, actor: Actor, header: &SubmitHeader, pack: &[u8]) {
        let outcome = self.receive(&self.another_replica(), actor, header, pack).outcome;
        process.database.plan(steps, Event::Meanwhile(Box::pin(async { drop(outcome.await.unwrap()) })));
    }

    pub fn keep_up(&self, process: &Process, upkeep: Upkeep) {
        survived(self.runtime.block_on(keep_up(process.replica.clone(), self.id.clone(), upkeep)));
    }

    pub fn back_up(&self) -> Backup {
        let copy = scratch();
        let (from, to) = (layout(&self.data), layout(&copy));
        self.runtime.block_on(self.storage.records.0.snapshot(&to.database())).unwrap();
        copy_tree(&from.repositories(), &to.repositories());
        copy_tree(&from.blobs(), &to.blobs());
        Backup(copy)
    }

    /// Returns where the head is now.
    pub fn restore(&mut self, Backup(data): Backup) -> Position {
        self.runtime.block_on(self.storage.records.0.close());
        (self.storage, self.data) = (self.runtime.block_on(open(&data)), data);
        self.restart();
        self.head().position(&self.id)
    }

    /// What `wsd check` would find.
    pub fn faults(&self) -> Vec<String> {
        self.runtime.block_on(faults_of(&self.storage, &self.id, Depth::Hashes)).unwrap()
    }

    pub fn head(&self) -> Head {
        self.runtime.block_on(self.storage.records.project(&self.id)).unwrap().head.value
    }

    pub fn beginning(&self) -> Position {
        Head::default().position(&self.id)
    }

    pub fn changes(&self) -> Vec<Change> {
        self.update_since(self.beginning()).0.changes
    }

    pub fn update_since(&self, since: Position) -> (Update, Vec<u8>) {
        self.update(&FetchRequest { since: Some(since), ..FetchRequest::default() }, HashSet::new())
    }

    fn update(&self, request: &FetchRequest, known: HashSet<ObjectId>) -> (Update, Vec<u8>) {
        let parts = Parts::default();
        self.runtime.block_on(self.main.replica.send_update_without(known, &self.id, request, &parts)).unwrap();
        let parts = parts.0.into_inner();
        let (changes, pack) = (
            parts.iter().flat_map(|part| part.changes.clone()).collect(),
            parts.iter().flat_map(|part| part.pack.to_vec()).collect(),
        );
        (Update { changes, ..parts.last().unwrap().clone() }, pack)
    }

    fn received(&self, request: &FetchRequest, known: HashSet<ObjectId>) -> Box<Received> {
        let ((update, pack), mut received) =
            (self.update(request, known), Received::new(|| tempfile::spooled_tempfile(usize::MAX)));
        received.add(Update { pack: pack.into(), ..update }).unwrap();
        Box::new(received)
    }

    pub fn fetch(&self, request: &FetchRequest) -> Answer {
        Answer::Update(self.received(request, HashSet::new()))
    }

    pub fn brief_update(&self, since: &Position, only: &ws_shared::parts::Parts) -> Update {
        self.runtime
            .block_on(async {
                self.main.replica.brief_update(&self.storage.records.project(&self.id).await?, Some(since), only).await
            })
            .unwrap()
    }

    fn ticket(&self, actor: Actor) -> Ticket {
        Ticket {
            project_id: self.id.clone(),
            project: "demo".into(),
            cell: String::new(),
            role: role::WRITE.into(),
            token_id: actor.user.clone(),
            is_admin: false,
            admin_prefix: String::new(),
            actor,
            expires: u64::MAX,
            paths: Vec::new(),
            in_source: None,
        }
    }

    fn receive(&self, process: &Process, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> Accepting {
        let (ticket, mut spool) = (self.ticket(actor), self.storage.scratch.file().unwrap());
        spool.write_all(pack).unwrap();
        // So slow a rebase earns a turn that outlasts any seed, so the schedule ends it and not the real clock.
        let slow = SubmitHeader { prepare_ms: u32::MAX, ..header.clone() };
        let submission =
            Submission { header: slow, pack: spool, pack_start: 0, transfer_time: Duration::ZERO, merge: None };
        let replica = process.replica.clone();
        Accepting {
            lacked: FetchRequest { since: header.base.clone(), only: header.only.clone(), ..FetchRequest::default() },
            outcome: async move { replica.accept(&ticket, submission).await }.boxed(),
        }
    }

    fn answer(&self, lacked: &FetchRequest, outcome: Decision) -> Answer {
        match outcome {
            Decision::Accepted(accepted) => Answer::Accepted(accepted),
            Decision::Transplanted(_, offered) => Answer::Transplanted(self.received(lacked, offered)),
            Decision::Refused(violations) => Answer::Refused(violations),
            Decision::Stale => self.fetch(lacked),
        }
    }

    /// None if the replica crashed.
    pub fn submit(&self, process: &Process, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> Option<Answer> {
        let Accepting { lacked, outcome } = self.receive(process, actor, header, pack);
        Some(self.answer(&lacked, survived(self.runtime.block_on(outcome))?))
    }

    /// To the main replica. Nothing happens before `go_on`.
    pub fn begin_submit(&self, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> Accepting {
        self.receive(&self.main, actor, header, pack)
    }

    /// None while it waits in line, which shows in that it leaves the database alone.
    pub fn go_on(&self, Accepting { lacked, outcome }: &mut Accepting) -> Option<Answer> {
        let steps = self.main.database.steps_so_far();
        let outcome = self.runtime.block_on(async {
            match outcome.now_or_never() {
                None if self.main.database.steps_so_far() > steps => Some(outcome.await),
                early => early,
            }
        });
        Some(self.answer(lacked, outcome?.unwrap()))
    }

    pub fn end_turn(&self, actor: Actor, unit: &str) {
        self.main.replica.give_back_turn(&self.ticket(actor), unit);
    }

    /// Returns whether it got it. It lasts longer than any seed.
    pub fn take_claim(&self, actor: Actor, ClaimProof { name, id }: ClaimProof) -> bool {
        let (request, replica) = (
            ClaimRequest { names: vec![name], id, ttl_ms: 3_600_000, ..ClaimRequest::default() },
            self.another_replica().replica,
        );
        self.runtime.block_on(replica.take_claim(&self.ticket(actor), request)).unwrap().own.is_some()
    }

    /// In place of its time running out.
    pub fn end_claim(&self, proof: &ClaimProof) {
        assert!(
            self.runtime
                .block_on(self.another_replica().replica.release_claim(&self.ticket(Actor::default()), proof))
                .unwrap()
                .own
                .is_some()
        );
    }

    pub fn has_content(&self, pointer: Pointer) -> bool {
        self.runtime.block_on(self.storage.records.content(&self.id, pointer)).unwrap().is_some()
    }

    /// Read from the store, as a download would.
    pub fn content(&self, pointer: Pointer) -> Option<Vec<u8>> {
        self.runtime.block_on(async {
            let pieces = self.storage.read_content(&self.id, pointer, 0..pointer.size).await.unwrap()?;
            Some(pieces.map_ok(Vec::from).try_concat().await.unwrap())
        })
    }

    /// What the project is said to store of large content, and what the blob store has.
    pub fn large_bytes(&self) -> (u64, u64) {
        let blobs = self.runtime.block_on(self.storage.blobs.list(&self.id)).unwrap();
        let record = self.runtime.block_on(self.storage.records.project(&self.id)).unwrap();
        (record.lfs_bytes.value, blobs.iter().map(|blob| blob.size).sum())
    }

    fn file_of(&self, content: &[u8]) -> File {
        let mut file = self.storage.scratch.file().unwrap();
        file.write_all(content).and_then(|()| file.rewind()).map(|()| file).unwrap()
    }

    /// As one object.
    pub fn add_content(&self, content: &[u8]) {
        self.runtime
            .block_on(self.storage.keep_content(&self.id, Pointer::of_bytes(content), self.file_of(content)))
            .unwrap();
    }

    fn adding_in_chunks(&self, process: &Process, content: &[u8]) -> BoxFuture<'static, anyhow::Result<()>> {
        let (storage, id) = (process.storage.clone(), self.id.clone());
        let (pointer, file) = (Pointer::of_bytes(content), self.file_of(content));
        async move { storage.keep_in_chunks(&id, pointer, file, SMALLEST_CHUNKS).await }.boxed()
    }

    /// False if the replica crashed.
    pub fn add_in_chunks(&self, process: &Process, content: &[u8]) -> bool {
        survived(self.runtime.block_on(self.adding_in_chunks(process, content))).is_some()
    }

    /// Yet another replica takes this content in the middle of the next request to `process`.
    pub fn add_in_chunks_during(&self, process: &Process, steps: usize, content: &[u8]) {
        let work = self.adding_in_chunks(&self.another_replica(), content);
        process.database.plan(steps, Event::Meanwhile(Box::pin(async { work.await.unwrap() })));
    }
}
