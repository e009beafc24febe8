//! What can be done to one project. A `Replica` does it for any project of its cell, and holds no state of its own:
//! what it keeps in memory only saves time.

pub mod accept;
pub mod attached;
mod chunked_transfer;
pub mod claims;
pub mod edit;
pub mod history;
mod messages;
pub mod read;
mod record;
pub mod transfer;
pub mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::storage::Storage;
use crate::storage::database::Records;
use crate::storage::git::repository::Repository;
use crate::support::scratch::Scratch;
use accept::turns::Line;
use ws_shared::proto::Attached;

pub struct Replica {
    records: Records,
    storage: Storage,
    /// How long what nothing refers to is kept, in milliseconds.
    grace: u64,
    open: Mutex<HashMap<String, upkeep::Opened>>,
    known_conflicts: read::conflicts::Known,
    known_authorship: read::authorship::Known,
    searches: read::search::Searches,
}

/// A project that this replica is serving.
struct OpenProject {
    id: String,
    repository: Repository,
    line: Line,
    feed: read::feed::Feed,
    /// It wakes those who wait for a claim, when one is given up here.
    released: watch::Sender<()>,
    /// The folders that watch through this replica, by a key of each watch.
    attached: Mutex<HashMap<String, Attached>>,
    /// The last change whose commit this replica has found in the folder.
    visible: AtomicU64,
    /// The last change that upkeep has dealt with.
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
            known_conflicts: Default::default(),
            known_authorship: Default::default(),
            searches: Default::default(),
        })
    }

    pub fn cell(&self) -> &str {
        &self.storage.cell
    }

    pub fn scratch(&self) -> &Scratch {
        &self.storage.scratch
    }

    /// With the embedded database there is no other replica, so nothing needs to be polled for or passed on.
    fn is_alone(&self) -> bool {
        self.records.0.is_embedded()
    }

    fn project(&self, id: &str) -> Arc<OpenProject> {
        let open = || OpenProject {
            id: id.to_owned(),
            repository: Repository::of(&self.storage, id),
            line: Line::default(),
            feed: Default::default(),
            released: watch::Sender::new(()),
            attached: Mutex::default(),
            visible: AtomicU64::new(0),
            tended: AtomicU64::new(0),
            upkeep: Arc::default(),
        };
        self.open.lock().entry(id.to_owned()).or_insert_with(|| upkeep::Opened::new(open())).take_up()
    }
}
