//! The Git service. A replica holds no state of its own: what it keeps in memory only saves time.

pub mod accept;
pub mod command;
pub mod compare;
pub mod edit;
mod events;
mod examine;
pub mod files;
pub mod history;
pub mod http;
pub mod intake;
pub mod log;
mod pack_limits;
pub mod packs;
mod quarantine;
mod reading;
mod record;
pub mod repository;
pub mod service;
mod turns;
pub mod update;
pub mod upkeep;
mod visible;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::storage::Storage;
use crate::store::Records;
use repository::Repository;
use turns::Line;

pub struct Replica {
    records: Records,
    pub storage: Storage,
    /// How long what nothing refers to is kept, in milliseconds.
    grace: u64,
    open: Mutex<HashMap<String, Arc<OpenProject>>>,
}

/// A project that this replica is serving.
struct OpenProject {
    id: String,
    repository: Repository,
    line: Line,
    /// The last change accepted here. It wakes watchers, who also poll for those accepted elsewhere.
    accepted: watch::Sender<u64>,
    /// The last change whose commit this replica has found in the folder.
    visible: AtomicU64,
    /// The last change that upkeep has seen.
    tended: AtomicU64,
    /// Held along with the project's lease.
    upkeep: Arc<tokio::sync::Mutex<()>>,
}

impl Replica {
    pub fn new(storage: Storage, grace: Duration) -> Arc<Self> {
        // Objects are read once and passed on, and whoever receives them hashes them.
        git2::opts::enable_caching(false);
        git2::opts::strict_hash_verification(false);
        Arc::new(Self {
            records: storage.records.clone(),
            storage,
            grace: ws_shared::time::millis(grace),
            open: Mutex::default(),
        })
    }

    fn project(&self, id: &str) -> Arc<OpenProject> {
        let open = || OpenProject {
            id: id.to_owned(),
            repository: Repository::of(&self.storage, id),
            line: Line::default(),
            accepted: watch::Sender::new(0),
            visible: AtomicU64::new(0),
            tended: AtomicU64::new(0),
            upkeep: Arc::default(),
        };
        self.open.lock().entry(id.to_owned()).or_insert_with(|| Arc::new(open())).clone()
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
