//! What a sidecar remembers of a folder: the head, the index and the queue, stored together in `.ws/state.db`.

mod objects;
mod records;
mod table;

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use crate::folder::{STATE_FILE, Slot};
pub use objects::ObjectStore;
pub use records::*;
pub use table::Table;

const FORMAT: i64 = 1;
/// Exclusive locking spares the shared memory file, which network file systems lack.
const SETUP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -4096;";
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID;
    CREATE TABLE objects (id BLOB NOT NULL UNIQUE, kind INTEGER NOT NULL, size INTEGER NOT NULL, deflated BLOB NOT NULL);
    PRAGMA user_version = 1;
    COMMIT;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Outlives the process. After a power cut the sidecar finds it out again.
    Process,
    Power,
}

pub struct State {
    pub objects: ObjectStore,
    pub meta: Meta,
    /// For each path, the version that the file on disk descends from.
    pub index: Table<WsPath, Entry>,
    /// Units not yet accepted, oldest first.
    pub queue: Table<u64, Unit>,
    /// Where edits of a file go, because it was moved or became a conflict copy and that has not landed yet.
    pub diverted: Table<WsPath, WsPath>,
    pub intents: Table<Slot, Intent>,
    pub displaced: Table<Slot, Displaced>,
    pub arrivals: Table<WsPath, Arrival>,
    pub notices: Table<u64, Notice>,
    /// The head's large files.
    pub large: Table<WsPath, Pointer>,
    stored_meta: Table<u64, Meta>,
    file: (PathBuf, u64),
    log: File,
}

impl State {
    pub fn open(state_folder: &Path) -> Result<Self> {
        let path = state_folder.join(STATE_FILE);
        let private =
            OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path)?;
        let inode = private.metadata()?.ino();
        drop(private);
        let db = Connection::open_with_flags(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW,
        )?;
        db.execute_batch(SETUP)?;
        match db.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            0 => db.execute_batch(SCHEMA)?,
            FORMAT => {}
            newer => {
                let message = format!("{} has format {newer}, and this sidecar reads format {FORMAT}", path.display());
                return Err(Problem::failed(message, "upgrade ws-sidecar").into());
            }
        }
        let stored_meta = Table::<u64, Meta>::load(&db, "meta")?;
        Ok(Self {
            meta: stored_meta.get(&0).cloned().unwrap_or_default(),
            stored_meta,
            index: Table::load(&db, "index")?,
            queue: Table::load(&db, "queue")?,
            diverted: Table::load(&db, "diverted")?,
            intents: Table::load(&db, "intents")?,
            displaced: Table::load(&db, "displaced")?,
            arrivals: Table::load(&db, "arrivals")?,
            notices: Table::load(&db, "notices")?,
            large: Table::load(&db, "large")?,
            log: File::open(state_folder.join(format!("{STATE_FILE}-wal")))?,
            file: (path, inode),
            objects: ObjectStore::new(db),
        })
    }

    /// Stores all that changed since the last commit, or nothing.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        if self.stored_meta.get(&0) != Some(&self.meta) {
            self.stored_meta.insert(0, self.meta.clone());
        }
        let db = &self.objects;
        self.stored_meta.flush(db)?;
        self.index.flush(db)?;
        self.queue.flush(db)?;
        self.diverted.flush(db)?;
        self.intents.flush(db)?;
        self.displaced.flush(db)?;
        self.arrivals.flush(db)?;
        self.notices.flush(db)?;
        self.large.flush(db)?;
        db.commit()?;
        if durability == Durability::Power {
            // SQLite cannot change its flushing inside a transaction, and objects are written before we know.
            self.log.sync_data()?;
        }
        Ok(())
    }

    pub fn is_in_place(&self) -> bool {
        self.file.0.symlink_metadata().is_ok_and(|there| there.ino() == self.file.1)
    }

    pub fn next_number(&mut self) -> u64 {
        self.meta.last_number += 1;
        self.meta.last_number
    }
}

/// Whether `.ws` itself is beyond use, so that only starting afresh helps.
pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    error.chain().any(|cause| {
        matches!(
            cause.downcast_ref::<rusqlite::Error>().and_then(|error| error.sqlite_error_code()),
            Some(DatabaseCorrupt | NotADatabase)
        ) || matches!(cause.downcast_ref(), Some(ws_shared::git::Error::Missing(_)))
    })
}
