//! The real Git service and database, called without a network.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use ws_daemon::blobs::{new_key, pieces_of};
use ws_daemon::data_folder::DataFolder;
use ws_daemon::git::Replica;
use ws_daemon::git::accept::{Outcome, Submission};
use ws_daemon::git::update::Sink;
use ws_daemon::operate::check::faults_of;
use ws_daemon::storage::{Locations, Storage};
use ws_daemon::store::Records;
use ws_daemon::ticket::Ticket;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{Actor, Change, Head, Position, Project, SubmitHeader, Update, role};
use ws_sidecar::sync::Answer;

use super::agent::{FILE_SIZE, INLINE_SIZE};
use super::interference::{CRASH, Event, Interfering};

const PROJECTS_PER_DATABASE: u32 = 500;

/// What another process does to the project.
#[derive(Clone, Copy, Debug)]
pub enum Upkeep {
    Compact,
    Collect,
}

pub struct Server {
    replica: Arc<Replica>,
    database: Arc<Interfering>,
    storage: Storage,
    records: Records,
    projects: u32,
    id: String,
    sandboxes: PathBuf,
    runtime: Runtime,
    scratch: TempDir,
}

#[derive(Default)]
struct Parts(Mutex<Vec<Update>>);

impl Sink for Parts {
    async fn send(&self, part: Update) -> anyhow::Result<()> {
        self.0.lock().push(part);
        Ok(())
    }
}

fn replica(storage: &Storage) -> (Arc<Replica>, Arc<Interfering>) {
    let database = Interfering::with(storage.records.0.clone());
    (
        Replica::new(Storage { records: Records(database.clone()), ..storage.clone() }, Duration::from_secs(3600)),
        database,
    )
}

async fn keep_up(replica: Arc<Replica>, id: String, upkeep: Upkeep) -> anyhow::Result<()> {
    match upkeep {
        Upkeep::Compact => replica.compact(&id, &Actor::default(), false).await.map(drop),
        Upkeep::Collect => replica.collect(&id, 0).await,
    }
}

/// None for a simulated crash.
fn survived<T>(result: anyhow::Result<T>) -> Option<T> {
    result.map_err(|error| assert!(format!("{error:#}").contains(CRASH), "the server failed: {error:#}")).ok()
}

impl Server {
    pub fn start() -> Self {
        // In memory where possible: flushes would take most of the time.
        let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let data = DataFolder::locate(Some(scratch.path().to_owned())).unwrap();
        let storage = runtime.block_on(Storage::open(&data, &Locations::default(), "server".into())).unwrap();
        let (replica, database) = replica(&storage);
        Self {
            replica,
            database,
            records: storage.records.clone(),
            storage,
            projects: 0,
            id: String::new(),
            sandboxes: scratch.path().join("sandboxes"),
            runtime,
            scratch,
        }
    }

    pub fn new_project(&mut self) {
        if self.projects == PROJECTS_PER_DATABASE {
            *self = Self::start();
        }
        for folder in [self.sandboxes.clone(), self.storage.repositories.clone(), self.scratch.path().join("blobs")] {
            std::fs::remove_dir_all(&folder).ok();
            std::fs::create_dir(folder).unwrap();
        }
        self.runtime.block_on(async {
            if let Some(old) = self.records.find_project(&self.id).await.unwrap() {
                self.records.remove_project(&old.project).await.unwrap();
            }
        });
        self.projects += 1;
        self.id = format!("p{}", self.projects);
        let settings = [("inline-size", INLINE_SIZE), ("file-size", FILE_SIZE), ("compact-keep", 2)]
            .map(|(key, size)| (key.to_owned(), size.to_string()));
        let project = Project {
            id: self.id.clone(),
            name: "demo".into(),
            kind: "project".into(),
            settings: settings.into(),
            ..Project::default()
        };
        assert!(self.runtime.block_on(self.records.add_project(&project, &Default::default())).unwrap());
        self.restart();
    }

    pub fn sandboxes(&self) -> &Path {
        &self.sandboxes
    }

    pub fn restart(&mut self) {
        (self.replica, self.database) = replica(&self.storage);
    }

    /// The next request is cut short at this step.
    pub fn crash_after(&self, steps: usize) {
        self.database.plan(steps, Event::Crash);
    }

    /// Another replica does this in the middle of the next request.
    pub fn keep_up_after(&self, steps: usize, upkeep: Upkeep) {
        let work = keep_up(replica(&self.storage).0, self.id.clone(), upkeep);
        self.database.plan(steps, Event::Meanwhile(Box::pin(async { work.await.unwrap() })));
    }

    /// Another replica takes this submit in the middle of the next request. Its answer is lost.
    pub fn submit_after(&self, steps: usize, actor: Actor, header: &SubmitHeader, pack: &[u8]) {
        let (other, (ticket, submission)) = (replica(&self.storage).0, self.submission(actor, header, pack));
        self.database.plan(
            steps,
            Event::Meanwhile(Box::pin(async move { drop(other.accept(&ticket, submission).await.unwrap()) })),
        );
    }

    pub fn keep_up(&mut self, upkeep: Upkeep) {
        survived(self.runtime.block_on(keep_up(self.replica.clone(), self.id.clone(), upkeep)));
        self.restart();
    }

    /// What `wsd check` would find.
    pub fn faults(&self) -> Vec<String> {
        self.runtime.block_on(faults_of(&self.storage, &self.id, false)).unwrap()
    }

    pub fn head(&self) -> Head {
        self.runtime.block_on(self.records.project(&self.id)).unwrap().head.value
    }

    pub fn changes(&self) -> Vec<Change> {
        self.update(Some(&Head::default().position(&self.id))).0.changes
    }

    pub fn update(&self, since: Option<&Position>) -> (Update, Vec<u8>) {
        let parts = Parts::default();
        self.runtime.block_on(self.replica.send_update(&self.id, since, &parts)).unwrap();
        let parts = parts.0.into_inner();
        let (changes, pack) = (
            parts.iter().flat_map(|part| part.changes.clone()).collect(),
            parts.iter().flat_map(|part| part.pack.to_vec()).collect(),
        );
        (Update { changes, ..parts.last().unwrap().clone() }, pack)
    }

    pub fn fetch(&self, since: Option<&Position>) -> Answer {
        let (update, pack) = self.update(since);
        Answer::Update(update, Box::new(Cursor::new(pack)))
    }

    pub fn brief_update(&self, since: &Position) -> Update {
        self.runtime
            .block_on(async { self.replica.brief_update(&self.records.project(&self.id).await?, Some(since)).await })
            .unwrap()
    }

    fn submission(&self, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> (Ticket, Submission) {
        let ticket = Ticket {
            project_id: self.id.clone(),
            project: "demo".into(),
            cell: String::new(),
            role: role::WRITE.into(),
            token_id: actor.user.clone(),
            is_admin: false,
            admin_prefix: String::new(),
            actor,
            expires: u64::MAX,
        };
        let mut spool = self.storage.scratch.file().unwrap();
        spool.write_all(pack).unwrap();
        (ticket, Submission { header: header.clone(), pack: spool, pack_start: 0, transfer_time: Duration::ZERO })
    }

    /// None if the server crashed.
    pub fn submit(&mut self, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> Option<Answer> {
        let (ticket, submission) = self.submission(actor, header, pack);
        let outcome = survived(self.runtime.block_on(self.replica.accept(&ticket, submission)));
        // Another replica knows nothing of a turn, so safety is tested without them.
        self.restart();
        Some(match outcome? {
            Outcome::Accepted(accepted) => Answer::Accepted(*accepted),
            Outcome::Refused(violations) => Answer::Refused(violations),
            Outcome::Stale => self.fetch(header.base.as_ref()),
        })
    }

    pub fn has_content(&self, pointer: Pointer) -> bool {
        self.runtime.block_on(self.records.content(&self.id, pointer)).unwrap().is_some()
    }

    pub fn add_content(&self, content: Vec<u8>) {
        let pointer = Pointer::of_bytes(&content);
        let key = new_key(&self.id, pointer.oid).unwrap();
        assert!(
            self.runtime.block_on(self.storage.blobs.write(&key, pointer, pieces_of(Cursor::new(content)))).unwrap()
        );
        assert!(self.runtime.block_on(self.records.add_content(&self.id, pointer, &key)).unwrap());
    }
}
