//! The Git service. A replica holds no state of its own: what it keeps in memory only saves time.

pub mod accept;
pub mod command;
mod log;
mod quarantine;
mod record;
mod repository;
pub mod service;
mod turns;
pub mod update;
pub mod upkeep;

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::data_folder::ensure_scratch;
use crate::durable;
use crate::store::Records;
use repository::Repository;
use turns::Turns;

pub struct Replica {
    records: Records,
    repositories: PathBuf,
    /// On the same file system as the repositories.
    scratch: PathBuf,
    open: Mutex<HashMap<String, Arc<OpenProject>>>,
    upkeep_due: Notify,
    pub submits: SubmitCounts,
}

#[derive(Default)]
pub struct SubmitCounts {
    pub accepted: AtomicU64,
    pub stale: AtomicU64,
    pub refused: AtomicU64,
}

/// A project that this replica is serving.
struct OpenProject {
    id: String,
    repository: Repository,
    turns: Turns,
    /// The last change accepted here. It wakes watchers, who also poll for those accepted elsewhere.
    accepted: watch::Sender<u64>,
    /// The last change that upkeep has seen.
    tended: AtomicU64,
}

impl Replica {
    pub fn new(records: Records, repositories: PathBuf, scratch: PathBuf) -> Result<Self> {
        // Objects are read once and passed on, and whoever receives them hashes them.
        git2::opts::enable_caching(false);
        git2::opts::strict_hash_verification(false);
        durable::create_folders(&repositories)?;
        Ok(Self {
            records,
            repositories,
            scratch,
            open: Mutex::default(),
            upkeep_due: Notify::new(),
            submits: SubmitCounts::default(),
        })
    }

    fn project(&self, id: &str) -> Arc<OpenProject> {
        let open = || OpenProject {
            id: id.to_owned(),
            repository: Repository::at(self.repositories.join(format!("{id}.git"))),
            turns: Turns::default(),
            accepted: watch::Sender::new(0),
            tended: AtomicU64::new(0),
        };
        self.open.lock().entry(id.to_owned()).or_insert_with(|| Arc::new(open())).clone()
    }

    /// A file without a name, so that a kill leaves nothing behind.
    pub fn spool(&self) -> std::io::Result<File> {
        tempfile::tempfile_in(ensure_scratch(&self.scratch)?)
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
