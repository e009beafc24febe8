//! The real Git service and database, called without a network.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use ws_daemon::git::Replica;
use ws_daemon::git::accept::{Outcome, Submission};
use ws_daemon::git::update::Sink;
use ws_daemon::store::Records;
use ws_daemon::ticket::Ticket;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{Actor, Change, Head, Position, Project, SubmitHeader, Update, role};
use ws_sidecar::sync::Answer;

use super::agent::{FILE_SIZE, INLINE_SIZE};

const PROJECTS_PER_DATABASE: u32 = 500;

pub struct Server {
    replica: Arc<Replica>,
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

fn replica(records: &Records, scratch: &Path) -> Arc<Replica> {
    Arc::new(Replica::new(records.clone(), scratch.join("repositories"), scratch.join("tmp")).unwrap())
}

impl Server {
    pub fn start() -> Self {
        // In memory where possible: flushes would take most of the time.
        let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let records =
            runtime.block_on(Records::connect(&format!("sqlite:{}", scratch.path().join("db").display()))).unwrap();
        Self {
            replica: replica(&records, scratch.path()),
            records,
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
        for folder in [self.sandboxes.clone(), self.scratch.path().join("repositories")] {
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
        let settings = [("inline-size", INLINE_SIZE), ("file-size", FILE_SIZE)]
            .map(|(key, size)| (key.to_owned(), size.to_string()));
        let project = Project {
            id: self.id.clone(),
            name: "demo".into(),
            kind: "project".into(),
            settings: settings.into(),
            ..Project::default()
        };
        assert!(self.runtime.block_on(self.records.add_project(&project)).unwrap());
        self.restart();
    }

    pub fn sandboxes(&self) -> &Path {
        &self.sandboxes
    }

    pub fn restart(&mut self) {
        self.replica = replica(&self.records, self.scratch.path());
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

    pub fn submit(&mut self, actor: Actor, header: &SubmitHeader, pack: &[u8]) -> Answer {
        let ticket = Ticket {
            project_id: self.id.clone(),
            project: "demo".into(),
            cell: String::new(),
            role: role::WRITE.into(),
            token_id: actor.user.clone(),
            actor,
            expires: u64::MAX,
        };
        let mut spool = self.replica.spool().unwrap();
        spool.write_all(pack).unwrap();
        let submission = Submission { header: header.clone(), pack: spool, transfer_time: Duration::ZERO };
        match self.runtime.block_on(self.replica.accept(&ticket, submission)).unwrap() {
            Outcome::Accepted(accepted) => Answer::Accepted(*accepted),
            Outcome::Refused(violations) => Answer::Refused(violations),
            Outcome::Stale => {
                // Another replica knows nothing of the turn, so safety is tested without it.
                self.restart();
                self.fetch(header.base.as_ref())
            }
        }
    }

    pub fn has_content(&self, pointer: Pointer) -> bool {
        !self.runtime.block_on(self.records.stored_among(&self.id, [pointer])).unwrap().is_empty()
    }

    pub fn add_content(&self, pointer: Pointer) {
        self.runtime.block_on(self.records.add_content(&self.id, pointer)).unwrap();
    }
}
